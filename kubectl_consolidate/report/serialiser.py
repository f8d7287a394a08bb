"""Turns a report's typed values into JSON.

A document is a mapping of typed values, converted once by `to_json`. An entry that is None is left out. A `Value`
appears as the annotations of its fields direct, unless its type has a form of its own in `_FORMS`.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from msgspec.structs import fields

from kubectl_consolidate.advice.risk import RiskLevel
from kubectl_consolidate.advice.wording import FixWording
from kubectl_consolidate.catalog.money import Money
from kubectl_consolidate.cluster.json_fields import JsonKey, Shown
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.times import format_time
from kubectl_consolidate.disruption.decisions import Replacement
from kubectl_consolidate.findings.base import Finding
from kubectl_consolidate.playback.impact import Impact
from kubectl_consolidate.playback.ranges import Range
from kubectl_consolidate.text.phrases import Phrasing
from kubectl_consolidate.value import Value, asdict, astuple

Json = dict[str, Any]

_SCALARS = frozenset((str, int, float, bool, NoneType))


class Billed(Value):
    """A `savings`, beside which go `billSavings` and `idleCommitment` when there are commitments."""

    savings: Money | Range[Money] | None


class OrNull(Value):
    """An entry that is null when it is None, instead of being left out."""

    value: object


class JsonField(Value):
    """How one field of a Value appears in JSON."""

    name: str
    key: str
    type: Any  # without its annotations, and without None
    shown: frozenset[Shown]
    optional: bool  # whether the key can be absent


@cache
def json_fields(cls: Any) -> tuple[JsonField, ...]:
    """Return the fields of a Value class that appear in its JSON, in order."""
    every = [_json_field(each.name, each.type) for each in fields(cls)]
    visible = [each for each in every if Shown.NEVER not in each.shown]
    return tuple(sorted(visible, key=lambda each: Shown.LAST in each.shown))


def _json_field(name: str, declared: Any) -> JsonField:
    notes: list[object] = []
    nullable = False
    while True:
        origin, arguments = get_origin(declared), get_args(declared)
        if origin is Annotated:
            declared = arguments[0]
            notes += arguments[1:]
        elif origin in (Union, UnionType) and NoneType in arguments:
            declared = Union[tuple(each for each in arguments if each is not NoneType)]  # noqa: UP007
            nullable = True
        else:
            break
    first, *rest = name.split("_")
    key = next((each.name for each in notes if isinstance(each, JsonKey)), first + "".join(map(str.title, rest)))
    shown = frozenset(each for each in notes if isinstance(each, Shown))
    return JsonField(name, key, declared, shown, optional=nullable or Shown.IF_SET in shown)


def fields_of(value: Value) -> Json:
    """Return the entries of a value's JSON, still typed, so that a document can add to them."""
    entries: Json = {}
    cls: type = type(value)
    for field in json_fields(cls):
        item = getattr(value, field.name)
        if item is None:
            continue
        if not field.shown:
            entries[field.key] = item
        elif Shown.INLINE in field.shown:
            entries |= fields_of(item)
        elif Shown.AS_TIME in field.shown:
            entries[field.key] = format_time(item)
        elif Shown.AS_PATH in field.shown:
            entries[field.key] = item.path
        elif item or Shown.IF_SET not in field.shown:
            entries[field.key] = item
    return entries


def if_set(entries: Json) -> Json:
    """Return the entries that are not false, zero or empty."""
    return {key: value for key, value in entries.items() if value}


def time_json(moment: float | None) -> str | None:
    return None if moment is None else format_time(moment)


def fix_fields(fix: FixWording) -> Json:
    """Return the entries of a fix, still typed."""
    entries = {
        "summary": fix.summary,
        "command": fix.command,
        "kind": fix.kind,
        "object": fix.target,
        "field": fix.field,
        "riskLevel": fix.risk_level.word,
        "risk": fix.risk,
        "warning": fix.warning,
        "editAt": fix.edit_at,
        "patch": _Patch(fix.patches[0]) if fix.patches else None,
        "otherPatches": [_Patch(patch) for patch in fix.patches[1:]],
    }
    return if_set(entries) | {"impact": fix.rating.impact if fix.rating.simulated else None}


def replacement_fields(replacement: Replacement) -> Json:
    """Return the entries of a node that Karpenter would launch, still typed."""
    _, offering = replacement.launched
    return {
        "nodePool": replacement.node.template.pool.name,
        "price": replacement.money,
        "capacityType": offering.key.capacity_type,
        "zone": offering.key.zone,
        "instanceTypes": replacement.instance_types,
    }


class _Patch(dict[str, Any]):
    """A patch, which is kept as it is, since a null in it removes a field."""


def finding_fields(finding: Finding, message: str, fixes: Sequence[object]) -> Json:
    """Return the entries of a finding with its fixes, still typed."""
    return {
        "code": finding.code,
        "message": message,
        "objects": finding.objects,
        "clears": finding.clears,
        "details": finding,
        "fix": fixes[0] if fixes else None,
        "otherFixes": fixes[1:] or None,
    }


def to_json(value: Any, phrasing: Phrasing) -> Any:
    """Return a value as plain data. Money is at list price, less any discount."""
    cls: type = type(value)
    return value if cls in _SCALARS else _form_of(cls)(value, phrasing)


def _mapping(entries: Mapping[str, Any], phrasing: Phrasing) -> Json:
    document = {}
    for key, item in entries.items():
        if item is None:
            continue
        cls: type = type(item)
        if cls in _SCALARS:
            document[key] = item
        elif cls is not Billed:
            document[key] = _form_of(cls)(item, phrasing)
        elif item.savings is not None:
            document |= _mapping({key: item.savings, **_on_bill(item.savings, phrasing)}, phrasing)
    return document


def _on_bill(savings: Money | Range[Money], phrasing: Phrasing) -> Json:
    if not phrasing.commitments:
        return {}
    if isinstance(savings, Range):
        ends = {end: amount.total for end, amount in asdict(savings).items()}
        return _on_bill(savings.median, phrasing) | {"billSavings": ends}
    idle = phrasing.commitments.idled_by(savings)
    return {
        "billSavings": savings.total,
        "idleCommitment": idle and {"price": idle.price, "until": time_json(idle.until), "commitments": idle.names},
    }


def _range(ends: Range[Any], phrasing: Phrasing) -> Json:
    if not isinstance(ends.median, Money):
        return asdict(ends)
    # A discount on on-demand alone can change which is lowest.
    low, median, high = sorted(map(phrasing.amount, astuple(ends)))
    is_estimate = any(each.is_estimate for each in astuple(ends))
    return {"low": low, "median": median, "high": high, **if_set({"estimate": is_estimate})}


def _impact(impact: Impact, phrasing: Phrasing) -> Json:
    return {"workload": str(impact.workload), "effect": impact.effect, "evictions": impact.evictions}


# The first that a value is an instance of gives its form. Any other value is a collection, and becomes a list.
_FORMS: dict[type, Callable[[Any, Phrasing], Any]] = {
    Ref: lambda ref, _: str(ref),
    Money: lambda money, phrasing: phrasing.amount(money),
    Range: _range,
    RiskLevel: lambda level, _: level.word,
    Impact: _impact,
    FixWording: lambda fix, phrasing: _mapping(fix_fields(fix), phrasing),
    OrNull: lambda entry, phrasing: to_json(entry.value, phrasing),
    _Patch: lambda patch, _: patch,
    Value: lambda value, phrasing: _mapping(fields_of(value), phrasing),
    Mapping: _mapping,
    type: lambda finding, _: finding.code,
    str: lambda text, _: text,
    int: lambda number, _: number,
}


@cache
def _form_of(cls: type) -> Callable[[Any, Phrasing], Any]:
    return next((form for base, form in _FORMS.items() if issubclass(cls, base)), _list)


def _list(items: Any, phrasing: Phrasing) -> list[Any]:
    return [item if type(item) in _SCALARS else to_json(item, phrasing) for item in items]
