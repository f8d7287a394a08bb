"""NodePool disruption budgets: how many nodes may go at once, when that changes, and the gaps that they leave."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import islice
from math import inf
from typing import Literal

from kubectl_consolidate.cluster.nodes import Budget, NodePool
from kubectl_consolidate.cluster.state import NodeState
from kubectl_consolidate.cluster.times import Schedule, firings, next_firing, parse_duration, parse_schedule
from kubectl_consolidate.disruption.protections import scaled
from kubectl_consolidate.findings.budget_gaps import BudgetGap, BudgetUnlimited, FreezeIncomplete, UncoveredWindow
from kubectl_consolidate.value import Value

Reason = Literal["Empty", "Drifted", "Underutilized"]

WEEK = 7 * 86400
# Windows that still overlap after this many firings, or this many hand-overs between budgets, never end.
_MAX_FIRINGS = 2000
_MAX_CHANGES = 64


class Allowance(Value):
    allowed: float  # infinite when no budget covers the reason
    total: int
    consumers: tuple[NodeState, ...]
    tightest: Budget | None
    error: str = ""  # a budget that Karpenter cannot parse stops every disruption in the pool

    @property
    def remaining(self) -> float:
        return max(0, self.allowed - len(self.consumers))


def covers(budget: Budget, reason: str) -> bool:
    return budget.reasons is None or reason in budget.reasons


def has_closed_budget(pool: NodePool) -> bool:
    """Return whether a budget of 0, with no schedule, keeps every busy node from being consolidated."""
    return any(each.is_zero and not each.schedule and covers(each, "Underutilized") for each in pool.budgets)


def _nodes_allowed(budget: Budget, total: int) -> int:
    try:
        return scaled(budget.nodes, total)
    except ValueError:
        raise ValueError("that is not a count or a percentage") from None


def _timetable(budget: Budget) -> tuple[Schedule, float] | None:
    if budget.schedule is None and budget.duration is None:
        return None
    return parse_schedule(budget.schedule or ""), parse_duration(budget.duration or "0")


@lru_cache(maxsize=4096)
def is_active(budget: Budget, at: float) -> bool:
    timetable = _timetable(budget)
    if timetable is None:
        return True
    start = next_firing(timetable[0], at - timetable[1])
    # Quirk of Budget.IsActive: a schedule that never fires is always active.
    return start is None or start <= at


@lru_cache(maxsize=4096)
def _next_change(budget: Budget, at: float) -> float:
    """Return when an active budget next ends, or an inactive one next starts."""
    timetable = _timetable(budget)
    if timetable is None:
        return inf
    schedule, length = timetable
    end = at
    for start in islice(firings(schedule, at - length), _MAX_FIRINGS):
        if start > end:
            return end if end > at else start
        end = start + length
    return inf


class BudgetedNodes:
    """The nodes of one pool that its budgets count, and those of them that use the budgets up."""

    def __init__(self) -> None:
        self.counted: set[str] = set()
        self.consumers: dict[str, NodeState] = {}

    def add(self, state: NodeState) -> None:
        if state.claim and (state.initialized or state.rebooting) and not state.instance_terminating:
            self.counted.add(state.name)
            if state.deleting or state.rebooting or not state.ready:
                self.consumers[state.name] = state

    def discard(self, name: str) -> None:
        self.counted.discard(name)
        self.consumers.pop(name, None)


def allowance(pool: NodePool, reason: Reason, nodes: BudgetedNodes, now: float) -> Allowance:
    """Work out how many of the pool's nodes may be disrupted for the reason."""
    counted, consumers = nodes.counted, tuple(nodes.consumers.values())
    values = []
    for budget in pool.budgets:
        try:
            if (
                is_active(budget, now)
                and (value := _nodes_allowed(budget, len(counted))) >= 0
                and covers(budget, reason)
            ):
                values.append((value, budget))
        except ValueError as error:
            return Allowance(0, len(counted), consumers, budget, str(error))
    allowed, tightest = min(values, key=lambda entry: entry[0], default=(inf, None))
    return Allowance(allowed, len(counted), consumers, tightest)


def binding(pool: NodePool, reason: Reason, total: int, consumed: int) -> list[Budget]:
    """Return the budgets that leave no room whenever they are active."""
    return [budget for budget in pool.budgets if covers(budget, reason) and scaled(budget.nodes, total) <= consumed]


def next_opening(budgets: list[Budget], now: float) -> float | None:
    """Return the first time at which none of the budgets is active."""
    at = now
    for _ in range(_MAX_CHANGES):
        ends = [_next_change(budget, at) for budget in budgets if is_active(budget, at)]
        if not ends:
            return at
        at = max(ends)
        if at == inf:
            break
    return None


def unlimited_windows(pool: NodePool, reason: Reason, now: float) -> list[tuple[float, float]]:
    """Return the stretches of the coming week in which no budget covers the reason."""
    budgets = [budget for budget in pool.budgets if covers(budget, reason)]
    windows: list[tuple[float, float]] = []
    start = next_opening(budgets, now)
    while start is not None and start < now + WEEK and len(windows) < _MAX_FIRINGS:
        end = min([now + WEEK, *(_next_change(budget, start) for budget in budgets)])
        windows.append((start, end))
        start = next_opening(budgets, end)
    return windows


def active_windows(budget: Budget, start: float, end: float) -> list[tuple[float, float]]:
    """Return the stretches between two times in which the budget is active."""
    windows: list[tuple[float, float]] = []
    at = start
    for _ in range(_MAX_CHANGES):
        if at >= end:
            break
        change = _next_change(budget, at)
        if is_active(budget, at):
            windows.append((at, min(change, end)))
        at = change
    return windows


_REASONS: tuple[Reason, ...] = ("Underutilized", "Empty", "Drifted")
_HOUR, _DAY = 3600, 86400
_MOST_WINDOWS = 14

Windows = Sequence[tuple[float, float]]


def budget_gaps(pool: NodePool, now: float) -> list[BudgetGap]:
    """Return the gaps of a pool whose budgets all parse. With none at all, unlimited is plainly what was meant."""
    return [*unlimited_gaps(pool, now), *_incomplete_freezes(pool, now)] if pool.budgets else []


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
            meant_as_window=bool(covering) and not any(budget.is_zero for budget in covering),
        )


def _daily(windows: Windows) -> UncoveredWindow | None:
    # The first and the last window may be cut off by the ends of the week, so they are not compared.
    whole = windows[1:-1]
    if len(windows) not in (7, 8) or len({(start % _DAY, end - start) for start, end in whole}) != 1:
        return None
    return UncoveredWindow(starts_at=whole[0][0], ends_at=whole[0][1])


def _incomplete_freezes(pool: NodePool, now: float) -> Iterator[FreezeIncomplete]:
    freezes = [budget for budget in pool.budgets if budget.is_zero]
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
    return any(each.schedule and each.reasons == freeze.reasons and not each.is_zero for each in pool.budgets)


def _opens_in(hours: Windows, freezes: Sequence[Budget], reason: Reason) -> bool:
    """Return whether, at some time in these hours, no freeze covers the reason."""
    covering = [budget for budget in freezes if covers(budget, reason)]
    openings = ((next_opening(covering, start), end) for start, end in hours)
    return any(opening is not None and opening < end for opening, end in openings)
