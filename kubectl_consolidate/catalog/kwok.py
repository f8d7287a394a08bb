"""The KWOK provider, whose built-in instance types follow from a few rules."""

import re
from functools import cache

from kubectl_consolidate.catalog.fixed_types import fixed_catalog, fixed_type
from kubectl_consolidate.catalog.model import InstanceType, Offering, OfferingKey, PoolCatalog
from kubectl_consolidate.catalog.pricing_data import PriceSource, PricingData
from kubectl_consolidate.catalog.provider import Provider
from kubectl_consolidate.cluster.labels import (
    ARCH,
    ON_DEMAND,
    OS,
    SPOT,
)
from kubectl_consolidate.cluster.meta import Resources
from kubectl_consolidate.cluster.nodes import NodePool
from kubectl_consolidate.cluster.rules import Rules
from kubectl_consolidate.cluster.snapshot import Snapshot

KWOK = ("karpenter.kwok.sh", "KWOKNodeClass")

_KWOK_GIB_PER_CPU = {"c": 2, "s": 4, "m": 8}
_KWOK_OVERHEAD = {"cpu": 100, "memory": 10 * 2**20}
_KWOK_CPUS = (1, 2, 4, 8, 16, 32, 48, 64, 96, 128, 192, 256)
_KWOK_PRICE_SHARES = {
    OfferingKey(f"test-zone-{zone}", capacity_type): share
    for zone in "abcd"
    for capacity_type, share in ((ON_DEMAND, 1.0), (SPOT, 0.7))
}


class KwokProvider(Provider):
    node_class = KWOK
    built_in_prices = PriceSource("kwok", estimate=False)

    def catalog(self, pool: NodePool, snapshot: Snapshot, pricing: PricingData, rules: Rules) -> PoolCatalog:
        return _built_in_catalog()


@cache
def _built_in_catalog() -> PoolCatalog:
    return fixed_catalog(
        _built_in_kwok_type(family, cpus, arch, system)
        for family in _KWOK_GIB_PER_CPU
        for cpus in _KWOK_CPUS
        for arch in ("amd64", "arm64")
        for system in ("linux", "windows")
    )


def _built_in_kwok_type(family: str, cpus: int, arch: str, system: str) -> InstanceType:
    memory = cpus * _KWOK_GIB_PER_CPU[family] * 2**30
    price = 0.025 * cpus + 0.001 * (memory / 1e9)
    return kwok_type(
        f"{family}-{cpus}x-{arch}-{system}",
        arch,
        (system,),
        {"cpu": cpus * 1000, "memory": memory, "pods": min(16 * cpus, 1024), "ephemeral-storage": 20 * 2**30},
        tuple(Offering(key, price * share) for key, share in _KWOK_PRICE_SHARES.items()),
    )


def kwok_type(
    name: str, arch: str, systems: tuple[str, ...], capacity: Resources, offerings: tuple[Offering, ...]
) -> InstanceType:
    cpu = f"{capacity['cpu']}m" if capacity["cpu"] % 1000 else str(capacity["cpu"] // 1000)
    family, *rest = re.split(r"[.-]", name, maxsplit=1)
    aws_style = re.fullmatch(r"\w+\.(\w+)", name)
    facts = {
        "family": family if rest else name[:1],
        "size": aws_style[1] if aws_style else cpu,
        "cpu": cpu,
        "memory": _canonical(capacity["memory"]),
    }
    labels = {f"karpenter.kwok.sh/instance-{fact}": (value,) for fact, value in facts.items()}
    return fixed_type(name, {ARCH: (arch,), OS: systems, **labels}, capacity, _KWOK_OVERHEAD, offerings)


def _canonical(amount: int) -> str:
    """Format the amount as Kubernetes prints a binary quantity."""
    for suffix, power in (("Ti", 40), ("Gi", 30), ("Mi", 20), ("Ki", 10)):
        if not amount % 2**power:
            return f"{amount >> power}{suffix}"
    return str(amount)
