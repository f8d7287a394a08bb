"""Which fix comes first, what it is said to save, and what it is said to risk."""

import json
from pathlib import Path

import pytest

from kubectl_consolidate.advice.wording import FixWriter, InOrder
from kubectl_consolidate.edits.requirements import AllowValues
from kubectl_consolidate.sources.prices import parse_scrape
from kubectl_consolidate.text.units import monthly
from tests.support import churn
from tests.support import objects as o
from tests.support import situations as s
from tests.support.kubectl import carried_out
from tests.support.promises import promises_in
from tests.support.situations import ask, few_prices, said
from tools import build_demo

README = Path(__file__).parents[2] / "README.md"


def fixes_for(objects, position=0):
    (item,) = ask(objects, "why", "a", "-o", "json").json()["items"]
    finding = item["findings"][position]
    return [finding["fix"], *finding.get("otherFixes", ())]


def kinds_and_risks(fixes):
    return [(fix["kind"], fix["riskLevel"]) for fix in fixes]


def commands_on_screen(objects, *args):
    lines = map(str.strip, ask(objects, *args).out.splitlines())
    return [line for line in lines if line.startswith("kubectl ")]


def lone_replica_on_an_xlarge(**api):
    return [
        o.basics(instance_types=s.M6I),
        o.managed_node("a", "m6i.xlarge"),
        o.deployment_with_pods("api", "a", **api),
        o.pdb("api"),
    ]


def test_a_second_replica_comes_before_an_outage_when_it_works():
    fixes = fixes_for(s.lone_replica())
    assert kinds_and_risks(fixes) == [("scale", "availability"), ("pdb-max-unavailable", "outage")]
    assert [fix["result"]["savings"] for fix in fixes] == [0.672, 0.672]
    assert fixes[1]["impact"] == [{"workload": "Deployment/default/api", "effect": "down", "evictions": 1}]


def test_a_second_replica_that_needs_the_room_is_not_offered_as_a_saving():
    cluster = lone_replica_on_an_xlarge(cpu="1200m")
    loosen, scale = fixes_for(cluster)
    assert (loosen["kind"], loosen["result"]["savings"]) == ("pdb-max-unavailable", 0.096)
    assert scale["result"] == {"verdict": "keep", "reason": "NoCheaperReplacement"}
    assert "not: set replicas: 2 on Deployment default/api. Simulated: kept" in said(cluster, "why", "a")
    assert not any("scale" in command for command in commands_on_screen(cluster, "why", "a"))


def test_the_node_that_a_second_replica_takes_is_paid_for():
    cluster = lone_replica_on_an_xlarge(spec=s.apart("api", preferred=False))
    _, scale = fixes_for(cluster)
    assert (scale["result"]["savings"], scale["result"]["extraNodes"]) == (0, ["m6i.large"])
    assert "it saves nothing, since it takes an extra m6i.large" in said(cluster, "why", "a")
    assert "scale" not in {change["kind"] for change in changes_in_plan(cluster)}


def changes_in_plan(objects):
    return [change for fix in ask(objects, "plan", "-o", "json").json()["fixes"] for change in fix["changes"]]


def test_plan_offers_what_why_offers_with_the_safer_of_equal_savings_first():
    assert kinds_and_risks(changes_in_plan(s.lone_replica())) == kinds_and_risks(fixes_for(s.lone_replica()))


def test_loosening_the_pdb_of_a_replicated_service_is_no_outage():
    cluster = [s.oversized()[:2], o.deployment_with_pods("api", "aaa"), o.pdb("api", pods=3, max_unavailable=0)]
    assert kinds_and_risks(fixes_for(cluster)) == [("pdb-max-unavailable", "availability")]


def test_a_running_job_is_waited_for():
    job = o.job("train")
    cluster = [s.oversized(), job, o.pod("train-x", "a", owner=job, do_not_disrupt=True)]
    assert kinds_and_risks(fixes_for(cluster)) == [("wait", "none"), ("pod-annotation", "outage")]
    text = said(cluster, "why", "a")
    assert "fix: wait for the job to finish or: remove annotation" in text
    assert fixes_for(cluster)[1]["impact"][0] == {
        "workload": "Job/default/train",
        "effect": "work-lost",
        "evictions": 1,
    }


def test_lifting_a_freeze_is_worth_only_the_wait_and_keeps_drift_out():
    wait, lift = fixes_for(s.office_hours_budget())
    assert kinds_and_risks([wait, lift]) == [("wait", "none"), ("budgets", "outage")]
    assert wait["until"] == lift["result"]["savesUntil"] == "2026-09-15T17:00:00Z"
    assert "it saves only the wait of 5h, worth $3.36 in all" in said(s.office_hours_budget(), "why", "a")
    (pool,) = (each for each in carried_out(s.office_hours_budget(), lift["command"]) if each["kind"] == "NodePool")
    scheduled = [(each["nodes"], each["reasons"]) for each in pool["spec"]["disruption"]["budgets"][1:]]
    assert scheduled == [("1", ["Empty", "Underutilized"]), ("0", ["Drifted"])]
    assert "budgets" not in [change["kind"] for change in changes_in_plan(s.office_hours_budget())]


def test_a_lone_crash_looping_pod_is_named_and_only_always_allow_frees_it():
    *rest, (parents, _, crashing), _ = s.crash_looping_pod()
    lone = o.merged(parents[0], {"spec": {"replicas": 1}})
    cluster = [rest, lone, parents[1:], crashing, o.pdb("api", patch={"status": {"currentHealthy": 0}})]
    (fix,) = fixes_for(cluster)
    assert (fix["kind"], fix["result"]["savings"]) == ("pdb-always-allow", 0.192)
    assert "(CrashLoopBackOff) is in a crash loop" in said(cluster, "why", "a")


@pytest.mark.parametrize("names", ["a", "ab"])
def test_no_command_is_for_a_pdb_that_an_earlier_one_deleted(names):
    cluster = [
        o.basics(instance_types=s.M6I),
        [o.managed_node(name, "m6i.4xlarge") for name in "ab"],
        o.deployment_with_pods("api", "ab"),
        o.pdb("api", pods=2, allowed=1),
        o.pdb("old", {"app": "api"}, pods=2, max_unavailable=0),
    ]
    assert commands_on_screen(cluster, "why", *names) == ["kubectl -n default delete pdb/old"]
    assert "the fix above clears this too" in said(cluster, "why", *names)


def test_a_command_that_writes_a_whole_list_keeps_what_an_earlier_one_added():
    cluster = s.oversized(instance_types=["m6i.4xlarge"])
    edits = [AllowValues("default", s.TYPE, (name,)) for name in ("m6i.large", "c6a.large", "m6i.large")]
    commands = [wording.command for wording in InOrder(FixWriter(o.snapshot(cluster))).paste_all(edits)]
    assert len(commands) == 2
    assert '["m6i.4xlarge", "m6i.large", "c6a.large"]' in json.dumps(carried_out(cluster, " && ".join(commands)))


@pytest.mark.parametrize(
    ("strategy", "level"), [(None, "availability"), ({"type": "Recreate"}, "outage")], ids=["rolling", "Recreate"]
)
def test_the_risk_of_a_rollout_follows_its_strategy(strategy, level):
    annotation = {"annotations": {o.DO_NOT_DISRUPT: "true"}}
    patch = {"spec": {"template": {"metadata": annotation}, "strategy": strategy}}
    deployment, replicaset, *pods = o.deployment_with_pods("api", "aa", patch=patch)
    cluster = [s.oversized()[:2], deployment, replicaset, [o.merged(pod, {"metadata": annotation}) for pod in pods]]
    paces_the_drain = o.pdb("api", allowed=1, pods=2, max_unavailable=1)
    assert kinds_and_risks(fixes_for([cluster, paces_the_drain])) == [("pod-annotation", level)]


def test_the_readmes_fix_saves_what_it_says():
    example = README.read_text(encoding="utf-8").partition("$ kubectl consolidate why ip-10-0-1-7\n")[2]
    example = example.partition("```")[0].replace(" --context=made-up", "")
    promises = promises_in(build_demo.cluster()["items"], ask, parse_scrape(few_prices()))
    (promise,) = (each for each in promises if each.commands in example)
    assert promise.holds
    assert f"saving {monthly(promise.saved)}" in example


def test_the_timer_that_replaces_never_is_one_that_the_churn_lets_run_out():
    runs = [churn.vanished_run("report", started) for started in (180, 120, 60)]
    cron_job = [o.cronjob("report", "* * * * *"), runs, churn.an_hour_of_events()]
    never = s.oversized(consolidate_after="Never", node={"consolidatable": False, "last_pod_event": churn.at(45)})
    assert "consolidateAfter: 5m" in fixes_for(never)[0]["summary"]
    assert "consolidateAfter: 0s" in fixes_for([never, cron_job])[0]["summary"]


def test_a_command_that_fails_the_second_time_is_shown_once():
    commands = commands_on_screen(s.preferred_anti_affinity(), "why", "a", "b", "-o", "wide")
    assert sum('"op":"remove"' in command for command in commands) == 1
    assert carried_out(s.preferred_anti_affinity(), " && ".join(commands))


def test_a_second_replica_is_not_offered_for_a_pod_that_holds_a_volume():
    volumes = {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}
    assert [fix["kind"] for fix in fixes_for(s.lone_replica(spec=volumes))] == ["pdb-max-unavailable"]


def test_deleting_the_pdb_that_guards_a_lone_replica_is_an_outage():
    cluster = [lone_replica_on_an_xlarge(), o.pdb("new", {"app": "api"}, allowed=1, max_unavailable=1)]
    (fix,) = fixes_for(cluster)
    assert (fix["object"], fix["riskLevel"]) == ("PodDisruptionBudget/default/api", "outage")
    assert "Deployment default/api goes down" in fix["risk"]


def test_deleting_a_pdb_is_no_outage_while_the_other_still_guards_the_replica():
    cluster = [lone_replica_on_an_xlarge(), o.pdb("new", {"app": "api"})]
    assert kinds_and_risks(fixes_for(cluster)) == [("pdb-delete", "availability")]


@pytest.mark.parametrize(
    ("workload", "level", "effect"),
    [
        ([o.job("train"), o.pod("train-1", "a", owner=o.job("train"))], "outage", "work-lost"),
        (o.deployment_with_pods("api", "a"), "outage", "down"),
        (o.deployment_with_pods("api", "aa"), "outage", "down"),
        ([o.deployment_with_pods("api", "aa"), o.pdb("api", allowed=1, pods=2)], "availability", "rolls"),
    ],
)
def test_a_nodes_annotation_has_the_risk_of_what_runs_there(workload, level, effect):
    (fix,) = fixes_for([o.basics(instance_types=s.M6I), o.managed_node("a", do_not_disrupt=True), workload])
    assert (fix["riskLevel"], fix["impact"][0]["effect"]) == (level, effect)


def test_a_pod_elsewhere_is_to_be_repaired_and_the_last_healthy_one_stays():
    api = o.deployment_with_pods("api", "ab")
    api[-1]["status"]["conditions"][-1]["status"] = "False"
    pdb = o.pdb("api", pods=2, max_unavailable=1, patch={"status": {"currentHealthy": 1, "desiredHealthy": 1}})
    cluster = [o.basics(instance_types=s.M6I), o.managed_node("a"), o.managed_node("b"), api, pdb]
    (repair,) = fixes_for(cluster)
    assert "command" not in repair
    assert "fix: repair pod default/api-5d9f-1;" in said(cluster, "why", "a")


def on_one_node(*objects, **pool):
    return [o.basics(instance_types=s.M6I, **pool), o.managed_node("a"), *objects]


@pytest.mark.parametrize(("age", "first"), [("2h", "wait"), ("200h", "pod-annotation")])
def test_a_workflows_pod_is_waited_for_unless_it_is_very_old(age, first):
    workflow = o.resource("argoproj.io/v1alpha1", "Workflow", "etl", "default")
    step = o.pod("step", "a", owner=workflow, do_not_disrupt=True, created=o.ago(age), spec={"restartPolicy": "Never"})
    fixes = fixes_for(on_one_node(step))
    assert (fixes[0]["kind"], fixes[-1]["riskLevel"]) == (first, "outage")


def test_a_job_under_a_pdb_is_waited_for():
    job = o.job("train")
    cluster = on_one_node(job, o.pod("train-1", "a", owner=job, labels={"app": "train"}), o.pdb("train"))
    assert kinds_and_risks(fixes_for(cluster)) == [("wait", "none"), ("pdb-min-available", "outage")]
    assert ask(cluster, "plan", "-o", "json").json()["fixes"] == []


def test_a_job_that_cannot_start_is_not_waited_for():
    job = o.job("train")
    status = {"containerStatuses": [{"name": "app", "state": {"waiting": {"reason": "ImagePullBackOff"}}}]}
    pod = o.pod("train-1", "a", owner=job, do_not_disrupt=True, phase="Pending", patch={"status": status})
    assert "cannot start its pod, so waiting will not help" in said(on_one_node(job, pod), "why", "a")


@pytest.mark.parametrize(("share", "first"), [("50%", "scale"), ("80%", "pdb-max-unavailable")])
def test_a_second_replica_is_offered_if_a_percentage_leaves_it_spare(share, first):
    cluster = [o.basics(instance_types=s.M6I), o.managed_node("a", "m6i.2xlarge"), o.deployment_with_pods("api", "a")]
    assert fixes_for([cluster, o.pdb("api", min_available=share)])[0]["kind"] == first


def test_a_freeze_stays_when_a_broken_node_uses_up_the_other_budget():
    budgets = [{"nodes": "1"}, {"nodes": "0", "schedule": "0 9 * * *", "duration": "8h"}]
    (fix,) = fixes_for(on_one_node(o.managed_node("c", ready=False), budgets=budgets))
    assert (fix["riskLevel"], fix["patch"]["spec"]["disruption"]["budgets"]) == (
        "none",
        [{"nodes": "2"}, budgets[1]],
    )
