"""A few requests at a time, with every result handled on the calling thread."""

import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import TypeVar

from kubectl_consolidate.sources.live.failures import ApiError

T = TypeVar("T")
Step = Callable[[], None]

# For the whole list of a kind that the report can do without.
OPTIONAL_LIST_SECONDS = 30.0


def within(seconds: float, work: Callable[[], T]) -> T:
    """Raise TimeoutError if the work takes longer. A socket's timeout would limit only each silence."""
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return outcome.result(min(seconds, threading.TIMEOUT_MAX))


def optional_list(pages: Iterable[T]) -> Iterator[T]:
    """Raise ApiError once the waits for the pages add up to the limit. The time spent handling them is free."""
    remaining, seconds = iter(pages), OPTIONAL_LIST_SECONDS
    while True:
        began = time.monotonic()
        try:
            result = within(seconds, partial(next, remaining, None))
        except TimeoutError:
            raise ApiError(f"the list took over {OPTIONAL_LIST_SECONDS:.0f}s") from None
        if result is None:
            return
        seconds -= time.monotonic() - began
        yield result


class Jobs:
    """A job fetches its next result while the last is handled, and never runs far ahead of that."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._running = 0
        self._waiting: deque[Step] = deque()
        self._steps: queue.Queue[Step] = queue.Queue(maxsize=1)
        self._stopped = threading.Event()

    def add(
        self,
        results: Iterable[T],
        handle: Callable[[T], None],
        finish: Callable[[ApiError | None], None],
        *,
        urgent: bool = False,
    ) -> None:
        """`results` is iterated on another thread. `handle` and `finish` may add jobs, or raise to end them all."""
        (self._waiting.appendleft if urgent else self._waiting.append)(partial(self._work, results, handle, finish))

    def run(self) -> None:
        try:
            while self._waiting or self._running:
                while self._waiting and self._running < self._limit:
                    self._running += 1
                    # A daemon, so that an error or Ctrl-C need not wait for a request to time out.
                    threading.Thread(target=self._waiting.popleft(), daemon=True).start()
                self._steps.get()()
        finally:
            self._stopped.set()

    def _work(
        self, results: Iterable[T], handle: Callable[[T], None], finish: Callable[[ApiError | None], None]
    ) -> None:
        failure = None
        try:
            for result in results:
                if not self._hand_over(partial(handle, result)):
                    return
        except Exception as error:
            failure = error
        self._hand_over(partial(self._finish, finish, failure))

    def _finish(self, finish: Callable[[ApiError | None], None], failure: Exception | None) -> None:
        self._running -= 1
        if failure is not None and not isinstance(failure, ApiError):
            raise failure
        finish(failure)

    def _hand_over(self, step: Step) -> bool:
        while not self._stopped.is_set():
            with suppress(queue.Full):
                self._steps.put(step, timeout=0.2)
                return True
        return False
