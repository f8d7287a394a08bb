"""Checks an object against a description of its fields, and cuts it down to them.

A schema is a dict for an object, a list of one schema for a list, or a function that checks a single value.
"""

from collections.abc import Callable, Iterator
from typing import Any, Literal

from kubectl_consolidate.sources.parse.values import MALFORMED
from kubectl_consolidate.value import Value

Schema = Any
# What a value holds, which decides how `--redact` replaces it. A word stays only if it is a listed public one.
Role = Literal[
    "figure",
    "word",
    "name",
    "label-value",
    "message",
    "provider-id",
    "host-ip",
    "image",
    "schedule",
    "time-zone",
    "expression",
]
_TYPE_NAMES = {
    dict: "an object",
    list: "a list",
    str: "text",
    bool: "true or false",
    int: "a number",
    float: "a decimal",
}


class FieldError(ValueError):
    """Learns its path as it passes up through the objects that hold the field."""

    def __init__(self, problem: str, path: str = "") -> None:
        super().__init__(problem)
        self.problem = problem if len(problem) < 200 else f"{problem[:60]}...{problem[-100:]}"
        self.path = path

    def __str__(self) -> str:
        return f"{self.path.removeprefix('.')}: {self.problem}"


class Leaf(Value):
    """A single value."""

    role: Role
    expected: str
    types: tuple[type, ...]
    check: Callable[[Any], object] | None = None

    def __call__(self, value: Any) -> Any:
        if type(value) not in self.types:
            raise _wrong_type(self.expected, value)
        if self.check:
            try:
                self.check(value)
            except MALFORMED as error:
                raise FieldError(str(error)) from None
        return value


class MapOf(Value):
    """An object with free keys, such as labels."""

    each: Leaf

    def __call__(self, value: Any) -> Any:
        if not isinstance(value, dict):
            raise _wrong_type("an object", value)
        for key in value:
            if not isinstance(key, str):
                raise FieldError(f"the key {key!r} must be in quotes")
        # Kubernetes reads a null label as an empty one.
        return {key: _within(key, self.each, "" if entry is None else entry) for key, entry in sorted(value.items())}


def project(schema: Schema, value: Any) -> Any:
    """Return the fields of the value that the schema names, in the schema's order. Raise FieldError."""
    if isinstance(schema, dict):
        if not isinstance(value, dict):
            raise _wrong_type("an object", value)
        return {key: _within(key, each, value[key]) for key, each in schema.items() if value.get(key) is not None}
    if isinstance(schema, list):
        if not isinstance(value, list):
            raise _wrong_type("a list", value)
        return [_within(index, schema[0], entry) for index, entry in enumerate(value)]
    return schema(value)


def paths(schema: Schema, stop_at: Schema = None, prefix: str = "") -> Iterator[str]:
    """Yield every field of a schema, such as `spec.taints[].key`, without going into the part `stop_at`."""
    if isinstance(schema, list):
        yield from paths(schema[0], stop_at, f"{prefix}[]")
    elif isinstance(schema, dict) and schema and schema is not stop_at:
        for key, each in schema.items():
            yield from paths(each, stop_at, f"{prefix}.{key}" if prefix else key)
    else:
        yield prefix


def _within(step: str | int, schema: Schema, value: Any) -> Any:
    try:
        return project(schema, value)
    except FieldError as error:
        error.path = f"[{step}]{error.path}" if isinstance(step, int) else f".{step}{error.path}"
        raise


def _wrong_type(expected: str, value: Any) -> FieldError:
    found = "null" if value is None else _TYPE_NAMES.get(type(value), type(value).__name__)
    hint = "; put it in quotes" if expected == "text" and isinstance(value, int | float) else ""
    return FieldError(f"expected {expected}, found {found}{hint}")
