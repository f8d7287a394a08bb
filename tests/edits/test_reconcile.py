"""Kubernetes' and Karpenter's reaction to changed objects."""

import json

import pytest

from kubectl_consolidate.catalog.providers import provider_of
from kubectl_consolidate.cluster.meta import Ref, is_true
from kubectl_consolidate.edits.reconcile import reconcile
from kubectl_consolidate.scheduling.resources import admitted_requests
from kubectl_consolidate.value import replace
from tests.support import objects as o
from tests.support.catalogs import pricing_of
from tests.support.cli import run
from tests.support.verdicts import HOSTNAME, PRICES, TYPE, repelled, requires

BASICS = o.basics(instance_types=["m6i.large", "m6i.xlarge"], consolidate_after="5m")
NODES = [o.managed_node("a", "m6i.xlarge"), o.managed_node("b", "m6i.2xlarge")]
NO_NEW_NODES = o.nodepool(limits={"cpu": 1})


def after(objects, *applied, deleted=None, before=None):
    """Applies whole objects, as a manifest does."""
    before, manifest = before or o.snapshot(objects), o.snapshot(*applied)
    pdbs = {pdb.ref: pdb for pdb in (*before.pdbs, *manifest.pdbs)}
    edited = replace(
        before,
        workloads={ref: each for ref, each in {**before.workloads, **manifest.workloads}.items() if ref != deleted},
        pools={**before.pools, **manifest.pools},
        node_classes={**before.node_classes, **manifest.node_classes},
        pdbs=tuple(pdbs.values()),
    )
    return reconcile(before, edited, pricing_of(before, PRICES))


def placed(result):
    return sorted((pod.node_name, admitted_requests(pod.shape)["cpu"]) for pod in result.snapshot.pods)


def counts(result):
    return tuple(map(len, (result.restarted, result.added, result.removed, result.pending, result.provisioned)))


def strategy(field="strategy", **fields):
    return {"spec": {field: fields}}


def test_an_added_replica_lands_on_the_emptier_node_restarts_its_timer_and_opens_the_pdb():
    result = after([BASICS, NODES, o.deployment_with_pods("api", ["a"]), o.pdb("api")], o.deployment("api", replicas=2))
    assert (placed(result), counts(result)) == ([("a", 100), ("b", 100)], (0, 1, 0, 0, 0))
    assert [is_true(claim.conditions, "Consolidatable") for claim in result.snapshot.claims] == [True, False]
    (pdb,) = result.snapshot.pdbs
    assert (pdb.expected, pdb.healthy, pdb.allowed) == (2, 2, 1)


@pytest.mark.parametrize(("pool", "node", "allowed"), [(BASICS[2], "new-node-1", 1), (NO_NEW_NODES, "", 0)])
def test_a_replica_that_fits_nowhere_gets_a_new_node_or_stays_pending(pool, node, allowed):
    alone = {"spec": repelled(HOSTNAME, {"app": "api"})}
    objects = [BASICS[:2], pool, NODES[0], o.deployment_with_pods("api", ["a"], **alone), o.pdb("api")]
    result = after(objects, o.deployment("api", replicas=2, **alone))
    assert [pod.node_name for pod in result.added] == [node]
    assert [state.instance_type for state in result.provisioned] == (["m6i.large"] if node else [])
    assert (len(result.pending), result.snapshot.pdbs[0].allowed) == (1 - allowed, allowed)


@pytest.mark.parametrize(
    ("patch", "pods", "happened"),
    [
        (None, [("new-node-1", 2500)], (1, 0, 0, 0, 1)),
        (strategy(type="Recreate"), [("a", 2500)], (1, 0, 0, 0, 0)),
        (strategy(rollingUpdate={"maxSurge": 0, "maxUnavailable": 1}), [("a", 2500)], (1, 0, 0, 0, 0)),
        ({"spec": {"paused": True}}, [("a", 3000)], (0, 0, 0, 0, 0)),
    ],
)
def test_a_surge_needs_room_beside_the_old_pod(patch, pods, happened):
    objects = [BASICS, NODES[0], o.deployment_with_pods("api", ["a"], cpu="3", patch=patch)]
    result = after(objects, o.deployment("api", cpu="2500m", patch=patch))
    assert (placed(result), counts(result)) == (pods, happened)


def test_a_rollout_whose_pods_fit_nowhere_sticks_with_most_old_pods_running():
    result = after([BASICS, NODES, o.deployment_with_pods("api", ["a"] * 4)], o.deployment("api", replicas=4, cpu="99"))
    assert placed(result) == [("", 99000)] * 2 + [("a", 100)] * 3


def test_a_new_pod_keeps_what_admission_added():
    objects = o.deployment_with_pods("api", ["a"])
    spec = objects[-1]["spec"]
    spec["containers"] = [*spec["containers"], {"name": "proxy", "resources": {"requests": {"cpu": "50m"}}}]
    assert placed(after([BASICS, NODES, objects], o.deployment("api", cpu="200m"))) == [("b", 250)]


def test_scaling_down_takes_the_unready_pod_first():
    objects = o.deployment_with_pods("api", ["a", "a", "b"])
    objects[-1]["status"]["conditions"][1]["status"] = "False"
    assert placed(after([BASICS, NODES, objects], o.deployment("api", replicas=2))) == [("a", 100)] * 2


@pytest.mark.parametrize(
    ("update", "restarted"),
    [({}, ["db-2", "db-1", "db-0"]), ({"rollingUpdate": {"partition": 2}}, ["db-2"]), ({"type": "OnDelete"}, [])],
)
def test_a_stateful_set_restarts_from_its_last_pod_and_keeps_its_volumes(update, restarted):
    common = {"replicas": 3, "patch": strategy("updateStrategy", **update)}
    pods = [o.pod(f"db-{n}", "a", owner="StatefulSet/db", labels={"app": "db"}, claims=[f"data-{n}"]) for n in range(3)]
    result = after([BASICS, NODES, o.statefulset("db", **common), pods], o.statefulset("db", cpu="1", **common))
    assert [pod.name for pod in result.restarted] == restarted
    assert [(pod.name, *pod.claims) for pod in result.snapshot.pods] == [(f"db-{n}", f"data-{n}") for n in range(3)]


def test_a_daemon_set_follows_its_nodes_and_restarts_no_timer():
    only_b = {"spec": requires([o.requirement(TYPE, "In", "m6i.2xlarge")])}
    first = after([BASICS, NODES], o.daemonset("agent"))
    assert placed(first) == [("a", 100), ("b", 100)]
    assert all(is_true(claim.conditions, "Consolidatable") for claim in first.snapshot.claims)
    assert placed(after((), o.daemonset("agent", cpu="1", **only_b), before=first.snapshot)) == [("b", 1000)]
    assert placed(after((), o.daemonset("agent", cpu="5"), before=first.snapshot)) == [("", 5000), ("b", 100)]


def test_a_running_job_keeps_its_pod_and_a_new_one_starts_its_own():
    objects = [BASICS, NODES, o.job("once"), o.pod("once-x", "a", owner="Job/once")]
    assert placed(after(objects, o.job("once", cpu="1"), o.job("twice", cpu="2"))) == [("a", 100), ("b", 2000)]


def test_workloads_come_and_go_with_their_pods():
    objects = [BASICS, NODES, o.deployment_with_pods("api", ["a"])]
    result = after(objects, o.deployment("web", replicas=2, cpu="1"), deleted=Ref("Deployment", "default", "api"))
    assert (placed(result), counts(result)) == ([("a", 1000), ("b", 1000)], (0, 2, 1, 0, 0))
    assert list(result.snapshot.pods_by_workload) == [Ref("Deployment", "default", "web")]


@pytest.mark.parametrize(
    ("owner", "spec", "allowed"),
    [
        ("StatefulSet/db", {"max_unavailable": 1}, 1),
        ("StatefulSet/db", {"min_available": "51%"}, 0),
        ("Job/db", {"min_available": 1}, 1),
        ("Job/db", {"max_unavailable": 1}, 0),
        (None, {"min_available": 1}, 1),
        (None, {"max_unavailable": 1}, 0),
    ],
)
def test_only_a_number_of_available_pods_works_without_a_scale(owner, spec, allowed):
    pods = [o.pod(f"db-{n}", "a", owner=owner, labels={"app": "db"}) for n in range(2)]
    assert after([BASICS, NODES, pods], o.pdb("db", **spec)).snapshot.pdbs[0].allowed == allowed


def template(**fields):
    return {"spec": {"template": fields}}


@pytest.mark.parametrize(
    ("patch", "drifted"),
    [
        (template(metadata={"labels": {"team": "shop"}}), "ab"),
        (template(metadata={"annotations": {"note": "x"}}), "ab"),
        (template(spec={"taints": [o.taint("x")]}), "ab"),
        (template(spec={"startupTaints": [o.taint("x")]}), "ab"),
        (template(spec={"expireAfter": "24h"}), "ab"),
        (template(spec={"terminationGracePeriod": "1h"}), "ab"),
        (template(spec={"nodeClassRef": {"name": "other"}}), "ab"),
        (template(spec={"requirements": [o.requirement(TYPE, "NotIn", "m6i.xlarge")]}), "a"),
        (template(spec={"requirements": []}), ""),
        ({"spec": {"weight": 5, "limits": {"cpu": 1}, "disruption": {"consolidateAfter": "1h"}}}, ""),
    ],
)
def test_a_pool_drifts_by_its_hashed_fields_and_by_requirements_that_no_longer_match(patch, drifted):
    assert after([o.basics(), NODES], o.nodepool(patch=patch)).drifted == [f"{name}-claim" for name in drifted]


CLASS_CHANGES = [
    ({"userData": "echo"}, "certain"),
    ({"tags": {"team": "shop"}}, "certain"),
    ({"kubelet": {"clusterDNS": ["10.0.0.1"]}}, "certain"),
    ({"metadataOptions": {"httpPutResponseHopLimit": 2}}, "certain"),
    ({"amiSelectorTerms": [{"alias": "bottlerocket@latest"}]}, "certain"),
    ({"amiSelectorTerms": [{"alias": "al2023@v20260101"}]}, "possible"),
    ({"subnetSelectorTerms": [{"id": "subnet-1"}]}, "certain"),
    ({"subnetSelectorTerms": [{"tags": {"tier": "private"}}]}, "possible"),
    ({"metadataOptions": {"httpTokens": "required"}, "tags": {}, "ipPrefixCount": 2, "amiFamily": "AL2023"}, "none"),
]


@pytest.mark.parametrize(("spec", "drift"), CLASS_CHANGES)
def test_a_node_class_drifts_by_its_hashed_fields(spec, drift):
    edited = o.ec2nodeclass(patch={"spec": spec})
    (old,), (new,) = (o.snapshot(each).node_classes.values() for each in (o.ec2nodeclass(), edited))
    found = provider_of(old.ref).drift(old, new, o.snapshot(BASICS, NODES).claims[0])
    assert (bool(found.reason), found.is_possible) == (drift == "certain", drift == "possible")
    assert bool(after([BASICS, NODES], edited).drifted) == (drift == "certain")


def test_a_snapshot_keeps_the_digests_and_not_what_they_are_of(tmp_path):
    objects = [
        o.ec2nodeclass(patch={"spec": {"userData": "hunter2"}}),
        o.nodepool(patch=template(metadata={"annotations": {"a": "hunter2"}})),
    ]
    dump, saved = tmp_path / "dump.json", tmp_path / "saved.json"
    dump.write_text(json.dumps(o.as_list(objects, NODES)))
    assert run("snapshot", saved, "-f", dump).status == 0
    assert "hunter2" not in saved.read_text()
    replayed = json.loads(saved.read_text())["items"]
    assert after(replayed, objects).drifted == []
    assert after(replayed, o.ec2nodeclass()).drifted == after(replayed, o.nodepool()).drifted == ["a-claim", "b-claim"]
