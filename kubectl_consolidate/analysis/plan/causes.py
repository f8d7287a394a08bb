"""Each node that a plan leaves, traced to the workload, PDB or NodePool that keeps it, and to the rule."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from kubectl_consolidate.analysis.why.reports import NodeReport
from kubectl_consolidate.catalog.money import Money, known_sum
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.findings.base import Finding
from kubectl_consolidate.findings.decisions import NeedsMultipleNodes, NoCheaperReplacement, PodsUnschedulable
from kubectl_consolidate.findings.node_blockers import NodeDoNotDisrupt, PDBBlocks, PodDoNotDisrupt
from kubectl_consolidate.findings.pool_blockers import (
    BudgetExhausted,
    ConsolidationDisabled,
    HasBufferPods,
    PolicyWhenEmpty,
    StaticNodePool,
)
from kubectl_consolidate.findings.simulation import RefusedPod, SimulationSummary
from kubectl_consolidate.grouping import grouped
from kubectl_consolidate.scheduling.refusals import LabelRefusal, LimitRefusal, Refusal, TooBigRefusal
from kubectl_consolidate.value import Value, replace

# A node is full if its pods request this share of its cpu or memory.
_FULL = 0.7
_KEEPS_PODS_APART = ("spread", "affinity", "anti-affinity", "inverse", "host-port", "attach-limit")
_TIES_POD_TO_NODES = ("label", "volume", "missing-volume")
_LACKS_ROOM = ("resource", "overcommitted")
_CHOICES = (NodeDoNotDisrupt, PodDoNotDisrupt, ConsolidationDisabled, HasBufferPods, PolicyWhenEmpty, StaticNodePool)


class Culprit(NamedTuple):
    """What keeps one node."""

    finding: type[Finding]
    subject: Ref | None  # None if the node is simply full, or the cause is its own
    rule: Refusal | None = None  # if a scheduling rule of the subject's is to blame


class RemainingCause(Value):
    """The nodes that one culprit keeps."""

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


def is_chosen(finding: Finding) -> bool:
    """Return whether it is a protection that works as someone meant it to."""
    if isinstance(finding, PDBBlocks):
        return finding.diagnosis.cause in ("forbids-all", "no-spare-replica")
    if isinstance(finding, BudgetExhausted):
        return not finding.error and finding.budget.is_zero
    return isinstance(finding, _CHOICES)


def _largest_first(cause: RemainingCause) -> tuple[float, int]:
    return -cause.price.total, -sum(node.price is None for node in cause.nodes)


def trace_causes(reports: Iterable[NodeReport]) -> list[RemainingCause]:
    """Put each node under one cause. The most expensive cause comes first."""
    groups = grouped(reports, lambda report: (_code_of(report), _trace(report)))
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


def _overriding(report: NodeReport) -> Finding | None:
    """Return what keeps the node whatever its verdict: its death, or what outranks a move."""
    if report.unhealthy and report.unhealthy.is_dead:
        return report.unhealthy
    return report.overriding if report.verdict in ("delete", "replace") else None


def _code_of(report: NodeReport) -> str:
    overriding = _overriding(report)
    return overriding.code if overriding else report.reason


def _leading(report: NodeReport) -> Finding:
    if report.influence and not (report.unhealthy and report.unhealthy.is_dead):
        return report.influence.finding
    return _overriding(report) or report.deciding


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
    failure = next((each for each in seen.unschedulable if each.who.origin == "draining"), seen.unschedulable[0])
    # The node's own NodePool once took the pod, so its refusal tells most. Other pools' taints tell least.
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
