"""What every edit can do."""

from typing import ClassVar, Literal

from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.edits.commands import Description, field_patch, patch_command
from kubectl_consolidate.edits.reverters import Reverter, reverter_of
from kubectl_consolidate.value import Value, astuple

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
    deleted_pdbs: tuple[Ref, ...] = ()


class Edit(Value):
    """One change to one object. It holds only the difference, so it can be applied on top of any other edit."""

    # The `kind` in the JSON. Base classes have none.
    kind: ClassVar[str]
    # Its stake, unless that depends on the cluster.
    stakes: ClassVar[Stake] = ""
    # Whether it lifts a blocker.
    unblocks: ClassVar[bool] = False
    # Whether it can change which nodes churn keeps from being consolidated.
    affects_churn: ClassVar[bool] = False

    @property
    def target(self) -> Ref:
        """The object that is edited. Most edits have it as their first field."""
        first: Ref = astuple(self)[0]
        return first

    @property
    def targets(self) -> tuple[Ref, ...]:
        """Every object that is edited."""
        return (self.target,)

    @property
    def sort_key(self) -> tuple[str, Ref, str]:
        """The order of edits that are equally good, so that the same input gives the same output."""
        return self.kind, self.target, repr(self)

    def apply(self, snapshot: Snapshot) -> Snapshot:
        """Return the cluster as it would be with the edit made."""
        raise NotImplementedError

    def describe(self, snapshot: Snapshot) -> Description:
        """Say how to make the edit in a cluster that does not have it yet."""
        raise NotImplementedError

    def stake(self, snapshot: Snapshot) -> Stake:
        return self.stakes

    def reach(self, snapshot: Snapshot) -> Reach:
        return Reach()

    def target_in(self, snapshot: Snapshot) -> Ref:
        """Return the target under the name that it has in this cluster."""
        return self.target

    def reverter(self, snapshot: Snapshot) -> Reverter | None:
        """Return what would undo the edit if it were made with kubectl."""
        return reverter_of(self.target_in(snapshot), snapshot)

    def _setting(self, field: str, value: object, summary: str, caution: str, brief: str = "") -> Description:
        """Describe a merge patch that sets one field of the target."""
        patch = field_patch(field, value)
        return Description(summary, field, caution, patch_command(self.target, patch), patch, brief=brief)


def applied(snapshot: Snapshot, *edits: Edit) -> Snapshot:
    for edit in edits:
        snapshot = edit.apply(snapshot)
    return snapshot
