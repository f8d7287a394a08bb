"""What Karpenter itself last said about a node, and whether we agree."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import Literal

from kubectl_consolidate.cluster.events import Event
from kubectl_consolidate.cluster.state import NodeState
from kubectl_consolidate.findings.base import Finding
from kubectl_consolidate.findings.codes import cause_in_event
from kubectl_consolidate.findings.decisions import PodsUnschedulable
from kubectl_consolidate.value import Value

# How long a cause can last without Karpenter repeating it: its dedupe period, and the client's rate limit.
_REPEATED_WITHIN = {"DisruptionBlocked": 420, "Unconsolidatable": 1200, "DisruptionTerminating": 420}

Agreement = Literal["agrees", "outdated", "disagrees", "not-comparable"]


class LastKarpenterEvent(Value):
    event: Event
    cause: type[Finding] | None
    agreement: Agreement


class NodeEvents:
    def __init__(self, events: Iterable[Event]) -> None:
        self.by_name: defaultdict[str, list[Event]] = defaultdict(list)
        for event in events:
            if event.about.kind in ("Node", "NodeClaim") and event.about.name:
                self.by_name[event.about.name].append(event)

    def about(self, state: NodeState) -> list[Event]:
        """Oldest first, and none from an earlier node of the same name."""
        names = {state.name, state.claim.name if state.claim else state.name}
        born = state.claim.created_at if state.claim else 0
        events = (event for name in sorted(names) for event in self.by_name.get(name, ()) if event.last_at >= born)
        return sorted(events, key=lambda event: event.last_at)

    def last_said(
        self, state: NodeState, verdict: str, found: Collection[type[Finding]], now: float
    ) -> LastKarpenterEvent | None:
        """`found` are all the causes that we found, for a blocked node also with its blockers lifted."""
        events = [event for event in self.about(state) if event.reason in _REPEATED_WITHIN and event.first_at <= now]
        if not events:
            return None
        event = events[-1]
        cause = cause_in_event(event.message)
        return LastKarpenterEvent(event, cause, _agreement(event, cause, state, verdict, found, now))


def _agreement(
    event: Event,
    cause: type[Finding] | None,
    state: NodeState,
    verdict: str,
    found: Collection[type[Finding]],
    now: float,
) -> Agreement:
    if cause in found:
        return "agrees"
    # Karpenter reports drift's failure to place pods as a block.
    about_drift = event.reason == "DisruptionBlocked" and cause is PodsUnschedulable
    if cause is None or cause.reported_needlessly or about_drift or verdict == "unknown":
        return "not-comparable"
    changed_since = (state.quiet_since or 0) > event.last_at or state.deleting
    if cause.short_lived or changed_since or now - event.last_at > _REPEATED_WITHIN[event.reason]:
        return "outdated"
    return "disagrees"
