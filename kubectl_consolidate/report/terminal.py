"""Lines of text for a terminal or a pipe, fitted to its size. Text from a cluster cannot act on the terminal."""

import math
import os
import shutil
import sys
import textwrap
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Literal, NamedTuple, TextIO, TypeVar

from kubectl_consolidate.value import Value

Style = Literal["", "bold", "dim", "good", "warn", "bad"]
Row = TypeVar("Row")

# The rows of a standard terminal, less one for the prompt.
HEIGHT = 23
DEFAULT_WIDTH = 80
MIN_WIDTH = 40
MAX_WIDTH = 100
_NARROWEST_COLUMN = 15
# Timelines and bars are drawn to scale, so their glyphs keep a width of one.
ASCII_GLYPHS = str.maketrans(
    {
        **dict(zip("✗✓▲▼━─░▒▓█┊│•·−–×≈■□●○", "x+^v=-.:##||*.--x~#.*o", strict=True)),
        "→": "->",
        "←": "<-",
        "…": "...",
        "≤": "<=",
        "≥": ">=",
        "—": "--",
        "⚠": "!",
        "€": "EUR ",
        "£": "GBP ",
    }
)


class Span(NamedTuple):
    text: str
    style: Style = ""


Piece = str | Span


def sanitise(text: str, *, keep: str = "") -> str:
    """Make line breaks spaces, and spell out escapes, control and bidi characters."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() or char in keep else _printable(char) for char in text)


def _printable(char: str) -> str:
    return " " if char.isspace() else ascii(char)[1:-1]


def encodable(text: str, encoding: str) -> str:
    """Spell out, with backslashes, the characters that the encoding lacks."""
    return text.encode(encoding, "backslashreplace").decode(encoding)


def to_ascii(text: str) -> str:
    return encodable(text.translate(ASCII_GLYPHS), "ascii")


def takes_unicode(stream: TextIO) -> bool:
    # Python writes UTF-8 even in the C locale, where the terminal may not read it.
    return stream.encoding.lower() == "utf-8" and os.environ.get("LC_ALL") not in ("C", "POSIX")


def _displayable(text: str, *, unicode: bool) -> str:
    safe = sanitise(text)
    return safe if unicode else to_ascii(safe)


def tell(text: str) -> None:
    """Write one line to stderr."""
    print(_displayable(text, unicode=takes_unicode(sys.stderr)), file=sys.stderr, flush=True)


def warning_rows(text: str, width: int = DEFAULT_WIDTH) -> list[str]:
    return textwrap.wrap(f"warning: {text}", width, break_long_words=False, break_on_hyphens=False)


def warn(text: str) -> None:
    """Write a warning to stderr: wrapped on a terminal, and otherwise as one line, which a script can match."""
    columns = os.get_terminal_size(sys.stderr.fileno()).columns if sys.stderr.isatty() else 0
    for row in warning_rows(text, columns) if columns else [f"warning: {text}"]:
        tell(row)


def _escape_codes() -> dict[str, str]:
    import colorama

    colorama.just_fix_windows_console()
    fore, style = colorama.Fore, colorama.Style
    codes = {"bold": style.BRIGHT, "dim": style.DIM, "good": fore.GREEN, "warn": fore.YELLOW, "bad": fore.RED}
    return {name: f"{code}{{}}{style.RESET_ALL}" for name, code in codes.items()}


class Screen:
    """Collects the lines of a report. Pieces are plain strings or `Span`s, and are joined with nothing between."""

    def __init__(
        self,
        *,
        width: int = DEFAULT_WIDTH,
        color: bool = False,
        unicode: bool = True,
        wide: bool = False,
        headers: bool = True,
        order: Sequence[int] | None = None,
    ) -> None:
        self.width = width
        self.wide = wide  # -o wide
        self.headers = headers  # false with --no-headers
        self._unicode = unicode
        self._order = order
        self._codes = _escape_codes() if color else {}
        self._lines: list[str] = []
        self._printed = 0

    @classmethod
    def for_stdout(
        cls, color: str = "auto", *, wide: bool = False, headers: bool = True, order: Sequence[int] | None = None
    ) -> "Screen":
        terminal = sys.stdout.isatty()
        colors = terminal and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
        columns = shutil.get_terminal_size().columns if terminal else DEFAULT_WIDTH
        return cls(
            width=max(MIN_WIDTH, min(columns, MAX_WIDTH)),
            color=color == "always" or (color == "auto" and colors),
            unicode=takes_unicode(sys.stdout),
            wide=wide,
            headers=headers,
            order=order,
        )

    def line(self, *pieces: Piece, indent: int = 0, style: Style = "") -> None:
        """Add one line, never wrapped."""
        self._lines.append((" " * indent + self._paint(self._spans(pieces, style))).rstrip())

    def blank(self) -> None:
        """Add an empty line, but never first or two in a row."""
        if self._lines and self._lines[-1]:
            self._lines.append("")

    def text(self, *pieces: Piece, indent: int = 0, hang: int = 0, style: Style = "") -> None:
        """Add prose, broken only at spaces. Lines after the first are indented by `hang` more."""
        self._lines += [line for line, _ in self._wrap(self._spans(pieces, style), self.width, indent, hang)]

    def heading(self, *pieces: Piece, code: str, indent: int = 0, hang: int = 2, style: Style = "") -> None:
        """Add prose with a code at the right edge of its first line."""
        tag = self._spans([code], "dim")
        room = self.width - len(tag[0].text)
        (first, length), *rest = self._wrap(self._spans(pieces, style), room - 2, indent, hang)
        self._lines += [first + " " * max(2, room - length) + self._paint(tag), *(line for line, _ in rest)]

    def command(self, command: str, *, label: str = "", indent: int = 0) -> None:
        """Add a shell command, on one line so that it can be copied. Its label moves above it to make it fit."""
        start = f"{label} " if label else ""
        fits_beside_label = indent + len(start) + len(command) <= self.width
        fits_below_label = indent + 2 + len(command) <= self.width
        if label and fits_below_label and not fits_beside_label:
            self.line(label, indent=indent)
            start = "  "
        self.line(start, Span(command, "bold"), indent=indent)

    @contextmanager
    def at_most(
        self, most: int, entries: Sequence[Row], what: str = "them", indent: int = 0
    ) -> Iterator[Sequence[Row]]:
        """Give the entries to draw, which is all of them with -o wide, and afterwards count those left out."""
        shown = entries if self.wide else entries[:most]
        yield shown
        if hidden := len(entries) - len(shown):
            self.text(f"and {hidden:,} more; -o wide lists {what}.", indent=indent, style="dim")

    def table(
        self,
        headers: Sequence[str],
        rows: Iterable[Sequence[Piece]],
        *,
        right: Collection[int] = (),
        indent: int = 0,
        gap: int = 2,
        elastic: int | None = None,
        wrapped: int | None = None,
        keep_spaces: bool = False,
    ) -> None:
        """Add aligned columns. `right` holds the indexes of right-aligned ones. `headers` may be empty.

        Only the `elastic` column is ever cut, in the middle, and not with -o wide or --no-headers.
        The `wrapped` column takes the room that is left, and goes on in further lines.
        Spaces around a cell's text are dropped, unless `keep_spaces` is set.
        """
        from tabulate import simple_separated_format, tabulate

        heading = self._spans(headers, "bold")
        body = [self._spans(row, "") for row in rows]

        def room_for(column: int) -> int:
            widths = [
                max(len(cell.text) for cell in cells) for cells in zip(*filter(None, (heading, *body)), strict=True)
            ]
            others = sum(widths) - widths[column] + gap * (len(widths) - 1)
            return max(self.width - indent - others, _NARROWEST_COLUMN)

        if elastic is not None and self.headers and not self.wide:
            room = room_for(elastic)
            for row in body:
                row[elastic] = _shortened(row[elastic], room)
        if wrapped is not None:
            room = room_for(wrapped)
            body = [line for row in body for line in _row_lines(row, wrapped, room)]
        if heading and self.headers:
            body.insert(0, heading)
        if not body:
            return
        table = tabulate(
            [[self._paint([cell]) for cell in row] for row in body],
            tablefmt=simple_separated_format(" " * gap),
            disable_numparse=True,
            colalign=["right" if column in right else "left" for column in range(max(map(len, body)))],
            preserve_whitespace=keep_spaces,
        )
        self._lines += [(" " * indent + line).rstrip() for line in table.split("\n")]

    def trial(self) -> "Screen":
        """Return an empty screen like this one, on which to see how much room something takes."""
        return Screen(width=self.width, unicode=self._unicode, wide=self.wide, headers=self.headers)

    @property
    def height(self) -> int:
        """The number of terminal rows that a screen without colour fills. A long command takes several."""
        return sum(max(1, math.ceil(len(line) / self.width)) for line in self._lines)

    @property
    def is_sorted(self) -> bool:
        """Whether --sort-by has put the rows in an order."""
        return self._order is not None

    def sorted(self, rows: Sequence[Row]) -> list[Row]:
        """Put rows, one for each item of the JSON document and in its order, in the order of --sort-by."""
        return list(rows) if self._order is None else [rows[index] for index in self._order]

    def mark_as_printed(self) -> None:
        """Leave out the lines so far, which another screen has printed."""
        self._printed = len(self._lines)

    def render(self) -> str:
        text = "\n".join(self._lines[self._printed :]).rstrip("\n")
        return f"{text}\n" if text else ""

    def flush(self) -> None:
        """Write the lines so far to stdout, and forget them."""
        sys.stdout.write(self.render())
        sys.stdout.flush()
        self._lines.clear()

    def _spans(self, pieces: Iterable[Piece], style: Style) -> list[Span]:
        spans = (Span(piece, style) if isinstance(piece, str) else piece for piece in pieces)
        return [Span(_displayable(text, unicode=self._unicode), own) for text, own in spans]

    def _paint(self, spans: Iterable[Span]) -> str:
        return "".join(self._codes.get(style, "{}").format(text) for text, style in spans if text)

    def _wrap(self, spans: list[Span], width: int, indent: int, hang: int) -> list[tuple[str, int]]:
        """Return each painted line, with the number of columns it takes."""
        plain = "".join(span.text for span in spans)
        margins = " " * indent, " " * (indent + hang)
        wrapper = textwrap.TextWrapper(max(width, 1), *margins, break_long_words=False, break_on_hyphens=False)
        lines, end = [], 0
        for line in wrapper.wrap(plain) or [""]:
            words = line.lstrip()
            start = plain.index(words, end)
            end = start + len(words)
            lines.append((" " * (len(line) - len(words)) + self._paint(_cut(spans, start, end)), len(line)))
        return lines


def _shortened(cell: Span, room: int) -> Span:
    text, head = cell.text, (room - 3) // 2
    return cell if len(text) <= room else Span(f"{text[:head]}...{text[head + 3 - room :]}", cell.style)


def _row_lines(row: list[Span], column: int, room: int) -> Iterator[list[Span]]:
    text, style = row[column]
    for part in textwrap.wrap(text, room, break_on_hyphens=False) or [""]:
        yield [*row[:column], Span(part, style), *row[column + 1 :]]
        row = [Span("")] * len(row)


def _cut(spans: Iterable[Span], start: int, end: int) -> Iterable[Span]:
    offset = 0
    for text, style in spans:
        yield Span(text[max(start - offset, 0) : max(end - offset, 0)], style)
        offset += len(text)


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
    heights = [_height_of(form, screen) for form in forms]
    longer = [(turn, place, draw) for place, section in enumerate(sections) for turn, draw in section.more]
    for _, place, draw in sorted(longer, key=lambda each: each[:2]):
        needed = _height_of(draw, screen)
        if screen.wide or sum(heights) - heights[place] + needed <= height:
            forms[place], heights[place] = draw, needed
    for form in filter(None, forms):
        form(screen)


def _height_of(draw: Draw | None, screen: Screen) -> int:
    if draw is None or screen.wide:
        return 0
    trial = screen.trial()
    # A blank line is never the first, so there has to be one above it.
    trial.line("-")
    draw(trial)
    return trial.height - 1
