"""`churn`: which workloads reset consolidateAfter, and will the timer ever run out?"""

from typing import TYPE_CHECKING

import click

from kubectl_consolidate.cli import completers
from kubectl_consolidate.cli.command_flags import (
    nodepool_option,
    since_option,
)
from kubectl_consolidate.cli.flags import with_options
from kubectl_consolidate.errors import NEEDS_ACTION, UsageError

if TYPE_CHECKING:
    from kubectl_consolidate.cli.options import Options

_EXAMPLES = """\b
Examples:
  kubectl consolidate churn --nodepool general --since 30m
  kubectl consolidate churn --what-if churn-ignored=CronJob
  kubectl consolidate churn --watch --record churn.jsonl
  kubectl consolidate churn -f snapshot.json.gz -f churn.jsonl
"""


@with_options(sort_fields=(".node", ".nodePool", ".savings"))
@click.command("churn", epilog=_EXAMPLES)
@click.argument("nodes", nargs=-1, metavar="[NODE...]", shell_complete=completers.nodes)
@nodepool_option("Only the nodes of this NodePool")
@since_option("Count and draw only recent resets, such as 30m")
@click.option("-w", "--watch", is_flag=True, help="Print each reset as it happens, until Ctrl-C")
@click.option("--record", metavar="FILE", help="With --watch, append every reset to a file that -f reads back")
def command(
    options: "Options",
    nodes: tuple[str, ...],
    pools: tuple[str, ...],
    since: float | None,
    watch: bool,
    record: str | None,
) -> None:
    """Name the workloads that reset consolidateAfter, and say whether each node's timer will ever run out."""
    if record is not None and not watch:
        raise UsageError("--record needs --watch")
    if since and watch:
        raise UsageError("--watch shows resets from now on, so it cannot be used with --since")
    if watch:
        from kubectl_consolidate.cli.watch import watch_churn

        watch_churn(options, nodes, pools, record)
        return
    from kubectl_consolidate.analysis.churn import ChurnRequest, analyze_churn
    from kubectl_consolidate.cli.reporting import start_report
    from kubectl_consolidate.cli.what_ifs import load_scenario
    from kubectl_consolidate.report.churn.output import print_churn

    scenario = load_scenario(options, recording_suffices=True)
    request = ChurnRequest(
        nodes,
        pools,
        since,
        options.output.discount,
        now_given=bool(options.evaluation.now),
        check_action=options.output.exit_code,
    )
    compared = analyze_churn(scenario, request)
    print_churn(
        compared, start_report(options, compared.report.snapshot, scenario.pricing, follows_bill=False), options.output
    )
    if compared.report.needs_action:
        raise SystemExit(NEEDS_ACTION)
