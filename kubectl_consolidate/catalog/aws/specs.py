"""What EC2 says about a region's instance types, cut down to the facts that Karpenter reads."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from kubectl_consolidate.catalog.pricing_data import Region
from kubectl_consolidate.cluster.labels import ON_DEMAND, SPOT

_REGION = re.compile(r"[a-z]{2,4}(?:-[a-z]+){1,2}-[0-9]+")
_ARCHITECTURES = {"x86_64": "amd64", "arm64": "arm64"}
_GPU_RESOURCES = {"NVIDIA": "nvidia.com/gpu", "AMD": "amd.com/gpu", "Habana": "habana.ai/gaudi"}

# Quirk: `computeRequirements` takes bandwidth from a table made of AWS's web pages, which disagree with the API here.
_PUBLISHED_BANDWIDTH = {
    "g7.2xlarge": 60000,
    "g7.4xlarge": 60000,
    "g7.8xlarge": 80000,
    "i7i.12xlarge": 28120,
    "i7ie.6xlarge": 12500,
    "i7ie.12xlarge": 25000,
    "i7ie.18xlarge": 37500,
    "i7ie.24xlarge": 50000,
    "i7ie.48xlarge": 100000,
    "i7ie.metal-24xl": 50000,
    "i7ie.metal-48xl": 100000,
    "i8g.12xlarge": 28120,
    "i8g.metal-48xl": 90000,
    "i8ge.48xlarge": 180000,
    "i8ge.metal-48xl": 180000,
}


class Spec(NamedTuple):
    """One instance type. Stored as a JSON array in this order, so a new field goes last and has a default."""

    arch: str
    cpus: int
    memory_mib: int
    cpu_maker: str
    clock_mhz: int
    hypervisor: str  # empty on bare metal
    card_interfaces: Sequence[int]  # the most ENIs on each network card
    default_card: int
    addresses_per_interface: int
    network_mbps: int | None
    ebs_mbps: int | None
    disk_gb: int
    # Of "on-demand", "spot", "nvme", "ena", "encrypts" (in transit) and "nested" (virtualization).
    features: Sequence[str]
    efa_interfaces: int
    gpus: Sequence[tuple[str, str, int, int]]  # name, manufacturer, count, MiB of one
    neurons: Sequence[tuple[str, int, int]]  # name, count, cores of one
    accelerators: Sequence[tuple[str, str, int]]  # name, manufacturer, count

    @property
    def capacity_types(self) -> tuple[str, ...]:
        return tuple(each for each in (ON_DEMAND, SPOT) if each in self.features)

    def gpu_resources(self) -> dict[str, int]:
        counts: dict[str, int] = {}
        for _, maker, count, _ in self.gpus:
            if count and (resource := _GPU_RESOURCES.get(maker)):
                counts[resource] = counts.get(resource, 0) + count
        return counts


class Ec2Region(Region):
    """An AWS region's types and prices. Zones are keyed by ID, because each account names them differently."""

    specs: Mapping[str, Spec]
    zones: Mapping[str, Collection[str]]  # the types that each zone offers; empty if we do not know
    on_demand: Mapping[str, float]
    spot: Mapping[str, Mapping[str, float]]  # by type, then zone
    source: Literal["embedded", "aws-public", "aws-api"] = "embedded"
    lowest_spot: Mapping[str, float] = {}  # by type, where the zones' prices are not known
    prices_elsewhere: Mapping[str, float] = {}  # on-demand, to estimate missing ones from


def region_of_zone(zone: str) -> str:
    """Return the region of a zone, Local Zone or Wavelength Zone, or "" if the name is not one of AWS's."""
    match = _REGION.match(zone)
    return match[0] if match else ""


def currency_of(region: str) -> str:
    return "CNY" if region.startswith("cn-") else "USD"


def is_region_name(text: str) -> bool:
    return bool(_REGION.fullmatch(text))


def specs_from_records(records: Iterable[Mapping[str, Any]]) -> dict[str, Spec]:
    """Reduce `DescribeInstanceTypes` records, leaving out the types that Karpenter never asks for."""
    return {
        record["InstanceType"]: _spec(record, arch)
        for record in sorted(records, key=lambda record: record["InstanceType"])
        if "hvm" in record["SupportedVirtualizationTypes"] and (arch := _architecture(record))
    }


def _architecture(record: Mapping[str, Any]) -> str | None:
    return next(filter(None, map(_ARCHITECTURES.get, record["ProcessorInfo"]["SupportedArchitectures"])), None)


def _spec(record: Mapping[str, Any], arch: str) -> Spec:
    processor, network, ebs = record["ProcessorInfo"], record["NetworkInfo"], record.get("EbsInfo", {})
    optimized = ebs.get("EbsOptimizedInfo", {}) if ebs.get("EbsOptimizedSupport") == "default" else {}
    return Spec(
        arch=arch,
        cpus=record["VCpuInfo"]["DefaultVCpus"],
        memory_mib=record["MemoryInfo"]["SizeInMiB"],
        cpu_maker=processor.get("Manufacturer", ""),
        clock_mhz=round(processor.get("SustainedClockSpeedInGhz", 0) * 1000),
        hypervisor=record.get("Hypervisor", ""),
        card_interfaces=[card["MaximumNetworkInterfaces"] for card in network["NetworkCards"]],
        default_card=network["DefaultNetworkCardIndex"],
        addresses_per_interface=network["Ipv4AddressesPerInterface"],
        network_mbps=_PUBLISHED_BANDWIDTH.get(record["InstanceType"]) or _bandwidth(network),
        ebs_mbps=optimized.get("MaximumBandwidthInMbps"),
        disk_gb=record.get("InstanceStorageInfo", {}).get("TotalSizeInGB", 0),
        features=_features(record),
        efa_interfaces=network.get("EfaInfo", {}).get("MaximumEfaInterfaces", 0),
        gpus=[
            (gpu["Name"], gpu["Manufacturer"], gpu.get("Count", 0), gpu["MemoryInfo"]["SizeInMiB"])
            for gpu in record.get("GpuInfo", {}).get("Gpus", ())
        ],
        neurons=[
            (device["Name"], device["Count"], device["CoreInfo"]["Count"])
            for device in record.get("NeuronInfo", {}).get("NeuronDevices", ())
        ],
        accelerators=[
            (device["Name"], device["Manufacturer"], device["Count"])
            for device in record.get("InferenceAcceleratorInfo", {}).get("Accelerators", ())
        ],
    )


def _features(record: Mapping[str, Any]) -> list[str]:
    network = record["NetworkInfo"]
    has = {
        ON_DEMAND: ON_DEMAND in record["SupportedUsageClasses"],
        SPOT: SPOT in record["SupportedUsageClasses"],
        "nvme": record.get("InstanceStorageInfo", {}).get("NvmeSupport", "unsupported") != "unsupported",
        "ena": network.get("EnaSupport") != "unsupported",
        "encrypts": network.get("EncryptionInTransitSupported"),
        "nested": "nested-virtualization" in record["ProcessorInfo"].get("SupportedFeatures", ()),
    }
    return [feature for feature, present in has.items() if present]


def _bandwidth(network: Mapping[str, Any]) -> int | None:
    described = network.get("NetworkPerformance", "")
    if re.search("Low|Moderate|High", described):
        return None
    if fixed := re.fullmatch(r"(?:(\d+)x )?([\d.]+) Gigabit", described):
        return int(float(fixed[2]) * 1000 * int(fixed[1] or 1))
    return int(1000 * sum(card.get("BaselineBandwidthInGbps", 0) for card in network["NetworkCards"])) or None
