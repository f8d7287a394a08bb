"""What `catalog refresh` fetched for an Azure region: its stored form, and which one a cluster uses."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from kubectl_consolidate.catalog.azure.provider import azure_region_of
from kubectl_consolidate.catalog.azure.skus import AKS, AzureRegion, Prices, Sku, is_azure_region
from kubectl_consolidate.catalog.pricing_data import PriceSource, PricingData, prices_time
from kubectl_consolidate.cluster.caveats import Caveat, Notice, SevereNotice
from kubectl_consolidate.cluster.labels import AZURE_NO_ZONE, INSTANCE_TYPE, ZONE
from kubectl_consolidate.cluster.requirements import ANYTHING, from_expressions
from kubectl_consolidate.cluster.rules import rules_of
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.sources.catalog.cache import cache_path, read_cache
from kubectl_consolidate.text.phrases import REFRESH, listed
from kubectl_consolidate.value import replace

KIND = "AzureRegion"
VERSION = 1
SNAPSHOT_LACKS_PRICES = SevereNotice(
    "The snapshot holds no prices.", f"Take it again after '{REFRESH}', or give --catalog FILE."
)


def load_azure_pricing(snapshot: Snapshot, saved: Mapping[str, Any] | None) -> PricingData:
    name, region = azure_region_of(snapshot), None
    warnings: list[Caveat] = []
    try:
        if saved is None:
            region = cached_region(name)
        elif "azure" in saved:
            region = region_from_json(saved["azure"], "The snapshot's Azure catalog")
        else:
            warnings.append(SNAPSHOT_LACKS_PRICES)
    except ValueError as error:
        warnings.append(Notice(f"{error}, so it is not used.", f"'{REFRESH}' writes it again."))
    warnings += _check_regional_zone(snapshot)
    if region is None:
        return PricingData(PriceSource("none", estimate=True), warnings=tuple(warnings))
    source = PriceSource("azure-api", estimate=True, region=region.name, as_of=region.as_of)
    return PricingData(source, (region,), warnings=(*warnings, *_check_skus(snapshot, region)))


def azure_pricing_to_json(pricing: PricingData) -> dict[str, Any]:
    region = pricing.region(AzureRegion)
    return {"azure": region_to_json(region)} if region else {}


def _check_skus(snapshot: Snapshot, region: AzureRegion) -> Iterator[Caveat]:
    running = {claim.labels.get(INSTANCE_TYPE, "") for claim in snapshot.claims if claim.node_class.provider == AKS}
    if region.skus and (lacking := running - {"", *region.skus}):
        yield Notice(
            f"The list of SKUs lacks what some nodes run as ({listed(sorted(lacking))}), so a keep could be wrong.",
            f"Give the whole list to '{REFRESH} --skus FILE'.",
        )


def _check_regional_zone(snapshot: Snapshot) -> Iterator[Caveat]:
    """A zone with no node holds none of a spread's pods, so no other zone may take more than maxSkew of them."""
    pools = tuple(
        name
        for name, pool in snapshot.pools.items()
        if pool.node_class.provider == AKS
        and from_expressions(pool.requirements).get(ZONE, ANYTHING).allows(AZURE_NO_ZONE)
    )
    is_empty = all(node.labels.get(ZONE) != AZURE_NO_ZONE for node in snapshot.nodes)
    is_spread = any(
        spread.topology_key == ZONE and spread.required for pod in snapshot.pods for spread in pod.shape.spreads
    )
    if pools and is_empty and is_spread and rules_of(snapshot).azure_offers_every_sku_regionally:
        yield Notice(
            'Karpenter counts Azure\'s empty zone "0" in zone spreads, which can keep nodes. '
            f'Require topology.kubernetes.io/zone NotIn ["0"] in NodePool {listed(pools, 20)}.'
        )


def with_zone_checked_again(before: Snapshot, after: Snapshot) -> Snapshot:
    """Return the changed cluster with the warning on zone "0" that holds for it, in place of the one from before."""
    stale = set(_check_regional_zone(before))
    kept = (warning for warning in after.warnings if warning not in stale)
    return replace(after, warnings=(*kept, *_check_regional_zone(after)))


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
