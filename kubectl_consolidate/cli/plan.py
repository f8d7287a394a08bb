"""`plan`: what will Karpenter do, what does it leave, and what would free that?"""

import sys

from kubectl_consolidate.advice.picks import SearchLimits, SearchRequest
from kubectl_consolidate.advice.risk import RiskLevel
from kubectl_consolidate.analysis.plan.command import PlanRequest, analyze_plan
from kubectl_consolidate.analysis.plan.report import PlanReport
from kubectl_consolidate.analysis.selection import select_excluded
from kubectl_consolidate.cli.loading import UsageRequest
from kubectl_consolidate.cli.options import Options
from kubectl_consolidate.cli.reporting import progress_line, start_report
from kubectl_consolidate.cli.what_ifs import load_scenario
from kubectl_consolidate.cli.workers import map_for
from kubectl_consolidate.errors import UsageError
from kubectl_consolidate.report.plan.screen import print_forecast, print_plan


def run(options: Options, max_steps: int | None, by_namespace: bool) -> bool:
    output = options.output
    if max_steps is not None and output.format == "patches":
        raise UsageError("-o patches needs the whole plan, so it cannot go with --max-steps")
    scenario = load_scenario(options, usage=UsageRequest(is_extra=True))
    # Only these show each fix alone.
    prices_alone = by_namespace or output.format not in ("", "wide", "patches", "name")
    excluded = select_excluded(scenario.snapshot, options.excluded)
    # Names are those of Karpenter's own steps, so no change is sought.
    limits = SearchLimits(work=0, work_per_node=0) if output.format == "name" else SearchLimits()
    search = SearchRequest(RiskLevel[options.max_risk.upper()], excluded, prices_alone, limits)
    context = start_report(options, scenario.snapshot, scenario.pricing)
    forecasts: list[PlanReport] = []

    def show_forecast(report: PlanReport) -> None:
        """Print the headline on a terminal, where it need not wait for the search."""
        if _is_terminal() and output.format in ("", "wide") and not output.no_headers:
            progress("")
            print_forecast(report, context, output)
            forecasts.append(report)

    with progress_line() as progress, map_for(scenario.snapshot, progress) as trial_map:
        request = PlanRequest(
            options.pools,
            max_steps,
            options.horizon,
            options.trials,
            trial_map,
            search=search,
            on_forecast=show_forecast,
        )
        compared = analyze_plan(scenario, request, progress)
    print_plan(compared, context, output, by_namespace=by_namespace, forecast_is_shown=bool(forecasts))
    return output.exit_code and compared.report.needs_action


def _is_terminal() -> bool:
    return sys.stdout.isatty()
