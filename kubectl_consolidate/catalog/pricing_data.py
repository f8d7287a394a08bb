"""The facts and prices from which every pool's catalog is resolved."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any, ClassVar, TypeVar

from kubectl_consolidate.catalog.bill import Commitments
from kubectl_consolidate.catalog.caches import MOST_CATALOGS, LruCache
from kubectl_consolidate.catalog.forms import Form
from kubectl_consolidate.catalog.model import InstanceType
from kubectl_consolidate.cluster.caveats import Caveat
from kubectl_consolidate.cluster.json_fields import Hidden, IfSet
from kubectl_consolidate.value import Value, field

T = TypeVar("T")
# The controller's price (0 if unknown) and availability, by instance type and then by zone and capacity type.
OfferingMetrics = Mapping[str, Mapping[tuple[str, str], tuple[float, bool]]]


class PriceSource(Value):
    """Where the prices in use come from."""

    kind: str  # "controller-metrics", "aws-api", "aws-public", "azure-api", "embedded", "catalog-file", "kwok", "none"
    estimate: bool  # Karpenter may be working from other prices
    currency: str = "USD"
    region: IfSet[str] = ""
    as_of: IfSet[str] = ""  # an RFC 3339 date or time; empty if unknown or as new as the snapshot


class CatalogFile(Value):
    """The instance types that the user spelled out for `--catalog`."""

    types: Mapping[str, InstanceType]
    document: Any  # as written, for a snapshot to store
    node_class_kind: str = ""  # the pools it is for; empty for every provider but AWS
    currency: str = "USD"
    as_of: str = ""


class Region(Form, omit_defaults=True):
    """What is known of one cloud region. `catalog refresh` stores the fields of a provider's subclass."""

    cloud: ClassVar[str]
    name: str = field(name="region")
    as_of: str  # the date or time of the prices


class Refreshed(Value):
    """What one `catalog refresh` saved."""

    region: str
    as_of: str
    path: str
    instance_types: int
    on_demand_prices: int
    spot_prices: int
    lacks_skus: Hidden[bool] = False  # on Azure


class PricingData(Value):
    """All that was read about instance types and prices."""

    source: PriceSource
    region: Region | None = None
    fetched: Region | None = None  # what `catalog refresh` gave to `region`, for a snapshot to store
    metrics: OfferingMetrics | None = None
    metrics_include_overlays: bool = False
    catalog_file: CatalogFile | None = None
    warnings: tuple[Caveat, ...] = ()
    commitments: Commitments | None = None  # those in force. Karpenter does not see them
    # What was resolved from the fields above. A copy with another region, metrics or file needs new caches.
    caches: dict[str, LruCache[Hashable, Any]] = field(default_factory=dict)

    def remembered(self, what: str, key: Hashable, compute: Callable[[], T], capacity: int = MOST_CATALOGS) -> T:
        """Return what was computed for this key. Each `what` has a cache of its own."""
        if what not in self.caches:
            self.caches[what] = LruCache(capacity)
        result: T = self.caches[what].get(key, compute)
        return result
