"""Candidates for the word being typed, in the form that kubectl and the scripts of `completion` read."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import click

from kubectl_consolidate.cli.options import GLOBAL_FLAGS, Options, formats_of
from kubectl_consolidate.cli.words import (
    COMMANDS,
    flags_by_spelling,
    resolve,
    respell,
    subcommands,
    take_first_argument,
)
from kubectl_consolidate.errors import ConsolidateError
from kubectl_consolidate.value import Value

# The last line of an answer: a sum of these, as kubectl defines them.
FILES, NO_SPACE, NO_FILES = 0, 2, 4
TIMEOUT = "3s"

Candidates = Mapping[str, str] | Iterable[str]  # a mapping holds descriptions

_WHAT_IF_KEYS = (
    "consolidate-after",
    "policy",
    "feature-gates",
    "karpenter-version",
    "ignore",
    "manifest",
    "churn-ignored",
)
_WHAT_IF_VALUES = {
    "policy": ("WhenEmpty", "WhenEmptyOrUnderutilized", "Balanced"),
    "ignore": ("budgets", "pdbs", "preferences"),
    "feature-gates": ("SpotToSpotConsolidation=true", "SpotToSpotConsolidation=false"),
    "churn-ignored": ("CronJob", "Deployment", "Job", "StatefulSet"),
}
_SORT_FIELDS = {
    "why": (".node", ".nodePool", ".instanceType", ".price", ".verdict", ".reason", ".savings"),
    "plan": (".method", ".decision", ".savings"),
    "churn": (".node", ".nodePool", ".savings"),
    "catalog": (".instanceType", ".onDemandPrice", ".allocatable.cpu", ".allocatable.memory"),
}


class Typed(Value):
    """What is on the command line so far."""

    name: str | None
    command: click.Command
    words: list[str]  # without the command's name and the last word
    prefix: str  # the last word

    def values(self) -> dict[str, Any]:
        context = self.command.make_context("", respell(self.words, self.command.params), resilient_parsing=True)
        return {name: value for name, value in context.params.items() if value is not None}

    def options(self) -> Options:
        return Options(**{name: value for name, value in self.values().items() if name in Options._fields})


def answer(words: Sequence[str]) -> str:
    """One candidate on each line, with a tab before its description, then a colon and what the shell should do."""
    try:
        candidates, prefix = _candidates(list(words[:-1]), words[-1] if words else "")
    except (ConsolidateError, OSError):
        candidates, prefix = (), ""  # an error message would land in the middle of the user's command line
    if candidates is None:
        return f":{FILES}\n"
    described = candidates if isinstance(candidates, Mapping) else dict.fromkeys(candidates, "")
    # Names from a file were never checked by an API server, and the shell will put them on the command line.
    matches = [word for word in described if word.startswith(prefix) and _is_plain(word)]
    unfinished = matches and all(word.endswith("=") for word in matches)
    lines = [f"{word}\t{described[word]}".rstrip() for word in matches]
    return "\n".join([*lines, f":{NO_FILES + (NO_SPACE if unfinished else 0)}\n"])


def _is_plain(word: str) -> bool:
    return all(char.isalnum() or char in "-_.:/=@+," for char in word)


def _candidates(before: list[str], prefix: str) -> tuple[Candidates | None, str]:
    """None stands for file names."""
    name, rest = take_first_argument(before)
    if name in COMMANDS:
        _, command, rest = resolve(name, rest)
    elif name in (None, "help"):
        command = click.Command(None, params=list(GLOBAL_FLAGS))
    else:
        return (), prefix
    flags = flags_by_spelling(command.params)
    if rest and rest[-1] in flags and not flags[rest[-1]].is_flag:
        return _values_of(flags[rest[-1]], Typed(name, command, rest[:-1], prefix)), prefix
    spelling, equals, value = prefix.partition("=")
    if equals and spelling in flags:
        return _values_of(flags[spelling], Typed(name, command, rest, value)), value
    if prefix.startswith("-"):
        shown = {spelling: _summary(flag.help) for spelling, flag in flags.items() if not flag.hidden}
        return {**shown, "--help": "Show the help"}, prefix
    return (_arguments(Typed(name, command, rest, prefix)) if name in COMMANDS else COMMANDS), prefix


def _summary(text: str | None) -> str:
    return (text or "").partition(". ")[0].removesuffix(".")


def _arguments(typed: Typed) -> Candidates | None:
    if children := subcommands(typed.command):
        return {name: child.get_short_help_str(70) for name, child in children.items()}
    argument = next((param for param in typed.command.params if isinstance(param, click.Argument)), None)
    if argument is None or (argument.nargs == 1 and take_first_argument(typed.words)[0]):
        return ()
    if typed.name in ("why", "churn"):
        kind = "node/" if typed.prefix.startswith("node/") else ""
        return [kind + node for node in _names("Node", typed) if kind + node not in typed.words]
    if typed.name == "explain":
        from kubectl_consolidate.report.codes import CODES

        return sorted(CODES)
    return _values_of(argument, typed)


def _values_of(param: click.Parameter, typed: Typed) -> Candidates | None:
    if isinstance(param.type, click.Choice):
        return param.type.choices
    if isinstance(param.type, click.Path) or param.metavar in ("FILE", "PATH") or param.name in ("file", "path"):
        return None
    source = next((_FLAG_VALUES[spelling] for spelling in param.opts if spelling in _FLAG_VALUES), None)
    return source(typed) if source else ()


def _what_ifs(typed: Typed) -> Candidates:
    key, equals, started = typed.prefix.partition("=")
    if not equals:
        return [f"{key}=" for key in _WHAT_IF_KEYS]
    if key == "manifest":
        from glob import escape, glob

        return [f"{key}={path}" for path in sorted(glob(f"{escape(started)}*"))]
    return [f"{key}={value}" for value in _WHAT_IF_VALUES.get(key, ())]


def _names(kind: str, typed: Typed) -> list[str]:
    """Of the Nodes or the NodePools, in the files if there are any, else in the cluster."""
    options = typed.options()
    if options.files:
        from os.path import expanduser

        from kubectl_consolidate.sources.files.reader import read_files
        from kubectl_consolidate.sources.parse import Collector

        collector = Collector()
        # The shell has not expanded the words yet, and stdin is the terminal.
        read_files([expanduser(path) for path in options.files if path != "-"], collector)
        return [each.name for each in collector.parsed(kind)]
    from kubectl_consolidate.cli.loading import open_api
    from kubectl_consolidate.sources.live import resources

    api = open_api(options._replace(request_timeout=options.request_timeout or TIMEOUT), patient=False)
    return api.names(resources.NODES if kind == "Node" else resources.NODE_POOLS)


def _kubeconfig_names(section: str, typed: Typed) -> list[str]:
    import os
    import subprocess

    path = os.path.expanduser(typed.options().kubeconfig or "")
    command = ["kubectl", "config", "view", f"--kubeconfig={path}", f"--output=jsonpath={{.{section}[*].name}}"]
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout.split()


_FLAG_VALUES: dict[str, Callable[[Typed], Candidates]] = {
    "--output": lambda typed: formats_of(typed.name),
    "--sort-by": lambda typed: _SORT_FIELDS.get(typed.name or "", ()),
    "--what-if": _what_ifs,
    "--feature-gates": lambda _: _WHAT_IF_VALUES["feature-gates"],
    "--nodepool": partial(_names, "NodePool"),
    "--min-price-improvement": lambda typed: [f"{pool}=" for pool in _names("NodePool", typed)],
    "--context": partial(_kubeconfig_names, "contexts"),
    "--cluster": partial(_kubeconfig_names, "clusters"),
    "--user": partial(_kubeconfig_names, "users"),
}
