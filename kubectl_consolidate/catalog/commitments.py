"""What an account has promised to pay AWS each hour: Savings Plans and Reserved Instances."""

from collections.abc import Mapping
from math import fsum

from kubectl_consolidate.catalog.money import Money
from kubectl_consolidate.value import Value


class SavingsPlan(Value):
    hourly: float  # in discounted money: 10 at 28% off covers 13.89 of list price
    discount: float  # in percent, for a type that is not in `rates`
    family: str = ""  # of an EC2 Instance plan. A Compute plan has none
    until: float | None = None
    rates: Mapping[str, float] = {}  # by instance type

    @property
    def price(self) -> float:
        return self.hourly

    @property
    def name(self) -> str:
        return f"{self.family or 'Compute'} Savings Plan"


class ReservedInstances(Value):
    instance_type: str
    count: int
    zone: str = ""  # regional ones have none
    hourly: float | None = None  # for each instance, with any upfront payment spread over the term
    until: float | None = None

    @property
    def price(self) -> float:
        return self.count * (self.hourly or 0.0)

    @property
    def name(self) -> str:
        return f"{self.instance_type} reservation"


Commitment = SavingsPlan | ReservedInstances


class Idle(Value):
    """Commitment that is paid for and not used."""

    price: float | None  # an hour; None if a reservation's cost was not given
    until: float | None  # when the last of it ends, if that is known
    names: list[str]


class Commitments(Value):
    each: tuple[Commitment, ...] = ()
    # The list price an hour that Savings Plans could cover on other machines. None if nobody said.
    usage_elsewhere: float | None = None

    def idled_by(self, saving: Money) -> Idle | None:
        """Return the commitments that a saving leaves unused, if there are any."""
        idled = [(each, share) for each, share in zip(self.each, saving.used, strict=False) if share > 0]
        if not idled:
            return None
        is_priced = all(each.hourly is not None for each, _ in idled)
        ends = [each.until for each, _ in idled if each.until is not None]
        return Idle(
            price=round(fsum(each.price * share for each, share in idled), 9) if is_priced else None,
            until=max(ends) if len(ends) == len(idled) else None,
            names=list(dict.fromkeys(each.name for each, _ in idled)),
        )
