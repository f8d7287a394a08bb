"""`plan`: what will Karpenter do, what does it leave, and what would free that?"""

from typing import TYPE_CHECKING

import click

from kubectl_consolidate.cli import completers
from kubectl_consolidate.cli.flags import with_options
from kubectl_consolidate.errors import NEEDS_ACTION, UsageError

if TYPE_CHECKING:
    from kubectl_consolidate.analysis.plan.command import PlanRequest
    from kubectl_consolidate.analysis.plan.report import PlanReport
    from kubectl_consolidate.analysis.scenario import Scenario
    from kubectl_consolidate.cli.options import Options


def _seconds(_ctx: click.Context, _: click.Parameter, text: str) -> float:
    from kubectl_consolidate.cluster.times import parse_duration_with_days

    try:
        seconds = parse_duration_with_days(text)
    except ValueError:
        seconds = -1
    if not 0 <= seconds <= 365 * 86400:
        raise UsageError(f"--horizon takes a duration from 0s to 365d, such as 12h or 7d, not {text!r}")
    return seconds


horizon_option = click.option(
    "--horizon",
    metavar="DURATION",
    default="7d",
    callback=_seconds,
    help="Wait this long for timers, schedules and expiry; longer waits are blockers. Default 7d",
)
trials_option = click.option(
    "--trials",
    metavar="N",
    type=click.IntRange(min=0, max=1000),
    help="Seeded runs behind each range; 0 gives only the one path. The default suits the cluster's size",
)


@with_options(extra_formats=("html", "patches"), sort_fields=(".method", ".decision", ".savings"))
@click.command("plan")
@click.option(
    "--nodepool",
    "pools",
    metavar="NAME",
    multiple=True,
    help="Show only this NodePool; all are simulated",
    shell_complete=completers.node_pools,
)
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
@click.option(
    "-n",
    "--namespace",
    metavar="NAME",
    help="The namespace of manifests that name none",
    shell_complete=completers.namespaces,
)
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
    from kubectl_consolidate.analysis.plan.command import PlanRequest
    from kubectl_consolidate.cli.what_ifs import load_scenario
    from kubectl_consolidate.edits.risks import RiskLevel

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
        compared = analyze_plan(scenario, replace(request, trial_map=trial_map), progress)
    print_plan(
        compared, start_report(options, scenario.snapshot, scenario.pricing), options.output, by_namespace=by_namespace
    )
    return compared.report
