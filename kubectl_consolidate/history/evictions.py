"""The pods that were evicted, by Karpenter or not. The log names none."""

from bisect import bisect_right
from collections.abc import Sequence
from math import inf
from typing import NamedTuple

from kubectl_consolidate.cluster.events import Event, PodEvicted
from kubectl_consolidate.cluster.meta import JOB_KINDS, Ref
from kubectl_consolidate.cluster.owners import ONE_OFF_KINDS, SERIES_LABELS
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
    how: PodEvicted
    node: str  # empty if nothing names it
    life: NodeLife | None
    has_event: bool = True  # or else only the pod's status tells, of a time that events no longer cover

    @property
    def daemon(self) -> bool:
        return self.workload.kind == "DaemonSet"


def runs_jobs(workload: Ref, snapshot: Snapshot) -> bool:
    """Whether its pods run to completion, so that an eviction loses their work. A gone pod's owner may be unknown."""
    if workload.kind != "Pod" and workload.kind in (*JOB_KINDS, *ONE_OFF_KINDS, *SERIES_LABELS.values()):
        return True
    return any(pod.runs_to_completion for pod in snapshot.running_pods(workload))


def evictions_in(
    snapshot: Snapshot, pods: PodHistories, lives: Lives, removals: Sequence[Removal]
) -> list[PodEviction]:
    """Return every eviction, oldest first."""
    index, lineage = pods.events, pods.lineage
    present = {pod.ref: pod for pod in snapshot.pods}
    starts = [removal.decided_at for removal in removals]
    first_events: dict[tuple[Ref, str], tuple[Event, PodEvicted]] = {}
    for event in snapshot.events:
        if isinstance(event.fact, PodEvicted):
            first_events.setdefault((event.about, event.about_uid or str(event.first_at)), (event, event.fact))
    found = []
    for event, how in first_events.values():
        at, ref = event.first_at, event.about
        seen, pod = index.pods.get((ref, event.about_uid)), present.get(ref)
        node = (seen and seen.node) or (event.host if how.by == "kubelet" else "")
        if pod and pod.created_at <= at and event.about_uid in ("", pod.uid):
            node = pod.node_name or node
        life = lives.find(node, at) if node else None
        if not node and how.by == "karpenter":
            end = bisect_right(starts, at + SAME_MOMENT)
            life = _only_one_draining(removals[max(end - _LONGEST_DRAIN_CONSIDERED, 0) : end], at)
        workload = workload_of_pod(pod, snapshot.workloads) if pod else lineage.of_gone_pod(ref, at).workload
        arrived_at = seen.scheduled_at if seen else None
        found.append(PodEviction(at, ref, lineage.series_of(workload), arrived_at, how, node, life))
    # A pod that the kubelet evicted outlasts its event.
    told = {each.pod for each in found}
    for pod in snapshot.pods:
        if pod.evicted and pod.ref not in told:
            at, node = pod.finished_at or pod.started_at or pod.created_at, pod.node_name
            workload = lineage.series_of(workload_of_pod(pod, snapshot.workloads))
            life = lives.find(node, at)
            found.append(PodEviction(at, pod.ref, workload, None, PodEvicted("kubelet"), node, life, has_event=False))
    return sorted(found, key=lambda each: (each.at, each.pod))


def _only_one_draining(removals: Sequence[Removal], at: float) -> NodeLife | None:
    draining = [
        each.life
        for each in removals
        if (each.life.leaving_at or inf) - SAME_MOMENT <= at <= (each.life.removed_at or inf)
    ]
    return draining[0] if len(draining) == 1 else None
