"""Chooses and resolves the catalog of each NodePool."""

from functools import cached_property

from kubectl_consolidate.catalog.aws.observed import AUTO_MODE, EC2
from kubectl_consolidate.catalog.aws.resolver import AwsResolver
from kubectl_consolidate.catalog.listed import KWOK, kwok_catalog, listed_catalog
from kubectl_consolidate.catalog.model import PoolCatalog
from kubectl_consolidate.catalog.overlays import Edit, Overlaying, may_conflict, valid_overlays, without_conflicts
from kubectl_consolidate.catalog.pricing_data import ListedCatalog, PricingData
from kubectl_consolidate.cluster.meta import is_true
from kubectl_consolidate.cluster.nodes import NodeClassRef, NodeOverlay, NodePool
from kubectl_consolidate.cluster.rules import Rules
from kubectl_consolidate.cluster.snapshot import Snapshot

_NO_CATALOG = PoolCatalog({}, unknown_reason="no-catalog")
_NO_NODE_CLASS = PoolCatalog({}, failure="node-class-missing")


class Catalogs:
    """Cheap to make: the market remembers what is resolved, and an unchanged catalog is the same instance."""

    def __init__(self, snapshot: Snapshot, market: PricingData, rules: Rules) -> None:
        self._snapshot, self._market, self._rules = snapshot, market, rules
        self._aws = market.ec2 and AwsResolver(snapshot, market, market.ec2, rules)
        self._by_pool: dict[str, tuple[NodePool, PoolCatalog]] = {}

    def for_pool(self, pool: NodePool) -> PoolCatalog:
        known = self._by_pool.get(pool.name)
        if known is None or known[0] is not pool:
            known = self._by_pool[pool.name] = (pool, self._overlaid(pool, self._from_provider(pool)))
        return known[1]

    @cached_property
    def _overlays(self) -> list[NodeOverlay]:
        overlays = valid_overlays(self._snapshot.overlays) if self._rules.node_overlays else []
        if not may_conflict(overlays):
            return overlays
        return without_conflicts(
            overlays, [(pool, self._from_provider(pool)) for pool in self._snapshot.pools.values()]
        )

    def _overlaid(self, pool: NodePool, catalog: PoolCatalog) -> PoolCatalog:
        if not self._overlays:
            return catalog
        overlaying = Overlaying(
            tuple(Edit.of(overlay, pool) for overlay in self._overlays),
            already_priced=catalog.authoritative and self._market.gauges_include_overlays,
            heavier_sets_capacity=self._rules.heavier_overlay_sets_capacity,
            hugepages_reduce_memory=self._rules.hugepages_reduce_memory,
        )
        return self._market.memo.get((catalog, overlaying), lambda: overlaying.apply(catalog))

    def _from_provider(self, pool: NodePool) -> PoolCatalog:
        market, ref = self._market, pool.node_class
        if (listed := market.listed) and is_listed_for(listed, ref):
            reduce = self._rules.hugepages_reduce_memory
            return market.memo.get(
                ("listed", reduce), lambda: listed_catalog(listed.types.values(), hugepages_reduce_memory=reduce)
            )
        if ref.provider == KWOK:
            return market.memo.get("kwok", kwok_catalog)
        if ref.provider not in (EC2, AUTO_MODE) or not self._aws:
            return _NO_CATALOG
        node_class = self._snapshot.node_classes.get(ref)
        if node_class is None and not is_node_class_hidden(self._snapshot, pool):
            return _NO_NODE_CLASS
        return self._aws.resolve(pool, node_class)


def is_listed_for(listed: ListedCatalog | None, ref: NodeClassRef) -> bool:
    if listed is None:
        return False
    return ref.kind == listed.node_class_kind if listed.node_class_kind else ref.provider not in (EC2, AUTO_MODE)


def is_node_class_hidden(snapshot: Snapshot, pool: NodePool) -> bool:
    """Whether the pool's node class is missing from our input, rather than from the cluster."""
    ref = pool.node_class
    if ref in snapshot.node_classes:
        return False
    if ref.kind in snapshot.unreadable or is_true(pool.conditions, "Ready"):
        return True
    return not pool.conditions and not any(other.provider == ref.provider for other in snapshot.node_classes)
