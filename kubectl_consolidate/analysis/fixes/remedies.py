"""The change that lifts each blocker."""

from collections.abc import Mapping
from dataclasses import replace

from kubectl_consolidate.churn.forecast import Forecast
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.nodes import NodePool
from kubectl_consolidate.cluster.state import NodeState
from kubectl_consolidate.disruption import budgets
from kubectl_consolidate.disruption.engine import Engine
from kubectl_consolidate.disruption.findings import Finding
from kubectl_consolidate.edits.changes import Change

# What to suggest in place of `Never`: long enough to ride out a rollout.
_MODEST_TIMER = 300.0


def remedies(engine: Engine, state: NodeState, finding: Finding, forecast: Forecast | None) -> list[Change]:
    """Alternatives, the one to try first leading. None where waiting is the remedy, or no edit is."""
    code, details = finding.code, finding.details
    if code in ("ConsolidateAfter", "MarkFlaps"):
        return timer_remedies(finding.objects[0], forecast)
    if code in ("NoNode", "NotInitialized") and state.claim:
        stuck = finding.clears == "never" and not state.deleting
        return [Change("claim-delete", Ref("NodeClaim", "", state.claim.name))] if stuck else []
    if code == "ClusterNotSynced":
        return [Change("claim-delete", finding.objects[0])] if finding.clears == "never" else []
    if code == "LaunchRefused":
        return [higher_limits(finding.objects[0], {each["resource"]: each["used"] for each in details["limits"]})]
    if code == "NodeDoNotDisrupt":
        return [Change("node-annotation", state.ref)]
    if code == "PodDoNotDisrupt":
        return [Change("pod-annotation", details["workload"])]
    if code == "MultiplePDBs":
        return [_keep_one_pdb(engine, finding)]
    if code == "PDBBlocks":
        return _another_replica(engine, finding) + _pdb_remedies(finding)
    if code == "ConsolidationDisabled":
        return [Change("timer", finding.objects[0], _MODEST_TIMER)]
    if code == "PolicyWhenEmpty":
        return [Change("policy", finding.objects[0], "WhenEmptyOrUnderutilized")]
    if code == "BudgetExhausted" and not details["error"]:
        pool = engine.snapshot.pools[state.pool_name]
        return [roomier_budgets(engine, pool, details["reason"])]
    return []


def timer_remedies(pool: Ref, forecast: Forecast | None) -> list[Change]:
    if forecast is None or not forecast.starves:
        return []
    return [
        Change("timer", pool, forecast.workable_timer or 0.0),
        *(Change("churn", ref) for ref in forecast.culprits[:1]),
    ]


def higher_limits(pool: Ref, wanted: Mapping[str, int]) -> Change:
    """Memory goes up to a whole Gi."""
    rounded = ((name, amount + -amount % 2**30 if name == "memory" else amount) for name, amount in wanted.items())
    return Change("limit", pool, tuple(rounded))


def _keep_one_pdb(engine: Engine, finding: Finding) -> Change:
    """Keep one that allows an eviction, and of those the one that covers most pods."""
    pdbs = [pdb for pdb in engine.snapshot.pdbs if pdb.ref in finding.objects]
    kept = max(pdbs, key=lambda pdb: (pdb.allowed > 0, pdb.expected))
    others = tuple(pdb.ref for pdb in pdbs if pdb is not kept)
    return Change("pdb-delete", others[0], others)


def _another_replica(engine: Engine, finding: Finding) -> list[Change]:
    """For a stateless workload that runs exactly as many replicas as its PDB demands."""
    details = finding.details
    if details["cause"] != "no-spare-replica" or not (details["minAvailable"] or "").isdigit():
        return []
    workload = engine.snapshot.workloads.get(details["workloads"][0]) if len(details["workloads"]) == 1 else None
    if workload is None or workload.ref.kind != "Deployment" or workload.replicas != details["requiredPods"]:
        return []
    if details["healthyPods"] != workload.replicas:
        return []
    return [Change("scale", workload.ref, (details["requiredPods"] + 1, finding.objects[0]))]


def _pdb_remedies(finding: Finding) -> list[Change]:
    pdb, *pods = finding.objects
    details = finding.details
    if finding.clears == "by-waiting":
        return []
    # The PDB's status can lag behind its pods, either way.
    available = min(details["healthyPods"], details["readyPods"])
    one_more = Change("pdb-max-unavailable", pdb, max(details["expectedPods"] - available, 0) + 1)
    unhealthy = {entry["pod"] for entry in details.get("unhealthyPods", ()) if entry["ready"] == "False"}
    # AlwaysAllow lets only the unready pods go, so it frees no node that also runs a ready one.
    return [Change("pdb-always-allow", pdb), one_more] if all(pod.path in unhealthy for pod in pods) else [one_more]


def roomier_budgets(engine: Engine, pool: NodePool, reason: budgets.Reason, *, nodes: int = 1) -> Change:
    """Raise just the budgets that are in the way now, by just enough for that many nodes at once."""
    allowance = engine.allowance(pool.name, reason)
    wanted = len(allowance.consumers) + nodes
    binding = budgets.binding(pool, reason, allowance.total, wanted - 1)
    raised = (
        replace(budget, nodes=str(wanted)) if budget in binding and budgets.is_active(budget, engine.now) else budget
        for budget in pool.budgets
    )
    return Change("budgets", pool.ref, tuple(raised))
