"""How money and times are put into words."""

from datetime import UTC, datetime
from functools import cached_property

from kubectl_consolidate.catalog.money import Money
from kubectl_consolidate.text import units
from kubectl_consolidate.value import Value


class Footnotes:
    """What the figures that were worded so far need explained."""

    has_estimate = False


class Phrasing(Value):
    now: float
    currency: str
    discount: float  # in percent, off on-demand prices

    @cached_property
    def footnotes(self) -> Footnotes:
        return Footnotes()

    def amount(self, money: Money) -> float:
        return money.discounted(self.discount)

    def monthly(self, money: Money) -> str:
        return self.mark(money) + units.monthly(self.amount(money), self.currency)

    def mark(self, *amounts: Money) -> str:
        """Return what goes before a figure: `~` if it rests on an estimated price."""
        if not any(each.is_estimate for each in amounts):
            return ""
        self.footnotes.has_estimate = True
        return "~"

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
