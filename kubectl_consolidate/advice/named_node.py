"""The fixes for a node that was asked for by name: each is simulated, with what it does to workloads, and ranked."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import islice

from kubectl_consolidate.advice.node_outcomes import CENT_A_MONTH, FixResult, NodeOutcomes, Unblocker, standing_blockers
from kubectl_consolidate.advice.offers import Cause, Fix, Offers
from kubectl_consolidate.cluster.meta import Labels, Ref
from kubectl_consolidate.cluster.pods import Pod
from kubectl_consolidate.cluster.state import NodeState
from kubectl_consolidate.disruption.cluster_view import AS_IT_IS
from kubectl_consolidate.disruption.decisions import Decision, Replacement
from kubectl_consolidate.disruption.engine import Engine
from kubectl_consolidate.disruption.methods import drift_blockers
from kubectl_consolidate.edits.base import Edit
from kubectl_consolidate.edits.controller import EnableFeatureGate, IgnorePreferences
from kubectl_consolidate.edits.pools import needs_copy_of_pool
from kubectl_consolidate.edits.workloads import RunElsewhere
from kubectl_consolidate.findings.base import Finding
from kubectl_consolidate.findings.informing import DestinationsInTimer
from kubectl_consolidate.playback.impact import (
    Impact,
    StopCause,
    Stoppage,
    WorkloadFacts,
    added_by_change,
    impact_of,
    in_any,
)
from kubectl_consolidate.playback.launching import claim_for
from kubectl_consolidate.scheduling.simulation import Simulation, SimulationOptions
from kubectl_consolidate.value import replace

# For each fix. The harm of any further node counts against the fix.
_MOST_NODES_EVALUATED = 100
# So few nodes that a fix frees may well merge, or be drained one right after another.
_FEW_NODES = 3

# Trying a proposal means indexing the cluster again, so a larger cluster gets fewer tries.
_PODS_INDEXED_FOR_PROPOSALS = 60_000
_MOST_TRIES = 8
_MOST_NODES_COUNTED = 200


class ComingDrains:
    """The drains that Karpenter would start in one cluster, each node taken alone."""

    def __init__(self, engine: Engine, today: Engine) -> None:
        self._engine = engine
        self._today = today
        self._facts = WorkloadFacts(engine.snapshot, today.snapshot)
        self._unblocker = Unblocker(engine)
        self._unbound = {pod.key for pod in engine.snapshot.pods if not pod.node_name}

    def impact(self, stoppages: Sequence[Stoppage]) -> list[Impact]:
        return impact_of(stoppages, self._facts, self._unbound)

    def if_drained(self, *names: str) -> list[Impact]:
        return self.impact([self._stoppage("consolidation", self._engine.states[name]) for name in names])

    def coming(self, name: str, *, waits: bool = True) -> list[Impact]:
        """Return the impact of the node's drift or move, if it has one. With `waits`, timers and budgets pass."""
        engine, state = self._engine, self._engine.states.get(name)
        if state is None or state.claim is None or not engine.has_pool(state):
            return []
        if state.deleting:
            return [] if engine.is_stuck(state) else self.impact([self._stoppage("drain", state)])
        candidate = engine.candidate(state)
        if state.marked_drifted and not drift_blockers(engine, candidate):
            simulation = engine.simulate([candidate], SimulationOptions(timers_close=False))
            if not simulation.stranded:
                # Nothing holds this drain, unless a terminationGracePeriod overrides it.
                return self.impact([replace(self._stoppage("drift", state, simulation), as_if_allowed=False)])
        if any(not waits or each.clears == "never" or each.held_by_pod for each in engine.blockers(state)):
            return []
        return self.once_unblocked(name, SimulationOptions(timers_close=not waits))

    def once_unblocked(self, name: str, options: SimulationOptions) -> list[Impact]:
        state = self._engine.states[name]
        lifted = self._unblocker.lift(state, self._engine.blockers(state))
        decision = lifted[0].evaluate_node(lifted[1], options) if lifted else None
        if decision is None:
            return []
        if not decision.moves:
            # A move that we cannot decide, and the harm of a merge, count against whatever frees a blocked node.
            real, is_unknown = self._today.states.get(name), decision.verdict == "unknown"
            if not (real and self._today.blockers(real) and (is_unknown or decision.finding.may_still_merge)):
                return []
            return _possible(each for each in self.if_drained(name) if is_unknown or each.is_harm)
        return self.impact([self._stoppage("consolidation", state, decision.simulation, decision.replacement)])

    def _stoppage(
        self,
        cause: StopCause,
        state: NodeState,
        simulation: Simulation | None = None,
        replacement: Replacement | None = None,
    ) -> Stoppage:
        pods = [pod for pod in state.pods if pod.reschedulable]
        landings = list(self._landings(simulation, replacement)) if simulation else []
        return Stoppage(cause, pods, self._engine.now, landings, as_if_allowed=True)

    def _landings(self, simulation: Simulation, replacement: Replacement | None) -> Iterator[tuple[Pod, Labels]]:
        hosts = [(queued, node.state.labels) for queued, node in simulation.placed]
        for bought in [replacement] if replacement else map(Replacement.at_any_price, simulation.new_nodes):
            labels = claim_for(bought, bought.launched, 0, self._engine.rules, self._engine.now).labels
            hosts += ((queued, labels) for queued in bought.node.queued_pods)
        return ((queued.pod, labels) for queued, labels in hosts if queued.origin == "candidate")


def _on_few_nodes(engine: Engine, drains: Mapping[str, Sequence[Impact]]) -> dict[tuple[str, ...], list[Ref]]:
    """Return the workloads that no one of these drains harms, by the few of these nodes that hold all their pods."""
    impacts = [each for impact in drains.values() for each in impact]
    by_nodes: defaultdict[tuple[str, ...], list[Ref]] = defaultdict(list)
    for workload in sorted({each.workload for each in impacts} - {each.workload for each in impacts if each.is_harm}):
        names = {pod.node_name for pod in engine.snapshot.running_pods(workload)}
        if 1 < len(names) <= _FEW_NODES and names <= drains.keys():
            by_nodes[tuple(sorted(names))].append(workload)
    return by_nodes


def _possible(impact: Iterable[Impact]) -> list[Impact]:
    return [replace(each, certain=False) for each in impact]


class FixRanker:
    """The simulation of each fix for a node, and their order by what they achieve."""

    def __init__(self, engine: Engine, offers: Offers) -> None:
        self._engine = engine
        self._offers = offers
        self._outcomes = NodeOutcomes(engine)
        self._today = ComingDrains(engine, engine)
        self._impact_alone = cache(self._impact_on_cluster)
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
        """Test one cause's fixes on top of the first fixes of those blockers, and order them."""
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
                fixes.append(Fix(edit, result, self._nodes_freed(edit)))
            elif result.lacks_prices and not result.backfires:
                undecided.append(Fix(edit, result))
        return self._offers.safest_first(fixes) or undecided[:1]

    def _with_results(self, node: str, cause: Cause, blockers: Sequence[Cause]) -> Cause:
        # A shorter timer opens a destination only once it has run out.
        options = SimulationOptions(timers_close=not isinstance(cause.finding, DestinationsInTimer))

        def tested(fix: Fix) -> Fix:
            # Where else a workload would run is not ours to say.
            if isinstance(fix.change, RunElsewhere) or needs_copy_of_pool(fix.change, self._engine.snapshot):
                return fix
            return Fix(fix.change, self._result(node, fix.change, blockers, options))

        return replace(cause, fixes=[tested(fix) for fix in cause.fixes])

    def _result(
        self,
        node: str,
        edit: Edit,
        blockers: Sequence[Cause],
        options: SimulationOptions = AS_IT_IS,
        to_beat: float | None = None,
    ) -> FixResult:
        """Simulate an edit. A result that does not gain `to_beat` is not offered, so it gets no impact."""
        others = [first for cause in blockers if (first := cause.first_edit) and not isinstance(first, RunElsewhere)]
        passed_over = [cause.finding for cause in blockers if cause.first_edit not in others]
        # In one order, so that the first fixes of a node's blockers share a simulation.
        together = tuple(sorted({*others, edit}, key=repr))
        result = self._outcomes.result(node, together, passed_over, options)
        if to_beat is not None and not (result.gains and result.gain >= to_beat):
            return result
        drain = self._impact_of_drain(node, self._outcomes.cluster_after(together, 0).engine, passed_over, options)
        added = added_by_change([drain], [self._today.coming(node, waits=False)])
        return replace(result, impact=in_any([added, self._impact_alone(edit)]))

    def _impact_of_drain(
        self, node: str, after: Engine, passed_over: Sequence[Finding], options: SimulationOptions
    ) -> list[Impact]:
        """Return what the node's own drain does, in the cluster as it is after some edits."""
        drains, state = ComingDrains(after, self._engine), after.states.get(node)
        if state is None:
            return self._today.if_drained(node)
        if state.deleting:
            return drains.if_drained(node)
        return [] if standing_blockers(after.blockers(state), passed_over) else drains.once_unblocked(node, options)

    def _impact_on_cluster(self, edit: Edit) -> list[Impact]:
        """Return the impact of an edit's rollouts, and of the drains that follow only with it."""
        after = self._outcomes.cluster_after((edit,), 0)
        drains, states = ComingDrains(after.engine, self._engine), after.engine.states
        reach = edit.reach(self._engine.snapshot)
        reached = {state.name for state in self._offers.rater.nodes_in(reach)}
        drifted = set(after.reaction.drifted)
        reached.update(name for name, state in states.items() if state.claim and state.claim.name in drifted)
        exposed = {name: drains.if_drained(name) for name in sorted(reached & states.keys())}
        harmful = [name for name, impact in exposed.items() if any(each.is_harm for each in impact)]

        @cache
        def added(name: str) -> list[Impact]:
            with_it = drains.coming(name)
            # A timer that churn keeps resetting never runs out by itself.
            without = self._today.coming(name, waits=not edit.affects_churn) if with_it else []
            return added_by_change([with_it], [without])

        found = [drains.impact(after.reaction.stoppages), *map(added, harmful[:_MOST_NODES_EVALUATED])]
        found += (_possible(exposed[name]) for name in harmful[_MOST_NODES_EVALUATED:])
        # Work in hand that loses its protection is at risk even if its node stays for now.
        work_lost = (each for name in harmful for each in exposed[name] if each.effect == "work-lost")
        found.append(_possible(each for each in work_lost if each.workload in reach.unprotected))
        on_few_nodes = _on_few_nodes(after.engine, exposed)
        for names, workloads in islice(on_few_nodes.items(), _MOST_NODES_EVALUATED // _FEW_NODES):
            harms = [each for each in drains.if_drained(*names) if each.is_harm and each.workload in workloads]
            if harms and all(map(added, names)):
                found.append(_possible(harms))
        if not any(found):
            # One harmless drain is enough to show that pods restart.
            harmless = [name for name in exposed if name not in harmful]
            found.append(next(filter(None, map(added, harmless[:_MOST_NODES_EVALUATED])), []))
        return in_any(found)

    def _nodes_freed(self, edit: Edit) -> int | None:
        """Return how many kept nodes a cluster-wide edit lets move, each taken alone. None on a large cluster."""
        before = self._engine
        if not isinstance(edit, EnableFeatureGate | IgnorePreferences) or len(before.states) > _MOST_NODES_COUNTED:
            return None
        after = self._outcomes.cluster_after((edit,), 0).engine
        unblocked = [state for state in before.states.values() if state.claim and not before.blockers(state)]
        kept = [state.name for state in unblocked if before.evaluate_node(before.candidate(state)).verdict == "keep"]
        return sum(after.evaluate_node(after.candidate(after.states[name])).moves for name in kept) or None
