"""The blockers of nodes that are not there yet or are on their way out."""

from math import inf

from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.nodes import NodeClaim
from kubectl_consolidate.cluster.pods import Pod
from kubectl_consolidate.cluster.rules import Rules
from kubectl_consolidate.cluster.state import NodeState, is_startup_taint
from kubectl_consolidate.disruption.pdbs import PdbAnalyzer
from kubectl_consolidate.disruption.protections import Protections
from kubectl_consolidate.findings.lifecycle import DrainHolder, NoNode, NotInitialized, UnmetCondition

# Karpenter gives up on a NodeClaim that has not registered by then, but waits for initialization for ever.
BOOT_SECONDS = 900
LAUNCH_SECONDS = 60


def is_booting(state: NodeState, now: float) -> bool:
    return state.claim is not None and not state.initialized and now - state.claim.created_at < BOOT_SECONDS


def launch_is_stuck(claim: NodeClaim, now: float) -> bool:
    """Return whether a NodeClaim without an instance has failed to launch, or should have launched by now."""
    unmet = unmet_condition(claim, "Launched")
    return (unmet is not None and unmet.failed) or now - claim.created_at >= LAUNCH_SECONDS


def unmet_condition(claim: NodeClaim, *names: str) -> UnmetCondition | None:
    for name in names:
        condition = claim.conditions.get(name)
        if condition and condition.status != "True":
            return UnmetCondition(condition=name, reason=condition.reason, message=condition.message)
    return None


def no_node(claim: NodeClaim, now: float) -> NoNode:
    overdue = now - claim.created_at >= BOOT_SECONDS if claim.provider_id else launch_is_stuck(claim, now)
    return NoNode(
        claim=Ref("NodeClaim", "", claim.name),
        lasting=overdue and claim.deleted_at is None,
        created_at=claim.created_at,
        launched=bool(claim.provider_id),
        unmet=unmet_condition(claim, "Launched"),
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
        unmet=unmet_condition(claim, "Registered", "Initialized"),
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
