"""Warnings in a snapshot file: their type and fields, and their text for a release that lacks the type."""

import re
from collections.abc import Iterable
from typing import Any

from msgspec.structs import fields

from kubectl_consolidate.cluster.caveats import Caveat
from kubectl_consolidate.findings import warnings
from kubectl_consolidate.sources.parse.fields import FLAG, INTEGER, WORD
from kubectl_consolidate.sources.parse.schema import FieldError, Leaf, Schema, project
from kubectl_consolidate.sources.parse.values import Raw
from kubectl_consolidate.value import asdict

STORED_WARNING = {"type": WORD, "fields": Leaf("word", "an object", (dict,)), "text": WORD}
# Warnings about prices and what-ifs are not stored, because a replay works them out again.
STORED_TYPES: dict[str, type[Caveat]] = {
    name: member
    for name, member in vars(warnings).items()
    if isinstance(member, type) and issubclass(member, warnings.Stored) and not member.__subclasses__()
}
_SCHEMA_OF_TYPE: dict[object, Schema] = {str: WORD, int: INTEGER, bool: FLAG, tuple[str, ...]: [WORD]}
# What format 1 said of the version and the Deployment. A replay works those out again, for the flags that it is given.
_V1_ASSUMPTION = re.compile(
    r"Karpenter('s version was not detected|'s Deployment was not read| [0-9.]+ is (new|old)er)"
)


def warning_to_json(warning: Caveat) -> dict[str, Any]:
    return {"type": type(warning).__name__, "fields": asdict(warning), "text": warning.text}


def warning_from_json(stored: Raw) -> Caveat:
    """Take what fits `STORED_WARNING`. A type or fields that this release does not know give the stored text."""
    name = stored.get("type", "")
    unknown = warnings.UnknownWarning(stored.get("text", f"The snapshot holds a warning of the unknown type {name!r}."))
    if name not in STORED_TYPES:
        return unknown
    schema = {field.name: _SCHEMA_OF_TYPE[field.type] for field in fields(STORED_TYPES[name])}
    try:
        values = project(schema, stored.get("fields", {}))
        return STORED_TYPES[name](**{key: tuple(each) if type(each) is list else each for key, each in values.items()})
    except (FieldError, TypeError):
        return unknown


def warnings_from_v1(sentences: Iterable[str]) -> list[Caveat]:
    """Format 1 stored only the text."""
    return [warnings.UnknownWarning(each) for each in sentences if not _V1_ASSUMPTION.match(each)]
