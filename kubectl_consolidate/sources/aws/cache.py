"""The stored form of an AWS region that `catalog refresh` fetched."""

from collections.abc import Mapping
from typing import Any

from kubectl_consolidate.catalog.aws.specs import Ec2Region, Spec, is_region_name
from kubectl_consolidate.catalog.pricing_data import Refreshed, prices_time
from kubectl_consolidate.sources.catalog.cache import cache_path, read_cache, write_cache

KIND = "AwsRegion"
VERSION = 1


def cached_region(region: str) -> Ec2Region | None:
    """Returns the cached region, if there is one. Raises ValueError if its file is there but cannot be used."""
    if not is_region_name(region):
        return None
    path = cache_path("aws", region)
    document = read_cache(path)
    return None if document is None else region_from_json(document, str(path))


def save_region(region: Ec2Region) -> Refreshed:
    path = cache_path("aws", region.name)
    write_cache(path, region_to_json(region))
    spot_prices = sum(map(len, region.spot.values()))
    return Refreshed(region.name, region.as_of, str(path), len(region.specs), len(region.on_demand), spot_prices)


def region_to_json(region: Ec2Region) -> dict[str, Any]:
    return {
        "kind": KIND,
        "version": VERSION,
        "region": region.name,
        "asOf": region.as_of,
        "specs": region.specs,
        "zones": {zone: sorted(names) for zone, names in region.zones.items()},
        "onDemand": region.on_demand,
        "spot": region.spot,
    }


def region_from_json(document: Any, origin: str) -> Ec2Region:
    if not isinstance(document, dict) or (document.get("kind"), document.get("version")) != (KIND, VERSION):
        raise ValueError(f"{origin} is not in a format that this release reads")
    try:
        prices_time(document["asOf"])
        return Ec2Region(
            name=str(document["region"]),
            as_of=str(document["asOf"]),
            specs={name: _spec(row) for name, row in document["specs"].items()},
            zones={zone: frozenset(names) for zone, names in document["zones"].items()},
            on_demand=_prices(document["onDemand"]),
            spot={name: _prices(zones) for name, zones in document["spot"].items()},
            live=True,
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
