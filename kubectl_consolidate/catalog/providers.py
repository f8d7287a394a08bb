"""Registers the providers, and resolves each NodePool's catalog: its provider's types, with NodeOverlays applied."""

from kubectl_consolidate.catalog.aws.provider import AutoModeProvider, Ec2Provider
from kubectl_consolidate.catalog.azure.provider import AzureProvider
from kubectl_consolidate.catalog.fixed_types import KwokProvider
from kubectl_consolidate.catalog.model import PoolCatalog
from kubectl_consolidate.catalog.pricing_data import CatalogFile, PricingData
from kubectl_consolidate.catalog.provider import NO_CATALOG, Provider
from kubectl_consolidate.cluster.nodes import NodeClassRef, NodePool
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
