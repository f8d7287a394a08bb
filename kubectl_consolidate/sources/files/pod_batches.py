"""Decodes pods without the fields that nothing reads, which are most of a dump."""

from functools import cache
from typing import Any, Literal, NamedTuple, Required, TypedDict

import msgspec
from msgspec.json import Decoder

from kubectl_consolidate.sources.parse.fields import FIELDS
from kubectl_consolidate.sources.parse.heaps import STATING_FIELDS, may_state_heap
from kubectl_consolidate.sources.parse.schema import Schema


class _Decoders(NamedTuple):
    pod: "Decoder[Any]"
    pods: "Decoder[Any]"
    undecoded: "Decoder[list[msgspec.Raw]]"


def decode_objects(batch: str) -> list[Any]:
    """Return the objects of a JSON array. Each is whole, unless it is a well-formed pod."""
    try:
        return list(map(_with_stated_heaps, _decoders().pods.decode(batch)))
    except msgspec.ValidationError:
        return list(map(_decode_object, _decoders().undecoded.decode(batch)))


def _decode_object(written: msgspec.Raw) -> Any:
    try:
        return _with_stated_heaps(_decoders().pod.decode(written))
    except msgspec.ValidationError:
        return msgspec.json.decode(written)


def _with_stated_heaps(pod: dict[str, Any]) -> dict[str, Any]:
    for container in (*pod["spec"].get("initContainers", ()), *pod["spec"].get("containers", ())):
        _decode_stated_heaps(container)
    return pod


def _decode_stated_heaps(container: dict[str, Any]) -> None:
    """Drop the variables and arguments, which are still JSON, unless one of them may state a heap size."""
    undecoded = {name: container.pop(name) for name in STATING_FIELDS if name in container}
    written = b"".join(undecoded.values()).decode()
    if may_state_heap(written) or "\\u" in written:
        container.update((name, msgspec.json.decode(value)) for name, value in undecoded.items())


@cache
def _decoders() -> _Decoders:
    fields = FIELDS["Pod"]
    container = _object(_types_of(fields["spec"]["containers"][0]) | dict.fromkeys(STATING_FIELDS, msgspec.Raw))
    containers = dict.fromkeys(("initContainers", "containers"), list[container])  # type: ignore[valid-type]
    spec = _object(_types_of(fields["spec"]) | containers)
    pod = _object(_types_of(fields) | {"spec": Required[spec], "kind": Required[Literal["Pod"]]})
    return _Decoders(Decoder(pod), Decoder(list[pod]), Decoder(list[msgspec.Raw]))  # type: ignore[valid-type]


def _type_of(schema: Schema) -> Any:
    if isinstance(schema, dict):
        return _object(_types_of(schema)) | None
    if isinstance(schema, list):
        return list[_type_of(schema[0])] | None  # type: ignore[misc]
    return Any


def _types_of(schema: Schema) -> dict[str, Any]:
    return {key: _type_of(each) for key, each in schema.items()}


def _object(types: dict[str, Any]) -> Any:
    return TypedDict("Fields", types, total=False)  # type: ignore[operator]
