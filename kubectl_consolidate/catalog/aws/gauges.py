"""What the controller's offering gauges cannot show."""

from kubectl_consolidate.catalog.aws.node_class import subnet_zones
from kubectl_consolidate.catalog.aws.observed import EC2
from kubectl_consolidate.catalog.pricing_data import OfferingMetrics
from kubectl_consolidate.cluster.rules import AwsRules
from kubectl_consolidate.cluster.snapshot import Snapshot


def pool_that_stops_gauges(snapshot: Snapshot, rules: AwsRules) -> str:
    """Returns a NodePool whose instance types cannot be listed, if that ends every update of the gauges."""
    if rules.failing_pool_stops_gauges:
        for pool in snapshot.pools.values():
            node_class = snapshot.node_classes.get(pool.node_class)
            if pool.node_class.provider == EC2 and node_class and not node_class.status.get("subnets"):
                return pool.name
    return ""


def overwritten_zones(snapshot: Snapshot, metrics: OfferingMetrics | None, rules: AwsRules) -> frozenset[str]:
    """Returns the zones in which nothing is marked available because another node class has no subnet there."""
    if not (metrics and rules.gauges_show_last_node_class):
        return frozenset()
    classes = [set(subnet_zones(each.status)) for ref, each in snapshot.node_classes.items() if ref.provider == EC2]
    classes = [zones for zones in classes if zones]
    not_shared = set.union(*classes) - set.intersection(*classes) if classes else set()
    return frozenset(zone for zone in not_shared if not _has_anything_available(metrics, zone))


def _has_anything_available(metrics: OfferingMetrics, zone: str) -> bool:
    return any(quotes.get((zone, "on-demand"), (0.0, False))[1] for quotes in metrics.values())
