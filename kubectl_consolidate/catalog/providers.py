"""Registers the providers, and resolves each NodePool's catalog: its provider's types, with NodeOverlays applied."""

from functools import cached_property

from kubectl_consolidate.catalog.aws.provider import AutoModeProvider, Ec2Provider
from kubectl_consolidate.catalog.azure.provider import AzureProvider
from kubectl_consolidate.catalog.fixed_types import KwokProvider, fixed_catalog
from kubectl_consolidate.catalog.model import PoolCatalog
from kubectl_consolidate.catalog.overlays import (
    PoolOverlay,
    PoolOverlays,
    may_conflict,
    valid_overlays,
    with_own_prices,
    without_conflicts,
)
from kubectl_consolidate.catalog.pricing_data import CatalogFile, PricingData
from kubectl_consolidate.catalog.provider import NO_CATALOG, Provider
from kubectl_consolidate.cluster.nodes import NodeClassRef, NodeOverlay, NodePool
from kubectl_consolidate.cluster.rules import Rules
from kubectl_consolidate.cluster.snapshot import Snapshot

PROVIDERS: list[Provider] = [Ec2Provider(), AutoModeProvider(), AzureProvider(), KwokProvider()]


class _UnknownProvider(Provider):
    """The provider of a node class that is not registered. Only a catalog file can give its instance types."""

    def catalog(self, pool: NodePool, snapshot: Snapshot, pricing: PricingData, rules: Rules) -> PoolCatalog:
        return NO_CATALOG


def registered_provider(group: str, kind: str) -> Provider | None:
    return next((each for each in PROVIDERS if each.node_class == (group, kind)), None)


def provider_of(ref: NodeClassRef) -> Provider:
    """Return the provider whose traits hold for this node class. One that is not registered has the defaults."""
    return registered_provider(*ref.provider) or _UnknownProvider()


def uses_catalog_file(file: CatalogFile | None, ref: NodeClassRef) -> bool:
    """Tell whether the file gives this node class its instance types."""
    if file is None:
        return False
    return ref.kind == file.node_class_kind if file.node_class_kind else provider_of(ref).takes_any_catalog_file


class Catalogs:
    """Gives each pool its catalog. It is cheap to make, and a catalog that has not changed is the same instance."""

    def __init__(self, snapshot: Snapshot, pricing: PricingData, rules: Rules) -> None:
        self._snapshot, self._pricing, self._rules = snapshot, pricing, rules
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
        overlays = self._overlays_of(pool, catalog)
        writers = self._gauge_writers if overlays.already_priced else ()

        def apply() -> PoolCatalog:
            overlaid = overlays.apply(catalog)
            return with_own_prices(catalog, overlaid, overlays, writers) if len(writers) > 1 else overlaid

        return self._pricing.remembered("overlaid", (catalog, overlays, writers), apply)

    def _overlays_of(self, pool: NodePool, catalog: PoolCatalog) -> PoolOverlays:
        return PoolOverlays(
            tuple(PoolOverlay.of(overlay, pool) for overlay in self._overlays),
            already_priced=catalog.authoritative and self._pricing.metrics_include_overlays,
            heavier_sets_capacity=self._rules.heavier_overlay_sets_capacity,
            hugepages_reduce_memory=self._rules.hugepages_reduce_memory,
        )

    @cached_property
    def _gauge_writers(self) -> tuple[tuple[PoolCatalog, PoolOverlays], ...]:
        """The distinct catalogs and overlays of the pools whose prices the controller writes to its gauges."""
        catalogs = ((pool, self._from_provider(pool)) for pool in self._snapshot.pools.values())
        return tuple(
            dict.fromkeys((each, self._overlays_of(pool, each)) for pool, each in catalogs if each.authoritative)
        )

    def _from_provider(self, pool: NodePool) -> PoolCatalog:
        file, reduce = self._pricing.catalog_file, self._rules.hugepages_reduce_memory
        if file and uses_catalog_file(file, pool.node_class):
            return self._pricing.remembered(
                "file", reduce, lambda: fixed_catalog(file.types.values(), hugepages_reduce_memory=reduce)
            )
        return provider_of(pool.node_class).catalog(pool, self._snapshot, self._pricing, self._rules)
