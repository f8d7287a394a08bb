"""The sequence comes true when it is carried out, and what remains is traced to its cause."""

import pytest
import yaml

from tests.support import objects as o
from tests.support import situations as s
from tests.support.kubectl import carried_out
from tests.support.random_clusters import random_cluster
from tests.support.situations import ask, said

ANY_PROTECTION = ("--max-risk", "availability")


def plan(objects, *args):
    return ask(objects, "plan", *ANY_PROTECTION, *args, "-o", "json").json()


def final_price(report):
    return report.get("afterWaiting", report)["finalPrice"]


def kinds(report):
    return [[change["kind"] for change in entry["fix"]["changes"]] for entry in report["sequence"]]


def causes(report):
    return [cause for group in report["remaining"] for cause in group["causes"]]


def blocked_twice():
    return [s.oversized(policy="WhenEmpty"), o.pdb("api")]


def two_held_apart():
    """Neither node can shrink, and neither takes the other's pods, but one larger node is cheaper than both."""
    annotated = {"metadata": {"annotations": {o.DO_NOT_DISRUPT: "true"}}}
    nodes = [o.managed_node(name, "m6i.large", patch=annotated) for name in "ab"]
    return [
        o.basics(instance_types=("m6i.large", "c6i.xlarge")),
        nodes,
        o.deployment_with_pods("api", "ab", cpu="1500m"),
        o.pdb("api", pods=2, allowed=1),
    ]


CLUSTERS = {
    "blocked twice": blocked_twice,
    "preferences": s.preferred_anti_affinity,
    "churn and a PDB": s.flapping_with_pdb,
    **{f"seed {seed}": lambda seed=seed: random_cluster(seed) for seed in (2, 5)},
}


@pytest.mark.parametrize("name", CLUSTERS)
def test_pasting_the_wide_screen_ends_within_the_last_range(name):
    objects = CLUSTERS[name]()
    report = plan(objects, "--trials", "6", "--max-risk", "outage")
    assert report["sequence"]
    medians = [report["range"]["finalPrice"]["median"], *(each["finalPrice"]["median"] for each in report["sequence"])]
    for entry, before, after in zip(report["sequence"], medians, medians[1:], strict=False):
        assert entry["fix"]["basis"] == "replayed"
        assert 0 < entry["savings"]["median"] == pytest.approx(before - after)
        assert entry["total"] == pytest.approx(medians[0] - after)
    lines = ask(objects, "plan", "--trials", "6", "--max-risk", "outage", "-o", "wide").out.splitlines()
    commands = " && ".join(line.strip() for line in lines if line.strip().startswith("kubectl "))
    assert commands == " && ".join(entry["fix"]["command"] for entry in report["sequence"])
    last = report["sequence"][-1]["finalPrice"]
    ends_at = final_price(plan(carried_out(objects, commands), "--max-steps", "99"))
    assert last["low"] - 1e-9 <= ends_at <= last["high"] + 1e-9


def test_changes_that_help_only_together_are_one_entry_and_the_safer_way_is_taken():
    assert kinds(plan(blocked_twice()))[0] == ["scale", "policy"]


def test_the_blockers_of_nodes_that_can_only_merge_are_one_entry():
    assert kinds(plan(two_held_apart()))[0] == ["node-annotation", "node-annotation"]


def test_max_risk_bounds_the_sequence_but_not_the_fixes():
    safest = plan(blocked_twice(), "--max-risk", "none")
    assert (safest["sequence"], len(safest["fixes"])) == ([], 2)
    decisions = {each["fix"]["changes"][0]["kind"]: each["fix"]["riskLevel"] for each in safest["decisions"]}
    assert decisions == {"scale": "availability", "pdb-max-unavailable": "outage"}


def test_a_change_with_no_command_is_never_in_the_sequence():
    report = plan(s.cron_job_churn())
    assert ["churn"] in [[change["kind"] for change in fix["changes"]] for fix in report["fixes"]]
    assert all("command" in entry["fix"] for entry in report["sequence"])


def test_patches_hold_one_document_for_each_object():
    out = ask(blocked_twice(), "plan", "-o", "patches", *ANY_PROTECTION).out
    documents = list(yaml.safe_load_all(out))
    assert [(each["kind"], each["metadata"]["name"]) for each in documents] == [
        ("Deployment", "api"),
        ("NodePool", "default"),
    ]
    assert documents[0]["spec"] == {"replicas": 2}
    assert documents[1]["spec"]["disruption"] == {"consolidationPolicy": "WhenEmptyOrUnderutilized"}
    assert "risk: availability" in out


def test_with_nothing_to_change_the_patches_are_only_a_comment():
    out = ask(blocked_twice(), "plan", "-o", "patches", "--max-risk", "none").out
    assert (list(yaml.safe_load_all(out)), out.splitlines()[0]) == ([], "# There is nothing to patch.")
    assert "cannot go with --max-steps" in ask(blocked_twice(), "plan", "-o", "patches", "--max-steps", "1").err


def test_a_node_is_traced_to_the_workload_and_rule_that_keep_it():
    (cause,) = causes(plan(s.preferred_anti_affinity()))
    assert cause["message"].endswith("one pod a node, by preferred anti-affinity")
    assert (cause["objects"][0].split("/")[0], len(cause["nodes"])) == ("Deployment", 3)
    assert causes(plan(s.lone_replica()))[0]["message"] == "PDB default/api: allows no eviction"


@pytest.mark.parametrize("seed", range(4))
def test_each_remaining_node_has_one_cause_and_the_repack_is_never_above_the_end(seed):
    report = plan(random_cluster(seed), "--trials", "0")
    for group in report["remaining"]:
        assert sorted(name for cause in group["causes"] for name in cause["nodes"]) == sorted(group["nodes"])
    assert sum(cause["price"] for cause in causes(report)) == pytest.approx(final_price(report))
    assert 0 < report["repack"]["price"] <= final_price(report)


def test_the_repack_ignores_blockers_but_keeps_scheduling_rules():
    assert plan(s.lone_replica())["repack"]["price"] == 0.096
    apart = plan(s.preferred_anti_affinity())
    assert apart["repack"]["price"] == final_price(apart)


def test_why_shows_what_a_cause_holds_as_a_cost_and_not_as_a_saving():
    text = said([s.lone_replica(), o.managed_node("b")], "why", "--all")
    assert "COSTS/MO NODES CAUSE OBJECT $561 1 PDBBlocks" in text
    assert "may save nothing" in text


def test_the_default_screen_leaves_out_detail_until_it_fits():
    names = [f"n{number}" for number in range(12)]
    nodes = [o.managed_node(name, "m6i.4xlarge") for name in names]
    held = [[o.deployment_with_pods(f"app-{name}", [name], cpu="1"), o.pdb(f"app-{name}")] for name in names]
    lines = ask([o.basics(instance_types=s.M6I), nodes, held], "plan", "--trials", "0").out.splitlines()
    assert len(lines) < 24
    assert max(map(len, lines)) <= 80
    assert lines[-2].startswith("Next: -o wide has the commands")


def test_a_stall_is_a_cause_in_why_and_has_its_command_in_plan():
    full = [s.claim_that_cannot_launch()]
    assert "ClusterNotSynced NodeClaim stuck-claim" in said(full, "why", "--all")
    for output in ((), ("-o", "html")):
        assert "delete nodeclaim/stuck-claim" in said(full, "plan", "--max-risk", "none", *output)


def test_nodes_that_hold_a_buffers_room_are_put_down_to_it():
    buffer = [o.pod_template("headroom", cpu="1"), o.capacity_buffer("headroom", replicas=3)]
    node = [o.managed_node("a", "m6i.2xlarge"), o.deployment_with_pods("api", "a", cpu="1")]
    pool = [o.ec2nodeclass(), o.nodepool(instance_types=s.M6I)]
    objects = [o.karpenter(gates="CapacityBuffer=true"), pool, node, buffer]
    assert causes(plan(objects))[0]["message"] == "CapacityBuffer default/headroom: keeps spare room"
    assert "Without that room, this node would be replaced by m6i.large" in said(objects, "why", "a")


@pytest.mark.parametrize(("horizon", "status"), [("7d", 3), ("60d", 0)])
def test_a_timer_that_outlasts_the_horizon_counts_for_the_exit_code(horizon, status):
    waiting = o.managed_node("a", consolidatable=False, last_pod_event=o.ago("1h"))
    objects = [o.basics(), o.nodepool(consolidate_after="720h"), waiting]
    assert ask(objects, "plan", "--exit-code", "--horizon", horizon).status == status
