"""Finds the cheaper offerings that a node does not get: those that are unavailable, or dearer in some zone."""

from collections.abc import Iterator
from functools import lru_cache

from kubectl_consolidate.catalog.model import InstanceType, Offering, PoolCatalog
from kubectl_consolidate.catalog.money import Money
from kubectl_consolidate.catalog.pools import Catalogs
from kubectl_consolidate.cluster.nodes import NodePool
from kubectl_consolidate.disruption.attempts import STOP_EARLY
from kubectl_consolidate.disruption.candidates import Candidate
from kubectl_consolidate.disruption.decisions import Decision
from kubectl_consolidate.disruption.engine import Engine
from kubectl_consolidate.disruption.pricing import SPOT_OPTIONS_NEEDED, is_spot_to_spot, spot_offering_keys
from kubectl_consolidate.findings.capacity import (
    CheaperOffering,
    LosesOnMostExpensiveZone,
    OfferingUnavailable,
)
from kubectl_consolidate.findings.decisions import (
    CheaperReplacement,
    NeedsMultipleNodes,
    OutcomeSummary,
    PodsUnschedulable,
)
from kubectl_consolidate.scheduling.bits import members
from kubectl_consolidate.scheduling.new_nodes import NewNode, UnavailableOptions, all_available, marked_types
from kubectl_consolidate.value import replace


def cheaper_offerings(engine: Engine, candidate: Candidate, node: NewNode) -> Iterator[CheaperOffering]:
    """For a node that the price rules keep, yields what would have replaced it but for availability or zones."""
    if candidate.money is None:
        return
    index, ceiling = node.template.index, candidate.price_to_beat
    spot_to_spot = is_spot_to_spot([candidate], node)
    offering_keys = spot_offering_keys(node) if spot_to_spot else node.offering_keys
    prices = index.prices_in(offering_keys)
    cheaper = node.options & prices.by_launch.below(ceiling)

    def would_suffice(more: int) -> bool:
        enough = (cheaper | more).bit_count() >= (SPOT_OPTIONS_NEEDED if spot_to_spot else 1)
        return bool(more) and enough and not node.template.unmet_min_values(node.requirements, cheaper | more)

    unavailable = UnavailableOptions(node, spot_only=spot_to_spot)
    if would_suffice(types := unavailable.below(ceiling) & ~cheaper):
        position, offering = unavailable.cheapest(types)
        name, price = index.types[position].name, _money(offering)
        yield OfferingUnavailable(
            node_pool=node.template.pool.ref,
            instance_type=name,
            capacity_type=offering.key.capacity_type,
            zone=offering.key.zone,
            price=price,
            node_price=candidate.money,
            instance_types=[index.types[each].name for each in members(types)],
            otherwise=_replaced_by(engine, candidate, index.types[position], offering),
        )
    if would_suffice(types := node.options & prices.by_cheapest.below(ceiling) & ~cheaper & ~prices.unpriced):
        yield from _loses_on_zone(engine, candidate, node, prices.by_launch.lowest(types)[0], offering_keys)


def lacks_offerings(engine: Engine, candidate: Candidate, kept: Decision) -> Iterator[CheaperOffering]:
    """For a node whose pods fit no one new node, yields the unavailable offering that would have replaced it."""
    simulation = kept.simulation
    if simulation is None or not isinstance(kept.finding, PodsUnschedulable | NeedsMultipleNodes):
        return
    is_short = any(marked_types(engine.catalogs.for_pool(pool)) for pool in simulation.pools)
    # An engine that a plan has changed no longer matches its Snapshot.
    if candidate.money is None or not is_short or engine.changed:
        return
    restocked = _with_every_offering(engine)
    decision = restocked.evaluate_node(restocked.candidate_under(candidate.state, candidate.protections), STOP_EARLY)
    if decision.verdict != "replace" or decision.replacement is None:
        return
    pool = decision.replacement.node.template.pool
    instance_type, offering = decision.replacement.launched
    yield OfferingUnavailable(
        node_pool=pool.ref,
        instance_type=instance_type.name,
        capacity_type=offering.key.capacity_type,
        zone=offering.key.zone,
        price=_money(offering),
        node_price=candidate.money,
        instance_types=[instance_type.name],
        otherwise=decision.summary,
    )


@lru_cache(maxsize=1)
def _with_every_offering(engine: Engine) -> Engine:
    restocked = Engine(engine.snapshot, engine.pricing, observed=engine.observed, rules=engine.rules)
    restocked.catalogs = _RestockedCatalogs(
        replace(engine.snapshot, nodes=engine.observed.nodes, claims=engine.observed.claims),
        engine.pricing,
        engine.rules,
    )
    restocked.index = engine.index.restocked(engine.snapshot, restocked.catalogs)
    return restocked


class _RestockedCatalogs(Catalogs):
    def for_pool(self, pool: NodePool) -> PoolCatalog:
        return all_available(super().for_pool(pool))


def _loses_on_zone(
    engine: Engine, candidate: Candidate, node: NewNode, position: int, offering_keys: int
) -> Iterator[CheaperOffering]:
    index = node.template.index
    allowed = {index.offering_keys[each] for each in members(offering_keys)}
    cheapest, name = index.cheapest_offering(position, offering_keys), index.types[position].name
    expensive = [
        each
        for each in index.types[position].offerings
        if each.available
        and each.key in allowed
        and each.key.capacity_type == cheapest.key.capacity_type
        and (each.price or 0) >= candidate.price_to_beat
    ]
    expensive.sort(key=lambda each: (-(each.price or 0), each.key.zone))
    if expensive and candidate.money:
        yield LosesOnMostExpensiveZone(
            node_pool=node.template.pool.ref,
            instance_type=name,
            capacity_type=cheapest.key.capacity_type,
            zone=cheapest.key.zone,
            price=_money(cheapest),
            node_price=candidate.money,
            highest_price=_money(expensive[0]),
            expensive_zones=[each.key.zone for each in expensive],
            otherwise=_replaced_by(engine, candidate, index.types[position], cheapest),
        )


def _money(offering: Offering) -> Money:
    return offering.money or Money()


def _replaced_by(
    engine: Engine, candidate: Candidate, instance_type: InstanceType, offering: Offering
) -> OutcomeSummary:
    savings = engine.saving_of([candidate], (instance_type, offering))
    return OutcomeSummary(
        verdict="replace", reason=CheaperReplacement, instance_type=instance_type.name, savings=savings
    )
