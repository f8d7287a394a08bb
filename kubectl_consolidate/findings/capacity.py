"""A cheaper offering exists, but is unavailable, fails to launch, or loses on its most expensive zone."""

from collections.abc import Sequence

from kubectl_consolidate.catalog.money import Money
from kubectl_consolidate.cluster.json_fields import IfSet, RefPath, Time
from kubectl_consolidate.findings.base import Involved, Wording
from kubectl_consolidate.findings.informing import OutsideInfluence
from kubectl_consolidate.findings.outranking import Outranking
from kubectl_consolidate.text.phrases import Phrasing, listed, named
from kubectl_consolidate.text.units import plural


class CheaperOffering(OutsideInfluence):
    """An offering that fits the pods and costs less than the node."""

    node_pool: Involved[RefPath]
    instance_type: str
    capacity_type: str
    zone: str
    price: Money
    node_price: Money

    def describe_prices(self, phrasing: Phrasing) -> str:
        return (
            f"{self.instance_type} {self.capacity_type} in {self.zone} fits and costs {phrasing.monthly(self.price)}, "
            f"against {phrasing.monthly(self.node_price)} now."
        )


class OfferingUnavailable(CheaperOffering):
    """Karpenter's metrics mark a cheaper offering that fits as unavailable. It does that for 3 minutes after a launch
    fails for lack of capacity, quota or IP addresses, and during a zonal shift.
    """

    summary = "a cheaper offering is unavailable"
    remedies = ("Allow more instance types and zones in the NodePool.", "If it lasts, check the account's EC2 quotas.")
    clears = "recurring"

    instance_types: Sequence[str]  # all that would be cheaper

    def wording(self, phrasing: Phrasing) -> Wording:
        others = [name for name in self.instance_types if name != self.instance_type]
        return Wording(
            f"{self.capacity_type.capitalize()} would be cheaper, but is marked unavailable",
            [
                self.describe_prices(phrasing),
                f"Karpenter marks {listed([self.instance_type, *others], 2)} unavailable, as it does for 3 minutes "
                "after each launch that fails.",
            ],
            f"allow more instance types or zones in {named(self.node_pool)}; if it lasts, check your EC2 quotas",
        )


class LosesOnMostExpensiveZone(CheaperOffering):
    """A type that fits is cheaper in some zones. Karpenter cannot know which zone it will get, so it compares the node
    with the type's most expensive one.
    """

    summary = "cheaper, but not in every zone"
    remedies = ("Leave the expensive zone out of the NodePool, or allow more instance types.",)

    highest_price: Money
    expensive_zones: Sequence[str]  # where it is no cheaper than the node, the most expensive first

    def wording(self, phrasing: Phrasing) -> Wording:
        return Wording(
            "A cheaper type loses on its most expensive zone",
            [
                self.describe_prices(phrasing),
                f"Karpenter compares its {phrasing.monthly(self.highest_price)} in {self.expensive_zones[0]} instead.",
            ],
            f"allow more instance types in {named(self.node_pool)}; or leave out {listed(self.expensive_zones)}, "
            "which replaces the pool's nodes there and leaves it fewer zones",
        )


class LaunchFailing(Outranking):
    """Karpenter's events show that the cheaper type failed to launch in the last hour, for lack of capacity or quota.
    It tries the type again every 3 minutes. This outranks the verdict if no other cheaper type is left.
    """

    summary = "its replacement fails to launch"
    remedies = ("Exclude the type from the NodePool, or allow more types and zones.",)
    label = "NO CAPACITY"
    clears = "recurring"

    node_pool: Involved[RefPath]
    instance_types: IfSet[Sequence[str]] = ()  # empty if the errors name none
    failures: int
    last_failed_at: Time
    errors: IfSet[Sequence[str]] = ()  # EC2's error codes
    fallback: str | None = None  # the cheapest option that has not failed

    @property
    def lead(self) -> str:
        return f"{plural(self.failures, 'launch', 'launches')} of {self._what} failed"

    @property
    def overrides(self) -> bool:
        return self.fallback is None

    @property
    def _what(self) -> str:
        return listed(self.instance_types, 2) if self.instance_types else "a replacement"

    def wording(self, phrasing: Phrasing) -> Wording:
        errors = f" ({listed(self.errors, 2)})" if self.errors else ""
        pool = named(self.node_pool)
        advice = f"allow more instance types or zones in {pool}"
        if any("Limit" in each or "CountExceeded" in each for each in self.errors):
            advice = "raise the account's EC2 quota"
        elif self.instance_types:
            advice = f"exclude {self._what} from {pool}, or widen it to more instance types or zones"
        return Wording(
            f"{self.lead} with insufficient capacity",
            [
                f"The last failed {phrasing.since(self.last_failed_at)} ago{errors}.",
                f"Karpenter may get {self.fallback} instead, which saves less."
                if self.fallback
                else "Karpenter keeps the node, and tries again.",
            ],
            advice,
        )
