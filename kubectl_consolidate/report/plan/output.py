"""Prints `plan` in the format asked for."""

from functools import partial

from kubectl_consolidate.advice.wording import FixWriter
from kubectl_consolidate.analysis.plan.report import PlanReport
from kubectl_consolidate.analysis.scenario import Compared
from kubectl_consolidate.edits.commands import Patch
from kubectl_consolidate.report.context import Context, compared_json
from kubectl_consolidate.report.output import OutputOptions, emit
from kubectl_consolidate.report.plan.changes import (
    DECISIONS_TITLE,
    commented_yaml,
    describe_search,
    describe_sequence_end,
    figures,
    patch_comments,
    sequence_title,
    worded_decisions,
    worded_sequence,
)
from kubectl_consolidate.report.plan.document import plan_json
from kubectl_consolidate.report.plan.screen import PlanScreen, show_forecast
from kubectl_consolidate.report.terminal import Screen


def print_plan(
    compared: Compared[PlanReport],
    context: Context,
    options: OutputOptions,
    *,
    by_namespace: bool = False,
    forecast_is_shown: bool = False,
) -> None:
    report = compared.report
    writer = FixWriter(report.snapshot, context.kubectl_flags)
    screen = PlanScreen(report, compared.baseline, writer, context)
    # These are the JSON's `steps`, which has none if they all wait.
    steps = report.shown_steps if report.plan.starts_now else []

    def html() -> str:
        from kubectl_consolidate.report.plan.page import plan_page  # Jinja2 is slow to load.

        return plan_page(report, compared.baseline, writer, context, by_namespace=by_namespace)

    emit(
        options,
        document=lambda: compared_json(compared, context, lambda each, its: plan_json(each, writer, its)),
        text=partial(screen.show, by_namespace=by_namespace, forecast_is_shown=forecast_is_shown),
        names=([f"node/{state.name}" for state in step.nodes if not state.planned] for _, step in steps),
        key="steps",
        html=html,
        patches=lambda: _patches(report, writer, context),
    )


def print_forecast(report: PlanReport, context: Context, options: OutputOptions) -> None:
    screen = Screen.for_stdout(options.color)
    show_forecast(screen, report, context)
    screen.flush()


def _patches(report: PlanReport, writer: FixWriter, context: Context) -> str:
    """Return the sequence as Kustomize patches, after comments with each change's risk."""
    comments = [f"{sequence_title(report, context)}:" if report.sequence else "There is nothing to patch."]
    patches: list[Patch] = []
    for number, (entry, wordings) in enumerate(worded_sequence(report, writer), 1):
        comments += [f"{number}. {figures(entry, context)}", *patch_comments(wordings)]
        patches += (patch for each in wordings for patch in each.patches)
    if report.sequence:
        comments.append(describe_sequence_end(report, context))
    if report.decisions:
        comments.append(f"{DECISIONS_TITLE}, and not patched here:")
    for fix, wordings in worded_decisions(report, writer):
        comments += [f"- {figures(fix, context)}", *patch_comments(wordings, is_patched=False)]
    if report.search and (search := describe_search(report.search)):
        comments.append(search)
    return commented_yaml(comments, patches)
