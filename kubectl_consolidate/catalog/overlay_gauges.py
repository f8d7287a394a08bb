"""Recovers a pool's own prices from gauges that hold another pool's NodeOverlays.

The gauges have no NodePool label, so each price is that of whichever pool the controller listed last. List prices tell
which pool that was. Its overlays are then undone, and the pool's own are applied.
"""

from collections.abc import Mapping, Sequence
from math import isclose

from kubectl_consolidate.catalog.model import Offering, PoolCatalog
from kubectl_consolidate.catalog.overlays import PoolOverlays, changed_price
from kubectl_consolidate.cluster.labels import ON_DEMAND
from kubectl_consolidate.value import replace

_PriceKey = tuple[str, str, str]  # its instance type, zone and capacity type
# For each offering, the price or signed change that a pool's overlays set.
_Changes = Mapping[_PriceKey, str]
# A scaled list price can be this far off.
_TOLERANCE = 0.02


def with_own_prices(
    catalog: PoolCatalog, overlaid: PoolCatalog, own: PoolOverlays, pools: Sequence[tuple[PoolCatalog, PoolOverlays]]
) -> PoolCatalog:
    """Correct `overlaid`, which is `catalog` with the pool's `own` overlays. A price that is lost becomes unknown.

    `pools` are all that write the gauges.
    """
    variants = _distinct([_changes(*pool) for pool in pools])
    disputed = _disputed(variants)
    if not disputed:
        return overlaid
    offerings = {
        (name, each.key.zone, each.key.capacity_type): each
        for name in {name for name, _, _ in disputed if name in catalog.types}
        for each in catalog.types[name].offerings
    }
    priced = {key: price for key in disputed if key in offerings and (price := offerings[key].price)}
    shown, wanted = _listed_last(priced, variants, catalog.list_prices), _changes(catalog, own)

    def recovered(name: str, offering: Offering) -> Offering:
        key = (name, offering.key.zone, offering.key.capacity_type)
        if (
            key not in disputed
            or offering.key.reservation_id
            or (shown is not None and shown.get(key) == wanted.get(key))
        ):
            return offering
        base = None if shown is None else _undone(priced.get(key), shown.get(key))
        if base is None and offering.key.capacity_type == ON_DEMAND and shown is not None:
            base = catalog.list_prices.get(name)
        return replace(offering, price=changed_price(base, wanted[key]) if key in wanted else base)

    types = dict(overlaid.types)
    for name in {name for name, _, _ in offerings}:
        types[name] = replace(types[name], offerings=tuple(recovered(name, each) for each in types[name].offerings))
    return replace(overlaid, types=types, prices_hidden_by_overlay=True)


def _distinct(variants: Sequence[_Changes]) -> list[_Changes]:
    return [each for index, each in enumerate(variants) if each not in variants[:index]]


def _disputed(variants: Sequence[_Changes]) -> set[_PriceKey]:
    """Return the offerings whose price is not the same in every pool."""
    return {key for each in variants for key in each if len({other.get(key) for other in variants}) > 1}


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
