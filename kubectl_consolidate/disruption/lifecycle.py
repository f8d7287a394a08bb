"""The blockers of nodes that are not there yet or are on their way out."""

from math import inf
from typing import Any

from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.nodes import NodeClaim
from kubectl_consolidate.cluster.pods import Pod
from kubectl_consolidate.cluster.rules import Rules
from kubectl_consolidate.cluster.state import NodeState, is_startup_taint
from kubectl_consolidate.disruption.findings import Finding, waiting_if
from kubectl_consolidate.disruption.pdbs import PdbAnalyzer
from kubectl_consolidate.disruption.protections import Protections

# Karpenter gives up on a NodeClaim that has not registered by then, but waits for initialization for ever.
BOOT_SECONDS = 900
_LAUNCH_SECONDS = 60


def is_booting(state: NodeState, now: float) -> bool:
    return state.claim is not None and not state.initialized and now - state.claim.created_at < BOOT_SECONDS


def _unmet_condition(claim: NodeClaim, *names: str) -> dict[str, Any]:
    for name in names:
        condition = claim.conditions.get(name)
        if condition and condition.status != "True":
            return {"condition": name, "reason": condition.reason or None, "message": condition.message or None}
    return {}


def no_node(claim: NodeClaim, now: float) -> Finding:
    details = {"createdAt": claim.created_at, "launched": bool(claim.provider_id)}
    clears = waiting_if(now - claim.created_at < BOOT_SECONDS or claim.deleted_at is not None)
    return Finding("NoNode", (Ref("NodeClaim", "", claim.name),), clears, details | _unmet_condition(claim, "Launched"))


def not_synced(claim: NodeClaim, now: float, *, names_provider: bool) -> Finding:
    details = {"createdAt": claim.created_at, **_unmet_condition(claim, "Launched")}
    if names_provider:
        details["provider"] = claim.node_class.provider[0]
    failed = details.get("reason") not in (None, "AwaitingReconciliation")
    clears = waiting_if(not failed and now - claim.created_at < _LAUNCH_SECONDS)
    return Finding("ClusterNotSynced", (Ref("NodeClaim", "", claim.name),), clears, details)


def not_initialized(state: NodeState, rules: Rules, now: float) -> Finding:
    node, claim = state.node, state.claim
    assert node and claim
    details = {
        "createdAt": claim.created_at,
        "registered": state.registered,
        "ready": state.ready,
        "taints": [str(taint) for taint in node.taints if is_startup_taint(taint, claim, rules)],
        "resources": [name for name, amount in claim.requests.items() if amount and not node.allocatable.get(name)],
        **_unmet_condition(claim, "Registered", "Initialized"),
    }
    return Finding("NotInitialized", (state.ref,), waiting_if(is_booting(state, now)), details)


def drain_holder(pod: Pod, protections: Protections, analyzer: PdbAnalyzer, now: float) -> dict[str, Any] | None:
    """Describe how the pod holds up a drain, or return None if it does not."""
    if until := protections.protected_until(pod):
        return {"pod": pod.key, "cause": "do-not-disrupt", "lasting": until == inf}
    if protections.conflicting_pdbs(pod):
        return {"pod": pod.key, "cause": "multiple-pdbs", "lasting": True}
    for pdb in protections.exhausted_pdbs(pod):
        return {
            "pod": pod.key,
            "cause": "pdb",
            "pdb": pdb.ref.path,
            "lasting": analyzer.diagnose(pdb).clears == "never",
        }
    if pod.deleted_at is not None and not pod.terminal and now < pod.deleted_at:
        return {"pod": pod.key, "cause": "terminating", "endsAt": pod.deleted_at, "lasting": False}
    return None


def deleting(state: NodeState, protections: Protections, analyzer: PdbAnalyzer, now: float) -> Finding:
    claim = state.claim
    draining = state.deleted_at is not None
    holding = [(pod, how) for pod in state.pods if draining and (how := drain_holder(pod, protections, analyzer, now))]
    holding.sort(key=lambda entry: not entry[1]["lasting"])
    grace = claim.termination_grace if claim else None
    deadline = state.deleted_at + grace if state.deleted_at is not None and grace is not None else None
    reason = claim.conditions.get("DisruptionReason") if claim else None
    expired = claim and claim.expire_after and (state.deleted_at or 0) >= claim.created_at + claim.expire_after
    details = {
        "stage": "terminating" if state.instance_terminating else "draining" if draining else "awaiting-replacement",
        "startedAt": state.deleted_at or (reason.since if reason else None),
        "disruptionReason": (reason.message or reason.reason) if reason else "Expired" if expired else None,
        "podsLeft": sum(pod.reschedulable for pod in state.pods),
        "holders": [how for _, how in holding],
        "deadlineAt": deadline,
    }
    stuck = deadline is None and any(how["lasting"] for _, how in holding)
    return Finding("Deleting", (state.ref, *(pod.ref for pod, _ in holding)), waiting_if(not stuck), details)
