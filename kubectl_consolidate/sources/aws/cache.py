"""The stored forms of AWS's regions: the one that `catalog refresh` fetched, and the catalog that ships with us."""

import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from kubectl_consolidate.catalog.aws.specs import Ec2Region, Spec, currency_of, is_region_name
from kubectl_consolidate.catalog.pricing_data import Refreshed, prices_time
from kubectl_consolidate.sources.catalog.cache import cache_path, read_cache, write_cache
from kubectl_consolidate.value import replace

# The kind and version of what AWS's API gave, and of what its public feeds gave.
_FROM_API = ("AwsRegion", 1)
_FROM_FEEDS = ("AwsPublicPrices", 1)
# tools/build_catalog.py writes the embedded catalog here.
DATA = Path(__file__).parents[2] / "catalog" / "data"
PRICED_REGION = "us-east-1"


def cached_region(region: str) -> Ec2Region | None:
    """Return the cached region, if there is one. Raise ValueError if its file is there but cannot be used."""
    if not is_region_name(region):
        return None
    path = cache_path("aws", region)
    document = read_cache(path)
    return None if document is None else region_from_json(document, str(path))


def save_region(region: Ec2Region) -> Refreshed:
    path = cache_path("aws", region.name)
    write_cache(path, region_to_json(region))
    spot_prices = sum(map(len, region.spot.values())) + len(region.lowest_spot)
    return Refreshed(region.name, region.as_of, str(path), len(region.specs), len(region.on_demand), spot_prices)


def region_to_json(region: Ec2Region) -> dict[str, Any]:
    kind, version = _FROM_FEEDS if region.source == "aws-public" else _FROM_API
    common = {"kind": kind, "version": version, "region": region.name, "asOf": region.as_of}
    if region.source == "aws-public":
        return common | {"onDemand": region.on_demand, "lowestSpot": region.lowest_spot}
    return common | {
        "specs": region.specs,
        "zones": {zone: sorted(names) for zone, names in region.zones.items()},
        "onDemand": region.on_demand,
        "spot": region.spot,
    }


def region_from_json(document: Any, origin: str) -> Ec2Region:
    form = (document.get("kind"), document.get("version")) if isinstance(document, dict) else None
    if form not in (_FROM_API, _FROM_FEEDS):
        raise ValueError(f"{origin} is not in a format that this release reads")
    try:
        prices_time(document["asOf"])
        region, as_of, on_demand = str(document["region"]), str(document["asOf"]), _prices(document["onDemand"])
        if form == _FROM_FEEDS:
            return with_public_prices(region, as_of, on_demand, _prices(document["lowestSpot"]))
        return Ec2Region(
            name=region,
            as_of=as_of,
            specs={name: _spec(row) for name, row in document["specs"].items()},
            zones={zone: frozenset(names) for zone, names in document["zones"].items()},
            on_demand=on_demand,
            spot={name: _prices(zones) for name, zones in document["spot"].items()},
            source="aws-api",
        )
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise ValueError(f"{origin} is damaged") from error


def _spec(row: list[Any]) -> Spec:
    spec = Spec(*row[: len(Spec._fields)])
    counts = spec.cpus, spec.memory_mib, spec.clock_mhz, spec.addresses_per_interface, spec.disk_gb, spec.efa_interfaces
    words = spec.arch, spec.cpu_maker, spec.hypervisor
    if any(type(each) is not int for each in counts) or any(type(each) is not str for each in words):
        raise TypeError(row)
    cards = range(len(spec.card_interfaces))
    return spec._replace(
        card_interfaces=[int(count) for count in spec.card_interfaces],
        default_card=cards[spec.default_card],  # fails unless it is the index of a card
        network_mbps=None if spec.network_mbps is None else int(spec.network_mbps),
        ebs_mbps=None if spec.ebs_mbps is None else int(spec.ebs_mbps),
        features=list(spec.features),
        gpus=[(str(name), str(maker), int(count), int(mib)) for name, maker, count, mib in spec.gpus],
        neurons=[(str(name), int(count), int(cores)) for name, count, cores in spec.neurons],
        accelerators=[(str(name), str(maker), int(count)) for name, maker, count in spec.accelerators],
    )


def _prices(prices: Mapping[str, Any]) -> dict[str, float]:
    return {key: float(price) for key, price in prices.items() if price > 0}


@cache
def _table(name: str) -> Any:
    return json.loads((DATA / f"aws-{name}.json").read_bytes())


@cache
def embedded_specs() -> dict[str, Spec]:
    return {name: Spec._make(row) for name, row in _table("types").items()}


def embedded_region(name: str) -> Ec2Region:
    """A region that we have no data on gets every type in every zone, and only estimated prices."""
    specs, region = embedded_specs(), _table("regions").get(name, {})
    zones = {zone: _types_in(mask) for zone, mask in region.get("zones", {}).items()}
    prices = _table("prices")
    on_demand = prices["onDemand"] if name == PRICED_REGION else _scaled(prices["onDemand"], region.get("factors"))
    elsewhere = prices["onDemand"] if name and currency_of(name) == "USD" else {}
    return Ec2Region(name, prices["asOf"], specs, zones, on_demand, {}, prices_elsewhere=elsewhere)


def with_public_prices(name: str, as_of: str, on_demand: dict[str, float], spot: dict[str, float]) -> Ec2Region:
    """Return a region with the public feeds' prices. They hold no sizes or zones, so those are the embedded ones."""
    return replace(embedded_region(name), source="aws-public", as_of=as_of, on_demand=on_demand, lowest_spot=spot)


def _types_in(mask: str) -> frozenset[str]:
    """Unpack a hexadecimal mask, whose lowest bit stands for the first embedded type."""
    bits = reversed(f"{int(mask, 16):b}")
    return frozenset(name for name, bit in zip(embedded_specs(), bits, strict=False) if bit == "1")


def _scaled(prices: dict[str, float], factors: dict[str, float] | None) -> dict[str, float]:
    if not factors:
        return {}
    usual = sorted(factors.values())[(len(factors) - 1) // 2]
    return {name: round(price * factors.get(name.partition(".")[0], usual), 6) for name, price in prices.items()}
