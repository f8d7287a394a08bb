"""Which EC2 instance types a node class gets, with their requirements and offerings."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from kubectl_consolidate.catalog.aws.labels import AUTO_MODE_DOMAIN, DOMAIN, ZONE_ID, Labeller, Values
from kubectl_consolidate.catalog.aws.node_class import ami_family, network_interfaces
from kubectl_consolidate.catalog.aws.region import Ec2Region, Spec
from kubectl_consolidate.catalog.model import InstanceType, Offering, OfferingKey
from kubectl_consolidate.catalog.pricing_data import OfferingMetrics
from kubectl_consolidate.cluster.labels import CAPACITY_TYPE, ON_DEMAND, RESERVED, SPOT, ZONE
from kubectl_consolidate.cluster.meta import Labels
from kubectl_consolidate.cluster.rules import AwsRules
from kubectl_consolidate.grouping import grouped
from kubectl_consolidate.value import Value

# Quirk: `ReservedCapacityResolver.ResolveOfferings` prices reservations at next to nothing, in their on-demand order.
_RESERVED_DIVISOR = 10_000_000
_TOO_SMALL_FOR_AUTO_MODE = (".nano", ".micro", ".small")
_AUTO_MODE_FEE = 0.12  # of the on-demand price, however the node is bought

# One type's price and availability gauges, by zone and capacity type.
_Gauges = Mapping[tuple[str, str], tuple[float, bool]]


class Reservation(Value, order=True):
    """A capacity reservation."""

    id: str
    instance_type: str
    zone: str
    kind: str
    interruptible: bool
    expiring: bool


def reservations_of(status: Mapping[str, Any]) -> tuple[Reservation, ...]:
    reservations = (
        Reservation(
            id=entry["id"],
            instance_type=entry["instanceType"],
            zone=entry["availabilityZone"],
            kind=entry.get("reservationType") or "default",
            interruptible=entry.get("interruptible", False),
            expiring=entry.get("state") == "expiring",
        )
        for entry in status.get("capacityReservations") or ()
    )
    return tuple(sorted(reservations))


class NodeClassRequirements(Value):
    """What a type must support to suit the node class."""

    al2023: bool = False
    nested: bool = False
    nitro: bool = False
    interfaces: tuple[tuple[int, int, bool], ...] = ()  # card, device, EFA only

    @classmethod
    def of(cls, spec: Mapping[str, Any]) -> "NodeClassRequirements":
        return cls(
            al2023=ami_family(spec) == "al2023",
            nested=(spec.get("cpuOptions") or {}).get("nestedVirtualization") == "enabled",
            nitro=spec.get("connectionTracking") is not None,
            interfaces=network_interfaces(spec),
        )

    def met_by(self, name: str, spec: Spec) -> bool:
        return (
            not (self.al2023 and name.startswith("a1."))
            and (not self.nested or "nested" in spec.features)
            and (not self.nitro or spec.hypervisor == "nitro")
            and (not self.interfaces or self._has_interfaces(spec))
        )

    def _has_interfaces(self, spec: Spec) -> bool:
        slots = spec.card_interfaces
        return (
            "ena" in spec.features
            and all(card < len(slots) and device < slots[card] for card, device, _ in self.interfaces)
            and sum(efa for _, _, efa in self.interfaces) <= spec.efa_interfaces
        )


class OfferingConfig(Value):
    """The settings of a node class that decide requirements and offerings."""

    zones: tuple[tuple[str, str], ...]  # name and ID of each zone with a subnet
    other_zones: tuple[tuple[str, str], ...] = ()  # those without one, where nodes still run
    windows_build: str = ""
    type_requirements: NodeClassRequirements = NodeClassRequirements()
    reservations: tuple[Reservation, ...] = ()
    priced_by_overlay: frozenset[str] = frozenset()
    auto_mode: bool = False
    overwritten_zones: frozenset[str] = frozenset()  # where the availability gauges are those of another node class


class OfferedTypes:
    """Instance types without their sizes: the part of a catalog that no overhead changes, so that many can share it."""

    def __init__(
        self, region: Ec2Region, metrics: OfferingMetrics | None, config: OfferingConfig, rules: AwsRules
    ) -> None:
        self._region, self._config, self._rules = region, config, rules
        # Auto Mode hides its gauges, so these are another controller's: good for prices, but not for what is on offer.
        self._metrics = None if config.auto_mode else metrics
        self._borrowed_metrics = metrics or {}
        self.labeller = Labeller(
            AUTO_MODE_DOMAIN if config.auto_mode else DOMAIN, region.name, config.windows_build, rules
        )
        self._subnets = dict(config.zones)
        self._zones = [
            (zone, zone_id, region.zones.get(zone_id)) for zone, zone_id in config.zones + config.other_zones
        ]
        self._key = cache(self._new_key)
        self._zone_labels = cache(self._new_zone_labels)
        self._reservations = grouped(config.reservations, lambda each: each.instance_type)
        self.types = [self._offered_type(name, region.specs[name]) for name in self._names()]
        self.unmodelled = {name: self._offerings(name) for name in self._metrics or {} if name not in region.specs}

    def without_spec(self, name: str, claim_labels: Labels) -> InstanceType:
        """Return a type whose specifications we lack, from the labels of a NodeClaim."""
        offerings = self._offerings(name)
        labels = self.labeller.labels_from_claim(claim_labels)
        labels.update(self._offering_labels(offerings, tuple(sorted({each.key.capacity_type for each in offerings}))))
        return InstanceType(name, labels, {}, {}, offerings)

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

    def _offered_type(self, name: str, spec: Spec) -> InstanceType:
        suits = self._config.type_requirements.met_by(name, spec)
        capacity_types = tuple([each for each in (ON_DEMAND, SPOT) if each in spec.features])
        offerings = self._offerings(name, capacity_types, suits=suits)
        labels = self.labeller.labels(name, spec)
        if name in self._reservations:
            reserved = [self._reserved(each, offerings, suits=suits) for each in self._reservations[name]]
            offerings += tuple(reserved)
            capacity_types = tuple(sorted((*capacity_types, RESERVED)))
            for key in self.labeller.reservation_keys:
                labels[key] = tuple(sorted({dict(each.key.labels)[key][0] for each in reserved}))
        labels.update(self._offering_labels(offerings, capacity_types))
        return InstanceType(name, labels, {}, {}, offerings)

    def _offering_labels(self, offerings: tuple[Offering, ...], capacity_types: Values) -> Mapping[str, Values]:
        """Return the zone, zone ID and capacity type requirements."""
        if self._rules.labels_follow_availability:
            capacity_types = tuple(sorted({each.key.capacity_type for each in offerings if each.available}))
        return self._zone_labels(frozenset({each.key.zone for each in offerings if each.available}), capacity_types)

    def _new_zone_labels(self, zones: frozenset[str], capacity_types: Values) -> Mapping[str, Values]:
        labels = {ZONE: tuple(sorted(zones)), CAPACITY_TYPE: capacity_types}
        if ids := tuple(sorted(filter(None, map(self._subnets.get, zones)))):
            labels[ZONE_ID] = ids
        return labels

    def _offerings(
        self, name: str, capacity_types: Values = (ON_DEMAND, SPOT), *, suits: bool = True
    ) -> tuple[Offering, ...]:
        if self._metrics is not None:
            return self._from_metrics(name, self._metrics[name], suits=suits)
        return self._from_region(name, capacity_types, suits=suits)

    def _from_metrics(self, name: str, reported: _Gauges, *, suits: bool) -> tuple[Offering, ...]:
        offerings = []
        for (zone, capacity_type), (price, available) in reported.items():
            if capacity_type == RESERVED:
                continue
            key, usable = self._key(zone, capacity_type), suits and zone in self._subnets
            if available or not (usable and price and self._is_sold(name, zone, reported)):
                offerings.append(Offering(key, price or None, available and usable))
            elif zone in self._config.overwritten_zones:
                offerings.append(Offering(key, price))
            else:
                offerings.append(Offering(key, price, available=False, marked_unavailable=True))
        return tuple(offerings)

    def _is_sold(self, name: str, zone: str, reported: _Gauges) -> bool:
        """Tell whether EC2 has the type in the zone. The on-demand gauge has a price even where it has not."""
        if (types := self._region.zones.get(self._subnets[zone])) is not None and name in self._region.specs:
            return name in types
        spot_price, _ = reported.get((zone, SPOT), (1.0, False))
        return spot_price > 0

    def _from_region(self, name: str, capacity_types: Values, *, suits: bool) -> tuple[Offering, ...]:
        region = self._region
        # What AWS itself has no price for, Karpenter has none for either.
        needs_price = name not in self._config.priced_by_overlay
        on_demand, spot = region.quotes(name)
        spot_by_zone, borrowed = region.spot.get(name), self._borrowed_metrics.get(name)
        fee = _fee(on_demand[0], borrowed or {}) if self._config.auto_mode else 0.0
        # The feed leaves out the oldest families, so it says what is sold only where the zones do not.
        is_unlisted = needs_price and region.source == "aws-public" and name not in region.on_demand
        api_decides = needs_price and region.source == "aws-api"
        offerings = []
        for zone, zone_id, sold in self._zones:
            offered = name in sold if sold is not None and name in region.specs else not is_unlisted
            usable = suits and offered and zone in self._subnets
            for capacity_type in capacity_types:
                is_spot = capacity_type == SPOT
                price, spread = spot if is_spot else on_demand
                if borrowed and (scraped := borrowed.get((zone, capacity_type), (0.0, False))[0]):
                    price, spread = scraped, None
                elif is_spot and spot_by_zone:
                    price = spot_by_zone.get(zone_id) or price
                unsold = price is None and api_decides and (sold is not None or not is_spot)
                key, available = self._key(zone, capacity_type), usable and not unsold
                offerings.append(Offering(key, price, available, spread=spread, is_estimate=bool(spread), fee=fee))
        return tuple(offerings)

    def _new_key(self, zone: str, capacity_type: str) -> OfferingKey:
        unreserved = tuple((label, ()) for label in self.labeller.reservation_keys)
        return OfferingKey(zone, capacity_type, self._zone_id_label(zone) + unreserved)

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


def _fee(on_demand: float | None, borrowed: _Gauges) -> float:
    scraped = (price for (_, capacity_type), (price, _) in borrowed.items() if capacity_type == ON_DEMAND and price)
    return _AUTO_MODE_FEE * next(scraped, on_demand or 0.0)
