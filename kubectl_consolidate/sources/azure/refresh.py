"""`catalog refresh` for an Azure region."""

from collections.abc import Mapping

from kubectl_consolidate.catalog.azure.skus import AzureRefreshed, AzureRegion, Sku, parse_name, sku_from_name
from kubectl_consolidate.cluster.labels import ON_DEMAND, SPOT
from kubectl_consolidate.cluster.times import format_time
from kubectl_consolidate.sources.azure.cache import cached_region, region_to_json
from kubectl_consolidate.sources.azure.retail import fetch_prices
from kubectl_consolidate.sources.azure.sku_list import read_skus
from kubectl_consolidate.sources.catalog.cache import cache_path, write_cache
from kubectl_consolidate.sources.feeds import Feeds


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
