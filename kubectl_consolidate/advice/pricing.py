"""What changes save in a plan. Every figure comes from making them and planning again, on paired seeds.

A small cluster is replayed from today with the changes made. On a larger one that would take too long, so they are
made where each trial ends, and the plan goes on from there.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import cycle
from random import Random
from statistics import pstdev

from kubectl_consolidate.advice.candidates import Changes
from kubectl_consolidate.advice.endings import CLUSTERS_KEPT, OVERHEAD, Ending, ending_of
from kubectl_consolidate.advice.node_outcomes import CENT_A_MONTH
from kubectl_consolidate.catalog.money import Money
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.disruption.engine import Engine
from kubectl_consolidate.edits.reconcile import reconcile
from kubectl_consolidate.history.resets.starved import churning_nodes
from kubectl_consolidate.playback.chance import PATH
from kubectl_consolidate.playback.plan import Continuation, Plan, Planner
from kubectl_consolidate.playback.ranges import Range, around, is_beyond_chance, mean_of, money_range
from kubectl_consolidate.playback.trials import TrialMap, Trials, compare
from kubectl_consolidate.value import Value

# The search is bounded by work, not by time, so that the same input gives the same answer. Work is in simulations.
BUDGET = 20_000
BUDGET_PER_NODE = 10
# The number of seeds is chosen so that the budget pays for about this many comparisons.
_COMPARISONS = 8
_FEWEST_REPLAYED_SEEDS = 8
_FEWEST_SEEDS = 3
# One seed may miss a gain that depends on where the plan ends.
_SEEDS_OF_A_FIRST_LOOK = 2
# A plan that goes on from an ending indexes each node, and then tries each about three times.
_EFFORT_PER_NODE = 4
# Changes get more seeds than this only if they seem to gain, but chance could still explain it.
_FIRST_SEEDS = 6


class Stage(Value):
    """The cluster with some changes made, and how it then ends for each seed."""

    changes: Changes
    endings: Sequence[Ending]
    prices: Sequence[Money]  # one for each of the plan's trials, which may be more than the endings
    median: Money

    def then(self, changes: Changes, endings: Sequence[Ending], *, replayed: bool = False) -> "Stage":
        """Returns the next stage. A seed that was not played borrows the saving of one that was.

        Without a replay the seeds are few, and their median jumps about. The mean saving moves it instead.
        """
        savings = [old.minus(new.outcome.final_price) for old, new in zip(self.prices, endings, strict=False)]
        prices = [old.minus(saved) for old, saved in zip(self.prices, cycle(savings))]
        median = money_range(prices).median if replayed else self.median.minus(mean_of(savings))
        return Stage((*self.changes, *changes), endings, prices, median)

    @property
    def final_price(self) -> Range[Money]:
        return around(self.median, money_range(self.prices))


class Gain(Value):
    """What some changes save on top of a stage."""

    # Its ends come from the pairs of trials. Its median is the fall in the median cost, so that medians add up.
    savings: Range[Money]
    on_path: Money
    nodes: list[str]  # those that would have stayed on the one path, and now go
    stage: Stage  # with the changes made


class Pricer:
    def __init__(
        self, today: Snapshot, plan: Plan, endings: Sequence[Ending], churning: frozenset[str], trial_map: TrialMap
    ) -> None:
        self.today = today
        prices = [each.outcome.final_price for each in endings]
        self.unchanged = Stage((), endings, prices, money_range(prices).median)
        self.noise = pstdev(price.total for price in prices)  # how far chance alone moves the final price
        self.budget = BUDGET + BUDGET_PER_NODE * len(plan.before)
        self.spent = 0
        self._plan = plan
        self._pricing = plan.end.pricing
        self._churning = churning
        self._map = trial_map
        self._gains: dict[tuple[Changes, Changes], Gain | None] = {}
        self._first_looks: dict[tuple[Changes, Changes], list[Ending]] = {}
        affordable = self.budget // (_COMPARISONS * endings[0].effort)
        self.replays = affordable >= min(len(endings), _FEWEST_REPLAYED_SEEDS)
        if not self.replays:
            affordable = self.budget // (_COMPARISONS * (_EFFORT_PER_NODE * len(plan.after) + OVERHEAD))
        # With several hundred nodes even the fewest seeds are a stretch, so all the work goes to the sequence.
        self.is_frugal = not self.replays and affordable < _FEWEST_SEEDS
        if not self.replays:
            affordable = min(max(affordable, _FEWEST_SEEDS), CLUSTERS_KEPT)
        self._seeds = min(affordable, len(endings))

    def has_spent(self, share: float) -> bool:
        return self.spent >= share * self.budget

    def screen(self, batch: Sequence[tuple[Changes, Sequence[str]]]) -> list[Gain | None]:
        """Takes a cheap first look at each set of changes, on the one path and only for the nodes it is meant for."""
        path = self.unchanged.endings[PATH]

        def look(position: int) -> Ending:
            changes, nodes = batch[position]
            meant_for = set(nodes)
            still_fail = [names for names in self._plan.attempts.failed if meant_for.isdisjoint(names)]
            planner, _ = self._planner(self._cluster_of(path), changes, changes, PATH)
            return ending_of(planner.play(continues=Continuation(self.today, still_fail)), keeps_cluster=False)

        endings = self._charged(self._map(look, range(len(batch))))
        return [
            self._gain_between(self.unchanged, self.unchanged.then(changes, [ending]), replayed=False)
            for (changes, _), ending in zip(batch, endings, strict=True)
        ]

    def seems_to_help(self, stage: Stage, changes: Changes) -> bool:
        """Takes a first look at changes on top of others."""
        seeds = [PATH] if self.replays else range(min(_SEEDS_OF_A_FIRST_LOOK, len(stage.endings)))
        endings = self._charged(self._map(partial(self._continued, stage, changes), seeds))
        if not self.replays:
            self._first_looks[stage.changes, changes] = endings
        return max(_savings_by_seed(stage, endings)) >= CENT_A_MONTH

    def gain(self, stage: Stage, changes: Changes) -> Gain | None:
        """Returns what the changes save on top of the stage, or None if chance could explain it."""
        key = stage.changes, changes
        if key not in self._gains:
            after = stage.then(changes, self._endings(stage, changes), replayed=self.replays)
            self._gains[key] = self._gain_between(stage, after, replayed=self.replays)
        return self._gains[key]

    def has_priced_alone(self, changes: Changes) -> bool:
        return ((), changes) in self._gains

    def replay(self, stage: Stage, share: float) -> list[Ending]:
        """Makes the stage's changes today, on as many further seeds as that share of the budget buys."""
        endings = self.unchanged.endings
        first = len(stage.endings) if self.replays else 0
        seeds = range(first, min(first + int(share * self.budget) // endings[PATH].effort, len(endings)))
        return self._charged(self._map(partial(self._replayed, self.unchanged, stage.changes), seeds))

    def _endings(self, stage: Stage, changes: Changes) -> list[Ending]:
        play = partial(self._replayed if self.replays else self._continued, stage, changes)
        endings = self._first_looks.pop((stage.changes, changes), [])
        if not stage.endings[PATH].outcome.by_chance:
            endings = endings or self._charged([play(PATH)])
            if not endings[PATH].outcome.by_chance:
                return endings[:1] * len(stage.prices)
        # Without a replay, a seed goes on from where it ended before.
        most = self._seeds if self.replays else min(self._seeds, len(stage.endings))
        rounds = (_FEWEST_SEEDS, _FIRST_SEEDS, most) if self.replays else (_FIRST_SEEDS, most)
        for count in rounds:
            endings += self._charged(self._map(play, range(len(endings), min(count, most))))
            if _is_settled(stage, endings):
                break
        return endings

    def _replayed(self, stage: Stage, changes: Changes, seed: int) -> Ending:
        in_all = (*stage.changes, *changes)
        planner, places_pods = self._planner(self.today, in_all, in_all, seed)
        ending = ending_of(planner.play(seed), keeps_cluster=seed == PATH)
        return ending.left_to_chance() if places_pods else ending

    def _continued(self, stage: Stage, changes: Changes, seed: int) -> Ending:
        before = stage.endings[seed]
        planner, places_pods = self._planner(self._cluster_of(before), changes, (*stage.changes, *changes), seed)
        continues = Continuation(self.today, _still_failing(before, changes)) if self.is_frugal else None
        ending = ending_of(planner.play(seed, continues=continues), keeps_cluster=True)
        return ending.left_to_chance() if places_pods or before.outcome.by_chance else ending

    def _planner(self, cluster: Snapshot, changes: Changes, in_all: Changes, seed: int) -> tuple[Planner, bool]:
        """Returns a planner for the cluster with the changes made, and whether making them places any pods."""
        reconciled = reconcile(cluster, self._pricing, changes, Random(seed))
        churning = self._churning
        if any(change.affects_churn for change in in_all):
            churning = churning_nodes(reconcile(self.today, self._pricing, in_all).snapshot)
        engine = Engine(reconciled.snapshot, self._pricing, observed=None if cluster is self.today else self.today)
        return Planner(engine, churning, self._plan.horizon), bool(reconciled.restarted or reconciled.added)

    def _gain_between(self, before: Stage, after: Stage, *, replayed: bool) -> Gain | None:
        difference = compare(_trials_of(before, len(after.endings)), _trials_of(after, len(after.endings)))
        savings = _savings_by_seed(before, after.endings)
        # Left alone, a cluster stays where its plan ends. What it gains from there in every trial is not luck.
        always_gains = min(savings) >= CENT_A_MONTH and (not replayed or len(savings) == 1)
        is_real = difference.like_for_like and (always_gains or difference.saves)
        median = before.median.minus(after.median)
        if not is_real or median.total < CENT_A_MONTH:
            return None
        kept = set(after.endings[PATH].nodes)
        freed = [name for name in before.endings[PATH].nodes if name not in kept]
        if replayed:
            # The two plans launch different nodes, whose names cannot be compared.
            existing = {each.state.name for each in (*self._plan.before, *self._plan.leaving)}
            freed = [name for name in freed if name in existing]
        on_path = before.prices[PATH].minus(after.prices[PATH])
        return Gain(around(median, difference.savings), on_path, freed, after)

    def _charged(self, endings: Iterable[Ending]) -> list[Ending]:
        played = list(endings)
        self.spent += sum(each.effort for each in played)
        return played

    @staticmethod
    def _cluster_of(ending: Ending) -> Snapshot:
        assert ending.cluster, "only the first seeds are continued"
        return ending.cluster


def _still_failing(ending: Ending, changes: Changes) -> Collection[tuple[str, ...]]:
    """Lifting a node's blocker adds a candidate, and does little for the others. Any other change may free them."""
    only_unblocks = all(change.lifts and change.target.kind != "NodePool" for change in changes)
    return ending.failed if only_unblocks else ()


def _is_settled(before: Stage, after: Sequence[Ending]) -> bool:
    """Whether more seeds are unlikely to change the answer."""
    savings = _savings_by_seed(before, after)
    if len(savings) < _FIRST_SEEDS:
        return max(savings) - min(savings) < CENT_A_MONTH
    return sum(savings) <= 0 or is_beyond_chance(savings)


def _trials_of(stage: Stage, count: int) -> Trials:
    outcomes = cycle(each.outcome for each in stage.endings)
    return Trials([replace(next(outcomes), final_price=price) for price in stage.prices[:count]])


def _savings_by_seed(before: Stage, after: Sequence[Ending]) -> list[float]:
    return [old.total - new.outcome.final_price.total for old, new in zip(before.prices, after, strict=False)]
