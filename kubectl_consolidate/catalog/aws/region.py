"""An AWS region's instance types and prices, with estimates for the prices that no source gives."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Literal

from kubectl_consolidate.catalog.bill import units_of
from kubectl_consolidate.catalog.forms import KnownPrice, Price
from kubectl_consolidate.catalog.pricing_data import Region
from kubectl_consolidate.value import Value

_REGION = re.compile(r"[a-z]{2,4}(?:-[a-z]+){1,2}-[0-9]+")

# The regions by what spot typically costs there, as a share of on-demand. docs/internals/catalog.md has the rules.
_REGIONS_BY_SPOT_SHARE = {
    0.15: "af-south-1 ap-southeast-3 eu-south-2",
    0.2: "ap-east-1 ap-southeast-4 ca-west-1 eu-central-2 eu-north-1 eu-south-1 sa-east-1",
    0.25: "ap-east-2 ap-northeast-2 ap-south-1 il-central-1",
    0.35: "ap-southeast-2 ap-southeast-5 ca-central-1 us-east-1 us-west-1 us-west-2",
    0.4: "ap-southeast-1 eu-central-1",
    0.45: "eu-west-1",
}
_SPOT_SHARES = {region: share for share, regions in _REGIONS_BY_SPOT_SHARE.items() for region in regions.split()}
_USUAL_SPOT_SHARE = 0.3
_LEAST_SPOT_SHARE = 0.1  # AWS never goes lower
_SPOT_SHARE_BELOW = 0.2
_SPOT_SHARE_ABOVE = 0.3  # more, because Karpenter judges a type by its most expensive zone
# The public feed has one spot price for a region, that of the cheapest zone.
_MOST_ZONE_MARKUP = 2
# A newer family, or another region, costs this many times the price that the guess starts from.
_USUAL_MARKUP = 1.2
_MOST_MARKUP = 1.6
_UNITS_OF_A_CPU = 2  # for a size whose name does not tell, such as `metal`
# Only these categories: with accelerators, one generation's price says nothing of the next.
_FAMILY = re.compile(r"([cimrtx])(\d+)([a-z-]*)\.")

# A price and, if it is an estimate, the spread in which the real one plausibly lies.
Quote = tuple[float | None, tuple[float, float] | None]
_NO_QUOTE: Quote = (None, None)


class Spec(Value, array_like=True):
    """One instance type. Stored as a JSON array in this order, so a new field goes last and has a default."""

    arch: str
    cpus: int
    memory_mib: int
    cpu_maker: str
    clock_mhz: int
    hypervisor: str  # empty on bare metal
    card_interfaces: Sequence[int]  # the most ENIs on each network card
    default_card: int
    addresses_per_interface: int
    network_mbps: int | None
    ebs_mbps: int | None
    disk_gb: int
    # Of "on-demand", "spot", "nvme", "ena", "encrypts" (in transit) and "nested" (virtualization).
    features: Sequence[str]
    efa_interfaces: int
    gpus: Sequence[tuple[str, str, int, int]]  # name, manufacturer, count, MiB of one
    neurons: Sequence[tuple[str, int, int]]  # name, count, cores of one
    accelerators: Sequence[tuple[str, str, int]]  # name, manufacturer, count

    def __post_init__(self) -> None:
        if not 0 <= self.default_card < len(self.card_interfaces):
            raise ValueError("the default network card does not exist")


class PublicPrices(Region):
    """What AWS's public feeds say of a region, by instance type."""

    cloud = "aws"
    on_demand: Mapping[str, KnownPrice]
    lowest_spot: Mapping[str, KnownPrice]


class Ec2Region(Region, dict=True):
    """An AWS region's types and prices. Zones are keyed by ID, because each account names them differently."""

    cloud = "aws"
    specs: Mapping[str, Spec]
    zones: Mapping[str, frozenset[str]]  # the types that each zone offers; empty if we do not know
    on_demand: Mapping[str, KnownPrice]
    spot: Mapping[str, Mapping[str, Price]]  # by type, then zone
    # AWS's API gives none of the rest, so it is never stored.
    source: Literal["embedded", "aws-public", "aws-api"] = "aws-api"
    lowest_spot: Mapping[str, float] = {}  # by type, where the zones' prices are not known
    prices_elsewhere: Mapping[str, float] = {}  # on-demand, to estimate missing ones from

    def quotes(self, name: str) -> tuple[Quote, Quote]:
        """Return a type's on-demand price, and its spot price for a zone that has none of its own."""
        if self.source == "aws-api":  # What AWS's API does not price is not sold.
            return (self.on_demand.get(name), None), _NO_QUOTE
        on_demand = (self.on_demand[name], None) if name in self.on_demand else self._estimated_on_demand(name)
        return on_demand, self._estimated_spot(name, on_demand)

    def _estimated_on_demand(self, name: str) -> Quote:
        basis = self.prices_elsewhere.get(name) or self._price_in_older_family(name)
        return (round(basis * _USUAL_MARKUP, 6), (basis, basis * _MOST_MARKUP)) if basis else _NO_QUOTE

    def _estimated_spot(self, name: str, on_demand: Quote) -> Quote:
        price, spread = on_demand
        if lowest := self.lowest_spot.get(name):
            return lowest, (lowest, max(lowest, min(lowest * _MOST_ZONE_MARKUP, price or math.inf)))
        if price is None:
            return _NO_QUOTE
        share = _SPOT_SHARES.get(self.name, _USUAL_SPOT_SHARE)
        low, high = spread or (price, price)
        least = max(share - _SPOT_SHARE_BELOW, _LEAST_SPOT_SHARE)
        return round(price * share, 6), (low * least, high * (share + _SPOT_SHARE_ABOVE))

    def _price_in_older_family(self, name: str) -> float | None:
        """Return the price of this size in the nearest priced family: `m8in` goes by `m6in`, and `c8ib` by `c8i`."""
        family, spec = _FAMILY.match(name), self.specs.get(name)
        units = units_of(name) or (spec and spec.cpus * _UNITS_OF_A_CPU)
        if not (family and units):
            return None
        for letters in (family[3][:length] for length in range(len(family[3]), -1, -1)):
            if older := [each for each in self._unit_prices[family[1], letters] if each[0] <= int(family[2])]:
                return max(older)[1] * units
        return None

    @cached_property
    def _unit_prices(self) -> Mapping[tuple[str, str], list[tuple[int, float]]]:
        """Each generation with the price of a normalized unit, by a family's category and letters."""
        prices = defaultdict(list)
        for name, price in (self.on_demand or self.prices_elsewhere).items():
            if name.endswith(".2xlarge") and (family := _FAMILY.match(name)) and (units := units_of(name)):
                prices[family[1], family[3]].append((int(family[2]), price / units))
        return prices


def region_of_zone(zone: str) -> str:
    """Return the region of a zone, Local Zone or Wavelength Zone, or "" if the name is not one of AWS's."""
    match = _REGION.match(zone)
    return match[0] if match else ""


def currency_of(region: str) -> str:
    return "CNY" if region.startswith("cn-") else "USD"


def is_region_name(text: str) -> bool:
    return bool(_REGION.fullmatch(text))
