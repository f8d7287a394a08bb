"""A plan as it happens: where pods land, what it waits for, and what expires."""

import pytest

from tests.support import objects as o
from tests.support import situations as s
from tests.support.situations import ask, said


def plan(objects, *args):
    return ask(objects, "plan", *args, "-o", "json").json()


def steps(objects, *args):
    report = plan(objects, "--trials", "0", *args)
    return report.get("afterWaiting", report)["steps"]


def held(name, instance_type="m6i.xlarge"):
    return o.managed_node(name, instance_type, do_not_disrupt=True)


def one_to_move():
    nodes = [o.managed_node("a"), held("busy"), held("idle")]
    pods = [
        o.deployment_with_pods("api", ["a"], cpu="500m"),
        o.deployment_with_pods("db", ["busy"], cpu="1", memory="4Gi"),
    ]
    return [o.basics(instance_types=s.M6I), nodes, pods]


@pytest.mark.parametrize(
    ("flags", "node"),
    [([], "idle"), (["--scheduler", "most-allocated"], "busy"), (["--what-if", "scheduler=most-allocated"], "busy")],
)
def test_a_pod_goes_where_kube_scheduler_sends_it(flags, node):
    assert [each["node"] for each in steps(one_to_move(), *flags)[0]["placements"]] == [node]


def test_the_scheduler_what_if_leaves_the_baseline_as_the_flag_has_it():
    report = plan(one_to_move(), "--scheduler", "most-allocated", "--what-if", "scheduler=least-allocated")
    assert (report["scheduler"], report["baseline"]["scheduler"]) == ("least-allocated", "most-allocated")
    assert report["whatIfEffect"]["saves"] is False


def test_a_bind_restarts_the_timer_of_its_node():
    nodes = [o.managed_node("a", "m6i.4xlarge"), o.managed_node("b", "m6i.4xlarge")]
    pool = o.basics(instance_types=s.M6I, consolidate_after="1h", budgets=[{"nodes": "1"}])
    first, second = steps([pool, nodes, o.deployment_with_pods("api", "ab")])
    assert (first["decision"], "notBefore" in first) == ("delete", False)
    assert (second["decision"], second["notBefore"][:16]) == ("replace", "2026-09-15T13:00")


def test_the_next_command_is_decided_while_the_last_still_uses_the_budget():
    nodes = [o.managed_node("empty"), *(o.managed_node(name) for name in "abc"), held("room", "m6i.4xlarge")]
    objects = [o.basics(instance_types=s.M6I, budgets=[{"nodes": "3"}]), nodes, o.deployment_with_pods("api", "abc")]
    assert [len(step["nodes"]) for step in steps(objects)] == [1, 2, 1]


def protected_for(duration):
    pod = o.pod("api", "a", do_not_disrupt=duration, created=o.ago("1h"), scheduled=o.ago("1h"))
    return [o.basics(instance_types=s.M6I), o.managed_node("a", "m6i.4xlarge"), pod]


def test_a_wait_within_the_horizon_says_until_when():
    assert [step["notBefore"] for step in steps(protected_for("49h"))] == ["2026-09-17T12:00:00Z"]
    assert "Thu 12:00 UTC" in said(protected_for("49h"), "plan")


@pytest.mark.parametrize(
    ("objects", "code", "kind"),
    [
        (protected_for("2400h"), "PodDoNotDisrupt", "pod-annotation"),
        (
            s.oversized(consolidate_after="2400h", node={"consolidatable": False, "last_pod_event": o.ago("1m")}),
            "ConsolidateAfter",
            "timer",
        ),
    ],
)
def test_a_wait_beyond_the_horizon_is_a_blocker_with_a_fix(objects, code, kind):
    report = plan(objects)
    assert ("afterWaiting" in report, report["remaining"][0]["code"]) == (False, code)
    assert report["fixes"][0]["changes"][0]["kind"] == kind
    assert report["fixes"][0]["savings"] == 0.672
    assert len(steps(objects, "--horizon", "101d")) == 1


def test_a_wait_beyond_the_horizon_needs_action():
    assert [ask(protected_for(each), "plan", "--exit-code").status for each in ("49h", "2400h")] == [0, 3]


@pytest.mark.parametrize(
    "flags", [["--horizon", "soon"], ["--horizon", "-1h"], ["--horizon", "366d"], ["--trials", "-1"]]
)
def test_a_wrong_flag_is_one_clear_error(flags):
    result = ask(s.oversized(), "plan", *flags)
    assert (result.status, result.out, flags[0] in result.err) == (2, "", True)


def test_a_pdb_that_waits_for_a_pod_to_start_recovers():
    starting = o.pod("api-new", "b", labels={"app": "api"}, ready=False, created=o.ago("10s"))
    objects = [s.oversized(), held("b", "m6i.large"), starting, o.pdb("api", pods=2, max_unavailable=1)]
    assert (plan(objects)["steps"], [step["nodes"] for step in steps(objects)]) == ([], [["a"]])


def expiring(**api):
    return s.oversized(policy="WhenEmpty", node={"expire_after": "48h", **api.pop("node", {})}, api=api)


def test_a_node_expires_and_its_pods_buy_another():
    report = plan(expiring())
    (step,) = report["afterWaiting"]["steps"]
    assert (report["steps"], step["method"], step["notBefore"]) == ([], "expiry", "2026-09-16T12:00:00Z")
    assert (step["provisioned"][0]["instanceTypes"][0], step["savings"]) == ("m6i.large", 0.672)
    assert steps(expiring(), "--horizon", "23h") == []


def test_a_protected_pod_holds_an_expired_node_until_its_grace_period_ends():
    (stuck,) = steps([expiring(), o.pdb("api")])
    assert (stuck["heldBy"], stuck["savings"]) == (["default/api-5d9f-0"], 0)
    with_grace = expiring(node={"claim_patch": {"spec": {"terminationGracePeriod": "2h"}}})
    (forced,) = steps([with_grace, o.pdb("api")])
    assert (forced["notBefore"], forced["savings"]) == ("2026-09-16T14:00:00Z", 0.672)


def test_an_expiry_that_strands_pods_is_said_to_be_no_saving():
    objects = s.oversized(ready=False, policy="WhenEmpty", node={"expire_after": "48h"})
    screen = said(objects, "plan")
    assert "Karpenter saves nothing. But 1 node expires with nowhere for 1 pod to go" in screen
    assert "NodePool default is not Ready. That outage takes $561/month off the bill" in screen


def test_a_node_launched_for_a_buffer_is_not_then_deleted_as_empty():
    buffer = [o.pod_template("room", cpu="3"), o.capacity_buffer("room")]
    nodes = [o.managed_node("a", "m6i.4xlarge"), held("b", "m6i.large"), o.deployment_with_pods("api", ["a"])]
    pool = o.nodepool(instance_types=s.M6I)
    report = plan(
        [
            o.karpenter(gates="CapacityBuffer=true"),
            o.ec2nodeclass(),
            pool,
            nodes,
            buffer,
        ],
        "--scheduler",
        "most-allocated",
    )
    assert [step["method"] for step in report["steps"]] == ["single-node"]
    assert "HasBufferPods" in [group["code"] for group in report["remaining"]]
