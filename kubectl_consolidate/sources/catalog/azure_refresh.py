"""`catalog refresh` for an Azure region: the Linux prices of the Retail Prices API, and `az vm list-skus -o json`."""

import json
import math
from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import quote

from msgspec import to_builtins
from urllib3.util import parse_url

from kubectl_consolidate.catalog.azure.skus import FEATURES, AzureRegion, Sku, parse_name, sku_from_name
from kubectl_consolidate.catalog.forms import checked
from kubectl_consolidate.catalog.pricing_data import Refreshed
from kubectl_consolidate.cluster.labels import AZURE_NO_ZONE, ON_DEMAND, SPOT
from kubectl_consolidate.cluster.meta import MIB
from kubectl_consolidate.cluster.times import format_time, parse_time
from kubectl_consolidate.sources.catalog.feeds import FeedError, Feeds
from kubectl_consolidate.sources.catalog.regions import fetched_region, save_region
from kubectl_consolidate.sources.files.text import whole_text
from kubectl_consolidate.value import Value

HOST = "prices.azure.com"
MAX_PAGES = 100  # of up to 1,000 meters each
_FILTER = "serviceName eq 'Virtual Machines' and armRegionName eq '{}' and priceType eq 'Consumption'"
MAX_MIB = 64


def refresh_azure(name: str, skus_path: str | None, now: float, feeds: Feeds) -> Refreshed:
    skus = _read_skus(skus_path, name) if skus_path else _earlier_skus(name)
    prices: dict[str, dict[str, float]] = {}
    cloud_services: dict[str, dict[str, float]] = {}  # meters that share the names of virtual machines
    for meter in sorted(_fetch_meters(name, now, feeds)):  # so the newest of a SKU comes last
        table = cloud_services if meter.is_cloud_services else prices
        table.setdefault(meter.sku, {})[meter.capacity_type] = meter.price
    region = AzureRegion(name, format_time(now), prices, cloud_services, skus)
    sized = len(skus) or sum(1 for parts in map(parse_name, prices) if parts and sku_from_name(parts))
    on_demand, spot = (sum(capacity_type in each for each in prices.values()) for capacity_type in (ON_DEMAND, SPOT))
    return Refreshed(name, region.as_of, save_region(region), sized, on_demand, spot, lacks_skus=not skus)


def _earlier_skus(region: str) -> Mapping[str, Sku]:
    try:
        cached = fetched_region("azure", region)
    except ValueError:
        return {}
    return cached.skus if isinstance(cached, AzureRegion) else {}


class _Meter(Value, order=True):
    sku: str
    since: float
    capacity_type: str
    price: float
    is_cloud_services: bool


def _fetch_meters(region: str, now: float, feeds: Feeds) -> list[_Meter]:
    url = f"https://{HOST}/api/retail/prices?api-version=2023-01-01-preview&$filter={quote(_FILTER.format(region))}"
    meters: list[_Meter] = []
    followed = set()
    while url:
        followed.add(url)
        with feeds.read(url, f"page {len(followed)} of Azure's prices for {region}") as page:
            if not isinstance(page["Items"], list):
                raise TypeError("Items is not a list")
            meters += filter(None, (_meter(item, region, now) for item in page["Items"]))
            if url := page["NextPageLink"]:
                _check_link(url, followed)
            elif not any(each.capacity_type == ON_DEMAND and not each.is_cloud_services for each in meters):
                raise FeedError("the reply lists none, so check the region's name")
    return meters


def _check_link(url: str, followed: set[str]) -> None:
    if url in followed:
        raise FeedError("its link to the next page leads back to an earlier one")
    link = parse_url(url)
    if (link.scheme, link.auth, link.host, link.port or 443) != ("https", None, HOST, 443):
        raise FeedError(f"its link to the next page leads away from https://{HOST}")
    if len(followed) == MAX_PAGES:
        raise FeedError(f"they go on for more than {MAX_PAGES} pages")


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


def _read_skus(path: str, region: str) -> dict[str, Sku]:
    """Return the virtual machines that the subscription may use in the region."""
    advice = f"save the whole output of: az vm list-skus -l {region} -o json"
    with whole_text(path, limit_mib=MAX_MIB) as text:
        try:
            entries = json.loads(text)
        except json.JSONDecodeError as error:
            raise ValueError(f"not valid JSON at line {error.lineno}; {advice}") from None
        try:
            machines = (entry for entry in entries if entry["resourceType"] == "virtualMachines")
            skus = {entry["name"].strip(): sku for entry in machines if (sku := _sku(entry, region))}
        except (LookupError, TypeError, ValueError, AttributeError, OverflowError):
            raise ValueError(f"not a list of SKUs; {advice}") from None
        if not skus:
            raise ValueError(f"it lists no virtual machine for {region}; {advice}")
        return dict(sorted(skus.items()))


def _sku(entry: Any, region: str) -> Sku | None:
    place = next((each for each in entry["locationInfo"] if each["location"].lower() == region), None)
    restrictions = [each for each in entry.get("restrictions") or () if region in map(str.lower, each["values"])]
    if place is None or any(each["type"] == "Location" for each in restrictions):
        return None
    closed = {zone for each in restrictions for zone in each["restrictionInfo"]["zones"] or ()}
    capabilities = _capabilities(entry)
    ultra_ssd_zones = _labelled(region, _zones_with_ultra_ssd(place))
    if capabilities.get("UltraSSDAvailable") == "true":
        ultra_ssd_zones += (AZURE_NO_ZONE,)
    sku = Sku(
        cpus=int(capabilities["vCPUs"]),
        memory_gib=float(capabilities["MemoryGB"]),
        arch="arm64" if capabilities.get("CpuArchitectureType") == "arm64" else "amd64",
        gpus=int(float(capabilities.get("GPUs", 0))),
        features=tuple(name for name in FEATURES if capabilities.get(name) == "true"),
        hyperv_generations=tuple(each for each in "12" if each in capabilities.get("HyperVGenerations", "")),
        ephemeral_os_gb=_ephemeral_os_bytes(capabilities) // 10**9,
        zones=_labelled(region, set(place.get("zones") or ()) - closed),
        ultra_ssd_zones=ultra_ssd_zones,
    )
    return checked(to_builtins(sku), Sku)


def _capabilities(holder: Any) -> dict[str, str]:
    return {each["name"]: each["value"].lower() for each in holder["capabilities"]}


def _zones_with_ultra_ssd(place: Any) -> list[str]:
    details = (
        each for each in place.get("zoneDetails") or () if _capabilities(each).get("UltraSSDAvailable") == "true"
    )
    # The CLI has printed the zones under either spelling.
    return [zone for each in details for zone in each.get("name") or each.get("Name") or ()]


def _labelled(region: str, zones: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(f"{region}-{zone}" for zone in zones))


def _ephemeral_os_bytes(capabilities: dict[str, str]) -> int:
    if capabilities.get("EphemeralOSDiskSupported") != "true":
        return 0
    fits_on_nvme = "nvmedisk" in capabilities.get("SupportedEphemeralOSDiskPlacements", "")
    nvme = int(capabilities.get("NvmeDiskSizeInMiB", 0)) * MIB if fits_on_nvme else 0
    return nvme or int(capabilities.get("CachedDiskBytes", 0)) or int(capabilities.get("MaxResourceVolumeMB", 0)) * MIB
