"""The controller's log, through the API server's pods/log route."""

import pytest

from tests.support import logs
from tests.support import objects as o
from tests.support.cli import run
from tests.support.controller import STANDBY_METRICS, controller_pod
from tests.support.standin import status

LINES = logs.story().lines
RUNS = {("karpenter-0", "true"): LINES[:20], ("karpenter-0", None): LINES[20:30], ("karpenter-1", None): LINES[30:]}


def serve_log(handler):
    handler.reply("\n".join(RUNS[handler.route.split("/")[-2], handler.query.get("previous")]).encode())


@pytest.fixture(autouse=True)
def controller(server):
    """The first replica has restarted, and the second took over."""
    restarted = {"status": {"containerStatuses": [{"name": "app", "restartCount": 1}]}}
    server.objects += [o.merged(controller_pod("karpenter-0"), restarted), controller_pod("karpenter-1")]
    server.objects.append(o.event("Node/old", "DisruptionTerminating", "Disrupting Node: Drifted", at=o.ago("5m")))
    server.metrics.update(dict.fromkeys(("karpenter-0", "karpenter-1"), STANDBY_METRICS))
    server.always("log", serve_log)


@pytest.fixture
def live(server):
    return lambda *args: run(*args, "--kubeconfig", server.kubeconfig(), "--now", o.NOW)


def test_every_replica_and_its_previous_run_is_read(live):
    report = live("history", "-o", "json").json()
    assert report["evidence"]["log"]["lines"] == len(LINES)
    assert [item["node"] for item in report["items"]] == ["a", "b", "d", "e", "f", "old"]


def test_without_the_permission_there_is_a_note_and_the_events(server, live):
    server.always("log", status(403, "forbidden"))
    result = live("history")
    text = " ".join(result.out.split())
    assert (result.status, len(server.asked_for("/log"))) == (0, 1)
    assert text.startswith("1 node went in 5m, by drift.")
    assert "needs permission to get pods/log" in text


def test_a_replica_that_fails_does_not_lose_the_others(server, live):
    server.faults["log"].insert(0, status(500, "no route to the kubelet"))
    report = live("history", "-o", "json").json()
    assert report["evidence"]["log"]["lines"] == len(LINES) - 10
    assert any("The log of pod kube-system/karpenter-0 was not read" in each for each in report["warnings"])


def test_why_reads_the_log_only_for_a_node_that_is_gone(server, live):
    assert live("why", "a").status == live("why", "--all").status == 0
    assert server.asked_for("/log") == []
    assert "because it was empty" in " ".join(live("why", "d").out.split())


def test_a_snapshot_keeps_it(live, tmp_path):
    live("snapshot", tmp_path / "saved.json")
    replayed = run("history", "-f", tmp_path / "saved.json", "-o", "json").json()
    assert replayed["items"] == live("history", "-o", "json").json()["items"]
    assert len(replayed["items"]) == 6
