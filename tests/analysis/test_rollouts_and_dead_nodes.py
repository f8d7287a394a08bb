"""When a drift's rollout ends, and why a dead node is still here."""

import pytest

from kubectl_consolidate.cluster.times import parse_time
from tests.support import objects as o
from tests.support import verdicts as v

HOUR = 3600


def drifted(name, reason="AMIDrift", since="1h", **options):
    return o.managed_node(name, conditions=[o.condition("Drifted", since=o.ago(since), reason=reason)], **options)


def busy(*names, **options):
    return [[drifted(name, **options), o.deployment_with_pods(f"on-{name}", [name], cpu="3")] for name in names]


def rollout(*objects):
    return v.ask(["plan"], v.cluster(*objects), flags=["--trials", "0"]).get("drift")


def seconds_until(document):
    return parse_time(document["doneAt"]) - o.NOW_SECONDS


def test_a_plan_without_drift_has_no_rollout():
    assert rollout(o.managed_node("a")) is None


def test_a_rollout_takes_as_many_turns_as_its_budget_makes_it():
    slow, fast = (rollout(o.nodepool(budgets=[{"nodes": nodes}]), busy("a", "b", "c")) for nodes in ("1", "3"))
    assert (slow["nodes"], slow["held"]) == (3, 0)
    assert seconds_until(slow) == 3 * seconds_until(fast) > 0


def test_a_rollout_waits_for_a_freeze_to_end():
    freeze = {"nodes": "0", "schedule": "0 11 * * *", "duration": "6h"}
    assert 5 * HOUR < seconds_until(rollout(o.nodepool(budgets=[freeze]), busy("a"))) < 6 * HOUR


def test_a_grace_period_that_overrides_a_pdb_is_waited_out():
    node = busy("a", claim_patch={"spec": {"terminationGracePeriod": "4h"}})
    assert 4 * HOUR < seconds_until(rollout(node, o.pdb("on-a", max_unavailable=0))) < 5 * HOUR


def test_a_held_rollout_has_no_end_and_names_what_holds_it():
    found = rollout(busy("a", "b", expire_after="9000h"), o.pdb("on-a", max_unavailable=0))
    (hold,) = found["heldBy"]
    assert (found["nodes"], found["held"], "doneAt" in found) == (2, 1, False)
    assert (hold["code"], hold["object"], hold["nodes"]) == ("PDBBlocks", "PodDisruptionBudget/default/on-a", ["a"])
    assert parse_time(hold["expiresAt"]) == parse_time(o.LONG_AGO) + 9000 * HOUR


@pytest.mark.parametrize("nodes", ["0", "some"])
def test_a_drain_under_way_needs_no_budget(nodes):
    found = rollout(o.nodepool(budgets=[{"nodes": nodes}]), busy("a", deleted=o.ago("1m")))
    assert (found["held"], seconds_until(found) < HOUR) == (0, True)


def test_a_pod_that_fits_nowhere_holds_the_rollout():
    stranded = o.deployment_with_pods("api", ["a"], node_selector={"old": "yes"})
    (hold,) = rollout(drifted("a", labels={"old": "yes"}), stranded)["heldBy"]
    assert (hold["code"], bool(hold["fix"]["summary"])) == ("PodsUnschedulable", True)


@pytest.mark.parametrize(("limit", "held_by"), [("2", ["StaticPoolAtLimit"]), ("3", [])])
def test_a_static_pool_needs_room_under_its_limit(limit, held_by):
    pool = o.nodepool(patch={"spec": {"replicas": 2, "limits": {"nodes": limit}}})
    found = v.finding(v.why(o.karpenter("1.12.0"), pool, busy("a", "b")), "Drifted")
    assert found["details"]["heldBy"] == held_by
    assert ('"nodes":"3"' in found.get("fix", {}).get("command", "")) == bool(held_by)


def test_the_requirement_that_drifted_is_named():
    pool = o.nodepool(requirements=[o.requirement("team", "In", "shop")])
    (cause,) = v.finding(v.why(pool, drifted("a", "RequirementsDrifted")), "Drifted")["details"]["causes"]
    assert (cause["field"], cause["key"], "has" in cause) == ("requirements", "team", False)


@pytest.mark.parametrize(("older_drifted", "loops"), [("1h", True), ("9m", False)])
def test_a_new_node_that_is_drifted_is_a_loop_unless_the_change_came_as_it_started(older_drifted, loops):
    conditions = [o.condition(name, since=o.ago("9m")) for name in ("Drifted", "Initialized")]
    new = o.managed_node("new", conditions=conditions, claim_patch={"metadata": {"creationTimestamp": o.ago("10m")}})
    found = rollout(busy("a", since=older_drifted), new, o.deployment_with_pods("api", ["new"], cpu="3"))
    assert ("loopingNodePools" in found, "doneAt" in found) == (loops, not loops)


def dead(name="a", since="4h", annotations=None):
    ready = o.condition("Ready", "Unknown", since=o.ago(since))
    return o.managed_node(name, patch={"status": {"conditions": [ready]}, "metadata": {"annotations": annotations}})


def controller(version, repairs=True):
    return o.karpenter(version, env={"FEATURE_GATES": f"NodeRepair={str(repairs).lower()}"})


CLOSED = o.nodepool(budgets=[{"nodes": "0"}])


@pytest.mark.parametrize(
    ("objects", "repair", "is_deleted"),
    [
        ([dead(), controller("1.11.1", repairs=False)], "off", True),
        ([dead(since="2m"), controller("1.11.1", repairs=False)], "off", False),
        ([dead(since="20m"), controller("1.11.1"), CLOSED], "due", True),
        ([dead(since="20m"), controller("1.15.1"), CLOSED], "no-budget", True),
        ([dead(since="20m"), controller("1.16.0"), CLOSED], "due", True),
        ([dead(), controller("1.11.1")], "overdue", True),
        ([dead(annotations={"karpenter.sh/do-not-repair": "true"}), controller("1.15.1")], "exempt", True),
        ([dead(), dead("b"), controller("1.11.1")], "too-many-unhealthy", False),
        ([o.unmanaged_node("a", ready=False)], "unmanaged", False),
    ],
)
def test_a_node_that_is_not_ready_says_what_repair_does(objects, repair, is_deleted):
    found = v.finding(v.why(*objects), "NodeUnhealthy")
    assert found["details"]["repair"] == repair
    assert (found.get("fix", {}).get("command") == "kubectl delete nodeclaim/a-claim") == is_deleted


@pytest.mark.parametrize(("since", "is_told"), [("4h", True), ("2m", False)])
def test_a_dead_node_that_stays_says_that_its_instance_is_why(since, is_told):
    found = v.finding(v.why(dead(since=since), CLOSED), "NodeUnhealthy")
    assert ("instance should still exist" in found["message"]) == is_told


def test_waiting_is_not_the_fix_for_a_job_on_a_dead_node():
    item = v.why(dead(), o.job("batch"), o.pod("batch-1", "a", owner="Job/batch", do_not_disrupt=True))
    assert v.finding(item, "NodeUnhealthy")["details"]["holders"] == ["Pod/default/batch-1"]
    assert "wait" not in [each.get("fix", {}).get("kind") for each in item["findings"]]


def test_a_pdb_names_the_dead_node_that_uses_it_up():
    down = o.pod("api-1", "b", labels={"app": "api"}, patch={"status": {"conditions": [o.condition("Ready", "False")]}})
    item = v.why(o.managed_node("a"), dead("b"), o.pod("api-0", "a", labels={"app": "api"}), down, o.pdb("api", pods=2))
    assert v.finding(item, "PDBBlocks")["details"]["unhealthyPods"][0]["notReadyNode"] == "b"


@pytest.mark.parametrize(("names", "command"), [("b", "kubectl delete nodeclaim/b-claim"), ("bc", None)])
def test_a_budget_that_dead_nodes_use_up_is_not_raised(names, command):
    item = v.why(o.nodepool(budgets=[{"nodes": "1"}]), o.managed_node("a"), [dead(name) for name in names])
    assert v.finding(item, "BudgetExhausted")["fix"].get("command") == command


def test_a_pod_that_is_terminating_on_a_dead_node_does_not_hold_its_deletion():
    ending = o.pod("db-0", "a", labels={"app": "db"}, owner="StatefulSet/db", ready=False, deleted=o.ago("3h"))
    kept = o.nodepool(instance_types=["m6i.xlarge"], budgets=[{"nodes": "1"}])
    objects = v.cluster(kept, dead(), ending, o.pdb("db"), o.managed_node("b"), o.pod("api", "b"))
    (decision,) = v.ask(["plan"], objects, flags=["--trials", "0"])["decisions"]
    assert (decision["fix"]["changes"][0]["kind"], decision["savings"]["median"]) == ("claim-delete", 0.2)
