"""Commitments as the AWS CLI prints them. IDs, ARNs and tags are not kept."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from statistics import median

from kubectl_consolidate.catalog.commitments import Commitment, ReservedInstances, SavingsPlan
from kubectl_consolidate.catalog.pricing_data import prices_time
from kubectl_consolidate.cluster.times import format_date
from kubectl_consolidate.sources.commitments import cost_explorer
from kubectl_consolidate.sources.commitments import file_format as form
from kubectl_consolidate.sources.parse.fields import WORD
from kubectl_consolidate.sources.parse.schema import project
from kubectl_consolidate.sources.parse.values import Raw

_PLAN = {
    "savingsPlanId": WORD,
    "savingsPlanType": WORD,
    "commitment": form.POSITIVE,
    "currency": form.CURRENCY,
    "region": WORD,
    "ec2InstanceFamily": WORD,
    "state": WORD,
    "end": form.DATE,
}
_RATE = {
    "rate": form.AMOUNT,
    "currency": form.CURRENCY,
    "usageType": WORD,
    "operation": WORD,
    "properties": [{"name": WORD, "value": WORD}],
}
_RESERVED = {
    "ReservedInstancesId": WORD,
    "InstanceType": form.TYPE,
    "InstanceCount": form.COUNT,
    "AvailabilityZone": form.ZONE,
    "Scope": WORD,
    "ProductDescription": WORD,
    "InstanceTenancy": WORD,
    "State": WORD,
    "End": form.DATE,
    "CurrencyCode": form.CURRENCY,
    "Duration": form.POSITIVE,
    "FixedPrice": form.AMOUNT,
    "UsagePrice": form.AMOUNT,
    "RecurringCharges": [{"Amount": form.AMOUNT}],
}
_REPLIES = {
    "savingsPlans": [_PLAN],
    "savingsPlanId": WORD,
    "searchResults": [_RATE],
    "ReservedInstances": [_RESERVED],
    **cost_explorer.REPLIES,
}


class AwsReplies:
    """Gathers the replies, since a plan and its discount come in different ones."""

    def __init__(self, region: str, currency: str, list_prices: Mapping[str, float]) -> None:
        self.left_out: list[tuple[str, str]] = []  # the name of each, and why
        self.explorer = cost_explorer.CostExplorer()
        self._region = region
        self._currency = currency
        self._list_prices = list_prices
        self._plans: dict[str, Raw] = {}
        self._reserved: dict[object, Raw] = {}
        self._rates: defaultdict[str, dict[str, float]] = defaultdict(dict)

    def add(self, document: Raw) -> bool:
        """Return whether the reply lists anything. Raise ValueError."""
        reply = project(_REPLIES, document)
        if not reply:
            raise ValueError(
                f"it is neither of kind {form.KIND} nor the whole output of `aws savingsplans describe-savings-plans`, "
                "`describe-savings-plan-rates`, `aws ec2 describe-reserved-instances`, "
                "`aws ce get-savings-plans-utilization` or `-coverage`"
            )
        if document.get("nextToken") or document.get("NextToken"):
            raise ValueError(
                "it is only one page, since it has a nextToken; ask with --next-token for the others, "
                "give each as a file, and delete their nextToken lines"
            )
        form.require(reply, "savingsPlans", "savingsPlanId", "savingsPlanType", "commitment")
        form.require(reply, "ReservedInstances", "InstanceType", "InstanceCount")
        form.require(reply, "searchResults", "rate")
        entries = [
            each for key in ("savingsPlans", "ReservedInstances", "searchResults") for each in reply.get(key, ())
        ]
        for each in entries:
            form.check_currency(each.get("currency") or each.get("CurrencyCode"), self._currency)
        self._plans |= {each["savingsPlanId"]: each for each in reply.get("savingsPlans", ())}
        self._reserved |= {
            each.get("ReservedInstancesId", object()): each for each in reply.get("ReservedInstances", ())
        }
        self._rates[reply.get("savingsPlanId", "")].update(self._linux_rates(reply.get("searchResults", ())))
        self.explorer.add(reply)
        return bool(entries or reply.keys() & cost_explorer.REPLIES.keys())

    def commitments(self, now: float, *, has_own_plans: bool) -> Iterator[Commitment]:
        """Yield those that apply to this region's nodes. Raise ValueError."""
        if unclaimed := [name for name, rates in self._rates.items() if rates and name not in self._plans]:
            raise ValueError(
                f"there are rates for Savings Plan {unclaimed[0]}, but not the plan; "
                "add the output of `aws savingsplans describe-savings-plans --states active`"
            )
        explorer = self.explorer
        if explorer.uncovered is not None and explorer.covered is None:
            raise ValueError("coverage is not enough; add the output of `aws ce get-savings-plans-utilization`")
        if not self._plans and not has_own_plans and explorer.committed and explorer.discount:
            yield SavingsPlan(explorer.committed, max(explorer.discount, 1))
        for raw in self._plans.values():
            if raw["savingsPlanType"] in ("Compute", "EC2Instance"):
                yield from self._plan(raw, now)
            else:
                self.left_out.append(
                    (f"{raw['savingsPlanType']!r:.30} Savings Plan", "not a Compute or EC2Instance one")
                )
        for raw in self._reserved.values():
            yield from self._reservation(raw, now)

    def _linux_rates(self, results: list[Raw]) -> Iterator[tuple[str, float]]:
        for result in results:
            facts = {each.get("name"): each.get("value", "") for each in result.get("properties", ())}
            is_plain = "BoxUsage" in result.get("usageType", "") and result.get("operation") == "RunInstances"
            is_here = facts.get("region", self._region) == self._region
            if is_plain and is_here and facts.get("instanceType") in self._list_prices and float(result["rate"]):
                yield facts["instanceType"], float(result["rate"])

    def _plan(self, raw: Raw, now: float) -> Iterator[SavingsPlan]:
        family = form.FAMILY(raw.get("ec2InstanceFamily", "")) if raw["savingsPlanType"] == "EC2Instance" else ""
        until = prices_time(raw["end"]) if "end" in raw else None
        rates = self._rates[raw["savingsPlanId"]]
        discounts = [100 * (1 - rate / self._list_prices[name]) for name, rate in rates.items()]
        discount = median(discounts) if discounts else self.explorer.discount
        plan = SavingsPlan(float(raw["commitment"]), max(discount or 0, 1), family, until, rates)
        if cause := why_not_in_force(plan, now, raw.get("state", "active")):
            self.left_out.append((plan.name, cause))
        elif family and raw.get("region", self._region) != self._region:
            self.left_out.append((plan.name, f"for another region than {self._region}"))
        elif discount is None:
            raise ValueError(
                f"AWS's list does not give the discount of Savings Plan {raw['savingsPlanId']}; add the output of "
                "`aws ce get-savings-plans-utilization`, or of `aws savingsplans describe-savings-plan-rates` "
                f"for this plan in {self._region}"
            )
        else:
            yield plan

    def _reservation(self, raw: Raw, now: float) -> Iterator[ReservedInstances]:
        zone = "" if raw.get("Scope") == "Region" else raw.get("AvailabilityZone", "")
        until = prices_time(raw["End"]) if "End" in raw else None
        reserved = ReservedInstances(raw["InstanceType"], int(float(raw["InstanceCount"])), zone, _hourly(raw), until)
        if cause := why_not_in_force(reserved, now, raw.get("State", "active")):
            self.left_out.append((reserved.name, cause))
        elif not raw.get("ProductDescription", "Linux/UNIX").startswith("Linux/UNIX"):
            self.left_out.append((reserved.name, "not for plain Linux"))
        elif raw.get("InstanceTenancy", "default") != "default":
            self.left_out.append((reserved.name, "for dedicated instances"))
        elif raw.get("Scope") == "Availability Zone" and not zone:
            raise ValueError(f"a zonal {reserved.name} has no AvailabilityZone")
        else:
            yield reserved


def _hourly(raw: Raw) -> float | None:
    if "FixedPrice" not in raw or "Duration" not in raw:
        return None
    recurring = sum(float(each.get("Amount", 0)) for each in raw.get("RecurringCharges", ()))
    return float(raw["FixedPrice"]) * 3600 / float(raw["Duration"]) + float(raw.get("UsagePrice", 0)) + recurring


def why_not_in_force(commitment: Commitment, now: float, state: str = "active") -> str:
    if commitment.until is not None and commitment.until <= now:
        return f"expired on {format_date(commitment.until)}"
    return "" if state == "active" else f"its state is {state!r:.30}"
