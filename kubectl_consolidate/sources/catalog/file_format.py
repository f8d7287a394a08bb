"""The file that `--catalog` names: our own format, or the KWOK provider's list of instance types."""

import json
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

from kubectl_consolidate import API_VERSION
from kubectl_consolidate.catalog.fixed_types import fixed_type
from kubectl_consolidate.catalog.kwok import KWOK, kwok_type
from kubectl_consolidate.catalog.model import InstanceType, Offering, OfferingKey
from kubectl_consolidate.catalog.pricing_data import CatalogFile, prices_time
from kubectl_consolidate.cluster.labels import ARCH, CAPACITY_TYPE, ON_DEMAND, OS, RESERVED, SPOT, ZONE
from kubectl_consolidate.cluster.meta import Resources, parse_quantity
from kubectl_consolidate.errors import ConsolidateError
from kubectl_consolidate.sources.files.text import whole_text

KIND = "Catalog"
MAX_MIB = 16

T = TypeVar("T")
Raw = Mapping[str, Any]

_SHAPES = {dict: "a map", list: "a list", str: "text", bool: "true or false"}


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

    return json.loads(json.dumps(list(yaml_documents(text)), default=str, skipkeys=True))


def parse_catalog(document: Any, origin: str) -> CatalogFile:
    try:
        if isinstance(document, list):
            return CatalogFile(_by_name(document, kwok=True), document, node_class_kind=KWOK[1])
        if (kind := _field(document, "kind", str)) != KIND:
            raise ValueError(f"not a catalog: its kind is {kind!r}, not {KIND!r}")
        if document.get("apiVersion") != API_VERSION:
            raise ValueError(f"apiVersion is {document.get('apiVersion')!r}, and this release reads {API_VERSION}")
        return CatalogFile(
            types=_by_name(_field(document, "instanceTypes", list), kwok=False),
            document=document,
            node_class_kind=_field(document, "nodeClassKind", str, ""),
            currency=_field(document, "currency", str, "USD"),
            as_of=_as_of(document.get("asOf")),
        )
    except ValueError as error:
        raise ConsolidateError(f"{origin}: {error}") from error


@contextmanager
def _within(where: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{where}: {error}") from error


def _field(raw: Any, key: str, shape: type[T], default: T | None = None) -> T:
    if not isinstance(raw, dict):
        raise ValueError(f"must be a map with {key}")
    value = default if raw.get(key) in (None, "") else raw[key]
    if not isinstance(value, shape):
        raise ValueError(f"{key} is missing" if value is None else f"{key} must be {_SHAPES[shape]}")
    return value


def _as_of(value: Any) -> str:
    with _within("asOf"):
        if value is not None:
            prices_time(str(value))
    return str(value or "")


def _by_name(entries: list[Any], *, kwok: bool) -> dict[str, InstanceType]:
    types = {}
    for number, entry in enumerate(entries, 1):
        raw = _lower_keys(entry) if kwok else entry
        with _within(f"instance type number {number}"):
            name = _field(raw, "name", str)
        if name in types:
            raise ValueError(f"instance type {name} is listed twice")
        with _within(f"instance type {name}"):
            types[name] = _kwok_entry(name, raw) if kwok else _entry(name, raw)
    if not types:
        raise ValueError("it lists no instance types")
    return types


def _entry(name: str, raw: Raw) -> InstanceType:
    labels = {str(key): _words(value, key) for key, value in _field(raw, "labels", dict).items()}
    if not labels.get(ARCH):
        raise ValueError(f"labels has no {ARCH}")
    capacity = _resources(raw, "capacity", needs=("cpu", "memory", "pods"))
    allocatable = _resources(raw, "allocatable", needs=("cpu", "memory"))
    for resource, amount in allocatable.items():
        if amount > capacity.get(resource, 0):
            raise ValueError(f"allocatable has more {resource} than capacity")
    offerings: dict[OfferingKey, Offering] = {}
    for number, entry in enumerate(_field(raw, "offerings", list), 1):
        with _within(f"offering {number}"):
            for offering in _offerings(entry):
                if offerings.setdefault(offering.key, offering) != offering:
                    raise ValueError(f"{offering.key.capacity_type} in {offering.key.zone} is listed twice")
    overhead = {resource: capacity.get(resource, 0) - amount for resource, amount in allocatable.items()}
    return fixed_type(name, {OS: ("linux",), **labels}, capacity, overhead, tuple(offerings.values()))


def _offerings(raw: Any) -> list[Offering]:
    capacity_type = _field(raw, "capacityType", str)
    if capacity_type not in (ON_DEMAND, SPOT, RESERVED):
        raise ValueError(f"capacityType is {capacity_type!r}, not {ON_DEMAND}, {SPOT} or {RESERVED}")
    if "price" not in raw:
        raise ValueError("price is missing; write null if it is not known")
    # Inside YAML's braces, `price: 0,02` is a price of 0 and a field named 02.
    if stray := [key for key, value in raw.items() if value is None and key[:1].isdigit()]:
        raise ValueError(f"{stray[0]} is not a field; write the price with a decimal point and no comma")
    price, available = _price(raw["price"]), _field(raw, "available", bool, True)
    zones = _words(_field(raw, "zones", list), "zones")
    return [Offering(OfferingKey(zone, capacity_type), price, available) for zone in zones]


def _price(value: Any) -> float | None:
    if value is None:
        return None
    try:
        price = float(str(value))
    except ValueError:
        price = math.nan
    if not 0 <= price < math.inf:
        raise ValueError(f"price is {value!r}, not an amount per hour such as 0.096")
    return price


def _words(value: Any, where: str) -> tuple[str, ...]:
    """Return label values. YAML reads an unquoted 4 or true as a number or a boolean, and 1.10 as 1.1."""
    if value is None:
        return ()
    values = value if isinstance(value, list) else [value]
    if not all(isinstance(each, str | int) for each in values):
        raise ValueError(f"{where} must be text or a list of text; put its value in quotes")
    return tuple(str(each).lower() if isinstance(each, bool) else str(each) for each in values)


def _resources(raw: Raw, key: str, *, needs: tuple[str, ...]) -> Resources:
    amounts = {}
    for resource, quantity in _field(raw, key, dict).items():
        with _within(f"{key}.{resource}"):
            amounts[str(resource)] = parse_quantity(str(quantity), resource)
            if amounts[str(resource)] < 0:
                raise ValueError("cannot be negative")
    if missing := [resource for resource in needs if resource not in amounts]:
        raise ValueError(f"{key} has no {missing[0]}")
    return dict(sorted(amounts.items()))


def _lower_keys(raw: Any) -> Any:
    """Lower the case of field names, because Go reads them in any case and KWOK's files mix them."""
    return {str(key).lower(): value for key, value in raw.items()} if isinstance(raw, dict) else raw


def _kwok_entry(name: str, raw: Raw) -> InstanceType:
    return kwok_type(
        name,
        _field(raw, "architecture", str),
        _words(_field(raw, "operatingsystems", list), "operatingSystems"),
        {"pods": 110, **_resources(raw, "resources", needs=("cpu", "memory"))},
        tuple(each for entry in _field(raw, "offerings", list) for each in _kwok_offerings(_lower_keys(entry))),
    )


def _kwok_offerings(raw: Any) -> list[Offering]:
    labels = {
        _field(each, "key", str): _words(each.get("values"), "values")
        for each in map(_lower_keys, _field(raw, "requirements", list))
    }
    zones, capacity_types = labels.pop(ZONE, ()), labels.pop(CAPACITY_TYPE, ())
    if not (zones and capacity_types):
        raise ValueError(f"an offering must require {ZONE} and {CAPACITY_TYPE}")
    price, others = _price(raw.get("price")), tuple(sorted(labels.items()))
    return [Offering(OfferingKey(zone, each, others), price) for zone in zones for each in capacity_types]
