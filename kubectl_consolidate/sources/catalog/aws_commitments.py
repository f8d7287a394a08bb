"""Commitments as the AWS CLI prints them. IDs, ARNs and tags are not kept."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from math import fsum
from statistics import median
from typing import Annotated

from kubectl_consolidate.catalog.aws.region import Ec2Region
from kubectl_consolidate.catalog.bill import (
    Amount,
    Count,
    FamilyName,
    Positive,
    ReservedInstances,
    SavingsPlan,
    TypeName,
    ZoneName,
)
from kubectl_consolidate.catalog.forms import Date, Form, checked, matching, prices_time
from kubectl_consolidate.catalog.pricing_data import PricingData
from kubectl_consolidate.sources.parse.values import Raw
from kubectl_consolidate.value import field

Currency = Annotated[str, matching("[A-Z]{3}", "a currency such as USD")]


class _ListedPlan(Form):
    savings_plan_id: str
    savings_plan_type: str
    commitment: Positive
    currency: Currency = ""
    region: str = ""
    ec2_instance_family: str = ""
    state: str = "active"
    end: Date | None = None


class _PlanRate(Form):
    rate: Amount
    currency: Currency = ""
    usage_type: str = ""
    operation: str = ""
    properties: Sequence[Mapping[str, str]] = ()  # each a name and a value


class _Figures(Form, rename="pascal"):
    """The amounts that are read from any of AWS's small groups of them."""

    amount: Amount = 0.0
    total_commitment: Amount | None = None
    used_commitment: Amount = 0.0
    on_demand_cost_equivalent: Amount = 0.0
    on_demand_cost: Amount = 0.0


class _ListedReservation(Form, rename="pascal"):
    """An entry of `describe-reserved-instances`."""

    instance_type: TypeName
    instance_count: Count
    reserved_instances_id: str = ""
    availability_zone: ZoneName = ""
    scope: str = ""
    product_description: str = "Linux/UNIX"
    instance_tenancy: str = "default"
    state: str = "active"
    end: Date | None = None
    currency_code: Currency = ""
    duration: Positive | None = None
    fixed_price: Amount | None = None
    usage_price: Amount = 0.0
    recurring_charges: Sequence[_Figures] = ()

    @property
    def hourly(self) -> float | None:
        if self.fixed_price is None or self.duration is None:
            return None
        recurring = sum(each.amount for each in self.recurring_charges)
        return self.fixed_price * 3600 / self.duration + self.usage_price + recurring


class _CostPeriod(Form, rename="pascal"):
    """What Cost Explorer says of one period. It sees the whole organisation, and not only this cluster."""

    time_period: Mapping[str, Date] = {}
    coverage: _Figures = _Figures()


class _CostTotal(Form, rename="pascal"):
    utilization: _Figures = _Figures()
    savings: _Figures = _Figures()


class _AwsReply(Form):
    savings_plans: Sequence[_ListedPlan] = ()
    savings_plan_id: str = ""
    search_results: Sequence[_PlanRate] = ()
    reservations: Sequence[_ListedReservation] = field(default=(), name="ReservedInstances")
    utilizations: Sequence[_CostPeriod] = field(default=(), name="SavingsPlansUtilizationsByTime")
    coverages: Sequence[_CostPeriod] = field(default=(), name="SavingsPlansCoverages")
    total: _CostTotal = field(default=_CostTotal(), name="Total")


class AwsReplies:
    """Gathers the replies, since a plan and its discount come in different ones."""

    def __init__(self, pricing: PricingData) -> None:
        self.left_out: list[tuple[str, str]] = []  # the name of each, and why
        self._region = pricing.region.name if isinstance(pricing.region, Ec2Region) else ""
        self._list_prices = pricing.region.on_demand if isinstance(pricing.region, Ec2Region) else {}
        self._currency = pricing.source.currency
        self._plans: dict[str, _ListedPlan] = {}
        self._reservations: dict[object, _ListedReservation] = {}
        self._rates: defaultdict[str, dict[str, float]] = defaultdict(dict)
        # Cost Explorer's figures, each for an average hour.
        self._discount: float | None = None
        self._committed: float | None = None
        self._covered: float | None = None  # at list price
        self._uncovered: float | None = None  # that Savings Plans could have covered

    def add(self, document: Raw) -> bool:
        """Return whether the reply lists anything. Raise ValueError."""
        if document.keys().isdisjoint(_AwsReply.__struct_encode_fields__):
            raise ValueError(
                "it is neither of kind Commitments nor the whole output of `aws savingsplans describe-savings-plans`, "
                "`describe-savings-plan-rates`, `aws ec2 describe-reserved-instances`, "
                "`aws ce get-savings-plans-utilization` or `-coverage`"
            )
        if document.get("nextToken") or document.get("NextToken"):
            raise ValueError(
                "it is only one page, since it has a nextToken; ask with --next-token for the others, "
                "give each as a file, and delete their nextToken lines"
            )
        reply = checked(document, _AwsReply)
        for plan in reply.savings_plans:
            check_currency(plan.currency, self._currency)
            self._plans[plan.savings_plan_id] = plan
        for reservation in reply.reservations:
            check_currency(reservation.currency_code, self._currency)
            self._reservations[reservation.reserved_instances_id or object()] = reservation
        for rate in reply.search_results:
            check_currency(rate.currency, self._currency)
            if name := self._linux_type(rate):
                self._rates[reply.savings_plan_id][name] = rate.rate
        self._add_cost_explorer(reply)
        is_cost_explorer = "Total" in document or "SavingsPlansCoverages" in document
        return is_cost_explorer or any(
            (reply.savings_plans, reply.reservations, reply.search_results, reply.utilizations)
        )

    @property
    def usage(self) -> float | None:
        """All the usage that Savings Plans could cover, at list price."""
        return None if self._covered is None or self._uncovered is None else self._covered + self._uncovered

    def plans(self, now: float, *, has_own: bool) -> Iterator[SavingsPlan]:
        """Yield those that apply to this region's nodes. Raise ValueError."""
        if unclaimed := [name for name in self._rates if name not in self._plans]:
            raise ValueError(
                f"there are rates for Savings Plan {unclaimed[0]}, but not the plan; "
                "add the output of `aws savingsplans describe-savings-plans --states active`"
            )
        if self._uncovered is not None and self._covered is None:
            raise ValueError("coverage is not enough; add the output of `aws ce get-savings-plans-utilization`")
        if not self._plans and not has_own and self._committed and self._discount:
            yield SavingsPlan(self._committed, max(self._discount, 1))
        for listed in self._plans.values():
            if listed.savings_plan_type in ("Compute", "EC2Instance"):
                yield from self._plan(listed, now)
            else:
                name = f"{listed.savings_plan_type!r:.30} Savings Plan"
                self.left_out.append((name, "not a Compute or EC2Instance one"))

    def reservations(self, now: float) -> Iterator[ReservedInstances]:
        """Yield those that apply to Linux nodes. Raise ValueError."""
        for listed in self._reservations.values():
            zone = "" if listed.scope == "Region" else listed.availability_zone
            reserved = ReservedInstances(
                listed.instance_type, listed.instance_count, zone, listed.hourly, until=listed.end
            )
            if cause := reserved.why_not_in_force(now, listed.state):
                self.left_out.append((reserved.name, cause))
            elif not listed.product_description.startswith("Linux/UNIX"):
                self.left_out.append((reserved.name, "not for plain Linux"))
            elif listed.instance_tenancy != "default":
                self.left_out.append((reserved.name, "for dedicated instances"))
            elif listed.scope == "Availability Zone" and not zone:
                raise ValueError(f"a zonal {reserved.name} has no AvailabilityZone")
            else:
                yield reserved

    def _add_cost_explorer(self, reply: _AwsReply) -> None:
        use, listed = reply.total.utilization, reply.total.savings.on_demand_cost_equivalent
        if 0 < use.used_commitment < listed:
            self._discount = 100 * (1 - use.used_commitment / listed)
            if hours := _hours_of(reply.utilizations):
                committed = use.used_commitment if use.total_commitment is None else use.total_commitment
                self._committed, self._covered = committed / hours, listed / hours
        if hours := _hours_of(reply.coverages):
            self._uncovered = fsum(each.coverage.on_demand_cost for each in reply.coverages) / hours

    def _linux_type(self, rate: _PlanRate) -> str:
        """Return the instance type of a rate, if it is for plain Linux in this region."""
        facts = {each.get("name"): each.get("value", "") for each in rate.properties}
        is_plain = "BoxUsage" in rate.usage_type and rate.operation == "RunInstances"
        is_here = facts.get("region", self._region) == self._region
        name = facts.get("instanceType", "")
        return name if is_plain and is_here and rate.rate and name in self._list_prices else ""

    def _plan(self, listed: _ListedPlan, now: float) -> Iterator[SavingsPlan]:
        family = ""
        if listed.savings_plan_type == "EC2Instance":
            family = checked(listed.ec2_instance_family, FamilyName)
        rates = self._rates.get(listed.savings_plan_id, {})
        discounts = [100 * (1 - rate / self._list_prices[name]) for name, rate in rates.items()]
        discount = median(discounts) if discounts else self._discount
        plan = SavingsPlan(listed.commitment, max(discount or 0, 1), family, rates, until=listed.end)
        if cause := plan.why_not_in_force(now, listed.state):
            self.left_out.append((plan.name, cause))
        elif family and listed.region not in ("", self._region):
            self.left_out.append((plan.name, f"for another region than {self._region}"))
        elif discount is None:
            raise ValueError(
                f"AWS's list does not give the discount of Savings Plan {listed.savings_plan_id}; add the output of "
                "`aws ce get-savings-plans-utilization`, or of `aws savingsplans describe-savings-plan-rates` "
                f"for this plan in {self._region}"
            )
        else:
            yield plan


def check_currency(found: str, currency: str) -> None:
    if found and found != currency:
        raise ValueError(f"it is in {found} and the cluster's prices are in {currency}; give the amounts in {currency}")


def _hours_of(entries: Sequence[_CostPeriod]) -> float:
    """Return the hours that a reply covers. One that is grouped repeats each period."""
    periods = {(each.time_period.get("Start"), each.time_period.get("End")) for each in entries}
    return max(fsum(prices_time(end) - prices_time(start) for start, end in periods if start and end) / 3600, 0)
