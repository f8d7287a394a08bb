"""`plan` as its user reads it."""

import pytest
import yaml

from tests.support import objects as o
from tests.support import situations as s
from tests.support.situations import ask, case, said
from tests.support.verdicts import of_provider


def plan(objects, *args):
    return ask(objects, "plan", *args, "-o", "json").json()


def three_to_merge():
    nodes = [o.managed_node(name, "m6i.2xlarge") for name in "abc"]
    return [o.basics(instance_types=s.M6I), nodes, o.deployment_with_pods("api", "abc", cpu="1")]


def two_pools():
    batch = {"pool": "batch", "taints": [o.taint("batch")]}
    return [s.oversized(), o.nodepool("batch", taints=batch["taints"]), o.managed_node("idle", **batch)]


@pytest.mark.parametrize(
    ("objects", "command"),
    [
        (two_pools(), ("empty", "delete", ["idle"], None)),
        (s.oversized(), ("single-node", "replace", ["a"], "m6i.large")),
        (three_to_merge(), ("multi-node", "replace", ["a", "b", "c"], "m6i.xlarge")),
        (s.SITUATIONS["drifted"](), ("drift", "replace", ["a"], "m6i.large")),
    ],
)
def test_the_first_step_is_karpenters_next_command(objects, command):
    step = plan(objects)["steps"][0]
    launched = step["replacement"]["instanceTypes"][0] if "replacement" in step else None
    assert (step["method"], step["decision"], step["nodes"], launched) == command


def test_the_screen_gives_totals_steps_what_remains_and_its_assumptions():
    text = said(three_to_merge(), "plan")
    assert "Karpenter saves $701/month (83%). 3 → 1 node, $841 → $140/month, 3 pod evictions." in text
    assert "1 multi-node 3 nodes m6i.xlarge 3 $701" in text
    assert "1 $140 Full: no cheaper allowed type fits" in text
    assert "Deployment default/api goes down, by consolidation" in text
    assumed = "Assumes that workloads stay as they are for 7d, and that kube-scheduler favours the emptiest"
    assert assumed in said(three_to_merge(), "plan", "-o", "wide")


def test_steps_that_wait_for_a_timer_are_kept_apart_from_those_that_start_now():
    waiting = s.oversized(consolidate_after="10m", node={"consolidatable": False, "last_pod_event": o.ago("1m")})
    report = plan(waiting)
    assert (report["steps"], report["finalPrice"]) == ([], report["price"])
    assert (report["afterWaiting"]["steps"][0]["nodes"], report["afterWaiting"]["finalPrice"]) == (["a"], 0.096)
    assert said(waiting, "plan").startswith("Nothing moves now. From Tue 12:09 UTC, Karpenter saves $491/month")


def test_nodepool_selects_what_is_shown_of_the_whole_clusters_plan():
    report = plan(two_pools(), "--nodepool", "default")
    assert [(step["step"], step["nodes"]) for step in report["steps"]] == [(2, ["a"])]
    assert (report["price"], report["cluster"]["price"]) == (0.768, 0.96)


def test_max_steps_stops_early():
    report = plan(two_pools(), "--max-steps", "1")
    assert (len(report["steps"]), report["finished"], "fixes" in report) == (1, False, False)


def test_formats_list_the_steps():
    def output(*args):
        return ask(two_pools(), "plan", *args).out

    assert output("-o", "name") == "node/idle\nnode/a\n"
    assert output("-o", "name", "--sort-by", ".nodes[0]") == "node/a\nnode/idle\n"
    assert [row.split()[2] for row in output("--no-headers", "--sort-by", ".nodes[0]").splitlines()] == ["a", "idle"]
    assert output("-o", "jsonpath={.steps[*].method}") == "empty single-node"
    assert output("-o", "custom-columns=HOW:.decision", "--no-headers").split() == ["delete", "replace"]
    assert yaml.safe_load(output("-o", "yaml")) == plan(two_pools())


def test_a_discount_lowers_the_totals():
    report = plan(s.oversized(), "--discount", "50")
    assert (report["price"], report["finalPrice"], report["steps"][0]["savings"]) == (0.384, 0.048, 0.336)


def test_two_changes_that_free_a_node_only_together_are_shown_as_a_pair():
    fixes = plan([s.oversized(policy="WhenEmpty"), o.pdb("api")])["fixes"]
    pairs = [([change["kind"] for change in fix["changes"]], fix["savings"]) for fix in fixes]
    assert pairs == [(["scale", "policy"], 0.672), (["pdb-max-unavailable", "policy"], 0.672)]


def test_fixes_can_be_grouped_by_namespace():
    text = said(s.cron_job_churn(), "plan", "--by-namespace")
    assert "For namespace default • $491/month, 1 eviction: run CronJob default/report elsewhere" in text
    assert "For the cluster's operators • $491/month, 1 eviction: NodePool default: set consolidateAfter: 9m" in text


def test_a_saving_of_50_percent_passes_a_minimum_of_49_but_not_of_51():
    drained = case("story-drained")
    assert [len(plan(drained, "--min-price-improvement", each)["steps"]) for each in ("49", "51")] == [1, 0]
    assert "avoids 50 evictions and gives up $397/month" in said(drained, "plan", "--min-price-improvement", "51")
    result = ask(drained, "why", "ip", "--min-price-improvement", "staging=51")
    assert "The saving of 50% does not beat the minimum of 51%" in result.out
    assert "No Karpenter release has" in result.err


def test_a_minimum_spares_deletions_and_other_pools():
    steps = plan(two_pools(), "--min-price-improvement", "100")["steps"]
    assert [step["decision"] for step in steps] == ["delete"]
    assert len(plan(two_pools(), "--min-price-improvement", "batch=100")["steps"]) == 2


def test_a_node_claims_own_minimum_is_honoured():
    objects = s.oversized(node={"claim_patch": {"spec": {"minimumPriceImprovementPercent": 90}}})
    assert plan(objects)["remaining"][0]["code"] == "PriceImprovementTooSmall"


def test_nodes_launched_while_the_plan_waits_are_counted_with_the_steps_that_wait():
    waiting = s.oversized(consolidate_after="10m", node={"consolidatable": False, "last_pod_event": o.ago("1m")})
    report = plan([waiting, o.pod("large", cpu="15850m")])
    later = report["afterWaiting"]
    saved, added = sum(step["savings"] for step in later["steps"]), sum(each["price"] for each in later["provisioned"])
    assert "provisioned" not in report
    assert report["price"] - saved + added == pytest.approx(later["finalPrice"])


def test_the_shortcuts_of_a_large_cluster_are_stated_only_when_taken(monkeypatch):
    objects = s.lone_replica()
    assert len(plan(objects)["assumptions"]) == 6
    monkeypatch.setattr("kubectl_consolidate.playback.plan.LARGE_CLUSTER", 0)
    for text in (" ".join(plan(objects)["assumptions"]), said(objects, "plan", "-o", "html")):
        assert "is not tried again until nothing else moves" in text


def without_prices():
    azure_pool, azure = of_provider("karpenter.azure.com", "AKSNodeClass")
    nodes = [o.managed_node(name, labels={s.TYPE: "Standard_E8s_v5"}, **azure) for name in "ab"]
    return [o.karpenter(), o.nodepool(patch=azure_pool), nodes, o.deployment_with_pods("api", "ab")]


@pytest.mark.parametrize(
    "words", [["plan"], ["plan", "-o", "html"], ["plan", "--what-if", "policy=WhenEmpty"], ["why", "--all"]]
)
def test_an_unknown_cost_is_never_shown_as_zero(words):
    text = said(without_prices(), *words)
    assert "unknown" in text
    assert "$0" not in text


def test_no_fix_edits_a_node_that_only_the_plan_has_launched():
    protected = {"spec": {"template": {"metadata": {"annotations": {o.DO_NOT_DISRUPT: "true"}}}}}
    report = plan(s.oversized(patch=protected))
    assert (report["remaining"][0]["code"], report["remaining"][0]["nodes"]) == ("NodeDoNotDisrupt", ["new-node-1"])
    assert report["fixSearch"]["candidates"] == 0


def test_a_step_that_follows_an_undecided_move_is_said_to_be_uncertain():
    objects = without_prices()
    for report in (plan(objects), plan(objects, "--max-steps", "1")):
        assert (report["steps"][0]["decision"], report["uncertain"]["fromStep"]) == ("delete", 1)
        assert report["uncertain"]["codes"] == ["PriceUnknown"]
    assert "or go another way from its step 1 on" in said(objects, "plan")
    assert "uncertain" not in plan(three_to_merge())
