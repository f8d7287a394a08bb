"""The English that findings, edits and reports share: lists, counts, money and times."""

import re
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from datetime import UTC, datetime
from functools import cached_property

from kubectl_consolidate.catalog.bill import Commitments
from kubectl_consolidate.catalog.money import Money
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.times import format_date
from kubectl_consolidate.text import units
from kubectl_consolidate.text.units import plural
from kubectl_consolidate.value import Value


def refresh_command(region: str) -> str:
    """Return the command that fetches prices. Without a region it would ask whichever cluster is current."""
    flag = f" --region {region}" if re.fullmatch(r"[a-z][a-z0-9-]*", region) else ""
    return f"kubectl consolidate catalog refresh{flag}"


def count_the_rest(rest: Sequence[str]) -> str:
    return f"{len(rest):,} more"


# How `listed` ends a list that it cuts short. A page sets it, to keep the other names for the reader to open.
LIST_ENDING: ContextVar[Callable[[Sequence[str]], str]] = ContextVar("LIST_ENDING", default=count_the_rest)


def named(ref: Ref) -> str:
    return f"{ref.kind} {ref.path}"


def briefly_named(ref: Ref) -> str:
    return f"PDB {ref.path}" if ref.kind == "PodDisruptionBudget" else named(ref)


def listed(names: Sequence[str], most: int = 3) -> str:
    """Return `a, b and c`, or `a, b, c and 4 more`."""
    shown = [*names[:most], LIST_ENDING.get()(names[most:])] if len(names) > most else names
    return " and ".join(filter(None, (", ".join(shown[:-1]), *shown[-1:])))


def verb(count: int, one: str, many: str) -> str:
    return one if count == 1 else many


def counted(count: int, noun: str, one: str, many: str) -> str:
    """Return `1 pod needs`, `3 pods need`."""
    return f"{plural(count, noun)} {verb(count, one, many)}"


class Footnotes:
    """What the figures that were worded so far need explained."""

    has_estimate = False


class Phrasing(Value, dict=True):
    """What it takes to put money and times in words."""

    now: float
    currency: str
    discount: float  # in percent, off on-demand prices
    commitments: Commitments | None

    @cached_property
    def footnotes(self) -> Footnotes:
        return Footnotes()

    @property
    def refresh(self) -> str:
        return refresh_command("")

    def amount(self, money: Money) -> float:
        """Return the figure for JSON, which stays at list price."""
        return money.discounted(self.discount)

    def paid(self, money: Money) -> float:
        """Return the figure for a screen, which follows the bill."""
        return money.paid(self.discount) if self.commitments else self.amount(money)

    def monthly(self, money: Money) -> str:
        return self.mark(money) + units.monthly(self.paid(money), self.currency)

    def mark(self, *amounts: Money) -> str:
        """Return what goes before a figure: `~` if it rests on an estimated price."""
        if not any(each.is_estimate for each in amounts):
            return ""
        self.footnotes.has_estimate = True
        return "~"

    def saving(self, money: Money | None) -> str:
        """Return a clause to append: `, saving $70/month`, or nothing if the amount is not known."""
        if money is None:
            return ""
        idle = self.idle(money)
        if money.total < 0 and self.commitments:
            return f", adding {self.monthly(money.times(-1))} to the bill" + (f" ({idle})" if idle else "")
        return f", saving {self.monthly(money)}" + (f" ({idle})" if idle else "")

    def idle(self, saving: Money) -> str:
        """Return `$58/month of the m5 Savings Plan goes idle until 2027-06-30`, or nothing if none does."""
        idle = self.commitments and self.commitments.idled_by(saving)
        if not idle:
            return ""
        amount = "some" if idle.price is None else units.monthly(idle.price, self.currency)
        until = f" until {format_date(idle.until)}" if idle.until else ""
        return f"{amount} of the {listed(idle.names, 2)} goes idle{until}"

    def since(self, moment: float) -> str:
        return units.duration(self.now - moment)

    def until(self, moment: float) -> str:
        return units.duration(moment - self.now)

    def clock(self, moment: float) -> str:
        """Return `Tue 18:00 UTC`, or with the date if that is over a week away."""
        layout = "%a %H:%M UTC" if abs(moment - self.now) < 6 * 86400 else "%Y-%m-%d %H:%M UTC"
        return datetime.fromtimestamp(moment, UTC).strftime(layout)
