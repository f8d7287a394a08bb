"""Budgets that allow more than they seem to."""

from collections.abc import Sequence
from datetime import UTC, datetime

from kubectl_consolidate.cluster.json_fields import Hidden, IfSet, Time
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.nodes import Budget
from kubectl_consolidate.findings.base import Finding, Involved, Wording
from kubectl_consolidate.findings.pool_blockers import describe_budget
from kubectl_consolidate.text.phrases import Phrasing, listed, named, verb
from kubectl_consolidate.text.units import go_duration
from kubectl_consolidate.value import KeywordValue

_HOURS_IN_WEEK = 168


class BudgetGap(Finding):
    """A gap in the budgets of a whole NodePool."""

    group = "informs"

    pool: Involved[Hidden[Ref]]

    @property
    def lets_pods_move(self) -> bool:
        return True


class UncoveredWindow(KeywordValue):
    """A stretch of time that no budget covers."""

    starts_at: Time
    ends_at: Time

    def describe(self, phrasing: Phrasing) -> str:
        start = "now" if self.starts_at <= phrasing.now else phrasing.clock(self.starts_at).removesuffix(" UTC")
        if self.ends_at >= phrasing.now + _HOURS_IN_WEEK * 3600:  # That is only as far as we look.
            return f"{start} onwards"
        return f"{start} to {phrasing.clock(self.ends_at)}"


class BudgetUnlimited(BudgetGap):
    """A list of budgets replaces the default 10%, and a scheduled budget limits only its own hours. While no budget
    covers a reason, Karpenter may disrupt any number of nodes at once for that reason.
    """

    summary = "no budget applies at times"
    remedies = (
        'Add a budget with no reasons and no schedule, such as nodes: "10%".',
        'To allow a reason only in a window, add a budget of nodes: "0" for the other hours.',
    )

    reason: str
    other_reasons: IfSet[Sequence[str]] = ()  # those that are unlimited in the same hours
    hours_per_week: float
    windows: Sequence[UncoveredWindow]
    daily: Hidden[UncoveredWindow | None]  # one whole window, if it is the same every day
    # Whether the budgets that do cover it allow some nodes, and so read as "only in these hours".
    meant_as_window: Hidden[bool]

    def wording(self, phrasing: Phrasing) -> Wording:
        pool, reasons = named(self.pool), [self.reason, *self.other_reasons]
        them = verb(len(reasons), "it", "them")
        if self.hours_per_week >= _HOURS_IN_WEEK:
            unlimited = f"Any number of nodes can go at once for {them}, at all hours."
            return Wording(f"No budget of {pool} covers {listed(reasons)}", [unlimited], self._advice(reasons))
        hours = f"{self.hours_per_week / 7:.3g}h a day" if self.daily else f"{self.hours_per_week:g}h a week"
        windows = [each.describe(phrasing) for each in self.windows[: 1 if self.daily else 2]]
        return Wording(
            f"{listed(reasons)} {verb(len(reasons), 'is', 'are')} unlimited in {pool} for {hours}",
            [
                "A schedule limits its own hours, and does not forbid the others." if self.meant_as_window else "",
                f"No budget covers {them} from {', then '.join(windows)}.",
            ],
            self._advice(reasons),
        )

    def _advice(self, reasons: Sequence[str]) -> str:
        if not self.meant_as_window:
            return 'add a budget with no reasons and no schedule, such as nodes: "10%"'
        advice = f'add a budget of nodes: "0" for {listed(reasons)} in those hours'
        if self.daily is None:
            return advice
        start = datetime.fromtimestamp(self.daily.starts_at, UTC)
        length = go_duration(self.daily.ends_at - self.daily.starts_at)
        return f'{advice}: schedule "{start.minute} {start.hour} * * *", duration {length}'


class FreezeIncomplete(BudgetGap):
    """A budget of nodes: "0" that lists reasons stops only those. Nodes still go for the others while it is active. No
    budget stops expiry or an interruption.
    """

    summary = "a freeze leaves a reason out"
    remedies = ("Remove the budget's reasons, so that it covers all three.",)

    budget: Budget
    left_out: Sequence[str]

    @property
    def lets_pods_move(self) -> bool:
        return list(self.left_out) != ["Empty"]

    def wording(self, phrasing: Phrasing) -> Wording:
        reasons = listed(self.left_out)
        return Wording(
            f"The freeze of {named(self.pool)} leaves out {reasons}",
            [f"{describe_budget(self.budget)} stops nothing else, so nodes still go as {' or '.join(self.left_out)}."],
            f"if nothing should move then, add {reasons} to that budget's reasons",
        )
