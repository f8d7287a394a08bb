"""Chooses where AWS's instance types and prices come from."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from kubectl_consolidate.catalog.aws.specs import Ec2Region, currency_of, region_of_zone
from kubectl_consolidate.catalog.pricing_data import PriceSource, PricingData
from kubectl_consolidate.cluster.caveats import Notice
from kubectl_consolidate.cluster.labels import NODE_POOL, REGION, ZONE
from kubectl_consolidate.cluster.meta import Labels
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.sources.aws.cache import (
    cached_region,
    embedded_region,
    embedded_specs,
    region_from_json,
    region_to_json,
)
from kubectl_consolidate.sources.aws.checks import metrics_problem
from kubectl_consolidate.sources.prices import Scrape
from kubectl_consolidate.text.phrases import REFRESH
from kubectl_consolidate.value import replace


def load_aws_pricing(
    region: str,
    scrape: Scrape | None,
    saved: Mapping[str, Any] | None = None,
    *,
    auto_mode: bool = False,
    stopped_by: str = "",
) -> PricingData:
    """Prefer the controller's metrics, then what `catalog refresh` fetched, then the embedded estimate.

    `stopped_by` is the NodePool that keeps the controller from writing its gauges, if there is one.
    """
    problem = metrics_problem(scrape, region, stopped_by) if scrape else None
    metrics = scrape.gauges if scrape and not problem else None
    warnings = [problem] if problem else []
    try:
        ec2 = cached_region(region) if saved is None else _saved_region(saved)
    except ValueError as error:
        ec2 = None
        warnings.append(Notice(f"{error}, so it is not used.", f"'{REFRESH}' writes it again."))
    ec2 = ec2 or embedded_region(region)
    if metrics:
        source = PriceSource("controller-metrics", auto_mode, currency_of(region))
        ec2 = replace(ec2, specs={**embedded_specs(), **ec2.specs})
    else:
        source = PriceSource(ec2.source, True, currency_of(region), region, ec2.as_of)
    return PricingData(source, (ec2,), metrics, warnings=tuple(warnings))


def aws_pricing_to_json(pricing: PricingData) -> dict[str, Any]:
    """Return what `catalog refresh` fetched, if it is in use, for a snapshot to store."""
    region = pricing.region(Ec2Region)
    return {"aws": region_to_json(region)} if region and region.source != "embedded" else {}


def aws_region_of(snapshot: Snapshot) -> str:
    """Return the region that Karpenter launches in, or "" if the cluster shows none.

    Other nodes, such as hybrid ones, may be anywhere, so they count only when nothing of Karpenter's tells.
    """
    managed = [each.labels for group in (snapshot.claims, snapshot.nodes) for each in group if NODE_POOL in each.labels]
    subnets = [subnet for each in snapshot.node_classes.values() for subnet in each.status.get("subnets", ())]
    logged = snapshot.log.claims if snapshot.log else ()
    return (
        _commonest(map(_region_in, managed))
        or _commonest(region_of_zone(subnet.get("zone", "")) for subnet in subnets)
        or _commonest(region_of_zone(claim.zone) for claim in logged)
        or _commonest(_region_in(node.labels) for node in snapshot.nodes if node.provider_id.startswith("aws:"))
    )


def _region_in(labels: Labels) -> str:
    return labels.get(REGION) or region_of_zone(labels.get(ZONE, ""))


def _commonest(regions: Iterable[str]) -> str:
    seen = Counter(filter(None, regions))
    return max(sorted(seen), key=seen.__getitem__, default="")


def _saved_region(saved: Mapping[str, Any]) -> Ec2Region | None:
    return region_from_json(saved["aws"], "The snapshot's AWS catalog") if "aws" in saved else None
