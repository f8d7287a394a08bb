"""NodePool limits during one simulation."""

from collections.abc import Sequence

from kubectl_consolidate.cluster.nodes import NodePool
from kubectl_consolidate.cluster.rules import Rules
from kubectl_consolidate.scheduling.node_index import ExistingNode, NodeIndex
from kubectl_consolidate.scheduling.refusals import ExceededLimit, LimitRefusal, OverLimit, Refusal, TooBigRefusal
from kubectl_consolidate.scheduling.templates import NodeClaimTemplate


def exceeded_at_launch(pool: NodePool, node_index: NodeIndex, rules: Rules) -> OverLimit | None:
    """A simulation frees the candidates' share of a limit, but the launch that follows does not."""
    used = node_index.capacity_by_pool[pool.name]
    exceeded = [
        ExceededLimit(name, limit, used[name])
        for name, limit in sorted(pool.limits.items())
        if used.get(name, 0) > limit and (name != "nodes" or rules.node_limit_counts)
    ]
    return OverLimit(pool.ref, tuple(exceeded)) if exceeded and rules.launch_limit_counts_candidates else None


class Limits:
    def __init__(self, node_index: NodeIndex, leaving: Sequence[ExistingNode], rules: Rules) -> None:
        self._node_index = node_index
        self._leaving = leaving
        self._rules = rules
        self._headroom: dict[str, dict[str, int]] = {}

    def _headroom_of(self, template: NodeClaimTemplate) -> dict[str, int]:
        pool = template.pool
        if pool.name not in self._headroom:
            used = self._node_index.capacity_by_pool[pool.name]
            freed = [
                node.share_of_limits
                for node in self._leaving
                if node.state.pool_name == pool.name and node.bit & self._node_index.destinations
            ]
            self._headroom[pool.name] = {
                name: limit - used.get(name, 0) + sum(capacity.get(name, 0) for capacity in freed)
                for name, limit in pool.limits.items()
                if name != "nodes" or self._rules.node_limit_counts
            }
        return self._headroom[pool.name]

    def affordable(self, template: NodeClaimTemplate) -> int | Refusal:
        """Return the pool's types whose capacity stays within its limits."""
        options = template.options
        for name, headroom in self._headroom_of(template).items():
            within = (
                (-1 if headroom > 0 else 0) if name == "nodes" else template.index.capacity(name).below(headroom + 1)
            )
            if options and not options & within:
                return LimitRefusal("limit", name, limit=template.pool.limits[name], headroom=max(headroom, 0))
            options &= within
        return options

    def spend(self, template: NodeClaimTemplate, options: int) -> None:
        """Karpenter assumes the largest option will launch. New nodes do not use up `nodes`."""
        headroom = self._headroom_of(template)
        for name in headroom:
            headroom[name] -= int(template.index.capacity(name).highest(options)[1])

    def blame(self, template: NodeClaimTemplate, affordable: int, refusal: Refusal) -> Refusal:
        """Name the limit when it is what took away the types big enough for the pod."""
        if not isinstance(refusal, TooBigRefusal) or affordable == template.options:
            return refusal
        big_enough = template.options & template.room(refusal.subject).at_least(refusal.needed)
        for name, headroom in self._headroom_of(template).items():
            if big_enough and not big_enough & template.index.capacity(name).below(headroom + 1):
                return LimitRefusal("limit", name, limit=template.pool.limits[name], headroom=max(headroom, 0))
        return refusal
