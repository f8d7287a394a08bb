"""The Azure provider: which SKUs an AKSNodeClass gets, with their labels, resources and offerings."""

import math
import re
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any, ClassVar

from kubectl_consolidate.catalog.azure.skus import AKS, AzureRegion, Sku, SkuName, parse_name, sku_from_name
from kubectl_consolidate.catalog.model import InstanceType, MemoryAccount, Offering, OfferingKey, PoolCatalog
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
from kubectl_consolidate.cluster.labels import (
    ARCH,
    AZURE_NO_ZONE,
    CAPACITY_TYPE,
    INSTANCE_TYPE,
    ON_DEMAND,
    OS,
    REGION,
    SPOT,
    WELL_KNOWN,
    ZONE,
)
from kubectl_consolidate.cluster.meta import MIB, is_true
from kubectl_consolidate.cluster.nodes import NodeClaim, NodeClass, NodePool
from kubectl_consolidate.cluster.rules import Rules
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.value import Value, replace

OWN = "karpenter.azure.com/"
OF_AKS = "kubernetes.azure.com/"
CLUSTER = f"{OF_AKS}cluster"
_SCOPE = f"{OWN}placement-scope"
_ULTRA_SSD = f"{OWN}sku-storage-ultra-ssd"
_ACCELERATED = f"{OWN}sku-networking-accelerated"
_HYPERV = f"{OWN}sku-hyperv-generation"
_EPHEMERAL_OS = f"{OWN}sku-storage-ephemeralos-maxsize"
ONLY_IN_SKU_LIST = frozenset({_ULTRA_SSD, _ACCELERATED, _HYPERV, _EPHEMERAL_OS})

# The share of each bracket that the kubelet reserves, by where the bracket ends: in cores, and in GiB.
_RESERVED_CPU = {1: 0.06, 2: 0.04, 4: 0.02, math.inf: 0.01}
_RESERVED_MEMORY = {4: 0.25, 8: 0.2, 16: 0.1, 128: 0.06, math.inf: 0.02}
_EVICTION = 750 * MIB
# Confidential and barred sizes, and GPUs that the provider has no image for.
_NEVER_USED = re.compile(r"Standard_([DE]C.*|E64is?_v3|N(CC|G|P).*|NV[0-9]+(as_v4|s_v2))")
_GPUS_OF_AMD = ("MI300X", "V710")
_GPUS_ON_AZURE_LINUX = re.compile(r".*_(T4|A10|A100|H100|H200)_.*|Standard_(NC[0-9]+r?s_v3|ND(40|96a).*)")

_DEFAULTS = {"imageFamily": "Ubuntu", "osDiskSizeGB": 128, "maxPods": None}
_PODS_WITH_OVERLAY = 250
_ONLY_REGIONAL_ZONE = replace(NO_CATALOG, seen_zones=frozenset({AZURE_NO_ZONE}))


class AzureProvider(Provider):
    """Azure's provider, self-hosted or as Node Auto Provisioning."""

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
        region = pricing.region
        empty = _ONLY_REGIONAL_ZONE if rules.azure_offers_every_sku_regionally else NO_CATALOG
        if not isinstance(region, AzureRegion):
            return empty
        node_class = snapshot.node_classes.get(pool.node_class)
        if node_class is None and not is_node_class_hidden(snapshot, pool):
            return NO_NODE_CLASS
        settings = _settings(node_class or NodeClass(pool.node_class, {}, {}), snapshot, region.name, rules)
        unknown = "" if node_class else "node-class-unreadable"
        asks_for_more = not ONLY_IN_SKU_LIST.isdisjoint([*pool.labels, *(each.key for each in pool.requirements)])
        if not region.skus and (asks_for_more or settings.encryption_at_host or settings.trusted_launch):
            unknown = "no-skus"
        return pricing.remembered(
            "catalogs",
            (settings, unknown),
            lambda: replace(_catalog(region, settings), unknown_reason=unknown, seen_zones=empty.seen_zones),
        )

    def drift(self, before: NodeClass, after: NodeClass, claim: NodeClaim) -> Drift:
        # Every field but the tags is hashed. Outside `_DEFAULTS`, a difference may be only a default spelled out.
        if not before.spec:  # an older snapshot kept no field of it
            return super().drift(before, after, claim)
        old, new = ({**each.digests, **_DEFAULTS, **each.spec, "tags": None} for each in (before, after))
        if any(old[name] != new[name] for name in _DEFAULTS):
            return Drift("NodeClassDrift")
        return Drift(is_possible=old != new)


class AksSettings(Value):
    """All that shapes a catalog besides the region. The cluster shows it, mostly in the node class."""

    os_sku: str
    os_disk_gb: int
    max_pods: int
    fips: bool
    encryption_at_host: bool
    trusted_launch: bool
    local_dns: bool
    artifact_streaming: bool
    installs_gpu_driver: bool
    vm_memory_overhead: float
    every_sku_is_regional: bool
    cluster: str
    zones: frozenset[str]
    launched: frozenset[tuple[str, Sku]]  # the sizes that NodeClaims show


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


def _catalog(region: AzureRegion, settings: AksSettings) -> PoolCatalog:
    types, unmodelled, outlines = {}, {}, {}
    launched = dict(sorted(settings.launched))
    zones = sorted({AZURE_NO_ZONE, *settings.zones, *(zone for sku in region.skus.values() for zone in sku.zones)})
    for name in sorted({*region.prices, *region.skus}):
        if not (parts := parse_name(name)):
            continue
        sku = region.skus.get(name) if region.skus else sku_from_name(parts) or launched.get(name)
        offerings = _offerings(name, zones, region, settings)
        is_usable = not (parts.is_constrained or _NEVER_USED.fullmatch(name)) and any(o.available for o in offerings)
        if is_usable and sku and _suits(name, parts, sku, settings):
            types[name] = _instance_type(name, parts, sku, offerings, region, settings)
            continue
        unmodelled[name] = offerings
        if is_usable and not sku and parts.number >= 2:
            outlines[name] = InstanceType(name, _name_labels(name, parts), {"cpu": parts.number * 1000}, {}, offerings)
    well_known = WELL_KNOWN.union({CLUSTER}, ONLY_IN_SKU_LIST, *(each.labels for each in types.values()))
    return PoolCatalog(types, well_known, unmodelled=unmodelled, outlines=outlines)


def _suits(name: str, parts: SkuName, sku: Sku, settings: AksSettings) -> bool:
    can_launch_trusted = "2" in sku.hyperv_generations and "TrustedLaunchDisabled" not in sku.features
    return not (
        sku.cpus < (4 if settings.local_dns else 2)
        or sku.memory_gib < 3.5
        or (settings.encryption_at_host and "EncryptionAtHostSupported" not in sku.features)
        or (settings.trusted_launch and not can_launch_trusted)
        or (settings.artifact_streaming and sku.arch == "arm64")
        or (settings.installs_gpu_driver and parts.accelerator in _GPUS_OF_AMD)
        or (sku.gpus and settings.os_sku == "AzureLinux" and not _GPUS_ON_AZURE_LINUX.fullmatch(name))
    )


def _offerings(name: str, zones: list[str], region: AzureRegion, settings: AksSettings) -> tuple[Offering, ...]:
    """Return an offering for every zone, so that any running node has a price.

    One with no price is unavailable here. The provider gives it 999, at which it is never the cheaper one.
    """
    listed = region.skus.get(name)
    sold_in = set(listed.zones if listed else settings.zones - {AZURE_NO_ZONE})
    if settings.every_sku_is_regional or not sold_in:
        sold_in.add(AZURE_NO_ZONE)
    offerings = []
    for capacity_type in (ON_DEMAND, SPOT):
        price = region.prices.get(name, {}).get(capacity_type)
        other = region.cloud_services_prices.get(name, {}).get(capacity_type)
        spread = (min(price, other), max(price, other)) if price and other else None
        is_sold = (capacity_type == ON_DEMAND or "LowPriorityCapable" in listed.features) if listed else not region.skus
        for zone in zones:
            key = _offering_key(zone, capacity_type, bool(listed and zone in listed.ultra_ssd_zones))
            available = is_sold and price is not None and zone in sold_in
            offerings.append(Offering(key, price, available, spread=spread))
    return tuple(offerings)


@cache
def _offering_key(zone: str, capacity_type: str, has_ultra_ssd: bool) -> OfferingKey:
    priority = ("spot" if capacity_type == SPOT else "regular",)
    labels = {
        _SCOPE: ("regional" if zone == AZURE_NO_ZONE else "zonal",),
        _ULTRA_SSD: ("false", "true") if has_ultra_ssd else ("false",),
        f"{OF_AKS}priority": priority,
        f"{OF_AKS}scalesetpriority": priority,
    }
    return OfferingKey(zone, capacity_type, tuple(labels.items()))


def _instance_type(
    name: str, parts: SkuName, sku: Sku, offerings: tuple[Offering, ...], region: AzureRegion, settings: AksSettings
) -> InstanceType:
    nominal, whole_gib = int(sku.memory_gib * 1024 * MIB), int(sku.memory_gib) * 1024 * MIB
    memory = whole_gib - math.ceil(whole_gib * settings.vm_memory_overhead)
    reserved = int(1024 * _bracketed(sku.memory_gib, _RESERVED_MEMORY)) * MIB
    maker = "amd" if parts.accelerator in _GPUS_OF_AMD else "nvidia"
    capacity = {
        "cpu": sku.cpus * 1000,
        "memory": memory,
        "pods": settings.max_pods,
        "ephemeral-storage": settings.os_disk_gb * 10**9,
        **({f"{maker}.com/gpu": sku.gpus} if sku.gpus else {}),
    }
    allocatable = capacity | {
        "cpu": capacity["cpu"] - int(1000 * _bracketed(sku.cpus, _RESERVED_CPU)),
        "memory": memory - reserved - _EVICTION,
    }
    is_premium = "PremiumIO" in sku.features if region.skus else "s" in parts.features or parts.family == "DS"
    values = {
        ARCH: sku.arch,
        OS: "linux",
        REGION: region.name,
        **{f"{domain}sku-cpu": str(sku.cpus) for domain in (OWN, OF_AKS)},
        **{f"{domain}sku-memory": str(nominal // MIB) for domain in (OWN, OF_AKS)},
        f"{OWN}sku-gpu-count": str(sku.gpus),
        f"{OWN}sku-gpu-manufacturer": maker if sku.gpus else "",
        f"{OWN}sku-storage-premium-capable": str(is_premium).lower(),
        f"{OF_AKS}os-sku": settings.os_sku,
        f"{OF_AKS}fips_enabled": "true" if settings.fips else "",
        **({CLUSTER: settings.cluster} if settings.cluster else {}),
    }
    labels = _name_labels(name, parts) | {key: (value,) if value else () for key, value in values.items()}
    labels |= _offered_labels(frozenset(each.key for each in offerings if each.available))
    labels[f"{OF_AKS}mode"] = ("user", "system")
    if region.skus:
        labels[_ACCELERATED] = (str("AcceleratedNetworkingEnabled" in sku.features).lower(),)
        labels[_HYPERV] = sku.hyperv_generations
        labels[_EPHEMERAL_OS] = (str(sku.ephemeral_os_gb),) if sku.ephemeral_os_gb else ()
    account = MemoryAccount(nominal, vm_overhead=nominal - memory, kube_reserved=reserved, eviction=_EVICTION)
    return InstanceType(name, labels, capacity, allocatable, offerings, account)


def _name_labels(name: str, parts: SkuName) -> dict[str, tuple[str, ...]]:
    return {
        INSTANCE_TYPE: (name,),
        f"{OWN}sku-name": (name,),
        f"{OWN}sku-family": (parts.family[0],),
        f"{OWN}sku-series": (parts.series,),
        f"{OWN}sku-version": (str(parts.version),),
        f"{OWN}sku-gpu-name": (parts.accelerator,) if parts.accelerator else (),
    }


@cache
def _offered_labels(offered: frozenset[OfferingKey]) -> dict[str, tuple[str, ...]]:
    values: dict[str, set[str]] = {}
    for each in offered:
        for key, own in ((ZONE, (each.zone,)), (CAPACITY_TYPE, (each.capacity_type,)), *each.labels):
            values.setdefault(key, set()).update(own)
    return {key: tuple(sorted(own)) for key, own in values.items()}


def _bracketed(amount: float, shares: Mapping[float, float]) -> float:
    total, start = 0.0, 0.0
    for end, share in shares.items():
        total += max(min(amount, end) - start, 0) * share
        start = end
    return total
