"""The candidates for consolidation, in Karpenter's order."""

from kubectl_consolidate.disruption import missing_inputs
from kubectl_consolidate.disruption.candidates import Candidate
from kubectl_consolidate.disruption.chance import Chance
from kubectl_consolidate.disruption.engine import Engine


def is_in_play(engine: Engine, candidate: Candidate, undecided: set[str]) -> bool:
    """It is not if its controller is stalled, or if its blockers could not be checked, which goes in `undecided`."""
    if engine.sync.stalls and engine.sync.is_stalled(candidate.state):
        return False
    if unchecked := missing_inputs.unchecked_blockers(engine.snapshot, candidate, engine.rules):
        undecided.add(unchecked.code)
    return unchecked is None


class Lineup:
    """Follows an engine through a plan, and looks again only at the nodes that have changed."""

    def __init__(self, engine: Engine, chance: Chance, undecided: set[str]) -> None:
        self.engine = engine
        self._chance = chance
        self._undecided = undecided
        self._changes_seen = len(engine.changed)
        self._entries: dict[str, tuple[float, float, str, Candidate]] = {}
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
        entries = sorted(self._entries.values())
        if not self._chance.drawn and len({entry[0] for entry in entries}) < len(entries):
            self._chance.drawn = True
        return [entry[-1] for entry in entries]

    def _look_at(self, name: str) -> None:
        self._entries.pop(name, None)
        state = self.engine.states.get(name)
        if state is None or state.claim is None or state.deleting or self.engine.own_blockers(state):
            return
        candidate = self.engine.candidate(state)
        if is_in_play(self.engine, candidate, self._undecided):
            # Karpenter leaves equal candidates in any order.
            self._entries[name] = candidate.order[0], self._chance.rank(name), name, candidate
