"""Reads a region's prices from the feeds behind AWS's own price pages."""

import math
from collections.abc import Iterable
from typing import Any
from urllib.parse import quote

from kubectl_consolidate.catalog.aws.specs import Ec2Region, is_region_name
from kubectl_consolidate.cluster.times import format_time
from kubectl_consolidate.errors import ConsolidateError
from kubectl_consolidate.sources.aws.cache import with_public_prices
from kubectl_consolidate.sources.feeds import FeedError, Feeds

LOCATIONS = "https://b0.p.awsstatic.com/locations/1.0/aws/current/locations.json"
ON_DEMAND = (
    "https://b0.p.awsstatic.com/pricing/2.0/meteredUnitMaps/ec2/USD/current/ec2-ondemand-without-sec-sel"
    "/{location}/Linux/index.json"
)
SPOT = "https://website.spot.ec2.aws.a2z.com/spot.json"


def fetch_public(region: str, now: float, feeds: Feeds) -> Ec2Region:
    on_demand = _on_demand_prices(region, _location(region, feeds), feeds)
    return with_public_prices(region, format_time(now), on_demand, _spot_prices(region, feeds))


def _location(region: str, feeds: Feeds) -> str:
    with feeds.read(LOCATIONS, "AWS's list of regions") as places:
        names = {place["code"]: str(name) for name, place in places.items() if place["type"] == "AWS Region"}
    if not names:
        raise FeedError("AWS's list of regions", "the reply lists none")
    if region not in names:
        raise ConsolidateError(f"AWS's public feeds do not cover {region}; with credentials, try --source aws-api")
    return names[region]


def _on_demand_prices(region: str, location: str, feeds: Feeds) -> dict[str, float]:
    what = f"the on-demand prices of {region}"
    with feeds.read(ON_DEMAND.format(location=quote(location, safe="()")), what) as feed:
        prices = _prices((row["Instance Type"], row["price"]) for row in feed["regions"][location].values())
    if not prices:
        raise FeedError(what, "the reply lists none")
    return prices


def _spot_prices(region: str, feeds: Feeds) -> dict[str, float]:
    """Return nothing for a region that the feed leaves out, as it does GovCloud and the Middle East."""
    what = f"the spot prices of {region}"
    with feeds.read(SPOT, what) as feed:
        by_region = {each["region"]: each["instanceTypes"] for each in feed["config"]["regions"]}
        prices = _prices(
            (size["size"], column["prices"]["USD"])
            for group in by_region.get(region, ())
            for size in group["sizes"]
            for column in size["valueColumns"]
            if column["name"] == "linux"
        )
    if not prices and (region in by_region or not any(map(is_region_name, map(str, by_region)))):
        raise FeedError(what, "the reply lists none")
    return prices


def _prices(rows: Iterable[tuple[str, Any]]) -> dict[str, float]:
    """Return the prices by instance type. What is not sold has a price of 0 or "N/A*"."""
    prices = {name.strip(): float(price) for name, price in rows if not str(price).startswith("N/A")}
    if not all(0 <= price < math.inf for price in prices.values()):
        raise ValueError("a price is negative or not finite")
    return {name: price for name, price in sorted(prices.items()) if price}
