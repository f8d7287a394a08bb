"""Karpenter's view of one Snapshot, and its decision on any set of nodes."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import cached_property

from kubectl_consolidate.catalog.money import Money, difference
from kubectl_consolidate.catalog.pools import Catalogs
from kubectl_consolidate.catalog.pricing_data import PricingData
from kubectl_consolidate.cluster.nodes import NodePool
from kubectl_consolidate.cluster.pods import Pod
from kubectl_consolidate.cluster.rules import rules_of
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.state import NodeState, join_nodes
from kubectl_consolidate.disruption import balanced, blockers, budgets, lifecycle, missing_inputs
from kubectl_consolidate.disruption.candidates import Candidate, reschedule_cost
from kubectl_consolidate.disruption.decisions import Decision
from kubectl_consolidate.disruption.findings import Finding, Verdict, waiting_if
from kubectl_consolidate.disruption.nominations import Nomination, nominations_in
from kubectl_consolidate.disruption.pdbs import PdbAnalyzer
from kubectl_consolidate.disruption.pricing import price_replacement, without_same_types
from kubectl_consolidate.disruption.protections import Protections
from kubectl_consolidate.disruption.sync import Sync
from kubectl_consolidate.scheduling.bits import members
from kubectl_consolidate.scheduling.cluster_index import ClusterIndex
from kubectl_consolidate.scheduling.limits import exceeded_at_launch
from kubectl_consolidate.scheduling.new_nodes import NewNode
from kubectl_consolidate.scheduling.pod_requirements import Origin, QueuedPod
from kubectl_consolidate.scheduling.simulation import Scheduler, Simulation, SimulationOptions

AS_IT_IS = SimulationOptions()
# A node that has not been Ready for this long is not just restarting.
_NOT_READY_SECONDS = 600


class Engine:
    """Reads the cluster through indexes built on first use. Only a plan changes it, through `put` and `drop`."""

    def __init__(self, snapshot: Snapshot, market: PricingData, *, observed: Snapshot | None = None) -> None:
        """`observed` is the real cluster behind a planned one: Karpenter remembers what its nodes taught it."""
        self.observed = observed or snapshot
        self.snapshot = snapshot
        self.market = market
        self.now = snapshot.now
        self.rules = rules_of(snapshot)
        self.catalogs = Catalogs(
            replace(snapshot, nodes=self.observed.nodes, claims=self.observed.claims), market, self.rules
        )
        self.protections = Protections(snapshot, self.rules)
        self.pdb_analyzer = PdbAnalyzer(snapshot, self.protections)
        self.sync = Sync(snapshot, self.rules)
        self.states = {state.name: state for state in join_nodes(snapshot, self.rules)}
        self.simulations = 0  # a batch counts as one for each of its nodes
        self._by_pool: defaultdict[str, dict[str, NodeState]] = defaultdict(dict)
        for state in self.states.values():
            self._by_pool[state.pool_name][state.name] = state
        self._candidates: dict[NodeState, Candidate] = {}
        self._common_blockers: dict[NodeState, list[Finding]] = {}
        self._own_blockers: dict[NodeState, list[Finding]] = {}
        self._allowances: dict[tuple[str, budgets.Reason], budgets.Allowance] = {}
        self._budget_findings: dict[tuple[str, budgets.Reason], Finding | None] = {}
        self._totals: dict[str, balanced.PoolTotals] = {}

    @cached_property
    def index(self) -> ClusterIndex:
        return ClusterIndex(self.snapshot, self.states.values(), self.catalogs, self.rules)

    def put(self, state: NodeState) -> None:
        self.drop(state.name)
        self.states[state.name] = self._by_pool[state.pool_name][state.name] = state

    def drop(self, name: str) -> None:
        if state := self.states.pop(name, None):
            del self._by_pool[state.pool_name][name]
            for cache in (self._candidates, self._common_blockers, self._own_blockers):
                cache.pop(state, None)
        for summary in (self._allowances, self._budget_findings, self._totals):
            summary.clear()

    def nodes_of(self, pool_name: str) -> Collection[NodeState]:
        return self._by_pool[pool_name].values()

    def candidate(self, state: NodeState) -> Candidate:
        """For a managed node whose NodePool exists."""
        candidate = self._candidates.get(state)
        if candidate is None:
            candidate = self._candidates[state] = self.candidate_under(state, self.protections)
        return candidate

    def candidate_under(self, state: NodeState, protections: Protections) -> Candidate:
        pool = self.snapshot.pools[state.pool_name]
        return Candidate(state, pool, self.catalogs.for_pool(pool), protections, self.rules, self.now)

    def has_pool(self, state: NodeState) -> bool:
        return state.claim is not None and state.pool_name in self.snapshot.pools

    def price_of(self, state: NodeState) -> Money | None:
        return self.candidate(state).money if self.has_pool(state) else None

    # Gates

    def common_blockers(self, state: NodeState) -> list[Finding]:
        """What keeps a managed node from every method."""
        findings = self._common_blockers.get(state)
        if findings is None:
            findings = self._common_blockers[state] = [each for gate in blockers.COMMON for each in gate(self, state)]
        return findings

    def own_blockers(self, state: NodeState) -> list[Finding]:
        """What keeps a managed node from consolidation, budgets aside."""
        findings = self._own_blockers.get(state)
        if findings is None:
            findings = self._own_blockers[state] = list(self.common_blockers(state))
            if self.has_pool(state) and not state.deleting:
                findings += (each for gate in blockers.CONSOLIDATION for each in gate(self, self.candidate(state)))
        return findings

    def blockers(self, state: NodeState) -> list[Finding]:
        findings = self.own_blockers(state)
        if not self.has_pool(state) or state.deleting or not state.initialized:
            return findings
        budget = self.budget_blocker(state.pool_name, "Empty" if self.candidate(state).empty else "Underutilized")
        return [*findings, budget] if budget else findings

    def allowance(self, pool_name: str, reason: budgets.Reason) -> budgets.Allowance:
        if (pool_name, reason) not in self._allowances:
            pool = self.snapshot.pools[pool_name]
            self._allowances[pool_name, reason] = budgets.allowance(pool, reason, self.nodes_of(pool_name), self.now)
        return self._allowances[pool_name, reason]

    def budget_blocker(self, pool_name: str, reason: budgets.Reason) -> Finding | None:
        if (pool_name, reason) not in self._budget_findings:
            self._budget_findings[pool_name, reason] = blockers.budget_exhausted(self, pool_name, reason)
        return self._budget_findings[pool_name, reason]

    def is_stuck(self, state: NodeState) -> bool:
        """Whether a deleting or NotReady node will stay that way until someone acts."""
        if state.deleting:
            return lifecycle.deleting(state, self.protections, self.pdb_analyzer, self.now).clears == "never"
        ready = state.node.conditions.get("Ready") if state.node else None
        return ready is None or ready.since is None or self.now - ready.since > _NOT_READY_SECONDS

    def over_limit(self, pool: NodePool) -> Finding | None:
        exceeded = exceeded_at_launch(pool, self.index.fleet, self.rules)
        return Finding("LaunchRefused", (pool.ref,), "never", exceeded) if exceeded else None

    def launch_refusal(self, nodes: Iterable[NewNode]) -> Finding | None:
        return next(filter(None, (self.over_limit(node.template.pool) for node in nodes)), None)

    @cached_property
    def nominations(self) -> dict[str, Nomination]:
        if not self.snapshot.events:
            return {}
        waiting = {pod.ref for pod in self.snapshot.pods if pod.provisionable}
        waiting.update(pod.ref for state in self.states.values() if state.deleting for pod in state.pods)
        return nominations_in(self.snapshot, waiting)

    # Simulation

    @cached_property
    def _draining_pods(self) -> list[Pod]:
        fleet = self.index.fleet
        return [pod for each in members(fleet.deleting) for pod in fleet.hosts[each].state.pods if pod.reschedulable]

    @cached_property
    def background(self) -> list[QueuedPod]:
        """The pods that join every simulation."""
        return self._background_under(self.protections)

    def _background_under(self, protections: Protections) -> list[QueuedPod]:
        index = self.index
        draining = [index.needs.mover(pod, "draining") for pod in self._draining_pods if protections.is_simulated(pod)]
        return index.pending + index.buffers + draining

    @cached_property
    def provisioning(self) -> Simulation:
        """Where Karpenter expects those pods to go if it disrupts nothing."""
        return self.simulate((), SimulationOptions(timers_close=False))

    def expected_on(self, node_name: str, *origins: Origin) -> list[Pod]:
        return [mover.pod for mover in self._expected.get(node_name, ()) if mover.origin in origins]

    @cached_property
    def _expected(self) -> dict[str, list[QueuedPod]]:
        by_node = defaultdict(list)
        for mover, host in self.provisioning.placed if self.background else ():
            by_node[host.state.name].append(mover)
        return by_node

    def simulate(
        self,
        candidates: Sequence[Candidate],
        scenario: SimulationOptions = AS_IT_IS,
        *,
        without: tuple[Origin, ...] = (),
    ) -> Simulation:
        index = self.index
        protections = candidates[0].protections if candidates else self.protections
        movers = self.background if protections is self.protections else self._background_under(protections)
        movers = [mover for mover in movers if mover.origin not in without]
        movers += [index.needs.mover(pod, "candidate") for each in candidates for pod in each.simulated_pods]
        templates, foreign = index.templates, 0
        if candidates and self.rules.serves_only_own_node_classes:
            provider = candidates[0].pool.node_class.provider
            templates = [template for template in templates if template.pool.node_class.provider == provider]
            if foreign := index.fleet.of_other_providers(provider):
                movers = [mover for mover in movers if not self._is_drained_unseen(mover, foreign)]
        self.simulations += len(candidates) or 1
        leaving = [index.fleet.by_name[each.name] for each in candidates]
        return Scheduler(index, leaving, movers, templates, scenario, foreign).run()

    def _is_drained_unseen(self, mover: QueuedPod, foreign: int) -> bool:
        """Of another provider's node, a controller sees only the Node's own deletion."""
        host = self.index.fleet.by_name[mover.pod.node_name] if mover.origin == "draining" else None
        return bool(host and host.bit & foreign and host.state.node and host.state.node.deleted_at is None)

    @cached_property
    def _kinds_always_read(self) -> list[str]:
        return list(missing_inputs.kinds_always_read(self.snapshot))

    def unchecked(self, simulation: Simulation) -> Finding | None:
        """What the simulation needed and we could not read."""
        if not self.snapshot.unreadable:
            return None
        return missing_inputs.unchecked_simulation(self.snapshot, simulation, self._kinds_always_read, self.rules)

    # Decisions

    def evaluate_node(
        self, candidate: Candidate, scenario: SimulationOptions = AS_IT_IS, *, without: tuple[Origin, ...] = ()
    ) -> Decision:
        """What consolidation does with one node that no gate holds back."""
        if unchecked := missing_inputs.unchecked_blockers(self.snapshot, candidate, self.rules):
            return Decision("unknown", unchecked)
        if candidate.empty:
            details = {"pods": [pod.key for pod in candidate.pods]}
            return Decision("delete", Finding("Empty", (), "by-waiting", details), savings=candidate.money)
        return self.evaluate_batch([candidate], scenario, without=without)

    def evaluate_batch(
        self,
        candidates: Sequence[Candidate],
        scenario: SimulationOptions = AS_IT_IS,
        *,
        without: tuple[Origin, ...] = (),
    ) -> Decision:
        simulation = self.simulate(candidates, scenario, without=without)
        if unchecked := self.unchecked(simulation):
            return Decision("unknown", unchecked, simulation)
        decision = balanced.scored(
            self._decision_from(candidates, simulation), candidates, self._pool_totals, self.rules
        )
        if unsimulated := missing_inputs.unsimulated_devices(simulation, self.rules, moves=decision.moves):
            return Decision("unknown", unsimulated, simulation)
        return decision

    def _decision_from(self, candidates: Sequence[Candidate], simulation: Simulation) -> Decision:
        if not simulation.pools:
            return Decision("keep", Finding("PodsUnschedulable", (), "never", {"cause": "no-ready-pool"}), simulation)
        if stranded := simulation.stranded:
            booting = all(
                refusal.cause == "uninitialized" and lifecycle.is_booting(self.states[refusal.subject], self.now)
                for failure in stranded
                for _, refusal in failure.refusals
            )
            pods = tuple(failure.mover.pod.ref for failure in stranded)
            return Decision("keep", Finding("PodsUnschedulable", pods, waiting_if(booting)), simulation)
        prices = [candidate.money for candidate in candidates]
        if not simulation.new_nodes:
            pending = simulation.overlooked if self.rules.no_usable_pool_passes_silently else 0
            fits = Finding("FitsElsewhere", (), "by-waiting", {"podsLeftPending": pending} if pending else {})
            return Decision("delete", fits, simulation, savings=difference(prices, ()))
        if len(simulation.new_nodes) > 1 and not any(
            node.template.index.catalog.unknown_reason for node in simulation.new_nodes
        ):
            openers = tuple(node.movers[0].pod.ref for node in simulation.new_nodes)
            return Decision("keep", Finding("NeedsMultipleNodes", openers), simulation)
        node = max(simulation.new_nodes, key=lambda each: bool(each.template.index.catalog.unknown_reason))
        outcome = price_replacement(candidates, node, self.rules)
        if isinstance(outcome, Finding):
            verdict: Verdict = "unknown" if outcome.code in ("PriceUnknown", "NotSimulated") else "keep"
            return Decision(verdict, outcome, simulation)
        replacement = without_same_types(candidates, outcome) if len(candidates) > 1 else outcome
        if replacement is None:
            return Decision("keep", Finding("NoCheaperReplacement", (), "never", {"cause": "same-type"}), simulation)
        savings = difference(prices, [replacement.money])
        exceeded = exceeded_at_launch(node.template.pool, self.index.fleet, self.rules)
        cheaper = Finding("CheaperReplacement", (), "by-waiting", {"launchRefused": exceeded} if exceeded else {})
        return Decision("replace", cheaper, simulation, replacement, savings)

    def _pool_totals(self, pool_name: str) -> balanced.PoolTotals:
        if pool_name not in self._totals:
            states = self.nodes_of(pool_name)
            managed = [self.candidate(state) for state in states if state.claim and state.instance_type]
            unknown = any(each.unpriced_by_us for each in managed)
            disruption = sum(
                self.candidate(state).cost
                if state.claim and not self.common_blockers(state)
                else reschedule_cost(pod for pod in state.pods if not (pod.terminal or pod.daemon))
                for state in states
                if state.tracked
            )
            cost = None if unknown else sum(each.price or 0 for each in managed)
            self._totals[pool_name] = balanced.PoolTotals(cost, disruption)
        return self._totals[pool_name]
