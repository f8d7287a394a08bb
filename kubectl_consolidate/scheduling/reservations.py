"""Capacity reservations held by new nodes during one simulation."""

from kubectl_consolidate.scheduling.bits import members
from kubectl_consolidate.scheduling.instance_types import TypeIndex
from kubectl_consolidate.scheduling.node_index import NodeIndex


class Reservations:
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
        """The catalog's free count does not know of the nodes that a plan has launched."""
        node_index = self._node_index
        nodes = node_index.labels.by_value(index.catalog.reservation_key).get(reservation, 0) & node_index.destinations
        return sum(node_index.nodes[position].state.planned for position in members(nodes))
