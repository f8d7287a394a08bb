"""What kube-scheduler knows of each node. It follows the NodeIndex, and recounts only the nodes that change."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import chain, zip_longest

from kubectl_consolidate.cluster.labels import HOSTNAME
from kubectl_consolidate.cluster.meta import Labels, Resources, Selector, Taint
from kubectl_consolidate.cluster.pods import Pod, PodShape
from kubectl_consolidate.cluster.state import NodeState
from kubectl_consolidate.scheduling.bits import Room
from kubectl_consolidate.scheduling.cluster_index import ClusterIndex
from kubectl_consolidate.scheduling.node_index import ExistingNode
from kubectl_consolidate.scheduling.pod_sets import PodKey, PodSet, SelectorIndex
from kubectl_consolidate.scheduling.resources import add, admitted_requests, cpu_and_memory, scored_requests
from kubectl_consolidate.value import Value


class Load(Value):
    """A node's CPU and memory: what it has, what is requested, and that again with defaults for missing requests."""

    cpu: int = 0
    memory: int = 0
    requested_cpu: int = 0
    requested_memory: int = 0
    scored_cpu: int = 0
    scored_memory: int = 0

    @property
    def percent_full(self) -> int:
        """The share of the fuller resource that is requested, rounded down."""
        if not (self.cpu and self.memory):
            return 0
        return min(max(self.requested_cpu * 100 // self.cpu, self.requested_memory * 100 // self.memory), 100)


class HeldTerm(Value):
    """An affinity or anti-affinity term of bound pods, and how many of them each node has."""

    topology_key: str
    weight: int | None  # what it adds to the score of the pods that it selects; None if it keeps them out
    holders: PodSet


class Ledger:
    """The load on each node, as kube-scheduler counts it."""

    def __init__(self, index: ClusterIndex) -> None:
        self._node_index = index.node_index
        self._topology = index.topology
        self.labels = index.node_index.node_labels
        self.present = 0  # the Nodes that exist
        self.by_taints: defaultdict[tuple[Taint, ...], int] = defaultdict(int)
        self.loads: list[Load] = []
        self.by_percent_full = [0] * 101
        # For each node, its score for resources by what a pod requests. It is emptied when the load changes.
        self.resource_scores: list[dict[int, int]] = []
        # Entry n holds the first n nodes in the order of the search, which takes the zones in turn.
        self.search_order = [0]
        self._counted: list[NodeState | None] = []
        self._requested: dict[int, dict[str, int]] = {}
        self._room: defaultdict[str, Room] = defaultdict(Room)
        self._shares_hostnames = False  # whether two Nodes have had one hostname label
        self._touches_seen = 0
        self._terms: dict[tuple[PodShape, str], list[HeldTerm]] = {}
        self._terms_on: defaultdict[int, list[tuple[HeldTerm, PodKey]]] = defaultdict(list)
        self._term_index: SelectorIndex[HeldTerm] = SelectorIndex()

    @property
    def open(self) -> int:
        """The nodes that are not on their way out."""
        return self.present & ~self._node_index.deleting

    def catch_up(self) -> None:
        nodes, by_name = self._node_index.nodes, self._node_index.by_name
        added = nodes[len(self._counted) :]
        self._enrol(added)
        touched = self._node_index.touched[self._touches_seen :]
        self._touches_seen += len(touched)
        for node in touched:
            counted = self._counted[node.position]
            if counted is None:
                continue
            if by_name.get(counted.name) is not node:
                self.present &= ~node.bit
                self._counted[node.position] = None
                self._release_terms(node.position)
            elif node.state.pods is not counted.pods:
                self.recount(node)
        for node in added:
            named = self.labels.by_value(HOSTNAME).get(self._topology.domain_of(node.position, HOSTNAME) or "", 0)
            self._shares_hostnames |= (named & self.present).bit_count() > 1

    def _enrol(self, nodes: Sequence[ExistingNode]) -> None:
        by_zone = defaultdict(list)
        for node in nodes:
            self.loads.append(Load())
            self.resource_scores.append({})
            self._counted.append(None)
            if node.state.node:
                self.present |= node.bit
                self.by_taints[node.state.node.taints] |= node.bit
                by_zone[node.state.zone].append(node.bit)
                self.recount(node)
        for bit in filter(None, chain.from_iterable(zip_longest(*by_zone.values()))):
            self.search_order.append(self.search_order[-1] | bit)

    def recount(self, node: ExistingNode) -> None:
        self._requested[node.position] = {}
        self._release_terms(node.position)
        self._count(node, [pod for pod in node.state.pods if not pod.terminal], Load())

    def note_bind(self, pod: Pod, node: ExistingNode) -> None:
        """Count one more pod on a node that was up to date before it."""
        self._count(node, (pod,), self.loads[node.position])

    def _count(self, node: ExistingNode, pods: Iterable[Pod], so_far: Load) -> None:
        state, position = node.state, node.position
        assert state.node
        self._counted[position] = state
        requested, allocatable = self._requested[position], state.node.allocatable
        scored_cpu, scored_memory = so_far.scored_cpu, so_far.scored_memory
        for pod in pods:
            add(requested, admitted_requests(pod.shape))
            cpu, memory = scored_requests(pod.shape)
            scored_cpu += cpu
            scored_memory += memory
            if pod.shape.affinity or pod.shape.anti_affinity:
                self._hold_terms(pod, position)
        for name, amount in allocatable.items():
            self._room[name].set(position, amount - requested.get(name, 0))
        self.by_percent_full[self.loads[position].percent_full] &= ~node.bit
        self.loads[position] = Load(*cpu_and_memory(allocatable), *cpu_and_memory(requested), scored_cpu, scored_memory)
        self.by_percent_full[self.loads[position].percent_full] |= node.bit
        self.resource_scores[position].clear()

    def _hold_terms(self, pod: Pod, position: int) -> None:
        key = pod.namespace, pod.name
        for term in self._terms_of(pod):
            term.holders.add(key, position)
            self._terms_on[position].append((term, key))

    def _release_terms(self, position: int) -> None:
        for term, key in self._terms_on.pop(position, ()):
            term.holders.remove(key, position)

    def _terms_of(self, pod: Pod) -> list[HeldTerm]:
        key = pod.shape, pod.namespace
        if key not in self._terms:
            # A required affinity counts for hardPodAffinityWeight, which is 1.
            weighted = [(term, term.weight or 1) for term in pod.shape.affinity]
            repelling = [(term, term.weight and -term.weight) for term in pod.shape.anti_affinity]
            self._terms[key] = []
            for term, weight in (*weighted, *repelling):
                held = HeldTerm(term.topology_key, weight, PodSet())
                self._terms[key].append(held)
                self._term_index.add(self._topology.namespaces_of(term, pod.namespace), term.selector, held)
        return self._terms[key]

    def terms_selecting(self, namespace: str, labels: Labels) -> list[HeldTerm]:
        return [term for term in self._term_index.selecting(namespace, labels) if term.holders.levels]

    def with_room_for(self, requests: Resources) -> int:
        nodes = self.open
        for name, amount in requests.items():
            nodes &= self._room[name].at_least(amount)
        return nodes

    @cached_property
    def images(self) -> dict[str, tuple[int, int]]:
        """Each image's size, and the nodes that listed it when the cluster was read."""
        images: dict[str, tuple[int, int]] = {}
        for node in self._node_index.nodes:
            if node.state.node:
                for name, size in node.state.node.images.items():
                    first_size, having = images.get(name, (size, 0))
                    images[name] = first_size, having | node.bit
        return images

    def pods_by_node(self, *selections: tuple[frozenset[str], Selector | None]) -> PodSet:
        """Return the bound pods that every one of the selections picks. Each is some namespaces and a selector."""
        directory = self._topology.directory
        picked = []
        for namespaces, selector in selections:
            if selector is None:
                return PodSet()
            picked.append(directory.selected(namespaces, selector))
        if len(picked) == 1:
            return picked[0]
        in_all = PodSet()
        for key in set.intersection(*(each.keys for each in picked)) & directory.position_of.keys():
            in_all.add(key, directory.position_of[key])
        return in_all

    def domain_totals(self, pods: PodSet, key: str, counted: int = -1) -> dict[int, int]:
        """Add up the pods of the `counted` nodes over the domains of a key. Return the nodes by their domain's sum.

        A node without the key is in none of the results.
        """
        labelled = self.labels.everything & ~self.labels.without(key)
        if key == HOSTNAME and not self._shares_hostnames:
            return _by_count(pods, labelled, counted)
        nodes_in = self.labels.by_value(key)
        by_total = {0: labelled}
        occupied = pods.levels[0] & labelled & counted if pods.levels else 0
        for domain, within in self._topology.domains_among(occupied, key):
            total = pods.count_on(within)
            by_total[0] ^= nodes_in[domain]
            by_total[total] = by_total.get(total, 0) | nodes_in[domain]
        return by_total


def _by_count(pods: PodSet, nodes: int, counted: int) -> dict[int, int]:
    """Group the nodes by how many of the pods each has. One that is not `counted` has none."""
    by_count = {}
    for count, level in enumerate(pods.levels):
        with_more = nodes & level & counted
        if nodes != with_more:
            by_count[count] = nodes ^ with_more
        nodes = with_more
    by_count[len(pods.levels)] = nodes
    return by_count
