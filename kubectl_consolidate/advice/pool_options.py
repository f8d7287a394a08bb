"""The options that each NodePool has. They are guesses until they are played."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import partial
from math import inf
from typing import Literal

from kubectl_consolidate.advice.playbacks import Changes
from kubectl_consolidate.advice.proposals import architectures_in_use
from kubectl_consolidate.catalog.model import InstanceType, PoolCatalog
from kubectl_consolidate.catalog.providers import provider_of
from kubectl_consolidate.cluster import labels as keys
from kubectl_consolidate.cluster.nodes import NodePool
from kubectl_consolidate.cluster.requirements import ANYTHING, as_integer, from_expressions
from kubectl_consolidate.cluster.snapshot import Snapshot, hosting_service
from kubectl_consolidate.cluster.state import NodeState
from kubectl_consolidate.disruption import budgets
from kubectl_consolidate.disruption.budgets import has_closed_budget
from kubectl_consolidate.disruption.engine import Engine
from kubectl_consolidate.disruption.pricing import SPOT_OPTIONS_NEEDED
from kubectl_consolidate.edits.controller import EnableFeatureGate
from kubectl_consolidate.edits.pools import (
    MODEST_TIMER,
    DisruptOneAtATime,
    LengthenConsolidateAfter,
    RaiseBudgets,
    RaiseLimits,
    RetirePool,
    SetConsolidateAfter,
    SetPolicy,
)
from kubectl_consolidate.edits.requirements import AllowTypes, AllowValues
from kubectl_consolidate.value import Value, replace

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

OptionName = Literal[
    "spot", "arm64", "generations", "families", "sizes", "merge", "consolidate-after", "policy", "budget", "requests"
]

_CALM_TIMER = 3600.0
_NO_PRICES = "prices are not known"


def trait_of(key: str) -> str:
    return _TRAIT_OF_LABEL.get(key.rpartition("/")[2], "")


class PoolTypes:
    """The instance types that a NodePool allows, and others like them. Its pods run on these `architectures`."""

    def __init__(self, pool: NodePool, catalog: PoolCatalog, architectures: Collection[str]) -> None:
        self._pool = pool
        self._architectures = architectures
        self._requirements = from_expressions(pool.requirements)
        self._types = [each for each in catalog.types.values() if any(one.available for one in each.offerings)]
        self._keys = {trait_of(key): key for each in self._types[:1] for key in each.labels}
        self.allowed = self.allowed_by(pool)
        self._in_use = [each for each in self.allowed if self.trait(each, "arch") in architectures]
        self._generations = set(map(self._generation, self._in_use))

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
        newest = max(self._generations, default=0)
        return [each for each in self._alike("generation", "family") if self._generation(each) > newest]

    def other_families(self) -> Types:
        categories = {self.trait(each, "category") for each in self._in_use}
        if not categories.isdisjoint(_GENERAL_CATEGORIES):
            categories.update(_GENERAL_CATEGORIES)
        alike = (each for each in self._alike("category", "family") if self._generation(each) in self._generations)
        return [each for each in alike if self.trait(each, "category") in categories]

    def arm64(self) -> Types:
        """Return those of the pool's generations or newer, or else of any."""
        alike = self._alike("arch", "generation", "family", "maker")
        found = [each for each in alike if self.trait(each, "arch") == "arm64"]
        oldest = min(self._generations, default=0)
        return [each for each in found if self._generation(each) >= oldest] or found

    def smaller(self) -> Types:
        least = min(map(_cpu, self._in_use), default=0)
        return [each for each in self._alike("size") if least / 2 <= _cpu(each) < least]

    def larger(self) -> Types:
        most = max(map(_cpu, self._in_use), default=0)
        return [each for each in self._alike("size") if most < _cpu(each) <= most * 2]

    def _generation(self, instance_type: InstanceType) -> int:
        return as_integer(self.trait(instance_type, "generation")) or 0

    def _alike(self, *differing: str) -> Types:
        """Return the types that the pool does not allow, and that differ from one of its own only in these traits."""
        same = [name for name in ("arch", "category", "family", "device") if name not in differing]

        def profile(each: InstanceType) -> tuple[object, ...]:
            size = None if "size" in differing else _cpu(each)
            return size, bool(self.trait(each, "disk")), *(self.trait(each, name) for name in same)

        profiles, allowed = set(map(profile, self._in_use)), {each.name for each in self.allowed}
        others = (each for each in self.allowed_by(self._pool, ("name", *differing)) if each.name not in allowed)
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
        for written in dict.fromkeys(each.key for each in self._pool.requirements):
            key = keys.ALIASES.get(written, written)
            wanted = self._requirements[key]
            values = {value for each in types for value in each.labels.get(key, ())}
            if trait_of(key) and (missing := sorted(value for value in values if not wanted.allows(value))):
                parts.append(AllowValues(self._pool.name, written, tuple(missing)))
        if not parts:
            return None
        edit, allowed = AllowTypes(self._pool.name, tuple(parts)), {each.name for each in self.allowed}
        added = (each for each in self.allowed_by(edit.edited(self._pool)) if each.name not in allowed)
        meant = {*self._architectures, *(self.trait(each, "arch") for each in types)}
        if any(self.trait(each, "arch") not in meant for each in added):
            return replace(edit, parts=(replace(parts[0], architectures=tuple(sorted(meant))), *parts[1:]))
        return edit


def _cpu(instance_type: InstanceType) -> int:
    return instance_type.capacity.get("cpu", 0)


class TuningOption(Value):
    pool: str
    name: OptionName
    title: str
    changes: Changes = ()
    unknown: str = ""  # why it cannot be priced
    doubt: str = ""  # why it could gain though no playback shows that
    is_variant: bool = False  # of another option, with more changes
    lets_nodes_be_replaced: bool = False
    needs: tuple["TuningOption", ...] = ()  # without these, other types may not be bought until nodes expire
    note: str = ""  # what to check first, beyond its impact
    calms: bool = False  # it is meant to spare evictions, at a cost


class PoolOptions:
    """The options of one pool. `nodes` are its own."""

    def __init__(self, today: Engine, pool: NodePool, nodes: Sequence[NodeState]) -> None:
        self._today = today
        self._pool = pool
        self._nodes = nodes
        self._option = partial(TuningOption, pool.name)
        self._catalog = today.catalogs.for_pool(pool)
        running, asked_for = architectures_in_use(today)
        types = PoolTypes(pool, self._catalog, ())
        self._architectures = running[pool.name] | (asked_for & {types.trait(each, "arch") for each in types.allowed})
        self._types = PoolTypes(pool, self._catalog, self._architectures)
        self._spot_to_spot = today.rules.spot_to_spot or provider_of(pool.node_class).always_spot_to_spot

    def all(self, *, is_held: bool) -> list[TuningOption]:
        """Return them all. `is_held` says that something other than the pool's settings keeps each of its nodes."""
        bolder = list(self._bolder())
        needs = tuple(each for each in bolder if each.lets_nodes_be_replaced)
        wider = [replace(each, needs=needs) for each in (*self._wider(), *self._merges())]
        options = [*wider, *bolder, *(replace(each, calms=True) for each in self._calmer())]
        prices = [self._today.price_of(state) for state in self._nodes]
        if self._catalog.unknown_reason or None in prices:
            return [replace(each, unknown=_NO_PRICES) for each in options]
        if is_held:
            return [replace(each, doubt="every node is held (see `why`)") for each in options]
        if any(price and price.is_estimate for price in prices):
            return [replace(each, doubt="spot prices are only estimated") for each in options]
        return options

    def _wider(self) -> Iterator[TuningOption]:
        types = self._types
        if not types.allows(keys.CAPACITY_TYPE, keys.SPOT):
            yield self._spot()
        if not any(types.trait(each, "arch") == "arm64" for each in types.allowed):
            nothing = self._option("arm64", "Allow arm64", unknown="we know of no such type for it")
            yield next(self._admitting("arm64", "Allow arm64", types.competitive(types.arm64())), nothing)
        yield from self._admitting("generations", "Newer generations", types.competitive(types.newer()))
        others = types.other_families()
        # Spot gains from many types, even dearer ones.
        others = others if types.allows(keys.CAPACITY_TYPE, keys.SPOT) else types.competitive(others)
        yield from self._admitting("families", "Other families", others)
        yield from self._admitting("sizes", "Smaller sizes", types.smaller())
        yield from self._admitting("sizes", "Larger sizes", types.larger())

    def _admitting(self, name: OptionName, title: str, types: Types) -> Iterator[TuningOption]:
        priced = [each for each in types if self._types.price(each) < inf]
        if widening := self._types.widening(priced or types):
            yield self._option(name, title, (widening,), unknown="" if priced else _NO_PRICES)

    def _spot(self) -> TuningOption:
        types = self._types
        # Karpenter replaces one spot node with another only if 15 types are cheaper, so few types are made more.
        others = types.other_families() if len(types.allowed) < 2 * SPOT_OPTIONS_NEEDED else ()
        widening = types.widening(others, AllowValues(self._pool.name, keys.CAPACITY_TYPE, (keys.SPOT,)))
        assert widening
        count = sum(types.price(each, keys.SPOT) < inf for each in types.allowed_by(widening.edited(self._pool)))
        note = ""
        if not self._spot_to_spot:
            note = "SpotToSpotConsolidation is off, so spot nodes are not replaced by cheaper ones."
        elif count <= SPOT_OPTIONS_NEEDED:
            note = f"Spot-to-spot needs {SPOT_OPTIONS_NEEDED} cheaper types, and the pool would have {count} in all."
        title = "Allow spot, on more families" if others else "Allow spot"
        return self._option("spot", title, (widening,), note=note, unknown="" if count else f"spot {_NO_PRICES}")

    def _merges(self) -> Iterator[TuningOption]:
        """Yield the merge of each pool that nothing tells from this one. Of two pools, the first by name stays."""
        pool, types, snapshot = self._pool, self._types, self._today.snapshot
        for other in snapshot.pools.values():
            if other.name > pool.name and _are_interchangeable(pool, other, snapshot):
                theirs = (each for each in types.allowed_by(other) if types.trait(each, "arch") in self._architectures)
                limits = {name: own + other.limits[name] for name, own in pool.limits.items() if other.limits.get(name)}
                room = RaiseLimits.to_at_least(pool.name, limits) if limits else None
                changes = tuple(filter(None, (types.widening(theirs), room, RetirePool(other.name))))
                yield self._option("merge", f"Merge in {other.name}", changes)

    def _bolder(self) -> Iterator[TuningOption]:
        pool, name = self._pool, self._pool.name
        if pool.policy != "WhenEmptyOrUnderutilized":
            policy, is_off = SetPolicy(name), pool.policy == "WhenEmpty"
            yield self._option("policy", "Consolidate when underused", (policy,), lets_nodes_be_replaced=is_off)
        if pool.consolidate_after is None or pool.consolidate_after > MODEST_TIMER:
            timer, is_off = SetConsolidateAfter(name, MODEST_TIMER), pool.consolidate_after is None
            yield self._option("consolidate-after", "consolidateAfter: 5m", (timer,), lets_nodes_be_replaced=is_off)
        if has_closed_budget(pool):
            opening = RaiseBudgets.to_make_room(self._today, pool, "Underutilized")
            yield self._option("budget", "Open its budget", (opening,), lets_nodes_be_replaced=True)
        has_spot = any(state.capacity_type == keys.SPOT for state in self._nodes)
        if has_spot and not self._spot_to_spot and not hosting_service(self._today.snapshot, pool):
            gate = EnableFeatureGate("SpotToSpotConsolidation")
            yield self._option("spot", "Turn on spot-to-spot, for all pools", (gate,), lets_nodes_be_replaced=True)

    def _calmer(self) -> Iterator[TuningOption]:
        pool, name = self._pool, self._pool.name
        if pool.policy == "WhenEmpty" or pool.consolidate_after is None or has_closed_budget(pool):
            return
        yield self._option("policy", "WhenEmpty", (SetPolicy(name, "WhenEmpty"),))
        if self._today.rules.balanced_policy and pool.policy != "Balanced":
            yield self._option("policy", "Balanced", (SetPolicy(name, "Balanced"),))
        if pool.consolidate_after < _CALM_TIMER:
            timer = LengthenConsolidateAfter(name, _CALM_TIMER)
            yield self._option("consolidate-after", "consolidateAfter: 1h", (timer,))
        if not budgets.binding(pool, "Underutilized", len(self._nodes), 1):
            yield self._option("budget", "One node at a time", (DisruptOneAtATime(name),))


def _are_interchangeable(pool: NodePool, other: NodePool, snapshot: Snapshot) -> bool:
    """Return whether they differ only in instance types, weight, limits, and labels that no pod selects."""

    def essence(each: NodePool) -> tuple[object, ...]:
        requirements = {one for one in each.requirements if trait_of(one.key) in ("", "arch", "device", "disk")}
        nodes = each.node_class, set(each.taints), set(each.startup_taints), each.annotations_digest, requirements
        return nodes, each.policy, each.consolidate_after, each.budgets, each.termination_grace, each.replicas

    if essence(pool) != essence(other) or other.limits.get("cpu") == 0:
        return False
    differing = {keys.NODE_POOL, *(key for key, _ in pool.labels.items() ^ other.labels.items())}
    shapes = {pod.shape for pod in snapshot.pods} | {each.template for each in snapshot.workloads.values()}
    for shape in filter(None, shapes):
        selected = {each.key for term in (shape.node_selector, *shape.node_terms) for each in term}
        selected.update(each.topology_key for each in (*shape.affinity, *shape.anti_affinity))
        if not differing.isdisjoint((*selected, *(each.topology_key for each in shape.spreads))):
            return False
    return True
