"""kubectl's JSONPath templates.

jsonpath-ng walks the document. Its parser reads another dialect, with no `{range}` and no `\\.` in names,
so the paths are built here.
"""

import json
import operator
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from jsonpath_ng import Child, DatumInContext, Descendants, Fields, JSONPath, This

from kubectl_consolidate.errors import ConsolidateError, UsageError
from kubectl_consolidate.report.terminal import sanitise

MAX_TEMPLATE_PARTS = 200  # paths and ranges are evaluated by recursion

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


class _Step(JSONPath):
    """A step that kubectl defines in its own way."""

    def find(self, datum: Any) -> list[Any]:
        return [DatumInContext(value) for value in self.select(DatumInContext.wrap(datum).value)]

    def select(self, value: Any) -> list[Any]:
        raise NotImplementedError


class _Literal(_Step):
    def __init__(self, value: object) -> None:
        self.value = value

    def select(self, value: Any) -> list[Any]:
        return [self.value]


class _Members(_Step):
    def select(self, value: Any) -> list[Any]:
        return list(value.values() if isinstance(value, dict) else value if isinstance(value, list) else ())


class _Elements(_Step):
    def __init__(self, which: int | slice) -> None:
        self.which = which

    def select(self, value: Any) -> list[Any]:
        elements = _as_list(value)
        if isinstance(self.which, slice):
            return elements[self.which]
        if not -len(elements) <= self.which < len(elements):
            raise PathError(f"JSONPath index {self.which} is out of bounds: the list has {len(elements)} entries")
        return [elements[self.which]]


class _Filter(_Step):
    def __init__(self, condition: str) -> None:
        comparison = _COMPARISON.fullmatch(condition)
        left, self.symbol, right = comparison.groups() if comparison else (condition, "", "")
        if self.symbol and self.symbol not in _OPERATORS:
            raise ValueError(f"{self.symbol} is not one of {' '.join(_OPERATORS)}")
        self.left, self.right = _expression(left), _expression(right)

    def select(self, value: Any) -> list[Any]:
        return [element for element in _as_list(value) if self._accepts(element)]

    def _accepts(self, element: Any) -> bool:
        lefts, rights = find(self.left, element), find(self.right, element)
        if not (self.symbol and lefts and rights):
            return bool(lefts and rights)
        if len(lefts) > 1 or len(rights) > 1:
            raise PathError("a JSONPath filter can compare only one value at a time")
        left, right = lefts[0], rights[0]
        if _kind(left) != _kind(right) or isinstance(left, dict | list | None):
            raise PathError(f"a JSONPath filter cannot compare {_kind(left)} with {_kind(right)}")
        return bool(_OPERATORS[self.symbol](left, right))


class _Each(_Step):
    def __init__(self, paths: list[JSONPath]) -> None:
        self.paths = paths

    def select(self, value: Any) -> list[Any]:
        return [found for path in self.paths for found in find(path, value)]


def _kind(value: object) -> str:
    kinds = {bool: "a boolean", int: "a number", float: "a number", str: "text", list: "a list", dict: "an object"}
    return kinds.get(type(value), "null")


def _as_list(value: object) -> list[Any]:
    if not isinstance(value, list):
        raise PathError(f"JSONPath [...] needs a list, but found {_kind(value)}")
    return value


def find(path: JSONPath, value: object) -> list[Any]:
    return [datum.value for datum in path.find(value)]


def compile_path(text: str) -> JSONPath:
    """One path, written without braces."""
    try:
        return _expression(text)
    except ValueError as error:
        raise UsageError(f"bad JSONPath {text!r}: {error}") from None


def _expression(text: str) -> JSONPath:
    text = text.strip()
    if re.fullmatch(_QUOTED, text):
        return _Literal(_unquote(text))
    if re.fullmatch(r"true|false|-?(0|[1-9]\d*)(\.\d+)?", text):
        return _Literal(json.loads(text))
    if text.count(".") + text.count("[") > MAX_TEMPLATE_PARTS:
        raise ValueError(f"it has over {MAX_TEMPLATE_PARTS} steps")
    return _follow(This(), text)


def _unquote(quoted: str) -> str:
    try:
        return quoted[1:-1].encode("latin-1", "backslashreplace").decode("unicode_escape")
    except UnicodeDecodeError:
        raise ValueError(f"{quoted} has a broken escape") from None


def _follow(path: JSONPath, text: str) -> JSONPath:
    position = 0
    while position < len(text):
        step = _STEP.match(text, position)
        if step is None:
            raise ValueError(f"expected .name or [...] at {text[position:]!r}")
        position = step.end()
        if step["descend"]:
            path = Descendants(path, This())
        elif step["field"]:
            path = Child(path, _Members() if step["field"] == "*" else Fields(step["field"].replace("\\", "")))
        elif step["filter"] is not None:
            path = Child(path, _Filter(step["filter"]))
        elif step["subscripts"] is not None:
            paths = [_subscript(path, subscript.strip()) for subscript in step["subscripts"].split(",")]
            path = paths[0] if len(paths) == 1 else _Each(paths)
    return path


def _subscript(path: JSONPath, text: str) -> JSONPath:
    if key := re.fullmatch(r"'([^']*)'", text):
        return _follow(path, f".{key[1]}")
    if re.fullmatch(r"-?\d{1,9}", text):
        return Child(path, _Elements(int(text)))
    if bounds := _SLICE.fullmatch(":" if text == "*" else text):
        return Child(path, _Elements(slice(*(int(bound) if bound else None for bound in bounds.groups()))))
    raise ValueError(f"[{text}] is not an index, a slice, a 'name' or a ?(filter)")


class _Part(NamedTuple):
    path: JSONPath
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
            if index % 2:
                _add_action(piece.strip(), open_blocks)
            elif "{" in piece:
                raise UsageError(f"bad JSONPath template {text!r}: a brace or a quote is not closed")
            elif piece:
                open_blocks[-1].append(_Part(_Literal(piece)))

    def render(self, document: object) -> str:
        return "".join(
            path.value if isinstance(path, _Literal) and isinstance(path.value, str) else " ".join(map(_text, values))
            for path, values in _evaluate(self._parts, document)
        )

    def render_json(self, document: object) -> str:
        return "".join(_json(values, indent=4) + "\n" for _, values in _evaluate(self._parts, document))


def _add_action(action: str, open_blocks: list[list[_Part]]) -> None:
    if action == "end":
        if len(open_blocks) == 1:
            raise UsageError("bad JSONPath template: {end} has no {range}")
        open_blocks.pop()
    elif re.match(r"range\b", action):
        body: list[_Part] = []
        open_blocks[-1].append(_Part(compile_path(action.removeprefix("range")), body))
        open_blocks.append(body)
    else:
        open_blocks[-1].append(_Part(compile_path(action)))


def _evaluate(parts: list[_Part], value: object) -> Iterator[tuple[JSONPath, list[Any]]]:
    for path, body in parts:
        if body is None:
            yield path, find(path, value)
        else:
            for element in find(path, value):
                yield from _evaluate(body, element)


def _text(value: object) -> str:
    return sanitise(value, keep="\n\t") if isinstance(value, str) else _json(value)


def _json(value: object, indent: int | None = None) -> str:
    separators = (",", ": " if indent else ":")
    text = json.dumps(_whole_numbers(value), indent=indent, separators=separators, sort_keys=True)
    return re.sub("[<>&]", lambda match: f"\\u{ord(match[0]):04x}", text)


def _whole_numbers(value: Any) -> Any:
    """kubectl prints 2.0 as 2."""
    if isinstance(value, dict):
        return {name: _whole_numbers(member) for name, member in value.items()}
    if isinstance(value, list):
        return [_whole_numbers(element) for element in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value
