"""How long Karpenter goes without looking for nodes to consolidate.

After a pass that finds nothing, it looks again only when a pod binds or is removed anywhere, a node or NodePool
changes, or five minutes pass (`Cluster.ConsolidationState`). Marking a node Consolidatable does not wake it.
"""

from itertools import pairwise

from kubectl_consolidate.cluster.nodes import NodePool
from kubectl_consolidate.cluster.pods import Pod
from kubectl_consolidate.cluster.rules import rules_of
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.state import join_nodes
from kubectl_consolidate.disruption.budgets import covers
from kubectl_consolidate.disruption.pace import LONGEST_SLEEP
from kubectl_consolidate.disruption.protections import Protections
from kubectl_consolidate.history.resets.events import EventIndex

# A shorter stretch of bindings may be one rollout.
_LOOK_BACK = 1800


def longest_sleep(snapshot: Snapshot, events: EventIndex) -> int:
    """Return the longest recent pause between pod bindings in the whole cluster, up to five minutes."""
    bindings = {pod.scheduled_at for pod in snapshot.pods} | {each.scheduled_at for each in events.pods.values()}
    start = snapshot.now - _LOOK_BACK
    times = [start, *sorted(at for at in bindings if at and start < at < snapshot.now), snapshot.now]
    return min(round(max(later - earlier for earlier, later in pairwise(times))), LONGEST_SLEEP)


def budget_keeps_it_awake(snapshot: Snapshot) -> bool:
    """A pass in which a budget holds back a candidate does not count as finding nothing (`constrainedByBudgets`)."""
    closed = {pool.name for pool in snapshot.pools.values() if _is_always_closed(pool)}
    if not closed:
        return False
    rules = rules_of(snapshot)
    protections = Protections(snapshot, rules)

    def is_protected(pod: Pod) -> bool:
        return bool(
            protections.protected_until(pod) or protections.exhausted_pdbs(pod) or protections.conflicting_pdbs(pod)
        )

    return any(
        any(pod.reschedulable for pod in state.pods) and not any(map(is_protected, state.pods))
        for state in join_nodes(snapshot, rules)
        if state.pool_name in closed and state.marked_consolidatable and not (state.deleting or state.do_not_disrupt)
    )


def _is_always_closed(pool: NodePool) -> bool:
    if pool.policy == "WhenEmpty" or pool.replicas is not None:
        return False
    return any(
        each.nodes in ("0", "0%") and not each.schedule and covers(each, "Underutilized") for each in pool.budgets
    )


def wakes_between(start: float, end: float) -> bool:
    """Return whether one of the five-minute looks falls in this stretch, which is counted from the last binding."""
    return end // LONGEST_SLEEP > start // LONGEST_SLEEP
