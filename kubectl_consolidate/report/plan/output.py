"""Prints `plan` in the format asked for."""

from functools import partial

from kubectl_consolidate.advice.wording import FixWriter
from kubectl_consolidate.analysis.plan.report import PlanReport
from kubectl_consolidate.analysis.scenario import Compared
from kubectl_consolidate.report.context import Context, compared_json
from kubectl_consolidate.report.output import OutputOptions, emit
from kubectl_consolidate.report.plan.changes import sequence_patches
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
        patches=lambda: sequence_patches(report, writer, context),
    )


def print_forecast(report: PlanReport, context: Context, options: OutputOptions) -> None:
    screen = Screen.for_stdout(options.color)
    show_forecast(screen, report, context)
    screen.flush()
