"""From the words typed to a command and its values, in any of the spellings that kubectl takes."""

from collections.abc import Iterable, Sequence

import click

from kubectl_consolidate.cli.commands import COMMANDS

PROGRAM = "kubectl consolidate"
_SWITCH_VALUES = {"true": True, "t": True, "1": True, "false": False, "f": False, "0": False}


def flags_by_spelling(params: Iterable[click.Parameter]) -> dict[str, click.Option]:
    return {spelling: flag for flag in params if isinstance(flag, click.Option) for spelling in flag.opts}


def take_command(words: Sequence[str]) -> tuple[str | None, list[str]]:
    """Split off the command's name, which may be two words and may follow flags. It need not be a known one."""
    name, rest = take_first_argument(words)
    child, after_child = take_first_argument(rest)
    return (f"{name} {child}", after_child) if f"{name} {child}" in COMMANDS else (name, rest)


def take_first_argument(words: Sequence[str]) -> tuple[str | None, list[str]]:
    """Split off the first word that is neither a flag nor a flag's value."""
    index = 0
    while index < len(words) and words[index] != "--":
        if not words[index].startswith("-"):
            return words[index], [*words[:index], *words[index + 1 :]]
        index += 2 if index + 1 < len(words) and _takes_value(words[index], words[index + 1]) else 1
    return None, list(words)


def _takes_value(word: str, following: str) -> bool:
    """Return whether the following word belongs to this flag, which may be one of any command."""
    has_value = "=" in word or (not word.startswith("--") and len(word) != 2)
    if has_value or word in ("-h", "--help", "--version"):
        return False
    flag = flags_by_spelling(param for command in COMMANDS.values() for param in command.params).get(word)
    # A misspelt flag should be reported as that, and not its value as an unknown command.
    return not flag.is_flag if flag else following not in COMMANDS


def parse(name: str, words: Sequence[str], *, is_unfinished: bool = False) -> click.Context:
    """Parse the words that follow a command's name. On an unfinished line, a value that is wrong is None."""
    command = COMMANDS[name]
    return command.make_context(f"{PROGRAM} {name}", _respell(words, command), resilient_parsing=is_unfinished)


def _respell(words: Sequence[str], command: click.Command) -> list[str]:
    """Rewrite what click would refuse: a switch with a value, as in `--no-headers=true`, and `-o=json`."""
    flags = flags_by_spelling(command.params)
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
