"""The life of each node, from its NodeClaim's creation to its removal, as the evidence is gathered."""

from collections import defaultdict
from dataclasses import dataclass, fields
from math import inf
from typing import Literal

from kubectl_consolidate.cluster.state import NodeState

RemovalReason = Literal["Empty", "Underutilized", "Drifted", "Expired", "Interrupted", "Repaired", "Unknown"]
COMMAND_REASONS: dict[str, RemovalReason] = {
    "Empty": "Empty",
    "Underutilized": "Underutilized",
    "Drifted": "Drifted",
    "Unhealthy": "Repaired",
}
FORCED_REASONS: dict[str, RemovalReason] = {"Expired": "Expired", "Interrupted": "Interrupted", "Repaired": "Repaired"}

# Events about a node trail its deletion by up to this long, and their times are cut to the second.
_TRAILING_SECONDS = 120
# Two records of one moment can differ by this many seconds.
SAME_MOMENT = 2


@dataclass(eq=False, slots=True)
class NodeLife:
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
        """Without the creation itself, the nearest sign of it."""
        return self.created_at or self.replaces_since or self.launched_at or self.registered_at

    @property
    def leaving_at(self) -> float | None:
        """The first sign that it is going."""
        signs = (self.disrupted_at, self.forced_at, self.draining_at, self.drained_at, self.removed_at)
        return min(filter(None, signs), default=None)

    def absorb(self, other: "NodeLife") -> None:
        """Take from another account of the same node whatever this one lacks."""
        for each in fields(self):
            if not getattr(self, each.name):
                setattr(self, each.name, getattr(other, each.name))


class Lives:
    """Finds a life by its NodeClaim, or by its Node and a time: on AWS a Node's name is its address, and is reused."""

    def __init__(self) -> None:
        self.by_claim: dict[str, NodeLife] = {}
        self.by_node: defaultdict[str, list[NodeLife]] = defaultdict(list)

    def all(self) -> list[NodeLife]:
        unclaimed = (life for lives in self.by_node.values() for life in lives if not life.claim)
        return [*self.by_claim.values(), *unclaimed]

    def of_claim(self, claim: str, node: str = "") -> NodeLife:
        life = self.by_claim.get(claim)
        if life is None:
            life = self.by_claim[claim] = NodeLife(claim)
        if node and not life.node:
            life.node = node
            self.by_node[node].append(life)
        return life

    def of_node(self, node: str, at: float) -> NodeLife:
        life = self.find(node, at)
        if life is None:
            life = NodeLife(node=node)
            self.by_node[node].append(life)
        return life

    def find(self, node: str, at: float) -> NodeLife | None:
        """Return the node that had this name at that time."""
        alive = [
            life
            for life in self.by_node.get(node, ())
            if (life.born_at or -inf) - SAME_MOMENT <= at <= (life.removed_at or inf) + _TRAILING_SECONDS
        ]
        return max(alive, key=lambda life: (life.born_at or -inf, -(life.removed_at or inf)), default=None)

    def join(self, claim: NodeLife, node: NodeLife) -> None:
        """Make one life of a NodeClaim's and a Node's."""
        claim.absorb(node)
        namesakes = self.by_node[node.node]
        namesakes[namesakes.index(node)] = claim
