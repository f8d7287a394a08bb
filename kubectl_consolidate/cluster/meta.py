"""Parts that many kinds of object share.

Times are seconds since the epoch and durations are seconds. CPU is in millicores and every other
resource in whole units, rounded up.
"""

from collections.abc import Mapping
from typing import NamedTuple

Labels = Mapping[str, str]
Resources = Mapping[str, int]
# Resources in hashable form, sorted by name.
Amounts = tuple[tuple[str, int], ...]


class Ref(NamedTuple):
    """Names an object. The namespace is empty for cluster-scoped kinds."""

    kind: str
    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.kind}/{self.path}"

    @property
    def path(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name


class Owner(NamedTuple):
    api_version: str
    kind: str
    name: str
    uid: str = ""
    controller: bool = False


class Condition(NamedTuple):
    status: str
    reason: str = ""
    message: str = ""
    since: float | None = None


Conditions = Mapping[str, Condition]


def is_true(conditions: Conditions, name: str) -> bool:
    condition = conditions.get(name)
    return condition is not None and condition.status == "True"


def true_since(conditions: Conditions, name: str) -> float | None:
    return conditions[name].since if is_true(conditions, name) else None


class Expression(NamedTuple):
    """One entry of matchExpressions or of a NodePool's requirements."""

    key: str
    operator: str
    values: tuple[str, ...] = ()
    min_values: int | None = None


Expressions = tuple[Expression, ...]


class Taint(NamedTuple):
    key: str
    value: str
    effect: str

    def __str__(self) -> str:
        return f"{self.key}={self.value}:{self.effect}" if self.value else f"{self.key}:{self.effect}"
