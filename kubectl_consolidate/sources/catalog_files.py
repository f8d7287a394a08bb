"""Chooses where instance types and prices come from."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from kubectl_consolidate.catalog.aws.observed import AUTO_MODE, EC2
from kubectl_consolidate.catalog.aws.specs import Ec2Region, region_of_zone
from kubectl_consolidate.catalog.checks import catalog_warnings, gauge_problem
from kubectl_consolidate.catalog.listed import KWOK
from kubectl_consolidate.catalog.market import Gauges, ListedCatalog, Market, Memo, PriceSource
from kubectl_consolidate.catalog.pools import is_listed_for
from kubectl_consolidate.cluster.labels import REGION, ZONE
from kubectl_consolidate.cluster.rules import rules_of
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.sources.aws_cache import cached_region, region_from_json, region_to_json
from kubectl_consolidate.sources.aws_embedded import embedded_region, embedded_specs
from kubectl_consolidate.sources.prices import Scrape


def load_market(
    snapshot: Snapshot, scrape: Scrape | None, catalog_path: str | None = None, saved: Mapping[str, Any] | None = None
) -> Market:
    """`saved` is what `market_to_json` gave. It stands in for this machine's cache, so that a replay is exact."""
    listed = _listed(catalog_path, saved)
    refs = [pool.node_class for pool in snapshot.pools.values()]
    providers = {ref.provider for ref in refs if not (listed and is_listed_for(listed, ref))}
    warnings: list[str] = []
    ec2, gauges = None, None
    if providers & {EC2, AUTO_MODE}:
        region = region_of(snapshot)
        if scrape and EC2 in providers:
            problem = gauge_problem(scrape.gauges, region)
            gauges = None if problem else scrape.gauges
            warnings += [problem] if problem else []
        ec2 = _refreshed(region, saved, warnings)
        if gauges and AUTO_MODE not in providers:
            # The gauges hold the zones and prices. Specifications never change, so those of every source are pooled.
            ec2 = (ec2 or Ec2Region(region, "", {}, {}, {}, {}))._replace(
                specs=embedded_specs() | dict(ec2.specs if ec2 else {})
            )
        ec2 = ec2 or embedded_region(region)
    market = Market(
        _source(ec2, gauges, listed, kwok=KWOK in providers),
        Memo(),
        ec2=ec2,
        gauges=gauges,
        gauges_include_overlays=gauges is not None and rules_of(snapshot).node_overlays,
        listed=listed,
    )
    return market._replace(warnings=(*warnings, *catalog_warnings(snapshot, market)))


def market_to_json(market: Market) -> dict[str, Any]:
    """The inputs that are neither embedded nor in the scrape."""
    saved: dict[str, Any] = {}
    if market.listed:
        saved["file"] = market.listed.document
    if market.ec2 and market.ec2.live:
        saved["aws"] = region_to_json(market.ec2)
    return saved


def region_of(snapshot: Snapshot) -> str:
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
    from kubectl_consolidate.sources.catalog_format import parse_catalog, read_catalog

    return read_catalog(path) if path else parse_catalog((saved or {})["file"], "the snapshot's catalog")


def _refreshed(region: str, saved: Mapping[str, Any] | None, warnings: list[str]) -> Ec2Region | None:
    try:
        if saved is None:
            return cached_region(region)
        return region_from_json(saved["aws"], "the snapshot's AWS prices") if "aws" in saved else None
    except ValueError as error:
        warnings.append(f"{error}; ignoring it. `kubectl consolidate catalog refresh` writes it again")
        return None


def _source(ec2: Ec2Region | None, gauges: Gauges | None, listed: ListedCatalog | None, *, kwok: bool) -> PriceSource:
    if ec2:
        currency = "CNY" if ec2.name.startswith("cn-") else "USD"
        if gauges:
            return PriceSource("controller-metrics", False, currency)
        return PriceSource("aws-api" if ec2.live else "embedded", True, currency, ec2.name, ec2.as_of)
    if listed:
        return PriceSource("catalog-file", True, listed.currency, as_of=listed.as_of)
    return PriceSource("kwok", False) if kwok else PriceSource("none", True)
