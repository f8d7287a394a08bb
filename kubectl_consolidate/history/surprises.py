"""The answers to what surprises people about one removal. Settings are today's: no record has past ones."""

from collections.abc import Iterator
from functools import partial
from math import ceil, inf

from kubectl_consolidate.cluster.events import NodeBlocked, NodeUnconsolidatable
from kubectl_consolidate.cluster.nodes import NodePool
from kubectl_consolidate.disruption.budgets import covers, is_active
from kubectl_consolidate.disruption.protections import scaled
from kubectl_consolidate.findings.surprises import (
    FreezeMissed,
    HighPricePerPod,
    IdleNodeStayed,
    LowDisruptionCost,
    MovedIntoTimer,
    Surprise,
    WithinBudget,
)
from kubectl_consolidate.history.lives import NodeLife
from kubectl_consolidate.history.record import KarpenterRecord
from kubectl_consolidate.history.removals import Removal

_HOUR = 3600


def surprises_of(record: KarpenterRecord, removal: Removal) -> list[Surprise]:
    """Return every answer. Each call goes through the whole record, so this is for the few nodes asked about."""
    return [*budget_surprises(record, removal), *_choice_surprises(record, removal)]


def budget_surprises(record: KarpenterRecord, removal: Removal) -> list[Surprise]:
    pool = record.snapshot.pools.get(removal.life.pool)
    if pool is None or removal.reason == "Unknown" or (removal.move and removal.reason == "Repaired"):
        return []
    try:
        missed = _freeze_missed(pool, removal)
        within = _within_budget(record, pool, removal) if removal.move else None
    except ValueError:
        return []  # a budget that cannot be parsed stops every command, so it was not there then
    return [each for each in (within, missed) if each]


def _freeze_missed(pool: NodePool, removal: Removal) -> FreezeMissed | None:
    at, move = removal.decided_at, removal.move
    freezes = [budget for budget in pool.budgets if scaled(budget.nodes, 1) == 0]
    active = [budget for budget in freezes if is_active(budget, at)]
    covering = [budget for budget in freezes if covers(budget, removal.reason)]
    missed = partial(FreezeMissed, node_pool=pool.name, reason=removal.reason, decided_at=at)
    if move is None:
        return missed(cause="forceful") if active else None
    if any(budget in covering for budget in active):
        # Events date a command by its end, which can be minutes after the decision if it launched a node.
        is_dated = move.logged or move.replacements or move.replaces is False
        return missed(cause="changed-since") if is_dated else None
    gone_at = removal.life.removed_at or removal.life.leaving_at or at
    if any(is_active(budget, gone_at) for budget in covering):
        return missed(cause="decided-before")
    if active:
        return missed(cause="other-reasons", covers=active[0].reasons or ())
    if covering:
        return missed(cause="outside-window", window=f"{covering[0].schedule} for {covering[0].duration}")
    return None


def _within_budget(record: KarpenterRecord, pool: NodePool, removal: Removal) -> WithinBudget | None:
    """Answer only where more nodes went in an hour than the budget's number, which is when it looks broken."""
    at = removal.decided_at
    size = sum(life.pool == pool.name and _was_there(life, at) for life in record.lives.all())
    budgets = [budget for budget in pool.budgets if covers(budget, removal.reason) and is_active(budget, at)]
    limit, nodes = min(((scaled(budget.nodes, size), budget.nodes) for budget in budgets), default=(inf, ""))
    chosen = [each for each in record.removals if each.move and each.life.pool == pool.name]
    within_hour = sum(abs(each.decided_at - at) <= _HOUR / 2 for each in chosen)
    at_once = sum(each.decided_at <= at < _gone_at(each.life) for each in chosen)
    if nodes == "100%" or not 0 < at_once <= limit < within_hour:
        return None
    return WithinBudget(node_pool=pool.name, nodes=nodes, at_once=at_once, within_hour=within_hour)


def _gone_at(life: NodeLife) -> float:
    return life.removed_at or life.drained_at or (inf if life.state else (life.leaving_at or 0.0) + 1)


def _was_there(life: NodeLife, at: float) -> bool:
    return not life.counted_as_node and (life.born_at or 0.0) <= at < _gone_at(life)


def _choice_surprises(record: KarpenterRecord, removal: Removal) -> Iterator[Surprise]:
    move, life = removal.move, removal.life
    if move is None or move.reason != "Underutilized":
        return
    if destinations := record.destinations_in_timer(move):
        yield MovedIntoTimer(destinations=destinations)
    pods = record.pods_on(removal)
    if not pods:
        return
    left = _lifetime_left(record, life, move.decided_at)
    if record.snapshot.settings.version or record.snapshot.pools:
        if record.view.rules.orders_by_price_per_cost:
            yield HighPricePerPod(pods=pods)
        else:
            yield LowDisruptionCost(pods=pods + len(record.evictions(life, daemons=True)), lifetime_left=left)
    if stayed := _idle_node_stayed(record, removal, pods, left):
        yield stayed


def _lifetime_left(record: KarpenterRecord, life: NodeLife, at: float) -> float | None:
    pool = record.snapshot.pools.get(life.pool)
    if not (pool and pool.expire_after and life.born_at):
        return None
    return min(max(1 - (at - life.born_at) / pool.expire_after, 0.0), 1.0)


def _idle_node_stayed(record: KarpenterRecord, removal: Removal, pods: int, left: float | None) -> Surprise | None:
    """Take the pool's idlest node, and give a cause only if the record has one."""
    at = removal.decided_at
    staying = [
        (sum(pod.reschedulable for pod in life.state.pods), life.name, life)
        for life in record.lives.by_claim.values()
        if life.state and not life.state.deleting and life.pool == removal.life.pool and _was_there(life, at)
    ]
    if not staying:
        return None
    its_pods, name, idlest = min(staying, key=lambda each: each[:2])
    if its_pods >= pods or idlest in removal.replaced_by:
        return None
    if record.is_in_timer(idlest, at):
        return IdleNodeStayed(node=name, cause="timer")
    for event in reversed(record.events.by_name.get(name, ())):
        if isinstance(event.fact, NodeBlocked | NodeUnconsolidatable):
            holds = event.first_at <= at <= event.last_at + event.fact.holds_for
            if holds and event.last_at >= (idlest.initialized_at or 0.0):
                return IdleNodeStayed(node=name, cause="event", said=event.message)
    its_left = _lifetime_left(record, idlest, at)
    by_age = not record.view.rules.orders_by_price_per_cost
    if by_age and left is not None and its_left and its_pods * its_left > pods * left:
        return IdleNodeStayed(node=name, cause="younger", age=ceil(at - (idlest.born_at or at)))
    return None
