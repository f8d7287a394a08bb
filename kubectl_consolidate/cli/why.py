"""`why`: why is this node still here?"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from kubectl_consolidate.cli import completers
from kubectl_consolidate.cli.command_flags import (
    namespace_option,
    nodepool_option,
)
from kubectl_consolidate.cli.flags import with_options
from kubectl_consolidate.errors import NEEDS_ACTION, UsageError

if TYPE_CHECKING:
    from kubectl_consolidate.analysis.scenario import Scenario
    from kubectl_consolidate.analysis.why.command import WhyReport
    from kubectl_consolidate.cli.options import Options
    from kubectl_consolidate.cluster.meta import Selector

_EXAMPLES = """\b
Examples:
  kubectl consolidate why ip-10-0-1-7
  kubectl consolidate why --all --sort-by .price
  kubectl consolidate why deployment/api -n shop
  kubectl consolidate why --nodepool general --what-if consolidate-after=5m
"""


@with_options(sort_fields=(".node", ".nodePool", ".instanceType", ".price", ".verdict", ".reason", ".savings"))
@click.command("why", epilog=_EXAMPLES)
@click.argument("nodes", nargs=-1, metavar="[NODE... | KIND/NAME...]", shell_complete=completers.nodes_or_workloads)
@click.option("-A", "--all", "every", is_flag=True, help="A row for every node")
@nodepool_option("A row for each node of this NodePool")
@click.option("-l", "--selector", metavar="SELECTOR", help="A row for each node with these labels")
@namespace_option("The namespace of a workload or a manifest; alone, all of its pods")
def command(
    options: "Options",
    nodes: tuple[str, ...],
    every: bool,
    pools: tuple[str, ...],
    selector: str | None,
    namespace: str | None,
) -> None:
    """Say why each node is or is not consolidated: every cause, the fix, and what the fix saves.

    NODE is a Node or NodeClaim name, node/NAME, an instance ID, or the start of any of them.
    KIND/NAME is a workload, such as deployment/api or pod/api-0: see which nodes it holds, and which pods move next.
    """
    if not (nodes or every or pools or selector is not None or namespace):
        raise UsageError("name a node, or use --all, --nodepool NAME, -l SELECTOR, KIND/NAME or -n NAMESPACE")
    if nodes and every:
        raise UsageError("name nodes or use --all, not both")
    from kubectl_consolidate.analysis.selection import names_workload, parse_selector
    from kubectl_consolidate.cli.loading import LogRequest
    from kubectl_consolidate.cli.usage import UsageRequest
    from kubectl_consolidate.cli.what_ifs import load_scenario

    workloads = [text for text in nodes if names_workload(text)]
    if workloads and len(workloads) < len(nodes):
        raise UsageError("name nodes or workloads, not both")
    if workloads:
        nodes = ()
    labels = None if selector is None else parse_selector(selector)
    log = LogRequest(nodes) if nodes else None
    scenario = load_scenario(options, log=log, namespace=namespace, usage=UsageRequest(nodes, is_extra=True))
    # Beside --all or a node, -n is only for manifests.
    of_pods = None if every or nodes else namespace or None
    report = answer(options, scenario, nodes, pools, labels, workloads=workloads, namespace=of_pods)
    if options.output.exit_code and report.needs_action:
        raise SystemExit(NEEDS_ACTION)


def answer(
    options: "Options",
    scenario: "Scenario",
    nodes: Sequence[str] = (),
    pools: Sequence[str] = (),
    selector: "Selector | None" = None,
    *,
    workloads: Sequence[str] = (),
    namespace: str | None = None,
) -> "WhyReport":
    from kubectl_consolidate.analysis.why.command import WhyRequest, analyze_why
    from kubectl_consolidate.cli.progress import progress_line
    from kubectl_consolidate.cli.reporting import start_report
    from kubectl_consolidate.cli.workers import map_nodes
    from kubectl_consolidate.report.why.output import print_why

    request = WhyRequest(
        nodes,
        pools,
        selector,
        detailed=bool(options.output.format),
        hypothetical=bool(options.evaluation.min_price_improvements),
        workloads=workloads,
        namespace=namespace,
        # A screen weighs the answers against each other, so it needs them all in this process.
        node_map=None if options.output.format in ("", "wide") else map_nodes,
    )
    with progress_line() as progress:
        compared = analyze_why(scenario, request, progress)
    print_why(compared, start_report(options, scenario.snapshot, scenario.pricing), options.output)
    return compared.report
