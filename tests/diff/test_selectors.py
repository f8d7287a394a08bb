"""A changed selector of an EC2NodeClass drifts just the nodes whose image, groups or subnet it no longer finds."""

import json

import pytest

from tests.support import objects as o
from tests.support.cli import run

AMIS, GROUPS, SUBNETS = "amiSelectorTerms", "securityGroupSelectorTerms", "subnetSelectorTerms"
STATUS = {
    "amis": [{"id": "ami-1", "name": "golden-v1", "requirements": []}],
    "securityGroups": [{"id": "sg-1", "name": "nodes"}],
}
ONLY_CLOUD_KNOWS = None


def ids(*names):
    return [{"id": name} for name in names]


def tagged(value):
    return [{"tags": {"karpenter.sh/discovery": value}}]


def node_class(**terms):
    return o.ec2nodeclass(patch={"spec": {"amiFamily": "AL2023", AMIS: ids("ami-1"), **terms}, "status": STATUS})


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    image = {"status": {"imageID": "ami-1"}}
    nodes = o.flatten([o.managed_node(name, "m6i.large", zone=f"us-east-1{name}") for name in "ab"])
    nodes = [o.merged(each, image) if each["kind"] == "NodeClaim" else each for each in nodes]
    others = [each for each in o.flatten(o.basics()) if each["kind"] != "EC2NodeClass"]
    cluster = o.as_list(others, node_class(), nodes, o.deployment_with_pods("api", ["a", "b"]))
    path = tmp_path_factory.mktemp("selectors") / "cluster.json"
    assert run("snapshot", path, "-f", "-", stdin=json.dumps(cluster)).status == 0
    return path


@pytest.mark.parametrize(
    ("selector", "terms", "drifted"),
    [
        (AMIS, ids("ami-1"), ""),
        (AMIS, ids("ami-2"), "ab"),
        (AMIS, [{"name": "golden-v2*"}], "ab"),
        (AMIS, [{"name": "golden-*"}], ONLY_CLOUD_KNOWS),
        (GROUPS, ids("sg-1"), ""),
        (GROUPS, [*tagged("demo"), *ids("sg-2")], "ab"),
        (GROUPS, tagged("other"), "ab"),
        (GROUPS, tagged("*"), ONLY_CLOUD_KNOWS),
        (SUBNETS, ids("subnet-us-east-1a", "subnet-us-east-1b", "subnet-new"), ""),
        (SUBNETS, ids("subnet-us-east-1a"), "b"),
        (SUBNETS, tagged("other"), "ab"),
        (SUBNETS, [{"tags": {"tier": "private"}}], ONLY_CLOUD_KNOWS),
        ("capacityReservationSelectorTerms", ids("cr-1"), ""),
    ],
)
def test_a_selector_drifts_the_nodes_that_it_no_longer_finds(saved, selector, terms, drifted):
    manifest = json.dumps(node_class(**{selector: terms}))
    result = run("diff", "-f", saved, "--exit-code", "--trials=0", "-ojson", "--what-if=manifest=-", stdin=manifest)
    report = json.loads(result.out)
    assert [node for harm in report["harms"] for node in harm["nodes"]] == list(drifted or "")
    assert result.status == (3 if drifted else 1 if drifted is ONLY_CLOUD_KNOWS else 0)
    assert any("may drift" in each for each in report["warnings"]) == (drifted is ONLY_CLOUD_KNOWS)
