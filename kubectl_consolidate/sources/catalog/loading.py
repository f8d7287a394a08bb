"""Chooses where instance types and prices come from."""

from collections.abc import Mapping
from typing import Any

from msgspec import to_builtins

from kubectl_consolidate.catalog.aws.node_class import AUTO_MODE, EC2
from kubectl_consolidate.catalog.aws.provider import pool_that_stops_gauges
from kubectl_consolidate.catalog.aws.region import currency_of
from kubectl_consolidate.catalog.azure.skus import AKS
from kubectl_consolidate.catalog.pricing_data import CatalogFile, PriceSource, PricingData, Region
from kubectl_consolidate.catalog.providers import PROVIDERS, uses_catalog_file
from kubectl_consolidate.cluster.caveats import Caveat, Notice
from kubectl_consolidate.cluster.rules import rules_of
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.sources.catalog.checks import (
    SNAPSHOT_LACKS_PRICES,
    azure_warnings,
    catalog_warnings,
    metrics_problem,
)
from kubectl_consolidate.sources.catalog.regions import (
    aws_region_of,
    azure_region_of,
    ec2_region,
    embedded_specs,
    fetched_region,
    region_to_json,
)
from kubectl_consolidate.sources.prices import Scrape
from kubectl_consolidate.text.phrases import refresh_command
from kubectl_consolidate.value import replace

_NO_PRICES = PriceSource("none", estimate=True)
_NO_SIZES = Notice("Karpenter's metrics hold no sizes, so their prices are used only on AWS.")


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
    """Return the inputs that are neither embedded nor in the scrape, for a snapshot to store."""
    stored = {"file": pricing.catalog_file.document} if pricing.catalog_file else {}
    if commitments := pricing.commitments:
        stored["commitments"] = {
            "savingsPlans": to_builtins(commitments.plans),
            "reservedInstances": to_builtins(commitments.reservations),
            "usageElsewhere": commitments.usage_elsewhere,
        }
    if pricing.fetched:
        stored[pricing.fetched.cloud] = region_to_json(pricing.fetched)
    return stored


def _catalog_file(path: str | None, saved: Mapping[str, Any]) -> CatalogFile | None:
    if not path and "file" not in saved:
        return None
    from kubectl_consolidate.sources.catalog.file_format import parse_catalog, read_catalog

    return read_catalog(path) if path else parse_catalog(saved["file"], "the snapshot's catalog")


def _pricing_for(
    snapshot: Snapshot, scrape: Scrape | None, file: CatalogFile | None, saved: Mapping[str, Any] | None
) -> PricingData:
    refs = {each.node_class for group in (snapshot.pools.values(), snapshot.claims) for each in group}
    in_use = {ref.provider for ref in refs if not uses_catalog_file(file, ref)}
    has_only_log = snapshot.log and not refs and not file
    if EC2 in in_use or AUTO_MODE in in_use or (has_only_log and (scrape or aws_region_of(snapshot))):
        stopped_by = pool_that_stops_gauges(snapshot, rules_of(snapshot).aws)
        return load_aws_pricing(
            aws_region_of(snapshot), scrape, saved, auto_mode=AUTO_MODE in in_use, stopped_by=stopped_by
        )
    warnings = (_NO_SIZES,) if in_use and scrape and scrape.gauges else ()
    if AKS in in_use:
        azure = _azure_pricing(snapshot, saved)
        return replace(azure, warnings=(*azure.warnings, *azure_warnings(snapshot, azure.region), *warnings))
    if file:
        return PricingData(PriceSource("catalog-file", estimate=True, currency=file.currency, as_of=file.as_of))
    for provider in PROVIDERS:
        if provider.node_class in in_use and provider.built_in_prices:
            return PricingData(provider.built_in_prices)
    return PricingData(_NO_PRICES, warnings=warnings)


def load_aws_pricing(
    name: str,
    scrape: Scrape | None,
    saved: Mapping[str, Any] | None = None,
    *,
    auto_mode: bool = False,
    stopped_by: str = "",
) -> PricingData:
    """Prefer the controller's metrics, then what `catalog refresh` fetched, then the embedded estimate.

    `stopped_by` is the NodePool that keeps the controller from writing its gauges, if there is one.
    """
    problem = metrics_problem(scrape, name, stopped_by) if scrape else None
    metrics = scrape.gauges if scrape and not problem else None
    fetched, warnings = _fetched("aws", name, saved)
    region = ec2_region(name, fetched)
    if metrics:
        source = PriceSource("controller-metrics", auto_mode, currency_of(name))
        region = replace(region, specs={**embedded_specs(), **region.specs})
    else:
        source = PriceSource(region.source, True, currency_of(name), name, region.as_of)
    return PricingData(source, region, fetched, metrics, warnings=(problem, *warnings) if problem else warnings)


def _azure_pricing(snapshot: Snapshot, saved: Mapping[str, Any] | None) -> PricingData:
    if saved is not None and "azure" not in saved:
        return PricingData(_NO_PRICES, warnings=(SNAPSHOT_LACKS_PRICES,))
    region, warnings = _fetched("azure", azure_region_of(snapshot), saved)
    source = PriceSource("azure-api", estimate=True, region=region.name, as_of=region.as_of) if region else _NO_PRICES
    return PricingData(source, region, fetched=region, warnings=warnings)


def _fetched(cloud: str, name: str, saved: Mapping[str, Any] | None) -> tuple[Region | None, tuple[Caveat, ...]]:
    try:
        return fetched_region(cloud, name, saved), ()
    except ValueError as error:
        return None, (Notice(f"{error}, so it is not used.", f"'{refresh_command(name)}' writes it again."),)
