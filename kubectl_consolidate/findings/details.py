"""Turns typed values into JSON, as the annotations of their fields direct."""

from collections.abc import Mapping
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from msgspec.structs import fields

from kubectl_consolidate.catalog.money import Money
from kubectl_consolidate.cluster.json_fields import JsonKey, Shown
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.times import format_time
from kubectl_consolidate.findings.base import Finding
from kubectl_consolidate.text.phrases import Phrasing
from kubectl_consolidate.value import Value


class JsonField(Value):
    name: str
    key: str
    type: Any  # without its annotations, and without None
    shown: frozenset[Shown]
    optional: bool  # whether the key can be absent


@cache
def json_fields(cls: Any) -> tuple[JsonField, ...]:
    """Return the fields of a Value class that appear in its JSON, in order."""
    every = [_json_field(each.name, each.type) for each in fields(cls)]
    visible = [each for each in every if Shown.NEVER not in each.shown]
    return tuple(sorted(visible, key=lambda each: Shown.LAST in each.shown))


def _json_field(name: str, declared: Any) -> JsonField:
    notes: list[object] = []
    nullable = False
    while True:
        origin, arguments = get_origin(declared), get_args(declared)
        if origin is Annotated:
            declared = arguments[0]
            notes += arguments[1:]
        elif origin in (Union, UnionType) and NoneType in arguments:
            declared = Union[tuple(each for each in arguments if each is not NoneType)]  # noqa: UP007
            nullable = True
        else:
            break
    first, *rest = name.split("_")
    key = next((each.name for each in notes if isinstance(each, JsonKey)), first + "".join(map(str.title, rest)))
    shown = frozenset(each for each in notes if isinstance(each, Shown))
    return JsonField(name, key, declared, shown, optional=nullable or Shown.IF_SET in shown)


def to_json(value: Any, phrasing: Phrasing) -> Any:
    """Money is discounted, and a mapping's entries that are None are left out."""
    if isinstance(value, str | int | float):
        return value
    if isinstance(value, Ref):
        return str(value)
    if isinstance(value, Money):
        return phrasing.amount(value)
    if isinstance(value, Value):
        return _fields_to_json(value, phrasing)
    if isinstance(value, type) and issubclass(value, Finding):
        return value.code
    if isinstance(value, Mapping):
        return {key: to_json(item, phrasing) for key, item in value.items() if item is not None}
    return [to_json(item, phrasing) for item in value]


def _fields_to_json(value: Value, phrasing: Phrasing) -> dict[str, Any]:
    document: dict[str, Any] = {}
    cls: type = type(value)
    for field in json_fields(cls):
        item = getattr(value, field.name)
        if item is None:
            continue
        if not field.shown:
            document[field.key] = to_json(item, phrasing)
        elif Shown.INLINE in field.shown:
            document |= _fields_to_json(item, phrasing)
        elif Shown.AS_TIME in field.shown:
            document[field.key] = format_time(item)
        elif Shown.AS_PATH in field.shown:
            document[field.key] = item.path
        elif item or Shown.IF_SET not in field.shown:
            document[field.key] = to_json(item, phrasing)
    return document
