"""What Cost Explorer says of Savings Plans. It sees the whole organisation, and not only this cluster."""

from math import fsum

from kubectl_consolidate.catalog.pricing_data import prices_time
from kubectl_consolidate.sources.commitments.file_format import AMOUNT, DATE
from kubectl_consolidate.sources.parse.values import Raw, part

_PERIOD = {"Start": DATE, "End": DATE}
REPLIES = {
    "SavingsPlansUtilizationsByTime": [{"TimePeriod": _PERIOD}],
    "Total": {
        "Utilization": {"TotalCommitment": AMOUNT, "UsedCommitment": AMOUNT},
        "Savings": {"OnDemandCostEquivalent": AMOUNT},
    },
    "SavingsPlansCoverages": [{"TimePeriod": _PERIOD, "Coverage": {"OnDemandCost": AMOUNT}}],
}


class CostExplorer:
    """Each figure is an hour's average, and None until a reply gives it."""

    def __init__(self) -> None:
        self.discount: float | None = None
        self.committed: float | None = None
        self.covered: float | None = None  # at list price
        self.uncovered: float | None = None  # that Savings Plans could have covered

    def add(self, reply: Raw) -> None:
        use = part(reply, "Total", "Utilization")
        used = float(use.get("UsedCommitment", 0))
        listed = float(part(reply, "Total", "Savings").get("OnDemandCostEquivalent", 0))
        if 0 < used < listed:
            self.discount = 100 * (1 - used / listed)
            if hours := _hours_of(reply.get("SavingsPlansUtilizationsByTime", ())):
                self.committed, self.covered = float(use.get("TotalCommitment", used)) / hours, listed / hours
        coverages = reply.get("SavingsPlansCoverages", ())
        if hours := _hours_of(coverages):
            self.uncovered = fsum(float(part(each, "Coverage").get("OnDemandCost", 0)) for each in coverages) / hours

    @property
    def usage(self) -> float | None:
        """All the usage that Savings Plans could cover, at list price."""
        return None if self.covered is None or self.uncovered is None else self.covered + self.uncovered


def _hours_of(entries: list[Raw]) -> float:
    """A reply that is grouped repeats each period."""
    periods = (part(each, "TimePeriod") for each in entries)
    distinct = {(each["Start"], each["End"]) for each in periods if len(each) == len(_PERIOD)}
    return max(fsum(prices_time(end) - prices_time(start) for start, end in distinct) / 3600, 0)
