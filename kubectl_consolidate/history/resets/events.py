"""What events remember about pods, Jobs and the controller, gathered in one pass."""

import re
from collections.abc import Callable

from kubectl_consolidate.cluster.events import Event
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.snapshot import Snapshot

_ASSIGNED = re.compile(r"Successfully assigned \S+ to (\S+)")
_CHILD = re.compile(r"(?:creat|delet)ed? (pod|job):? (\S+)", re.IGNORECASE)
_REPLICA_SET = re.compile(r"replica set (\S+)")


class PodEvents:
    """The events of one pod. A StatefulSet reuses names, so the UID is part of its identity."""

    __slots__ = ("evicted_at", "node", "scheduled_at", "started_at", "stopping_at")

    def __init__(self) -> None:
        self.node = ""
        self.scheduled_at: float | None = None
        self.started_at: float | None = None
        self.stopping_at: float | None = None
        self.evicted_at: float | None = None


class EventIndex:
    """Indexes the Snapshot's events, which must be sorted by time."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.pods: dict[tuple[Ref, str], PodEvents] = {}
        self.creators: dict[Ref, Ref] = {}  # of pods, Jobs and ReplicaSets
        self.deleted_at: dict[Ref, float] = {}  # pods and Jobs that their owner deleted
        self.job_finished_at: dict[Ref, float] = {}
        self.restarts: list[float] = []
        # An event expires a fixed time after its last occurrence, so none is missing after the oldest of those.
        # Karpenter's own prove nothing, since they are kept when a flood of others is not.
        others = (event.last_at for event in snapshot.events if event.last_at and event.component != "karpenter")
        self.since: float | None = next(others, None)
        self._lease = snapshot.lease.ref if snapshot.lease else None
        readers: dict[str, Callable[[Event], None]] = {
            "Scheduled": self._scheduled,
            "Started": self._started,
            "Killing": self._killing,
            "Evicted": self._evicted,
            "SuccessfulCreate": self._child,
            "SuccessfulDelete": self._child,
            "ScalingReplicaSet": self._scaled,
            "Completed": self._job_finished,
            "BackoffLimitExceeded": self._job_finished,
            "DeadlineExceeded": self._job_finished,
            "LeaderElection": self._elected,
        }
        for event in snapshot.events:
            if reader := readers.get(event.reason):
                reader(event)

    def _pod(self, event: Event) -> PodEvents:
        key = (event.about, event.about_uid)
        return self.pods.get(key) or self.pods.setdefault(key, PodEvents())

    def _scheduled(self, event: Event) -> None:
        if event.about.kind == "Pod" and (assigned := _ASSIGNED.search(event.message)):
            pod = self._pod(event)
            pod.node, pod.scheduled_at = assigned[1], event.first_at

    def _started(self, event: Event) -> None:
        if event.about.kind == "Pod":
            pod = self._pod(event)
            pod.node = pod.node or event.host
            pod.started_at = pod.started_at or event.first_at

    def _killing(self, event: Event) -> None:
        # A failed liveness probe has the same reason, and resets nothing.
        if event.about.kind == "Pod" and event.message.startswith("Stopping container"):
            pod = self._pod(event)
            pod.node = pod.node or event.host
            pod.stopping_at = pod.stopping_at or event.first_at

    def _evicted(self, event: Event) -> None:
        if event.about.kind == "Pod":
            pod = self._pod(event)
            pod.evicted_at = pod.evicted_at or event.first_at

    def _child(self, event: Event) -> None:
        if named := _CHILD.search(event.message):
            child = Ref(named[1].title(), event.about.namespace, named[2])
            self.creators[child] = event.about
            if event.reason == "SuccessfulDelete":
                # A combined event carries the message of its last occurrence.
                self.deleted_at[child] = event.last_at

    def _scaled(self, event: Event) -> None:
        if named := _REPLICA_SET.search(event.message):
            self.creators[Ref("ReplicaSet", event.about.namespace, named[1])] = event.about

    def _job_finished(self, event: Event) -> None:
        if event.about.kind == "Job":
            self.job_finished_at[event.about] = event.first_at

    def _elected(self, event: Event) -> None:
        ours = event.about == self._lease or event.about.name == "karpenter-leader-election"
        if ours and "stopped leading" not in event.message:
            self.restarts.append(event.last_at)
