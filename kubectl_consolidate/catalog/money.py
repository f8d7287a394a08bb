"""Amounts per hour, with the on-demand part kept apart so that --discount can lower it alone."""

from collections.abc import Iterable

from kubectl_consolidate.cluster.labels import ON_DEMAND
from kubectl_consolidate.value import Value


class Money(Value):
    on_demand: float = 0.0
    other: float = 0.0

    @classmethod
    def of(cls, price: float, capacity_type: str) -> "Money":
        return cls(price, 0.0) if capacity_type == ON_DEMAND else cls(0.0, price)

    @property
    def total(self) -> float:
        return self.on_demand + self.other

    def minus(self, other: "Money") -> "Money":
        return Money(self.on_demand - other.on_demand, self.other - other.other)

    def times(self, factor: float) -> "Money":
        return Money(self.on_demand * factor, self.other * factor)

    def discounted(self, percent: float) -> float:
        # Rounding drops the dust that sums of floats leave; reserved prices need the digits that remain.
        return round(self.on_demand * (1 - percent / 100) + self.other, 12) + 0.0


def known_sum(amounts: Iterable[Money | None]) -> Money:
    """Adds up the amounts that are known, and skips the others."""
    known = [amount for amount in amounts if amount is not None]
    return Money(sum(amount.on_demand for amount in known), sum(amount.other for amount in known))


def difference(before: Iterable[Money | None], after: Iterable[Money | None]) -> Money | None:
    """Returns the sum of `before` less the sum of `after`, or None if any amount is unknown."""
    before, after = list(before), list(after)
    return None if None in before + after else known_sum(before).minus(known_sum(after))
