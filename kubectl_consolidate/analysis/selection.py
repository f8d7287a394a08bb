"""Which nodes and pods the user means."""

import re
from collections.abc import Iterable, Sequence

from kubectl_consolidate.cluster.meta import BUILT_IN_KINDS, Expression, Ref, Selector, find_kind
from kubectl_consolidate.cluster.owners import ONE_OFF_KINDS, is_series
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.state import NodeState
from kubectl_consolidate.disruption.engine import Engine
from kubectl_consolidate.errors import ConsolidateError, UsageError
from kubectl_consolidate.text.phrases import listed, named
from kubectl_consolidate.value import Value

# How a table shortens a name that is too long for it.
ELLIPSIS = "..."
_KIND_PREFIX = re.compile(r"(?i)^(no|nodes?|nodeclaims?(\.karpenter\.sh)?)/")
_KEY, _VALUE = r"(?P<key>[\w./-]+)", r"[\w.-]*"
_TERM = re.compile(
    rf"\s*(?P<absent>!)?\s*{_KEY}\s*(?:(?P<sign>==|=|!=)\s*(?P<value>{_VALUE})|"
    r"\s(?P<word>in|notin)\s*\((?P<values>[\w.,\s-]*)\))?\s*(?:,(?!\s*$)|$)"
)


def parse_selector(text: str) -> Selector:
    """Parse kubectl's -l syntax."""
    expressions, position = [], 0
    while position < len(text):
        term = _TERM.match(text, position)
        if term is None or (term["absent"] and (term["sign"] or term["word"])):
            raise UsageError(f"cannot read the selector {text!r}: write it as for kubectl, as in 'team=shop,tier!=db'")
        position = term.end()
        if term["sign"] or term["word"]:
            values = tuple(value.strip() for value in (term["values"] or term["value"] or "").split(","))
            operator = "NotIn" if term["sign"] == "!=" or term["word"] == "notin" else "In"
            expressions.append(Expression(term["key"], operator, values))
        else:
            expressions.append(Expression(term["key"], "DoesNotExist" if term["absent"] else "Exists"))
    return Selector(tuple(expressions))


def _names_of(state: NodeState) -> set[str]:
    provider_id = state.claim.provider_id if state.claim else state.node.provider_id if state.node else ""
    return {state.name, state.claim.name if state.claim else "", provider_id, provider_id.rpartition("/")[2]} - {""}


def find_node(engine: Engine, text: str, departed: Sequence[str] = ()) -> str:
    """Return the name of the one node, present or departed, that the text names or starts to name."""
    wanted = _KIND_PREFIX.sub("", text.strip())
    owners = {name: name for name in departed}
    owners |= {name: state.name for state in engine.states.values() for name in _names_of(state)}
    if wanted in owners:
        return owners[wanted]
    head, elided, tail = wanted.partition(ELLIPSIS)
    if elided:
        wanted = head
        owners = {name: owner for name, owner in owners.items() if f"{tail}." in f"{name[len(head) :]}."}
    # ip-10-0-1-7 is the host name of ip-10-0-1-7.ec2.internal, though it also starts ip-10-0-1-70.
    for start in (f"{wanted}.", wanted) if wanted else ():
        matches = sorted({owner for name, owner in owners.items() if name.startswith(start)})
        if len(matches) == 1:
            return matches[0]
        if matches:
            raise ConsolidateError(f"{text!r} could be any of {len(matches)} nodes: {_some(matches)}")
    raise ConsolidateError(f"no Node or NodeClaim is called {text!r}{suggestion(wanted, owners)}")


def check_pools(engine: Engine, pools: Iterable[str]) -> None:
    known = sorted({*engine.snapshot.pools, *(state.pool_name for state in engine.states.values())} - {""})
    check_pool_names(pools, known)


def one_or_every_pool(snapshot: Snapshot, name: str) -> list[str]:
    """Return the NodePool of that name, or every NodePool if the name is empty."""
    if not name:
        return list(snapshot.pools)
    check_pool_names([name], list(snapshot.pools))
    return [name]


def check_pool_names(pools: Iterable[str], known: Sequence[str]) -> None:
    for pool in pools:
        if pool not in known:
            others = f". There are: {_some(known, 8)}" if known else ""
            raise ConsolidateError(f"no NodePool is called {pool!r}{suggestion(pool, known) or others}")


def select_nodes(
    engine: Engine,
    names: Sequence[str] = (),
    pools: Sequence[str] = (),
    selector: Selector | None = None,
    departed: Sequence[str] = (),
) -> list[str]:
    """Return the nodes named, or else every node, less those outside the pools or the selector."""
    check_pools(engine, pools)
    chosen = dict.fromkeys(find_node(engine, name, departed) for name in names) if names else engine.states

    def passes(state: NodeState | None) -> bool:
        if state is None:
            return True
        return (not pools or state.pool_name in pools) and (selector is None or selector.matches(state.labels))

    return [name for name in chosen if passes(engine.states.get(name))]


def _some(names: Sequence[str], count: int = 3) -> str:
    return ", ".join(names[:count]) + (", ..." if len(names) > count else "")


def suggestion(text: str, names: Iterable[str]) -> str:
    from difflib import get_close_matches

    by_spelling = {name if "." in text else name.partition(".")[0]: name for name in names}
    close = [by_spelling[match] for match in get_close_matches(text, by_spelling, n=3)]
    return f". Did you mean {' or '.join(close)}?" if close else ""


class PodSelection(Value):
    """The pods of one workload, or else of a whole namespace."""

    namespace: str
    workload: Ref | None = None

    def __str__(self) -> str:
        return named(self.workload) if self.workload else f"Namespace {self.namespace}"

    def matches(self, pod: Ref, workload: Ref) -> bool:
        """Return whether it takes a pod with this topmost owner. A ReplicaSet or Job below that shows in its name."""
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
    """Select KIND/NAME, or with None the whole namespace. With no namespace, a name that only one has will do."""
    known = set(known)
    if text is None:
        return _select_namespace(known, namespace)
    typed_kind, _, name = text.partition("/")
    kind = find_kind(typed_kind, _kinds_among(known))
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
        kind = find_kind(typed_kind, ["Namespace", "NodePool", *_kinds_among(known)])
        if kind is None or not all(names) or len(names) != (1 if kind in ("Namespace", "NodePool") else 2):
            raise UsageError(f"--exclude takes namespace/NS, nodepool/NAME or KIND/NS/NAME, not {text!r}")
        if kind == "NodePool":
            check_pool_names(names, list(snapshot.pools))
        elif kind == "Namespace" and names[0] not in snapshot.namespaces:
            _select_namespace(known, names[0])
        excluded.append(_find_workload(known, kind, names[1], names[0]) if names[1:] else Ref(kind, "", names[0]))
    return excluded


def _kinds_among(known: set[Ref]) -> list[str]:
    return sorted({*BUILT_IN_KINDS, *(ref.kind for ref in known)})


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
