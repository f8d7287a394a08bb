"""Figures as an operator reads them."""

import math

from kubectl_consolidate.cluster.meta import MIB

HOURS_PER_MONTH = 730
_CURRENCY_SIGNS = {"USD": "$", "EUR": "€", "GBP": "£"}
_TIME_UNITS = (("d", 86400), ("h", 3600), ("m", 60), ("s", 1))


def _with_currency(value: float, decimals: int, currency: str) -> str:
    sign = "-" if round(value, decimals) < 0 else ""
    return f"{sign}{_CURRENCY_SIGNS.get(currency, f'{currency} ')}{abs(value):,.{decimals}f}"


def money(hourly_price: float, currency: str = "USD") -> str:
    """Return a month's cost with no unit, for a column: `$2,243`, or `$3.07` when cents matter."""
    amount = hourly_price * HOURS_PER_MONTH
    return _with_currency(amount, 2 if 0 < abs(round(amount, 2)) < 10 else 0, currency)


def monthly(hourly_price: float, currency: str = "USD") -> str:
    """Return `$2,243/month`."""
    return f"{money(hourly_price, currency)}/month"


def lump_sum(hourly_price: float, seconds: float, currency: str = "USD") -> str:
    """Return what a price comes to over that time: `$7.34`."""
    return money(hourly_price * seconds / 3600 / HOURS_PER_MONTH, currency)


def hourly(hourly_price: float, currency: str = "USD") -> str:
    """Return `$0.768/h`, as price lists have it."""
    decimals = next((digits for digits in (2, 3) if round(hourly_price, digits) == round(hourly_price, 4)), 4)
    return f"{_with_currency(hourly_price, decimals, currency)}/h"


def duration(seconds: float) -> str:
    """Return the largest unit and the one after it: `45s`, `8m`, `1h30m`, `2d`."""
    left = max(round(seconds), 0)
    for index, (_, size) in enumerate(_TIME_UNITS):
        if left >= size:
            return _spell(left, _TIME_UNITS[index : index + 2])
    return "0s"


def go_duration(seconds: float) -> str:
    """Return an exact value for consolidateAfter, which has no days: `48h`, `1h5s`."""
    return _spell(max(round(seconds), 0), _TIME_UNITS[1:]) or "0s"


def _spell(seconds: int, units: tuple[tuple[str, int], ...]) -> str:
    text = ""
    for unit, size in units:
        count, seconds = divmod(seconds, size)
        text += f"{count}{unit}" if count else ""
    return text


def quantity(resource: str, amount: float) -> str:
    """Return `14260m` of cpu, `120,154Mi` of bytes, or a plain count. A shortfall never shows as zero."""
    if resource == "cpu":
        return f"{math.ceil(amount)}m"
    if resource in ("memory", "ephemeral-storage", "storage") or resource.startswith("hugepages-"):
        return f"{round(amount / MIB):,}Mi" if amount == 0 or abs(amount) >= MIB else f"{math.ceil(amount / 1024)}Ki"
    return f"{math.ceil(amount):,}"


def percent(fraction: float, decimals: int = 0) -> str:
    """Return `3%` for 0.03; `7.5%` for 0.075 with one decimal."""
    return f"{round(fraction * 100, decimals):g}%"


def plural(count: int, noun: str, many: str = "") -> str:
    """Return `1 node`, `1,134 nodes`. Give `many` when it is not the noun and an s."""
    return f"{count:,} {noun if count == 1 else many or noun + 's'}"
