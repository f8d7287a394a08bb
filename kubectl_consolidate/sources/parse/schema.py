"""Schemas: descriptions of an object's fields, by which it is decoded, checked and cut down.

A schema is a dict for an object, a list of one schema for a list, or a function that checks a single value.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import cache, cached_property, reduce
from operator import or_
from typing import Annotated, Any, ClassVar, Literal, TypedDict, get_origin, is_typeddict

import msgspec

from kubectl_consolidate.value import Value

Schema = Any
# A `Fields`, whose attributes are those of its schema, in Kubernetes' spelling.
Typed = Any
# What a value holds, as the name of the method of `Scrubber` by which `--redact` replaces it.
Role = Literal[
    "figure",
    "word",
    "name",
    "label_value",
    "message",
    "provider_id",
    "host_ip",
    "image",
    "release",
    "schedule",
    "time_zone",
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
_INT64 = Annotated[int, msgspec.Meta(gt=-(2**63), le=2**63 - 1)]


class FieldError(ValueError):
    """A fault in one field. It learns its path as it passes up through the objects that hold the field."""

    def __init__(self, problem: str, path: str = "") -> None:
        super().__init__(problem)
        self.problem = problem if len(problem) < 200 else f"{problem[:60]}...{problem[-100:]}"
        self.path = path

    def __str__(self) -> str:
        return f"{self.path.removeprefix('.')}: {self.problem}"


class Leaf(Value):
    """A single value. If it is absent, it reads as None, or as "" where that `means_empty`."""

    role: Role
    expected: str
    types: tuple[type, ...]  # none for a value of any type
    check: Callable[[Any], object] | None = None
    means_empty: bool = False

    def __call__(self, value: Any) -> Any:
        if type(value) is float and value.is_integer() and int in self.types and float not in self.types:
            value = int(value)  # as kubectl sends it
        if self.types and type(value) not in self.types:
            raise _wrong_type(self.expected, value)
        if self.check:
            try:
                self.check(value)
            except ValueError as error:
                raise FieldError(str(error)) from None
        return value


class MapOf(Value):
    """An object with free keys, such as labels."""

    each: Leaf
    means_empty: bool = True

    def __call__(self, value: Any) -> Any:
        if not isinstance(value, dict):
            raise _wrong_type("an object", value)
        for key in value:
            if not isinstance(key, str):
                raise FieldError(f"the key {key!r} must be in quotes")
        # Kubernetes reads a null label as an empty one.
        return {key: _within(key, self.each, "" if entry is None else entry) for key, entry in sorted(value.items())}


# A value of any type. In `Fields` from JSON it stays undecoded, which is quicker, so read it through `plain`.
UNDECODED = Leaf("word", "anything", ())


class OptionalList(list[Schema]):
    """A list that reads as None if it is absent, because an empty one means something else."""


class Fields(Value, gc=False, omit_defaults=True):
    """A decoded object. One that is absent reads as an object with nothing set, and is false."""

    absent: ClassVar["Fields"]

    def __bool__(self) -> bool:
        return self is not self.absent


class Decoder:
    """A maker of `Fields` from what fits one schema. It checks types, and leaves the meaning of text to a parser."""

    def __init__(self, schema: Schema, kind: str = "") -> None:
        """With a `kind`, it takes only Kubernetes objects of that kind."""
        self.schema = schema
        self._kind = kind

    def type_with(self, undecoded: Any) -> Any:
        """Return the type that msgspec decodes by, with that type for what is UNDECODED."""
        if not self._kind:
            return _type_of(self.schema, undecoded)
        fields = _type_of({key: each for key, each in self.schema.items() if key != "kind"}, undecoded)
        return msgspec.defstruct(
            "Object", [], bases=(fields,), namespace={"kind": self._kind}, tag_field="kind", tag=self._kind
        )

    @cached_property
    def _type(self) -> Any:
        return self.type_with(Any)

    def from_raw(self, raw: Any) -> Typed:
        """Return the fields of decoded JSON or YAML. Raise FieldError."""
        try:
            return msgspec.convert(raw, self._type)
        except (msgspec.ValidationError, UnicodeError):
            # This takes out the nulls, which Kubernetes reads as absent, and names any other fault.
            return msgspec.convert(project(self.schema, raw), self._type)


def array_decoder(decoders: Iterable[Decoder]) -> Callable[[str], list[Typed]]:
    """Return a decoder of JSON arrays of these kinds. It raises ValidationError on another kind, a null or a fault."""
    any_kind = reduce(or_, (each.type_with(msgspec.Raw) for each in decoders))
    return msgspec.json.Decoder(list[any_kind]).decode  # type: ignore[valid-type]


def plain(typed: Typed) -> Any:
    """Return fields as dicts and lists again, without those that are absent or mean the same."""
    try:
        return msgspec.json.decode(msgspec.json.encode(typed))
    except UnicodeError:  # msgspec writes no lone surrogate. Nor does it read one, so nothing here is undecoded.
        return msgspec.to_builtins(typed)


def _type_of(schema: Schema, undecoded: Any) -> Any:
    if schema is UNDECODED:
        return undecoded
    if isinstance(schema, dict):
        made = _object_type(tuple((key, _type_of(each, undecoded)) for key, each in schema.items()))
        return made if schema else made | None  # An object with no fields is only there or not.
    if isinstance(schema, list):
        made = list[_type_of(schema[0], undecoded)]  # type: ignore[misc]
        return made | None if isinstance(schema, OptionalList) else made
    if isinstance(schema, MapOf):
        made = dict[str, reduce(or_, schema.each.types)]  # type: ignore[misc]
    elif not isinstance(schema, Leaf):
        return Any
    else:
        made = _INT64 if schema.types == (int,) else reduce(or_, schema.types)
    return made if schema.means_empty else made | None


@cache
def _object_type(types: tuple[tuple[str, Any], ...]) -> Any:
    if not all(key.isidentifier() for key, _ in types):  # Chosen labels or annotations stay a dict.
        return TypedDict("Chosen", {key: str for key, _ in types}, total=False)  # type: ignore[operator]
    made: Any = msgspec.defstruct("Fields", [(key, each, _if_absent(each)) for key, each in types], bases=(Fields,))
    made.absent = made()
    return made


def _if_absent(of_type: Any) -> Any:
    kind = dict if is_typeddict(of_type) else get_origin(of_type) or of_type
    return kind() if kind in (str, list, dict) else getattr(kind, "absent", None)


def merged(first: Schema, second: Schema) -> Schema:
    """Return the schema that has the fields of both."""
    if first is second or not isinstance(first, dict | list):
        return first
    if isinstance(first, list):
        return [merged(first[0], second[0])]
    return first | {key: merged(first.get(key, each), each) for key, each in second.items()}


def project(schema: Schema, value: Any) -> Any:
    """Return the fields of the value that the schema names, in the schema's order. Raise FieldError."""
    if isinstance(schema, dict):
        if not isinstance(value, dict):
            raise _wrong_type("an object", value)
        return {key: _within(key, each, value[key]) for key, each in schema.items() if value.get(key) is not None}
    if isinstance(schema, list):
        if not isinstance(value, list):
            raise _wrong_type("a list", value)
        if isinstance(schema[0], Leaf) and schema[0].means_empty and not isinstance(schema, OptionalList):
            value = ["" if entry is None else entry for entry in value]  # as Kubernetes reads a null among texts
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
