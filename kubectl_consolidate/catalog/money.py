"""Amounts per hour, with the on-demand part kept apart so that --discount can lower it alone."""

from collections.abc import Iterable
from itertools import zip_longest
from math import fsum

from kubectl_consolidate.cluster.labels import ON_DEMAND
from kubectl_consolidate.value import Value, replace

# Karpenter prices a reserved offering at a ten-millionth of the on-demand price, and that must keep its digits.
_PICOS = 10**12
# A NodeOverlay may set any price to keep a type from being chosen. Far above this, sums would overflow a float.
_DEAREST = 1e30


class Money(Value):
    """An amount in whole trillionths of the currency, so that sums are exact in any order and on any Python.

    Under commitments, a fleet's cost or a change's saving has both its list price and what it is on the bill.
    """

    on_demand_picos: int = 0
    other_picos: int = 0
    covered_picos: int = 0  # the list price less the amount on the bill
    used: tuple[float, ...] = ()  # the share of each commitment that a cost uses, or that a saving leaves idle
    estimated_picos: int = 0  # how much of the list price is our own estimate

    @classmethod
    def of(cls, price: float, capacity_type: str = ON_DEMAND, *, is_estimate: bool = False) -> "Money":
        picos = round(min(price, _DEAREST) * _PICOS)
        on_demand = picos if capacity_type == ON_DEMAND else 0
        return cls(on_demand, picos - on_demand, 0, (), picos if is_estimate else 0)

    @classmethod
    def of_cover(cls, covered: float, used: Iterable[float] = ()) -> "Money":
        """Return what makes a list price follow the bill. Rounding lets a price that is all covered cancel exactly."""
        return cls(0, 0, round(round(covered, 10) * _PICOS), _sum_of_shares([used]))

    @property
    def at_list_price(self) -> "Money":
        return replace(self, covered_picos=0, used=()) if self.covered_picos or self.used else self

    @property
    def strands_commitment(self) -> bool:
        """Whether this saving is a loss on the bill, because a commitment goes idle."""
        return self.total < 0 < self.covered_picos

    def billed_as(self, other: "Money") -> "Money":
        """Return this list price, with another amount's effect on the bill."""
        return replace(
            self, covered_picos=self.minus(other).at_list_price._picos + other.covered_picos, used=other.used
        )

    @property
    def _picos(self) -> int:
        return self.on_demand_picos + self.other_picos - self.covered_picos

    @property
    def on_demand(self) -> float:
        return self.on_demand_picos / _PICOS

    @property
    def other(self) -> float:
        return self.other_picos / _PICOS

    @property
    def total(self) -> float:
        """The amount on the bill. Equal amounts give the same float, so totals compare without a tolerance."""
        return self._picos / _PICOS

    @property
    def is_estimate(self) -> bool:
        return self.estimated_picos != 0

    def plus(self, other: "Money") -> "Money":
        return known_sum((self, other))

    def minus(self, other: "Money") -> "Money":
        return Money(
            self.on_demand_picos - other.on_demand_picos,
            self.other_picos - other.other_picos,
            self.covered_picos - other.covered_picos,
            _sum_of_shares([self.used, (-share for share in other.used)]) if other.used else self.used,
            self.estimated_picos - other.estimated_picos,
        )

    def times(self, factor: float) -> "Money":
        on_demand, other = round(self.on_demand_picos * factor), round(self.other_picos * factor)
        covered = on_demand + other - round(self._picos * factor) if self.covered_picos else 0
        return Money(
            on_demand,
            other,
            covered,
            tuple(share * factor for share in self.used),
            round(self.estimated_picos * factor),
        )

    def discounted(self, percent: float) -> float:
        """Return the list price, with so much off its on-demand part."""
        return (round(self.on_demand_picos * (1 - percent / 100)) + self.other_picos) / _PICOS

    def paid(self, discount: float) -> float:
        """Return the amount on the bill, under either commitments or a flat discount in percent."""
        return self.total if self.covered_picos else self.discounted(discount)


def known_sum(amounts: Iterable[Money | None]) -> Money:
    """Return the sum of the amounts that are known."""
    known = [amount for amount in amounts if amount is not None]
    return Money(
        sum(amount.on_demand_picos for amount in known),
        sum(amount.other_picos for amount in known),
        sum(amount.covered_picos for amount in known),
        _sum_of_shares([amount.used for amount in known if amount.used]),
        sum(amount.estimated_picos for amount in known),
    )


def sum_if_known(amounts: Iterable[Money | None]) -> Money | None:
    """Return the sum, or None if any amount is unknown."""
    return difference(amounts, ())


def _sum_of_shares(shares: list[Iterable[float]]) -> tuple[float, ...]:
    if not shares:
        return ()
    sums = tuple(round(fsum(each), 9) for each in zip_longest(*shares, fillvalue=0.0))
    return sums if any(sums) else ()


def difference(before: Iterable[Money | None], after: Iterable[Money | None]) -> Money | None:
    """Return the sum of `before` less the sum of `after`, or None if any amount is unknown."""
    before, after = list(before), list(after)
    return None if None in before + after else known_sum(before).minus(known_sum(after))
