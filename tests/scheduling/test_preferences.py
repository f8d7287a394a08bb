"""Preferences bind until even a new node fails them. Node b is in zone A and runs a web pod."""

import pytest

from tests.support import objects as o
from tests.support.objects import requirement
from tests.support.verdicts import (
    HOSTNAME,
    NEW,
    ZONE,
    A,
    B,
    attracted,
    destination,
    p,
    prefers,
    repelled,
    requires,
    spare,
    spread,
    web,
)

IN_A, IN_B, NOWHERE = (requirement(ZONE, "In", zone) for zone in (A, B, "us-east-1f"))
SOFT = o.taint("t", effect="PreferNoSchedule")


@pytest.mark.parametrize(
    ("specs", "respected", "ignored"),
    [
        pytest.param([prefers(IN_B)], NEW, "b", id="a node preference that a new node meets"),
        pytest.param([prefers(NOWHERE)], "b", "b", id="one that none meets"),
        pytest.param([prefers(IN_A, IN_B)], "b", "b", id="only the heaviest is in force"),
        pytest.param([prefers(NOWHERE, IN_B)], NEW, "b", id="then the next"),
        pytest.param([repelled(HOSTNAME, preferred=True)], NEW, "b", id="preferred anti-affinity"),
        pytest.param([spread(HOSTNAME, preferred=True)], NEW, "b", id="ScheduleAnyway"),
        pytest.param([attracted(HOSTNAME, {"app": "db"}, preferred=True)], "b", "b", id="preferred affinity to nobody"),
        pytest.param(
            [attracted(ZONE, preferred=True), prefers(IN_B)], NEW, "b", id="pod affinity goes before node affinity"
        ),
        pytest.param(
            [repelled(HOSTNAME, preferred=True), prefers(NOWHERE)],
            "b",
            "b",
            id="so does anti-affinity, though it was not at fault",
        ),
        pytest.param([spread(HOSTNAME, preferred=True), prefers(NOWHERE)], NEW, "b", id="spread goes after it"),
        pytest.param([requires(IN_B, IN_A)], NEW, NEW, id="a second required term waits while the first can launch"),
        pytest.param([requires(NOWHERE, IN_A)], "b", "b", id="and is tried when it cannot"),
        pytest.param(
            [requires(IN_A, NOWHERE), prefers(NOWHERE)],
            "PodsUnschedulable",
            "b",
            id="a dropped term does not come back",
        ),
    ],
)
def test_relaxation(specs, respected, ignored):
    objects = web("p", "a", *specs), spare(), web("q", "b")
    assert destination(objects) == respected
    assert destination(objects, o.karpenter(env={"PREFERENCE_POLICY": "Ignore"})) == ignored


@pytest.mark.parametrize(("pool_taint", "expected"), [(SOFT, "b"), (o.taint("hard"), "PodsUnschedulable")])
def test_prefer_no_schedule_gives_way_only_if_a_pool_has_such_a_taint(pool_taint, expected):
    assert destination(p(), spare(taints=[SOFT]), o.nodepool(taints=[pool_taint])) == expected
