"""Registers the providers, and finds the one that serves a node class."""

from kubectl_consolidate.catalog.aws.provider import AutoModeProvider, Ec2Provider
from kubectl_consolidate.catalog.azure.provider import AzureProvider
from kubectl_consolidate.catalog.caches import LruCache
from kubectl_consolidate.catalog.fixed_types import fixed_catalog
from kubectl_consolidate.catalog.kwok import KwokProvider
from kubectl_consolidate.catalog.model import PoolCatalog
from kubectl_consolidate.catalog.pricing_data import CatalogFile, PricingData
from kubectl_consolidate.catalog.provider import NO_CATALOG, Provider
from kubectl_consolidate.cluster.nodes import NodeClassRef, NodePool
from kubectl_consolidate.cluster.rules import Rules
from kubectl_consolidate.cluster.snapshot import Snapshot

PROVIDERS: list[Provider] = [
    Ec2Provider(),
    AutoModeProvider(),
    AzureProvider(),
    KwokProvider(),
]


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


_FALLBACK = CatalogFileProvider()


def registered_provider(group: str, kind: str) -> Provider | None:
    return next((each for each in PROVIDERS if each.node_class == (group, kind)), None)


def provider_of(ref: NodeClassRef) -> Provider:
    """Return the provider whose traits hold for this node class. One that is not registered has the defaults."""
    return registered_provider(*ref.provider) or _FALLBACK


def uses_catalog_file(file: CatalogFile | None, ref: NodeClassRef) -> bool:
    """Tell whether the file gives this node class its instance types."""
    if file is None:
        return False
    if file.node_class_kind:
        return ref.kind == file.node_class_kind
    provider = registered_provider(*ref.provider)
    return provider is None or provider.takes_any_catalog_file


def catalog_provider(file: CatalogFile | None, ref: NodeClassRef) -> Provider | None:
    """Return the provider that gives this node class its instance types, if there is one."""
    return _FALLBACK if uses_catalog_file(file, ref) else registered_provider(*ref.provider)
