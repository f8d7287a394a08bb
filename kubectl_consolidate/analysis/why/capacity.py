"""Finds the cheaper offerings that a node does not get: unavailable, failing to launch, or dearer in some zone."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from kubectl_consolidate.catalog.model import Offering
from kubectl_consolidate.catalog.money import Money, difference
from kubectl_consolidate.cluster.labels import INSTANCE_TYPE
from kubectl_consolidate.cluster.meta import is_true
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.disruption.candidates import Candidate
from kubectl_consolidate.disruption.decisions import Replacement
from kubectl_consolidate.disruption.pricing import SPOT_OPTIONS_NEEDED, is_spot_to_spot, spot_offering_keys
from kubectl_consolidate.findings.capacity import (
    CheaperOffering,
    LaunchFailing,
    LosesOnMostExpensiveZone,
    OfferingUnavailable,
)
from kubectl_consolidate.findings.decisions import CheaperReplacement, OutcomeSummary
from kubectl_consolidate.history.events import NodeEvents
from kubectl_consolidate.scheduling.bits import members
from kubectl_consolidate.scheduling.new_nodes import NewNode
from kubectl_consolidate.scheduling.unavailable import UnavailableOptions

_RECENT_SECONDS = 3600
_TYPE_NAME = re.compile(r"\b[a-z][a-z0-9-]*\.(?:nano|micro|small|medium|\d*x?large|metal(?:-\d+xl)?)\b|\bStandard_\w+")
_ERROR_CODE = re.compile(r"\b(?:Insufficient[A-Z]\w+|UnfulfillableCapacity|\w+(?:Limit|Count)Exceeded)\b")


def cheaper_offerings(candidate: Candidate, node: NewNode) -> Iterator[CheaperOffering]:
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
        return bool(more) and enough and not index.unmet_min_values(node.requirements, cheaper | more)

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
            otherwise=_replaced_by(candidate, name, price),
        )
    if would_suffice(types := node.options & prices.by_cheapest.below(ceiling) & ~cheaper & ~prices.unpriced):
        yield from _loses_on_zone(candidate, node, prices.by_launch.lowest(types)[0], offering_keys)


def _loses_on_zone(candidate: Candidate, node: NewNode, position: int, offering_keys: int) -> Iterator[CheaperOffering]:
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
            otherwise=_replaced_by(candidate, name, _money(cheapest)),
        )


def _money(offering: Offering) -> Money:
    return Money.of(offering.price or 0.0, offering.key.capacity_type)


def _replaced_by(candidate: Candidate, instance_type: str, price: Money) -> OutcomeSummary:
    savings = difference([candidate.money], [price])
    return OutcomeSummary(verdict="replace", reason=CheaperReplacement, instance_type=instance_type, savings=savings)


class _CapacityError(NamedTuple):
    claim: str
    at: float
    instance_types: frozenset[str]  # those that the error names, and that have not launched since
    codes: Sequence[str]
    was_replacement: bool


class CapacityErrors:
    """The launches that failed for lack of capacity in the last hour."""

    def __init__(self, snapshot: Snapshot, events: NodeEvents) -> None:
        self._snapshot, self._events = snapshot, events

    @cached_property
    def _errors(self) -> list[_CapacityError]:
        snapshot = self._snapshot
        events = [each for each in self._events.all if each.about.kind == "NodeClaim"]
        replacements = {each.about.name for each in events if each.reason == "DisruptionLaunching"}
        launched_at = {
            claim.labels.get(INSTANCE_TYPE): claim.created_at
            for claim in sorted(snapshot.claims, key=lambda claim: claim.created_at)
            if is_true(claim.conditions, "Launched")
        }
        errors = []
        for event in events:
            if event.reason == "InsufficientCapacityError" and 0 <= snapshot.now - event.last_at <= _RECENT_SECONDS:
                named = _TYPE_NAME.findall(event.message)
                failing = frozenset(name for name in named if launched_at.get(name, 0) < event.last_at)
                if failing or not named:
                    claim, codes = event.about.name, _ERROR_CODE.findall(event.message)
                    errors.append(_CapacityError(claim, event.last_at, failing, codes, claim in replacements))
        return errors

    def hitting(self, replacement: Replacement) -> LaunchFailing | None:
        """Reports the failures of the type that would launch, or else those of the pool's replacements."""
        if not self._errors:
            return None
        pool, options = replacement.node.template.pool, replacement.instance_types
        errors = [each for each in self._errors if replacement.launched[0].name in each.instance_types]
        failed = frozenset().union(*(each.instance_types for each in self._errors)) if errors else frozenset()
        fallback = next((name for name in options if name not in failed), None) if errors else None
        if not errors:
            # A NodeClaim is named after its NodePool. One failure that names no type says little about this node.
            errors = [
                each
                for each in self._errors
                if each.was_replacement and not each.instance_types and each.claim.rpartition("-")[0] == pool.name
            ]
            if len(errors) < 2:
                return None
        return LaunchFailing(
            node_pool=pool.ref,
            instance_types=[name for name in options if any(name in each.instance_types for each in errors)],
            failures=len(errors),
            last_failed_at=max(each.at for each in errors),
            errors=sorted({code for each in errors for code in each.codes}),
            fallback=fallback,
        )
