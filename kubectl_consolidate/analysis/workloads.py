"""Which pods the user means by `KIND/NAME` and `-n NAMESPACE`."""

from collections.abc import Iterable

from kubectl_consolidate.analysis.selection import check_pool_names, suggestion
from kubectl_consolidate.cluster.meta import BUILT_IN_KINDS, Ref, find_kind
from kubectl_consolidate.cluster.owners import ONE_OFF_KINDS, is_series
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.errors import ConsolidateError, UsageError
from kubectl_consolidate.text.phrases import listed, named
from kubectl_consolidate.value import Value


class PodSelection(Value):
    """The pods of one workload, or else of a whole namespace."""

    namespace: str
    workload: Ref | None = None

    def __str__(self) -> str:
        return named(self.workload) if self.workload else f"Namespace {self.namespace}"

    def matches(self, pod: Ref, workload: Ref) -> bool:
        """`workload` is the pod's topmost owner. A ReplicaSet or Job below that shows in the pod's name."""
        wanted = self.workload
        if wanted is None or pod.namespace != self.namespace:
            return pod.namespace == self.namespace
        below = wanted.kind in ("ReplicaSet", "Job") and pod.name.rpartition("-")[0] == wanted.name
        # One run of a series, such as a Workflow, also starts its pods' names.
        run = wanted.kind in ONE_OFF_KINDS and is_series(workload) and pod.name.startswith(f"{wanted.name}-")
        return below or run or wanted in (pod, workload)


def names_workload(text: str) -> bool:
    """Return whether an argument is KIND/NAME, and not a node by its name, `node/NAME` or its provider ID."""
    kind, slash, _ = text.partition("/")
    return bool(slash) and ":" not in kind and not find_kind(kind, ("Node", "NodeClaim"))


def selectable(snapshot: Snapshot) -> set[Ref]:
    """Return the workloads and pods that are in the cluster, of whatever kind their controller is."""
    return {
        *snapshot.workloads,
        *snapshot.pods_by_workload,
        *snapshot.pods_by_series,
        *(pod.ref for pod in snapshot.pods),
    }


def select_pods(known: Iterable[Ref], text: str | None, namespace: str | None) -> PodSelection:
    """`text` is KIND/NAME, or None for the whole namespace. With no namespace, a name that only one has will do."""
    known = set(known)
    if text is None:
        return _select_namespace(known, namespace)
    typed_kind, _, name = text.partition("/")
    kind = find_kind(typed_kind, sorted({*BUILT_IN_KINDS, *(ref.kind for ref in known)}))
    if kind is None or not name or "/" in name:
        raise UsageError(f"cannot read {text!r}: write a workload as KIND/NAME, such as deployment/api -n shop")
    workload = _find_workload(known, kind, name, namespace)
    return PodSelection(workload.namespace, workload)


def select_excluded(snapshot: Snapshot, texts: Iterable[str]) -> list[Ref]:
    """Return what each `--exclude` names. A name that matches nothing is an error, since it would protect nothing."""
    excluded = []
    for text in texts:
        known = selectable(snapshot) | snapshot.pdbs_by_ref.keys()
        typed_kind, *names = text.split("/")
        kind = find_kind(
            typed_kind, ["Namespace", "NodePool", *sorted({*BUILT_IN_KINDS, *(each.kind for each in known)})]
        )
        if kind is None or not all(names) or len(names) != (1 if kind in ("Namespace", "NodePool") else 2):
            raise UsageError(f"--exclude takes namespace/NS, nodepool/NAME or KIND/NS/NAME, not {text!r}")
        if kind == "NodePool":
            check_pool_names(names, list(snapshot.pools))
        elif kind == "Namespace" and names[0] not in snapshot.namespaces:
            _select_namespace(known, names[0])
        excluded.append(_find_workload(known, kind, names[1], names[0]) if names[1:] else Ref(kind, "", names[0]))
    return excluded


def _select_namespace(known: set[Ref], namespace: str | None) -> PodSelection:
    namespaces = {ref.namespace for ref in known}
    if namespace not in namespaces:
        raise ConsolidateError(f"no pod is known in namespace {namespace!r}{suggestion(namespace or '', namespaces)}")
    return PodSelection(namespace or "")


def _find_workload(known: set[Ref], kind: str, name: str, namespace: str | None) -> Ref:
    namesakes = sorted(ref for ref in known if (ref.kind, ref.name) == (kind, name))
    found = [ref for ref in namesakes if namespace in (None, ref.namespace)]
    if len(found) == 1:
        return found[0]
    if namesakes:
        where = listed([ref.namespace for ref in namesakes], 5)
        raise ConsolidateError(f"choose the namespace of {kind} {name} with -n: it is in {where}")
    others = sorted(ref.name for ref in known if ref.kind == kind and namespace in (None, ref.namespace))
    place = f" in namespace {namespace}" if namespace else ""
    raise ConsolidateError(f"no {kind} is called {name!r}{place}{suggestion(name, others)}")
