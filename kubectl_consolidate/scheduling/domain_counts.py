"""Topology during one simulation: each group's counts, and the domains that they leave open to a pod."""

from collections.abc import Container

from kubectl_consolidate.cluster.labels import ALIASES
from kubectl_consolidate.cluster.meta import Taint
from kubectl_consolidate.cluster.requirements import ANYTHING, Requirement, Requirements, conflict, one_of
from kubectl_consolidate.scheduling.bits import members
from kubectl_consolidate.scheduling.groups import BaseDomainCounts, Group, Topology
from kubectl_consolidate.scheduling.node_index import ExistingNode
from kubectl_consolidate.scheduling.pod_requirements import PodRequirements
from kubectl_consolidate.scheduling.pod_sets import PodKey
from kubectl_consolidate.scheduling.preferences import untolerated


class DomainCounts:
    """How many pods of one group each domain holds in this simulation. It starts as a copy of BaseDomainCounts."""

    __slots__ = ("counts", "group", "levels", "registered")

    def __init__(self, group: Group, counts: dict[str, int], levels: list[int]) -> None:
        self.group = group
        self.counts = counts  # of every known domain
        self.levels = levels
        self.registered = -1  # the nodes whose hostnames the group has registered as domains

    def count_node(self, bit: int) -> None:
        levels = self.levels
        for level, nodes in enumerate(levels):
            if not nodes & bit:
                levels[level] = nodes | bit
                return
        levels.append(bit)

    def count_domain(self, domain: str) -> None:
        self.counts[domain] = self.counts.get(domain, 0) + 1

    def open_nodes(self, selects_self: bool, pod_nodes: int) -> int:
        """Return the nodes that a hostname group leaves open. `pod_nodes` are those that the pod itself allows."""
        constraint, levels = self.group.constraint, self.levels
        occupied = levels[0] if levels else 0
        if constraint.kind == "spread":
            most = constraint.max_skew - selects_self
            return self.registered & ~levels[most] if 0 <= most < len(levels) else self.registered
        if constraint.kind == "affinity":
            return -1 if selects_self and not occupied & pod_nodes else occupied
        return ~occupied

    def open_domains(self, selects_self: bool, pod_domains: Requirement) -> tuple[list[str], bool]:
        """Return the domains that the pod may enter, and whether a new node is pinned to just one of them."""
        constraint, counts = self.group.constraint, self.counts
        if pod_domains is not ANYTHING:
            counts = {domain: count for domain, count in counts.items() if pod_domains.allows(domain)}
        if constraint.kind == "spread":
            floor = min(counts.values()) if len(counts) >= (constraint.min_domains or 1) else 0
            most = floor + constraint.max_skew - selects_self
            return [domain for domain, count in counts.items() if count <= most], True
        if constraint.kind == "affinity":
            occupied = [domain for domain, count in counts.items() if count]
            return (list(counts), True) if selects_self and not occupied else (occupied, False)
        return [domain for domain, count in counts.items() if not count], False


class TopologyCounts:
    """The DomainCounts of every group that one simulation touches."""

    def __init__(self, topology: Topology, destinations: int, moving: Container[PodKey], tie_break: int) -> None:
        self._topology = topology
        self._destinations = destinations
        self._vacated = topology.node_index.labels.everything & ~destinations
        self._moving = moving
        self._tie_break = tie_break
        self._by_identity: dict[int, DomainCounts] = {}
        self._domains: dict[tuple[str, frozenset[str], int], dict[str, int]] = {}
        self.tied = 1  # the most domains that were equally good for one new node
        self.next_new_node = 0  # set once placement starts

    def of(self, group: Group) -> DomainCounts:
        # A group that first appears during the run does not know of the pods placed so far.
        group_counts = self._by_identity.get(group.identity)
        if group_counts is None:
            group_counts = self._by_identity[group.identity] = self._start(group)
        return group_counts

    def _start(self, group: Group) -> DomainCounts:
        base_counts = self._topology.base_counts_of(group)
        if group.by_hostname:
            return self._start_by_node(group, base_counts)
        key, counts = group.constraint.key, base_counts.counts
        if vacated := base_counts.nodes & self._vacated:
            counts = dict(counts)
            for position in members(vacated):
                leaving = sum(map(self._moving.__contains__, base_counts.pods_on[position]))
                counts[self._topology.domain_of(position, key) or ""] -= leaving
        known = dict(self._empty_domains(group))
        for domain, count in counts.items():
            if count:
                known[domain] = count
        return DomainCounts(group, known, [])

    def _start_by_node(self, group: Group, base_counts: BaseDomainCounts) -> DomainCounts:
        group_counts = DomainCounts(group, {}, list(base_counts.levels))
        if vacated := base_counts.nodes & self._vacated:
            for position in members(vacated):
                pods = base_counts.pods_on[position]
                for level in range(len(pods) - sum(map(self._moving.__contains__, pods)), len(pods)):
                    group_counts.levels[level] ^= 1 << position
        if self.next_new_node and not self._topology.rules.hostname_needs_no_domain:
            group_counts.registered = self._adding_domains(group) | base_counts.nodes | -self.next_new_node
        return group_counts

    def _adding_domains(self, group: Group) -> int:
        """Return the nodes whose domains the group knows even if it has no pod there."""
        if self._topology.rules.destinations_add_domains and group.constraint.kind != "inverse":
            return self._destinations & self._topology.nodes_of(group)
        return 0

    def _empty_domains(self, group: Group) -> dict[str, int]:
        """Return the domains that the pools and nodes offer, each with no pods. Most groups have the same."""
        key, nodes = group.constraint.key, self._adding_domains(group)
        domains = self._domains.get((key, group.pool_domains, nodes))
        if domains is None:
            by_domain = self._topology.node_index.node_labels.by_value(key)
            of_nodes = [domain for domain, node_mask in by_domain.items() if node_mask & nodes]
            domains = self._domains[key, group.pool_domains, nodes] = dict.fromkeys([*group.pool_domains, *of_nodes], 0)
        return domains

    def nodes_open_to(self, group_counts: DomainCounts, selects_self: bool, pod: Requirements) -> int:
        labels = self._topology.node_index.labels
        key = group_counts.group.constraint.key
        if group_counts.group.by_hostname:
            return group_counts.open_nodes(selects_self, labels.meeting(key, pod[key]) if key in pod else -1)
        if key in ALIASES:
            # Karpenter looks the node's domain up under the alias, finds none, and picks one as for a new node.
            key, domains = ALIASES[key], self.domains_for_new_node(group_counts, selects_self, pod, {}).values
            return labels.meeting(key, one_of(domains)) if domains else 0
        by_domain = labels.by_value(key)
        nodes = 0
        for domain in group_counts.open_domains(selects_self, pod.get(key, ANYTHING))[0]:
            nodes |= by_domain.get(domain, 0)
        return nodes

    def domains_for_new_node(
        self, group_counts: DomainCounts, selects_self: bool, pod: Requirements, node: Requirements
    ) -> Requirement:
        key = group_counts.group.constraint.key
        domains, pinned = group_counts.open_domains(selects_self, pod.get(key, ANYTHING))
        if key in node:
            domains = list(filter(node[key].allows, domains))
        if pinned and len(domains) > 1:
            lowest = min(group_counts.counts[domain] for domain in domains)
            equals = sorted(domain for domain in domains if group_counts.counts[domain] == lowest)
            self.tied = max(self.tied, len(equals))
            domains = [equals[self._tie_break % len(equals)]]
        return one_of(domains)

    def _counting(self, pod_data: PodRequirements) -> list[DomainCounts]:
        counting = []
        for identity in self._topology.selectors.selecting(pod_data.namespace, pod_data.labels):
            if group_counts := self._by_identity.get(identity):
                counting.append(group_counts)
        if pod_data.repelling:
            counting += map(self.of, pod_data.repelling)
        return counting

    def record_on_existing_node(self, pod_data: PodRequirements, node: ExistingNode) -> None:
        for group_counts in self._counting(pod_data):
            group = group_counts.group
            if not self._topology.nodes_of(group) & node.bit:
                continue
            if group.by_hostname:
                group_counts.count_node(node.bit)
            elif group.constraint.key in node.state.labels and group.constraint.key not in ALIASES:
                group_counts.count_domain(node.state.labels[group.constraint.key])

    def record_on_new_node(
        self, pod_data: PodRequirements, bit: int, node: Requirements, taints: tuple[Taint, ...]
    ) -> None:
        numeric = self._topology.rules.numeric_tolerations
        for group_counts in self._counting(pod_data):
            group, constraint = group_counts.group, group_counts.group.constraint
            if group.node_filter and all(conflict(node, each) for each in group.node_filter):
                continue
            if constraint.honors_taints and untolerated(taints, constraint.tolerations, numeric):
                continue
            domains = node.get(constraint.key, ANYTHING)
            if group.by_hostname:
                group_counts.count_node(bit)
            elif constraint.kind in ("anti-affinity", "inverse") or domains.only_value is not None:
                for domain in domains.values:
                    group_counts.count_domain(domain)
