"""Prints `why` in the format asked for."""

from kubectl_consolidate.analysis.scenario import Compared
from kubectl_consolidate.analysis.why.command import WhyReport
from kubectl_consolidate.report.context import Context, compared_json
from kubectl_consolidate.report.output import OutputOptions, emit
from kubectl_consolidate.report.terminal import Screen, tell
from kubectl_consolidate.report.why.document import why_json
from kubectl_consolidate.report.why.holdings import show_holdings
from kubectl_consolidate.report.why.screen import show_nodes
from kubectl_consolidate.report.why.table import show_table


def print_why(compared: Compared[WhyReport], context: Context, options: OutputOptions) -> None:
    report = compared.report
    states = report.analyzer.engine.states

    def text(screen: Screen) -> None:
        if report.holdings:
            show_holdings(screen, report, report.holdings, compared.baseline, context)
        elif not report.chosen:
            tell("No nodes match." if states else "The cluster has no nodes.")
        elif report.request.names:
            show_nodes(screen, report, compared.baseline, context)
        else:
            show_table(screen, report, compared.baseline, context)

    refs = (states[name].ref if name in states else report.analyzer.departure(name).node for name in report.chosen)
    names = (f"{'node' if ref.kind == 'Node' else 'nodeclaim.karpenter.sh'}/{ref.name}" for ref in refs)
    emit(options, document=lambda: compared_json(compared, context, why_json), text=text, names=names)
