"""ResourceQuotas: which new pods they refuse, and what is offered instead."""

import pytest

from kubectl_consolidate.playback.impact import impact_of
from kubectl_consolidate.playback.replicas import WorkloadFacts
from tests.edits.test_reconcile import BASICS, NODES, after, counts, strategy
from tests.support import objects as o
from tests.support.quotas import quota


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
