"""Edits of Nodes and NodeClaims."""

from typing import Self

from kubectl_consolidate.cluster.labels import DO_NOT_DISRUPT, NODE_POOL
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.state import NodeState
from kubectl_consolidate.edits.base import BlockedNode, Description, Edit, Reach, Stake
from kubectl_consolidate.edits.commands import DELETION, command_on, field_patch
from kubectl_consolidate.edits.controller import with_sync_unknown
from kubectl_consolidate.findings.health import NodeUnhealthy
from kubectl_consolidate.findings.lifecycle import NoNode, NotInitialized
from kubectl_consolidate.findings.node_blockers import NodeDoNotDisrupt
from kubectl_consolidate.findings.pool_blockers import BudgetExhausted
from kubectl_consolidate.findings.stalls import ClusterNotSynced, UnlaunchedClaim
from kubectl_consolidate.text.phrases import named
from kubectl_consolidate.text.units import plural
from kubectl_consolidate.value import replace


class NodeEdit(Edit):
    """The base of edits of one Node."""

    node: Ref

    @property
    def target(self) -> Ref:
        return self.node

    def _annotated(self, snapshot: Snapshot, *, do_not_disrupt: bool) -> Snapshot:
        nodes = (
            replace(node, do_not_disrupt=do_not_disrupt) if node.name == self.node.name else node
            for node in snapshot.nodes
        )
        return replace(snapshot, nodes=tuple(nodes))


class RemoveNodeDoNotDisrupt(NodeEdit):
    kind = "node-annotation"
    lifts = (NodeDoNotDisrupt,)

    @classmethod
    def for_blocker(cls, blocked: BlockedNode) -> Self:
        return cls(blocked.state.ref)

    def apply(self, snapshot: Snapshot) -> Snapshot:
        return self._annotated(snapshot, do_not_disrupt=False)

    def describe(self, snapshot: Snapshot) -> Description:
        return Description(
            summary=f"remove annotation {DO_NOT_DISRUPT} from {named(self.node)}",
            field="metadata.annotations",
            caution="Whoever set it may still need the node.",
            arguments=command_on(self.node, "annotate", f"{DO_NOT_DISRUPT}-"),
            patch=field_patch("metadata.annotations", {DO_NOT_DISRUPT: None}),
            brief=f"{named(self.node)}: drop do-not-disrupt",
        )

    def stake(self, snapshot: Snapshot) -> Stake:
        return "protection"

    def reach(self, snapshot: Snapshot) -> Reach:
        return Reach(nodes=(self.node.name,))


class ExcludeNode(NodeEdit):
    """Takes a node that spoils a merge out of Karpenter's list of candidates."""

    kind = "node-exclude"

    def apply(self, snapshot: Snapshot) -> Snapshot:
        return self._annotated(snapshot, do_not_disrupt=True)

    def describe(self, snapshot: Snapshot) -> Description:
        return Description(
            summary=f"take {named(self.node)} out of the multi-node search with {DO_NOT_DISRUPT}",
            field="metadata.annotations",
            caution="It also holds back drift: remove it once the others have merged.",
            arguments=command_on(self.node, "annotate", f"{DO_NOT_DISRUPT}=true"),
            patch=field_patch("metadata.annotations", {DO_NOT_DISRUPT: "true"}),
            brief=f"{named(self.node)}: add do-not-disrupt for now",
        )

    def reach(self, snapshot: Snapshot) -> Reach:
        """The nodes that then merge are most likely its NodePool's."""
        pools = (node.labels.get(NODE_POOL, "") for node in snapshot.nodes if node.name == self.node.name)
        return Reach(pools=tuple(pools))


class DeleteNodeClaim(Edit):
    kind = "claim-delete"
    lifts = (NoNode, NotInitialized, ClusterNotSynced, NodeUnhealthy, BudgetExhausted)

    claim: str
    pods: int = 0  # that would lose their node
    is_dead: bool = False

    @classmethod
    def for_blocker(cls, blocked: BlockedNode) -> Self | None:
        finding, state = blocked.finding, blocked.state
        if isinstance(finding, BudgetExhausted):
            # Several dead nodes may have a common cause, which deleting one does not mend.
            dead = finding.dead_nodes
            return cls._of_dead_node(blocked.engine.states[dead[0].name]) if len(dead) == 1 else None
        if isinstance(finding, NodeUnhealthy):
            return cls._of_dead_node(state) if finding.is_best_deleted else None
        if finding.clears != "never":
            return None
        if isinstance(finding, ClusterNotSynced):
            cause = finding.cause
            return cls(cause.claim.name) if isinstance(cause, UnlaunchedClaim) and not cause.deleting else None
        if state.claim is None or state.deleting:
            return None
        return cls(state.claim.name, sum(pod.reschedulable for pod in state.pods))

    @classmethod
    def _of_dead_node(cls, state: NodeState) -> Self | None:
        return cls(state.claim.name, is_dead=True) if state.claim else None

    @property
    def target(self) -> Ref:
        return Ref("NodeClaim", "", self.claim)

    def apply(self, snapshot: Snapshot) -> Snapshot:
        """A NodeClaim that was launched stays while its node drains. Any other goes at once."""
        claims = []
        for claim in snapshot.claims:
            if claim.name != self.claim:
                claims.append(claim)
            elif claim.provider_id:
                claims.append(replace(claim, deleted_at=snapshot.now))
        edited = replace(snapshot, claims=tuple(claims))
        return with_sync_unknown(edited) if len(claims) < len(snapshot.claims) else edited

    def describe(self, snapshot: Snapshot) -> Description:
        return Description(
            summary=f"delete {named(self.target)}",
            field="",
            caution=self._caution(),
            arguments=command_on(self.target, "delete"),
            patch=DELETION,
        )

    def _caution(self) -> str:
        if self.is_dead:
            return "Its instance is terminated, with its local disks and logs."
        again = "If the cause remains, the next NodeClaim sticks the same way."
        if not self.pods:
            return again
        return f"Its node is drained under {plural(self.pods, 'pod')}, with no replacement ready. {again}"

    def stake(self, snapshot: Snapshot) -> Stake:
        """Nothing shows that the pods of an uninitialized node can run on another, or what a dead node's disks hold."""
        return "unchecked" if self.pods or self.is_dead else ""

    def reach(self, snapshot: Snapshot) -> Reach:
        provider_ids = {claim.provider_id for claim in snapshot.claims if claim.name == self.claim} - {""}
        return Reach(nodes=tuple(node.name for node in snapshot.nodes if node.provider_id in provider_ids))
