"""`catalog refresh` for an Azure region, with the Linux prices of Azure's Retail Prices API."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple
from urllib.parse import quote

from urllib3.util import parse_url

from kubectl_consolidate.catalog.azure.skus import AzureRefreshed, AzureRegion, Prices, Sku, parse_name, sku_from_name
from kubectl_consolidate.cluster.labels import ON_DEMAND, SPOT
from kubectl_consolidate.cluster.times import format_time, parse_time
from kubectl_consolidate.sources.azure.loading import cached_region, region_to_json
from kubectl_consolidate.sources.azure.sku_list import read_skus
from kubectl_consolidate.sources.catalog.cache import cache_path, write_cache
from kubectl_consolidate.sources.feeds import FeedError, Feeds

HOST = "prices.azure.com"
MAX_PAGES = 100  # of up to 1,000 meters each
_FILTER = "serviceName eq 'Virtual Machines' and armRegionName eq '{}' and priceType eq 'Consumption'"


def refresh_azure(region: str, skus_path: str | None, now: float, feeds: Feeds) -> AzureRefreshed:
    skus = read_skus(skus_path, region) if skus_path else _earlier_skus(region)
    prices, cloud_services_prices = fetch_prices(region, now, feeds)
    path, as_of = cache_path("azure", region), format_time(now)
    write_cache(path, region_to_json(AzureRegion(region, as_of, prices, cloud_services_prices, skus)))
    sized = len(skus) or sum(1 for name in map(parse_name, prices) if name and sku_from_name(name))
    on_demand, spot = (sum(capacity_type in each for each in prices.values()) for capacity_type in (ON_DEMAND, SPOT))
    return AzureRefreshed(region, as_of, str(path), sized, on_demand, spot, has_skus=bool(skus))


def _earlier_skus(region: str) -> Mapping[str, Sku]:
    try:
        cached = cached_region(region)
    except ValueError:
        return {}
    return cached.skus if cached else {}


class _Meter(NamedTuple):
    sku: str
    since: float
    capacity_type: str
    price: float
    is_cloud_services: bool


def fetch_prices(region: str, now: float, feeds: Feeds) -> tuple[Prices, Prices]:
    """Return the prices of virtual machines, and those of the Cloud Services meters that share their names."""
    url = f"https://{HOST}/api/retail/prices?api-version=2023-01-01-preview&$filter={quote(_FILTER.format(region))}"
    meters: list[_Meter] = []
    followed = set()
    for number in range(1, MAX_PAGES + 1):
        followed.add(url)
        what = f"page {number} of Azure's prices for {region}"
        with feeds.read(url, what) as page:
            if not isinstance(page["Items"], list):
                raise TypeError("Items is not a list")
            meters += filter(None, (_meter(item, region, now) for item in page["Items"]))
            if not (url := page["NextPageLink"]):
                break
            if url in followed:
                raise FeedError(what, "its link to the next page leads back to an earlier one")
            link = parse_url(url)
            if (link.scheme, link.auth, link.host, link.port or 443) != ("https", None, HOST, 443):
                raise FeedError(what, f"its link to the next page leads away from https://{HOST}")
    else:
        raise FeedError(f"Azure's prices for {region}", f"they go on for more than {MAX_PAGES} pages")

    prices: dict[str, dict[str, float]] = {}
    cloud_services: dict[str, dict[str, float]] = {}
    for meter in sorted(meters):  # so the newest of a SKU comes last
        table = cloud_services if meter.is_cloud_services else prices
        table.setdefault(meter.sku, {})[meter.capacity_type] = meter.price
    if not any(ON_DEMAND in each for each in prices.values()):
        raise FeedError(f"Azure's prices for {region}", "the reply lists none, so check the region's name")
    return prices, cloud_services


def _meter(item: Any, region: str, now: float) -> _Meter | None:
    """Return the item, if it is a price that is in force for Linux."""
    sku, product, label = (item[field].strip() for field in ("armSkuName", "productName", "skuName"))
    price = item["retailPrice"]
    if not 0 <= price < math.inf or item.get("currencyCode", "USD") != "USD":
        raise ValueError("a price is not an amount of US dollars")
    if item.get("type", "Consumption") != "Consumption" or item.get("armRegionName", region) != region:
        return None
    if not (sku and price) or "Windows" in product or "Low Priority" in label + item.get("meterName", ""):
        return None
    since, until = (item.get(field) for field in ("effectiveStartDate", "effectiveEndDate"))
    start = parse_time(since) if since else 0.0
    if start > now or (until and parse_time(until) < now):
        return None
    capacity_type = SPOT if label.endswith(" Spot") else ON_DEMAND
    return _Meter(sku, start, capacity_type, float(price), "CloudServices" in product.replace(" ", ""))
