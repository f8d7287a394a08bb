"""`demo`: the main commands on a bundled snapshot."""

import gc
import os
import shlex
from pkgutil import resolve_name

from kubectl_consolidate.cli.commands import COMMANDS, PROGRAM, parse
from kubectl_consolidate.cli.options import Options
from kubectl_consolidate.errors import UsageError
from kubectl_consolidate.report.terminal import Screen
from kubectl_consolidate.value import replace

SNAPSHOT = os.path.join(os.path.dirname(__file__), "data", "demo.json")
_TOUR = {
    "Every node of a made-up cluster": "why --all",
    "Why is this node still here?": "why ip-10-0-1-7",
    "Which nodes does this workload hold?": "why cronjob/export -n reports",
    # On four nodes more trials change no figure, and take longer than all the rest.
    "What should I fix first?": "plan --trials 0",
    "What would spot or arm64 save?": "tune --nodepool search --trials 0",
    "Why were my pods evicted?": "history deployment/index -n search",
    "Is this change safe?": "diff --what-if policy=search=WhenEmpty --trials 2",
}


def run(options: Options) -> None:
    if options.files:
        raise UsageError("demo reads its own snapshot; use why or plan with -f")
    options = replace(options, files=(SNAPSHOT,), output=replace(options.output, exit_code=False))
    if options.output.format not in ("", "wide"):
        _run_line("why --all", options)
        return
    screen = Screen.for_stdout(options.output.color)
    for question, line in _TOUR.items():
        _announce(screen, question, line)
        _run_line(line, options)
        screen.line()
        gc.collect(0)
    _announce(
        screen, "Try any command on it, or leave out -f for your own cluster", f"churn -f {shlex.quote(SNAPSHOT)}"
    )


def _announce(screen: Screen, question: str, line: str) -> None:
    screen.line(f"# {question}", style="dim")
    screen.line(f"$ {PROGRAM} {line}", style="bold")
    screen.flush()


def _run_line(line: str, given: Options) -> None:
    """Run a command line, with the global flags that `demo` was given."""
    name, *words = line.split()
    values = parse(name, words).params
    own = Options.take_from(values)
    options = replace(given, pools=own.pools, namespace=own.namespace, horizon=own.horizon, trials=own.trials)
    if name in ("history", "diff"):  # The one takes no what-if, and the other has its own.
        options = replace(options, what_ifs=own.what_ifs, min_price_improvements=())
    resolve_name(COMMANDS[name].runs)(options, **values)
