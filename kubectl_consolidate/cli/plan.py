"""`plan`: what will Karpenter do, what does it leave, and what would free that?"""

import sys
from typing import TYPE_CHECKING

import click

from kubectl_consolidate.cli.command_flags import (
    exclude_option,
    horizon_option,
    max_risk_option,
    namespace_option,
    nodepool_option,
    trials_option,
)
from kubectl_consolidate.cli.flags import with_options
from kubectl_consolidate.errors import NEEDS_ACTION, UsageError

if TYPE_CHECKING:
    from kubectl_consolidate.analysis.plan.command import PlanRequest
    from kubectl_consolidate.analysis.plan.report import PlanReport
    from kubectl_consolidate.analysis.scenario import Scenario
    from kubectl_consolidate.cli.options import Options

_EXAMPLES = """\b
Examples:
  kubectl consolidate plan
  kubectl consolidate plan -o wide --exclude namespace/payments
  kubectl consolidate plan --what-if scheduler=most-allocated
  kubectl consolidate plan --by-namespace -o html > plan.html
"""


@with_options(extra_formats=("html", "patches"), sort_fields=(".method", ".decision", ".savings"))
@click.command("plan", epilog=_EXAMPLES)
@nodepool_option("Show only this NodePool; all are simulated")
@click.option(
    "--max-steps", metavar="N", type=click.IntRange(min=1), help="Stop after N steps, with no trials or fixes"
)
@click.option("--by-namespace", is_flag=True, help="Group the fixes by namespace, to hand to teams")
@max_risk_option
@exclude_option
@namespace_option()
@horizon_option
@trials_option
def command(
    options: "Options",
    pools: tuple[str, ...],
    max_steps: int | None,
    by_namespace: bool,
    namespace: str | None,
    max_risk: str,
    excluded: tuple[str, ...],
    horizon: float,
    trials: int | None,
) -> None:
    """Run Karpenter's loop until nothing moves. Show what it saves, what to change to save more, and what remains."""
    from kubectl_consolidate.advice.picks import SearchRequest
    from kubectl_consolidate.advice.risk import RiskLevel
    from kubectl_consolidate.analysis.plan.command import PlanRequest
    from kubectl_consolidate.analysis.selection import select_excluded
    from kubectl_consolidate.cli.usage import UsageRequest
    from kubectl_consolidate.cli.what_ifs import load_scenario

    if max_steps is not None and options.output.format == "patches":
        raise UsageError("-o patches needs the whole plan, so it cannot go with --max-steps")
    scenario = load_scenario(options, namespace=namespace, usage=UsageRequest(is_extra=True))
    # Only these show each fix alone.
    prices_alone = by_namespace or options.output.format not in ("", "wide", "patches", "name")
    search = SearchRequest(RiskLevel[max_risk.upper()], select_excluded(scenario.snapshot, excluded), prices_alone)
    report = answer(
        options, scenario, PlanRequest(pools, max_steps, horizon, trials, search=search), by_namespace=by_namespace
    )
    if options.output.exit_code and report.needs_action:
        raise SystemExit(NEEDS_ACTION)


def answer(
    options: "Options", scenario: "Scenario", request: "PlanRequest", *, by_namespace: bool = False
) -> "PlanReport":
    from kubectl_consolidate.analysis.plan.command import analyze_plan
    from kubectl_consolidate.cli.progress import progress_line
    from kubectl_consolidate.cli.reporting import start_report
    from kubectl_consolidate.cli.workers import map_for
    from kubectl_consolidate.report.plan.output import print_forecast, print_plan
    from kubectl_consolidate.value import replace

    context = start_report(options, scenario.snapshot, scenario.pricing)
    output = options.output
    forecasts: list[PlanReport] = []

    def show_forecast(report: "PlanReport") -> None:
        """On a terminal, the headline need not wait for the search."""
        if _is_terminal() and output.format in ("", "wide") and not output.no_headers:
            progress("")
            print_forecast(report, context, output)
            forecasts.append(report)

    with progress_line() as progress:
        trial_map = map_for(scenario.snapshot, progress)
        with trial_map.with_head_start() as lazy_map:
            request = replace(request, trial_map=trial_map, lazy_map=lazy_map, on_forecast=show_forecast)
            compared = analyze_plan(scenario, request, progress)
    print_plan(compared, context, output, by_namespace=by_namespace, forecast_is_shown=bool(forecasts))
    return compared.report


def _is_terminal() -> bool:
    return sys.stdout.isatty()
