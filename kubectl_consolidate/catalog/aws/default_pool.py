"""The NodePool that stands for a whole AWS region when there is no cluster."""

from dataclasses import replace

from kubectl_consolidate.catalog.aws.observed import EC2
from kubectl_consolidate.catalog.aws.specs import Ec2Region
from kubectl_consolidate.catalog.pricing_data import PricingData
from kubectl_consolidate.cluster.nodes import NodeClass, NodeClassRef, NodePool
from kubectl_consolidate.cluster.snapshot import Snapshot


def with_default_pool(snapshot: Snapshot, pricing: PricingData) -> Snapshot:
    """Adds a pool that allows everything in every zone of the region, if we know its zones."""
    zone_ids = {}
    if pricing.metrics:
        zone_ids = {zone: "" for offerings in pricing.metrics.values() for zone, _ in offerings}
    elif region := pricing.region(Ec2Region):
        zone_ids = {zone_id: zone_id for zone_id in region.zones}
    if not zone_ids:
        return snapshot
    ref = NodeClassRef(*EC2, "default")
    subnets = [{"zone": zone, "zoneID": zone_id} for zone, zone_id in zone_ids.items()]
    return replace(
        snapshot,
        pools={ref.name: NodePool(ref.name, ref, labels={}, limits={}, conditions={})},
        node_classes={ref: NodeClass(ref, {"amiFamily": "AL2023"}, {"subnets": subnets})},
    )
