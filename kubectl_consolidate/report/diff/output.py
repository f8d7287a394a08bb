"""Prints `diff` in the format asked for."""

from kubectl_consolidate.advice.wording import FixWriter
from kubectl_consolidate.analysis.diff.command import DiffReport
from kubectl_consolidate.report.context import Context
from kubectl_consolidate.report.diff.document import diff_document
from kubectl_consolidate.report.diff.markdown import diff_markdown
from kubectl_consolidate.report.diff.screen import DiffScreen
from kubectl_consolidate.report.markdown import print_markdown
from kubectl_consolidate.report.output import OutputOptions, emit


def print_diff(report: DiffReport, context: Context, options: OutputOptions) -> None:
    fixes = FixWriter(report.after.snapshot, context.kubectl_flags)
    if options.format == "markdown":
        print_markdown(diff_markdown(report, fixes, context))
        return
    emit(
        options,
        document=lambda: diff_document(report, fixes, context),
        text=DiffScreen(report, fixes, context).show,
        names=([f"node/{name}" for name in harm.effect.nodes] for harm in report.harms),
        key="harms",
    )
