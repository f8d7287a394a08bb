"""Notices prices and specifications that cannot be trusted."""

from collections.abc import Iterator

from kubectl_consolidate.catalog.aws.observed import AUTO_MODE, EC2
from kubectl_consolidate.catalog.aws.sizes import MIB
from kubectl_consolidate.catalog.aws.specs import region_of_zone
from kubectl_consolidate.catalog.model import InstanceType
from kubectl_consolidate.catalog.overlays import Edit, valid_overlays
from kubectl_consolidate.catalog.pools import Catalogs, is_listed_for, is_node_class_hidden
from kubectl_consolidate.catalog.pricing_data import OfferingMetrics, PricingData, prices_time
from kubectl_consolidate.cluster.caveats import Caveat
from kubectl_consolidate.cluster.labels import CAPACITY_TYPE, INSTANCE_TYPE, NODE_POOL, ZONE
from kubectl_consolidate.cluster.meta import is_true
from kubectl_consolidate.cluster.nodes import NodeClaim, NodePool
from kubectl_consolidate.cluster.rules import rules_of
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.findings.warnings.prices import (
    AutoModeEstimated,
    CatalogFileUnused,
    FetchedPricesStale,
    LabelsNotInCatalog,
    LaunchedSizeDiffers,
    MetricsHoldNoPrices,
    MetricsOfOtherRegion,
    NodeClassesMissing,
    OfferingsNotInCatalog,
    OverlayPricesSomePools,
    PricedTypesUnknown,
    RegionNotEmbedded,
)

# An older NodeClaim may well have been launched under other settings.
_RECENT = 3600.0
_STALE = 7 * 86400.0


def gauge_problem(gauges: OfferingMetrics, region: str) -> Caveat | None:
    """Why a scrape's prices cannot be used for a cluster in this region, if they cannot."""
    if not any(price for quotes in gauges.values() for price, _ in quotes.values()):
        return MetricsHoldNoPrices()
    priced = {region_of_zone(zone) for zone in {zone for quotes in gauges.values() for zone, _ in quotes}} - {""}
    if region and priced and region not in priced:
        return MetricsOfOtherRegion(min(priced), region)
    return None


def catalog_warnings(snapshot: Snapshot, market: PricingData) -> list[Caveat]:
    checks = (
        _hidden_node_classes,
        _weak_prices,
        _unmodelled,
        _auto_mode,
        _pool_overlays,
        _unlisted_labels,
        _unlisted_nodes,
        _cross_check,
    )
    return list(dict.fromkeys(warning for check in checks for warning in check(snapshot, market)))


def _aws_pools(snapshot: Snapshot, market: PricingData) -> list[NodePool]:
    return [
        pool
        for pool in snapshot.pools.values()
        if pool.node_class.provider in (EC2, AUTO_MODE) and not is_listed_for(market.listed, pool.node_class)
    ]


def _hidden_node_classes(snapshot: Snapshot, market: PricingData) -> Iterator[Caveat]:
    hidden = {
        f"{pool.node_class.kind}/{pool.node_class.name}"
        for pool in _aws_pools(snapshot, market)
        if is_node_class_hidden(snapshot, pool) and pool.node_class.kind not in snapshot.unreadable
    }
    if hidden:
        yield NodeClassesMissing(tuple(sorted(hidden)))


def _weak_prices(snapshot: Snapshot, market: PricingData) -> Iterator[Caveat]:
    if market.ec2 and market.ec2.name and not market.gauges and not market.ec2.on_demand:
        yield RegionNotEmbedded(market.ec2.name)
    if market.source.kind == "aws-api" and snapshot.now - prices_time(market.source.as_of) > _STALE:
        yield FetchedPricesStale(market.source.as_of[:10])


def _unmodelled(snapshot: Snapshot, market: PricingData) -> Iterator[Caveat]:
    if not (market.gauges and market.ec2):
        return
    lacking = {
        name
        for name in market.gauges.keys() - market.ec2.specs.keys()
        if any(available for _, available in market.gauges[name].values())
    }
    lacking -= {claim.labels.get(INSTANCE_TYPE, "") for claim in snapshot.claims if claim.allocatable}
    if lacking:
        yield PricedTypesUnknown(tuple(sorted(lacking)))


def _auto_mode(snapshot: Snapshot, market: PricingData) -> Iterator[Caveat]:
    if any(pool.node_class.provider == AUTO_MODE for pool in _aws_pools(snapshot, market)):
        yield AutoModeEstimated()


def _pool_overlays(snapshot: Snapshot, market: PricingData) -> Iterator[Caveat]:
    if not market.gauges_include_overlays:
        return
    for overlay in valid_overlays(snapshot.overlays):
        edits = {Edit.of(overlay, pool) for pool in snapshot.pools.values()}
        if len(edits) > 1 and (overlay.price or overlay.price_adjustment):
            yield OverlayPricesSomePools(overlay.name)


def _unlisted_labels(snapshot: Snapshot, market: PricingData) -> Iterator[Caveat]:
    if not market.listed:
        return
    given = {key for each in market.listed.types.values() for key in each.labels}
    for pool in snapshot.pools.values():
        own = f"{pool.node_class.group}/"
        missing = {each.key for each in pool.requirements if each.key.startswith(own)} - given
        if missing and is_listed_for(market.listed, pool.node_class):
            yield LabelsNotInCatalog(pool.name, tuple(sorted(missing)))
    if not any(is_listed_for(market.listed, pool.node_class) for pool in snapshot.pools.values()):
        yield CatalogFileUnused()


def _unlisted_nodes(snapshot: Snapshot, market: PricingData) -> Iterator[Caveat]:
    if not market.listed:
        return
    listed = {
        (each.name, offering.place.capacity_type, offering.place.zone)
        for each in market.listed.types.values()
        for offering in each.offerings
    }
    running = {
        tuple(claim.labels.get(key, "") for key in (INSTANCE_TYPE, CAPACITY_TYPE, ZONE))
        for claim in snapshot.claims
        if is_listed_for(market.listed, claim.node_class)
    }
    if lacking := {"{} {} in {}".format(*each) for each in running - listed if all(each)}:
        yield OfferingsNotInCatalog(tuple(sorted(lacking)))


def _cross_check(snapshot: Snapshot, market: PricingData) -> Iterator[Caveat]:
    """At launch the provider copies its own figures into the NodeClaim, so the newest one tests ours."""
    pools = {pool.name: pool for pool in _aws_pools(snapshot, market) if pool.node_class.provider == EC2}
    newest = {
        claim.node_class: claim
        for claim in sorted(snapshot.claims, key=lambda claim: claim.created_at)
        if claim.allocatable and claim.labels.get(NODE_POOL) in pools and 0 <= snapshot.now - claim.created_at < _RECENT
    }
    catalogs = Catalogs(snapshot, market, rules_of(snapshot))
    for claim in newest.values():
        pool = pools[claim.labels[NODE_POOL]]
        if is_true(claim.conditions, "Drifted") or claim.node_class != pool.node_class:
            continue
        catalog = catalogs.for_pool(pool)
        ours = catalog.types.get(claim.labels.get(INSTANCE_TYPE, ""))
        if ours and not catalog.unknown_reason and (difference := _difference(claim, ours)):
            yield difference
            return


def _difference(claim: NodeClaim, ours: InstanceType) -> LaunchedSizeDiffers | None:
    node_class = f"{claim.node_class.kind}/{claim.node_class.name}"
    for resource in ("pods", "cpu"):
        theirs = claim.allocatable.get(resource)
        if theirs and theirs != ours.allocatable[resource]:
            return LaunchedSizeDiffers(claim.name, node_class, resource, theirs, ours.allocatable[resource])
    memory = claim.capacity.get("memory", 0)
    # The formula gives whole MiB. Anything else was discovered on a node, perhaps one that is gone.
    if ours.memory and not ours.memory.discovered and memory and not memory % MIB and memory != ours.capacity["memory"]:
        return LaunchedSizeDiffers(claim.name, node_class, "memory", memory // MIB, ours.capacity["memory"] // MIB)
    return None
