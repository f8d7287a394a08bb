"""What surprises people about a move that is still to come: the busy node goes, and an idle one stays."""

from collections.abc import Iterator
from functools import cached_property

from kubectl_consolidate.catalog.money import Money
from kubectl_consolidate.cluster.state import NodeState
from kubectl_consolidate.disruption.candidates import Candidate, lifetime_left
from kubectl_consolidate.disruption.decisions import Decision
from kubectl_consolidate.disruption.engine import Engine
from kubectl_consolidate.disruption.methods import consolidation_candidates
from kubectl_consolidate.findings.base import Finding
from kubectl_consolidate.findings.informing import AgeLowersCost, MovesIntoTimer
from kubectl_consolidate.value import Value


class Place(Value):
    """Where a node stands among the candidates for consolidation, and the figures that put it there."""

    name: str
    position: int  # from 1
    out_of: int
    pods: int
    cost: float  # of disrupting it
    lifetime_left: float | None  # None if the release orders by price over cost instead
    price: Money | None


def places_in_order(engine: Engine) -> dict[str, Place]:
    """Return the place of each candidate that has pods to move. Empty nodes go before all of them."""
    candidates = [each for each in consolidation_candidates(engine) if not each.empty]
    places = {}
    for position, each in enumerate(candidates, 1):
        if engine.rules.orders_by_price_per_cost:
            pods, cost, left = len(each.pods), each.cost, None
        else:
            pods, cost, left = len(each.state.pods), each.order[0], lifetime_left(each.state, engine.now)
        places[each.name] = Place(each.name, position, len(candidates), pods, cost, left, each.money)
    return places


class MoveSurprises:
    """Explains what is surprising about a move that is still to come."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def about(self, state: NodeState, move: Decision) -> Iterator[Finding]:
        if in_timer := self._destinations_in_timer(move):
            yield MovesIntoTimer(nodes=in_timer)
        left = lifetime_left(state, self._engine.now)
        if (
            left < 1
            and not self._engine.rules.orders_by_price_per_cost
            and (idler := self._passed_over.get(state.name))
        ):
            own = self._engine.candidate(state)
            yield AgeLowersCost(
                node=state.ref,
                pods=len(own.pods),
                lifetime_left=left,
                disruption_cost=own.order[0],
                ahead_of=idler.name,
                its_pods=len(idler.pods),
                its_disruption_cost=idler.order[0],
            )

    def _destinations_in_timer(self, move: Decision) -> list[str]:
        engine = self._engine
        if engine.rules.timer_closes_destinations or move.simulation is None:
            return []
        names = []
        for state in {node.state for _, node in move.simulation.placed}:
            pool = engine.snapshot.pools.get(state.pool_name)
            timer = pool.consolidate_after if pool else None
            if timer and state.quiet_since and engine.now - state.quiet_since < timer:
                names.append(state.name)
        return sorted(names)

    @cached_property
    def _passed_over(self) -> dict[str, Candidate]:
        """For the first node in each pool's queue, a younger one behind it with at most half as many pods."""
        now = self._engine.now
        first: dict[str, Candidate] = {}
        passed: dict[str, Candidate] = {}
        for each in consolidation_candidates(self._engine):
            if each.empty:
                continue
            leader = first.setdefault(each.pool.name, each)
            younger = lifetime_left(each.state, now) > lifetime_left(leader.state, now)
            if younger and 2 * len(each.pods) <= len(leader.pods):
                passed.setdefault(leader.name, each)
        return passed
