"""Markdown in which text from a cluster stays text."""

import html
import re
import sys
from collections.abc import Sequence

from kubectl_consolidate.report.terminal import sanitise

_LONGEST_TEXT = 600
_MARKUP = re.compile(r"[\\`*_\[\]|~$]")
# What a forge would make a mention, a reference, a link or an emoji of. A backslash does not stop those.
_LIVE = re.compile(r"[@#!](?=\w)|:(?=[/\w+-])|(?<=www)\.", re.IGNORECASE)
_ZERO_WIDTH_SPACE = "&#8203;"


def escaped(text: str) -> str:
    """Return one line that renders as the text itself."""
    text = sanitise(text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}…")
    inert = _LIVE.sub(lambda match: match[0] + _ZERO_WIDTH_SPACE, html.escape(text, quote=False))
    return _MARKUP.sub(r"\\\g<0>", inert)


def markdown_table(headers: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = (headers, ["---"] * len(headers), *([escaped(cell) for cell in row] for row in rows))
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def print_markdown(text: str) -> None:
    # Markdown reads these references as the characters, whatever the encoding of the job.
    sys.stdout.write(text.encode("ascii", "xmlcharrefreplace").decode())
