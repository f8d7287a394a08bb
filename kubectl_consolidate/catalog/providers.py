"""Registers the providers, and finds the one that serves a node class."""

from kubectl_consolidate.catalog.aws.provider import AutoModeProvider, Ec2Provider
from kubectl_consolidate.catalog.azure.provider import AzureProvider
from kubectl_consolidate.catalog.catalog_file import CatalogFileProvider
from kubectl_consolidate.catalog.kwok import KwokProvider
from kubectl_consolidate.catalog.pricing_data import CatalogFile
from kubectl_consolidate.catalog.provider import Provider
from kubectl_consolidate.cluster.nodes import NodeClassRef

PROVIDERS: list[Provider] = [
    Ec2Provider(),
    AutoModeProvider(),
    AzureProvider(),
    KwokProvider(),
]
_FALLBACK = CatalogFileProvider()


def registered_provider(group: str, kind: str) -> Provider | None:
    return next((each for each in PROVIDERS if each.node_class == (group, kind)), None)


def provider_of(ref: NodeClassRef) -> Provider:
    """Returns the provider whose traits hold for this node class. One that is not registered has the defaults."""
    return registered_provider(*ref.provider) or _FALLBACK


def uses_catalog_file(file: CatalogFile | None, ref: NodeClassRef) -> bool:
    """Tells whether the file gives this node class its instance types."""
    if file is None:
        return False
    if file.node_class_kind:
        return ref.kind == file.node_class_kind
    provider = registered_provider(*ref.provider)
    return provider is None or provider.takes_any_catalog_file


def catalog_provider(file: CatalogFile | None, ref: NodeClassRef) -> Provider | None:
    """Returns the provider that gives this node class its instance types, if there is one."""
    return _FALLBACK if uses_catalog_file(file, ref) else registered_provider(*ref.provider)
