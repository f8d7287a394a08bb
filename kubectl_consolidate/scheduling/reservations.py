"""Capacity reservations held by new nodes during one simulation."""

from collections.abc import Mapping

from kubectl_consolidate.scheduling.bits import members
from kubectl_consolidate.scheduling.instance_types import TypeIndex


class Reservations:
    def __init__(self, launched: Mapping[str, int], *, slot_per_pod: bool) -> None:
        self._launched = launched
        self._slot_per_pod = slot_per_pod
        self._free: dict[str, int] = {}

    def hold(self, held: frozenset[str], index: TypeIndex, options: int, places: int) -> frozenset[str]:
        """Take a slot of every reservation that the node could still use, and give back the others."""
        holding = set()
        for position in members(places & index.reserved_places):
            place, types = index.places[position], index.available_at[position] & options
            reservation = place.reservation_id
            if not types or reservation in holding:
                continue
            if reservation not in self._free:
                offering = next(each for each in index.types[members(types)[0]].offerings if each.place == place)
                # An available reservation has a slot; how many more, no Kubernetes object says.
                slots = 1 if offering.free_slots is None else offering.free_slots
                self._free[reservation] = slots - self._launched.get(reservation, 0)
            if reservation in held and not self._slot_per_pod:
                holding.add(reservation)
            elif self._free[reservation] > 0:
                self._free[reservation] -= 1
                holding.add(reservation)
        for reservation in held - holding:
            self._free[reservation] += 1
        return frozenset(holding)
