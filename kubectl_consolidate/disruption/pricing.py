"""The price rules: whether the one new node that a simulation needs is worth launching."""

from collections.abc import Sequence
from math import inf
from typing import Literal

from kubectl_consolidate.catalog.model import SpreadEnd, opposite_of
from kubectl_consolidate.catalog.money import difference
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
from kubectl_consolidate.scheduling.bits import first, mask_of, members
from kubectl_consolidate.scheduling.instance_types import PriceList, TypeIndex, likely_options, outlined_options
from kubectl_consolidate.scheduling.new_nodes import NewNode, UnavailableOptions
from kubectl_consolidate.value import replace

SPOT_OPTIONS_NEEDED = 15
# No on-demand type costs less than this share of the cheapest priced type that is at least as large.
_PRICE_FLOOR = 0.5
# The share by which spot prices are taken to have moved since the gauges stopped.
_SPOT_DRIFT = 0.2


class PriceRules:
    """Compares some candidates with the one new node that their pods need, as `computeConsolidation` does."""

    def __init__(self, candidates: Sequence[Candidate], node: NewNode, rules: Rules) -> None:
        self._candidates = candidates
        self._node = node
        self._rules = rules
        self._pool = node.template.pool
        self._index = node.template.index
        self._provider = provider_of(self._pool.node_class)
        self._ceiling = sum_in_order(each.price_to_beat for each in candidates)
        self._spot_to_spot = is_spot_to_spot(candidates, node)
        self._needs_many = self._spot_to_spot and len(candidates) == 1  # 15 cheaper options
        self._offering_keys = compared_offering_keys(candidates, node)

    def outcome(self) -> Replacement | Deciding:
        """Return the replacement, or the reason why there is none."""
        if self._spot_to_spot and not (self._rules.spot_to_spot or self._provider.always_spot_to_spot):
            return SpotToSpotDisabled(node_pool=self._pool.ref)
        if missing := self._missing_price():
            return missing
        outcome = self._cheaper_than(self._ceiling)
        if isinstance(outcome, Replacement) and self._rules.pins_to_unavailable_spot and _lacks_spot(outcome):
            outcome = PinnedToUnavailableSpot(node_pool=self._pool.ref, instance_type=outcome.launched[0].name)
        if self._index.catalog.gauges_stopped_by and self._turns_on_stale_gauges(outcome):
            return self._price_unknown("stale")
        if self._turns_on_spread():
            return self._price_unknown("spread")
        price = sum_in_order(each.price or 0 for each in self._candidates)
        if self._ceiling >= price or isinstance(outcome, Replacement | PriceUnknown | PinnedToUnavailableSpot):
            return outcome
        # A minimum price improvement lowered the ceiling. Find out whether that alone is in the way.
        outcome = self._cheaper_than(price)
        return outcome if isinstance(outcome, Deciding) else self._too_small(outcome, price)

    def _missing_price(self) -> Deciding | None:
        """Report why prices cannot be compared, if we or Karpenter lack one that the comparison needs."""
        candidates, catalog, rules = self._candidates, self._index.catalog, self._rules
        if catalog.unknown_reason == "kubelet-expression":
            return NotSimulated(node_pool=self._pool.ref, cause="kubelet-expression")
        if catalog.unknown_reason:
            return self._price_unknown("no-skus" if catalog.unknown_reason == "no-skus" else "no-catalog")
        if unknown := [each.state.instance_type for each in candidates if each.unpriced_by_us]:
            return self._price_unknown("node", unknown)
        unpriced = [each for each in candidates if each.unpriced_by_karpenter]
        if unpriced and catalog.gauges_stopped_by:
            return self._price_unknown("stale")
        if unpriced and (len(candidates) == 1 or not rules.candidate_priced_by_zone):
            fails = rules.missing_offering_is_error and unpriced[0].state.capacity_type != RESERVED
            return NoCheaperReplacement(node_pool=self._pool.ref, cause="node-not-priced", ends_pass=fails)
        if rests_on_unseen_slot(self._node, rules) and any(each.state.capacity_type != RESERVED for each in candidates):
            return NotSimulated(
                node_pool=self._pool.ref,
                cause="reservation",
                reservations=sorted(self._node.reservations),
                metrics_would_tell=rules.aws.gauges_show_full_reservations and not self._provider.hides_metrics,
            )
        return None

    def _price_unknown(
        self,
        cause: Literal["no-catalog", "no-skus", "node", "options", "spread", "stale"],
        instance_types: Sequence[str] = (),
        capacity_type: str | None = None,
    ) -> PriceUnknown:
        return PriceUnknown(
            node_pool=self._pool.ref,
            cause=cause,
            instance_types=instance_types,
            capacity_type=capacity_type,
            gauges_stopped_by=self._index.catalog.gauges_stopped_by,
            hidden_by_overlay=self._index.catalog.prices_hidden_by_overlay,
            metrics_are_hidden=self._provider.hides_metrics,
            cloud=self._provider.cloud,
        )

    def _turns_on_stale_gauges(self, outcome: Replacement | Deciding) -> bool:
        """Tell whether spot prices that have moved, or an offering that has come back, could overturn the outcome."""
        moves = isinstance(outcome, Replacement)
        if not moves and UnavailableOptions(self._node, spot_only=self._spot_to_spot).below(self._ceiling):
            return True
        if not (_spot_offering_keys(self._node) or any(each.state.capacity_type == SPOT for each in self._candidates)):
            return False
        shifted = self._ceiling * (1 - _SPOT_DRIFT if moves else 1 + _SPOT_DRIFT)
        return isinstance(self._cheaper_than(shifted), Replacement) != moves

    def _turns_on_spread(self) -> bool:
        """Tell whether the nodes are replaced at some of the prices that Karpenter may see, and kept at others."""
        candidates, index = self._candidates, self._index
        prices = index.prices_in(self._offering_keys)
        if not (self._node.options & prices.has_spread or any(each.spread for each in candidates)):
            return False
        options, is_single = self._node.options & ~_lacking_figures(self._node), len(candidates) == 1
        own = index.position.get(candidates[0].state.instance_type) if is_single else None
        if own is not None and prices.launch_capacity_type[own] == candidates[0].state.capacity_type:
            options &= ~(1 << own)  # whatever its price is, it is not below itself

        def is_replaced(end: SpreadEnd | None) -> bool:
            """Decide with the options' prices at this end, and the nodes' at the other."""
            ranking, other_end = prices.launch_ranking(end), opposite_of(end)
            cheaper = options & ranking.below(sum_in_order(each.price_to_beat_at(other_end) for each in candidates))
            if not is_single:
                shared = _of_offered_type(candidates, index, cheaper)
                cheaper &= ranking.below(min((each.price_to_beat_at(other_end) for each in shared), default=inf))
            return not self._refusal(cheaper)

        return not is_replaced(SpreadEnd.HIGH) if is_replaced(None) else is_replaced(SpreadEnd.LOW)

    def _cheaper_than(self, ceiling: float) -> Replacement | Deciding:
        """Keep the node's options that cost less than the ceiling."""
        node = self._node
        below_ceiling = node.options & self._index.prices_in(self._offering_keys).by_launch.below(ceiling)
        cheaper = below_ceiling & ~_lacking_figures(node)
        if refusal := self._refusal(cheaper):
            return self._unknown_options(ceiling, below_ceiling) or refusal
        if self._needs_many:
            cheaper = _first_spot_options(node, cheaper)
        if _is_narrowed_to_spot(node) and cheaper & self._index.available_in(_spot_offering_keys(node)):
            return Replacement(node, cheaper, _spot_offering_keys(node))
        return Replacement(node, cheaper, self._offering_keys)

    def _refusal(self, options: int) -> Deciding | None:
        node, pool = self._node, self._pool.ref
        if not options:
            return NoCheaperReplacement(node_pool=pool)
        for key, offered in node.template.unmet_min_values(node.requirements, options).items():
            return MinValuesUnmet(node_pool=pool, key=key, needed=node.requirements[key].min_values, offered=offered)
        if self._needs_many and options.bit_count() < SPOT_OPTIONS_NEEDED:
            return SpotToSpotTooFewOptions(node_pool=pool, needed=SPOT_OPTIONS_NEEDED, offered=options.bit_count())
        return None

    def _unknown_options(self, ceiling: float, below_ceiling: int) -> Deciding | None:
        """Report the instance types that we know too little about, if they could overturn a refusal."""
        node, index, pool = self._node, self._index, self._pool.ref
        prices = index.prices_in(self._offering_keys)
        unpriced = _possibly_cheaper(node, node.options & prices.unpriced, self._offering_keys, ceiling)
        unsure = below_ceiling & _lacking_figures(node)
        at_best = below_ceiling | unpriced
        if (unpriced or unsure) and not self._refusal(at_best):
            names = [index.types[position].name for position in members(unpriced or unsure)]
            if unpriced:
                return self._price_unknown("options", names, prices.launch_capacity_type[first(unpriced)])
            resources = sorted(index.catalog.uncertain_resources.intersection(node.requests))
            return NotSimulated(node_pool=pool, cause="resource", resources=resources, instance_types=names)
        needed = SPOT_OPTIONS_NEEDED - at_best.bit_count() if self._needs_many else 1
        names = _unmodelled_below(ceiling, node, spot_only=self._spot_to_spot)
        if len(names) < max(needed, 1):
            return None
        return NotSimulated(node_pool=pool, cause="instance-types", instance_types=names, cloud=self._provider.cloud)

    def _too_small(self, replacement: Replacement, price: float) -> Deciding:
        best = self._index.prices_in(replacement.offering_keys).by_launch.lowest(replacement.options)[1]
        return PriceImprovementTooSmall(
            node_pool=self._pool.ref,
            instance_type=replacement.launched[0].name,
            actual_percent=round(100 * (1 - best / price), 2),
            required_percent=round(100 * (1 - self._ceiling / price), 2),
            savings=difference((each.money for each in self._candidates), [replacement.money]),
        )


def rests_on_unseen_slot(node: NewNode, rules: Rules) -> bool:
    """Tell whether the node launches into a capacity reservation that may be full."""
    is_seen = node.template.index.catalog.authoritative and rules.aws.gauges_show_full_reservations
    return bool(node.reservations) and not is_seen


def is_spot_to_spot(candidates: Sequence[Candidate], node: NewNode) -> bool:
    all_spot = all(candidate.state.capacity_type == SPOT for candidate in candidates)
    return all_spot and node.requirements.get(CAPACITY_TYPE, ANYTHING).allows(SPOT)


def compared_offering_keys(candidates: Sequence[Candidate], node: NewNode) -> int:
    """Return the offering keys whose prices count: only those of spot, where spot replaces spot."""
    return _spot_offering_keys(node) if is_spot_to_spot(candidates, node) else node.offering_keys


def _spot_offering_keys(node: NewNode) -> int:
    return node.offering_keys & node.template.index.offering_labels.meeting(CAPACITY_TYPE, exactly(SPOT))


def _is_narrowed_to_spot(node: NewNode) -> bool:
    admitted = node.requirements.get(CAPACITY_TYPE, ANYTHING)
    return admitted.allows(SPOT) and admitted.allows(ON_DEMAND)


def _lacks_spot(replacement: Replacement) -> bool:
    """Tell whether it may be spot or on-demand, and none of its options is available as spot."""
    node = replacement.node
    return _is_narrowed_to_spot(node) and replacement.offering_keys != _spot_offering_keys(node)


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


def _of_offered_type(candidates: Sequence[Candidate], index: TypeIndex, options: int) -> list[Candidate]:
    return [
        candidate
        for candidate in candidates
        if (position := index.position.get(candidate.state.instance_type)) is not None and options >> position & 1
    ]


def without_same_types(candidates: Sequence[Candidate], replacement: Replacement) -> Replacement | None:
    """Apply `filterOutSameInstanceType`: a merged node must cost less than each candidate of an offered type."""
    node, index = replacement.node, replacement.node.template.index
    shared = [each.price_to_beat for each in _of_offered_type(candidates, index, replacement.options)]
    options = replacement.options & index.prices_in(replacement.offering_keys).by_launch.below(min(shared, default=inf))
    if not options or node.template.unmet_min_values(node.requirements, options):
        return None
    return replace(replacement, options=options)
