"""What a plan assumes after its first step: commands finish, and timers that clear by waiting run out."""

from collections.abc import Container, Iterator
from dataclasses import replace
from math import inf

from kubectl_consolidate.cluster.nodes import Node, NodeClaim
from kubectl_consolidate.cluster.pods import Pod
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.state import NodeState
from kubectl_consolidate.cluster.timers import with_mark, with_timer_run_out
from kubectl_consolidate.disruption.engine import Engine
from kubectl_consolidate.disruption.launching import booted
from kubectl_consolidate.disruption.lifecycle import drain_holder, is_booting
from kubectl_consolidate.findings.pool_blockers import ConsolidateAfter


def is_leaving(engine: Engine, state: NodeState) -> bool:
    """Whether the node goes without any further command."""
    if state.deleting:
        return not engine.is_stuck(state)
    # Karpenter deletes a NodeClaim that never registers.
    return state.node is None and (not state.tracked or not is_booting(state, engine.now))


def snapshot_of(engine: Engine, unbound: tuple[Pod, ...] = ()) -> Snapshot:
    """The cluster as a plan has left it."""
    states = engine.states.values()
    return replace(
        engine.snapshot,
        nodes=tuple(state.node for state in states if state.node),
        claims=tuple(state.claim for state in states if state.claim),
        pods=(*(pod for state in states for pod in state.pods), *unbound),
    )


def settled(engine: Engine, churning: Container[str]) -> Snapshot:
    """Return the cluster as it will be once everything that only takes time has happened.

    Pods that lose their node come back as pending. `churning` names the nodes whose timers never run out.
    """
    nodes: list[Node] = []
    claims: list[NodeClaim] = []
    pods = [pod for pod in engine.snapshot.pods if not pod.node_name]
    for state in engine.states.values():
        leaving = is_leaving(engine, state)
        pods += _pods_later(engine, state, leaving=leaving)
        if state.claim and not state.tracked and engine.sync.is_stalled(state):
            claims.append(state.claim)
        elif not leaving:
            node, claim = _node_later(engine, state, churning=state.name in churning)
            if node:
                nodes.append(node)
            if claim:
                claims.append(claim)
    # Nominations are read from the events, so dropping the events ends them.
    return replace(engine.snapshot, nodes=tuple(nodes), claims=tuple(claims), pods=tuple(pods), events=())


def _node_later(engine: Engine, state: NodeState, *, churning: bool) -> tuple[Node | None, NodeClaim | None]:
    node, claim, pool = state.node, state.claim, engine.snapshot.pools.get(state.pool_name)
    if claim is None or pool is None or state.deleting:
        return node, claim
    if is_booting(state, engine.now):
        return booted(claim, node, pool, engine.rules, engine.now)
    if churning:
        return node, with_mark(replace(claim, last_pod_event_at=engine.now), None)
    overdue = not state.marked_consolidatable and any(
        isinstance(each, ConsolidateAfter) and each.clears == "never" for each in engine.own_blockers(state)
    )
    return node, with_timer_run_out(claim, pool, engine.now) if state.initialized and not overdue else claim


def _pods_later(engine: Engine, state: NodeState, *, leaving: bool) -> Iterator[Pod]:
    for pod in state.pods:
        if pod.do_not_disrupt is not None and (engine.protections.protected_until(pod) or inf) < inf:
            pod = pod._replace(do_not_disrupt=None)
        if state.deleting or leaving:
            holder = None if leaving else drain_holder(pod, engine.protections, engine.pdb_analyzer, engine.now)
            if holder and holder.lasting:
                yield pod
            elif pod.reschedulable:
                yield evicted(pod)
            elif pod.daemon and not leaving:
                yield pod
        elif pod.deleted_at is None:
            yield pod
        elif pod.reschedulable:
            yield pod._replace(deleted_at=None, phase="Running")


def evicted(pod: Pod) -> Pod:
    """The pod that its controller creates in its place."""
    return pod._replace(node_name="", phase="Pending", unschedulable=True, deleted_at=None)
