"""The Consolidatable condition, as Karpenter's controller would set it."""

from kubectl_consolidate.cluster.meta import Condition, true_since
from kubectl_consolidate.cluster.nodes import NodeClaim, NodePool
from kubectl_consolidate.value import replace


def with_mark(claim: NodeClaim, since: float | None) -> NodeClaim:
    """Set the Consolidatable condition as of that time, or remove it if the time is None."""
    conditions = {name: condition for name, condition in claim.conditions.items() if name != "Consolidatable"}
    if since is not None:
        conditions["Consolidatable"] = Condition("True", "Consolidatable", since=since)
    return replace(claim, conditions=conditions)


def recompute_consolidatable(claim: NodeClaim, pool: NodePool | None, now: float) -> NodeClaim:
    """Update the condition after a change to the pool's consolidateAfter or to the NodeClaim's last pod event."""
    if pool is None or pool.replicas is not None or claim.deleted_at is not None:
        return claim
    initialized_at = true_since(claim.conditions, "Initialized")
    if pool.consolidate_after is None or initialized_at is None:
        return with_mark(claim, None)
    runs_out_at = (claim.last_pod_event_at or initialized_at) + pool.consolidate_after
    running = pool.consolidate_after > 0 and runs_out_at > now
    return with_mark(claim, None if running else min(max(runs_out_at, initialized_at), now))
