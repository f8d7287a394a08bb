"""`demo`: the main commands on a bundled snapshot."""

import os
from dataclasses import replace

import click

from kubectl_consolidate.cli.flags import with_options
from kubectl_consolidate.cli.options import Options
from kubectl_consolidate.errors import UsageError

SNAPSHOT = os.path.join(os.path.dirname(__file__), "data", "demo.json")
_TOUR = {
    "ip-10-0-1-7": "A PDB holds this one",
    "ip-10-0-2-14": "This one just misses a node of half the price",
    "ip-10-0-3-21": "This one is about to be replaced",
    "ip-10-0-4-9": "A CronJob keeps resetting this one's timer",
}


@with_options()
@click.command("demo")
def command(options: Options) -> None:
    """Show the main commands on a small made-up cluster that comes with the plugin.

    With a machine-readable -o, only `why --all` is shown.
    """
    import shlex

    from kubectl_consolidate.analysis.plan.command import PlanRequest
    from kubectl_consolidate.cli import plan, why
    from kubectl_consolidate.cli.what_ifs import load_scenario
    from kubectl_consolidate.report.terminal import Screen

    if options.input.files:
        raise UsageError("demo reads its own snapshot; use why or plan with -f")
    options = replace(options, input=replace(options.input, files=(SNAPSHOT,)))
    scenario = load_scenario(options)
    scenario = replace(scenario, snapshot=replace(scenario.snapshot, context=""))
    if options.output.format not in ("", "wide"):
        why.answer(options, scenario)
        return

    def announce(comment: str, words: str, *, first: bool = False) -> None:
        screen = Screen.for_stdout(options.output.color)
        if not first:
            screen.line()
        screen.line(f"# {comment}", style="dim")
        screen.line(f"$ kubectl consolidate {words}", style="bold")
        screen.flush()

    announce("Every node of a made-up cluster", "why --all", first=True)
    why.answer(options, scenario)
    for node, comment in _TOUR.items():
        announce(comment, f"why {node}")
        why.answer(options, scenario, [node])
    # On four nodes the trials change no figure, and take longer than all the rest.
    announce("What Karpenter will do, and what would free the rest", "plan --trials 0")
    plan.answer(options, scenario, PlanRequest(trials=0))
    announce("Try any command on it, or leave out -f for your own cluster", f"churn -f {shlex.quote(SNAPSHOT)}")
