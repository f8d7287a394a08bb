"""The price rules: whether the one new node that a simulation needs is worth launching."""

from collections.abc import Sequence
from math import inf
from typing import Literal

from kubectl_consolidate.catalog.model import SpreadEnd, opposite_of
from kubectl_consolidate.catalog.money import Money, difference
from kubectl_consolidate.catalog.providers import provider_of
from kubectl_consolidate.cluster.labels import CAPACITY_TYPE, ON_DEMAND, RESERVED, SPOT
from kubectl_consolidate.cluster.requirements import ANYTHING, exactly, merge, overlap
from kubectl_consolidate.cluster.rules import Rules
from kubectl_consolidate.disruption.candidates import Candidate, sum_in_order
from kubectl_consolidate.disruption.decisions import Replacement
from kubectl_consolidate.findings.decisions import (
    Deciding,
    MinValuesUnmet,
    NoCheaperReplacement,
    PinnedToUnavailableSpot,
    PriceImprovementTooSmall,
    SpotToSpotDisabled,
    SpotToSpotTooFewOptions,
)
from kubectl_consolidate.findings.unknowns import NotSimulated, PriceUnknown
from kubectl_consolidate.scheduling.bits import mask_of, members
from kubectl_consolidate.scheduling.instance_types import PriceList, TypeIndex, likely_options, outlined_options
from kubectl_consolidate.scheduling.new_nodes import NewNode, UnavailableOptions
from kubectl_consolidate.value import replace

SPOT_OPTIONS_NEEDED = 15
# No on-demand type costs less than this share of the cheapest priced type that is at least as large.
_PRICE_FLOOR = 0.5
# The share by which spot prices are taken to have moved since the gauges stopped.
_SPOT_DRIFT = 0.2


def price_replacement(candidates: Sequence[Candidate], node: NewNode, rules: Rules) -> Replacement | Deciding:
    """Return the replacement, or the reason why there is none."""
    spot_to_spot = is_spot_to_spot(candidates, node)
    if spot_to_spot and not (rules.spot_to_spot or provider_of(node.template.pool.node_class).always_spot_to_spot):
        return SpotToSpotDisabled(node_pool=node.template.pool.ref)
    if missing := _missing_price(candidates, node, rules):
        return missing

    price = sum_in_order(each.price or 0 for each in candidates)
    ceiling = sum_in_order(each.price_to_beat for each in candidates)
    needs_many = spot_to_spot and len(candidates) == 1
    outcome = _cheaper_than(ceiling, node, spot_to_spot=spot_to_spot, needs_many=needs_many)
    if isinstance(outcome, Replacement) and rules.pins_to_unavailable_spot and _lacks_spot(outcome):
        outcome = PinnedToUnavailableSpot(node_pool=node.template.pool.ref, instance_type=outcome.launched[0].name)
    if node.template.index.catalog.gauges_stopped_by and _turns_on_stale_gauges(candidates, node, outcome):
        return _price_unknown(node, "stale")
    if _turns_on_spread(candidates, node, spot_to_spot=spot_to_spot):
        return _price_unknown(node, "spread")
    if ceiling >= price or isinstance(outcome, Replacement | PriceUnknown | PinnedToUnavailableSpot):
        return outcome

    # A minimum price improvement lowered the ceiling. Find out whether that alone is in the way.
    outcome = _cheaper_than(price, node, spot_to_spot=spot_to_spot, needs_many=needs_many)
    if isinstance(outcome, Deciding):
        return outcome
    savings = difference((each.money for each in candidates), [outcome.money])
    return _too_small(outcome, price, ceiling, savings)


def _missing_price(candidates: Sequence[Candidate], node: NewNode, rules: Rules) -> Deciding | None:
    """Report why prices cannot be compared, if we or Karpenter lack one that the comparison needs."""
    catalog = node.template.index.catalog
    if catalog.unknown_reason == "kubelet-expression":
        return NotSimulated(node_pool=node.template.pool.ref, cause="kubelet-expression")
    if catalog.unknown_reason:
        return _price_unknown(node, "no-skus" if catalog.unknown_reason == "no-skus" else "no-catalog")
    if unknown := [each for each in candidates if each.unpriced_by_us]:
        return _price_unknown(node, "node", [each.state.instance_type for each in unknown])
    unpriced = [each for each in candidates if each.unpriced_by_karpenter]
    if unpriced and catalog.gauges_stopped_by:
        return _price_unknown(node, "stale")
    if unpriced and (len(candidates) == 1 or not rules.candidate_priced_by_zone):
        fails = rules.missing_offering_is_error and unpriced[0].state.capacity_type != RESERVED
        return NoCheaperReplacement(node_pool=node.template.pool.ref, cause="node-not-priced", ends_pass=fails)
    if rests_on_unseen_slot(node, rules) and _any_unreserved(candidates):
        hides_metrics = provider_of(node.template.pool.node_class).hides_metrics
        return NotSimulated(
            node_pool=node.template.pool.ref,
            cause="reservation",
            reservations=sorted(node.reservations),
            metrics_would_tell=rules.aws.gauges_show_full_reservations and not hides_metrics,
        )
    return None


def rests_on_unseen_slot(node: NewNode, rules: Rules) -> bool:
    """Tell whether the node launches into a capacity reservation that may be full."""
    is_seen = node.template.index.catalog.authoritative and rules.aws.gauges_show_full_reservations
    return bool(node.reservations) and not is_seen


def _price_unknown(
    node: NewNode,
    cause: Literal["no-catalog", "no-skus", "node", "options", "spread", "stale"],
    instance_types: Sequence[str] = (),
    capacity_type: str | None = None,
) -> PriceUnknown:
    pool, catalog = node.template.pool, node.template.index.catalog
    return PriceUnknown(
        node_pool=pool.ref,
        cause=cause,
        instance_types=instance_types,
        capacity_type=capacity_type,
        gauges_stopped_by=catalog.gauges_stopped_by,
        hidden_by_overlay=catalog.prices_hidden_by_overlay,
        metrics_are_hidden=provider_of(pool.node_class).hides_metrics,
        cloud=provider_of(pool.node_class).cloud,
    )


def _turns_on_stale_gauges(candidates: Sequence[Candidate], node: NewNode, outcome: Replacement | Deciding) -> bool:
    """Tell whether spot prices that have moved, or an offering that has come back, could overturn the outcome."""
    ceiling, moves = sum_in_order(each.price_to_beat for each in candidates), isinstance(outcome, Replacement)
    spot_to_spot = is_spot_to_spot(candidates, node)
    if not moves and UnavailableOptions(node, spot_only=spot_to_spot).below(ceiling):
        return True
    if not (spot_offering_keys(node) or any(each.state.capacity_type == SPOT for each in candidates)):
        return False
    shifted = ceiling * (1 - _SPOT_DRIFT if moves else 1 + _SPOT_DRIFT)
    other = _cheaper_than(shifted, node, spot_to_spot=spot_to_spot, needs_many=spot_to_spot and len(candidates) == 1)
    return isinstance(other, Replacement) != moves


def _turns_on_spread(candidates: Sequence[Candidate], node: NewNode, *, spot_to_spot: bool) -> bool:
    """Tell whether the nodes are replaced at some of the prices that Karpenter plausibly sees, and kept at others."""
    index = node.template.index
    prices = index.prices_in(spot_offering_keys(node) if spot_to_spot else node.offering_keys)
    if not (node.options & prices.has_spread or any(each.spread for each in candidates)):
        return False
    options, is_single = node.options & ~_lacking_figures(node), len(candidates) == 1
    own = index.position.get(candidates[0].state.instance_type) if is_single else None
    if own is not None and prices.launch_capacity_type[own] == candidates[0].state.capacity_type:
        options &= ~(1 << own)  # whatever its price is, it is not below itself

    def is_replaced(end: SpreadEnd | None) -> bool:
        """With the options' prices at this end, and the nodes' at the other."""
        ranking, other_end = prices.launch_ranking(end), opposite_of(end)
        cheaper = options & ranking.below(sum_in_order(each.price_to_beat_at(other_end) for each in candidates))
        if not is_single:
            shared = _of_offered_type(candidates, index, cheaper)
            cheaper &= ranking.below(min((each.price_to_beat_at(other_end) for each in shared), default=inf))
        return not _refusal(node, cheaper, needs_many=spot_to_spot and is_single)

    return not is_replaced(SpreadEnd.HIGH) if is_replaced(None) else is_replaced(SpreadEnd.LOW)


def _any_unreserved(candidates: Sequence[Candidate]) -> bool:
    return any(candidate.state.capacity_type != RESERVED for candidate in candidates)


def _is_narrowed_to_spot(node: NewNode) -> bool:
    admitted = node.requirements.get(CAPACITY_TYPE, ANYTHING)
    return admitted.allows(SPOT) and admitted.allows(ON_DEMAND)


def _lacks_spot(replacement: Replacement) -> bool:
    """Tell whether it may be spot or on-demand, and none of its options is available as spot."""
    node = replacement.node
    return _is_narrowed_to_spot(node) and replacement.offering_keys != spot_offering_keys(node)


def is_spot_to_spot(candidates: Sequence[Candidate], node: NewNode) -> bool:
    all_spot = all(candidate.state.capacity_type == SPOT for candidate in candidates)
    return all_spot and node.requirements.get(CAPACITY_TYPE, ANYTHING).allows(SPOT)


def spot_offering_keys(node: NewNode) -> int:
    return node.offering_keys & node.template.index.offering_labels.meeting(CAPACITY_TYPE, exactly(SPOT))


def _cheaper_than(ceiling: float, node: NewNode, *, spot_to_spot: bool, needs_many: bool) -> Replacement | Deciding:
    """Keep the node's options that cost less than the ceiling. `needs_many` asks for 15 of them."""
    index = node.template.index
    offering_keys = spot_offering_keys(node) if spot_to_spot else node.offering_keys
    below_ceiling = node.options & index.prices_in(offering_keys).by_launch.below(ceiling)
    cheaper = below_ceiling & ~_lacking_figures(node)
    if refusal := _refusal(node, cheaper, needs_many=needs_many):
        unknown = _unknown_options(ceiling, node, below_ceiling, spot_to_spot=spot_to_spot, needs_many=needs_many)
        return unknown or refusal
    if needs_many:
        cheaper = _first_spot_options(node, cheaper)
    if _is_narrowed_to_spot(node) and cheaper & index.available_in(spot_offering_keys(node)):
        offering_keys = spot_offering_keys(node)
    return Replacement(node, cheaper, offering_keys)


def _unknown_options(
    ceiling: float, node: NewNode, below_ceiling: int, *, spot_to_spot: bool, needs_many: bool
) -> Deciding | None:
    """Report the instance types that we know too little about, if they could overturn a refusal."""
    index = node.template.index
    offering_keys = spot_offering_keys(node) if spot_to_spot else node.offering_keys
    prices = index.prices_in(offering_keys)
    unpriced = _possibly_cheaper(node, node.options & prices.unpriced, offering_keys, ceiling)
    unsure = below_ceiling & _lacking_figures(node)
    at_best = below_ceiling | unpriced
    if (unpriced or unsure) and not _refusal(node, at_best, needs_many=needs_many):
        names = [index.types[position].name for position in members(unpriced or unsure)]
        if unpriced:
            bought_as = prices.launch_capacity_type[members(unpriced)[0]]
            return _price_unknown(node, "options", names, bought_as)
        resources = sorted(index.catalog.uncertain_resources.intersection(node.requests))
        return NotSimulated(
            node_pool=node.template.pool.ref, cause="resource", resources=resources, instance_types=names
        )
    needed = SPOT_OPTIONS_NEEDED - at_best.bit_count() if needs_many else 1
    lacking = _unmodelled_below(ceiling, node, spot_only=spot_to_spot)
    if len(lacking) >= max(needed, 1):
        pool = node.template.pool
        cloud = provider_of(pool.node_class).cloud
        return NotSimulated(node_pool=pool.ref, cause="instance-types", instance_types=lacking, cloud=cloud)
    return None


def _unmodelled_below(ceiling: float, node: NewNode, *, spot_only: bool) -> list[str]:
    index = node.template.index
    names = likely_options(index, node.requirements, node.template.fitting(node.requests))
    names += outlined_options(index, node.requirements, node.requests.get("cpu", 0))
    if not names:
        return []
    wanted = merge(node.requirements, {CAPACITY_TYPE: exactly(SPOT) if spot_only else ANYTHING})
    prices = PriceList(
        [each for each in index.catalog.unmodelled[name] if each.available and overlap(wanted, each.key.requirements())]
        for name in names
    )
    return [names[position] for position in members(prices.by_launch.below(ceiling))]


def _refusal(node: NewNode, options: int, *, needs_many: bool) -> Deciding | None:
    if not options:
        return NoCheaperReplacement(node_pool=node.template.pool.ref)
    for key, offered in node.template.unmet_min_values(node.requirements, options).items():
        return MinValuesUnmet(
            node_pool=node.template.pool.ref, key=key, needed=node.requirements[key].min_values, offered=offered
        )
    if needs_many and options.bit_count() < SPOT_OPTIONS_NEEDED:
        return SpotToSpotTooFewOptions(
            node_pool=node.template.pool.ref, needed=SPOT_OPTIONS_NEEDED, offered=options.bit_count()
        )
    return None


def _first_spot_options(node: NewNode, options: int) -> int:
    """Keep the 15 cheapest options, and as many more as minValues asks for."""
    kept = 0
    for count, position in enumerate(node.prices.cheapest_first(options), 1):
        kept |= 1 << position
        if count >= SPOT_OPTIONS_NEEDED and not node.template.unmet_min_values(node.requirements, kept):
            break
    return kept


def _lacking_figures(node: NewNode) -> int:
    """Return the options that were only assumed to have enough of a requested resource."""
    index = node.template.index
    types = 0
    for name in index.catalog.uncertain_resources.intersection(node.requests):
        types |= index.room(name, ()).at_least(inf)
    return types


def _possibly_cheaper(node: NewNode, unpriced: int, offering_keys: int, ceiling: float) -> int:
    """Keep the unpriced options that could cost less than the ceiling, to judge by priced types of their size."""
    index = node.template.index
    if not unpriced:
        return 0
    bought_as = index.prices_in(offering_keys).launch_capacity_type
    on_demand = index.prices_in(index.offering_labels.meeting(CAPACITY_TYPE, exactly(ON_DEMAND)))
    under_floor = on_demand.by_cheapest.below(ceiling / _PRICE_FLOOR)

    def could_be_cheaper(position: int) -> bool:
        if bought_as[position] != ON_DEMAND:
            return True
        larger = on_demand.by_cheapest.below(inf)
        for name in ("cpu", "memory"):
            larger &= index.capacity(name).at_least(index.types[position].capacity.get(name, 0))
        return bool(larger & under_floor) if larger else under_floor == on_demand.by_cheapest.below(inf)

    return mask_of(filter(could_be_cheaper, members(unpriced)))


def _too_small(replacement: Replacement, price: float, ceiling: float, savings: Money | None) -> Deciding:
    prices = replacement.node.template.index.prices_in(replacement.offering_keys)
    best = prices.by_launch.lowest(replacement.options)[1]
    return PriceImprovementTooSmall(
        node_pool=replacement.node.template.pool.ref,
        instance_type=replacement.launched[0].name,
        actual_percent=round(100 * (1 - best / price), 2),
        required_percent=round(100 * (1 - ceiling / price), 2),
        savings=savings,
    )


def _of_offered_type(candidates: Sequence[Candidate], index: TypeIndex, options: int) -> list[Candidate]:
    return [
        candidate
        for candidate in candidates
        if (position := index.position.get(candidate.state.instance_type)) is not None and options >> position & 1
    ]


def without_same_types(candidates: Sequence[Candidate], replacement: Replacement) -> Replacement | None:
    """Multi-node's rule: do not replace several nodes by one that costs as much as one of them of an offered type."""
    node, index = replacement.node, replacement.node.template.index
    shared = [each.price_to_beat for each in _of_offered_type(candidates, index, replacement.options)]
    options = replacement.options & index.prices_in(replacement.offering_keys).by_launch.below(min(shared, default=inf))
    if not options or node.template.unmet_min_values(node.requirements, options):
        return None
    return replace(replacement, options=options)
