"""The edits that lift each finding."""

from collections.abc import Iterator

from kubectl_consolidate.cluster.managers import runs_alone
from kubectl_consolidate.cluster.meta import Ref, Selector
from kubectl_consolidate.cluster.nodes import NodePool
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.state import NodeState
from kubectl_consolidate.cluster.workloads import Workload
from kubectl_consolidate.disruption import budgets
from kubectl_consolidate.disruption.engine import Engine
from kubectl_consolidate.disruption.protections import scaled
from kubectl_consolidate.edits.base import Edit
from kubectl_consolidate.edits.controller import RestartController
from kubectl_consolidate.edits.nodes import DeleteNodeClaim, RemoveNodeDoNotDisrupt
from kubectl_consolidate.edits.pdbs import (
    AllowUnhealthyEvictions,
    DeletePdbs,
    LowerMinAvailable,
    NarrowPdb,
    SetMaxUnavailable,
)
from kubectl_consolidate.edits.pools import MODEST_TIMER, RaiseBudgets, RaiseLimits, SetConsolidateAfter, SetPolicy
from kubectl_consolidate.edits.quotas import RaiseQuota
from kubectl_consolidate.edits.workloads import AddReplica, RemovePodDoNotDisrupt, RunElsewhere
from kubectl_consolidate.findings.base import Finding
from kubectl_consolidate.findings.informing import MarkFlaps
from kubectl_consolidate.findings.lifecycle import NoNode, NotInitialized
from kubectl_consolidate.findings.node_blockers import MultiplePDBs, NodeDoNotDisrupt, PDBBlocks, PodDoNotDisrupt
from kubectl_consolidate.findings.outranking import LaunchRefused, NodeUnhealthy, StaticPoolAtLimit
from kubectl_consolidate.findings.pool_blockers import (
    BudgetExhausted,
    ConsolidateAfter,
    ConsolidationDisabled,
    PolicyWhenEmpty,
)
from kubectl_consolidate.findings.stalls import ClusterNotSynced, UnlaunchedClaim, UnsyncedByMetrics
from kubectl_consolidate.history.resets.forecast import Forecast
from kubectl_consolidate.scheduling.quotas import missing_replicas
from kubectl_consolidate.value import replace

_OPPOSITE = {"In": "NotIn", "NotIn": "In", "Exists": "DoesNotExist", "DoesNotExist": "Exists"}


def edits_that_lift(engine: Engine, state: NodeState, finding: Finding, forecast: Forecast | None) -> Iterator[Edit]:
    """Yield alternatives, the one to try first leading. There are none if only waiting helps, or nothing does."""
    match finding:
        case PDBBlocks():
            yield from _for_pdb(finding, engine.snapshot)
        case MultiplePDBs():
            yield _for_overlap(finding, engine.snapshot)
        case PodDoNotDisrupt():
            yield RemovePodDoNotDisrupt(finding.workload)
        case NodeDoNotDisrupt():
            yield RemoveNodeDoNotDisrupt(state.ref)
        case PolicyWhenEmpty():
            yield SetPolicy(state.pool_name)
        case ConsolidateAfter() | MarkFlaps():
            yield from against_churn(state.pool_name, forecast)
        case ConsolidationDisabled():
            # The forecast is that of the modest timer.
            yield next(against_churn(state.pool_name, forecast), SetConsolidateAfter(state.pool_name, MODEST_TIMER))
        case BudgetExhausted() if not (finding.error or finding.dead_nodes):
            yield _for_budget(finding, engine, engine.snapshot.pools[state.pool_name])
        case BudgetExhausted(dead_nodes=[dead]):
            # Several dead nodes may have a common cause, which deleting one does not mend.
            if claim := engine.states[dead.name].claim:
                yield DeleteNodeClaim(claim.name, is_dead=True)
        case NodeUnhealthy(is_best_deleted=True) if state.claim:
            yield DeleteNodeClaim(state.claim.name, is_dead=True)
        case NoNode(clears="never") | NotInitialized(clears="never") if state.claim and not state.deleting:
            yield DeleteNodeClaim(state.claim.name, sum(pod.reschedulable for pod in state.pods))
        case ClusterNotSynced(clears="never", cause=UnlaunchedClaim() as unlaunched) if not unlaunched.deleting:
            yield DeleteNodeClaim(unlaunched.claim.name)
        case ClusterNotSynced(cause=UnsyncedByMetrics()) if finding.lasting:
            yield RestartController()
        case StaticPoolAtLimit():
            yield RaiseLimits(finding.pool.name, (("nodes", finding.needs),))
        case LaunchRefused(over=over):
            yield RaiseLimits.to_at_least(over.node_pool.name, {each.resource: each.used for each in over.limits})


def against_churn(pool: str, forecast: Forecast | None) -> Iterator[Edit]:
    """Yield a timer that runs out between resets, and a move of their worst cause, if today's timer never runs out."""
    if forecast and forecast.starves:
        yield SetConsolidateAfter(pool, forecast.workable_timer or 0.0)
        yield from map(RunElsewhere, forecast.culprits[:1])


def _for_budget(finding: BudgetExhausted, engine: Engine, pool: NodePool) -> Edit:
    edit = RaiseBudgets.to_make_room(engine, pool, finding.reason)
    scheduled = [position for position in edit.positions if pool.budgets[position].schedule]
    lasting = tuple(position for position in edit.positions if position not in scheduled)
    ends = budgets.next_opening([pool.budgets[position] for position in scheduled], engine.now) is not None
    # A freeze that ends by itself is left alone, where another budget must be raised anyway.
    return replace(edit, positions=lasting) if lasting and ends and not finding.opens else edit


def _for_pdb(finding: PDBBlocks, snapshot: Snapshot) -> Iterator[Edit]:
    diagnosis, refused = finding.diagnosis, finding.diagnosis.refused_replica
    if refused and (room := RaiseQuota.to_admit(missing_replicas(refused.workload, snapshot), refused.workload)):
        yield room
    if workload := _one_replica_short(finding, snapshot):
        yield AddReplica(workload, diagnosis.required_pods + 1, finding.pdb)
    unready = {each.pod for each in diagnosis.unhealthy_pods if each.ready == "False"}
    # AlwaysAllow lets only the unready pods go, so it frees no node that also runs a ready one.
    if finding.clears != "by-waiting" and unready.issuperset(finding.pods):
        yield AllowUnhealthyEvictions(finding.pdb)
    # A PDB that failing pods hold at 0 is doing its job: they are to be repaired first.
    if refused or diagnosis.unhealthy_pods or diagnosis.ready_pods <= 0 or diagnosis.clears == "by-waiting":
        return
    if not diagnosis.suits_max_unavailable:
        yield LowerMinAvailable(finding.pdb, diagnosis.running_pods - 1, tuple(diagnosis.workloads))
    elif diagnosis.cause != "status-says-none" or diagnosis.max_unavailable is None:
        yield SetMaxUnavailable(finding.pdb, 1, tuple(diagnosis.workloads))


def _one_replica_short(finding: PDBBlocks, snapshot: Snapshot) -> Ref | None:
    """Return the PDB's workload, if it is a healthy Deployment with just the replicas demanded, and may have more."""
    diagnosis = finding.diagnosis
    if diagnosis.cause != "no-spare-replica" or diagnosis.min_available is None or len(diagnosis.workloads) != 1:
        return None
    workload = snapshot.workloads.get(diagnosis.workloads[0])
    if workload is None or workload.ref.kind != "Deployment":
        return None
    if not workload.replicas == diagnosis.required_pods == diagnosis.healthy_pods:
        return None
    # A percentage grows with the replicas: 50% leaves one of two spare, and 80% does not.
    if scaled(diagnosis.min_available, diagnosis.required_pods + 1) > diagnosis.required_pods:
        return None
    return None if rules_out_another_replica(workload, snapshot) else workload.ref


def rules_out_another_replica(workload: Workload, snapshot: Snapshot) -> bool:
    """Return whether something shows that one more would do harm. That nothing does is no proof that it is safe."""
    pods = snapshot.running_pods(workload.ref)
    if any(pod.has_own_volume for pod in pods):
        return True
    if workload.replicas != 1:
        return False
    autoscaler = snapshot.autoscalers_by_workload.get(workload.ref)
    images = (each.image for pod in pods for each in pod.shape.containers if each.role == "main")
    return (
        workload.strategy.type == "Recreate"
        or scaled(workload.strategy.max_surge, 1) == 0
        or (autoscaler is not None and autoscaler.max_replicas == 1)
        or any(map(runs_alone, images))
    )


def _for_overlap(finding: MultiplePDBs, snapshot: Snapshot) -> Edit:
    """Keep one of the PDBs. Narrow the other if one label sets their pods apart, or else delete the others."""
    pdbs = [snapshot.pdbs_by_ref[ref] for ref in finding.pdbs]
    nearby = (pod.labels for pod in snapshot.pods_by_namespace.get(pdbs[0].ref.namespace, ()) if pod.active)
    selected = [labels for labels in nearby if any(pdb.selects(labels) for pdb in pdbs)]
    # The one to keep is the workload's own, which selects the fewest pods, or else one that allows evictions.
    own, *others = sorted(pdbs, key=lambda pdb: (sum(map(pdb.selects, selected)), pdb.allowed <= 0))
    if len(others) == 1 and own.selector is not None and not all(map(own.selects, selected)):
        for expression in own.selector.expressions:
            exclusion = expression._replace(operator=_OPPOSITE[expression.operator])
            stays = Selector((exclusion,)).matches
            if all(stays(labels) != own.selects(labels) for labels in selected):
                return NarrowPdb(others[0].ref, exclusion, own.ref)
    return DeletePdbs(tuple(sorted(pdb.ref for pdb in others)))
