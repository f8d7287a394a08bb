"""How long work says where it has got to."""

from typing import Protocol


class Progress(Protocol):
    """Takes one line that says how far the analysis has come, and what share of that work is done, if it is known."""

    def __call__(self, line: str, share: float | None = None, /) -> None: ...


def no_progress(_line: str, _share: float | None = None) -> None:
    """Stand in where nobody is watching."""
