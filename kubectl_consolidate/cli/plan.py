"""`plan`: what will Karpenter do, what does it leave, and what would free that?"""

from typing import TYPE_CHECKING

import click

from kubectl_consolidate.cli.command_flags import (
    horizon_option,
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
  kubectl consolidate plan --max-risk restarts -o wide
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
@click.option(
    "--max-risk",
    metavar="LEVEL",
    type=click.Choice(["none", "restarts", "availability", "outage"], case_sensitive=False),
    default="availability",
    help="The riskiest change that the sequence may hold: none, restarts, availability (the default) or outage",
)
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
    horizon: float,
    trials: int | None,
) -> None:
    """Run Karpenter's loop until nothing moves. Show what it saves, what to change to save more, and what remains."""
    from kubectl_consolidate.advice.risk import RiskLevel
    from kubectl_consolidate.analysis.plan.command import PlanRequest
    from kubectl_consolidate.cli.what_ifs import load_scenario

    if max_steps is not None and options.output.format == "patches":
        raise UsageError("-o patches needs the whole plan, so it cannot go with --max-steps")
    request = PlanRequest(pools, max_steps, horizon, trials, max_risk=RiskLevel[max_risk.upper()])
    report = answer(options, load_scenario(options, namespace=namespace), request, by_namespace=by_namespace)
    if options.output.exit_code and report.needs_action:
        raise SystemExit(NEEDS_ACTION)


def answer(
    options: "Options", scenario: "Scenario", request: "PlanRequest", *, by_namespace: bool = False
) -> "PlanReport":
    from dataclasses import replace

    from kubectl_consolidate.analysis.plan.command import analyze_plan
    from kubectl_consolidate.cli.progress import progress_line
    from kubectl_consolidate.cli.reporting import start_report
    from kubectl_consolidate.cli.workers import map_for
    from kubectl_consolidate.report.plan.output import print_plan

    with progress_line() as progress:
        trial_map = map_for(scenario.snapshot, progress)
        with trial_map.with_head_start() as lazy_map:
            compared = analyze_plan(scenario, replace(request, trial_map=trial_map, lazy_map=lazy_map), progress)
    print_plan(
        compared, start_report(options, scenario.snapshot, scenario.pricing), options.output, by_namespace=by_namespace
    )
    return compared.report
