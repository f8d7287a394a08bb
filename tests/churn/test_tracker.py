import math
import tracemalloc

from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.recording import MarkChange, Reset, WatchEvent
from kubectl_consolidate.history.resets.tracker import MAX_WORKLOADS, ResetCounts, Tracker
from kubectl_consolidate.sources.recording import feed, watched_object
from kubectl_consolidate.value import replace
from tests.support import objects as k
from tests.support.churn import at, node, replica, told

API, WEB = "Deployment/default/api", "Deployment/default/web"


def claim(reset, name="a", **options):
    return node(reset, name, **options)[1]


def started(*pods, reset=500):
    tracker = Tracker()
    tracker.claims_listed([watched_object(claim(reset, name)) for name in "ab"], k.NOW_SECONDS - 400)
    tracker.pods_listed(map(watched_object, pods), k.NOW_SECONDS - 400)
    return tracker


def watch(tracker, *arrivals):
    """Each arrival is how many seconds ago it came, and the object."""
    watch_events = []
    for seconds_ago, raw in arrivals:
        watch_events += tracker.settled(k.NOW_SECONDS - seconds_ago)
        feed(tracker, "MODIFIED", watched_object(raw), k.NOW_SECONDS - seconds_ago)
    changes = [watch_event.change for watch_event in (*watch_events, *tracker.settled(math.inf))]
    return [told(change) if isinstance(change, Reset) else change for change in changes]


def test_each_transition_of_a_pod_is_credited():
    assert watch(
        started(),
        (100, replica("api", "aaaaa", 100)),
        (99.9, claim(100)),
        (80, replica("api", "aaaaa", 100, deleted=at(50))),
        (79.9, claim(80)),
        (60, replica("api", "aaaaa", 100, deleted=at(50), finished=at(62))),
        (59.9, claim(60)),
    ) == [f"100s ago {API} bound certain", f"80s ago {API} terminating certain", f"60s ago {API} terminal certain"]


def test_the_first_of_two_pods_before_a_write_is_only_likely():
    arrivals = (59.9, replica("web", "aaaaa", 60)), (59.8, replica("api", "aaaaa", 60)), (59.7, claim(60))
    assert watch(started(), *arrivals) == [f"60s ago {WEB} bound likely"]


def test_a_change_inside_the_dedupe_window_is_not_credited():
    arrivals = (60.2, replica("web", "aaaaa", 61)), (59.8, replica("api", "aaaaa", 60)), (59.7, claim(60))
    assert watch(started(reset=70), *arrivals) == [f"60s ago {API} bound certain"]


def test_a_write_may_overtake_its_cause():
    assert watch(started(), (59.9, claim(60)), (59, replica("api", "aaaaa", 60))) == [f"60s ago {API} bound certain"]


def test_a_backlog_is_matched_by_timestamps():
    arrivals = (10, replica("web", "aaaaa", 90)), (10, replica("api", "aaaaa", 60)), (9, claim(90)), (9, claim(60))
    assert watch(started(), *arrivals) == [f"90s ago {WEB} bound certain", f"60s ago {API} bound certain"]


def test_daemon_set_pods_and_other_changes_to_a_pod_cause_nothing():
    daemon = k.pod("logs", "a", owner="DaemonSet/logs", created=at(60))
    arrivals = (60, daemon), (60, replica("api", "aaaaa", 500, ready=False)), (59.9, claim(60))
    assert watch(started(replica("api", "aaaaa", 500)), *arrivals) == ["60s ago unknown"]


def test_several_nodes_reset_with_no_pod_change_mean_a_restart():
    assert watch(started(), (59.9, claim(60)), (59.8, claim(60, "b"))) == ["60s ago controller-restart likely"] * 2


def test_resets_found_by_listing_again_are_not_taken_for_a_restart():
    tracker = started()
    tracker.claims_listed([watched_object(claim(60, name)) for name in "ab"], k.NOW_SECONDS)
    tracker.pods_listed([watched_object(replica("api", "aaaaa", 60))], k.NOW_SECONDS)
    assert watch(tracker) == [f"60s ago {API} bound certain", "60s ago unknown"]


def test_the_mark_is_told_after_the_reset_that_removed_it():
    marked = claim(500, conditions=[k.condition("Consolidatable", since=at(200))])
    assert watch(started(), (200, marked), (59.9, claim(60))) == [
        MarkChange(k.NOW_SECONDS - 200, marked=True),
        "60s ago unknown",
        MarkChange(k.NOW_SECONDS - 60, marked=False),
    ]


def test_memory_does_not_grow_with_the_pods_that_have_come_and_gone():
    tracker, reset_counts, pod = started(), ResetCounts(), watched_object(k.pod("x", "a"))

    def churn(first, count):
        for n in range(first, first + count):
            tracker.pod_deleted(replace(pod, name=f"pod-{n}", node_name=f"node-{n}"), k.NOW_SECONDS + n)
            list(tracker.settled(k.NOW_SECONDS + n))
            reset_counts.add(
                WatchEvent(f"claim-{n}", "", "", Reset(n, "pod", "x", "bound", Ref("Job", "ci", f"job-{n}")))
            )
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        early, late = churn(0, MAX_WORKLOADS * 2), churn(MAX_WORKLOADS * 2, MAX_WORKLOADS * 4)
    finally:
        tracemalloc.stop()
    assert late < early * 1.2
    assert reset_counts.causes["pod"] == MAX_WORKLOADS * 6
