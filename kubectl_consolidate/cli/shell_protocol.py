"""Answers `__complete`: the candidates for the word being typed, as kubectl and our shell scripts read them."""

from collections.abc import Iterable, Mapping, Sequence

import click

from kubectl_consolidate.cli.flags import GLOBAL_FLAGS
from kubectl_consolidate.cli.words import (
    COMMANDS,
    flags_by_spelling,
    resolve,
    respell,
    subcommands,
    take_first_argument,
)
from kubectl_consolidate.errors import ConsolidateError

# The last line of an answer: a sum of these, as kubectl defines them.
FILES, NO_SPACE, NO_FILES = 0, 2, 4

Candidates = Mapping[str, str] | Iterable[str]  # a mapping holds descriptions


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
    """Return the candidates, where None stands for file names, and the start that they must have."""
    name, rest = take_first_argument(before)
    if name in COMMANDS:
        _, command, rest = resolve(name, rest)
    elif name in (None, "help"):
        command = click.Command(None, params=list(GLOBAL_FLAGS))
    else:
        return (), prefix
    flags = flags_by_spelling(command.params)
    if rest and rest[-1] in flags and not flags[rest[-1]].is_flag:
        return _values_of(flags[rest[-1]], command, rest[:-1], prefix), prefix
    spelling, equals, value = prefix.partition("=")
    if equals and spelling in flags:
        return _values_of(flags[spelling], command, rest, value), value
    if prefix.startswith("-"):
        shown = {spelling: _summary(flag.help) for spelling, flag in flags.items() if not flag.hidden}
        return {**shown, "--help": "Show the help"}, prefix
    return (_arguments(command, rest, prefix) if name in COMMANDS else COMMANDS), prefix


def _summary(text: str | None) -> str:
    return (text or "").partition(". ")[0].removesuffix(".")


def _arguments(command: click.Command, words: list[str], prefix: str) -> Candidates | None:
    if children := subcommands(command):
        return {name: child.get_short_help_str(70) for name, child in children.items()}
    argument = next((param for param in command.params if isinstance(param, click.Argument)), None)
    if argument is None or (argument.nargs == 1 and take_first_argument(words)[0]):
        return ()
    return _values_of(argument, command, words, prefix)


def _values_of(param: click.Parameter, command: click.Command, words: list[str], prefix: str) -> Candidates | None:
    """Ask the parameter's own completer. `words` are those typed so far, without the command's name."""
    if (param.metavar or param.human_readable_name) in ("FILE", "PATH", "[SNAPSHOT...]"):
        return None
    ctx = command.make_context("", respell(words, command.params), resilient_parsing=True)
    return [item.value for item in param.shell_complete(ctx, prefix)]
