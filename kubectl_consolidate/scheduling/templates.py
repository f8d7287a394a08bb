"""NodePools as sources of new nodes, and what DaemonSets take from those."""

from collections.abc import Container

from kubectl_consolidate.catalog.model import PoolCatalog
from kubectl_consolidate.catalog.providers import Catalogs, provider_of
from kubectl_consolidate.cluster import labels as keys
from kubectl_consolidate.cluster.meta import Ref, Resources, Taint, is_true
from kubectl_consolidate.cluster.nodes import NodePool
from kubectl_consolidate.cluster.pods import Pod, PodShape
from kubectl_consolidate.cluster.requirements import (
    ANYTHING,
    Requirements,
    conflict,
    from_expressions,
    from_labels,
    merge,
)
from kubectl_consolidate.cluster.rules import Rules
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.workloads import Workload
from kubectl_consolidate.scheduling.bits import PortIndex, Ranking, first
from kubectl_consolidate.scheduling.instance_types import TypeIndex, index_of, lacks_every_type, stand_in_for
from kubectl_consolidate.scheduling.preferences import TOLERATE_PREFERENCES, preferred_expressions, untolerated
from kubectl_consolidate.scheduling.resources import predicted_shape, requests_of, total_of


def uses_devices(shape: PodShape, rules: Rules) -> bool:
    return shape.container_device_claims or (rules.pod_claims_mean_dra and shape.pod_device_claims)


class Daemon:
    """A DaemonSet as Karpenter samples it: by its newest pod, or else its template.

    Karpenter edits that sample while it prices in each pool, and the edits last. So pools must be offered
    to `types_it_runs_on` in Karpenter's order, and before any existing node is looked at.
    """

    def __init__(
        self, daemon_set: Workload, shape: PodShape, sample: Pod | None, snapshot: Snapshot, rules: Rules
    ) -> None:
        self.ref = daemon_set.ref
        self.uid = daemon_set.uid
        self.shape = shape
        self.labels = sample.labels if sample else daemon_set.template_labels
        self.requests = requests_of(shape, rules, from_template=sample is None)
        predicted = predicted_shape(shape, self.ref, snapshot, rules)
        self.overhead = requests_of(predicted, rules, from_template=sample is None)  # on a new node
        self.tolerations = shape.tolerations
        self._terms = (daemon_set.template.required_terms if daemon_set.template else ()) or shape.required_terms
        self._rules = rules

    def _requirements(self, *, preferred: bool) -> Requirements:
        expressions = self.shape.node_selector + (self._terms[0] if self._terms else ())
        return from_expressions(expressions + preferred_expressions(self.shape) if preferred else expressions)

    @property
    def node_requirements(self) -> Requirements:
        return self._requirements(preferred=self._rules.daemon_preferences_bind_on_nodes)

    def types_it_runs_on(
        self, pool: Requirements, taints: tuple[Taint, ...], index: TypeIndex, options: int, well_known: Container[str]
    ) -> int:
        """Return the instance types on which the DaemonSet is expected to run. This edits the sample."""
        tries_every_term = self._rules.daemons_try_every_term
        if tries_every_term and TOLERATE_PREFERENCES not in self.tolerations:
            self.tolerations += (TOLERATE_PREFERENCES,)
        if untolerated(taints, self.tolerations, self._rules.numeric_tolerations):
            return 0
        if tries_every_term:
            return self._types_meeting_some_term(pool, index, options, well_known)
        return self._types_meeting_first_term(pool, index, well_known)

    def _types_meeting_first_term(self, pool: Requirements, index: TypeIndex, well_known: Container[str]) -> int:
        wanted = self._requirements(preferred=not self._rules.daemons_try_every_term)
        if conflict(pool, wanted, well_known):
            return 0
        return index.labels.meeting_all(wanted) if self._rules.daemon_overhead_per_type else index.labels.everything

    def _types_meeting_some_term(
        self, pool: Requirements, index: TypeIndex, options: int, well_known: Container[str]
    ) -> int:
        # Quirk of isDaemonPodCompatible: it takes the types in order, and when one fails the first node affinity
        # term, it drops that term for good, unless it is the last. Later types and pools never see the term.
        accepted = 0
        remaining = index.labels.everything
        while True:
            meeting = self._types_meeting_first_term(pool, index, well_known) & remaining
            failing = options & remaining & ~meeting
            if not failing or len(self._terms) < 2:
                return accepted | meeting
            before_first_failure = (1 << first(failing)) - 1
            accepted |= meeting & before_first_failure
            remaining &= ~before_first_failure
            self._terms = self._terms[1:]


def daemons_of(snapshot: Snapshot, rules: Rules) -> list[Daemon]:
    newest: dict[Ref, Pod] = {}
    for pod in snapshot.pods:
        if pod.daemon:
            ref = Ref("DaemonSet", pod.namespace, next(each.name for each in pod.owners if each.kind == "DaemonSet"))
            if ref not in newest or pod.created_at > newest[ref].created_at:
                newest[ref] = pod
    daemons = []
    for ref, workload in snapshot.workloads.items():
        if ref.kind == "DaemonSet":
            sample = newest.get(ref)
            shape = sample.shape if sample else workload.template
            if shape and not (rules.rejects_dra_pods and uses_devices(shape, rules)):
                daemons.append(Daemon(workload, shape, sample, snapshot, rules))
    return daemons


def is_static(pool: NodePool, rules: Rules) -> bool:
    return rules.static_pools and pool.replicas is not None


def is_eligible(pool: NodePool, rules: Rules) -> bool:
    """Return whether Karpenter would launch nodes from it for pods."""
    return pool.deleted_at is None and not is_static(pool, rules) and is_true(pool.conditions, "Ready")


def labels_of_new_nodes(pool: NodePool, rules: Rules) -> dict[str, str]:
    labels = {**provider_of(pool.node_class).node_labels, **pool.labels, keys.NODE_POOL: pool.name}
    if rules.node_class_label:
        labels[f"{pool.node_class.group}/{pool.node_class.kind.lower()}"] = pool.node_class.name
    if rules.new_nodes_have_lifecycle_labels:
        labels[keys.REGISTERED] = labels[keys.INITIALIZED] = "true"
    return labels


class NodeClaimTemplate:
    """An eligible pool with the types it allows and what DaemonSets take from each."""

    def __init__(self, pool: NodePool, catalog: PoolCatalog, daemons: list[Daemon], rules: Rules) -> None:
        self.pool = pool
        self._rules = rules
        self.index = index = index_of(catalog)
        self.well_known = catalog.well_known
        self.declared: Requirements = merge(from_expressions(pool.requirements), from_labels(pool.labels))
        self.requirements: Requirements = merge(
            from_expressions(pool.requirements), from_labels(labels_of_new_nodes(pool, rules))
        )
        self.offering_keys = index.offering_labels.meeting_all(self.requirements)
        self.options = (
            index.labels.meeting_all(self.requirements) & index.available_in(self.offering_keys) & index.usable
        )
        if not rules.best_effort_min_values and self.unmet_min_values(self.requirements, self.options):
            self.options = 0
        self.has_min_values = any(requirement.min_values for requirement in self.requirements.values())
        self.supplies_nodes = bool(self.options) or (bool(catalog.types) and not rules.drops_pools_without_types)
        self.daemons: list[tuple[Daemon, int]] = []  # each with the types that it runs on
        self.daemon_ports = PortIndex()
        if self.supplies_nodes:
            for daemon in daemons:
                types = daemon.types_it_runs_on(self.requirements, pool.taints, index, self.options, self.well_known)
                self.daemons.append((daemon, types))
                if rules.daemons_reserve_host_ports:
                    self.daemon_ports.take(daemon.shape.host_ports, types)
        self._room: dict[str, Ranking] = {}
        self.daemon_resources = sorted({name for daemon, types in self.daemons if types for name in daemon.overhead})
        self.hold_daemons = index.usable
        for name in self.daemon_resources:
            self.hold_daemons &= self.room(name).at_least(0)

    def unmet_min_values(self, requirements: Requirements, types: int) -> dict[str, int]:
        """Return, for each key whose minValues the types miss, the number of values that they do offer."""
        unmet = {}
        for key, requirement in requirements.items():
            if requirement.min_values and not self.index.catalog.unknown_reason:
                allowed = requirement if self._rules.min_values_count_only_allowed else ANYTHING
                offered = self.index.distinct_values(key, types, allowed)
                if offered < requirement.min_values:
                    unmet[key] = offered
        return unmet

    def room(self, resource: str) -> Ranking:
        ranking = self._room.get(resource)
        if ranking is None:
            overhead = tuple(
                (daemon.overhead[resource], types) for daemon, types in self.daemons if resource in daemon.overhead
            )
            ranking = self._room[resource] = self.index.room(resource, overhead)
        return ranking

    def fitting(self, requests: Resources) -> int:
        types = self.hold_daemons
        for name, amount in requests.items():
            types &= self.room(name).at_least(amount)
        return types

    def overhead_on(self, position: int) -> Resources:
        return total_of(daemon.overhead for daemon, types in self.daemons if types >> position & 1)


def templates_of(
    snapshot: Snapshot, catalogs: Catalogs, daemons: list[Daemon], rules: Rules
) -> list[NodeClaimTemplate]:
    """Return the templates in the order that Karpenter tries them: highest weight first, then by name, descending."""
    eligible = [pool for pool in snapshot.pools.values() if is_eligible(pool, rules)]
    templates = []
    for pool in sorted(eligible, key=lambda pool: (pool.weight, pool.name), reverse=True):
        catalog = catalogs.for_pool(pool)
        if catalog.unknown_reason or lacks_every_type(index_of(catalog), from_expressions(pool.requirements)):
            catalog = _stand_in(snapshot, pool, catalog)
        templates.append(NodeClaimTemplate(pool, catalog, daemons, rules))
    return templates


def _stand_in(snapshot: Snapshot, pool: NodePool, catalog: PoolCatalog) -> PoolCatalog:
    """Build a stand-in catalog from the zones of the provider's NodeClaims, and the labels that no pool sets."""
    from_pools = {key for each in snapshot.pools.values() for key in each.labels}
    claims = [claim for claim in snapshot.claims if claim.node_class.provider == pool.node_class.provider]
    label_keys = frozenset({key for claim in claims for key in claim.labels} - from_pools)
    zones = frozenset(claim.labels[keys.ZONE] for claim in claims if keys.ZONE in claim.labels)
    return stand_in_for(catalog, label_keys, zones | catalog.seen_zones)
