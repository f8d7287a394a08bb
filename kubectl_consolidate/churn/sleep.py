"""How long Karpenter goes without looking for nodes to consolidate.

After a pass that finds nothing, it looks again only when a pod binds or is removed anywhere, a node or NodePool
changes, or five minutes pass (`Cluster.ConsolidationState`). Marking a node Consolidatable does not wake it.
"""

from itertools import pairwise

from kubectl_consolidate.churn.events import EventIndex
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.disruption.pace import LONGEST_SLEEP

# A shorter stretch of bindings may be one rollout.
_LOOK_BACK = 1800


def longest_sleep(snapshot: Snapshot, events: EventIndex) -> int:
    """Returns the longest recent pause between pod bindings in the whole cluster, up to five minutes."""
    bindings = {pod.scheduled_at for pod in snapshot.pods} | {each.scheduled_at for each in events.pods.values()}
    start = snapshot.now - _LOOK_BACK
    times = [start, *sorted(at for at in bindings if at and start < at < snapshot.now), snapshot.now]
    return min(round(max(later - earlier for earlier, later in pairwise(times))), LONGEST_SLEEP)


def wakes_between(start: float, end: float) -> bool:
    """Whether one of the five-minute looks falls in this stretch, which is counted from the last binding."""
    return end // LONGEST_SLEEP > start // LONGEST_SLEEP
