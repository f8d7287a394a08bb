"""`plan`: what will Karpenter do, what does it leave, and what would free that?"""

from typing import TYPE_CHECKING

import click

from kubectl_consolidate.cli import completers
from kubectl_consolidate.cli.flags import with_options
from kubectl_consolidate.cli.options import Options
from kubectl_consolidate.errors import NEEDS_ACTION

if TYPE_CHECKING:
    from kubectl_consolidate.analysis.plan.command import PlanRequest
    from kubectl_consolidate.analysis.plan.report import PlanReport
    from kubectl_consolidate.analysis.scenario import Scenario


@with_options(extra_formats=("html",), sort_fields=(".method", ".decision", ".savings"))
@click.command("plan")
@click.option(
    "--nodepool",
    "pools",
    metavar="NAME",
    multiple=True,
    help="Show only this NodePool; all are simulated",
    shell_complete=completers.node_pools,
)
@click.option("--max-steps", metavar="N", type=click.IntRange(min=1), help="Stop after N steps, and seek no fixes")
@click.option("--by-namespace", is_flag=True, help="Group the fixes by namespace, to hand to teams")
def command(options: Options, pools: tuple[str, ...], max_steps: int | None, by_namespace: bool) -> None:
    """Run Karpenter's loop until nothing moves. Show the steps, the nodes left, and what would free them."""
    from kubectl_consolidate.analysis.plan.command import PlanRequest
    from kubectl_consolidate.cli.what_ifs import load_scenario

    report = answer(options, load_scenario(options), PlanRequest(pools, max_steps), by_namespace=by_namespace)
    if options.output.exit_code and report.needs_action:
        raise SystemExit(NEEDS_ACTION)


def answer(
    options: Options, scenario: "Scenario", request: "PlanRequest", *, by_namespace: bool = False
) -> "PlanReport":
    from kubectl_consolidate.analysis.plan.command import analyze_plan
    from kubectl_consolidate.cli.progress import progress_line
    from kubectl_consolidate.cli.reporting import start_report
    from kubectl_consolidate.report.plan.output import print_plan

    with progress_line() as progress:
        compared = analyze_plan(scenario, request, progress)
    print_plan(
        compared, start_report(options, scenario.snapshot, scenario.pricing), options.output, by_namespace=by_namespace
    )
    return compared.report
