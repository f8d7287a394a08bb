"""Seeded trials of a plan, and the comparison of two clusters on the same seeds."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Protocol, TypeVar

from kubectl_consolidate.catalog.money import Money, known_sum
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.state import NodeState
from kubectl_consolidate.playback.impact import Impact, in_any
from kubectl_consolidate.playback.plan import LARGE_CLUSTER, Plan, Planner
from kubectl_consolidate.playback.ranges import Range, count_range, is_beyond_chance, money_range
from kubectl_consolidate.value import Value

# The default number of trials for a cluster of up to so many nodes. A larger one varies less, and takes longer.
_DEFAULTS = ((LARGE_CLUSTER, 24), (80, 12), (200, 8), (500, 4))
_FEWEST_BY_DEFAULT = 3

Result = TypeVar("Result")


class TrialOutcome(Value):
    """How one trial ends. It is small and can be pickled, so another process can play the trial."""

    final_price: Money
    evictions: int
    unpriced: int  # nodes at the end, which `final_price` leaves out
    pending: int  # pods left without a node
    # Today's nodes that a consolidation removed, and those of them whose removal was undone.
    removed: tuple[str, ...]
    undone: tuple[str, ...]
    by_chance: bool  # if not, every seed ends this way
    outage: Money = Money()  # what `final_price` is lower by because pods lost their node and found no other
    impact: Sequence[Impact] = ()  # on the whole cluster


class TrialMap(Protocol):
    """Like the built-in `map`: it gives the result for each number, in order. Results can be pickled."""

    def __call__(self, work: Callable[[int], Result], numbers: Iterable[int], /) -> Iterable[Result]: ...


class Trials(Value, dict=True):
    outcomes: Sequence[TrialOutcome]  # by seed, so the first is that of the one path

    @cached_property
    def final_price(self) -> Range[Money]:
        return money_range([outcome.final_price for outcome in self.outcomes])

    @cached_property
    def price_without_outage(self) -> Range[Money]:
        """The final price, with the nodes whose loss stranded pods still paid for."""
        return money_range([known_sum((outcome.final_price, outcome.outage)) for outcome in self.outcomes])

    @cached_property
    def evictions(self) -> Range[int]:
        return count_range([outcome.evictions for outcome in self.outcomes])

    @cached_property
    def impact(self) -> list[Impact]:
        return in_any(outcome.impact for outcome in self.outcomes)

    @cached_property
    def times_removed(self) -> Counter[str]:
        return Counter(name for outcome in self.outcomes for name in outcome.removed)

    @cached_property
    def times_undone(self) -> Counter[str]:
        return Counter(name for outcome in self.outcomes for name in outcome.undone)


class Difference(Value):
    """What a change does to the settled cost, seed by seed."""

    savings: Range[Money]  # negative if the change costs more
    beyond_chance: bool
    like_for_like: bool
    fewer_unpriced: bool = False  # which would pass for a rise

    @property
    def saves(self) -> bool:
        return self.beyond_chance and self.like_for_like and self.savings.median.total > 0

    @property
    def costs_more(self) -> bool:
        return self.beyond_chance and not self.fewer_unpriced and self.savings.median.total < 0


def default_trials(snapshot: Snapshot) -> int:
    return next((trials for most, trials in _DEFAULTS if len(snapshot.claims) <= most), _FEWEST_BY_DEFAULT)


def run_trials(planner: Planner, count: int, *, path: Plan | None = None, trial_map: TrialMap = map) -> Trials:
    """Play `count` seeds. The first is the one path, which need not be played again if it is given."""
    first = outcome_of(path or planner.play())
    if not first.by_chance:
        return Trials([first] * count)
    return Trials([first, *trial_map(lambda seed: outcome_of(planner.play(seed)), range(1, count))])


def compare(before: Trials, after: Trials) -> Difference:
    """Pair the trials by seed. If one side has more, its extra trials are left out."""
    pairs = list(zip(before.outcomes, after.outcomes, strict=False))
    savings = savings_of(pairs)
    totals = [amount.total for amount in savings]
    certain = not any(old.by_chance or new.by_chance for old, new in pairs)
    return Difference(
        money_range(savings),
        beyond_chance=totals[0] != 0 if certain else is_beyond_chance(totals),
        like_for_like=is_like_for_like(pairs),
        fewer_unpriced=sum(new.unpriced - old.unpriced for old, new in pairs) < 0,
    )


def savings_of(pairs: Sequence[tuple[TrialOutcome, TrialOutcome]]) -> list[Money]:
    return [old.final_price.minus(new.final_price) for old, new in pairs]


def is_like_for_like(pairs: Sequence[tuple[TrialOutcome, TrialOutcome]]) -> bool:
    """Return whether a change leaves no more pods pending and as many nodes unpriced, so that the costs compare."""
    more_pending = sum(new.pending - old.pending for old, new in pairs)
    more_unpriced = sum(new.unpriced - old.unpriced for old, new in pairs)
    return more_pending <= 0 and more_unpriced == 0


def outcome_of(plan: Plan, pools: Sequence[str] = ()) -> TrialOutcome:
    """Return how a plan ends, for these NodePools or for all."""

    def counts(*states: NodeState) -> bool:
        return not pools or any(state.pool_name in pools for state in states)

    prices = [each.price for each in plan.after if counts(each.state)]
    steps = [step for step in plan.steps if counts(*step.nodes, *(launch.state for launch in step.all_launches))]
    removals = [(state.name, step) for step in steps if step.consolidates for state in step.nodes if not state.planned]
    return TrialOutcome(
        final_price=plan.cost_of(plan.after, pools),
        evictions=sum(len(step.moves) for step in steps),
        unpriced=prices.count(None),
        pending=len(plan.pending),
        removed=tuple(name for name, _ in removals),
        undone=tuple(name for name, step in removals if step.undone),
        by_chance=plan.attempts.chance.drawn,
        outage=known_sum(step.outage for step in steps),
        impact=tuple(plan.impact),
    )
