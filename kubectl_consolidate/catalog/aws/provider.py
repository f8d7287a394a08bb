"""The AWS provider and EKS Auto Mode, which draw on the same EC2 instance types."""

from collections.abc import Mapping
from typing import Any, ClassVar

from kubectl_consolidate.catalog.aws.node_class import (
    AMIS,
    AUTO_MODE,
    EC2,
    GROUPS,
    RESERVATIONS,
    SUBNETS,
    drift_of,
    images_of,
    remaining_subnets,
)
from kubectl_consolidate.catalog.aws.region import Ec2Region
from kubectl_consolidate.catalog.aws.resolver import AwsResolver
from kubectl_consolidate.catalog.model import PoolCatalog
from kubectl_consolidate.catalog.pricing_data import PricingData
from kubectl_consolidate.catalog.provider import (
    NO_CATALOG,
    NO_NODE_CLASS,
    Drift,
    Field,
    FieldType,
    Provider,
    is_node_class_hidden,
)
from kubectl_consolidate.cluster.nodes import NodeClaim, NodeClass, NodeClassRef, NodePool
from kubectl_consolidate.cluster.requirements import conflict, from_expressions, from_labels
from kubectl_consolidate.cluster.rules import Rules
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.value import replace

_TERM = {"id": FieldType.NAME, "name": FieldType.NAME, "tags": FieldType.TAGS}


class AwsProvider(Provider):
    """What both kinds of node class on AWS have in common."""

    cloud = "aws"
    takes_any_catalog_file = False
    spec_fields: ClassVar[Mapping[str, Field]] = {
        "amiFamily": FieldType.WORD,
        AMIS: [{"alias": FieldType.WORD, **_TERM}],
        GROUPS: [_TERM],
        RESERVATIONS: [_TERM],
        SUBNETS: [_TERM],
        "blockDeviceMappings": [
            {"deviceName": FieldType.WORD, "rootVolume": FieldType.FLAG, "ebs": {"volumeSize": FieldType.QUANTITY}}
        ],
        "connectionTracking": FieldType.PRESENT,
        "cpuOptions": {"nestedVirtualization": FieldType.WORD},
        "ephemeralStorage": {"size": FieldType.QUANTITY},  # on Auto Mode only
        "instanceStorePolicy": FieldType.WORD,
        "kubelet": FieldType.KUBELET,
        "networkInterfaces": [
            {"networkCardIndex": FieldType.INTEGER, "deviceIndex": FieldType.INTEGER, "interfaceType": FieldType.WORD}
        ],
        "placementGroupSelector": {"name": FieldType.NAME, "id": FieldType.NAME},
    }
    status_fields: ClassVar[Mapping[str, Field]] = {
        "amis": [{"id": FieldType.NAME, "name": FieldType.NAME, "requirements": [FieldType.REQUIREMENT]}],
        "securityGroups": [{"id": FieldType.NAME, "name": FieldType.NAME}],
        "subnets": [{"id": FieldType.NAME, "zone": FieldType.WORD, "zoneID": FieldType.WORD}],
        "capacityReservations": [
            {
                "id": FieldType.NAME,
                "instanceType": FieldType.WORD,
                "availabilityZone": FieldType.WORD,
                "reservationType": FieldType.WORD,
                "state": FieldType.WORD,
                "interruptible": FieldType.FLAG,
            }
        ],
    }

    def catalog(self, pool: NodePool, snapshot: Snapshot, pricing: PricingData, rules: Rules) -> PoolCatalog:
        region = pricing.region
        if not isinstance(region, Ec2Region):
            return NO_CATALOG
        node_class = snapshot.node_classes.get(pool.node_class)
        if node_class is None and not is_node_class_hidden(snapshot, pool):
            return NO_NODE_CLASS
        key = id(snapshot), id(rules), id(pricing)
        resolver = pricing.remembered(
            "resolver", key, lambda: AwsResolver(snapshot, pricing, region, rules), capacity=1
        )
        return resolver.resolve(pool, node_class)


class Ec2Provider(AwsProvider):
    """The open-source provider, whose node class is the EC2NodeClass."""

    node_class = EC2

    def drift(self, before: NodeClass, after: NodeClass, claim: NodeClaim) -> Drift:
        return drift_of(before, after, claim)

    def image_for(self, node_class: NodeClass, claim: NodeClaim) -> str | None:
        labels = from_labels(claim.labels)
        images = images_of(node_class.status)
        return next((name for name, wants in images if not conflict(labels, from_expressions(wants))), None)

    def status_after(self, before: NodeClass, after: NodeClass) -> Mapping[str, Any]:
        subnets = remaining_subnets(before, after)
        return before.status if subnets is None else {**before.status, "subnets": subnets}


class AutoModeProvider(AwsProvider):
    """EKS Auto Mode, whose controller AWS runs out of sight."""

    node_class = AUTO_MODE
    node_labels: ClassVar[Mapping[str, str]] = {"eks.amazonaws.com/compute-type": "auto"}
    always_spot_to_spot = True
    hides_metrics = True


def with_default_pool(snapshot: Snapshot, pricing: PricingData) -> Snapshot:
    """Add the pool that stands for a region with no cluster: it allows everything, in every zone that we know."""
    zone_ids = {}
    if pricing.metrics:
        zone_ids = {zone: "" for offerings in pricing.metrics.values() for zone, _ in offerings}
    elif isinstance(pricing.region, Ec2Region):
        zone_ids = {zone_id: zone_id for zone_id in pricing.region.zones}
    if not zone_ids:
        return snapshot
    ref = NodeClassRef(*EC2, "default")
    subnets = [{"zone": zone, "zoneID": zone_id} for zone, zone_id in zone_ids.items()]
    return replace(
        snapshot,
        pools={ref.name: NodePool(ref.name, ref, labels={}, limits={}, conditions={})},
        node_classes={ref: NodeClass(ref, {"amiFamily": "AL2023"}, {"subnets": subnets})},
    )
