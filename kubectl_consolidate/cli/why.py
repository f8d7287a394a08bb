"""`why`: why is this node still here?"""

import click

from kubectl_consolidate.cli.options import Options, with_options
from kubectl_consolidate.errors import UsageError

NEEDS_ACTION = 3


@click.command("why")
@click.argument("nodes", nargs=-1, metavar="[NODE...]")
@click.option("-A", "--all", "every", is_flag=True, help="A row for every node")
@click.option("--nodepool", "pools", metavar="NAME", multiple=True, help="A row for each node of this NodePool")
@click.option("-l", "--selector", metavar="SELECTOR", help="A row for each node with these labels")
@with_options
def command(
    options: Options, nodes: tuple[str, ...], every: bool, pools: tuple[str, ...], selector: str | None
) -> None:
    """Say why each node is or is not consolidated: every cause, the fix, and what the fix saves.

    NODE is a Node or NodeClaim name, node/NAME, an instance ID, or the start of any of them.
    """
    if not (nodes or every or pools or selector is not None):
        raise UsageError("name a node, or use --all, --nodepool NAME or -l SELECTOR")
    if nodes and every:
        raise UsageError("name nodes or use --all, not both")
    from kubectl_consolidate.analysis.selection import parse_selector
    from kubectl_consolidate.cli.answers import answer_why
    from kubectl_consolidate.cli.what_ifs import load_scenario

    labels = None if selector is None else parse_selector(selector)
    if answer_why(options, load_scenario(options), nodes, pools, labels) and options.exit_code:
        raise SystemExit(NEEDS_ACTION)
