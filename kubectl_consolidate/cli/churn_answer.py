"""Runs `churn`. Apart from the command, so that `--help` does not import the engine."""

from collections.abc import Sequence
from dataclasses import replace

from kubectl_consolidate.analysis.selection import select_nodes
from kubectl_consolidate.analysis.why.reports import NodeAnalyzer, NodeReport
from kubectl_consolidate.churn.forecast import Forecast
from kubectl_consolidate.churn.ranking import NodeChurn, PotentialSavings, with_potential_savings
from kubectl_consolidate.churn.recorded_nodes import cluster_of, is_recording_alone
from kubectl_consolidate.cli.answers import context_of
from kubectl_consolidate.cli.options import Options
from kubectl_consolidate.cli.what_ifs import Scenario, load_scenario
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.state import NodeState
from kubectl_consolidate.disruption.engine import Engine
from kubectl_consolidate.errors import ConsolidateError, UsageError
from kubectl_consolidate.findings.units import plural
from kubectl_consolidate.report.churn.screen import ChurnReport
from kubectl_consolidate.report.context import Context, Json
from kubectl_consolidate.report.output import emit
from kubectl_consolidate.report.terminal import Screen, tell

_NO_SCHEDULES = "CronJobs reset timers, but none was read, so their schedules are not in the forecasts."
_RECORDING_ALONE = "A recording alone gives no forecast or savings. For those, add a snapshot with a second -f."


def answer_churn(options: Options, names: Sequence[str], pools: Sequence[str], since: float | None) -> bool:
    """Returns whether --exit-code is given and a selected node needs someone to act."""
    scenario = _with_recording_noted(load_scenario(options, recording_suffices=True), options)
    analyzer = NodeAnalyzer(Engine(scenario.snapshot, scenario.market))
    chosen = _managed(analyzer.engine, select_nodes(analyzer.engine, names, pools), named=bool(names))
    if _lacks_schedules(analyzer, chosen):
        scenario = scenario._replace(snapshot=_noted(scenario.snapshot, _NO_SCHEDULES))
    context = context_of(options, scenario)
    start = None if since is None else context.now - since
    report = _report(analyzer, chosen, context, start)
    baseline = None
    if scenario.baseline:
        as_it_is = replace(context, snapshot=scenario.baseline, what_ifs=())
        baseline = _report(NodeAnalyzer(Engine(scenario.baseline, scenario.market)), chosen, as_it_is, start)

    def document() -> Json:
        return report.document() | ({"baseline": baseline.document()} if baseline else {})

    def text(screen: Screen) -> None:
        if not chosen:
            tell("No node that Karpenter manages matches.")
            return
        report.show(screen, every_node=bool(names), baseline=baseline)
        if scenario.snapshot.pools:
            context.show_provenance(screen)

    emit(options, document=document, text=text, names=(f"node/{churn.node.name}" for churn in report.nodes))
    return options.exit_code and any(
        churn.forecast.starves or analyzer.report(churn.node).needs_action for churn in report.nodes
    )


def _with_recording_noted(scenario: Scenario, options: Options) -> Scenario:
    snapshot = scenario.snapshot
    if snapshot.recording is None:
        return scenario
    if is_recording_alone(snapshot):
        if options.what_ifs or options.exit_code:
            raise UsageError("--what-if and --exit-code need a cluster beside the recording: add it with a second -f")
        alone = cluster_of(snapshot.recording, snapshot.now if options.now else None)
        return scenario._replace(snapshot=replace(alone, warnings=(_RECORDING_ALONE,)))
    return scenario._replace(snapshot=_noting_later_resets(snapshot))


def _noting_later_resets(snapshot: Snapshot) -> Snapshot:
    claims = snapshot.recording.claims.values() if snapshot.recording else ()
    later = sum(reset.at > snapshot.now for watched in claims for reset in watched.resets)
    note = f"The recording has {plural(later, 'reset')} after the snapshot, left out here. Take a newer snapshot."
    return _noted(snapshot, note) if later else snapshot


def _lacks_schedules(analyzer: NodeAnalyzer, names: Sequence[str]) -> bool:
    engine = analyzer.engine
    if not engine.snapshot.pools or any(ref.kind == "CronJob" for ref in engine.snapshot.workloads):
        return False
    histories = (analyzer.histories.of(engine.states[name]) for name in names)
    return any(ref.kind == "CronJob" for history in histories for ref, _ in history.by_workload())


def _noted(snapshot: Snapshot, note: str) -> Snapshot:
    return replace(snapshot, warnings=(*snapshot.warnings, note))


def _managed(engine: Engine, names: Sequence[str], *, named: bool) -> list[str]:
    timed = [name for name in names if engine.states[name].claim and engine.states[name].node]
    if named and (others := set(names).difference(timed)):
        name = min(others)
        cause = "has no Node yet" if engine.states[name].claim else "is not managed by Karpenter"
        raise ConsolidateError(f"{name} {cause}, so it has no consolidateAfter timer")
    return timed


def _report(analyzer: NodeAnalyzer, names: Sequence[str], context: Context, start: float | None) -> ChurnReport:
    return ChurnReport(
        [_churn(analyzer, analyzer.engine.states[name], context, start) for name in names], context, start
    )


def _churn(analyzer: NodeAnalyzer, node: NodeState, context: Context, start: float | None) -> NodeChurn:
    history = analyzer.histories.of(node)
    forecast = analyzer.forecast(node) or Forecast("settles", None)
    churn = NodeChurn(node, history if start is None else history.since(start), history, forecast)
    if not forecast.starves:
        return churn
    return with_potential_savings(churn, _prospect(analyzer.report(node), context), analyzer.histories)


def _prospect(report: NodeReport, context: Context) -> PotentialSavings:
    lasting = (cause.finding.code for cause in report.blockers if cause.finding.clears != "by-waiting")
    others = tuple(dict.fromkeys(code for code in lasting if code != "ConsolidateAfter"))
    if report.savings is not None:
        return PotentialSavings(context.amount(report.savings), others)
    return PotentialSavings(0.0 if report.outcome and report.outcome.decision.verdict == "keep" else None, others)
