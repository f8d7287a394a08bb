"""The algebra of node requirements: which values a label may still take."""

import re
from collections.abc import Container, Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

from kubectl_consolidate.cluster.labels import ALIASES
from kubectl_consolidate.cluster.meta import Expression, Labels

OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt", "Gte", "Lte")
_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")


def as_integer(text: str) -> int | None:
    return int(text) if _INTEGER.fullmatch(text) else None


class Requirement(NamedTuple):
    """The listed values or, when `inverted`, all others within the inclusive integer bounds."""

    values: frozenset[str]
    inverted: bool = False
    lowest: int | None = None
    highest: int | None = None
    min_values: int | None = None

    def allows(self, value: str) -> bool:
        if not self.inverted:
            return value in self.values
        return value not in self.values and _within(value, self.lowest, self.highest)

    @property
    def impossible(self) -> bool:
        return not self.inverted and not self.values

    @property
    def accepts_absence(self) -> bool:
        """Whether it reads as NotIn or DoesNotExist, which a node without the label satisfies."""
        return self.inverted == bool(self.values)

    @property
    def only_value(self) -> str | None:
        return next(iter(self.values)) if not self.inverted and len(self.values) == 1 else None

    def __str__(self) -> str:
        listed = ", ".join(sorted(self.values))
        if not self.inverted:
            return f"in [{listed}]" if self.values else "absent"
        parts = [f"not in [{listed}]"] if self.values else []
        parts += [f">= {self.lowest}"] if self.lowest is not None else []
        parts += [f"<= {self.highest}"] if self.highest is not None else []
        return " and ".join(parts) or "present"


Requirements = Mapping[str, Requirement]

ANYTHING = Requirement(frozenset(), inverted=True)
NOTHING = Requirement(frozenset())


def _within(value: str, lowest: int | None, highest: int | None) -> bool:
    if lowest is None and highest is None:
        return True
    number = as_integer(value)
    return number is not None and (lowest is None or number >= lowest) and (highest is None or number <= highest)


@lru_cache(maxsize=65536)
def exactly(value: str) -> Requirement:
    return Requirement(frozenset((value,)))


def one_of(values: Iterable[str]) -> Requirement:
    return Requirement(frozenset(values))


@lru_cache(maxsize=16384)
def from_expression(expression: Expression) -> Requirement:
    _, operator, values, min_values = expression
    if operator in ("In", "NotIn"):
        return Requirement(frozenset(values), operator == "NotIn", min_values=min_values)
    if operator == "DoesNotExist":
        return NOTHING._replace(min_values=min_values)
    bound = (as_integer(values[0]) if values else None) or 0
    lowest = {"Gt": bound + 1, "Gte": bound}.get(operator)
    highest = {"Lt": bound - 1, "Lte": bound}.get(operator)
    return Requirement(frozenset(), True, lowest, highest, min_values)


@lru_cache(maxsize=65536)
def intersect(first: Requirement, second: Requirement) -> Requirement:
    min_values = max((each.min_values for each in (first, second) if each.min_values is not None), default=None)
    if not (first.inverted and second.inverted):
        finite, other = (second, first) if first.inverted else (first, second)
        return Requirement(frozenset(filter(other.allows, finite.values)), min_values=min_values)
    lowest = max((each.lowest for each in (first, second) if each.lowest is not None), default=None)
    highest = min((each.highest for each in (first, second) if each.highest is not None), default=None)
    if lowest is not None and highest is not None and lowest > highest:
        return NOTHING._replace(min_values=min_values)
    excluded = frozenset(value for value in first.values | second.values if _within(value, lowest, highest))
    return Requirement(excluded, True, lowest, highest, min_values)


def overlaps(first: Requirement, second: Requirement) -> bool:
    return not intersect(first, second).impossible or (first.accepts_absence and second.accepts_absence)


def narrow(requirements: dict[str, Requirement], key: str, incoming: Requirement) -> None:
    present = requirements.get(key)
    requirements[key] = incoming if present is None else intersect(present, incoming)


def merge(base: Requirements, incoming: Requirements) -> dict[str, Requirement]:
    merged = dict(base)
    for key, requirement in incoming.items():
        narrow(merged, key, requirement)
    return merged


def from_expressions(expressions: Iterable[Expression]) -> dict[str, Requirement]:
    requirements: dict[str, Requirement] = {}
    for expression in expressions:
        narrow(requirements, ALIASES.get(expression.key, expression.key), from_expression(expression))
    return requirements


def unknown_operator(*terms: Iterable[Expression]) -> str:
    """Return the first operator that we do not know, or "". Such an expression is read as `Exists`."""
    return next((each.operator for term in terms for each in term if each.operator not in OPERATORS), "")


def from_labels(labels: Labels) -> dict[str, Requirement]:
    requirements: dict[str, Requirement] = {}
    for key, value in labels.items():
        narrow(requirements, ALIASES.get(key, key), exactly(value))
    return requirements


def conflict(node: Requirements, incoming: Requirements, may_be_undefined: Container[str] = ()) -> str | None:
    """Return the first key on which the node cannot meet the incoming requirements, or None if they are compatible.

    A new node may leave well-known keys undefined, since its instance type will supply them.
    """
    for key, wanted in incoming.items():
        offered = node.get(key)
        if offered is None:
            if not wanted.accepts_absence and key not in may_be_undefined:
                return key
        elif not overlaps(offered, wanted):
            return key
    return None


def overlap(first: Requirements, second: Requirements) -> bool:
    """Return whether the two agree on every key that both define."""
    return all(overlaps(first[key], requirement) for key, requirement in second.items() if key in first)
