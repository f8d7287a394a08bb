"""Which EC2 instance types a node class gets, with their requirements and offerings."""

from collections.abc import Mapping
from typing import NamedTuple

from kubectl_consolidate.catalog.aws.auto_mode import FEE_SHARE
from kubectl_consolidate.catalog.aws.estimates import Quote, Quotes
from kubectl_consolidate.catalog.aws.labels import AUTO_MODE_DOMAIN, DOMAIN, ZONE_ID, Labeller, Values
from kubectl_consolidate.catalog.aws.node_class import OfferingConfig, Reservation
from kubectl_consolidate.catalog.aws.specs import Ec2Region, Spec
from kubectl_consolidate.catalog.model import Offering, OfferingKey
from kubectl_consolidate.catalog.pricing_data import OfferingMetrics
from kubectl_consolidate.cluster.labels import CAPACITY_TYPE, ON_DEMAND, RESERVED, SPOT, ZONE
from kubectl_consolidate.cluster.rules import AwsRules

# Quirk: `ReservedCapacityResolver.ResolveOfferings` prices reservations at next to nothing, in their on-demand order.
_RESERVED_DIVISOR = 10_000_000
_TOO_SMALL_FOR_AUTO_MODE = (".nano", ".micro", ".small")

# One type's price and availability gauges, by zone and capacity type.
_Gauges = Mapping[tuple[str, str], tuple[float, bool]]


class OfferedType(NamedTuple):
    spec: Spec
    labels: Mapping[str, Values]
    offerings: tuple[Offering, ...]


class OfferedTypes:
    """The part of a catalog that no overhead setting changes, so that many catalogs can share it."""

    def __init__(
        self, region: Ec2Region, metrics: OfferingMetrics | None, config: OfferingConfig, rules: AwsRules
    ) -> None:
        self._region, self._config, self._rules = region, config, rules
        # Auto Mode hides its gauges, so these are another controller's: good for prices, but not for what is on offer.
        self._metrics = None if config.auto_mode else metrics
        self._borrowed_metrics = metrics or {}
        self._quotes = Quotes(region)
        self.domain = AUTO_MODE_DOMAIN if config.auto_mode else DOMAIN
        self.labeller = Labeller(self.domain, region.name, config.windows_build, rules)
        self._subnets = dict(config.zones)
        self._zone_ids = dict(config.zones + config.other_zones)
        self._keys: dict[tuple[str, str], OfferingKey] = {}
        self._zone_labels: dict[tuple[tuple[str, ...], tuple[str, ...]], dict[str, Values]] = {}
        self._reservations: dict[str, list[Reservation]] = {}
        for reservation in config.reservations:
            self._reservations.setdefault(reservation.instance_type, []).append(reservation)
        self.types = {name: self._offered_type(name, region.specs[name]) for name in self._names()}
        unmodelled = [name for name in self._metrics or {} if name not in region.specs]
        self.unmodelled = {name: self.offerings_without_spec(name) for name in unmodelled}

    def _names(self) -> list[str]:
        region = self._region
        if self._metrics is not None:
            return sorted(name for name in self._metrics if name in region.specs)
        offered: set[str] = set().union(*region.zones.values())
        names = sorted(offered.intersection(region.specs) if offered else region.specs)
        if self._config.auto_mode:
            return [
                each for each in names if region.specs[each].cpus > 1 and not each.endswith(_TOO_SMALL_FOR_AUTO_MODE)
            ]
        return names

    def _offered_type(self, name: str, spec: Spec) -> OfferedType:
        suits = self._config.type_requirements.met_by(name, spec)
        capacity_types = spec.capacity_types
        if self._metrics is not None:
            offerings = self._from_metrics(name, self._metrics[name], suits=suits)
        else:
            offerings = self._estimated(name, capacity_types, suits=suits)
        labels = self.labeller.labels(name, spec)
        if name in self._reservations:
            reserved = [self._reserved(each, offerings, suits=suits) for each in self._reservations[name]]
            offerings += tuple(reserved)
            capacity_types = tuple(sorted((*capacity_types, RESERVED)))
            for key in self.labeller.reservation_keys:
                labels[key] = tuple(sorted({dict(each.key.labels)[key][0] for each in reserved}))
        labels.update(self.offering_labels(offerings, capacity_types))
        return OfferedType(spec, labels, offerings)

    def offerings_without_spec(self, name: str) -> tuple[Offering, ...]:
        if self._metrics is not None:
            return self._from_metrics(name, self._metrics[name], suits=True)
        return self._estimated(name, (ON_DEMAND, SPOT), suits=True)

    def offering_labels(self, offerings: tuple[Offering, ...], capacity_types: Values) -> Mapping[str, Values]:
        """Return the zone, zone ID and capacity type requirements."""
        keys = [each.key for each in offerings if each.available]
        if self._rules.labels_follow_availability:
            capacity_types = tuple(sorted({key.capacity_type for key in keys}))
        zones = tuple(sorted({key.zone for key in keys}))
        labels = self._zone_labels.get((zones, capacity_types))
        if labels is None:
            labels = self._zone_labels[zones, capacity_types] = {ZONE: zones, CAPACITY_TYPE: capacity_types}
            if ids := tuple(sorted(filter(None, map(self._subnets.get, zones)))):
                labels[ZONE_ID] = ids
        return labels

    def _from_metrics(self, name: str, reported: _Gauges, *, suits: bool) -> tuple[Offering, ...]:
        keys, subnets = self._keys, self._subnets
        offerings = []
        for key, (price, available) in reported.items():
            if key[1] == RESERVED:
                continue
            offering_key, usable = keys.get(key) or self._key(key), suits and key[0] in subnets
            if available or not (usable and price and self._is_sold(name, key[0], reported)):
                offerings.append(Offering(offering_key, price or None, available and usable))
            elif key[0] in self._config.overwritten_zones:
                offerings.append(Offering(offering_key, price))
            else:
                offerings.append(Offering(offering_key, price, available=False, marked_unavailable=True))
        return tuple(offerings)

    def _is_sold(self, name: str, zone: str, reported: _Gauges) -> bool:
        """Tell whether EC2 has the type in the zone. The on-demand gauge has a price even where it has not."""
        if (types := self._region.zones.get(self._subnets[zone])) is not None and name in self._region.specs:
            return name in types
        spot_price, _ = reported.get((zone, SPOT), (1.0, False))
        return spot_price > 0

    def _estimated(self, name: str, capacity_types: Values, *, suits: bool) -> tuple[Offering, ...]:
        region = self._region
        # What AWS itself has no price for, Karpenter has none for either.
        needs_price = name not in self._config.priced_by_overlay
        on_demand, spot = self._quotes.on_demand(name), self._quotes.spot(name)
        spot_by_zone, borrowed = region.spot.get(name, {}), self._borrowed_metrics.get(name, {})
        fee = self._fee(on_demand, borrowed) if self._config.auto_mode else 0.0
        # The feed leaves out the oldest families, so it says what is sold only where the zones do not.
        is_unlisted = needs_price and region.source == "aws-public" and name not in region.on_demand
        api_decides = needs_price and region.source == "aws-api"
        offerings = []
        for zone, zone_id in self._zone_ids.items():
            knows_zone = zone_id in region.zones
            offered = name in region.zones[zone_id] if knows_zone and name in region.specs else not is_unlisted
            usable = suits and offered and zone in self._subnets
            for capacity_type in capacity_types:
                key, is_spot = (zone, capacity_type), capacity_type == SPOT
                price, spread = spot if is_spot else on_demand
                if key in borrowed and borrowed[key][0]:
                    price, spread = borrowed[key][0], None
                elif is_spot and zone_id in spot_by_zone:
                    price = spot_by_zone[zone_id]
                unsold = price is None and api_decides and (knows_zone or not is_spot)
                available = usable and not unsold
                offerings.append(
                    Offering(self._key(key), price, available, spread=spread, is_estimate=bool(spread), fee=fee)
                )
        return tuple(offerings)

    def _fee(self, on_demand: Quote, borrowed: _Gauges) -> float:
        scraped = (price for (_, capacity_type), (price, _) in borrowed.items() if capacity_type == ON_DEMAND and price)
        return FEE_SHARE * next(scraped, on_demand.price or 0.0)

    def _key(self, key: tuple[str, str]) -> OfferingKey:
        if key not in self._keys:
            unreserved = tuple((label, ()) for label in self.labeller.reservation_keys)
            self._keys[key] = OfferingKey(*key, labels=self._zone_id_label(key[0]) + unreserved)
        return self._keys[key]

    def _zone_id_label(self, zone: str) -> tuple[tuple[str, Values], ...]:
        return ((ZONE_ID, (self._subnets[zone],)),) if self._subnets.get(zone) else ()

    def _reserved(self, reservation: Reservation, others: tuple[Offering, ...], *, suits: bool) -> Offering:
        zone = reservation.zone
        values = (reservation.id, reservation.kind, str(reservation.interruptible).lower())
        labels = tuple((key, (value,)) for key, value in zip(self.labeller.reservation_keys, values, strict=False))
        reported = self._metrics[reservation.instance_type] if self._metrics is not None else {}
        reported_price, has_room = reported.get((zone, RESERVED), (0.0, True))
        on_demand = next((each.price for each in others if each.key.capacity_type == ON_DEMAND and each.price), None)
        expiring = reservation.expiring and self._rules.skips_expiring_reservations
        return Offering(
            OfferingKey(zone, RESERVED, self._zone_id_label(zone) + labels, reservation.id),
            price=reported_price or (on_demand / _RESERVED_DIVISOR if on_demand else None),
            available=has_room and suits and zone in self._subnets and not expiring,
            fee=others[0].fee if others else 0.0,
        )
