"""Why a node would not take a pod: a cause and its figures, never text."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

from kubectl_consolidate.scheduling.groups import Group
from kubectl_consolidate.value import Value


class Refusal(NamedTuple):
    cause: str
    subject: str = ""  # the taint, label key, resource, port or driver
    figures: Mapping[str, Any] = MappingProxyType({})

    def as_data(self) -> dict[str, Any]:
        return {"cause": self.cause, **({"subject": self.subject} if self.subject else {}), **self.figures}


def topology_refusal(group: Group) -> Refusal:
    constraint = group.constraint
    selector = "" if constraint.selector is None else str(constraint.selector)
    return Refusal(constraint.kind, constraint.key, {"selector": selector, "preferred": not constraint.required})


class Closest(Value):
    """The existing node that lacked the least, and nothing but room."""

    node: str
    short_by: Mapping[str, int]


class Refusals(Value):
    """Why every existing node refused one pod. Each node is counted under one cause."""

    counts: list[tuple[Refusal, int]]
    closest: Closest | None
