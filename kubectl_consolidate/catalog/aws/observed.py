"""What the cluster's own objects reveal about instance types, and about what the offering gauges cannot show."""

from collections.abc import Mapping
from typing import Any

from kubectl_consolidate.catalog.aws.labels import ZONE_ID
from kubectl_consolidate.catalog.aws.node_class import subnet_zones
from kubectl_consolidate.catalog.aws.sizes import POD_ENI
from kubectl_consolidate.catalog.pricing_data import OfferingMetrics
from kubectl_consolidate.cluster.labels import INSTANCE_TYPE, REGISTERED, ZONE
from kubectl_consolidate.cluster.meta import Amounts, Expression, Expressions, Labels
from kubectl_consolidate.cluster.nodes import NodeClaim, NodeClassRef
from kubectl_consolidate.cluster.requirements import conflict, from_expressions, from_labels
from kubectl_consolidate.cluster.rules import AwsRules
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.value import Value

EC2 = ("karpenter.k8s.aws", "EC2NodeClass")
AUTO_MODE = ("eks.amazonaws.com", "NodeClass")

Images = tuple[tuple[str, Expressions], ...]


class Sample(Value):
    """The provider's own model of a type, which `instanceToNodeClaim` copies into a NodeClaim at launch."""

    labels: tuple[tuple[str, str], ...]
    capacity: Amounts
    allocatable: Amounts

    @classmethod
    def of(cls, claim: NodeClaim) -> "Sample":
        return cls(
            tuple(sorted(claim.labels.items())),
            tuple(sorted(claim.capacity.items())),
            tuple(sorted(claim.allocatable.items())),
        )


def images_of(status: Mapping[str, Any]) -> Images:
    return tuple(
        (
            str(image["id"]),
            tuple(
                Expression(str(each["key"]), str(each["operator"]), tuple(map(str, each.get("values") or ())))
                for each in image.get("requirements") or ()
            ),
        )
        for image in status.get("amis") or ()
    )


class Observations:
    """The zones, NodeClaims and memory sizes that a cluster shows."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._nodes = snapshot.nodes
        self._claims = snapshot.claims
        self._memory: dict[tuple[Images, frozenset[NodeClassRef]], Amounts] = {}
        self.zones: dict[str, str] = {}  # name to ID
        for labels in (each.labels for group in (snapshot.claims, snapshot.nodes) for each in group):
            if (zone := labels.get(ZONE)) and not self.zones.get(zone):
                self.zones[zone] = labels.get(ZONE_ID, "")
        # A planned node was sized from the catalog, so it has nothing to teach it.
        self._launched = [claim for claim in snapshot.claims if not claim.planned]
        self.newest: dict[NodeClassRef, dict[str, NodeClaim]] = {}  # of each instance type
        pod_enis = {}
        for claim in sorted(self._launched, key=lambda claim: claim.created_at):
            if (name := claim.labels.get(INSTANCE_TYPE)) and claim.capacity and claim.allocatable:
                self.newest.setdefault(claim.node_class, {})[name] = claim
                if claim.node_class.provider == EC2:
                    pod_enis[name] = claim.capacity.get(POD_ENI, 0)
        self.pod_enis: Amounts = tuple(sorted(pod_enis.items()))

    def memory(self, images: Images, sharers: frozenset[NodeClassRef]) -> Amounts:
        """Return the least memory seen on a node of each type that runs its current image.

        `sharers` are the node classes with this list of images. `UpdateInstanceTypeCapacityFromNode` pools what it
        learns from them.
        """
        if (images, sharers) not in self._memory:
            self._memory[images, sharers] = self._discover(images, sharers)
        return self._memory[images, sharers]

    def _discover(self, images: Images, sharers: frozenset[NodeClassRef]) -> Amounts:
        launched = {each.provider_id: each.image_id for each in self._launched if each.node_class in sharers}
        smallest: dict[str, int] = {}
        for node in self._nodes:
            name, memory = node.labels.get(INSTANCE_TYPE), node.capacity.get("memory")
            if not (name and memory and node.provider_id in launched and node.labels.get(REGISTERED) == "true"):
                continue
            if memory < smallest.get(name, memory + 1) and launched[node.provider_id] == _image(images, node.labels):
                smallest[name] = memory
        return tuple(sorted(smallest.items()))


def _image(images: Images, labels: Labels) -> str | None:
    """Return the first image that suits the labels. Images require only well-known keys, which a node may lack."""
    offered = from_labels(labels)
    for image, expressions in images:
        wanted = from_expressions(expressions)
        if conflict(offered, wanted, may_be_undefined=wanted) is None:
            return image
    return None


def pool_that_stops_gauges(snapshot: Snapshot, rules: AwsRules) -> str:
    """Return a NodePool whose instance types cannot be listed, if that ends every update of the gauges."""
    if rules.failing_pool_stops_gauges:
        for pool in snapshot.pools.values():
            node_class = snapshot.node_classes.get(pool.node_class)
            if pool.node_class.provider == EC2 and node_class and not node_class.status.get("subnets"):
                return pool.name
    return ""


def overwritten_zones(snapshot: Snapshot, metrics: OfferingMetrics | None, rules: AwsRules) -> frozenset[str]:
    """Return the zones in which nothing is marked available because another node class has no subnet there."""
    if not (metrics and rules.gauges_show_last_node_class):
        return frozenset()
    classes = [set(subnet_zones(each.status)) for ref, each in snapshot.node_classes.items() if ref.provider == EC2]
    classes = [zones for zones in classes if zones]
    not_shared = set.union(*classes) - set.intersection(*classes) if classes else set()
    return frozenset(zone for zone in not_shared if not _has_anything_available(metrics, zone))


def _has_anything_available(metrics: OfferingMetrics, zone: str) -> bool:
    return any(quotes.get((zone, "on-demand"), (0.0, False))[1] for quotes in metrics.values())
