"""Every code. This feeds `explain`, shell completion, docs/codes.md and the schema of `details`."""

from collections.abc import Iterator
from types import ModuleType

from kubectl_consolidate.findings import (
    budget_gaps,
    capacity,
    contradictions,
    decisions,
    health,
    informing,
    lifecycle,
    node_blockers,
    outranking,
    pending,
    pool_blockers,
    stalls,
    unknowns,
)
from kubectl_consolidate.findings.base import Blocker, CodeGroup, Finding

GROUPS: dict[CodeGroup, str] = {
    "delete": "The node goes and nothing replaces it",
    "replace": "The node is swapped for a cheaper one",
    "keep": "Evaluated, and no move is allowed or cheaper",
    "blocked": "Not evaluated; in the order that Karpenter checks",
    "unmanaged": "Not Karpenter's node",
    "unknown": "The inputs cannot decide it",
    "gone": "The node no longer exists",
    "pending": "Why a pod has no node",
    "outranks": "Outranks the verdict without changing it",
    "informs": "Only informs",
    "diff": "A harm or gain that only diff reports",
}
_FAMILIES = (
    decisions,
    lifecycle,
    node_blockers,
    pool_blockers,
    unknowns,
    stalls,
    health,
    outranking,
    informing,
    capacity,
    contradictions,
    budget_gaps,
    pending,
)


def _codes_in(module: ModuleType) -> Iterator[type[Finding]]:
    """The base classes of a family have no summary, and are not codes."""
    for each in vars(module).values():
        is_finding = isinstance(each, type) and issubclass(each, Finding)
        if is_finding and each.__module__ == module.__name__ and hasattr(each, "summary"):
            yield each


_FOUND = [each for module in _FAMILIES for each in _codes_in(module)]
CODES = {each.code: each for group in GROUPS for each in _FOUND if each.group == group}
BLOCKERS = tuple(each for each in CODES.values() if issubclass(each, Blocker))


def cause_in_event(message: str) -> type[Finding] | None:
    """Return the cause that one of Karpenter's events gives. The first one named counts: what follows it is detail."""
    text = message.lower()
    offering_keys = {text.find(part): each for each in CODES.values() for part in each.event_fragments if part in text}
    return offering_keys[min(offering_keys)] if offering_keys else None
