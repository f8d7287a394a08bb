"""The blockers of nodes that are not there yet or are on their way out."""

from math import inf

from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.nodes import NodeClaim
from kubectl_consolidate.cluster.pods import Pod
from kubectl_consolidate.cluster.rules import Rules
from kubectl_consolidate.cluster.state import NodeState, is_startup_taint
from kubectl_consolidate.disruption.pdbs import PdbAnalyzer
from kubectl_consolidate.disruption.protections import Protections
from kubectl_consolidate.findings.lifecycle import Deleting, DrainHolder, NoNode, NotInitialized, UnmetCondition
from kubectl_consolidate.findings.outranking import ClusterNotSynced

# Karpenter gives up on a NodeClaim that has not registered by then, but waits for initialization for ever.
BOOT_SECONDS = 900
_LAUNCH_SECONDS = 60


def is_booting(state: NodeState, now: float) -> bool:
    return state.claim is not None and not state.initialized and now - state.claim.created_at < BOOT_SECONDS


def _unmet_condition(claim: NodeClaim, *names: str) -> UnmetCondition | None:
    for name in names:
        condition = claim.conditions.get(name)
        if condition and condition.status != "True":
            return UnmetCondition(condition=name, reason=condition.reason, message=condition.message)
    return None


def no_node(claim: NodeClaim, now: float) -> NoNode:
    return NoNode(
        claim=Ref("NodeClaim", "", claim.name),
        lasting=now - claim.created_at >= BOOT_SECONDS and claim.deleted_at is None,
        created_at=claim.created_at,
        launched=bool(claim.provider_id),
        unmet=_unmet_condition(claim, "Launched"),
    )


def not_synced(claim: NodeClaim, now: float, *, names_provider: bool) -> ClusterNotSynced:
    unmet = _unmet_condition(claim, "Launched")
    return ClusterNotSynced(
        claim=Ref("NodeClaim", "", claim.name),
        lasting=(unmet is not None and unmet.failed) or now - claim.created_at >= _LAUNCH_SECONDS,
        created_at=claim.created_at,
        unmet=unmet,
        provider=claim.node_class.provider[0] if names_provider else None,
    )


def not_initialized(state: NodeState, rules: Rules, now: float) -> NotInitialized:
    node, claim = state.node, state.claim
    assert node and claim
    return NotInitialized(
        node=state.ref,
        booting=is_booting(state, now),
        created_at=claim.created_at,
        registered=state.registered,
        ready=state.ready,
        taints=[str(taint) for taint in node.taints if is_startup_taint(taint, claim, rules)],
        resources=[name for name, amount in claim.requests.items() if amount and not node.allocatable.get(name)],
        unmet=_unmet_condition(claim, "Registered", "Initialized"),
    )


def drain_holder(pod: Pod, protections: Protections, analyzer: PdbAnalyzer, now: float) -> DrainHolder | None:
    """Describe how the pod holds up a drain, or return None if it does not."""
    if until := protections.protected_until(pod):
        return DrainHolder(pod=pod.ref, cause="do-not-disrupt", lasting=until == inf)
    if protections.conflicting_pdbs(pod):
        return DrainHolder(pod=pod.ref, cause="multiple-pdbs", lasting=True)
    for pdb in protections.exhausted_pdbs(pod):
        return DrainHolder(pod=pod.ref, cause="pdb", pdb=pdb.ref, lasting=analyzer.diagnose(pdb).clears == "never")
    if pod.deleted_at is not None and not pod.terminal and now < pod.deleted_at:
        return DrainHolder(pod=pod.ref, cause="terminating", ends_at=pod.deleted_at, lasting=False)
    return None


def deleting(state: NodeState, protections: Protections, analyzer: PdbAnalyzer, now: float) -> Deleting:
    claim = state.claim
    draining = state.deleted_at is not None
    holders = [how for pod in state.pods if draining and (how := drain_holder(pod, protections, analyzer, now))]
    grace = claim.termination_grace if claim else None
    reason = claim.conditions.get("DisruptionReason") if claim else None
    expired = claim and claim.expire_after and (state.deleted_at or 0) >= claim.created_at + claim.expire_after
    return Deleting(
        node=state.ref,
        stage="terminating" if state.instance_terminating else "draining" if draining else "awaiting-replacement",
        started_at=state.deleted_at or (reason.since if reason else None),
        disruption_reason=(reason.message or reason.reason) if reason else "Expired" if expired else None,
        pods_left=sum(pod.reschedulable for pod in state.pods),
        holders=sorted(holders, key=lambda holder: not holder.lasting),
        deadline_at=state.deleted_at + grace if state.deleted_at is not None and grace is not None else None,
    )
