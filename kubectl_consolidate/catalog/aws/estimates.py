"""Guesses at the prices that no source gives, each with the spread in which the real one plausibly lies."""

import math
import re
from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

from kubectl_consolidate.catalog.aws.specs import Ec2Region
from kubectl_consolidate.catalog.bill import units_of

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


class Quote(NamedTuple):
    price: float | None
    spread: tuple[float, float] | None = None  # if the price is an estimate


class Quotes:
    """A region's prices: those of its source, and estimates for the rest."""

    def __init__(self, region: Ec2Region) -> None:
        self._region = region
        self._families = _priced_families(region)
        self._unit_price = cache(self._unit_price_of_nearest)

    def on_demand(self, name: str) -> Quote:
        region = self._region
        if name in region.on_demand or region.source == "aws-api":
            return Quote(region.on_demand.get(name))
        basis = region.prices_elsewhere.get(name) or self._price_in_older_family(name)
        return Quote(round(basis * _USUAL_MARKUP, 6), (basis, basis * _MOST_MARKUP)) if basis else Quote(None)

    def spot(self, name: str) -> Quote:
        """Return the estimate for a zone without a price. What AWS's API does not price is not sold."""
        region = self._region
        if region.source == "aws-api":
            return Quote(None)
        on_demand, spread = self.on_demand(name)
        if lowest := region.lowest_spot.get(name):
            return Quote(lowest, (lowest, max(lowest, min(lowest * _MOST_ZONE_MARKUP, on_demand or math.inf))))
        if on_demand is None:
            return Quote(None)
        share = _SPOT_SHARES.get(region.name, _USUAL_SPOT_SHARE)
        low, high = spread or (on_demand, on_demand)
        least = max(share - _SPOT_SHARE_BELOW, _LEAST_SPOT_SHARE)
        return Quote(round(on_demand * share, 6), (low * least, high * (share + _SPOT_SHARE_ABOVE)))

    def _price_in_older_family(self, name: str) -> float | None:
        family, spec = _FAMILY.match(name), self._region.specs.get(name)
        units = units_of(name) or (spec and spec.cpus * _UNITS_OF_A_CPU)
        return self._unit_price(family[1], int(family[2]), family[3]) * units if family and units else None

    def _unit_price_of_nearest(self, category: str, generation: int, letters: str) -> float:
        """Return that of the nearest priced family, or 0: `m8in` goes by `m6in`, and `c8ib` by `c8i`."""
        older = [
            (len(its_letters), its_generation, price)
            for (its_category, its_generation, its_letters), price in self._families.items()
            if its_category == category and its_generation <= generation and letters.startswith(its_letters)
        ]
        return max(older)[2] if older else 0.0


def _priced_families(region: Ec2Region) -> Mapping[tuple[str, int, str], float]:
    """Return the price of a normalized unit, by a family's category, generation and letters."""
    return {
        (family[1], int(family[2]), family[3]): price / units
        for name, price in (region.on_demand or region.prices_elsewhere).items()
        if name.endswith(".2xlarge") and (family := _FAMILY.match(name)) and (units := units_of(name))
    }
