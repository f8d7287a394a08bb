"""The instance types that each NodePool may launch, for the `catalog` command."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from kubectl_consolidate.catalog.aws.observed import EC2
from kubectl_consolidate.catalog.model import InstanceType, PoolCatalog
from kubectl_consolidate.catalog.pricing_data import PricingData
from kubectl_consolidate.cluster.nodes import NodeClass, NodeClassRef, NodePool
from kubectl_consolidate.cluster.requirements import from_expressions, from_labels, merge, one_of, overlap
from kubectl_consolidate.cluster.snapshot import Snapshot


class Listed(NamedTuple):
    instance_type: InstanceType  # with only the offerings that are available and that the pools allow
    pools: list[str]


def list_types(catalogs: Iterable[tuple[NodePool, PoolCatalog]]) -> list[Listed]:
    """Pools that get a type at the same size and prices share its entry. Ordered by family, then size."""
    by_name: dict[str, list[Listed]] = {}
    for pool, catalog in catalogs:
        for instance_type in _launchable(pool, catalog):
            variants = by_name.setdefault(instance_type.name, [])
            same = next((each for each in variants if _figures(each.instance_type) == _figures(instance_type)), None)
            if same:
                same.pools.append(pool.name)
            else:
                variants.append(Listed(instance_type, [pool.name]))
    return sorted((each for variants in by_name.values() for each in variants), key=_order)


def _launchable(pool: NodePool, catalog: PoolCatalog) -> Iterator[InstanceType]:
    wanted = merge(from_expressions(pool.requirements), from_labels(pool.labels))
    places = {offering.place for each in catalog.types.values() for offering in each.offerings}
    allowed = {place for place in places if overlap(wanted, place.requirements())}
    for each in catalog.types.values():
        offerings = tuple(offering for offering in each.offerings if offering.available and offering.place in allowed)
        if offerings and overlap(wanted, {key: one_of(each.labels[key]) for key in wanted if key in each.labels}):
            yield each._replace(offerings=offerings)


def _figures(instance_type: InstanceType) -> tuple[object, ...]:
    return instance_type.capacity, instance_type.allocatable, instance_type.offerings


def _order(listed: Listed) -> tuple[str, int, int, str]:
    name, _, capacity, *_ = listed.instance_type
    return name.partition(".")[0] if "." in name else "", capacity.get("cpu", 0), capacity.get("memory", 0), name


def with_default_pool(snapshot: Snapshot, market: PricingData) -> Snapshot:
    """Adds a pool that allows everything in every zone of the market's region, if we know its zones."""
    if market.gauges:
        zones = {zone: "" for quotes in market.gauges.values() for zone, _ in quotes}
    else:
        zones = {zone_id: zone_id for zone_id in (market.ec2.zones if market.ec2 else ())}
    if not zones:
        return snapshot
    ref = NodeClassRef(*EC2, "default")
    subnets = [{"zone": zone, "zoneID": zone_id} for zone, zone_id in zones.items()]
    return replace(
        snapshot,
        pools={ref.name: NodePool(ref.name, ref, labels={}, limits={}, conditions={})},
        node_classes={ref: NodeClass(ref, {"amiFamily": "AL2023"}, {"subnets": subnets})},
    )
