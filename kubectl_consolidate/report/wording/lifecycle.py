"""Words for nodes that are not there yet, on their way out, gone, or not Karpenter's."""

from collections.abc import Mapping
from typing import Any

from kubectl_consolidate.disruption.findings import Finding
from kubectl_consolidate.findings.phrases import listed
from kubectl_consolidate.findings.units import plural
from kubectl_consolidate.report.context import Context
from kubectl_consolidate.report.wording.base import Worder, Wording

_CAUSES = {
    "Empty": "because it was empty",
    "Underutilized": "by consolidation",
    "Drifted": "for drift, not consolidation",
    "Expired": "because it expired, not by consolidation",
}


def condition_sentence(details: Mapping[str, Any]) -> str:
    said = details.get("message") or details.get("reason")
    telling = details.get("reason") != "AwaitingReconciliation" and said != details.get("condition")
    return f"Karpenter says: {said.rstrip('.')}." if said and telling else ""


def _no_node(finding: Finding, context: Context) -> Wording:
    details = finding.details
    stage = (
        "Its instance has launched but not joined the cluster." if details["launched"] else "No instance has launched."
    )
    return Wording(
        f"NodeClaim {finding.objects[0].name} has no Node after {context.since(details['createdAt'])}",
        [stage, condition_sentence(details)],
        "wait; Karpenter deletes a NodeClaim that has not registered after 15m",
    )


def _not_initialized(finding: Finding, context: Context) -> Wording:
    details = finding.details
    waits = [
        *([] if details["registered"] else ["the Node to be registered"]),
        *([] if details["ready"] else ["the Node to be Ready"]),
        *(f"taint {taint} to be removed" for taint in details["taints"]),
        *(f"resource {name} to be registered" for name in details["resources"]),
    ]
    age = context.since(details["createdAt"])
    starting = finding.clears == "by-waiting"
    return Wording(
        f"Still starting: created {age} ago" if starting else f"Never initialized, after {age}",
        [
            f"It waits for {listed(waits, 5)}." if waits else condition_sentence(details),
            "" if starting else "Karpenter waits for ever, and keeps the node even if it is empty.",
        ],
        "wait",
    )


def _holder(holder: Mapping[str, Any], context: Context) -> str:
    if holder["cause"] == "terminating":
        return f"{holder['pod']} (stopping, {context.until(holder['endsAt'])} of grace left)"
    how = {"pdb": f"PDB {holder.get('pdb')}", "multiple-pdbs": "several PDBs"}.get(holder["cause"], holder["cause"])
    return f"{holder['pod']} ({how})"


def _deleting(finding: Finding, context: Context) -> Wording:
    details = finding.details
    age = "" if details["startedAt"] is None else f" for {context.since(details['startedAt'])}"
    cause = _CAUSES.get(details["disruptionReason"])
    why = f"It is being removed {cause}." if cause else ""
    if details["stage"] == "awaiting-replacement":
        waiting = "The drain starts once any replacement is initialized. Karpenter backs out if that takes over 10m."
        return Wording(f"Marked for removal{age}", [why, waiting], "wait")
    if details["stage"] == "terminating":
        return Wording("Drained, and its instance is terminating", [why], "wait")
    holders = [_holder(holder, context) for holder in details["holders"]]
    if details["deadlineAt"] is not None:
        deadline = f"Its terminationGracePeriod forces the rest out in {context.until(details['deadlineAt'])}."
    else:
        deadline = "There is no deadline: the NodeClaim has no terminationGracePeriod." if holders else ""
    stuck = finding.clears == "never"
    return Wording(
        f"{'Stuck draining' if stuck else 'Draining'}{age}, {plural(details['podsLeft'], 'pod')} left",
        [why, f"The drain is held by {listed(holders, 2)}." if holders else "", deadline],
        f"lift what holds {details['holders'][0]['pod']}, or delete that pod" if stuck else "wait",
    )


def _not_managed(finding: Finding, context: Context) -> Wording:
    label = "It has a NodePool label, but that is not enough." if finding.details["hasNodePoolLabel"] else ""
    return Wording("No NodeClaim owns this node", [label, "Karpenter never removes it, but may move pods onto it."])


def _gone(finding: Finding, context: Context) -> Wording:
    details = finding.details
    when = f"{context.since(details['startedAt'])} ago, at {context.clock(details['startedAt'])}"
    if details["cause"] == "interrupted":
        return Wording(
            f"Removed {when}, by an interruption", [f"The event was {details['interruption']}, not consolidation."]
        )
    if details["cause"] == "unknown":
        return Wording(
            f"Removed {when}",
            ["No event says that Karpenter chose to disrupt it, so it probably expired or was deleted by hand."],
        )
    together = f", together with {listed(details['together'])}" if details["together"] else ""
    replacements = [
        (each["node"] or f"NodeClaim {each['nodeClaim']}")
        + (f" ({each['instanceType']})" if each["instanceType"] else "")
        for each in details["replacedBy"]
    ]
    title = f"Removed {when}, {_CAUSES.get(details['cause'], details['cause'])}{together}"
    if details["cause"] == "Empty":
        return Wording(title)
    return Wording(
        title,
        [
            f"The method was {details['method']}." if details["cause"] == "Underutilized" else "",
            f"It was replaced by {listed(replacements)}." if replacements else "No event shows a replacement.",
        ],
    )


WORDINGS: dict[str, Worder] = {
    "NoNode": _no_node,
    "NotInitialized": _not_initialized,
    "Deleting": _deleting,
    "NotManaged": _not_managed,
    "Gone": _gone,
}
