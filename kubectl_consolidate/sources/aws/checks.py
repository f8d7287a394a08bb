"""Notices AWS prices and specifications that cannot be trusted."""

from collections.abc import Iterator

from kubectl_consolidate.catalog.aws.node_class import sizing_of
from kubectl_consolidate.catalog.aws.observed import AUTO_MODE, EC2, overwritten_zones, pool_that_stops_gauges
from kubectl_consolidate.catalog.aws.specs import Ec2Region, region_of_zone
from kubectl_consolidate.catalog.model import InstanceType
from kubectl_consolidate.catalog.pools import Catalogs
from kubectl_consolidate.catalog.pricing_data import PricingData, prices_time
from kubectl_consolidate.catalog.provider import is_node_class_hidden
from kubectl_consolidate.catalog.providers import uses_catalog_file
from kubectl_consolidate.cluster.caveats import Caveat, Notice, SevereNotice
from kubectl_consolidate.cluster.labels import INSTANCE_TYPE, NODE_POOL, ON_DEMAND, SPOT
from kubectl_consolidate.cluster.meta import MIB, is_true
from kubectl_consolidate.cluster.nodes import NodeClaim, NodeClass, NodePool
from kubectl_consolidate.cluster.rules import rules_of
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.sources.prices import Scrape
from kubectl_consolidate.text.phrases import REFRESH, listed

# An older NodeClaim may well have been launched under other settings.
_RECENT = 3600.0
_STALE = 7 * 86400.0


def metrics_problem(scrape: Scrape, region: str, stopped_by: str) -> Caveat | None:
    """Return why a scrape's prices cannot be used for a cluster in this region, if they cannot."""
    metrics = scrape.gauges
    if not any(price for offerings in metrics.values() for price, _ in offerings.values()):
        if stopped_by:
            return _gauges_stopped(stopped_by, "estimated")
        if scrape.counters is not None:  # Only the leader runs the controllers that count.
            return Notice(
                "Karpenter's leader has published no prices yet, so prices are estimated.", "Try again in a minute."
            )
        return Notice(
            "Karpenter's metrics hold no prices, so prices are estimated.", "A standby has none: scrape the leader."
        )
    priced = {region_of_zone(zone) for zone in {zone for offerings in metrics.values() for zone, _ in offerings}} - {""}
    if region and priced and region not in priced:
        return Notice(
            f"Karpenter's metrics are for {min(priced)} but the cluster is in {region}, so prices are estimated."
        )
    return None


def _gauges_stopped(pool: str, prices: str) -> Caveat:
    return SevereNotice(
        f"NodePool/{pool} has no subnets, which stops Karpenter's price gauges, so prices are {prices} and may be "
        "stale. Fix the subnetSelectorTerms of its EC2NodeClass, or delete the NodePool.",
        short=f"NodePool/{pool} has no subnets, which stops the price gauges: prices may be stale.",
    )


def _aws_pools(snapshot: Snapshot, pricing: PricingData) -> list[NodePool]:
    return [
        pool
        for pool in snapshot.pools.values()
        if pool.node_class.provider in (EC2, AUTO_MODE) and not uses_catalog_file(pricing.catalog_file, pool.node_class)
    ]


def check_node_classes_read(snapshot: Snapshot, pricing: PricingData) -> Iterator[Caveat]:
    hidden = {
        f"{pool.node_class.kind}/{pool.node_class.name}"
        for pool in _aws_pools(snapshot, pricing)
        if is_node_class_hidden(snapshot, pool) and pool.node_class.kind not in snapshot.unreadable
    }
    if hidden:
        yield Notice(f"The input lacks {listed(sorted(hidden))}, so the size and zones of new nodes are not known.")


def check_prices(snapshot: Snapshot, pricing: PricingData) -> Iterator[Caveat]:
    region = pricing.region(Ec2Region)
    if region and region.name and not pricing.metrics and not region.on_demand:
        can_scrape = any(pool.node_class.provider == EC2 for pool in snapshot.pools.values())
        hint = f"Use --prices, or run '{REFRESH}'." if can_scrape or not snapshot.pools else f"Run '{REFRESH}'."
        yield Notice(f"The embedded catalog has no prices for {region.name}.", hint)
    if pricing.source.kind in ("aws-api", "aws-public") and snapshot.now - prices_time(pricing.source.as_of) > _STALE:
        yield Notice(f"The prices in use were fetched on {pricing.source.as_of[:10]}.", f"'{REFRESH}' renews them.")


def check_gauges(snapshot: Snapshot, pricing: PricingData) -> Iterator[Caveat]:
    if not pricing.metrics:
        return
    rules = rules_of(snapshot).aws
    if pool := pool_that_stops_gauges(snapshot, rules):
        yield _gauges_stopped(pool, "as last published")
    if zones := overwritten_zones(snapshot, pricing.metrics, rules):
        yield SevereNotice(
            f"Another EC2NodeClass overwrote Karpenter's availability gauges for {listed(sorted(zones))}. "
            "Whatever EC2 sells there counts as available. Karpenter 1.4 keeps them apart."
        )
    same_as_on_demand = (
        price == quotes.get((zone, ON_DEMAND), (0.0, False))[0]
        for quotes in pricing.metrics.values()
        for (zone, capacity_type), (price, _) in quotes.items()
        if capacity_type == SPOT and price
    )
    if next(same_as_on_demand, False) and all(same_as_on_demand):
        yield SevereNotice(
            "Karpenter prices spot the same as on-demand, so it sees no saving in spot. It has not fetched spot "
            "prices: check that it may call ec2:DescribeSpotPriceHistory."
        )


def check_kubelet_expressions(snapshot: Snapshot, pricing: PricingData) -> Iterator[Caveat]:
    catalogs, settings = Catalogs(snapshot, pricing, rules_of(snapshot)), snapshot.settings
    for pool in _aws_pools(snapshot, pricing):
        node_class = snapshot.node_classes.get(pool.node_class)
        if not (node_class and _has_expressions(node_class)):
            continue
        if error := catalogs.for_pool(pool).expression_error:
            yield SevereNotice(
                f"A kubelet expression of EC2NodeClass/{node_class.ref.name} could not be evaluated. "
                f"The size of its new nodes is not known ({error})."
            )
        elif (
            settings.deployment and not settings.aws_gates.get("NodeClassCEL") and not is_true(pool.conditions, "Ready")
        ):
            yield SevereNotice(
                f"EC2NodeClass/{node_class.ref.name} needs the NodeClassCEL gate. Karpenter rejects its kubelet "
                "expressions without NodeClassCEL=true in AWS_FEATURE_GATES."
            )


def _has_expressions(node_class: NodeClass) -> bool:
    kubelet = node_class.spec.get("kubelet")
    return kubelet is not None and sizing_of({}, kubelet, soft_eviction_counts=False).has_expressions


def check_priced_types_known(snapshot: Snapshot, pricing: PricingData) -> Iterator[Caveat]:
    region = pricing.region(Ec2Region)
    if not (pricing.metrics and region):
        return
    lacking = {
        name
        for name in pricing.metrics.keys() - region.specs.keys()
        if any(available for _, available in pricing.metrics[name].values())
    }
    lacking -= {claim.labels.get(INSTANCE_TYPE, "") for claim in snapshot.claims if claim.allocatable}
    if lacking:
        yield Notice(
            f"Karpenter prices types that this catalog lacks ({listed(sorted(lacking))}).", f"'{REFRESH}' adds them."
        )


def check_auto_mode(snapshot: Snapshot, pricing: PricingData) -> Iterator[Caveat]:
    if any(pool.node_class.provider == AUTO_MODE for pool in _aws_pools(snapshot, pricing)):
        yield Notice("EKS Auto Mode hides its controller, so its types, sizes, prices and fee are estimates.")


def check_launched_sizes(snapshot: Snapshot, pricing: PricingData) -> Iterator[Caveat]:
    """At launch the provider copies its own figures into the NodeClaim, so the newest one tests ours."""
    pools = {pool.name: pool for pool in _aws_pools(snapshot, pricing) if pool.node_class.provider == EC2}
    newest = {
        claim.node_class: claim
        for claim in sorted(snapshot.claims, key=lambda claim: claim.created_at)
        if claim.allocatable and claim.labels.get(NODE_POOL) in pools and 0 <= snapshot.now - claim.created_at < _RECENT
    }
    catalogs = Catalogs(snapshot, pricing, rules_of(snapshot))
    for claim in newest.values():
        pool = pools[claim.labels[NODE_POOL]]
        if is_true(claim.conditions, "Drifted") or claim.node_class != pool.node_class:
            continue
        catalog = catalogs.for_pool(pool)
        ours = catalog.types.get(claim.labels.get(INSTANCE_TYPE, ""))
        if ours and not catalog.unknown_reason and (difference := _difference(claim, ours)):
            yield Notice(
                f"NodeClaim/{claim.name} was launched with {difference} that we compute: a setting of the controller "
                f"or of {claim.node_class.kind}/{claim.node_class.name} has just changed or was not detected."
            )
            return


def _difference(claim: NodeClaim, ours: InstanceType) -> str:
    for resource, unit in (("pods", ""), ("cpu", "m")):
        theirs = claim.allocatable.get(resource)
        if theirs and theirs != ours.allocatable[resource]:
            return f"{theirs}{unit} allocatable {resource}, not the {ours.allocatable[resource]}{unit}"
    memory = claim.capacity.get("memory", 0)
    # The formula gives whole MiB. Anything else was discovered on a node, perhaps one that is gone.
    if ours.memory and not ours.memory.discovered and memory and not memory % MIB and memory != ours.capacity["memory"]:
        return f"{memory // MIB}Mi of memory, not the {ours.capacity['memory'] // MIB}Mi"
    return ""
