"""What drifted on a node, and whether its replacement will drift too."""

from kubectl_consolidate.catalog.providers import provider_of
from kubectl_consolidate.cluster.labels import NODE_POOL
from kubectl_consolidate.cluster.meta import true_since
from kubectl_consolidate.cluster.nodes import DriftCause, NodeClaim, drift_causes
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.disruption.engine import Engine
from kubectl_consolidate.disruption.lifecycle import BOOT_SECONDS
from kubectl_consolidate.history.record import KarpenterRecord

# Karpenter checks a new node for drift within this long of its initialization.
_FIRST_CHECK_SECONDS = 60


def what_drifted(claim: NodeClaim, snapshot: Snapshot) -> list[DriftCause]:
    """Return the differences behind Karpenter's reason, where the objects show them."""
    reason, node_class = claim.conditions["Drifted"].reason, snapshot.node_classes.get(claim.node_class)
    if reason in ("NodePoolDrifted", "RequirementsDrifted"):
        return drift_causes(claim, snapshot.pools[claim.labels[NODE_POOL]])
    if reason == "AMIDrift" and claim.image_id:
        wanted = provider_of(claim.node_class).image_for(node_class, claim) if node_class else None
        return [DriftCause("image", has=claim.image_id, wants=wanted if wanted != claim.image_id else None)]
    return []


def is_drifted_from_birth(claim: NodeClaim) -> bool:
    drifted_at = true_since(claim.conditions, "Drifted")
    return drifted_at is not None and drifted_at <= min(_first_checked_at(claim), claim.created_at + BOOT_SECONDS)


def _first_checked_at(claim: NodeClaim) -> float:
    return (true_since(claim.conditions, "Initialized") or claim.created_at + BOOT_SECONDS) + _FIRST_CHECK_SECONDS


def looping_pools(engine: Engine, record: KarpenterRecord) -> list[str]:
    return [pool for pool in engine.snapshot.pools if _loops(engine, record, pool)]


def _loops(engine: Engine, record: KarpenterRecord, pool: str) -> bool:
    """Return whether the pool's newest node was drifted from birth, and not by a change that came while it started."""
    claims = (state.claim for state in engine.nodes_of(pool) if state.claim and not state.planned)
    judged = (each for each in claims if is_drifted_from_birth(each) or _first_checked_at(each) < engine.observed.now)
    newest_first = sorted(judged, key=lambda claim: -claim.created_at)
    if not newest_first or not is_drifted_from_birth(newest_first[0]):
        return False
    launched_at = newest_first[0].created_at
    for claim in newest_first[1:]:
        if (true_since(claim.conditions, "Drifted") or launched_at) < launched_at:
            return True
        if not is_drifted_from_birth(claim):
            break
    # The node that it replaced may be gone, after a life as short.
    return any(
        life.born_at and life.leaving_at and launched_at - BOOT_SECONDS < life.leaving_at < life.born_at + BOOT_SECONDS
        for life in (removal.life for removal in record.removals if removal.reason == "Drifted")
        if life.pool == pool and life.state is None
    )
