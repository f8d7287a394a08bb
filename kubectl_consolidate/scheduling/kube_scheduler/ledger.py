"""What kube-scheduler knows of each node. It follows the NodeIndex, and recounts only the nodes that change."""

from bisect import bisect_right, insort
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import chain, zip_longest
from typing import NamedTuple

from kubectl_consolidate.cluster.meta import Labels, Resources, Taint
from kubectl_consolidate.cluster.pods import Pod, PodShape
from kubectl_consolidate.cluster.selectors import Selector
from kubectl_consolidate.cluster.state import NodeState
from kubectl_consolidate.scheduling.bits import mask_of
from kubectl_consolidate.scheduling.cluster_index import ClusterIndex
from kubectl_consolidate.scheduling.node_index import ExistingNode
from kubectl_consolidate.scheduling.pod_sets import SelectorIndex
from kubectl_consolidate.scheduling.resources import add, admitted_requests, scored_requests


class Load(NamedTuple):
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


class HeldTerm(NamedTuple):
    """An affinity or anti-affinity term of bound pods, and how many of them each node has."""

    topology_key: str
    weight: int | None  # what it adds to the score of the pods that it selects; None if it keeps them out
    holders: Counter[int]


class _Room:
    """The nodes with enough of one resource left, for each amount that has been asked about."""

    def __init__(self) -> None:
        self._free: dict[int, int] = {}
        self._amounts: list[int] = []
        self._nodes: dict[int, int] = {}

    def set(self, position: int, free: int) -> None:
        low, high = sorted((self._free.get(position, 0), free))
        self._free[position] = free
        bit = 1 << position
        for amount in self._amounts[bisect_right(self._amounts, low) : bisect_right(self._amounts, high)]:
            self._nodes[amount] ^= bit

    def at_least(self, amount: int) -> int:
        if amount not in self._nodes:
            insort(self._amounts, amount)
            self._nodes[amount] = mask_of(position for position, free in self._free.items() if free >= amount)
        return self._nodes[amount]


class Ledger:
    def __init__(self, index: ClusterIndex) -> None:
        self._node_index = index.node_index
        self._topology = index.topology
        self.labels = index.node_index.node_labels
        self.present = 0  # the Nodes that exist
        self.by_taints: defaultdict[tuple[Taint, ...], int] = defaultdict(int)
        self.loads: list[Load] = []
        self.by_percent_full = [0] * 101
        # Entry n holds the first n nodes in the order of the search, which takes the zones in turn.
        self.search_order = [0]
        self._counted: list[NodeState | None] = []
        self._room: defaultdict[str, _Room] = defaultdict(_Room)
        self._touches_seen = 0
        self._terms: dict[tuple[PodShape, str], list[HeldTerm]] = {}
        self._terms_on: dict[int, list[HeldTerm]] = {}
        self._term_index: SelectorIndex[HeldTerm] = SelectorIndex()

    @property
    def open(self) -> int:
        """The nodes that are not on their way out."""
        return self.present & ~self._node_index.deleting

    def catch_up(self) -> None:
        nodes, by_name = self._node_index.nodes, self._node_index.by_name
        self._enrol(nodes[len(self._counted) :])
        touched = self._node_index.touched[self._touches_seen :]
        self._touches_seen += len(touched)
        for node in touched:
            counted = self._counted[node.position]
            if counted is None:
                continue
            if by_name.get(counted.name) is not node:
                self.present &= ~node.bit
                self._counted[node.position] = None
                self._hold_terms(node.position, ())
            elif node.state.pods is not counted.pods:
                self.recount(node)

    def _enrol(self, nodes: Sequence[ExistingNode]) -> None:
        by_zone = defaultdict(list)
        for node in nodes:
            self.loads.append(Load())
            self._counted.append(None)
            if node.state.node:
                self.present |= node.bit
                self.by_taints[node.state.node.taints] |= node.bit
                by_zone[node.state.zone].append(node.bit)
                self.recount(node)
        for bit in filter(None, chain.from_iterable(zip_longest(*by_zone.values()))):
            self.search_order.append(self.search_order[-1] | bit)

    def recount(self, node: ExistingNode) -> None:
        state, position = node.state, node.position
        assert state.node
        self._counted[position] = state
        pods = [pod for pod in state.pods if not pod.terminal]
        requested: dict[str, int] = {}
        scored_cpu = scored_memory = 0
        for pod in pods:
            add(requested, admitted_requests(pod.shape))
            cpu, memory = scored_requests(pod.shape)
            scored_cpu += cpu
            scored_memory += memory
        allocatable = state.node.allocatable
        for name, amount in allocatable.items():
            self._room[name].set(position, amount - requested.get(name, 0))
        self.by_percent_full[self.loads[position].percent_full] &= ~node.bit
        self.loads[position] = Load(
            allocatable.get("cpu", 0),
            allocatable.get("memory", 0),
            requested.get("cpu", 0),
            requested.get("memory", 0),
            scored_cpu,
            scored_memory,
        )
        self.by_percent_full[self.loads[position].percent_full] |= node.bit
        self._hold_terms(position, pods)

    def _hold_terms(self, position: int, pods: Iterable[Pod]) -> None:
        for term in self._terms_on.pop(position, ()):
            term.holders.pop(position, None)
        held = [term for pod in pods if pod.shape.affinity or pod.shape.anti_affinity for term in self._terms_of(pod)]
        for term in held:
            term.holders[position] += 1
        self._terms_on[position] = held

    def _terms_of(self, pod: Pod) -> list[HeldTerm]:
        key = pod.shape, pod.namespace
        if key not in self._terms:
            # A required affinity counts for hardPodAffinityWeight, which is 1.
            weighted = [(term, term.weight or 1) for term in pod.shape.affinity]
            repelling = [(term, term.weight and -term.weight) for term in pod.shape.anti_affinity]
            self._terms[key] = []
            for term, weight in (*weighted, *repelling):
                held = HeldTerm(term.topology_key, weight, Counter())
                self._terms[key].append(held)
                self._term_index.add(self._topology.namespaces_of(term, pod.namespace), term.selector, held)
        return self._terms[key]

    def terms_selecting(self, namespace: str, labels: Labels) -> list[HeldTerm]:
        return [term for term in self._term_index.selecting(namespace, labels) if term.holders]

    def with_room_for(self, requests: Resources) -> int:
        nodes = self.open
        for name, amount in requests.items():
            nodes &= self._room[name].at_least(amount)
        return nodes

    def image(self, name: str) -> tuple[int, int]:
        """Return the image's size, and the nodes that listed it when the cluster was read."""
        size, having = self._images.get(name, (0, 0))
        return size, having & self.present

    @cached_property
    def _images(self) -> dict[str, tuple[int, int]]:
        images: dict[str, tuple[int, int]] = {}
        for node in self._node_index.nodes:
            if node.state.node:
                for name, size in node.state.node.images.items():
                    first_size, having = images.get(name, (size, 0))
                    images[name] = first_size, having | node.bit
        return images

    def pods_by_node(self, *selections: tuple[frozenset[str], Selector | None]) -> dict[int, int]:
        """Count the bound pods that every one of the selections picks. Each is some namespaces and a selector."""
        directory = self._topology.directory
        picked = []
        for namespaces, selector in selections:
            if selector is None:
                return {}
            picked.append(directory.selected(namespaces, selector).keys)
        keys = set(picked[0]).intersection(*picked[1:]) if len(picked) > 1 else picked[0]
        counts = Counter(map(directory.position_of.get, keys))
        return {position: count for position, count in counts.items() if position is not None}

    def domain_totals(self, amounts: Mapping[int, int], key: str, counted: int = -1) -> dict[int, int]:
        """Add up an amount for each `counted` node over the domains of a key. Return the nodes by their domain's sum.

        A node without the key is in none of the results.
        """
        totals: dict[str, int] = {}
        for position, amount in amounts.items():
            if counted >> position & 1 and (domain := self._topology.domain_of(position, key)) is not None:
                totals[domain] = totals.get(domain, 0) + amount
        nodes_in = self.labels.by_value(key)
        by_total = {0: self.labels.everything & ~self.labels.without(key)}
        for domain, total in totals.items():
            by_total[0] ^= nodes_in[domain]
            by_total[total] = by_total.get(total, 0) | nodes_in[domain]
        return by_total
