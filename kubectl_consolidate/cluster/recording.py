"""Records of the past: the timer resets that a watch saw, and what the controller's log says of each NodeClaim.

In a log's records, an empty name and None mean that no line told.
"""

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


# The key in Snapshot.unreadable when the log may not be read.
LOG_KIND = "Log"


class _Logged(Value, order=True, omit_defaults=True, gc=False):
    """A record made from the log. A snapshot stores its fields by name, without those that no line told."""


class LoggedClaim(_Logged):
    name: str
    node: str = ""
    pool: str = ""
    instance_type: str = ""
    capacity_type: str = ""
    zone: str = ""
    created_by: str = ""  # the controller: "disruption" for a replacement, "provisioner" for pending pods
    reconcile_id: str = ""  # of the pass that created it, which a replacement shares with its command
    created_at: float | None = None
    launched_at: float | None = None
    registered_at: float | None = None
    initialized_at: float | None = None
    tainted_at: float | None = None  # when its drain started
    node_deleted_at: float | None = None
    deleted_at: float | None = None
    forced_at: float | None = None  # when it was deleted without a command
    forced_by: str = ""  # Expired, Interrupted or Repaired
    forced_detail: str = ""  # such as spot_interrupted
    drift: str = ""  # such as AMIDrift; only a debug log has it


class LoggedNode(_Logged):
    """A node that a command names. Before 1.3 a command names no NodeClaim."""

    node: str
    claim: str = ""
    instance_type: str = ""
    capacity_type: str = ""


class LoggedCommand(_Logged):
    """A decision to disrupt. It is logged before anything is done, so it may yet be rolled back."""

    at: float
    reason: str  # Empty, Underutilized, Drifted or, from 1.15, Unhealthy
    nodes: tuple[LoggedNode, ...]
    replacements: int = 0
    pods: int = 0  # before 1.12, only those of the last node
    savings: float | None = None  # per hour, to the cent; from 1.9
    command_id: str = ""
    reconcile_id: str = ""


class LoggedRollback(_Logged):
    """A command that failed. Releases name it by its ID, by its nodes, or only by the pass that decided it."""

    at: float
    nodes: tuple[str, ...] = ()
    command_id: str = ""
    reconcile_id: str = ""


class LoggedDrain(_Logged):
    """A `tainted node` or `deleted node` line from before 1.3, which names no NodeClaim."""

    at: float
    node: str
    finished: bool


class ControllerLog(Value):
    """Claims are sorted by name and the rest by time, so the order of the lines never shows."""

    start: float
    end: float
    claims: tuple[LoggedClaim, ...] = ()
    commands: tuple[LoggedCommand, ...] = ()
    rollbacks: tuple[LoggedRollback, ...] = ()
    drains: tuple[LoggedDrain, ...] = ()
    restarts: tuple[float, ...] = ()  # when a replica began to lead, with no memory of earlier commands
    lines: int = 0  # of Karpenter's, whether or not they tell of a node
    skipped: int = 0  # lines that were cut, or not Karpenter's
