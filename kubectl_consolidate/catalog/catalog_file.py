"""The fallback for any provider: instance types from the file that `--catalog` names."""

from kubectl_consolidate.catalog.caches import LruCache
from kubectl_consolidate.catalog.fixed_types import fixed_catalog
from kubectl_consolidate.catalog.model import PoolCatalog
from kubectl_consolidate.catalog.pricing_data import PricingData
from kubectl_consolidate.catalog.provider import NO_CATALOG, Provider
from kubectl_consolidate.cluster.nodes import NodePool
from kubectl_consolidate.cluster.rules import Rules
from kubectl_consolidate.cluster.snapshot import Snapshot


class _FileCatalogs(LruCache[bool, PoolCatalog]):
    """Keeps the file's catalog by whether hugepages reduce memory, the only rule that changes it."""


class CatalogFileProvider(Provider):
    """Stands in for the provider of whichever node classes the file applies to."""

    node_class = ("", "")

    def catalog(self, pool: NodePool, snapshot: Snapshot, pricing: PricingData, rules: Rules) -> PoolCatalog:
        if pricing.catalog_file is None:
            return NO_CATALOG
        types, reduce = pricing.catalog_file.types.values(), rules.hugepages_reduce_memory
        return pricing.caches.of(_FileCatalogs).get(
            reduce, lambda: fixed_catalog(types, hugepages_reduce_memory=reduce)
        )
