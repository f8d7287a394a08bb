"""ResourceQuotas: which new pods they refuse, and what is offered instead."""

import pytest

from kubectl_consolidate.advice.wording import FixWriter
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.edits.quotas import RaiseQuota, quota_caution
from kubectl_consolidate.edits.reconcile import reconcile
from kubectl_consolidate.edits.requests import LowerRequest
from kubectl_consolidate.edits.workloads import RemovePodDoNotDisrupt
from kubectl_consolidate.playback.impact import WorkloadFacts, impact_of
from kubectl_consolidate.value import replace
from tests.edits.test_reconcile import BASICS, NODES, after, counts, strategy
from tests.support import objects as o
from tests.support import situations
from tests.support.catalogs import pricing_of
from tests.support.quotas import quota
from tests.support.verdicts import PRICES

API = Ref("Deployment", "default", "api")


def cluster(*more, replicas=1, **workload):
    return [BASICS, NODES, o.deployment_with_pods("api", ["a"] * replicas, cpu="1", **workload), *more]


def of_class(operator, *names):
    return {"matchExpressions": [{"scopeName": "PriorityClass", "operator": operator, "values": list(names)}]}


@pytest.mark.parametrize(
    ("limit", "needed"),
    [
        (quota({"requests.cpu": "1500m"}, {"requests.cpu": "1"}), {"requests.cpu": 2000}),
        (quota({"cpu": "1500m"}), {"cpu": 2000}),
        (quota({"requests.cpu": "2"}, {"requests.cpu": "1"}), None),
        (quota({"requests.cpu": "2"}, {"requests.cpu": "1100m"}), {"requests.cpu": 2100}),
        (quota({"pods": "1"}), {"pods": 2}),
        (quota({"count/pods": "1"}), {"count/pods": 2}),
        (quota({"limits.cpu": "99"}), {}),
        (quota({"services": "1", "requests.nvidia.com/gpu": "0"}, {"services": "3"}), None),
        (quota({"pods": "1"}, namespace="other"), None),
        (quota({"pods": "1"}, scopes=["BestEffort"]), None),
        (quota({"pods": "1"}, scopes=["Terminating"]), None),
        (quota({"pods": "1"}, scopes=["NotBestEffort", "NotTerminating"]), {"pods": 2}),
        (quota({"pods": "1"}, scopeSelector=of_class("In", "high")), None),
        (quota({"pods": "1"}, scopeSelector=of_class("NotIn", "high")), {"pods": 2}),
    ],
)
def test_a_replica_is_created_only_if_the_quota_has_room(limit, needed):
    result = after(cluster(limit), o.deployment("api", replicas=2, cpu="1"))
    assert [dict(each.refusal.needed) for each in result.refused] == ([] if needed is None else [needed])
    assert len(result.snapshot.pods) == 1 + len(result.added) == (2 if needed is None else 1)


def test_a_refused_surge_pod_leaves_the_rollout_stuck_and_counts_as_pending():
    objects = cluster(quota({"pods": "2"}), replicas=2)
    result = after(objects, o.deployment("api", replicas=2, cpu="500m"))
    assert (counts(result), result.snapshot.pods) == ((0, 0, 0, 0, 0), o.snapshot(objects).pods)
    impact = impact_of(result.stoppages, WorkloadFacts(result.snapshot, o.snapshot(objects)))
    assert [(each.workload.name, each.effect) for each in impact] == [("api", "pending")]


@pytest.mark.parametrize(("replicas", "patch"), [(4, None), (1, strategy(type="Recreate"))])
def test_a_rollout_uses_the_room_that_its_old_pods_free(replicas, patch):
    objects = cluster(quota({"cpu": str(replicas)}), replicas=replicas, patch=patch)
    result = after(objects, o.deployment("api", replicas=replicas, cpu="900m", patch=patch))
    assert (len(result.restarted), result.refused) == (replicas, [])
    assert result.snapshot.quotas["default"][0].used == {"cpu": 900 * replicas}


def fixes_of(objects):
    [node] = situations.ask(objects, "why", "a", "-o", "json").json()["items"]
    return [fix for _, fix in situations.fixes_in(node)]


def test_a_replica_is_offered_with_the_room_that_it_needs():
    fix = fixes_of(situations.full_quota())[0]
    assert (fix["kind"], fix["object"]) == ("quota", "ResourceQuota/default/team")
    assert [each["spec"] for each in (fix["patch"], *fix["otherPatches"])] == [{"hard": {"pods": "2"}}, {"replicas": 2}]
    assert fix["command"].endswith(" && kubectl -n default scale deployment/api --replicas=2")


def test_a_replica_that_is_refused_today_starts_once_the_quota_is_raised():
    objects = [situations.full_quota(), o.deployment("api", replicas=2, patch={"metadata": {"resourceVersion": "9"}})]
    [node] = situations.ask(objects, "why", "a", "-o", "json").json()["items"]
    assert node["findings"][0]["details"]["refusedReplica"]["quota"] == "ResourceQuota/default/team"
    assert fixes_of(objects)[0]["patch"]["spec"] == {"hard": {"pods": "2"}}
    before = o.snapshot(objects)
    edit = RaiseQuota(before.quotas["default"][0].ref, (("pods", 2),), API)
    result = reconcile(before, edit.apply(before), pricing_of(before, PRICES))
    assert (len(result.added), result.snapshot.pdbs[0].allowed) == (1, 1)


@pytest.mark.parametrize(("pods", "patched"), [("1", "Pod"), ("2", "Deployment")])
def test_with_no_room_to_surge_the_annotation_comes_off_the_running_pods(pods, patched):
    marked = {"metadata": {"annotations": {o.DO_NOT_DISRUPT: "true"}}}
    objects = o.deployment_with_pods("api", ["a"], patch={"spec": {"template": marked}})
    objects[-1]["metadata"].update(marked["metadata"])
    wording = FixWriter(o.snapshot(BASICS, NODES, objects, quota({"pods": pods}))).word(RemovePodDoNotDisrupt(API))
    assert [each["kind"] for each in wording.patches] == [patched]


def test_a_fix_says_when_its_pod_is_refused_or_could_not_be_checked():
    cut, roomy = LowerRequest(API, "app", "cpu", 1000, 500), o.snapshot(cluster(quota({"cpu": "1500m"})))
    assert quota_caution(cut, roomy) == ""
    assert "cpu: 1500m" in quota_caution(cut, o.snapshot(cluster(quota({"cpu": "1"}))))
    unread = replace(roomy, quotas={}, unreadable={"ResourceQuota": "list resourcequotas"})
    assert "Not checked" in FixWriter(unread).word(cut).caution
