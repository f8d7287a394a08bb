"""Markdown and self-contained HTML pages, in which text from a cluster stays text."""

import html
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from markupsafe import Markup

from kubectl_consolidate.report.terminal import sanitise
from kubectl_consolidate.text.phrases import LIST_ENDING, count_the_rest

_LONGEST_TEXT = 600
_MARKUP = re.compile(r"[\\`*_\[\]|~$]")
# What a forge would make a mention, a reference, a link or an emoji of. A backslash does not stop those.
_LIVE = re.compile(r"[@#!](?=\w)|:(?=[/\w+-])|(?<=www)\.", re.IGNORECASE)
_ZERO_WIDTH_SPACE = "&#8203;"
# Unicode's interlinear annotation marks carry "12 more", and those twelve names, inside a plain sentence.
_ANNOTATED = re.compile("\ufff9([^\ufff9-\ufffb]*)\ufffa([^\ufff9-\ufffb]*)\ufffb")
_OPENING_LIST = Markup('<details class="more"><summary>{}</summary> <span>({})</span></details>')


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


@contextmanager
def opening_lists() -> Iterator[None]:
    """Make every list that is worded as "and 12 more" open on the page."""
    token = LIST_ENDING.set(lambda rest: f"\ufff9{count_the_rest(rest)}\ufffa{', '.join(rest)}\ufffb")
    try:
        yield
    finally:
        LIST_ENDING.reset(token)


def render_page(template: str, **values: object) -> str:
    """Fill in a template from report/templates. The page is ASCII, so it reads the same however it is saved."""
    from jinja2 import Environment, PackageLoader, StrictUndefined  # slow to load

    environment = Environment(
        loader=PackageLoader("kubectl_consolidate.report"),
        autoescape=True,
        finalize=_as_markup,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    page = environment.get_template(template).render(values)
    return page.encode("ascii", "xmlcharrefreplace").decode()


def _as_markup(value: object) -> object:
    """Return text as markup. Autoescaping alone lets terminal escapes through, and a page may go to a terminal."""
    if not isinstance(value, str) or isinstance(value, Markup):
        return value
    first, *rest = map(sanitise, _ANNOTATED.split(value))
    parts = [first]
    for count, names, after in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
        parts += [_OPENING_LIST.format(count, names), after]
    return Markup().join(parts)
