"""Self-contained HTML pages. Jinja2 is slow to load, so import this module only for `-o html`."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from kubectl_consolidate.report.terminal import sanitise
from kubectl_consolidate.text.phrases import LIST_ENDING, count_the_rest

# Unicode's interlinear annotation marks carry "12 more", and those twelve names, inside a plain sentence.
_ANNOTATED = re.compile("\ufff9([^\ufff9-\ufffb]*)\ufffa([^\ufff9-\ufffb]*)\ufffb")
_OPENING_LIST = Markup('<details class="more"><summary>{}</summary> <span>({})</span></details>')


@contextmanager
def opening_lists() -> Iterator[None]:
    """Within it, every list that is worded as "and 12 more" opens on the page."""
    token = LIST_ENDING.set(lambda rest: f"\ufff9{count_the_rest(rest)}\ufffa{', '.join(rest)}\ufffb")
    try:
        yield
    finally:
        LIST_ENDING.reset(token)


def render_page(template: str, **values: object) -> str:
    """Fill in a template from report/templates. The page is ASCII, so it reads the same however it is saved."""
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
    """Autoescaping lets terminal escapes through, and a page may be written to a terminal."""
    if not isinstance(value, str) or isinstance(value, Markup):
        return value
    first, *rest = map(sanitise, _ANNOTATED.split(value))
    parts = [first]
    for count, names, after in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
        parts += [_OPENING_LIST.format(count, names), after]
    return Markup().join(parts)
