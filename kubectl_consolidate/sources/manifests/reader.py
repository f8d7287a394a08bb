"""Reads manifests, as `helm template` and `kustomize build` write them, into the edit that applies them."""

import os
from collections.abc import Sequence

from kubectl_consolidate.cluster.caveats import Caveat
from kubectl_consolidate.cluster.meta import Ref, find_kind
from kubectl_consolidate.cluster.workloads import Workload
from kubectl_consolidate.edits.commands import DELETION
from kubectl_consolidate.edits.manifests import ApplyManifests
from kubectl_consolidate.errors import ConsolidateError
from kubectl_consolidate.findings.unchecked import ChangeNotSimulated, ObjectNotMatched
from kubectl_consolidate.sources.files.text import origin_of
from kubectl_consolidate.sources.manifests import kinds
from kubectl_consolidate.sources.manifests.documents import ManifestFiles
from kubectl_consolidate.sources.parse import KINDS, Collector, is_read
from kubectl_consolidate.sources.parse.fields import NODE_CLASS, family_of
from kubectl_consolidate.sources.parse.schema import Typed
from kubectl_consolidate.sources.parse.values import MALFORMED, Raw, part
from kubectl_consolidate.sources.parse.workloads import parse_workload, pod_template
from kubectl_consolidate.text.phrases import named
from kubectl_consolidate.value import replace

_NODE_CLASS_KINDS = ("EC2NodeClass", "AKSNodeClass", "KWOKNodeClass", NODE_CLASS)
# The API server sets these, and ignores what a manifest says of them.
_SET_BY_SERVER = ("uid", "resourceVersion", "creationTimestamp", "deletionTimestamp")
_SYSTEM_PRIORITIES = {"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}


class _Documents:
    """The raw objects of one side of a change."""

    def __init__(self, paths: Sequence[str], namespace: str) -> None:
        self._namespace = namespace
        self.files = ManifestFiles()
        self.objects: dict[Ref, Raw] = {}
        self.origins: dict[Ref, str] = {}
        self.without_namespace: set[Ref] = set()
        self.repeated: dict[Ref, ObjectNotMatched] = {}
        self.empty_paths: list[str] = []
        for path in paths:
            unread = len(self.files.unread)
            found = list(self.files.objects_in(path))
            if not found and len(self.files.unread) == unread:
                self.empty_paths.append(origin_of(path))
            for raw, origin in found:
                try:
                    self._keep(raw, origin)
                except MALFORMED:
                    raise ConsolidateError(f"{origin}: a {raw['kind']} has a field of the wrong type") from None

    def _keep(self, raw: Raw, origin: str) -> None:
        kind, api_version, metadata = raw.get("kind"), raw.get("apiVersion"), raw.get("metadata")
        if not (isinstance(kind, str) and isinstance(api_version, str) and is_read(api_version, kind)):
            Collector().add(dict(raw), origin)  # raises for a kind that is missing, misspelled or too old
        metadata = metadata if isinstance(metadata, dict) else {}
        name = metadata.get("name") or metadata.get("generateName")
        if not (name and isinstance(name, str)):
            if kinds.is_applied(raw):
                raise ConsolidateError(f"{origin}: a {kind} needs text as its metadata.name")
            name = origin
        metadata = {key: value for key, value in metadata.items() if key not in _SET_BY_SERVER} | {"name": name}
        # An operator's kind may have the name of a built-in one.
        is_lookalike = family_of(str(kind)) in KINDS and not is_read(str(api_version), str(kind))
        spelling = f"{kind}.{str(api_version).rpartition('/')[0]}" if is_lookalike else str(kind)
        ref = _ref(spelling, str(metadata.get("namespace") or self._namespace), name)
        if ref.namespace and not metadata.get("namespace"):
            metadata["namespace"] = ref.namespace
            self.without_namespace.add(ref)
        kept = {**raw, "metadata": metadata}
        # A status is not applied. That of a node class is kept, since it is all that says what a new one finds.
        if family_of(ref.kind) != NODE_CLASS:
            kept.pop("status", None)
        if self.objects.get(ref, kept) != kept and (
            kinds.is_applied(kept) or not kinds.is_irrelevant(kept, deleted=False)
        ):
            where = " and ".join(dict.fromkeys((self.origins[ref], origin)))
            message = f"{named(ref)} is given twice, in {where}. Only the last was applied."
            self.repeated[ref] = ObjectNotMatched((ref,), message)
        self.objects[ref], self.origins[ref] = kept, origin


def read_manifests(paths: Sequence[str], deletions: Sequence[str], namespace: str | None) -> ApplyManifests:
    """Return the edit. A deletion is `KIND/[NAMESPACE/]NAME` or a path, and gives way if its object is also applied."""
    files = [text for text in deletions if text == "-" or os.path.exists(text)]
    by_name = {_named(text, namespace or "default") for text in deletions if text not in files}
    head, base = _Documents(paths, namespace or "default"), _Documents(files, namespace or "default")
    # A pull request may add the first object or remove the last. Alone, an empty file is a render that failed.
    has_any = head.objects or base.objects or by_name or head.files.unread or base.files.unread
    if not has_any or (head.empty_paths and not deletions):
        raise ConsolidateError(
            f"{', '.join(head.empty_paths + base.empty_paths or files)}: it is empty of Kubernetes objects"
        )
    written = {ref: raw for ref, raw in head.objects.items() if not DELETION.items() <= raw.items()}
    # What could not be read may still have the objects that seem to be gone.
    every = head.objects if head.files.unread else {**base.objects, **head.objects}
    applied = {ref: raw for ref, raw in written.items() if kinds.is_applied(raw) and not kinds.is_helm_test(raw)}
    gone = {ref for ref, raw in every.items() if ref not in written and kinds.is_applied(raw)}
    irrelevant = {
        ref
        for ref, raw in every.items()
        if ref not in applied
        and ref not in gone
        and (raw == base.objects.get(ref) == written.get(ref) or kinds.is_irrelevant(raw, deleted=ref not in written))
    }
    storage = {ref: raw for ref, raw in written.items() if ref.kind in kinds.STORAGE_KINDS}
    collector = Collector()
    typed = {ref: _checked(ref, raw, head.origins[ref], collector) for ref, raw in (applied | storage).items()}
    workloads = {ref: each for ref, each in typed.items() if ref.kind in kinds.WORKLOAD_KINDS}
    objects = replace(collector.snapshot(now=0), workloads={ref: _workload(ref, workloads[ref]) for ref in workloads})
    warnings: list[Caveat] = [*head.files.warnings, *base.files.unread, *head.repeated.values()]
    for ref, raw in applied.items():
        for path, meant in kinds.unknown_fields(raw):
            message = f"{named(ref)} has the unknown field {path}. It is ignored here."
            warnings.append(ChangeNotSimulated((ref,), message, f"Did you mean {meant}?" if meant else ""))
    classes = (raw for ref, raw in written.items() if ref.kind == "PriorityClass" and isinstance(raw.get("value"), int))
    return ApplyManifests(
        objects=objects,
        deleted=frozenset(gone | (by_name - written.keys())),
        deleted_by_name=frozenset(by_name | (head.objects.keys() - written.keys())),
        given=frozenset({*every, *by_name}),
        irrelevant=frozenset(irrelevant),
        storage=frozenset(storage),
        empty_paths=tuple(head.empty_paths),
        refusals={ref: "Its selector misses its own template." for ref in workloads if _misses_own_pods(typed[ref])},
        without_replicas=frozenset(ref for ref, raw in applied.items() if part(raw, "spec").get("replicas") is None),
        without_namespace=frozenset(() if namespace else head.without_namespace | base.without_namespace),
        priorities=_SYSTEM_PRIORITIES | {raw["metadata"]["name"]: raw["value"] for raw in classes},
        claim_classes={ref: _claim_classes(each) for ref, each in workloads.items() if ref.kind == "StatefulSet"},
        warnings=tuple(warnings),
    )


def _checked(ref: Ref, raw: Raw, origin: str, collector: Collector) -> Typed:
    """Give an applied object to the collector, and return its fields. Raise ConsolidateError."""
    try:
        typed = collector.add(kinds.as_stored(raw), origin)
    except MALFORMED:
        Collector().add(raw, origin)  # names the field, if it can
        raise ConsolidateError(f"{origin}: {ref}: a field has the wrong type") from None
    if problem := _refusal(typed):
        raise ConsolidateError(f"{origin}: {ref}: {problem}")
    return typed


def _refusal(typed: Typed) -> str:
    """Say why the API server would refuse the object, where taking it as it is would give a wrong answer."""
    kind = typed.kind
    whole = "give the whole object, not a patch"
    if kind in kinds.WORKLOAD_KINDS and not pod_template(typed).spec.containers:
        return f"its pod template has no containers; {whole}"
    if kind in (*kinds.WORKLOAD_KINDS, "NodePool") and (typed.spec.replicas or 0) < 0:
        return "replicas cannot be negative"
    if kind == "NodePool" and not typed.spec.template.spec.nodeClassRef.name:
        return f"it has no spec.template.spec.nodeClassRef; {whole}"
    if kind == "PodDisruptionBudget" and None not in (typed.spec.minAvailable, typed.spec.maxUnavailable):
        return "minAvailable and maxUnavailable cannot both be set"
    return ""


def _workload(ref: Ref, workload: Typed) -> Workload:
    """Return the workload with the fields that only a manifest tells."""
    spec = pod_template(workload).spec
    claims = tuple(filter(None, (volume.persistentVolumeClaim.claimName for volume in spec.volumes)))
    return replace(parse_workload(workload), ref=ref, priority_class=spec.priorityClassName, claims=claims)


def _claim_classes(stateful_set: Typed) -> tuple[str, ...]:
    return tuple(filter(None, (each.spec.storageClassName for each in stateful_set.spec.volumeClaimTemplates)))


def _misses_own_pods(workload: Typed) -> bool:
    return not workload.spec.selector.matchLabels.items() <= pod_template(workload).metadata.labels.items()


def _named(text: str, namespace: str) -> Ref:
    spelling, *path = text.split("/")
    kind = find_kind(spelling, (*kinds.APPLIED_KINDS, *_NODE_CLASS_KINDS))
    if not (kind and len(path) in (1, 2) and all(path)):
        raise ConsolidateError(f"{text}: neither a file nor an object that can be deleted, such as pdb/shop/api")
    return _ref(kind, path[0] if len(path) == 2 else namespace, path[-1])


def _ref(kind: str, namespace: str, name: str) -> Ref:
    known = KINDS.get(family_of(kind))
    return Ref(kind, namespace if known is None or known.namespaced else "", name)
