"""One run of Karpenter's scheduler: greedy first fit over existing nodes, opened NodeClaims, then pools."""

from collections import deque
from collections.abc import Iterable, Sequence
from operator import attrgetter

from kubectl_consolidate.cluster.nodes import NodePool
from kubectl_consolidate.scheduling.bits import mask_of
from kubectl_consolidate.scheduling.cluster_index import ClusterIndex
from kubectl_consolidate.scheduling.domain_counts import Tallies
from kubectl_consolidate.scheduling.existing_nodes import ExistingNodes, PodTallies
from kubectl_consolidate.scheduling.limits import Limits
from kubectl_consolidate.scheduling.new_nodes import NewNode
from kubectl_consolidate.scheduling.node_index import ExistingNode
from kubectl_consolidate.scheduling.pod_requirements import PodRequirements, QueuedPod
from kubectl_consolidate.scheduling.ports import PortIndex
from kubectl_consolidate.scheduling.refusals import Refusal, Refusals
from kubectl_consolidate.scheduling.reservations import Reservations
from kubectl_consolidate.scheduling.templates import NodeClaimTemplate
from kubectl_consolidate.value import Value


class SimulationOptions(Value):
    timers_close: bool = True  # whether nodes inside consolidateAfter are closed, in releases that close them
    tie_break: int = 0  # which of several equally good domains a new node gets
    explained: int = 0  # for how many kinds of pod to keep why the existing nodes refused them
    gives_up: bool = False  # stop once no consolidation can come of it, leaving the rest of the pods unplaced


class Failure(Value):
    mover: QueuedPod
    refusals: list[tuple[str, Refusal]]  # by pool; the name is empty when no pool is to blame


class Simulation(Value):
    movers: Sequence[QueuedPod]
    pools: list[NodePool]
    placed: list[tuple[QueuedPod, ExistingNode]]
    new_nodes: list[NewNode]
    failures: dict[str, Failure]
    refusals: list[tuple[QueuedPod, Refusals]]
    tied: int  # the most domains that were equally good for one new node
    timer_mattered: bool

    @property
    def stranded(self) -> list[Failure]:
        """The failures that stop a disruption: those of pods that have a node today."""
        return [each for each in self.failures.values() if each.mover.origin in ("candidate", "draining")]

    @property
    def overlooked(self) -> int:
        """With no new node and no failure, the candidates' pods that nothing took."""
        moved = sum(mover.origin == "candidate" for mover in self.movers)
        return moved - sum(mover.origin == "candidate" for mover, _ in self.placed)


class Scheduler:
    """Good for one run."""

    def __init__(
        self,
        index: ClusterIndex,
        leaving: Sequence[ExistingNode],
        movers: Sequence[QueuedPod],
        templates: Sequence[NodeClaimTemplate],
        scenario: SimulationOptions,
        foreign: int = 0,
    ) -> None:
        """`foreign` nodes are another provider's. To this controller they have no timer, and keep their boot taints."""
        fleet = index.fleet
        self._index = index
        self._rules = rules = index.rules
        self._templates = [template for template in templates if template.supplies_nodes]
        self._scenario = scenario
        destinations = fleet.destinations & ~mask_of(host.position for host in leaving) & (fleet.initialized | ~foreign)
        # Quirk: a pod with an unreadable volume still counts where it was.
        moving = {(mover.pod.namespace, mover.pod.name) for mover in movers if not mover.volumes.missing}
        self._tallies = Tallies(index.topology, destinations, moving, scenario.tie_break)
        in_timer = fleet.in_timer & ~foreign if scenario.timers_close else 0
        self._existing = ExistingNodes(fleet, rules, destinations, in_timer, self._tallies)
        self._limits = Limits(fleet, leaving, rules)
        self._reservations = Reservations(fleet, slot_per_pod=rules.reservation_slot_per_pod)
        self._pool_ports: dict[str, PortIndex] = {}
        self._pod_tallies: dict[PodRequirements, PodTallies] = {}
        self._open_nodes: list[NewNode] = []
        self._explained: set[object] = set()

        self._movers = movers
        self._pools = [template.pool for template in templates]
        self._placed: list[tuple[QueuedPod, ExistingNode]] = []
        self._new_nodes: list[NewNode] = []
        self._failures: dict[str, Failure] = {}
        self._refusals: list[tuple[QueuedPod, Refusals]] = []

    def run(self) -> Simulation:
        self._work_through(sorted(self._movers, key=attrgetter("order")))
        outcome = self._placed, self._new_nodes, self._failures, self._refusals
        return Simulation(self._movers, self._pools, *outcome, self._tallies.tied, self._existing.timer_mattered)

    def _work_through(self, movers: list[QueuedPod]) -> None:
        for mover in movers:
            if not mover.volumes.missing:
                self._tallies_of(mover.needs)
        self._tallies.next_new_node = 1 << len(self._index.fleet.hosts)
        queue = deque((mover, mover.needs) for mover in movers)
        length_when_queued: dict[str, int] = {}
        while queue:
            mover, needs = queue[0]
            key = mover.order[-1]
            if length_when_queued.get(key) == len(queue):
                break
            queue.popleft()
            refusals = self._attempt(mover, needs, first_time=key not in self._failures)
            if refusals is None:
                self._failures.pop(key, None)
                if (
                    self._scenario.gives_up
                    and len(self._new_nodes) > 1
                    and not self._new_nodes[1].template.has_min_values
                ):
                    return
                continue
            self._failures[key] = Failure(mover, refusals)
            if self._scenario.gives_up and mover.origin == "candidate" and self._is_hopeless(mover, needs, queue):
                return
            relaxed = None if self._rules.relaxes_at_once else self._index.needs.relaxed(needs)
            queue.append((mover, relaxed or needs))
            if relaxed:
                self._tallies_of(relaxed)
                length_when_queued.clear()
            else:
                length_when_queued[key] = len(queue)
        self._finish()

    def _is_hopeless(
        self, mover: QueuedPod, needs: PodRequirements, queue: Iterable[tuple[QueuedPod, PodRequirements]]
    ) -> bool:
        """Room only shrinks, so a refused pod gets in later only if another pod's arrival opens a domain to it."""
        if mover.volumes.missing or (not self._rules.relaxes_at_once and self._index.needs.relaxed(needs)):
            return False
        named = {
            expression.key for term in (needs.shape.node_selector, *needs.shape.required_terms) for expression in term
        }
        if named and any(not named.isdisjoint(other.needs.optional_keys) for other, _ in queue):
            return False
        opening = [group.constraint for group, _ in needs.own_groups if group.constraint.kind != "anti-affinity"]
        return not any(
            constraint.selects(other.pod.namespace, other.pod.labels)
            for other, its_needs in (queue if opening else ())
            if its_needs is not needs or other.origin != mover.origin
            for constraint in opening
        )

    def _tallies_of(self, needs: PodRequirements) -> PodTallies:
        tallies = self._pod_tallies.get(needs)
        if tallies is None:
            tallies = self._pod_tallies[needs] = [(self._tallies.of(group), itself) for group, itself in needs.groups]
        return tallies

    def _attempt(
        self, mover: QueuedPod, needs: PodRequirements, *, first_time: bool
    ) -> list[tuple[str, Refusal]] | None:
        if needs.uses_devices and self._rules.rejects_dra_pods:
            return [("", Refusal("device-claims"))]
        if first_time and mover.volumes.missing:
            # Quirk: its own topology rules apply only once it has been relaxed or requeued.
            tallies = [(self._tallies.of(group), itself) for group, itself in needs.groups[len(needs.own_groups) :]]
        else:
            tallies = self._tallies_of(needs)
        while True:
            if host := self._existing.place(mover, needs, tallies):
                self._placed.append((mover, host))
                return None
            outcome = self._place_on_new_node(mover, needs, tallies)
            if isinstance(outcome, NewNode):
                # Before the pod is counted, which changes what existing nodes would say.
                self._explain(mover, needs, tallies)
                taints = outcome.template.pool.taints
                self._tallies.record_on_new_node(
                    needs.namespace, needs.labels, needs.repelling, outcome.bit, outcome.requirements, taints
                )
                return None
            relaxed = None if outcome is None else self._index.needs.relaxed(needs)
            if relaxed is None:
                self._explain(mover, needs, tallies)
            if relaxed is None or not self._rules.relaxes_at_once:
                return outcome
            needs, tallies = relaxed, self._tallies_of(relaxed)

    def _explain(self, mover: QueuedPod, needs: PodRequirements, tallies: PodTallies) -> None:
        wanted = len(self._refusals) < self._scenario.explained and mover.origin in ("candidate", "draining")
        if wanted and mover.pod.shape not in self._explained:
            self._explained.add(mover.pod.shape)
            self._refusals.append((mover, self._existing.explain(mover, needs, tallies)))

    def _place_on_new_node(
        self, mover: QueuedPod, needs: PodRequirements, tallies: PodTallies
    ) -> NewNode | list[tuple[str, Refusal]] | None:
        """The node that takes the pod, or each pool's refusal; None if the pod passes as placed with no node."""
        not_shared = []
        self._open_nodes.sort(key=lambda node: len(node.movers))
        for node in self._open_nodes:
            refusal = self._add_to(node, mover, needs, tallies)
            if refusal is None:
                return node
            not_shared.append(refusal)
        if not self._templates:
            return None if self._rules.no_usable_pool_passes_silently else [("", Refusal("no-pool"))]
        by_pool: list[tuple[str, Refusal]] = []
        for template in self._templates:
            opened = self._open(template, mover, needs, tallies)
            if isinstance(opened, NewNode):
                opened.not_shared, opened.pools_passed = not_shared, by_pool
                return opened
            by_pool.append((template.pool.name, opened))
        return by_pool

    def _open(
        self, template: NodeClaimTemplate, mover: QueuedPod, needs: PodRequirements, tallies: PodTallies
    ) -> NewNode | Refusal:
        options = self._limits.affordable(template) if template.pool.limits else template.options
        if isinstance(options, Refusal):
            return options
        ports = PortIndex()
        if self._rules.pool_shares_host_ports:
            ports = self._pool_ports.setdefault(template.pool.name, ports)
        node = NewNode(template, self._tallies.next_new_node, options, ports, self._rules)
        if refusal := self._add_to(node, mover, needs, tallies):
            return self._limits.blame(template, options, refusal)
        self._tallies.next_new_node <<= 1
        self._open_nodes.append(node)
        self._new_nodes.append(node)
        self._limits.spend(template, node.options)
        return node

    def _add_to(self, node: NewNode, mover: QueuedPod, needs: PodRequirements, tallies: PodTallies) -> Refusal | None:
        refusal = node.add(mover, needs, tallies, self._tallies)
        index = node.template.index
        if refusal is None and index.reserved_places and self._rules.reserved_capacity:
            node.reservations = self._reservations.hold(node.reservations, index, node.options, node.places)
        return refusal

    def _finish(self) -> None:
        for node in list(self._new_nodes):
            if refusal := node.finish():
                self._new_nodes.remove(node)
                for mover in node.movers:
                    self._failures[mover.pod.key] = Failure(mover, [(node.template.pool.name, refusal)])
        for mover, host in self._placed:
            if mover.origin == "candidate" and not host.state.initialized:
                self._failures[mover.pod.key] = Failure(mover, [("", Refusal("uninitialized", host.state.name))])
