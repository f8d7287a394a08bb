"""One run of Karpenter's scheduler: greedy first fit over existing nodes, opened NodeClaims, then pools."""

from collections import deque
from collections.abc import Iterable, Sequence
from operator import attrgetter

from kubectl_consolidate.cluster.nodes import NodePool
from kubectl_consolidate.scheduling.bits import PortIndex, mask_of
from kubectl_consolidate.scheduling.cluster_index import ClusterIndex
from kubectl_consolidate.scheduling.domain_counts import TopologyCounts
from kubectl_consolidate.scheduling.existing_nodes import ExistingNodes, PodTopology
from kubectl_consolidate.scheduling.limits import Limits, Reservations
from kubectl_consolidate.scheduling.new_nodes import NewNode, pool_refusal
from kubectl_consolidate.scheduling.node_index import ExistingNode
from kubectl_consolidate.scheduling.pod_requirements import PodRequirements, QueuedPod
from kubectl_consolidate.scheduling.refusals import Refusal, Refusals
from kubectl_consolidate.scheduling.templates import NodeClaimTemplate
from kubectl_consolidate.value import Value, field, replace


class SimulationOptions(Value):
    timers_close: bool = True  # whether nodes inside consolidateAfter are closed, in releases that close them
    tie_break: int = 0  # which of several equally good domains a new node gets
    explained: int = 0  # for how many kinds of pod to keep why the existing nodes refused them
    within_limits: bool = True  # whether the NodePools' limits apply
    gives_up: bool = False  # stop once no consolidation can come of it, leaving the rest of the pods unplaced


class Failure(Value):
    queued: QueuedPod
    refusals: list[tuple[str, Refusal]]  # by pool; the name is empty when no pool is to blame


class Simulation(Value):
    """Where one run of the scheduler put the pods."""

    queued_pods: Sequence[QueuedPod]
    pools: list[NodePool]
    placed: list[tuple[QueuedPod, ExistingNode]] = field(default_factory=list)
    new_nodes: list[NewNode] = field(default_factory=list)
    failures: dict[str, Failure] = field(default_factory=dict)
    refusals: list[tuple[QueuedPod, Refusals]] = field(default_factory=list)
    tied: int = 1  # the most domains that were equally good for one new node
    timer_mattered: bool = False

    @property
    def stranded(self) -> list[Failure]:
        """The failures that stop a disruption: those of pods that have a node today."""
        return [each for each in self.failures.values() if each.queued.origin in ("candidate", "draining")]

    @property
    def overlooked(self) -> int:
        """How many of the candidates' pods no existing node took. It assumes no new node and no failure."""
        moved = sum(queued.origin == "candidate" for queued in self.queued_pods)
        return moved - sum(queued.origin == "candidate" for queued, _ in self.placed)


class Scheduler:
    """Runs one simulation. It keeps the state of that run, so `run` may be called only once."""

    def __init__(
        self,
        index: ClusterIndex,
        leaving: Sequence[ExistingNode],
        queued_pods: Sequence[QueuedPod],
        templates: Sequence[NodeClaimTemplate],
        options: SimulationOptions,
        foreign: int = 0,
    ) -> None:
        """`foreign` nodes are another provider's. To this controller they have no timer, and keep their boot taints."""
        node_index = index.node_index
        self._index = index
        self._rules = rules = index.rules
        self._templates = [template for template in templates if template.supplies_nodes]
        self._options = options
        destinations = (
            node_index.destinations & ~mask_of(node.position for node in leaving) & (node_index.initialized | ~foreign)
        )
        # Quirk of Provisioner.NewScheduler: a pod with an unreadable volume still counts where it was.
        moving = {(queued.pod.namespace, queued.pod.name) for queued in queued_pods if not queued.volumes.missing}
        self._topology_counts = TopologyCounts(index.topology, destinations, moving, options.tie_break)
        in_timer = node_index.in_timer & ~foreign if options.timers_close else 0
        self._existing = ExistingNodes(node_index, rules, destinations, in_timer, self._topology_counts)
        self._limits = Limits(node_index, leaving, rules)
        self._reservations = Reservations(node_index, slot_per_pod=rules.reservation_slot_per_pod)
        self._pool_ports: dict[str, PortIndex] = {}
        self._pod_topologies: dict[PodRequirements, PodTopology] = {}
        self._open_nodes: list[NewNode] = []
        self._open_nodes_ports = PortIndex()
        self._explained: set[object] = set()
        self._result = Simulation(queued_pods, [template.pool for template in templates])

    def run(self) -> Simulation:
        self._work_through(sorted(self._result.queued_pods, key=attrgetter("order")))
        return replace(self._result, tied=self._topology_counts.tied, timer_mattered=self._existing.timer_mattered)

    def _work_through(self, queued_pods: list[QueuedPod]) -> None:
        for queued in queued_pods:
            if queued.pod_data.groups and not queued.volumes.missing:
                self._topology_of(queued.pod_data)
        self._topology_counts.next_new_node = 1 << len(self._index.node_index.nodes)
        queue = deque((queued, queued.pod_data) for queued in queued_pods)
        length_when_queued: dict[str, int] = {}
        failures, new_nodes = self._result.failures, self._result.new_nodes
        while queue:
            queued, pod_data = queue[0]
            key = queued.order[-1]
            if length_when_queued.get(key) == len(queue):
                break
            queue.popleft()
            refusals = self._attempt(queued, pod_data, first_time=key not in failures)
            if refusals is None:
                failures.pop(key, None)
                if self._options.gives_up and len(new_nodes) > 1 and not new_nodes[1].template.has_min_values:
                    return
                continue
            failures[key] = Failure(queued, refusals)
            if self._options.gives_up and queued.origin == "candidate" and self._is_hopeless(queued, pod_data, queue):
                return
            relaxed = None if self._rules.relaxes_at_once else self._index.pod_data.relaxed(pod_data)
            queue.append((queued, relaxed or pod_data))
            if relaxed:
                self._topology_of(relaxed)
                length_when_queued.clear()
            else:
                length_when_queued[key] = len(queue)
        self._finish()

    def _is_hopeless(
        self, queued: QueuedPod, pod_data: PodRequirements, queue: Iterable[tuple[QueuedPod, PodRequirements]]
    ) -> bool:
        """Room only shrinks, so a refused pod gets in later only if another pod's arrival opens a domain to it."""
        if queued.volumes.missing or (not self._rules.relaxes_at_once and self._index.pod_data.relaxed(pod_data)):
            return False
        named = {
            expression.key
            for term in (pod_data.shape.node_selector, *pod_data.shape.required_terms)
            for expression in term
        }
        if named and any(not named.isdisjoint(other.pod_data.optional_keys) for other, _ in queue):
            return False
        opening = [group.constraint for group, _ in pod_data.own_groups if group.constraint.kind != "anti-affinity"]
        if not opening:
            return True
        return not any(
            constraint.selects(other.pod.namespace, other.pod.labels)
            for other, its_data in queue
            if its_data is not pod_data or other.origin != queued.origin
            for constraint in opening
        )

    def _topology_of(self, pod_data: PodRequirements) -> PodTopology:
        pod_topology = self._pod_topologies.get(pod_data)
        if pod_topology is None:
            pod_topology = self._pod_topologies[pod_data] = []
            for group, itself in pod_data.groups:
                pod_topology.append((self._topology_counts.of(group), itself))
        return pod_topology

    def _attempt(
        self, queued: QueuedPod, pod_data: PodRequirements, *, first_time: bool
    ) -> list[tuple[str, Refusal]] | None:
        if pod_data.uses_devices and self._rules.rejects_dra_pods:
            return [("", Refusal("device-claims"))]
        if first_time and queued.volumes.missing:
            # Quirk of Provisioner.NewScheduler: it leaves such a pod out of the Topology, so the pod's own topology
            # rules apply only once it has been relaxed or requeued.
            pod_topology = [
                (self._topology_counts.of(group), itself)
                for group, itself in pod_data.groups[len(pod_data.own_groups) :]
            ]
        else:
            pod_topology = self._topology_of(pod_data) if pod_data.groups else []
        while True:
            if node := self._existing.place(queued, pod_data, pod_topology):
                self._result.placed.append((queued, node))
                return None
            outcome = self._place_on_new_node(queued, pod_data, pod_topology)
            if isinstance(outcome, NewNode):
                # Before the pod is counted, which changes what existing nodes would say.
                self._explain(queued, pod_data, pod_topology)
                taints = outcome.template.pool.taints
                self._topology_counts.record_on_new_node(pod_data, outcome.bit, outcome.requirements, taints)
                return None
            relaxed = None if outcome is None else self._index.pod_data.relaxed(pod_data)
            if relaxed is None:
                self._explain(queued, pod_data, pod_topology)
            if relaxed is None or not self._rules.relaxes_at_once:
                return outcome
            pod_data, pod_topology = relaxed, self._topology_of(relaxed)

    def _explain(self, queued: QueuedPod, pod_data: PodRequirements, pod_topology: PodTopology) -> None:
        wanted = len(self._result.refusals) < self._options.explained and queued.origin in ("candidate", "draining")
        if wanted and queued.pod.shape not in self._explained:
            self._explained.add(queued.pod.shape)
            self._result.refusals.append((queued, self._existing.explain(queued, pod_data, pod_topology)))

    def _place_on_new_node(
        self, queued: QueuedPod, pod_data: PodRequirements, pod_topology: PodTopology
    ) -> NewNode | list[tuple[str, Refusal]] | None:
        """Return the node that takes the pod, or each pool's refusal. None lets it pass as placed, with no node."""
        not_shared: list[Refusal] = []
        allowed = ~self._open_nodes_ports.clashing(pod_data.shape.host_ports) if self._open_nodes else -1
        if len(self._open_nodes) > 1:
            self._open_nodes.sort(key=lambda node: len(node.queued_pods))
            for group_counts, selects_self in pod_topology:
                if group_counts.group.by_hostname:
                    allowed &= group_counts.open_nodes(selects_self, -1)
        for node in self._open_nodes:
            # Only the first refusal is reported, so later nodes that surely refuse are not asked.
            if not_shared and (not node.bit & allowed or node.is_too_full_for(pod_data.requests)):
                continue
            refusal = self._add_to(node, queued, pod_data, pod_topology)
            if refusal is None:
                return node
            not_shared = not_shared or [refusal]
        if not self._templates:
            return None if self._rules.no_usable_pool_passes_silently else [("", Refusal("no-pool"))]
        by_pool: list[tuple[str, Refusal]] = []
        for template in self._templates:
            opened = self._open(template, queued, pod_data, pod_topology)
            if isinstance(opened, NewNode):
                opened.not_shared, opened.pools_passed = not_shared, by_pool
                return opened
            by_pool.append((template.pool.name, opened))
        return by_pool

    def _open(
        self, template: NodeClaimTemplate, queued: QueuedPod, pod_data: PodRequirements, pod_topology: PodTopology
    ) -> NewNode | Refusal:
        is_limited = template.pool.limits and self._options.within_limits
        options = self._limits.affordable(template) if is_limited else template.options
        if isinstance(options, Refusal):
            return options
        if refusal := pool_refusal(template, pod_data, self._rules):
            return refusal
        ports = PortIndex()
        if self._rules.pool_shares_host_ports:
            ports = self._pool_ports.setdefault(template.pool.name, ports)
        node = NewNode(template, self._topology_counts.next_new_node, options, ports, self._rules)
        if refusal := self._add_to(node, queued, pod_data, pod_topology):
            return self._limits.blame(template, options, refusal)
        self._topology_counts.next_new_node <<= 1
        self._open_nodes.append(node)
        self._result.new_nodes.append(node)
        self._limits.spend(template, node.options)
        return node

    def _add_to(
        self, node: NewNode, queued: QueuedPod, pod_data: PodRequirements, pod_topology: PodTopology
    ) -> Refusal | None:
        refusal = node.add(queued, pod_data, pod_topology, self._topology_counts)
        if refusal is None:
            self._open_nodes_ports.take(pod_data.shape.host_ports, node.bit)
        index = node.template.index
        if refusal is None and index.reserved_offering_keys and self._rules.reserved_capacity:
            node.reservations = self._reservations.hold(node.reservations, index, node.options, node.offering_keys)
        return refusal

    def _finish(self) -> None:
        for node in list(self._result.new_nodes):
            if refusal := node.finish():
                self._result.new_nodes.remove(node)
                for queued in node.queued_pods:
                    self._result.failures[queued.pod.key] = Failure(queued, [(node.template.pool.name, refusal)])
        for queued, existing in self._result.placed:
            if queued.origin == "candidate" and not existing.state.initialized:
                self._result.failures[queued.pod.key] = Failure(
                    queued, [("", Refusal("uninitialized", existing.state.name))]
                )
