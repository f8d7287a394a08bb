"""Checks a catalog file, a cache or a list of commitments against the class that declares its fields."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from types import NoneType
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin

from msgspec import Meta, ValidationError, convert
from msgspec.structs import fields

from kubectl_consolidate.cluster.times import parse_time
from kubectl_consolidate.value import Value

T = TypeVar("T")

_FINITE = 1e308
_SHAPES: Mapping[Any, str] = {str: "text", bool: "true or false", list: "a list", Sequence: "a list"}


class Form(Value, rename="camel"):
    """A value that a file spells out. An error quotes the `description` of the field that is wrong."""


def matching(pattern: str, description: str) -> Meta:
    return Meta(pattern=rf"\A(?:{pattern})\Z", description=description)


Date = Annotated[str, matching(r"\d{4}-\d\d-\d\d.*", "a date such as 2027-06-30")]
Price = Annotated[float, Meta(ge=0, lt=_FINITE, description="an amount per hour such as 0.096, or null if unknown")]
KnownPrice = Annotated[float, Meta(gt=0, lt=_FINITE)]


def prices_time(as_of: str) -> float:
    """Parse a date or time, or raise ValueError. A date stands for its start in UTC."""
    try:
        return parse_time(f"{as_of}T00:00:00Z" if len(as_of) == len("2026-09-15") else as_of)
    except ValueError:
        raise ValueError(f"{as_of!r} is not a date such as 2026-09-15, nor an RFC 3339 time") from None


def checked(document: Any, form: type[T]) -> T:
    """Return the document as a `form`, or raise ValueError with the field to blame. A number may be in quotes."""
    try:
        return convert(document, form, strict=False)
    except ValidationError:
        raise ValueError(_fault(document, form, "").lstrip(".: ")) from None


def _fault(value: Any, form: Any, path: str) -> str:
    """Return what is wrong with the innermost part that is wrong, or "". msgspec names neither it nor its value."""
    with suppress(ValidationError):
        convert(value, form, strict=False)
        return ""
    for step, part, part_form in _parts(value, _unless_null(form)):
        if fault := _fault(part, part_form, path + step):
            return fault
    if not (isinstance(value, dict) and _is_form(form)):
        found = "nothing" if value is None else repr(value)
        return f"{path}: expected {_description(form)}, found {found:.60}"
    for each in fields(form):
        if each.required and each.encode_name not in value:
            return f"{path}: it has no {each.encode_name} ({_description(each.type)})"
    known = form.__struct_encode_fields__
    unknown = next((key for key in value if key not in known), "")
    return f"{path}: it has the unknown field {unknown!r:.40}; its fields are {', '.join(known)}"


def _parts(value: Any, form: Any) -> Iterator[tuple[str, Any, Any]]:
    """Yield each part of a list or map, between the step that leads to it and its own form."""
    if isinstance(value, list) and get_origin(form) in (list, Sequence):
        for position, entry in enumerate(value):
            name = entry.get("name") if isinstance(entry, dict) else None
            yield f"[{name or position!s:.60}]", entry, get_args(form)[0]
    elif isinstance(value, dict) and get_origin(form) in (dict, Mapping):
        for key, entry in value.items():
            yield "", key, get_args(form)[0]
            yield f".{key!s:.60}", entry, get_args(form)[1]
    elif isinstance(value, dict) and _is_form(form):
        for each in fields(form):
            if each.encode_name in value:
                yield f".{each.encode_name}", value[each.encode_name], each.type


def _unless_null(form: Any) -> Any:
    return get_args(form)[0] if NoneType in get_args(form) else form


def _is_form(form: Any) -> bool:
    return isinstance(form, type) and issubclass(form, Form)


def _description(form: Any) -> str:
    form = _unless_null(form)
    if get_origin(form) is Literal:
        return " or ".join(get_args(form))
    if get_origin(form) is Annotated:
        return get_args(form)[1].description or "a value in range"
    return _SHAPES.get(get_origin(form) or form, "a map")
