"""Words for what keeps the nodes that a plan leaves."""

from kubectl_consolidate.analysis.plan.causes import RemainingCause
from kubectl_consolidate.cluster.labels import HOSTNAME
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.findings.decisions import Deciding, NeedsMultipleNodes, NoCheaperReplacement
from kubectl_consolidate.findings.health import NodeUnhealthy
from kubectl_consolidate.findings.informing import ReservedForPendingPods
from kubectl_consolidate.findings.node_blockers import PDBBlocks, PodDoNotDisrupt
from kubectl_consolidate.findings.refusals import describe_refusal
from kubectl_consolidate.findings.stalls import ClusterNotSynced
from kubectl_consolidate.report.context import Context
from kubectl_consolidate.report.why.phrases import summary_of
from kubectl_consolidate.scheduling.refusals import Refusal, TopologyRefusal
from kubectl_consolidate.text.phrases import listed, named


def briefly_named(ref: Ref) -> str:
    return f"PDB {ref.path}" if ref.kind == "PodDisruptionBudget" else named(ref)


def describe_cause(cause: RemainingCause) -> str:
    """`Deployment shop/cache: one pod a node, by anti-affinity`."""
    finding, subject, rule = cause.culprit
    if subject is None and finding is NoCheaperReplacement:
        kept = (node.deciding for node in cause.nodes)
        is_ruled_out = any(isinstance(each, NoCheaperReplacement) and each.cheaper_type_fits for each in kept)
        return "Full: no cheaper allowed type fits" if is_ruled_out else "Full: nothing cheaper fits"
    if subject is None:
        summary = summary_of(cause.nodes, finding.code)
        return summary[0].upper() + summary[1:]
    if rule:
        why = _describe_rule(rule, needs_several_nodes=finding is NeedsMultipleNodes)
    elif isinstance(cause.example, PDBBlocks) and (failing := cause.example.diagnosis.unhealthy_pods):
        why = f"first repair {listed([each.pod.name for each in failing], 1)}"
    elif finding is PodDoNotDisrupt:
        why = "do-not-disrupt"
    elif finding is ReservedForPendingPods:
        why = "keeps spare room"
    elif finding is NoCheaperReplacement:
        why = "allows no cheaper type that fits"
    else:
        why = summary_of(cause.nodes, finding.code)
        if subject.kind == "PodDisruptionBudget":
            why = why.removeprefix("a PDB ")
    return f"{briefly_named(subject)}: {why}"


def explain_cause(cause: RemainingCause, context: Context, *, briefly: bool = False) -> str:
    """Return what `why` says of one of its nodes. It is empty where the cause's own line, or the headline, says all."""
    finding, node = cause.example, cause.nodes[0]
    if isinstance(finding, NodeUnhealthy) or (isinstance(finding, ClusterNotSynced) and finding.stalls):
        return ""
    if isinstance(finding, Deciding) and finding.group == "keep" and node.reason == finding.code:
        return ""
    wording = finding.wording(context)
    advice = f" To fix: {wording.advice.rstrip('.')}." if wording.advice and isinstance(wording.advice, str) else ""
    if briefly and isinstance(finding, PDBBlocks | PodDoNotDisrupt) and (subject := cause.culprit.subject):
        # These are about their object, and the same on every node.
        if isinstance(finding, PDBBlocks):
            return f"{briefly_named(subject)}: {wording.sentences[0]}{advice}"
        return advice and f"{briefly_named(subject)}: do-not-disrupt.{advice}"
    return f"{node.state.name}: {wording.message}{advice}"


def _describe_rule(rule: Refusal, *, needs_several_nodes: bool) -> str:
    if isinstance(rule, TopologyRefusal) and rule.cause == "anti-affinity" and rule.subject == HOSTNAME:
        return f"one pod a node, by {'preferred ' if rule.preferred else ''}anti-affinity"
    if rule.cause == "host-port":
        return f"one pod a node, by host port {rule.subject}"
    if rule.cause == "uninitialized":
        return "not initialized, and moved pods would land on it"
    if rule.cause == "too-big":
        whose = "a node's pods" if needs_several_nodes else "its pod"
        return f"no type on offer has the {rule.subject} for {whose}"
    if rule.cause == "limit":
        return f"its {rule.subject} limit leaves no room for a new node"
    if rule.cause == "volume":
        return f"its volume ties it to one {rule.subject.rpartition('/')[2]}"
    if rule.cause == "taint" and needs_several_nodes:
        return f"goes to another NodePool, as it tolerates {rule.subject}"
    return describe_refusal(rule)
