"""Sets of nodes, instance types or offering keys as integer bitmasks, and the indexes that produce them.

Bit n stands for the item at position n of its index, and -1 stands for every item.
"""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Callable, Iterable, Mapping
from typing import Generic, TypeVar

from kubectl_consolidate.cluster.pods import HostPort
from kubectl_consolidate.cluster.requirements import Requirement, Requirements

Item = TypeVar("Item")

# Up to this many bits, picking them off beats scanning the digits.
_SPARSE = 24


def first(mask: int) -> int:
    return (mask ^ (mask - 1)).bit_length() - 1


def members(mask: int) -> list[int]:
    found: list[int] = []
    if mask.bit_count() <= _SPARSE:
        while mask:
            found.append(mask.bit_length() - 1)
            mask ^= 1 << found[-1]
        return found[::-1]
    digits = bin(mask)[:1:-1]
    position = digits.find("1")
    while position >= 0:
        found.append(position)
        position = digits.find("1", position + 1)
    return found


def mask_of(positions: Iterable[int]) -> int:
    mask = 0
    for position in positions:
        mask |= 1 << position
    return mask


def only_in(masks: Mapping[str, int], name: str) -> int:
    """Return the items that are in the named set and in no other."""
    mask = masks[name]
    for other, others in masks.items():
        if other != name:
            mask &= ~others
    return mask


class Ranking:
    """Items ordered by an amount, so that "all with at least this much" is one look-up."""

    def __init__(self, amounts: Iterable[tuple[int, float]]) -> None:
        by_amount: dict[float, int] = {}
        for position, amount in amounts:
            by_amount[amount] = by_amount.get(amount, 0) | 1 << position
        self._amounts = sorted(by_amount)
        self._at_least = [0] * (len(by_amount) + 1)
        for rank in range(len(by_amount) - 1, -1, -1):
            self._at_least[rank] = self._at_least[rank + 1] | by_amount[self._amounts[rank]]

    def at_least(self, amount: float) -> int:
        return self._at_least[bisect_left(self._amounts, amount)]

    def below(self, amount: float) -> int:
        return self._at_least[0] ^ self.at_least(amount)

    def highest(self, among: int) -> tuple[int, float]:
        """Return the first of the items with the highest amount, and that amount. `among` must hold a ranked item."""
        rank = bisect_left(self._at_least, True, key=lambda mask: not mask & among) - 1
        return first(self._at_least[rank] & among), self._amounts[rank]

    def lowest(self, among: int) -> tuple[int, float]:
        rank = bisect_left(self._at_least, True, key=lambda mask: mask & among != among) - 1
        return first(among & ~self._at_least[rank + 1]), self._amounts[rank]

    def lowest_few(self, among: int, count: int) -> int:
        """Return the `count` items with the lowest amounts; of equals, the first."""
        if among.bit_count() <= count:
            return among
        rank = bisect_left(self._at_least, True, key=lambda mask: (among & ~mask).bit_count() > count) - 1
        sure = among & ~self._at_least[rank]
        tied = among & self._at_least[rank] & ~self._at_least[rank + 1]
        return sure | mask_of(members(tied)[: count - sure.bit_count()])


class _Key:
    """The items that have each value of one label key."""

    __slots__ = ("absent", "by_value", "undefined")

    def __init__(self) -> None:
        self.by_value: dict[str, int] = {}
        self.absent = 0
        self.undefined = 0

    def add(self, position: int, values: tuple[str, ...] | None) -> None:
        bit = 1 << position
        if values is None:
            self.undefined |= bit
        elif not values:
            self.absent |= bit
        else:
            for value in values:
                self.by_value[value] = self.by_value.get(value, 0) | bit


class LabelIndex(Generic[Item]):
    """Which items meet a requirement. Keys are indexed when first asked for.

    `values_of` gives an item's values for a key: none if the label is absent, None if the item has no say on it.
    """

    def __init__(self, items: Iterable[Item], values_of: Callable[[Item, str], tuple[str, ...] | None]) -> None:
        self._items = list(items)
        self._values_of = values_of
        self._keys: dict[str, _Key] = {}
        self._meeting: dict[tuple[str, Requirement], int] = {}
        self.everything = (1 << len(self._items)) - 1

    def append(self, item: Item) -> None:
        for key, indexed in self._keys.items():
            indexed.add(len(self._items), self._values_of(item, key))
        self._items.append(item)
        self._meeting.clear()
        self.everything = self.everything << 1 | 1

    def _key(self, key: str) -> _Key:
        indexed = self._keys.get(key)
        if indexed is None:
            indexed = self._keys[key] = _Key()
            for position, item in enumerate(self._items):
                indexed.add(position, self._values_of(item, key))
        return indexed

    def by_value(self, key: str) -> dict[str, int]:
        return self._key(key).by_value

    def without(self, key: str) -> int:
        return self._key(key).absent

    def silent_on(self, key: str) -> int:
        return self._key(key).undefined

    def meeting(self, key: str, requirement: Requirement) -> int:
        mask = self._meeting.get((key, requirement))
        if mask is None:
            indexed = self._key(key)
            mask = indexed.undefined | (indexed.absent if requirement.accepts_absence else 0)
            values = filter(requirement.allows, indexed.by_value) if requirement.inverted else requirement.values
            for value in values:
                mask |= indexed.by_value.get(value, 0)
            self._meeting[key, requirement] = mask
        return mask

    def meeting_all(self, requirements: Requirements) -> int:
        mask = self.everything
        for key, requirement in requirements.items():
            mask &= self.meeting(key, requirement)
        return mask


class Room:
    """The nodes that have enough of one resource left. It keeps its answers, and corrects them as pods move."""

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
        """Return the nodes that have this much, which must be above zero."""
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


class PortIndex:
    """Which nodes or instance types already use each host port."""

    def __init__(self) -> None:
        self._users: dict[tuple[int, str], dict[str, int]] = {}

    def take(self, ports: Iterable[HostPort], users: int) -> None:
        for port, protocol, ip in ports:
            by_ip = self._users.setdefault((port, protocol), {})
            by_ip[ip] = by_ip.get(ip, 0) | users

    def release(self, ports: Iterable[HostPort], users: int) -> None:
        for port, protocol, ip in ports:
            self._users[port, protocol][ip] &= ~users

    def clashing(self, ports: Iterable[HostPort]) -> int:
        mask = 0
        for port, protocol, ip in ports:
            for used_ip, users in self._users.get((port, protocol), {}).items():
                if not ip or not used_ip or ip == used_ip:
                    mask |= users
        return mask
