"""Placing pods on existing nodes: what one simulation changes on top of the shared NodeIndex."""

from collections.abc import Iterator
from heapq import heappop, heappush
from math import fsum

from kubectl_consolidate.cluster.meta import Resources
from kubectl_consolidate.cluster.requirements import Requirement, intersect, overlaps
from kubectl_consolidate.cluster.rules import Rules
from kubectl_consolidate.scheduling.bits import PortIndex, first, mask_of, members, only_in
from kubectl_consolidate.scheduling.domain_counts import DomainCounts, TopologyCounts
from kubectl_consolidate.scheduling.node_index import ExistingNode, NodeIndex
from kubectl_consolidate.scheduling.pod_requirements import PodRequirements, QueuedPod
from kubectl_consolidate.scheduling.preferences import untolerated
from kubectl_consolidate.scheduling.refusals import Closest, LabelRefusal, Refusal, Refusals, topology_refusal
from kubectl_consolidate.scheduling.resources import shortfall
from kubectl_consolidate.scheduling.volumes import Attachments, driver_over_limit, with_attachments

# A pod's groups in this simulation, each with whether it counts the pod itself.
PodTopology = list[tuple[DomainCounts, bool]]


class ExistingNodes:
    """The existing nodes, with the pods that one simulation has placed on them."""

    def __init__(
        self, node_index: NodeIndex, rules: Rules, destinations: int, in_timer: int, topology_counts: TopologyCounts
    ) -> None:
        self._node_index = node_index
        self._rules = rules
        self._destinations = destinations
        self._in_timer = in_timer
        self._topology_counts = topology_counts
        self._remaining: dict[int, dict[str, int]] = {}
        self._attachments: dict[int, Attachments] = {}
        self._ports = PortIndex()
        # Nodes that this run has filled too far for some pod, and for each resource a heap of them, roomiest first.
        self._filled = 0
        self._filled_by: dict[str, list[tuple[int, int]]] = {}
        # Quirk of ExistingNode.Add: a pod's NotIn on a label that the node lacks defines it for the pods after.
        self._learned: dict[str, dict[int, Requirement]] = {}
        self.timer_mattered = False

    def place(self, queued: QueuedPod, pod_data: PodRequirements, pod_topology: PodTopology) -> ExistingNode | None:
        """Put the pod on the first node that takes it."""
        if queued.volumes.volume_missing:
            return None
        nodes = self._destinations & self._suitable(pod_data)
        if self._filled:
            nodes ^= nodes & self._too_full_for(pod_data.requests)
        if pod_data.shape.host_ports:
            nodes &= ~self._port_taken(pod_data)
        for group_counts, selects_self in pod_topology:
            if not nodes:
                return None
            nodes &= self._topology_counts.nodes_open_to(group_counts, selects_self, pod_data.required)
        if self._in_timer and not queued.ignores_timers and (closed := nodes & self._in_timer):
            self.timer_mattered = True
            nodes ^= closed
        while nodes:
            node = self._node_index.nodes[first(nodes & self._node_index.initialized or nodes)]
            if self._admit(node, queued, pod_data):
                return node
            nodes ^= node.bit
        return None

    def _too_full_for(self, requests: Resources) -> int:
        """Return the nodes known to be too full. A node is tried again only for a pod that asks for less."""
        for name, heap in self._filled_by.items():
            wanted = requests.get(name, 0)
            while heap and -heap[0][0] >= wanted:
                self._filled ^= 1 << heappop(heap)[1]
        return self._filled

    def _suitable(self, pod_data: PodRequirements) -> int:
        """Return the nodes that meet the pod's requirements and had room for it before this simulation."""
        node_index = self._node_index
        learned = self._learned and not self._learned.keys().isdisjoint(pod_data.requirements)
        if not learned and pod_data in node_index.suitable_for:
            return node_index.suitable_for[pod_data]
        nodes = (
            node_index.tolerating(pod_data.shape.tolerations)
            & node_index.with_room_for(pod_data.requests)
            & self._reach(pod_data)
        )
        for key, wanted in pod_data.requirements.items():
            nodes &= self._meeting(key, wanted)
        if not learned:
            node_index.suitable_for[pod_data] = nodes
        return nodes

    def _reach(self, pod_data: PodRequirements) -> int:
        """Return the nodes from which the pod's volumes can be used."""
        nodes = 0 if pod_data.volume_options else -1
        for option in pod_data.volume_options:
            nodes |= self._node_index.labels.meeting_all(option)
        return nodes

    def _meeting(self, key: str, wanted: Requirement) -> int:
        nodes = self._node_index.labels.meeting(key, wanted)
        for position, known in self._learned.get(key, {}).items():
            nodes = nodes | 1 << position if overlaps(known, wanted) else nodes & ~(1 << position)
        return nodes

    def _port_taken(self, pod_data: PodRequirements) -> int:
        return self._node_index.ports.clashing(pod_data.shape.host_ports) | self._ports.clashing(
            pod_data.shape.host_ports
        )

    def _attached_with(self, node: ExistingNode, queued: QueuedPod) -> Attachments:
        return with_attachments(self._attachments.get(node.position, node.attachments), queued.volumes.attachments)

    def _admit(self, node: ExistingNode, queued: QueuedPod, pod_data: PodRequirements) -> bool:
        requests = pod_data.requests
        remaining = self._remaining.get(node.position)
        if remaining is not None:
            for name, amount in requests.items():
                if remaining[name] < amount:
                    self._filled |= node.bit
                    heappush(self._filled_by.setdefault(name, []), (-remaining[name], node.position))
                    return False
        if queued.volumes.attachments and node.attach_limits:
            attachments = self._attached_with(node, queued)
            if driver_over_limit(attachments, node.attach_limits):
                return False
            self._attachments[node.position] = attachments
        if remaining is None:
            remaining = self._remaining[node.position] = dict(node.remaining)
        for name, amount in requests.items():
            remaining[name] -= amount
        if pod_data.shape.host_ports:
            self._ports.take(pod_data.shape.host_ports, node.bit)
        if pod_data.optional_keys or self._learned:
            self._learn(node, pod_data)
        self._topology_counts.record_on_existing_node(pod_data, node)
        return True

    def _learn(self, node: ExistingNode, pod_data: PodRequirements) -> None:
        for key, wanted in pod_data.requirements.items():
            if self._node_index.labels.without(key) & node.bit:
                learned = self._learned.setdefault(key, {})
                learned[node.position] = intersect(learned.get(node.position, wanted), wanted)

    def explain(self, queued: QueuedPod, pod_data: PodRequirements, pod_topology: PodTopology) -> Refusals:
        """Say why no node takes the pod. Each node counts under its first cause, and lasting causes come first."""
        counts = []
        nodes = self._destinations
        for refusal, refused in self._lasting_refusals(queued, pod_data, pod_topology):
            if nodes & refused:
                counts.append((refusal, (nodes & refused).bit_count()))
                nodes &= ~refused
        short = {name: nodes & self._short_of(name, amount) for name, amount in pod_data.requests.items()}
        closest = self._closest(pod_data.requests, short)
        for refusal, refused in self._passing_refusals(queued, short):
            if nodes & refused:
                counts.append((refusal, (nodes & refused).bit_count()))
                nodes &= ~refused
        return Refusals(sorted(counts, key=lambda entry: -entry[1]), closest)

    def _lasting_refusals(
        self, queued: QueuedPod, pod_data: PodRequirements, pod_topology: PodTopology
    ) -> Iterator[tuple[Refusal, int]]:
        if queued.volumes.volume_missing:
            yield Refusal("missing-volume", queued.volumes.missing), -1
        by_taint: dict[str, int] = {}
        for taints, nodes in self._node_index.by_taints.items():
            if taint := untolerated(taints, pod_data.shape.tolerations, self._rules.numeric_tolerations):
                by_taint[str(taint)] = by_taint.get(str(taint), 0) | nodes
        for subject, nodes in by_taint.items():
            yield Refusal("taint", subject), nodes
        for key, wanted in pod_data.required.items():
            yield LabelRefusal("label", key, wanted=str(wanted)), ~self._meeting(key, wanted)
        if pod_data.volume_options:
            for key, wanted in pod_data.volume_options[0].items():
                yield LabelRefusal("volume", key, wanted=str(wanted)), ~self._reach(pod_data)
        if pod_data.shape.host_ports:
            port = pod_data.shape.host_ports[0]
            yield Refusal("host-port", str(port.port)), self._port_taken(pod_data)
        for group_counts, selects_self in sorted(
            pod_topology, key=lambda entry: not entry[0].group.constraint.required
        ):
            yield (
                topology_refusal(group_counts.group),
                ~self._topology_counts.nodes_open_to(group_counts, selects_self, pod_data.required),
            )
        for key, wanted in pod_data.requirements.items():
            yield LabelRefusal("label", key, wanted=str(wanted), preferred=True), ~self._meeting(key, wanted)

    def _passing_refusals(self, queued: QueuedPod, short: dict[str, int]) -> Iterator[tuple[Refusal, int]]:
        for name, nodes in short.items():
            yield Refusal("resource", name), nodes
        yield Refusal("overcommitted"), self._node_index.overdrawn
        yield Refusal("attach-limit"), self._node_index.over_attach_limit
        if not queued.ignores_timers:
            yield Refusal("timer"), self._in_timer
        # A node that passed every other check can only lack room for the pod's volumes.
        yield Refusal("attach-limit"), -1

    def _short_of(self, name: str, amount: int) -> int:
        filled = (position for position, remaining in self._remaining.items() if remaining.get(name, 0) < amount)
        return self._node_index.room(name).below(amount) | mask_of(filled)

    def _closest(self, requests: Resources, short: dict[str, int]) -> Closest | None:
        touched = mask_of(self._remaining)
        positions: set[int] = set()
        for name, nodes in short.items():
            positions.update(members(nodes & touched))
            if untouched := (only_in(short, name) or nodes) & ~touched:
                positions.add(self._node_index.room(name).highest(untouched)[0])
        gaps = [
            Closest(node.state.name, shortfall(requests, self._remaining.get(node.position, node.remaining)))
            for node in map(self._node_index.nodes.__getitem__, sorted(positions))
        ]
        return min(gaps, key=lambda gap: fsum(by / requests[name] for name, by in gap.short_by.items()), default=None)
