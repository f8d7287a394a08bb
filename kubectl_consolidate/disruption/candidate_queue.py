"""The candidates for consolidation, in Karpenter's order."""

from bisect import bisect_left
from collections.abc import Callable

from kubectl_consolidate.disruption import missing_inputs
from kubectl_consolidate.disruption.candidates import Candidate
from kubectl_consolidate.disruption.engine import Engine

# Karpenter's measure of a candidate, its rank among equals, and its name.
_Place = tuple[float, float, str]


def is_in_play(engine: Engine, candidate: Candidate, undecided: set[str]) -> bool:
    """Whether Karpenter weighs this candidate: not if its controller is stalled, or its blockers are unreadable."""
    if engine.sync.stalls and engine.sync.is_stalled(candidate.state):
        return False
    if unchecked := missing_inputs.unchecked_blockers(engine.snapshot, candidate, engine.rules):
        undecided.add(unchecked.code)
    return unchecked is None


class CandidateQueue:
    """Follows an engine through a plan, and looks again only at the nodes that have changed."""

    def __init__(self, engine: Engine, rank: Callable[[str], float], undecided: set[str]) -> None:
        self.engine = engine
        self._rank = rank
        self._undecided = undecided
        self._changes_seen = len(engine.changed)
        self._place_of: dict[str, _Place] = {}
        # These two are in the same order.
        self._places: list[_Place] = []
        self._candidates: list[Candidate] = []
        for name in engine.states:
            self._look_at(name)

    def in_order(self) -> list[Candidate]:
        """Return the nodes that have no blocker, apart from disruption budgets."""
        changed = self.engine.changed[self._changes_seen :]
        self._changes_seen += len(changed)
        if changed and self.engine.snapshot.buffers:
            # A change to one node can move the buffers' pods to another.
            changed += self.engine.states
        for name in set(changed):
            self._look_at(name)
        return list(self._candidates)

    def _look_at(self, name: str) -> None:
        if place := self._place_of.pop(name, None):
            position = bisect_left(self._places, place)
            del self._places[position], self._candidates[position]
        state = self.engine.states.get(name)
        # A node without the Consolidatable condition always has some blocker, and which one does not matter here.
        if state is None or not state.marked_consolidatable or state.deleting or self.engine.own_blockers(state):
            return
        candidate = self.engine.candidate(state)
        if is_in_play(self.engine, candidate, self._undecided):
            # Karpenter leaves equal candidates in any order.
            place = self._place_of[name] = candidate.order[0], self._rank(name), name
            position = bisect_left(self._places, place)
            self._places.insert(position, place)
            self._candidates.insert(position, candidate)
