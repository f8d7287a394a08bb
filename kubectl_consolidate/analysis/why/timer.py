"""A node's consolidateAfter timer: when it runs out, what reset it, and whether that will go on."""

from functools import cached_property

from kubectl_consolidate.cluster.meta import true_since
from kubectl_consolidate.cluster.recording import Reset
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.state import NodeState
from kubectl_consolidate.disruption.blockers import timer_ends_at
from kubectl_consolidate.history.resets.forecast import Forecast
from kubectl_consolidate.history.resets.history import Histories, History


class NodeTimer:
    """The resets are looked up on first use, because most nodes' are never shown."""

    def __init__(self, state: NodeState, snapshot: Snapshot, histories: Histories) -> None:
        pool = snapshot.pools.get(state.pool_name)
        self.state = state
        self.has_pool = pool is not None
        self.consolidate_after = pool.consolidate_after if pool else None
        self.ends_at = timer_ends_at(state, self.consolidate_after)
        self._histories = histories

    @property
    def is_never(self) -> bool:
        """Whether the NodePool says `consolidateAfter: Never`."""
        return self.has_pool and self.consolidate_after is None

    @property
    def marked_at(self) -> float | None:
        """When the NodeClaim became Consolidatable, if it is."""
        return true_since(self.state.claim.conditions, "Consolidatable") if self.state.claim else None

    @cached_property
    def last_reset(self) -> Reset | None:
        return self._histories.last_reset(self.state)

    @cached_property
    def history(self) -> History:
        return self._histories.of(self.state)

    @cached_property
    def forecast(self) -> Forecast:
        return self._histories.forecast(self.state, self.consolidate_after)
