"""Write the end of docs/report.schema.json from the classes of findings: python tools/build_details_schema.py"""

import json
from collections.abc import Mapping, Sequence
from inspect import cleandoc
from pathlib import Path
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin

from kubectl_consolidate.catalog.money import Money
from kubectl_consolidate.cluster.json_fields import Shown
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.findings.codes import CODES
from kubectl_consolidate.report.serialiser import JsonField, json_fields
from kubectl_consolidate.scheduling.refusals import Refusal

Schema = dict[str, Any]

SCHEMA = Path(__file__).parents[1] / "docs" / "report.schema.json"
# This definition and all that follow it are generated.
FIRST_GENERATED = '    "detailsByCode": {'
PLAIN_TYPES: dict[object, Schema] = {
    str: {"type": "string"},
    bool: {"type": "boolean"},
    int: {"type": "integer"},
    float: {"type": "number"},
    Ref: {"$ref": "#/$defs/reference"},
    Money: {"$ref": "#/$defs/price"},
}


class Definitions:
    def __init__(self) -> None:
        self.by_name: dict[str, Schema] = {}

    def reference_to(self, cls: type, description: str) -> Schema:
        name = f"details.{cls.__name__}"
        if name not in self.by_name:
            self.by_name[name] = {"type": "object", "description": description}
            properties, required = self._fields_of(cls)
            self.by_name[name] |= {"required": required, "properties": properties}
        return {"$ref": f"#/$defs/{name}"}

    def _fields_of(self, cls: type) -> tuple[Schema, list[str]]:
        properties: Schema = {}
        required = []
        for field in json_fields(cls):
            if Shown.INLINE in field.shown:
                own, always = self._inlined(field.type)
            else:
                own, always = {field.key: self._of_field(field)}, [field.key]
            properties |= own
            if not field.optional:
                required += always
        if cls is Refusal:
            properties |= self._figures_of_refusals(properties)
        return properties, required

    def _inlined(self, declared: Any) -> tuple[Schema, list[str]]:
        """Of a union, any member's fields may appear, and none must."""
        if not get_args(declared):
            return self._fields_of(declared)
        return {key: schema for each in get_args(declared) for key, schema in self._fields_of(each)[0].items()}, []

    def _figures_of_refusals(self, shared: Schema) -> Schema:
        """A refusal has the figures of one subclass, and two subclasses may give one key different types."""
        figures: Schema = {}
        for subclass in Refusal.__subclasses__():
            for key, schema in self._fields_of(subclass)[0].items():
                figures[key] = schema if figures.get(key, schema) == schema else {"anyOf": [figures[key], schema]}
        return {key: schema for key, schema in figures.items() if key not in shared}

    def _of_field(self, field: JsonField) -> Schema:
        if Shown.AS_TIME in field.shown:
            return {"$ref": "#/$defs/time"}
        return self._of_type(str if Shown.AS_PATH in field.shown else field.type)

    def _of_type(self, declared: Any) -> Schema:
        origin, arguments = get_origin(declared), get_args(declared)
        if declared in PLAIN_TYPES:
            return PLAIN_TYPES[declared]
        if origin is Literal:
            return {"type": "string", "examples": list(arguments)}
        if origin is type:
            return {"$ref": "#/$defs/code"}
        if origin in (Union, UnionType):
            return {"anyOf": [self._of_type(each) for each in arguments]}
        if origin in (Sequence, tuple):
            return {"type": "array", "items": self._of_type(arguments[0])}
        if origin is Mapping:
            return {"type": "object", "additionalProperties": self._of_type(arguments[1])}
        return self.reference_to(declared, cleandoc(declared.__doc__))


def _written(name: str, definition: Schema) -> str:
    """One line for each field, or for each code."""
    lines = []
    for key, value in definition.items():
        text = json.dumps(value)
        if key == "properties" and value:
            entries = (f"        {json.dumps(field)}: {json.dumps(schema)}" for field, schema in value.items())
            text = "{\n" + ",\n".join(entries) + "\n      }"
        elif key == "allOf":
            text = "[\n" + ",\n".join(f"        {json.dumps(each)}" for each in value) + "\n      ]"
        lines.append(f'      "{key}": {text}')
    return f'    "{name}": {{\n' + ",\n".join(lines) + "\n    }"


def schema_text() -> str:
    definitions = Definitions()
    by_code = [
        {
            "if": {"properties": {"code": {"const": code}}},
            "then": {"properties": {"details": definitions.reference_to(cls, f"For {code}: {cls.summary}.")}},
        }
        for code, cls in CODES.items()
    ]
    description = "From here on, this file is generated by tools/build_details_schema.py."
    generated = {"detailsByCode": {"description": description, "allOf": by_code}, **definitions.by_name}
    by_hand = SCHEMA.read_text("utf-8").partition(FIRST_GENERATED)[0]
    return by_hand + ",\n".join(_written(name, each) for name, each in generated.items()) + "\n  }\n}\n"


if __name__ == "__main__":
    SCHEMA.write_text(schema_text(), encoding="utf-8")
