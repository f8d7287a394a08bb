"""The questions that operators ask, each with the answer that they read."""

import json

import pytest

from tests.support import objects as o
from tests.support import situations as s
from tests.support.cli import run
from tests.support.situations import ask, case, said


def why(objects, *args):
    return said(objects, "why", "a", *args)


def test_a_cron_job_that_keeps_the_timer_from_running_out():
    text = why(s.cron_job_churn())
    assert "resets came from CronJob default/report (*/15 * * * *)" in text
    assert "timer will never run out" in text
    assert "the longest gap is 14m45s." in text
    assert "fix: set consolidateAfter: 9m on NodePool default" in text
    assert "for another" not in text


def test_a_preference_that_keeps_nodes_apart():
    text = why(s.preferred_anti_affinity())
    assert "No other node takes default/api-5d9f-0. 2 nodes: preferred anti-affinity with app=api." in text
    assert "drop the preferred podAntiAffinity of Deployment default/api" in text
    assert "Simulated: deleted" in text
    text = said(s.preferred_anti_affinity(), "why", "a", "-o", "wide")
    assert "PREFERENCE_POLICY=Ignore. Simulated: the same. It frees 3 nodes, each taken alone." in text
    plan = said(s.preferred_anti_affinity(), "plan", "--by-namespace")
    assert "$280/month, 2 evictions: ignore preferences with PREFERENCE_POLICY=Ignore" in plan
    assert "It frees a and b." in plan


def test_cannot_remove_without_creating_2_candidates():
    text = why(s.heavier_pool_of_small_types())
    assert "The second is opened by default/api-5d9f-0, which cannot share the first with default/api-5d9f-1" in text
    assert "NodePool small (weight 50) comes first, so default is not tried." in text
    assert "fix: set weight: 51 on NodePool default" in text


def test_one_idle_spot_node():
    text = why(s.idle_spot_node())
    assert "It has 6 of the 15 cheaper spot types needed" in text
    assert "fix: in NodePool default, widen karpenter.k8s.aws/instance-family to allow c6a, c6i and r6i." in text


def test_two_nodes_that_would_fit_one_yet_never_merge():
    assert "`plan` shows whether it can merge with others." in why(s.spoiled_merge())
    text = said(s.spoiled_merge(), "plan")
    assert "a and b could merge into one c6i.4xlarge, saving $64/month." in text
    assert "store (r6i.8xlarge), at place 1, spoils each merge that it tries." in text
    assert "kubectl annotate node/store karpenter.sh/do-not-disrupt=true" in said(
        s.spoiled_merge(), "plan", "--by-namespace"
    )


def test_less_consolidates_after_upgrading_to_1_14():
    objects = s.destination_in_its_timer()
    text = why(objects)
    assert "KEPT: destinations are in their timer." in text
    assert "b (kept closed by CronJob default/report). With them open, this node would be deleted" in text
    assert "$140 1 DestinationsInTimer NodePool default" in said(objects, "why", "--all")
    assert "DELETE" in why(objects, "--karpenter-version", "1.13.0")


def test_an_empty_node_kept_for_days():
    text = why(s.never_initialized())
    assert "Never initialized, after 3d" in text
    assert "It waits for taint node.cilium.io/agent-not-ready=true:NoExecute to be removed." in text


def test_a_crash_looping_pod_under_a_pdb():
    text = why(s.crash_looping_pod())
    assert "Unready pod default/api-5d9f-0 (CrashLoopBackOff) holds it at 0." in text
    assert "fix: set unhealthyPodEvictionPolicy: AlwaysAllow on PDB default/api" in text


def test_a_10_percent_budget_and_one_not_ready_node():
    assert 'nodes: "10%" allows 1 of 2 nodes, and that is used up by sick (NotReady).' in why(s.not_ready_node())


def test_a_scheduled_budget_says_when_it_opens():
    assert "It next opens in 5h, at Tue 17:00 UTC." in why(s.office_hours_budget())
    assert said(s.office_hours_budget(), "plan").startswith("Nothing moves now. From Tue 17:00 UTC, Karpenter saves")
    plan = said(s.office_hours_budget(), "plan", "--horizon", "1h")
    assert plan.startswith("Karpenter starts nothing now")
    assert "1 node waits for a budget's schedule, which next opens at Tue 17:00 UTC, past the horizon." in plan


def test_budgets_that_name_only_some_reasons():
    text = why(s.budgets_for_some_reasons())
    assert "Underutilized is unlimited in NodePool default for 16h a day" in text
    assert "No budget covers it from Tue 17:00 to Wed 09:00 UTC" in text


def test_tainted_as_disrupted_for_hours():
    text = why(s.stuck_drain())
    assert "Stuck draining for 5h" in text
    assert "The drain is held by default/api-5d9f-0 (PDB default/api). There is no deadline" in text
    assert "terminationGracePeriod forces the rest out in 1h." in why(s.stuck_drain(terminationGracePeriod="6h"))
    decision = ask(s.stuck_drain(), "plan", "-o", "json").json()["decisions"][0]
    assert [(each["kind"], each["object"]) for each in decision["fix"]["changes"]] == [
        ("scale", "Deployment/default/api")
    ]


@pytest.mark.parametrize("args", [("why", "a"), ("why", "--all"), ("plan",)])
def test_a_node_claim_that_cannot_launch_stalls_everything(args):
    text = said(s.claim_that_cannot_launch(), *args)
    assert "Nothing consolidates anywhere until a NodeClaim launches" in text
    assert "NodeClaim stuck-claim has no instance after 4m. Karpenter says: not authorized to run instances." in text


@pytest.mark.parametrize("args", [("why", "a"), ("why", "--all")])
def test_a_draining_pod_that_fits_nowhere_stalls_everything(args):
    text = said(s.draining_pod_that_fits_nowhere(), *args)
    assert "Draining pod default/legacy-5d9f-0 fits nowhere" in text
    assert "stalls consolidation of every node in the cluster" in text
    assert "needs disk in [tape]" in text


def test_why_was_it_consolidated():
    when = "GONE. Removed 10m ago, at Tue 11:50 UTC"
    assert f"{when}, by consolidation. The method was single-node. It was replaced by b (m6i.large)." in why(
        s.replaced_node()
    )
    assert f"{when}, for drift, not consolidation. It was replaced by b" in why(s.replaced_node("Drifted"))
    assert f"{when}, because it was empty. from files" in why(s.replaced_node("Empty"))


def test_a_node_that_went_without_a_disruption_event_is_not_blamed_on_consolidation():
    removed = o.event("Node/a", "RemovingNode", at=o.ago("9m"))
    assert "it probably expired or was deleted by hand" in why([o.basics(), removed])
    interrupted = o.event("Node/a", "SpotInterrupted", at=o.ago("11m"))
    assert "by an interruption" in why([o.basics(), removed, interrupted])


def test_eligible_for_days_and_still_here():
    text = why(s.eligible_for_days())
    assert "Consolidatable for 3d, yet still here" in text
    assert "It is number 1 of 1 in Karpenter's queue. In the way: 1 failed launch." in text


def test_a_node_that_goes_anyway_says_so_first():
    for name in ("drifted", "expiring"):
        assert ask(s.SITUATIONS[name](), "why", "a").out.splitlines()[1].startswith("GOES ANYWAY")


def test_a_pod_that_just_misses_a_smaller_type():
    (item,) = ask(s.too_tight(), "why", "ip", "-o", "json").json()["items"]
    closest = item["nearMisses"][0]
    assert (closest["instanceType"], closest["shortBy"]) == ("r6g.4xlarge", {"memory": 1_993_011_328})
    text = said(s.too_tight(), "why", "ip")
    assert "KEPT: nothing cheaper fits. Closest: r6g.4xlarge, which would save $589/month." in text
    assert "memory 120,154Mi 118,253Mi short by 1,901Mi" in text
    assert "131,072Mi nominal − 64 (Graviton) − 9,826 (7.5% VM overhead) − 2,829 (kube-reserved) − 100" in text
    assert "StatefulSet staging/thanos-store from 119808Mi to 116608Mi" in text
    assert "set VM_MEMORY_OVERHEAD_PERCENT to 0.0584" in text


def test_a_node_with_one_cause_fits_the_screen_with_both_of_its_near_misses():
    dump = json.dumps(o.as_list(s.too_tight()))
    screen = run("why", "ip", "-f", "-", "--now", o.NOW, stdin=dump).out
    assert "explains each cause" not in screen
    assert len(screen.splitlines()) <= 24


def test_the_near_miss_is_the_same_without_karpenters_prices():
    dump = json.dumps(o.as_list(s.too_tight()))
    report = run("why", "--all", "-f", "-", "--now", o.NOW, "-o", "json", stdin=dump).json()
    (item,) = report["items"]
    assert report["priceSource"]["estimate"]
    assert (item["reason"], item["nearMisses"][0]["instanceType"]) == ("NoCheaperReplacement", "r6g.4xlarge")


def test_a_half_empty_node_is_kept_for_pods_that_are_still_draining():
    text = said(case("story-draining"), "why", "ip-10-0-219-1")
    assert "KEPT: draining pods need the room." in text
    assert "50 pods still draining from ip-10-0-34-0.ec2.internal ReservedForDrainingPods" in text
    assert "REPLACE with c6g.4xlarge, saving $397/month." in said(case("story-drained"), "why", "ip-10-0-219-1")


def test_a_flapping_mark_and_a_pdb_are_both_explained_on_one_screen():
    screen = ask(s.flapping_with_pdb(), "why", "a").out
    text = " ".join(screen.split())
    assert "BLOCKED by 2 things. Without them: replaced by m6i.large, saving $491/month." in text
    assert "PDB default/api allows no eviction" in text
    assert "it holds pod default/api-5d9f-0" in text
    assert "resets came from CronJob default/report" in text
    assert "the loop in Karpenter's log" in text
    assert "Karpenter last said (3m ago): Pdb prevents pod evictions. We agree." in text
    assert len(screen.splitlines()) <= 24


def test_a_disagreement_with_karpenter_is_pointed_out():
    event = o.event("Node/a", "Unconsolidatable", "Can't replace with a cheaper node", at=o.ago("2m"))
    assert "Karpenter said otherwise 2m ago" in why([s.oversized(), event])


def test_widening_a_pool_never_advises_a_burstable_type_or_another_architecture():
    text = why(s.oversized(instance_types=["m6i.4xlarge"]), "-o", "wide")
    assert "widen node.kubernetes.io/instance-type to allow c6a.large." in text
