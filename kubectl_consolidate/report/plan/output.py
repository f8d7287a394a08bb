"""Prints `plan` in the format asked for. Each format's module is imported only if it is used."""

from collections.abc import Iterator

from kubectl_consolidate.advice.wording import FixWriter
from kubectl_consolidate.analysis.plan.report import PlanReport
from kubectl_consolidate.analysis.scenario import Compared
from kubectl_consolidate.report.context import Context, Json
from kubectl_consolidate.report.output import OutputOptions, emit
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
    fixes = FixWriter(report.snapshot, context.kubectl_flags)

    def document() -> Json:
        from kubectl_consolidate.report.context import compared_json
        from kubectl_consolidate.report.plan.document import plan_json

        return compared_json(compared, context, lambda each, its_context: plan_json(each, fixes, its_context))

    def text(screen: Screen) -> None:
        from kubectl_consolidate.report.plan.screen import PlanScreen

        PlanScreen(report, compared.baseline, fixes, context).show(
            screen, by_namespace=by_namespace, forecast_is_shown=forecast_is_shown
        )

    def patches() -> str:
        from kubectl_consolidate.report.plan.patches import plan_patches

        return plan_patches(report, fixes, context)

    def html() -> str:
        from kubectl_consolidate.report.plan.page import plan_page

        return plan_page(report, compared.baseline, fixes, context, by_namespace=by_namespace)

    emit(options, document=document, text=text, names=_resource_names(report), key="steps", html=html, patches=patches)


def print_forecast(report: PlanReport, context: Context, options: OutputOptions) -> None:
    from kubectl_consolidate.report.plan.screen import show_forecast

    screen = Screen.for_stdout(options.color)
    show_forecast(screen, report, context)
    screen.flush()


def _resource_names(report: PlanReport) -> Iterator[list[str]]:
    """Yield the existing nodes that each of the JSON's `steps` removes."""
    if report.plan.starts_now:
        for _, step in report.shown_steps:
            yield [f"node/{state.name}" for state in step.nodes if not state.planned]
