"""Karpenter's events about Nodes and NodeClaims, and what each tells of a node's life."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from kubectl_consolidate.cluster.events import (
    ClaimFailed,
    Event,
    LifeStep,
    NodeDisrupted,
    NodeInterrupted,
    NodeReached,
    NodeWeighed,
    PodNominated,
    ReplacementLaunching,
)
from kubectl_consolidate.cluster.state import NodeState
from kubectl_consolidate.history.lives import COMMAND_REASONS, Lives, NodeLife

_ANY_INTERRUPTION = "TerminatingOnInterruption"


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
        """Return how many NodeClaims failed to launch, by the event's reason."""
        facts = (event.fact for event in self.all if event.about.kind == "NodeClaim")
        return Counter(fact.reason for fact in facts if isinstance(fact, ClaimFailed))

    def rejections(self, state: NodeState) -> int:
        """Return how often a command for the node failed its validation."""
        own = (event for event in self.about(state) if event.about.kind == "Node")
        return sum(event.occurrences for event in own if isinstance(event.fact, NodeWeighed) and event.fact.rejected)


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
        match event.fact:
            case PodNominated(claim, node) if claim and node:
                yield claim, node
            case NodeWeighed(node) if node and event.about.kind == "NodeClaim":
                yield event.about.name, node


def _read(event: Event, life: NodeLife) -> None:
    """Note what the event tells. The log has finer times than events, so a time that is already known stays."""
    at = event.first_at
    match event.fact:
        case NodeDisrupted(reason, decision):
            life.disrupted_for, life.decision = COMMAND_REASONS.get(reason), decision
            life.disrupted_at = life.disrupted_at or at
        case ReplacementLaunching(reason):
            life.replaces_for, life.replaces_since = COMMAND_REASONS.get(reason), at
        case NodeReached(step):
            _date(life, step, event.last_at if step == "removed" else at)
        case NodeInterrupted(kind):
            life.forced_by, life.forced_at = "Interrupted", life.forced_at or at
            if life.detail in ("", _ANY_INTERRUPTION):
                life.detail = kind or _ANY_INTERRUPTION


def _date(life: NodeLife, step: LifeStep, at: float) -> None:
    field = f"{step}_at"
    setattr(life, field, getattr(life, field) or at)
