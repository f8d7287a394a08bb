"""From a pod to its workload, also when the pod and its Job are gone."""

from collections.abc import Mapping
from functools import cached_property

from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.owners import ONE_OFF_KINDS, Series, controller_of, workload_of
from kubectl_consolidate.cluster.pods import Pod
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.workloads import Workload
from kubectl_consolidate.history.resets.events import EventIndex
from kubectl_consolidate.value import Value

_RANDOM_SUFFIX = 5
_LONGEST_PREFIX = 58  # the API server cuts generateName here
_LATEST_START = 86_400  # how long after its scheduled minute a Job's pod is still taken for a CronJob's


class Ownership(Value):
    """The workload of a pod that is gone, and its Job if it had one."""

    workload: Ref
    job: Ref | None = None
    known: bool = True  # False if nothing names an owner, so that the workload is the pod itself


def cron_job_named_by(job: Ref, at: float) -> Ref | None:
    """A CronJob names each Job after its scheduled minute, counted from the epoch."""
    stem, _, minute = job.name.rpartition("-")
    if job.kind == "Job" and stem and minute.isdecimal() and -60 <= at - int(minute) * 60 <= _LATEST_START:
        return Ref("CronJob", job.namespace, stem)
    return None


def workload_of_pod(pod: Pod, workloads: Mapping[Ref, Workload]) -> Ref:
    """Like `workload_of`, but finds a CronJob that was not listed."""
    workload = workload_of(pod, workloads)
    if workload.kind == "Job" and workload not in workloads:
        return cron_job_named_by(workload, pod.created_at) or workload
    return workload


def job_of(pod: Pod) -> Ref | None:
    owner = controller_of(pod.owners)
    return Ref("Job", pod.namespace, owner.name) if owner and owner.kind == "Job" else None


def is_ignored(workload: Ref, snapshot: Snapshot) -> bool:
    """Return whether an entry of `Snapshot.churn_ignored` names the workload, or its kind alone."""
    return any(
        entry.kind.lower() == workload.kind.lower()
        and (not entry.name or (entry.namespace, entry.name) == (workload.namespace, workload.name))
        for entry in snapshot.churn_ignored
    )


class Lineage:
    """Finds the owners of pods that only events remember."""

    def __init__(self, snapshot: Snapshot, events: EventIndex) -> None:
        self._snapshot = snapshot
        self._events = events

    def series_of(self, workload: Ref) -> Ref:
        """Return the series that a one-off Job or pod belongs to. Any other workload is returned as it is."""
        # A run that is ignored under its own name or kind must keep them.
        if workload.kind not in ONE_OFF_KINDS or is_ignored(workload, self._snapshot):
            return workload
        return self._series.of(workload)

    def of_gone_pod(self, pod: Ref, at: float) -> Ownership:
        creator = self._events.creators.get(pod) or self._creator_by_name(pod, at)
        if creator is None:
            return Ownership(pod, known=False)
        return Ownership(self.rolled_up(creator, at), creator if creator.kind == "Job" else None)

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
        return cron_job_named_by(owner, at) or owner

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
        """Unlike the Snapshot's own, it includes the runs that only events or a recording remember."""
        snapshot = self._snapshot
        present = {pod.ref for pod in snapshot.pods}
        runs = [ref for ref, workload in snapshot.workloads.items() if not workload.owners]
        for (ref, _), events in self._events.pods.items():
            if ref not in present:
                at = events.scheduled_at or events.started_at or events.stopping_at or events.evicted_at or 0.0
                runs.append(self.of_gone_pod(ref, at).workload)
        for watched in snapshot.recording.claims.values() if snapshot.recording else ():
            runs += (self.rolled_up(reset.owner, reset.at) for reset in watched.resets if reset.owner)
        return Series(((workload_of_pod(pod, snapshot.workloads), pod) for pod in snapshot.pods), runs)

    @cached_property
    def _workloads(self) -> frozenset[Ref]:
        """The workloads that were listed, and those that only a pod or an event names."""
        snapshot = self._snapshot
        owners = {(pod.namespace, pod.owners): pod for pod in snapshot.pods if pod.owners}
        named = {Ref(owner.kind, namespace, owner.name) for namespace, refs in owners for owner in refs}
        above = {workload_of(pod, snapshot.workloads) for pod in owners.values()}
        return frozenset((*snapshot.workloads, *named, *above, *self._events.creators.values()))

    @cached_property
    def _by_prefix(self) -> dict[tuple[str, str], Ref]:
        """Pod creators by the start of their pods' names. Names cut to the same start are left out."""
        creators: dict[tuple[str, str], list[Ref]] = {}
        for ref in self._workloads:
            if ref.kind not in ("CronJob", "Deployment", "PodTemplate", "StatefulSet", "Pod", "Node"):
                creators.setdefault((ref.namespace, f"{ref.name}-"[:_LONGEST_PREFIX]), []).append(ref)
        return {
            prefix: min(refs)
            for prefix, refs in creators.items()
            if len(refs) == 1 or len({self.rolled_up(ref, self._snapshot.now) for ref in refs}) == 1
        }
