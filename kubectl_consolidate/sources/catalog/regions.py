"""Finds a cluster's region, and what is stored of it: the file that `catalog refresh` wrote, or the embedded data."""

import json
import os
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import msgspec
from msgspec import to_builtins

from kubectl_consolidate.catalog.aws.region import (
    Ec2Region,
    PublicPrices,
    Spec,
    currency_of,
    is_region_name,
    region_of_zone,
)
from kubectl_consolidate.catalog.azure.skus import AKS, AzureRegion, is_azure_region
from kubectl_consolidate.catalog.forms import checked, prices_time
from kubectl_consolidate.catalog.pricing_data import Region
from kubectl_consolidate.cluster.labels import NODE_POOL, REGION, ZONE
from kubectl_consolidate.cluster.meta import Labels
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.errors import ConsolidateError
from kubectl_consolidate.sources.writing import write_atomically
from kubectl_consolidate.value import replace

_KINDS: Mapping[type[Region], str] = {
    Ec2Region: "AwsRegion",
    PublicPrices: "AwsPublicPrices",
    AzureRegion: "AzureRegion",
}
_VERSION = 1
# tools/build_catalog.py writes the embedded catalog here.
DATA = Path(__file__).parents[2] / "catalog" / "data"
PRICED_REGION = "us-east-1"


def cloud_of(region: str) -> str:
    """Return the cloud whose regions have such names, or ""."""
    if is_region_name(region):
        return "aws"
    return "azure" if is_azure_region(region) else ""


def aws_region_of(snapshot: Snapshot) -> str:
    """Return the region that Karpenter launches in, or "" if the cluster shows none.

    Other nodes, such as hybrid ones, may be anywhere, so they count only when nothing of Karpenter's tells.
    """
    managed = [each.labels for group in (snapshot.claims, snapshot.nodes) for each in group if NODE_POOL in each.labels]
    subnets = [subnet for each in snapshot.node_classes.values() for subnet in each.status.get("subnets", ())]
    logged = snapshot.log.claims if snapshot.log else ()
    return (
        _commonest(map(_region_in, managed))
        or _commonest(region_of_zone(subnet.get("zone", "")) for subnet in subnets)
        or _commonest(region_of_zone(claim.zone) for claim in logged)
        or _commonest(_region_in(node.labels) for node in snapshot.nodes if node.provider_id.startswith("aws:"))
    )


def _region_in(labels: Labels) -> str:
    return labels.get(REGION) or region_of_zone(labels.get(ZONE, ""))


def azure_region_of(snapshot: Snapshot) -> str:
    """Return the region that Karpenter launches in, or "" if no node of Azure's shows one."""
    labels = [claim.labels for claim in snapshot.claims if claim.node_class.provider == AKS]
    labels += (node.labels for node in snapshot.nodes if node.provider_id.startswith("azure:"))
    return _commonest(each.get(REGION) or each.get(ZONE, "").rpartition("-")[0] for each in labels).lower()


def _commonest(regions: Iterable[str]) -> str:
    seen = Counter(filter(None, regions))
    return max(sorted(seen), key=seen.__getitem__, default="")


def cache_path(cloud: str, region: str) -> Path:
    """Return the file of a region, whose name the caller has checked."""
    base = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(base, "kubectl-consolidate", f"{cloud}-{region}.json")


def save_region(region: Region) -> str:
    """Write the region for later runs, and return its file."""
    path = cache_path(region.cloud, region.name)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ConsolidateError(f"cannot write {path}: {error.strerror}") from None
    write_atomically(str(path), [json.dumps(region_to_json(region), separators=(",", ":"))])
    return str(path)


def fetched_region(cloud: str, name: str, saved: Mapping[str, Any] | None = None) -> Region | None:
    """Return the region that a snapshot has `saved`, or else the cached one. Raise ValueError if it cannot be used."""
    if saved is not None:
        return _region_from_json(saved[cloud], cloud, "The snapshot's catalog") if cloud in saved else None
    if cloud_of(name) != cloud:
        return None
    path = cache_path(cloud, name)
    try:
        document = json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, ValueError) as error:
        raise ValueError(f"{path} cannot be read ({error})") from error
    return _region_from_json(document, cloud, str(path))


def region_to_json(region: Region) -> dict[str, Any]:
    return {"kind": _KINDS[type(region)], "version": _VERSION, **to_builtins(region, order="deterministic")}


def _region_from_json(document: Any, cloud: str, origin: str) -> Region:
    stated = (document.get("kind"), document.get("version")) if isinstance(document, dict) else None
    form = next((form for form, kind in _KINDS.items() if form.cloud == cloud and stated == (kind, _VERSION)), None)
    if form is None:
        raise ValueError(f"{origin} is not in a format that this release reads")
    try:
        region = checked(document, form)
        prices_time(region.as_of)
    except ValueError as error:
        raise ValueError(f"{origin} is damaged") from error
    return region


def ec2_region(name: str, fetched: Region | None = None) -> Ec2Region:
    """Return all that we know of an AWS region. The public feeds hold no sizes or zones, so those are the embedded."""
    if isinstance(fetched, Ec2Region):
        return fetched
    if isinstance(fetched, PublicPrices):
        region = replace(embedded_region(fetched.name), source="aws-public", as_of=fetched.as_of)
        return replace(region, on_demand=fetched.on_demand, lowest_spot=fetched.lowest_spot)
    return embedded_region(name)


@cache
def embedded_specs() -> dict[str, Spec]:
    return msgspec.json.decode((DATA / "aws-types.json").read_bytes(), type=dict[str, Spec])


@cache
def embedded_region(name: str) -> Ec2Region:
    """Return the region that ships with us. One that we lack has every type in every zone, at estimated prices."""
    region = msgspec.json.decode((DATA / "aws-regions.json").read_bytes()).get(name, {})
    prices = msgspec.json.decode((DATA / "aws-prices.json").read_bytes())
    zones = {zone: _types_in(mask) for zone, mask in region.get("zones", {}).items()}
    on_demand = prices["onDemand"] if name == PRICED_REGION else _scaled(prices["onDemand"], region.get("factors"))
    elsewhere = prices["onDemand"] if name and currency_of(name) == "USD" else {}
    specs = embedded_specs()
    return Ec2Region(name, prices["asOf"], specs, zones, on_demand, {}, "embedded", prices_elsewhere=elsewhere)


def _types_in(mask: str) -> frozenset[str]:
    """Unpack a hexadecimal mask, whose lowest bit stands for the first embedded type."""
    bits = reversed(f"{int(mask, 16):b}")
    return frozenset(name for name, bit in zip(embedded_specs(), bits, strict=False) if bit == "1")


def _scaled(prices: dict[str, float], factors: dict[str, float] | None) -> dict[str, float]:
    if not factors:
        return {}
    usual = sorted(factors.values())[(len(factors) - 1) // 2]
    return {name: round(price * factors.get(name.partition(".")[0], usual), 6) for name, price in prices.items()}
