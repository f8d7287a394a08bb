"""The cluster as Karpenter's disruption controller sees it. Blockers read this; the Engine decides."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import cached_property
from operator import attrgetter

from kubectl_consolidate.catalog.money import Money
from kubectl_consolidate.catalog.pricing_data import PricingData
from kubectl_consolidate.catalog.providers import Catalogs
from kubectl_consolidate.cluster.meta import true_since
from kubectl_consolidate.cluster.pods import Pod
from kubectl_consolidate.cluster.rules import Rules, rules_of
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.state import NodeState, join_nodes
from kubectl_consolidate.disruption import budgets
from kubectl_consolidate.disruption.candidates import Candidate
from kubectl_consolidate.disruption.lifecycle import Drains
from kubectl_consolidate.disruption.nominations import Nomination, UnboundPods, nominations_in
from kubectl_consolidate.disruption.protections import PdbAnalyzer, Protections
from kubectl_consolidate.disruption.sync import Sync
from kubectl_consolidate.findings.lifecycle import Deleting
from kubectl_consolidate.findings.node_blockers import Nominated
from kubectl_consolidate.scheduling.bits import members
from kubectl_consolidate.scheduling.cluster_index import ClusterIndex
from kubectl_consolidate.scheduling.pod_requirements import Origin, QueuedPod
from kubectl_consolidate.scheduling.simulation import Scheduler, Simulation, SimulationOptions
from kubectl_consolidate.value import replace

AS_IT_IS = SimulationOptions()
# Where a node's age decides its turn, a plan measures the ages again after this long.
_AGE_STEP_SECONDS = 3600
# A node that has not been Ready for this long is not just restarting.
NOT_READY_SECONDS = 600


class ClusterView:
    """One Snapshot, with indexes that are built on first use, and scheduling simulations on it.

    Only a plan changes it, through `put`, `drop` and `advance`. `snapshot` stays as it was given.
    """

    def __init__(
        self, snapshot: Snapshot, pricing: PricingData, *, observed: Snapshot | None = None, rules: Rules | None = None
    ) -> None:
        """`observed` is the real cluster behind a planned one: Karpenter remembers what its nodes taught it."""
        self.observed = observed or snapshot
        self.snapshot = snapshot
        self.pricing = pricing
        self.now = snapshot.now
        self.rules = rules or rules_of(snapshot)
        self.catalogs = Catalogs(
            replace(snapshot, nodes=self.observed.nodes, claims=self.observed.claims), pricing, self.rules
        )
        self.protections = Protections(snapshot, self.rules)
        self.pdb_analyzer = PdbAnalyzer(snapshot, self.protections)
        self.states = {state.name: state for state in join_nodes(snapshot, self.rules)}
        self.simulations = 0  # a batch counts as one for each of its nodes
        self._by_pool: defaultdict[str, dict[str, NodeState]] = defaultdict(dict)
        self._budgeted: defaultdict[str, budgets.BudgetedNodes] = defaultdict(budgets.BudgetedNodes)
        for state in self.states.values():
            self._by_pool[state.pool_name][state.name] = state
            self._budgeted[state.pool_name].add(state)
        self.changed: list[str] = []  # the name of a node, each time that a plan changes it
        self._ages_measured_at = self.now
        self._candidates: dict[NodeState, Candidate] = {}
        self._allowances: dict[tuple[str, budgets.Reason], budgets.Allowance] = {}

    @cached_property
    def sync(self) -> Sync:
        """A plan's clock is no evidence, so a stall is judged by the real cluster's time and events."""
        return Sync(replace(self.snapshot, now=self.observed.now, events=self.observed.events), self.rules)

    @cached_property
    def index(self) -> ClusterIndex:
        return ClusterIndex(self.snapshot, self.states.values(), self.catalogs, self.rules)

    def put(self, state: NodeState) -> None:
        self.drop(state.name)
        self.states[state.name] = self._by_pool[state.pool_name][state.name] = state
        self._budgeted[state.pool_name].add(state)
        if state.deleting:
            self._forget("_draining_pods", "background")

    def drop(self, name: str) -> None:
        if state := self.states.pop(name, None):
            del self._by_pool[state.pool_name][name]
            self._budgeted[state.pool_name].discard(name)
            self._candidates.pop(state, None)
            if state.deleting:
                self._forget("_draining_pods", "background")
        self.changed.append(name)
        self._allowances.clear()
        self._forget("provisioning", "_expected")

    def advance(self, now: float) -> None:
        """Move the clock on. The caller must `put` each node whose own wait has ended."""
        self.now = self.protections.now = self.index.node_index.now = now
        self._allowances.clear()
        if not self.rules.orders_by_price_per_cost and now - self._ages_measured_at > _AGE_STEP_SECONDS:
            self._candidates.clear()
            self.changed += self.states
            self._ages_measured_at = now

    def take_pending(self) -> list[QueuedPod]:
        """Return the pending pods, which from now on join no simulation."""
        pending, self.index.pending = self.index.pending, []
        self._forget("background", "provisioning", "_expected")
        return pending

    def _forget(self, *cached: str) -> None:
        for name in cached:
            self.__dict__.pop(name, None)

    def nodes_of(self, pool_name: str) -> Collection[NodeState]:
        return self._by_pool[pool_name].values()

    @cached_property
    def drifted(self) -> list[str]:
        """The names of the nodes that were drifted at the start, the longest drifted first."""
        since = [
            (true_since(state.claim.conditions, "Drifted") or 0, state.name)
            for state in self.states.values()
            if state.claim and state.marked_drifted and self.has_pool(state)
        ]
        return [name for _, name in sorted(since)]

    def candidate(self, state: NodeState) -> Candidate:
        """Return the node as a candidate. It must have a NodeClaim, and its NodePool must exist."""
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

    def allowance(self, pool_name: str, reason: budgets.Reason) -> budgets.Allowance:
        if (pool_name, reason) not in self._allowances:
            pool = self.snapshot.pools[pool_name]
            self._allowances[pool_name, reason] = budgets.allowance(pool, reason, self._budgeted[pool_name], self.now)
        return self._allowances[pool_name, reason]

    def is_stuck(self, state: NodeState) -> bool:
        """Return whether a deleting or NotReady node will stay that way until someone acts."""
        if state.deleting:
            return self.removal(state).clears == "never"
        ready = state.node.conditions.get("Ready") if state.node else None
        return ready is None or ready.since is None or self.now - ready.since > NOT_READY_SECONDS

    def removal(self, state: NodeState) -> Deleting:
        """Return how far the removal of a deleting node has got."""
        return self._drains.progress(state, self.now)

    @cached_property
    def _drains(self) -> Drains:
        return Drains(self.snapshot, self.observed, self.protections, self.pdb_analyzer)

    @cached_property
    def unbound_pods(self) -> UnboundPods:
        return UnboundPods(self.observed)

    @cached_property
    def _nominations(self) -> dict[str, Nomination]:
        """As they were in the real cluster."""
        real = self.observed
        if not real.events:
            return {}
        draining = {name for name, state in self.states.items() if state.deleting}
        return nominations_in(
            real, {pod.ref: pod for pod in real.pods if pod.provisionable or pod.node_name in draining}
        )

    def nominated(self, state: NodeState) -> Nominated | None:
        """Return the node's nomination. In a planned cluster, only one that waiting does not end is still there."""
        names = (state.name, state.claim.name if state.claim else "")
        found = [self._nominations[name] for name in names if name in self._nominations]
        if not found:
            return None
        nomination = min(found, key=lambda each: each.pod is None)
        pods = [nomination.pod] if nomination.pod else []
        if nomination.pod_ref is None:
            pods = self.expected_on(state.name, "pending")
        unbound = self.unbound_pods.refused_by(state, pods, nomination.first_seen_at)
        source = self.states.get(nomination.pod.node_name) if nomination.pod else None
        nominated = Nominated(
            pod=unbound.pod if unbound else nomination.pod_ref,
            seen_at=nomination.seen_at,
            first_seen_at=nomination.first_seen_at,
            unbound=unbound,
            stuck_on=source.ref if source and self.is_stuck(source) else None,
        )
        # A plan drops the events once it has begun to wait.
        return nominated if self.snapshot.events or nominated.clears == "never" else None

    # Simulation

    @cached_property
    def _draining_pods(self) -> list[Pod]:
        node_index = self.index.node_index
        return [
            pod
            for each in members(node_index.deleting)
            for pod in node_index.nodes[each].state.pods
            if pod.reschedulable
        ]

    @cached_property
    def background(self) -> list[QueuedPod]:
        """The pending, buffer and draining pods, which join every simulation."""
        return self._background_under(self.protections)

    def _background_under(self, protections: Protections) -> list[QueuedPod]:
        index = self.index
        draining = [
            index.pod_data.queued(pod, "draining") for pod in self._draining_pods if protections.is_simulated(pod)
        ]
        # Every simulation sorts its queue, which is quick if most of it is in order.
        return index.pending + index.buffers + sorted(draining, key=attrgetter("order"))

    @cached_property
    def provisioning(self) -> Simulation:
        """Where Karpenter expects the background pods to go if it disrupts nothing."""
        return self.simulate((), SimulationOptions(timers_close=False))

    def expected_on(self, node_name: str, *origins: Origin) -> list[Pod]:
        return [queued.pod for queued in self._expected.get(node_name, ()) if queued.origin in origins]

    @cached_property
    def _expected(self) -> dict[str, list[QueuedPod]]:
        if not self.background:
            return {}
        by_node = defaultdict(list)
        for queued, node in self.provisioning.placed:
            by_node[node.state.name].append(queued)
        return by_node

    def simulate(
        self,
        candidates: Sequence[Candidate],
        options: SimulationOptions = AS_IT_IS,
        *,
        without: tuple[Origin, ...] = (),
    ) -> Simulation:
        index = self.index
        protections = candidates[0].protections if candidates else self.protections
        background = self.background if protections is self.protections else self._background_under(protections)
        queued_pods = [queued for queued in background if queued.origin not in without] if without else [*background]
        queued_pods += [index.pod_data.queued(pod, "candidate") for each in candidates for pod in each.simulated_pods]
        templates, foreign = index.templates, 0
        if candidates and self.rules.serves_only_own_node_classes:
            provider = candidates[0].pool.node_class.provider
            templates = [template for template in templates if template.pool.node_class.provider == provider]
            if foreign := index.node_index.of_other_providers(provider):
                queued_pods = [queued for queued in queued_pods if not self._is_drained_unseen(queued, foreign)]
        self.simulations += len(candidates) or 1
        leaving = [index.node_index.by_name[each.name] for each in candidates]
        return Scheduler(index, leaving, queued_pods, templates, options, foreign).run()

    def _is_drained_unseen(self, queued: QueuedPod, foreign: int) -> bool:
        # Of another provider's node, a controller sees only the Node's own deletion.
        node = self.index.node_index.by_name[queued.pod.node_name] if queued.origin == "draining" else None
        return bool(node and node.bit & foreign and node.state.node and node.state.node.deleted_at is None)
