"""The instance types that a NodePool allows, and the widenings that would admit others like them."""

from collections.abc import Callable, Collection, Iterable, Sequence
from math import inf

from kubectl_consolidate.catalog.model import InstanceType, PoolCatalog
from kubectl_consolidate.cluster import labels as keys
from kubectl_consolidate.cluster.nodes import NodePool
from kubectl_consolidate.cluster.requirements import ANYTHING, as_integer, from_expressions
from kubectl_consolidate.edits.requirements import AllowValues
from kubectl_consolidate.edits.tuning import AllowTypes
from kubectl_consolidate.value import replace

# What a label says of a type, by the label's name without its domain, on AWS and on Azure.
_TRAITS = {
    "name": ("instance-type", "sku-name"),
    "arch": ("arch",),
    "category": ("instance-category", "sku-family"),
    "generation": ("instance-generation", "sku-version"),
    "family": ("instance-family", "sku-series"),
    "maker": ("instance-cpu-manufacturer",),
    "size": ("instance-size", "instance-cpu", "instance-memory", "sku-cpu", "sku-memory"),
    "device": ("instance-gpu-name", "instance-accelerator-name", "sku-gpu-name"),
    "disk": ("instance-local-nvme",),
}
_TRAIT_OF_LABEL = {name: trait for trait, names in _TRAITS.items() for name in names}
# They differ only in memory for each cpu. Others are burstable, or made for one purpose.
_GENERAL_CATEGORIES = ("c", "m", "r", "D", "E", "F")
# These give less than their full cpu, or start slowly.
_UNLIKE_OTHERS = ("-flex", "metal")

Types = Sequence[InstanceType]


def trait_of(key: str) -> str:
    return _TRAIT_OF_LABEL.get(key.rpartition("/")[2], "")


class PoolTypes:
    """`architectures` are those on which the pool's pods run."""

    def __init__(self, pool: NodePool, catalog: PoolCatalog, architectures: Collection[str]) -> None:
        self.pool = pool
        self._architectures = architectures
        self._requirements = from_expressions(pool.requirements)
        self._types = [each for each in catalog.types.values() if any(one.available for one in each.offerings)]
        self._keys = {trait_of(key): key for each in self._types[:1] for key in each.labels}
        self.allowed = self.allowed_by(pool)
        self._in_use = [each for each in self.allowed if self.trait(each, "arch") in architectures]

    def trait(self, instance_type: InstanceType, name: str) -> str:
        return next(iter(instance_type.labels.get(self._keys.get(name, ""), ())), "")

    def allowed_by(self, pool: NodePool, ignoring: Collection[str] = ()) -> Types:
        found = self._types
        for key, wanted in from_expressions(pool.requirements).items():
            if trait_of(key) not in ignoring:
                found = [
                    each
                    for each in found
                    if (values := each.labels.get(key)) is None
                    or (any(map(wanted.allows, values)) if values else wanted.accepts_absence)
                ]
        return found

    def allows(self, key: str, value: str) -> bool:
        return self._requirements.get(key, ANYTHING).allows(value)

    def price(self, instance_type: InstanceType, capacity_type: str = "") -> float:
        """Return its lowest price as that capacity type, or as any that the pool allows. It is infinite if unknown."""
        prices = (
            each.price
            for each in instance_type.offerings
            if each.available and each.price is not None
            if each.key.capacity_type == capacity_type
            or (not capacity_type and self.allows(keys.CAPACITY_TYPE, each.key.capacity_type))
        )
        return min(prices, default=inf)

    def newer(self) -> Types:
        newest = max(self._generations(), default=0)
        return [each for each in self._alike("generation", "family") if self._generation(each) > newest]

    def other_families(self) -> Types:
        categories = {self.trait(each, "category") for each in self._in_use}
        if not categories.isdisjoint(_GENERAL_CATEGORIES):
            categories.update(_GENERAL_CATEGORIES)
        generations = self._generations()
        alike = self._alike("category", "family")
        return [
            each
            for each in alike
            if self.trait(each, "category") in categories and self._generation(each) in generations
        ]

    def arm64(self) -> Types:
        """Return those of the pool's generations or newer, or else of any."""
        alike = self._alike("arch", "generation", "family", "maker")
        found = [each for each in alike if self.trait(each, "arch") == "arm64"]
        oldest = min(self._generations(), default=0)
        return [each for each in found if self._generation(each) >= oldest] or found

    def smaller(self) -> Types:
        least = min(map(_cpu, self._in_use), default=0)
        return self._sized(lambda cpu: least / 2 <= cpu < least)

    def larger(self) -> Types:
        most = max(map(_cpu, self._in_use), default=0)
        return self._sized(lambda cpu: most < cpu <= most * 2)

    def _sized(self, suits: Callable[[int], bool]) -> Types:
        return [each for each in self._alike("size") if suits(_cpu(each))]

    def _generation(self, instance_type: InstanceType) -> int:
        return as_integer(self.trait(instance_type, "generation")) or 0

    def _generations(self) -> set[int]:
        return set(map(self._generation, self._in_use))

    def _alike(self, *differing: str) -> Types:
        """Return the types that the pool does not allow, and that differ from one of its own only in these traits."""
        same = [name for name in ("arch", "category", "family", "device") if name not in differing]

        def profile(each: InstanceType) -> tuple[object, ...]:
            size = None if "size" in differing else _cpu(each)
            return size, bool(self.trait(each, "disk")), *(self.trait(each, name) for name in same)

        profiles, allowed = set(map(profile, self._in_use)), {each.name for each in self.allowed}
        others = (each for each in self.allowed_by(self.pool, ("name", *differing)) if each.name not in allowed)
        usual = (each for each in others if not any(word in each.name for word in _UNLIKE_OTHERS))
        return [each for each in usual if profile(each) in profiles]

    def competitive(self, types: Types) -> Types:
        """Leave out those that an allowed type matches in size and price, unless that is all of them."""
        own = [(_cpu(each), each.capacity.get("memory", 0), self.price(each)) for each in self._in_use]

        def is_matched(each: InstanceType) -> bool:
            # The memory of one nominal size varies a little with the processor.
            needs, asks = each.capacity.get("memory", 0) * 0.95, self.price(each)
            return any(cpu >= _cpu(each) and memory >= needs and price <= asks for cpu, memory, price in own)

        return [each for each in types if not is_matched(each)] or types

    def widening(self, types: Iterable[InstanceType], *first: AllowValues) -> AllowTypes | None:
        """Return the edit that admits these types, and no architecture but theirs and those in use."""
        parts, types = list(first), list(types)
        for written in dict.fromkeys(each.key for each in self.pool.requirements):
            key = keys.ALIASES.get(written, written)
            wanted = self._requirements[key]
            values = {value for each in types for value in each.labels.get(key, ())}
            if trait_of(key) and (missing := sorted(value for value in values if not wanted.allows(value))):
                parts.append(AllowValues(self.pool.name, written, tuple(missing)))
        if not parts:
            return None
        edit, allowed = AllowTypes(self.pool.name, tuple(parts)), {each.name for each in self.allowed}
        added = {
            self.trait(each, "arch") for each in self.allowed_by(edit.edited(self.pool)) if each.name not in allowed
        }
        meant = {*self._architectures, *(self.trait(each, "arch") for each in types)}
        if added - meant:
            return replace(edit, parts=(replace(parts[0], architectures=tuple(sorted(meant))), *parts[1:]))
        return edit


def _cpu(instance_type: InstanceType) -> int:
    return instance_type.capacity.get("cpu", 0)
