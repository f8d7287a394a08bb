"""What a command says on stderr before its report: a line of progress, and then the warnings."""

import math
import os
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from kubectl_consolidate.catalog.pricing_data import PricingData
from kubectl_consolidate.cli.options import Options
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.report.context import Context
from kubectl_consolidate.report.output import print_warnings
from kubectl_consolidate.report.terminal import sanitise, to_ascii

_CLEAR_LINE = "\r\x1b[K"
# The pace of less work than this says little about the rest.
_SECONDS_TO_JUDGE_PACE = 0.5


class ProgressLine:
    """One line on a terminal, whose text a call replaces. Given the share that is done, it adds the time left."""

    def __init__(self) -> None:
        self._visible = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
        self._text = self._shown = ""
        self._text_has_share = False
        self._share = 0.0
        self._began_at = time.monotonic()

    def __call__(self, text: str, share: float | None = None, /) -> None:
        self._text, self._text_has_share = text, share is not None
        self._show(share or 0)

    def advance(self, share: float) -> None:
        """Say how far the work that the text names has come, unless the text came with a share of its own."""
        if not self._text_has_share:
            self._show(share)

    def _show(self, share: float) -> None:
        if not self._visible:
            return
        now = time.monotonic()
        if not share or share < self._share:
            self._began_at = now
        self._share = share
        line, taken = self._text, now - self._began_at
        if line and share < 1 and taken >= _SECONDS_TO_JUDGE_PACE:
            line += f", about {_roughly(taken * (1 - share) / share)} left"
        if line != self._shown:
            self._shown = line
            # A line that wraps cannot be cleared.
            width = shutil.get_terminal_size().columns - 1
            print(_CLEAR_LINE + to_ascii(sanitise(line))[:width], end="", file=sys.stderr, flush=True)


def _roughly(seconds: float) -> str:
    return f"{math.ceil(seconds)}s" if seconds < 90 else f"{round(seconds / 60)}m"


@contextmanager
def progress_line() -> Iterator[ProgressLine]:
    """Give a line that is gone when the block ends, before anything else is printed."""
    line = ProgressLine()
    try:
        yield line
    finally:
        line("")


def start_report(options: Options, snapshot: Snapshot, pricing: PricingData, *, follows_bill: bool = True) -> Context:
    """Print the snapshot's warnings, and return what the report needs to show money, times and commands."""
    print_warnings(snapshot.warnings, in_full=bool(options.output.format))
    connection = options.connection
    # Pasting must not change whichever cluster happens to be current.
    if options.files:
        connection = connection.or_those_of(snapshot.context)
    flags = connection.for_kubectl()
    commitments = pricing.commitments if follows_bill else None
    return Context.of(snapshot, pricing.source, options.output.discount, options.what_ifs, flags, commitments)
