"""One line of progress on a terminal's stderr, which is gone before anything else is printed."""

import os
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from kubectl_consolidate.report.terminal import sanitise, to_ascii

_CLEAR_LINE = "\r\x1b[K"


@contextmanager
def progress_line() -> Iterator[Callable[[str], None]]:
    """Yields a function that replaces the line's text."""
    if not sys.stderr.isatty() or os.environ.get("TERM") == "dumb":
        yield lambda _: None
        return
    # A line that wraps cannot be cleared.
    width = shutil.get_terminal_size().columns - 1

    def show(text: str) -> None:
        print(_CLEAR_LINE + to_ascii(sanitise(text))[:width], end="", file=sys.stderr, flush=True)

    try:
        yield show
    finally:
        show("")
