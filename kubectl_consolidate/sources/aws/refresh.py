"""Asks AWS for a region's instance types and prices, with the queries that Karpenter makes."""

import json
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from kubectl_consolidate.catalog.aws.specs import Ec2Region, currency_of, specs_from_records
from kubectl_consolidate.catalog.pricing_data import Refreshed
from kubectl_consolidate.cluster.times import format_time
from kubectl_consolidate.errors import ConsolidateError
from kubectl_consolidate.sources.aws.cache import save_region
from kubectl_consolidate.sources.aws.public import fetch_public
from kubectl_consolidate.sources.feeds import Feeds

_LINUX_ON_DEMAND = {
    "serviceCode": "AmazonEC2",
    "operatingSystem": "Linux",
    "preInstalledSw": "NA",
    "capacitystatus": "Used",
    "marketoption": "OnDemand",
}


def refresh_aws(region: str, source: str | None, now: float, feeds: Feeds) -> Refreshed:
    """Fetch and save a region. The API knows more than the feeds, so it is the default where it can be asked."""
    if source is None:
        source = "aws-api" if not feeds.mirror and _has_credentials() else "public"
    if source == "aws-api":
        return save_region(_fetch_from_api(region, now, feeds.progress))
    return save_region(fetch_public(region, now, feeds))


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
    return Ec2Region(region, format_time(now), specs, zones, shared | metal, spot, source="aws-api")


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
