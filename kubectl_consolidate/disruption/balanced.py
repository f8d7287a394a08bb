"""The Balanced policy: a move must save at least half as much, in proportion, as it disrupts."""

from collections.abc import Callable, Sequence
from math import inf

from kubectl_consolidate.catalog.model import SpreadEnd, opposite_of
from kubectl_consolidate.catalog.providers import provider_of
from kubectl_consolidate.cluster.rules import Rules
from kubectl_consolidate.disruption.candidates import Candidate, sum_in_order
from kubectl_consolidate.disruption.decisions import Decision, Replacement
from kubectl_consolidate.findings.decisions import BalancedScore, BalancedScoreTooLow, CheaperReplacement, FitsElsewhere
from kubectl_consolidate.findings.unknowns import PriceUnknown
from kubectl_consolidate.value import Value, replace

THRESHOLD = 0.5


class PoolTotals(Value):
    cost: float | None  # None when we lack a price that Karpenter has
    disruption: float


def is_balanced(candidate: Candidate, rules: Rules) -> bool:
    return rules.balanced_policy and candidate.pool.policy == "Balanced"


def scored(
    decision: Decision, candidates: Sequence[Candidate], totals_of: Callable[[str], PoolTotals], rules: Rules
) -> Decision:
    """Add the score to the decision, or turn it into "keep" if a Balanced pool scores it too low."""
    pools = {each.pool.name: each.pool for each in candidates if is_balanced(each, rules)}
    if not pools or not decision.moves:
        return decision
    for name, pool in pools.items():
        own = [each for each in candidates if each.pool.name == name]
        totals = totals_of(name)
        disrupted_share = sum_in_order(each.cost for each in own) / totals.disruption
        saved_share, *at_ends = (
            _saved_share(decision, candidates, own, totals, rules, end) for end in (None, *SpreadEnd)
        )
        score = max(saved_share, 0) / disrupted_share
        if totals.cost is None or any((each / disrupted_share < THRESHOLD) != (score < THRESHOLD) for each in at_ends):
            provider = provider_of(pool.node_class)
            unknown = PriceUnknown(
                node_pool=pool.ref, cause="balanced", metrics_are_hidden=provider.hides_metrics, cloud=provider.cloud
            )
            return Decision("unknown", unknown, decision.simulation)
        figures = BalancedScore(
            score=score, threshold=THRESHOLD, savings_share=saved_share, disruption_share=disrupted_share
        )
        if score < THRESHOLD:
            too_low = BalancedScoreTooLow(node_pool=pool.ref, score=figures, savings=decision.savings)
            return Decision("keep", too_low, decision.simulation)
        assert isinstance(decision.finding, FitsElsewhere | CheaperReplacement)
        decision = replace(decision, finding=replace(decision.finding, score=figures))
    return decision


def _saved_share(
    decision: Decision,
    candidates: Sequence[Candidate],
    own: Sequence[Candidate],
    totals: PoolTotals,
    rules: Rules,
    end: SpreadEnd | None,
) -> float:
    """Return the share of its cost that a pool saves. `end` moves old and new prices to opposite ends."""
    price = sum_in_order(each.price_at(end) for each in candidates)
    own_price = sum_in_order(each.price_at(end) for each in own)
    cost = (totals.cost or 0) + (own_price - sum_in_order(each.price or 0 for each in own))
    savings = price - (
        _first_option_price(decision.replacement, rules, opposite_of(end)) if decision.replacement else 0
    )
    return savings * own_price / price / cost if price and cost else 0.0


def _first_option_price(replacement: Replacement, rules: Rules, end: SpreadEnd | None) -> float:
    index = replacement.node.template.index
    position = replacement.node.prices.by_cheapest.lowest(replacement.options)[0]
    offering_keys = (
        replacement.offering_keys if rules.savings_use_compatible_offering else index.offering_labels.everything
    )
    price = index.prices_in(offering_keys).cheapest[position]
    if price == inf:
        return 0
    if end is not None and (spread := index.cheapest_offering(position, offering_keys).spread):
        return spread[end]
    return price
