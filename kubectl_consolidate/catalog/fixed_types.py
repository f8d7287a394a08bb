"""Instance types that are spelled out rather than derived from a node class: KWOK's, and those of a file."""

from collections.abc import Iterable, Mapping

from kubectl_consolidate.catalog.model import InstanceType, MemoryAccount, Offering, PoolCatalog
from kubectl_consolidate.cluster.labels import (
    CAPACITY_TYPE,
    INSTANCE_TYPE,
    WELL_KNOWN,
    ZONE,
)
from kubectl_consolidate.cluster.meta import Resources
from kubectl_consolidate.value import replace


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
