"""A pool's instance types, indexed so that filtering takes a few integer operations, and those that we may lack."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from math import inf

from kubectl_consolidate.catalog.caches import MOST_CATALOGS, LruCache
from kubectl_consolidate.catalog.model import InstanceType, Offering, OfferingKey, PoolCatalog, SpreadEnd
from kubectl_consolidate.cluster.labels import CAPACITY_TYPE, INSTANCE_TYPE, ON_DEMAND, RESERVED, SPOT, ZONE
from kubectl_consolidate.cluster.requirements import Requirement, Requirements, one_of, overlap
from kubectl_consolidate.scheduling.bits import LabelIndex, Ranking, mask_of, members

# An amount of one resource, and the types on which DaemonSets take it.
Overhead = tuple[tuple[int, int], ...]


def offering_values(offering_key: OfferingKey, key: str) -> tuple[str, ...] | None:
    if key == ZONE:
        return (offering_key.zone,) if offering_key.zone else None
    if key == CAPACITY_TYPE:
        return (offering_key.capacity_type,) if offering_key.capacity_type else None
    return next((values for name, values in offering_key.labels if name == key), None)


def _preferred(offerings: list[Offering]) -> tuple[str, list[Offering]]:
    """Return the capacity type that Karpenter would buy, with its offerings."""
    by_capacity_type: dict[str, list[Offering]] = {}
    for offering in offerings:
        by_capacity_type.setdefault(offering.key.capacity_type, []).append(offering)
    for capacity_type in (RESERVED, SPOT, ON_DEMAND):
        if capacity_type in by_capacity_type:
            return capacity_type, by_capacity_type[capacity_type]
    return "", by_capacity_type.get("", [])


class PriceList:
    """What each type costs when only some of its offerings are allowed. An unknown price counts as infinite."""

    def __init__(self, offerings_by_type: Iterable[list[Offering]]) -> None:
        self.has_spread = 0  # the types whose launch price Karpenter may see otherwise
        self._bought: list[list[Offering]] = []
        self.cheapest: list[float] = []
        self.launch: list[float] = []
        self.launch_capacity_type: list[str] = []
        self.unpriced = 0
        self._at_end: dict[SpreadEnd, Ranking] = {}
        for position, offerings in enumerate(offerings_by_type):
            bought_as, bought = _preferred(offerings)
            cheapest, launch = inf, 0.0 if bought else inf
            for offering in offerings:
                if offering.price is not None and offering.price < cheapest:
                    cheapest = offering.price
            for offering in bought:
                if offering.spread:
                    self.has_spread |= 1 << position
                if offering.price is None:
                    self.unpriced |= 1 << position
                    launch = inf
                # Karpenter cannot know the zone it will get, so it budgets for the most expensive one.
                elif offering.price > launch:
                    launch = offering.price
            self._bought.append(bought)
            self.cheapest.append(cheapest)
            self.launch.append(launch)
            self.launch_capacity_type.append(bought_as)
        self.by_cheapest = Ranking(enumerate(self.cheapest))
        self.by_launch = Ranking(enumerate(self.launch))

    def launch_ranking(self, end: SpreadEnd | None) -> Ranking:
        """Return `by_launch`, or what it would be with every price at one end of its spread."""
        if end is None or not self.has_spread:
            return self.by_launch
        if end not in self._at_end:
            launch = list(self.launch)
            for position in members(self.has_spread & ~self.unpriced):
                launch[position] = max(
                    each.spread[end] if each.spread else each.price or 0 for each in self._bought[position]
                )
            self._at_end[end] = Ranking(enumerate(launch))
        return self._at_end[end]

    def most_expensive(self, position: int) -> Offering:
        """Return the offering that gives a type its launch price."""
        return max(self._bought[position], key=lambda each: each.price or 0)

    def cheapest_first(self, types: int) -> list[int]:
        return sorted(members(types), key=self.cheapest.__getitem__)


class _OfferingIndex:
    """What follows from the offerings alone. Node classes that differ only in kubelet or disk settings share it."""

    def __init__(self, offerings_by_type: tuple[tuple[Offering, ...], ...]) -> None:
        available: dict[OfferingKey, int] = {}
        for position, offerings in enumerate(offerings_by_type):
            bit = 1 << position
            for offering in offerings:
                if offering.available:
                    available[offering.key] = available.get(offering.key, 0) | bit
        self.keys = sorted(available)
        self.available_at = [available[offering_key] for offering_key in self.keys]
        self.labels = LabelIndex(self.keys, offering_values)
        self.available: dict[int, int] = {}
        self.prices: dict[int, PriceList] = {}


_offering_index_of = lru_cache(maxsize=MOST_CATALOGS)(_OfferingIndex)
# By the IDs of the types' labels. Each index holds on to those, so the IDs cannot be reused while it is remembered.
_label_indexes: LruCache[tuple[int, ...], LabelIndex[InstanceType]] = LruCache()


class TypeIndex:
    """The instance types and offerings of one catalog, as bitmasks."""

    def __init__(self, catalog: PoolCatalog) -> None:
        self.catalog = catalog
        self.types: list[InstanceType] = list(catalog.types.values())
        self.position = {instance_type.name: position for position, instance_type in enumerate(self.types)}
        self.labels = _label_indexes.get(
            tuple(id(each.labels) for each in self.types),
            lambda: LabelIndex(self.types, lambda instance_type, key: instance_type.labels.get(key)),
        )
        offered = _offering_index_of(tuple(each.offerings for each in self.types))
        self.offering_keys, self.available_at, self.offering_labels = offered.keys, offered.available_at, offered.labels
        self.reserved_offering_keys = mask_of(
            position for position, offering_key in enumerate(self.offering_keys) if offering_key.reservation_id
        )
        self.usable = mask_of(
            position for position, each in enumerate(self.types) if min(each.allocatable.values(), default=0) >= 0
        )
        self._available, self._prices = offered.available, offered.prices
        self._room: dict[tuple[str, Overhead], Ranking] = {}
        self._capacity: dict[str, Ranking] = {}
        self._distinct: dict[tuple[str, int], list[str]] = {}

    def available_in(self, offering_keys: int) -> int:
        """Return the types that are available under at least one of the offering keys."""
        mask = self._available.get(offering_keys)
        if mask is None:
            mask = 0
            for position in members(offering_keys):
                mask |= self.available_at[position]
            self._available[offering_keys] = mask
        return mask

    def prices_in(self, offering_keys: int) -> PriceList:
        if offering_keys not in self._prices:
            allowed = {self.offering_keys[position] for position in members(offering_keys)}
            self._prices[offering_keys] = PriceList(
                [each for each in instance_type.offerings if each.available and each.key in allowed]
                for instance_type in self.types
            )
        return self._prices[offering_keys]

    def cheapest_offering(self, position: int, offering_keys: int) -> Offering:
        """Return the cheapest offering of a type, which must be available under one of the offering keys."""
        allowed = {self.offering_keys[each] for each in members(offering_keys)}
        offerings = (each for each in self.types[position].offerings if each.available and each.key in allowed)
        return min(
            offerings, key=lambda each: (inf if each.price is None else each.price, each.key.is_regional, each.key)
        )

    def room(self, resource: str, overhead: Overhead) -> Ranking:
        """Rank the types by what DaemonSets leave of a resource. An amount that we do not know counts as plenty."""
        if (resource, overhead) not in self._room:
            unlisted = inf if self.catalog.unknown_reason or resource in self.catalog.uncertain_resources else 0
            amounts = [instance_type.allocatable.get(resource, unlisted) for instance_type in self.types]
            for amount, types in overhead:
                for position in members(types):
                    amounts[position] -= amount
            self._room[resource, overhead] = Ranking(enumerate(amounts))
        return self._room[resource, overhead]

    def capacity(self, resource: str) -> Ranking:
        if resource not in self._capacity:
            self._capacity[resource] = Ranking(enumerate(each.capacity.get(resource, 0) for each in self.types))
        return self._capacity[resource]

    def distinct_values(self, key: str, types: int, allowed: Requirement) -> int:
        if key == INSTANCE_TYPE:
            return types.bit_count()
        if (key, types) not in self._distinct:
            self._distinct[key, types] = [value for value, mask in self.labels.by_value(key).items() if mask & types]
        return sum(map(allowed.allows, self._distinct[key, types]))


@lru_cache(maxsize=MOST_CATALOGS)
def index_of(catalog: PoolCatalog) -> TypeIndex:
    return TypeIndex(catalog)


@lru_cache(maxsize=MOST_CATALOGS)
def stand_in_for(catalog: PoolCatalog, label_keys: frozenset[str], zones: frozenset[str]) -> PoolCatalog:
    """Stand in for a catalog that we cannot see, with one type that takes any pod at an unknown price."""
    anything = InstanceType("unknown", {}, {}, {}, (Offering(OfferingKey("", ""), None),))
    well_known, cause = catalog.well_known | label_keys, catalog.unknown_reason or "no-catalog"
    return PoolCatalog({anything.name: anything}, well_known, unknown_reason=cause, seen_zones=zones)


_NAME = re.compile(r"(?P<family>(?P<category>[a-z]+)(?P<generation>[0-9]+)(?P<traits>[^.]*))\.(?P<size>.+)")
# Labels, by the end of their key, whose values a new generation adds to.
_OPEN_ENDED = (
    "/instance-type",
    "/instance-family",
    "/instance-generation",
    "/sku-name",
    "/sku-family",
    "/sku-series",
    "/sku-version",
    "/sku-gpu-name",
    "/sku-gpu-manufacturer",
)


def _name_meets(name: str, requirements: Requirements) -> bool:
    parts = _NAME.fullmatch(name)
    facts = {"type": name, **(parts.groupdict() if parts else {})}
    wanted = ((key.rpartition("/instance-")[2], each) for key, each in requirements.items() if "/instance-" in key)
    return all(requirement.allows(facts[fact]) for fact, requirement in wanted if fact in facts)


def lacks_every_type(index: TypeIndex, requirements: Requirements) -> bool:
    """Return whether a pool asks only for types that we do not have, though Karpenter may."""
    catalog = index.catalog
    if catalog.failure or all(
        index.labels.meeting(key, wanted) or wanted.impossible
        for key, wanted in requirements.items()
        if key.endswith(_OPEN_ENDED)
    ):
        return False
    return not catalog.authoritative or any(_name_meets(name, requirements) for name in catalog.unmodelled)


@lru_cache(maxsize=MOST_CATALOGS)
def _lookalikes(index: TypeIndex) -> dict[str, int]:
    """Return, for each unmodelled type, the known ones that differ from it only in generation."""

    def kind_of(name: str) -> object:
        parts = _NAME.fullmatch(name)
        return parts.group("category", "traits", "size") if parts else name

    if not index.catalog.unmodelled:
        return {}
    known: defaultdict[object, int] = defaultdict(int)
    for name, position in index.position.items():
        known[kind_of(name)] |= 1 << position
    return {name: known[kind_of(name)] for name in sorted(index.catalog.unmodelled) if known[kind_of(name)]}


def likely_options(index: TypeIndex, requirements: Requirements, fitting: int) -> list[str]:
    """Return the unmodelled types of which another generation is among `fitting` and meets the requirements."""
    names = [name for name, types in _lookalikes(index).items() if types & fitting and _name_meets(name, requirements)]
    if not names:
        return []
    for key, wanted in requirements.items():
        if not key.endswith(_OPEN_ENDED):
            fitting &= index.labels.meeting(key, wanted)
    return [name for name in names if _lookalikes(index)[name] & fitting]


def outlined_options(index: TypeIndex, requirements: Requirements, cpu: int) -> list[str]:
    """Return the unmodelled types that have the cpu and meet the requirements, as far as their outlines tell."""
    return [
        name
        for name, outline in index.catalog.outlines.items()
        if outline.capacity["cpu"] > cpu
        and overlap(
            requirements, {key: one_of(values) for key, values in outline.labels.items() if key in requirements}
        )
    ]
