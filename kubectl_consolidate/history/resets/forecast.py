"""Whether a node's timer will ever run out, if its churn goes on as it has."""

from collections import Counter
from collections.abc import Sequence
from datetime import tzinfo
from functools import cached_property
from itertools import pairwise
from math import inf
from statistics import fmean, median
from typing import Literal

from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.recording import Period, Reset
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.state import NodeState
from kubectl_consolidate.cluster.times import Schedule, firings, parse_zoned_schedule
from kubectl_consolidate.cluster.workloads import Workload
from kubectl_consolidate.disruption.pace import LONGEST_SLEEP, POLL_SECONDS, VALIDATION_SECONDS
from kubectl_consolidate.history.resets.attribution import DEDUPE_SECONDS
from kubectl_consolidate.history.resets.sleep import budget_keeps_it_awake, longest_sleep, wakes_between
from kubectl_consolidate.history.resets.traces import PodHistories, PodHistory
from kubectl_consolidate.value import Value

# How long Consolidatable must stay set for a Karpenter that is awake to see it, and still find it after validating.
TIME_TO_ACT = POLL_SECONDS + VALIDATION_SECONDS

_HOUR, _DAY = 3600, 86_400
_RUNS_THAT_SHOW_A_HABIT, _GAPS_IN_A_HABIT = 3, 2
# Fewer resets, or a shorter stretch of them, may be one rollout or one drain.
_FEWEST_RESETS = 4
_SHORTEST_PATTERN, _LONG_ENOUGH_PATTERN, _TIMERS_IN_A_PATTERN = 600, 1800, 5
# Resets that are usually further apart than this, and than that many timers, leave a node quiet.
_QUIET_GAP = _HOUR

Outcome = Literal["settles", "flaps", "too-short", "never"]


class Forecast(Value):
    """The outcome is one of these.

    settles    no churn is known to recur often, or the timer is 0s or Never, so that churn does not matter
    flaps      Consolidatable comes and goes, and stays long enough for Karpenter to act
    too-short  Consolidatable comes and goes, but does not stay until Karpenter has woken and acted
    never      no gap between resets is as long as the timer
    """

    outcome: Outcome
    consolidate_after: float | None
    basis: Literal["schedule", "observed"] | None = None
    longest_gap: float | None = None
    culprits: tuple[Ref, ...] = ()  # the workloads whose resets recur, worst first
    schedules: tuple[Workload, ...] = ()  # the CronJobs among them whose schedules were used
    next_chance_at: float | None = None  # by the schedules, when Consolidatable is next set for long enough
    sleep: int = LONGEST_SLEEP  # for how long nothing in this cluster may wake Karpenter

    @property
    def recurring(self) -> bool:
        return self.outcome != "settles"

    @property
    def starves(self) -> bool:
        """Whether waiting will not get the node consolidated."""
        return self.outcome in ("never", "too-short")

    @property
    def marked_for(self) -> float | None:
        """The longest time for which Consolidatable stays set."""
        if self.longest_gap is None or self.consolidate_after is None:
            return None
        return max(0.0, self.longest_gap - self.consolidate_after)

    @property
    def workable_timer(self) -> float | None:
        """The largest consolidateAfter that surely leaves time to act, in whole minutes from 5m. 0 ignores churn."""
        if self.longest_gap is None:
            return None
        room = max(0, int(self.longest_gap) - self.sleep - TIME_TO_ACT)
        return float(room - room % 60 if room >= 300 else room)


class _ResetSchedule(Value):
    """When a CronJob resets the timer: at each firing plus each offset."""

    schedule: Schedule
    zone: tzinfo
    offsets: tuple[int, ...]

    @property
    def horizon(self) -> int:
        """How many seconds to look ahead to see the whole pattern, wherever in it we start."""
        if (self.schedule.day, self.schedule.month, self.schedule.weekday) != ("*", "*", "*"):
            return 15 * _DAY
        return 2 * _HOUR if self.schedule.hour == "*" else 2 * _DAY


class Forecaster:
    """Forecasts whether each node's timer will run out."""

    def __init__(self, snapshot: Snapshot, pod_histories: PodHistories) -> None:
        self._snapshot = snapshot
        self._pod_histories = pod_histories
        self._gaps: dict[frozenset[_ResetSchedule], list[Period]] = {}
        self._firings: dict[tuple[Schedule, tzinfo, int], list[float]] = {}

    def forecast(
        self,
        node: NodeState,
        pod_histories: Sequence[PodHistory],
        resets: Sequence[Reset],
        timer: float,
        coming: Sequence[Ref],
    ) -> Forecast:
        every = self._reset_schedules({*coming, *(each.owner for each in pod_histories)}, pod_histories)
        reset_schedules, visitors_gap = self._landing_on(node.name, every, resets)
        counts = Counter(reset.owner for reset in resets if reset.owner)
        scheduled = sorted(reset_schedules, key=lambda ref: (-counts[ref], ref))
        schedules = tuple(self._snapshot.workloads[ref] for ref in scheduled)
        gaps = self._scheduled_gaps(frozenset(reset_schedules.values()))
        longest = max((max(gap.end - gap.start, visitors_gap) for gap in gaps), default=None)

        lasting = [reset for reset in resets if reset.owner and not self._suspended(reset.owner)]
        observed = self._observed_gap(lasting, reset_schedules, timer)
        if observed is not None and (longest is None or observed < longest):
            recurring = {reset.owner for reset in lasting if reset.owner and counts[reset.owner] > 1} or set(counts)
            culprits = sorted(recurring | set(reset_schedules), key=lambda ref: (-counts[ref], ref))
            outcome = _outcome(observed, timer, self._sleep_today)
            return Forecast(outcome, timer, "observed", observed, tuple(culprits), schedules, sleep=self._sleep)
        if longest is None or _is_quiet(median(gap.end - gap.start for gap in gaps), timer):
            return Forecast("settles", timer)
        now = self._snapshot.now
        chance = None if visitors_gap else _next_chance(gaps, node.quiet_since or now, timer, now, self._sleep_today)
        outcome = _outcome(longest, timer, self._sleep_today)
        return Forecast(outcome, timer, "schedule", longest, tuple(scheduled), schedules, chance, self._sleep)

    @cached_property
    def _sleep(self) -> int:
        return longest_sleep(self._snapshot, self._pod_histories.events)

    @cached_property
    def _sleep_today(self) -> int:
        """An advised timer does not count on this, because another fix may open that budget."""
        return 0 if budget_keeps_it_awake(self._snapshot) else self._sleep

    def _suspended(self, owner: Ref) -> bool:
        workload = self._snapshot.workloads.get(owner)
        return workload is not None and workload.suspended

    def _observed_gap(
        self, resets: Sequence[Reset], scheduled: dict[Ref, _ResetSchedule], timer: float
    ) -> float | None:
        """Return the longest gap, if resets that no schedule accounts for have kept coming and have not stopped."""
        unscheduled = [reset.at for reset in resets if reset.owner not in scheduled]
        needed = min(max(_TIMERS_IN_A_PATTERN * timer, _SHORTEST_PATTERN), _LONG_ENOUGH_PATTERN)
        # Leaving out the longest pause tells a steady pattern from two bursts.
        pauses = sorted(later - earlier for earlier, later in pairwise(unscheduled))
        if len(unscheduled) < _FEWEST_RESETS or sum(pauses) < needed or sum(pauses[:-1]) < needed / 2:
            return None
        quiet_for = self._snapshot.now - unscheduled[-1]
        if quiet_for > 2 * pauses[-1] or _is_quiet(max(quiet_for, fmean(pauses)), timer):
            return None
        times = [*(reset.at for reset in resets), self._snapshot.now]
        return max(later - earlier for earlier, later in pairwise(times))

    def _landing_on(
        self, node: str, every: dict[Ref, _ResetSchedule], resets: Sequence[Reset]
    ) -> tuple[dict[Ref, _ResetSchedule], float]:
        """Return the CronJobs that keep coming to the node, and the longest gap that those who also go elsewhere left.

        That gap is 0 if each comes every time. Their schedules show that they will go on, however young the node.
        """
        regulars = {
            owner: schedule
            for owner, schedule in every.items()
            if self._snapshot.workloads[owner].expected_on == node
            or all(node in nodes for nodes in self._pod_histories.runs_of(owner)[-_RUNS_THAT_SHOW_A_HABIT:])
        }
        visits = [reset for reset in resets if reset.owner in every]
        if regulars == every or sum(reset.transition == "bound" for reset in visits) < _RUNS_THAT_SHOW_A_HABIT:
            return regulars, 0.0
        gap = max(later - earlier for earlier, later in pairwise([*(each.at for each in visits), self._snapshot.now]))
        alone = self._scheduled_gaps(frozenset(regulars.values()))
        is_steady = visits[-1].at - visits[0].at >= _GAPS_IN_A_HABIT * gap
        if is_steady and gap < max((each.end - each.start for each in alone), default=inf):
            return every, gap
        return regulars, 0.0

    def _reset_schedules(self, owners: set[Ref], pod_histories: Sequence[PodHistory]) -> dict[Ref, _ResetSchedule]:
        """Return the reset schedule of each of these that is a CronJob."""
        reset_schedules = {}
        for owner in (each for each in owners if each.kind == "CronJob"):
            cron_job = self._snapshot.workloads.get(owner)
            if cron_job is None or cron_job.suspended:
                continue
            try:
                schedule, zone = parse_zoned_schedule(cron_job.schedule, cron_job.time_zone)
            except ValueError:
                continue  # its observed resets still count
            offsets = _offsets(cron_job, [pod_history for pod_history in pod_histories if pod_history.owner == owner])
            reset_schedules[owner] = _ResetSchedule(schedule, zone, offsets)
        return reset_schedules

    def _scheduled_gaps(self, reset_schedules: frozenset[_ResetSchedule]) -> list[Period]:
        """Return the quiet stretches ahead, starting with the one we are in."""
        if reset_schedules not in self._gaps:
            now = self._snapshot.now
            horizon = max((reset_schedule.horizon for reset_schedule in reset_schedules), default=0)
            series = [self._moments(reset_schedule, horizon) for reset_schedule in reset_schedules]
            # Past the end of the shortest series we would miss resets and see false gaps.
            end = min((moments[-1] for moments in series if moments), default=now)
            times: list[float] = []
            for at in sorted(at for moments in series for at in moments if at <= end):
                if not times or at - times[-1] >= DEDUPE_SECONDS:
                    times.append(at)
            if times and times[0] > now:
                times.insert(0, now)
            self._gaps[reset_schedules] = [Period(start, stop) for start, stop in pairwise(times) if stop > now]
        return self._gaps[reset_schedules]

    def _moments(self, reset_schedule: _ResetSchedule, horizon: int) -> list[float]:
        key = (reset_schedule.schedule, reset_schedule.zone, horizon)
        if key not in self._firings:
            now = self._snapshot.now
            times = self._firings[key] = []
            for at in firings(reset_schedule.schedule, now - horizon / 2, reset_schedule.zone):
                times.append(at)
                if at > now + horizon and len(times) > 1:
                    break
        times = self._firings[key]
        return sorted(at + offset for at in times for offset in reset_schedule.offsets if at + offset <= times[-1])


def _offsets(cron_job: Workload, pod_histories: Sequence[PodHistory]) -> tuple[int, ...]:
    """Return the seconds from a run's start to each of its resets, by the latest run that finished."""
    runs = [
        (bound, pod_history.time_of("terminal"))
        for pod_history in pod_histories
        if (bound := pod_history.time_of("bound"))
    ]
    finished = [(bound, ended) for bound, ended in runs if ended]
    if not finished:
        return (0,)
    bound, ended = max(finished)
    runtime = max(0, int(ended) - int(bound))
    if cron_job.ttl_after_finished is None or cron_job.history_limit == 0:
        return 0, runtime
    return 0, runtime, runtime + 1 + cron_job.ttl_after_finished


def _is_quiet(usual_gap: float, timer: float) -> bool:
    return usual_gap > max(_QUIET_GAP, _TIMERS_IN_A_PATTERN * timer)


def _leaves_time_to_act(marked_after: float, gap: float, sleep: int) -> bool:
    """Return whether Karpenter wakes early enough while the mark is set. Both times count from the reset."""
    latest = gap - TIME_TO_ACT
    return latest - marked_after >= sleep or wakes_between(marked_after, latest)


def _outcome(longest_gap: float, timer: float, sleep: int) -> Outcome:
    if longest_gap <= timer:
        return "never"
    return "flaps" if _leaves_time_to_act(timer, longest_gap, sleep) else "too-short"


def _next_chance(gaps: Sequence[Period], quiet_since: float, timer: float, now: float, sleep: int) -> float | None:
    for gap in gaps:
        reset_at = quiet_since if gap.start <= now else gap.start
        if _leaves_time_to_act(max(timer, now - reset_at), gap.end - reset_at, sleep):
            return reset_at + timer
    return None
