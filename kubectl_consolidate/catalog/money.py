"""Amounts per hour, with the on-demand part kept apart so that --discount can lower it alone."""

from collections.abc import Iterable

from kubectl_consolidate.cluster.labels import ON_DEMAND
from kubectl_consolidate.value import Value

# Karpenter prices a reserved offering at a ten-millionth of the on-demand price, and that must keep its digits.
_PICOS = 10**12


class Money(Value):
    """An amount in whole trillionths of the currency, so that sums are exact in any order and on any Python."""

    on_demand_picos: int = 0
    other_picos: int = 0

    @classmethod
    def of(cls, price: float, capacity_type: str = ON_DEMAND) -> "Money":
        picos = round(price * _PICOS)
        return cls(picos, 0) if capacity_type == ON_DEMAND else cls(0, picos)

    @property
    def on_demand(self) -> float:
        return self.on_demand_picos / _PICOS

    @property
    def other(self) -> float:
        return self.other_picos / _PICOS

    @property
    def total(self) -> float:
        """The amount in the currency. Equal amounts give the same float, so totals compare without a tolerance."""
        return (self.on_demand_picos + self.other_picos) / _PICOS

    def plus(self, other: "Money") -> "Money":
        return Money(self.on_demand_picos + other.on_demand_picos, self.other_picos + other.other_picos)

    def minus(self, other: "Money") -> "Money":
        return Money(self.on_demand_picos - other.on_demand_picos, self.other_picos - other.other_picos)

    def times(self, factor: float) -> "Money":
        return Money(round(self.on_demand_picos * factor), round(self.other_picos * factor))

    def discounted(self, percent: float) -> float:
        return (round(self.on_demand_picos * (1 - percent / 100)) + self.other_picos) / _PICOS


def known_sum(amounts: Iterable[Money | None]) -> Money:
    """Return the sum of the amounts that are known."""
    known = [amount for amount in amounts if amount is not None]
    return Money(sum(amount.on_demand_picos for amount in known), sum(amount.other_picos for amount in known))


def difference(before: Iterable[Money | None], after: Iterable[Money | None]) -> Money | None:
    """Return the sum of `before` less the sum of `after`, or None if any amount is unknown."""
    before, after = list(before), list(after)
    return None if None in before + after else known_sum(before).minus(known_sum(after))
