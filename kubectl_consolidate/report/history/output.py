"""Prints `history` in the format asked for."""

from kubectl_consolidate.advice.wording import FixWriter
from kubectl_consolidate.analysis.history.command import HistoryReport
from kubectl_consolidate.report.context import Context
from kubectl_consolidate.report.history.document import history_document
from kubectl_consolidate.report.history.screen import HistoryScreen
from kubectl_consolidate.report.output import OutputOptions, emit


def print_history(report: HistoryReport, context: Context, options: OutputOptions) -> None:
    fixes = FixWriter(report.snapshot, context.kubectl_flags)

    def html() -> str:
        from kubectl_consolidate.report.history.page import history_page

        return history_page(report, fixes, context)

    lives = (item.removal.life for item in report.items)
    emit(
        options,
        document=lambda: history_document(report, fixes, context),
        text=HistoryScreen(report, fixes, context, every_row=bool(options.sort_by)).show,
        names=(f"node/{life.node}" if life.node else f"nodeclaim/{life.claim}" for life in lives),
        html=html,
    )
