"""What Karpenter itself last said about a node, and whether we agree."""

from collections.abc import Collection
from typing import Literal

from kubectl_consolidate.cluster.events import Event, NodeBlocked, NodeStatement
from kubectl_consolidate.cluster.state import NodeState
from kubectl_consolidate.findings.base import Finding
from kubectl_consolidate.findings.codes import cause_in_event
from kubectl_consolidate.findings.decisions import PodsUnschedulable
from kubectl_consolidate.history.events import NodeEvents
from kubectl_consolidate.value import Value

Agreement = Literal["agrees", "outdated", "disagrees", "not-comparable"]


class LastKarpenterEvent(Value):
    event: Event
    cause: type[Finding] | None
    agreement: Agreement


def last_said(
    node_events: NodeEvents, state: NodeState, verdict: str, found: Collection[type[Finding]], now: float
) -> LastKarpenterEvent | None:
    """`found` are all the causes that we found, for a blocked node also with its blockers lifted."""
    for event in reversed(node_events.about(state)):
        if isinstance(event.fact, NodeStatement) and event.first_at <= now:
            cause = cause_in_event(event.message)
            has_lapsed = now - event.last_at > event.fact.holds_for
            return LastKarpenterEvent(event, cause, _agreement(event, cause, state, verdict, found, has_lapsed))
    return None


def _agreement(
    event: Event,
    cause: type[Finding] | None,
    state: NodeState,
    verdict: str,
    found: Collection[type[Finding]],
    has_lapsed: bool,
) -> Agreement:
    if cause in found:
        return "agrees"
    # Karpenter reports drift's failure to place pods as a block.
    about_drift = isinstance(event.fact, NodeBlocked) and cause is PodsUnschedulable
    if cause is None or cause.reported_needlessly or about_drift or verdict == "unknown":
        return "not-comparable"
    changed_since = (state.quiet_since or 0) > event.last_at or state.deleting
    if cause.short_lived or changed_since or has_lapsed:
        return "outdated"
    return "disagrees"
