"""Readers of the values that many kinds share.

They take parts of an object whose types its schema has checked, and raise ValueError on text that means nothing.
Text that many objects repeat is interned, to save memory.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from sys import intern
from typing import Any

from kubectl_consolidate.cluster.labels import DO_NOT_DISRUPT
from kubectl_consolidate.cluster.meta import (
    Condition,
    Conditions,
    Expression,
    Expressions,
    Labels,
    Owner,
    Ref,
    Resources,
    Selector,
    Taint,
    parse_quantity,
)
from kubectl_consolidate.cluster.requirements import OPERATORS
from kubectl_consolidate.cluster.times import parse_duration, parse_time
from kubectl_consolidate.sources.parse.schema import Typed

# JSON or YAML as it was decoded, with nothing checked.
Raw = Mapping[str, Any]
# What reading a value of the wrong type, or one that is absent, raises.
MALFORMED = (TypeError, AttributeError, ValueError, LookupError, OverflowError)


def part(raw: Raw, *path: str) -> Raw:
    """Return the object at that path, which is empty if it is absent."""
    for key in path:
        found = raw.get(key)
        if found is None:
            return {}
        raw = found
    return raw


def count_or_percent(value: int | str) -> str:
    if not re.fullmatch(r"[0-9]{1,10}%?", str(value)):
        raise ValueError(f"{value!r} is not a count or a percentage such as 1 or 50%")
    return str(value)


def time(value: str | None) -> float | None:
    return None if value is None else parse_time(value)


def duration_or_never(value: str) -> float | None:
    return None if value == "Never" else parse_duration(value)


def timer(value: str) -> tuple[float | None, str]:
    """Read a consolidateAfter as its seconds, or else as a keyword such as Never that we do not know."""
    if value.isalpha() and value[0].isupper() and value.lower() != "never":
        return 0.0, value
    return duration_or_never(value), ""


def policy(value: str) -> str:
    # A policy that we do not know may be a newer release's, so only the one that 1.0 renamed is refused.
    if value == "WhenUnderutilized":
        raise ValueError(f"{value!r} is the v1beta1 name of WhenEmptyOrUnderutilized")
    return value


def percentage(value: float) -> float:
    if not 0 <= value <= 100:
        raise ValueError(f"{value!r} is not a number from 0 to 100")
    return float(value)


def resources(written: Raw) -> Resources:
    return _shared_resources(tuple(written.items()))


@lru_cache(maxsize=1024)
def _shared_resources(pairs: tuple[tuple[str, Any], ...]) -> Resources:
    return {intern(name): parse_quantity(str(amount), name) for name, amount in sorted(pairs)}


def labels(written: Labels) -> Labels:
    return _shared_labels(tuple(written.items()))


@lru_cache(maxsize=256)
def _shared_labels(pairs: tuple[tuple[str, str], ...]) -> Labels:
    return {intern(key): intern(value) for key, value in sorted(pairs)}


def marked_do_not_disrupt(metadata: Typed) -> bool:
    return bool(metadata.annotations.get(DO_NOT_DISRUPT) == "true")


def ref(of: Typed) -> Ref:
    return Ref(intern(of.kind), intern(of.metadata.namespace or "default"), of.metadata.name)


def owners(metadata: Typed) -> tuple[Owner, ...]:
    return _shared_owners(tuple(metadata.ownerReferences))


@lru_cache(maxsize=256)
def _shared_owners(references: tuple[Typed, ...]) -> tuple[Owner, ...]:
    return tuple(
        Owner(intern(each.apiVersion), intern(each.kind), each.name, each.uid, bool(each.controller))
        for each in references
    )


def conditions(status: Typed) -> Conditions:
    return {
        intern(each.type): Condition(
            intern(each.status), intern(each.reason), intern(each.message), time(each.lastTransitionTime)
        )
        for each in status.conditions
    }


def taints(listed: Iterable[Typed]) -> tuple[Taint, ...]:
    return tuple(Taint(intern(each.key), intern(each.value), intern(each.effect)) for each in listed)


def operator(value: str) -> str:
    if value not in OPERATORS:
        raise ValueError(f"{value!r} is not one of {', '.join(OPERATORS)}")
    return intern(value)


def node_operator(value: str) -> str:
    # An operator that we do not know may be a newer release's, so only one that is plainly mistyped is refused.
    is_new = value.isalnum() and value.lower() not in map(str.lower, OPERATORS)
    return value if is_new else operator(value)


def expressions(listed: Iterable[Typed], operator: Callable[[str], str] = operator) -> Expressions:
    return tuple(
        Expression(intern(each.key), operator(each.operator), tuple(map(intern, each.values)), each.minValues)
        for each in listed
    )


def equalities(written: Labels) -> Expressions:
    return tuple(Expression(key, "In", (value,)) for key, value in labels(written).items())


def node_terms(node_selector: Typed, operator: Callable[[str], str] = operator) -> tuple[Expressions, ...]:
    return tuple(expressions(term.matchExpressions, operator) for term in node_selector.nodeSelectorTerms)


def selector(written: Typed) -> Selector | None:
    if not written:
        return None
    listed = equalities(written.matchLabels) + expressions(written.matchExpressions)
    return Selector(tuple(sorted(Expression(each.key, each.operator, each.values) for each in listed)))
