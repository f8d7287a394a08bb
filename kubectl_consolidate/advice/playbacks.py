"""What changes gain, from playing the plan with them: cheaply from where a trial ended, or in full from today."""

from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial
from math import sqrt
from random import Random
from statistics import fmean, stdev

from kubectl_consolidate.catalog.money import Money
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.disruption.engine import Engine
from kubectl_consolidate.edits.base import Edit, applied
from kubectl_consolidate.edits.reconcile import reconcile
from kubectl_consolidate.history.resets.history import churning_nodes
from kubectl_consolidate.playback.chance import PATH
from kubectl_consolidate.playback.impact import Impact, added_by_change, in_any
from kubectl_consolidate.playback.plan import Continuation, Plan, Planner
from kubectl_consolidate.playback.ranges import Range, around, count_range, mean_of, money_range, widened
from kubectl_consolidate.playback.start import snapshot_of
from kubectl_consolidate.playback.trials import TrialMap, TrialOutcome, is_like_for_like, outcome_of, savings_of
from kubectl_consolidate.progress import Progress, no_progress
from kubectl_consolidate.value import Value, replace

# One change, or several that are made together.
Changes = tuple[Edit, ...]

# What a playback costs on even the smallest cluster, in simulations.
_OVERHEAD = 50
# With all that follows a search, the work may come to this multiple of its limit.
MOST_WORK = 1.4
# A saving is promised this many standard errors below its mean, so that luck in a few seeds is not passed on.
_CAUTION = 0.75


class TrialResult(Value):
    outcome: TrialOutcome  # of the whole cluster
    shown: TrialOutcome  # of the NodePools that were asked about
    nodes: Sequence[str]  # those that are left
    cluster: Snapshot | None  # as it ends; kept only to go on from, since it is costly to send between processes
    failed: Collection[tuple[str, ...]]  # the moves that fail on `cluster`, if it is large
    given_up: frozenset[str]  # the nodes whose deletion keeps being undone, with or without a change
    effort: int
    restarts: int = 0  # the pods that the changes' own rollouts replace


def result_of(plan: Plan, pools: Sequence[str] = (), *, keeps_cluster: bool) -> TrialResult:
    outcome = outcome_of(plan)
    return TrialResult(
        outcome=outcome,
        shown=outcome_of(plan, pools) if pools else outcome,
        nodes=[each.state.name for each in plan.after],
        cluster=_cluster_at_end(plan) if keeps_cluster else None,
        failed=plan.attempts.failed if keeps_cluster else (),
        given_up=plan.given_up,
        effort=plan.effort + _OVERHEAD,
        restarts=sum(len(each.pods) for each in plan.rollouts),
    )


def _cluster_at_end(plan: Plan) -> Snapshot:
    if plan.stall and not plan.end.changed:
        # Nothing was played, so the pods that wait for a node have not been looked at.
        return plan.end.snapshot
    return snapshot_of(plan.end, tuple(plan.pending))


def _seeds_that_choose(trials: int) -> int:
    """Return how many of the first trials changes are chosen on. The other seeds are held back for the figures."""
    return 2 if trials > 3 else 1


def begin_trials(planner: Planner, count: int, pools: Sequence[str], trial_map: TrialMap) -> Iterable[TrialResult]:
    """Return the results of every seed but the one path's. They are not waited for until they are read."""

    def play(seed: int) -> TrialResult:
        return result_of(planner.play(seed), pools, keeps_cluster=seed < _seeds_that_choose(count))

    return trial_map(play, range(1, count))


def all_results(path: Plan, others: Iterable[TrialResult], count: int, pools: Sequence[str]) -> list[TrialResult]:
    """Return the result of each seed. The first is that of the one path, which is there even if `count` is 0."""
    first = result_of(path, pools, keeps_cluster=True)
    return [first, *others] if first.outcome.by_chance else [first] * max(count, 1)


class Gain(Value):
    """What some changes save and cost. Each figure has one value for each seed."""

    savings: Sequence[Money]
    evictions: Sequence[int]  # more than without the changes
    restarts: int  # by the changes' own rollouts
    impact: Sequence[Impact]
    like_for_like: bool
    replayed: bool  # whether the changes were made today, and not where the plan ends

    def with_impact(self, more: Sequence[Impact]) -> "Gain":
        return replace(self, impact=in_any([self.impact, more]))

    @property
    def mean(self) -> Money:
        return mean_of(self.savings)

    @property
    def promised(self) -> Money:
        at_list_price = _cautious_mean([each.at_list_price for each in self.savings])
        return replace(at_list_price.billed_as(_cautious_mean(self.savings)), used=self.mean.used)

    @property
    def may_raise_bill(self) -> bool:
        """Whether idle commitment turns the saving of any seed into a loss."""
        return any(each.total < 0 <= each.at_list_price.total for each in self.savings)

    @property
    def savings_range(self) -> Range[Money]:
        if self.replayed:
            return around(self.promised, money_range(self.savings))
        # Two seeds are too few to say where a third would fall.
        return widened(Range(self.promised, self.promised, self.promised), self.savings)

    @property
    def evictions_range(self) -> Range[int]:
        more = [max(each, 0) for each in self.evictions]
        return count_range(more) if self.replayed else Range(min(more), round(fmean(more)), max(more))

    @property
    def pods_stopped(self) -> float:
        return max(fmean(self.evictions), 0) + self.restarts


def _cautious_mean(amounts: Sequence[Money]) -> Money:
    totals = [each.total for each in amounts]
    if len(totals) < 2 or fmean(totals) <= 0:
        return mean_of(amounts)
    cautious = max(fmean(totals) - _CAUTION * stdev(totals) / sqrt(len(totals)), min(totals))
    return mean_of(amounts).times(cautious / fmean(totals))


class Stage(Value):
    """Some changes, and how the cluster ends with them on each of some seeds."""

    changes: Changes
    results: Sequence[TrialResult]


def _gain_of_going_on(before: Sequence[TrialResult], after: Sequence[TrialResult]) -> Gain:
    """Compare where some seeds ended with where they went on to. Left alone they would stay, so all is the changes'."""
    pairs = [(old.outcome, new.outcome) for old, new in zip(before, after, strict=False)]
    evictions, impact = [new.evictions for _, new in pairs], in_any(new.impact for _, new in pairs)
    return Gain(savings_of(pairs), evictions, after[0].restarts, impact, is_like_for_like(pairs), replayed=False)


class Playbacks:
    """Playbacks of changes to one cluster, with a count of the work. `baseline` is how each seed ends without them."""

    def __init__(
        self,
        plan: Plan,
        today: Snapshot,
        baseline: Sequence[TrialResult],
        churning: frozenset[str],
        trial_map: TrialMap,
        work: int = 0,
        progress: Progress = no_progress,
    ) -> None:
        self.today = today
        self.baseline = baseline
        self.path = baseline[PATH]
        self.work = work  # what a search may spend, in simulations
        self.spent = 0
        self.estimates: dict[Changes, Gain] = {}  # what changes gained at a glance
        self.unpriced = {each.state.name for each in plan.after if each.price is None}  # where the one path ends
        choosing = _seeds_that_choose(len(baseline))
        # Where the cluster ends unchanged, on the seeds that choose.
        self.settled = Stage((), baseline[: choosing if self.path.outcome.by_chance else 1])
        # With too few trials to hold any back, there are only the seeds that chose.
        self.held_back_seeds = range(choosing, len(baseline)) or range(len(baseline))
        self._plan = plan
        self._churning = churning
        self._map = trial_map
        self._progress = progress
        self._unchanged = [each.outcome.impact for each in baseline]  # by seed

    def has_work_left(self, share: float, doing: str, replays: int = 0) -> bool:
        """Tell the progress, and return whether so many more replays stay within this share of the work."""
        self._progress(doing, min(self.spent / (MOST_WORK * self.work + 1), 0.99))
        return self.spent + replays * self.path.effort < share * self.work

    def glance(self, batch: Sequence[tuple[Changes, Collection[str]]]) -> list[TrialResult]:
        """Estimate each set of changes where the one path ends. Of the failed moves, retry only those of its nodes."""

        def play(position: int) -> TrialResult:
            changes, nodes = batch[position]
            failed = [names for names in self.path.failed if set(names).isdisjoint(nodes)]
            return self._played(changes, PATH, replace(self.path, failed=failed))

        results = self._run(play, range(len(batch)))
        for (changes, _), result in zip(batch, results, strict=True):
            self.estimates[changes] = _gain_of_going_on([self.path], [result])
        return results

    def go_on(self, stage: Stage, changes: Changes) -> tuple[Stage, Gain]:
        """Make the changes where a stage ends, and return what they add."""
        # Lifting a node's blocker adds a candidate, and does little for the others. Any other change may free them.
        only_unblocks = all(change.unblocks and change.target.kind != "NodePool" for change in changes)

        def play(seed: int) -> TrialResult:
            end = stage.results[seed] if only_unblocks else replace(stage.results[seed], failed=())
            return self._played(changes, seed, end, earlier=stage.changes, keeps_cluster=True)

        results = self._run(play, range(len(stage.results)))
        return Stage((*stage.changes, *changes), results), _gain_of_going_on(stage.results, results)

    def replay(self, changes: Changes, seeds: Sequence[int]) -> Stage:
        """Make the changes today, as their user would, and play each seed to its end."""
        if not changes:
            return Stage((), [self.baseline[seed] for seed in seeds])
        play = partial(self._played, changes)
        if self.path.outcome.by_chance:
            return Stage(changes, self._run(play, seeds))
        (first,) = self._run(play, seeds[:1])
        others = self._run(play, seeds[1:]) if first.outcome.by_chance else [first] * len(seeds[1:])
        return Stage(changes, [first, *others])

    def replay_on_top(self, before: Stage, changes: Changes, seeds: Sequence[int]) -> tuple[Stage, Gain]:
        """Replay a stage's first seeds with these changes too, and return what they add."""
        after = self.replay((*before.changes, *changes), seeds)
        pairs = [(old.outcome, new.outcome) for old, new in zip(before.results, after.results, strict=False)]
        # A harm that any trial has without the changes is not their doing. The seeds that are paired weigh most.
        without = [each.outcome.impact for each in (*before.results[: len(seeds)], *self.baseline, *before.results)]
        return after, Gain(
            savings=savings_of(pairs),
            evictions=[new.evictions - old.evictions for old, new in pairs],
            restarts=max(after.results[0].restarts - before.results[0].restarts, 0),
            impact=added_by_change([new.impact for _, new in pairs], without),
            like_for_like=is_like_for_like(pairs),
            replayed=True,
        )

    def harms_of(self, stage: Stage, seeds: Sequence[int]) -> list[Impact]:
        """Return the harms that a stage adds, with more seeds played, which the trials need not have had."""
        with_them = [each.outcome.impact for each in (*stage.results, *self.replay(stage.changes, seeds).results)]
        if not any(each.is_harm for impact in with_them for each in impact):
            return []
        unplayed = range(len(self._unchanged), max(seeds) + 1)
        self._unchanged += (each.outcome.impact for each in self._run(partial(self._played, ()), unplayed))
        return [each for each in added_by_change(with_them, self._unchanged) if each.is_harm]

    def _run(self, play: Callable[[int], TrialResult], numbers: Sequence[int]) -> list[TrialResult]:
        results = list(self._map(play, numbers))
        self.spent += sum(each.effort for each in results)
        return results

    def _played(
        self,
        changes: Changes,
        seed: int,
        end: TrialResult | None = None,
        earlier: Changes = (),
        keeps_cluster: bool = False,
    ) -> TrialResult:
        """Make the changes today, or at the `end` of a trial that had the `earlier` ones, and play on."""
        today, pricing = self.today, self._plan.end.pricing
        cluster = end.cluster if end else today
        assert cluster, "only the seeds that choose are continued"
        reconciled = reconcile(cluster, applied(cluster, *changes), pricing, Random(seed), observed=today)
        churning = self._churning
        if any(change.affects_churn for change in (*earlier, *changes)):
            churning = churning_nodes(reconcile(today, applied(today, *earlier, *changes), pricing).snapshot)
        engine = Engine(reconciled.snapshot, pricing, observed=None if cluster is today else today)
        planner = Planner(engine, churning, self._plan.horizon, unchanged=today, rollouts=reconciled.stoppages)
        plan = planner.play(seed, continues=Continuation(end.failed, end.given_up) if end else None)
        result = result_of(plan, keeps_cluster=keeps_cluster)
        if reconciled.started:
            # Another seed could put the new pods elsewhere.
            return replace(result, outcome=replace(result.outcome, by_chance=True))
        return result
