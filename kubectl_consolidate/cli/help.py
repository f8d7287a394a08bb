"""The help pages, laid out as kubectl's are."""

import textwrap
from collections.abc import Mapping, Sequence

import click

from kubectl_consolidate.cli.commands import COMMANDS, PROGRAM, summaries
from kubectl_consolidate.cli.flags import FLAG_GROUPS, GLOBAL_FLAGS

_WIDTH = 80
_FLAG_COLUMN = 30
_INTRODUCTION = """\
Explain why Karpenter does or does not consolidate each node, what to change,
and what that would save. It only reads from the cluster."""
# A command's help describes only these of the global flags, so that its own do not scroll away.
_OFTEN_NEEDED = ("files", "prices", "format")
_MORE_FLAGS = f"""\
'{PROGRAM} --help' has the other flags that commands share, such as
--context, --what-if and --exit-code.
"""
_EXAMPLES = {
    "See it work, with no cluster": "demo",
    "Why is this node still here?": "why ip-10-0-1-7",
    "What should I fix first?": "plan",
    "Why was my pod evicted?": "history deployment/api -n shop",
    "Is this change safe?": "diff --what-if manifest=deploy/",
    "Save a cluster, and ask about it later": f"snapshot prod.json.gz\n  {PROGRAM} why --all -f prod.json.gz",
}


def overview() -> str:
    """Return the list of commands, and every global flag."""
    return "\n".join(
        [
            f"{_INTRODUCTION}\n\nUsage: {PROGRAM} COMMAND [flags]\n",
            _commands(summaries()),
            "Examples:\n" + "\n".join(f"  # {ask}\n  {PROGRAM} {words}\n" for ask, words in _EXAMPLES.items()),
            *(_flags(f"{title} flags", flags) for title, flags in FLAG_GROUPS.items()),
            "Exit status: 0 an answer was given, 1 failure, 2 usage, 3 see --exit-code.\n"
            f"Run '{PROGRAM} COMMAND --help' for a command's own flags.\n",
        ]
    )


def command_help(name: str) -> str:
    """Return a command's description, usage, examples and own flags."""
    command, children = COMMANDS[name], summaries(name)
    arguments = [*command.collect_usage_pieces(click.Context(command))[1:], *(f"[{child}]" for child in children)]
    parts = [
        click.wrap_text(command.help or "", _WIDTH, preserve_paragraphs=True) + "\n",
        f"Usage: {' '.join([PROGRAM, name, *arguments])} [flags]\n",
    ]
    if children:
        parts.append(_commands(children))
    if command.examples:
        parts.append("Examples:\n" + textwrap.indent("\n".join(command.examples), "  ") + "\n")
    if own := [each for each in command.params if isinstance(each, click.Option) and each not in GLOBAL_FLAGS]:
        parts.append(_flags("Flags", own))
    if common := [each for each in GLOBAL_FLAGS if each.name in _OFTEN_NEEDED and each in command.params]:
        parts += [_flags("Common flags", common, ", ".join(command.formats).replace("=", "=...")), _MORE_FLAGS]
    return "\n".join(parts)


def _commands(described: Mapping[str, str]) -> str:
    width = max(map(len, described))
    return "Commands:\n" + "".join(f"  {name:{width}}  {summary}\n" for name, summary in described.items())


def _flags(title: str, flags: Sequence[click.Option], formats: str = "") -> str:
    """Lay out flags. click's own layout would break values such as consolidate-after at their hyphens."""
    lines, margin = [f"{title}:"], " " * _FLAG_COLUMN
    for flag in flags:
        usage = f"  {', '.join(sorted(flag.opts, key=len))} {flag.metavar or ''}".rstrip()
        text = formats if formats and flag.name == "format" else flag.help or ""
        if flag.multiple and "repeat" not in text.lower():
            text += " (repeatable)"
        first = f"{usage}  ".ljust(_FLAG_COLUMN)
        if len(first) > _FLAG_COLUMN:
            lines.append(usage)
            first = margin
        lines += textwrap.wrap(text, _WIDTH, initial_indent=first, subsequent_indent=margin, break_on_hyphens=False)
    return "\n".join(lines) + "\n"
