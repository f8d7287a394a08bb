"""Each node that a plan leaves, traced to the workload, PDB or NodePool that keeps it, and to the rule."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from kubectl_consolidate.analysis.why.reports import NodeReport
from kubectl_consolidate.catalog.money import Money, known_sum
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.edits.base import Edit
from kubectl_consolidate.findings.base import Finding
from kubectl_consolidate.findings.decisions import NeedsMultipleNodes, NoCheaperReplacement, PodsUnschedulable
from kubectl_consolidate.findings.simulation import RefusedPod, SimulationSummary
from kubectl_consolidate.findings.stalls import ClusterNotSynced
from kubectl_consolidate.scheduling.refusals import LabelRefusal, LimitRefusal, Refusal, TooBigRefusal
from kubectl_consolidate.value import Value, replace

# A node is full if its pods request this share of its cpu or memory.
_FULL = 0.7
_KEEPS_PODS_APART = ("spread", "affinity", "anti-affinity", "inverse", "host-port", "attach-limit")
_TIES_POD_TO_NODES = ("label", "volume", "missing-volume")
_LACKS_ROOM = ("resource", "overcommitted")


class Culprit(NamedTuple):
    """What keeps one node."""

    finding: type[Finding]
    subject: Ref | None  # None if the node is simply full, or the cause is its own
    rule: Refusal | None = None  # if a scheduling rule of the subject's is to blame


class RemainingCause(Value):
    code: str  # the group of `remaining` that it belongs to
    culprit: Culprit
    nodes: Sequence[NodeReport]

    @property
    def price(self) -> Money:
        return known_sum(node.price for node in self.nodes)

    @property
    def objects(self) -> list[Ref]:
        """The subject, or else the NodePools of full nodes, or else what each node's finding names."""
        if self.culprit.subject:
            return [self.culprit.subject]
        if self.culprit.finding is NoCheaperReplacement:
            return sorted({_pool_of(node) for node in self.nodes})
        return sorted({ref for node in self.nodes for ref in _leading(node).objects or (node.state.ref,)})

    @property
    def example(self) -> Finding:
        """The finding of its first node."""
        return _leading(self.nodes[0])


def code_of(report: NodeReport) -> str:
    """Return the one code that keeps the node."""
    return _deciding(report).code if _is_overridden(report) else report.reason


def _largest_first(cause: RemainingCause) -> tuple[float, int]:
    return -round(cause.price.total, 9), -sum(node.price is None for node in cause.nodes)


def trace_causes(reports: Iterable[NodeReport]) -> list[RemainingCause]:
    """Each node is under one cause. The most expensive cause comes first."""
    groups: defaultdict[tuple[str, Culprit], list[NodeReport]] = defaultdict(list)
    for report in reports:
        groups[code_of(report), _trace(report)].append(report)
    causes = [RemainingCause(code, culprit, nodes) for (code, culprit), nodes in groups.items()]
    return sorted(causes, key=lambda cause: (*_largest_first(cause), cause.code, str(cause.culprit.subject)))


def across_codes(causes: Iterable[RemainingCause]) -> list[RemainingCause]:
    """Join the causes that blame one rule of one workload, whichever way it keeps each node."""
    joined: dict[object, RemainingCause] = {}
    for cause in causes:
        _, subject, rule = cause.culprit
        key = (subject, rule) if rule else cause.culprit
        joined[key] = replace(joined[key], nodes=[*joined[key].nodes, *cause.nodes]) if key in joined else cause
    return sorted(joined.values(), key=_largest_first)


def stall_fix(reports: Iterable[NodeReport]) -> Edit | None:
    """Return the change that gets a stalled controller going again, whether or not that saves money."""
    stalls = (cause for report in reports for cause in report.causes if isinstance(cause.finding, ClusterNotSynced))
    return next(filter(None, (cause.first_edit for cause in stalls)), None)


def _is_overridden(report: NodeReport) -> bool:
    return _is_dead(report) or (report.verdict in ("delete", "replace") and report.overriding is not None)


def _is_dead(report: NodeReport) -> bool:
    return report.unhealthy is not None and report.unhealthy.is_dead


def _deciding(report: NodeReport) -> Finding:
    if report.unhealthy and _is_dead(report):
        return report.unhealthy
    return report.overriding if report.overriding and _is_overridden(report) else report.deciding


def _leading(report: NodeReport) -> Finding:
    return report.influence.finding if report.influence and not _is_dead(report) else _deciding(report)


def _pool_of(report: NodeReport) -> Ref:
    return Ref("NodePool", "", report.state.pool_name)


def _trace(report: NodeReport) -> Culprit:
    finding = _leading(report)
    if isinstance(finding, PodsUnschedulable) and finding.simulation and finding.simulation.unschedulable:
        return _trace_unschedulable(report, finding.simulation)
    if isinstance(finding, NeedsMultipleNodes) and finding.simulation:
        return _trace_second_node(finding.simulation)
    if isinstance(finding, NoCheaperReplacement) and finding.simulation and finding.cause is None:
        return _trace_nothing_cheaper(report, finding.simulation)
    return culprit_of(finding, report)


def culprit_of(finding: Finding, report: NodeReport) -> Culprit:
    """Blame what the finding itself names, without tracing a simulation."""
    is_pools = _pool_of(report) in finding.objects or isinstance(finding, NoCheaperReplacement)
    return Culprit(type(finding), finding.subject or (_pool_of(report) if is_pools else None))


def _trace_unschedulable(report: NodeReport, seen: SimulationSummary) -> Culprit:
    """The node's own NodePool once took the pod, so its refusal tells most. Other pools' taints tell least."""
    failure = next((each for each in seen.unschedulable if each.who.origin == "draining"), seen.unschedulable[0])
    by_pool = min(
        failure.node_pools, key=lambda each: (each.node_pool != report.state.pool_name, each.refusal.cause == "taint")
    )
    if by_pool.refusal.cause == "uninitialized":
        return Culprit(PodsUnschedulable, Ref("Node", "", by_pool.refusal.subject), Refusal("uninitialized"))
    if isinstance(by_pool.refusal, LimitRefusal):
        return Culprit(PodsUnschedulable, Ref("NodePool", "", by_pool.node_pool), _in_general(by_pool.refusal))
    return Culprit(PodsUnschedulable, failure.who.workload, _in_general(by_pool.refusal))


def _trace_second_node(seen: SimulationSummary) -> Culprit:
    first, second = seen.new_nodes[:2]
    refusal = second.not_shared[0]
    if isinstance(refusal, TooBigRefusal):
        return Culprit(NeedsMultipleNodes, Ref("NodePool", "", first.node_pool), _in_general(refusal))
    if refusal.cause == "taint":
        # The first pod tolerates the taint of a NodePool that is tried earlier, and went there.
        return Culprit(NeedsMultipleNodes, first.opened_by.workload, refusal)
    return Culprit(NeedsMultipleNodes, second.opened_by.workload, _in_general(refusal))


def _trace_nothing_cheaper(report: NodeReport, seen: SimulationSummary) -> Culprit:
    if max(report.usage.values(), default=0) >= _FULL:
        return Culprit(NoCheaperReplacement, None)
    for pod in seen.refused:
        if rule := _rule_that_keeps_out(pod):
            return Culprit(NoCheaperReplacement, pod.who.workload, _in_general(rule))
    return Culprit(NoCheaperReplacement, Ref("NodePool", "", seen.new_nodes[0].node_pool))


def _rule_that_keeps_out(pod: RefusedPod) -> Refusal | None:
    """Return the rule that keeps the pod off more of the other nodes than a lack of room does."""
    without_room = sum(each.count for each in pod.nodes if each.refusal.cause in _LACKS_ROOM)
    for causes in (_KEEPS_PODS_APART, _TIES_POD_TO_NODES):
        for each in pod.nodes:
            if each.refusal.cause in causes and each.count > without_room:
                return each.refusal
    return None


def _in_general(refusal: Refusal) -> Refusal:
    """Drop the figures that differ from node to node, so that one rule is one cause."""
    if isinstance(refusal, TooBigRefusal | LimitRefusal) or refusal.cause == "volume":
        return Refusal(refusal.cause, refusal.subject)
    if isinstance(refusal, LabelRefusal):
        return LabelRefusal(refusal.cause, refusal.subject, wanted=refusal.wanted, preferred=refusal.preferred)
    return refusal
