"""Where each node's consolidateAfter timer stood at a moment in the past."""

from kubectl_consolidate.history.lives import SAME_MOMENT, NodeLife
from kubectl_consolidate.history.moves import Move
from kubectl_consolidate.history.record import KarpenterRecord


class PastTimers:
    """Works out where consolidateAfter timers stood in the past."""

    def __init__(self, record: KarpenterRecord) -> None:
        self._record = record

    def quiet_for(self, life: NodeLife, at: float) -> float | None:
        """The longest that the timer can have run by then. A pod event that left no trace would make it shorter."""
        pods = self._record.pods.on(life.node) if life.node else ()
        resets = [trace.at for pod in pods for trace in pod.traces]
        starts = [each for each in (life.initialized_at or life.born_at, *resets) if each and each < at - SAME_MOMENT]
        return at - max(starts) if starts else None

    def is_running(self, life: NodeLife, at: float) -> bool:
        pool = self._record.snapshot.pools.get(life.pool)
        if not (pool and pool.consolidate_after):
            return False
        quiet_for = self.quiet_for(life, at)
        return quiet_for is not None and quiet_for < pool.consolidate_after

    def destinations_in_timer(self, move: Move) -> list[str]:
        """Return the nodes that Karpenter nominated for the move's pods although their own timers were running."""
        if move.reason != "Underutilized" or self._record.view.rules.timer_closes_destinations:
            return []
        pods = (each.pod for life in move.nodes for each in self._record.evictions(life))
        nominations = (each for pod in pods for each in self._record.nominations.get(pod, ()))
        nominated = {where.node for at, where in nominations if where.node and at >= move.decided_at - SAME_MOMENT}
        lives = filter(None, (self._record.lives.find(node, move.decided_at) for node in sorted(nominated)))
        return [life.name for life in lives if life not in move.replacements and self.is_running(life, move.decided_at)]
