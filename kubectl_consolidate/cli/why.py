"""`why`: why is this node still here?"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from kubectl_consolidate.cli import completers
from kubectl_consolidate.cli.flags import with_options
from kubectl_consolidate.cli.options import Options
from kubectl_consolidate.errors import NEEDS_ACTION, UsageError

if TYPE_CHECKING:
    from kubectl_consolidate.analysis.scenario import Scenario
    from kubectl_consolidate.analysis.why.command import WhyReport
    from kubectl_consolidate.cluster.selectors import Selector


@with_options(sort_fields=(".node", ".nodePool", ".instanceType", ".price", ".verdict", ".reason", ".savings"))
@click.command("why")
@click.argument("nodes", nargs=-1, metavar="[NODE...]", shell_complete=completers.nodes)
@click.option("-A", "--all", "every", is_flag=True, help="A row for every node")
@click.option(
    "--nodepool",
    "pools",
    metavar="NAME",
    multiple=True,
    help="A row for each node of this NodePool",
    shell_complete=completers.node_pools,
)
@click.option("-l", "--selector", metavar="SELECTOR", help="A row for each node with these labels")
@click.option(
    "-n",
    "--namespace",
    metavar="NAME",
    help="The namespace of manifests that name none",
    shell_complete=completers.namespaces,
)
def command(
    options: Options,
    nodes: tuple[str, ...],
    every: bool,
    pools: tuple[str, ...],
    selector: str | None,
    namespace: str | None,
) -> None:
    """Say why each node is or is not consolidated: every cause, the fix, and what the fix saves.

    NODE is a Node or NodeClaim name, node/NAME, an instance ID, or the start of any of them.
    """
    if not (nodes or every or pools or selector is not None):
        raise UsageError("name a node, or use --all, --nodepool NAME or -l SELECTOR")
    if nodes and every:
        raise UsageError("name nodes or use --all, not both")
    from kubectl_consolidate.analysis.selection import parse_selector
    from kubectl_consolidate.cli.loading import LogRequest
    from kubectl_consolidate.cli.what_ifs import load_scenario

    labels = None if selector is None else parse_selector(selector)
    scenario = load_scenario(options, log=LogRequest(nodes) if nodes else None, namespace=namespace)
    report = answer(options, scenario, nodes, pools, labels)
    if options.output.exit_code and report.needs_action:
        raise SystemExit(NEEDS_ACTION)


def answer(
    options: Options,
    scenario: "Scenario",
    nodes: Sequence[str] = (),
    pools: Sequence[str] = (),
    selector: "Selector | None" = None,
) -> "WhyReport":
    from kubectl_consolidate.analysis.why.command import WhyRequest, analyze_why
    from kubectl_consolidate.cli.progress import progress_line
    from kubectl_consolidate.cli.reporting import start_report
    from kubectl_consolidate.report.why.output import print_why

    request = WhyRequest(
        nodes,
        pools,
        selector,
        detailed=bool(options.output.format),
        hypothetical=bool(options.evaluation.min_price_improvements),
    )
    with progress_line() as progress:
        compared = analyze_why(scenario, request, progress)
    print_why(compared, start_report(options, scenario.snapshot, scenario.pricing), options.output)
    return compared.report
