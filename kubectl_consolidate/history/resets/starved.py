"""The nodes that recurring churn keeps out of a plan."""

from kubectl_consolidate.cluster.rules import rules_of
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.state import join_nodes
from kubectl_consolidate.history.resets.history import Histories


def churning_nodes(snapshot: Snapshot, histories: Histories | None = None) -> frozenset[str]:
    """Return the nodes whose timer recurring churn keeps from running out for long enough."""
    histories = histories or Histories(snapshot)
    return frozenset(
        state.name
        for state in join_nodes(snapshot, rules_of(snapshot))
        if state.claim
        and (pool := snapshot.pools.get(state.pool_name))
        and histories.forecast(state, pool.consolidate_after).starves
    )
