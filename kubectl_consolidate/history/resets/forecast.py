"""Whether a node's timer will ever run out, if its churn goes on as it has.

After a pass that finds nothing, Karpenter sleeps until a pod binds or is removed anywhere, a node or NodePool changes,
or five minutes pass (`Cluster.ConsolidationState`). Marking a node Consolidatable does not wake it.
"""

from collections import Counter
from collections.abc import Container, Iterable, Mapping, Sequence
from datetime import tzinfo
from functools import cache, cached_property
from itertools import pairwise
from math import inf
from statistics import fmean, median
from typing import Literal

from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.recording import Period, Reset
from kubectl_consolidate.cluster.rules import rules_of
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.state import NodeState, join_nodes
from kubectl_consolidate.cluster.times import Schedule, firings, parse_zoned_schedule
from kubectl_consolidate.cluster.workloads import Workload
from kubectl_consolidate.disruption.budgets import has_closed_budget
from kubectl_consolidate.disruption.pace import LONGEST_SLEEP, POLL_SECONDS, VALIDATION_SECONDS
from kubectl_consolidate.disruption.protections import Protections
from kubectl_consolidate.history.pods import PodHistories, PodHistory
from kubectl_consolidate.history.resets.attribution import DEDUPE_SECONDS
from kubectl_consolidate.value import Value

# How long Consolidatable must stay set for a Karpenter that is awake to see it, and still find it after validating.
TIME_TO_ACT = POLL_SECONDS + VALIDATION_SECONDS

_HOUR, _DAY = 3600, 86_400
_RUNS_THAT_SHOW_A_HABIT, _GAPS_IN_A_HABIT = 3, 2
# Fewer resets, or a shorter stretch of them, may be one rollout or one drain.
_FEWEST_RESETS = 4
_SHORTEST_PATTERN, _LONG_ENOUGH_PATTERN, _TIMERS_IN_A_PATTERN = 600, 1800, 5

TimerOutcome = Literal["settles", "flaps", "too-short", "never"]


class Forecast(Value):
    """What will become of a timer. The outcome is one of these.

    settles    no churn is known to recur often, or the timer is 0s or Never, so that churn does not matter
    flaps      Consolidatable comes and goes, and stays long enough for Karpenter to act
    too-short  Consolidatable comes and goes, but does not stay until Karpenter has woken and acted
    never      no gap between resets is as long as the timer
    """

    outcome: TimerOutcome
    consolidate_after: float | None
    basis: Literal["schedule", "observed"] | None = None
    longest_gap: float = 0.0  # this and all that follows are set only if churn recurs
    culprits: tuple[Ref, ...] = ()  # the workloads whose resets recur, worst first
    schedules: Mapping[Ref, str] = {}  # of the CronJobs among them whose schedules were used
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
    def marked_for(self) -> float:
        """The longest time for which Consolidatable stays set."""
        return max(0.0, self.longest_gap - (self.consolidate_after or 0))

    @property
    def workable_timer(self) -> float:
        """The largest consolidateAfter that surely leaves time to act, in whole minutes from 5m. 0 ignores churn."""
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

    def moments(self, now: float, horizon: int) -> list[float]:
        times = _firings_around(self.schedule, self.zone, now, horizon)
        return sorted(at + offset for at in times for offset in self.offsets if at + offset <= times[-1])


class Forecaster:
    """The maker of one cluster's forecasts, from the schedules of CronJobs and from the gaps that were seen."""

    def __init__(self, snapshot: Snapshot, pods: PodHistories) -> None:
        self._snapshot = snapshot
        self._pods = pods

    def forecast(
        self, node: NodeState, pods: Sequence[PodHistory], resets: Sequence[Reset], timer: float, coming: Sequence[Ref]
    ) -> Forecast:
        now, workloads = self._snapshot.now, self._snapshot.workloads
        scheduled, visitors_gap = self._landing_on(node.name, self._reset_schedules(pods, coming), resets)
        gaps = _scheduled_gaps(frozenset(scheduled.values()), now)
        lengths = [gap.end - gap.start for gap in gaps]
        longest = max(visitors_gap, *lengths) if gaps else inf
        counts = Counter(reset.owner for reset in resets if reset.owner)
        suspended = {owner for owner in counts if owner in workloads and workloads[owner].suspended}
        lasting = [reset for reset in resets if reset.owner not in suspended]
        observed = _observed_gap(lasting, scheduled, timer, now)
        if observed >= longest and (not gaps or _is_quiet(median(lengths), timer)):
            return Forecast("settles", timer)

        culprits, chance = set(scheduled), None
        if observed < longest:
            repeating = [owner for owner, count in counts.items() if count > 1 and owner not in suspended]
            culprits.update(repeating or counts)
        elif not visitors_gap:
            chance = self._next_chance(gaps, node.quiet_since or now, timer)
        gap = min(observed, longest)
        return Forecast(
            outcome=self._outcome(gap, timer),
            consolidate_after=timer,
            basis="observed" if observed < longest else "schedule",
            longest_gap=gap,
            culprits=tuple(sorted(culprits, key=lambda ref: (-counts[ref], ref))),
            schedules={ref: workloads[ref].schedule for ref in scheduled},
            next_chance_at=chance,
            sleep=self._sleep,
        )

    def _reset_schedules(self, pods: Sequence[PodHistory], coming: Sequence[Ref]) -> dict[Ref, _ResetSchedule]:
        """Return the reset schedule of each CronJob that has run on the node, or is expected there."""
        found = {}
        for owner in {*coming, *(pod.owner for pod in pods if pod.owner.kind == "CronJob")}:
            cron_job = self._snapshot.workloads.get(owner)
            if cron_job is None or cron_job.suspended:
                continue
            try:
                schedule, zone = parse_zoned_schedule(cron_job.schedule, cron_job.time_zone)
            except ValueError:
                continue  # its observed resets still count
            found[owner] = _ResetSchedule(schedule, zone, _offsets(cron_job, pods))
        return found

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
            or all(node in nodes for nodes in self._pods.runs_of(owner)[-_RUNS_THAT_SHOW_A_HABIT:])
        }
        visits = [reset for reset in resets if reset.owner in every]
        if regulars == every or sum(reset.transition == "bound" for reset in visits) < _RUNS_THAT_SHOW_A_HABIT:
            return regulars, 0.0
        gap = max(_pauses([*(each.at for each in visits), self._snapshot.now]))
        alone = _scheduled_gaps(frozenset(regulars.values()), self._snapshot.now)
        is_steady = visits[-1].at - visits[0].at >= _GAPS_IN_A_HABIT * gap
        if is_steady and gap < max((each.end - each.start for each in alone), default=inf):
            return every, gap
        return regulars, 0.0

    def _outcome(self, longest_gap: float, timer: float) -> TimerOutcome:
        if longest_gap <= timer:
            return "never"
        return "flaps" if self._leaves_time_to_act(timer, longest_gap) else "too-short"

    def _next_chance(self, gaps: Sequence[Period], quiet_since: float, timer: float) -> float | None:
        now = self._snapshot.now
        for gap in gaps:
            reset_at = quiet_since if gap.start <= now else gap.start
            if self._leaves_time_to_act(max(timer, now - reset_at), gap.end - reset_at):
                return reset_at + timer
        return None

    def _leaves_time_to_act(self, marked_after: float, gap: float) -> bool:
        """Return whether Karpenter wakes early enough while the mark is set. Both times count from the reset."""
        latest = gap - TIME_TO_ACT
        meets_a_look = latest // LONGEST_SLEEP > marked_after // LONGEST_SLEEP
        return meets_a_look or latest - marked_after >= self._sleep_today

    @cached_property
    def _sleep(self) -> int:
        """The longest recent pause between pod bindings in the whole cluster, up to five minutes."""
        bindings = {pod.scheduled_at for pod in self._snapshot.pods}
        bindings.update(events.scheduled_at for events in self._pods.events.pods.values())
        start, now = self._snapshot.now - _LONG_ENOUGH_PATTERN, self._snapshot.now
        times = [start, *sorted(at for at in bindings if at and start < at < now), now]
        return min(round(max(_pauses(times))), LONGEST_SLEEP)

    @cached_property
    def _sleep_today(self) -> int:
        """Its sleep with today's budgets. An advised timer does not count on them: another fix may open one."""
        return 0 if budget_keeps_it_awake(self._snapshot) else self._sleep


def budget_keeps_it_awake(snapshot: Snapshot) -> bool:
    """Return whether a budget always holds back a candidate, so no pass finds nothing (`constrainedByBudgets`)."""
    closed = {
        pool.name
        for pool in snapshot.pools.values()
        if pool.policy != "WhenEmpty" and pool.replicas is None and has_closed_budget(pool)
    }
    if not closed:
        return False
    rules = rules_of(snapshot)
    protections = Protections(snapshot, rules)
    checks = (protections.protected_until, protections.exhausted_pdbs, protections.conflicting_pdbs)
    return any(
        any(pod.reschedulable for pod in state.pods) and not any(check(pod) for pod in state.pods for check in checks)
        for state in join_nodes(snapshot, rules)
        if state.pool_name in closed and state.marked_consolidatable and not (state.deleting or state.do_not_disrupt)
    )


def _observed_gap(resets: Sequence[Reset], scheduled: Container[Ref | None], timer: float, now: float) -> float:
    """Return the longest gap, or infinity unless resets that no schedule accounts for have kept coming."""
    unscheduled = [reset.at for reset in resets if reset.owner not in scheduled]
    needed = min(max(_TIMERS_IN_A_PATTERN * timer, _SHORTEST_PATTERN), _LONG_ENOUGH_PATTERN)
    # Leaving out the longest pause tells a steady pattern from two bursts.
    pauses = sorted(_pauses(unscheduled))
    if len(unscheduled) < _FEWEST_RESETS or sum(pauses) < needed or sum(pauses[:-1]) < needed / 2:
        return inf
    quiet_for = now - unscheduled[-1]
    if quiet_for > 2 * pauses[-1] or _is_quiet(max(quiet_for, fmean(pauses)), timer):
        return inf
    return max(_pauses([*(reset.at for reset in resets), now]))


@cache
def _scheduled_gaps(schedules: frozenset[_ResetSchedule], now: float) -> list[Period]:
    """Return the quiet stretches ahead, starting with the one we are in."""
    horizon = max((schedule.horizon for schedule in schedules), default=0)
    series = [schedule.moments(now, horizon) for schedule in schedules]
    # Past the end of the shortest series we would miss resets and see false gaps.
    end = min((moments[-1] for moments in series if moments), default=now)
    times: list[float] = []
    for at in sorted(at for moments in series for at in moments if at <= end):
        if not times or at - times[-1] >= DEDUPE_SECONDS:
            times.append(at)
    if times and times[0] > now:
        times.insert(0, now)
    return [Period(start, stop) for start, stop in pairwise(times) if stop > now]


@cache
def _firings_around(schedule: Schedule, zone: tzinfo, now: float, horizon: int) -> list[float]:
    times = []
    for at in firings(schedule, now - horizon / 2, zone):
        times.append(at)
        if at > now + horizon and len(times) > 1:
            break
    return times


def _offsets(cron_job: Workload, pods: Sequence[PodHistory]) -> tuple[int, ...]:
    """Return the seconds from a run's start to each of its resets, by the latest run that finished."""
    runs = ((pod.time_of("bound"), pod.time_of("terminal")) for pod in pods if pod.owner == cron_job.ref)
    finished = [(bound, ended) for bound, ended in runs if bound and ended]
    if not finished:
        return (0,)
    bound, ended = max(finished)
    runtime = max(0, int(ended) - int(bound))
    if cron_job.ttl_after_finished is None or cron_job.history_limit == 0:
        return 0, runtime
    return 0, runtime, runtime + 1 + cron_job.ttl_after_finished


def _pauses(times: Iterable[float]) -> list[float]:
    return [later - earlier for earlier, later in pairwise(times)]


def _is_quiet(usual_gap: float, timer: float) -> bool:
    """Return whether resets are usually so far apart, over an hour and many timers, that they leave a node quiet."""
    return usual_gap > max(_HOUR, _TIMERS_IN_A_PATTERN * timer)
