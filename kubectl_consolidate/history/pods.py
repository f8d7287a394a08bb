"""What each pod did on its node, and whose it was, as far as surviving pods, Jobs and events show it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property

from msgspec import Struct

from kubectl_consolidate.cluster.events import (
    ChildChanged,
    Event,
    JobFinished,
    LeaderElected,
    PodEvicted,
    PodScheduled,
    PodStarted,
    PodStopping,
)
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.owners import ONE_OFF_KINDS, Series, controller_of, workload_of
from kubectl_consolidate.cluster.pods import Pod
from kubectl_consolidate.cluster.recording import Reset, Transition
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.workloads import Workload
from kubectl_consolidate.grouping import grouped
from kubectl_consolidate.value import Value

_JOB_LAG = 1  # a Job completes about a second after its last pod
_START_LAG = 1  # with its image at hand, a container starts about a second after binding
_RANDOM_SUFFIX = 5
_LONGEST_PREFIX = 58  # the API server cuts generateName here
_LATEST_START = 86_400  # how long after its scheduled minute a Job's pod is still taken for a CronJob's


class Trace(Value, order=True):
    """A pod transition that resets the timer unless it is deduplicated."""

    at: float
    transition: Transition
    pod: str
    owner: Ref
    direct: bool  # a timestamp of the transition itself, not one worked out from something near it

    def as_reset(self, at: float, *, certain: bool) -> Reset:
        return Reset(at, "pod", self.pod, self.transition, self.owner, certain)


class PodHistory(Value):
    """One pod's stay on a node."""

    owner: Ref
    traces: Sequence[Trace]
    gone: bool = False

    def time_of(self, transition: Transition) -> float | None:
        return next((trace.at for trace in self.traces if trace.transition == transition), None)


class PodEvents(Struct):
    """What the events of one pod tell."""

    node: str = ""
    scheduled_at: float | None = None
    started_at: float | None = None
    stopping_at: float | None = None
    evicted_at: float | None = None

    @property
    def first_at(self) -> float:
        return self.scheduled_at or self.started_at or self.stopping_at or self.evicted_at or 0.0


class EventIndex:
    """What events remember about pods, Jobs and the controller. The Snapshot's events must be sorted by time."""

    def __init__(self, snapshot: Snapshot) -> None:
        # A StatefulSet reuses names, so the UID is part of a pod's identity.
        self.pods: defaultdict[tuple[Ref, str], PodEvents] = defaultdict(PodEvents)
        self.creators: dict[Ref, Ref] = {}  # of pods, Jobs and ReplicaSets
        self.deleted_at: dict[Ref, float] = {}  # pods and Jobs that their owner deleted
        self.job_finished_at: dict[Ref, float] = {}
        self.restarts: list[float] = []
        # An event expires a fixed time after its last occurrence, so none is missing after the oldest of those.
        # Karpenter's own prove nothing, since they are kept when a flood of others is not.
        others = (event.last_at for event in snapshot.events if event.last_at and event.component != "karpenter")
        self.since: float | None = next(others, None)
        self._lease = snapshot.lease.ref if snapshot.lease else None
        for event in snapshot.events:
            if event.fact:
                self._read(event)

    def _read(self, event: Event) -> None:
        key = event.about, event.about_uid
        match event.fact:
            case PodScheduled(node):
                pod = self.pods[key]
                pod.node, pod.scheduled_at = node, event.first_at
            case PodStarted():
                pod = self.pods[key]
                pod.node, pod.started_at = pod.node or event.host, pod.started_at or event.first_at
            case PodStopping():
                pod = self.pods[key]
                pod.node, pod.stopping_at = pod.node or event.host, pod.stopping_at or event.first_at
            case PodEvicted(at_deadline=False):
                pod = self.pods[key]
                pod.evicted_at = pod.evicted_at or event.first_at
            case ChildChanged(child, deleted):
                self.creators[child] = event.about
                if deleted:
                    # A combined event carries the message of its last occurrence.
                    self.deleted_at[child] = event.last_at
            case JobFinished():
                self.job_finished_at[event.about] = event.first_at
            case LeaderElected() if event.about == self._lease or event.about.name == "karpenter-leader-election":
                self.restarts.append(event.last_at)


class Lineage:
    """The way from a pod to its workload, also when the pod and its Job are gone."""

    def __init__(self, snapshot: Snapshot, events: EventIndex) -> None:
        self._snapshot = snapshot
        self._events = events

    def of_pod(self, pod: Pod) -> Ref:
        return self._series_of(workload_of_pod(pod, self._snapshot.workloads))

    def of_owner(self, owner: Ref, at: float) -> Ref:
        """Return the workload above a pod's creator, or above a pod that has none."""
        return self._series_of(self.rolled_up(owner, at))

    def creator_of(self, pod: Ref, at: float) -> Ref:
        """Return what created a pod that is gone, or the pod itself if nothing tells."""
        return self._events.creators.get(pod) or self._creator_by_name(pod, at) or pod

    def rolled_up(self, owner: Ref, at: float) -> Ref:
        """Return the workload above a Job or ReplicaSet. Any other owner is returned as it is."""
        if owner.kind not in ("Job", "ReplicaSet"):
            return owner
        if known := self._snapshot.workloads.get(owner):
            parent = controller_of(known.owners)
            return Ref(parent.kind, owner.namespace, parent.name) if parent else owner
        if creator := self._events.creators.get(owner):
            return creator
        stem, _, suffix = owner.name.rpartition("-")
        parent_ref = Ref("CronJob" if owner.kind == "Job" else "Deployment", owner.namespace, stem)
        if parent_ref in self._workloads and (owner.kind == "ReplicaSet" or suffix.isdecimal()):
            return parent_ref
        return _cron_job_named_by(owner, at) or owner

    def _series_of(self, workload: Ref) -> Ref:
        # A run that is ignored under its own name or kind must keep them.
        if workload.kind not in ONE_OFF_KINDS or is_ignored(workload, self._snapshot):
            return workload
        return self._series.of(workload)

    def _creator_by_name(self, pod: Ref, at: float) -> Ref | None:
        stem, _, ordinal = pod.name.rpartition("-")
        stateful_set = Ref("StatefulSet", pod.namespace, stem)
        if ordinal.isdecimal() and stateful_set in self._workloads:
            return stateful_set
        if creator := self._by_prefix.get((pod.namespace, pod.name[:-_RANDOM_SUFFIX])):
            return creator
        if len(ordinal) != _RANDOM_SUFFIX:
            return None
        outer, _, middle = stem.rpartition("-")
        if middle.isdecimal() and Ref("Job", pod.namespace, outer) in self._workloads:  # an indexed Job
            return Ref("Job", pod.namespace, outer)
        owners = (Ref(kind, pod.namespace, stem) for kind in ("Job", "ReplicaSet"))
        return next((owner for owner in owners if self.rolled_up(owner, at) != owner), None)

    @cached_property
    def _series(self) -> Series:
        """The series of one-off runs. Unlike the Snapshot's, they include what only events or a recording remember."""
        snapshot = self._snapshot
        present = {pod.ref for pod in snapshot.pods}
        runs = [ref for ref, workload in snapshot.workloads.items() if not workload.owners]
        for (ref, _), events in self._events.pods.items():
            if ref not in present:
                runs.append(self.rolled_up(self.creator_of(ref, events.first_at), events.first_at))
        for watched in snapshot.recording.claims.values() if snapshot.recording else ():
            runs += (self.rolled_up(reset.owner, reset.at) for reset in watched.resets if reset.owner)
        return Series(((workload_of_pod(pod, snapshot.workloads), pod) for pod in snapshot.pods), runs)

    @cached_property
    def _workloads(self) -> frozenset[Ref]:
        """The workloads that were listed, and those that only a pod or an event names."""
        snapshot = self._snapshot
        owners = {(pod.namespace, pod.owners) for pod in snapshot.pods}
        named = {Ref(owner.kind, namespace, owner.name) for namespace, refs in owners for owner in refs}
        return frozenset((*snapshot.workloads, *snapshot.pods_by_workload, *named, *self._events.creators.values()))

    @cached_property
    def _by_prefix(self) -> dict[tuple[str, str], Ref]:
        """Pod creators by the start of their pods' names. Names cut to the same start are left out."""
        indirect = ("CronJob", "Deployment", "PodTemplate", "StatefulSet", "Pod", "Node")
        creators = (ref for ref in self._workloads if ref.kind not in indirect)
        return {
            prefix: min(refs)
            for prefix, refs in grouped(creators, lambda ref: (ref.namespace, f"{ref.name}-"[:_LONGEST_PREFIX])).items()
            if len(refs) == 1 or len({self.rolled_up(ref, self._snapshot.now) for ref in refs}) == 1
        }


class PodHistories:
    """The histories of all pods except DaemonSets'. A node's are built when they are first asked for."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self.events = EventIndex(snapshot)
        self.lineage = Lineage(snapshot, self.events)
        bound = (pod for pod in snapshot.pods if pod.node_name and not pod.daemon)
        self._present = grouped(bound, lambda pod: pod.node_name)
        self._gone: defaultdict[str, list[tuple[Ref, PodEvents]]] = defaultdict(list)
        self._events_of: dict[tuple[str, str], PodEvents] = {}
        self._by_node: dict[str, list[PodHistory]] = {}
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
            self._by_node[node] = [*present, *(each for each in gone if each.owner.kind != "DaemonSet")]
        return self._by_node[node]

    def runs_of(self, cron_job: Ref) -> list[set[str]]:
        """Return the nodes that each known run of a CronJob used, oldest run first."""
        runs = sorted(self._jobs_of.get(cron_job, ()), key=lambda job: (self._job_pods[job][0][0], job))
        return [{node for _, node, _ in self._job_pods[job]} for job in runs]

    def _of_present(self, pod: Pod) -> PodHistory:
        owner, times = self.lineage.of_pod(pod), transitions_of(pod)
        if events := self._events_of.get((pod.namespace, pod.name)):
            if events.scheduled_at and int(events.scheduled_at) == times["bound"]:
                times["bound"] = events.scheduled_at  # its microseconds order pods bound in one second
            if events.stopping_at and "terminating" in times and not pod.grace_seconds:
                times["terminating"] = events.stopping_at  # the kubelet's final delete has overwritten both fields
        traces = []
        for transition, at in times.items():
            if at:
                traces.append(Trace(at, transition, pod.key, owner, transition != "bound" or bool(pod.scheduled_at)))
        return PodHistory(owner, traces)

    def _of_gone(self, pod: Ref, events: PodEvents) -> PodHistory:
        creator = self.lineage.creator_of(pod, events.first_at)
        owner = self.lineage.of_owner(creator, events.first_at)
        moments = self._moments(pod, events, creator if creator.kind == "Job" else None, owner)
        traces = [Trace(at, change, pod.path, owner, direct and creator != pod) for at, change, direct in moments]
        return PodHistory(owner, traces, gone=True)

    def _moments(
        self, pod: Ref, events: PodEvents, job: Ref | None, owner: Ref
    ) -> Iterator[tuple[float, Transition, bool]]:
        """Yield the time of each transition of a pod that is gone, and whether that time is direct."""
        if events.scheduled_at:
            yield events.scheduled_at, "bound", True
        elif events.started_at:
            yield events.started_at - _START_LAG, "bound", False
        # Events about an owner name no UID, so they fit only the latest pod of a name that is reused.
        deleted_at = self.events.deleted_at.get(pod) if owner.kind != "StatefulSet" else None
        stopped_at = _earliest((events.stopping_at, events.evicted_at, deleted_at), after=events.first_at - 1)
        if stopped_at:
            yield stopped_at, "terminating", True
        finished_at = self._finished_at(job) if job else None
        if job is None or finished_at is None or finished_at < events.first_at - 1:  # an earlier Job of the same name
            return
        if not stopped_at and self._job_pods[job][-1][2] == pod.name:
            yield finished_at - _JOB_LAG, "terminal", False
        # The kubelet also stops the sidecars of a pod that has finished, so such a pod may yet be cleaned up.
        finished_itself = not stopped_at or 0 <= finished_at - stopped_at <= 60
        if finished_itself and (cleaned_at := self._cleaned_up_at(job, finished_at, owner)):
            yield cleaned_at, "terminating", False

    def _finished_at(self, job: Ref) -> float | None:
        known = self._snapshot.workloads.get(job)
        return (known.finished_at if known else None) or self.events.job_finished_at.get(job)

    def _cleaned_up_at(self, job: Ref, finished_at: float, owner: Ref) -> float | None:
        """Return when a finished Job was removed with its pods: by its TTL or its CronJob's history limit."""
        if job in self._snapshot.workloads:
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
                owner = controller_of(pod.owners)
                if owner and owner.kind == "Job":
                    job = Ref("Job", pod.namespace, owner.name)
                    pods[job].append((pod.scheduled_at or pod.created_at, node, pod.name))
        for node, gone in self._gone.items():
            for ref, events in gone:
                creator = self.lineage.creator_of(ref, events.first_at)
                if creator.kind == "Job":
                    pods[creator].append((events.first_at, node, ref.name))
        return {job: sorted(bound) for job, bound in pods.items()}

    @cached_property
    def _jobs_of(self) -> dict[Ref, list[Ref]]:
        return grouped(self._job_pods, lambda job: self.lineage.rolled_up(job, self._job_pods[job][0][0]))

    @cached_property
    def _finishes_of(self) -> dict[Ref, list[float]]:
        return {owner: sorted(filter(None, map(self._finished_at, jobs))) for owner, jobs in self._jobs_of.items()}


def transitions_of(pod: Pod) -> dict[Transition, float | None]:
    """Return the transitions that a bound pod has made, dated by its own fields."""
    times: dict[Transition, float | None] = {"bound": pod.scheduled_at or pod.created_at}
    if pod.terminal:
        times["terminal"] = pod.finished_at
    if pod.deleted_at is not None:
        times["terminating"] = pod.deleted_at - pod.grace_seconds
    return times


def workload_of_pod(pod: Pod, workloads: Mapping[Ref, Workload]) -> Ref:
    """Return what `workload_of` does, or the CronJob that was not listed."""
    workload = workload_of(pod, workloads)
    if workload.kind == "Job" and workload not in workloads:
        return _cron_job_named_by(workload, pod.created_at) or workload
    return workload


def is_ignored(workload: Ref, snapshot: Snapshot) -> bool:
    """Return whether an entry of `Snapshot.churn_ignored` names the workload, or its kind alone."""
    return any(
        entry.kind.lower() == workload.kind.lower() and (not entry.name or entry.path == workload.path)
        for entry in snapshot.churn_ignored
    )


def _cron_job_named_by(job: Ref, at: float) -> Ref | None:
    """Return the CronJob of a Job that is named after its scheduled minute, counted from the epoch."""
    stem, _, minute = job.name.rpartition("-")
    if job.kind == "Job" and stem and minute.isdecimal() and -60 <= at - int(minute) * 60 <= _LATEST_START:
        return Ref("CronJob", job.namespace, stem)
    return None


def _earliest(times: Iterable[float | None], *, after: float) -> float | None:
    return min((at for at in times if at is not None and at >= after), default=None)
