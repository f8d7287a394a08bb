"""NodePool limits and capacity reservations, as new nodes use them up during one simulation."""

from collections.abc import Sequence

from kubectl_consolidate.cluster.nodes import NodePool
from kubectl_consolidate.cluster.rules import Rules
from kubectl_consolidate.scheduling.bits import members
from kubectl_consolidate.scheduling.instance_types import TypeIndex
from kubectl_consolidate.scheduling.node_index import ExistingNode, NodeIndex
from kubectl_consolidate.scheduling.refusals import ExceededLimit, LimitRefusal, OverLimit, Refusal, TooBigRefusal
from kubectl_consolidate.scheduling.templates import NodeClaimTemplate


def exceeded_at_launch(pool: NodePool, node_index: NodeIndex, rules: Rules) -> OverLimit | None:
    """Return the limits that refuse a launch. Unlike a simulation, it does not free the candidates' share."""
    used = node_index.capacity_by_pool[pool.name]
    exceeded = [
        ExceededLimit(name, limit, used[name])
        for name, limit in sorted(pool.limits.items())
        if used.get(name, 0) > limit and (name != "nodes" or rules.node_limit_counts)
    ]
    return OverLimit(pool.ref, tuple(exceeded)) if exceeded and rules.launch_limit_counts_candidates else None


class Limits:
    """What is left of each NodePool's limits."""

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
        """Use up as much as the largest option would, as Karpenter does. New nodes do not use up `nodes`."""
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


class Reservations:
    """The free slots of each capacity reservation."""

    def __init__(self, node_index: NodeIndex, *, slot_per_pod: bool) -> None:
        self._node_index = node_index
        self._slot_per_pod = slot_per_pod
        self._free: dict[str, int] = {}

    def hold(self, held: frozenset[str], index: TypeIndex, options: int, offering_keys: int) -> frozenset[str]:
        """Take a slot of every reservation that the node could still use, and give back the others."""
        holding = set()
        for position in members(offering_keys & index.reserved_offering_keys):
            offering_key, types = index.offering_keys[position], index.available_at[position] & options
            reservation = offering_key.reservation_id
            if not types or reservation in holding:
                continue
            if reservation not in self._free:
                offering = next(each for each in index.types[members(types)[0]].offerings if each.key == offering_key)
                # An available reservation has a slot; how many more, no Kubernetes object says.
                slots = 1 if offering.free_slots is None else offering.free_slots
                self._free[reservation] = slots - self._taken_by_plan(index, reservation)
            if reservation in held and not self._slot_per_pod:
                holding.add(reservation)
            elif self._free[reservation] > 0:
                self._free[reservation] -= 1
                holding.add(reservation)
        for reservation in held - holding:
            self._free[reservation] += 1
        return frozenset(holding)

    def _taken_by_plan(self, index: TypeIndex, reservation: str) -> int:
        # The catalog's free count does not know of the nodes that a plan has launched.
        node_index = self._node_index
        nodes = node_index.labels.by_value(index.catalog.reservation_key).get(reservation, 0) & node_index.destinations
        return sum(node_index.nodes[position].state.planned for position in members(nodes))
