"""Find the command among the words typed, and respell kubectl's forms of flags for click."""

from collections.abc import Collection, Iterable, Sequence
from importlib import import_module

import click

from kubectl_consolidate.cli.flags import GLOBAL_FLAGS

PROGRAM = "kubectl consolidate"
# The summaries are here so that listing the commands imports none of them.
COMMANDS = {
    "why": "Say why a node is or is not consolidated, and what would help",
    "plan": "Show what Karpenter will do, what it leaves, and what would help",
    "tune": "Price spot, arm64, other sizes, calmer settings and lower requests",
    "summary": "Show the cost, savings and stuck nodes of several clusters",
    "churn": "Name the workloads that keep resetting consolidateAfter",
    "history": "Say why nodes went, whether it was worth it, and how to calm it",
    "diff": "Show the harm a change would do, or what changed since a snapshot",
    "snapshot": "Save a cluster's state, to replay or attach to a bug report",
    "catalog": "Show the instance types and prices in use, their source and age",
    "explain": "Say what a finding's code means, and the usual remedies",
    "demo": "Show the main commands on a bundled snapshot, with no cluster",
    "completion": "Print a completion script for bash, zsh, fish or kubectl",
    "version": "Print the plugin's version",
}
_SWITCH_VALUES = {"true": True, "t": True, "1": True, "false": False, "f": False, "0": False}


def load_command(name: str) -> click.Command:
    command: click.Command = import_module(f"kubectl_consolidate.cli.{name}").command
    command.name = name
    return command


def flags_by_spelling(params: Iterable[click.Parameter]) -> dict[str, click.Option]:
    return {spelling: flag for flag in params if isinstance(flag, click.Option) for spelling in flag.opts}


def _takes_value(word: str, following: str) -> bool:
    """Return whether the following word belongs to this flag, which may be one of a command that is not yet known."""
    has_value = "=" in word or (not word.startswith("--") and len(word) != 2)
    if has_value or word in ("-h", "--help", "--version"):
        return False
    flag = flags_by_spelling(GLOBAL_FLAGS).get(word)
    if flag is None:
        flag = flags_by_spelling(param for name in COMMANDS for param in _all_params(load_command(name))).get(word)
    # A misspelt flag should be reported as that, and not its value as an unknown command.
    return not flag.is_flag if flag else following not in COMMANDS


def _all_params(command: click.Command) -> list[click.Parameter]:
    return [*command.params, *(param for child in subcommands(command).values() for param in child.params)]


def subcommands(command: click.Command) -> dict[str, click.Command]:
    return dict(command.commands) if isinstance(command, click.Group) else {}


def take_first_argument(words: Sequence[str]) -> tuple[str | None, list[str]]:
    """Split off the first word that is neither a flag nor a flag's value."""
    index = 0
    while index < len(words) and words[index] != "--":
        if not words[index].startswith("-"):
            return words[index], [*words[:index], *words[index + 1 :]]
        index += 2 if index + 1 < len(words) and _takes_value(words[index], words[index + 1]) else 1
    return None, list(words)


def resolve(name: str, words: Sequence[str]) -> tuple[list[str], click.Command, list[str]]:
    """Return the path to the innermost command named, that command, and the words left for it."""
    command = load_command(name)
    if children := subcommands(command):
        child, rest = take_first_argument(words)
        if child in children:
            return [name, child], children[child], rest
    return [name], command, list(words)


def respell(words: Sequence[str], params: Collection[click.Parameter]) -> list[str]:
    """kubectl lets a switch take a value, as in `--no-headers=true`, and a short flag an equals sign."""
    flags = flags_by_spelling(params)
    result: list[str] = []
    remaining = iter(words)
    for word in remaining:
        spelling, equals, value = word.partition("=")
        flag = flags.get(spelling)
        if word == "--":
            result += [word, *remaining]
        elif flag is None:
            result.append(word)
        elif not flag.is_flag:
            given = value if equals else next(remaining, None)
            result += [spelling] if given is None else [spelling, given]
        elif value.lower() not in _SWITCH_VALUES:
            result.append(word)
        elif _SWITCH_VALUES[value.lower()]:
            result.append(spelling)
        else:
            result = [earlier for earlier in result if earlier not in flag.opts]
    return result
