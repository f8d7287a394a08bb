"""Instance types that are spelled out rather than derived from a node class: those of a file, and KWOK's."""

import re
from collections.abc import Iterable, Mapping
from functools import cache

from kubectl_consolidate.catalog.model import InstanceType, MemoryAccount, Offering, OfferingKey, PoolCatalog
from kubectl_consolidate.catalog.pricing_data import PriceSource, PricingData
from kubectl_consolidate.catalog.provider import Provider
from kubectl_consolidate.cluster.labels import ARCH, CAPACITY_TYPE, INSTANCE_TYPE, ON_DEMAND, OS, SPOT, WELL_KNOWN, ZONE
from kubectl_consolidate.cluster.meta import Resources
from kubectl_consolidate.cluster.nodes import NodePool
from kubectl_consolidate.cluster.rules import Rules
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.value import replace

KWOK = ("karpenter.kwok.sh", "KWOKNodeClass")

_KWOK_GIB_PER_CPU = {"c": 2, "s": 4, "m": 8}
_KWOK_OVERHEAD = {"cpu": 100, "memory": 10 * 2**20}
_KWOK_CPUS = (1, 2, 4, 8, 16, 32, 48, 64, 96, 128, 192, 256)
_KWOK_PRICE_SHARES = {
    OfferingKey(f"test-zone-{zone}", capacity_type): share
    for zone in "abcd"
    for capacity_type, share in ((ON_DEMAND, 1.0), (SPOT, 0.7))
}


def fixed_type(
    name: str,
    labels: Mapping[str, tuple[str, ...]],
    capacity: Resources,
    overhead: Resources,
    offerings: tuple[Offering, ...],
) -> InstanceType:
    """Build an instance type, with the requirements that follow from its name and offerings."""
    implied = {
        INSTANCE_TYPE: (name,),
        ZONE: tuple(sorted({each.key.zone for each in offerings})),
        CAPACITY_TYPE: tuple(sorted({each.key.capacity_type for each in offerings})),
    }
    allocatable = {resource: amount - overhead.get(resource, 0) for resource, amount in capacity.items()}
    memory = MemoryAccount(capacity["memory"], kube_reserved=overhead.get("memory", 0))
    return InstanceType(name, {**labels, **implied}, capacity, allocatable, offerings, memory)


def fixed_catalog(types: Iterable[InstanceType], *, hugepages_reduce_memory: bool = False) -> PoolCatalog:
    by_name = {each.name: each for each in sorted(types, key=lambda each: each.name)}
    keys = {key for each in by_name.values() for key in each.labels}
    by_name = {
        name: replace(each, labels={**dict.fromkeys(sorted(keys), ()), **each.labels}) for name, each in by_name.items()
    }
    keys.update(key for each in by_name.values() for offering in each.offerings for key, _ in offering.key.labels)
    if hugepages_reduce_memory:
        by_name = {name: less_hugepages(each, each.capacity) for name, each in by_name.items()}
    return PoolCatalog(by_name, well_known=WELL_KNOWN | keys)


def less_hugepages(instance_type: InstanceType, resources: Resources) -> InstanceType:
    """Take the hugepages among `resources` out of allocatable memory, as `InstanceType.precompute` does."""
    pages = sum(amount for resource, amount in resources.items() if resource.startswith("hugepages-"))
    if not pages:
        return instance_type
    before = instance_type.allocatable["memory"]
    after, account = max(before - pages, 0), instance_type.memory
    return replace(
        instance_type,
        allocatable={**instance_type.allocatable, "memory": after},
        memory=account and replace(account, system_reserved=account.system_reserved + before - after),
    )


class KwokProvider(Provider):
    """The KWOK provider, whose built-in instance types follow from a few rules."""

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
