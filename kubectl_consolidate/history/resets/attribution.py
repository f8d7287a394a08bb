"""Which traces and restarts became resets, and which of them wrote the lastPodEventTime that we can read."""

from collections.abc import Iterable, Sequence

from kubectl_consolidate.cluster.recording import Reset, Transition
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.history.pods import PodHistories, PodHistory, Trace
from kubectl_consolidate.value import replace

DEDUPE_SECONDS = 10
# How far lastPodEventTime may lie after a trace, in whole seconds. Negative, since some traces follow the write.
_USUAL_LAG = range(2)
_RIVAL_LAG = range(-1, 4)
_POSSIBLE_LAG = range(-2, 6)
# A new leader works through every pod, which takes a while on a large cluster.
_PROMPT_RESTART_LAG = range(3)
_POSSIBLE_RESTART_LAG = range(-2, 60)
_LONGEST_SHUTDOWN = 330
_FEWEST_WITNESSES = 3
_TOGETHER_SECONDS = 2
# In an eviction or a rollout the old pod's deletion comes before its replacement's binding.
_ORDER: dict[Transition | None, int] = {None: 0, "terminating": 1, "terminal": 2, "bound": 3}


def rebuilt(pods: Sequence[PodHistory], restarts: Sequence[Reset]) -> list[Reset]:
    """Return the resets that the traces would have caused, oldest first."""
    moments = [trace.as_reset(trace.at, certain=trace.direct) for pod in pods for trace in pod.traces]
    moments += [restart for restart in restarts if _any_present(pods, restart.at)]
    moments.sort(key=lambda moment: (moment.at, _ORDER[moment.transition], moment.pod))
    resets: list[Reset] = []
    for moment in moments:
        lag = int(moment.at) - resets[-1].at if resets else DEDUPE_SECONDS
        if lag >= DEDUPE_SECONDS:
            resets.append(moment._replace(at=float(int(moment.at))))
        elif lag in _USUAL_LAG and moment.owner != resets[-1].owner and resets[-1].cause == "pod":
            resets[-1] = resets[-1]._replace(certain=False)
    return resets


def explained(written_at: float, pods: Sequence[PodHistory], restarts: Sequence[Reset]) -> Reset:
    """Find the cause of a reset that is known to have happened."""
    traced = best_fit(written_at, (trace for pod in pods for trace in pod.traces))
    for restart in reversed(restarts):
        lag = int(written_at) - int(restart.at)
        if lag not in _POSSIBLE_RESTART_LAG:
            continue
        certain = restart.certain and lag in _PROMPT_RESTART_LAG
        if traced is None or (certain and _any_present(pods, restart.at)):
            return restart._replace(at=written_at, certain=certain)
        return traced._replace(certain=False) if restart.certain and lag < DEDUPE_SECONDS else traced
    return traced or _untraced(written_at, pods)


def best_fit(written_at: float, traces: Iterable[Trace]) -> Reset | None:
    """Credit the trace whose time fits the write best, if any is near enough."""
    near = [(lag, trace) for trace in traces if (lag := int(written_at) - int(trace.at)) in _POSSIBLE_LAG]
    if not near:
        return None
    lag, best = min(near, key=lambda fit: (_misfit(fit[0]), fit[1].at, _ORDER[fit[1].transition], fit[1].pod))
    rivals = any(trace.owner != best.owner and other_lag in _RIVAL_LAG for other_lag, trace in near)
    return best.as_reset(written_at, certain=best.direct and lag in _USUAL_LAG and not rivals)


def _misfit(lag: int) -> int:
    """Rate a lag. An effect seldom comes before its cause, so a trace after the write fits worse than one before."""
    if lag in _USUAL_LAG:
        return 0
    return lag if lag > 0 else 1 - 2 * lag


def _untraced(written_at: float, pods: Sequence[PodHistory]) -> Reset:
    """Blame a vanished pod whose last transition left nothing behind, if one stands out."""
    suspects = []
    for last in (max(pod.traces) for pod in pods if pod.gone and pod.traces):
        slow_shutdown = last.direct and written_at - last.at <= _LONGEST_SHUTDOWN
        if last.at <= written_at and (last.transition != "terminating" or slow_shutdown):
            # A finished pod is cleaned up by a TTL or a person. Any other has yet to finish.
            suspects.append(replace(last, transition="terminating" if last.transition == "terminal" else "terminal"))
    latest = max(suspects, default=None)
    if not latest or any(each.owner != latest.owner and latest.at - each.at < DEDUPE_SECONDS for each in suspects):
        return Reset(written_at, "unknown")
    return latest.as_reset(written_at, certain=False)


def _any_present(pods: Iterable[PodHistory], at: float) -> bool:
    bound = (pod for pod in pods if (pod.time_of("bound") or 0) < at)
    return any(not pod.gone or any(trace.at >= at for trace in pod.traces) for pod in bound)


def restarts_in(snapshot: Snapshot, pods: PodHistories) -> list[Reset]:
    """Return the controller's restarts, oldest first. Each resets the timer of every node that has a pod."""
    times = filter(None, (*pods.events.restarts, snapshot.lease.acquired_at if snapshot.lease else None))
    restarts = [Reset(at, "controller-restart", certain=True) for at in sorted({float(int(at)) for at in times})]
    return restarts or _implied_restart(snapshot, pods)


def _implied_restart(snapshot: Snapshot, pods: PodHistories) -> list[Reset]:
    """Infer a restart if the oldest timers of nodes with pods all began together, and no pod shows why."""
    occupied = {pod.node_name for pod in snapshot.pods if not pod.daemon}
    timers = sorted(
        (claim.last_pod_event_at, claim.node_name)
        for claim in snapshot.claims
        if claim.last_pod_event_at and claim.node_name in occupied
    )
    # A node reset just before the restart kept its time, so the group need not be the very oldest.
    oldest = [(at, node) for at, node in timers if at <= timers[0][0] + DEDUPE_SECONDS + _TOGETHER_SECONDS]
    untraced = [at for at, node in oldest if explained(at, pods.on(node), ()).cause == "unknown"]
    for first, last in zip(untraced, untraced[_FEWEST_WITNESSES - 1 :], strict=False):
        if last - first <= _TOGETHER_SECONDS:
            return [Reset(first, "controller-restart")]
    return []
