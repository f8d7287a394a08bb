"""A NodeClaim without an instance pauses every method in every pool of its own controller."""

from kubectl_consolidate.cluster.rules import Rules
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.state import NodeState
from kubectl_consolidate.disruption.lifecycle import not_synced
from kubectl_consolidate.findings.outranking import ClusterNotSynced


class Sync:
    def __init__(self, snapshot: Snapshot, rules: Rules) -> None:
        claims = snapshot.claims
        self._apart = rules.serves_only_own_node_classes and len({each.node_class.provider for each in claims}) > 1
        self._unlaunched = [
            (claim.node_class.provider, not_synced(claim, snapshot.now, names_provider=self._apart))
            for claim in claims
            if not claim.provider_id
        ]
        self.stalls = [finding for _, finding in self._unlaunched if finding.clears == "never"]

    def awaited_by(self, state: NodeState) -> list[ClusterNotSynced]:
        """The NodeClaims that this node's controller waits for."""
        own = state.claim.node_class.provider if state.claim else None
        return [finding for provider, finding in self._unlaunched if not self._apart or provider == own]

    def is_stalled(self, state: NodeState) -> bool:
        return any(finding.clears == "never" for finding in self.awaited_by(state))
