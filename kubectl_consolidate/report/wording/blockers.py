"""Words for the gates that protect a running node."""

from collections.abc import Mapping
from typing import Any

from kubectl_consolidate.disruption.findings import Finding
from kubectl_consolidate.findings.phrases import listed, named, verb
from kubectl_consolidate.findings.units import duration, plural
from kubectl_consolidate.report.context import Context
from kubectl_consolidate.report.wording.base import Worder, Wording, keeps_resetting, paths, pods_here


def _nominated(finding: Finding, context: Context) -> Wording:
    pod = f"pod {finding.objects[0].path}" if finding.objects else "a pending pod"
    return Wording(
        f"Karpenter has picked this node for {pod}",
        [f"Its event is {context.since(finding.details['seenAt'])} old. The hold ends soon after the pod binds."],
        "wait; if it lasts, find out why the pod does not bind",
    )


def _node_annotation(finding: Finding, context: Context) -> Wording:
    source = "Its NodePool's template puts that on every new node." if finding.details["fromTemplate"] else ""
    return Wording("The Node is annotated karpenter.sh/do-not-disrupt", [source])


def _pool_not_found(finding: Finding, context: Context) -> Wording:
    pool, details = finding.objects[0].name, finding.details
    if details["cause"] == "missing":
        return Wording(f"NodePool {pool} does not exist", [], "restore the NodePool, or delete the NodeClaim")
    problem = "has no subnets" if details["cause"] == "no-subnets" else "does not exist"
    return Wording(
        f"NodePool {pool} has no instance types",
        [f"{details['nodeClass']} {problem}. Karpenter reports that as a missing NodePool."],
        f"fix {details['nodeClass']}",
    )


def _pod_annotation(finding: Finding, context: Context) -> Wording:
    details, workload = finding.details, finding.details["workload"]
    if details["endsAt"] is not None:
        ending = f"The protection of {details['value']} ends in {context.until(details['endsAt'])}."
    elif details["value"] != "true":
        ending = f"The protection lasts {details['value']} from when the pod starts."
    else:
        ending = (
            "That ends when the job finishes." if finding.clears == "by-waiting" else "The annotation never expires."
        )
    owner = (
        ""
        if workload.kind == "Pod"
        else f"{verb(len(finding.objects), 'It belongs', 'They belong')} to {named(workload)}. "
    )
    return Wording(f"karpenter.sh/do-not-disrupt is set on {pods_here(finding)}", [owner + ending])


def _multiple_pdbs(finding: Finding, context: Context) -> Wording:
    pdbs = paths(finding, "PodDisruptionBudget")
    return Wording(
        f"PDBs {listed(pdbs)} select the same pod",
        [f"Kubernetes refuses to evict {pods_here(finding)}, whatever each PDB allows."],
    )


def _pdb(finding: Finding, context: Context) -> Wording:
    details = finding.details
    healthy, expected, required = details["healthyPods"], details["expectedPods"], details["requiredPods"]
    field = "maxUnavailable" if details["maxUnavailable"] is not None else "minAvailable"
    rule = f"{field} is {details[field] or 0}"
    counts = f"{healthy} of {plural(expected, 'pod')} {verb(healthy, 'is', 'are')} healthy and {required} must be"
    owner = f"{named(details['workloads'][0])} has" if len(details["workloads"]) == 1 else "it covers"
    unhealthy = [
        f"{each['pod']} ({each['reason']})" if each["reason"] else each["pod"]
        for each in details.get("unhealthyPods", ())
    ]
    why = {
        "forbids-all": f"{rule}, so it never will.",
        "no-spare-replica": f"{rule} and {owner} {plural(expected, 'replica')}, so it never will.",
        "unhealthy-pods": f"{rule}: {counts}. Unready {verb(len(unhealthy), 'pod', 'pods')} "
        f"{listed(unhealthy, 2)} {verb(len(unhealthy), 'holds', 'hold')} it at 0.",
        "pods-changing": f"{rule}: {counts}. Its pods are starting or stopping, so this should pass.",
        "status-says-none": f"Its status has disruptionsAllowed: 0, though {rule} and {counts}.",
    }[details["cause"]]
    named_already = {each["pod"] for each in details.get("unhealthyPods", ())[:2]} >= set(paths(finding, "Pod"))
    return Wording(
        f"PDB {finding.objects[0].path} allows no eviction",
        [why, "" if named_already else f"On this node it holds {pods_here(finding)}."],
        "wait for its pods to be ready",
    )


def _static(finding: Finding, context: Context) -> Wording:
    return Wording(
        f"{named(finding.objects[0])} is static",
        [f"It sets spec.replicas to {finding.details['replicas']}, and Karpenter never consolidates such a pool."],
        f"lower spec.replicas of {named(finding.objects[0])}, or move the pods to a dynamic NodePool",
    )


def _type_unknown(finding: Finding, context: Context) -> Wording:
    name = finding.details["instanceType"]
    return Wording(
        f"Karpenter does not list instance type {name}" if name else "The Node has no instance type label",
        ["It does not consolidate a node that it cannot price."],
        "upgrade Karpenter, or delete the NodeClaim to have the node replaced",
    )


def _missing_label(finding: Finding, context: Context) -> Wording:
    return Wording(f"The Node lacks the label {finding.details['label']}", [], "copy the label back from the NodeClaim")


def _disabled(finding: Finding, context: Context) -> Wording:
    return Wording(f"{named(finding.objects[0])} has consolidateAfter: Never", ["That keeps even empty nodes."])


def _buffer(finding: Finding, context: Context) -> Wording:
    buffers = listed(paths(finding, "CapacityBuffer"))
    return Wording(
        f"The node is spare room for CapacityBuffer {buffers}",
        [f"It is empty but for {plural(finding.details['pods'], 'virtual pod')}."],
        f"shrink CapacityBuffer {buffers}",
    )


def _policy(finding: Finding, context: Context) -> Wording:
    return Wording(
        f"{named(finding.objects[0])} removes only empty nodes",
        [f"Its policy is WhenEmpty, and this node runs {plural(finding.details['pods'], 'pod')} besides DaemonSets."],
    )


def _timer(finding: Finding, context: Context) -> Wording:
    details = finding.details
    timer, ends_at = duration(details["consolidateAfterSeconds"]), details["eligibleAt"]
    if ends_at is None:
        return Wording("Not Consolidatable: the NodeClaim's Initialized condition is not True", [], "wait")
    if details["markOverdue"]:
        return Wording(
            f"Not Consolidatable, though its {timer} timer ran out {context.since(ends_at)} ago",
            ["Karpenter acts on the mark alone, and should have set it by now."],
            "check that the controller is running, and read its log",
        )
    if details.get("forecast") == "never":
        return Wording(f"Never Consolidatable: pod churn resets its {timer} timer", [keeps_resetting(finding)])
    if details.get("forecast") == "too-short":
        return Wording(f"Consolidatable too briefly: pod churn resets its {timer} timer", [keeps_resetting(finding)])
    if ends_at <= context.now:
        return Wording(f"Not Consolidatable yet: its {timer} timer has just run out", [], "wait a few seconds")
    return Wording(
        f"Not Consolidatable for another {context.until(ends_at)}: needs {timer} of quiet",
        [keeps_resetting(finding) or "Each pod that binds, finishes or is deleted here restarts the timer."],
        f"wait {context.until(ends_at)}, or shorten consolidateAfter of {named(finding.objects[0])}",
    )


def describe_budget(budget: Mapping[str, Any]) -> str:
    reasons = f" for {' and '.join(budget['reasons'])}" if budget["reasons"] else ""
    schedule = f" ({budget['schedule']} for {budget['duration']})" if budget["schedule"] else ""
    return f'nodes: "{budget["nodes"]}"{reasons}{schedule}'


def _consumer_state(consumer: Mapping[str, Any]) -> str:
    if consumer["cause"] == "not-ready":
        return "NotReady"
    return "stuck draining" if consumer["lasting"] else "deleting"


def _budget(finding: Finding, context: Context) -> Wording:
    details, pool = finding.details, named(finding.objects[0])
    budget = describe_budget(details["budget"])
    if details["error"]:
        return Wording(
            f"{pool} has a budget that Karpenter cannot parse",
            [f"{budget}: {details['error']}. That stops every disruption in the pool."],
            f"correct spec.disruption.budgets of {pool}",
        )
    users = [f"{each['node']} ({_consumer_state(each)})" for each in details["consumers"]]
    used = f", and that is used up by {listed(users)}" if users and details["allowed"] else ""
    if details["opensAt"] is not None:
        outlook = f"It next opens in {context.until(details['opensAt'])}, at {context.clock(details['opensAt'])}."
    elif finding.clears == "by-waiting":
        outlook = "It opens as those nodes go or recover."
    else:
        outlook = "Waiting will not open it" + (": fix or remove those nodes." if used else ".")
    return Wording(
        f"{pool} has no {details['reason']} budget left",
        [f"{budget} allows {details['allowed']} of {plural(details['totalNodes'], 'node')}{used}.", outlook],
    )


WORDINGS: dict[str, Worder] = {
    "Nominated": _nominated,
    "NodeDoNotDisrupt": _node_annotation,
    "NodePoolNotFound": _pool_not_found,
    "PodDoNotDisrupt": _pod_annotation,
    "MultiplePDBs": _multiple_pdbs,
    "PDBBlocks": _pdb,
    "StaticNodePool": _static,
    "InstanceTypeUnknown": _type_unknown,
    "MissingLabel": _missing_label,
    "ConsolidationDisabled": _disabled,
    "HasBufferPods": _buffer,
    "PolicyWhenEmpty": _policy,
    "ConsolidateAfter": _timer,
    "BudgetExhausted": _budget,
}
