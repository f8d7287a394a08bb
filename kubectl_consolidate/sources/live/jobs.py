"""Requests on threads of their own: with a deadline, a page ahead, or a few at a time."""

import math
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from functools import partial
from typing import TypeVar

from kubectl_consolidate.sources.live.failures import ApiError

T = TypeVar("T")

MAX_PARALLEL = 4


def _begin(work: Callable[[], T]) -> Future[T]:
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except Exception as error:
            outcome.set_exception(error)

    # A daemon, unlike an executor's threads, so that an error or Ctrl-C need not wait for a request to time out.
    threading.Thread(target=run, daemon=True).start()
    return outcome


def within(seconds: float, work: Callable[[], T]) -> T:
    """Raise TimeoutError if the work takes longer. A socket's timeout would limit only each silence."""
    return _begin(work).result(min(seconds, threading.TIMEOUT_MAX))


def a_page_ahead(pages: Iterable[T], limit: float = math.inf) -> Iterator[T]:
    """Fetch each page while the last is handled. Raise ApiError once the waits for them add up to `limit` seconds."""
    fetch = partial(next, iter(pages), None)
    coming, seconds = _begin(fetch), limit
    while True:
        began = time.monotonic()
        try:
            page = coming.result(min(seconds, threading.TIMEOUT_MAX))
        except TimeoutError:
            raise ApiError(f"the list took over {limit:.0f}s") from None
        if page is None:
            return
        seconds -= time.monotonic() - began
        coming = _begin(fetch)
        yield page


def a_few_at_a_time(jobs: Iterable[Callable[[], T]]) -> Iterator[Future[T]]:
    """Start the jobs in order, and yield the outcome of each as it ends."""
    waiting = list(jobs)
    running: set[Future[T]] = set()
    while waiting or running:
        while waiting and len(running) < MAX_PARALLEL:
            running.add(_begin(waiting.pop(0)))
        done, running = wait(running, return_when=FIRST_COMPLETED)
        yield from done
