"""The history of each pod, as far as surviving pods, Jobs and events show it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.pods import Pod
from kubectl_consolidate.cluster.recording import Transition
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.history.resets.events import EventIndex, PodEvents
from kubectl_consolidate.history.resets.lineage import Lineage, job_of, workload_of_pod

_JOB_LAG = 1  # a Job completes about a second after its last pod
_START_LAG = 1  # with its image at hand, a container starts about a second after binding
_NO_EVENTS = PodEvents()


class Trace(NamedTuple):
    """A pod transition that resets the timer unless it is deduplicated."""

    at: float
    transition: Transition
    pod: str
    owner: Ref
    direct: bool  # a timestamp of the transition itself, not one worked out from something near it


class PodHistory(NamedTuple):
    """One pod's stay on a node."""

    owner: Ref
    job: Ref | None
    traces: tuple[Trace, ...]
    gone: bool = False

    def time_of(self, transition: Transition) -> float | None:
        return next((trace.at for trace in self.traces if trace.transition == transition), None)


class PodHistories:
    """The histories of all pods except DaemonSets'. A node's are built when they are first asked for."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self.events = EventIndex(snapshot)
        self.lineage = Lineage(snapshot, self.events)
        self._present: defaultdict[str, list[Pod]] = defaultdict(list)
        self._gone: defaultdict[str, list[tuple[Ref, PodEvents]]] = defaultdict(list)
        self._events_of: dict[tuple[str, str], PodEvents] = {}
        self._by_node: dict[str, list[PodHistory]] = {}
        for pod in snapshot.pods:
            if pod.node_name and not pod.daemon:
                self._present[pod.node_name].append(pod)
        uids = {(pod.namespace, pod.name): pod.uid for pod in snapshot.pods} if self.events.pods else {}
        for (ref, uid), events in self.events.pods.items():
            present_uid = uids.get((ref.namespace, ref.name))
            if present_uid is not None and (present_uid == uid or not present_uid or not uid):
                self._events_of[ref.namespace, ref.name] = events
            elif events.node:
                self._gone[events.node].append((ref, events))

    def on(self, node: str) -> list[PodHistory]:
        if node not in self._by_node:
            present = map(self._of_present, self._present.get(node, ()))
            gone = (self._of_gone(ref, events) for ref, events in self._gone.get(node, ()))
            self._by_node[node] = [*present, *(pod_history for pod_history in gone if pod_history)]
        return self._by_node[node]

    def runs_of(self, cron_job: Ref) -> list[set[str]]:
        """Return the nodes that each known run of a CronJob used, oldest run first."""
        runs = sorted(self._jobs_of.get(cron_job, ()), key=lambda job: (self._job_pods[job][0][0], job))
        return [{node for _, node, _ in self._job_pods[job]} for job in runs]

    def _of_present(self, pod: Pod) -> PodHistory:
        owner = self.lineage.series_of(workload_of_pod(pod, self._snapshot.workloads))
        events = self._events_of.get((pod.namespace, pod.name), _NO_EVENTS)
        bound_at = pod.scheduled_at or pod.created_at
        if events.scheduled_at and int(events.scheduled_at) == bound_at:
            bound_at = events.scheduled_at  # its microseconds order pods bound in one second
        key = pod.key
        traces = [Trace(bound_at, "bound", key, owner, pod.scheduled_at is not None)] if bound_at else []
        if pod.finished_at and pod.terminal:
            traces.append(Trace(pod.finished_at, "terminal", key, owner, True))
        if pod.deleted_at is not None:
            deleted_at = pod.deleted_at - pod.grace_seconds
            if not pod.grace_seconds and events.stopping_at:
                deleted_at = events.stopping_at  # the kubelet's final delete has overwritten both fields
            traces.append(Trace(deleted_at, "terminating", key, owner, True))
        return PodHistory(owner, job_of(pod), tuple(traces))

    def _of_gone(self, pod: Ref, events: PodEvents) -> PodHistory | None:
        seen_at = _first_seen(events)
        ownership = self.lineage.of_gone_pod(pod, seen_at)
        owner, job = self.lineage.series_of(ownership.workload), ownership.job
        if owner.kind == "DaemonSet":
            return None
        moments = [*self._start_of(events), *self._end_of(pod, events, job, owner)]
        traces = (
            Trace(at, transition, pod.path, owner, direct and ownership.known) for at, transition, direct in moments
        )
        return PodHistory(owner, job, tuple(traces), gone=True)

    def _start_of(self, events: PodEvents) -> Iterator[tuple[float, Transition, bool]]:
        if events.scheduled_at:
            yield events.scheduled_at, "bound", True
        elif events.started_at:
            yield events.started_at - _START_LAG, "bound", False

    def _end_of(
        self, pod: Ref, events: PodEvents, job: Ref | None, owner: Ref
    ) -> Iterator[tuple[float, Transition, bool]]:
        seen_at = _first_seen(events)
        # Events about an owner name no UID, so they fit only the latest pod of a name that is reused.
        deleted_at = self.events.deleted_at.get(pod) if owner.kind != "StatefulSet" else None
        stopped_at = _earliest((events.stopping_at, events.evicted_at, deleted_at), after=seen_at - 1)
        finished_at = self._finished_at(job) if job else None
        if finished_at is not None and finished_at < seen_at - 1:
            finished_at = None  # an earlier Job of the same name
        if stopped_at is not None:
            yield stopped_at, "terminating", True
        elif job and finished_at is not None and self._job_pods[job][-1][2] == pod.name:
            yield finished_at - _JOB_LAG, "terminal", False
        # The kubelet also stops the sidecars of a pod that has finished, so such a pod may yet be cleaned up.
        finished_itself = finished_at is not None and (stopped_at is None or 0 <= finished_at - stopped_at <= 60)
        if job and finished_itself and (cleaned_at := self._cleaned_up_at(job, owner)):
            yield cleaned_at, "terminating", False

    def _finished_at(self, job: Ref) -> float | None:
        known = self._snapshot.workloads.get(job)
        return (known.finished_at if known else None) or self.events.job_finished_at.get(job)

    def _cleaned_up_at(self, job: Ref, owner: Ref) -> float | None:
        """Return when a finished Job was removed with its pods: by its TTL or its CronJob's history limit."""
        finished_at = self._finished_at(job)
        if finished_at is None or job in self._snapshot.workloads:
            return None
        times = [self.events.deleted_at.get(job)]
        if cron_job := self._snapshot.workloads.get(owner):
            if cron_job.ttl_after_finished is not None:
                times.append(finished_at + cron_job.ttl_after_finished)
            if cron_job.history_limit is not None and times[0] is None:
                # A busy CronJob's own events are throttled, but its Jobs' events show when the limit was passed.
                finishes = self._finishes_of[owner]
                position = finishes.index(finished_at) + cron_job.history_limit
                times += finishes[position : position + 1]
        return _earliest(times, after=finished_at - 1)

    @cached_property
    def _job_pods(self) -> dict[Ref, list[tuple[float, str, str]]]:
        """When and where each Job's pods were bound, and their names, oldest first."""
        pods: defaultdict[Ref, list[tuple[float, str, str]]] = defaultdict(list)
        for node, present in self._present.items():
            for pod in present:
                if job := job_of(pod):
                    pods[job].append((pod.scheduled_at or pod.created_at, node, pod.name))
        for node, gone in self._gone.items():
            for ref, events in gone:
                if job := self.lineage.of_gone_pod(ref, _first_seen(events)).job:
                    pods[job].append((_first_seen(events), node, ref.name))
        return {job: sorted(bound) for job, bound in pods.items()}

    @cached_property
    def _jobs_of(self) -> dict[Ref, list[Ref]]:
        jobs: defaultdict[Ref, list[Ref]] = defaultdict(list)
        for job, pods in self._job_pods.items():
            jobs[self.lineage.rolled_up(job, pods[0][0])].append(job)
        return jobs

    @cached_property
    def _finishes_of(self) -> dict[Ref, list[float]]:
        return {owner: sorted(filter(None, map(self._finished_at, jobs))) for owner, jobs in self._jobs_of.items()}


def _first_seen(events: PodEvents) -> float:
    return events.scheduled_at or events.started_at or events.stopping_at or 0.0


def _earliest(times: Iterable[float | None], *, after: float) -> float | None:
    return min((at for at in times if at is not None and at >= after), default=None)
