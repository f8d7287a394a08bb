"""Which Node a NodeClaim became, when both are gone and nothing names the two together."""

from bisect import bisect_left, bisect_right
from collections import defaultdict

from kubectl_consolidate.cluster.events import NodeBlocked, NodeUnconsolidatable
from kubectl_consolidate.history.events import NodeEvents
from kubectl_consolidate.history.lives import SAME_MOMENT, Lives, NodeLife

_NODE_CONTROLLER_LAG = 10
_LONGEST_TERMINATION = 600

Pairs = dict[NodeLife, list[NodeLife]]


def pair_by_events(lives: Lives, events: NodeEvents) -> None:
    """Joins a NodeClaim and a Node that went at the same moment, if neither could be another's."""
    possible = _possible_nodes(lives)
    likeliest = {claim: _likeliest(claim, near, events) for claim, near in possible.items()}
    for options in (likeliest, possible):
        for claim, node in _sole_matches(options):
            lives.join(claim, node)
            node.claim = claim.claim
    for claim, near in possible.items():
        claim.counted_as_node = not claim.node and any(not node.claim for node in near)


def _possible_nodes(lives: Lives) -> Pairs:
    """Returns, for each NodeClaim with no Node, the Nodes that went when and as it did."""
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
