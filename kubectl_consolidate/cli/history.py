"""`history`: why did that node go, and was it worth it?"""

from typing import TYPE_CHECKING

import click

from kubectl_consolidate.cli import completers
from kubectl_consolidate.cli.command_flags import (
    namespace_option,
    nodepool_option,
    since_option,
)
from kubectl_consolidate.cli.flags import with_options
from kubectl_consolidate.errors import UsageError

if TYPE_CHECKING:
    from kubectl_consolidate.analysis.history.command import HistoryRequest
    from kubectl_consolidate.catalog.pricing_data import PricingData
    from kubectl_consolidate.cli.options import Options
    from kubectl_consolidate.cluster.snapshot import Snapshot

_EXAMPLES = """\b
Examples:
  kubectl consolidate history --nodepool general --since 12h
  kubectl consolidate history ip-10-0-3-21
  kubectl consolidate history deployment/api -n shop
  kubectl consolidate history -f karpenter.log.gz -f snapshot.json.gz
"""


@with_options(extra_formats=("html",), sort_fields=(".node", ".reason", ".lifetime", ".savings"))
@click.command("history", epilog=_EXAMPLES)
@click.argument("target", required=False, metavar="[NODE | KIND/NAME]", shell_complete=completers.nodes_or_workloads)
@namespace_option("The workload's namespace; alone, all of its pods")
@nodepool_option("Only the nodes of this NodePool")
@since_option("Only recent removals, such as 12h or 2d", takes_days=True)
def command(
    options: "Options", target: str | None, namespace: str | None, pools: tuple[str, ...], since: float | None
) -> None:
    """Say why each node went, what that evicted and saved, and what would calm it.

    It reads Karpenter's log and the events. -f takes a saved log, with or without a dump beside it.
    """
    from kubectl_consolidate.analysis.history.command import HistoryRequest
    from kubectl_consolidate.cli.loading import LogRequest, load, parse_now

    if options.evaluation.what_ifs or options.evaluation.min_price_improvements:
        raise UsageError("history tells what did happen; give --what-if and --min-price-improvement to plan")
    inputs = load(options, LogRequest())
    request = HistoryRequest(target, namespace or None, pools, since, until=parse_now(options.evaluation.now))
    answer(options, inputs.snapshot, inputs.pricing, request)


def answer(options: "Options", snapshot: "Snapshot", pricing: "PricingData", request: "HistoryRequest") -> None:
    from kubectl_consolidate.analysis.history.command import analyze_history
    from kubectl_consolidate.cli.reporting import start_report
    from kubectl_consolidate.report.history.output import print_history

    report = analyze_history(snapshot, pricing, request)
    print_history(report, start_report(options, report.snapshot, pricing, follows_bill=False), options.output)
