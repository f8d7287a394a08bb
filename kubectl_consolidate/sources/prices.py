"""Reads a scrape of the controller's /metrics."""

import math
import re
from collections.abc import Iterable, Mapping
from typing import Any

from kubectl_consolidate.catalog.pricing_data import OfferingMetrics
from kubectl_consolidate.cluster.labels import RESERVED
from kubectl_consolidate.cluster.settings import ControllerCounters
from kubectl_consolidate.sources.files.text import whole_text
from kubectl_consolidate.value import Value, asdict

MAX_MIB = 128

_PRICE = "karpenter_cloudprovider_instance_type_offering_price_estimate"
_AVAILABLE = "karpenter_cloudprovider_instance_type_offering_available"
_BUILD = "karpenter_build_info"
_SYNCED = "karpenter_cluster_state_synced"
_UNSYNCED_TIME = "karpenter_cluster_state_unsynced_time_seconds"
_TIMEOUTS = "karpenter_voluntary_disruption_consolidation_timeouts_total"
_VALIDATIONS = "karpenter_voluntary_disruption_failed_validations_total"
_LAUNCHES = "karpenter_voluntary_disruption_queue_failures_total"
_ANY_SERIES = re.compile(r"^(?:# TYPE |\w+(?:\{.*\})? [-+0-9])", re.MULTILINE)
_LABEL = re.compile(r'(\w+)="([^"]*)"')
_USUAL_LABELS = re.compile(r'capacity_type="([^"]*)",instance_type="([^"]*)",zone="([^"]*)"')


class Scrape(Value):
    gauges: OfferingMetrics  # empty on a standby
    version: str = ""  # of the build, as the controller states it
    counters: ControllerCounters | None = None

    def to_json(self) -> dict[str, Any]:
        offerings = {name: [[*key, *quote] for key, quote in quotes.items()] for name, quotes in self.gauges.items()}
        return {"offerings": offerings, "version": self.version, "counters": self.counters and asdict(self.counters)}

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> "Scrape":
        gauges = {
            name: {(str(zone), str(kind)): (float(price), bool(available)) for zone, kind, price, available in rows}
            for name, rows in saved["offerings"].items()
        }
        counters = saved.get("counters")
        return cls(gauges, saved.get("version", ""), ControllerCounters(**counters) if counters else None)


def read_scrape(path: str) -> Scrape:
    with whole_text(path, limit_mib=MAX_MIB) as text:
        if text.strip() and not _ANY_SERIES.search(text):
            raise ValueError("not a scrape of Karpenter's /metrics, which is in Prometheus's text format")
        return parse_scrape(text.split("\n"))


def parse_scrape(lines: Iterable[str]) -> Scrape:
    """Raise ValueError on a malformed series of ours. A real scrape has 50,000 of them, hence no general parser."""
    offerings: dict[str, dict[str, float]] = {_PRICE: {}, _AVAILABLE: {}}
    others: dict[str, dict[str, float]] = {
        name: {} for name in (_BUILD, _SYNCED, _UNSYNCED_TIME, _TIMEOUTS, _VALIDATIONS, _LAUNCHES)
    }
    series = offerings | others
    for number, line in enumerate(lines, 1):
        name, brace, rest = line.lstrip().partition("{")
        if brace:
            labels, _, value = rest.rpartition("}")
        else:
            labels, (name, _, value) = "", name.partition(" ")
        if name in series:
            try:
                amount = series[name][labels] = float(value.split()[0])
            except (ValueError, IndexError):
                amount = math.nan
            if not 0 <= amount < math.inf:
                raise ValueError(f"line {number}: {name} has no valid value")
    versions = [_labels(labels).get("version", "") for labels in others[_BUILD]]
    return Scrape(_gauges(offerings[_PRICE], offerings[_AVAILABLE]), max(versions, default=""), _counters(others))


def _labels(text: str) -> dict[str, str]:
    return dict(_LABEL.findall(text))


def _gauges(prices: Mapping[str, float], availability: Mapping[str, float]) -> OfferingMetrics:
    gauges: dict[str, dict[tuple[str, str], tuple[float, bool]]] = {}
    for text in sorted({**availability, **prices}):
        usual = _USUAL_LABELS.fullmatch(text)
        capacity_type, name, zone = usual.groups() if usual else _offering_labels(text)
        price = prices.get(text)
        if price is None and prices and capacity_type != RESERVED:
            raise ValueError(f"{name} has an availability but no price in {zone}: is the scrape cut short?")
        available = availability.get(text, 0) > 0 if availability else bool(price)
        gauges.setdefault(name, {})[zone, capacity_type] = price or 0.0, available
    return gauges


def _offering_labels(text: str) -> tuple[str, str, str]:
    labels = _labels(text)
    try:
        return labels["capacity_type"], labels["instance_type"], labels["zone"]
    except KeyError as error:
        raise ValueError(f"an offering series has no label {error}") from error


def _counters(series: Mapping[str, Mapping[str, float]]) -> ControllerCounters | None:
    if not any(series[name] for name in (_SYNCED, _TIMEOUTS, _VALIDATIONS, _LAUNCHES)):
        return None
    return ControllerCounters(
        timeouts={_labels(text).get("consolidation_type", ""): int(count) for text, count in series[_TIMEOUTS].items()},
        failed_validations=int(sum(series[_VALIDATIONS].values())),
        failed_launches=int(sum(series[_LAUNCHES].values())),
        synced=any(series[_SYNCED].values()) if series[_SYNCED] else None,
        unsynced_seconds=max(map(int, series[_UNSYNCED_TIME].values()), default=None),
    )
