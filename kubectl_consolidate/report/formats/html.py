"""Self-contained HTML pages. Jinja2 is slow to load, so import this module only for `-o html`."""

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from kubectl_consolidate.report.terminal import sanitise


def render_page(template: str, **values: object) -> str:
    """Fill in a template from report/templates. The page is ASCII, so it reads the same however it is saved."""
    environment = Environment(
        loader=PackageLoader("kubectl_consolidate.report"),
        autoescape=True,
        finalize=_without_control_characters,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    page = environment.get_template(template).render(values)
    return page.encode("ascii", "xmlcharrefreplace").decode()


def _without_control_characters(value: object) -> object:
    """Autoescaping lets terminal escapes through, and a page may be written to a terminal."""
    if isinstance(value, str) and not isinstance(value, Markup):
        return sanitise(value)
    return value
