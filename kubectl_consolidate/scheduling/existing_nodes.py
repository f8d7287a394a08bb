"""Placing pods on existing nodes: a simulation's overlay on the fleet."""

from collections.abc import Iterator
from heapq import heappop, heappush

from kubectl_consolidate.cluster.meta import Resources
from kubectl_consolidate.cluster.requirements import Requirement, intersect, overlaps
from kubectl_consolidate.cluster.rules import Rules
from kubectl_consolidate.scheduling.bits import first, mask_of, members, only_in
from kubectl_consolidate.scheduling.domain_counts import DomainCounts, Tallies
from kubectl_consolidate.scheduling.node_index import ExistingNode, NodeIndex
from kubectl_consolidate.scheduling.pod_requirements import PodRequirements, QueuedPod
from kubectl_consolidate.scheduling.ports import PortIndex
from kubectl_consolidate.scheduling.refusals import Closest, Refusal, Refusals, topology_refusal
from kubectl_consolidate.scheduling.resources import shortfall
from kubectl_consolidate.scheduling.taints import untolerated
from kubectl_consolidate.scheduling.volumes import Attachments, driver_over_limit, with_attachments

# A pod's groups in this simulation, each with whether it counts the pod itself.
PodTallies = list[tuple[DomainCounts, bool]]


class ExistingNodes:
    def __init__(self, fleet: NodeIndex, rules: Rules, destinations: int, in_timer: int, tallies: Tallies) -> None:
        self._fleet = fleet
        self._rules = rules
        self._destinations = destinations
        self._in_timer = in_timer
        self._tallies = tallies
        self._remaining: dict[int, dict[str, int]] = {}
        self._attachments: dict[int, Attachments] = {}
        self._ports = PortIndex()
        # Nodes that this run has filled too far for some pod, and for each resource a heap of them, roomiest first.
        self._filled = 0
        self._filled_by: dict[str, list[tuple[int, int]]] = {}
        # Quirk: a pod's NotIn on a label that the node lacks defines that label for the pods after it.
        self._learned: dict[str, dict[int, Requirement]] = {}
        self.timer_mattered = False

    def place(self, mover: QueuedPod, needs: PodRequirements, tallies: PodTallies) -> ExistingNode | None:
        """Put the pod on the first node that takes it."""
        if mover.volumes.volume_missing:
            return None
        hosts = self._destinations & self._suitable(needs)
        if self._filled:
            hosts ^= hosts & self._too_full_for(needs.requests)
        if needs.shape.host_ports:
            hosts &= ~self._port_taken(needs)
        for tally, selects_self in tallies:
            if not hosts:
                return None
            hosts &= self._tallies.hosts_open_to(tally, selects_self, needs.required)
        if not mover.ignores_timers and (closed := hosts & self._in_timer):
            self.timer_mattered = True
            hosts ^= closed
        while hosts:
            host = self._fleet.hosts[first(hosts & self._fleet.initialized or hosts)]
            if self._admit(host, mover, needs):
                return host
            hosts ^= host.bit
        return None

    def _too_full_for(self, requests: Resources) -> int:
        """Saves trying the same full nodes for pod after pod. One opens again to a pod that asks for less."""
        for name, heap in self._filled_by.items():
            while heap and -heap[0][0] >= requests.get(name, 0):
                self._filled ^= 1 << heappop(heap)[1]
        return self._filled

    def _suitable(self, needs: PodRequirements) -> int:
        fleet = self._fleet
        learned = self._learned and not self._learned.keys().isdisjoint(needs.requirements)
        if needs.suitable_at == fleet.changes and not learned:
            return needs.suitable
        hosts = fleet.tolerating(needs.shape.tolerations) & fleet.with_room_for(needs.requests) & self._reach(needs)
        for key, wanted in needs.requirements.items():
            hosts &= self._meeting(key, wanted)
        if not learned:
            needs.suitable, needs.suitable_at = hosts, fleet.changes
        return hosts

    def _reach(self, needs: PodRequirements) -> int:
        """The hosts from which the pod's volumes can be used."""
        hosts = 0 if needs.volume_options else -1
        for option in needs.volume_options:
            hosts |= self._fleet.labels.meeting_all(option)
        return hosts

    def _meeting(self, key: str, wanted: Requirement) -> int:
        hosts = self._fleet.labels.meeting(key, wanted)
        for position, known in self._learned.get(key, {}).items():
            hosts = hosts | 1 << position if overlaps(known, wanted) else hosts & ~(1 << position)
        return hosts

    def _port_taken(self, needs: PodRequirements) -> int:
        return self._fleet.ports.clashing(needs.shape.host_ports) | self._ports.clashing(needs.shape.host_ports)

    def _attached_with(self, host: ExistingNode, mover: QueuedPod) -> Attachments:
        return with_attachments(self._attachments.get(host.position, host.attachments), mover.volumes.attachments)

    def _admit(self, host: ExistingNode, mover: QueuedPod, needs: PodRequirements) -> bool:
        requests = needs.requests
        remaining = self._remaining.get(host.position)
        if remaining is not None:
            for name, amount in requests.items():
                if remaining[name] < amount:
                    self._filled |= host.bit
                    heappush(self._filled_by.setdefault(name, []), (-remaining[name], host.position))
                    return False
        if mover.volumes.attachments and host.attach_limits:
            attachments = self._attached_with(host, mover)
            if driver_over_limit(attachments, host.attach_limits):
                return False
            self._attachments[host.position] = attachments
        if remaining is None:
            remaining = self._remaining[host.position] = dict(host.remaining)
        for name, amount in requests.items():
            remaining[name] -= amount
        if needs.shape.host_ports:
            self._ports.take(needs.shape.host_ports, host.bit)
        if needs.optional_keys or self._learned:
            self._learn(host, needs)
        self._tallies.record_on_host(needs.namespace, needs.labels, needs.repelling, host)
        return True

    def _learn(self, host: ExistingNode, needs: PodRequirements) -> None:
        for key, wanted in needs.requirements.items():
            if self._fleet.labels.without(key) & host.bit:
                learned = self._learned.setdefault(key, {})
                learned[host.position] = intersect(learned.get(host.position, wanted), wanted)

    def explain(self, mover: QueuedPod, needs: PodRequirements, tallies: PodTallies) -> Refusals:
        """Why no node takes the pod. Lasting causes come first, so a later one means "but for this, it fits"."""
        counts = []
        hosts = self._destinations
        for refusal, refused in self._lasting_refusals(mover, needs, tallies):
            if hosts & refused:
                counts.append((refusal, (hosts & refused).bit_count()))
                hosts &= ~refused
        short = {name: hosts & self._short_of(name, amount) for name, amount in needs.requests.items()}
        closest = self._closest(needs.requests, short)
        for refusal, refused in self._passing_refusals(mover, short):
            if hosts & refused:
                counts.append((refusal, (hosts & refused).bit_count()))
                hosts &= ~refused
        return Refusals(sorted(counts, key=lambda entry: -entry[1]), closest)

    def _lasting_refusals(
        self, mover: QueuedPod, needs: PodRequirements, tallies: PodTallies
    ) -> Iterator[tuple[Refusal, int]]:
        if mover.volumes.volume_missing:
            yield Refusal("missing-volume", mover.volumes.missing), -1
        by_taint: dict[str, int] = {}
        for taints, hosts in self._fleet.by_taints.items():
            if taint := untolerated(taints, needs.shape.tolerations, self._rules.numeric_tolerations):
                by_taint[str(taint)] = by_taint.get(str(taint), 0) | hosts
        for subject, hosts in by_taint.items():
            yield Refusal("taint", subject), hosts
        for key, wanted in needs.required.items():
            yield Refusal("label", key, {"wanted": str(wanted)}), ~self._meeting(key, wanted)
        for key, wanted in needs.volume_options[0].items() if needs.volume_options else ():
            yield Refusal("volume", key, {"wanted": str(wanted)}), ~self._reach(needs)
        for port in needs.shape.host_ports[:1]:
            yield Refusal("host-port", str(port.port)), self._port_taken(needs)
        for tally, selects_self in sorted(tallies, key=lambda entry: not entry[0].group.constraint.required):
            yield topology_refusal(tally.group), ~self._tallies.hosts_open_to(tally, selects_self, needs.required)
        for key, wanted in needs.requirements.items():
            yield Refusal("label", key, {"wanted": str(wanted), "preferred": True}), ~self._meeting(key, wanted)

    def _passing_refusals(self, mover: QueuedPod, short: dict[str, int]) -> Iterator[tuple[Refusal, int]]:
        for name, hosts in short.items():
            yield Refusal("resource", name), hosts
        yield Refusal("overcommitted"), self._fleet.overdrawn
        yield Refusal("attach-limit"), self._fleet.over_attach_limit
        if not mover.ignores_timers:
            yield Refusal("timer"), self._in_timer
        # Every other check is behind us.
        yield Refusal("attach-limit"), -1

    def _short_of(self, name: str, amount: int) -> int:
        filled = (position for position, remaining in self._remaining.items() if remaining.get(name, 0) < amount)
        return self._fleet.room(name).below(amount) | mask_of(filled)

    def _closest(self, requests: Resources, short: dict[str, int]) -> Closest | None:
        touched = mask_of(self._remaining)
        positions: set[int] = set()
        for name, hosts in short.items():
            positions.update(members(hosts & touched))
            if untouched := (only_in(short, name) or hosts) & ~touched:
                positions.add(self._fleet.room(name).highest(untouched)[0])
        gaps = [
            Closest(host.state.name, shortfall(requests, self._remaining.get(host.position, host.remaining)))
            for host in map(self._fleet.hosts.__getitem__, sorted(positions))
        ]
        return min(gaps, key=lambda gap: sum(by / requests[name] for name, by in gap.short_by.items()), default=None)
