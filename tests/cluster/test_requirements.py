"""The requirement algebra agrees with sets of values written out in full."""

import random

import pytest

from kubectl_consolidate.cluster.meta import Expression
from kubectl_consolidate.cluster.requirements import conflict, from_expressions, from_labels, intersect, overlaps

NAMED = ("1", "2", "3", "x")
# "02" and the like stand for the endless spellings of a number, which no NotIn can exhaust.
UNIVERSE = frozenset({*NAMED, "other", *(str(n) for n in range(-1, 6)), *(f"0{n}" for n in range(6))})
BOUNDS = {"Gt": int.__gt__, "Lt": int.__lt__, "Gte": int.__ge__, "Lte": int.__le__}


def allowed_by(expression):
    _, operator, values, _ = expression
    if operator in BOUNDS:
        return {each for each in UNIVERSE - {"x", "other"} if BOUNDS[operator](int(each), int(values[0]))}
    return {"In": set(values), "NotIn": UNIVERSE - set(values), "Exists": UNIVERSE, "DoesNotExist": set()}[operator]


def written_out(expressions):
    return UNIVERSE.intersection(*map(allowed_by, expressions))


def passes_without_the_label(expressions):
    """Whether it is classed as DoesNotExist, or as NotIn: endless, with some value excluded by name."""
    bounded = written_out(each for each in expressions if each.operator != "NotIn")
    endless = all(each.operator != "In" for each in expressions)
    return not written_out(expressions) or (endless and written_out(expressions) != bounded)


def random_expressions(rng):
    def one():
        operator = rng.choice(["In", "NotIn", "NotIn", "Exists", "DoesNotExist", *BOUNDS])
        values = rng.sample(NAMED[:3], 1) if operator in BOUNDS else rng.sample(NAMED, rng.randint(1, 3))
        return Expression("key", operator, () if "Exist" in operator else tuple(values), rng.choice([None, 1, 2]))

    return [one() for _ in range(rng.randint(1, 3))]


@pytest.mark.parametrize("seed", range(3))
def test_intersection_and_overlap(seed):
    rng = random.Random(seed)
    for _ in range(1000):
        left, right = random_expressions(rng), random_expressions(rng)
        first, second = from_expressions(left)["key"], from_expressions(right)["key"]
        both, common = intersect(first, second), written_out(left + right)
        assert both == intersect(second, first)
        assert (set(filter(both.allows, UNIVERSE)), both.impossible) == (common, not common)
        assert (both.min_values or 0) == max(each.min_values or 0 for each in left + right)
        assert overlaps(first, second) == (bool(common) or all(map(passes_without_the_label, (left, right))))


@pytest.mark.parametrize("seed", range(3))
def test_compatibility_with_a_node(seed):
    rng = random.Random(seed)
    for _ in range(1000):
        expressions, value = random_expressions(rng), rng.choice(sorted(UNIVERSE))
        wanted = from_expressions(expressions)
        assert (conflict(from_labels({"key": value}), wanted) is None) == (value in written_out(expressions))
        assert (conflict({}, wanted) is None) == passes_without_the_label(expressions)
        assert conflict({}, wanted, may_be_undefined={"key"}) is None
