"""The harms of a NodePool's new settings, which need no pod to show them."""

from collections.abc import Iterator
from math import inf

from kubectl_consolidate.analysis.diff.side import Side
from kubectl_consolidate.cluster.nodes import NodePool
from kubectl_consolidate.cluster.snapshot import AUTO_MODE_GROUP
from kubectl_consolidate.disruption.budgets import unlimited_gaps
from kubectl_consolidate.findings.budget_gaps import BudgetUnlimited
from kubectl_consolidate.findings.effects import ApplyRefused, BudgetDropped, Effect, ExpiresTooSoon, LimitTooLow
from kubectl_consolidate.scheduling.limits import Limits
from kubectl_consolidate.scheduling.refusals import LimitRefusal
from kubectl_consolidate.scheduling.templates import NodeClaimTemplate
from kubectl_consolidate.text.units import go_duration
from kubectl_consolidate.value import replace

_DAY = 86400.0
_AUTO_MODE_LIFETIME = 21 * _DAY


def pool_harms(before: Side, after: Side) -> Iterator[Effect]:
    for name, pool in after.snapshot.pools.items():
        old = before.snapshot.pools.get(name)
        if pool == old:
            continue
        nodes = [state.name for state in before.managed if state.pool_name == name]
        had_room = old is None or (old.limits != pool.limits and not _limit_reached(old, before))
        if had_room and pool.replicas is None and (reached := _limit_reached(pool, before)):
            yield reached
        if _lifetime(pool) < min(_DAY, _lifetime(old)):
            yield ExpiresTooSoon(subject=pool.ref, nodes=nodes, price=before.price_of(nodes), seconds=_lifetime(pool))
        if old and old.budgets != pool.budgets:
            limiting = replace(old, budgets=tuple(each for each in old.budgets if each.nodes != "100%"))
            gaps, old_gaps = _unlimited(pool, after), _unlimited(limiting, before)
            hours = {reason: gap.hours_per_week for gap in old_gaps for reason in (gap.reason, *gap.other_reasons)}
            for gap in gaps:
                if any(gap.hours_per_week > hours.get(reason, 0) for reason in (gap.reason, *gap.other_reasons)):
                    yield BudgetDropped(subject=pool.ref, nodes=nodes, price=before.price_of(nodes), gap=gap)
        if _is_too_long_for_auto_mode(pool) and not (old and _is_too_long_for_auto_mode(old)):
            lifetime = "Never" if pool.expire_after is None else go_duration(pool.expire_after)
            reason = (
                f"On EKS Auto Mode, expireAfter ({lifetime}) plus terminationGracePeriod "
                f"({go_duration(_grace(pool))}) may not exceed 21 days."
            )
            yield ApplyRefused(subject=pool.ref, reason=reason)


def _limit_reached(pool: NodePool, today: Side) -> LimitTooLow | None:
    """Return the limit that leaves no room for even the pool's smallest node, beside those that run today."""
    engine = today.engine
    used = engine.index.node_index.capacity_by_pool[pool.name]
    reached = [name for name, limit in sorted(pool.limits.items()) if limit < used.get(name, 0)]
    template = NodeClaimTemplate(pool, engine.catalogs.for_pool(pool), [], engine.rules)
    if isinstance(refusal := Limits(engine.index.node_index, (), engine.rules).affordable(template), LimitRefusal):
        reached.append(refusal.subject)
    if not reached:
        return None
    return LimitTooLow(
        subject=pool.ref, resource=reached[0], limit=pool.limits[reached[0]], used=used.get(reached[0], 0)
    )


def _unlimited(pool: NodePool, side: Side) -> list[BudgetUnlimited]:
    does_not_parse = side.engine.allowance(pool.name, "Underutilized").error
    return [] if does_not_parse else list(unlimited_gaps(pool, side.snapshot.now))


def _lifetime(pool: NodePool | None) -> float:
    return inf if pool is None or pool.expire_after is None else pool.expire_after


def _grace(pool: NodePool) -> float:
    """Auto Mode's default is a day."""
    return _DAY if pool.termination_grace is None else pool.termination_grace


def _is_too_long_for_auto_mode(pool: NodePool) -> bool:
    return pool.node_class.group == AUTO_MODE_GROUP and _lifetime(pool) + _grace(pool) > _AUTO_MODE_LIFETIME
