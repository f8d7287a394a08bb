"""The facts and prices from which every pool's catalog is resolved."""

from collections.abc import Mapping
from typing import Any, TypeVar

from kubectl_consolidate.catalog.caches import Caches
from kubectl_consolidate.catalog.commitments import Commitments
from kubectl_consolidate.catalog.model import InstanceType
from kubectl_consolidate.cluster.caveats import Caveat
from kubectl_consolidate.cluster.times import parse_time
from kubectl_consolidate.value import Value, field

# The controller's price (0 if unknown) and availability, by instance type and then by zone and capacity type.
OfferingMetrics = Mapping[str, Mapping[tuple[str, str], tuple[float, bool]]]


class PriceSource(Value):
    kind: str  # "controller-metrics", "aws-api", "aws-public", "embedded", "catalog-file", "kwok" or "none"
    estimate: bool  # Karpenter may be working from other prices
    currency: str = "USD"
    region: str = ""
    as_of: str = ""  # an RFC 3339 date or time; empty if unknown or as new as the snapshot

    def to_json(self) -> dict[str, Any]:
        optional = {"region": self.region, "asOf": self.as_of}
        required = {"kind": self.kind, "estimate": self.estimate, "currency": self.currency}
        return required | {key: value for key, value in optional.items() if value}


def prices_time(as_of: str) -> float:
    """Parse a date or time, or raise ValueError. A date stands for its start in UTC."""
    try:
        return parse_time(f"{as_of}T00:00:00Z" if len(as_of) == len("2026-09-15") else as_of)
    except ValueError:
        raise ValueError(f"{as_of!r} is not a date such as 2026-09-15, nor an RFC 3339 time") from None


class CatalogFile(Value):
    """The instance types that the user spelled out for `--catalog`."""

    types: Mapping[str, InstanceType]
    document: Any  # as written, for a snapshot to store
    node_class_kind: str = ""  # the pools it is for; empty for every provider but AWS
    currency: str = "USD"
    as_of: str = ""


class Region(Value):
    """What was read about one cloud region. A provider that needs such data declares it in a subclass."""

    name: str
    as_of: str  # the date or time of the prices


class Refreshed(Value):
    """What one `catalog refresh` saved."""

    region: str
    as_of: str
    path: str
    instance_types: int
    on_demand_prices: int
    spot_prices: int


R = TypeVar("R", bound=Region)


class PricingData(Value):
    source: PriceSource
    regions: tuple[Region, ...] = ()  # at most one for each cloud
    metrics: OfferingMetrics | None = None
    metrics_include_overlays: bool = False
    catalog_file: CatalogFile | None = None
    warnings: tuple[Caveat, ...] = ()
    commitments: Commitments | None = None  # those in force. Karpenter does not see them
    # What was resolved from the fields above. A copy with other regions, metrics or file needs new caches.
    caches: Caches = field(default_factory=Caches)

    def region(self, region_class: type[R]) -> R | None:
        """Return the region of this class, if one was read."""
        return next((each for each in self.regions if isinstance(each, region_class)), None)
