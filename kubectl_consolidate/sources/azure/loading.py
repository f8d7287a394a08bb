"""Finds what `catalog refresh` fetched for an Azure cluster."""

from collections.abc import Iterator, Mapping
from typing import Any

from kubectl_consolidate.catalog.azure.provider import azure_region_of
from kubectl_consolidate.catalog.azure.skus import AKS, AzureRegion
from kubectl_consolidate.catalog.pricing_data import PriceSource, PricingData
from kubectl_consolidate.cluster.caveats import Caveat
from kubectl_consolidate.cluster.labels import INSTANCE_TYPE
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.findings.warnings.prices import (
    CachedCatalogUnusable,
    SkusLackRunningTypes,
    SnapshotLacksPrices,
)
from kubectl_consolidate.sources.azure.cache import cached_region, region_from_json, region_to_json


def load_azure_pricing(snapshot: Snapshot, saved: Mapping[str, Any] | None) -> PricingData:
    name, region = azure_region_of(snapshot), None
    warnings: list[Caveat] = []
    try:
        if saved is None:
            region = cached_region(name)
        elif "azure" in saved:
            region = region_from_json(saved["azure"], "The snapshot's Azure catalog")
        else:
            warnings.append(SnapshotLacksPrices())
    except ValueError as error:
        warnings.append(CachedCatalogUnusable(str(error)))
    if region is None:
        return PricingData(PriceSource("none", estimate=True), warnings=tuple(warnings))
    source = PriceSource("azure-api", estimate=True, region=region.name, as_of=region.as_of)
    return PricingData(source, (region,), warnings=tuple(_check_skus(snapshot, region)))


def azure_pricing_to_json(pricing: PricingData) -> dict[str, Any]:
    region = pricing.region(AzureRegion)
    return {"azure": region_to_json(region)} if region else {}


def _check_skus(snapshot: Snapshot, region: AzureRegion) -> Iterator[Caveat]:
    running = {claim.labels.get(INSTANCE_TYPE, "") for claim in snapshot.claims if claim.node_class.provider == AKS}
    if region.skus and (lacking := running - {"", *region.skus}):
        yield SkusLackRunningTypes(tuple(sorted(lacking)))
