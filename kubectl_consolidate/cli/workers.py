"""A `map` that spreads its work over the cores, in forked processes.

A fork inherits the indexed cluster and the function to call, so only results are sent. The pools of the standard
library would have to pickle both, and their workers outlive a parent that is killed.
"""

import gc
import io
import operator
import os
import pickle
import select
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

from kubectl_consolidate.cli.progress import ProgressLine, progress_line
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.value import astuple

if TYPE_CHECKING:
    from kubectl_consolidate.playback.trials import TrialMap

Result = TypeVar("Result")

# Each worker comes to hold its own copy of much of the cluster.
MAX_WORKERS = 8
# An analysis that is over by then is quicker without workers.
SERIAL_SECONDS = 0.15
# With more nodes than this, it is not.
_MANY_NODES = 40
# The work is cut into at most so many batches, so that one byte names a batch.
_MAX_BATCHES = 256


def usable_cores() -> int:
    if not hasattr(os, "fork"):
        return 1
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, MAX_WORKERS)


class ForkedMap:
    """Gives the results of the built-in `map`, whatever the number of cores. The work must have no side effects.

    Where a result refers to one of the `shared` objects, it arrives with that very object, and not with a copy.
    `on_progress` is told what share of each call's work is done.
    """

    def __init__(
        self,
        shared: Callable[[], Iterable[object]] = tuple,
        on_progress: Callable[[float], None] = lambda _: None,
        *,
        is_large: bool = False,
        leaves_garbage: bool = False,
    ) -> None:
        self._list_shared = shared
        self._shared: dict[int, object] = {}
        self._on_progress = on_progress
        self._do: Callable[..., Any] = _do_and_collect if leaves_garbage else operator.call
        self._cores = usable_cores()
        self._forks_from = time.monotonic() + (0 if is_large else SERIAL_SECONDS)

    def __call__(self, work: Callable[[int], Result], numbers: Iterable[int], /) -> list[Result]:
        numbers = list(numbers)
        results: dict[int, Result] = {}
        may_fork = self._cores > 1
        self._on_progress(0)
        # This loop also does again what a worker failed at, so an error is raised just as it is without workers.
        for position, number in enumerate(numbers):
            if may_fork and position < len(numbers) - 1 and time.monotonic() >= self._forks_from:
                may_fork = False
                with ExitStack() as cleanup:
                    results |= self._start(work, numbers, position, cleanup)()
            if number not in results:
                results[number] = self._do(work, number)
                self._on_progress(len(results) / len(numbers))
        return [results[number] for number in numbers]

    @contextmanager
    def with_head_start(self) -> Iterator["TrialMap"]:
        """Give a map that returns at once, and leave the work to the other cores until its results are read.

        Work whose results are never read is stopped when the block ends.
        """

        def begin(work: Callable[[int], Result], numbers: Iterable[int], /) -> Iterator[Result]:
            numbers = list(numbers)
            may_fork = numbers and self._cores > 1 and time.monotonic() >= self._forks_from
            return read(work, numbers, self._start(work, numbers, 0, cleanup) if may_fork else None)

        def read(
            work: Callable[[int], Result], numbers: Sequence[int], join: Callable[[], dict[int, Result]] | None
        ) -> Iterator[Result]:
            if join is None:
                yield from self(work, numbers)
                return
            results = join()
            yield from (results[number] if number in results else self._do(work, number) for number in numbers)

        with ExitStack() as cleanup:
            yield begin

    def _start(
        self, work: Callable[[int], Result], numbers: Sequence[int], start: int, cleanup: ExitStack
    ) -> Callable[[], dict[int, Result]]:
        """Start the workers, and return a function that joins in. Whichever process is free takes the next batch."""
        self._shared = self._shared or {id(each): each for each in self._list_shared()}
        size = -(-(len(numbers) - start) // _MAX_BATCHES)
        batches = [numbers[first : first + size] for first in range(start, len(numbers), size)]
        queue = cleanup.enter_context(_queue_of(len(batches)))

        def work_in_child() -> dict[int, Result]:
            return {number: self._do(work, number) for batch in _taken_from(queue) for number in batches[batch]}

        workers = []
        with suppress(OSError):  # At a limit on processes or memory, fewer workers do it all.
            for _ in range(min(self._cores - 1, len(batches))):
                workers.append(_Worker(work_in_child, self._shared, cleanup))

        def join() -> dict[int, Result]:
            results: dict[int, Result] = {}
            for batch in _taken_from(queue):
                results |= {number: self._do(work, number) for number in batches[batch]}
                self._on_progress(min((start + (batch + 1) * size) / len(numbers), 1))
            for worker in workers:
                results |= worker.results()
            return results

        return join


def _do_and_collect(work: Callable[[int], Result], number: int) -> Result:
    """Return the work's result, and free the cycles that it leaves, such as a playback's whole index."""
    # This makes every object old without touching it, so that the collection looks only at what the work made.
    gc.freeze()
    gc.unfreeze()
    result = work(number)
    gc.collect(0)
    return result


def map_for(snapshot: Snapshot, progress: ProgressLine) -> ForkedMap:
    """A snapshot that a worker makes from this one is sent as only what differs, and its pods keep their shapes."""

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
    """It has its own line of progress, because it runs while a report is being written."""
    with progress_line() as progress:
        progress("Evaluating the nodes")
        return ForkedMap(on_progress=progress.advance)(work, positions)


def map_slices(work: Callable[[int], Result], positions: Iterable[int], /) -> list[Result]:
    with progress_line() as progress:
        progress("Reading the objects")
        return ForkedMap(on_progress=progress.advance, is_large=True)(work, positions)


def side_by_side(
    names: Sequence[str],
    prepare: Callable[[str], Callable[[], Result]],
    at_once: int,
    on_wait: Callable[[int, list[str]], None],
) -> dict[str, Result]:
    """Do the work that `prepare` returns for each name in a process of its own. One that is killed has no result.

    `on_wait` is told how many are done, and which are running.
    """
    results: dict[str, Result] = {}
    waiting = list(names)
    running: dict[_Worker, tuple[str, ExitStack]] = {}

    def start(name: str, work: Callable[[], Result]) -> None:
        if hasattr(os, "fork"):
            with suppress(OSError):  # At a limit on processes or memory, this process does the work.
                own = cleanup.enter_context(ExitStack())
                running[_Worker(lambda: {0: work()}, {}, own)] = name, own
                return
        on_wait(len(results), [name])
        results[name] = work()
        gc.collect()

    with ExitStack() as cleanup:
        while waiting or running:
            if waiting and len(running) < at_once:
                name = waiting.pop(0)
                start(name, prepare(name))
                continue
            on_wait(len(results), [name for name, _ in running.values()])
            for worker in select.select(list(running), [], [])[0]:
                name, own = running.pop(worker)
                with own:
                    if sent := worker.results():
                        results[name] = sent[0]
    return results


def _queue_of(count: int) -> io.FileIO:
    reading, writing = os.pipe()
    with io.FileIO(writing, "w") as pipe:
        pipe.write(bytes(range(count)))
    return io.FileIO(reading)


def _taken_from(queue: io.FileIO) -> Iterator[int]:
    while taken := queue.read(1):
        yield taken[0]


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

    def results(self) -> dict[int, Any]:
        """Wait for the child. Return nothing if it failed or was killed."""
        unpickler = _Unpickler(self._pipe)
        unpickler.shared = self._shared
        try:
            return dict(unpickler.load())
        except (EOFError, pickle.UnpicklingError):
            return {}

    def _serve(self, work: Callable[[], object], pipe: int, parent: int) -> NoReturn:
        try:
            threading.Thread(target=_exit_without, args=(parent,), daemon=True).start()
            # It is pickled whole first, since the pipe holds little and the parent may still be busy.
            pickled = io.BytesIO()
            pickler = _Pickler(pickled, pickle.HIGHEST_PROTOCOL)
            pickler.shared = self._shared
            pickler.dump(work())
            with open(pipe, "wb") as stream:
                stream.write(pickled.getbuffer())
        finally:
            os._exit(0)


class _Pickler(pickle.Pickler):
    shared: Mapping[int, object]

    def persistent_id(self, value: object) -> int | None:
        # An object has the same address on both sides of a fork.
        return id(value) if id(value) in self.shared else None


class _Unpickler(pickle.Unpickler):
    shared: Mapping[int, object]

    def persistent_load(self, address: int) -> object:
        return self.shared[address]


def _stop(child: int) -> None:
    with suppress(ProcessLookupError, ChildProcessError):
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)


def _exit_without(parent: int) -> NoReturn:
    while os.getppid() == parent:
        time.sleep(0.1)
    os._exit(1)
