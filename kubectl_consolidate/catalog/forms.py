"""Checks a catalog file, a cache or a list of commitments against the class that declares its fields."""

from collections.abc import Mapping, Sequence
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


def checked(value: Any, form: type[T], path: str = "") -> T:
    """Return the value as a `form`, or raise ValueError with the innermost part that is wrong.

    A number may be in quotes, and a field that may be left out may be null.
    """
    with suppress(ValidationError):
        return convert(value, form, strict=False)
    # msgspec is stricter than that, and names neither the part nor its value.
    with suppress(ValidationError):
        return convert(_by_parts(value, _unless_null(form), path), form, strict=False)
    found = "nothing" if value is None else repr(value)
    raise _fault(path, f"expected {_description(form)}, found {found:.60}")


def _by_parts(value: Any, form: Any, path: str) -> Any:
    """Return a list or map with each of its parts checked, or the number that a text holds."""
    origin, parts = get_origin(form), get_args(form)
    if isinstance(value, list) and origin in (list, Sequence):
        return [checked(each, parts[0], f"{path}[{_name(each) or place!s:.60}]") for place, each in enumerate(value)]
    if isinstance(value, dict) and origin in (dict, Mapping):
        return {
            checked(key, parts[0], path): checked(entry, parts[1], f"{path}.{key!s:.60}")
            for key, entry in value.items()
        }
    if isinstance(value, dict) and isinstance(form, type) and issubclass(form, Form):
        return _by_fields(value, form, path)
    if isinstance(value, str) and origin is Annotated and parts[0] in (int, float):
        with suppress(ValueError):
            return float(value)
    return value


def _by_fields(value: Mapping[Any, Any], form: type[Form], path: str) -> dict[str, Any]:
    given = {}
    for each in fields(form):
        name = each.encode_name
        if each.required and name not in value:
            raise _fault(path, f"it has no {name} ({_description(each.type)})")
        if each.required or value.get(name) is not None:
            given[name] = checked(value[name], each.type, f"{path}.{name}")
    known = form.__struct_encode_fields__
    unknown = [key for key in value if key not in known]
    if unknown and form.__struct_config__.forbid_unknown_fields:
        raise _fault(path, f"it has the unknown field {unknown[0]!r:.40}; its fields are {', '.join(known)}")
    return given


def _name(entry: Any) -> Any:
    return entry.get("name") if isinstance(entry, dict) else None


def _fault(path: str, problem: str) -> ValueError:
    return ValueError(f"{path}: {problem}".lstrip(".: "))


def _unless_null(form: Any) -> Any:
    return get_args(form)[0] if NoneType in get_args(form) else form


def _description(form: Any) -> str:
    form = _unless_null(form)
    if get_origin(form) is Literal:
        return " or ".join(get_args(form))
    if get_origin(form) is Annotated:
        return get_args(form)[1].description or "a value in range"
    return _SHAPES.get(get_origin(form) or form, "a map")
