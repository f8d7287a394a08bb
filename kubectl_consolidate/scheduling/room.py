"""Which nodes have enough of one resource left, kept right as pods come and go."""

from bisect import bisect_right, insort
from collections.abc import Iterable

from kubectl_consolidate.scheduling.bits import Ranking


class Room:
    """It keeps the answer for each amount that has been asked about, and corrects those that a change affects."""

    def __init__(self, free: Iterable[tuple[int, int]] = ()) -> None:
        """`free` is by the position of the node. A node that is left out has none."""
        self._free = dict(free)
        self._amounts: list[int] = []
        self._nodes: dict[int, int] = {}
        self._ranking = Ranking(self._free.items())
        self._changed: set[int] = set()  # since the ranking was made

    def set(self, position: int, free: int) -> None:
        before = self._free.get(position)
        if before == free:
            return
        self._free[position] = free
        self._changed.add(position)
        start, end = bisect_right(self._amounts, before or 0), bisect_right(self._amounts, free)
        if start != end:
            bit, nodes = 1 << position, self._nodes
            for amount in self._amounts[start:end] or self._amounts[end:start]:
                nodes[amount] ^= bit

    def at_least(self, amount: int) -> int:
        """The amount must be above zero."""
        nodes = self._nodes.get(amount)
        if nodes is None:
            nodes = self._nodes[amount] = self._find(amount)
            insort(self._amounts, amount)
        return nodes

    def ranking(self) -> Ranking:
        if self._changed:
            self._ranking = Ranking(self._free.items())
            self._changed.clear()
        return self._ranking

    def _find(self, amount: int) -> int:
        if len(self._changed) * 4 > len(self._free):
            return self.ranking().at_least(amount)
        nodes = self._ranking.at_least(amount)
        for position in self._changed:
            if (self._free[position] >= amount) != nodes >> position & 1:
                nodes ^= 1 << position
        return nodes
