"""The status that controllers write after a change: Drifted and Consolidatable on NodeClaims, and a PDB's counts."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from kubectl_consolidate.catalog.provider import Drift
from kubectl_consolidate.catalog.providers import provider_of
from kubectl_consolidate.cluster.labels import NODE_POOL
from kubectl_consolidate.cluster.meta import Condition, Ref, is_true
from kubectl_consolidate.cluster.nodes import (
    NodeClaim,
    NodePool,
    changed_template_fields,
    recompute_consolidatable,
    unmet_requirements,
)
from kubectl_consolidate.cluster.owners import workload_of
from kubectl_consolidate.cluster.pods import Pod
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.workloads import Pdb
from kubectl_consolidate.disruption.protections import must_stay, uncounted_pods
from kubectl_consolidate.scheduling.pod_sets import SelectorIndex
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


def pdbs_after(before: Snapshot, after: Snapshot, changed_pods: Sequence[Pod]) -> tuple[Pdb, ...]:
    """Recount the PDBs that changed or whose pods did. The others keep the status that was read."""
    if after.pdbs is before.pdbs and not changed_pods:
        return after.pdbs
    known = {pdb.ref: pdb for pdb in before.pdbs}
    stale = {pdb.ref for pdb in after.pdbs if known.get(pdb.ref) is not pdb}
    if changed_pods:
        stale.update(_pods_by_pdb(after.pdbs, changed_pods))
    pods = _pods_by_pdb([pdb for pdb in after.pdbs if pdb.ref in stale], after.pods)
    return tuple(_recounted(pdb, pods[pdb.ref], after) if pdb.ref in stale else pdb for pdb in after.pdbs)


def _pods_by_pdb(pdbs: Sequence[Pdb], pods: Iterable[Pod]) -> defaultdict[Ref, list[Pod]]:
    index: SelectorIndex[Ref] = SelectorIndex()
    for pdb in pdbs:
        index.add(frozenset((pdb.ref.namespace,)), pdb.selector, pdb.ref)
    namespaces = {pdb.ref.namespace for pdb in pdbs}
    selected = defaultdict(list)
    for pod in pods:
        if pod.namespace in namespaces:
            for ref in index.selecting(pod.namespace, pod.labels):
                selected[ref].append(pod)
    return selected


def _recounted(pdb: Pdb, pods: Sequence[Pod], snapshot: Snapshot) -> Pdb:
    expected = _expected(pdb, pods, snapshot)
    if expected is None:
        # The controller fails, and then only closes the PDB.
        return replace(pdb, allowed=0, sync_failed=True)
    healthy = sum(pod.active and pod.ready == "True" for pod in pods)
    desired = must_stay(pdb, expected)
    allowed = max(healthy - desired, 0) if expected else 0
    return replace(pdb, expected=expected, healthy=healthy, desired_healthy=desired, allowed=allowed, sync_failed=False)


def _expected(pdb: Pdb, pods: Sequence[Pod], snapshot: Snapshot) -> int | None:
    if pdb.max_unavailable is None and pdb.min_available is None:
        return 0
    if not pdb.counts_replicas:
        return len(pods)
    if uncounted_pods(pdb, pods):
        return None
    running: defaultdict[Ref, int] = defaultdict(int)
    for pod in pods:
        if pod.owners:
            running[workload_of(pod, snapshot.workloads)] += pod.active
    expected = 0
    for ref, count in running.items():
        workload = snapshot.workloads.get(ref)
        expected += count if workload is None or workload.replicas is None else workload.replicas
    return expected
