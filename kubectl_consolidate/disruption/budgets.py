"""NodePool disruption budgets: how many nodes may go at once, and when that changes."""

from functools import lru_cache
from itertools import islice
from math import inf
from typing import Literal

from kubectl_consolidate.cluster.nodes import Budget, NodePool
from kubectl_consolidate.cluster.state import NodeState
from kubectl_consolidate.cluster.times import Schedule, firings, next_firing, parse_duration, parse_schedule
from kubectl_consolidate.disruption.pdbs import scaled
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


def covers(budget: Budget, reason: Reason) -> bool:
    return budget.reasons is None or reason in budget.reasons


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
