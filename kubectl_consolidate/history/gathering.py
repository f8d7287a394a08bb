"""Gathers the lives of nodes from the log, the cluster as it is, and events, in that order of trust."""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable

from kubectl_consolidate.cluster.events import NodeBlocked, NodeUnconsolidatable
from kubectl_consolidate.cluster.meta import true_since
from kubectl_consolidate.cluster.recording import ControllerLog, LoggedClaim
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.state import NodeState
from kubectl_consolidate.history.events import NodeEvents, add_events
from kubectl_consolidate.history.lives import COMMAND_REASONS, FORCED_REASONS, SAME_MOMENT, Lives, NodeLife

# What the API server appends to a generateName. A NodeClaim's is its NodePool's name.
_GENERATED_SUFFIX = re.compile(r"[bcdfghjklmnpqrstvwxz2456789]{5}")
_NODE_CONTROLLER_LAG = 10
_LONGEST_TERMINATION = 600

Pairs = dict[NodeLife, list[NodeLife]]


def gather_lives(snapshot: Snapshot, states: Iterable[NodeState], events: NodeEvents) -> Lives:
    lives, log = Lives(), snapshot.log
    for claim in log.claims if log else ():
        _add_logged_claim(lives.of_claim(claim.name, claim.node), claim)
    for state in states:
        _add_state(lives, state)
    if log:
        _add_logged_nodes(lives, log)
    add_events(lives, events, snapshot.events)
    pair_by_events(lives, events)
    for life in lives.all():
        life.pool = life.pool or _pool_of(life, snapshot)
    return lives


def _add_logged_claim(life: NodeLife, claim: LoggedClaim) -> None:
    life.pool, life.zone = claim.pool, claim.zone
    life.instance_type, life.capacity_type = claim.instance_type, claim.capacity_type
    life.created_at, life.launched_at = claim.created_at, claim.launched_at
    life.registered_at, life.initialized_at = claim.registered_at, claim.initialized_at
    life.for_pending_pods = claim.created_by == "provisioner"
    life.reconcile_id = claim.reconcile_id
    life.forced_by, life.forced_at = FORCED_REASONS.get(claim.forced_by), claim.forced_at
    life.detail, life.drift = claim.forced_detail, claim.drift
    life.draining_at, life.removed_at = claim.tainted_at, claim.node_deleted_at or claim.deleted_at


def _add_logged_nodes(lives: Lives, log: ControllerLog) -> None:
    """Lines that name only a Node are read last, when it is known which NodeClaims had that name."""
    for command in log.commands:
        for node in command.nodes:
            if node.claim:
                lives.of_claim(node.claim, node.node)
    for drain in log.drains:
        life = lives.of_node(drain.node, drain.at)
        if drain.finished:
            life.removed_at = drain.at
        else:
            life.draining_at = life.draining_at or drain.at
    for command in log.commands:
        for node in command.nodes:
            life = lives.of_claim(node.claim) if node.claim else lives.of_node(node.node, command.at)
            life.instance_type = life.instance_type or node.instance_type
            life.capacity_type = life.capacity_type or node.capacity_type


def _add_state(lives: Lives, state: NodeState) -> None:
    claim = state.claim
    if claim is None:
        created_at = state.node.created_at if state.node else None
        lives.by_node[state.name].append(NodeLife(node=state.name, state=state, created_at=created_at))
        return
    life = lives.of_claim(claim.name, state.name if state.node else claim.node_name)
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


def _pool_of(life: NodeLife, snapshot: Snapshot) -> str:
    stem, _, suffix = life.claim.rpartition("-")
    if stem in snapshot.pools or _GENERATED_SUFFIX.fullmatch(suffix):
        return stem
    is_karpenters = life.claim or life.disrupted_for or life.forced_by
    return next(iter(snapshot.pools)) if is_karpenters and len(snapshot.pools) == 1 else ""


def pair_by_events(lives: Lives, events: NodeEvents) -> None:
    """Join a NodeClaim and a Node that went at the same moment, if neither could be another's."""
    possible = _possible_nodes(lives)
    likeliest = {claim: _likeliest(claim, near, events) for claim, near in possible.items()}
    for options in (likeliest, possible):
        for claim, node in _sole_matches(options):
            lives.join(claim, node)
            node.claim = claim.claim
    for claim, near in possible.items():
        claim.counted_as_node = not claim.node and any(not node.claim for node in near)


def _possible_nodes(lives: Lives) -> Pairs:
    """Return, for each NodeClaim with no Node, the Nodes that went when and as it did."""
    unpaired = [life for life in lives.all() if life.leaving_at and life.state is None]
    nodes = sorted((life for life in unpaired if not life.claim), key=_end)
    ends = [_end(node) for node in nodes]
    possible: Pairs = {}
    for claim in (life for life in unpaired if not life.node):
        at = _end(claim)
        reach = SAME_MOMENT if claim.disrupted_at or claim.forced_at else _LONGEST_TERMINATION
        near = nodes[bisect_left(ends, at - reach) : bisect_right(ends, at + reach)]
        possible[claim] = [node for node in near if _went_alike(claim, node)]
    return possible


def _end(life: NodeLife) -> float:
    return life.disrupted_at or life.forced_at or life.drained_at or life.removed_at or life.draining_at or 0.0


def _went_alike(claim: NodeLife, node: NodeLife) -> bool:
    if (claim.disrupted_for, claim.forced_by) != (node.disrupted_for, node.forced_by):
        return False
    if claim.disrupted_at or claim.forced_at:
        return True
    drained_at = _end(claim)
    started = node.draining_at or _end(node) - _LONGEST_TERMINATION
    return started - SAME_MOMENT <= drained_at <= _end(node) + _NODE_CONTROLLER_LAG


def _likeliest(claim: NodeLife, nodes: list[NodeLife], events: NodeEvents) -> list[NodeLife]:
    """Karpenter publishes most events twice at once, for the Node and for its NodeClaim."""
    if len(nodes) < 2:
        return nodes
    own = _moments(claim, events)

    def differences(node: NodeLife) -> tuple[bool, int]:
        lag = node.joined_at - claim.registered_at if node.joined_at and claim.registered_at else 0
        return not -SAME_MOMENT <= lag <= _NODE_CONTROLLER_LAG, len(own ^ _moments(node, events))

    scores = [differences(node) for node in nodes]
    best = min(scores)
    return [node for node, score in zip(nodes, scores, strict=True) if score == best]


def _moments(life: NodeLife, events: NodeEvents) -> set[tuple[type, float]]:
    own = events.by_name.get(life.name, ())
    return {
        (type(each.fact), each.first_at) for each in own if isinstance(each.fact, NodeBlocked | NodeUnconsolidatable)
    }


def _sole_matches(options: Pairs) -> list[tuple[NodeLife, NodeLife]]:
    free = {claim: [node for node in nodes if not node.claim] for claim, nodes in options.items() if not claim.node}
    claims_of: Pairs = defaultdict(list)
    for claim, nodes in free.items():
        for node in nodes:
            claims_of[node].append(claim)
    return [(claim, nodes[0]) for claim, nodes in free.items() if len(nodes) == 1 and len(claims_of[nodes[0]]) == 1]
