"""`why`: an answer for each selected node, and the causes that keep them, ranked by money."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING, TypeVar

from kubectl_consolidate.analysis.rollout import DriftRollout, rollout_of
from kubectl_consolidate.analysis.scenario import Compared, Scenario
from kubectl_consolidate.analysis.selection import PodSelection, select_nodes, select_pods, selectable
from kubectl_consolidate.analysis.why.holdings import ComingHarms, Holdings
from kubectl_consolidate.analysis.why.pending import PendingGroup, explain_pending
from kubectl_consolidate.analysis.why.reports import Fixes, NodeAnalyzer, NodeReport
from kubectl_consolidate.catalog.money import Money, known_sum
from kubectl_consolidate.cluster.meta import Ref, Selector
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.disruption.candidates import Candidate, lifetime_left
from kubectl_consolidate.disruption.engine import Engine
from kubectl_consolidate.findings.decisions import KeptByPool
from kubectl_consolidate.findings.informing import OutsideInfluence
from kubectl_consolidate.findings.lifecycle import Gone
from kubectl_consolidate.findings.stalls import ClusterNotSynced
from kubectl_consolidate.progress import Progress, no_progress
from kubectl_consolidate.value import Value, replace

if TYPE_CHECKING:
    from kubectl_consolidate.playback.trials import TrialMap

# How many of a node's pods keep the reasons that they were refused.
_PODS_EXPLAINED, _PODS_EXPLAINED_IN_DETAIL = 3, 20

Answer = NodeReport | Gone
Result = TypeVar("Result")


class WhyRequest(Value):
    names: Sequence[str] = ()  # none means every node; named nodes also get fixes tried by simulation
    pools: Sequence[str] = ()
    selector: Selector | None = None
    detailed: bool = False  # whether to work out more than the default screen shows
    hypothetical: bool = False  # whether even the baseline is a cluster that Karpenter has never seen
    workloads: Sequence[str] = ()  # each as KIND/NAME
    namespace: str | None = None  # of the workloads; with none, it stands for all of its pods
    # With this, nodes are evaluated only as the report is read, so that `WhyReport.convert` can use other processes.
    node_map: "TrialMap | None" = None


class RankedCause(Value):
    """A cause with the nodes that it keeps."""

    code: str
    subject: Ref | None  # the PDB, workload or NodePool to look at
    nodes: list[NodeReport]

    @property
    def prices(self) -> list[Money | None]:
        return [report.price for report in self.nodes]


class Place(Value):
    """Where a node stands among the candidates for consolidation."""

    candidate: Candidate
    position: int  # from 1
    out_of: int
    lifetime_left: float | None  # None if the release orders by price over cost instead


class WhyReport(Value, dict=True):
    """The answers for the chosen nodes, each worked out when it is first read."""

    request: WhyRequest
    analyzer: NodeAnalyzer
    chosen: Sequence[str]
    answer: Callable[[str], Answer]
    holdings: Holdings | None = None  # if the nodes were chosen by the pods on them
    pending: Sequence[PendingGroup] = ()  # of those pods, or of the cluster if all nodes were asked for

    @property
    def snapshot(self) -> Snapshot:
        return self.analyzer.engine.snapshot

    def convert(self, form: Callable[[Answer], Result]) -> list[Result]:
        """Return each answer in another form. Unlike an answer, that must be fit to send between processes."""
        node_map: TrialMap = self.request.node_map or map
        return list(node_map(lambda position: form(self.answer(self.chosen[position])), range(len(self.chosen))))

    @cached_property
    def nodes(self) -> list[NodeReport]:
        """The answers about nodes that still exist."""
        return [answer for answer in map(self.answer, self.chosen) if isinstance(answer, NodeReport)]

    @cached_property
    def by_name(self) -> dict[str, NodeReport]:
        return {report.state.name: report for report in self.nodes}

    @cached_property
    def drift(self) -> DriftRollout | None:
        return rollout_of(self.analyzer.engine, self.by_name, lambda state: self.by_name[state.name])

    @cached_property
    def places(self) -> dict[str, Place]:
        """The place of each chosen node that is a candidate with pods to move, in order."""
        engine, order = self.analyzer.engine, self.analyzer.observer.order
        places = {}
        for position, each in enumerate(order, 1):
            if each.name in self.by_name:
                left = None if engine.rules.orders_by_price_per_cost else lifetime_left(each.state, engine.now)
                places[each.name] = Place(each, position, len(order), left)
        return places

    @cached_property
    def ranked_causes(self) -> list[RankedCause]:
        """The causes that keep nodes. A node with several blockers counts under each."""
        kept_by: defaultdict[tuple[str, Ref | None], list[NodeReport]] = defaultdict(list)
        for report in self.nodes:
            for key in set(_keeping(report)):
                kept_by[key].append(report)
        return sorted((RankedCause(*key, nodes) for key, nodes in kept_by.items()), key=_rank)

    @property
    def needs_action(self) -> bool:
        return any(isinstance(each, NodeReport) and each.needs_action for each in map(self.answer, self.chosen))

    def changed_from(self, baseline: "WhyReport") -> list[tuple[NodeReport, NodeReport]]:
        """Return each node whose answer differs, as it was and as it is."""
        pairs = ((baseline.by_name[report.state.name], report) for report in self.nodes)
        return [(was, now) for was, now in pairs if (was.reason, was.savings) != (now.reason, now.savings)]


def analyze_why(scenario: Scenario, request: WhyRequest, progress: Progress = no_progress) -> Compared[WhyReport]:
    engine, named = Engine(scenario.snapshot, scenario.pricing), bool(request.names)
    of_pods = bool(request.workloads) or request.namespace is not None
    pods_explained = _PODS_EXPLAINED_IN_DETAIL if named and request.detailed else _PODS_EXPLAINED
    fixes: Fixes = "simulated" if named else "listed"
    if not (named or of_pods or request.detailed):
        fixes, pods_explained = "none", 0  # The table shows neither.
    hypothetical = request.hypothetical or scenario.baseline is not None
    analyzer = NodeAnalyzer(engine, fixes=fixes, pods_explained=pods_explained, hypothetical=hypothetical)
    departed = sorted(analyzer.record.departed) if named else []
    chosen = select_nodes(engine, request.names, request.pools, request.selector, departed)
    harms = ComingHarms(engine)
    if of_pods:
        pods = Holdings(_pod_selections(scenario.snapshot, request), analyzer, harms)
        theirs = pods.node_names()
        chosen = [name for name in chosen if name in theirs]
        report = _report(request, analyzer, chosen, progress, partial(harms.warned, only=pods.workloads))
        report = replace(report, holdings=replace(pods, reports=report.nodes), pending=pods.pending())
    else:
        report = _report(request, analyzer, chosen, progress, harms.warned if named else None)
    if not (named or of_pods or request.pools or request.selector):
        report = replace(report, pending=explain_pending(engine, scenario.snapshot.pods))

    def analyze_baseline(snapshot: Snapshot) -> WhyReport:
        unchanged = NodeAnalyzer(
            Engine(snapshot, scenario.pricing),
            fixes="listed" if request.detailed else "none",
            pods_explained=pods_explained,
            hypothetical=request.hypothetical,
        )
        return _report(request, unchanged, chosen, progress)

    return scenario.compare(report, analyze_baseline)


def _pod_selections(snapshot: Snapshot, request: WhyRequest) -> list[PodSelection]:
    known = selectable(snapshot)
    texts: Sequence[str | None] = request.workloads or [None]
    return list(dict.fromkeys(select_pods(known, text, request.namespace) for text in texts))


def _report(
    request: WhyRequest,
    analyzer: NodeAnalyzer,
    chosen: Sequence[str],
    progress: Progress,
    warned: Callable[[NodeReport], NodeReport] | None = None,
) -> WhyReport:
    @cache
    def answer(name: str) -> Answer:
        if name not in analyzer.engine.states:
            return analyzer.departure(name)
        report = analyzer.report(analyzer.engine.states[name])
        return warned(report) if warned else report

    if request.node_map is None:
        for position, name in enumerate(chosen):
            progress("Evaluating the nodes", position / len(chosen))
            answer(name)
    return WhyReport(request, analyzer, chosen, answer)


def _keeping(report: NodeReport) -> Iterator[tuple[str, Ref | None]]:
    """Yield the code and the subject of each cause that keeps a node."""
    if isinstance(report.overriding, ClusterNotSynced) and report.overriding.stalls:
        yield ClusterNotSynced.code, next(iter(report.overriding.objects), None)
    if report.verdict in ("blocked", "keep", "unknown") and not report.state.deleting:
        pool = Ref("NodePool", "", report.state.pool_name) if report.state.pool_name else None
        for cause in report.blockers or [report.influence or report.causes[0]]:
            yield cause.finding.code, cause.finding.subject or pool


def _rank(cause: RankedCause) -> tuple[bool, float, int, str, str]:
    """Put those that hold back a move first, by cost and then by the number of nodes with no price."""
    holds_back_a_move, prices = any(map(_would_move, cause.nodes)), cause.prices
    return not holds_back_a_move, -known_sum(prices).total, -prices.count(None), cause.code, str(cause.subject)


def _would_move(report: NodeReport) -> bool:
    if report.influence and isinstance(report.influence.finding, OutsideInfluence):
        return report.influence.finding.otherwise.savings is not None
    # Under a setting such as the spot-to-spot gate, no saving is worked out.
    return report.savings is not None or isinstance(report.deciding, KeptByPool)
