"""Warnings go to stderr, and by default take no more than two rows of a terminal."""

from collections.abc import Sequence

from kubectl_consolidate.cluster.caveats import Caveat
from kubectl_consolidate.report.terminal import warn

_ROOM = 2 * 80 - len("warning: ")
_HINT = "-o wide explains."


def print_warnings(warnings: Sequence[Caveat], *, in_full: bool) -> None:
    if in_full or _fit_as_they_are(warnings):
        for warning in warnings:
            warn(warning.text)
    else:
        warn(_folded(warnings))


def _fit_as_they_are(warnings: Sequence[Caveat]) -> bool:
    rows = (-(-len(f"warning: {warning.text}") // 80) for warning in warnings)
    return sum(rows) <= 2


def _folded(warnings: Sequence[Caveat]) -> str:
    """As many as fit, each in brief. Those that could overturn a verdict come first."""
    ordered = sorted(warnings, key=lambda warning: not warning.is_severe)
    briefs = list(dict.fromkeys(warning.brief for warning in ordered))
    for shown in range(len(briefs), 0, -1):
        rest = len(briefs) - shown
        ending = f" {rest} more: {_HINT}" if rest else f" {_HINT}"
        text = " ".join(briefs[:shown])
        if len(text) + len(ending) <= _ROOM:
            return text + ending
    return f"{text[: _ROOM - len(ending) - 3]}...{ending}"
