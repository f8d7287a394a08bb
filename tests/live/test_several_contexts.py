"""`summary` reads contexts side by side, and signs in to one at a time."""

import json
import os
import subprocess
import sys
import threading
from contextlib import suppress

import pytest

from kubectl_consolidate.cli import summary
from tests.live.test_credentials import plugin
from tests.support.cli import run

pytestmark = [pytest.mark.slow, pytest.mark.posix]


def kubeconfig(server, **users):
    """Write a context for each user."""
    cluster = {"server": server.url, "certificate-authority": str(server.certificate)}
    document = {
        "clusters": [{"name": "cluster", "cluster": cluster}],
        "users": [{"name": name, "user": user} for name, user in users.items()],
        "contexts": [{"name": name, "context": {"cluster": "cluster", "user": name}} for name in users],
    }
    (server.folder / "contexts").write_text(json.dumps(document))
    return server.folder / "contexts"


def errors(path, *words):
    result = run("summary", "--kubeconfig", path, "--trials", "0", "-o", "json", *words)
    return result.status, {each["context"]: each.get("error") for each in json.loads(result.out)["items"]}


def test_contexts_are_read_at_the_same_time(server):
    both = threading.Barrier(2, timeout=30)
    server.faults["nodes"] = [lambda handler: (both.wait(), handler.serve())] * 2
    path = kubeconfig(server, a={"token": "secret"}, b={"token": "secret"})
    assert errors(path, "--all-contexts") == (0, {"a": None, "b": None})
    assert not both.broken


def test_each_context_that_fails_says_why_and_hides_no_other(server, monkeypatch):
    monkeypatch.setattr(summary, "UNATTENDED_SIGN_IN_SECONDS", 0.2)
    monkeypatch.setattr(os, "isatty", lambda _: False)
    waits = {"exec": plugin("import time; time.sleep(60)")}
    path = kubeconfig(server, waits=waits, refused={"token": "wrong"}, good={"token": "secret"})
    status, found = errors(path, "--contexts", "waits,refused", "--contexts", "typo, good")
    assert (status, found.pop("good")) == (1, None)
    causes = {"waits": "gave no answer", "refused": "refused your credentials", "typo": "no context"}
    assert [name for name, cause in causes.items() if cause not in found[name]] == []


def test_each_plugin_has_the_terminal_to_itself(server):
    asks = plugin(
        "import json, sys; print('Code? ', end='', file=sys.stderr, flush=True); token = input(); "
        "print('Thanks', file=sys.stderr); print(json.dumps({'status': {'token': token}}))"
    )
    path = kubeconfig(server, **{name: {"exec": asks} for name in "abcde"})
    terminal, its_end = os.openpty()
    main = "from kubectl_consolidate.cli.main import main; main()"
    command = [sys.executable, "-c", main, "summary", "--all-contexts", "--kubeconfig", path, "--trials", "0"]
    shown, answered = b"", 0
    with subprocess.Popen(
        command, stdin=its_end, stdout=its_end, stderr=its_end, env=os.environ | {"TERM": "xterm"}
    ) as process:
        os.close(its_end)
        with suppress(OSError):  # The terminal closes.
            while more := os.read(terminal, 4096):
                shown += more
                if shown.count(b"Code? ") > answered:
                    answered += 1
                    os.write(terminal, b"secret\n")
    os.close(terminal)
    assert (process.returncode, shown.count(b"Code? secret\r\nThanks"), b"of 5 done" in shown) == (0, 5, True)
