"""Custom columns and --sort-by, as kubectl has them."""

from collections.abc import Sequence
from typing import Any

from jsonpath_ng import JSONPath

from kubectl_consolidate.errors import ConsolidateError, UsageError
from kubectl_consolidate.report.jsonpath import PathError, compile_path, find
from kubectl_consolidate.report.terminal import Screen, sanitise

_GAP = 3
_MIN_COLUMN_WIDTH = 6


def field_path(text: str) -> JSONPath:
    """A path whose braces and first dot may be left out."""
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


class Columns:
    def __init__(self, spec: str) -> None:
        self._headers = []
        self._paths = []
        for column in spec.split(","):
            header, colon, path = column.partition(":")
            if not colon:
                raise UsageError(f"bad custom column {column!r}: write HEADER:PATH, as in NODE:.node")
            self._headers.append(header)
            self._paths.append(field_path(path))

    def show(self, items: Sequence[object], screen: Screen) -> None:
        rows = [self._headers] if screen.headers else []
        rows += [[_cell(_values(path, item)) for path in self._paths] for item in items]
        widths = [max(_MIN_COLUMN_WIDTH, _GAP + max(map(len, column))) for column in zip(*rows, strict=True)]
        for row in rows:
            screen.line(*(cell.ljust(width) for cell, width in zip(row, widths, strict=True)))


def _cell(values: list[Any]) -> str:
    return sanitise(",".join(map(_text, values))) if values else "<none>"


def _text(value: object) -> str:
    if isinstance(value, dict):
        return f"map[{' '.join(f'{name}:{_text(member)}' for name, member in sorted(value.items()))}]"
    if isinstance(value, list):
        return f"[{' '.join(map(_text, value))}]"
    if isinstance(value, bool | float):
        return str(value).lower().removesuffix(".0")
    return "<nil>" if value is None else str(value)


def sort_order(items: Sequence[object], text: str) -> list[int]:
    """The items' indexes in ascending order of a field. Those without it come first, and ties keep their order."""
    path = field_path(text)
    found = [_values(path, item) for item in items]
    if not any(found):
        raise ConsolidateError(f"--sort-by: no item has the field {text!r}. See the fields with -o json")
    if any(isinstance(values[0], dict | list) for values in found if values):
        raise ConsolidateError(f"--sort-by: {text!r} is a list or an object. Name a number or a text inside it")
    return sorted(range(len(items)), key=lambda index: _sort_key(found[index]))


def _sort_key(values: list[Any]) -> tuple[int, Any]:
    if not values or values[0] is None:
        return 0, 0
    return 2 if isinstance(values[0], str) else 1, values[0]
