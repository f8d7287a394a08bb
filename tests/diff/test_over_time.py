"""`diff OLD NEW`: where the cost went, and what became of the blockers and the fixes."""

import json

import pytest

from tests.support import objects as o
from tests.support import situations as s
from tests.support.cli import run
from tests.support.quotas import quota

LARGE, XLARGE = 0.096, 0.192


@pytest.fixture
def diff(tmp_path):
    def diff(old, new, *args):
        for name, objects in (("old", old), ("new", new)):
            (tmp_path / name).write_text(json.dumps(o.as_list(objects)))
        return run("diff", tmp_path / "old", tmp_path / "new", "--exit-code", "--trials=2", *args)

    return diff


def cluster(nodes, *more, size="m6i.large"):
    pods = o.deployment_with_pods("api", list(nodes), cpu="1200m")
    return [o.basics(), [o.managed_node(name, size) for name in nodes], pods, *more]


def half_price():
    overlay = o.node_overlay("half", o.requirement(s.FAMILY, "In", "m6i"), priceAdjustment="-50%")
    return cluster("cd", overlay)


@pytest.mark.parametrize(
    ("new", "split"),
    [
        (cluster("cde"), (LARGE, 0, 0)),
        (cluster("cd", size="m6i.xlarge"), (0, 0, 2 * (XLARGE - LARGE))),
        (half_price(), (0, -LARGE, 0)),
    ],
)
def test_the_change_in_cost_is_split_by_its_cause(diff, new, split):
    change = diff(cluster("ab"), new, "--feature-gates=NodeOverlay=true", "-o", "json").json()["costChange"]
    assert (change["workloads"], change["prices"], change["packing"]) == pytest.approx(split)


def test_blockers_are_matched_by_object_and_not_by_node(diff):
    closed = o.pdb("api", max_unavailable=0, pods=2)
    assert diff(cluster("ab", closed), cluster("cd", closed)).status == 0
    came = diff(cluster("ab"), cluster("cd", closed), "-o", "json")
    assert (came.status, came.json()["harms"][0]["nodes"]) == (3, ["c", "d"])
    went = diff(cluster("ab", closed), cluster("cd"), "-o", "json").json()
    assert ("PDBBlocks", ["a", "b"]) in [(gain["code"], gain["nodes"]) for gain in went["gains"]]


@pytest.mark.parametrize(
    ("pdb", "status"),
    [
        (o.pdb("api", max_unavailable=0, pods=2), "open"),
        (o.pdb("api", max_unavailable=1, pods=2, allowed=1), "made"),
        (o.pdb("api", max_unavailable="50%", pods=2, allowed=1), "otherwise"),
        ([], "gone"),
    ],
)
def test_an_old_fix_is_followed_up(diff, pdb, status):
    old = cluster("ab", o.pdb("api", max_unavailable=0, pods=2), size="m6i.2xlarge")
    fixes = diff(old, cluster("cd", pdb), "-o", "json").json()["oldFixes"]
    (fix,) = (each for each in fixes if [change["kind"] for change in each["changes"]] == ["pdb-max-unavailable"])
    assert (fix["status"], fix["savings"] > 0.5) == (status, True)


def test_a_fix_made_in_place_of_another_is_told_once(diff):
    loosened = cluster("a", o.pdb("api", max_unavailable=1, allowed=1), size="m6i.2xlarge")
    fixes = diff(cluster("a", o.pdb("api"), size="m6i.2xlarge"), loosened, "-o", "json").json()["oldFixes"]
    assert [fix["status"] for fix in fixes if fix["status"] != "open"] == ["made"]


@pytest.mark.parametrize("form", ["wide", "markdown"])
def test_the_screens_lead_with_the_cost(diff, form):
    old = cluster("ab", o.pdb("api", max_unavailable=0, pods=2), size="m6i.2xlarge")
    out = diff(old, cluster("cd", o.pdb("api", max_unavailable=1, pods=2, allowed=1)), "-o", form).out
    assert "cost went from" in out and "packing" in out and "1 was made" in out


@pytest.mark.parametrize(
    "args", [(), ("a", "b", "-f", "c"), ("-", "-"), ("a", "--allow=Drift"), ("a", "--max-cost=nan")]
)
def test_a_wrong_command_line_is_a_usage_error(args):
    assert run("diff", *args).status == 2


@pytest.mark.slow
def test_a_replica_that_needed_more_quota_is_made_however_far_the_quota_was_raised(diff):
    nodes = [o.managed_node("a", "m6i.4xlarge")]
    old = [o.basics(), nodes, o.deployment_with_pods("api", ["a"]), o.pdb("api"), quota({"pods": "1"}, {"pods": "1"})]
    new = [o.basics(), nodes, o.deployment_with_pods("api", ["a", "a"]), o.pdb("api", allowed=1, pods=2)]
    fixes = diff(old, new, "-ojson").json()["oldFixes"]
    assert {fix["status"] for fix in fixes if fix["changes"][0]["kind"] == "quota"} == {"made"}
