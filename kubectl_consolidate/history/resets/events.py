"""What events remember about pods, Jobs and the controller, gathered in one pass."""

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
from kubectl_consolidate.cluster.snapshot import Snapshot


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
        for event in snapshot.events:
            if event.fact:
                self._read(event)

    def _pod(self, event: Event) -> PodEvents:
        key = (event.about, event.about_uid)
        return self.pods.get(key) or self.pods.setdefault(key, PodEvents())

    def _read(self, event: Event) -> None:
        match event.fact:
            case PodScheduled(node):
                pod = self._pod(event)
                pod.node, pod.scheduled_at = node, event.first_at
            case PodStarted():
                pod = self._pod(event)
                pod.node, pod.started_at = pod.node or event.host, pod.started_at or event.first_at
            case PodStopping():
                pod = self._pod(event)
                pod.node, pod.stopping_at = pod.node or event.host, pod.stopping_at or event.first_at
            case PodEvicted(at_deadline=False):
                pod = self._pod(event)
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
