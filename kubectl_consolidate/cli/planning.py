"""Runs `plan` on a loaded scenario. Apart from the command, so that `--help` does not import the engine."""

from collections.abc import Sequence
from dataclasses import replace

from kubectl_consolidate.analysis.plan.report import outlook_of, plan_only
from kubectl_consolidate.analysis.selection import check_pools
from kubectl_consolidate.analysis.why.reports import NodeAnalyzer
from kubectl_consolidate.cli.answers import context_of
from kubectl_consolidate.cli.options import Options
from kubectl_consolidate.cli.progress import progress_line
from kubectl_consolidate.cli.what_ifs import Scenario
from kubectl_consolidate.disruption.engine import Engine
from kubectl_consolidate.report.context import Json
from kubectl_consolidate.report.fixes import FixWriter
from kubectl_consolidate.report.output import emit
from kubectl_consolidate.report.plan.screen import PlanScreen
from kubectl_consolidate.report.plan.view import shown_steps
from kubectl_consolidate.report.terminal import Screen


def answer_plan(
    options: Options, scenario: Scenario, pools: Sequence[str], *, max_steps: int | None, by_namespace: bool
) -> bool:
    """Returns whether a node that remains needs someone to act."""
    snapshot, market, unchanged = scenario
    today = Engine(snapshot, market)
    check_pools(today, pools)
    context = context_of(options, scenario)
    with progress_line() as show:
        outlook = outlook_of(snapshot, market, pools, max_steps, show)
        baseline = plan_only(unchanged, market, pools, max_steps) if unchanged else None
    fixes = FixWriter(today, context.kubectl_flags)

    def document() -> Json:
        from kubectl_consolidate.report.plan.document import plan_json

        report = plan_json(outlook, fixes, context)
        if baseline and unchanged:
            report["baseline"] = plan_json(baseline, fixes, replace(context, snapshot=unchanged, what_ifs=()))
        return report

    def text(screen: Screen) -> None:
        context.show_what_ifs(screen)
        PlanScreen(screen, outlook, fixes, context).show(baseline, by_namespace=by_namespace)
        context.show_provenance(screen)

    def html() -> str:
        from kubectl_consolidate.report.plan.page import plan_page

        return plan_page(outlook, baseline, today, fixes, context)

    steps = shown_steps(outlook) if outlook.plan.starts_now else []
    names = ([f"node/{state.name}" for state in step.nodes if not state.planned] for _, step in steps)
    emit(options, document=document, text=text, names=names, key="steps", html=html)
    if outlook.plan.finished or not options.exit_code:
        return any(report.needs_action for report in outlook.remaining)
    # A plan that was cut short has not looked at what remains.
    analyzer = NodeAnalyzer(today)
    return any(analyzer.report(state).needs_action for state in today.states.values() if outlook.shows(state))
