"""Work that is spread over the cores, in forked processes.

A fork inherits the indexed cluster and the function to call, so only results are sent. The pools of the standard
library would have to pickle both, and their workers outlive a parent that is killed.
"""

import gc
import io
import math
import os
import pickle
import select
import signal
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from typing import Any, NoReturn, TypeVar

from kubectl_consolidate.cli.reporting import ProgressLine, progress_line
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.value import astuple

Result = TypeVar("Result")

# Each worker comes to hold its own copy of much of the cluster.
MAX_WORKERS = 8
# An analysis that is over by then is quicker without workers.
SERIAL_SECONDS = 0.15
# With more nodes than this, it is not.
_MANY_NODES = 40
# The work is cut into at most so many batches, so that one byte names a batch.
_MAX_BATCHES = 256
_ORPHAN_CHECK_SECONDS = 0.1


def usable_cores() -> int:
    if not hasattr(os, "fork"):
        return 1
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, MAX_WORKERS)


class ForkedMap(ExitStack):
    """The built-in `map` for work without side effects, on every core. Its `with` block stops work that is left.

    A call returns at once. The other cores begin, and this one joins in when the results are read. Where a result
    refers to one of the `shared` objects, it arrives with that very object, and not with a copy. `on_progress` is told
    what share of each call's work is done.
    """

    def __init__(
        self,
        shared: Callable[[], Iterable[object]] = tuple,
        on_progress: Callable[[float], None] = lambda _: None,
        *,
        is_large: bool = False,
        leaves_garbage: bool = False,
    ) -> None:
        super().__init__()
        self._list_shared = shared
        self._shared: dict[int, object] = {}
        self._on_progress = on_progress
        self._leaves_garbage = leaves_garbage
        self._cores = usable_cores()
        self._forks_from = time.monotonic() + (0 if is_large else SERIAL_SECONDS)

    def __call__(self, work: Callable[[int], Result], numbers: Iterable[int], /) -> Iterator[Result]:
        numbers = list(numbers)
        return self._forked(work, numbers, 0) if self._may_fork(len(numbers)) else self._alone_at_first(work, numbers)

    def _may_fork(self, left: int) -> bool:
        return left > 1 and self._cores > 1 and time.monotonic() >= self._forks_from

    def _alone_at_first(self, work: Callable[[int], Result], numbers: Sequence[int]) -> Iterator[Result]:
        for position, number in enumerate(numbers):
            if self._may_fork(len(numbers) - position):
                yield from self._forked(work, numbers, position)
                return
            self._on_progress(position / len(numbers))
            yield self._do(work, number)

    def _forked(self, work: Callable[[int], Result], numbers: Sequence[int], start: int) -> Iterator[Result]:
        """Start the workers now, on the numbers from `start` on. Whichever process is free takes the next batch."""
        self._shared = self._shared or {id(each): each for each in self._list_shared()}
        size = math.ceil((len(numbers) - start) / _MAX_BATCHES)
        firsts = range(start, len(numbers), size)
        cleanup = self.enter_context(ExitStack())
        queue = cleanup.enter_context(_queue_of(len(firsts)))

        def take_batches(on_progress: Callable[[float], None] = lambda _: None) -> dict[int, Result]:
            results: dict[int, Result] = {}
            while taken := queue.read(1):
                first = firsts[taken[0]]
                on_progress(first / len(numbers))
                results |= {number: self._do(work, number) for number in numbers[first : first + size]}
            return results

        def join() -> Iterator[Result]:
            with cleanup:
                results = take_batches(self._on_progress)
                for worker in workers:
                    results |= worker.result() or {}
            # What a worker failed at is done again here, so an error is raised just as it is without workers.
            for number in numbers[start:]:
                yield results[number] if number in results else self._do(work, number)

        workers = []
        with suppress(OSError):  # At a limit on processes or memory, fewer workers do it all.
            for _ in range(min(self._cores - 1, len(firsts))):
                workers.append(_Worker(take_batches, self._shared, cleanup))
        return join()

    def _do(self, work: Callable[[int], Result], number: int) -> Result:
        """Return the work's result, and free the cycles that it leaves, such as a playback's whole index."""
        if not self._leaves_garbage:
            return work(number)
        # This makes every object old without touching it, so that the collection looks only at what the work made.
        gc.freeze()
        gc.unfreeze()
        result = work(number)
        gc.collect(0)
        return result


def _queue_of(count: int) -> io.FileIO:
    """Return a pipe from which any process can take the next batch's number, as one byte."""
    reading, writing = os.pipe()
    with io.FileIO(writing, "w") as pipe:
        pipe.write(bytes(range(count)))
    return io.FileIO(reading)


def map_for(snapshot: Snapshot, progress: ProgressLine) -> ForkedMap:
    """Return a map for playbacks. A snapshot that a worker makes from this one is sent as only what differs."""

    def parts() -> Iterator[object]:
        for part in astuple(snapshot):
            yield part
            if isinstance(part, dict):
                yield from part.values()
            elif isinstance(part, tuple):
                yield from part
        for pod in snapshot.pods:
            yield from (pod.shape, pod.labels, pod.owners)

    return ForkedMap(parts, progress.advance, is_large=len(snapshot.nodes) > _MANY_NODES, leaves_garbage=True)


def map_nodes(work: Callable[[int], Result], positions: Iterable[int], /) -> list[Result]:
    """Map under a line of progress of its own, because it runs while a report is being written."""
    with progress_line() as progress, ForkedMap(on_progress=progress.advance) as forked_map:
        progress("Evaluating the nodes")
        return list(forked_map(work, positions))


def side_by_side(
    names: Sequence[str],
    prepare: Callable[[str], Callable[[], Result]],
    at_once: int,
    on_wait: Callable[[int, list[str]], None],
) -> dict[str, Result | None]:
    """Do the work that `prepare` returns for each name in a process of its own. One that is killed gives None.

    `on_wait` is told how many are done, and which are running.
    """
    results: dict[str, Result | None] = {}
    waiting = list(names)
    running: dict[_Worker, tuple[str, ExitStack]] = {}

    def start(name: str) -> None:
        work = prepare(name)
        if hasattr(os, "fork"):
            with suppress(OSError):  # At a limit on processes or memory, this process does the work.
                own = cleanup.enter_context(ExitStack())
                running[_Worker(work, {}, own)] = name, own
                return
        on_wait(len(results), [name])
        results[name] = work()
        gc.collect()

    with ExitStack() as cleanup:
        while waiting or running:
            if waiting and len(running) < at_once:
                start(waiting.pop(0))
                continue
            on_wait(len(results), [name for name, _ in running.values()])
            for worker in select.select(list(running), [], [])[0]:
                name, own = running.pop(worker)
                with own:
                    results[name] = worker.result()
    return results


class _Worker:
    """A child that sends what `work` returns. It ends with `cleanup`, or with its parent, however that ends."""

    def __init__(self, work: Callable[[], object], shared: Mapping[int, object], cleanup: ExitStack) -> None:
        self._shared = shared
        reading, writing = os.pipe()
        self._pipe = cleanup.enter_context(io.BufferedReader(io.FileIO(reading)))
        parent = os.getpid()
        # Ctrl-C waits until the parent knows whom to stop. It never reaches the child, which keeps it blocked.
        blocked = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            if not (child := os.fork()):
                self._serve(work, writing, parent)
            cleanup.callback(_stop, child)
        finally:
            os.close(writing)
            signal.pthread_sigmask(signal.SIG_SETMASK, blocked)

    def fileno(self) -> int:
        return self._pipe.fileno()

    def result(self) -> Any:
        """Wait for the child. Return None if it failed or was killed."""
        unpickler = _Unpickler(self._pipe)
        unpickler.shared = self._shared
        try:
            return unpickler.load()
        except (EOFError, pickle.UnpicklingError):
            return None

    def _serve(self, work: Callable[[], object], pipe: int, parent: int) -> NoReturn:
        try:
            # A timer, not a thread: a worker of `summary` forks in turn, which is unsafe beside a thread.
            signal.signal(signal.SIGALRM, lambda *_: _exit_without(parent))
            signal.setitimer(signal.ITIMER_REAL, _ORPHAN_CHECK_SECONDS, _ORPHAN_CHECK_SECONDS)
            # It is pickled whole first, since the pipe holds little and the parent may still be busy.
            pickled = io.BytesIO()
            # Looking for shared objects costs a Python call for each object that is sent.
            pickler = _Pickler(pickled, self._shared) if self._shared else pickle.Pickler(pickled)
            pickler.dump(work())
            with open(pipe, "wb") as stream:
                stream.write(pickled.getbuffer())
        finally:
            os._exit(0)


class _Pickler(pickle.Pickler):
    """A pickler that sends only the address of each shared object."""

    def __init__(self, file: io.BytesIO, shared: Mapping[int, object]) -> None:
        super().__init__(file)
        self._shared = shared

    def persistent_id(self, value: object) -> int | None:
        # An object has the same address on both sides of a fork.
        return id(value) if id(value) in self._shared else None


class _Unpickler(pickle.Unpickler):
    shared: Mapping[int, object]

    def persistent_load(self, address: int) -> object:
        return self.shared[address]


def _stop(child: int) -> None:
    with suppress(ProcessLookupError, ChildProcessError):
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)


def _exit_without(parent: int) -> None:
    if os.getppid() != parent:
        os._exit(1)
