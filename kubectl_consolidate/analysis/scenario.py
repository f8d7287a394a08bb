"""What every analysis is given, and how its answer is set beside the answer without the what-ifs."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Generic, TypeVar

from kubectl_consolidate.catalog.pricing_data import PricingData
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.playback.impact import Stoppage
from kubectl_consolidate.value import Value, replace

if TYPE_CHECKING:
    from kubectl_consolidate.edits.manifest_ledger import ChangeLedger
    from kubectl_consolidate.edits.reconcile import Reconciled

Report = TypeVar("Report")


class Compared(Value, Generic[Report]):
    report: Report
    baseline: Report | None = None  # the same question without the what-ifs; None if there are none


class Change(Value):
    """The what-ifs, for a command that judges the change itself."""

    edited: Snapshot  # before any controller has reacted
    reconciled: "Reconciled"
    ledger: "ChangeLedger | None"  # None without manifests


class Scenario(Value):
    """The cluster to analyse, with its prices and the what-ifs that were applied to it."""

    snapshot: Snapshot  # with every edit
    pricing: PricingData
    baseline: Snapshot | None = None  # without the what-ifs; None if there are none
    rollouts: Sequence[Stoppage] = ()  # of the what-ifs
    change: Change | None = None

    @property
    def churn_evidence(self) -> Snapshot:
        """The cluster to forecast churn from: the what-ifs' own rollout will not happen again."""
        return replace(self.change.edited, workloads=self.snapshot.workloads) if self.change else self.snapshot

    def compare(self, report: Report, analyse_baseline: Callable[[Snapshot], Report]) -> Compared[Report]:
        """Pair a report on the snapshot with one on the baseline, if there is a baseline."""
        if self.baseline is None:
            return Compared(report)
        return Compared(report, analyse_baseline(self.baseline))
