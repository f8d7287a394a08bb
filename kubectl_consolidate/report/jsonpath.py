"""kubectl's JSONPath templates, custom columns and --sort-by.

jsonpath-ng selects the fields, members, indexes, slices, descendants and filtered elements. Its parser reads
another dialect, with no `{range}` and no `\\.` in names, so the paths are built here from its classes. It passes over
values of the wrong type, so the checks that make kubectl fail are here too.
"""

import json
import operator
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from jsonpath_ng import Child, DatumInContext, Descendants, Fields, Index, JSONPath, Slice, This, Where, Wildcard

from kubectl_consolidate.errors import ConsolidateError, UsageError
from kubectl_consolidate.report.terminal import Screen, sanitise
from kubectl_consolidate.value import Value

MAX_TEMPLATE_PARTS = 200  # paths and ranges are evaluated by recursion
MAX_FORKS = 4  # Each `..` or union multiplies the work of the rest of its path.
_COLUMN_GAP = _MIN_CELL_WIDTH = 3

_QUOTED = r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'"""
_NAME = r"(?:\\.|[^\s.,\[\]$@{}\\])"
_ACTION = re.compile(rf"""\{{((?:{_QUOTED}|[^"'}}])*)\}}""")
_STEP = re.compile(
    rf"""[\s$@]+
    | (?P<descend>\.(?=\.))
    | \.(?P<field>{_NAME}*)
    | \[\?\((?P<filter>(?:{_QUOTED}|[^"')])*)\)\]
    | \[(?P<subscripts>[^\]]*)\]""",
    re.VERBOSE,
)
_SLICE = re.compile(r"(-?\d{1,9})?:(-?\d{1,9})?(?::([1-9]\d{0,8})?)?")
_COMPARISON = re.compile(r"([^!<>=]+)([!<>=~]+)(.+)")
_OPERATORS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


class PathError(ConsolidateError):
    """A well-formed path that does not suit the document."""


class _OwnStep(JSONPath):
    """A step that jsonpath-ng lacks, given as a function from a value to those that it selects."""

    def __init__(self, select: Callable[[Any], Iterable[object]]) -> None:
        self._select = select

    def find(self, datum: Any) -> list[Any]:
        return [DatumInContext(each) for each in self._select(DatumInContext.wrap(datum).value)]


def _literal(value: object) -> JSONPath:
    return _OwnStep(lambda _: [value])


def _union(paths: Sequence[JSONPath]) -> JSONPath:
    # jsonpath-ng's own Union is deprecated.
    return _OwnStep(lambda value: [found for path in paths for found in find(path, value)])


def _in_list(step: JSONPath, index: int | None = None) -> JSONPath:
    """Return the step, made to fail on anything but a list, and on a list that lacks the index."""

    def select(value: object) -> list[Any]:
        if not isinstance(value, list):
            raise PathError(f"JSONPath [...] needs a list, but found {_kind(value)}")
        if index is not None and not -len(value) <= index < len(value):
            raise PathError(f"JSONPath index {index} is out of bounds: the list has {len(value)} entries")
        return find(step, value)

    return _OwnStep(select)


def _comparison(left_text: str, symbol: str, right_text: str) -> JSONPath:
    """Return a step that lets through a value of which the comparison is true."""
    if symbol not in _OPERATORS:
        raise ValueError(f"{symbol} is not one of {' '.join(_OPERATORS)}")
    left_path, right_path = _expression(left_text), _expression(right_text)

    def select(value: object) -> list[object]:
        lefts, rights = find(left_path, value), find(right_path, value)
        if not lefts or not rights:
            return []
        if len(lefts) > 1 or len(rights) > 1:
            raise PathError("a JSONPath filter can compare only one value at a time")
        left, right = lefts[0], rights[0]
        if _kind(left) != _kind(right) or isinstance(left, dict | list | None):
            raise PathError(f"a JSONPath filter cannot compare {_kind(left)} with {_kind(right)}")
        return [value] if _OPERATORS[symbol](left, right) else []

    return _OwnStep(select)


def _kind(value: object) -> str:
    kinds = {bool: "a boolean", int: "a number", float: "a number", str: "text", list: "a list", dict: "an object"}
    return kinds.get(type(value), "null")


def find(path: JSONPath, value: object) -> list[Any]:
    return [datum.value for datum in path.find(value)]


def compile_path(text: str) -> JSONPath:
    """Compile one path, written without braces."""
    try:
        return _expression(text)
    except ValueError as error:
        raise UsageError(f"bad JSONPath {text!r}: {error}") from None


def _expression(text: str) -> JSONPath:
    text = text.strip()
    if re.fullmatch(_QUOTED, text):
        return _literal(_unquote(text))
    if re.fullmatch(r"true|false|-?(0|[1-9]\d*)(\.\d+)?", text):
        return _literal(json.loads(text))
    if text.count(".") + text.count("[") > MAX_TEMPLATE_PARTS:
        raise ValueError(f"it has over {MAX_TEMPLATE_PARTS} steps")
    return _follow(This(), text)


def _unquote(quoted: str) -> str:
    try:
        return quoted[1:-1].encode("latin-1", "backslashreplace").decode("unicode_escape")
    except UnicodeDecodeError:
        raise ValueError(f"{quoted} has a broken escape") from None


def _follow(path: JSONPath, text: str) -> JSONPath:
    position = forks = 0
    while position < len(text):
        step = _STEP.match(text, position)
        if step is None:
            raise ValueError(f"expected .name or [...] at {text[position:]!r}")
        position = step.end()
        forks += bool(step["descend"] or "," in (step["subscripts"] or ""))
        if forks > MAX_FORKS:
            raise ValueError(f"it has over {MAX_FORKS} recursive descents and unions")
        if step["descend"]:
            path = Descendants(path, This())
        elif step["field"] == "*":
            path = Child(path, Wildcard())
        elif step["field"]:
            path = Child(path, Fields(step["field"].replace("\\", "")))
        elif step["filter"] is not None:
            compared = _COMPARISON.fullmatch(step["filter"])
            condition = _comparison(*compared.groups()) if compared else _expression(step["filter"])
            path = Child(path, Where(_in_list(Wildcard()), condition))
        elif step["subscripts"] is not None:
            path = _union([_subscript(path, subscript.strip()) for subscript in step["subscripts"].split(",")])
    return path


def _subscript(path: JSONPath, text: str) -> JSONPath:
    if key := re.fullmatch(r"'([^']*)'", text):
        return _follow(path, f".{key[1]}")
    if re.fullmatch(r"-?\d{1,9}", text):
        return Child(path, _in_list(Index(int(text)), int(text)))
    if text in ("*", ":", "::"):
        return Child(path, _in_list(Wildcard()))
    if written := _SLICE.fullmatch(text):
        start, end, step = (int(bound) if bound else None for bound in written.groups())
        return Child(path, _in_list(Slice(start, end, step)))
    raise ValueError(f"[{text}] is not an index, a slice, a 'name' or a ?(filter)")


class _Part(Value):
    """A piece of a template."""

    path: JSONPath
    is_typed: bool = False  # whether it is the user's own text, whose control characters are wanted
    body: "list[_Part] | None" = None  # what a {range} repeats


class Template:
    """Text with `{path}`, `{"literal"}` and `{range path}...{end}` in it."""

    def __init__(self, text: str) -> None:
        self._parts: list[_Part] = []
        open_blocks = [self._parts]
        pieces = _ACTION.split(text)
        if len(pieces) > 2 * MAX_TEMPLATE_PARTS:
            raise UsageError(f"bad JSONPath template: it has over {MAX_TEMPLATE_PARTS} parts")
        for index, piece in enumerate(pieces):
            if index % 2 == 1:  # split() puts what is in braces at the odd positions
                _add_action(piece.strip(), open_blocks)
            elif "{" in piece:
                raise UsageError(f"bad JSONPath template {text!r}: a brace or a quote is not closed")
            elif piece:
                open_blocks[-1].append(_Part(_literal(piece), is_typed=True))

    def render(self, document: object) -> str:
        found = _evaluate(self._parts, document)
        return "".join(values[0] if part.is_typed else " ".join(map(_text, values)) for part, values in found)

    def render_json(self, document: object) -> str:
        return "".join(_json(values, indent=4) + "\n" for _, values in _evaluate(self._parts, document))


def _add_action(action: str, open_blocks: list[list[_Part]]) -> None:
    if action == "end":
        if len(open_blocks) == 1:
            raise UsageError("bad JSONPath template: {end} has no {range}")
        open_blocks.pop()
    elif re.match(r"range\b", action):
        body: list[_Part] = []
        open_blocks[-1].append(_Part(compile_path(action.removeprefix("range")), body=body))
        open_blocks.append(body)
    else:
        open_blocks[-1].append(_Part(compile_path(action), is_typed=bool(re.fullmatch(_QUOTED, action))))


def _evaluate(parts: list[_Part], value: object) -> Iterator[tuple[_Part, list[Any]]]:
    for part in parts:
        found = find(part.path, value)
        if part.body is None:
            yield part, found
        else:
            for element in found:
                yield from _evaluate(part.body, element)


def _text(value: object) -> str:
    return sanitise(value, keep="\n\t") if isinstance(value, str) else _json(value)


def _json(value: object, indent: int | None = None) -> str:
    separators = (",", ": " if indent else ":")
    # kubectl prints 2.0 as 2.
    value = json.loads(json.dumps(value), parse_float=_whole_if_it_can_be)
    text = json.dumps(value, indent=indent, separators=separators, sort_keys=True)
    return re.sub("[<>&]", lambda match: f"\\u{ord(match[0]):04x}", text)


def _whole_if_it_can_be(number: str) -> float:
    return int(float(number)) if float(number).is_integer() else float(number)


def field_path(text: str) -> JSONPath:
    """Compile a path whose braces and first dot may be left out."""
    inner = text[1:-1] if text.startswith("{") and text.endswith("}") else text
    if not inner:
        raise UsageError("a JSONPath is empty: name a field, such as .price")
    return compile_path(inner if inner[0] in ".$[" else f".{inner}")


def _values(path: JSONPath, item: object) -> list[Any]:
    # Lists differ in length from node to node, and one short list should not cost the whole table.
    try:
        return find(path, item)
    except PathError:
        return []


def compile_columns(spec: str) -> Callable[[Sequence[object], Screen], None]:
    """Return what draws items in the columns that `-o custom-columns` names."""
    headers, paths = [], []
    for column in spec.split(","):
        header, colon, path = column.partition(":")
        if not colon:
            raise UsageError(f"bad custom column {column!r}: write HEADER:PATH, as in NODE:.node")
        headers.append(header.ljust(_MIN_CELL_WIDTH))
        paths.append(field_path(path))

    def show(items: Sequence[object], screen: Screen) -> None:
        rows = [[_cell(_values(path, item)) for path in paths] for item in items]
        screen.table(headers, rows, gap=_COLUMN_GAP, keep_spaces=True)

    return show


def _cell(values: list[Any]) -> str:
    text = ",".join(map(_as_go_prints, values)) if values else "<none>"
    return text.ljust(_MIN_CELL_WIDTH)


def _as_go_prints(value: object) -> str:
    """Write a value as Go prints it, which is how kubectl fills a cell."""
    if isinstance(value, dict):
        members = [f"{name}:{_as_go_prints(member)}" for name, member in sorted(value.items())]
        return f"map[{' '.join(members)}]"
    if isinstance(value, list):
        return f"[{' '.join(map(_as_go_prints, value))}]"
    if isinstance(value, bool | float):
        return str(value).lower().removesuffix(".0")
    return "<nil>" if value is None else str(value)


def sort_order(items: Sequence[object], text: str) -> list[int]:
    """Return the items' indexes in ascending order of a field. Ties keep their order."""
    path = field_path(text)
    found = [_values(path, item) for item in items]
    if not any(found):
        raise ConsolidateError(f"--sort-by: no item has the field {text!r}. See the fields with -o json")
    if any(isinstance(values[0], dict | list) for values in found if values):
        raise ConsolidateError(f"--sort-by: {text!r} is a list or an object. Name a number or a text inside it")
    return sorted(range(len(items)), key=lambda index: _sort_key(found[index]))


def _sort_key(values: list[Any]) -> tuple[int, Any]:
    """Put missing values first, then numbers, then text."""
    if not values or values[0] is None:
        return 0, 0
    if isinstance(values[0], str):
        return 2, values[0]
    return 1, values[0]
