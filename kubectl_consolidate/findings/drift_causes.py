"""The causes of drift, in words."""

from collections import defaultdict
from collections.abc import Iterable

from kubectl_consolidate.cluster.nodes import DriftCause
from kubectl_consolidate.text.phrases import listed
from kubectl_consolidate.text.units import go_duration
from kubectl_consolidate.value import replace


def describe_drift(causes: Iterable[DriftCause], pool: str = "") -> list[str]:
    """Return a sentence for each field or requirement. The causes may be those of several nodes of one NodePool.

    Without its name, the NodePool is "it".
    """
    values: defaultdict[DriftCause, set[str | float | None]] = defaultdict(set)
    for cause in causes:
        values[replace(cause, has=None)].add(cause.has)
    return [_sentence(cause, has, pool) for cause, has in values.items()]


def _sentence(cause: DriftCause, values: set[str | float | None], pool: str) -> str:
    def spelled(value: str | float | None) -> str:
        if value is None:
            return "Never" if cause.field == "expireAfter" else "none"
        return value if isinstance(value, str) else go_duration(value)

    has = listed(sorted(map(spelled, values)))
    it, template = (f"NodePool {pool}", f"NodePool {pool}'s") if pool else ("It", "Its template's")
    if cause.field == "image":
        return f"The AMI changed from {has} to {cause.wants}." if cause.wants else f"The AMI {has} is out of date."
    if cause.field == "requirements":
        found = "lack that label" if values == {None} else f"have {has}"
        return f"{it} requires {cause.key} {cause.wants}, and the nodes {found}."
    if cause.field == "labels" and values == {None}:
        return f"The nodes lack {template if pool else template.lower()} label {cause.key}={cause.wants}."
    if cause.field == "annotations":
        return f"{template} annotations changed."
    name = f"label {cause.key}" if cause.key else cause.field
    return f"{template} {name} changed from {has} to {spelled(cause.wants)}."
