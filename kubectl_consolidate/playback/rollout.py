"""When a drift's rollout ends, by the budgets alone. It is cheap enough for `why`, which plays no plan."""

from collections.abc import Iterator, Sequence
from math import inf

from kubectl_consolidate.cluster.state import NodeState
from kubectl_consolidate.disruption import budgets
from kubectl_consolidate.disruption.engine import Engine
from kubectl_consolidate.disruption.pace import DRAIN_SECONDS, POLL_SECONDS
from kubectl_consolidate.playback.start import boot_times, pods_holding_drain, protection_ends_at


def rollout_ends_at(engine: Engine, states: Sequence[NodeState]) -> float:
    """Return when the last of these drifted nodes is gone, or infinity if a budget never lets it start."""
    seconds = boot_times(engine.observed.claims)[0] + POLL_SECONDS + DRAIN_SECONDS
    ends = [engine.now + seconds]
    for name in {state.pool_name for state in states}:
        turns = sorted(_turn(engine, state, seconds) for state in states if state.pool_name == name)
        ends += _ends_in_pool(engine, name, turns)
    return max(ends)


def _turn(engine: Engine, state: NodeState, seconds: float) -> tuple[float, float]:
    """Return when the node's replacement can start, and how long it then uses up the budget."""
    grace = state.claim.termination_grace if state.claim else None
    protected_until = protection_ends_at(engine, state.pods) or engine.now
    if grace is None:
        # When a job ends is not known.
        return (engine.now if protected_until == inf else protected_until), seconds
    held_for = grace if pods_holding_drain(engine, state, inf) else min(grace, protected_until - engine.now)
    return engine.now, seconds + held_for


def _ends_in_pool(engine: Engine, name: str, turns: Sequence[tuple[float, float]]) -> Iterator[float]:
    pool, today = engine.snapshot.pools[name], engine.allowance(name, "Drifted")
    stuck = sum(map(engine.is_stuck, today.consumers))
    at, running = engine.now, list[float]()
    for starts_at, seconds in turns:
        at = max(at, starts_at)
        while True:
            running = [ends_at for ends_at in running if ends_at > at]
            binding = budgets.binding(pool, "Drifted", today.total, stuck + len(running))
            opens_at = budgets.next_opening(binding, at) or inf
            if opens_at == at:
                break
            at = min([opens_at, *running])
            if at == inf:
                yield inf
                return
        running.append(at + seconds)
        yield at + seconds
