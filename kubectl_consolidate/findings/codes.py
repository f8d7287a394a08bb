"""Every code. This feeds `explain`, shell completion, docs/codes.md and the schema of `details`."""

from collections.abc import Iterator
from types import ModuleType
from typing import TypeVar

from kubectl_consolidate.findings import (
    budget_gaps,
    capacity,
    decisions,
    informing,
    lifecycle,
    node_blockers,
    outranking,
    pending,
    pool_blockers,
    stalls,
    unknowns,
)
from kubectl_consolidate.findings.base import Blocker, Code, CodeGroup, Finding

_C = TypeVar("_C", bound=Code)

GROUPS: dict[CodeGroup, str] = {
    "delete": "Karpenter removes the node, and nothing replaces it",
    "replace": "Karpenter swaps the node for a cheaper one",
    "keep": "Karpenter weighs the node, and finds no move that is allowed and cheaper",
    "blocked": "Karpenter does not consider the node while this lasts",
    "unmanaged": "The node is not Karpenter's",
    "unknown": "The inputs are not enough for a verdict",
    "gone": "The node was removed",
    "pending": "Why a pod has no node",
    "outranks": "Shown before the verdict, because it matters more than consolidation",
    "informs": "Shown beside the verdict, which it does not change",
    "diff": "Only diff reports it: a harm, a gain, or what it could not check",
}
_FAMILIES = (
    decisions,
    lifecycle,
    node_blockers,
    pool_blockers,
    unknowns,
    stalls,
    outranking,
    informing,
    capacity,
    budget_gaps,
    pending,
)


def codes_in(module: ModuleType, base: type[_C]) -> Iterator[type[_C]]:
    """Yield the codes that a module defines. The base classes of a family have no summary, and are not codes."""
    for each in vars(module).values():
        is_member = isinstance(each, type) and issubclass(each, base)
        if is_member and each.__module__ == module.__name__ and hasattr(each, "summary"):
            yield each


_FOUND = [each for module in _FAMILIES for each in codes_in(module, Finding)]
CODES = {each.code: each for group in GROUPS for each in _FOUND if each.group == group}
BLOCKERS = tuple(each for each in CODES.values() if issubclass(each, Blocker))


def cause_in_event(message: str) -> type[Finding] | None:
    """Return the cause that one of Karpenter's events gives. The first one named counts: what follows it is detail."""
    text = message.lower()
    by_position = {text.find(part): each for each in CODES.values() for part in each.event_fragments if part in text}
    return by_position[min(by_position)] if by_position else None
