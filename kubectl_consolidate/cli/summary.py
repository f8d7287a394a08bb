"""`summary`: what does each cluster cost, what could it save, and is it stuck?"""

from typing import TYPE_CHECKING

import click

from kubectl_consolidate.cli import completers
from kubectl_consolidate.cli.command_flags import horizon_option, trials_option
from kubectl_consolidate.cli.flags import with_options
from kubectl_consolidate.errors import NEEDS_ACTION

if TYPE_CHECKING:
    from kubectl_consolidate.cli.options import Options

_EXAMPLES = """\b
Examples:
  kubectl consolidate summary --all-contexts
  kubectl consolidate summary --contexts prod,staging -o prometheus
  kubectl consolidate summary prod.json.gz staging.json.gz -o markdown
"""


@with_options(extra_formats=("markdown", "prometheus"), sort_fields=(".context", ".price", ".safeSavings.median"))
@click.command("summary", epilog=_EXAMPLES)
@click.argument("snapshots", nargs=-1, metavar="[SNAPSHOT...]", type=click.Path(readable=False))
@click.option(
    "--contexts",
    metavar="A,B",
    multiple=True,
    help="The kubeconfig contexts to read",
    shell_complete=completers.context_lists,
)
@click.option("--all-contexts", is_flag=True, help="Read every context of the kubeconfig")
@horizon_option
@trials_option
def command(
    options: "Options",
    snapshots: tuple[str, ...],
    contexts: tuple[str, ...],
    all_contexts: bool,
    horizon: float,
    trials: int | None,
) -> None:
    """Give a row for each cluster: its cost, where it settles, what changes would save, and what is stuck."""
    from kubectl_consolidate.analysis.plan.command import PlanRequest
    from kubectl_consolidate.cli.several_clusters import choose_clusters, summarize_clusters
    from kubectl_consolidate.report.summary.output import print_summary

    chosen = choose_clusters(options, snapshots, contexts, all_contexts)
    clusters = summarize_clusters(chosen, PlanRequest(horizon=horizon, trials=trials))
    print_summary(clusters, options.output)
    if any(each.error for each in clusters):
        raise SystemExit(1)
    if options.output.exit_code and any(each.figures and each.figures.needs_action for each in clusters):
        raise SystemExit(NEEDS_ACTION)
