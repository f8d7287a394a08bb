"""Node classes that differ only in their sizing share all that does not depend on it."""

from kubectl_consolidate.scheduling.instance_types import index_of
from tests.support import objects as o
from tests.support.catalogs import catalogs_of, pricing_of


def test_node_classes_share_prices_and_labels_but_keep_their_own_sizes():
    teams = {"small": 20, "large": 200}
    classes = [o.ec2nodeclass(name, patch={"spec": {"kubelet": {"maxPods": pods}}}) for name, pods in teams.items()]
    cluster = o.snapshot(o.karpenter(), classes, [o.nodepool(name, node_class=name) for name in teams])
    catalogs = catalogs_of(cluster, pricing_of(cluster))
    small, large = (index_of(catalogs[name]) for name in teams)
    assert small.labels is large.labels
    assert small.prices_in(1) is large.prices_in(1)
    assert (small.capacity("pods").at_least(21), large.capacity("pods").below(200)) == (0, 0)
