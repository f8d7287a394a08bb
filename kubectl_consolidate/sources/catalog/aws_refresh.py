"""`catalog refresh` for an AWS region: from its API, with Karpenter's queries, or from the feeds of its price pages."""

import json
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any
from urllib.parse import quote

from kubectl_consolidate.catalog.aws.region import Ec2Region, PublicPrices, Spec, currency_of, is_region_name
from kubectl_consolidate.catalog.pricing_data import Refreshed, Region
from kubectl_consolidate.cluster.labels import ON_DEMAND, SPOT
from kubectl_consolidate.cluster.times import format_time
from kubectl_consolidate.errors import ConsolidateError
from kubectl_consolidate.sources.catalog.feeds import FeedError, Feeds
from kubectl_consolidate.sources.catalog.regions import ec2_region, save_region

_LOCATIONS_FEED = "https://b0.p.awsstatic.com/locations/1.0/aws/current/locations.json"
_ON_DEMAND_FEED = (
    "https://b0.p.awsstatic.com/pricing/2.0/meteredUnitMaps/ec2/USD/current/ec2-ondemand-without-sec-sel"
    "/{location}/Linux/index.json"
)
_SPOT_FEED = "https://website.spot.ec2.aws.a2z.com/spot.json"
_LINUX_ON_DEMAND = {
    "serviceCode": "AmazonEC2",
    "operatingSystem": "Linux",
    "preInstalledSw": "NA",
    "capacitystatus": "Used",
    "marketoption": "OnDemand",
}
_ARCHITECTURES = {"x86_64": "amd64", "arm64": "arm64"}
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


def refresh_aws(name: str, source: str | None, now: float, feeds: Feeds) -> Refreshed:
    """Fetch and save a region. The API knows more than the feeds, so it is the default where it can be asked."""
    fetched: Region
    if source == "aws-api" or (source is None and not feeds.mirror and _has_credentials()):
        fetched = _fetch_from_api(name, now, feeds.progress)
    else:
        fetched = PublicPrices(name, format_time(now), _public_on_demand(name, feeds), _public_spot(name, feeds))
    region = ec2_region(name, fetched)
    spot_prices = sum(map(len, region.spot.values())) + len(region.lowest_spot)
    return Refreshed(name, region.as_of, save_region(fetched), len(region.specs), len(region.on_demand), spot_prices)


def _public_on_demand(region: str, feeds: Feeds) -> dict[str, float]:
    with feeds.read(_LOCATIONS_FEED, "AWS's list of regions") as places:
        names = {place["code"]: str(name) for name, place in places.items() if place["type"] == "AWS Region"}
        if not names:
            raise FeedError("the reply lists none")
    if region not in names:
        raise ConsolidateError(f"AWS's public feeds do not cover {region}; with credentials, try --source aws-api")
    url = _ON_DEMAND_FEED.format(location=quote(names[region], safe="()"))
    with feeds.read(url, f"the on-demand prices of {region}") as feed:
        prices = _prices((row["Instance Type"], row["price"]) for row in feed["regions"][names[region]].values())
        if not prices:
            raise FeedError("the reply lists none")
    return prices


def _public_spot(region: str, feeds: Feeds) -> dict[str, float]:
    """Return nothing for a region that the feed leaves out, as it does GovCloud and the Middle East."""
    with feeds.read(_SPOT_FEED, f"the spot prices of {region}") as feed:
        by_region = {each["region"]: each["instanceTypes"] for each in feed["config"]["regions"]}
        prices = _prices(
            (size["size"], column["prices"]["USD"])
            for group in by_region.get(region, ())
            for size in group["sizes"]
            for column in size["valueColumns"]
            if column["name"] == "linux"
        )
        if not prices and (region in by_region or not any(map(is_region_name, map(str, by_region)))):
            raise FeedError("the reply lists none")
    return prices


def _prices(rows: Iterable[tuple[str, Any]]) -> dict[str, float]:
    """Return the prices by instance type. What is not sold has a price of 0 or "N/A*"."""
    prices = {name.strip(): float(price) for name, price in rows if not str(price).startswith("N/A")}
    if not all(0 <= price < math.inf for price in prices.values()):
        raise ValueError("a price is negative or not finite")
    return {name: price for name, price in sorted(prices.items()) if price}


def _has_credentials() -> bool:
    try:
        import boto3
        from botocore.exceptions import BotoCoreError, ClientError
    except ImportError:
        return False
    try:
        return boto3.Session().get_credentials() is not None
    except (BotoCoreError, ClientError):
        return False


def _fetch_from_api(region: str, now: float, progress: Callable[[str], None]) -> Ec2Region:
    try:
        import boto3
        from botocore.config import Config
        from botocore.exceptions import BotoCoreError, ClientError
    except ImportError as error:
        raise ConsolidateError(
            "--source aws-api needs boto3: install the package's aws extra, or boto3 itself"
        ) from error

    try:
        session = boto3.Session()
        config = Config(connect_timeout=10, retries={"mode": "standard"})
        ec2 = session.client("ec2", region, config=config)
        pricing = session.client("pricing", pricing_region(session, region), config=config)
        return _fetch(ec2, pricing, region, now, progress)
    except (BotoCoreError, ClientError) as error:
        raise ConsolidateError(
            f"AWS did not answer for {region}: {error}. --source public needs no credentials"
        ) from error
    except (KeyError, TypeError, ValueError) as error:
        raise ConsolidateError(f"AWS's answer for {region} cannot be understood: {error!r}") from error


def pricing_region(session: Any, region: str) -> str:
    """Return where to ask the Pricing API: in the region's own partition, and on its continent if possible."""
    offered: list[str] = session.get_available_regions("pricing", session.get_partition_for_region(region))
    if not offered:
        raise ConsolidateError(f"AWS has no Pricing API for {region}; try --source public")
    nearby = (each for each in offered if each.partition("-")[0] == region.partition("-")[0])
    return next(nearby, offered[-1])


def _fetch(ec2: Any, pricing: Any, region: str, now: float, progress: Callable[[str], None]) -> Ec2Region:
    progress(f"Reading the instance types of {region}")
    specs = specs_from_records(_pages(ec2, "describe_instance_types", "InstanceTypes", 100))
    zones: dict[str, set[str]] = {}
    by_id = {"LocationType": "availability-zone-id"}
    for offering in _pages(ec2, "describe_instance_type_offerings", "InstanceTypeOfferings", 1000, **by_id):
        zones.setdefault(offering["Location"], set()).add(offering["InstanceType"])
    progress(f"Reading the spot prices of {region}")
    spot = _spot_prices(ec2, now)
    progress(f"Reading the on-demand prices of {region}")
    shared = _list_prices(pricing, region, tenancy="Shared", productFamily="Compute Instance")
    metal = _list_prices(pricing, region, tenancy="Dedicated", productFamily="Compute Instance (bare metal)")
    answers = {"instance types": specs, "zones": zones, "spot prices": spot, "on-demand prices": shared}
    if empty := [what for what, answer in answers.items() if not answer]:
        raise ConsolidateError(f"AWS lists no {empty[0]} for {region}; nothing was saved")
    sold = {zone: frozenset(names) for zone, names in zones.items()}
    return Ec2Region(region, format_time(now), specs, sold, shared | metal, spot)


def _pages(client: Any, operation: str, key: str, size: int, **arguments: Any) -> Iterator[Any]:
    for page in client.get_paginator(operation).paginate(PaginationConfig={"PageSize": size}, **arguments):
        yield from page.get(key, ())


def _spot_prices(ec2: Any, now: float) -> dict[str, dict[str, float]]:
    zone_ids = {zone["ZoneName"]: zone["ZoneId"] for zone in ec2.describe_availability_zones()["AvailabilityZones"]}
    current = {"ProductDescriptions": ["Linux/UNIX", "Linux/UNIX (Amazon VPC)"], "StartTime": format_time(now)}
    records = _pages(ec2, "describe_spot_price_history", "SpotPriceHistory", 1000, **current)
    prices: dict[str, dict[str, float]] = {}
    for record in sorted(records, key=lambda record: record["Timestamp"]):
        if zone := zone_ids.get(record["AvailabilityZone"]):
            prices.setdefault(record["InstanceType"], {})[zone] = float(record["SpotPrice"])
    return prices


def _list_prices(pricing: Any, region: str, **terms: str) -> dict[str, float]:
    wanted = {"regionCode": region, **_LINUX_ON_DEMAND, **terms}
    filters = [{"Type": "TERM_MATCH", "Field": field, "Value": value} for field, value in wanted.items()]
    products = _pages(pricing, "get_products", "PriceList", 100, ServiceCode="AmazonEC2", Filters=filters)
    return {
        product["product"]["attributes"]["instanceType"]: price
        for product in map(json.loads, products)
        for price in _hourly_prices(product, currency_of(region))
        if price > 0
    }


def _hourly_prices(product: Mapping[str, Any], currency: str) -> Iterator[float]:
    for term in product["terms"].get("OnDemand", {}).values():
        for dimension in term["priceDimensions"].values():
            yield float(dimension["pricePerUnit"].get(currency, 0))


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
