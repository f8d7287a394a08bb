"""What only two moments of one cluster can tell: why the cost differs, and which of the old fixes were made."""

from collections import Counter, defaultdict
from collections.abc import Collection
from typing import Literal, get_args

from kubectl_consolidate.advice.picks import SearchRequest
from kubectl_consolidate.advice.risk import RiskLevel
from kubectl_consolidate.analysis.diff.side import Side
from kubectl_consolidate.analysis.plan.command import PlanRequest, analyze_plan
from kubectl_consolidate.analysis.scenario import Scenario
from kubectl_consolidate.catalog.money import Money, known_sum
from kubectl_consolidate.cluster.json_fields import Hidden
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.owners import workload_of
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.disruption.engine import Engine
from kubectl_consolidate.edits.base import Edit
from kubectl_consolidate.edits.manifests import objects_of
from kubectl_consolidate.edits.nodes import DeleteNodeClaim
from kubectl_consolidate.edits.pdbs import DeletePdbs
from kubectl_consolidate.edits.quotas import RaiseQuota
from kubectl_consolidate.edits.reconcile.templates import template_changed
from kubectl_consolidate.edits.workloads import AddReplica
from kubectl_consolidate.errors import ConsolidateError
from kubectl_consolidate.progress import Progress
from kubectl_consolidate.scheduling.resources import admitted_requests
from kubectl_consolidate.text.phrases import listed
from kubectl_consolidate.value import Value, replace

# A core costs about as much as this much memory, in AWS's list prices.
_BYTES_PER_CORE = 9 * 2**30
# In the order in which the changes of one fix decide its status.
Status = Literal["open", "gone", "otherwise", "made"]


def check_comparable(before: Side, after: Side) -> None:
    """Refuse a pair of which only one shows some objects, since those would seem to have come or gone."""
    old, new = before.snapshot, after.snapshot
    if not (old.nodes or old.claims):
        raise ConsolidateError("OLD holds no node, so it is no cluster. For a manifest, use --what-if manifest=PATH")
    # Each redaction draws its own aliases.
    if (old.redacted or new.redacted) and old.pools.keys() != new.pools.keys():
        raise ConsolidateError("redaction changed the names, so the two cannot be matched; save them without --redact")
    for name, side, other in (("older", before, after), ("newer", after, before)):
        lacking = side.partial_kinds | (set(side.kinds_not_seen) - other.snapshot.unreadable.keys())
        if lacking:
            kinds = listed(sorted(lacking))
            raise ConsolidateError(f"the two cannot be compared: not all {kinds} objects of the {name} were read")


class WorkloadChange(Value):
    workload: Ref
    change: Money


class CostSplit(Value):
    """The parts of a change in cost, which add up to it. Each is positive if it raised the cost."""

    workloads: Money
    prices: Money
    packing: Money
    commitments: Hidden[Money]  # what they make of the other parts, which are at list price
    by_workload: list[WorkloadChange]  # the largest change first


def split_cost(old: Side, new: Side) -> CostSplit:
    old_prices = {each.state.name: each.price for each in old.plan.before}
    today = Engine(replace(old.snapshot, overlays=new.snapshot.overlays), new.engine.pricing)
    repriced = {name: price and (today.price_of(today.states[name]) or price) for name, price in old_prices.items()}
    old_sizes, new_sizes = _requested(old), _requested(new)
    new_prices = {each.state.name: each.price for each in new.plan.before}
    pools = _pool_totals(new, new_prices, new_sizes) | _pool_totals(old, repriced, old_sizes)
    changes = []
    for workload in sorted(old_sizes.keys() | new_sizes.keys()):
        then, now = old_sizes[workload], new_sizes[workload]
        # It is valued in the NodePools where it ran before, so that a move to another counts as packing.
        homes, growth = then or now, now.total() - then.total()
        shares = []
        for pool, size in homes.items():
            price, requested = pools[pool]
            shares.append(price.times(growth * size / homes.total() / requested))
        if growth:
            changes.append(WorkloadChange(workload, known_sum(shares)))
    workloads = known_sum(each.change for each in changes)
    at_new_prices = known_sum(repriced.values())
    change = new.plan.price.minus(old.plan.price)
    return CostSplit(
        workloads=workloads,
        prices=at_new_prices.minus(old.plan.price.at_list_price),
        packing=new.plan.price.at_list_price.minus(at_new_prices).minus(workloads),
        commitments=change.minus(change.at_list_price),
        by_workload=sorted(changes, key=lambda each: -abs(each.change.total)),
    )


def _requested(side: Side) -> defaultdict[Ref, Counter[str]]:
    """Return what each workload requests in each NodePool, in millicores, with memory counted at its worth."""
    sizes: defaultdict[Ref, Counter[str]] = defaultdict(Counter)
    for each in side.plan.before:
        for pod in each.state.pods:
            if pod.reschedulable:
                requests = admitted_requests(pod.shape)
                if size := requests.get("cpu", 0) + requests.get("memory", 0) * 1000 // _BYTES_PER_CORE:
                    sizes[workload_of(pod, side.snapshot.workloads)][each.state.pool_name] += size
    return sizes


def _pool_totals(
    side: Side, prices: dict[str, Money | None], sizes: dict[Ref, Counter[str]]
) -> dict[str, tuple[Money, int]]:
    """Return what each NodePool costs, and how much is requested in it."""
    requested = sum(sizes.values(), Counter[str]())
    return {
        pool: (known_sum(prices.get(state.name) for state in side.engine.nodes_of(pool)), size)
        for pool, size in requested.items()
    }


class OldFix(Value):
    """A fix that `plan` gave for the old cluster, and what became of it."""

    changes: tuple[Edit, ...]
    savings: Money  # that the old plan promised
    status: Status  # "otherwise" if another change lifted its blocker, and "gone" if its object is
    in_sequence: bool  # if not, the saving is that of the fix alone


def old_fixes(old: Side, new: Side, freed: Collection[Ref | None], progress: Progress) -> list[OldFix]:
    """Return the old plan's sequence, and then its other fixes that were made. `freed` names what no longer blocks."""
    asked, wanted = old.request, SearchRequest(RiskLevel.AVAILABILITY, prices_alone=True)
    request = PlanRequest(horizon=asked.horizon, trials=asked.trials, trial_map=asked.trial_map, search=wanted)
    search = analyze_plan(Scenario(old.snapshot, old.pricing), request, progress).report.search
    if search is None:
        return []
    missing = _objects_in(old.snapshot) - _objects_in(new.snapshot)

    def status_of(changes: tuple[Edit, ...]) -> Status:
        statuses = (_status(change, old.snapshot, new.snapshot, missing, freed) for change in changes)
        return min(statuses, key=get_args(Status).index)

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
    """Return whether the edit changes anything. If not, it has been made."""
    edited = edit.apply(snapshot)
    for ref in edit.targets:
        was, will_be = snapshot.workloads.get(ref), edited.workloads.get(ref)
        if will_be and (was is None or was.replicas != will_be.replicas or template_changed(was, will_be)):
            return True
    parts = ("pools", "pdbs", "settings", "nodes", "claims", "pods", "quotas", "churn_ignored")
    return any(getattr(edited, part) != getattr(snapshot, part) for part in parts)
