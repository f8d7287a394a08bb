"""Karpenter's decision on any set of nodes."""

from collections.abc import Iterable, Sequence
from functools import cached_property

from kubectl_consolidate.catalog.bill import Bill, Instance
from kubectl_consolidate.catalog.model import InstanceType, Offering
from kubectl_consolidate.catalog.money import Money, difference
from kubectl_consolidate.catalog.pricing_data import PricingData
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.nodes import NodePool
from kubectl_consolidate.cluster.rules import Rules
from kubectl_consolidate.cluster.snapshot import Snapshot, unknown_operators
from kubectl_consolidate.cluster.state import NodeState
from kubectl_consolidate.disruption import balanced, blockers, budgets, lifecycle, missing_inputs
from kubectl_consolidate.disruption.candidates import Candidate, reschedule_cost, sum_in_order
from kubectl_consolidate.disruption.cluster_view import AS_IT_IS, ClusterView
from kubectl_consolidate.disruption.decisions import Decision
from kubectl_consolidate.disruption.pricing import PriceRules, without_same_types
from kubectl_consolidate.findings.base import Blocker
from kubectl_consolidate.findings.decisions import (
    CheaperReplacement,
    Deciding,
    Empty,
    FitsElsewhere,
    NeedsMultipleNodes,
    NoCheaperReplacement,
    PodsUnschedulable,
)
from kubectl_consolidate.findings.outranking import LaunchRefused
from kubectl_consolidate.findings.pool_blockers import BudgetExhausted
from kubectl_consolidate.findings.unknowns import NotReadable
from kubectl_consolidate.scheduling.limits import exceeded_at_launch
from kubectl_consolidate.scheduling.new_nodes import NewNode
from kubectl_consolidate.scheduling.pod_requirements import Origin
from kubectl_consolidate.scheduling.simulation import Simulation, SimulationOptions


class Engine(ClusterView):
    """Adds what Karpenter concludes to what it sees: each node's blockers, and the decision on any candidates."""

    def __init__(
        self, snapshot: Snapshot, pricing: PricingData, *, observed: Snapshot | None = None, rules: Rules | None = None
    ) -> None:
        super().__init__(snapshot, pricing, observed=observed, rules=rules)
        self._common_blockers: dict[NodeState, list[Blocker]] = {}
        self._own_blockers: dict[NodeState, list[Blocker]] = {}
        self._budget_findings: dict[tuple[str, budgets.Reason], BudgetExhausted | None] = {}
        self._totals: dict[str, balanced.PoolTotals] = {}

    def drop(self, name: str) -> None:
        if state := self.states.get(name):
            self._common_blockers.pop(state, None)
            self._own_blockers.pop(state, None)
        self._budget_findings.clear()
        self._totals.clear()
        if self.snapshot.buffers:
            # A change to one node can move the buffers' pods to another.
            self._own_blockers.clear()
        super().drop(name)

    def advance(self, now: float) -> None:
        self._budget_findings.clear()
        super().advance(now)

    # Blockers

    def common_blockers(self, state: NodeState) -> list[Blocker]:
        """Return the blockers that keep a managed node from every disruption method."""
        findings = self._common_blockers.get(state)
        if findings is None:
            findings = self._common_blockers[state] = [each for check in blockers.COMMON for each in check(self, state)]
        return findings

    def own_blockers(self, state: NodeState) -> list[Blocker]:
        """Return the blockers that keep a managed node from consolidation, apart from disruption budgets."""
        findings = self._own_blockers.get(state)
        if findings is None:
            findings = self._own_blockers[state] = list(self.common_blockers(state))
            if self.has_pool(state) and not state.deleting:
                findings += (each for check in blockers.CONSOLIDATION for each in check(self, self.candidate(state)))
        return findings

    def blockers(self, state: NodeState) -> list[Blocker]:
        findings = self.own_blockers(state)
        if not self.has_pool(state) or state.deleting or not state.initialized:
            return findings
        budget = self.budget_blocker(state.pool_name, "Empty" if self.candidate(state).empty else "Underutilized")
        return [*findings, budget] if budget else findings

    def budget_blocker(self, pool_name: str, reason: budgets.Reason) -> BudgetExhausted | None:
        if (pool_name, reason) not in self._budget_findings:
            self._budget_findings[pool_name, reason] = blockers.budget_exhausted(self, pool_name, reason)
        return self._budget_findings[pool_name, reason]

    def over_limit(self, pool: NodePool) -> LaunchRefused | None:
        exceeded = exceeded_at_launch(pool, self.index.node_index, self.rules)
        return LaunchRefused(over=exceeded) if exceeded else None

    def launch_refusal(self, nodes: Iterable[NewNode]) -> LaunchRefused | None:
        return next(filter(None, (self.over_limit(node.template.pool) for node in nodes)), None)

    @cached_property
    def _kinds_always_read(self) -> list[str]:
        return list(missing_inputs.kinds_always_read(self.snapshot))

    @cached_property
    def _unknown_operators(self) -> dict[Ref, str]:
        return unknown_operators(self.snapshot)

    def unchecked(self, simulation: Simulation) -> NotReadable | None:
        """Report the kinds that the simulation needed and that could not be read, if there are any."""
        if not self.snapshot.unreadable:
            return None
        return missing_inputs.unchecked_simulation(self.snapshot, simulation, self._kinds_always_read, self.rules)

    # Decisions

    def evaluate_node(
        self, candidate: Candidate, options: SimulationOptions = AS_IT_IS, *, without: tuple[Origin, ...] = ()
    ) -> Decision:
        """Decide what consolidation does with one node that has no blocker."""
        if unchecked := missing_inputs.unchecked_blockers(self.snapshot, candidate, self.rules):
            return Decision("unknown", unchecked)
        if candidate.empty:
            empty = Empty(pods=[pod.key for pod in candidate.pods])
            return Decision("delete", empty, savings=self.saving_of([candidate]))
        return self.evaluate_batch([candidate], options, without=without)

    def evaluate_batch(
        self,
        candidates: Sequence[Candidate],
        options: SimulationOptions = AS_IT_IS,
        *,
        without: tuple[Origin, ...] = (),
    ) -> Decision:
        simulation = self.simulate(candidates, options, without=without)
        if unchecked := self.unchecked(simulation):
            return Decision("unknown", unchecked, simulation)
        operators = self._unknown_operators
        if operators and (unsimulated := missing_inputs.unsimulated_operator(operators, simulation)):
            return Decision("unknown", unsimulated, simulation)
        decision = balanced.scored(self.decision_from(candidates, simulation), candidates, self.pool_totals, self.rules)
        if unsimulated := missing_inputs.unsimulated_devices(simulation, self.rules, moves=decision.moves):
            return Decision("unknown", unsimulated, simulation)
        return decision

    def decision_from(self, candidates: Sequence[Candidate], simulation: Simulation) -> Decision:
        if not simulation.pools:
            return Decision("keep", PodsUnschedulable(cause="no-ready-pool"), simulation)
        if simulation.stranded:
            return Decision("keep", self._unschedulable(simulation), simulation)
        if not simulation.new_nodes:
            return self._deletion(candidates, simulation)
        # Without a pool's catalog, the number of new nodes means nothing, and the price rules say what is unknown.
        without_catalog = [node for node in simulation.new_nodes if node.template.index.catalog.unknown_reason]
        if without_catalog:
            return self._replacement(candidates, simulation, without_catalog[0])
        if len(simulation.new_nodes) > 1:
            openers = tuple(node.queued_pods[0].pod.ref for node in simulation.new_nodes)
            return Decision("keep", NeedsMultipleNodes(openers=openers), simulation)
        return self._replacement(candidates, simulation, simulation.new_nodes[0])

    def _unschedulable(self, simulation: Simulation) -> PodsUnschedulable:
        stranded = simulation.stranded
        booting = all(
            refusal.cause == "uninitialized" and lifecycle.is_booting(self.states[refusal.subject], self.now)
            for failure in stranded
            for _, refusal in failure.refusals
        )
        pods = tuple(failure.queued.pod.ref for failure in stranded)
        return PodsUnschedulable(pods=pods, awaits_booting_node=booting)

    def _deletion(self, candidates: Sequence[Candidate], simulation: Simulation) -> Decision:
        pending = simulation.overlooked if self.rules.no_usable_pool_passes_silently else 0
        fits = FitsElsewhere(pods_left_pending=pending)
        return Decision("delete", fits, simulation, savings=self.saving_of(candidates))

    def _replacement(self, candidates: Sequence[Candidate], simulation: Simulation, node: NewNode) -> Decision:
        """Decide whether the one new node that the candidates' pods need is worth launching."""
        outcome = PriceRules(candidates, node, self.rules).outcome()
        if isinstance(outcome, Deciding):
            return Decision(outcome.group, outcome, simulation)
        replacement = without_same_types(candidates, outcome) if len(candidates) > 1 else outcome
        if replacement is None:
            return Decision("keep", NoCheaperReplacement(cause="same-type"), simulation)
        if unsimulated := missing_inputs.unsimulated_volume_limit(replacement, self.index.node_index):
            return Decision("unknown", unsimulated, simulation)
        savings = self.saving_of(candidates, replacement.launched)
        exceeded = exceeded_at_launch(node.template.pool, self.index.node_index, self.rules)
        cheaper = CheaperReplacement(launch_refused=exceeded)
        return Decision("replace", cheaper, simulation, replacement, savings)

    def saving_of(self, candidates: Sequence[Candidate], *launched: tuple[InstanceType, Offering]) -> Money | None:
        """Return what a move saves, at list price and on the bill. No verdict rests on it."""
        prices = [offering.money for _, offering in launched]
        saving = difference([each.money for each in candidates], prices)
        # A plan prices its own steps, in order.
        if saving is None or self.changed or self.bill is None:
            return saving
        removed = (Instance.running(each.state, each.money) for each in candidates)
        added = (Instance.launched(*each, price) for each, price in zip(launched, prices, strict=True))
        return saving.plus(self.bill.saving(removed, added))

    @cached_property
    def bill(self) -> Bill | None:
        if self.pricing.commitments is None:
            return None
        staying = (state for state in self.states.values() if not state.deleting or self.is_stuck(state))
        return Bill(self.pricing.commitments, (Instance.running(state, self.price_of(state)) for state in staying))

    def pool_totals(self, pool_name: str) -> balanced.PoolTotals:
        if pool_name not in self._totals:
            states = self.nodes_of(pool_name)
            managed = [self.candidate(state) for state in states if state.claim and state.instance_type]
            unknown = any(each.unpriced_by_us for each in managed)
            disruption = sum_in_order(
                self.candidate(state).cost
                if state.claim and not self.common_blockers(state)
                else reschedule_cost((pod for pod in state.pods if not (pod.terminal or pod.daemon)), self.rules)
                for state in states
                if state.tracked
            )
            cost = None if unknown else sum_in_order(each.price or 0 for each in managed)
            self._totals[pool_name] = balanced.PoolTotals(cost, disruption)
        return self._totals[pool_name]
