"""What each move saved, at today's prices, and the nodes that were bought back after it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache, cached_property
from itertools import takewhile
from math import fsum, inf

from kubectl_consolidate.catalog.aws.provider import with_default_pool
from kubectl_consolidate.catalog.model import PoolCatalog
from kubectl_consolidate.catalog.money import Money, difference
from kubectl_consolidate.catalog.providers import Catalogs
from kubectl_consolidate.disruption.cluster_view import ClusterView
from kubectl_consolidate.history.lives import NodeLife
from kubectl_consolidate.history.record import KarpenterRecord
from kubectl_consolidate.history.removals import Move, Removal

_UNDONE_WITHIN = 300
# Evicted pods that find no room have their nodes launched within this long.
_PROVISIONED_WITHIN = 60


class PastPrices:
    """Today's prices for the nodes and moves of the past."""

    def __init__(self, view: ClusterView) -> None:
        self._view = view
        # A long log makes the same few moves over and over.
        self._price = cache(self._look_up)
        self._difference = cache(difference)

    def of_node(self, life: NodeLife) -> Money | None:
        return self._price(life.pool, life.instance_type, life.capacity_type, life.zone) if life.instance_type else None

    def of_nodes(self, lives: Iterable[NodeLife], less: Iterable[NodeLife] = ()) -> Money | None:
        return self._difference(tuple(map(self.of_node, lives)), tuple(map(self.of_node, less)))

    def saved_by(self, move: Move) -> Money | None:
        """Return the saving on what was really launched, or else Karpenter's figure, which assumes the cheapest."""
        saved = self.of_nodes(move.nodes, move.replacements) if move.replacements or not move.replaces else None
        logged = move.logged
        if saved is None and logged and logged.savings is not None and len(logged.nodes) == len(move.nodes):
            return Money.of(logged.savings, move.nodes[0].capacity_type)
        return saved

    def shares(self, move: Move, amount: Money | None) -> dict[NodeLife, Money | None]:
        """Divide an amount among a move's nodes, by their prices."""
        if amount is None or len(move.nodes) == 1:
            return dict.fromkeys(move.nodes, amount)
        prices = {life: self.of_node(life) for life in move.nodes}
        if amount == self.of_nodes(move.nodes):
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

    def _look_up(self, pool: str, instance_type: str, capacity_type: str, zone: str) -> Money | None:
        """Return a node's price. Its pool may be gone, and its zone is unknown if it was launched before the log."""
        own = [self._catalogs[pool]] if pool in self._catalogs else []
        for catalog in (*own, *self._catalogs.values()):
            known = catalog.types.get(instance_type)
            offerings = known.offerings if known else catalog.unmodelled.get(instance_type, ())
            by_zone = {
                offering.key.zone: money
                for offering in offerings
                if offering.key.capacity_type == capacity_type and (money := offering.money)
            }
            if prices := sorted(by_zone.values(), key=lambda each: each.total):
                return by_zone.get(zone) or prices[(len(prices) - 1) // 2]
        return None


def bought_back(record: KarpenterRecord) -> dict[Move, list[NodeLife]]:
    """Return the nodes that were launched for pending pods soon after each consolidation.

    Each launch is laid to the last removal in its pool, so that an expiry accounts for its own. A second node, or one
    in another pool, may be new demand. It counts only if it took a workload just evicted.
    """
    steps: list[tuple[float, NodeLife, Removal | None]] = []
    for removal in record.removals:
        is_made_good = removal.replaced_by and removal.reason != "Underutilized"
        if not is_made_good and (left_at := removal.life.leaving_at):
            steps.append((left_at, removal.life, removal))
    steps += [(life.born_at or 0.0, life, None) for life in record.lives.by_claim.values() if _is_for_pods(life)]
    waiting: defaultdict[str, list[Removal]] = defaultdict(list)
    launched: defaultdict[Move, list[NodeLife]] = defaultdict(list)
    gone: list[Removal] = []
    for at, life, leaving in sorted(steps, key=lambda step: (step[0], step[2] is None, step[1].name)):
        if life in record.unused:
            continue
        if leaving:
            waiting[life.pool].append(leaving)
            gone.append(leaving)
            continue
        cause = waiting[life.pool].pop() if life.pool and waiting[life.pool] else None
        if cause is None or not _left_within(cause, at, _UNDONE_WITHIN):
            cause = _evicted_onto(life, at, gone, record)
        if cause and cause.move and cause.move.consolidates:
            launched[cause.move].append(life)
    return launched


def _evicted_onto(life: NodeLife, at: float, gone: Sequence[Removal], record: KarpenterRecord) -> Removal | None:
    """Return the last removal that had just evicted a workload which then ran on this node."""
    workloads = {pod.owner for pod in record.pods.on(life.node)}
    for removal in takewhile(lambda each: _left_within(each, at, _PROVISIONED_WITHIN), reversed(gone)):
        if any(each.workload in workloads for each in record.evictions(removal.life)):
            return removal
    return None


def _left_within(removal: Removal, at: float, seconds: float) -> bool:
    return at - (removal.life.leaving_at or -inf) <= seconds


def _is_for_pods(life: NodeLife) -> bool:
    """Return whether it was launched for pending pods. In events, such a launch has no DisruptionLaunching."""
    return life.for_pending_pods or bool(life.launched_at and not life.replaces_for and not life.reconcile_id)
