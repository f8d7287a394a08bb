"""Which pods enter a simulation, in what order, and which nodes are open to them."""

import pytest

from tests.support import objects as o
from tests.support.objects import ago, requirement
from tests.support.verdicts import (
    HOSTNAME,
    NEW,
    POOL,
    ZONE,
    attracted,
    destination,
    draining,
    p,
    requires,
    size,
    spare,
    static_pool,
    web,
)

TIMED = o.nodepool(consolidate_after="10m")
RECENT = o.managed_node("b", last_pod_event=ago("9m"))
BOOTING = o.managed_node("b", initialized=False)
NOT_READY = o.taint("node.kubernetes.io/not-ready")
STARTUP = {"spec": {"startupTaints": [o.taint("cni")]}}


@pytest.mark.parametrize(
    ("objects", "expected"),
    [
        pytest.param([spare("n9"), spare("n10", "m6i.4xlarge")], "n10", id="first by name, byte-wise"),
        pytest.param([BOOTING, spare("c")], "c", id="initialized nodes first"),
        pytest.param([o.managed_node("b", do_not_disrupt=True)], "b", id="do-not-disrupt"),
        pytest.param([o.managed_node("b", pool="fixed"), static_pool("fixed")], "b", id="static pool"),
        pytest.param(
            [spare(ready=False, patch={"spec": {"unschedulable": True}})], "b", id="only taints keep pods out"
        ),
        pytest.param([draining("b")], NEW, id="deleting"),
        pytest.param([spare(patch={"metadata": {"deletionTimestamp": o.NOW}})], NEW, id="deleting, unmanaged"),
        pytest.param([spare(patch={"spec": {"providerID": None}})], "b", id="no provider ID"),
        pytest.param(
            [spare(labels={POOL: "default"}, patch={"spec": {"providerID": None}})],
            NEW,
            id="no provider ID, but a pool",
        ),
        pytest.param([BOOTING], "PodsUnschedulable", id="a booting node takes the pod and so blocks"),
        pytest.param([BOOTING[1]], "PodsUnschedulable", id="as does a NodeClaim without a Node"),
        pytest.param(
            [o.managed_node("b", initialized=False, taints=[NOT_READY, o.taint("cni")], claim_patch=STARTUP)],
            "PodsUnschedulable",
            id="despite its startup taints",
        ),
        pytest.param(
            [o.managed_node("b", taints=[o.taint("cni")], claim_patch=STARTUP)],
            NEW,
            id="which count once it is initialized",
        ),
        pytest.param([spare(), o.nodepool(ready=False)], "PodsUnschedulable", id="no eligible pool is an error"),
        pytest.param([TIMED, RECENT], NEW, id="inside consolidateAfter, whatever its mark"),
        pytest.param(
            [TIMED, o.managed_node("b", consolidatable=False, last_pod_event=ago("10m"))], "b", id="just past it"
        ),
        pytest.param([TIMED, RECENT, p(phase="Pending")], "b", id="a bound pod in phase Pending is exempt"),
        pytest.param(
            [o.nodepool("x", consolidate_after="Never"), o.managed_node("b", pool="x", last_pod_event=o.NOW)],
            "b",
            id="Never is no timer",
        ),
        pytest.param(
            [o.nodepool("x", consolidate_after="1h", ready=False), o.managed_node("b", pool="x", last_pod_event=o.NOW)],
            "b",
            id="nor has an ineligible pool one",
        ),
    ],
)
def test_destinations(objects, expected):
    assert destination(p(), objects) == expected


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        pytest.param({"cpu": "2100m", "memory": "1Mi"}, NEW, id="more CPU"),
        pytest.param({"memory": "1Gi"}, NEW, id="then more memory"),
        pytest.param({"created": ago("48h")}, NEW, id="then older"),
        pytest.param({"patch": {"metadata": {"uid": "0"}}}, NEW, id="then the lower UID"),
        pytest.param({"patch": {"metadata": {"uid": "z"}, "spec": {"priority": 1000}}}, "b", id="never priority"),
    ],
)
def test_who_gets_the_last_room(other, expected):
    assert destination(p(cpu="2"), p(name="q", **{"cpu": "2", **other}), spare()) == expected


def waiting(*specs, **options):
    return p(*specs, name="q", node=None, **{"cpu": "3", **options})


def leaving(**options):
    return [draining(), web("q", "d", **{"cpu": "3", **options})]


ANYWHERE = requirement(ZONE, "Exists")
MATCH_FIELDS = {
    "affinity": {
        "nodeAffinity": {
            "requiredDuringSchedulingIgnoredDuringExecution": {
                "nodeSelectorTerms": [{"matchFields": [requirement("metadata.name", "In", "x")]}]
            }
        }
    }
}


@pytest.mark.parametrize(
    ("objects", "joins"),
    [
        pytest.param(waiting(), True, id="pending"),
        pytest.param(waiting(patch={"status": {"conditions": []}}), False, id="not yet found unschedulable"),
        pytest.param(waiting(patch={"status": {"nominatedNodeName": "x"}}), False, id="preempting"),
        pytest.param(waiting(owner="DaemonSet/x"), False, id="of a DaemonSet"),
        pytest.param(waiting(MATCH_FIELDS), False, id="matchFields"),
        pytest.param(waiting(requires(requirement(HOSTNAME, "NotIn", "x"))), False, id="hostname"),
        pytest.param(
            waiting(requires(ANYWHERE, requirement("karpenter.sh/x", "NotIn", "x"))),
            False,
            id="restricted key in a later term",
        ),
        pytest.param(
            waiting(requires(requirement("karpenter.k8s.aws/x", "NotIn", "x"))), False, id="the provider's domain"
        ),
        pytest.param(
            waiting(requires(requirement("karpenter.k8s.aws/instance-cpu", "Gt", "1"))),
            True,
            id="a well-known key in it",
        ),
        pytest.param(
            waiting(requires(requirement("karpenter.k8s.aws/instance-cpu", "Gt", "-1"))), False, id="a negative bound"
        ),
        pytest.param(waiting(claims=["missing"]), False, id="missing claim"),
        pytest.param([waiting(claims=["data"]), o.pvc("data"), o.storage_class()], True, id="unbound claim"),
        pytest.param([waiting(claims=["data"]), o.pvc("data")], False, id="unbound claim without a class"),
        pytest.param(leaving(), True, id="on a deleting node"),
        pytest.param(leaving(do_not_disrupt=True), False, id="protected there"),
        pytest.param([leaving(), o.pdb("web", min_available=1)], True, id="under a PDB that allows nothing now"),
        pytest.param([leaving(), o.pdb("web", min_available="100%")], False, id="under one that never will"),
        pytest.param([leaving(), o.pdb("web", max_unavailable="0%")], False, id="or the other way to say so"),
    ],
)
def test_other_pods_that_join_enlarge_the_replacement(objects, joins):
    assert size(p(cpu="1"), objects) == ("m6i.2xlarge" if joins else "m6i.large")


def test_a_pending_pod_that_avoids_karpenter_does_not_take_room():
    assert destination(p(cpu="2"), spare(), waiting()) == NEW
    assert destination(p(cpu="2"), spare(), waiting(requires(requirement(POOL, "DoesNotExist")))) == "b"


@pytest.mark.parametrize(
    ("objects", "expected"),
    [
        pytest.param([waiting(cpu="99")], "b", id="a pending pod that fits nowhere does not block"),
        pytest.param([leaving(cpu="99")], "PodsUnschedulable", id="a draining one does"),
        pytest.param(
            [leaving(cpu="6"), o.managed_node("c", "m6i.2xlarge", initialized=False)],
            "b",
            id="but may land on a booting node",
        ),
        pytest.param(
            [leaving(cpu="15"), p(name="r", node=None, cpu="15")], "NeedsMultipleNodes", id="their new nodes count"
        ),
        pytest.param([waiting(cpu="15")], "NoCheaperReplacement", id="and a lone one is priced as the replacement"),
        pytest.param(
            [leaving(cpu="15"), TIMED, o.managed_node("c", "m6i.4xlarge", last_pod_event=o.NOW)],
            "b",
            id="timers do not close nodes to them",
        ),
        pytest.param([p(MATCH_FIELDS)], "b", id="a bound pod's matchFields is ignored"),
    ],
)
def test_what_other_pods_do_to_a_deletion(objects, expected):
    assert destination(p(), spare(), objects) == expected


def test_a_pod_that_failed_is_tried_again_after_the_others():
    assert destination(p(attracted(HOSTNAME), cpu="2"), web("q", "a", cpu="1"), spare()) == "b"
