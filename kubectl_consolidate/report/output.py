"""Writes a report in the format that -o asks for, and its warnings."""

import json
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from kubectl_consolidate.errors import UsageError
from kubectl_consolidate.report.terminal import DEFAULT_WIDTH, Screen, encodable, warn, warning_rows
from kubectl_consolidate.value import Value

if TYPE_CHECKING:
    from kubectl_consolidate.cluster.caveats import Caveat


# Python indents JSON many times more slowly than it writes it, so longer lists get one line for each entry.
_MAX_INDENTED_ENTRIES = 100
# Warnings take no more than two rows of a terminal, unless they are asked for in full.
_WARNING_ROWS = 2

Document = Mapping[str, Any]


class OutputOptions(Value):
    """How a report is to be shown."""

    format: str = ""  # as given to -o, with its template
    no_headers: bool = False
    sort_by: str | None = None
    color: str = "auto"
    discount: float = 0.0  # percent
    exit_code: bool = False


def emit(
    options: OutputOptions,
    *,
    document: Callable[[], Document],
    text: Callable[[Screen], None],
    names: Iterable[str | Sequence[str]],
    key: str = "items",
    **pages: Callable[[], str] | None,
) -> None:
    """Write one report to stdout, building only what its format needs.

    `document()[key]` is the list that --sort-by orders and custom columns show. `names` has an entry for each of
    its items: a name, or several. `text` follows --sort-by by passing its rows through `screen.sorted`.
    `pages` are the command's own formats, such as `html`.
    """
    form, _, template = options.format.partition("=")
    report: Document = {}
    order = None
    if options.sort_by or template or form == "yaml":
        report = as_plain_data(document())
    if options.sort_by and report.get(key):
        from kubectl_consolidate.report.jsonpath import sort_order

        order = sort_order(report[key], options.sort_by)
        report = {**report, key: [report[key][index] for index in order]}
    color = options.color if form in ("", "wide") else "never"
    screen = Screen.for_stdout(color, wide=form == "wide", headers=not options.no_headers, order=order)
    if form in ("", "wide"):
        text(screen)
    elif form == "name":
        for entry in screen.sorted(list(names)):
            for name in [entry] if isinstance(entry, str) else entry:
                screen.line(name)
    elif form == "json":
        _write(_to_json(report or document()))
    elif form == "yaml":
        _write(_to_yaml(report))
    elif page := pages.get(form):
        _write(page())
    else:
        template_printer(form, template)(report, key, screen)
    screen.flush()


def as_plain_data(document: Document) -> Document:
    """Pass a document through JSON, so that every format sees the same data: lists for tuples, and no shared parts."""
    # Half a surrogate pair is valid in JSON, but YAML cannot hold it, so it becomes a question mark.
    data: Document = json.loads(json.dumps(document, ensure_ascii=False).encode(errors="replace"))
    return data


def template_printer(form: str, template: str) -> Callable[[Document, str, Screen], None]:
    """Compile the part of -o after the equals sign. A bad one is a usage error."""
    from kubectl_consolidate.report.jsonpath import Template, compile_columns

    if not template:
        example = "NODE:.node,VERDICT:.verdict" if form == "custom-columns" else "'{.items[*].node}'"
        raise UsageError(f"-o {form} needs a template, as in -o {form}={example}")
    if form == "custom-columns":
        show = compile_columns(template)
        return lambda report, key, screen: show(report.get(key, [report]), screen)
    compiled = Template(template)
    render = compiled.render_json if form == "jsonpath-as-json" else compiled.render
    return lambda report, _key, _screen: _write(render(report))


def _write(text: str) -> None:
    sys.stdout.write(encodable(text, sys.stdout.encoding))


def _to_json(report: Document) -> str:
    entries = sum(len(value) for value in report.values() if isinstance(value, list | tuple))
    if entries <= _MAX_INDENTED_ENTRIES or sys.stdout.isatty():
        return json.dumps(report, indent=2) + "\n"
    encode = json.JSONEncoder(check_circular=False, separators=(",", ":")).encode

    def field(value: Any) -> str:
        if value and isinstance(value, list | tuple):
            return "[\n    " + ",\n    ".join(map(encode, value)) + "\n  ]"
        return encode(value)

    return "{\n" + ",\n".join(f"  {encode(name)}: {field(value)}" for name, value in report.items()) + "\n}\n"


def _to_yaml(report: Document) -> str:
    import yaml

    return yaml.dump(report, Dumper=getattr(yaml, "CSafeDumper", yaml.SafeDumper), sort_keys=False, width=2**20)


def print_warnings(warnings: Sequence["Caveat"], *, in_full: bool) -> None:
    rows = sum(len(warning_rows(warning.text)) for warning in warnings)
    if in_full or rows <= _WARNING_ROWS:
        for warning in warnings:
            warn(warning.text)
    else:
        warn(_folded(warnings))


def _folded(warnings: Sequence["Caveat"]) -> str:
    """Return as many as fit, each in brief. Those that could overturn a verdict come first."""
    ordered = sorted(warnings, key=lambda warning: not warning.is_severe)
    briefs = list(dict.fromkeys(warning.brief for warning in ordered))
    for shown in range(len(briefs), 0, -1):
        rest = len(briefs) - shown
        ending = f" {rest} more: -o wide explains." if rest else " -o wide explains."
        text = " ".join(briefs[:shown])
        if len(warning_rows(text + ending)) <= _WARNING_ROWS:
            return text + ending
    return f"{text[:DEFAULT_WIDTH]}...{ending}"
