"""NodeOverlays: changes to the prices and extended resources of each pool's catalog."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from math import isclose

from kubectl_consolidate.catalog.fixed_types import less_hugepages
from kubectl_consolidate.catalog.model import InstanceType, Offering, OfferingKey, PoolCatalog
from kubectl_consolidate.cluster.labels import HOSTNAME, INSTANCE_TYPE, NODE_POOL, ON_DEMAND
from kubectl_consolidate.cluster.meta import Amounts, Expressions
from kubectl_consolidate.cluster.nodes import NodeOverlay, NodePool
from kubectl_consolidate.cluster.requirements import (
    Requirements,
    conflict,
    exactly,
    from_expressions,
    narrow,
    one_of,
    overlap,
)
from kubectl_consolidate.errors import ConsolidateError
from kubectl_consolidate.value import Value, replace

_VALIDATED = "ValidationSucceeded"
_RESTRICTED_RESOURCES = frozenset({"cpu", "memory", "ephemeral-storage", "pods"})
_PRICE = re.compile(r"[0-9]+(\.[0-9]+)?|[+-][0-9]*\.?[0-9]+%?")
# A scaled list price can be this far off.
_TOLERANCE = 0.02

_PriceKey = tuple[str, str, str]  # its instance type, zone and capacity type
# For each offering, the price or signed change that a pool's overlays set.
_Changes = Mapping[_PriceKey, str]


class PoolOverlay(Value):
    """One NodeOverlay as it applies to one pool. Pools with equal overlays and node classes share a catalog."""

    requirements: Expressions
    pool_labels: tuple[tuple[str, str], ...]  # only those that the overlay asks about
    price: str | None  # an amount, or a signed change
    capacity: Amounts

    @classmethod
    def of(cls, overlay: NodeOverlay, pool: NodePool) -> "PoolOverlay":
        price = overlay.price or overlay.price_adjustment
        if price and not _PRICE.fullmatch(price):
            raise ConsolidateError(f"NodeOverlay/{overlay.name}: {price!r} is not a price such as 0.5, +0.1 or -20%")
        labels = {**pool.labels, NODE_POOL: pool.name}
        asked = tuple((key, labels[key]) for key in from_expressions(overlay.requirements) if key in labels)
        return cls(overlay.requirements, asked, price, tuple(sorted(overlay.capacity.items())))

    def matches(self, catalog: PoolCatalog) -> Iterator[tuple[str, list[OfferingKey]]]:
        """Yield each type that the overlay selects, with the keys of its selected offerings."""
        wanted = from_expressions(self.requirements)
        selected: dict[OfferingKey, bool] = {}
        for name, instance_type in catalog.types.items():
            if not self._selects(instance_type, wanted):
                continue
            for key in (each.key for each in instance_type.offerings):
                if key not in selected:
                    selected[key] = overlap(wanted, key.requirements())
            if keys := [each.key for each in instance_type.offerings if selected[each.key]]:
                yield name, keys

    def _selects(self, instance_type: InstanceType, wanted: Requirements) -> bool:
        offered = {key: one_of(instance_type.labels[key]) for key in wanted if key in instance_type.labels}
        for key, value in self.pool_labels:
            narrow(offered, key, exactly(value))
        return conflict(offered, wanted) is None


def valid_overlays(overlays: Iterable[NodeOverlay]) -> list[NodeOverlay]:
    """Return the overlays in order of precedence, without those that the controller refused or would refuse."""
    ordered = sorted(overlays, key=lambda overlay: (overlay.weight, overlay.name), reverse=True)
    return [overlay for overlay in ordered if _is_valid(overlay)]


def _is_valid(overlay: NodeOverlay) -> bool:
    if verdict := overlay.conditions.get(_VALIDATED):
        return verdict.status != "False"
    return _RESTRICTED_RESOURCES.isdisjoint(overlay.capacity) and not any(
        key == HOSTNAME or (operator in ("In", "NotIn") and not values)
        for key, operator, values, _ in overlay.requirements
    )


def may_conflict(overlays: Sequence[NodeOverlay]) -> bool:
    """Tell whether we must look for conflicts. The controller has marked them in the overlays that it has seen."""
    shared_weight = len({overlay.weight for overlay in overlays}) < len(overlays)
    return shared_weight and any(_VALIDATED not in overlay.conditions for overlay in overlays)


def without_conflicts(
    overlays: Sequence[NodeOverlay], pools: Sequence[tuple[NodePool, PoolCatalog]]
) -> list[NodeOverlay]:
    """Drop, in every pool, an overlay that sets anywhere what an earlier one of its weight sets."""
    taken: dict[int, set[tuple[str, str, OfferingKey | str]]] = {}
    accepted = []
    for overlay in overlays:
        touched: set[tuple[str, str, OfferingKey | str]] = set()
        for pool, catalog in pools:
            applied = PoolOverlay.of(overlay, pool)
            for name, keys in applied.matches(catalog):
                touched.update((pool.name, name, resource) for resource in overlay.capacity)
                touched.update((pool.name, name, key) for key in keys if applied.price)
        if touched.isdisjoint(taken.setdefault(overlay.weight, set())):
            taken[overlay.weight] |= touched
            accepted.append(overlay)
    return accepted


def types_priced_by(overlays: Iterable[NodeOverlay]) -> frozenset[str]:
    """Return the types for which an overlay stands in for a price that AWS does not publish."""
    return frozenset(
        name
        for overlay in valid_overlays(overlays)
        if overlay.price and [each[:2] for each in overlay.requirements] == [(INSTANCE_TYPE, "In")]
        for name in overlay.requirements[0].values
    )


def changed_price(price: float | None, change: str) -> float | None:
    """Apply an overlay's price, or its signed change."""
    if change[0] not in "+-":
        return float(change)
    if price is None:
        return None
    return max(price * (1 + float(change[:-1]) / 100) if change.endswith("%") else price + float(change), 0.0)


class PoolOverlays(Value):
    """Every NodeOverlay that applies to one pool, with the rules of the release that applies them."""

    overlays: tuple[PoolOverlay, ...]  # in order of precedence
    already_priced: bool  # the catalog's prices came from a controller that had applied these overlays
    heavier_sets_capacity: bool
    hugepages_reduce_memory: bool

    def price_changes(self, catalog: PoolCatalog) -> dict[str, dict[OfferingKey, str]]:
        """Return the price or signed change that is set for each offering, by instance type."""
        prices: dict[str, dict[OfferingKey, str]] = {}
        for applied in self.overlays:
            if applied.price:
                for name, keys in applied.matches(catalog):
                    prices[name] = dict.fromkeys(keys, applied.price) | prices.get(name, {})
        return prices

    def apply(self, catalog: PoolCatalog) -> PoolCatalog:
        capacities: dict[str, dict[str, int]] = {}
        for applied in self.overlays:
            if applied.capacity:
                for name, _ in applied.matches(catalog):
                    earlier, own = capacities.get(name, {}), dict(applied.capacity)
                    capacities[name] = own | earlier if self.heavier_sets_capacity else earlier | own
        types = dict(catalog.types)
        for name, changes in self.price_changes(catalog).items():
            offerings = tuple(self._repriced(each, changes.get(each.key)) for each in types[name].offerings)
            types[name] = replace(types[name], offerings=offerings)
        for name, added in capacities.items():
            types[name] = self._resized(types[name], added)
        return catalog if types == catalog.types else replace(catalog, types=types)

    def _repriced(self, offering: Offering, change: str | None) -> Offering:
        price = offering.price
        if change is None:
            return offering
        if change[0] not in "+-" or not self.already_priced:
            price = changed_price(price, change)
        elif price is None and offering.available and change[0] == "-":
            # Only a priced offering is available, so here a metric of 0 is a price that the overlay cut to nothing.
            price = 0.0
        if change[0] not in "+-":
            return replace(offering, price=price, spread=None, is_estimate=False)
        if offering.spread:
            low, high = (changed_price(each, change) or 0.0 for each in offering.spread)
            offering = replace(offering, spread=(low, high))
        return replace(offering, price=price)

    def _resized(self, instance_type: InstanceType, added: Mapping[str, int]) -> InstanceType:
        resized = replace(
            instance_type,
            capacity={**instance_type.capacity, **added},
            allocatable={**instance_type.allocatable, **added},
        )
        return less_hugepages(resized, added) if self.hugepages_reduce_memory else resized


def with_own_prices(
    catalog: PoolCatalog, overlaid: PoolCatalog, own: PoolOverlays, pools: Sequence[tuple[PoolCatalog, PoolOverlays]]
) -> PoolCatalog:
    """Correct `overlaid`, which is `catalog` with the pool's `own` overlays. A price that is lost becomes unknown.

    The gauges have no NodePool label, so each price is that of whichever of `pools` the controller listed last. List
    prices tell which that was. Its overlays are then undone, and the pool's own are applied.
    """
    every = [_changes(*pool) for pool in pools]
    variants = [each for index, each in enumerate(every) if each not in every[:index]]
    disputed = {key for each in variants for key in each if len({other.get(key) for other in variants}) > 1}
    if not disputed:
        return overlaid
    names = {name for name, _, _ in disputed if name in catalog.types}
    gauges = {
        (name, each.key.zone, each.key.capacity_type): each.price
        for name in names
        for each in catalog.types[name].offerings
    }
    priced = {key: price for key in disputed if (price := gauges.get(key))}
    shown, wanted = _listed_last(priced, variants, catalog.list_prices), _changes(catalog, own)

    def recovered(name: str, offering: Offering) -> Offering:
        key = (name, offering.key.zone, offering.key.capacity_type)
        is_own = shown is not None and shown.get(key) == wanted.get(key)
        if is_own or key not in disputed or offering.key.reservation_id:
            return offering
        base = None if shown is None else _undone(priced.get(key), shown.get(key))
        if base is None and offering.key.capacity_type == ON_DEMAND and shown is not None:
            base = catalog.list_prices.get(name)
        return replace(offering, price=changed_price(base, wanted[key]) if key in wanted else base)

    types = dict(overlaid.types)
    for name in names:
        types[name] = replace(types[name], offerings=tuple(recovered(name, each) for each in types[name].offerings))
    return replace(overlaid, types=types, prices_hidden_by_overlay=True)


def _changes(catalog: PoolCatalog, overlays: PoolOverlays) -> _Changes:
    return {
        (name, key.zone, key.capacity_type): change
        for name, changes in overlays.price_changes(catalog).items()
        for key, change in changes.items()
    }


def _listed_last(
    gauges: Mapping[_PriceKey, float], variants: Sequence[_Changes], list_prices: Mapping[str, float]
) -> _Changes | None:
    """Return the changes that turn most list prices into the gauges, if exactly one pool's do."""
    known = [key for key in gauges if key[2] == ON_DEMAND and key[0] in list_prices]

    def explains(changes: _Changes, key: _PriceKey) -> bool:
        expected = changed_price(list_prices[key[0]], changes.get(key, "+0"))
        return isclose(expected or 0.0, gauges[key], rel_tol=_TOLERANCE)

    scores = [sum(explains(changes, key) for key in known) for changes in variants]
    best = max(scores)
    return variants[scores.index(best)] if 2 * best > len(known) and scores.count(best) == 1 else None


def _undone(price: float | None, change: str | None) -> float | None:
    if change is None:
        return price
    if not price or change[0] not in "+-":
        return None
    if not change.endswith("%"):
        return round(price - float(change), 9)
    factor = 1 + float(change[:-1]) / 100
    return round(price / factor, 9) if factor > 0 else None
