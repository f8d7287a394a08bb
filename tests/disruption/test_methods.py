"""Which command Karpenter starts next."""

import pytest

from tests.support import objects as o
from tests.support.verdicts import PRICES, busy, drifted, next_step, p, priced, spare, static_pool, why

ONE_AT_A_TIME = o.nodepool(budgets=[{"nodes": "1"}])
ROOM = spare("room", "m6i.4xlarge")
GRACE = {"spec": {"terminationGracePeriod": "1h"}}
FULL = o.taint("full")


def closed(name, instance_type="m6i.xlarge", cpu="1", **options):
    """A busy node that takes no other pod."""
    return busy(name, instance_type, cpu=cpu, taints=[FULL], **options)


@pytest.mark.parametrize(
    ("objects", "expected"),
    [
        pytest.param(
            [o.managed_node("e"), o.managed_node("f"), busy("a", conditions=drifted())],
            ("empty", "e", "f"),
            id="all empty nodes at once, first",
        ),
        pytest.param(
            [ONE_AT_A_TIME, o.managed_node("e"), o.managed_node("f", "m6i.2xlarge")],
            ("empty", "f"),
            id="the dearest, within the budget",
        ),
        pytest.param(
            [o.nodepool(budgets=[{"nodes": "0", "reasons": ["Empty"]}]), o.managed_node("e")],
            None,
            id="an empty node is not underutilized",
        ),
        pytest.param([busy("a", conditions=drifted()), busy("b"), busy("c"), ROOM], ("drift", "a"), id="then drift"),
        pytest.param([busy("a"), busy("b"), ROOM], ("multi-node", "a", "b"), id="then multi-node"),
        pytest.param(
            [ONE_AT_A_TIME, busy("a"), busy("b", "m6i.2xlarge"), ROOM],
            ("single-node", "b"),
            id="then single-node, by price per pod",
        ),
        pytest.param([busy("a")], None, id="nothing"),
    ],
)
def test_the_order_of_methods(objects, expected):
    assert next_step(objects) == expected


def test_a_node_claim_that_cannot_launch_stops_everything():
    stuck = o.managed_node("x", claim_patch={"status": {"providerID": None}})[1]
    assert next_step(o.managed_node("a"), stuck) is None
    item = why(o.managed_node("a"), stuck)
    assert (item["reason"], item["overriddenBy"]) == ("Empty", "ClusterNotSynced")


@pytest.mark.parametrize(
    ("objects", "expected"),
    [
        pytest.param(
            [busy("a", conditions=drifted(), consolidatable=False), o.nodepool(consolidate_after="Never")],
            "a",
            id="at any price, whatever the timer",
        ),
        pytest.param(
            [busy("a", conditions=drifted("1h")), busy("b", conditions=drifted("2h"))], "b", id="oldest first"
        ),
        pytest.param(
            [busy("a", conditions=drifted("1h")), busy("b", cpu="99", conditions=drifted("2h"))],
            "a",
            id="if its pods fit",
        ),
        pytest.param([busy("a", conditions=drifted()), o.pdb("all", {})], None, id="a PDB blocks it"),
        pytest.param(
            [busy("a", conditions=drifted(), claim_patch=GRACE), o.pdb("all", {}), p(do_not_disrupt=True)],
            "a",
            id="but not with a grace period",
        ),
        pytest.param(
            [busy("a", conditions=drifted(), claim_patch=GRACE, do_not_disrupt=True)],
            None,
            id="the Node's annotation always does",
        ),
        pytest.param(
            [busy("a", conditions=drifted()), o.nodepool(budgets=[{"nodes": "0", "reasons": ["Drifted"]}])],
            None,
            id="its own budget",
        ),
        pytest.param(
            [
                busy("a", cpu="20", conditions=drifted()),
                o.nodepool(consolidate_after="1h"),
                o.managed_node("b", "m6i.8xlarge", consolidatable=False, last_pod_event=o.NOW),
            ],
            "a",
            id="destinations inside their timer are open",
        ),
    ],
)
def test_drift(objects, expected):
    assert next_step(objects) == (expected and ("drift", expected))


@pytest.mark.parametrize(
    ("objects", "expected"),
    [
        pytest.param([static_pool()], "a", id="without a simulation"),
        pytest.param([static_pool(), o.karpenter()], "a", id="whatever the gate"),
        pytest.param(
            [static_pool(), o.nodepool("x"), busy("b", pool="x", conditions=drifted("9h"))],
            "a",
            id="ahead of other drift",
        ),
        pytest.param([static_pool(limits={"nodes": "2"})], "a", id="with room for one more node"),
        pytest.param([static_pool(limits={"nodes": "1"})], None, id="not at its node limit"),
        pytest.param([static_pool(), busy("b")], None, id="not above its replicas"),
        pytest.param([static_pool(budgets=[{"nodes": "0"}])], None, id="not without budget"),
    ],
)
def test_static_drift(objects, expected):
    gate = o.karpenter(gates="StaticCapacity=true")
    assert next_step(gate, busy("a", cpu="99", conditions=drifted()), objects) == (expected and ("drift", expected))


@pytest.mark.parametrize(
    ("objects", "expected"),
    [
        pytest.param(
            [closed("a", cpu="500m"), closed("b", cpu="500m")], ("multi-node", "a", "b"), id="into one smaller node"
        ),
        pytest.param([closed("a"), closed("b")], ("single-node", "a"), id="not into the type of one of them"),
        pytest.param(
            [closed("a", "m6i.4xlarge", cpu="99"), busy("b"), busy("c"), ROOM],
            ("single-node", "b"),
            id="an immovable first node spoils every batch",
        ),
        pytest.param(
            [closed("a", "m6i.large", cpu="99"), busy("b"), busy("c"), ROOM],
            ("multi-node", "b", "c"),
            id="a last one does not",
        ),
        pytest.param(
            [o.nodepool(budgets=[{"nodes": "2"}]), busy("a"), busy("b"), busy("c"), ROOM],
            ("multi-node", "a", "b"),
            id="within the budget",
        ),
        pytest.param(
            [closed("a", cpu="500m"), closed("b", cpu="500m"), o.nodepool(capacity_types=("spot", "on-demand"))],
            None,
            id="narrowed to spot, it needs a spot offering",
        ),
    ],
)
def test_multi_node(objects, expected):
    assert next_step(objects) == expected


def test_multi_node_spot_needs_the_gate_but_not_fifteen_types():
    nodes = [closed(name, cpu="500m", capacity_type="spot") for name in "ab"]
    prices = PRICES + priced({"m6i.large": 0.03, "m6i.xlarge": 0.06}, capacity_type="spot")
    pool, gate = o.nodepool(capacity_types=["spot"]), o.karpenter(gates="SpotToSpotConsolidation=true")
    assert next_step(nodes, pool, prices=prices) is None
    assert next_step(nodes, pool, gate, prices=prices) == ("multi-node", "a", "b")


def test_a_batch_has_at_most_101_nodes():
    method, *nodes = next_step([busy(f"n{n}", cpu="1m") for n in range(103)], ROOM)
    assert (method, len(nodes)) == ("multi-node", 101)
