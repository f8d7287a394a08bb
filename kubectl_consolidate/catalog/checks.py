"""Notices prices and specifications that cannot be trusted."""

from kubectl_consolidate.catalog.aws.specs import region_of_zone
from kubectl_consolidate.catalog.market import Gauges, Market
from kubectl_consolidate.cluster.snapshot import Snapshot


def gauge_problem(gauges: Gauges, region: str) -> str:
    """Why a scrape's prices cannot be used for a cluster in this region, if they cannot."""
    if not any(price for quotes in gauges.values() for price, _ in quotes.values()):
        return (
            "Karpenter's metrics hold no prices, so prices are estimated. Only the leader pod has them, not a standby"
        )
    priced = {region_of_zone(zone) for zone in {zone for quotes in gauges.values() for zone, _ in quotes}} - {""}
    if region and priced and region not in priced:
        return f"Karpenter's metrics are for {min(priced)} but the cluster is in {region}, so prices are estimated"
    return ""


def catalog_warnings(snapshot: Snapshot, market: Market) -> list[str]:
    return []
