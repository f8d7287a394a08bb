"""The help pages, laid out as kubectl's are."""

import inspect
import textwrap
from collections.abc import Iterable, Mapping

import click

from kubectl_consolidate.cli.flags import FLAG_GROUPS, GLOBAL_FLAGS, OutputChoices
from kubectl_consolidate.cli.words import COMMANDS, PROGRAM, subcommands

_WIDTH = 80
_FLAG_COLUMN = 30
_INTRODUCTION = """\
Explain why Karpenter does or does not consolidate each node, what to change,
and what that would save. It only reads from the cluster."""
# A command's help describes only these of the global flags, so that its own do not scroll away.
_OFTEN_NEEDED = ("files", "prices", "format")
_EXAMPLES = {
    "See it work, with no cluster": "demo",
    "Why is this node still here?": "why ip-10-0-1-7",
    "What should I fix first?": "plan",
    "Why was my pod evicted?": "history deployment/api -n shop",
    "Is this change safe?": "diff --what-if manifest=deploy/",
    "Save a cluster, and ask about it later": f"snapshot prod.json.gz\n  {PROGRAM} why --all -f prod.json.gz",
}


def overview() -> str:
    page = click.HelpFormatter(width=_WIDTH)
    page.write(f"{_INTRODUCTION}\n\nUsage: {PROGRAM} COMMAND [flags]\n")
    _write_commands(page, COMMANDS)
    page.write("\nExamples:\n")
    page.write("\n".join(f"  # {question}\n  {PROGRAM} {words}\n" for question, words in _EXAMPLES.items()))
    _write_global_flags(page)
    page.write("\nExit status: 0 an answer was given, 1 failure, 2 usage, 3 see --exit-code.\n")
    page.write(f"Run '{PROGRAM} COMMAND --help' for a command's own flags.\n")
    return page.getvalue()


def command_help(path: list[str], command: click.Command) -> str:
    """Return the command's docstring, usage, epilog (for examples) and flags."""
    page = click.HelpFormatter(width=_WIDTH)
    page.write_text(inspect.cleandoc(command.help or COMMANDS[path[0]]))
    arguments = command.collect_usage_pieces(click.Context(command))[1:]
    page.write(f"\nUsage: {' '.join([PROGRAM, *path, *arguments])} [flags]\n")
    _write_commands(page, {name: child.get_short_help_str(66) for name, child in subcommands(command).items()})
    if command.epilog:
        page.write("\n" + textwrap.dedent(command.epilog.replace("\b\n", "")).strip() + "\n")
    _write_flags(page, "Flags", (flag for flag in command.params if flag not in GLOBAL_FLAGS))
    if GLOBAL_FLAGS[0] in command.params:
        _write_common_flags(page, command.context_settings["obj"])
    return page.getvalue()


def _write_commands(page: click.HelpFormatter, summaries: Mapping[str, str]) -> None:
    if summaries:
        with page.section("Commands"):
            page.write_dl(list(summaries.items()))


def _write_global_flags(page: click.HelpFormatter) -> None:
    for title, flags in FLAG_GROUPS.items():
        _write_flags(page, f"{title} flags", flags)


def _write_common_flags(page: click.HelpFormatter, choices: OutputChoices) -> None:
    formats = ", ".join(f"{name}..." if name.endswith("=") else name for name in choices.formats)
    with page.section("Common flags"):
        for flag in (each for each in GLOBAL_FLAGS if each.name in _OFTEN_NEEDED):
            usage, text = _describe(flag)
            _write_flag(page, usage, formats if flag.name == "format" else text)
    page.write(f"\n'{PROGRAM} --help' has the other flags that commands share, such as\n")
    page.write("--context, --what-if and --exit-code.\n")


def _write_flags(page: click.HelpFormatter, title: str, params: Iterable[click.Parameter]) -> None:
    rows = [_describe(flag) for flag in params if isinstance(flag, click.Option) and not flag.hidden]
    if rows:
        with page.section(title):
            for usage, text in rows:
                _write_flag(page, usage, text)


def _write_flag(page: click.HelpFormatter, usage: str, text: str) -> None:
    margin = " " * _FLAG_COLUMN
    first = f"  {usage}  ".ljust(_FLAG_COLUMN)
    if len(first) > _FLAG_COLUMN:
        page.write(f"  {usage}\n")
        first = margin
    page.write(_wrapped(text, first, margin))


def _wrapped(text: str, first: str, margin: str) -> str:
    """click's own layout would break values such as consolidate-after at their hyphens."""
    return textwrap.fill(text, _WIDTH, initial_indent=first, subsequent_indent=margin, break_on_hyphens=False) + "\n"


def _describe(flag: click.Option) -> tuple[str, str]:
    value = "" if flag.is_flag else f" {flag.metavar or flag.type.name.split()[0].upper()}"
    text = flag.help or ""
    if flag.multiple and "repeat" not in text.lower():
        text += " (repeatable)"
    return ", ".join(sorted(flag.opts, key=len)) + value, text
