"""A wait that should have ended is not called a wait, and a plan does not count on it."""

import pytest

from tests.support import objects as o
from tests.support import situations as s
from tests.support import verdicts as v

REFUSAL = "0/3 nodes are available: 3 node(s) had volume node affinity conflict."
FAILED = o.event("Node/a", "FailedDraining", "Failed to drain node", patch={"type": "Warning"})


def pending(age, message=""):
    condition = o.condition("PodScheduled", "False", reason="Unschedulable", message=message)
    return o.pod("store", created=o.ago(age), patch={"status": {"conditions": [condition]}})


def nomination(pod, age):
    return o.event(
        f"Pod/default/{pod}", "Nominated", "Pod should schedule on: node/a", at=o.ago("5s"), first=o.ago(age)
    )


def leaving(age, *conditions, **options):
    return o.managed_node("a", deleted=o.ago(age), conditions=conditions, **options)


def awaiting_volumes(age, **options):
    waiting = o.condition("VolumesDetached", "Unknown", reason="AwaitingVolumeDetachment", since=o.ago(age))
    return leaving(age, waiting, **options)


def deleting(*objects):
    return v.finding(v.why(*objects), "Deleting")


def planned_away(*objects):
    plan = v.ask(["plan"], v.cluster(*objects))
    return {node for step in plan.get("afterWaiting", plan)["steps"] for node in step["nodes"]}


@pytest.mark.parametrize(
    "pod",
    [
        pending("14m", REFUSAL),
        [pending("14m"), o.event("Pod/default/store", "FailedScheduling", REFUSAL, component="default-scheduler")],
    ],
    ids=["condition", "event"],
)
def test_a_nomination_for_a_pod_that_kube_scheduler_refuses(pod):
    objects = [o.managed_node("a", "m6i.4xlarge"), pod, nomination("store", "14m")]
    found = v.finding(v.why(objects), "Nominated")
    assert found["clears"] == "never"
    assert "has been pending for 14m" in found["message"]
    assert "volume node affinity conflict" in found["message"]
    assert planned_away(objects) == set()


def test_a_fresh_nomination_is_a_true_wait():
    objects = [o.managed_node("a"), pending("2h"), nomination("store", "5s")]
    assert v.finding(v.why(objects), "Nominated")["clears"] == "by-waiting"


def test_a_nomination_that_depends_on_a_stuck_drain_is_stuck():
    held = [o.managed_node("d", deleted=o.ago("5h")), o.pod("api", "d", labels={"app": "api"}), o.pdb("api")]
    found = v.finding(v.why(o.managed_node("a"), held, nomination("api", "5h")), "Nominated")
    assert (found["clears"], found["details"]["stuckOn"]) == ("never", "d")


def test_a_node_five_seconds_into_its_drain():
    initialized = o.condition("Initialized", since=o.ago("6s"))
    objects = [
        leaving("5s", o.condition("DisruptionReason", reason="Underutilized", since=o.ago("20s"))),
        [o.pod(name, "a", deleted=o.ago("-25s")) for name in ("db", "web")],
        o.event("Pod/default/web", "Nominated", "Pod should schedule on: node/a", at=o.ago("100s")),
        o.event("Node/a", "DisruptionTerminating", "Disrupting Node: Underutilized", at=o.ago("5s")),
        o.managed_node("new", conditions=[initialized], claim_patch={"metadata": {"creationTimestamp": o.ago("19s")}}),
        o.event("NodeClaim/new-claim", "DisruptionLaunching", "Launching NodeClaim: Underutilized", at=o.ago("19s")),
    ]
    item = v.why(objects)
    assert v.codes(item) == ["Deleting"]
    found = v.finding(item, "Deleting")
    assert (found["clears"], found["details"]["podsLeft"]) == ("by-waiting", 2)
    assert "Its replacement is new (m6i.xlarge)." in found["message"]


@pytest.mark.parametrize(
    "objects",
    [
        [awaiting_volumes("30h"), o.volume_attachment("csi-1", "a")],
        [leaving("30h"), o.volume_attachment("csi-1", "a")],
        [
            awaiting_volumes("30h"),
            o.event("Node/a", "AwaitingVolumeDetachment", "Awaiting deletion of bound volumeattachments (csi-1)"),
        ],
    ],
    ids=["object", "no condition before 1.6", "event"],
)
def test_a_volume_that_never_detaches_holds_the_node_and_the_budget(objects):
    found = deleting(objects)
    assert found["clears"] == "never"
    assert all(each in found["message"] for each in ("1d6h", "VolumeAttachment csi-1", "no deadline"))
    others = [o.nodepool(budgets=[{"nodes": "1"}]), o.managed_node("b")]
    assert v.finding(v.why(objects, others, node="b"), "BudgetExhausted")["clears"] == "never"
    assert planned_away(objects, others) == set()


def test_the_driver_is_quoted():
    attachment = o.volume_attachment("csi-1", "a", error="rpc error: volume is busy")
    assert "volume is busy" in deleting(awaiting_volumes("2h"), attachment)["message"]


def grace(period):
    return {"claim_patch": {"spec": {"terminationGracePeriod": period}}}


@pytest.mark.parametrize(
    ("objects", "clears"),
    [
        pytest.param(awaiting_volumes("2m"), "by-waiting", id="detaching"),
        pytest.param(awaiting_volumes("2h", **grace("3h")), "by-waiting", id="detaching, with a deadline"),
        pytest.param(leaving("5h", **grace("3h")), "never", id="past its deadline"),
        pytest.param([leaving("2h"), o.pod("p", "a"), FAILED], "never", id="a pod that nothing protects stays"),
        pytest.param([leaving("2h", last_pod_event=o.ago("1m")), o.pod("p", "a")], "by-waiting", id="a slow drain"),
        pytest.param(leaving("5m", o.condition("InstanceTerminating", since=o.ago("4m"))), "by-waiting", id="ending"),
        pytest.param(leaving("5h", o.condition("InstanceTerminating", since=o.ago("4h"))), "never", id="never ends"),
        pytest.param(
            o.managed_node("a", conditions=[o.condition("DisruptionReason", since=o.ago("3h"))]), "never", id="marked"
        ),
    ],
)
def test_each_stage_of_a_removal_can_be_overdue(objects, clears):
    assert deleting(objects)["clears"] == clears


def test_a_long_drain_that_may_just_have_been_freed_is_not_promised_to_clear():
    text = s.said(s.oversized(node={"deleted": o.ago("2h")}), "why", "a")
    assert "Unless that has only just changed, its evictions are failing" in text
    assert "Waiting clears" not in text


def test_a_failed_launch_is_no_wait():
    item = v.items(s.claim_that_cannot_launch())["stuck-claim"]
    assert v.finding(item, "NoNode")["clears"] == "never"


def test_a_pdb_that_waits_for_a_pod_stuck_terminating():
    pods = [o.pod("db-0", "a", labels={"app": "db"}), o.pod("db-1", "b", labels={"app": "db"}, deleted=o.ago("3h"))]
    found = v.finding(v.why(o.managed_node("a"), v.spare(), pods, o.pdb("db", pods=2)), "PDBBlocks")
    assert found["clears"] == "never"
    assert "default/db-1 (Terminating)" in found["message"]
