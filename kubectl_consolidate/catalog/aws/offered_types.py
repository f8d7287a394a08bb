"""Which EC2 instance types a node class gets, with their requirements and offerings."""

from collections.abc import Mapping
from typing import NamedTuple

from kubectl_consolidate.catalog.aws.labels import AUTO_MODE_DOMAIN, DOMAIN, ZONE_ID, Labeller, Values
from kubectl_consolidate.catalog.aws.node_class import OfferingConfig, Reservation
from kubectl_consolidate.catalog.aws.specs import Ec2Region, Spec
from kubectl_consolidate.catalog.model import Offering, OfferingKey
from kubectl_consolidate.catalog.pricing_data import OfferingMetrics
from kubectl_consolidate.cluster.labels import CAPACITY_TYPE, ON_DEMAND, RESERVED, SPOT, ZONE
from kubectl_consolidate.cluster.rules import AwsRules

# Karpenter prices a reservation at next to nothing, while keeping reservations in their on-demand order.
_RESERVED_DIVISOR = 10_000_000
_TOO_SMALL_FOR_AUTO_MODE = (".nano", ".micro", ".small")


class Entry(NamedTuple):
    spec: Spec
    labels: Mapping[str, Values]
    offerings: tuple[Offering, ...]


class OfferedTypes:
    """The part of a catalog that no overhead setting changes, so that many catalogs can share it."""

    def __init__(
        self, region: Ec2Region, gauges: OfferingMetrics | None, siting: OfferingConfig, rules: AwsRules
    ) -> None:
        self._region, self._gauges, self._siting, self._rules = region, gauges, siting, rules
        self.domain = AUTO_MODE_DOMAIN if siting.auto_mode else DOMAIN
        self.labeller = Labeller(self.domain, region.name, siting.windows_build, rules)
        self._subnets = dict(siting.zones)
        self._zone_ids = dict(siting.zones + siting.other_zones)
        self._places: dict[tuple[str, str], OfferingKey] = {}
        self._zone_labels: dict[tuple[tuple[str, ...], tuple[str, ...]], dict[str, Values]] = {}
        self._reservations: dict[str, list[Reservation]] = {}
        for reservation in siting.reservations:
            self._reservations.setdefault(reservation.instance_type, []).append(reservation)
        self.entries = {name: self._entry(name, region.specs[name]) for name in self._names()}
        self.unmodelled = {name: self.offerings_without_spec(name) for name in gauges or () if name not in region.specs}

    def _names(self) -> list[str]:
        region = self._region
        if self._gauges is not None:
            return sorted(name for name in self._gauges if name in region.specs)
        names = sorted(set(region.specs).intersection(set().union(*region.zones.values()) or region.specs))
        if self._siting.auto_mode:
            return [
                each for each in names if region.specs[each].cpus > 1 and not each.endswith(_TOO_SMALL_FOR_AUTO_MODE)
            ]
        return names

    def _entry(self, name: str, spec: Spec) -> Entry:
        suits = self._siting.needs.met_by(name, spec)
        capacity_types = spec.capacity_types
        if self._gauges is not None:
            offerings = self._quoted(self._gauges[name], suits=suits)
        else:
            offerings = self._estimated(name, capacity_types, suits=suits)
        labels = self.labeller.labels(name, spec)
        if name in self._reservations:
            reserved = [self._reserved(each, offerings, suits=suits) for each in self._reservations[name]]
            offerings += tuple(reserved)
            capacity_types = tuple(sorted((*capacity_types, RESERVED)))
            for key in self.labeller.reservation_keys:
                labels[key] = tuple(sorted({dict(each.place.labels)[key][0] for each in reserved}))
        labels.update(self.offering_labels(offerings, capacity_types))
        return Entry(spec, labels, offerings)

    def offerings_without_spec(self, name: str) -> tuple[Offering, ...]:
        if self._gauges is not None:
            return self._quoted(self._gauges[name], suits=True)
        return self._estimated(name, (ON_DEMAND, SPOT), suits=True)

    def offering_labels(self, offerings: tuple[Offering, ...], capacity_types: Values) -> Mapping[str, Values]:
        """The zone, zone ID and capacity type requirements."""
        places = [place for place, _, available, _ in offerings if available]
        if self._rules.labels_follow_availability:
            capacity_types = tuple(sorted({place.capacity_type for place in places}))
        zones = tuple(sorted({place.zone for place in places}))
        labels = self._zone_labels.get((zones, capacity_types))
        if labels is None:
            labels = self._zone_labels[zones, capacity_types] = {ZONE: zones, CAPACITY_TYPE: capacity_types}
            if ids := tuple(sorted(filter(None, map(self._subnets.get, zones)))):
                labels[ZONE_ID] = ids
        return labels

    def _quoted(self, quotes: Mapping[tuple[str, str], tuple[float, bool]], *, suits: bool) -> tuple[Offering, ...]:
        places, subnets = self._places, self._subnets
        return tuple(
            [
                Offering(places.get(key) or self._place(key), price or None, available and suits and key[0] in subnets)
                for key, (price, available) in quotes.items()
                if key[1] != RESERVED
            ]
        )

    def _estimated(self, name: str, capacity_types: Values, *, suits: bool) -> tuple[Offering, ...]:
        region = self._region
        # What AWS itself has no price for, Karpenter has none for either.
        needs_price = region.live and name not in self._siting.priced_by_overlay
        offerings = []
        for zone, zone_id in self._zone_ids.items():
            offered = name not in region.specs or zone_id not in region.zones or name in region.zones[zone_id]
            usable = suits and offered and zone in self._subnets
            for capacity_type in capacity_types:
                spot = capacity_type == SPOT
                price = region.spot.get(name, {}).get(zone_id) if spot else region.on_demand.get(name)
                unsold = price is None and needs_price and (zone_id in region.zones or not spot)
                offerings.append(Offering(self._place((zone, capacity_type)), price, usable and not unsold))
        return tuple(offerings)

    def _place(self, key: tuple[str, str]) -> OfferingKey:
        if key not in self._places:
            unreserved = tuple((label, ()) for label in self.labeller.reservation_keys)
            self._places[key] = OfferingKey(*key, labels=self._zone_id_label(key[0]) + unreserved)
        return self._places[key]

    def _zone_id_label(self, zone: str) -> tuple[tuple[str, Values], ...]:
        return ((ZONE_ID, (self._subnets[zone],)),) if self._subnets.get(zone) else ()

    def _reserved(self, reservation: Reservation, others: tuple[Offering, ...], *, suits: bool) -> Offering:
        zone = reservation.zone
        values = (reservation.id, reservation.kind, str(reservation.interruptible).lower())
        labels = tuple((key, (value,)) for key, value in zip(self.labeller.reservation_keys, values, strict=False))
        quotes = self._gauges[reservation.instance_type] if self._gauges is not None else {}
        quoted, has_room = quotes.get((zone, RESERVED), (0.0, True))
        on_demand = next((each.price for each in others if each.place.capacity_type == ON_DEMAND and each.price), None)
        expiring = reservation.expiring and self._rules.skips_expiring_reservations
        return Offering(
            OfferingKey(zone, RESERVED, self._zone_id_label(zone) + labels, reservation.id),
            price=quoted or (on_demand / _RESERVED_DIVISOR if on_demand else None),
            available=has_room and suits and zone in self._subnets and not expiring,
        )
