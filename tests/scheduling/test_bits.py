"""The bitmask indexes agree with plain loops, on seeded random items."""

import random
from math import inf

import pytest

from kubectl_consolidate.cluster.meta import Expression
from kubectl_consolidate.cluster.requirements import from_expressions, one_of, overlaps
from kubectl_consolidate.scheduling.bits import LabelIndex, Ranking, Room, first, mask_of, members
from kubectl_consolidate.scheduling.pod_sets import PodSet

SEEDS = range(3)


@pytest.mark.parametrize("count", [1, 5, 200])
def test_a_mask_holds_its_members(count):
    positions = sorted(random.Random(count).sample(range(500), count))
    assert (members(mask_of(positions)), first(mask_of(positions)), members(0)) == (positions, positions[0], [])


@pytest.mark.parametrize("seed", SEEDS)
def test_a_ranking_agrees_with_sorting(seed):
    rng = random.Random(seed)
    for _ in range(200):
        amounts = {
            each: rng.choice([-1, 0, 1, 2.5, 7, inf]) for each in sorted(rng.sample(range(80), rng.randint(1, 40)))
        }
        ranking, bound = Ranking(amounts.items()), rng.choice([-2, 0, 2, 7, 8, inf])
        assert members(ranking.at_least(bound)) == [each for each in amounts if amounts[each] >= bound]
        assert members(ranking.below(bound)) == [each for each in amounts if amounts[each] < bound]
        among, count = sorted(rng.sample(list(amounts), rng.randint(1, len(amounts)))), rng.randint(1, 10)
        lowest, highest = min(among, key=amounts.get), max(among, key=amounts.get)
        assert ranking.lowest(mask_of(among)) == (lowest, amounts[lowest])
        assert ranking.highest(mask_of(among)) == (highest, amounts[highest])
        assert ranking.lowest_few(mask_of(among), count) == mask_of(sorted(among, key=amounts.get)[:count])


@pytest.mark.parametrize("seed", SEEDS)
def test_a_label_index_agrees_with_testing_each_item_as_it_grows(seed):
    rng = random.Random(seed)
    keys, values = "abc", ["1", "2", "3", "x"]
    operators = ["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]
    items, index = [], LabelIndex([], dict.get)
    for _ in range(40):
        items.append({key: tuple(rng.sample(values, rng.randint(0, 2))) for key in rng.sample(keys, 2)})
        index.append(items[-1])
        for _ in range(10):
            wanted = from_expressions(
                Expression(rng.choice(keys), rng.choice(operators), (rng.choice("123"),)) for _ in "12"
            )
            assert members(index.meeting_all(wanted)) == [
                position
                for position, item in enumerate(items)
                if all(overlaps(one_of(item[key]), wanted[key]) for key in wanted if key in item)
            ]


@pytest.mark.parametrize("seed", SEEDS)
def test_room_stays_right_as_nodes_fill_empty_and_arrive(seed):
    rng = random.Random(seed)
    free = {position: rng.randrange(-5, 100) for position in range(30)}
    room = Room(free.items())
    for _ in range(300):
        position, amount = rng.randrange(40), rng.randrange(1, 100)
        free[position] = rng.randrange(-5, 100)
        room.set(position, free[position])
        assert room.at_least(amount) == mask_of(each for each, left in free.items() if left >= amount)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_tally_stays_right_as_pods_come_and_go(seed):
    rng = random.Random(seed)
    tally, position_of = PodSet(), {}
    for _ in range(300):
        key, nodes = ("default", str(rng.randrange(20))), rng.randrange(32)
        if key in position_of:
            tally.remove(key, position_of.pop(key))
        else:
            position_of[key] = rng.randrange(5)
            tally.add(key, position_of[key])
        assert tally.count_on(nodes) == sum(nodes >> position & 1 for position in position_of.values())
