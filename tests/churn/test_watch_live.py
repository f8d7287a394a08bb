"""`kubectl consolidate churn --watch` against a real API server. The tests play Karpenter's part."""

import json
import signal
import subprocess
import time
from contextlib import contextmanager

import pytest

from kubectl_consolidate.cluster.times import format_time
from tests.support import objects as k
from tests.support.apiserver import ApiServer, binary, wait_until
from tests.support.churn import node


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with ApiServer(tmp_path_factory.mktemp("cluster")) as server:
        server.install_crds()
        nodes = [node(name=name) for name in ("a", "b", "c", "d")], node(name="batch-1", pool="batch")
        server.load(k.flatten(k.basics(consolidate_after="10m"), k.nodepool("batch"), nodes))
        yield server


class Watcher:
    def __init__(self, process, folder):
        self.process = process
        self.out, self.err = folder / "out", folder / "err"

    def wait_for(self, text, stream="out"):
        def printed():
            assert self.process.poll() is None, self.err.read_text()
            return text in getattr(self, stream).read_text()

        wait_until(printed, repr(text))

    def stop(self, by=signal.SIGINT):
        self.process.send_signal(by)
        assert self.process.wait(30) == 0
        assert "Traceback" not in self.err.read_text()
        return self.out.read_text()


@contextmanager
def watching(server, folder, *flags):
    command = [binary("kubectl"), "consolidate", "churn", "--watch", *map(str, flags)]
    with (folder / "out").open("w") as out, (folder / "err").open("w") as err:
        process = subprocess.Popen(command, env=server.environment(), stdout=out, stderr=err)
    try:
        watcher = Watcher(process, folder)
        watcher.wait_for("Watching", "err")
        yield watcher
    finally:
        process.kill()
        process.wait()


def bind(server, deployment, on):
    labels, owner = {"pod-template-hash": "5d9f"}, f"ReplicaSet/{deployment}-5d9f"
    secret = {
        "containers": [{"name": "app", "image": "x", "args": ["hunter2"], "env": [{"name": "K", "value": "hunter2"}]}]
    }
    pod = k.pod(
        f"{deployment}-5d9f-x7k2p", on, owner=owner, labels=labels, created=format_time(time.time()), spec=secret
    )
    server.create(pod)
    return pod


def reset(server, name):
    status = {"lastPodEventTime": format_time(time.time()), "conditions": [k.condition("Initialized")]}
    server.patch(node(name=name)[1], {"status": status})


def mark(server, name):
    conditions = [k.condition("Initialized"), k.condition("Consolidatable", since=format_time(time.time() - 1))]
    server.patch(node(name=name)[1], {"status": {"conditions": conditions}})


def test_resets_and_marks_are_printed_and_recorded_through_a_restart_of_the_server(server, tmp_path):
    doomed, recording = bind(server, "old", "b"), tmp_path / "churn.jsonl"
    with watching(server, tmp_path, "--record", recording) as watcher:
        mark(server, "a")
        watcher.wait_for("a  Consolidatable set")
        bind(server, "api", "a")
        reset(server, "a")
        watcher.wait_for("a  Consolidatable removed")

        server.stop()
        watcher.wait_for("Trying again", "err")
        server.start()
        watcher.wait_for("connected again", "err")

        server.delete(doomed, grace=300)
        reset(server, "b")
        watcher.wait_for("b  reset")
        out = watcher.stop()

    assert "a  reset by Deployment default/api: default/api-5d9f-x7k2p was bound" in out
    assert "b  reset by Deployment default/old: default/old-5d9f-x7k2p was deleted" in out
    assert ": 2 resets. Consolidatable was set 1 time and removed 1 time." in out
    assert "hunter2" not in recording.read_text()
    records = [json.loads(line) for line in recording.read_text().splitlines()]
    assert [each["owner"] for each in records if "owner" in each] == [
        "Deployment/default/api",
        "Deployment/default/old",
    ]
    assert records[-1]["type"] == "watched"


def test_a_reset_missed_while_the_version_expired_is_found_by_listing_again(server, tmp_path):
    with watching(server, tmp_path) as watcher:
        watcher.process.send_signal(signal.SIGSTOP)
        server.restart()
        bind(server, "missed", "c")
        reset(server, "c")
        server.restart()  # its watch cache now starts after those changes
        watcher.process.send_signal(signal.SIGCONT)
        watcher.wait_for("c  reset by Deployment default/missed")
        watcher.stop()
    assert "expired and was started again" in watcher.err.read_text()


def test_json_lines_show_only_the_chosen_pool(server, tmp_path):
    with watching(server, tmp_path, "--nodepool", "batch", "-o", "json") as watcher:
        for name in ("d", "batch-1"):
            bind(server, f"on-{name}", name)
            reset(server, name)
        watcher.wait_for("on-batch-1")
        (line,) = watcher.stop(by=signal.SIGTERM).splitlines()
    assert json.loads(line).items() >= {"type": "reset", "node": "batch-1", "nodePool": "batch"}.items()


def test_a_missing_permission_is_named(server):
    server.kubectl("create", "clusterrole", "lister", "--verb=list", "--resource=pods,nodes,nodeclaims,nodepools")
    server.kubectl("create", "clusterrolebinding", "lister", "--clusterrole=lister", "--user=limited")
    wait_until(lambda: server.kubectl("get", "pods", user="limited").returncode == 0, "the role to apply")
    result = server.kubectl("consolidate", "churn", "--watch", user="limited")
    assert result.returncode == 1
    assert "error: churn --watch needs the permission to watch " in result.stderr


def test_an_unknown_node_is_refused_before_watching(server):
    result = server.kubectl("consolidate", "churn", "--watch", "batch-2")
    assert (result.returncode, len(result.stderr.splitlines())) == (1, 1)
    assert "batch-1" in result.stderr
