"""Why each node went, and never a guess."""

import pytest

from tests.support import logs
from tests.support import objects as o
from tests.support.logs import Log, stamp
from tests.support.situations import ask


def cause(item):
    return item["reason"], item["confidence"]


def expiring_after(duration):
    return o.basics(patch={"spec": {"template": {"spec": {"expireAfter": duration}}}})


@pytest.mark.parametrize("minor", logs.SHAPES, ids=logs.SHAPES.values())
def test_a_command_that_was_rolled_back_is_no_removal(history, items, minor):
    log = Log(minor).launch(0, "a").decide(100, "Underutilized", ["a"], replacements=1)
    log.launch(101, "b", for_command=100, ready=False).roll_back(130, 100, ["a"])
    log.say(131, "deleted nodeclaim", "nodeclaim.lifecycle", NodeClaim={"name": "default-b"}, Node={"name": ""})
    report = history(log, "-o", "json").json()
    assert (report["items"], report["summary"]["rolledBack"]) == ([], 1)
    assert cause(items(log.drain(200, "a"))["a"]) == ("Unknown", "likely")


def test_a_command_that_never_started_is_no_removal(items):
    log = Log().launch(0, "a").decide(100, "Drifted", ["a"], replacements=1)
    error = f"launching replacement nodeclaim (command-id={logs.command_id(100)}), limits exceeded"
    assert items(log.say(101, "Reconciler error", "disruption", "ERROR", error=error)) == {}


def test_a_node_goes_by_its_last_command(items):
    log = Log().launch(0, "a").decide(100, "Drifted", ["a"], replacements=1).replace(400, ["a"], "b")
    assert (items(log)["a"]["reason"], items(log)["a"]["decidedAt"]) == ("Underutilized", "2026-09-15T11:06:40Z")


def test_a_restart_ends_a_command(items):
    log = Log().launch(0, "a").decide(100, "Underutilized", ["a"], replacements=1)
    assert cause(items(log)["a"]) == ("Underutilized", "likely")
    assert items(log)["a"]["removedAt"] is None
    assert items(log.say(110, "Starting Controller", "disruption")) == {}
    assert items(log.drain(300, "a"))["a"]["reason"] == "Unknown"


def test_an_interruption_overtakes_a_command(items):
    log = Log().launch(0, "a").decide(100, "Underutilized", ["a"], replacements=1)
    log.say(110, "initiating delete from interruption message", "interruption", **log.names("a")).drain(111, "a")
    assert cause(items(log)["a"]) == ("Interrupted", "certain")


@pytest.mark.parametrize(
    ("message", "reason"), [("deleting expired nodeclaim", "Expired"), ("deleting unhealthy node", "Repaired")]
)
def test_a_forced_removal_that_is_logged(items, message, reason):
    log = Log().launch(0, "a")
    assert cause(items(log.say(99, message, "x", "DEBUG", **log.names("a")).drain(100, "a"))["a"]) == (
        reason,
        "certain",
    )


def test_only_its_age_shows_that_a_node_expired(items):
    log = Log().launch(0, "a").launch(1, "b").drain(1800, "a").drain(1700, "b")
    found = items(log, objects=expiring_after("30m"))
    assert (cause(found["a"]), cause(found["b"])) == (("Expired", "likely"), ("Unknown", "likely"))


@pytest.mark.parametrize("minor", [0, 14])
def test_a_name_that_is_used_again_is_another_node(items, minor):
    log = Log(minor).launch(0, "a").delete(100, "a", reason="Empty").launch(130, "a+2").drain(400, "a+2")
    assert {name: (item["node"], item["reason"], item["lifetime"]) for name, item in items(log).items()} == {
        "a": ("a", "Empty", 111),
        "a+2": ("a", "Unknown", 280),
    }


@pytest.mark.parametrize("minor", [0, 14])
def test_a_replacement_belongs_to_its_own_command(items, minor):
    log = Log(minor).launch(0, "a").launch(1, "b").launch(103, "pending")
    log.replace(100, ["a"], "x", reason="Drifted").decide(102, "Drifted", ["b"], replacements=2)
    log.launch(104, "y", for_command=102).launch(105, "z", for_command=102).drain(136, "b")
    found = items(log)
    assert (found["a"]["replacedBy"], found["b"]["replacedBy"]) == (["default-x"], ["default-y", "default-z"])


def test_without_prices_the_saving_is_the_logged_one(items):
    log = Log().launch(0, "a", "unheard-of").decide(100, "Underutilized", ["a"], savings=0.25).drain(101, "a")
    assert items(log)["a"]["savings"] == 0.25


def test_evicted_pods_come_from_events(items):
    pressure = o.event("Pod/shop/big-0", "Evicted", "low on memory", at=stamp(632), component="kubelet", host="a")
    events = [logs.evicted("shop/api-0", "a", 632), logs.evicted("default/agent-x2k4q", "a", 635), pressure]
    found = items(logs.story(), objects=[o.basics(), o.daemonset("agent"), events, logs.evicted("shop/db-0", "b", 633)])
    assert (found["a"]["evictedPods"], found["a"]["evictedDaemonPods"]) == (["shop/api-0"], ["default/agent-x2k4q"])
    assert found["b"]["evictedPods"] == ["shop/db-0"]


def removed(node, reason, at, *, source="eks-auto-mode/compute"):
    return [
        o.event(f"Node/{node}", "DisruptionTerminating", f"Disrupting Node: {reason}", at=stamp(at), component=source),
        o.event(f"NodeClaim/default-{node}", "DisruptionTerminating", f"Disrupting NodeClaim: {reason}", at=stamp(at)),
        o.event(f"Node/{node}", "RemovingNode", at=stamp(at + 20), component="node-controller"),
    ]


def test_events_alone_tell_each_removal_once():
    launch = [
        o.event("NodeClaim/default-new", "DisruptionLaunching", "Launching NodeClaim: Underutilized", at=stamp(60)),
        o.event("NodeClaim/default-new", "Initialized", at=stamp(100)),
    ]
    events = [launch, removed("a", "Underutilized", 100), removed("b", "Empty", 500), removed("c", "Empty", 500)]
    report = ask([o.basics(), events], "history", "-o", "json").json()
    assert [(i["node"], i["nodeClaim"], i["reason"], i["together"], i["replacedBy"]) for i in report["items"]] == [
        ("a", "default-a", "Underutilized", [], ["default-new"]),
        # Nothing tells which NodeClaim was which Node's.
        ("b", None, "Empty", ["c"], []),
        ("c", None, "Empty", ["b"], []),
    ]
    assert (report["from"], report["to"]) == ("2026-09-15T11:01:00Z", o.NOW)
    assert "because it was empty" in " ".join(ask([o.basics(), events], "why", "default-b").out.split())


def test_by_events_too_an_interruption_overtakes_a_command():
    events = [o.event("Node/a", "SpotInterrupted", at=stamp(90)), removed("a", "Underutilized", 100)[::2]]
    assert ask([o.basics(), events], "history", "-o", "json").json()["items"][0]["reason"] == "Interrupted"


def test_a_condition_called_instance_terminating_is_no_interruption():
    said = "Status condition transitioned, Type: InstanceTerminating, Status: Unknown -> True"
    events = [o.event("NodeClaim/default-a", "InstanceTerminating", said, at=stamp(100))]
    assert ask([o.basics(), events], "history", "-o", "json").json()["items"][0]["reason"] == "Unknown"


def test_why_tells_of_an_interrupted_reservation():
    events = [o.event("Node/a", "CapacityReservationInstanceInterrupted"), o.event("Node/a", "RemovingNode")]
    assert "by an interruption" in " ".join(ask([o.basics(), events], "why", "a").out.split())


def test_why_reads_the_log(history):
    text = " ".join(history(logs.story(), "a", command="why", objects=o.basics()).out.split())
    assert "by consolidation, together with b. The method was multi-node. It was replaced by c (m6i.large)." in text
