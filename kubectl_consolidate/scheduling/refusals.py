"""Why a node would not take a pod: a cause and its figures, never text."""

from collections.abc import Mapping
from typing import Literal

from kubectl_consolidate.cluster.json_fields import IfSet, RefPath
from kubectl_consolidate.scheduling.groups import Group
from kubectl_consolidate.value import Value

RefusalCause = Literal[
    "taint",
    "label",
    "volume",
    "missing-volume",
    "host-port",
    "spread",
    "affinity",
    "anti-affinity",
    "inverse",
    "resource",
    "overcommitted",
    "attach-limit",
    "timer",
    "uninitialized",
    "device-claims",
    "no-pool",
    "no-type",
    "too-big",
    "limit",
    "min-values",
    "not-ready",
    "static",
]


class Refusal(Value):
    """Why a node or a NodePool would not take a pod. A cause that has figures is a subclass."""

    cause: RefusalCause
    subject: IfSet[str] = ""  # the taint, label key, resource, port or driver

    @property
    def is_preference(self) -> bool:
        return isinstance(self, LabelRefusal | TopologyRefusal) and self.preferred


class LabelRefusal(Refusal, kw_only=True):
    wanted: str
    offered: str | None = None  # by a NodePool; "absent" if it does not set the label
    preferred: IfSet[bool] = False


class TopologyRefusal(Refusal, kw_only=True):
    selector: str
    preferred: bool


class TooBigRefusal(Refusal, kw_only=True):
    needed: int
    room: int
    instance_type: str  # the largest that is left


class LimitRefusal(Refusal, kw_only=True):
    limit: int
    headroom: int


class MinValuesRefusal(Refusal, kw_only=True):
    needed: int | None
    offered: int


def topology_refusal(group: Group) -> Refusal:
    constraint = group.constraint
    selector = "" if constraint.selector is None else str(constraint.selector)
    return TopologyRefusal(constraint.kind, constraint.key, selector=selector, preferred=not constraint.required)


class Closest(Value):
    """The existing node that lacked the least, and nothing but room."""

    node: str
    short_by: Mapping[str, int]


class Refusals(Value):
    """Why every existing node refused one pod. Each node is counted under one cause."""

    counts: list[tuple[Refusal, int]]
    closest: Closest | None


class ExceededLimit(Value):
    """A resource of which a NodePool has more than its limit."""

    resource: str
    limit: int
    used: int


class OverLimit(Value):
    """A NodePool that launches nothing, because it is over these limits."""

    node_pool: RefPath
    limits: tuple[ExceededLimit, ...]
