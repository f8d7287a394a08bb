"""The AWS provider and EKS Auto Mode, which draw on the same EC2 instance types."""

from collections.abc import Mapping
from typing import Any, ClassVar

from kubectl_consolidate.catalog.aws import selectors
from kubectl_consolidate.catalog.aws.node_class import ami_family
from kubectl_consolidate.catalog.aws.observed import AUTO_MODE, EC2, images_of
from kubectl_consolidate.catalog.aws.resolver import AwsResolver
from kubectl_consolidate.catalog.aws.specs import Ec2Region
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

# In every release, EC2NodeClass.Hash covers the AMI family and each field of the spec but these. A selector drifts a
# node only if it no longer finds what the node was launched with.
_SELECTORS = (selectors.AMIS, selectors.GROUPS, selectors.RESERVATIONS, selectors.SUBNETS)
_NOT_HASHED = {"amiFamily", "ipPrefixCount", *_SELECTORS}
_TERM = {"id": FieldType.NAME, "name": FieldType.NAME, "tags": FieldType.TAGS}


class AwsProvider(Provider):
    """What both kinds of node class on AWS have in common."""

    cloud = "aws"
    takes_any_catalog_file = False
    spec_fields: ClassVar[Mapping[str, Field]] = {
        "amiFamily": FieldType.WORD,
        selectors.AMIS: [{"alias": FieldType.WORD, **_TERM}],
        selectors.GROUPS: [_TERM],
        selectors.RESERVATIONS: [_TERM],
        selectors.SUBNETS: [_TERM],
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
        region = pricing.region(Ec2Region)
        if region is None:
            return NO_CATALOG
        node_class = snapshot.node_classes.get(pool.node_class)
        if node_class is None and not is_node_class_hidden(snapshot, pool):
            return NO_NODE_CLASS
        return AwsResolver.of(snapshot, pricing, region, rules).resolve(pool, node_class)


class Ec2Provider(AwsProvider):
    node_class = EC2

    def drift(self, before: NodeClass, after: NodeClass, claim: NodeClaim) -> Drift:
        is_whole = bool(before.digests and after.digests)
        old, new = (before.digests, after.digests) if is_whole else (before.spec, after.spec)
        changed = {name for name in old.keys() | new.keys() if old.get(name) != new.get(name)}
        if changed - _NOT_HASHED or ami_family(before.spec) != ami_family(after.spec):
            return Drift("NodeClassDrift")
        found = {why: finds for name, why, finds in selectors.still_found(before, after, claim) if name in changed}
        reason = next((why for why, finds in found.items() if finds is False), "")
        return Drift(reason, is_possible=not reason and (None in found.values() or not is_whole))

    def image_for(self, node_class: NodeClass, claim: NodeClaim) -> str | None:
        labels = from_labels(claim.labels)
        images = images_of(node_class.status)
        return next((name for name, wants in images if not conflict(labels, from_expressions(wants))), None)

    def status_after(self, before: NodeClass, after: NodeClass) -> Mapping[str, Any]:
        subnets = selectors.remaining_subnets(before, after)
        return before.status if subnets is None else {**before.status, "subnets": subnets}


class AutoModeProvider(AwsProvider):
    node_class = AUTO_MODE
    node_labels: ClassVar[Mapping[str, str]] = {"eks.amazonaws.com/compute-type": "auto"}
    always_spot_to_spot = True
    hides_metrics = True


def with_default_pool(snapshot: Snapshot, pricing: PricingData) -> Snapshot:
    """Add the pool that stands for a region with no cluster: it allows everything, in every zone that we know."""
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
