"""The instance types that an AKSNodeClass gets: which SKUs, and their labels, resources and offerings."""

import math
import re
from collections.abc import Mapping
from functools import cache

from kubectl_consolidate.catalog.azure.skus import AzureRegion, Sku, SkuName, parse_name, sku_from_name
from kubectl_consolidate.catalog.model import InstanceType, MemoryAccount, Offering, OfferingKey, PoolCatalog
from kubectl_consolidate.cluster import labels as keys
from kubectl_consolidate.cluster.labels import AZURE_NO_ZONE, ON_DEMAND, SPOT
from kubectl_consolidate.cluster.meta import MIB
from kubectl_consolidate.value import Value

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


def azure_catalog(region: AzureRegion, settings: AksSettings) -> PoolCatalog:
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
    well_known = keys.WELL_KNOWN.union({CLUSTER}, ONLY_IN_SKU_LIST, *(each.labels for each in types.values()))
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
        keys.ARCH: sku.arch,
        keys.OS: "linux",
        keys.REGION: region.name,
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
        keys.INSTANCE_TYPE: (name,),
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
        for key, own in ((keys.ZONE, (each.zone,)), (keys.CAPACITY_TYPE, (each.capacity_type,)), *each.labels):
            values.setdefault(key, set()).update(own)
    return {key: tuple(sorted(own)) for key, own in values.items()}


def _bracketed(amount: float, shares: Mapping[float, float]) -> float:
    total, start = 0.0, 0.0
    for end, share in shares.items():
        total += max(min(amount, end) - start, 0) * share
        start = end
    return total
