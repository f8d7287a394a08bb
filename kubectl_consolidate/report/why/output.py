"""Prints `why` in the format asked for. Each format's module is imported only if it is used."""

from collections.abc import Iterator

from kubectl_consolidate.analysis.scenario import Compared
from kubectl_consolidate.analysis.why.command import Answer, WhyReport
from kubectl_consolidate.analysis.why.departures import Departure
from kubectl_consolidate.report.context import Context, Json
from kubectl_consolidate.report.output import OutputOptions, emit
from kubectl_consolidate.report.terminal import Screen, tell


def print_why(compared: Compared[WhyReport], context: Context, options: OutputOptions) -> None:
    report = compared.report

    def document() -> Json:
        from kubectl_consolidate.report.context import compared_json
        from kubectl_consolidate.report.why.document import why_json

        return compared_json(compared, context, why_json)

    def text(screen: Screen) -> None:
        if report.holdings:
            from kubectl_consolidate.report.why.holdings import show_holdings

            show_holdings(screen, report, report.holdings, compared.baseline, context)
        elif not report.answers:
            tell("No nodes match." if report.node_names else "The cluster has no nodes.")
        elif report.named:
            from kubectl_consolidate.report.why.screen import show_nodes

            show_nodes(screen, report, compared.baseline, context)
        else:
            from kubectl_consolidate.report.why.table import show_table

            show_table(screen, report, compared.baseline, context)

    def names() -> Iterator[str]:
        yield from report.convert(_resource_name)

    emit(options, document=document, text=text, names=names())


def _resource_name(answer: Answer) -> str:
    named = answer if isinstance(answer, Departure) else answer.state.ref
    resource = "node" if named.kind == "Node" else "nodeclaim.karpenter.sh"
    return f"{resource}/{named.name}"
