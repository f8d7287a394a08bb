"""The Azure provider: what it reads of the cluster, and when a change of its node class replaces a node."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

from kubectl_consolidate.catalog.azure.instance_types import (
    CLUSTER,
    ONLY_IN_SKU_LIST,
    OWN,
    AksSettings,
    azure_catalog,
)
from kubectl_consolidate.catalog.azure.skus import AKS, AzureRegion, Sku
from kubectl_consolidate.catalog.caches import LruCache
from kubectl_consolidate.catalog.model import PoolCatalog
from kubectl_consolidate.catalog.pricing_data import PricingData
from kubectl_consolidate.catalog.provider import (
    NO_CATALOG,
    NO_NODE_CLASS,
    Drift,
    Field,
    FieldType,
    Provider,
    is_node_class_hidden,
)
from kubectl_consolidate.cluster.labels import ARCH, AZURE_NO_ZONE, INSTANCE_TYPE, REGION, ZONE
from kubectl_consolidate.cluster.meta import is_true
from kubectl_consolidate.cluster.nodes import NodeClaim, NodeClass, NodePool
from kubectl_consolidate.cluster.rules import Rules
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.value import replace

_DEFAULTS = {"imageFamily": "Ubuntu", "osDiskSizeGB": 128, "maxPods": None}
_PODS_WITH_OVERLAY = 250
_ONLY_REGIONAL_ZONE = replace(NO_CATALOG, seen_zones=frozenset({AZURE_NO_ZONE}))


class _AzureCatalogs(LruCache[tuple[AksSettings, str], PoolCatalog]):
    """Keeps catalogs by their settings, and by why they may not be Karpenter's."""


class AzureProvider(Provider):
    node_class = AKS
    cloud = "azure"
    spec_fields: ClassVar[Mapping[str, Field]] = {
        "imageFamily": FieldType.WORD,
        "osDiskSizeGB": FieldType.INTEGER,
        "maxPods": FieldType.INTEGER,
        "fipsMode": FieldType.WORD,
        "gpu": {"mode": FieldType.WORD},
        "artifactStreaming": {"enabled": FieldType.FLAG},
        "security": {
            "encryptionAtHost": FieldType.FLAG,
            "trustedLaunch": {"vtpm": FieldType.FLAG, "secureBoot": FieldType.FLAG},
        },
    }
    status_fields: ClassVar[Mapping[str, Field]] = {"localDNSState": FieldType.WORD}

    def catalog(self, pool: NodePool, snapshot: Snapshot, pricing: PricingData, rules: Rules) -> PoolCatalog:
        region = pricing.region(AzureRegion)
        without_prices = _ONLY_REGIONAL_ZONE if rules.azure_offers_every_sku_regionally else NO_CATALOG
        if region is None:
            return without_prices
        node_class = snapshot.node_classes.get(pool.node_class)
        if node_class is None and not is_node_class_hidden(snapshot, pool):
            return NO_NODE_CLASS
        settings = _settings(node_class or NodeClass(pool.node_class, {}, {}), snapshot, region.name, rules)
        unknown = "" if node_class else "node-class-unreadable"
        asks_for_more = not ONLY_IN_SKU_LIST.isdisjoint([*pool.labels, *(each.key for each in pool.requirements)])
        if not region.skus and (asks_for_more or settings.encryption_at_host or settings.trusted_launch):
            unknown = "no-skus"
        return pricing.caches.of(_AzureCatalogs).get(
            (settings, unknown),
            lambda: replace(
                azure_catalog(region, settings), unknown_reason=unknown, seen_zones=without_prices.seen_zones
            ),
        )

    def drift(self, before: NodeClass, after: NodeClass, claim: NodeClaim) -> Drift:
        """Every field but the tags is hashed. Outside `_DEFAULTS`, a difference may be only a default spelled out."""
        if not before.spec:  # an older snapshot kept no field of it
            return super().drift(before, after, claim)
        old, new = ({**each.digests, **_DEFAULTS, **each.spec, "tags": None} for each in (before, after))
        if any(old[name] != new[name] for name in _DEFAULTS):
            return Drift("NodeClassDrift")
        return Drift(is_possible=old != new)


def azure_region_of(snapshot: Snapshot) -> str:
    """Return the region that Karpenter launches in, or "" if no node of Azure's shows one."""
    labels = [claim.labels for claim in snapshot.claims if claim.node_class.provider == AKS]
    labels += (node.labels for node in snapshot.nodes if node.provider_id.startswith("azure:"))
    seen = Counter(filter(None, (each.get(REGION) or each.get(ZONE, "").rpartition("-")[0] for each in labels)))
    return max(sorted(seen), key=seen.__getitem__, default="").lower()


def _settings(node_class: NodeClass, snapshot: Snapshot, region: str, rules: Rules) -> AksSettings:
    spec: Mapping[str, Any] = {**_DEFAULTS, **node_class.spec}
    security = spec.get("security", {})
    is_zonal = any(node.labels.get(ZONE, "").startswith(f"{region}-") for node in snapshot.nodes)
    return AksSettings(
        os_sku="AzureLinux" if spec["imageFamily"] == "AzureLinux" else "Ubuntu",
        os_disk_gb=spec["osDiskSizeGB"],
        max_pods=spec["maxPods"] or _default_max_pods(snapshot),
        fips=spec.get("fipsMode") == "FIPS",
        encryption_at_host=security.get("encryptionAtHost", False),
        trusted_launch=any(security.get("trustedLaunch", {}).values()),
        local_dns=node_class.status.get("localDNSState") == "Enabled",
        artifact_streaming=spec.get("artifactStreaming", {}).get("enabled", False),
        installs_gpu_driver=spec.get("gpu", {}).get("mode") != "None",
        vm_memory_overhead=snapshot.settings.vm_memory_overhead,
        every_sku_is_regional=rules.azure_offers_every_sku_regionally,
        cluster=next((node.labels[CLUSTER] for node in snapshot.nodes if CLUSTER in node.labels), ""),
        zones=frozenset(f"{region}-{number}" for number in "123") if is_zonal else frozenset({AZURE_NO_ZONE}),
        launched=frozenset(_launched_sizes(snapshot)),
    )


def _default_max_pods(snapshot: Snapshot) -> int:
    """Return what NodeClaims got by default. It depends on the network plugin, which nothing else shows."""
    by_default = {ref for ref, each in snapshot.node_classes.items() if "maxPods" not in each.spec}
    limits = (
        claim.capacity.get("pods")
        for claim in snapshot.claims
        if claim.node_class in by_default and not is_true(claim.conditions, "Drifted")
    )
    return next((limit for limit in limits if limit in (30, 110, _PODS_WITH_OVERLAY)), _PODS_WITH_OVERLAY)


def _launched_sizes(snapshot: Snapshot) -> Iterator[tuple[str, Sku]]:
    for claim in snapshot.claims:
        labels, capacity = claim.labels, claim.capacity
        mib = labels.get(f"{OWN}sku-memory", "")
        if mib.isdecimal() and "cpu" in capacity and INSTANCE_TYPE in labels:
            gpus = capacity.get("nvidia.com/gpu") or capacity.get("amd.com/gpu", 0)
            yield labels[INSTANCE_TYPE], Sku(capacity["cpu"] // 1000, int(mib) / 1024, labels.get(ARCH, "amd64"), gpus)
