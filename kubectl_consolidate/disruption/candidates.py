"""A node as the disruption methods weigh it: its price, its cost to disrupt, and the pods that would move."""

from collections.abc import Iterable
from functools import cached_property, reduce
from operator import add

from kubectl_consolidate.catalog.model import Offering, PoolCatalog, SpreadEnd
from kubectl_consolidate.cluster.nodes import NodePool
from kubectl_consolidate.cluster.pods import Pod
from kubectl_consolidate.cluster.rules import Rules
from kubectl_consolidate.cluster.state import NodeState
from kubectl_consolidate.disruption.protections import Protections


def eviction_cost(pod: Pod, rules: Rules) -> float:
    if not pod.priority and not pod.deletion_cost and not pod.disruption_cost:
        return 1.0
    return min(max(1 + _annotated_cost(pod, rules) / 2**27 + pod.priority / 2**25, -10.0), 10.0)


def _annotated_cost(pod: Pod, rules: Rules) -> float:
    if not rules.disruption_cost_annotation:
        return pod.deletion_cost
    if pod.disruption_cost is not None:
        return pod.disruption_cost
    is_integer = pod.deletion_cost % 1 == 0 and -(2**31) <= pod.deletion_cost < 2**31
    return pod.deletion_cost if is_integer and not rules.ignores_deletion_cost else 0


def sum_in_order(figures: Iterable[float]) -> float:
    """Return the sum as Karpenter gets it, whose rounding decides ties. From Python 3.12, `sum` rounds otherwise."""
    return reduce(add, figures, 0.0)


def reschedule_cost(pods: Iterable[Pod], rules: Rules) -> float:
    return 1 + sum_in_order(max(eviction_cost(pod, rules), 0) for pod in pods)


def offering_of(state: NodeState, catalog: PoolCatalog, rules: Rules) -> Offering | None:
    """Return the offering by which Karpenter prices a running node, whether or not it is still available."""
    instance_type = catalog.types.get(state.instance_type)
    offerings = instance_type.offerings if instance_type else catalog.unmodelled.get(state.instance_type, ())
    matching = [
        offering
        for offering in offerings
        if offering.key.zone == state.zone and offering.key.capacity_type == state.capacity_type
    ]
    if rules.candidate_priced_by_zone:
        return matching[0] if matching else None
    compatible = [
        offering
        for offering in matching
        if all(state.labels[key] in values for key, values in offering.key.labels if key in state.labels)
    ]
    return min(compatible, key=lambda offering: offering.price or 0, default=None)


class Candidate:
    """A node with its price, its cost to disrupt, and the pods that would have to move."""

    def __init__(
        self, state: NodeState, pool: NodePool, catalog: PoolCatalog, protections: Protections, rules: Rules, now: float
    ) -> None:
        self.state = state
        self.name = state.name
        self.pool = pool
        self.provider = pool.node_class.provider
        self.catalog = catalog
        self.protections = protections
        self.pods = [pod for pod in state.pods if pod.reschedulable]
        self.cost = reschedule_cost(self.pods, rules)
        self.empty = self.cost <= 1 if rules.zero_cost_pods_are_empty else not self.pods
        offering = offering_of(state, catalog, rules)
        self.price = offering.price if offering else None
        self.money = offering.money if offering else None
        self.spread = offering.spread if offering else None
        # Karpenter itself has no price for the node, which differs from a price that only we lack.
        self.unpriced_by_karpenter = offering is None and catalog.authoritative
        self.unpriced_by_us = self.price is None and not self.unpriced_by_karpenter
        own_minimum = state.claim.min_price_improvement if state.claim else None
        self.min_improvement = (pool.min_price_improvement if own_minimum is None else own_minimum) or 0.0
        if rules.orders_by_price_per_cost:
            self.order = -(self.price or 0) / self.cost, self.name
        else:
            evictions = sum_in_order(eviction_cost(pod, rules) for pod in state.pods)
            self.order = evictions * lifetime_left(state, now), self.name

    @cached_property
    def simulated_pods(self) -> list[Pod]:
        return [pod for pod in self.pods if self.protections.is_simulated(pod)]

    @property
    def price_to_beat(self) -> float:
        return self.price_to_beat_at(None)

    def price_to_beat_at(self, end: SpreadEnd | None) -> float:
        return self.price_at(end) * (1 - self.min_improvement / 100)

    def price_at(self, end: SpreadEnd | None) -> float:
        """Return the price at one end of its spread, or as we expect it."""
        return (self.price or 0) if end is None or self.spread is None else self.spread[end]


def lifetime_left(state: NodeState, now: float) -> float:
    if state.claim is None or not state.claim.expire_after:
        return 1.0
    return min(max(1 - (now - state.claim.created_at) / state.claim.expire_after, 0.0), 1.0)
