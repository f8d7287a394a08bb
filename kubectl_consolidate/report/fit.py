"""Fits a report to one screen, by giving each of its sections as much room as its importance earns."""

from collections.abc import Callable, Iterable, Sequence

from kubectl_consolidate.report.terminal import Screen
from kubectl_consolidate.value import Value

# The rows of a standard terminal, less one for the prompt.
HEIGHT = 23

Draw = Callable[[Screen], None]


class Section(Value):
    """A part of a screen, in its shortest form and in longer ones."""

    least: Draw | None = None
    # Each longer form with its turn. Across all sections, a form with an earlier turn gets room first.
    more: Sequence[tuple[int, Draw]] = ()

    @classmethod
    def growing(cls, forms: Iterable[Draw], turn: int = 0) -> "Section":
        """Return a section that takes the last of these forms that fits, or else the first."""
        least, *more = forms
        return cls(least, [(turn, form) for form in more])


def fit(screen: Screen, sections: Sequence[Section], height: int = HEIGHT) -> None:
    """Draw the sections in order. With -o wide, each has its longest form."""
    forms = [section.least for section in sections]
    heights = [0 if screen.wide else _height_of(form, screen) for form in forms]
    longer = [(turn, place, draw) for place, section in enumerate(sections) for turn, draw in section.more]
    for _, place, draw in sorted(longer, key=lambda each: each[:2]):
        needed = 0 if screen.wide else _height_of(draw, screen)
        if screen.wide or sum(heights) - heights[place] + needed <= height:
            forms[place], heights[place] = draw, needed
    for form in filter(None, forms):
        form(screen)


def _height_of(draw: Draw | None, screen: Screen) -> int:
    if draw is None:
        return 0
    trial = screen.trial()
    # A blank line is never the first, so there has to be one above it.
    trial.line("-")
    draw(trial)
    return trial.height - 1
