"""`why`: why is this node still here?"""

from kubectl_consolidate.analysis.selection import names_workload, parse_selector
from kubectl_consolidate.analysis.why.command import WhyRequest, analyze_why
from kubectl_consolidate.cli.loading import LogRequest, UsageRequest
from kubectl_consolidate.cli.options import Options
from kubectl_consolidate.cli.reporting import progress_line, start_report
from kubectl_consolidate.cli.what_ifs import load_scenario
from kubectl_consolidate.cli.workers import map_nodes
from kubectl_consolidate.errors import UsageError
from kubectl_consolidate.report.why.output import print_why


def run(options: Options, targets: tuple[str, ...], every: bool, selector: str | None) -> bool:
    if not (targets or every or options.pools or selector is not None or options.namespace):
        raise UsageError("name a node, or use --all, --nodepool NAME, -l SELECTOR, KIND/NAME or -n NAMESPACE")
    if targets and every:
        raise UsageError("name nodes or use --all, not both")
    workloads = [text for text in targets if names_workload(text)]
    if workloads and len(workloads) < len(targets):
        raise UsageError("name nodes or workloads, not both")
    nodes = () if workloads else targets
    request = WhyRequest(
        nodes,
        options.pools,
        None if selector is None else parse_selector(selector),
        detailed=bool(options.output.format or options.output.sort_by),  # --sort-by reads the JSON
        hypothetical=bool(options.min_price_improvements),
        workloads=workloads,
        # Beside --all or a node, -n is only for manifests.
        namespace=None if every or nodes else options.namespace or None,
        # A screen weighs the answers against each other, so it needs them all in this process.
        node_map=None if options.output.format in ("", "wide") else map_nodes,
    )
    scenario = load_scenario(
        options, log=LogRequest(nodes) if nodes else None, usage=UsageRequest(nodes, is_extra=True)
    )
    with progress_line() as progress:
        compared = analyze_why(scenario, request, progress)
    print_why(compared, start_report(options, scenario.snapshot, scenario.pricing), options.output)
    return options.output.exit_code and compared.report.needs_action
