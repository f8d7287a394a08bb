"""The facts and prices from which every pool's catalog is resolved."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any, TypeVar

from kubectl_consolidate.catalog.aws.specs import Ec2Region
from kubectl_consolidate.catalog.model import InstanceType
from kubectl_consolidate.cluster.caveats import Caveat
from kubectl_consolidate.cluster.times import parse_time
from kubectl_consolidate.value import Value

T = TypeVar("T")

# The controller's gauges. By instance type, then zone and capacity type: the price (0 if unknown) and availability.
OfferingMetrics = Mapping[str, Mapping[tuple[str, str], tuple[float, bool]]]

_REMEMBERED = 64


class PriceSource(Value):
    kind: str  # "controller-metrics", "aws-api", "embedded", "catalog-file", "kwok" or "none"
    estimate: bool  # Karpenter may be working from other prices
    currency: str = "USD"
    region: str = ""
    as_of: str = ""  # an RFC 3339 date or time; empty if unknown or as new as the snapshot

    def to_json(self) -> dict[str, Any]:
        optional = {"region": self.region, "asOf": self.as_of}
        required = {"kind": self.kind, "estimate": self.estimate, "currency": self.currency}
        return required | {key: value for key, value in optional.items() if value}


def prices_time(as_of: str) -> float:
    """A date stands for its start in UTC. Raises ValueError."""
    try:
        return parse_time(f"{as_of}T00:00:00Z" if len(as_of) == len("2026-09-15") else as_of)
    except ValueError:
        raise ValueError(f"{as_of!r} is not a date such as 2026-09-15, nor an RFC 3339 time") from None


class ListedCatalog(Value):
    """Instance types spelled out by the user."""

    types: Mapping[str, InstanceType]
    document: Any  # as written, for a snapshot to store
    node_class_kind: str = ""  # the pools it is for; empty for every provider but AWS
    currency: str = "USD"
    as_of: str = ""


class Memo:
    """Keeps the most recently used results, so that a search over what-ifs stays within bounded memory."""

    def __init__(self) -> None:
        self._results: dict[Hashable, Any] = {}

    def get(self, key: Hashable, compute: Callable[[], T]) -> T:
        result: T = self._results.pop(key) if key in self._results else compute()
        self._results[key] = result
        if len(self._results) > _REMEMBERED:
            del self._results[next(iter(self._results))]
        return result


class PricingData(Value):
    source: PriceSource
    memo: Memo  # what has been resolved from this market
    ec2: Ec2Region | None = None
    gauges: OfferingMetrics | None = None
    gauges_include_overlays: bool = False
    listed: ListedCatalog | None = None
    warnings: tuple[Caveat, ...] = ()
