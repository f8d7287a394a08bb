"""Prints `churn` in the format asked for."""

from kubectl_consolidate.analysis.churn import ChurnReport
from kubectl_consolidate.analysis.scenario import Compared
from kubectl_consolidate.report.churn.document import churn_json
from kubectl_consolidate.report.churn.screen import ChurnScreen
from kubectl_consolidate.report.context import Context, compared_json
from kubectl_consolidate.report.output import OutputOptions, emit
from kubectl_consolidate.report.terminal import Screen, tell


def print_churn(compared: Compared[ChurnReport], context: Context, options: OutputOptions) -> None:
    report = compared.report

    def text(screen: Screen) -> None:
        if not report.nodes:
            tell("No node that Karpenter manages matches.")
            return
        ChurnScreen(report, context).show(screen, compared.baseline)
        if report.snapshot.pools:
            context.show_provenance(screen)

    names = (f"node/{churn.node.name}" for churn in report.nodes)
    emit(options, document=lambda: compared_json(compared, context, churn_json), text=text, names=names)
