"""What every report shares: how money and times are shown, and the statement of how we know."""

from collections.abc import Callable, Iterable
from typing import Any, Protocol, TypeVar

from kubectl_consolidate import API_VERSION
from kubectl_consolidate.analysis.scenario import Compared
from kubectl_consolidate.catalog.bill import Commitments
from kubectl_consolidate.catalog.money import Money, known_sum
from kubectl_consolidate.catalog.pricing_data import PriceSource
from kubectl_consolidate.catalog.providers import provider_of
from kubectl_consolidate.cluster.rules import LATEST
from kubectl_consolidate.cluster.settings import format_version
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.times import format_time
from kubectl_consolidate.report.serialiser import Json, fields_of, if_set, to_json
from kubectl_consolidate.report.terminal import Screen
from kubectl_consolidate.text import units
from kubectl_consolidate.text.phrases import Phrasing, refresh_command
from kubectl_consolidate.value import replace

_PRICE_SOURCES = {
    "controller-metrics": "Karpenter's own list prices",
    "aws-api": "list prices from AWS's API",
    "azure-api": "Azure's list prices",
    "aws-public": "AWS's published prices",
    "embedded": "estimated list prices",
    "catalog-file": "list prices from the catalog file",
    "kwok": "KWOK's built-in prices",
    "none": "no prices",
}


class Context(Phrasing):
    """How one report shows money, times and commands, and what it rests on."""

    snapshot: Snapshot
    source: PriceSource
    what_ifs: tuple[str, ...] = ()
    kubectl_flags: tuple[str, ...] = ()  # those that chose the cluster, which printed commands must repeat

    @classmethod
    def of(
        cls,
        snapshot: Snapshot,
        source: PriceSource,
        discount: float = 0.0,
        what_ifs: tuple[str, ...] = (),
        kubectl_flags: tuple[str, ...] = (),
        commitments: Commitments | None = None,
    ) -> "Context":
        return cls(snapshot.now, source.currency, discount, commitments, snapshot, source, what_ifs, kubectl_flags)

    @property
    def version(self) -> str:
        return format_version(self.snapshot.settings.version or LATEST)

    @property
    def refresh(self) -> str:
        return refresh_command(self.source.region)

    @property
    def cost_heading(self) -> str:
        """The heading of a column of prices. Under commitments, a node has no price of its own on the bill."""
        return "LIST/MO" if self.commitments else "COSTS/MO"

    def column(self, money: Money | None) -> str:
        return "?" if money is None else self.mark(money) + units.money(self.paid(money), self.source.currency)

    def total(self, amounts: Iterable[Money | None]) -> str:
        """Return the sum for a column: `$280`, or `$280+?` if some of the amounts are not known."""
        amounts = list(amounts)
        if None not in amounts:
            return self.column(known_sum(amounts))
        return f"{self.column(known_sum(amounts))}+?" if any(amounts) else "?"

    def data(self, value: Any) -> Any:
        """Return typed values, and collections of them, as JSON. Absent parts are left out."""
        return to_json(value, self)

    def document(self, kind: str, entries: Json) -> Json:
        """Return a whole report as JSON: what every report states, and then these typed entries."""
        document: Json = self.header(kind) | self.data(entries)
        return document

    def header(self, kind: str) -> Json:
        return {
            "apiVersion": API_VERSION,
            "kind": kind,
            "evaluatedAt": format_time(self.now),
            "context": self.snapshot.context,
            "karpenterVersion": self.version,
            "priceSource": fields_of(self.source),
            "warnings": [str(warning) for warning in self.snapshot.warnings],
            **if_set({"discountPercent": self.discount, "whatIf": list(self.what_ifs)}),
        }

    @property
    def provenance(self) -> str:
        assumed = "" if self.snapshot.settings.version else " (assumed)"
        # Auto Mode has no metrics to scrape.
        is_borrowed = self.source.kind == "controller-metrics" and self.source.estimate
        prices = "another Karpenter's list prices" if is_borrowed else _PRICE_SOURCES[self.source.kind]
        prices += f" of {self.source.as_of[:10]}" if self.source.as_of else ""
        less = f", less {self.discount:g}% on on-demand" if self.discount else ""
        less += ", less commitments" if self.commitments else ""
        where = self.snapshot.context or "from files"
        return f"{where} · Karpenter {self.version}{assumed} · {prices}{less}"

    @property
    def estimate_note(self) -> str:
        """What `~` means and how to do without it, once a figure has been marked."""
        if not self.footnotes.has_estimate:
            return ""
        pools = self.snapshot.pools.values()
        can_scrape = not pools or not all(provider_of(pool.node_class).hides_metrics for pool in pools)
        scrape = "--prices or " if can_scrape else ""
        source = "" if self.source.kind == "embedded" else " --source aws-api"
        return f"~ marks an estimate. Use {scrape}`{self.refresh.removeprefix('kubectl consolidate ')}{source}`."

    def show_what_ifs(self, screen: Screen) -> None:
        if self.what_ifs and screen.headers:
            screen.text(f"What if {' and '.join(self.what_ifs)}:", style="warn")

    def show_provenance(self, screen: Screen, *, gap: bool = True) -> None:
        if screen.headers:
            if gap:
                screen.blank()
            if self.discount:
                screen.text("Under Savings Plans or reservations, savings differ: use --commitments.", style="dim")
            if self.estimate_note:
                screen.text(self.estimate_note, style="dim")
            screen.text(self.provenance, style="dim")


class AboutSnapshot(Protocol):
    """A report that knows its cluster."""

    @property
    def snapshot(self) -> Snapshot: ...


Report = TypeVar("Report", bound=AboutSnapshot)


def compared_json(compared: Compared[Report], context: Context, to_json: Callable[[Report, Context], Json]) -> Json:
    document = to_json(compared.report, context)
    if baseline := compared.baseline:
        document["baseline"] = to_json(baseline, replace(context, snapshot=baseline.snapshot, what_ifs=()))
    return document
