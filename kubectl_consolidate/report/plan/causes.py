"""The nodes that a plan leaves, in words: what keeps them, and how they could be packed better."""

from collections.abc import Mapping

from kubectl_consolidate.advice.merges import Merge
from kubectl_consolidate.analysis.plan.causes import RemainingCause
from kubectl_consolidate.analysis.plan.report import PlanReport
from kubectl_consolidate.catalog.money import Money
from kubectl_consolidate.cluster.labels import HOSTNAME
from kubectl_consolidate.findings.base import Finding
from kubectl_consolidate.findings.decisions import Deciding, NeedsMultipleNodes, NoCheaperReplacement
from kubectl_consolidate.findings.informing import ReservedForPendingPods
from kubectl_consolidate.findings.node_blockers import PDBBlocks, PodDoNotDisrupt
from kubectl_consolidate.findings.outranking import NodeUnhealthy
from kubectl_consolidate.findings.simulation import describe_refusal
from kubectl_consolidate.findings.stalls import ClusterNotSynced
from kubectl_consolidate.report.context import Context
from kubectl_consolidate.report.why.fixes import summary_of
from kubectl_consolidate.scheduling.refusals import Refusal, TopologyRefusal
from kubectl_consolidate.text.phrases import briefly_named, listed
from kubectl_consolidate.text.units import HOURS_PER_MONTH, plural

# A month's saving below this is not worth a line.
_TRIFLE = 1
# These codes' summaries do not read well after the name of an object.
_AFTER_A_NAME: dict[type[Finding], str] = {
    PodDoNotDisrupt: "do-not-disrupt",
    ReservedForPendingPods: "keeps spare room",
    NoCheaperReplacement: "allows no cheaper type that fits",
}


def describe_cause(cause: RemainingCause) -> str:
    """Return a few words for a table, such as `Deployment shop/cache: one pod a node, by anti-affinity`."""
    finding, subject, rule = cause.culprit
    if subject is None and finding is NoCheaperReplacement:
        kept = (node.deciding for node in cause.nodes)
        is_ruled_out = any(isinstance(each, NoCheaperReplacement) and each.cheaper_type_fits for each in kept)
        return "Full: no cheaper allowed type fits" if is_ruled_out else "Full: nothing cheaper fits"
    why = summary_of(cause.nodes, finding.code)
    if subject is None:
        return why[0].upper() + why[1:]
    if rule:
        why = _describe_rule(rule, needs_several_nodes=finding is NeedsMultipleNodes)
    elif isinstance(cause.example, PDBBlocks) and (failing := cause.example.diagnosis.unhealthy_pods):
        why = f"first repair {listed([each.pod.name for each in failing], 1)}"
    elif finding in _AFTER_A_NAME:
        why = _AFTER_A_NAME[finding]
    elif subject.kind == "PodDisruptionBudget":
        why = why.removeprefix("a PDB ")
    return f"{briefly_named(subject)}: {why}"


def _describe_rule(rule: Refusal, *, needs_several_nodes: bool) -> str:
    if isinstance(rule, TopologyRefusal) and rule.cause == "anti-affinity" and rule.subject == HOSTNAME:
        return f"one pod a node, by {'preferred ' if rule.preferred else ''}anti-affinity"
    whose = "a node's pods" if needs_several_nodes else "its pod"
    phrases = {
        "host-port": f"one pod a node, by host port {rule.subject}",
        "uninitialized": "not initialized, and moved pods would land on it",
        "too-big": f"no type on offer has the {rule.subject} for {whose}",
        "limit": f"its {rule.subject} limit leaves no room for a new node",
        "volume": f"its volume ties it to one {rule.subject.rpartition('/')[2]}",
    }
    if rule.cause == "taint" and needs_several_nodes:
        return f"goes to another NodePool, as it tolerates {rule.subject}"
    return phrases.get(rule.cause) or describe_refusal(rule)


def explain_cause(cause: RemainingCause, context: Context, *, hints: bool = True) -> str:
    """Return what `why` says of one of its nodes. It is empty where the cause's own line, or the headline, says all.

    Without `hints`, it does not say how to run the command again with what was missing.
    """
    finding, node = cause.example, cause.nodes[0]
    if isinstance(finding, NodeUnhealthy) or (isinstance(finding, ClusterNotSynced) and finding.stalls):
        return ""
    if isinstance(finding, Deciding) and finding.group == "keep" and node.reason == finding.code:
        return ""
    wording = finding.wording(context)
    text = f"{node.state.name}: {wording.message}"
    if wording.advice and isinstance(wording.advice, str) and (hints or node.verdict != "unknown"):
        return f"{text} To fix: {wording.advice.rstrip('.')}."
    return text


def describe_repack(report: PlanReport, context: Context) -> str:
    """Return what packing afresh would cost. It is empty unless that beats where the plan usually ends."""
    if report.repack is None or _is_trifle(report.final_price.median.minus(report.repack), context):
        return ""
    return f"Packed afresh, the same pods would cost {context.monthly(report.repack)}."


def describe_merges(report: PlanReport, context: Context, short_names: Mapping[str, str]) -> list[str]:
    """Return the missed merges that would add to the plan's saving."""
    staying = {each.state.name for each in report.plan.after}
    now = [("Now, ", merge) for merge in report.merges_now if all(node.name in staying for node in merge.nodes)]
    later = [("After the plan, " if report.plan.steps else "", merge) for merge in report.merges_after]
    return [
        when + describe_merge(merge, context, short_names)
        for when, merge in (*now, *later)
        if merge.decision.savings is None or not _is_trifle(merge.decision.savings, context)
    ]


def describe_merge(merge: Merge, context: Context, short_names: Mapping[str, str]) -> str:
    decision = merge.decision
    into = f"merge into one {decision.replacement.launched[0].name}" if decision.replacement else "go together"
    group = listed([short_names.get(each.name, each.name) for each in merge.nodes])
    could = f"{group} could {into}{context.saving(decision.savings)}."
    if merge.spoiler:
        return (
            f"{could} Karpenter tries only the first nodes of one list, and "
            f"{short_names.get(merge.spoiler.name, merge.spoiler.name)} ({merge.spoiler.state.instance_type}), "
            f"at place {merge.spoiler_place}, spoils each merge that it tries."
        )
    if merge.cause == "budget":
        return f"{could} The budget does not allow {plural(len(merge.nodes), 'node')} at once."
    return f"{could} Karpenter's binary search never tries a batch of that size."


def _is_trifle(saving: Money, context: Context) -> bool:
    return context.paid(saving) * HOURS_PER_MONTH < _TRIFLE
