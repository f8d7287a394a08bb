"""Where a NodePool's budgets allow more than their author is likely to have meant."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from kubectl_consolidate.cluster.nodes import Budget, NodePool
from kubectl_consolidate.disruption.budgets import WEEK, Reason, active_windows, covers, next_opening, unlimited_windows
from kubectl_consolidate.findings.budget_gaps import BudgetGap, BudgetUnlimited, FreezeIncomplete, UncoveredWindow

_REASONS: tuple[Reason, ...] = ("Underutilized", "Empty", "Drifted")
_HOUR, _DAY = 3600, 86400
_MOST_WINDOWS = 14

Windows = Sequence[tuple[float, float]]


def budget_gaps(pool: NodePool, now: float) -> list[BudgetGap]:
    """The pool's budgets must all parse. With none at all, unlimited is plainly what was meant."""
    return [*unlimited_gaps(pool, now), *_incomplete_freezes(pool, now)] if pool.budgets else []


def _is_freeze(budget: Budget) -> bool:
    return budget.nodes in ("0", "0%")


def unlimited_gaps(pool: NodePool, now: float) -> Iterator[BudgetUnlimited]:
    by_windows: defaultdict[Windows, list[Reason]] = defaultdict(list)
    for reason in _REASONS:
        if uncovered := unlimited_windows(pool, reason, now):
            by_windows[tuple(uncovered)].append(reason)
    for windows, reasons in by_windows.items():
        covering = [budget for budget in pool.budgets if covers(budget, reasons[0])]
        yield BudgetUnlimited(
            pool=pool.ref,
            reason=reasons[0],
            other_reasons=reasons[1:],
            hours_per_week=round(sum(end - start for start, end in windows) / _HOUR, 1),
            windows=[UncoveredWindow(starts_at=start, ends_at=end) for start, end in windows[:_MOST_WINDOWS]],
            daily=_daily(windows),
            meant_as_window=bool(covering) and not any(map(_is_freeze, covering)),
        )


def _daily(windows: Windows) -> UncoveredWindow | None:
    """The first and the last window may be cut off by the ends of the week, so they are not compared."""
    whole = windows[1:-1]
    if len(windows) not in (7, 8) or len({(start % _DAY, end - start) for start, end in whole}) != 1:
        return None
    return UncoveredWindow(starts_at=whole[0][0], ends_at=whole[0][1])


def _incomplete_freezes(pool: NodePool, now: float) -> Iterator[FreezeIncomplete]:
    freezes = [budget for budget in pool.budgets if _is_freeze(budget)]
    for freeze in freezes:
        if not freeze.reasons or _is_plainly_meant(freeze, pool):
            continue
        hours = active_windows(freeze, now, now + WEEK)
        left_out = [reason for reason in _REASONS if _opens_in(hours, freezes, reason)]
        if left_out:
            yield FreezeIncomplete(pool=pool.ref, budget=freeze, left_out=left_out)


def _is_plainly_meant(freeze: Budget, pool: NodePool) -> bool:
    """Return whether it holds back drift for good, or closes the hours around another budget's window."""
    if freeze.schedule is None:
        return freeze.reasons == ("Drifted",)
    return any(each.schedule and each.reasons == freeze.reasons and not _is_freeze(each) for each in pool.budgets)


def _opens_in(hours: Windows, freezes: Sequence[Budget], reason: Reason) -> bool:
    """Return whether, at some time in these hours, no freeze covers the reason."""
    covering = [budget for budget in freezes if covers(budget, reason)]
    openings = ((next_opening(covering, start), end) for start, end in hours)
    return any(opening is not None and opening < end for opening, end in openings)
