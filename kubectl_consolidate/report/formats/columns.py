"""Custom columns and --sort-by, as kubectl has them."""

from collections.abc import Sequence
from typing import Any

from jsonpath_ng import JSONPath

from kubectl_consolidate.errors import ConsolidateError, UsageError
from kubectl_consolidate.report.formats.jsonpath import PathError, compile_path, find
from kubectl_consolidate.report.terminal import Screen

_GAP = 3
_MIN_CELL_WIDTH = 3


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
    """The columns that `-o custom-columns` names."""

    def __init__(self, spec: str) -> None:
        self._headers = []
        self._paths = []
        for column in spec.split(","):
            header, colon, path = column.partition(":")
            if not colon:
                raise UsageError(f"bad custom column {column!r}: write HEADER:PATH, as in NODE:.node")
            self._headers.append(header.ljust(_MIN_CELL_WIDTH))
            self._paths.append(field_path(path))

    def show(self, items: Sequence[object], screen: Screen) -> None:
        rows = [[_cell(_values(path, item)) for path in self._paths] for item in items]
        screen.table(self._headers, rows, gap=_GAP, keep_spaces=True)


def _cell(values: list[Any]) -> str:
    text = ",".join(map(_text, values)) if values else "<none>"
    return text.ljust(_MIN_CELL_WIDTH)


def _text(value: object) -> str:
    """Write a value as Go prints it, which is how kubectl fills a cell."""
    if isinstance(value, dict):
        members = [f"{name}:{_text(member)}" for name, member in sorted(value.items())]
        return f"map[{' '.join(members)}]"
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
    """Put missing values first, then numbers, then text."""
    if not values or values[0] is None:
        return 0, 0
    if isinstance(values[0], str):
        return 2, values[0]
    return 1, values[0]
