"""Keeps resolved catalogs, so that a search over what-ifs resolves each of them once."""

from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")

# Every NodePool may have a catalog of its own, and a cache that cannot hold them all builds each again and again.
MOST_CATALOGS = 2048


class LruCache(Generic[K, V]):
    """Keeps the most recently used results. Unlike with `functools.lru_cache`, the key need not be the arguments."""

    def __init__(self, capacity: int = MOST_CATALOGS) -> None:
        self._capacity = capacity
        self._results: dict[K, V] = {}

    def get(self, key: K, compute: Callable[[], V]) -> V:
        result = self._results.pop(key) if key in self._results else compute()
        self._results[key] = result
        if len(self._results) > self._capacity:
            del self._results[next(iter(self._results))]
        return result
