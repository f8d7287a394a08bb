"""Resets of the consolidateAfter timer, and what a watch saw of them."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.value import Value

Transition = Literal["bound", "terminal", "terminating"]
Cause = Literal["pod", "controller-restart", "unknown"]


class Reset(NamedTuple):
    """One change of a NodeClaim's lastPodEventTime. Only the cause "pod" has a pod, transition and owner."""

    at: float
    cause: Cause
    pod: str = ""  # namespace/name
    transition: Transition | None = None
    owner: Ref | None = None
    certain: bool = False  # about the owner or cause; replicas that change together cannot be told apart


class MarkChange(NamedTuple):
    """The Consolidatable condition was set or removed."""

    at: float
    marked: bool


class Period(NamedTuple):
    start: float
    end: float


class WatchEvent(Value):
    """One thing that a watch saw happen to a NodeClaim."""

    claim: str
    node: str
    pool: str
    change: Reset | MarkChange


class WatchedNode(Value):
    """What a watch saw of one NodeClaim, oldest first."""

    node: str = ""
    pool: str = ""
    resets: tuple[Reset, ...] = ()
    marks: tuple[MarkChange, ...] = ()


class Recording(Value):
    claims: Mapping[str, WatchedNode]  # by NodeClaim name
    spans: tuple[Period, ...] = ()  # when the cluster was watched without a break, so that no reset was missed
