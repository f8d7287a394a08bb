"""What the nodes of the past cost, at today's prices, and what each move saved."""

from functools import cached_property
from math import fsum

from kubectl_consolidate.catalog.aws.provider import with_default_pool
from kubectl_consolidate.catalog.model import PoolCatalog
from kubectl_consolidate.catalog.money import Money, difference
from kubectl_consolidate.catalog.providers import Catalogs
from kubectl_consolidate.disruption.cluster_view import ClusterView
from kubectl_consolidate.history.lives import NodeLife
from kubectl_consolidate.history.moves import Move

_Bought = tuple[str, str, str, str]


def _bought(life: NodeLife) -> _Bought:
    return life.pool, life.instance_type, life.capacity_type, life.zone


class PastPrices:
    """Prices past nodes and moves at today's prices."""

    def __init__(self, view: ClusterView) -> None:
        self._view = view
        self._known: dict[_Bought, Money | None] = {}
        self._differences: dict[tuple[tuple[_Bought, ...], ...], Money | None] = {}

    def of_node(self, life: NodeLife) -> Money | None:
        key = _bought(life)
        if key not in self._known:
            self._known[key] = self._look_up(life) if life.instance_type else None
        return self._known[key]

    def saved_by(self, move: Move) -> Money | None:
        """By what was really launched. Failing that, Karpenter's own figure, which assumes the cheapest option."""
        saved = None
        if move.replacements or not move.replaces:
            key = tuple(map(_bought, move.nodes)), tuple(map(_bought, move.replacements))
            if key not in self._differences:
                self._differences[key] = difference(map(self.of_node, move.nodes), map(self.of_node, move.replacements))
            saved = self._differences[key]
        whole = move.logged is not None and len(move.logged.nodes) == len(move.nodes)
        if saved is None and whole and move.logged and move.logged.savings is not None:
            return Money.of(move.logged.savings, move.nodes[0].capacity_type)
        return saved

    def shares(self, move: Move, amount: Money | None) -> dict[NodeLife, Money | None]:
        """Divide an amount among a move's nodes, by their prices."""
        if amount is None or amount == Money() or len(move.nodes) == 1:
            return dict.fromkeys(move.nodes, amount)
        prices = {life: self.of_node(life) for life in move.nodes}
        if amount == difference(prices.values(), ()):
            return prices
        weights = [price.total if price else 0.0 for price in prices.values()]
        if not all(weights):
            weights = [1.0] * len(weights)
        total = fsum(weights)
        return {life: amount.times(weight / total) for life, weight in zip(prices, weights, strict=True)}

    @cached_property
    def _catalogs(self) -> dict[str, PoolCatalog]:
        view = self._view
        snapshot = view.snapshot if view.snapshot.pools else with_default_pool(view.snapshot, view.pricing)
        catalogs = view.catalogs if view.snapshot.pools else Catalogs(snapshot, view.pricing, view.rules)
        return {name: catalogs.for_pool(pool) for name, pool in snapshot.pools.items()}

    def _look_up(self, life: NodeLife) -> Money | None:
        """A node's own pool may be gone, and its zone is unknown if it was launched before the log starts."""
        own = [self._catalogs[life.pool]] if life.pool in self._catalogs else []
        for catalog in (*own, *self._catalogs.values()):
            known = catalog.types.get(life.instance_type)
            offerings = known.offerings if known else catalog.unmodelled.get(life.instance_type, ())
            by_zone = {
                offering.key.zone: money
                for offering in offerings
                if offering.key.capacity_type == life.capacity_type and (money := offering.money)
            }
            if by_zone:
                return (
                    by_zone.get(life.zone)
                    or sorted(by_zone.values(), key=lambda each: each.total)[(len(by_zone) - 1) // 2]
                )
        return None
