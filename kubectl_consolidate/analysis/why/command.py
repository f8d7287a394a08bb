"""`why`: an answer for each selected node."""

from collections.abc import Callable, Sequence
from functools import cache, cached_property
from typing import TYPE_CHECKING, TypeVar

from kubectl_consolidate.advice.risk import RiskRater
from kubectl_consolidate.analysis.rollout import DriftRollout, rollout_of
from kubectl_consolidate.analysis.scenario import Compared, Scenario
from kubectl_consolidate.analysis.selection import PodSelection, select_nodes, select_pods, selectable
from kubectl_consolidate.analysis.why.coming_harms import ComingHarms
from kubectl_consolidate.analysis.why.departures import Departure, departure
from kubectl_consolidate.analysis.why.holdings import Holdings, SelectedPods
from kubectl_consolidate.analysis.why.pending import PendingGroup, explain_pending
from kubectl_consolidate.analysis.why.ranking import RankedCause, rank_causes
from kubectl_consolidate.analysis.why.reports import NodeAnalyzer, NodeReport
from kubectl_consolidate.analysis.why.surprises import Place, places_in_order
from kubectl_consolidate.cluster.meta import Selector
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.disruption.engine import Engine
from kubectl_consolidate.progress import Progress, no_progress
from kubectl_consolidate.value import Value, replace

if TYPE_CHECKING:
    from kubectl_consolidate.playback.trials import TrialMap

# How many of a node's pods keep the reasons that they were refused.
_PODS_EXPLAINED, _PODS_EXPLAINED_IN_DETAIL = 3, 20

Answer = NodeReport | Departure
Result = TypeVar("Result")


class WhyRequest(Value):
    names: Sequence[str] = ()  # none means every node; named nodes also get fixes tried by simulation
    pools: Sequence[str] = ()
    selector: Selector | None = None
    detailed: bool = False  # whether to explain more of a named node's pods than fit a screen
    hypothetical: bool = False  # whether even the baseline is a cluster that Karpenter has never seen
    workloads: Sequence[str] = ()  # each as KIND/NAME
    namespace: str | None = None  # of the workloads; with none, it stands for all of its pods
    # With this, nodes are evaluated only as the report is read, so that `WhyReport.convert` can use other processes.
    node_map: "TrialMap | None" = None


class WhyReport(Value, dict=True):
    engine: Engine
    rater: RiskRater  # it remembers the fixes that it has rated for the answers
    count: int
    answer: Callable[[int], Answer]  # by position
    node_map: "TrialMap"
    named: bool  # whether the nodes were asked for by name
    node_names: Sequence[str]  # of the whole cluster
    holdings: Holdings | None = None  # if the nodes were chosen by the pods on them
    pending: Sequence[PendingGroup] = ()  # of those pods, or of the cluster if all nodes were asked for

    @property
    def snapshot(self) -> Snapshot:
        return self.engine.snapshot

    @cached_property
    def answers(self) -> list[Answer]:
        return [self.answer(position) for position in range(self.count)]

    def convert(self, form: Callable[[Answer], Result]) -> list[Result]:
        """Return each answer in another form. Unlike an answer, that must be fit to send between processes."""
        return list(self.node_map(lambda position: form(self.answer(position)), range(self.count)))

    @cached_property
    def nodes(self) -> list[NodeReport]:
        """The answers about nodes that still exist."""
        return [answer for answer in self.answers if isinstance(answer, NodeReport)]

    @cached_property
    def by_name(self) -> dict[str, NodeReport]:
        return {report.state.name: report for report in self.nodes}

    @cached_property
    def drift(self) -> DriftRollout | None:
        return rollout_of(self.engine, self.by_name, lambda state: self.by_name[state.name])

    @cached_property
    def places(self) -> dict[str, Place]:
        return places_in_order(self.engine)

    @cached_property
    def ranked_causes(self) -> list[RankedCause]:
        return rank_causes(self.nodes)

    @property
    def needs_action(self) -> bool:
        return any(isinstance(each, NodeReport) and each.needs_action for each in map(self.answer, range(self.count)))

    def changed_from(self, baseline: "WhyReport") -> list[tuple[NodeReport, NodeReport]]:
        """Return each node whose answer differs, as it was and as it is."""
        pairs = ((baseline.by_name[report.state.name], report) for report in self.nodes)
        return [(was, now) for was, now in pairs if (was.reason, was.savings) != (now.reason, now.savings)]


def analyze_why(scenario: Scenario, request: WhyRequest, progress: Progress = no_progress) -> Compared[WhyReport]:
    named = bool(request.names)
    pods_explained = _PODS_EXPLAINED_IN_DETAIL if named and request.detailed else _PODS_EXPLAINED
    analyzer = NodeAnalyzer(
        Engine(scenario.snapshot, scenario.pricing),
        thorough=named,
        pods_explained=pods_explained,
        hypothetical=request.hypothetical or scenario.baseline is not None,
    )
    departed = sorted(analyzer.record.departed) if named else []
    chosen = select_nodes(analyzer.engine, request.names, request.pools, request.selector, departed)
    pods = None
    if selections := _pod_selections(scenario.snapshot, request):
        pods = SelectedPods(analyzer, selections)
        theirs = pods.node_names()
        chosen = [name for name in chosen if name in theirs]

    def analyze_baseline(snapshot: Snapshot) -> WhyReport:
        engine = Engine(snapshot, scenario.pricing)
        unchanged = NodeAnalyzer(engine, pods_explained=pods_explained, hypothetical=request.hypothetical)
        return _report(unchanged, chosen, request, progress)

    harms = ComingHarms(analyzer.engine)

    def warned(report: NodeReport) -> NodeReport:
        return harms.warned(report, pods.workloads if pods else None) if named or pods else report

    report = _report(analyzer, chosen, request, progress, warned)
    if pods:
        thorough = NodeAnalyzer(analyzer.engine, thorough=True, histories=analyzer.histories, hypothetical=True)
        report = replace(report, holdings=pods.holdings(report.nodes, thorough, harms), pending=pods.pending())
    elif not (named or request.pools or request.selector):
        report = replace(report, pending=explain_pending(analyzer.engine, scenario.snapshot.pods))
    return scenario.compare(report, analyze_baseline)


def _pod_selections(snapshot: Snapshot, request: WhyRequest) -> list[PodSelection]:
    if not request.workloads and request.namespace is None:
        return []
    known = selectable(snapshot)
    if not request.workloads:
        return [select_pods(known, None, request.namespace)]
    return list(dict.fromkeys(select_pods(known, text, request.namespace) for text in request.workloads))


def _report(
    analyzer: NodeAnalyzer,
    chosen: Sequence[str],
    request: WhyRequest,
    progress: Progress,
    warned: Callable[[NodeReport], NodeReport] = lambda report: report,
) -> WhyReport:
    engine = analyzer.engine

    @cache
    def answer(position: int) -> Answer:
        state = engine.states.get(chosen[position])
        return warned(analyzer.report(state)) if state else departure(analyzer.record, chosen[position])

    if request.node_map is None:
        for position in range(len(chosen)):
            progress("Evaluating the nodes", position / len(chosen))
            answer(position)
    return WhyReport(
        engine, analyzer.rater, len(chosen), answer, request.node_map or map, bool(request.names), list(engine.states)
    )
