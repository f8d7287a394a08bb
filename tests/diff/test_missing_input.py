"""`diff` claims nothing from what it did not see."""

import json

import pytest
import yaml

from tests.support import objects as o
from tests.support.cli import run
from tests.support.gate import outcome
from tests.support.verdicts import of_provider

CLOSED = o.pdb("api", max_unavailable=0)


def shop(*more):
    nodes = [o.managed_node(name, "m6i.large") for name in "ab"]
    return o.flatten(o.basics(), nodes, o.deployment_with_pods("api", ["a", "b"], cpu="1200m"), *more)


def without(kind, objects):
    return [each for each in objects if each["kind"] != kind]


@pytest.fixture
def saved(tmp_path):
    def saved(name, objects, *, denied=None, now=o.NOW):
        dump = json.dumps(o.as_list(without(denied, objects)))
        snapshot = run("snapshot", "-", "-f", "-", "--now", now, stdin=dump).json()
        unreadable = {denied: f"list {denied}"} if denied else {}
        (tmp_path / name).write_text(json.dumps({**snapshot, "unreadable": unreadable}))
        return tmp_path / name

    return saved


@pytest.fixture
def gate(tmp_path):
    def gate(cluster, manifest):
        (tmp_path / "change.yaml").write_text(yaml.safe_dump(manifest))
        return run("diff", "--exit-code", "--trials=2", "-f", cluster, f"--what-if=manifest={tmp_path / 'change.yaml'}")

    return gate


@pytest.mark.parametrize("kind", ["Pod", "NodeClaim", "Node"])
def test_a_partial_dump_does_not_pass_the_gate(saved, gate, kind):
    result = gate(saved("now", without(kind, shop())), o.deployment("other"))
    assert result.status == 1
    assert f"Not all {kind} objects were read" in result.out
    assert "settled" not in result.out


@pytest.mark.parametrize("live", [CLOSED, o.ec2nodeclass(), o.deployment("api", replicas=2, cpu="1200m")])
def test_an_object_of_an_unread_kind_is_no_harm_and_no_pass(saved, gate, live):
    result = gate(saved("now", shop(CLOSED), denied=live["kind"]), live)
    assert result.status == 1
    assert f"Not all {live['kind']} objects were read" in result.out


def test_a_node_class_is_not_new_because_the_dump_has_none(saved, gate):
    result = gate(saved("now", without("EC2NodeClass", shop())), o.ec2nodeclass())
    assert result.status == 1
    assert "Not all EC2NodeClass objects were read" in result.out


def test_a_pdb_that_cannot_be_read_has_neither_come_nor_gone(saved):
    whole, blind = saved("whole", shop(CLOSED)), saved("blind", shop(CLOSED), denied="PodDisruptionBudget")
    for pair, lacking in (((whole, blind), "newer"), ((blind, whole), "older")):
        result = run("diff", *pair)
        assert (result.status, result.out) == (1, "")
        assert f"not all PodDisruptionBudget objects of the {lacking} were read" in result.err
    assert "Not checked" in run("diff", blind, blind).out


def test_a_manifest_is_no_old_cluster(saved, tmp_path):
    (tmp_path / "pdb.yaml").write_text(yaml.safe_dump(CLOSED))
    result = run("diff", tmp_path / "pdb.yaml", saved("now", shop()))
    assert result.status == 1
    assert "--what-if manifest=PATH" in result.err


def test_snapshots_in_the_wrong_order_draw_a_warning(saved):
    earlier, later = saved("earlier", shop(), now=o.ago("1m")), saved("later", shop())
    assert "OLD was taken after NEW" in run("diff", later, earlier).err
    assert "OLD was taken after NEW" not in run("diff", earlier, later).err


def test_a_snapshot_does_not_drop_the_scheduler_silently():
    result = run("snapshot", "-", "-f", "-", "--scheduler=most-allocated", stdin=json.dumps(o.as_list(shop())))
    assert result.status == 2
    assert "give it on replay" in result.err


def uncatalogued(policy):
    patch, claim = of_provider("karpenter.example.com", "OtherNodeClass")
    pool = o.nodepool(patch=patch, policy=policy)
    node_class = o.resource("karpenter.example.com/v1", "OtherNodeClass", "default", spec={})
    return pool, [o.karpenter(), pool, node_class, o.managed_node("a", **claim), o.deployment_with_pods("api", ["a"])]


@pytest.mark.parametrize(
    ("change", "flags", "codes"),
    [
        (uncatalogued("WhenEmptyOrUnderutilized")[0], (), ["ChangeNotSimulated"]),
        (o.cronjob("report", cpu="900"), (), ["ChangeNotSimulated"]),
        (o.deployment("small"), ("--max-cost=0",), ["CostNotChecked"]),
        (o.deployment("small"), (), []),
    ],
)
def test_without_a_catalog_only_what_needs_none_passes(diff, change, flags, codes):
    result = diff(uncatalogued("WhenEmpty")[1], change, *flags, "-ojson")
    assert outcome(result) == (1 if codes else 0, *codes)
