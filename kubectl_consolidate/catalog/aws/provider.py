"""The AWS provider and EKS Auto Mode, which draw on the same EC2 instance types."""

from collections.abc import Mapping
from typing import ClassVar

from kubectl_consolidate.catalog.aws.node_class import ami_family
from kubectl_consolidate.catalog.aws.observed import AUTO_MODE, EC2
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
from kubectl_consolidate.cluster.nodes import NodeClass, NodePool
from kubectl_consolidate.cluster.rules import Rules
from kubectl_consolidate.cluster.snapshot import Snapshot

# In every release, EC2NodeClass.Hash covers the AMI family and each field of the spec but these. A selector drifts a
# node only if it no longer finds what the node was launched with.
_SELECTORS = {
    "amiSelectorTerms",
    "capacityReservationSelectorTerms",
    "securityGroupSelectorTerms",
    "subnetSelectorTerms",
}
_NOT_HASHED = {"amiFamily", "ipPrefixCount", *_SELECTORS}


class AwsProvider(Provider):
    """What both kinds of node class on AWS have in common."""

    takes_any_catalog_file = False
    spec_fields: ClassVar[Mapping[str, Field]] = {
        "amiFamily": FieldType.WORD,
        "amiSelectorTerms": [{"alias": FieldType.WORD}],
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
        "amis": [{"id": FieldType.NAME, "requirements": [FieldType.REQUIREMENT]}],
        "subnets": [{"zone": FieldType.WORD, "zoneID": FieldType.WORD}],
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
        return AwsResolver(snapshot, pricing, region, rules).resolve(pool, node_class)


class Ec2Provider(AwsProvider):
    node_class = EC2

    def drift(self, before: NodeClass, after: NodeClass) -> Drift:
        is_whole = bool(before.digests and after.digests)
        old, new = (before.digests, after.digests) if is_whole else (before.spec, after.spec)
        changed = {name for name in old.keys() | new.keys() if old.get(name) != new.get(name)}
        if changed - _NOT_HASHED or ami_family(before.spec) != ami_family(after.spec):
            return "certain"
        pinned = _pinned_alias(before), _pinned_alias(after)
        if all(pinned) and pinned[0] != pinned[1]:
            return "certain"
        return "possible" if changed & _SELECTORS or not is_whole else "none"


def _pinned_alias(node_class: NodeClass) -> str:
    """Returns its alias if that names one release of the images, which no other release shares."""
    aliases = (term.get("alias", "") for term in node_class.spec.get("amiSelectorTerms") or ())
    return next((alias for alias in aliases if not alias.endswith("@latest")), "")


class AutoModeProvider(AwsProvider):
    node_class = AUTO_MODE
    node_labels: ClassVar[Mapping[str, str]] = {"eks.amazonaws.com/compute-type": "auto"}
    always_spot_to_spot = True
    hides_metrics = True
