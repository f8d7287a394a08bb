"""Fields that the API server would not know. `tools/build_known_fields.py` writes the list of those that it does."""

import json
from collections.abc import Iterator
from difflib import get_close_matches
from functools import cache
from importlib.resources import files
from typing import Any

from kubectl_consolidate.sources.parse.fields import fields_of
from kubectl_consolidate.sources.parse.schema import Schema
from kubectl_consolidate.sources.parse.values import Raw


@cache
def _known_types() -> dict[str, dict[str, str]]:
    types: dict[str, dict[str, str]] = json.loads(files(__package__).joinpath("data/known-fields.json").read_bytes())
    return types


def unknown_fields(raw: Raw) -> Iterator[tuple[str, str]]:
    """Yields the path of each unknown field, and the known name that is most like it, if any is."""
    is_older_autoscaler = raw["apiVersion"] == "autoscaling/v1"
    if raw["kind"] in _known_types() and not is_older_autoscaler:
        yield from _unknown_in(raw, raw["kind"], fields_of(raw), "")


def _unknown_in(value: Any, type_name: str, read: Schema, path: str) -> Iterator[tuple[str, str]]:
    """`read` has the fields that we read here, which are known even if they are newer than the list."""
    if isinstance(read, list):
        read = read[0]
    if isinstance(value, list):
        for index, entry in enumerate(value):
            yield from _unknown_in(entry, type_name, read, f"{path}[{index}]")
    elif isinstance(value, dict):
        known, also_known = _known_types()[type_name], read if isinstance(read, dict) else {}
        for name, entry in value.items():
            here = f"{path}.{name}".removeprefix(".")
            if known.get(name):
                yield from _unknown_in(entry, known[name], also_known.get(name), here)
            elif name not in known and name not in also_known:
                yield here, next(iter(get_close_matches(str(name), known, n=1, cutoff=0.8)), "")
