"""Which of the fixes that `plan` gave for the old cluster the new one has."""

from collections.abc import Collection
from typing import Literal

from kubectl_consolidate.advice.picks import SearchRequest
from kubectl_consolidate.advice.risk import RiskLevel
from kubectl_consolidate.analysis.diff.side import Side
from kubectl_consolidate.analysis.plan.command import PlanRequest, analyze_plan
from kubectl_consolidate.analysis.scenario import Scenario
from kubectl_consolidate.catalog.money import Money
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.edits.base import Edit
from kubectl_consolidate.edits.manifests import objects_of
from kubectl_consolidate.edits.nodes import DeleteNodeClaim
from kubectl_consolidate.edits.pdbs import DeletePdbs
from kubectl_consolidate.edits.quotas import RaiseQuota
from kubectl_consolidate.edits.reconcile.templates import template_changed
from kubectl_consolidate.edits.workloads import AddReplica
from kubectl_consolidate.progress import Progress
from kubectl_consolidate.value import Value, replace

# In the order in which the changes of one fix decide its status.
Status = Literal["open", "gone", "otherwise", "made"]
STATUSES: tuple[Status, ...] = ("open", "gone", "otherwise", "made")


class OldFix(Value):
    changes: tuple[Edit, ...]
    savings: Money  # that the old plan promised
    status: Status  # "otherwise" if another change lifted its blocker, and "gone" if its object is
    in_sequence: bool  # if not, the saving is that of the fix alone


def old_fixes(
    old: Side, new: Side, freed: Collection[Ref | None], request: PlanRequest, progress: Progress
) -> list[OldFix]:
    """Return the old plan's sequence, and then its other fixes that were made. `freed` names what no longer blocks."""
    request = replace(request, search=SearchRequest(RiskLevel.AVAILABILITY, prices_alone=True))
    search = analyze_plan(Scenario(old.snapshot, old.engine.pricing), request, progress).report.search
    if search is None:
        return []
    missing = _objects_in(old.snapshot) - _objects_in(new.snapshot)

    def status_of(changes: tuple[Edit, ...]) -> Status:
        statuses = (_status(change, old.snapshot, new.snapshot, missing, freed) for change in changes)
        return min(statuses, key=STATUSES.index)

    fixes = [OldFix(each.changes, each.savings.median, status_of(each.changes), True) for each in search.sequence]
    told = {change for each in search.sequence for change in each.changes}
    for fix in search.fixes:
        if told.isdisjoint(fix.changes) and status_of(fix.changes) == "made":
            fixes.append(OldFix(fix.changes, fix.savings.median, "made", False))
            told.update(fix.changes)
    # A fix that was made in place of another stands for both, so that their saving is not told twice.
    made = {_subject(change) for fix in fixes if fix.status == "made" for change in fix.changes}
    return [fix for fix in fixes if fix.status != "otherwise" or not made.issuperset(map(_subject, fix.changes))]


def _objects_in(snapshot: Snapshot) -> set[Ref]:
    nodes = (Ref("Node", "", node.name) for node in snapshot.nodes)
    claims = (Ref("NodeClaim", "", claim.name) for claim in snapshot.claims)
    return {*objects_of(snapshot), *snapshot.pods_by_workload, *nodes, *claims}


def _status(edit: Edit, old: Snapshot, new: Snapshot, missing: set[Ref], freed: Collection[Ref | None]) -> Status:
    if isinstance(edit, RaiseQuota) and edit.then:
        # The quota is only a means, and may have been raised by any amount.
        return _status(edit.then, old, new, missing, freed)
    if missing.issuperset(edit.targets):
        return "made" if isinstance(edit, DeletePdbs | DeleteNodeClaim) else "gone"
    if not _changes(edit, new) and _changes(edit, old):
        return "made"
    return "otherwise" if _subject(edit) in freed else "open"


def _subject(edit: Edit) -> Ref:
    """Return the object whose blocker the edit lifts."""
    if isinstance(edit, RaiseQuota) and edit.then:
        return _subject(edit.then)
    return edit.pdb if isinstance(edit, AddReplica) else edit.target


def _changes(edit: Edit, snapshot: Snapshot) -> bool:
    """An edit has been made if making it again changes nothing."""
    edited = edit.apply(snapshot)
    for ref in edit.targets:
        was, will_be = snapshot.workloads.get(ref), edited.workloads.get(ref)
        if will_be and (was is None or was.replicas != will_be.replicas or template_changed(was, will_be)):
            return True
    parts = ("pools", "pdbs", "settings", "nodes", "claims", "pods", "quotas", "churn_ignored")
    return any(getattr(edited, part) != getattr(snapshot, part) for part in parts)
