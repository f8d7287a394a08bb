"""When a new controller took over, which resets the timer of every node that has a pod."""

from kubectl_consolidate.cluster.recording import Reset
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.history.resets.attribution import DEDUPE_SECONDS, explained
from kubectl_consolidate.history.resets.traces import PodHistories

_FEWEST_WITNESSES = 3
_TOGETHER_SECONDS = 2


def restarts_in(snapshot: Snapshot, pod_histories: PodHistories) -> list[Reset]:
    """Return the controller's restarts, oldest first."""
    times = list(pod_histories.events.restarts)
    if snapshot.lease and snapshot.lease.acquired_at:
        times.append(snapshot.lease.acquired_at)
    restarts = [Reset(at, "controller-restart", certain=True) for at in sorted({float(int(at)) for at in times})]
    return restarts or _implied_restart(snapshot, pod_histories)


def _implied_restart(snapshot: Snapshot, pod_histories: PodHistories) -> list[Reset]:
    """Infer a restart if the oldest timers of nodes with pods all began together, and no pod shows why."""
    occupied = {pod.node_name for pod in snapshot.pods if not pod.daemon}
    timers = sorted(
        (claim.last_pod_event_at, claim.node_name)
        for claim in snapshot.claims
        if claim.last_pod_event_at and claim.node_name in occupied
    )
    # A node reset just before the restart kept its time, so the group need not be the very oldest.
    oldest = [(at, node) for at, node in timers if at <= timers[0][0] + DEDUPE_SECONDS + _TOGETHER_SECONDS]
    untraced = [at for at, node in oldest if explained(at, pod_histories.on(node), ()).cause == "unknown"]
    for first, last in zip(untraced, untraced[_FEWEST_WITNESSES - 1 :], strict=False):
        if last - first <= _TOGETHER_SECONDS:
            return [Reset(first, "controller-restart")]
    return []
