"""From raw Kubernetes objects to the typed model."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import groupby
from types import MappingProxyType
from typing import Any, NamedTuple

from kubectl_consolidate.cluster.caveats import Caveat
from kubectl_consolidate.cluster.events import Event
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.pods import VolumeAttachment
from kubectl_consolidate.cluster.rules import is_aws
from kubectl_consolidate.cluster.settings import Settings
from kubectl_consolidate.cluster.snapshot import Lease, Snapshot
from kubectl_consolidate.cluster.times import parse_time
from kubectl_consolidate.errors import ConsolidateError
from kubectl_consolidate.findings.warnings.files import EventsTrimmed
from kubectl_consolidate.sources.controller import assumption_warnings
from kubectl_consolidate.sources.parse import digests
from kubectl_consolidate.sources.parse.deployment import DEFAULT_LEASE, Controller, read_controller
from kubectl_consolidate.sources.parse.fields import CONTROLLER_FIELDS, fields_of
from kubectl_consolidate.sources.parse.kinds import (
    KINDS,
    NODE_CLASS,
    WORKLOAD_KINDS,
    family_of,
    intended_kind,
    is_read,
    predates_v1,
)
from kubectl_consolidate.sources.parse.schema import FieldError, project
from kubectl_consolidate.sources.parse.usage import usage_of
from kubectl_consolidate.sources.parse.values import MALFORMED, Raw, part, text, time
from kubectl_consolidate.value import replace

MAX_EVENTS = 250_000


class _Entry(NamedTuple):  # A tuple, because there is one for each object read.
    recency: tuple[float, int]  # creation time and resourceVersion
    value: Any
    controller: Controller | None
    line: str


class Collector:
    """Reduces raw objects one at a time, so that a large cluster is never held whole. Not thread-safe."""

    def __init__(self) -> None:
        self._entries: defaultdict[str, dict[Ref, _Entry]] = defaultdict(dict)
        self.newest_time = 0.0
        self._events_left_out = False

    def add(self, raw: Any, origin: str, *, api_version: str = "", kind: str = "") -> None:
        """Take one object, or raise ConsolidateError naming `origin`. Unknown kinds are ignored.

        The items of a typed list such as a PodList do not say what they are; `api_version` and `kind` say it for them.
        """
        if not isinstance(raw, dict):
            raise ConsolidateError(f"{origin}: an item of the list is not a Kubernetes object")
        kind, api_version = raw.setdefault("kind", kind), raw.setdefault("apiVersion", api_version)
        if not (kind and api_version and isinstance(kind, str) and isinstance(api_version, str)):
            raise ConsolidateError(f"{origin}: {_describe(raw)} needs both a kind and an apiVersion")
        if predates_v1(api_version, kind):
            raise ConsolidateError(f"{origin}: {_describe(raw)} is {api_version}, but Karpenter 1.0 or later is needed")
        if is_read(api_version, kind):
            try:
                self._take(raw, kind)
            except MALFORMED as error:
                raise ConsolidateError(f"{origin}: {_describe(raw)}: {_fault(raw, kind)}") from error
        elif intended := intended_kind(api_version, kind):
            raise ConsolidateError(f"{origin}: {_describe(raw)}: its kind must be spelled {intended}")

    def merge(self, other: "Collector") -> None:
        """Take every object that the other has taken."""
        self.newest_time = max(self.newest_time, other.newest_time)
        self._events_left_out |= other._events_left_out
        for family, entries in other._entries.items():
            for ref, entry in entries.items():
                self._enter(family, ref, entry)

    def drop(self, kind: str) -> None:
        """Forget every object of a kind, as when its list starts over."""
        family = family_of(kind)
        self._entries[family] = {ref: entry for ref, entry in self._entries[family].items() if ref.kind != kind}

    def parsed(self, kind: str) -> list[Any]:
        """Return the typed objects of one kind so far, sorted by namespace and name."""
        entries = self._entries[family_of(kind)]
        return [entries[ref].value for ref in sorted(entries)]

    def kinds(self) -> set[str]:
        """Return those of which there is an object."""
        node_classes = {ref.kind for ref in self._entries[NODE_CLASS]}
        return {kind for kind, entries in self._entries.items() if entries and kind != NODE_CLASS} | node_classes

    @property
    def controller(self) -> Controller | None:
        """Karpenter's own Deployment. Of several, one that runs replicas is preferred."""
        found = [entry.controller for _, entry in sorted(self._entries["Deployment"].items()) if entry.controller]
        return min(found, key=lambda each: not each.running, default=None)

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
        """By default `now` is the newest creation, transition or event time, and the Deployment tells the rest."""
        controller = self.controller
        notes = [*warnings]
        if settings is None:
            settings = controller.settings if controller else Settings()
            if controller:
                notes += controller.warnings
        self._trim_events()
        if self._events_left_out:
            notes.append(EventsTrimmed(MAX_EVENTS))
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
            quotas={
                namespace: tuple(quotas)
                for namespace, quotas in groupby(self.parsed("ResourceQuota"), lambda each: each.ref.namespace)
            },
            buffers=tuple(self.parsed("CapacityBuffer")),
            services=tuple(self.parsed("Service")),
            namespaces=dict(self.parsed("Namespace")),
            volume_claims={(each.namespace, each.name): each for each in self.parsed("PersistentVolumeClaim")},
            volumes={each.name: each for each in self.parsed("PersistentVolume")},
            storage_classes={each.name: each for each in self.parsed("StorageClass")},
            csi_nodes={each.name: each for each in self.parsed("CSINode")},
            volume_attachments=_by_node(self.parsed("VolumeAttachment")),
            events=tuple(sorted((each.value for each in self._entries["Event"].values()), key=_event_order)),
            lease=self._leader_lease(lease or (controller.lease if controller else DEFAULT_LEASE)),
            unreadable=dict(sorted(unreadable.items())),
            warnings=tuple(dict.fromkeys(notes)),
        )
        optional = self.parsed("PodMetrics"), self.parsed("VerticalPodAutoscaler"), self.parsed("LimitRange")
        warnings = (*snapshot.warnings, *assumption_warnings(settings, aws=is_aws(snapshot)))
        return replace(snapshot, usage=usage_of(snapshot, *optional), warnings=warnings)

    def _take(self, raw: Raw, kind: str) -> None:
        family = family_of(kind)
        if family in (NODE_CLASS, "NodePool"):
            # These pass parts of themselves on unparsed, so those parts are checked here.
            raw = _with_digests(project(fields_of(raw), raw), raw)
        parse, namespaced = KINDS[family].parse, KINDS[family].namespaced
        metadata = raw["metadata"]
        name = text(metadata["name"])
        if not name:
            raise ValueError("no name")
        ref = Ref(text(kind), text(metadata.get("namespace") or "default") if namespaced else "", name)
        created_at = time(metadata.get("creationTimestamp")) or 0.0
        version = str(metadata.get("resourceVersion"))
        recency = (created_at, int(version) if version.isdecimal() else 0)
        value = parse(raw)
        entry = _Entry(
            recency, value, read_controller(raw) if kind == "Deployment" else None, self._line(ref, raw, value)
        )
        last_change = value.last_at if kind == "Event" else _last_change(part(raw, "status"))
        self.newest_time = max(self.newest_time, created_at, last_change)
        self._enter(family, ref, entry)

    def _enter(self, family: str, ref: Ref, entry: _Entry) -> None:
        entries = self._entries[family]
        rival = entries.get(ref)
        # Of two differing copies the newer counts. Their text settles a tie, so that their order never does.
        if rival is None or (entry != rival and (entry.recency, repr(entry)) > (rival.recency, repr(rival))):
            entries[ref] = entry
        if family == "Event" and len(entries) >= 2 * MAX_EVENTS:
            self._trim_events()

    def _line(self, ref: Ref, raw: Raw, parsed: Any) -> str:
        """Return what a subclass wants kept of the raw object."""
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


def _with_digests(kept: dict[str, Any], raw: Raw) -> Raw:
    if digests.DIGESTS not in kept:
        kept[digests.DIGESTS] = digests.of_pool(raw) if raw["kind"] == "NodePool" else digests.of_node_class(raw, kept)
    return kept


def _by_node(attachments: Iterable[VolumeAttachment]) -> dict[str, list[VolumeAttachment]]:
    by_node: dict[str, list[VolumeAttachment]] = {}
    for attachment in attachments:
        by_node.setdefault(attachment.node_name, []).append(attachment)
    return by_node


def _event_order(event: Event) -> tuple[float, float, Event]:
    return event.last_at, event.first_at, event


def _last_change(status: Raw) -> float:
    moments: set[Any] = {status.get("lastPodEventTime")}
    for condition in status.get("conditions") or ():
        moments.add(condition.get("lastTransitionTime"))
    moments.discard(None)
    return max(map(parse_time, moments), default=0.0)


def _fault(raw: Raw, kind: str) -> str:
    try:
        checked = project(fields_of(raw), raw)
        if kind == "Deployment":
            project(CONTROLLER_FIELDS, raw)
    except FieldError as error:
        return str(error)
    if not part(checked, "metadata").get("name"):
        return "metadata.name is missing"
    return "a field has the wrong type, or a required one is missing"


def _describe(raw: Raw) -> str:
    metadata = raw.get("metadata")
    names = (metadata.get("namespace"), metadata.get("name")) if isinstance(metadata, dict) else ()
    return "/".join(each[:253] for each in (raw.get("kind"), *names) if each and isinstance(each, str)) or "an object"
