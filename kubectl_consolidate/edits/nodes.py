"""Edits of Nodes and NodeClaims."""

from kubectl_consolidate.cluster.labels import DO_NOT_DISRUPT, NODE_POOL
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.edits.base import Edit, Reach, Stake
from kubectl_consolidate.edits.commands import DELETION, Description, annotating, command_on
from kubectl_consolidate.edits.controller import with_sync_unknown
from kubectl_consolidate.text.phrases import named
from kubectl_consolidate.text.units import plural
from kubectl_consolidate.value import replace


class RemoveNodeDoNotDisrupt(Edit):
    """An edit that lets Karpenter disrupt a node again."""

    kind = "node-annotation"
    stakes = "protection"
    unblocks = True

    node: Ref

    def apply(self, snapshot: Snapshot) -> Snapshot:
        return _annotated(snapshot, self.node.name, do_not_disrupt=False)

    def describe(self, snapshot: Snapshot) -> Description:
        summary = f"remove annotation {DO_NOT_DISRUPT} from {named(self.node)}"
        brief = f"{named(self.node)}: drop do-not-disrupt"
        return annotating(self.node, self.targets, None, summary, "Whoever set it may still need the node.", brief)

    def reach(self, snapshot: Snapshot) -> Reach:
        return Reach(nodes=(self.node.name,))


class ExcludeNode(Edit):
    """An edit that takes a node which spoils a merge out of Karpenter's list of candidates."""

    kind = "node-exclude"

    node: Ref

    def apply(self, snapshot: Snapshot) -> Snapshot:
        return _annotated(snapshot, self.node.name, do_not_disrupt=True)

    def describe(self, snapshot: Snapshot) -> Description:
        summary = f"take {named(self.node)} out of the multi-node search with {DO_NOT_DISRUPT}"
        caution = "It also holds back drift: remove it once the others have merged."
        brief = f"{named(self.node)}: add do-not-disrupt for now"
        return annotating(self.node, self.targets, "true", summary, caution, brief)

    def reach(self, snapshot: Snapshot) -> Reach:
        # The nodes that then merge are most likely its NodePool's.
        pools = (node.labels.get(NODE_POOL, "") for node in snapshot.nodes if node.name == self.node.name)
        return Reach(pools=tuple(pools))


def _annotated(snapshot: Snapshot, name: str, *, do_not_disrupt: bool) -> Snapshot:
    nodes = (replace(node, do_not_disrupt=do_not_disrupt) if node.name == name else node for node in snapshot.nodes)
    return replace(snapshot, nodes=tuple(nodes))


class DeleteNodeClaim(Edit):
    """The deletion of a NodeClaim that is stuck, or whose node is dead."""

    kind = "claim-delete"
    unblocks = True

    claim: str
    pods: int = 0  # that would lose their node
    is_dead: bool = False

    @property
    def target(self) -> Ref:
        return Ref("NodeClaim", "", self.claim)

    def apply(self, snapshot: Snapshot) -> Snapshot:
        # A NodeClaim that was launched stays while its node drains. Any other goes at once.
        claims = []
        for claim in snapshot.claims:
            if claim.name != self.claim:
                claims.append(claim)
            elif claim.provider_id:
                claims.append(replace(claim, deleted_at=snapshot.now))
        edited = replace(snapshot, claims=tuple(claims))
        return with_sync_unknown(edited) if len(claims) < len(snapshot.claims) else edited

    def describe(self, snapshot: Snapshot) -> Description:
        caution = "If the cause remains, the next NodeClaim sticks the same way."
        if self.is_dead:
            caution = "Its instance is terminated, with its local disks and logs."
        elif self.pods:
            caution = f"Its node is drained under {plural(self.pods, 'pod')}, with no replacement ready. {caution}"
        return Description(f"delete {named(self.target)}", "", caution, command_on(self.target, "delete"), DELETION)

    def stake(self, snapshot: Snapshot) -> Stake:
        # Nothing shows that the pods of an uninitialized node can run on another, or what a dead node's disks hold.
        return "unchecked" if self.pods or self.is_dead else ""

    def reach(self, snapshot: Snapshot) -> Reach:
        provider_ids = {claim.provider_id for claim in snapshot.claims if claim.name == self.claim} - {""}
        return Reach(nodes=tuple(node.name for node in snapshot.nodes if node.provider_id in provider_ids))
