import random

import pytest

from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.recording import Period, Recording, Reset, WatchedNode
from tests.support import objects as k
from tests.support.churn import (
    an_hour_of_events,
    at,
    happened,
    history,
    job_name,
    killed,
    node,
    replica,
    scheduled,
    surviving_run,
    told,
    vanished_run,
)

API = "Deployment/default/api"
REPORT = "CronJob/default/report"


def elected(seconds_ago, lease="karpenter-leader-election"):
    return happened(f"Lease/kube-system/{lease}", "LeaderElection", "x became leader", seconds_ago)


def limited(history_limit):
    return k.cronjob("report", patch={"spec": {"successfulJobsHistoryLimit": history_limit}})


LAST_RESETS = {
    "a pod was bound, long after its creation": (
        [replica("api", "aaaaa", 500, scheduled=at(61))],
        f"{API} bound certain",
    ),
    "a pod finished": ([surviving_run("report", 90, runtime=30)], f"{REPORT} terminal certain"),
    "a pod was deleted, its grace period ago": (
        [replica("api", "aaaaa", 500, deleted=at(30))],
        f"{API} terminating certain",
    ),
    "the kubelet's final delete rewrote the deletion time": (
        [
            replica("api", "aaaaa", 500, deleted=at(1), patch={"metadata": {"deletionGracePeriodSeconds": 0}}),
            killed("api-5d9f-aaaaa", 60),
        ],
        f"{API} terminating certain",
    ),
    "a bare pod was bound": ([k.pod("debug", "a", created=at(60))], "Pod/default/debug bound certain"),
    "a pod of another kind of owner was bound": (
        [k.pod("ci-1", "a", owner="Workflow/ci", created=at(60))],
        "Workflow/default/ci bound certain",
    ),
    "a vanished pod was bound": ([k.deployment("api"), scheduled("api-5d9f-aaaaa", 60)], f"{API} bound certain"),
    "a vanished pod was deleted, and only a sibling names its owner": (
        [replica("api", "bbbbb", 500, on="b"), killed("api-5d9f-aaaaa", 60)],
        f"{API} terminating certain",
    ),
    "a vanished pod was scaled down, and only events name its owner": (
        [
            happened("Deployment/default/api", "ScalingReplicaSet", "Scaled down replica set api-5d9f from 2 to 1", 60),
            happened("ReplicaSet/default/api-5d9f", "SuccessfulDelete", "Deleted pod: api-5d9f-aaaaa", 60),
            scheduled("api-5d9f-aaaaa", 500),
        ],
        f"{API} terminating certain",
    ),
    "a vanished pod had a name that was cut short": (
        [k.replicaset("x" * 60 + "-5d9f", owner="Deployment/api"), killed("x" * 58 + "aaaaa", 60)],
        f"{API} terminating certain",
    ),
    "a vanished pod has no known owner": ([killed("debug", 60)], "Pod/default/debug terminating likely"),
    "a StatefulSet pod was deleted, and its namesake runs elsewhere": (
        [
            k.pod("db-0", "b", owner="StatefulSet/db", created=at(55)),
            killed("db-0", 60, patch={"involvedObject": {"uid": "older"}}),
        ],
        "StatefulSet/default/db terminating certain",
    ),
    "a vanished Job finished, and its CronJob is gone too": (
        [vanished_run("report", 90, runtime=30)],
        f"{REPORT} terminal likely",
    ),
    "a TTL cleaned up a finished pod": (
        [k.cronjob("report", ttl=100), vanished_run("report", 166, runtime=5)],
        f"{REPORT} terminating likely",
    ),
    "a history limit cleaned up a finished pod, with an event": (
        [
            vanished_run("report", 900),
            happened("CronJob/default/report", "SuccessfulDelete", f"Deleted job {job_name('report', 900)}", 60),
            killed("other", 100),
        ],
        f"{REPORT} terminating likely",
    ),
    "a history limit cleaned up a finished pod when a run elsewhere ended": (
        [limited(1), vanished_run("report", 900), surviving_run("report", 76, on="b"), killed("other", 100)],
        f"{REPORT} terminating likely",
    ),
    "a pod shut down slowly": ([k.deployment("api"), killed("api-5d9f-aaaaa", 85)], f"{API} terminal likely"),
    "two workloads changed in the same second": (
        [replica("api", "aaaaa", 500, deleted=at(30)), replica("web", "aaaaa", 60)],
        f"{API} terminating likely",
    ),
    "a second pod came within the dedupe window": (
        [replica("api", "aaaaa", 60), replica("web", "aaaaa", 55)],
        f"{API} bound certain",
    ),
    "the timestamp is a few seconds off": ([replica("api", "aaaaa", 64)], f"{API} bound likely"),
    "the controller restarted, by its event": (
        [replica("api", "aaaaa", 500), elected(61)],
        "controller-restart certain",
    ),
    "the controller restarted, by its Lease": (
        [replica("api", "aaaaa", 500), k.lease(acquired=at(60))],
        "controller-restart certain",
    ),
    "the controller restarted just as a pod was bound": (
        [replica("api", "aaaaa", 500), replica("web", "aaaaa", 60), elected(60)],
        "controller-restart certain",
    ),
    "a new controller took a while to reach the node": (
        [replica("api", "aaaaa", 500), elected(80)],
        "controller-restart likely",
    ),
    "another controller restarted": ([replica("api", "aaaaa", 500), elected(60, "kube-scheduler")], "unknown"),
    "a DaemonSet pod was bound": ([k.pod("logs-aaaaa", "a", owner="DaemonSet/logs", created=at(60))], "unknown"),
    "a vanished DaemonSet pod was deleted": ([k.daemonset("logs"), killed("logs-aaaaa", 60)], "unknown"),
    "a container failed its liveness probe": (
        [happened("Pod/default/x", "Killing", "Container app failed liveness probe, will be restarted", 60, host="a")],
        "unknown",
    ),
    "the pod was on another node": ([replica("api", "aaaaa", 60, on="b")], "unknown"),
    "a pod was deleted too long before to have shut down slowly": ([killed("debug", 900)], "unknown"),
    "two workloads could have shut down slowly": ([killed("one", 85), killed("two", 84)], "unknown"),
}


@pytest.mark.parametrize("case", LAST_RESETS)
def test_the_last_reset_is_attributed_when(case):
    objects, expected = LAST_RESETS[case]
    assert told(history(node(reset=60), objects).last) == f"60s ago {expected}"


def test_a_timer_that_was_never_reset_has_no_history():
    assert history(node(), replica("api", "aaaaa", 60)).last is None


def test_timers_that_all_began_together_with_no_pod_change_imply_a_restart():
    cluster = [[node(7200, name), replica("api", name * 5, 50_000, on=name)] for name in "abc"]
    assert told(history(cluster).last) == "7200s ago controller-restart likely"


def test_no_restart_is_implied_if_a_node_with_a_pod_kept_an_older_timer():
    cluster = [[node(7200 + 900 * (name == "d"), name), replica("api", name * 5, 50_000, on=name)] for name in "abcd"]
    assert told(history(cluster).last) == "7200s ago unknown"


def test_the_dedupe_window_drops_changes_and_does_not_move_with_them():
    pods = [replica("api", f"p{bound}", bound) for bound in (100, 94, 91, 90, 81, 60, 55)]
    resets = history(node(reset=60), pods, an_hour_of_events()).resets
    assert [k.NOW_SECONDS - reset.at for reset in resets] == [100, 90, 60]


def test_resets_are_counted_by_workload_and_a_restart_counts_for_none():
    runs = [vanished_run("report", started) for started in (1800, 900)]
    found = history(node(reset=60), limited(0), runs, replica("api", "aaaaa", 3000), elected(60))
    assert [(str(workload), count) for workload, count in found.by_workload()] == [(REPORT, 4), (API, 1)]


def test_a_restart_does_not_reset_a_node_that_had_no_pod():
    assert len(history(node(reset=60), replica("api", "aaaaa", 60), elected(600)).resets) == 1


def test_resets_older_than_the_events_are_only_likely():
    found = history(node(reset=60), [replica("api", f"p{n}", n) for n in (9000, 900, 60)], an_hour_of_events())
    assert found.evidence_since == k.NOW_SECONDS - 3600
    assert [reset.certain for reset in found.resets] == [False, True, True]


def test_karpenters_own_events_do_not_vouch_for_the_others():
    assert history(node(reset=60), k.event("Node/a", "Unconsolidatable", at=at(3000))).evidence_since is None


def test_evidence_reaches_no_further_back_than_the_node():
    young = node(reset=60, claim_patch={"metadata": {"creationTimestamp": at(600)}})
    found = history(young, an_hour_of_events(), killed("on-an-earlier-namesake", 2000))
    assert (found.evidence_since, found.whole_life, len(found.resets)) == (k.NOW_SECONDS - 600, True, 1)


def recording(*resets, span=(20_000, 0)):
    spans = (Period(*(k.NOW_SECONDS - seconds for seconds in span)),)
    return Recording({"a-claim": WatchedNode("a", "default", resets)}, spans)


def seen(seconds_ago, owner):
    return Reset(k.NOW_SECONDS - seconds_ago, "pod", "default/x", "bound", Ref(*owner.split("/")), certain=True)


def test_a_recording_reaches_past_the_events_and_overrules_the_traces():
    watched = recording(seen(10_000, REPORT), seen(60, "Job/default/by-hand"))
    objects = [k.job("by-hand", owner="CronJob/report"), replica("api", "aaaaa", 500), an_hour_of_events()]
    found = history(node(reset=60), objects, recording=watched)
    assert list(map(told, found.resets)) == [f"10000s ago {REPORT} bound certain", f"60s ago {REPORT} bound certain"]
    assert found.evidence_since == k.NOW_SECONDS - 20_000


def test_a_recording_that_ended_before_the_events_begin_does_not_extend_their_reach():
    watched = recording(seen(10_000, REPORT), span=(20_000, 9000))
    found = history(node(reset=60), replica("api", "aaaaa", 60), an_hour_of_events(), recording=watched)
    assert (len(found.resets), found.evidence_since) == (2, k.NOW_SECONDS - 3600)


def test_the_order_of_the_input_does_not_matter():
    objects = k.flatten(node(reset=60), limited(1), [vanished_run("report", n) for n in (900, 600, 300)])
    objects += [replica(name, "aaaaa", 60) for name in ("api", "web", "db")]
    shuffled = random.Random(1).sample(objects, len(objects))
    assert history(shuffled) == history(objects)
