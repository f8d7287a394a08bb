"""Work spread over the cores gives the same answer, says how long it will take, and leaves no process behind."""

import errno
import io
import os
import select
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from types import SimpleNamespace

import pytest

from benchmarks import generate
from kubectl_consolidate.cli import reporting, workers
from kubectl_consolidate.errors import ConsolidateError
from tests.support import objects
from tests.support.cli import run

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")


@pytest.fixture
def cores(monkeypatch):
    """Sets the number of cores. Workers then start at once."""
    monkeypatch.setattr(workers, "SERIAL_SECONDS", 0)
    return lambda count: monkeypatch.setattr(workers, "usable_cores", lambda: count)


@pytest.fixture
def in_child():
    """Wraps work so that the parent waits until a child has taken some."""
    parent, (reading, writing) = os.getpid(), os.pipe()

    def wrap(work):
        def wrapped(number):
            if os.getpid() == parent:
                assert select.select([reading], [], [], 60)[0]
            else:
                os.write(writing, b".")
            return work(number)

        return wrapped

    yield wrap
    os.close(reading)
    os.close(writing)


def mapped(work, numbers, shared=tuple):
    with workers.ForkedMap(shared) as forked_map:
        return list(forked_map(work, numbers))


@pytest.mark.parametrize("count", [0, 1, 2, 7, 1000])
def test_results_come_in_order(cores, count):
    cores(3)
    numbers = range(5, 5 + count)
    assert mapped(lambda number: number * number, numbers) == [number * number for number in numbers]


def test_work_begins_before_its_results_are_read_and_is_stopped_if_they_never_are(cores):
    cores(2)
    reading, writing = os.pipe()

    def work(number):
        os.write(writing, f"{os.getpid():20}".encode())
        return -number

    with workers.ForkedMap() as lazy_map:
        lazy_map(work, [1, 2])
        assert select.select([reading], [], [], 60)[0]
        child = int(os.read(reading, 20))
        assert list(lazy_map(work, range(3))) == [0, -1, -2]
    os.close(reading)
    os.close(writing)
    with pytest.raises(ProcessLookupError):
        os.kill(child, 0)


def test_a_shared_object_comes_back_as_itself_and_the_worker_is_gone(cores, in_child):
    cores(2)
    shape = ["shared"]
    results = mapped(in_child(lambda _: (os.getpid(), shape, "x" * 200_000)), range(4), lambda: [shape])
    assert all(each[1] is shape for each in results)
    (child,) = {each[0] for each in results} - {os.getpid()}
    with pytest.raises(ProcessLookupError):
        os.kill(child, 0)


def test_the_work_of_a_killed_worker_is_done_again(cores, in_child):
    cores(2)
    parent = os.getpid()

    def work(number):
        if os.getpid() != parent:
            os.kill(os.getpid(), signal.SIGKILL)
        return number

    assert mapped(in_child(work), range(6)) == list(range(6))


def test_an_error_is_raised_once_in_the_parent(cores, capfd):
    cores(3)

    def work(number):
        if number == 1:
            raise ConsolidateError("no prices")

    with pytest.raises(ConsolidateError, match="no prices"):
        mapped(work, range(6))
    assert capfd.readouterr() == ("", "")


def test_it_works_alone_where_it_may_not_fork(cores, monkeypatch):
    def refuse():
        raise BlockingIOError(errno.EAGAIN, "too many processes")

    cores(4)
    monkeypatch.setattr(os, "fork", refuse)
    assert mapped(str, range(3)) == ["0", "1", "2"]


def test_it_works_alone_without_fork(monkeypatch):
    monkeypatch.delattr(os, "fork")
    monkeypatch.setattr(workers, "SERIAL_SECONDS", 0)
    assert mapped(str, range(3)) == ["0", "1", "2"]


def test_small_work_starts_no_worker(cores, monkeypatch):
    cores(4)
    monkeypatch.setattr(workers, "SERIAL_SECONDS", 3600)
    monkeypatch.setattr(os, "fork", pytest.fail)
    assert mapped(str, range(3)) == ["0", "1", "2"]


def test_a_worker_has_one_thread_so_that_it_may_fork_in_turn():
    assert workers.side_by_side(["a"], lambda _: threading.active_count, 1, lambda *_: None) == {"a": 1}


ENDLESS = """
import os
from kubectl_consolidate.cli import main, workers

def work(_):
    os.write(1, b".")
    while True:
        pass

def run_forked():
    with workers.ForkedMap() as forked_map:
        list(forked_map(work, range(3)))

workers.SERIAL_SECONDS, workers.usable_cores = 0, lambda: 3
main._dispatch = lambda _: run_forked()
main.main()
"""


@pytest.mark.parametrize(
    ("send", "number", "status"),
    [
        ("killpg", "SIGINT", 130),  # Ctrl-C
        ("kill", "SIGINT", 130),
        ("kill", "SIGTERM", -15),
        ("kill", "SIGKILL", -9),
    ],
)
def test_no_worker_outlives_its_parent(send, number, status):
    with subprocess.Popen(
        [sys.executable, "-c", ENDLESS],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as parent:
        try:
            assert parent.stdout.read(3) == b"..."
            getattr(os, send)(parent.pid, getattr(signal, number))
            # The pipes close only when every process that holds them has ended.
            assert parent.communicate(timeout=60) == (b"", b"")
        except BaseException:
            with suppress(ProcessLookupError):
                os.killpg(parent.pid, signal.SIGKILL)
            raise
    assert parent.returncode == status


@pytest.mark.parametrize("words", [["plan", "--trials", "4"], ["why", "--all"]])
def test_the_bytes_are_the_same_on_any_number_of_cores(cores, tmp_path, words):
    generate.write(6, tmp_path / "dump.json", draining=1)
    results = []
    for count in (1, 3):
        cores(count)
        results.append(run(*words, "-o", "json", "-f", tmp_path / "dump.json", "--now", objects.NOW))
    assert results[0].json()
    assert results[0] == results[1]


class Terminal(io.StringIO):
    def isatty(self):
        return True


def lines_shown(monkeypatch, stream, steps):
    clock = SimpleNamespace(monotonic=lambda: 0)
    monkeypatch.setattr(reporting, "time", clock)
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setenv("TERM", "xterm")
    with reporting.progress_line() as line:
        for now, text, share in steps:
            clock.monotonic = lambda now=now: now
            if text:
                line(text, share)
            else:
                line.advance(share)
    return stream.getvalue().split("\r\x1b[K")[1:]


STEPS = [(0, "Trials", None), (10, "", 0.25), (40, "", 1), (50, "Fix 1", 0), (55, "", 0.9), (80, "Fix 2", 0.1)]


def test_a_terminal_shows_the_time_left_and_is_cleared(monkeypatch):
    shown = lines_shown(monkeypatch, Terminal(), STEPS)
    assert shown == ["Trials", "Trials, about 30s left", "Trials", "Fix 1", "Fix 2, about 4m left", ""]


def test_a_pipe_gets_no_progress(monkeypatch):
    assert lines_shown(monkeypatch, io.StringIO(), STEPS) == []
