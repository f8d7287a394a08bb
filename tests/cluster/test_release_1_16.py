"""What changes in Karpenter 1.14.3, in repair and in 1.16, and values from releases yet to come."""

import json

import pytest

from kubectl_consolidate.cluster.events import NodeDisrupted
from kubectl_consolidate.cluster.rules import rules_of
from kubectl_consolidate.cluster.state import is_exempt_from_repair, is_repair_on, repairable_fault
from tests.support import objects as o
from tests.support.catalogs import gauges
from tests.support.cli import run
from tests.support.usage import vpa
from tests.support.verdicts import PRICES, TYPE, ZONE, A, ask, cluster, finding, outcome, p, reason, size, why

NODE = o.managed_node("a")
GATE = "PredictionEnabled=true"
RESERVATION = {"id": "cr-1", "instanceType": "m6i.2xlarge", "availabilityZone": A, "reservationType": "default"}
RESERVING = [
    o.ec2nodeclass(patch={"status": {"capacityReservations": [RESERVATION]}}),
    o.nodepool(capacity_types=("reserved", "on-demand")),
]
SLOT = gauges("m6i.2xlarge", 4e-08, capacity_type="reserved", zones=[A])


def warnings(*objects, flags=()):
    return " ".join(ask(["why", "--all"], cluster(NODE, p(), *objects), flags=flags)["warnings"])


@pytest.mark.parametrize(
    ("release", "stand_in"), [("1.14.3", ""), ("1.15.4", ""), ("1.16.0", ""), ("1.14.4", "1.14.3"), ("1.9.6", "1.9.2")]
)
def test_a_patch_newer_than_any_known_in_its_line_brings_a_warning(release, stand_in):
    said = warnings(o.karpenter(release))
    assert f"rules of {stand_in}" in said if stand_in else release not in said


@pytest.mark.parametrize(("release", "expected"), [("1.14.2", "m6i.large"), ("1.14.3", "PodsUnschedulable")])
def test_min_values_counts_only_what_the_pod_allows(release, expected):
    pool = o.nodepool(requirements=[o.requirement(ZONE, "Exists", min_values=2)])
    assert outcome(o.karpenter(release), pool, NODE, p(node_selector={ZONE: A})) == expected


@pytest.mark.parametrize(("release", "expected"), [("1.14.3", "m6i.2xlarge"), ("1.15.0", "NotSimulated")])
def test_the_gauge_of_a_reservation_no_longer_shows_a_free_slot(release, expected):
    assert outcome(o.karpenter(release), RESERVING, NODE, p(), prices=PRICES + SLOT) == expected


def test_before_1_16_a_replacement_is_pinned_to_spot_that_is_out():
    objects = [o.nodepool(capacity_types=("spot", "on-demand")), NODE, p()]
    prices = gauges("m6i.xlarge", 0.2) + gauges("m6i.large", 0.1)
    (item,) = ask(["why", "a"], cluster(o.karpenter("1.15.4"), objects), prices=prices)["items"]
    assert (item["verdict"], item["reason"]) == ("keep", "PinnedToUnavailableSpot")
    assert finding(item, "KnownBug")["details"]["fixedIn"] == ["1.16.0"]


@pytest.mark.parametrize(("release", "methods"), [("1.15.4", []), ("1.16.0", ["multi-node"])])
def test_nodes_merge_on_demand_while_spot_is_out(release, methods):
    pool = o.nodepool(capacity_types=("spot", "on-demand"), budgets=[{"nodes": "2"}])
    nodes = [[o.managed_node(name), o.pod(name, name, cpu="3")] for name in "ab"]
    prices = gauges("m6i.xlarge", 0.2) + gauges("m6i.2xlarge", 0.3)
    steps = ask(["plan", "--trials", "0"], cluster(o.karpenter(release), pool, nodes), prices=prices)["steps"]
    assert [step["method"] for step in steps] == methods


def with_volumes(node, count):
    names = [f"{node}-{number}" for number in range(count)]
    return [o.pod(node, node, claims=names), [[o.pvc(name, name), o.pv(name)] for name in names]]


@pytest.mark.parametrize(
    ("release", "volumes", "expected"),
    [("1.15.4", 27, "m6i.large"), ("1.16.0", 26, "m6i.large"), ("1.16.0", 27, "NotSimulated")],
)
def test_a_replacement_with_more_volumes_than_usual_gets_no_verdict(release, volumes, expected):
    assert outcome(o.karpenter(release), NODE, o.storage_class(), with_volumes("a", volumes)) == expected


def test_a_node_that_the_plan_launches_has_a_volume_limit_too():
    nodes = [[o.managed_node(name), o.csi_node(name, 26), with_volumes(name, 14)] for name in "ab"]
    steps = ask(["plan", "--trials", "0"], cluster(o.karpenter("1.16.0"), o.storage_class(), nodes))["steps"]
    assert [(step["nodes"], "replacement" in step) for step in steps] == [(["a"], True), (["b"], True)]


API = [o.deployment("api"), p(owner=o.deployment("api"))]


@pytest.mark.parametrize(
    ("release", "gates", "options", "expected"),
    [
        ("1.16.0", GATE, {"mode": "Initial"}, "m6i.xlarge"),
        ("1.16.0", GATE, {"mode": "Off"}, "m6i.large"),
        ("1.16.0", GATE, {"mode": "Initial", "policy": {"controlledResources": ["memory"]}}, "m6i.large"),
        ("1.16.0", None, {"mode": "Initial"}, "m6i.large"),
        ("1.15.4", GATE, {"mode": "Initial"}, "m6i.large"),
    ],
)
def test_a_moved_pod_is_sized_by_its_vpa(release, gates, options, expected):
    assert size(o.karpenter(release, gates=gates), API, vpa("api", cpu="3", **options)) == expected


def test_a_new_nodes_daemon_set_is_sized_by_its_vpa():
    target = {"spec": {"targetRef": {"kind": "DaemonSet"}}}
    objects = [p(), o.daemonset("agent"), vpa("agent", mode="Initial", cpu="2", patch=target)]
    assert size(o.karpenter("1.16.0", gates=GATE), objects) == "m6i.xlarge"


def test_with_predictions_on_no_verdict_is_given_without_the_vpas():
    assert size(o.karpenter("1.16.0", gates=GATE), API, unreadable=["VerticalPodAutoscaler"]) == "NotReadable"


@pytest.mark.slow
@pytest.mark.parametrize(("release", "expected"), [("1.15.4", "PodsUnschedulable"), ("1.16.0", "g4dn.xlarge")])
def test_nvidia_types_have_the_gpu_present_label(release, expected):
    present = {"nvidia.com/gpu.present": "true"}
    pool = o.nodepool(
        requirements=[o.requirement(TYPE, "In", "m6i.large", "g4ad.xlarge", "g4dn.xlarge", "g4dn.2xlarge")]
    )
    node = o.managed_node("a", "m6i.4xlarge", labels=present)
    assert outcome(o.karpenter(release), pool, node, p(node_selector=present), prices=None) == expected


def faulty(condition, status="False", **annotations):
    conditions = [o.condition("Ready"), {"type": condition, "status": status, "lastTransitionTime": o.NOW}]
    return o.managed_node("a", patch={"metadata": {"annotations": annotations}, "status": {"conditions": conditions}})


@pytest.mark.parametrize(
    ("condition", "status", "minutes"),
    [("KernelReady", "False", 30), ("AcceleratedHardwareReady", "False", 10), ("EC2StatusImpaired", "True", 2)],
)
def test_repair_acts_on_a_ready_node_with_a_fault(condition, status, minutes):
    snapshot = o.snapshot(cluster(faulty(condition, status)))
    fault = repairable_fault(snapshot.nodes[0], snapshot.pools["default"])
    assert (fault.condition, fault.due_at - fault.since) == (condition, minutes * 60)
    assert not is_repair_on(snapshot.pools["default"], rules_of(snapshot))


@pytest.mark.parametrize(
    ("release", "args", "exempt"),
    [("1.14.3", None, False), ("1.15.0", None, True), ("1.15.0", ["--legacy-node-repair", "--log-level=info"], False)],
)
def test_only_the_newer_way_of_repair_heeds_do_not_repair(release, args, exempt):
    node = faulty("KernelReady", **{"karpenter.sh/do-not-repair": "true"})
    snapshot = o.snapshot(cluster(o.karpenter(release, gates="NodeRepair=true", args=args), node))
    assert is_exempt_from_repair(snapshot.nodes[0], rules_of(snapshot)) == exempt


def test_an_unknown_consolidate_after_costs_only_its_own_nodes_their_verdict():
    objects = [o.nodepool(consolidate_after="Adaptive"), o.nodepool("other"), NODE, o.managed_node("b", pool="other")]
    assert why(objects)["findings"][0]["details"]["consolidateAfter"] == "Adaptive"
    assert reason(objects, node="b") == "Empty"
    assert [step["nodes"] for step in ask(["plan", "--trials", "0"], cluster(objects))["steps"]] == [["b"]]


@pytest.mark.parametrize(("release", "gate"), [("1.16.0", "Teleport"), ("1.17.0", "TerminateFirstExpiry")])
def test_a_gate_of_a_newer_release_can_be_given(release, gate):
    assert gate in warnings(o.karpenter(release), flags=["--feature-gates", f"{gate}=true"])


def test_a_mistyped_gate_is_refused():
    given = json.dumps(o.as_list(cluster(NODE)))
    result = run("why", "a", "-f", "-", "--feature-gates", "SpotToSpot=true", stdin=given)
    assert (result.status, "SpotToSpotConsolidation" in result.err) == (2, True)


def test_a_termination_event_keeps_its_reason_whatever_follows():
    event = o.event("Node/a", "DisruptionTerminating", "Disrupting Node: Drifted (terminating first: full)")
    assert o.snapshot(cluster(NODE, event)).events[0].fact == NodeDisrupted("Drifted", "")


def drifted(reason="AMIDrift", **options):
    return o.managed_node("a", conditions=[o.condition("Drifted", reason=reason)], **options)


@pytest.mark.parametrize(
    ("gate", "objects", "is_unknown"),
    [
        ("ReplaceRootVolume", [drifted()], True),
        ("ReplaceRootVolume", [drifted("SubnetDrift")], False),
        ("ReservedCapacityMigration", [NODE, RESERVING[0]], True),
        ("ReservedCapacityMigration", [NODE], False),
        ("TerminateFirstDrift", [drifted(capacity_type="reserved")], True),
        ("TerminateFirstDrift", [drifted()], False),
    ],
)
def test_only_the_nodes_that_an_unmodelled_gate_could_affect_get_no_verdict(gate, objects, is_unknown):
    variable = "FEATURE_GATES" if gate == "TerminateFirstDrift" else "AWS_FEATURE_GATES"
    item = why(o.karpenter("1.16.0", env={variable: f"{gate}=true"}), objects, p())
    assert any(each["details"].get("gate") == gate for each in item["findings"]) == is_unknown
    assert item["verdict"] == "unknown" or not is_unknown


@pytest.mark.parametrize(("gates", "methods"), [(None, []), ("TerminateFirstDrift=true", ["drift"])])
def test_a_static_pool_at_its_limit_rolls_if_drift_terminates_first(gates, methods):
    pool = o.nodepool(patch={"spec": {"replicas": 1, "limits": {"nodes": "1"}}})
    plan = ask(["plan", "--trials", "0"], cluster(o.karpenter("1.15.1", gates=gates), pool, drifted(), p()))
    assert [step["method"] for step in plan["steps"]] == methods


@pytest.mark.parametrize(
    ("objects", "methods"),
    [([p()], ["drift"]), ([p(), RESERVING], []), ([o.storage_class(), with_volumes("a", 27)], [])],
)
def test_a_plan_does_not_price_a_drift_whose_replacement_may_not_launch(objects, methods):
    plan = ask(["plan", "--trials", "0"], cluster(o.karpenter("1.16.0"), drifted(), objects), prices=PRICES + SLOT)
    assert [step["method"] for step in plan["steps"]] == methods
