"""A watch that has started goes on, and vouches only for what it saw."""

import json
import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager

import pytest

from kubectl_consolidate.cluster.recording import Period, WatchEvent
from kubectl_consolidate.cluster.times import format_time
from kubectl_consolidate.sources.connection import ConnectionFlags
from kubectl_consolidate.sources.live import watch
from kubectl_consolidate.sources.live.api import connect
from kubectl_consolidate.sources.live.watch import ConnectionNews, Watch
from tests.support import objects as o
from tests.support.apiserver import wait_until
from tests.support.relays import server_tls
from tests.support.standin import hang, status, succeed


@pytest.fixture(autouse=True)
def brisk(monkeypatch, server):
    monkeypatch.setattr(watch, "RETRY_PAUSES", (0.01,))
    monkeypatch.setattr(watch, "PROBE_SECONDS", 0.1)
    monkeypatch.setattr(watch, "WATCH_SECONDS", 0.3)
    monkeypatch.setattr(watch, "_TICK_SECONDS", 0.02)
    script(server, "pods")
    script(server, "nodeclaims")


def streaming(*events):
    """As a front end that does not chunk: the body ends when the connection does."""

    def answer(handler):
        if "watch" not in handler.query:
            return succeed(handler)
        handler.close_connection = True
        handler.wfile.write(b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n")
        for event in events:
            if int(event["object"]["metadata"]["resourceVersion"]) > int(handler.query["resourceVersion"]):
                handler.wfile.write(json.dumps(event).encode() + b"\n")
        return handler.server.stopping.wait(float(handler.query["timeoutSeconds"]))

    return answer


def script(server, plural, *faults, then=None):
    """The list succeeds, and the watches meet these faults."""
    server.faults[plural] = [succeed, *faults, *[then or streaming()] * 1000]


def reset():
    claim = o.managed_node("a")[1]
    claim["metadata"]["resourceVersion"] = "2"
    claim["status"]["lastPodEventTime"] = format_time(time.time())
    return {"type": "MODIFIED", "object": claim}


@contextmanager
def following(kubeconfig):
    api = connect(ConnectionFlags(kubeconfig=kubeconfig))
    followed, entries = Watch(api), []
    thread = threading.Thread(target=lambda: entries.extend(followed.follow()))
    thread.start()
    try:
        yield entries
    finally:
        followed.stop()
        thread.join()
        api.close()


def of_type(entries, kind):
    return [entry for entry in entries if isinstance(entry, kind)]


def page(body):
    return lambda handler: handler.reply(body)


@pytest.mark.parametrize(
    "fault",
    [*map(status, (401, 403, 404, 408, 502)), page(b"<html>Sign in</html>"), page(b""), page({"kind": "Status"})],
    ids=["401", "403", "404", "408", "502", "html", "empty", "json"],
)
@pytest.mark.slow_but_one_in(5)
def test_any_failure_is_ridden_out_and_announced_once(server, fault):
    script(server, "nodeclaims", streaming(), *[fault] * 8, then=streaming(reset()))
    with following(server.kubeconfig()) as entries:
        wait_until(lambda: ConnectionNews("resumed") in entries, "the watch to resume", 20)
    assert [notice.what for notice in of_type(entries, ConnectionNews)] == ["lost", "resumed"]
    assert len(of_type(entries, WatchEvent)) == 1


def test_a_gateway_with_another_certificate_is_ridden_out(server, stranger):
    with following(server.kubeconfig()) as entries:
        usual, server.tls = server.tls, server_tls(*stranger)
        wait_until(lambda: "cannot trust" in str(entries), "a refusal", 20)
        server.tls = usual
        wait_until(lambda: ConnectionNews("resumed") in entries, "the watch to resume", 20)
    assert of_type(entries, ConnectionNews)[-1] == ConnectionNews("resumed")


@pytest.mark.posix
def test_a_renewal_may_fail_or_give_the_old_token(server, tmp_path):
    token = tmp_path / "token"
    token.write_text('{"status": {"token": "secret"}}')
    with following(server.kubeconfig(exec={"command": "/bin/cat", "args": [str(token)]})) as entries:
        server.tokens = {"new"}
        wait_until(lambda: "refused your credentials" in str(entries), "a refusal", 20)
        token.unlink()
        wait_until(lambda: "failed with exit status" in str(entries), "a failed renewal", 20)
        token.write_text('{"status": {"token": "new"}}')
        wait_until(lambda: ConnectionNews("resumed") in entries, "the watch to resume", 20)


def test_a_silent_connection_vouches_for_nothing(server, monkeypatch):
    monkeypatch.setattr(watch, "CATCH_UP_SECONDS", 0.5)
    script(server, "nodeclaims", then=hang)
    with following(server.kubeconfig()) as entries:
        wait_until(lambda: len(server.asked_for("/pods")) > 3, "the watch of pods to go round", 20)
    assert [entry.what for entry in entries] == ["unconfirmed"]


def test_what_a_silent_connection_missed_is_fetched_before_the_last_period(server):
    script(server, "nodeclaims", hang, then=streaming(reset()))
    with following(server.kubeconfig()) as entries:
        wait_until(lambda: len(server.asked_for("/pods")) > 5, "over a second to pass", 20)
    assert [type(entry) for entry in entries] == [WatchEvent, Period]


@pytest.mark.parametrize("ending", ["SIGHUP", "closed pipe"])
@pytest.mark.slow_but_one_in(6)
@pytest.mark.posix
def test_a_reset_that_arrived_is_recorded_however_the_run_ends(server, tmp_path, ending):
    script(server, "nodeclaims", then=streaming(reset()))
    recording = tmp_path / "churn.jsonl"
    command = [sys.executable, "-c", "from kubectl_consolidate.cli.main import main; main()", "churn", "--watch"]
    command += ["--record", recording, "--kubeconfig", server.kubeconfig()]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        wait_until(lambda: len(server.asked_for("/nodeclaims")) > 1, "the watch to start", 30)
        if ending == "SIGHUP":
            time.sleep(1)  # A recording counts in whole seconds.
            process.send_signal(signal.SIGHUP)
            assert "1 reset" in process.stdout.read()
        else:
            process.stdout.close()
    assert process.returncode == (0 if ending == "SIGHUP" else 141)
    types = [json.loads(line)["type"] for line in recording.read_text().splitlines()]
    assert ("reset" in types, types[-1]) == (True, "watched")
