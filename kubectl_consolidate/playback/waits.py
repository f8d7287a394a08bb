"""What a plan's clock has ahead of it: timers, do-not-disrupt durations, nominations, expiries and drift."""

from collections.abc import Collection, Container, Iterable, Iterator, Sequence
from math import inf

from kubectl_consolidate.cluster.nodes import NodeClaim, recompute_consolidatable, with_mark
from kubectl_consolidate.cluster.pods import Pod
from kubectl_consolidate.cluster.state import NodeState
from kubectl_consolidate.disruption import budgets
from kubectl_consolidate.disruption.blockers import timer_ends_at
from kubectl_consolidate.disruption.engine import Engine
from kubectl_consolidate.disruption.pace import DRAIN_SECONDS, POLL_SECONDS, nomination_window
from kubectl_consolidate.playback.start import boot_times, pods_holding_drain, protection_ends_at
from kubectl_consolidate.value import replace


class Waits:
    """Knows when each node next changes by time alone. What ends after the deadline is not waited for."""

    def __init__(self, engine: Engine, deadline: float, churning: Container[str], never_marked: Container[str]) -> None:
        self._engine = engine
        self._deadline = deadline
        self._churning = churning
        self._never_marked = never_marked
        # Each is by the name of the node.
        self._timers: dict[str, float] = {}
        self._protections: dict[str, float] = {}
        self._expiries: dict[str, float] = {}
        self._nominations: dict[str, float] = {}
        self._timers_ended: dict[str, float] = {}
        self._protections_ended: dict[str, float] = {}
        for state in engine.states.values():
            self.watch(state)

    @property
    def timers_are_running(self) -> bool:
        return bool(self._timers)

    @property
    def next_end(self) -> float:
        """When the next timer or do-not-disrupt duration ends."""
        return min((*self._timers.values(), *self._protections.values()), default=inf)

    @property
    def next_expiry(self) -> float:
        return min(self._expiries.values(), default=inf)

    @property
    def next_lapse(self) -> float:
        """When the next nomination ends."""
        return min(self._nominations.values(), default=inf)

    @property
    def nominated(self) -> Collection[str]:
        return self._nominations.keys()

    def nominate(self, names: Iterable[str], at: float) -> None:
        """Keep nodes that Karpenter has picked for some pods from being candidates for a while."""
        lapses_at = at + nomination_window(self._engine.snapshot)
        for name in names:
            self._nominations[name] = max(lapses_at, self._nominations.get(name, 0))

    def watch(self, state: NodeState) -> None:
        """Note the waits of a node that is new or has changed."""
        self.forget(state.name)
        engine = self._engine
        if not engine.has_pool(state) or state.deleting:
            return
        for waits, ends_at in (
            (self._timers, self._timer_ends_at(state)),
            (self._protections, protection_ends_at(engine, state.pods)),
            (self._expiries, self._expires_at(state)),
        ):
            if ends_at is not None and ends_at <= self._deadline:
                waits[state.name] = ends_at

    def forget(self, name: str) -> None:
        for waits in (self._timers, self._protections, self._expiries):
            waits.pop(name, None)

    def pop_ended(self) -> list[NodeState]:
        """Return the nodes on which a timer or a do-not-disrupt duration has ended by now."""
        self._nominations = {name: at for name, at in self._nominations.items() if at > self._engine.now}
        names = []
        for running, ended in ((self._timers, self._timers_ended), (self._protections, self._protections_ended)):
            for name in [name for name, ends_at in running.items() if ends_at <= self._engine.now]:
                ended[name] = running.pop(name)
                names.append(name)
        return [self._engine.states[name] for name in dict.fromkeys(names)]

    def waited_until(self, name: str, *, heeds_timer: bool) -> float:
        """Return when the node's latest wait ended, or 0 if it has had none."""
        return max(self._protections_ended.get(name, 0), self._timers_ended.get(name, 0) if heeds_timer else 0)

    def expired(self) -> tuple[NodeState, float] | None:
        """Return the node that is longest past its expiry, and that time."""
        at = self.next_expiry
        if at > self._engine.now:
            return None
        return self._engine.states[min(name for name, each in self._expiries.items() if each == at)], at

    def claim_now(self, state: NodeState, pod_event_at: float | None) -> NodeClaim | None:
        """Return the node's NodeClaim with its timer and its Consolidatable condition brought up to date."""
        claim, engine = state.claim, self._engine
        if claim is None:
            return None
        if state.name in self._churning:
            return with_mark(replace(claim, last_pod_event_at=engine.now), None)
        if pod_event_at is not None:
            claim = replace(claim, last_pod_event_at=max(pod_event_at, claim.last_pod_event_at or 0))
        if state.name in self._never_marked:
            return claim
        return recompute_consolidatable(claim, engine.snapshot.pools.get(state.pool_name), engine.now)

    def _timer_ends_at(self, state: NodeState) -> float | None:
        pool = self._engine.snapshot.pools[state.pool_name]
        if state.name in self._churning or state.name in self._never_marked or pool.replicas is not None:
            return None
        ends_at = timer_ends_at(state, pool.consolidate_after)
        if ends_at is not None and ends_at <= self._engine.now and state.marked_consolidatable:
            return None
        return ends_at

    def _expires_at(self, state: NodeState) -> float | None:
        """Return when expiry takes the node or, if a pod holds the drain past the deadline, when the drain starts."""
        claim, engine = state.claim, self._engine
        # Only today's nodes expire. Those after them would go the same way, over and over.
        if claim is None or not claim.expire_after or claim.planned or engine.sync.is_stalled(state):
            return None
        starts_at = claim.created_at + claim.expire_after
        if starts_at > self._deadline:
            return None
        ends_at = max(starts_at, protection_ends_at(engine, state.pods) or 0)
        if pods_holding_drain(engine, state, self._deadline):
            ends_at = inf
        if claim.termination_grace is not None:
            ends_at = min(ends_at, starts_at + claim.termination_grace)
        return ends_at if ends_at <= self._deadline else starts_at

    def pods_outlasting_expiry(self, state: NodeState) -> list[Pod]:
        claim = state.claim
        assert claim and claim.expire_after
        grace = inf if claim.termination_grace is None else claim.termination_grace
        if claim.created_at + claim.expire_after + grace <= self._deadline:
            return []
        return pods_holding_drain(self._engine, state, self._deadline)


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
