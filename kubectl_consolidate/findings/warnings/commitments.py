"""Warnings about what `--commitments` was given."""

from kubectl_consolidate.cluster.caveats import Caveat
from kubectl_consolidate.text.phrases import listed


class CommitmentsLeftOut(Caveat):
    names: tuple[str, ...]
    cause: str

    @property
    def text(self) -> str:
        return f"The bill leaves out the {listed(self.names)}: {self.cause}."


class NoCommitmentsListed(Caveat):
    template = "{path} lists no commitment. AWS lists only the caller's own: ask in the account that bought them."

    path: str


class ReservationCostUnknown(Caveat):
    names: tuple[str, ...]

    @property
    def text(self) -> str:
        return f"Totals lack the cost of the {listed(self.names)}: give its `hourly`. Savings do not depend on it."


class UsageElsewhereUnknown(Caveat):
    template = (
        "This cluster alone does not use up the Savings Plans, so savings may be larger than shown. If other machines "
        "use them, give usageElsewhere, or the output of `aws ce get-savings-plans-utilization` and "
        "`get-savings-plans-coverage`."
    )
