"""Savings Plans and Reserved Instances, and what AWS charges for an hour of some instances under them."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cache
from itertools import chain, repeat
from math import fsum
from typing import Annotated

from msgspec import Meta

from kubectl_consolidate.catalog.forms import Date, Form, matching, prices_time
from kubectl_consolidate.catalog.model import InstanceType, Offering
from kubectl_consolidate.catalog.money import Money
from kubectl_consolidate.cluster.labels import OS
from kubectl_consolidate.cluster.state import NodeState
from kubectl_consolidate.cluster.times import format_date
from kubectl_consolidate.value import Value, replace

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


_UNITS = {"nano": 0.25, "micro": 0.5, "small": 1.0, "medium": 2.0, "large": 4.0, "xlarge": 8.0}
_MULTIPLE_OF_XLARGE = re.compile(r"(\d+)xlarge|metal-(\d+)xl")
# A regional reservation of these families covers only its own size.
_INFLEXIBLE = re.compile(r"g4ad|g4dn|g5g?|gr?6[ef]?|hpc7a|p5|inf[12]|u7i-[68]tb")


class Instance(Value, order=True):
    """A machine, as the bill sees it."""

    instance_type: str
    zone: str
    price: float  # the on-demand part of its list price: 0 on spot, which nothing covers
    is_windows: bool = False

    @classmethod
    def running(cls, state: NodeState, price: Money | None) -> "Instance":
        return cls(
            state.instance_type, state.zone, price.on_demand if price else 0.0, state.labels.get(OS) == "windows"
        )

    @classmethod
    def launched(cls, instance_type: InstanceType, offering: Offering, price: Money | None) -> "Instance":
        is_windows = instance_type.labels.get(OS) == ("windows",)
        return cls(instance_type.name, offering.key.zone, price.on_demand if price else 0.0, is_windows)

    @property
    def family(self) -> str:
        return self.instance_type.partition(".")[0]


class Bill:
    """One hour of some instances. Its amounts are corrections: added to a list price, they make it follow the bill."""

    def __init__(self, commitments: Commitments, instances: Iterable[Instance]) -> None:
        self._commitments = commitments
        self._zones = {each.zone for each in commitments.each if isinstance(each, ReservedInstances)}
        self._running = Counter(self._billable(instances))
        self._changes: dict[tuple[tuple[Instance, ...], ...], Money] = {}
        self._cover = _Hour(commitments, self._running).settle()

    def saving(self, removed: Iterable[Instance], added: Iterable[Instance]) -> Money:
        """Return the correction to the list-price saving of one change. Changes do not add up."""
        change = gone, come = self._billable(removed), self._billable(added)
        if change not in self._changes:
            after = _Hour(self._commitments, self._running + Counter(come) - Counter(gone))
            self._changes[change] = self._cover.minus(after.settle())
        return self._changes[change]

    def change(self, removed: Iterable[Instance], added: Iterable[Instance]) -> Money:
        """Make a change, so that the next is priced on top of it, and return the correction to its saving."""
        gone, come = self._billable(removed), self._billable(added)
        saving = self.saving(gone, come)
        self._running = self._running + Counter(come) - Counter(gone)
        self._cover = self._cover.minus(saving)
        self._changes.clear()
        return saving

    def cost(self, added: Iterable[Instance]) -> Money:
        """Return the correction to the list price of more instances. They take on every commitment that is idle."""
        return Money.of_cover(-self._idle).minus(self.saving((), added))

    @property
    def in_use(self) -> float:
        """What is paid for these instances and for the usage elsewhere, without the commitments that are idle."""
        return self.uncovered + fsum(each.price for each in self._commitments.each) - self._idle

    @property
    def uncovered(self) -> float:
        """What is paid at on-demand prices."""
        listed = fsum(each.price * count for each, count in self._running.items())
        return listed + (self._commitments.usage_elsewhere or 0.0) + self._cover.total

    @property
    def _idle(self) -> float:
        shares = zip(self._commitments.each, chain(self._cover.used, repeat(0.0)), strict=False)
        return fsum(each.price * (1 - share) for each, share in shares)

    def _billable(self, instances: Iterable[Instance]) -> tuple[Instance, ...]:
        # Zones that have no reservation are all alike, which leaves far fewer kinds of instance to settle.
        return tuple(each if each.zone in self._zones else replace(each, zone="") for each in instances if each.price)


class _Hour:
    """Applies commitments in AWS's order: zonal reservations, regional ones, EC2 Instance plans, Compute plans."""

    def __init__(self, commitments: Commitments, running: Counter[Instance]) -> None:
        self._commitments = commitments.each
        self._uncovered: dict[Instance, float] = dict(running)  # part of an instance can be covered
        self._covered = 0.0
        if commitments.usage_elsewhere:
            self._uncovered[Instance(_family_elsewhere(commitments), "", commitments.usage_elsewhere)] = 1

    def settle(self) -> Money:
        used = [0.0] * len(self._commitments)
        for position, each in sorted(enumerate(self._commitments), key=lambda pair: _turn(pair[1])):
            used[position] = self._apply_plan(each) if isinstance(each, SavingsPlan) else self._apply_reservation(each)
        return Money.of_cover(self._covered, used)

    def _apply_reservation(self, reserved: ReservedInstances) -> float:
        family = reserved.instance_type.partition(".")[0]
        linux = [each for each in self._uncovered if each.family == family and not each.is_windows]
        units = units_of(reserved.instance_type)
        if reserved.zone or not units or _INFLEXIBLE.fullmatch(family):
            same = (each for each in linux if each.instance_type == reserved.instance_type)
            return self._spend(reserved.count, [(each, 1.0) for each in same if reserved.zone in ("", each.zone)])
        sized = [(each, size) for each in linux if (size := units_of(each.instance_type))]
        return self._spend(reserved.count * units, sorted(sized, key=lambda pair: (pair[1], pair[0])))

    def _apply_plan(self, plan: SavingsPlan) -> float:
        # The largest discount goes first, and then the lowest rate.
        eligible = (each for each in self._uncovered if not plan.family or plan.family == each.family)
        rates = [
            (each, plan.rates.get(each.instance_type) or each.price * (1 - plan.discount / 100)) for each in eligible
        ]
        rates.sort(key=lambda pair: (round(pair[1] / pair[0].price, 9), pair[1], pair[0]))
        return self._spend(plan.hourly, rates)

    def _spend(self, amount: float, takers: Iterable[tuple[Instance, float]]) -> float:
        """Cover instances in turn, each of which takes so much of the amount. Return the share that is spent."""
        left = amount
        for instance, takes in takers:
            count = min(self._uncovered[instance], left / takes)
            self._covered += count * instance.price
            self._uncovered[instance] -= count
            left = max(left - count * takes, 0.0)
            if not left:
                break
        return 1 - left / amount


def _turn(commitment: Commitment) -> tuple[int, float]:
    if isinstance(commitment, ReservedInstances):
        return (0 if commitment.zone else 1), 0.0
    return (2 if commitment.family else 3), -commitment.discount


def _family_elsewhere(commitments: Commitments) -> str:
    """Usage elsewhere is of no known family, unless the only plans are for one."""
    families = {each.family for each in commitments.each if isinstance(each, SavingsPlan)}
    return families.pop() if len(families) == 1 else ""


@cache
def units_of(instance_type: str) -> float | None:
    """Return a size in AWS's normalized units, or None if its name does not tell, as with `metal`."""
    size = instance_type.partition(".")[2]
    if multiple := _MULTIPLE_OF_XLARGE.fullmatch(size):
        return int(multiple[1] or multiple[2]) * _UNITS["xlarge"]
    return _UNITS.get(size)
