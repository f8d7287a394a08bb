"""Chooses where instance types and prices come from."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from kubectl_consolidate.catalog.aws.observed import AUTO_MODE, EC2
from kubectl_consolidate.catalog.aws.specs import Ec2Region, currency_of, region_of_zone
from kubectl_consolidate.catalog.listed import KWOK
from kubectl_consolidate.catalog.pools import is_listed_for
from kubectl_consolidate.catalog.pricing_data import ListedCatalog, Memo, PriceSource, PricingData
from kubectl_consolidate.cluster.labels import REGION, ZONE
from kubectl_consolidate.cluster.rules import rules_of
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.findings.warnings.prices import CachedCatalogUnusable, MetricsHoldNoSizes
from kubectl_consolidate.sources.aws.cache import cached_region, region_from_json, region_to_json
from kubectl_consolidate.sources.aws.embedded import embedded_region, embedded_specs
from kubectl_consolidate.sources.catalog.checks import catalog_warnings, gauge_problem
from kubectl_consolidate.sources.prices import Scrape


def load_market(
    snapshot: Snapshot, scrape: Scrape | None, catalog_path: str | None = None, saved: Mapping[str, Any] | None = None
) -> PricingData:
    """`saved` is what `market_to_json` gave. It stands in for this machine's cache, so that a replay is exact."""
    listed = _listed(catalog_path, saved)
    refs = {each.node_class for group in (snapshot.pools.values(), snapshot.claims) for each in group}
    providers = {ref.provider for ref in refs if not is_listed_for(listed, ref)}
    if providers & {EC2, AUTO_MODE}:
        usable = scrape if EC2 in providers else None
        market = load_region_market(_region_of(snapshot), usable, saved, auto_mode=AUTO_MODE in providers)
    elif listed:
        market = PricingData(PriceSource("catalog-file", True, listed.currency, as_of=listed.as_of), Memo())
    elif KWOK in providers:
        market = PricingData(PriceSource("kwok", False), Memo())
    else:
        unused = (MetricsHoldNoSizes(),) if providers and scrape and scrape.gauges else ()
        market = PricingData(PriceSource("none", True), Memo(), warnings=unused)
    overlaid = market.gauges is not None and rules_of(snapshot).node_overlays
    market = replace(market, listed=listed, gauges_include_overlays=overlaid)
    return replace(market, warnings=(*market.warnings, *catalog_warnings(snapshot, market)))


def load_region_market(
    region: str, scrape: Scrape | None, saved: Mapping[str, Any] | None = None, *, auto_mode: bool = False
) -> PricingData:
    """The controller's gauges, else what `catalog refresh` fetched, else the embedded estimate."""
    problem = gauge_problem(scrape.gauges, region) if scrape else None
    gauges = scrape.gauges if scrape and not problem else None
    ec2, warnings = None, [problem] if problem else []
    try:
        ec2 = cached_region(region) if saved is None else _saved_region(saved)
    except ValueError as error:
        warnings.append(CachedCatalogUnusable(str(error)))
    if ec2 is None:
        # OfferingMetrics name the zones and prices, so the embedded ones need not be unpacked.
        specs_only = gauges and not auto_mode
        ec2 = Ec2Region(region, "", embedded_specs(), {}, {}, {}) if specs_only else embedded_region(region)
    if gauges:
        source = PriceSource("controller-metrics", auto_mode, currency_of(region))
        ec2 = replace(ec2, specs={**embedded_specs(), **ec2.specs})
    else:
        source = PriceSource("aws-api" if ec2.live else "embedded", True, currency_of(region), region, ec2.as_of)
    return PricingData(source, Memo(), ec2, gauges, warnings=tuple(warnings))


def market_to_json(market: PricingData) -> dict[str, Any]:
    """The inputs that are neither embedded nor in the scrape."""
    saved: dict[str, Any] = {}
    if market.listed:
        saved["file"] = market.listed.document
    if market.ec2 and market.ec2.live:
        saved["aws"] = region_to_json(market.ec2)
    return saved


def _region_of(snapshot: Snapshot) -> str:
    """The AWS region, or nothing if the cluster shows none."""
    labels = [each.labels for group in (snapshot.nodes, snapshot.claims) for each in group]
    seen = Counter(each.get(REGION) or region_of_zone(each.get(ZONE, "")) for each in labels)
    del seen[""]
    for node_class in () if seen else snapshot.node_classes.values():
        subnets = node_class.status.get("subnets")
        for subnet in subnets if isinstance(subnets, list) else ():
            seen[region_of_zone(str(subnet.get("zone"))) if isinstance(subnet, dict) else ""] += 1
    return max(sorted(seen), key=seen.__getitem__, default="")


def _listed(path: str | None, saved: Mapping[str, Any] | None) -> ListedCatalog | None:
    if not path and not (saved and "file" in saved):
        return None
    from kubectl_consolidate.sources.catalog.file_format import parse_catalog, read_catalog

    return read_catalog(path) if path else parse_catalog((saved or {})["file"], "the snapshot's catalog")


def _saved_region(saved: Mapping[str, Any]) -> Ec2Region | None:
    return region_from_json(saved["aws"], "The snapshot's AWS catalog") if "aws" in saved else None
