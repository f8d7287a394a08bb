"""`why` for those who own a workload: the nodes that their pods hold, and which of those pods move next."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import get_args

from kubectl_consolidate.advice.offers import Cause
from kubectl_consolidate.analysis.selection import PodSelection
from kubectl_consolidate.analysis.why.coming_harms import ComingHarms, Departing
from kubectl_consolidate.analysis.why.pending import PendingGroup, explain_pending, refused_by_quota
from kubectl_consolidate.analysis.why.reports import NodeAnalyzer, NodeReport
from kubectl_consolidate.catalog.money import Money, known_sum
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.owners import workload_of
from kubectl_consolidate.cluster.pods import Pod
from kubectl_consolidate.findings.decisions import PodsUnschedulable
from kubectl_consolidate.findings.informing import MoveHarmsWorkload
from kubectl_consolidate.findings.node_blockers import Nominated
from kubectl_consolidate.value import Value, replace

# Carrying a fix out in a simulation is slow, so it is done only for the holds that lead the screen.
_HOLDS_SIMULATED = 2


class Hold(Value):
    """A cause that is the pods' own, such as their PDB, with the nodes that it keeps."""

    cause: Cause  # as found on the first of the nodes
    nodes: Sequence[NodeReport]  # the one that would save most first


class ComingMove(Value):
    why: Departing
    node: NodeReport
    pods: Sequence[Pod]


class Holdings(Value):
    selections: Sequence[PodSelection]
    pods: Sequence[Pod]  # on the chosen nodes
    holds: Sequence[Hold]  # the costliest first
    moves: Sequence[ComingMove]  # the soonest first
    freeable: Sequence[NodeReport]  # held nodes that would go or shrink, with no lasting blocker of anyone else's
    harms: Sequence[Cause]  # that coming drains do to the pods' workloads, on the soonest node first

    @property
    def held(self) -> list[NodeReport]:
        return list({report.state.name: report for hold in self.holds for report in hold.nodes}.values())


class SelectedPods:
    """The pods that the user asked about, and their nodes."""

    def __init__(self, analyzer: NodeAnalyzer, selections: Sequence[PodSelection]) -> None:
        self._analyzer = analyzer
        self._selections = selections
        snapshot = analyzer.engine.snapshot
        self._pods = [
            pod
            for workload, pods in snapshot.pods_by_workload.items()
            for pod in pods
            if not pod.terminal
            and (self._selects(pod.ref, workload) or self._selects(pod.ref, snapshot.series.of(workload)))
        ]
        self._refs = {pod.ref for pod in self._pods}
        self.workloads = {workload_of(pod, snapshot.workloads) for pod in self._pods}

    def pending(self) -> list[PendingGroup]:
        engine = self._analyzer.engine
        uncreated = refused_by_quota(engine, lambda workload: self._selects(workload, workload))
        return [*uncreated, *explain_pending(engine, self._pods)]

    def node_names(self) -> set[str]:
        """Return the nodes that the pods run on, and those that earlier runs keep from ever being Consolidatable."""
        names = {pod.node_name for pod in self._pods}
        for name, state in self._analyzer.engine.states.items():
            forecast = None if name in names else self._analyzer.forecast(state)
            if forecast and forecast.starves and any(self._selects(ref, ref) for ref in forecast.culprits):
                names.add(name)
        return names

    def holdings(self, reports: Sequence[NodeReport], thorough: NodeAnalyzer, harms: ComingHarms) -> Holdings:
        on_node: defaultdict[str, list[Pod]] = defaultdict(list)
        for pod in sorted(self._pods, key=lambda pod: pod.key):
            on_node[pod.node_name].append(pod)
        holds = self._holds(reports)
        holds[:_HOLDS_SIMULATED] = [_with_results(hold, thorough) for hold in holds[:_HOLDS_SIMULATED]]
        moves = _coming_moves(harms, reports, on_node)
        soonest_first = [*(move.node for move in moves), *reports]
        causes = (cause for report in soonest_first for cause in report.causes)
        warnings: dict[Ref, Cause] = {}
        for cause in causes:
            if isinstance(cause.finding, MoveHarmsWorkload):
                warnings.setdefault(cause.finding.workload, cause)
        return Holdings(
            selections=self._selections,
            pods=[pod for report in reports for pod in on_node[report.state.name]],
            holds=holds,
            moves=moves,
            freeable=[report for report in reports if self._alone_hold(report)],
            harms=list(warnings.values()),
        )

    def _alone_hold(self, report: NodeReport) -> bool:
        own = list(self._own_causes(report))
        others = [cause for cause in report.blockers if not any(cause is each for each in own)]
        return bool(own and report.savings) and not any(map(report.lasts, others))

    def _selects(self, pod: Ref, workload: Ref) -> bool:
        return any(selection.matches(pod, workload) for selection in self._selections)

    def _holds(self, reports: Iterable[NodeReport]) -> list[Hold]:
        causes: dict[tuple[str, Ref | None], Cause] = {}
        nodes: defaultdict[tuple[str, Ref | None], list[NodeReport]] = defaultdict(list)
        for report in sorted(reports, key=lambda each: (-_amount(each.savings), -_amount(each.price))):
            for key, cause in {_key(cause): cause for cause in self._own_causes(report)}.items():
                causes.setdefault(key, cause)
                nodes[key].append(report)
        holds = [Hold(cause, nodes[key]) for key, cause in causes.items()]
        return sorted(holds, key=_worth, reverse=True)

    def _own_causes(self, report: NodeReport) -> Iterator[Cause]:
        """A cause is the pods' own if it names one of them, or their workload."""
        causes = [cause for cause in report.blockers if not isinstance(cause.finding, Nominated)]
        if report.outcome and isinstance(report.outcome.causes[0].finding, PodsUnschedulable):
            causes.append(report.outcome.causes[0])
        for cause in causes:
            if cause.finding.clears == "recurring" and not report.lasts(cause):
                continue
            if any(self._is_own(ref) for ref in cause.finding.objects):
                yield cause

    def _is_own(self, ref: Ref) -> bool:
        return ref in self._refs or (ref.kind != "PodDisruptionBudget" and self._selects(ref, ref))


def _amount(money: Money | None) -> float:
    return money.total if money else 0.0


def _key(cause: Cause) -> tuple[str, Ref | None]:
    return cause.finding.code, cause.finding.subject


def _worth(hold: Hold) -> tuple[float, float]:
    return known_sum(each.savings for each in hold.nodes).total, known_sum(each.price for each in hold.nodes).total


def _with_results(hold: Hold, thorough: NodeAnalyzer) -> Hold:
    report = thorough.report(hold.nodes[0].state)
    causes = [*report.blockers, *(report.outcome.causes if report.outcome else ())]
    return replace(hold, cause=next((cause for cause in causes if _key(cause) == _key(hold.cause)), hold.cause))


def _coming_moves(
    harms: ComingHarms, reports: Iterable[NodeReport], on_node: Mapping[str, list[Pod]]
) -> list[ComingMove]:
    moves = []
    for report in reports:
        pods = [pod for pod in on_node[report.state.name] if not (pod.daemon or pod.mirror)]
        if pods and (why := harms.departing(report)):
            moves.append(ComingMove(why, report, pods))
    return sorted(moves, key=lambda move: get_args(Departing).index(move.why))
