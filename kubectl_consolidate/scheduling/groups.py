"""Topology groups: each spread constraint or affinity term, with where its pods are before any simulation."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Literal

from kubectl_consolidate.cluster.labels import HOSTNAME, ZONE
from kubectl_consolidate.cluster.meta import Expression, Expressions, Labels, Selector
from kubectl_consolidate.cluster.pods import Pod, PodShape, PodTerm, Spread, Toleration
from kubectl_consolidate.cluster.requirements import ANYTHING, Requirements, conflict, from_expressions
from kubectl_consolidate.cluster.rules import Rules
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.scheduling.node_index import ExistingNode, NodeIndex
from kubectl_consolidate.scheduling.pod_sets import PodDirectory, PodKey, PodSet, SelectorIndex
from kubectl_consolidate.scheduling.preferences import untolerated
from kubectl_consolidate.scheduling.templates import NodeClaimTemplate
from kubectl_consolidate.value import Value, replace


class Constraint(Value):
    """`inverse` is another pod's required anti-affinity, seen from the pods that it keeps away."""

    kind: Literal["spread", "affinity", "anti-affinity", "inverse"]
    key: str
    namespaces: frozenset[str]
    selector: Selector | None
    tolerations: tuple[Toleration, ...]
    required: bool = True
    max_skew: int = 0
    min_domains: int | None = None
    node_terms: tuple[Expressions, ...] = ()
    honors_affinity: bool = False
    honors_taints: bool = False

    def selects(self, namespace: str, labels: Labels) -> bool:
        return self.selector is not None and namespace in self.namespaces and self.selector.matches(labels)


class BaseDomainCounts(Value):
    """Where a group's pods are before any simulation moves them."""

    nodes: int
    pods_on: dict[int, list[PodKey]]
    counts: dict[str, int]  # by domain
    levels: list[int]  # for the hostname key: level n holds the nodes with more than n pods


class Group:
    """One spread constraint or affinity term, with the pods that it counts."""

    def __init__(self, constraint: Constraint, identity: int, pods: PodSet, pool_domains: frozenset[str]) -> None:
        self.constraint = constraint
        self.identity = identity  # groups that Karpenter cannot tell apart share it, and the first one serves all
        self.pods = pods
        self.pool_domains = pool_domains
        self.by_hostname = constraint.key == HOSTNAME
        terms = constraint.node_terms if constraint.honors_affinity else ()
        self.node_filter: list[Requirements] = [from_expressions(term) for term in terms] if all(terms) else []


class Topology:
    """Hands out groups, and keeps their counts right as the plan moves pods."""

    def __init__(
        self, snapshot: Snapshot, node_index: NodeIndex, templates: list[NodeClaimTemplate], rules: Rules
    ) -> None:
        self.node_index = node_index
        self.rules = rules
        self._snapshot = snapshot
        self._templates = templates
        self.directory = PodDirectory()
        self._groups: dict[Constraint, Group] = {}
        self._identities: dict[object, int] = {}
        self._inverse: dict[object, Group] = {}
        self.inverse_groups: SelectorIndex[Group] = SelectorIndex()
        # Of the groups that are not inverse, the identities by selector.
        self.selectors: SelectorIndex[int] = SelectorIndex()
        self._repelling: dict[tuple[PodShape, str], tuple[Group, ...]] = {}
        self._pool_domains: dict[object, frozenset[str]] = {}
        # Each result is kept with what would make it stale: the number of nodes, or of the moves of the group's pods.
        self._filtered_nodes: dict[Group, tuple[int, int]] = {}
        self._base_counts: dict[Group, tuple[int, BaseDomainCounts]] = {}
        for node in node_index.nodes:
            self.bind(node.state.pods, node)

    def bind(self, pods: Iterable[Pod], node: ExistingNode) -> None:
        for pod in pods:
            if not pod.terminal:
                self.directory.bind(pod, node.position)
                if pod.shape.anti_affinity:
                    for group in self.repelling(pod.shape, pod.namespace):
                        self.directory.enrol((pod.namespace, pod.name), group.pods)

    def unbind(self, pods: Iterable[Pod]) -> None:
        for pod in pods:
            self.directory.unbind(pod)

    def groups_of(self, shape: PodShape, namespace: str, labels: Labels) -> list[Group]:
        constraints = [self._spread(spread, shape, namespace, labels) for spread in shape.spreads]
        constraints += [self._term("affinity", term, shape, namespace) for term in shape.affinity]
        constraints += [self._term("anti-affinity", term, shape, namespace) for term in shape.anti_affinity]
        return [self._group(constraint) for constraint in constraints]

    def repelling(self, shape: PodShape, namespace: str) -> tuple[Group, ...]:
        """Return the inverse groups that a pod of this shape marks wherever it runs."""
        groups = self._repelling.get((shape, namespace))
        if groups is None:
            terms = [
                self._term("inverse", term, shape, namespace) for term in shape.anti_affinity if term.weight is None
            ]
            groups = self._repelling[shape, namespace] = tuple(map(self._inverse_group, terms))
        return groups

    def _spread(self, spread: Spread, shape: PodShape, namespace: str, labels: Labels) -> Constraint:
        selector = spread.selector
        if self.rules.spread_match_label_keys and selector is not None:
            same = (Expression(key, "In", (labels[key],)) for key in spread.match_label_keys if key in labels)
            selector = Selector(tuple(sorted({*selector.expressions, *same})))
        policies = self.rules.spread_policies
        return Constraint(
            "spread",
            spread.topology_key,
            frozenset((namespace,)),
            selector,
            shape.tolerations if policies else (),
            spread.required,
            spread.max_skew,
            spread.min_domains,
            tuple(shape.node_selector + term for term in shape.required_terms or ((),)),
            honors_affinity=spread.honors_affinity or not policies,
            honors_taints=spread.honors_taints and policies,
        )

    def _term(
        self, kind: Literal["affinity", "anti-affinity", "inverse"], term: PodTerm, shape: PodShape, namespace: str
    ) -> Constraint:
        namespaces = self.namespaces_of(term, namespace)
        return Constraint(kind, term.topology_key, namespaces, term.selector, shape.tolerations, term.weight is None)

    def namespaces_of(self, term: PodTerm, namespace: str) -> frozenset[str]:
        """Return the namespaces that the term looks in, for a pod of this one."""
        namespaces = set(term.namespaces)
        if term.namespace_selector is not None:
            namespaces.update(name for name, labels in self._namespaces if term.namespace_selector.matches(labels))
        elif not namespaces:
            namespaces.add(namespace)
        return frozenset(namespaces)

    @cached_property
    def _namespaces(self) -> list[tuple[str, Labels]]:
        # A namespace with pods exists, and has its name label, even if the input leaves it out.
        listed = self._snapshot.namespaces
        names = {pod.namespace for pod in self._snapshot.pods} | listed.keys()
        return [(name, {"kubernetes.io/metadata.name": name, **listed.get(name, {})}) for name in names]

    def _identity(self, constraint: Constraint) -> int:
        # Karpenter's comparison omits minDomains, and sees the node filter's keys but not their values.
        filter_keys = tuple(sorted(tuple(sorted(from_expressions(term))) for term in constraint.node_terms))
        tolerations = frozenset(constraint.tolerations if constraint.kind == "spread" else ())
        seen = replace(constraint, required=True, min_domains=None, node_terms=(), tolerations=())
        return self._identities.setdefault((seen, filter_keys, tolerations), len(self._identities))

    def _group(self, constraint: Constraint) -> Group:
        group = self._groups.get(constraint)
        if group is None:
            # Without a selector, Karpenter's first count takes in every pod of the namespaces.
            pods = self.directory.selected(constraint.namespaces, constraint.selector or Selector())
            known = len(self._identities)
            group = Group(constraint, self._identity(constraint), pods, self._domains_of_pools(constraint))
            if group.identity == known:
                self.selectors.add(constraint.namespaces, constraint.selector, group.identity)
            self._groups[constraint] = group
        return group

    def _inverse_group(self, constraint: Constraint) -> Group:
        identity = self._identity(constraint)
        if identity not in self._inverse:
            group = self._inverse[identity] = Group(constraint, identity, PodSet(), self._domains_of_pools(constraint))
            self.inverse_groups.add(constraint.namespaces, constraint.selector, group)
        return self._inverse[identity]

    def _domains_of_pools(self, constraint: Constraint) -> frozenset[str]:
        if constraint.key == HOSTNAME:
            return frozenset()
        rules = self.rules
        by_taints = rules.destinations_add_domains and (constraint.kind != "spread" or constraint.honors_taints)
        terms = constraint.node_terms if rules.pool_domains_honor_affinity and constraint.honors_affinity else ()
        wanted = constraint.key, constraint.tolerations if by_taints else None, terms
        if wanted not in self._pool_domains:
            self._pool_domains[wanted] = frozenset(
                domain
                for template in self._templates
                if not (
                    by_taints and untolerated(template.pool.taints, constraint.tolerations, rules.numeric_tolerations)
                )
                and any(
                    conflict(template.requirements, from_expressions(term), template.well_known) is None
                    for term in terms or ((),)
                )
                for domain in _domains_of(template, constraint.key)
            )
        return self._pool_domains[wanted]

    def nodes_of(self, group: Group) -> int:
        """Return the nodes that pass the group's node filter."""
        node_index = self.node_index
        node_count, nodes = self._filtered_nodes.get(group, (-1, 0))
        if node_count != len(node_index.nodes):
            nodes = 0 if group.node_filter else node_index.labels.everything
            for requirements in group.node_filter:
                nodes |= node_index.labels.meeting_all(requirements)
            if group.constraint.honors_taints:
                nodes &= node_index.tolerating(group.constraint.tolerations)
            self._filtered_nodes[group] = len(node_index.nodes), nodes
        return nodes

    def domain_of(self, position: int, key: str) -> str | None:
        node = self.node_index.nodes[position].state.node
        return node.labels.get(key) if node else None

    def base_counts_of(self, group: Group) -> BaseDomainCounts:
        cached = self._base_counts.get(group)
        if cached is None or cached[0] != group.pods.moves:
            cached = self._base_counts[group] = group.pods.moves, self._count(group)
        return cached[1]

    def _count(self, group: Group) -> BaseDomainCounts:
        pods, key, labels = group.pods, group.constraint.key, self.node_index.node_labels
        nodes = pods.levels[0] & self.nodes_of(group) if pods.levels else 0
        if group.by_hostname:
            return BaseDomainCounts(nodes, pods.pods_on, {}, [level & nodes for level in pods.levels if level & nodes])
        nodes &= ~labels.without(key)
        counts = {domain: pods.count_on(within) for domain, within in self.domains_among(nodes, key)}
        return BaseDomainCounts(nodes, pods.pods_on, counts, [])

    def domains_among(self, nodes: int, key: str) -> Iterator[tuple[str, int]]:
        """Split nodes that all have the key by their domain."""
        nodes_in = self.node_index.node_labels.by_value(key)
        while nodes:
            domain = self.domain_of(nodes.bit_length() - 1, key)
            assert domain is not None
            yield domain, nodes & nodes_in[domain]
            nodes &= ~nodes_in[domain]


def _domains_of(template: NodeClaimTemplate, key: str) -> set[str]:
    """Return the values that the pool could offer for a key, even on types that are not allowed or available."""
    labels = template.index.labels
    if not labels.everything:
        return set()
    declared = template.declared.get(key, ANYTHING)
    if key == ZONE and template.index.catalog.unknown_reason:
        zones = template.index.catalog.seen_zones
        return set(filter(declared.allows, zones) if declared.inverted else declared.values)
    domains = set(filter(declared.allows, labels.by_value(key)))
    # Quirk of buildDomainGroups: a NotIn that no type narrows contributes the very values it excludes.
    return domains | declared.values if not declared.inverted or labels.silent_on(key) else domains
