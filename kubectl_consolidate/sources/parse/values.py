"""Readers of the values that many kinds share.

Each raises TypeError, AttributeError or ValueError on a value of the wrong type, so that none reaches the engine.
Only then is the object searched for the field to blame, which keeps good input fast.
"""

import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from sys import intern
from types import MappingProxyType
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

Raw = Mapping[str, Any]
EMPTY: Raw = MappingProxyType({})
MALFORMED = (TypeError, AttributeError, ValueError, LookupError)


def part(raw: Raw, *path: str) -> Raw:
    for key in path:
        found = raw.get(key)
        if found is None:
            return EMPTY
        raw = found
    return raw


def text(value: Any) -> str:
    return "" if value is None else intern(value)


def texts(values: Any) -> tuple[str, ...]:
    if values is not None and not isinstance(values, list):
        raise TypeError("a list is needed")
    return tuple(map(text, values or ()))


def optional_text(value: Any) -> str | None:
    return None if value is None else intern(value)


def number_or_text(value: Any) -> str:
    return str(value) if type(value) in (int, float) else intern(value)


def count_or_percent(value: Any) -> str:
    written = number_or_text(value)
    if not re.fullmatch(r"[0-9]{1,10}%?", written):
        raise ValueError(f"{value!r} is not a count or a percentage such as 1 or 50%")
    return written


def optional_integer(value: Any) -> int | None:
    if value is None or (type(value) is int and abs(value) < 2**63):
        return value
    raise TypeError("expected a whole number of at most 64 bits")


def integer(value: Any, default: int = 0) -> int:
    return default if value is None else optional_integer(value) or 0


def flag(value: Any) -> bool:
    if value is not None and not isinstance(value, bool):
        raise TypeError("true or false is needed")
    return bool(value)


def time(value: Any) -> float | None:
    return None if value is None else parse_time(value)


def duration_or_never(value: Any) -> float | None:
    return None if value == "Never" else parse_duration(value)


def timer(value: Any) -> tuple[float | None, str]:
    """Read a consolidateAfter as its seconds, or else as a keyword such as Never that we do not know."""
    if isinstance(value, str) and value.isalpha() and value[0].isupper() and value.lower() != "never":
        return 0.0, value
    return duration_or_never(value), ""


def resources(raw: Raw | None) -> Resources:
    if not raw:
        return {}
    return {intern(name): parse_quantity(number_or_text(amount), name) for name, amount in sorted(raw.items())}


def labels(raw: Raw | None) -> Labels:
    return _shared_labels(tuple(raw.items()) if raw else ())


@lru_cache(maxsize=16384)
def _shared_labels(pairs: tuple[tuple[str, str], ...]) -> Labels:
    return {intern(key): text(value) for key, value in sorted(pairs)}


def annotation(metadata: Raw, key: str) -> str | None:
    return optional_text((metadata.get("annotations") or EMPTY).get(key))


def marked_do_not_disrupt(metadata: Raw) -> bool:
    return annotation(metadata, DO_NOT_DISRUPT) == "true"


def ref(raw: Raw) -> Ref:
    metadata = raw["metadata"]
    return Ref(text(raw["kind"]), text(metadata.get("namespace") or "default"), text(metadata["name"]))


def owners(metadata: Raw) -> tuple[Owner, ...]:
    entries = [
        (each.get("apiVersion"), each.get("kind"), each.get("name"), each.get("uid"), flag(each.get("controller")))
        for each in metadata.get("ownerReferences") or ()
    ]
    return _shared_owners(tuple(entries))


@lru_cache(maxsize=16384)
def _shared_owners(entries: tuple[tuple[Any, Any, Any, Any, bool], ...]) -> tuple[Owner, ...]:
    return tuple(Owner(text(api), text(kind), text(name), text(uid), leads) for api, kind, name, uid, leads in entries)


def conditions(status: Raw) -> Conditions:
    return {
        text(each.get("type")): Condition(
            text(each.get("status")),
            text(each.get("reason")),
            text(each.get("message")),
            time(each.get("lastTransitionTime")),
        )
        for each in status.get("conditions") or ()
    }


def taints(raw: Any) -> tuple[Taint, ...]:
    return tuple(Taint(text(each.get("key")), text(each.get("value")), text(each.get("effect"))) for each in raw or ())


def operator(value: Any) -> str:
    if value not in OPERATORS:
        raise ValueError(f"{value!r} is not one of {', '.join(OPERATORS)}")
    return intern(value)


def node_operator(value: Any) -> str:
    """An operator that we do not know may be a newer release's, so only one that is plainly mistyped is refused."""
    written = text(value)
    if written in OPERATORS:
        return written
    is_mistyped = not written.isalnum() or written.lower() in map(str.lower, OPERATORS)
    return operator(written) if is_mistyped else written


def expressions(raw: Any, operator: Callable[[Any], str] = operator) -> Expressions:
    return tuple(
        Expression(
            text(each.get("key")),
            operator(each.get("operator")),
            texts(each.get("values")),
            optional_integer(each.get("minValues")),
        )
        for each in raw or ()
    )


def equalities(raw: Raw | None) -> Expressions:
    return tuple(Expression(key, "In", (value,)) for key, value in labels(raw).items())


def node_terms(node_selector: Raw, operator: Callable[[Any], str] = operator) -> tuple[Expressions, ...]:
    return tuple(
        expressions(term.get("matchExpressions"), operator) for term in node_selector.get("nodeSelectorTerms") or ()
    )


def selector(raw: Raw | None) -> Selector | None:
    if raw is None:
        return None
    listed = equalities(raw.get("matchLabels")) + expressions(raw.get("matchExpressions"))
    return Selector(tuple(sorted(each._replace(min_values=None) for each in listed)))
