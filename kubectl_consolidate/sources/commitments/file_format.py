"""Our own format for commitments, which users write as YAML and snapshots store."""

import re
from collections.abc import Callable
from typing import Any

from kubectl_consolidate import API_VERSION
from kubectl_consolidate.catalog.commitments import Commitment, Commitments, ReservedInstances, SavingsPlan
from kubectl_consolidate.catalog.pricing_data import prices_time
from kubectl_consolidate.cluster.times import format_time
from kubectl_consolidate.sources.parse.schema import Leaf, MapOf, Schema, project
from kubectl_consolidate.sources.parse.values import Raw

KIND = "Commitments"
_MOST = 10**9


def number(expected: str, holds: Callable[[float], bool]) -> Leaf:
    """AWS prints most numbers as text."""

    def check(value: Any) -> None:
        if not (re.fullmatch(r"[0-9]+\.?[0-9]*(e-?[0-9]+)?", str(value), re.IGNORECASE) and holds(float(value))):
            raise ValueError(f"expected {expected}, found {value!r}")

    return Leaf("figure", expected, (int, float, str), check)


def _word(expected: str, form: str) -> Leaf:
    """The forms are too narrow to hold a name, so a redacted snapshot can keep these words."""

    def check(value: str) -> None:
        if not re.fullmatch(form, value):
            raise ValueError(f"expected {expected}, found {value!r}")

    return Leaf("word", expected, (str,), check)


_FAMILY_FORM = r"[a-z]{1,3}-?[0-9]{1,2}[a-z0-9]{0,5}(-[a-z0-9]{1,8})?"
AMOUNT = number("a plain number such as 12.5", lambda value: value < _MOST)
POSITIVE = number("a plain number above 0, such as 12.5", lambda value: 0 < value < _MOST)
COUNT = number("a whole number above 0", lambda value: 0 < value < _MOST and value.is_integer())
FAMILY = _word("a family such as m5", _FAMILY_FORM)
TYPE = _word("a type such as m5.2xlarge", rf"{_FAMILY_FORM}\.(nano|micro|small|medium|\d*x?large|metal(-\d+xl)?)")
ZONE = _word("a zone such as us-east-1a", r"[a-z]{2,4}(-[a-z]+){1,2}-[0-9]([a-z]|-[a-z]{3}-[0-9][a-z])")
CURRENCY = _word("a currency such as USD", "[A-Z]{3}")
DATE = Leaf("figure", "a date such as 2027-06-30", (str,), prices_time)
# 0.28 is more likely meant as 28% than as a quarter of one.
_PERCENT = number("a percentage from 1 to 99, such as 28", lambda value: 1 <= value < 100)
_PLAN = {"hourly": POSITIVE, "discount": _PERCENT, "family": FAMILY, "until": DATE, "rates": MapOf(POSITIVE)}
_RESERVED = {"type": TYPE, "count": COUNT, "zone": ZONE, "hourly": AMOUNT, "until": DATE}
_DOCUMENT = {
    "apiVersion": _word(API_VERSION, API_VERSION),
    "kind": _word(KIND, KIND),
    "currency": CURRENCY,
    "savingsPlans": [_PLAN],
    "reservedInstances": [_RESERVED],
    "usageElsewhere": AMOUNT,
}


def parse_commitments(document: Raw, currency: str) -> Commitments:
    """Return what a document lists. `currency` is that of the prices. Raise ValueError."""
    checked = project(_DOCUMENT, document)
    _refuse_unknown_fields(_DOCUMENT, document, "")
    check_currency(checked.get("currency"), currency)
    require(checked, "savingsPlans", "hourly", "discount")
    require(checked, "reservedInstances", "type", "count")
    plans = [_plan(raw) for raw in checked.get("savingsPlans", ())]
    reserved = [_reserved(raw) for raw in checked.get("reservedInstances", ())]
    return Commitments((*plans, *reserved), float(checked["usageElsewhere"]) if "usageElsewhere" in checked else None)


def commitments_to_json(commitments: Commitments) -> Raw:
    return {
        "savingsPlans": [_to_json(each) for each in commitments.each if isinstance(each, SavingsPlan)],
        "reservedInstances": [_to_json(each) for each in commitments.each if isinstance(each, ReservedInstances)],
        "usageElsewhere": commitments.usage_elsewhere,
    }


def check_currency(found: str | None, currency: str) -> None:
    if found and found != currency:
        raise ValueError(f"it is in {found} and the cluster's prices are in {currency}; give the amounts in {currency}")


def require(document: Raw, key: str, *names: str) -> None:
    """Raise ValueError unless each entry of one of the document's lists has these fields."""
    for position, entry in enumerate(document.get(key, ())):
        if missing := [name for name in names if name not in entry]:
            raise ValueError(f"{key}[{position}] has no {missing[0]}")


def _refuse_unknown_fields(schema: Schema, value: Any, path: str) -> None:
    """A misspelt `family` would silently widen a plan to every family."""
    if isinstance(schema, list):
        for position, entry in enumerate(value or ()):
            _refuse_unknown_fields(schema[0], entry, f"{path}[{position}]")
    elif isinstance(schema, dict):
        for key, entry in value.items():
            if key not in schema:
                raise ValueError(
                    f"{path or 'it'} has the unknown field {key!r:.40}; its fields are {', '.join(schema)}"
                )
            _refuse_unknown_fields(schema[key], entry, key)


def _plan(raw: Raw) -> SavingsPlan:
    rates = {TYPE(name): float(rate) for name, rate in raw.get("rates", {}).items()}
    return SavingsPlan(float(raw["hourly"]), float(raw["discount"]), raw.get("family", ""), _until(raw), rates)


def _reserved(raw: Raw) -> ReservedInstances:
    hourly = float(raw["hourly"]) if "hourly" in raw else None
    return ReservedInstances(raw["type"], int(float(raw["count"])), raw.get("zone", ""), hourly, _until(raw))


def _until(raw: Raw) -> float | None:
    return prices_time(raw["until"]) if "until" in raw else None


def _to_json(each: Commitment) -> Raw:
    own: Raw
    if isinstance(each, SavingsPlan):
        own = {"discount": each.discount, "family": each.family or None, "rates": dict(each.rates) or None}
    else:
        own = {"type": each.instance_type, "count": each.count, "zone": each.zone or None}
    shared = {"hourly": each.hourly, "until": each.until and format_time(each.until)}
    return {key: value for key, value in {**own, **shared}.items() if value is not None}
