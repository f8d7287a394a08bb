"""From raw Kubernetes objects to the typed model."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import cache, lru_cache
from sys import intern
from types import MappingProxyType
from typing import Any
from unicodedata import normalize

import msgspec

from kubectl_consolidate.cluster.caveats import Caveat
from kubectl_consolidate.cluster.events import Event
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.rules import is_aws
from kubectl_consolidate.cluster.settings import Settings
from kubectl_consolidate.cluster.snapshot import Lease, Snapshot
from kubectl_consolidate.cluster.times import parse_time
from kubectl_consolidate.errors import ConsolidateError
from kubectl_consolidate.findings.warnings import EventsTrimmed
from kubectl_consolidate.grouping import grouped
from kubectl_consolidate.sources.controller import assumption_warnings
from kubectl_consolidate.sources.parse import events, nodes, pods, usage, workloads
from kubectl_consolidate.sources.parse.deployment import DEFAULT_LEASE, Controller, parse_lease, read_controller
from kubectl_consolidate.sources.parse.fields import (
    CONTROLLER_OPTIONS,
    NODE_CLASS,
    WORKLOAD_KINDS,
    decoder_of,
    family_of,
    fields_of,
)
from kubectl_consolidate.sources.parse.schema import FieldError, Fields, Typed, array_decoder, plain, project
from kubectl_consolidate.sources.parse.values import MALFORMED, Raw, part, time
from kubectl_consolidate.value import Value, replace

MAX_EVENTS = 250_000
# Digests are made of these kinds' unlisted fields too, so they are decoded whole.
_DIGESTED = (NODE_CLASS, "NodePool")
_OLD_VERSIONS = ("karpenter.sh/v1alpha5", "karpenter.sh/v1beta1", "karpenter.k8s.aws/v1beta1")
_OLD_KINDS = ("EC2NodeClass", "Machine", "NodeClaim", "NodePool", "Provisioner")


class Kind(Value):
    """A kind that is read."""

    groups: tuple[str, ...]
    parse: Callable[[Typed], Any]
    namespaced: bool = True


KINDS = {
    "CSINode": Kind(("storage.k8s.io",), pods.parse_csi_node, namespaced=False),
    "CapacityBuffer": Kind(("autoscaling.x-k8s.io",), workloads.parse_buffer),
    "CronJob": Kind(("batch",), workloads.parse_workload),
    "DaemonSet": Kind(("apps",), workloads.parse_workload),
    "Deployment": Kind(("apps",), workloads.parse_workload),
    "Event": Kind(("", "events.k8s.io"), events.parse_event),
    "HorizontalPodAutoscaler": Kind(("autoscaling",), workloads.parse_autoscaler),
    "Job": Kind(("batch",), workloads.parse_workload),
    "Lease": Kind(("coordination.k8s.io",), parse_lease),
    "LimitRange": Kind(("",), usage.parse_limit_range),
    "Namespace": Kind(("",), workloads.parse_namespace, namespaced=False),
    "Node": Kind(("",), nodes.parse_node, namespaced=False),
    "NodeClaim": Kind(("karpenter.sh",), nodes.parse_claim, namespaced=False),
    NODE_CLASS: Kind((), nodes.parse_node_class, namespaced=False),
    "NodeOverlay": Kind(("karpenter.sh",), nodes.parse_overlay, namespaced=False),
    "NodePool": Kind(("karpenter.sh",), nodes.parse_pool, namespaced=False),
    "PersistentVolume": Kind(("",), pods.parse_volume, namespaced=False),
    "PersistentVolumeClaim": Kind(("",), pods.parse_volume_claim),
    "Pod": Kind(("",), pods.parse_pod),
    "PodDisruptionBudget": Kind(("policy",), workloads.parse_pdb),
    "PodMetrics": Kind(("metrics.k8s.io",), usage.parse_pod_metrics),
    "PodTemplate": Kind(("",), workloads.parse_workload),
    "ReplicaSet": Kind(("apps",), workloads.parse_workload),
    "ResourceQuota": Kind(("",), workloads.parse_quota),
    "Service": Kind(("",), workloads.parse_service),
    "StatefulSet": Kind(("apps",), workloads.parse_workload),
    "StorageClass": Kind(("storage.k8s.io",), pods.parse_storage_class, namespaced=False),
    "VerticalPodAutoscaler": Kind(("autoscaling.k8s.io",), usage.parse_vertical_autoscaler),
    "VolumeAttachment": Kind(("storage.k8s.io",), pods.parse_volume_attachment, namespaced=False),
}


@lru_cache(maxsize=256)
def is_read(api_version: str, kind: str) -> bool:
    """Return False for unknown kinds, and for look-alikes from other API groups."""
    known = KINDS.get(family_of(kind))
    if known is None or not api_version:
        return False
    return not known.groups or api_version.rpartition("/")[0] in known.groups


def decode_objects(array: str) -> list[Any]:
    """Decode a JSON array into `Fields`, skipping what nothing reads, or whole if any item needs a closer look."""
    with suppress(msgspec.ValidationError):
        objects = _known_kinds_decoder()(array)
        if all(each.apiVersion not in _OLD_VERSIONS and is_read(each.apiVersion, each.kind) for each in objects):
            return objects
    return msgspec.json.decode(array, type=list)


@cache
def _known_kinds_decoder() -> Callable[[str], list[Typed]]:
    return array_decoder(decoder_of("", kind) for kind in KINDS if kind not in _DIGESTED)


class _Entry(Value, gc=False):
    """What is kept of one object."""

    created_at: float
    version: int
    value: Any
    source: Any  # of a Deployment, the Controller if it is one; of a NodePool, the raw object
    line: str


class Collector:
    """The objects read so far. Each is reduced as it comes, so a large cluster is never held whole. Not thread-safe."""

    def __init__(self) -> None:
        self._entries: defaultdict[str, dict[Ref, _Entry]] = defaultdict(dict)
        self.newest_time = 0.0
        self._events_left_out = False
        self._is_of_snapshot = False

    def add(self, given: Any, origin: str, *, api_version: str = "", kind: str = "") -> Typed | None:
        """Take an object, raw or from `decode_objects`, and return its fields. Raise ConsolidateError naming `origin`.

        Unknown kinds give None. The items of a typed list such as a PodList do not say what they are, so
        `api_version` and `kind` say it for them.
        """
        is_typed = isinstance(given, Fields)
        if not is_typed and not _is_wanted(given, origin, api_version, kind):
            return None
        try:
            typed = given if is_typed else _typed(given)
            self._take(typed, given)
        except MALFORMED as error:
            raw = plain(given) if is_typed else given
            raise ConsolidateError(f"{origin}: {_describe(raw)}: {_fault(raw)}") from error
        return typed

    def drop(self, kind: str) -> None:
        """Forget every object of a kind, as when its list starts over."""
        family = family_of(kind)
        self._entries[family] = {ref: entry for ref, entry in self._entries[family].items() if ref.kind != kind}

    def parsed(self, kind: str) -> list[Any]:
        """Return the typed objects of one kind so far, sorted by namespace and name."""
        entries = self._entries[family_of(kind)]
        return [entries[ref].value for ref in sorted(entries)]

    def kinds(self) -> set[str]:
        """Return the kinds of which there is an object."""
        node_classes = {ref.kind for ref in self._entries[NODE_CLASS]}
        return {kind for kind, entries in self._entries.items() if entries and kind != NODE_CLASS} | node_classes

    @property
    def controller(self) -> Controller | None:
        """Karpenter's own Deployment. Of several, one that runs replicas is preferred."""
        found = [entry.source for _, entry in sorted(self._entries["Deployment"].items()) if entry.source]
        return min(found, key=lambda each: not each.running, default=None)

    def written_pools(self) -> dict[str, Raw]:
        """Return the manifest of each NodePool that the input holds whole, by name."""
        pools = {ref.name: entry.source for ref, entry in self._entries["NodePool"].items()}
        return {name: nodes.pool_manifest(raw) for name, raw in pools.items() if self._is_whole(raw)}

    def _is_whole(self, pool: Raw) -> bool:
        # A snapshot has only a digest of most labels and annotations, and an early one lacks other fields too.
        return pool["digests"] == nodes.pool_digests(pool) if "digests" in pool else not self._is_of_snapshot

    def snapshot(
        self,
        *,
        now: float | None = None,
        context: str = "",
        settings: Settings | None = None,
        lease: Ref | None = None,
        unreadable: Mapping[str, str] = MappingProxyType({}),
        warnings: Iterable[Caveat] = (),
    ) -> Snapshot:
        """Return the cluster. By default `now` is the newest time in it, and the Deployment tells the settings."""
        self._is_of_snapshot = settings is not None
        controller = self.controller
        notes = [*warnings]
        if settings is None:
            settings = controller.settings if controller else Settings()
            if controller:
                notes += controller.warnings
        self._trim_events()
        if self._events_left_out:
            notes.append(EventsTrimmed(MAX_EVENTS))
        quotas = grouped(self.parsed("ResourceQuota"), lambda each: each.ref.namespace)
        snapshot = Snapshot(
            now=self.newest_time if now is None else now,
            context=context,
            settings=settings,
            nodes=tuple(self.parsed("Node")),
            claims=tuple(self.parsed("NodeClaim")),
            pods=tuple(self.parsed("Pod")),
            pools={pool.name: pool for pool in self.parsed("NodePool")},
            node_classes={each.ref: each for each in self.parsed(NODE_CLASS)},
            overlays=tuple(self.parsed("NodeOverlay")),
            pdbs=tuple(self.parsed("PodDisruptionBudget")),
            workloads={each.ref: each for kind in WORKLOAD_KINDS for each in self.parsed(kind)},
            autoscalers=tuple(self.parsed("HorizontalPodAutoscaler")),
            quotas={namespace: tuple(each) for namespace, each in quotas.items()},
            buffers=tuple(self.parsed("CapacityBuffer")),
            services=tuple(self.parsed("Service")),
            namespaces=dict(self.parsed("Namespace")),
            volume_claims={(each.namespace, each.name): each for each in self.parsed("PersistentVolumeClaim")},
            volumes={each.name: each for each in self.parsed("PersistentVolume")},
            storage_classes={each.name: each for each in self.parsed("StorageClass")},
            csi_nodes={each.name: each for each in self.parsed("CSINode")},
            volume_attachments=grouped(self.parsed("VolumeAttachment"), lambda each: each.node_name),
            events=tuple(sorted((each.value for each in self._entries["Event"].values()), key=_event_order)),
            lease=self._leader_lease(lease or (controller.lease if controller else DEFAULT_LEASE)),
            unreadable=dict(sorted(unreadable.items())),
            warnings=tuple(dict.fromkeys(notes)),
        )
        optional = self.parsed("PodMetrics"), self.parsed("VerticalPodAutoscaler"), self.parsed("LimitRange")
        warnings = (*snapshot.warnings, *assumption_warnings(settings, aws=is_aws(snapshot)))
        return replace(snapshot, usage=usage.usage_of(snapshot, *optional), warnings=warnings)

    def _take(self, typed: Typed, given: Any) -> None:
        kind, metadata = typed.kind, typed.metadata
        family = family_of(kind)
        if not metadata.name:
            raise ValueError("no name")
        ref = Ref(kind, intern(metadata.namespace or "default") if KINDS[family].namespaced else "", metadata.name)
        value = KINDS[family].parse(typed)
        created_at, version = time(metadata.creationTimestamp) or 0.0, str(metadata.resourceVersion)
        source = given if kind == "NodePool" else None
        if kind == "Deployment":
            source = read_controller(typed)
        entry = _Entry(
            created_at, int(version) if version.isdecimal() else 0, value, source, self._line(ref, typed, value)
        )
        self.newest_time = max(self.newest_time, created_at, _last_change(typed, value))
        entries = self._entries[family]
        rival = entries.setdefault(ref, entry)
        if rival is not entry and rival != entry:
            # Of two differing copies the newer counts. Their text settles a tie, so that their order never does.
            entries[ref] = max(rival, entry, key=lambda each: (each.created_at, each.version, repr(each)))
        if family == "Event" and len(entries) >= 2 * MAX_EVENTS:
            self._trim_events()

    def _line(self, ref: Ref, typed: Typed, parsed: Any) -> str:
        """Return what a subclass wants kept of the object."""
        return ""

    def _trim_events(self) -> None:
        entries = self._entries["Event"]
        if len(entries) > MAX_EVENTS:
            ranked = sorted((e.value.component == "karpenter", e.value.last_at, ref) for ref, e in entries.items())
            self._entries["Event"] = {ref: entries[ref] for _, _, ref in ranked[-MAX_EVENTS:]}
            self._events_left_out = True

    def _leader_lease(self, wanted: Ref) -> Lease | None:
        named: list[Lease] = [lease for lease in self.parsed("Lease") if lease.ref.name == wanted.name]
        return min(named, key=lambda lease: lease.ref != wanted, default=None)


def _is_wanted(raw: Any, origin: str, api_version: str, kind: str) -> bool:
    """Return whether the object's kind is read. Raise ConsolidateError if it has none, or a wrong one."""
    if not isinstance(raw, dict):
        raise ConsolidateError(f"{origin}: an item of the list is not a Kubernetes object")
    kind, api_version = raw.setdefault("kind", kind), raw.setdefault("apiVersion", api_version)
    if not (kind and api_version and isinstance(kind, str) and isinstance(api_version, str)):
        raise ConsolidateError(f"{origin}: {_describe(raw)} needs both a kind and an apiVersion")
    if api_version in _OLD_VERSIONS and kind in _OLD_KINDS:
        raise ConsolidateError(f"{origin}: {_describe(raw)} is {api_version}, but Karpenter 1.0 or later is needed")
    if is_read(api_version, kind):
        return True
    letters = "".join(filter(str.isalnum, normalize("NFKC", kind))).lower()
    for known in KINDS:
        if known.lower() == letters and is_read(api_version, known):
            raise ConsolidateError(f"{origin}: {_describe(raw)}: its kind must be spelled {known}")
    return False


def _typed(raw: Raw) -> Typed:
    api_version, kind = raw["apiVersion"], raw["kind"]
    if family_of(kind) in _DIGESTED:
        # These pass parts of themselves on unparsed, so those parts are checked here.
        kept = project(fields_of(api_version, kind), raw)
        if "digests" not in kept:
            kept["digests"] = nodes.pool_digests(raw) if kind == "NodePool" else nodes.node_class_digests(raw, kept)
        raw = kept
    return decoder_of(api_version, kind).from_raw(raw)


def _event_order(event: Event) -> tuple[float, float, Event]:
    return event.last_at, event.first_at, event


def _last_change(typed: Typed, parsed: Any) -> float:
    """Return when the object last changed, as far as it tells."""
    newest: float = 0.0
    if typed.kind == "Event":
        newest = parsed.last_at
    elif typed.kind == "NodeClaim":
        newest = parsed.last_pod_event_at or 0.0
    for condition in typed.status.conditions:
        if condition.lastTransitionTime is not None:
            newest = max(newest, parse_time(condition.lastTransitionTime))
    return newest


def _fault(raw: Raw) -> str:
    """Return what is wrong with the object. It is searched for the field to blame only now, to keep good input fast."""
    try:
        checked = project(decoder_of(raw["apiVersion"], raw["kind"]).schema, raw)
        if raw["kind"] == "Deployment":
            project({"spec": {"template": {"spec": {"containers": [CONTROLLER_OPTIONS]}}}}, raw)
    except FieldError as fault:
        return str(fault)
    if not part(checked, "metadata").get("name"):
        return "metadata.name is missing"
    return "a field has the wrong type, or a required one is missing"


def _describe(raw: Raw) -> str:
    metadata = raw.get("metadata")
    names = (metadata.get("namespace"), metadata.get("name")) if isinstance(metadata, dict) else ()
    return "/".join(each[:253] for each in (raw.get("kind"), *names) if each and isinstance(each, str)) or "an object"
