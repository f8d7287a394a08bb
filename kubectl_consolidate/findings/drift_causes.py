"""The causes of drift, in words."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from kubectl_consolidate.cluster.drift import DriftCause
from kubectl_consolidate.text.phrases import listed
from kubectl_consolidate.text.units import go_duration


def describe_drift(causes: Iterable[DriftCause]) -> list[str]:
    """Return a sentence for each field or requirement. The causes may be those of several nodes of one NodePool."""
    values: defaultdict[DriftCause, set[str | float | None]] = defaultdict(set)
    for cause in causes:
        values[replace(cause, has=None)].add(cause.has)
    return [_sentence(cause, has) for cause, has in values.items()]


def _sentence(cause: DriftCause, values: set[str | float | None]) -> str:
    def spelled(value: str | float | None) -> str:
        if value is None:
            return "Never" if cause.field == "expireAfter" else "none"
        return value if isinstance(value, str) else go_duration(value)

    has = listed(sorted(map(spelled, values)))
    if cause.field == "requirements":
        found = "lack that label" if values == {None} else f"have {has}"
        return f"It requires {cause.key} {cause.wants}, and the nodes {found}."
    if cause.field == "labels" and values == {None}:
        return f"The nodes lack its template's label {cause.key}={cause.wants}."
    if cause.field == "annotations":
        return "Its template's annotations changed."
    name = f"label {cause.key}" if cause.key else cause.field
    return f"Its template's {name} changed from {has} to {spelled(cause.wants)}."
