"""What every edit can do."""

from typing import ClassVar, Literal, Self, TypeVar

from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.state import NodeState
from kubectl_consolidate.disruption.engine import Engine
from kubectl_consolidate.edits.commands import Patch
from kubectl_consolidate.edits.reverters import Reverter
from kubectl_consolidate.findings.base import Finding
from kubectl_consolidate.history.resets.forecast import Forecast
from kubectl_consolidate.value import Value

_Lifted = TypeVar("_Lifted", bound=Finding)


# What an edit puts at stake that no simulation shows: a protection that someone chose, something that we cannot check,
# or a scheduled freeze.
Stake = Literal["", "protection", "unchecked", "freeze"]


class Reach(Value):
    """The pods that an edit may get stopped. It stands in for the impact of an edit that was not simulated."""

    pools: tuple[str, ...] = ()  # any of whose nodes may be drained
    nodes: tuple[str, ...] = ()
    workloads: tuple[Ref, ...] = ()  # any of whose nodes may be drained
    unprotected: tuple[Ref, ...] = ()  # the workloads whose own protection it lifts
    restarted: tuple[Ref, ...] = ()  # the workloads that it rolls out


class Description(Value):
    """An edit in words, with its command."""

    summary: str
    field: str
    caution: str  # what to know beyond its impact on workloads
    arguments: tuple[str, ...] = ()  # of kubectl; empty if no command can make the edit
    patch: Patch | None = None  # the same edit as a strategic merge patch, without the object's identity
    patched: tuple[Ref, ...] = ()  # the objects that the patch is for, if they are not just the edit's target
    brief: str = ""  # a shorter summary for a table, as `OBJECT: what to do`


class BlockedNode(Value):
    """A node and one finding that holds it back."""

    engine: Engine
    state: NodeState
    finding: Finding
    forecast: Forecast | None

    def finding_as(self, cls: type[_Lifted]) -> _Lifted:
        """Return the finding with its own type, for an edit that lifts no other."""
        assert isinstance(self.finding, cls)
        return self.finding


class Edit(Value):
    """One change to one object. It holds only the difference, so it can be applied on top of any other edit."""

    # The `kind` in the JSON. Base classes have none.
    kind: ClassVar[str]
    # The findings for which `for_blocker` is asked.
    lifts: ClassVar[tuple[type[Finding], ...]] = ()
    # Whether it can change which nodes churn keeps from being consolidated.
    affects_churn: ClassVar[bool] = False
    # Whether `why` also counts the other nodes that it frees.
    frees_other_nodes: ClassVar[bool] = False

    @classmethod
    def for_blocker(cls, blocked: BlockedNode) -> Self | None:
        """Return the edit that lifts the finding, or None if no edit of this class would."""
        raise NotImplementedError

    @property
    def target(self) -> Ref:
        """The object that is edited."""
        raise NotImplementedError

    @property
    def targets(self) -> tuple[Ref, ...]:
        """Every object that is edited."""
        return (self.target,)

    def apply(self, snapshot: Snapshot) -> Snapshot:
        """Return the cluster as it would be with the edit made."""
        raise NotImplementedError

    def describe(self, snapshot: Snapshot) -> Description:
        """Say how to make the edit in a cluster that does not have it yet."""
        raise NotImplementedError

    def stake(self, snapshot: Snapshot) -> Stake:
        return ""

    def reach(self, snapshot: Snapshot) -> Reach:
        return Reach()

    def target_in(self, snapshot: Snapshot) -> Ref:
        """Return the target under the name that it has in this cluster."""
        return self.target

    def reverter(self, snapshot: Snapshot) -> Reverter | None:
        """Return what would undo the edit if it were made with kubectl."""
        return None

    def sort_key(self, snapshot: Snapshot) -> tuple[str, Ref, str]:
        """Orders edits that are equally good, so that the same input gives the same output."""
        return self.kind, self.target, repr(self)


def applied(snapshot: Snapshot, *edits: Edit) -> Snapshot:
    for edit in edits:
        snapshot = edit.apply(snapshot)
    return snapshot
