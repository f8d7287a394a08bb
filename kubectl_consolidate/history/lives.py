"""The life of each node, gathered from the log, the cluster as it is, and events, in that order of trust."""

import re
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable
from math import inf
from typing import Literal

from msgspec import Struct

from kubectl_consolidate.cluster.events import (
    ClaimFailed,
    Event,
    NodeBlocked,
    NodeDisrupted,
    NodeInterrupted,
    NodeReached,
    NodeUnconsolidatable,
    NodeWeighed,
    PodNominated,
    ReplacementLaunching,
)
from kubectl_consolidate.cluster.meta import true_since
from kubectl_consolidate.cluster.recording import ControllerLog, LoggedClaim
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.state import NodeState
from kubectl_consolidate.grouping import grouped
from kubectl_consolidate.value import asdict

RemovalReason = Literal["Empty", "Underutilized", "Drifted", "Expired", "Interrupted", "Repaired", "Unknown"]
COMMAND_REASONS: dict[str, RemovalReason] = {
    "Empty": "Empty",
    "Underutilized": "Underutilized",
    "Drifted": "Drifted",
    "Unhealthy": "Repaired",
}
_FORCED_REASONS: dict[str, RemovalReason] = {"Expired": "Expired", "Interrupted": "Interrupted", "Repaired": "Repaired"}
_ANY_INTERRUPTION = "TerminatingOnInterruption"
_WHY_KEPT = (NodeBlocked, NodeUnconsolidatable)
# What the API server appends to a generateName. A NodeClaim's is its NodePool's name.
_GENERATED_SUFFIX = re.compile(r"[bcdfghjklmnpqrstvwxz2456789]{5}")

# Two records of one moment can differ by this many seconds.
SAME_MOMENT = 2
# Events about a node trail its deletion by up to this long, and their times are cut to the second.
_TRAILING_SECONDS = 120
_NODE_CONTROLLER_LAG = 10
_LONGEST_TERMINATION = 600


class NodeLife(Struct, eq=False):
    """One NodeClaim and its Node. Either name may be unknown. It does not change once the record is built."""

    claim: str = ""
    node: str = ""
    pool: str = ""
    instance_type: str = ""
    capacity_type: str = ""
    zone: str = ""
    state: NodeState | None = None  # if it is still in the cluster

    created_at: float | None = None
    launched_at: float | None = None
    registered_at: float | None = None
    initialized_at: float | None = None
    joined_at: float | None = None  # by the node controller, which says it again of every node when it restarts
    for_pending_pods: bool = False  # the provisioner created it
    replaces_for: RemovalReason | None = None  # by its DisruptionLaunching event
    replaces_since: float | None = None
    reconcile_id: str = ""  # of the command that created it

    disrupted_for: RemovalReason | None = None  # by its DisruptionTerminating event or DisruptionReason condition
    disrupted_at: float | None = None
    decision: str = ""  # "Delete" or "Replace", which that event tells before 1.6
    forced_by: RemovalReason | None = None
    forced_at: float | None = None
    detail: str = ""  # the kind of interruption
    drift: str = ""
    draining_at: float | None = None
    drained_at: float | None = None
    removed_at: float | None = None
    # Events tell of this NodeClaim and of its Node, but not which of several Nodes that is. The Node stands for both.
    counted_as_node: bool = False

    @property
    def name(self) -> str:
        return self.node or self.claim

    @property
    def born_at(self) -> float | None:
        """Its creation, or else the nearest sign of it."""
        return self.created_at or self.replaces_since or self.launched_at or self.registered_at

    @property
    def leaving_at(self) -> float | None:
        """The first sign that it is going."""
        signs = (self.disrupted_at, self.forced_at, self.draining_at, self.drained_at, self.removed_at)
        return min(filter(None, signs), default=None)


class NodeEvents:
    """The events about Nodes and NodeClaims, oldest first."""

    def __init__(self, events: Iterable[Event]) -> None:
        self.all = [event for event in events if event.about.kind in ("Node", "NodeClaim") and event.about.name]
        self.by_name = grouped(self.all, lambda event: event.about.name)

    def about(self, state: NodeState) -> list[Event]:
        """Return a node's events, oldest first, and none from an earlier node of the same name."""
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


class Lives:
    """Every node's life, by its NodeClaim, or by its Node and a time: on AWS a Node's name is a reused address."""

    def __init__(self, snapshot: Snapshot, states: Iterable[NodeState], events: NodeEvents) -> None:
        self.by_claim: dict[str, NodeLife] = {}
        self._by_node: defaultdict[str, list[NodeLife]] = defaultdict(list)
        for claim in snapshot.log.claims if snapshot.log else ():
            self._add_logged_claim(claim)
        for state in states:
            self._add_state(state)
        if snapshot.log:
            self._add_logged_nodes(snapshot.log)
        self._add_events(snapshot.events, events)
        self._pair_by_timing(events)
        for life in self.all():
            life.pool = life.pool or _pool_of(life, snapshot)

    def all(self) -> list[NodeLife]:
        unclaimed = (life for lives in self._by_node.values() for life in lives if not life.claim)
        return [*self.by_claim.values(), *unclaimed]

    def find(self, node: str, at: float) -> NodeLife | None:
        """Return the node that had this name at that time."""
        alive = [
            life
            for life in self._by_node.get(node, ())
            if (life.born_at or -inf) - SAME_MOMENT <= at <= (life.removed_at or inf) + _TRAILING_SECONDS
        ]
        return max(alive, key=lambda life: (life.born_at or -inf, -(life.removed_at or inf)), default=None)

    def _of_claim(self, claim: str, node: str = "") -> NodeLife:
        life = self.by_claim.get(claim)
        if life is None:
            life = self.by_claim[claim] = NodeLife(claim)
        if node and not life.node:
            life.node = node
            self._by_node[node].append(life)
        return life

    def _of_node(self, node: str, at: float) -> NodeLife:
        life = self.find(node, at)
        if life is None:
            life = NodeLife(node=node)
            self._by_node[node].append(life)
        return life

    def _add_logged_claim(self, claim: LoggedClaim) -> None:
        life = self._of_claim(claim.name, claim.node)
        life.pool, life.zone = claim.pool, claim.zone
        life.instance_type, life.capacity_type = claim.instance_type, claim.capacity_type
        life.created_at, life.launched_at = claim.created_at, claim.launched_at
        life.registered_at, life.initialized_at = claim.registered_at, claim.initialized_at
        life.for_pending_pods = claim.created_by == "provisioner"
        life.reconcile_id = claim.reconcile_id
        life.forced_by, life.forced_at = _FORCED_REASONS.get(claim.forced_by), claim.forced_at
        life.detail, life.drift = claim.forced_detail, claim.drift
        life.draining_at, life.removed_at = claim.tainted_at, claim.node_deleted_at or claim.deleted_at

    def _add_state(self, state: NodeState) -> None:
        claim = state.claim
        if claim is None:
            created_at = state.node.created_at if state.node else None
            self._by_node[state.name].append(NodeLife(node=state.name, state=state, created_at=created_at))
            return
        life = self._of_claim(claim.name, state.name if state.node else claim.node_name)
        life.state = state
        life.pool, life.zone = state.pool_name or life.pool, state.zone or life.zone
        life.instance_type = state.instance_type or life.instance_type
        life.capacity_type = state.capacity_type or life.capacity_type
        life.created_at = life.created_at or claim.created_at
        life.initialized_at = life.initialized_at or true_since(claim.conditions, "Initialized")
        life.draining_at = life.draining_at or claim.deleted_at
        if true_since(claim.conditions, "DisruptionReason"):
            life.disrupted_for = COMMAND_REASONS.get(claim.conditions["DisruptionReason"].reason)
        if true_since(claim.conditions, "Drifted"):
            life.drift = life.drift or claim.conditions["Drifted"].reason

    def _add_logged_nodes(self, log: ControllerLog) -> None:
        """Read the lines that name only a Node, once it is known which NodeClaims had that name."""
        for command in log.commands:
            for node in command.nodes:
                if node.claim:
                    self._of_claim(node.claim, node.node)
        for drain in log.drains:
            life = self._of_node(drain.node, drain.at)
            if drain.finished:
                life.removed_at = drain.at
            else:
                life.draining_at = life.draining_at or drain.at
        for command in log.commands:
            for node in command.nodes:
                life = self._of_claim(node.claim) if node.claim else self._of_node(node.node, command.at)
                life.instance_type = life.instance_type or node.instance_type
                life.capacity_type = life.capacity_type or node.capacity_type

    def _add_events(self, events: Iterable[Event], node_events: NodeEvents) -> None:
        # These tell which Node a NodeClaim became.
        for event in events:
            match event.fact:
                case PodNominated(claim, node) if claim and node:
                    self._of_claim(claim, node)
                case NodeWeighed(node) if node and event.about.kind == "NodeClaim":
                    self._of_claim(event.about.name, node)
        # NodeClaims come first, since their times tell apart two Nodes of one name.
        for event in node_events.all:
            if event.about.kind == "NodeClaim":
                _note(event, self._of_claim(event.about.name))
        for event in node_events.all:
            if event.about.kind == "Node":
                _note(event, self._of_node(event.about.name, event.first_at))

    def _pair_by_timing(self, events: NodeEvents) -> None:
        """Join a NodeClaim and a Node that went at the same moment, if neither could be another's."""
        possible = _possible_nodes(self.all())
        likeliest = {claim: _likeliest(claim, near, events) for claim, near in possible.items()}
        for options in (likeliest, possible):
            for claim, node in _sole_matches(options):
                for name, value in asdict(node).items():
                    setattr(claim, name, getattr(claim, name) or value)
                namesakes = self._by_node[node.node]
                namesakes[namesakes.index(node)] = claim
                node.claim = claim.claim
        for claim, near in possible.items():
            claim.counted_as_node = not claim.node and any(not node.claim for node in near)


def _note(event: Event, life: NodeLife) -> None:
    """Note what the event tells. The log has finer times than events, so a time that is already known stays."""
    at = event.first_at
    match event.fact:
        case NodeDisrupted(reason, decision):
            life.disrupted_for, life.decision = COMMAND_REASONS.get(reason), decision
            life.disrupted_at = life.disrupted_at or at
        case ReplacementLaunching(reason):
            life.replaces_for, life.replaces_since = COMMAND_REASONS.get(reason), at
        case NodeReached("removed"):
            life.removed_at = life.removed_at or event.last_at
        case NodeReached(step):
            setattr(life, f"{step}_at", getattr(life, f"{step}_at") or at)
        case NodeInterrupted(kind):
            life.forced_by, life.forced_at = "Interrupted", life.forced_at or at
            if life.detail in ("", _ANY_INTERRUPTION):
                life.detail = kind or _ANY_INTERRUPTION


def _pool_of(life: NodeLife, snapshot: Snapshot) -> str:
    stem, _, suffix = life.claim.rpartition("-")
    if stem in snapshot.pools or _GENERATED_SUFFIX.fullmatch(suffix):
        return stem
    is_karpenters = life.claim or life.disrupted_for or life.forced_by
    return next(iter(snapshot.pools)) if is_karpenters and len(snapshot.pools) == 1 else ""


def _possible_nodes(lives: Iterable[NodeLife]) -> dict[NodeLife, list[NodeLife]]:
    """Return, for each NodeClaim with no Node, the Nodes that went when and as it did."""
    unpaired = [life for life in lives if not (life.claim and life.node) and life.leaving_at and life.state is None]
    nodes = sorted((life for life in unpaired if not life.claim), key=_end)
    possible = {}
    for claim in (life for life in unpaired if not life.node):
        at = _end(claim)
        reach = SAME_MOMENT if claim.disrupted_at or claim.forced_at else _LONGEST_TERMINATION
        near = nodes[bisect_left(nodes, at - reach, key=_end) : bisect_right(nodes, at + reach, key=_end)]
        possible[claim] = [node for node in near if _went_alike(claim, node)]
    return possible


def _end(life: NodeLife) -> float:
    return life.disrupted_at or life.forced_at or life.drained_at or life.removed_at or life.draining_at or 0.0


def _went_alike(claim: NodeLife, node: NodeLife) -> bool:
    if (claim.disrupted_for, claim.forced_by) != (node.disrupted_for, node.forced_by):
        return False
    if claim.disrupted_at or claim.forced_at:
        return True
    started = node.draining_at or _end(node) - _LONGEST_TERMINATION
    return started - SAME_MOMENT <= _end(claim) <= _end(node) + _NODE_CONTROLLER_LAG


def _likeliest(claim: NodeLife, nodes: list[NodeLife], events: NodeEvents) -> list[NodeLife]:
    """Return the Nodes whose events fit best. Karpenter publishes most twice at once, for Node and NodeClaim."""

    def moments(life: NodeLife) -> set[tuple[type, float]]:
        own = events.by_name.get(life.name, ())
        return {(type(each.fact), each.first_at) for each in own if isinstance(each.fact, _WHY_KEPT)}

    def differences(node: NodeLife) -> tuple[bool, int]:
        lag = node.joined_at - claim.registered_at if node.joined_at and claim.registered_at else 0
        return not -SAME_MOMENT <= lag <= _NODE_CONTROLLER_LAG, len(of_claim ^ moments(node))

    of_claim = moments(claim)
    by_fit = grouped(nodes, differences)
    return by_fit[min(by_fit)] if nodes else []


def _sole_matches(options: dict[NodeLife, list[NodeLife]]) -> list[tuple[NodeLife, NodeLife]]:
    free = {claim: [node for node in nodes if not node.claim] for claim, nodes in options.items() if not claim.node}
    claims_of = Counter(node for nodes in free.values() for node in nodes)
    return [(claim, nodes[0]) for claim, nodes in free.items() if len(nodes) == 1 and claims_of[nodes[0]] == 1]
