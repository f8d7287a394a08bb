"""What Karpenter itself last said about a node, and whether we agree."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import Literal

from kubectl_consolidate.cluster.events import Event
from kubectl_consolidate.cluster.state import NodeState
from kubectl_consolidate.value import Value

# A fragment of each message, the same in every release, and the code that says the same.
_MEANINGS = (
    ("does not have an associated node", "NoNode"),
    ("doesn't contain both a node", "NoNode"),
    ("isn't initialized", "NotInitialized"),
    ("marked for deletion", "Deleting"),
    ("is nominated", "Nominated"),
    ("disruption is blocked through", "NodeDoNotDisrupt"),
    ("not all pods would schedule", "PodsUnschedulable"),
    ("have required label", "MissingLabel"),
    ("does not have label", "MissingLabel"),
    ('do-not-disrupt" annotation', "PodDoNotDisrupt"),
    ("multiple pdbs", "MultiplePDBs"),
    ("prevents pod evictions", "PDBBlocks"),
    ('instance type "', "InstanceTypeUnknown"),
    ("not found", "NodePoolNotFound"),
    ("non-empty consolidation disabled", "PolicyWhenEmpty"),
    ("policy whenempty", "PolicyWhenEmpty"),
    ("has consolidation disabled", "ConsolidationDisabled"),
    ("has buffer pods", "HasBufferPods"),
    ("can't remove without creating", "NeedsMultipleNodes"),
    ("minvalues requirement", "MinValuesUnmet"),
    ("can't replace with a cheaper node", "NoCheaperReplacement"),
    ("spottospotconsolidation is disabled", "SpotToSpotDisabled"),
    ("spottospotconsolidation requires", "SpotToSpotTooFewOptions"),
    ("disrupting node", "Deleting"),
)
# How long a cause can last without Karpenter repeating it: its dedupe period, and the client's rate limit.
_REPEATED_WITHIN = {"DisruptionBlocked": 420, "Unconsolidatable": 1200, "DisruptionTerminating": 420}
_PASSING = ("NoNode", "NotInitialized", "Nominated", "Deleting")

Agreement = Literal["agrees", "outdated", "disagrees", "not-comparable"]


class LastKarpenterEvent(Value):
    event: Event
    code: str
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
        self, state: NodeState, verdict: str, codes: Collection[str], now: float
    ) -> LastKarpenterEvent | None:
        """`codes` are all that we found, for a blocked node also with its blockers lifted."""
        events = [event for event in self.about(state) if event.reason in _REPEATED_WITHIN and event.first_at <= now]
        if not events:
            return None
        event = events[-1]
        code = next((code for fragment, code in _MEANINGS if fragment in event.message.lower()), "")
        return LastKarpenterEvent(event, code, _agreement(event, code, state, verdict, codes, now))


def _agreement(
    event: Event, code: str, state: NodeState, verdict: str, codes: Collection[str], now: float
) -> Agreement:
    if code in codes:
        return "agrees"
    # Karpenter reports these on nodes that they do not hold back, and drift's failures as blocks.
    misleading = code in ("HasBufferPods", "PolicyWhenEmpty") or (event.reason, code) == (
        "DisruptionBlocked",
        "PodsUnschedulable",
    )
    if not code or misleading or verdict == "unknown":
        return "not-comparable"
    changed_since = (state.quiet_since or 0) > event.last_at or state.deleting
    if code in _PASSING or changed_since or now - event.last_at > _REPEATED_WITHIN[event.reason]:
        return "outdated"
    return "disagrees"
