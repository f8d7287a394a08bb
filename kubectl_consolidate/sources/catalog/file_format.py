"""The file that `--catalog` names: our own format, or the KWOK provider's list of instance types."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal

from msgspec import Meta

from kubectl_consolidate.catalog.fixed_types import KWOK, fixed_type, kwok_type
from kubectl_consolidate.catalog.forms import Date, Form, Price, checked, prices_time
from kubectl_consolidate.catalog.model import InstanceType, Offering, OfferingKey
from kubectl_consolidate.catalog.pricing_data import CatalogFile
from kubectl_consolidate.cluster.labels import ARCH, CAPACITY_TYPE, OS, ZONE
from kubectl_consolidate.cluster.meta import Resources, parse_quantity
from kubectl_consolidate.sources.files.text import errors_named, whole_text

MAX_MIB = 16
# Inside YAML's braces, `price: 0,02` is a price of 0 and a field named 02.
_DECIMAL_COMMA = re.compile(r"""\bprice["']? *: *[0-9]+ *, *[0-9]+""")

_Name = Annotated[str, Meta(min_length=1, description="a name")]


class _ListedOffering(Form):
    capacity_type: Literal["on-demand", "spot", "reserved"]
    zones: list[Any]
    price: Price | None
    available: bool = True


class _ListedType(Form):
    """An instance type in our own format."""

    name: _Name
    labels: dict[str, Any]
    capacity: dict[str, Any]
    allocatable: dict[str, Any]
    offerings: list[_ListedOffering]

    def instance_type(self) -> InstanceType:
        labels = {key: _words(value, key) for key, value in self.labels.items()}
        if not labels.get(ARCH):
            raise ValueError(f"labels has no {ARCH}")
        capacity = _resources(self.capacity, "capacity", needs=("cpu", "memory", "pods"))
        allocatable = _resources(self.allocatable, "allocatable", needs=("cpu", "memory"))
        overhead = {resource: capacity.get(resource, 0) - amount for resource, amount in allocatable.items()}
        if excess := [resource for resource, amount in overhead.items() if amount < 0]:
            raise ValueError(f"allocatable has more {excess[0]} than capacity")
        offerings: dict[OfferingKey, Offering] = {}
        for each in self.offerings:
            for zone in _words(each.zones, "zones"):
                offering = Offering(OfferingKey(zone, each.capacity_type), each.price, each.available)
                if offerings.setdefault(offering.key, offering) != offering:
                    raise ValueError(f"{each.capacity_type} in {zone} is listed twice")
        return fixed_type(self.name, {OS: ("linux",), **labels}, capacity, overhead, tuple(offerings.values()))


class _CatalogDocument(Form):
    kind: Literal["Catalog"]
    api_version: Literal["kubectl-consolidate/v1"]
    instance_types: list[_ListedType]
    node_class_kind: str = ""
    currency: str = ""
    as_of: Date = ""


class _KwokRequirement(Form):
    key: _Name
    values: Any = None


class _KwokOffering(Form):
    requirements: list[_KwokRequirement]
    price: Price | None = None


class _KwokType(Form):
    """An instance type in KWOK's format, with the names of its fields in lower case."""

    name: _Name
    architecture: _Name
    operatingsystems: list[Any]
    resources: dict[str, Any]
    offerings: list[_KwokOffering]

    def instance_type(self) -> InstanceType:
        offerings = []
        for offering in self.offerings:
            labels = {each.key: _words(each.values, "values") for each in offering.requirements}
            zones, capacity_types = labels.pop(ZONE, ()), labels.pop(CAPACITY_TYPE, ())
            if not (zones and capacity_types):
                raise ValueError(f"an offering must require {ZONE} and {CAPACITY_TYPE}")
            keys = (OfferingKey(zone, each, tuple(sorted(labels.items()))) for zone in zones for each in capacity_types)
            offerings += [Offering(key, offering.price) for key in keys]
        capacity = {"pods": 110, **_resources(self.resources, "resources", needs=("cpu", "memory"))}
        systems = _words(self.operatingsystems, "operatingSystems")
        return kwok_type(self.name, self.architecture, systems, capacity, tuple(offerings))


def read_catalog(path: str) -> CatalogFile:
    with whole_text(path, limit_mib=MAX_MIB) as text:
        documents = [_json(text)] if text.lstrip().startswith(("{", "[")) else _yaml_as_json(text)
        if len(documents) != 1:
            raise ValueError("it must hold one document, not several" if documents else "it is empty")
        return parse_catalog(documents[0], path)


def _json(text: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise ValueError(f"not valid JSON at line {error.lineno}: {error.msg}") from None


def _yaml_as_json(text: str) -> Any:
    """Read YAML and pass it through JSON, because a snapshot stores the document in that form."""
    from kubectl_consolidate.sources.files.yaml_documents import yaml_documents

    for number, line in enumerate(text.splitlines(), 1):
        if _DECIMAL_COMMA.search(line.partition("#")[0]):
            raise ValueError(f"line {number}: write the price with a decimal point and no comma")
    return json.loads(json.dumps(list(yaml_documents(text)), default=str, skipkeys=True))


def parse_catalog(document: Any, origin: str) -> CatalogFile:
    with errors_named(origin):
        if isinstance(document, list):
            return CatalogFile(_by_name(checked(_lower_keys(document), list[_KwokType])), document, KWOK[1])
        catalog = checked(document, _CatalogDocument)
        if catalog.as_of:
            prices_time(catalog.as_of)
        types = _by_name(catalog.instance_types)
        return CatalogFile(types, document, catalog.node_class_kind, catalog.currency or "USD", catalog.as_of)


def _by_name(entries: Sequence[_ListedType | _KwokType]) -> dict[str, InstanceType]:
    types = {}
    for entry in entries:
        if entry.name in types:
            raise ValueError(f"instance type {entry.name} is listed twice")
        try:
            types[entry.name] = entry.instance_type()
        except ValueError as error:
            raise ValueError(f"instance type {entry.name}: {error}") from None
    if not types:
        raise ValueError("it lists no instance types")
    return types


def _words(value: Any, where: str) -> tuple[str, ...]:
    """Return label values. YAML reads an unquoted 4 or true as a number or a boolean, and 1.10 as 1.1."""
    if value is None:
        return ()
    values = value if isinstance(value, list) else [value]
    if not all(isinstance(each, str | int) for each in values):
        raise ValueError(f"{where} must be text or a list of text; put its value in quotes")
    return tuple(str(each).lower() if isinstance(each, bool) else str(each) for each in values)


def _resources(quantities: Mapping[str, Any], where: str, *, needs: tuple[str, ...]) -> Resources:
    amounts = {}
    for resource, quantity in sorted(quantities.items()):
        try:
            amounts[resource] = parse_quantity(str(quantity), resource)
        except ValueError as error:
            raise ValueError(f"{where}.{resource}: {error}") from None
        if amounts[resource] < 0:
            raise ValueError(f"{where}.{resource} cannot be negative")
    if missing := [resource for resource in needs if resource not in amounts]:
        raise ValueError(f"{where} has no {missing[0]}")
    return amounts


def _lower_keys(entries: Any) -> Any:
    """Lower the case of field names, because Go reads them in any case and KWOK's files mix them."""
    if not isinstance(entries, list):
        return entries
    return [
        {key.lower(): _lower_keys(value) for key, value in each.items()} if isinstance(each, dict) else each
        for each in entries
    ]
