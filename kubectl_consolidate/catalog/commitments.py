"""What an account has promised to pay AWS each hour: Savings Plans and Reserved Instances."""

from collections.abc import Mapping
from math import fsum
from typing import Annotated

from msgspec import Meta

from kubectl_consolidate.catalog.forms import Date, Form, matching, prices_time
from kubectl_consolidate.catalog.money import Money
from kubectl_consolidate.cluster.times import format_date
from kubectl_consolidate.value import Value

_MOST = 10**9
Amount = Annotated[float, Meta(ge=0, lt=_MOST, description="a plain number such as 12.5")]
Positive = Annotated[float, Meta(gt=0, lt=_MOST, description="a plain number above 0, such as 12.5")]
Count = Annotated[int, Meta(gt=0, lt=_MOST, description="a whole number above 0")]
# 0.28 is more likely meant as 28% than as a quarter of one.
Percent = Annotated[float, Meta(ge=1, lt=100, description="a percentage from 1 to 99, such as 28")]

# These forms are too narrow to hold a name, so a redacted snapshot can keep such words.
_FAMILY = r"[a-z]{1,3}-?[0-9]{1,2}[a-z0-9]{0,5}(-[a-z0-9]{1,8})?"
_SIZE = r"(nano|micro|small|medium|\d*x?large|metal(-\d+xl)?)"
_ZONE = r"[a-z]{2,4}(-[a-z]+){1,2}-[0-9]([a-z]|-[a-z]{3}-[0-9][a-z])"
FamilyName = Annotated[str, matching(_FAMILY, "a family such as m5")]
TypeName = Annotated[str, matching(rf"{_FAMILY}\.{_SIZE}", "a type such as m5.2xlarge")]
ZoneName = Annotated[str, matching(_ZONE, "a zone such as us-east-1a")]


class _Commitment(Form, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """An entry of a commitments file. A misspelt `family` is refused, since it would widen a plan to every family."""

    until: Date | None = None

    @property
    def end(self) -> float | None:
        return prices_time(self.until) if self.until else None

    def why_not_in_force(self, now: float, state: str = "active") -> str:
        if self.end is not None and self.end <= now:
            return f"expired on {format_date(self.end)}"
        return "" if state == "active" else f"its state is {state!r:.30}"


class SavingsPlan(_Commitment):
    """A promise to spend so much an hour, at a discount."""

    hourly: Positive  # in discounted money: 10 at 28% off covers 13.89 of list price
    discount: Percent  # for a type that is not in `rates`
    family: FamilyName = ""  # of an EC2 Instance plan. A Compute plan has none
    rates: Mapping[TypeName, Positive] = {}

    @property
    def price(self) -> float:
        return self.hourly

    @property
    def name(self) -> str:
        return f"{self.family or 'Compute'} Savings Plan"


class ReservedInstances(_Commitment, rename={"instance_type": "type"}):
    """Instances of one type that are paid for whether they run or not."""

    instance_type: TypeName
    count: Count
    zone: ZoneName = ""  # regional ones have none
    hourly: Amount | None = None  # for each instance, with any upfront payment spread over the term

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
    """The commitments of an account."""

    each: tuple[Commitment, ...] = ()
    # The list price an hour that Savings Plans could cover on other machines. None if nobody said.
    usage_elsewhere: float | None = None

    @property
    def plans(self) -> list[SavingsPlan]:
        return [each for each in self.each if isinstance(each, SavingsPlan)]

    @property
    def reservations(self) -> list[ReservedInstances]:
        return [each for each in self.each if isinstance(each, ReservedInstances)]

    def idled_by(self, saving: Money) -> Idle | None:
        """Return the commitments that a saving leaves unused, if there are any."""
        idled = [(each, share) for each, share in zip(self.each, saving.used, strict=False) if share > 0]
        if not idled:
            return None
        is_priced = all(each.hourly is not None for each, _ in idled)
        ends = [each.end for each, _ in idled if each.end is not None]
        return Idle(
            price=round(fsum(each.price * share for each, share in idled), 9) if is_priced else None,
            until=max(ends) if len(ends) == len(idled) else None,
            names=list(dict.fromkeys(each.name for each, _ in idled)),
        )
