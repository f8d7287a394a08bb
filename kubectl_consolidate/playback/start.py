"""Where a plan starts: the cluster once the launches and drains that are under way have finished."""

from collections.abc import Container, Iterable, Iterator, Sequence
from math import inf
from statistics import median_low

from kubectl_consolidate.catalog.pricing_data import PricingData
from kubectl_consolidate.cluster.meta import true_since
from kubectl_consolidate.cluster.nodes import Node, NodeClaim
from kubectl_consolidate.cluster.pods import Pod
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.state import NodeState
from kubectl_consolidate.cluster.workloads import Pdb
from kubectl_consolidate.disruption.blockers import timer_ends_at
from kubectl_consolidate.disruption.engine import Engine
from kubectl_consolidate.disruption.lifecycle import BOOT_SECONDS, drain_holder, is_booting
from kubectl_consolidate.findings.pool_blockers import ConsolidateAfter
from kubectl_consolidate.playback.launching import booted
from kubectl_consolidate.value import Value, replace

# How long a node takes from launch to Initialized, if no NodeClaim shows it.
_USUAL_BOOT_SECONDS = 60.0


class Start(Value):
    """All that the runs of one plan share."""

    snapshot: Snapshot  # pods that lose their node are pending in it
    observed: Snapshot  # the real cluster
    pricing: PricingData
    deadline: float  # a wait that ends later is not waited for
    churning: Container[str]  # the nodes whose timers never run out
    never_marked: Container[str]  # the nodes on which the controller fails to set Consolidatable
    boot_times: Sequence[float]  # from launch to Initialized, as today's nodes took; the median comes first


def start_from(engine: Engine, churning: Container[str], horizon: float) -> Start:
    deadline = engine.observed.now + horizon
    return Start(
        _settled(engine, deadline),
        engine.observed,
        engine.pricing,
        deadline,
        churning,
        frozenset(state.name for state in engine.states.values() if _mark_is_overdue(engine, state)),
        boot_times(engine.observed.claims),
    )


def is_leaving(engine: Engine, state: NodeState, deadline: float = inf) -> bool:
    """Return whether the node goes by the deadline without any further command."""
    if state.deleting:
        return not engine.is_stuck(state) and _drain_ends_at(engine, state) <= deadline
    # Karpenter deletes a NodeClaim that never registers.
    return state.node is None and (not state.tracked or not is_booting(state, engine.now))


def protection_ends_at(engine: Engine, pods: Iterable[Pod]) -> float | None:
    """Return when the last do-not-disrupt annotation of these pods ends, or None if none is in force."""
    ends = (engine.protections.protected_until(pod) for pod in pods if pod.do_not_disrupt is not None)
    return max(filter(None, ends), default=None)


def pods_holding_drain(engine: Engine, state: NodeState, deadline: float) -> list[Pod]:
    """Return the pods that a drain cannot evict by the deadline."""
    return [
        pod
        for pod in state.pods
        if engine.protections.may_be_held(pod)
        and (holder := drain_holder(pod, engine.protections, engine.pdb_analyzer, engine.now))
        and (holder.lasting or (engine.protections.protected_until(pod) or 0) > deadline)
    ]


def snapshot_of(engine: Engine, unbound: tuple[Pod, ...] = ()) -> Snapshot:
    """Return the cluster as a plan has left it, at the time that the plan has reached."""
    states = engine.states.values()
    return replace(
        engine.snapshot,
        now=engine.now,
        nodes=tuple(state.node for state in states if state.node),
        claims=tuple(state.claim for state in states if state.claim),
        pods=(*(pod for state in states for pod in state.pods), *unbound),
    )


def evicted(pod: Pod, now: float) -> Pod:
    """Return the pod that its controller creates in its place. A do-not-disrupt duration starts again with it."""
    return replace(
        pod, node_name="", phase="Pending", unschedulable=True, deleted_at=None, created_at=now, started_at=now
    )


def _drain_ends_at(engine: Engine, state: NodeState) -> float:
    """Return when the do-not-disrupt durations of a draining node end, or its terminationGracePeriod overrides them."""
    ends_at = protection_ends_at(engine, state.pods) or engine.now
    if state.claim and state.claim.termination_grace is not None:
        return min(ends_at, (state.deleted_at or engine.now) + state.claim.termination_grace)
    return engine.now if ends_at == inf else ends_at


def _mark_is_overdue(engine: Engine, state: NodeState) -> bool:
    if state.marked_consolidatable or not engine.has_pool(state):
        return False
    if (timer_ends_at(state, engine.snapshot.pools[state.pool_name].consolidate_after) or inf) > engine.now:
        return False
    return any(isinstance(each, ConsolidateAfter) and each.clears == "never" for each in engine.own_blockers(state))


def boot_times(claims: Iterable[NodeClaim]) -> list[float]:
    took = [(true_since(claim.conditions, "Initialized") or 0) - claim.created_at for claim in claims]
    took = sorted(seconds for seconds in took if 0 < seconds < BOOT_SECONDS)
    return [median_low(took), *took] if took else [_USUAL_BOOT_SECONDS]


def _settled(engine: Engine, deadline: float) -> Snapshot:
    nodes: list[Node] = []
    claims: list[NodeClaim] = []
    pods = [pod for pod in engine.snapshot.pods if not pod.node_name]
    for state in engine.states.values():
        leaving = is_leaving(engine, state, deadline)
        pods += _pods_later(engine, state, deadline, leaving=leaving)
        if state.claim and not state.tracked and engine.sync.is_stalled(state):
            claims.append(state.claim)
        elif not leaving:
            node, claim = _node_later(engine, state)
            if node:
                nodes.append(node)
            if claim:
                claims.append(claim)
    pdbs = tuple(_pdb_later(engine, pdb) for pdb in engine.snapshot.pdbs)
    # Nominations are read from the events, so dropping the events ends them.
    return replace(engine.snapshot, nodes=tuple(nodes), claims=tuple(claims), pods=tuple(pods), pdbs=pdbs, events=())


def _node_later(engine: Engine, state: NodeState) -> tuple[Node | None, NodeClaim | None]:
    node, claim, pool = state.node, state.claim, engine.snapshot.pools.get(state.pool_name)
    if claim and pool and not state.deleting and is_booting(state, engine.now):
        return booted(claim, node, pool, engine.rules, engine.now)
    return node, claim


def _pods_later(engine: Engine, state: NodeState, deadline: float, *, leaving: bool) -> Iterator[Pod]:
    if state.deleting or leaving:
        held = () if leaving else {pod.key for pod in pods_holding_drain(engine, state, deadline)}
        for pod in state.pods:
            if pod.key in held or (pod.daemon and not leaving):
                yield pod
            elif pod.reschedulable:
                yield evicted(pod, engine.now)
        return
    for pod in state.pods:
        if pod.deleted_at is None:
            yield pod
        elif pod.reschedulable:
            # A StatefulSet creates the pod again only once it has ended, which nothing does on a dead node.
            yield replace(pod, deleted_at=None, phase="Running") if state.ready else pod


def _pdb_later(engine: Engine, pdb: Pdb) -> Pdb:
    # A PDB that only waits for pods to start allows evictions again.
    if pdb.allowed > 0 or (diagnosis := engine.pdb_analyzer.diagnose(pdb)).clears != "by-waiting":
        return pdb
    return replace(pdb, allowed=diagnosis.expected_pods - diagnosis.required_pods, healthy=diagnosis.expected_pods)
