"""What every report shares: how money and times are shown, and the statement of how we know."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import Any

from kubectl_consolidate import API_VERSION
from kubectl_consolidate.catalog.money import Money, known_sum
from kubectl_consolidate.catalog.pricing_data import PriceSource
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.rules import LATEST
from kubectl_consolidate.cluster.settings import format_version
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.times import format_time
from kubectl_consolidate.findings import units
from kubectl_consolidate.report.terminal import Screen
from kubectl_consolidate.value import Value

Json = dict[str, Any]

_PRICE_SOURCES = {
    "controller-metrics": "Karpenter's own list prices",
    "aws-api": "list prices from AWS's API",
    "embedded": "estimated list prices",
    "catalog-file": "list prices from the catalog file",
    "kwok": "KWOK's built-in prices",
    "none": "no prices",
}


class Context(Value):
    snapshot: Snapshot
    source: PriceSource
    discount: float = 0.0
    what_ifs: tuple[str, ...] = ()
    kubectl_flags: tuple[str, ...] = ()  # those that chose the cluster, which printed commands must repeat

    @property
    def now(self) -> float:
        return self.snapshot.now

    @property
    def version(self) -> str:
        return format_version(self.snapshot.settings.version or LATEST)

    def amount(self, money: Money) -> float:
        return money.discounted(self.discount)

    def monthly(self, money: Money) -> str:
        return units.monthly(self.amount(money), self.source.currency)

    def column(self, money: Money | None) -> str:
        return "?" if money is None else units.money(self.amount(money), self.source.currency)

    def total(self, amounts: Iterable[Money | None]) -> str:
        """For a column: `$280`, or `$280+?` if some of the amounts are not known."""
        amounts = list(amounts)
        if None not in amounts:
            return self.column(known_sum(amounts))
        return f"{self.column(known_sum(amounts))}+?" if any(amounts) else "?"

    def saving(self, money: Money | None) -> str:
        """A clause to append: `, saving $70/month`, or nothing if the amount is not known."""
        return "" if money is None else f", saving {self.monthly(money)}"

    def since(self, moment: float) -> str:
        return units.duration(self.now - moment)

    def until(self, moment: float) -> str:
        return units.duration(moment - self.now)

    def clock(self, moment: float) -> str:
        """`Tue 18:00 UTC`, or with the date if that is over a week away."""
        layout = "%a %H:%M UTC" if abs(moment - self.now) < 6 * 86400 else "%Y-%m-%d %H:%M UTC"
        return datetime.fromtimestamp(moment, UTC).strftime(layout)

    def data(self, value: Any) -> Any:
        """Findings' details as JSON. Absent parts are left out."""
        if isinstance(value, str | int | float):
            return value
        if isinstance(value, Ref):
            return str(value)
        if isinstance(value, Money):
            return self.amount(value)
        if isinstance(value, dict | Mapping):
            return {
                key: format_time(item) if key.endswith("At") else self.data(item)
                for key, item in value.items()
                if item is not None
            }
        return [self.data(item) for item in value]

    def header(self, kind: str) -> Json:
        optional = {"discountPercent": self.discount, "whatIf": list(self.what_ifs)}
        return {
            "apiVersion": API_VERSION,
            "kind": kind,
            "evaluatedAt": format_time(self.now),
            "context": self.snapshot.context,
            "karpenterVersion": self.version,
            "priceSource": self.source.to_json(),
            "warnings": [str(warning) for warning in self.snapshot.warnings],
            **{key: value for key, value in optional.items() if value},
        }

    @property
    def provenance(self) -> str:
        assumed = "" if self.snapshot.settings.version else " (assumed)"
        prices = _PRICE_SOURCES[self.source.kind] + (f" of {self.source.as_of[:10]}" if self.source.as_of else "")
        less = f", less {self.discount:g}% on on-demand" if self.discount else ""
        where = self.snapshot.context or "from files"
        return f"{where} · Karpenter {self.version}{assumed} · {prices}{less}"

    def show_what_ifs(self, screen: Screen) -> None:
        if self.what_ifs and screen.headers:
            screen.text(f"What if {' and '.join(self.what_ifs)}:", style="warn")

    def show_provenance(self, screen: Screen, *, gap: bool = True) -> None:
        if screen.headers:
            if gap:
                screen.blank()
            screen.text(self.provenance, style="dim")
