"""Seeded trials, their ranges, and comparisons on paired seeds."""

import pickle
import random

import pytest

from kubectl_consolidate.catalog.money import Money
from kubectl_consolidate.disruption.engine import Engine
from kubectl_consolidate.playback.plan import Planner
from kubectl_consolidate.playback.ranges import count_range, money_range
from kubectl_consolidate.playback.trials import TrialOutcome, Trials, compare, run_trials
from tests.support import objects as o
from tests.support import situations as s
from tests.support.catalogs import pricing_of
from tests.support.random_clusters import random_cluster


def planner_of(objects):
    snapshot = o.snapshot(objects)
    return Planner(Engine(snapshot, pricing_of(snapshot, s.few_prices())), ())


def backwards_through_pickle(play, seeds):
    return [pickle.loads(pickle.dumps(play(seed))) for seed in reversed(list(seeds))][::-1]


def test_a_trial_depends_on_nothing_but_its_seed():
    varied = 0
    for seed in range(12):
        trials = run_trials(planner_of(random_cluster(seed)), 4)
        assert run_trials(planner_of(random_cluster(seed)), 4, trial_map=backwards_through_pickle) == trials, seed
        varied += len(set(trials.outcomes)) > 1
    assert varied > 2


def test_no_further_trial_is_played_if_nothing_was_left_to_chance():
    asked = []
    trials = run_trials(planner_of(s.lone_replica()), 24, trial_map=lambda _, seeds: asked.extend(seeds))
    assert (asked, len(trials.outcomes), trials.evictions.high) == ([], 24, 0)


@pytest.mark.parametrize("size", [3, 8, 24, 99])
def test_a_range_holds_about_nine_outcomes_in_ten(size):
    rng, held = random.Random(size), 0
    for _ in range(400):
        found = money_range([Money.of(rng.gauss(100, 5)) for _ in range(size)])
        held += found.low.total <= rng.gauss(100, 5) <= found.high.total
    assert 0.86 < held / 400 < 0.96


def test_a_range_of_counts_is_never_negative():
    assert count_range([0, 1, 9]).low == 0


def ending_at(*prices, pending=0):
    return Trials([TrialOutcome(Money.of(price), 0, 0, pending, (), (), by_chance=True) for price in prices])


@pytest.mark.parametrize(
    ("after", "saves", "costs_more"),
    [
        pytest.param(ending_at(9, 19, 29, 39), True, False, id="small, but on every seed"),
        pytest.param(ending_at(2, 25, 21, 44), False, False, id="larger, but either way"),
        pytest.param(ending_at(10, 20, 30, 40), False, False, id="no difference"),
        pytest.param(ending_at(11, 21, 31, 41), False, True, id="dearer"),
        pytest.param(ending_at(9, 19, 29, 39, pending=1), False, False, id="by leaving a pod pending"),
        pytest.param(ending_at(1), False, False, id="one pair shows nothing"),
    ],
)
def test_a_difference_counts_only_beyond_chance(after, saves, costs_more):
    difference = compare(ending_at(10, 20, 30, 40), after)
    assert (difference.saves, difference.costs_more) == (saves, costs_more)
