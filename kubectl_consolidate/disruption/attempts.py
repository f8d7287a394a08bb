"""The candidates in Karpenter's order, and the sets of them that a pass of its loop tries."""

from bisect import bisect_left
from collections.abc import Container, Sequence

from kubectl_consolidate.disruption import missing_inputs
from kubectl_consolidate.disruption.candidates import Candidate
from kubectl_consolidate.disruption.decisions import CapacityErrors, Decision
from kubectl_consolidate.disruption.engine import Engine
from kubectl_consolidate.findings.unknowns import PriceUnknown
from kubectl_consolidate.scheduling.simulation import SimulationOptions

# Karpenter's measure of a candidate, its rank among equals, and its name.
_Place = tuple[float, float, str]


class CandidateQueue:
    """Follows an engine through a plan, and looks again only at the nodes that have changed."""

    def __init__(self, engine: Engine, attempts: "Attempts") -> None:
        self.engine = engine
        self._attempts = attempts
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
        if self._attempts.weighs(self.engine, candidate):
            # Karpenter leaves equal candidates in any order.
            place = self._place_of[name] = candidate.order[0], self._attempts.rank(name), name
            position = bisect_left(self._places, place)
            self._places.insert(position, place)
            self._candidates.insert(position, candidate)


STOP_EARLY = SimulationOptions(gives_up=True)


class Attempts:
    """Tries sets of candidates, and notes those that we could not decide.

    Where Karpenter leaves a choice to chance, this takes the first option. A playback draws one instead.
    """

    def __init__(self) -> None:
        self.left_out: Container[str] = ()  # nodes that are no candidates in this pass
        self.options = STOP_EARLY
        self.undecided: set[str] = set()  # the codes of the moves that we could not decide, and so took as failed
        self.pass_has_failed = False  # whether an error has ended Karpenter's pass, so that no later method runs
        self._capacity_errors: CapacityErrors | None = None
        self._queue: CandidateQueue | None = None

    def in_order(self, engine: Engine) -> list[Candidate]:
        """Return the nodes that have no blocker, apart from disruption budgets, in Karpenter's order."""
        if self._queue is None or self._queue.engine is not engine:
            self._queue = CandidateQueue(engine, self)
        return self._queue.in_order()

    def weighs(self, engine: Engine, candidate: Candidate) -> bool:
        """Return false for a candidate whose controller is stalled, or whose blockers could not be checked."""
        if engine.sync.stalls and engine.sync.is_stalled(candidate.state):
            return False
        if unchecked := missing_inputs.unchecked_blockers(engine.snapshot, candidate, engine.rules):
            self.undecided.add(unchecked.code)
        return unchecked is None

    def rank(self, name: str) -> float:
        """Return a node's place among candidates that Karpenter measures alike."""
        return 0.0

    def tie_break(self, subject: str) -> int:
        """Return the choice among topology domains that are equally good."""
        return 0

    def shuffled(self, pools: list[str]) -> list[str]:
        return pools

    def has_failed(self, candidate: Candidate) -> bool:
        """Return whether the node is known not to move alone."""
        return False

    def decide(self, engine: Engine, candidates: Sequence[Candidate]) -> Decision | None:
        decision = self.evaluate(engine, candidates)
        if decision is None:
            return None
        if decision.verdict == "unknown":
            self.undecided.add(decision.reason)
        return None if self._fails_to_launch(engine, decision) else decision

    def evaluate(self, engine: Engine, candidates: Sequence[Candidate]) -> Decision | None:
        return engine.evaluate_batch(candidates, self.options)

    def note_unknown_order(self, engine: Engine, candidates: Sequence[Candidate]) -> None:
        """Record that Karpenter may try the candidates in another order, if it sorts by a price that we lack."""
        by_price = engine.rules.orders_by_price_per_cost and len(candidates) > 1
        if by_price and any(each.unpriced_by_us for each in candidates):
            self.undecided.add(PriceUnknown.code)

    def _fails_to_launch(self, engine: Engine, decision: Decision) -> bool:
        # Nobody knows when capacity returns, so a replacement that keeps failing to launch is not counted on.
        if decision.replacement is None:
            return False
        self._capacity_errors = self._capacity_errors or CapacityErrors(engine.observed)
        failing = self._capacity_errors.hitting(decision.replacement)
        if failing is None or not failing.overrides:
            return False
        self.undecided.add(failing.code)
        return True
