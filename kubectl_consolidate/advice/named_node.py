"""The fixes for a node that was asked for by name. Each is carried out in a simulation, and ordered by its result."""

from collections.abc import Sequence

from kubectl_consolidate.advice.fix_impact import FixImpacts
from kubectl_consolidate.advice.node_outcomes import CENT_A_MONTH, FixResult, NodeOutcomes
from kubectl_consolidate.advice.offers import Cause, Fix, Offers
from kubectl_consolidate.disruption.cluster_view import AS_IT_IS
from kubectl_consolidate.disruption.decisions import Decision
from kubectl_consolidate.disruption.engine import Engine
from kubectl_consolidate.edits.base import Edit
from kubectl_consolidate.edits.pools import needs_copy_of_pool
from kubectl_consolidate.edits.workloads import RunElsewhere
from kubectl_consolidate.findings.informing import DestinationsInTimer
from kubectl_consolidate.scheduling.simulation import SimulationOptions
from kubectl_consolidate.value import replace

# Trying a proposal means indexing the cluster again, so a larger cluster gets fewer tries.
_PODS_INDEXED_FOR_PROPOSALS = 60_000
_MOST_TRIES = 8
_MOST_NODES_COUNTED = 200


class FixRanker:
    """Simulates the fixes for one node, and orders them by what they achieve."""

    def __init__(self, engine: Engine, offers: Offers) -> None:
        self._engine = engine
        self._offers = offers
        self._pricer = NodeOutcomes(engine)
        self._impacts = FixImpacts(engine, self._pricer, offers.rater)
        self._tries_left = min(max(_PODS_INDEXED_FOR_PROPOSALS // (len(engine.snapshot.pods) + 1), 2), 20 * _MOST_TRIES)

    def test_blockers(self, node: str, blockers: Sequence[Cause]) -> list[Cause]:
        """Give each fix its result, with the other blockers lifted by their first fixes.

        Which fix comes first depends on the results. So it is chosen for each blocker in turn, with those that follow
        passed over, and then all are tested together.
        """
        causes = list(blockers)
        for position, cause in enumerate(causes):
            later = [Cause(each.finding) for each in causes[position + 1 :]]
            causes[position] = self.test(node, cause, [*causes[:position], *later])
        if sum(bool(cause.fixes) for cause in causes) <= 1:
            return causes
        return [self._with_results(node, cause, [other for other in causes if other is not cause]) for cause in causes]

    def test(self, node: str, cause: Cause, blockers: Sequence[Cause]) -> Cause:
        """Tests one cause's fixes on top of the first fixes of those blockers, and orders them."""
        tested = self._with_results(node, cause, blockers)
        return replace(tested, fixes=self._offers.safest_first(tested.fixes))

    def test_proposals(
        self, node: str, proposed: Sequence[Edit], blockers: Sequence[Cause], without: Decision
    ) -> list[Fix]:
        """Return those that give a better result than the node has without them, or else the first that might."""
        to_beat = without.savings.total + CENT_A_MONTH if without.savings else 0.0
        fixes, undecided = [], []
        for edit in proposed[: min(_MOST_TRIES, self._tries_left)]:
            self._tries_left -= 1
            result = self._result(node, edit, blockers, to_beat=to_beat)
            if result.impact is not None:
                fixes.append(Fix(edit, result, self._nodes_freed(edit) if edit.frees_other_nodes else None))
            elif result.lacks_prices and not result.backfires:
                undecided.append(Fix(edit, result))
        return self._offers.safest_first(fixes) or undecided[:1]

    def _with_results(self, node: str, cause: Cause, blockers: Sequence[Cause]) -> Cause:
        # A shorter timer opens a destination only once it has run out.
        options = SimulationOptions(timers_close=not isinstance(cause.finding, DestinationsInTimer))
        fixes = [
            Fix(fix.change, self._result(node, fix.change, blockers, options))
            if self._reaches_node(fix.change)
            else fix
            for fix in cause.fixes
        ]
        return replace(cause, fixes=fixes)

    def _reaches_node(self, edit: Edit) -> bool:
        return _can_be_priced(edit) and not needs_copy_of_pool(edit, self._engine.snapshot)

    def _result(
        self,
        node: str,
        edit: Edit,
        blockers: Sequence[Cause],
        options: SimulationOptions = AS_IT_IS,
        to_beat: float | None = None,
    ) -> FixResult:
        """A result that does not gain `to_beat` is not offered, so it gets no impact."""
        others = [first for cause in blockers if (first := cause.first_edit) and _can_be_priced(first)]
        passed_over = [cause.finding for cause in blockers if cause.first_edit not in others]
        # In one order, so that the first fixes of a node's blockers share a simulation.
        together = tuple(sorted({*others, edit}, key=repr))
        result = self._pricer.result(node, together, passed_over, options)
        if to_beat is not None and not (result.gains and result.gain >= to_beat):
            return result
        return replace(result, impact=self._impacts.of(edit, node, together, passed_over, options))

    def _nodes_freed(self, edit: Edit) -> int | None:
        """Return how many kept nodes could then move, each taken alone. Not counted on a large cluster."""
        before = self._engine
        if len(before.states) > _MOST_NODES_COUNTED:
            return None
        after = self._pricer.aftermath((edit,), 0).engine
        unblocked = [state for state in before.states.values() if state.claim and not before.blockers(state)]
        kept = [state.name for state in unblocked if before.evaluate_node(before.candidate(state)).verdict == "keep"]
        return sum(after.evaluate_node(after.candidate(after.states[name])).moves for name in kept) or None


def _can_be_priced(edit: Edit) -> bool:
    """Where else a workload would run is not ours to say."""
    return not isinstance(edit, RunElsewhere)
