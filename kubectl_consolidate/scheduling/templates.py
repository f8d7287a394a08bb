"""NodePools as sources of new nodes."""

from kubectl_consolidate.catalog.model import PoolCatalog
from kubectl_consolidate.catalog.pools import Catalogs
from kubectl_consolidate.catalog.providers import provider_of
from kubectl_consolidate.cluster import labels as keys
from kubectl_consolidate.cluster.meta import Resources, is_true
from kubectl_consolidate.cluster.nodes import NodePool
from kubectl_consolidate.cluster.requirements import ANYTHING, Requirements, from_expressions, from_labels, merge
from kubectl_consolidate.cluster.rules import Rules
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.scheduling.bits import Ranking
from kubectl_consolidate.scheduling.daemons import Daemon
from kubectl_consolidate.scheduling.instance_types import index_of, stand_in_for
from kubectl_consolidate.scheduling.ports import PortIndex
from kubectl_consolidate.scheduling.resources import total_of
from kubectl_consolidate.scheduling.unmodelled import lacks_every_type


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
