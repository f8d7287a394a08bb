"""The stored form of an Azure region, in the cache and in snapshots."""

import math
from typing import Any

from kubectl_consolidate.catalog.azure.skus import AzureRegion, Prices, Sku, is_azure_region
from kubectl_consolidate.catalog.pricing_data import prices_time
from kubectl_consolidate.sources.catalog.cache import cache_path, read_cache

KIND = "AzureRegion"
VERSION = 1


def cached_region(region: str) -> AzureRegion | None:
    """Return the cached region, if there is one. Raise ValueError if its file is there but cannot be used."""
    path = cache_path("azure", region)
    document = read_cache(path) if is_azure_region(region) else None
    return None if document is None else region_from_json(document, str(path))


def region_to_json(region: AzureRegion) -> dict[str, Any]:
    return {
        "kind": KIND,
        "version": VERSION,
        "region": region.name,
        "asOf": region.as_of,
        "prices": region.prices,
        "cloudServicesPrices": region.cloud_services_prices,
        "skus": region.skus,
    }


def region_from_json(document: Any, origin: str) -> AzureRegion:
    if not isinstance(document, dict) or (document.get("kind"), document.get("version")) != (KIND, VERSION):
        raise ValueError(f"{origin} is not in a format that this release reads")
    try:
        prices_time(document["asOf"])
        skus = {name: _sku(*row) for name, row in document["skus"].items()}
        prices = _prices(document["prices"]), _prices(document["cloudServicesPrices"])
        return AzureRegion(str(document["region"]), document["asOf"], *prices, skus)
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
        raise ValueError(f"{origin} is damaged") from error


def _sku(cpus: Any, memory_gib: Any, arch: Any, gpus: Any, ephemeral_os_gb: Any, *lists: Any) -> Sku:
    words = (tuple(map(str, each)) for each in lists)
    return Sku(int(cpus), float(memory_gib), str(arch), int(gpus), int(ephemeral_os_gb), *words).checked()


def _prices(table: Any) -> Prices:
    return {
        name: {key: float(price) for key, price in row.items() if 0 < price < math.inf} for name, row in table.items()
    }
