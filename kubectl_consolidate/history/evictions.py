"""The pods that each removal evicted. Only events tell: the log names none."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from math import inf
from typing import NamedTuple

from kubectl_consolidate.cluster.events import Event, PodEvicted
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.history.lives import SAME_MOMENT, Lives, NodeLife
from kubectl_consolidate.history.removals import Removal
from kubectl_consolidate.history.resets.lineage import workload_of_pod
from kubectl_consolidate.history.resets.traces import PodHistories

_LONGEST_DRAIN_CONSIDERED = 50  # removals to look back through, for a pod whose node nothing names


class PodEviction(NamedTuple):
    at: float
    pod: Ref
    workload: Ref
    arrived_at: float | None  # when it was bound to the node

    @property
    def daemon(self) -> bool:
        return self.workload.kind == "DaemonSet"


def is_eviction(event: Event) -> bool:
    return isinstance(event.fact, PodEvicted) and event.fact.by == "karpenter"


def evictions_by_node(
    snapshot: Snapshot, pods: PodHistories, lives: Lives, removals: Sequence[Removal]
) -> dict[NodeLife, list[PodEviction]]:
    """Each list is oldest first."""
    index, lineage = pods.events, pods.lineage
    present = {pod.ref: pod for pod in snapshot.pods}
    starts = [removal.decided_at for removal in removals]
    first_events: dict[tuple[Ref, str], Event] = {}
    for event in filter(is_eviction, snapshot.events):
        first_events.setdefault((event.about, event.about_uid or str(event.first_at)), event)
    found: defaultdict[NodeLife, list[PodEviction]] = defaultdict(list)
    for event in first_events.values():
        at, ref = event.first_at, event.about
        seen, pod = index.pods.get((ref, event.about_uid)), present.get(ref)
        node = seen.node if seen else ""
        if pod and pod.created_at <= at and event.about_uid in ("", pod.uid):
            node = pod.node_name or node
        if node:
            life = lives.find(node, at)
        else:
            end = bisect_right(starts, at + SAME_MOMENT)
            life = _only_one_draining(removals[max(end - _LONGEST_DRAIN_CONSIDERED, 0) : end], at)
        if life:
            workload = workload_of_pod(pod, snapshot.workloads) if pod else lineage.of_gone_pod(ref, at).workload
            found[life].append(PodEviction(at, ref, lineage.series_of(workload), seen.scheduled_at if seen else None))
    return {life: sorted(evictions, key=lambda each: each[:2]) for life, evictions in found.items()}


def _only_one_draining(removals: Sequence[Removal], at: float) -> NodeLife | None:
    draining = [
        each.life
        for each in removals
        if (each.life.leaving_at or inf) - SAME_MOMENT <= at <= (each.life.removed_at or inf)
    ]
    return draining[0] if len(draining) == 1 else None
