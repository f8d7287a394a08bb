"""Prints `tune` in the format asked for."""

from collections.abc import Mapping

from kubectl_consolidate.advice.wording import FixWriter
from kubectl_consolidate.analysis.tune import TuneReport
from kubectl_consolidate.edits.commands import Patch
from kubectl_consolidate.report.context import Context
from kubectl_consolidate.report.output import OutputOptions, emit
from kubectl_consolidate.report.tune.document import tuning_json
from kubectl_consolidate.report.tune.manifests import tuning_manifest, tuning_patches
from kubectl_consolidate.report.tune.screen import TuneScreen


def print_tuning(report: TuneReport, written: Mapping[str, Patch], context: Context, options: OutputOptions) -> None:
    writer = FixWriter(report.snapshot, context.kubectl_flags)
    # A pool is named once, at its best option.
    best = {each.option.pool: each for each in reversed(report.options) if each.status == "saves"}
    emit(
        options,
        document=lambda: tuning_json(report, writer, context),
        text=TuneScreen(report, writer, context).show,
        names=(
            [f"nodepool/{each.option.pool}"] if best.get(each.option.pool) is each else [] for each in report.options
        ),
        patches=lambda: tuning_patches(report, writer, context),
        manifest=lambda: tuning_manifest(report, written, writer, context),
    )
