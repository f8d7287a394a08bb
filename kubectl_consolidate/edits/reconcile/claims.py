"""What Karpenter writes on NodeClaims when their NodePool or node class changes: Drifted and Consolidatable."""

from collections.abc import Sequence

from kubectl_consolidate.catalog.provider import Drift
from kubectl_consolidate.catalog.providers import provider_of
from kubectl_consolidate.cluster.labels import NODE_POOL
from kubectl_consolidate.cluster.meta import Condition, is_true
from kubectl_consolidate.cluster.nodes import (
    NodeClaim,
    NodePool,
    changed_template_fields,
    recompute_consolidatable,
    unmet_requirements,
)
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.value import replace


def claims_after(before: Snapshot, edited: Snapshot) -> tuple[NodeClaim, ...]:
    pools = {name: pool for name, pool in before.pools.items() if edited.pools.get(name) != pool}
    drifts = class_drifts(before, edited)
    if not (pools or drifts):
        return edited.claims
    claims = []
    for claim in edited.claims:
        if old := pools.get(claim.labels.get(NODE_POOL, "")):
            claim = _after_pool_change(claim, old, edited.pools.get(old.name), edited.now)
        if claim.name in drifts and drifts[claim.name].reason:
            claim = _drifted(claim, drifts[claim.name].reason, edited.now)
        claims.append(claim)
    return tuple(claims)


def class_drifts(before: Snapshot, edited: Snapshot) -> dict[str, Drift]:
    """Return what becomes of each NodeClaim whose node class is changed, by its name."""
    old, new = before.node_classes, edited.node_classes
    changed = {ref for ref in old.keys() & new.keys() if old[ref] != new[ref]}
    return {
        claim.name: provider_of(ref).drift(old[ref], new[ref], claim)
        for claim in (edited.claims if changed else ())
        if (ref := claim.node_class) in changed
    }


def newly_drifted(before: Sequence[NodeClaim], after: Sequence[NodeClaim]) -> list[str]:
    if before is after:
        return []
    pairs = zip(before, after, strict=True)
    return [new.name for old, new in pairs if is_true(new.conditions, "Drifted") > is_true(old.conditions, "Drifted")]


def _after_pool_change(claim: NodeClaim, old: NodePool, new: NodePool | None, now: float) -> NodeClaim:
    if new is None:
        # A NodePool owns its NodeClaims, so they are deleted with it.
        return replace(claim, deleted_at=claim.deleted_at or now)
    if (old.consolidate_after, old.replicas) != (new.consolidate_after, new.replicas):
        claim = recompute_consolidatable(claim, new, now)
    if changed_template_fields(claim, old, new):
        return _drifted(claim, "NodePoolDrifted", now)
    if old.requirements == new.requirements:
        return claim
    if unmet_requirements(claim, new):
        return _drifted(claim, "RequirementsDrifted", now)
    drift = claim.conditions.get("Drifted")
    if drift and drift.reason == "RequirementsDrifted":
        return replace(claim, conditions={name: each for name, each in claim.conditions.items() if name != "Drifted"})
    return claim


def _drifted(claim: NodeClaim, reason: str, now: float) -> NodeClaim:
    if not claim.provider_id or claim.deleted_at is not None or is_true(claim.conditions, "Drifted"):
        return claim
    return replace(claim, conditions={**claim.conditions, "Drifted": Condition("True", reason, since=now)})
