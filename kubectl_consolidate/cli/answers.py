"""Runs `why` on a loaded scenario. Apart from the command, so that `--help` does not import the engine."""

from collections.abc import Sequence
from dataclasses import replace

from kubectl_consolidate.analysis.selection import select_nodes
from kubectl_consolidate.analysis.why.departures import Departure, departed_names, departure
from kubectl_consolidate.analysis.why.reports import NodeAnalyzer, NodeReport
from kubectl_consolidate.cli.options import Options
from kubectl_consolidate.cli.progress import progress_line
from kubectl_consolidate.cli.what_ifs import Scenario
from kubectl_consolidate.cluster.selectors import Selector
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.disruption.engine import Engine
from kubectl_consolidate.report.context import Context, Json
from kubectl_consolidate.report.output import emit
from kubectl_consolidate.report.terminal import Screen, tell, warn
from kubectl_consolidate.report.why.screen import NodeScreen

_PROGRESS_EVERY = 100


def context_of(options: Options, scenario: Scenario) -> Context:
    """Also prints the warnings, once for the whole run."""
    for warning in scenario.snapshot.warnings:
        warn(warning)
    chosen = {"kubeconfig": options.kubeconfig, "context": options.context, "cluster": options.cluster}
    flags = tuple(f"--{name}={value}" for name, value in chosen.items() if value)
    return Context(scenario.snapshot, scenario.market.source, options.discount, options.what_ifs, flags)


def answer_why(
    options: Options, scenario: Scenario, names: Sequence[str], pools: Sequence[str], selector: Selector | None
) -> bool:
    """Returns whether a node needs someone to act."""

    def analyst_of(snapshot: Snapshot, *, thorough: bool) -> NodeAnalyzer:
        explained = 20 if names and options.output else 3
        engine, changed = Engine(snapshot, scenario.market), bool(scenario.baseline) and snapshot is scenario.snapshot
        hypothetical = changed or bool(options.min_price_improvements)
        return NodeAnalyzer(engine, thorough=thorough, pods_explained=explained, hypothetical=hypothetical)

    analyzer = analyst_of(scenario.snapshot, thorough=bool(names))
    engine = analyzer.engine
    chosen = select_nodes(engine, names, pools, selector, departed_names(engine, analyzer.events) if names else ())
    context = context_of(options, scenario)
    answers = _answers(analyzer, chosen)
    reports = [answer for answer in answers if isinstance(answer, NodeReport)]
    unchanged = analyst_of(scenario.baseline, thorough=False) if scenario.baseline else None
    before = _answers(unchanged, chosen) if unchanged else []
    baseline = {each.state.name: each for each in before if isinstance(each, NodeReport)}

    def document() -> Json:
        from kubectl_consolidate.report.why.document import WhyJson

        report = WhyJson(analyzer, context).document(answers)
        if unchanged:
            as_it_is = replace(context, snapshot=unchanged.engine.snapshot, what_ifs=())
            report["baseline"] = WhyJson(unchanged, as_it_is).document(before)
        return report

    def text(screen: Screen) -> None:
        if not answers:
            tell("No nodes match." if engine.states else "The cluster has no nodes.")
            return
        context.show_what_ifs(screen)
        if names:
            node_screen = NodeScreen(screen, analyzer, context)
            for position, answer in enumerate(screen.sorted(answers)):
                if position:
                    screen.blank()
                    screen.line("─" * screen.width, style="dim")
                node_screen.show(answer, baseline.get(answer.state.name) if isinstance(answer, NodeReport) else None)
        else:
            from kubectl_consolidate.report.why.table import show_table

            show_table(screen, reports, analyzer, context, baseline)
        context.show_provenance(screen, gap=len(answers) > 1 or not names or not node_screen.tight)

    emit(options, document=document, text=text, names=map(_resource_name, answers))
    return any(report.needs_action for report in reports)


def _answers(analyzer: NodeAnalyzer, names: Sequence[str]) -> list[NodeReport | Departure]:
    engine = analyzer.engine
    answers: list[NodeReport | Departure] = []
    with progress_line() as show:
        for done, name in enumerate(names, 1):
            state = engine.states.get(name)
            answers.append(analyzer.report(state) if state else departure(engine, analyzer.events, name))
            if done % _PROGRESS_EVERY == 0:
                show(f"Evaluated {done:,} of {len(names):,} nodes")
    return answers


def _resource_name(answer: NodeReport | Departure) -> str:
    kind, name = (answer.kind, answer.name) if isinstance(answer, Departure) else answer.state.ref[::2]
    return f"{'node' if kind == 'Node' else 'nodeclaim.karpenter.sh'}/{name}"
