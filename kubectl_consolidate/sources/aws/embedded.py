"""The AWS catalog that ships with the package. tools/build_catalog.py writes it."""

import json
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from kubectl_consolidate.catalog.aws.specs import Ec2Region, Spec, currency_of

DATA = Path(__file__).parents[2] / "catalog" / "data"
PRICED_REGION = "us-east-1"


@cache
def _table(name: str) -> Any:
    return json.loads((DATA / f"aws-{name}.json").read_bytes())


@cache
def embedded_specs() -> dict[str, Spec]:
    return {name: Spec._make(row) for name, row in _table("types").items()}


def embedded_region(name: str) -> Ec2Region:
    """A region that we have no data on gets every type in every zone, and only estimated prices."""
    specs, region = embedded_specs(), _table("regions").get(name, {})
    zones = {zone: _types_in(mask) for zone, mask in region.get("zones", {}).items()}
    prices = _table("prices")
    on_demand = prices["onDemand"] if name == PRICED_REGION else _scaled(prices["onDemand"], region.get("factors"))
    elsewhere = prices["onDemand"] if name and currency_of(name) == "USD" else {}
    return Ec2Region(name, prices["asOf"], specs, zones, on_demand, {}, prices_elsewhere=elsewhere)


def with_public_prices(name: str, as_of: str, on_demand: dict[str, float], spot: dict[str, float]) -> Ec2Region:
    """Return a region with the public feeds' prices. They hold no sizes or zones, so those are the embedded ones."""
    return replace(embedded_region(name), source="aws-public", as_of=as_of, on_demand=on_demand, lowest_spot=spot)


def _types_in(mask: str) -> frozenset[str]:
    """Unpacks a hexadecimal mask, whose lowest bit stands for the first embedded type."""
    bits = reversed(f"{int(mask, 16):b}")
    return frozenset(name for name, bit in zip(embedded_specs(), bits, strict=False) if bit == "1")


def _scaled(prices: dict[str, float], factors: dict[str, float] | None) -> dict[str, float]:
    if not factors:
        return {}
    usual = sorted(factors.values())[(len(factors) - 1) // 2]
    return {name: round(price * factors.get(name.partition(".")[0], usual), 6) for name, price in prices.items()}
