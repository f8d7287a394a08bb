"""Karpenter's events about Nodes and NodeClaims, and what each tells of a node's life."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from kubectl_consolidate.cluster.events import Event
from kubectl_consolidate.cluster.state import NodeState
from kubectl_consolidate.history.lives import COMMAND_REASONS, Lives, NodeLife, RemovalReason

_INTERRUPTIONS = frozenset(
    {
        "SpotInterrupted",
        "InstanceUnhealthy",
        "InstanceStopping",
        "InstanceTerminating",
        "CapacityReservationInstanceInterrupted",
    }
)
# It follows each of those, and says only that the node was deleted for it.
_ANY_INTERRUPTION = "TerminatingOnInterruption"
_LAUNCH_FAILURES = ("InsufficientCapacityError", "NodeClassNotReady", "FailedLaunch")
_TRANSITION = "Status condition transitioned"
_NOMINATED = re.compile(r"nodeclaim/([^\s,]+), node/([^\s,]+)")
_CANDIDATE = re.compile(r"(?:delete|replace): \[([^\s,\]]+)\]")


class NodeEvents:
    """The events about Nodes and NodeClaims, oldest first."""

    def __init__(self, events: Iterable[Event]) -> None:
        self.all = [event for event in events if event.about.kind in ("Node", "NodeClaim") and event.about.name]
        self.by_name: defaultdict[str, list[Event]] = defaultdict(list)
        for event in self.all:
            self.by_name[event.about.name].append(event)

    def about(self, state: NodeState) -> list[Event]:
        """Oldest first, and none from an earlier node of the same name."""
        names = {state.name, state.claim.name if state.claim else state.name}
        born = state.claim.created_at if state.claim else 0
        events = (event for name in sorted(names) for event in self.by_name.get(name, ()) if event.last_at >= born)
        return sorted(events, key=lambda event: event.last_at)

    def launch_failures(self) -> Counter[str]:
        """How many NodeClaims failed to launch, by the event's reason."""
        claims = (event for event in self.all if event.about.kind == "NodeClaim")
        return Counter(event.reason for event in claims if event.reason in _LAUNCH_FAILURES)

    def rejections(self, state: NodeState) -> int:
        """How often a command for the node failed its validation."""
        own = (event for event in self.about(state) if event.about.kind == "Node")
        return sum(event.occurrences for event in own if event.reason == "ConsolidationRejected")


def add_events(lives: Lives, node_events: NodeEvents, events: Iterable[Event]) -> None:
    """`events` are all of them, since those about pods tell which Node a NodeClaim became."""
    for claim, node in _named_together(events):
        lives.of_claim(claim, node)
    # NodeClaims come first, since their times tell apart two Nodes of one name.
    for event in node_events.all:
        if event.about.kind == "NodeClaim":
            _read(event, lives.of_claim(event.about.name))
    for event in node_events.all:
        if event.about.kind == "Node":
            _read(event, lives.of_node(event.about.name, event.first_at))


def _named_together(events: Iterable[Event]) -> Iterator[tuple[str, str]]:
    for event in events:
        weighs_claim = event.about.kind == "NodeClaim" and event.reason.startswith("Consolidation")
        if event.reason == "Nominated" and (named := _NOMINATED.search(event.message)):
            yield named[1], named[2]
        elif weighs_claim and (named := _CANDIDATE.search(event.message)):
            yield event.about.name, named[1]


def _read(event: Event, life: NodeLife) -> None:
    """The log has finer times than events, so a time that is already known stays."""
    at, reason = event.first_at, event.reason
    if reason == "DisruptionTerminating":
        life.disrupted_for, life.decision = _command_in(event.message)
        life.disrupted_at = life.disrupted_at or at
    elif reason == "DisruptionLaunching":
        life.replaces_for, life.replaces_since = _command_in(event.message)[0], at
    elif reason == "FailedDraining":
        life.draining_at = life.draining_at or at
    elif reason in ("RemovingNode", "DeletingNode"):
        life.removed_at = life.removed_at or event.last_at
    elif reason == "RegisteredNode":
        life.joined_at = life.joined_at or at
    elif event.message.startswith(_TRANSITION) or reason in ("Launched", "Registered", "Initialized", "Drained"):
        _read_condition(event, life)
    elif reason in _INTERRUPTIONS or reason == _ANY_INTERRUPTION:
        life.forced_by, life.forced_at = "Interrupted", life.forced_at or at
        if life.detail in ("", _ANY_INTERRUPTION):
            life.detail = reason


def _read_condition(event: Event, life: NodeLife) -> None:
    """InstanceTerminating is both an interruption and a condition that every NodeClaim ends with."""
    if "-> False" in event.message or "-> Unknown" in event.message:
        return
    if event.reason == "Launched":
        life.launched_at = life.launched_at or event.first_at
    elif event.reason == "Registered":
        life.registered_at = life.registered_at or event.first_at
    elif event.reason == "Initialized":
        life.initialized_at = life.initialized_at or event.first_at
    elif event.reason in ("Drained", "InstanceTerminating"):
        life.drained_at = life.drained_at or event.first_at


def _command_in(message: str) -> tuple[RemovalReason | None, str]:
    """Reads `Disrupting Node: Underutilized`, which before 1.6 goes on with `/Replace`."""
    reason, _, decision = message.rpartition(": ")[2].title().partition("/")
    return COMMAND_REASONS.get(reason), decision
