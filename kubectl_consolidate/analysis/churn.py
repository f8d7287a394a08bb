"""`churn`: which workloads reset each node's timer, whether it will run out, and what that costs."""

from collections.abc import Sequence
from math import fsum

from kubectl_consolidate.analysis.scenario import Compared, Scenario
from kubectl_consolidate.analysis.selection import select_nodes
from kubectl_consolidate.analysis.why.contradictions import missed_reset
from kubectl_consolidate.analysis.why.reports import NodeAnalyzer, NodeReport
from kubectl_consolidate.cluster.caveats import Caveat, Notice
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.state import NodeState
from kubectl_consolidate.disruption.blockers import timer_ends_at
from kubectl_consolidate.disruption.engine import Engine
from kubectl_consolidate.errors import ConsolidateError, UsageError
from kubectl_consolidate.findings.pool_blockers import ConsolidateAfter
from kubectl_consolidate.history.resets.forecast import Forecast
from kubectl_consolidate.history.resets.ranking import (
    NodeChurn,
    PotentialSavings,
    WorkloadChurn,
    ranked_workloads,
    with_potential_savings,
)
from kubectl_consolidate.history.resets.recorded_nodes import cluster_of, is_recording_alone
from kubectl_consolidate.text.units import plural
from kubectl_consolidate.value import Value, replace


class ChurnRequest(Value):
    names: Sequence[str] = ()  # none means every node that Karpenter manages
    pools: Sequence[str] = ()
    since: float | None = None  # how many seconds back to count resets
    discount: float = 0.0  # percent; workloads are ranked by the savings as shown
    now_given: bool = False  # if not, a recording alone is read as of its end
    check_action: bool = False  # whether to work out `needs_action`, which simulates every node


class ChurnReport(Value):
    snapshot: Snapshot
    nodes: Sequence[NodeChurn]  # the most urgent first
    workloads: Sequence[WorkloadChurn]  # the most costly first
    start: float | None  # where --since begins; the nodes' histories are already cut to it
    named: bool  # whether the nodes were asked for by name
    needs_action: bool = False

    @property
    def held(self) -> list[NodeChurn]:
        return [churn for churn in self.nodes if churn.forecast.starves]

    @property
    def savings_at_stake(self) -> float:
        return fsum(_savings(churn) for churn in self.held)


def analyze_churn(scenario: Scenario, request: ChurnRequest) -> Compared[ChurnReport]:
    snapshot = _with_recording(scenario, request)
    analyzer = NodeAnalyzer(Engine(snapshot, scenario.pricing))
    chosen = _managed(analyzer.engine, request)
    start = None if request.since is None else snapshot.now - request.since
    report = _report(analyzer, chosen, start, request)
    if _lacks_schedules(report):
        note = Notice("CronJobs reset timers, but none was read, so their schedules are not in the forecasts.")
        report = replace(report, snapshot=_noted(snapshot, note))
    if request.check_action:
        blocked = (analyzer.report(churn.node).needs_action for churn in report.nodes)
        report = replace(report, needs_action=bool(report.held) or any(blocked))

    def analyze_baseline(unchanged: Snapshot) -> ChurnReport:
        return _report(NodeAnalyzer(Engine(unchanged, scenario.pricing)), chosen, start, request)

    return scenario.compare(report, analyze_baseline)


def _with_recording(scenario: Scenario, request: ChurnRequest) -> Snapshot:
    """Return the snapshot to analyse. A recording alone stands in for a cluster."""
    snapshot, recording = scenario.snapshot, scenario.snapshot.recording
    if recording is None:
        return snapshot
    if is_recording_alone(snapshot):
        if scenario.baseline or request.check_action:
            raise UsageError("--what-if and --exit-code need a cluster beside the recording: add it with a second -f")
        alone = cluster_of(recording, snapshot.now if request.now_given else None)
        note = Notice("A recording alone gives no forecast or savings.", "For those, add a snapshot with a second -f.")
        return replace(alone, warnings=(note,))
    later = sum(reset.at > snapshot.now for watched in recording.claims.values() for reset in watched.resets)
    note = Notice(
        f"The recording has {plural(later, 'reset')} after the snapshot, left out here.", "Take a newer snapshot."
    )
    return _noted(snapshot, note) if later else snapshot


def _lacks_schedules(report: ChurnReport) -> bool:
    snapshot = report.snapshot
    if not snapshot.pools or any(ref.kind == "CronJob" for ref in snapshot.workloads):
        return False
    return any(ref.kind == "CronJob" for churn in report.nodes for ref, _ in churn.whole_history.by_workload())


def _noted(snapshot: Snapshot, note: Caveat) -> Snapshot:
    return replace(snapshot, warnings=(*snapshot.warnings, note))


def _managed(engine: Engine, request: ChurnRequest) -> list[str]:
    """Return the selected nodes that have a timer. Naming one that has none is an error."""
    selected = select_nodes(engine, request.names, request.pools)
    timed = [name for name in selected if engine.states[name].claim and engine.states[name].node]
    if request.names and (others := set(selected).difference(timed)):
        name = min(others)
        cause = "has no Node yet" if engine.states[name].claim else "is not managed by Karpenter"
        raise ConsolidateError(f"{name} {cause}, so it has no consolidateAfter timer")
    return timed


def _report(analyzer: NodeAnalyzer, chosen: Sequence[str], start: float | None, request: ChurnRequest) -> ChurnReport:
    engine = analyzer.engine
    nodes = [_node_churn(analyzer, engine.states[name], start, request.discount) for name in chosen]
    return ChurnReport(
        engine.snapshot, sorted(nodes, key=_urgency), ranked_workloads(nodes), start, bool(request.names)
    )


def _node_churn(analyzer: NodeAnalyzer, node: NodeState, start: float | None, discount: float) -> NodeChurn:
    history = analyzer.histories.of(node)
    forecast = analyzer.forecast(node) or Forecast("settles", None)
    recent = history if start is None else history.since(start)
    churn = NodeChurn(node, recent, history, forecast, timer_ends_at(node, forecast.consolidate_after))
    if missed := missed_reset(analyzer.histories, node, forecast.consolidate_after, analyzer.engine.now):
        churn = replace(churn, missed_reset=missed)
    if not forecast.starves:
        return churn
    return with_potential_savings(churn, _potential_savings(analyzer.report(node), discount), analyzer.histories)


def _potential_savings(report: NodeReport, discount: float) -> PotentialSavings:
    lasting = (cause.finding.code for cause in report.blockers if cause.finding.clears != "by-waiting")
    others = tuple(dict.fromkeys(code for code in lasting if code != ConsolidateAfter.code))
    if report.savings is not None:
        return PotentialSavings(report.savings.discounted(discount), others, report.savings)
    is_kept = report.outcome is not None and report.outcome.decision.verdict == "keep"
    return PotentialSavings(0.0 if is_kept else None, others)


def _savings(churn: NodeChurn) -> float:
    return (churn.potential.savings or 0) if churn.potential else 0


def _urgency(churn: NodeChurn) -> tuple[bool, float, bool, int, str]:
    forecast = churn.forecast
    return not forecast.starves, -_savings(churn), not forecast.recurring, -len(churn.history.resets), churn.node.name
