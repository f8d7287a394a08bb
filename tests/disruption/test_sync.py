"""A controller whose state is not synced does nothing, and that is said first."""

import json

import pytest

from tests.support import objects as o
from tests.support import verdicts as v
from tests.support.cli import run
from tests.support.situations import ask, said

IDLE = o.managed_node("a")
LOST = [
    o.unmanaged_node("b"),
    o.pod("db", "b", claims=["data"]),
    o.pvc("data", "gone", patch={"status": {"phase": "Lost"}}),
]


def metrics(synced, seconds=None):
    age = [] if seconds is None else [f"karpenter_cluster_state_unsynced_time_seconds {seconds}"]
    return [*v.PRICES, f"karpenter_cluster_state_synced {synced}", *age]


def orphan(created="3h"):
    patch = {"metadata": {"creationTimestamp": o.ago(created)}, "spec": {"providerID": None}}
    return o.unmanaged_node("orphan", labels={"karpenter.sh/nodepool": "default"}, patch=patch)


def stall(*objects, **options):
    found = [each for each in v.why(IDLE, *objects, **options)["findings"] if each["code"] == "ClusterNotSynced"]
    return found[0] if found else None


def test_the_metrics_alone_show_a_stall_its_age_and_the_restart():
    found = stall(o.karpenter("1.14.0"), prices=metrics(0, 64800))
    assert "unsynced, and doing nothing, for 18h" in found["message"]
    assert "It is fixed in 1.14.3 and 1.15.0." in found["message"]
    assert found["fix"]["command"] == "kubectl -n kube-system rollout restart deployment/karpenter"
    plan = v.ask(["plan"], v.cluster(IDLE), prices=metrics(0, 64800))
    assert (plan["steps"], plan["stalledBy"]["code"]) == ([], "ClusterNotSynced")
    assert plan["fixes"][0]["summary"] == "restart the controller"


def test_without_an_age_in_the_metrics_the_oldest_pending_pod_gives_one():
    waiting = o.pod("big", cpu="500", created=o.ago("16h"))
    assert "pod default/big has been pending for 16h" in stall(waiting, prices=metrics(0))["message"]


def test_a_moment_without_sync_is_no_stall():
    assert stall(prices=metrics(0, 3))["clears"] == "by-waiting"
    assert v.next_step(IDLE, prices=metrics(0, 3)) == ("empty", "a")


@pytest.mark.parametrize("command", [("why", "a"), ("why", "--all"), ("plan",), ("churn",)])
@pytest.mark.parametrize(("synced", "status"), [(0, 3), (1, 0)])
def test_the_exit_code_reports_it(tmp_path, command, synced, status):
    scrape = tmp_path / "metrics.txt"
    scrape.write_text("\n".join(metrics(synced, 600)))
    dump = json.dumps(o.as_list(v.cluster(IDLE)))
    assert run(*command, "--exit-code", "-f", "-", "--now", o.NOW, "--prices", scrape, stdin=dump).status == status


@pytest.mark.parametrize(
    ("objects", "certain"),
    [
        pytest.param([orphan(), o.karpenter("1.2.1")], True, id="before 1.3 every pass needs every Node"),
        pytest.param([orphan(), o.lease(acquired=o.ago("1h"))], True, id="started since"),
        pytest.param([orphan(), o.lease(acquired=o.ago("9h"))], None, id="synced before the Node came"),
        pytest.param([orphan()], False, id="start unknown"),
        pytest.param([orphan("1m"), o.karpenter("1.2.1")], None, id="a Node that has only just joined"),
        pytest.param(LOST, False, id="a volume that does not exist"),
        pytest.param([o.karpenter(patch={"spec": {"replicas": 0}})], True, id="scaled to zero"),
        pytest.param(
            [o.karpenter(patch={"spec": {"replicas": 0}}), o.event("Node/b", "Unconsolidatable", at=o.ago("2m"))],
            None,
            id="running outside the cluster",
        ),
    ],
)
def test_causes_that_the_objects_show(objects, certain):
    found = stall(*objects)
    assert (found and found["details"]["certain"]) == certain
    assert (v.next_step(IDLE, *objects) is None) == bool(certain)


def test_the_metrics_settle_a_doubt_and_a_restart_is_not_offered_where_it_cannot_help():
    assert stall(LOST, prices=metrics(1)) is None
    found = stall(LOST, prices=metrics(0, 900))
    assert found["details"]["certain"]
    assert "PersistentVolume gone, which does not exist" in found["message"]
    assert "rollout restart" not in str(found)


def test_drift_does_not_go_ahead_during_a_stall():
    item = v.why(o.managed_node("a", conditions=v.drifted()), prices=metrics(0, 600))
    assert (item["overriddenBy"], v.finding(item, "Drifted")["clears"]) == ("ClusterNotSynced", "never")


def test_a_plan_says_that_it_assumes_a_doubtful_stall_away():
    assert "The plan assumes that it is not stalled." in said(v.cluster(IDLE, LOST), "plan")
    assert ask(v.cluster(IDLE, LOST), "plan", "--exit-code").status == 3


def test_time_that_passes_in_a_plan_is_no_sign_of_a_stall():
    waiting = o.managed_node("a", consolidatable=False, last_pod_event=o.ago("1m"))
    objects = v.cluster(o.karpenter(patch={"spec": {"replicas": 0}}), o.nodepool(consolidate_after="9h"), waiting)
    assert v.ask(["plan"], objects, prices=None)["afterWaiting"]["steps"][0]["nodes"] == ["a"]
