"""`demo`: the main commands on a bundled snapshot."""

import os

import click

from kubectl_consolidate.cli.flags import with_options
from kubectl_consolidate.cli.options import Options
from kubectl_consolidate.errors import UsageError
from kubectl_consolidate.value import replace

SNAPSHOT = os.path.join(os.path.dirname(__file__), "data", "demo.json")
_WHAT_IF = "policy=search=WhenEmpty"


@with_options()
@click.command("demo")
def command(options: Options) -> None:
    """Show the main commands on a small made-up cluster that comes with the plugin.

    With a machine-readable -o, only `why --all` is shown.
    """
    import shlex

    from kubectl_consolidate.analysis.diff.command import DiffRequest
    from kubectl_consolidate.analysis.history.command import HistoryRequest
    from kubectl_consolidate.analysis.plan.command import PlanRequest
    from kubectl_consolidate.analysis.tune import TuneRequest
    from kubectl_consolidate.cli import diff, history, plan, tune, why
    from kubectl_consolidate.cli.what_ifs import load_scenario
    from kubectl_consolidate.report.terminal import Screen

    if options.input.files:
        raise UsageError("demo reads its own snapshot; use why or plan with -f")
    options = replace(options, input=replace(options.input, files=(SNAPSHOT,)))
    scenario = load_scenario(options)
    if options.output.format not in ("", "wide"):
        why.answer(options, scenario)
        return

    def announce(question: str, words: str, *, first: bool = False) -> None:
        screen = Screen.for_stdout(options.output.color)
        if not first:
            screen.line()
        screen.line(f"# {question}", style="dim")
        screen.line(f"$ kubectl consolidate {words}", style="bold")
        screen.flush()

    announce("Every node of a made-up cluster", "why --all", first=True)
    why.answer(options, scenario)
    announce("Why is this node still here?", "why ip-10-0-1-7")
    why.answer(options, scenario, ["ip-10-0-1-7"])
    announce("Which nodes does this workload hold?", "why cronjob/export -n reports")
    why.answer(options, scenario, workloads=["cronjob/export"], namespace="reports")
    # On four nodes more trials change no figure, and take longer than all the rest.
    announce("What should I fix first?", "plan --trials 0")
    plan.answer(options, scenario, PlanRequest(trials=0))
    announce("What would spot or arm64 save?", "tune --nodepool search --trials 0")
    tune.answer(options, scenario, TuneRequest(pools=("search",), trials=0))
    announce("Why were my pods evicted?", "history deployment/index -n search")
    history.answer(options, scenario.snapshot, scenario.pricing, HistoryRequest("deployment/index", "search"))
    announce("Is this change safe?", f"diff --what-if {_WHAT_IF} --trials 2")
    changed = replace(options, evaluation=replace(options.evaluation, what_ifs=(_WHAT_IF,)))
    diff.answer(changed, load_scenario(changed), DiffRequest(discount=options.output.discount, trials=2))
    announce("Try any command on it, or leave out -f for your own cluster", f"churn -f {shlex.quote(SNAPSHOT)}")
