"""Notices where our model of Karpenter cannot be trusted: doubtful prices and sizes, and values that we do not know."""

from collections.abc import Iterator, Sequence
from itertools import chain

from kubectl_consolidate.catalog.aws.node_class import AMI_FAMILIES, AUTO_MODE, EC2, ami_family
from kubectl_consolidate.catalog.aws.provider import overwritten_zones, pool_that_stops_gauges
from kubectl_consolidate.catalog.aws.region import Ec2Region, region_of_zone
from kubectl_consolidate.catalog.aws.sizes import has_expressions
from kubectl_consolidate.catalog.azure.skus import AKS, AzureRegion
from kubectl_consolidate.catalog.forms import prices_time
from kubectl_consolidate.catalog.model import InstanceType
from kubectl_consolidate.catalog.overlays import PoolOverlay, valid_overlays
from kubectl_consolidate.catalog.pricing_data import CatalogFile, OfferingMetrics, PricingData, Region
from kubectl_consolidate.catalog.provider import is_node_class_hidden
from kubectl_consolidate.catalog.providers import Catalogs, provider_of, registered_provider, uses_catalog_file
from kubectl_consolidate.cluster.caveats import Caveat, Notice, SevereNotice
from kubectl_consolidate.cluster.labels import (
    AZURE_NO_ZONE,
    CAPACITY_TYPE,
    INSTANCE_TYPE,
    NODE_POOL,
    ON_DEMAND,
    SPOT,
    ZONE,
)
from kubectl_consolidate.cluster.meta import MIB, is_true
from kubectl_consolidate.cluster.nodes import POLICIES, NodeClaim, NodePool
from kubectl_consolidate.cluster.requirements import ANYTHING, from_expressions
from kubectl_consolidate.cluster.rules import rules_of
from kubectl_consolidate.cluster.settings import GATES_NOT_MODELLED
from kubectl_consolidate.cluster.snapshot import Snapshot, unknown_operators
from kubectl_consolidate.sources.catalog.regions import azure_region_of
from kubectl_consolidate.sources.controller import AWS_GATES, GATES
from kubectl_consolidate.sources.prices import Scrape
from kubectl_consolidate.text.phrases import listed, refresh_command
from kubectl_consolidate.value import replace

# An older NodeClaim may well have been launched under other settings.
_RECENT = 3600.0
_STALE = 7 * 86400.0
_BUDGET_REASONS = ("Drifted", "Empty", "Underutilized", "Unhealthy")
SNAPSHOT_LACKS_PRICES = SevereNotice(
    "The snapshot holds no prices.", "Take it again after `catalog refresh`, or give --catalog FILE."
)
_AUTO_MODE_ESTIMATED = Notice("EKS Auto Mode hides its controller, so its types, sizes, prices and fee are estimates.")


def catalog_warnings(snapshot: Snapshot, pricing: PricingData) -> list[Caveat]:
    catalogs = Catalogs(snapshot, pricing, rules_of(snapshot))
    aws_pools = [
        pool
        for pool in snapshot.pools.values()
        if pool.node_class.provider in (EC2, AUTO_MODE) and not uses_catalog_file(pricing.catalog_file, pool.node_class)
    ]
    warnings = chain(
        _check_catalogs_known(snapshot, pricing),
        _check_node_classes_read(snapshot, aws_pools),
        _check_aws_prices(snapshot, pricing),
        _check_kubelet_expressions(snapshot, aws_pools, catalogs),
        _check_priced_types_known(snapshot, pricing),
        (_AUTO_MODE_ESTIMATED for pool in aws_pools if pool.node_class.provider == AUTO_MODE),
        _check_overlays(snapshot) if pricing.metrics_include_overlays else (),
        _check_file(snapshot, pricing.catalog_file) if pricing.catalog_file else (),
        _check_launched_sizes(snapshot, aws_pools, catalogs),
        _check_gates(snapshot),
        _check_values(snapshot),
    )
    return list(dict.fromkeys(warnings))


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


def azure_warnings(snapshot: Snapshot, region: Region | None) -> Iterator[Caveat]:
    yield from _check_regional_zone(snapshot)
    running = {claim.labels.get(INSTANCE_TYPE, "") for claim in snapshot.claims if claim.node_class.provider == AKS}
    if isinstance(region, AzureRegion) and region.skus and (lacking := running - {"", *region.skus}):
        yield Notice(
            f"The list of SKUs lacks what some nodes run as ({listed(sorted(lacking))}), so a keep could be wrong.",
            f"Give the whole list to '{refresh_command(region.name)} --skus FILE'.",
        )


def with_zone_checked_again(before: Snapshot, after: Snapshot) -> Snapshot:
    """Return the changed cluster with the warning on zone "0" that holds for it, in place of the one from before."""
    stale = set(_check_regional_zone(before))
    kept = (warning for warning in after.warnings if warning not in stale)
    return replace(after, warnings=(*kept, *_check_regional_zone(after)))


def _check_regional_zone(snapshot: Snapshot) -> Iterator[Caveat]:
    # A zone with no node holds none of a spread's pods, so no other zone may take more than maxSkew of them.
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


def _check_catalogs_known(snapshot: Snapshot, pricing: PricingData) -> Iterator[Caveat]:
    lacking = {
        name: provider_of(pool.node_class)
        for name, pool in snapshot.pools.items()
        if pricing.source.kind == "none"
        or not (
            registered_provider(*pool.node_class.provider) or uses_catalog_file(pricing.catalog_file, pool.node_class)
        )
    }
    if lacking and SNAPSHOT_LACKS_PRICES not in pricing.warnings:
        whose = "" if len(lacking) == len(snapshot.pools) else f" for NodePool {listed(sorted(lacking))}"
        can_refresh = all(provider.cloud for provider in lacking.values())
        message = f"No instance types or prices are known{whose}."
        refresh = refresh_command(azure_region_of(snapshot))
        hint = f"Run '{refresh}', or give --catalog FILE." if can_refresh else "Give --catalog FILE."
        yield SevereNotice(message, hint, short=f"{message} {hint}")


def _check_node_classes_read(snapshot: Snapshot, pools: Sequence[NodePool]) -> Iterator[Caveat]:
    hidden = {
        f"{pool.node_class.kind}/{pool.node_class.name}"
        for pool in pools
        if is_node_class_hidden(snapshot, pool) and pool.node_class.kind not in snapshot.unreadable
    }
    if hidden:
        yield Notice(f"The input lacks {listed(sorted(hidden))}, so the size and zones of new nodes are not known.")


def _check_aws_prices(snapshot: Snapshot, pricing: PricingData) -> Iterator[Caveat]:
    region, source, refresh = pricing.region, pricing.source, refresh_command(pricing.source.region)
    if pricing.metrics:
        yield from _check_gauges(snapshot, pricing.metrics)
    elif isinstance(region, Ec2Region) and region.name and not region.on_demand:
        can_scrape = any(pool.node_class.provider == EC2 for pool in snapshot.pools.values())
        hint = f"Use --prices, or run '{refresh}'." if can_scrape or not snapshot.pools else f"Run '{refresh}'."
        yield Notice(f"The embedded catalog has no prices for {region.name}.", hint)
    if source.kind in ("aws-api", "aws-public") and snapshot.now - prices_time(source.as_of) > _STALE:
        yield Notice(f"The prices in use were fetched on {source.as_of[:10]}.", f"'{refresh}' renews them.")


def _check_gauges(snapshot: Snapshot, metrics: OfferingMetrics) -> Iterator[Caveat]:
    rules = rules_of(snapshot).aws
    if pool := pool_that_stops_gauges(snapshot, rules):
        yield _gauges_stopped(pool, "as last published")
    if zones := overwritten_zones(snapshot, metrics, rules):
        yield SevereNotice(
            f"Another EC2NodeClass overwrote Karpenter's availability gauges for {listed(sorted(zones))}. "
            "Whatever EC2 sells there counts as available. Karpenter 1.4 keeps them apart."
        )
    same_as_on_demand = (
        price == quotes.get((zone, ON_DEMAND), (0.0, False))[0]
        for quotes in metrics.values()
        for (zone, capacity_type), (price, _) in quotes.items()
        if capacity_type == SPOT and price
    )
    if next(same_as_on_demand, False) and all(same_as_on_demand):
        yield SevereNotice(
            "Karpenter prices spot the same as on-demand, so it sees no saving in spot. It has not fetched spot "
            "prices: check that it may call ec2:DescribeSpotPriceHistory."
        )


def _check_kubelet_expressions(snapshot: Snapshot, pools: Sequence[NodePool], catalogs: Catalogs) -> Iterator[Caveat]:
    is_switched_off = snapshot.settings.deployment and not snapshot.settings.aws_gates.get("NodeClassCEL")
    for pool in pools:
        node_class = snapshot.node_classes.get(pool.node_class)
        if not (node_class and has_expressions(node_class.spec.get("kubelet") or {})):
            continue
        if error := catalogs.for_pool(pool).expression_error:
            yield SevereNotice(
                f"A kubelet expression of EC2NodeClass/{node_class.ref.name} could not be evaluated. "
                f"The size of its new nodes is not known ({error})."
            )
        elif is_switched_off and not is_true(pool.conditions, "Ready"):
            yield SevereNotice(
                f"EC2NodeClass/{node_class.ref.name} needs the NodeClassCEL gate. Karpenter rejects its kubelet "
                "expressions without NodeClassCEL=true in AWS_FEATURE_GATES."
            )


def _check_priced_types_known(snapshot: Snapshot, pricing: PricingData) -> Iterator[Caveat]:
    if not (pricing.metrics and isinstance(pricing.region, Ec2Region)):
        return
    lacking = {
        name
        for name in pricing.metrics.keys() - pricing.region.specs.keys()
        if any(available for _, available in pricing.metrics[name].values())
    }
    lacking -= {claim.labels.get(INSTANCE_TYPE, "") for claim in snapshot.claims if claim.allocatable}
    if lacking:
        yield Notice(
            f"Karpenter prices types that this catalog lacks ({listed(sorted(lacking))}).",
            f"'{refresh_command(pricing.region.name)}' adds them.",
        )


def _check_overlays(snapshot: Snapshot) -> Iterator[Caveat]:
    for overlay in valid_overlays(snapshot.overlays):
        applied = {PoolOverlay.of(overlay, pool) for pool in snapshot.pools.values()}
        if len(applied) > 1 and (overlay.price or overlay.price_adjustment):
            yield Notice(
                f"NodeOverlay/{overlay.name} prices some NodePools only, but Karpenter's metrics hold one price for "
                "all, so each pool's are worked out from list prices."
            )


def _check_file(snapshot: Snapshot, file: CatalogFile) -> Iterator[Caveat]:
    pools = [pool for pool in snapshot.pools.values() if uses_catalog_file(file, pool.node_class)]
    if not pools:
        yield Notice("The catalog file applies to no NodePool: set its nodeClassKind to the kind of their node class.")
    given = {key for each in file.types.values() for key in each.labels}
    for pool in pools:
        own = {each.key for each in pool.requirements if each.key.startswith(f"{pool.node_class.group}/")}
        if own - given:
            keys = listed(sorted(own - given))
            yield Notice(f"NodePool/{pool.name} requires {keys}, which the catalog gives no type: all types pass.")
    in_file = {
        (each.name, offering.key.capacity_type, offering.key.zone)
        for each in file.types.values()
        for offering in each.offerings
    }
    running = {
        tuple(claim.labels.get(key, "") for key in (INSTANCE_TYPE, CAPACITY_TYPE, ZONE))
        for claim in snapshot.claims
        if uses_catalog_file(file, claim.node_class)
    }
    if lacking := {"{} {} in {}".format(*each) for each in running - in_file if all(each)}:
        yield Notice(
            f"The catalog file lacks what some nodes run as ({listed(sorted(lacking))}). "
            "Nothing that it leaves out is tried as a replacement, so a keep could be wrong."
        )


def _check_launched_sizes(snapshot: Snapshot, aws_pools: Sequence[NodePool], catalogs: Catalogs) -> Iterator[Caveat]:
    """Test our sizes against the newest NodeClaim, into which the provider copied its own figures at launch."""
    pools = {pool.name: pool for pool in aws_pools if pool.node_class.provider == EC2}
    newest = {
        claim.node_class: claim
        for claim in sorted(snapshot.claims, key=lambda claim: claim.created_at)
        if claim.allocatable and claim.labels.get(NODE_POOL) in pools and 0 <= snapshot.now - claim.created_at < _RECENT
    }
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


def _check_gates(snapshot: Snapshot) -> Iterator[Caveat]:
    gates = {**snapshot.settings.gates, **snapshot.settings.aws_gates}
    if unknown := gates.keys() - {*GATES, *AWS_GATES}:
        yield SevereNotice(f"Unknown feature gates: {', '.join(sorted(unknown))}. They could change a verdict.")
    for gate, effect in GATES_NOT_MODELLED.items():
        if gates.get(gate):
            yield SevereNotice(f"The feature gate {gate} is not modelled. With it, {effect}.")


def _check_values(snapshot: Snapshot) -> Iterator[Caveat]:
    for pool in snapshot.pools.values():
        owner = f"NodePool/{pool.name}"
        if pool.policy not in POLICIES:
            yield _unknown(owner, "consolidationPolicy", pool.policy, "its nodes get no verdict")
        if pool.unknown_timer:
            yield _unknown(owner, "consolidateAfter", pool.unknown_timer, "its nodes get no verdict")
        for reason in (reason for budget in pool.budgets for reason in budget.reasons or ()):
            if reason not in _BUDGET_REASONS:
                yield _unknown(owner, "budget reason", reason, "it is taken not to cover consolidation")
    named: set[str] = set()
    for user, operator in unknown_operators(snapshot).items():
        if user.kind != "Pod" or operator not in named:
            yield _unknown(str(user), "operator", operator, "a node whose verdict depends on it gets none")
        named.add(operator)
    for ref, node_class in snapshot.node_classes.items():
        if ref.provider == EC2 and (family := ami_family(node_class.spec)) not in AMI_FAMILIES:
            yield _unknown(f"{ref.kind}/{ref.name}", "AMI family", family, "its nodes are sized as on AL2023")


def _unknown(owner: str, field: str, value: str, consequence: str) -> Caveat:
    return SevereNotice(
        f"{owner} has the {field} {value}, which this plugin does not know, so {consequence}.",
        short=f"{owner} has the unknown {field} {value}.",
    )
