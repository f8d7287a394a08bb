"""The impact of the fixes that `why` simulates, and its warning of a drain that is to come."""

import pytest

from tests.advice.test_impact import api, db, job, one_at_a_time
from tests.support import objects as o
from tests.support import situations as s
from tests.support.usage import vpa


def findings(objects, *args):
    items = s.ask(objects, "why", *args, "-o", "json").json()["items"]
    return [finding for item in items for finding in item["findings"]]


def harms(fix):
    return {each["workload"]: each["effect"] for each in fix["impact"] if each["effect"] != "rolls"}


def warnings(objects, *args):
    return [finding for finding in findings(objects, *args) if finding["code"] == "MoveHarmsWorkload"]


def on_an_oversized_node(*workloads, **node):
    return [o.basics(instance_types=s.M6I), o.managed_node("a", "m6i.4xlarge", **node), workloads]


def test_a_fix_of_a_pool_answers_for_the_other_nodes_that_it_frees():
    nodes = [o.managed_node(name, "m6i.4xlarge") for name in "ab"]
    cluster = [o.basics(instance_types=s.M6I, policy="WhenEmpty"), nodes, api("aa"), one_at_a_time("api", 2), db("b")]
    fix = findings(cluster, "a")[0]["fix"]
    assert (fix["riskLevel"], harms(fix)) == ("outage", {"StatefulSet/default/db": "down"})
    assert {"workload": "Deployment/default/api", "effect": "rolls", "evictions": 2} in fix["impact"]


def test_a_fix_does_not_answer_for_a_node_that_stays_held():
    nodes = [o.managed_node(name, "m6i.4xlarge") for name in "ab"]
    workloads = api("aa"), one_at_a_time("api", 2), db("b"), o.pdb("db")
    fix = findings([o.basics(instance_types=s.M6I, policy="WhenEmpty"), nodes, workloads], "a")[0]["fix"]
    assert (fix["riskLevel"], harms(fix)) == ("availability", {})


def test_a_fix_names_the_architecture_that_its_move_changes():
    pool = o.basics(instance_types=["m6i.4xlarge", "c6g.large"])
    cluster = [pool, o.managed_node("a", "m6i.4xlarge", do_not_disrupt=True), api("aa"), one_at_a_time("api", 2)]
    assert harms(findings(cluster, "a")[0]["fix"]) == {"Deployment/default/api": "new-architecture"}


@pytest.mark.parametrize("asked", ["a", "deployment/api"])
def test_a_move_that_evicts_every_replica_is_warned_of_with_a_pdb(asked):
    cluster = on_an_oversized_node(api("aa"))
    (warning,) = warnings(cluster, asked)
    assert (warning["details"]["effect"], warning["details"]["atOnce"]) == ("down", 2)
    assert warning["fix"]["command"] == "kubectl -n default create pdb api --selector=app=api --max-unavailable=1"
    screen = s.ask(cluster, "why", asked).out
    assert warning["fix"]["command"] in screen
    assert len(screen.splitlines()) <= 24


def test_the_annotation_for_a_job_ends_the_warning():
    cluster = on_an_oversized_node(job())
    (warning,) = warnings(cluster, "a")
    command = warning["fix"]["command"]
    assert command == "kubectl -n default annotate --overwrite pod/train-1 karpenter.sh/do-not-disrupt=true"
    protected = [o.job("train"), o.pod("train-1", "a", owner=o.job("train"), do_not_disrupt=True)]
    assert warnings(on_an_oversized_node(protected), "a") == []


@pytest.mark.parametrize(
    ("node", "causes"),
    [({}, []), ({"conditions": [o.condition("Drifted")]}, ["drift"]), ({"expire_after": "24h30m"}, ["expiry"])],
)
def test_drift_and_a_near_expiry_are_warned_of_where_nothing_consolidates(node, causes):
    cluster = [o.basics(instance_types=s.M6I, policy="WhenEmpty"), o.managed_node("a", **node), api("aa")]
    assert [each["details"]["cause"] for each in warnings(cluster, "a")] == causes


def test_a_merge_is_warned_of_though_each_node_has_one_replica():
    pool = o.basics(instance_types=["m6i.2xlarge", "m6i.4xlarge"])
    nodes = [o.managed_node(name, "m6i.4xlarge") for name in "ab"]
    assert [each["details"]["atOnce"] for each in warnings([pool, nodes, api("ab")], "a")] == [2]


def test_there_is_no_warning_for_a_paced_workload_or_about_someone_elses():
    cluster = on_an_oversized_node(api("aa"), one_at_a_time("api", 2), db("a"))
    assert warnings(cluster, "deployment/api") == []
    assert [each["objects"] for each in warnings(cluster, "a")] == [["StatefulSet/default/db"]]


def test_lifting_the_pdb_of_a_lone_database_is_an_outage_though_only_a_merge_could_move_it():
    cluster = [o.basics(instance_types=["m6i.xlarge"]), o.managed_node("a"), db("a"), o.pdb("db")]
    fix = findings(cluster, "a")[0]["fix"]
    assert (fix["result"]["verdict"], fix["riskLevel"]) == ("keep", "outage")


def test_a_harm_that_only_a_merge_could_cause_is_not_told_as_certain():
    pool = o.basics(instance_types=["m6i.large", "m6i.xlarge"], policy="WhenEmpty")
    cluster = [pool, [o.managed_node(name, "m6i.large") for name in "ab"], api("a", cpu="1500m")]
    fix = findings([cluster, o.deployment_with_pods("web", "b", cpu="1500m")], "a")[0]["fix"]
    assert harms(fix)["Deployment/default/api"] == "down"
    assert "could go down" in fix["risk"]


def test_a_worker_that_keda_may_scale_to_zero_may_free_its_node_by_itself():
    owner = {"apiVersion": "keda.sh/v1alpha1", "kind": "ScaledObject", "name": "api", "uid": "1", "controller": True}
    hpa = o.hpa("api", max_replicas=1, patch={"metadata": {"ownerReferences": [owner]}})
    fix = findings(on_an_oversized_node(api("a"), o.pdb("api"), hpa), "a")[0]["fix"]
    assert (fix["kind"], "scales it to zero" in fix["risk"]) == ("pdb-max-unavailable", True)


def test_a_vpa_that_is_too_young_to_follow_is_named():
    young = vpa("api", cpu="25m", memory="250Mi", patch={"metadata": {"creationTimestamp": o.ago("3m")}})
    cluster = [o.basics(instance_types=s.M6I), o.managed_node("a"), api("a", memory="12Gi"), young]
    assert "only 3m of history" in s.said(cluster, "why", "a")


@pytest.mark.parametrize("owner", [o.job("train"), o.deployment("train")], ids=["a job", "a busy worker"])
def test_unprotecting_work_in_hand_is_an_outage_though_its_node_stays(owner):
    pod = o.pod("train-1", "a", owner=owner, cpu="3", do_not_disrupt=True)
    cluster = [o.basics(instance_types=["m6i.xlarge"], policy="WhenEmpty"), o.managed_node("a"), owner, pod]
    fixes = [fix for finding in findings(cluster, "a") for fix in (finding.get("fix"), *finding.get("otherFixes", ()))]
    (fix,) = (each for each in fixes if each and each.get("kind") == "pod-annotation")
    assert (fix["result"]["verdict"], fix["riskLevel"]) == ("keep", "outage")
    assert list(harms(fix).values()) == ["work-lost"]
