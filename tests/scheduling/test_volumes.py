"""Volume topology and attach limits. Node b is in zone A."""

import pytest

from tests.support import objects as o
from tests.support.objects import requirement
from tests.support.verdicts import HOSTNAME, NEW, ZONE, A, B, destination, p, spare


def terms(*requirements):
    return {
        "spec": {
            "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [each]} for each in requirements]}}
        }
    }


def disk(name="data", zone=A, **options):
    return [o.pvc(name, f"{name}-pv"), o.pv(f"{name}-pv", zone, **options)]


ON_A = terms(requirement(HOSTNAME, "In", "a"))
LOCAL = o.merged(ON_A, {"spec": {"csi": None, "local": {"path": "/mnt"}}})
IN_TREE = {"spec": {"csi": None, "awsElasticBlockStore": {"volumeID": "vol-1"}}}
EPHEMERAL = {"volumes": [{"name": "tmp", "ephemeral": {"volumeClaimTemplate": {"spec": {}}}}]}


@pytest.mark.parametrize(
    ("objects", "expected"),
    [
        pytest.param(disk(zone=A), "b", id="same zone"),
        pytest.param(disk(zone=B), NEW, id="another zone"),
        pytest.param(disk(zone="us-east-1f"), "PodsUnschedulable", id="a zone that no pool has"),
        pytest.param(
            disk(patch=terms(requirement("topology.ebs.csi.aws.com/zone", "In", B))), NEW, id="the EBS driver's key"
        ),
        pytest.param(disk(patch=ON_A), "PodsUnschedulable", id="a CSI volume on its host"),
        pytest.param(disk(patch=LOCAL), "b", id="a local volume looks movable"),
        pytest.param([o.pvc("data"), o.storage_class(zones=[B])], NEW, id="an unbound claim follows its class"),
        pytest.param([p(EPHEMERAL), disk("p-tmp", B)], NEW, id="a generic ephemeral volume"),
        pytest.param(
            [
                p(claims=["data", "logs"]),
                disk(patch=terms(requirement(ZONE, "In", A), requirement(ZONE, "In", B))),
                disk("logs", B),
            ],
            NEW,
            id="all volumes must agree",
        ),
        pytest.param([], "b", id="a missing claim constrains nothing"),
        pytest.param([o.pvc("data", "gone")], NEW, id="a missing volume rules out existing nodes"),
    ],
)
def test_volume_topology(objects, expected):
    assert destination(p(claims=["data"]), spare(), objects) == expected


NO_COUNT = {"spec": {"drivers": [{"name": "ebs.csi.aws.com", "nodeID": "b", "allocatable": {}}]}}
NO_ALLOCATABLE = {"spec": {"drivers": [{"name": "ebs.csi.aws.com", "nodeID": "b"}]}}


@pytest.mark.parametrize(
    ("objects", "expected"),
    [
        pytest.param([], NEW, id="at the limit"),
        pytest.param([o.csi_node("b", 2)], "b", id="below it"),
        pytest.param([o.csi_node("b", patch=NO_ALLOCATABLE)], "b", id="no limit"),
        pytest.param([o.csi_node("b", patch=NO_COUNT)], NEW, id="no count means 0"),
        pytest.param([p(claims=["logs"])], "b", id="a shared claim counts once"),
        pytest.param(disk(driver="efs.csi.aws.com"), "b", id="another driver"),
        pytest.param(disk(patch=IN_TREE), NEW, id="an in-tree EBS volume"),
        pytest.param([o.pvc("data"), o.storage_class(provisioner="kubernetes.io/aws-ebs")], NEW, id="an in-tree class"),
        pytest.param([p(), o.csi_node("b", 0)], NEW, id="over the limit, a node takes no pod at all"),
    ],
)
def test_attach_limits(objects, expected):
    attached = p(name="q", node="b", claims=["logs"]), disk("logs"), o.csi_node("b", 1)
    assert destination(p(claims=["data"]), disk(), spare(), attached, objects) == expected
