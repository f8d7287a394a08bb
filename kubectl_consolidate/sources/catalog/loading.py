"""Chooses where instance types and prices come from."""

from collections.abc import Mapping
from typing import Any

from kubectl_consolidate.catalog.aws.observed import AUTO_MODE, EC2, pool_that_stops_gauges
from kubectl_consolidate.catalog.azure.skus import AKS
from kubectl_consolidate.catalog.pricing_data import CatalogFile, PriceSource, PricingData
from kubectl_consolidate.catalog.providers import PROVIDERS, uses_catalog_file
from kubectl_consolidate.cluster.caveats import Notice
from kubectl_consolidate.cluster.rules import rules_of
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.sources.aws.loading import aws_pricing_to_json, aws_region_of, load_aws_pricing
from kubectl_consolidate.sources.azure.loading import azure_pricing_to_json, load_azure_pricing
from kubectl_consolidate.sources.catalog.checks import catalog_warnings
from kubectl_consolidate.sources.commitments.file_format import commitments_to_json
from kubectl_consolidate.sources.prices import Scrape
from kubectl_consolidate.value import replace


def load_pricing(
    snapshot: Snapshot, scrape: Scrape | None, catalog_path: str | None = None, saved: Mapping[str, Any] | None = None
) -> PricingData:
    """Read what the cluster's providers need.

    `saved` is what `pricing_to_json` gave. It stands in for this machine's cache, so that a replay is exact.
    """
    file = _catalog_file(catalog_path, saved or {})
    pricing = _pricing_for(snapshot, scrape, file, saved)
    overlaid = pricing.metrics is not None and rules_of(snapshot).node_overlays
    pricing = replace(pricing, catalog_file=file, metrics_include_overlays=overlaid)
    return replace(pricing, warnings=(*pricing.warnings, *catalog_warnings(snapshot, pricing)))


def pricing_to_json(pricing: PricingData) -> dict[str, Any]:
    """Return the inputs that are neither embedded nor in the scrape."""
    file = {"file": pricing.catalog_file.document} if pricing.catalog_file else {}
    commitments = {"commitments": commitments_to_json(pricing.commitments)} if pricing.commitments else {}
    return file | commitments | aws_pricing_to_json(pricing) | azure_pricing_to_json(pricing)


def _pricing_for(
    snapshot: Snapshot, scrape: Scrape | None, file: CatalogFile | None, saved: Mapping[str, Any] | None
) -> PricingData:
    refs = {each.node_class for group in (snapshot.pools.values(), snapshot.claims) for each in group}
    in_use = {ref.provider for ref in refs if not uses_catalog_file(file, ref)}
    if snapshot.log and not refs and not file and (scrape or aws_region_of(snapshot)):
        return load_aws_pricing(aws_region_of(snapshot), scrape, saved)
    if EC2 in in_use or AUTO_MODE in in_use:
        stopped_by = pool_that_stops_gauges(snapshot, rules_of(snapshot).aws)
        return load_aws_pricing(
            aws_region_of(snapshot), scrape, saved, auto_mode=AUTO_MODE in in_use, stopped_by=stopped_by
        )
    no_sizes = Notice("Karpenter's metrics hold no sizes, so their prices are used only on AWS.")
    warnings = (no_sizes,) if in_use and scrape and scrape.gauges else ()
    if AKS in in_use:
        azure = load_azure_pricing(snapshot, saved)
        return replace(azure, warnings=(*azure.warnings, *warnings))
    if file:
        return PricingData(PriceSource("catalog-file", estimate=True, currency=file.currency, as_of=file.as_of))
    for provider in PROVIDERS:
        if provider.node_class in in_use and provider.built_in_prices:
            return PricingData(provider.built_in_prices)
    return PricingData(PriceSource("none", estimate=True), warnings=warnings)


def _catalog_file(path: str | None, saved: Mapping[str, Any]) -> CatalogFile | None:
    if not path and "file" not in saved:
        return None
    from kubectl_consolidate.sources.catalog.file_format import parse_catalog, read_catalog

    return read_catalog(path) if path else parse_catalog(saved["file"], "the snapshot's catalog")
