"""Which traces became resets, and which of them wrote the lastPodEventTime that we can read."""

from collections.abc import Iterable, Sequence

from kubectl_consolidate.cluster.recording import Reset, Transition
from kubectl_consolidate.history.resets.traces import PodHistory, Trace

DEDUPE_SECONDS = 10
# How far lastPodEventTime may lie after a trace, in whole seconds. Negative, since some traces follow the write.
_USUAL_LAG = range(2)
_RIVAL_LAG = range(-1, 4)
_POSSIBLE_LAG = range(-2, 6)
# A new leader works through every pod, which takes a while on a large cluster.
_PROMPT_RESTART_LAG = range(3)
_POSSIBLE_RESTART_LAG = range(-2, 60)
_LONGEST_SHUTDOWN = 330
# In an eviction or a rollout the old pod's deletion comes before its replacement's binding.
_ORDER: dict[Transition | None, int] = {None: 0, "terminating": 1, "terminal": 2, "bound": 3}


def rebuilt(pod_histories: Sequence[PodHistory], restarts: Sequence[Reset]) -> list[Reset]:
    """Return the resets that the traces would have caused, oldest first."""
    moments = [
        Reset(at, "pod", pod, change, owner, direct) for at, change, pod, owner, direct in _traces(pod_histories)
    ]
    moments += [
        restart for restart in restarts if any(_present_at(pod_history, restart.at) for pod_history in pod_histories)
    ]
    moments.sort(key=lambda moment: (moment.at, _ORDER[moment.transition], moment.pod))
    resets: list[Reset] = []
    for moment in moments:
        lag = int(moment.at) - resets[-1].at if resets else DEDUPE_SECONDS
        if lag >= DEDUPE_SECONDS:
            resets.append(moment._replace(at=float(int(moment.at))))
        elif lag in _USUAL_LAG and moment.owner != resets[-1].owner and resets[-1].cause == "pod":
            resets[-1] = resets[-1]._replace(certain=False)
    return resets


def explained(written_at: float, pod_histories: Sequence[PodHistory], restarts: Sequence[Reset]) -> Reset:
    """Find the cause of a reset that is known to have happened."""

    def lag(at: float) -> int:
        return int(written_at) - int(at)

    traced = best_fit(written_at, _traces(pod_histories))
    restart = next((restart for restart in reversed(restarts) if lag(restart.at) in _POSSIBLE_RESTART_LAG), None)
    if restart:
        prompt = lag(restart.at) in _PROMPT_RESTART_LAG
        if traced is None or (
            prompt and restart.certain and any(_present_at(pod_history, restart.at) for pod_history in pod_histories)
        ):
            return restart._replace(at=written_at, certain=restart.certain and prompt)
    if traced is None:
        return _untraced(written_at, pod_histories)
    if restart and restart.certain and lag(restart.at) < DEDUPE_SECONDS:
        return traced._replace(certain=False)
    return traced


def best_fit(written_at: float, traces: Iterable[Trace]) -> Reset | None:
    """Credit the trace whose time fits the write best, if any is near enough."""
    near = [(lag, trace) for trace in traces if (lag := int(written_at) - int(trace.at)) in _POSSIBLE_LAG]
    if not near:
        return None
    lag, best = min(near, key=lambda fit: (_misfit(fit[0]), fit[1].at, _ORDER[fit[1].transition], fit[1].pod))
    rivals = any(trace.owner != best.owner and other_lag in _RIVAL_LAG for other_lag, trace in near)
    certain = best.direct and lag in _USUAL_LAG and not rivals
    return Reset(written_at, "pod", best.pod, best.transition, best.owner, certain)


def _misfit(lag: int) -> int:
    """An effect seldom comes before its cause, so a trace after the write fits worse than one before it."""
    if lag in _USUAL_LAG:
        return 0
    return lag if lag > 0 else 1 - 2 * lag


def _untraced(written_at: float, pod_histories: Sequence[PodHistory]) -> Reset:
    """Blame a vanished pod whose last transition left nothing behind, if one stands out."""
    suspects = sorted(suspect for pod_history in pod_histories if (suspect := _unseen_end(pod_history, written_at)))
    if not suspects:
        return Reset(written_at, "unknown")
    latest = suspects[-1]
    if any(other.owner != latest.owner and latest.at - other.at < DEDUPE_SECONDS for other in suspects):
        return Reset(written_at, "unknown")
    return Reset(written_at, "pod", latest.pod, latest.transition, latest.owner)


def _unseen_end(pod_history: PodHistory, written_at: float) -> Trace | None:
    """Return the transition that a vanished pod may have made unseen, dated by its last trace."""
    if not pod_history.gone or not pod_history.traces:
        return None
    last = max(pod_history.traces)
    if last.at > written_at:
        return None
    if last.transition == "terminal":
        return last._replace(transition="terminating")  # cleaned up by a TTL or a person
    if last.transition == "bound":
        return last._replace(transition="terminal")
    slow_shutdown = last.direct and written_at - last.at <= _LONGEST_SHUTDOWN
    return last._replace(transition="terminal") if slow_shutdown else None


def _traces(pod_histories: Iterable[PodHistory]) -> list[Trace]:
    return [trace for pod_history in pod_histories for trace in pod_history.traces]


def _present_at(pod_history: PodHistory, at: float) -> bool:
    if (pod_history.time_of("bound") or 0) >= at:
        return False
    return not pod_history.gone or any(trace.at >= at for trace in pod_history.traces)
