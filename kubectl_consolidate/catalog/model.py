"""What a provider offers to one NodePool."""

from collections.abc import Mapping
from enum import IntEnum
from typing import NamedTuple

from kubectl_consolidate.catalog.money import Money
from kubectl_consolidate.cluster.labels import AZURE_NO_ZONE, CAPACITY_TYPE, WELL_KNOWN, ZONE
from kubectl_consolidate.cluster.meta import Resources
from kubectl_consolidate.cluster.requirements import Requirements, exactly, one_of
from kubectl_consolidate.value import Value


class OfferingKey(NamedTuple):
    """Where and how an instance is bought. Many types share each key."""

    zone: str
    capacity_type: str
    # Requirements besides zone and capacity type, such as the zone ID. No values means DoesNotExist.
    labels: tuple[tuple[str, tuple[str, ...]], ...] = ()
    reservation_id: str = ""

    @property
    def is_regional(self) -> bool:
        """Whether it has no zone. At the same price, Azure's provider launches one that has."""
        return self.zone == AZURE_NO_ZONE

    def requirements(self) -> Requirements:
        others = {key: one_of(values) for key, values in self.labels}
        return {ZONE: exactly(self.zone), CAPACITY_TYPE: exactly(self.capacity_type), **others}


class SpreadEnd(IntEnum):
    """A position in `Offering.spread`. Where one is optional, None stands for the price itself."""

    LOW = 0
    HIGH = 1


def opposite_of(end: SpreadEnd | None) -> SpreadEnd | None:
    return None if end is None else SpreadEnd(1 - end)


class Offering(Value):
    key: OfferingKey
    price: float | None  # per hour; None when we do not know it
    available: bool = True
    free_slots: int | None = None  # of a reservation; None when unknown
    # EC2 sells it and the node class could use it, but Karpenter marks it unavailable, as after a failed launch.
    marked_unavailable: bool = False
    # Where `price` may not be Karpenter's, the least and the most that Karpenter plausibly sees.
    spread: tuple[float, float] | None = None
    is_estimate: bool = False  # `price` is our guess, so every amount that rests on it is marked
    fee: float = 0.0  # per hour, paid on top. Karpenter does not weigh it

    @property
    def money(self) -> Money | None:
        """What it costs to run."""
        if self.price is None:
            return None
        money = Money.of(self.price, self.key.capacity_type, is_estimate=self.is_estimate)
        return money.plus(Money(other_picos=Money.of(self.fee).on_demand_picos)) if self.fee else money


class MemoryAccount(Value):
    """Where a type's memory goes, in bytes. The nominal size less the other amounts is allocatable."""

    nominal: int
    firmware: int = 0  # Graviton's CMA
    vm_overhead: int = 0
    kube_reserved: int = 0
    system_reserved: int = 0
    eviction: int = 0
    discovered: bool = False  # `vm_overhead` was measured on a running node, so the setting does not apply


class InstanceType(Value):
    name: str
    labels: Mapping[str, tuple[str, ...]]  # `In` requirements. No values means DoesNotExist
    capacity: Resources
    allocatable: Resources
    offerings: tuple[Offering, ...]  # unavailable ones too: they still price running nodes
    memory: MemoryAccount | None = None


class PoolCatalog(Value, eq=False, dict=True):
    """The instance types of one NodePool. Pools with the same catalog share one instance, and the indexes on it."""

    types: Mapping[str, InstanceType]  # sorted by name
    well_known: frozenset[str] = WELL_KNOWN
    # Label domains of the provider in which a pending pod may use only well-known keys.
    restricted_domains: tuple[str, ...] = ()
    reservation_key: str = ""  # the label that names a capacity reservation
    # The list is Karpenter's own, so a type or offering missing here is missing for Karpenter too.
    authoritative: bool = False
    # Why Karpenter itself gets no types for the pool: "node-class-missing" or "no-subnets".
    failure: str = ""
    # Why we cannot tell what Karpenter gets: "no-catalog", "node-class-unreadable", "kubelet-expression" or "no-skus".
    # With all but the first, `types` are right for a running node's price, but not for a replacement.
    unknown_reason: str = ""
    expression_error: str = ""  # why a kubelet expression could not be evaluated
    # Types that Karpenter prices but whose specifications we lack, with their offerings.
    unmodelled: Mapping[str, tuple[Offering, ...]] = {}
    # What their names tell of those that Karpenter may launch: some labels, and the cpu capacity.
    outlines: Mapping[str, InstanceType] = {}
    # Resources whose amount we do not know for a type that does not list them, such as pod-eni.
    uncertain_resources: frozenset[str] = frozenset()
    # With an `unknown_reason`, the zones that the provider is seen to use. It may have others.
    seen_zones: frozenset[str] = frozenset()
    # With Karpenter's own prices, the published on-demand price of each type, to check them against.
    list_prices: Mapping[str, float] = {}
    # The NodePool that has stopped the gauges from which these prices and availabilities were read.
    gauges_stopped_by: str = ""
    # A NodeOverlay prices this pool unlike another, so the gauges may not show some of its prices.
    prices_hidden_by_overlay: bool = False
