"""`plan`: what will Karpenter do, what does it leave, and what would free that?"""

import click

from kubectl_consolidate.cli.options import Options, with_options


@click.command("plan")
@click.option("--nodepool", "pools", metavar="NAME", multiple=True, help="Show only this NodePool; all are simulated")
@click.option("--max-steps", metavar="N", type=click.IntRange(min=1), help="Stop after N steps, and seek no fixes")
@click.option("--by-namespace", is_flag=True, help="Group the fixes by namespace, to hand to teams")
@with_options
def command(options: Options, pools: tuple[str, ...], max_steps: int | None, by_namespace: bool) -> None:
    """Run Karpenter's loop until nothing moves. Show the steps, the nodes left, and what would free them."""
    from kubectl_consolidate.cli.planning import answer_plan
    from kubectl_consolidate.cli.what_ifs import load_scenario
    from kubectl_consolidate.cli.why import NEEDS_ACTION

    scenario = load_scenario(options)
    if answer_plan(options, scenario, pools, max_steps=max_steps, by_namespace=by_namespace) and options.exit_code:
        raise SystemExit(NEEDS_ACTION)
