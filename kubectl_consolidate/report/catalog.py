"""The `catalog` command's screen and JSON."""

from collections.abc import Hashable, Sequence

from kubectl_consolidate import API_VERSION
from kubectl_consolidate.analysis.catalog import CatalogListing, LaunchableType
from kubectl_consolidate.catalog.model import InstanceType, Offering
from kubectl_consolidate.catalog.money import Money
from kubectl_consolidate.catalog.pricing_data import Refreshed
from kubectl_consolidate.cluster.labels import ARCH, ON_DEMAND, RESERVED, SPOT
from kubectl_consolidate.cluster.times import format_time
from kubectl_consolidate.report.serialiser import Json, fields_of, if_set
from kubectl_consolidate.report.terminal import Screen
from kubectl_consolidate.text.phrases import refresh_command
from kubectl_consolidate.text.units import hourly, plural, quantity
from kubectl_consolidate.value import Value, replace

_SOURCES = {
    "controller-metrics": "Karpenter's own, from its metrics",
    "aws-api": "from AWS's API",
    "aws-public": "from AWS's public feeds",
    "azure-api": "from Azure's Retail Prices API",
    "embedded": "estimated by the embedded catalog",
    "catalog-file": "from the catalog file",
    "kwok": "KWOK's built-in ones",
}
_PRICE_FIELDS = {ON_DEMAND: "onDemandPrice", SPOT: "spotPrice"}
_COMMON_RESOURCES = ("cpu", "memory", "pods", "ephemeral-storage")
_POOLS_NAMED = 2


class CatalogReport(Value):
    """The instance types that can be launched, as a table or as JSON."""

    listing: CatalogListing
    discount: float  # percent
    has_cluster: bool  # if not, the types are those of a default node class

    @property
    def warnings(self) -> list[str]:
        return [warning.text for warning in self.listing.warnings]

    def document(self) -> Json:
        return {
            "apiVersion": API_VERSION,
            "kind": "InstanceTypeList",
            "evaluatedAt": format_time(self.listing.now),
            **if_set({"context": self.listing.context, "discountPercent": self.discount}),
            "priceSource": fields_of(self.listing.source),
            "warnings": self.warnings,
            "items": [self._item(each) for each in self.listing.types],
        }

    def _item(self, launchable: LaunchableType) -> Json:
        each = launchable.instance_type
        lowest = {field: self._lowest(each, capacity_type) for capacity_type, field in _PRICE_FIELDS.items()}
        return {
            "instanceType": each.name,
            **({"nodePools": list(launchable.pools)} if self.has_cluster else {}),
            **{field: price for field, price in lowest.items() if price is not None},
            "capacity": dict(each.capacity),
            "allocatable": dict(each.allocatable),
            "labels": {key: values[0] for key, values in sorted(each.labels.items()) if len(values) == 1},
            "offerings": [self._offering(offering) for offering in each.offerings],
        }

    def _offering(self, offering: Offering) -> Json:
        key = offering.key
        fields = {
            "zone": key.zone,
            "capacityType": key.capacity_type,
            "price": self._price(offering),
            "estimate": offering.is_estimate or None,
            "fee": round(offering.fee, 9) or None,
            "reservation": key.reservation_id or None,
        }
        return {name: value for name, value in fields.items() if value is not None}

    def _price(self, offering: Offering) -> float | None:
        if offering.price is None or offering.key.capacity_type != ON_DEMAND or not self.discount:
            return offering.price
        return Money.of(offering.price).discounted(self.discount)

    def _lowest(self, instance_type: InstanceType, capacity_type: str) -> float | None:
        prices = [self._price(each) for each in instance_type.offerings if each.key.capacity_type == capacity_type]
        return min((price for price in prices if price is not None), default=None)

    def show(self, screen: Screen) -> None:
        types = screen.sorted(self.listing.types)
        rows = [self._row(each, wide=screen.wide) for each in (types if screen.wide else _joined(types))]
        if rows:
            screen.table(list(rows[0]), [list(row.values()) for row in rows], right=range(1, 6))
        if rows and screen.headers:
            # Below the table, which is longer than any screen.
            screen.blank()
            self._explain(screen)
        elif screen.headers:
            screen.text("No instance type is known that the NodePools can launch.")

    def _row(self, launchable: LaunchableType, *, wide: bool) -> dict[str, str]:
        each, pools = launchable.instance_type, launchable.pools
        row = {
            "TYPE": each.name,
            **{name.upper(): quantity(name, each.allocatable.get(name, 0)) for name in ("cpu", "memory", "pods")},
            **{capacity_type.upper(): self._price_cell(each, capacity_type) for capacity_type in _PRICE_FIELDS},
        }
        if wide:
            row["ARCH"] = ",".join(each.labels.get(ARCH, ()))
            row["STORAGE"] = quantity("ephemeral-storage", each.allocatable.get("ephemeral-storage", 0))
            row["ZONES"] = ",".join(sorted({offering.key.zone for offering in each.offerings}))
            row["EXTRAS"] = ",".join(_extras(each)) or "-"
        if self.has_cluster:
            row["NODEPOOLS"] = (
                ",".join(pools) if wide or len(pools) <= _POOLS_NAMED else f"{pools[0]},+{len(pools) - 1}"
            )
        return row

    def _price_cell(self, instance_type: InstanceType, capacity_type: str) -> str:
        offerings = [each for each in instance_type.offerings if each.key.capacity_type == capacity_type]
        price = self._lowest(instance_type, capacity_type)
        if price is None:
            return "unknown" if offerings else "-"
        mark = "~" if any(each.is_estimate for each in offerings) else ""
        return mark + hourly(price, self.listing.source.currency)

    def _explain(self, screen: Screen) -> None:
        listing, source = self.listing, self.listing.source
        count = plural(len({each.instance_type.name for each in listing.types}), "instance type")
        where = f" in {listing.context}" if listing.context else ""
        whose = f" that the NodePools can launch{where}" if self.has_cluster else ", on AL2023 with default settings"
        screen.text(f"{count}{whose}. Sizes are allocatable.")
        region = f" for {source.region}" if source.region else ""
        date = f", as of {source.as_of[:10]}" if source.as_of else ""
        screen.text(f"Prices: {_SOURCES[source.kind]}{region}{date}.")
        offerings = [offering for each in listing.types for offering in each.instance_type.offerings]
        less = f", on-demand less {self.discount:g}%" if self.discount else ""
        fee = ", before Auto Mode's fee" if any(each.fee for each in offerings) else ""
        mark = " ~ marks an estimate." if any(each.is_estimate for each in offerings) else ""
        screen.text(f"List prices in the cheapest zone{less}{fee}.{mark}", style="dim")
        if listing.needs_refresh:
            screen.command(refresh_command(source.region), label="For real prices:")


def _joined(types: Sequence[LaunchableType]) -> list[LaunchableType]:
    """Give one row to the pools that get a type at one size, unless they pay differently for an offering."""
    rows: dict[Hashable, LaunchableType] = {}
    for position, each in enumerate(types):
        own = each.instance_type
        size = own.name, frozenset(own.allocatable.items())
        row = rows.setdefault(size, replace(each, pools=()))
        offerings = {offering.key: offering for offering in row.instance_type.offerings}
        if all(offerings.setdefault(offering.key, offering).price == offering.price for offering in own.offerings):
            pools = tuple(sorted(row.pools + each.pools))
            rows[size] = LaunchableType(replace(own, offerings=tuple(offerings.values())), pools)
        else:
            rows[position] = each
    return list(rows.values())


def _extras(instance_type: InstanceType) -> list[str]:
    amounts = instance_type.allocatable
    extras = [f"{name}={amount}" for name, amount in amounts.items() if amount and name not in _COMMON_RESOURCES]
    reserved = [each.key for each in instance_type.offerings if each.key.capacity_type == RESERVED]
    return extras + [key.reservation_id or RESERVED for key in reserved]


class RefreshReport(Value):
    """What `catalog refresh` saved, as a few lines or as JSON."""

    saved: Refreshed

    def document(self) -> Json:
        return {"apiVersion": API_VERSION, "kind": "CatalogRefresh", **fields_of(self.saved)}

    def show(self, screen: Screen) -> None:
        saved = self.saved
        screen.text(
            f"{saved.region}: {plural(saved.instance_types, 'instance type')}, "
            f"{plural(saved.on_demand_prices, 'on-demand price')} and {plural(saved.spot_prices, 'spot price')}."
        )
        screen.line(f"Saved to {saved.path}")
        if saved.lacks_skus:
            screen.text("Sizes come from their names, and each is taken to be on offer in every zone.")
            screen.text("For GPU sizes, and for only what your subscription may use:")
            screen.command(f"az vm list-skus -l {saved.region} -o json > skus.json")
            screen.command(f"{refresh_command(saved.region)} --skus skus.json")
