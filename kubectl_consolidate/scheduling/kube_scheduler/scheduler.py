"""kube-scheduler's cycle: filter the nodes, sample them on a large cluster, score them, and draw among the best."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from random import Random

from kubectl_consolidate.cluster.labels import HOSTNAME, ZONE
from kubectl_consolidate.cluster.pods import Pod, PodShape, Spread
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.scheduling.bits import members
from kubectl_consolidate.scheduling.cluster_index import ClusterIndex
from kubectl_consolidate.scheduling.kube_scheduler import filters, scores
from kubectl_consolidate.scheduling.kube_scheduler.ledger import Ledger
from kubectl_consolidate.scheduling.node_index import ExistingNode
from kubectl_consolidate.scheduling.pod_sets import DefaultSelectors
from kubectl_consolidate.scheduling.resources import admitted_requests, cpu_and_memory, scored_requests
from kubectl_consolidate.scheduling.volumes import driver_over_limit, volumes_of, with_attachments


def sample_size(nodes: int) -> int:
    """Return how many feasible nodes kube-scheduler finds before it stops looking."""
    return max(100, nodes * max(5, 50 - nodes // 125) // 100)


class KubeScheduler:
    """Binds pods in a ClusterIndex. Keep one for the life of the index, whose other changes it notices by itself."""

    def __init__(self, index: ClusterIndex, snapshot: Snapshot, random: Random) -> None:
        self._index = index
        self._snapshot = snapshot
        self._random = random
        self._packs = snapshot.scheduler == "most-allocated"
        self._fit = scores.most_allocated if self._packs else scores.least_allocated
        self._ledger = Ledger(index)
        self._ledger.catch_up()
        self._search_from = random.randrange(len(index.node_index.nodes) or 1)
        self._default_selectors = DefaultSelectors(snapshot.services)
        self._sizes: dict[object, int] = {}  # a number for each distinct request for CPU and memory

    def schedule(self, pods: Iterable[Pod]) -> list[tuple[Pod, ExistingNode | None]]:
        """Bind the pods by priority, and then in the order given. A pod that fits nowhere comes back with None."""
        self._ledger.catch_up()
        queue = sorted(pods, key=lambda pod: -pod.priority)
        bound: list[tuple[Pod, ExistingNode | None]] = []
        while True:
            tried = [(pod, self._bind(pod)) for pod in queue]
            bound += (each for each in tried if each[1])
            queue = [pod for pod, node in tried if node is None]
            # Room only shrinks, but another pod's arrival can satisfy an affinity or even out a spread.
            if len(queue) == len(tried) or not any(pod.shape.affinity or pod.shape.spreads for pod in queue):
                return bound + [(pod, None) for pod in queue]

    def bind_to(self, pod: Pod, node: ExistingNode) -> bool:
        """Bind a pod that may run on this node only, and return whether it fits."""
        self._ledger.recount(node)
        fits = bool(self._feasible(pod) & node.bit)
        if fits:
            self._index.bind([pod], node)
        return fits

    def nodes_selected_by(self, shape: PodShape) -> list[ExistingNode]:
        """Return the nodes whose labels and taints suit the pod, with room for it or not."""
        ledger = self._ledger
        ledger.catch_up()
        nodes = ledger.open & filters.node_affinity(ledger, shape) & filters.taint_toleration(ledger, shape)
        return [self._index.node_index.nodes[position] for position in members(nodes)]

    def _bind(self, pod: Pod) -> ExistingNode | None:
        feasible = self._feasible(pod)
        if not feasible:
            return None
        node_index = self._index.node_index
        node = node_index.by_name.get(pod.nominated_node)
        if node is None or not node.bit & feasible:
            best = self._best(pod, self._sample(feasible))
            node = node_index.nodes[self._random.choice(best) if len(best) > 1 else best[0]]
        self._index.bind([pod], node)
        self._ledger.note_bind(pod, node)
        return node

    def _feasible(self, pod: Pod) -> int:
        ledger, shape, topology, node_index = self._ledger, pod.shape, self._index.topology, self._index.node_index
        nodes = ledger.with_room_for(admitted_requests(shape))
        nodes &= filters.taint_toleration(ledger, shape) & filters.node_affinity(ledger, shape)
        nodes &= ~node_index.ports.clashing(shape.host_ports) & filters.volume_binding(node_index, self._snapshot, pod)
        if not nodes:
            return 0
        if shape.spreads:
            nodes &= filters.topology_spread(ledger, [spread for spread in shape.spreads if spread.required], pod)
        nodes &= filters.pod_anti_affinity(ledger, topology, pod) & filters.pod_affinity(ledger, topology, pod)
        return self._within_attach_limits(pod, nodes)

    def _within_attach_limits(self, pod: Pod, nodes: int) -> int:
        incoming = volumes_of(pod, self._snapshot, self._index.rules).attachments
        if not incoming:
            return nodes
        node_index = self._index.node_index
        for position in members(nodes & ~node_index.with_slots_for(sum(map(len, incoming.values())))):
            node = node_index.nodes[position]
            if driver_over_limit(with_attachments(node.attachments, incoming), node.attach_limits):
                nodes ^= node.bit
        return nodes

    def _sample(self, feasible: int) -> int:
        """Keep the first feasible nodes from where the last search stopped."""
        wanted = sample_size(self._ledger.present.bit_count())
        if feasible.bit_count() <= wanted:
            return feasible
        order = self._ledger.search_order
        passed = order[self._search_from % len(order)]
        found, ahead = 0, feasible & ~passed
        if ahead.bit_count() < wanted:
            found, ahead = ahead, feasible & passed
        missing = wanted - found.bit_count()
        self._search_from = bisect_left(order, missing, key=lambda nodes: (nodes & ahead).bit_count())
        return found | ahead & order[self._search_from]

    def _set_scores(self, pod: Pod, feasible: int) -> list[tuple[str, int, scores.Scores]]:
        """Return the plugins that score whole sets of nodes, each with its weight."""
        ledger = self._ledger
        return [
            ("TaintToleration", 3, scores.taint_toleration(ledger, pod.shape, feasible)),
            ("NodeAffinity", 2, scores.node_affinity(ledger, pod.shape, feasible)),
            ("PodTopologySpread", 2, scores.topology_spread(ledger, self._soft_spreads(pod), pod, feasible)),
            ("InterPodAffinity", 2, scores.inter_pod_affinity(ledger, self._index.topology, pod, feasible)),
            ("ImageLocality", 1, scores.image_locality(ledger, pod.shape, feasible)),
        ]

    def _best(self, pod: Pod, feasible: int) -> list[int]:
        """Return the nodes with the highest total."""
        if feasible.bit_count() == 1:
            return members(feasible)
        so_far: scores.Scores = {0: feasible}
        for _, weight, by_score in self._set_scores(pod, feasible):
            # A score that every node has changes nothing.
            if len(by_score) > 1:
                so_far = scores.plus(so_far, by_score, weight)
        scored, requested = scored_requests(pod.shape), cpu_and_memory(admitted_requests(pod.shape))
        size = self._sizes.setdefault((scored, requested), len(self._sizes))
        loads, known = self._ledger.loads, self._ledger.resource_scores
        best: list[int] = []
        highest = -1.0
        for score, nodes in sorted(so_far.items(), reverse=True):
            for percent_full, as_full in enumerate(self._ledger.by_percent_full):
                # The two scores for resources add up to 200 at most. With LeastAllocated, that falls by one for each
                # percent of the fuller resource that is requested, so most nodes need no scoring.
                if score + 200 - (0 if self._packs else percent_full) < highest:
                    break
                if not (both := nodes & as_full):
                    continue
                for position in members(both):
                    for_resources = known[position].get(size)
                    if for_resources is None:
                        load = loads[position]
                        for_resources = self._fit(load, *scored) + scores.balanced_allocation(load, *requested)
                        known[position][size] = for_resources
                    total = score + for_resources
                    if total > highest:
                        highest, best = total, [position]
                    elif total == highest:
                        best.append(position)
                if not (nodes := nodes ^ both):
                    break
        return best

    def _soft_spreads(self, pod: Pod) -> Sequence[Spread]:
        if pod.shape.spreads:
            return [spread for spread in pod.shape.spreads if not spread.required]
        selector = self._default_selectors.of(pod)
        if selector is None:
            return []
        return [Spread(HOSTNAME, selector, 3, required=False), Spread(ZONE, selector, 5, required=False)]
