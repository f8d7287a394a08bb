"""Changes that only a what-if makes. No fix proposes them, so they have no wording or command."""

from collections.abc import Iterable
from dataclasses import replace

from kubectl_consolidate.cluster.caveats import Caveat
from kubectl_consolidate.cluster.labels import NODE_POOL
from kubectl_consolidate.cluster.meta import Condition
from kubectl_consolidate.cluster.nodes import NodeClaim, NodePool
from kubectl_consolidate.cluster.requirements import conflict, from_expressions, from_labels
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.workloads import Pdb
from kubectl_consolidate.disruption.pdbs import must_stay
from kubectl_consolidate.edits.pools import with_pool
from kubectl_consolidate.scheduling.preferences import without_preferences


def with_warning(snapshot: Snapshot, warning: Caveat) -> Snapshot:
    return snapshot if warning in snapshot.warnings else replace(snapshot, warnings=(*snapshot.warnings, warning))


def with_min_price_improvement(snapshot: Snapshot, pools: Iterable[str], percent: float | None) -> Snapshot:
    for name in pools:
        snapshot = with_pool(snapshot, replace(snapshot.pools[name], min_price_improvement=percent))
    return snapshot


def without_budgets(snapshot: Snapshot) -> Snapshot:
    return replace(snapshot, pools={name: replace(pool, budgets=()) for name, pool in snapshot.pools.items()})


def without_pdbs(snapshot: Snapshot) -> Snapshot:
    unreadable = {kind: how for kind, how in snapshot.unreadable.items() if kind != "PodDisruptionBudget"}
    return replace(snapshot, pdbs=(), unreadable=unreadable)


def without_pod_preferences(snapshot: Snapshot) -> Snapshot:
    """Edits the pods, not PREFERENCE_POLICY, which older releases lack."""
    pods = (pod if pod.daemon else pod._replace(shape=without_preferences(pod.shape)) for pod in snapshot.pods)
    return replace(snapshot, pods=tuple(pods))


def with_manifest(snapshot: Snapshot, manifest: Snapshot) -> Snapshot:
    """With the manifest's NodePools, node classes and PDBs applied, and their status as controllers would write it."""
    for pool in manifest.pools.values():
        before = snapshot.pools.get(pool.name)
        conditions = before.conditions if before else {"Ready": Condition("True")}
        snapshot = with_pool(snapshot, replace(pool, conditions=conditions))
        if before:
            snapshot = replace(
                snapshot, claims=tuple(_drifted(each, before, pool, snapshot.now) for each in snapshot.claims)
            )
    node_classes = dict(snapshot.node_classes)
    for ref, node_class in manifest.node_classes.items():
        # A new class is taken to find the same subnets and images as its siblings.
        siblings = (each for each in snapshot.node_classes.values() if each.ref.provider == ref.provider)
        resolved = snapshot.node_classes.get(ref) or next(siblings, node_class)
        node_classes[ref] = replace(node_class, status=node_class.status or resolved.status)
    pdbs = {pdb.ref: pdb for pdb in snapshot.pdbs} | {pdb.ref: _with_status(pdb, snapshot) for pdb in manifest.pdbs}
    return replace(snapshot, node_classes=node_classes, pdbs=tuple(pdb for _, pdb in sorted(pdbs.items())))


def _drifted(claim: NodeClaim, before: NodePool, after: NodePool, now: float) -> NodeClaim:
    if claim.labels.get(NODE_POOL) != after.name:
        return claim
    if (before.labels, before.taints, before.node_class) != (after.labels, after.taints, after.node_class):
        reason = "NodePoolDrifted"
    elif before.requirements != after.requirements and conflict(
        from_labels(claim.labels), from_expressions(after.requirements)
    ):
        reason = "RequirementsDrifted"
    else:
        return claim
    return replace(claim, conditions={**claim.conditions, "Drifted": Condition("True", reason, since=now)})


def _with_status(pdb: Pdb, snapshot: Snapshot) -> Pdb:
    pods = [
        pod
        for pod in snapshot.pods
        if pod.namespace == pdb.ref.namespace
        and pod.active
        and pdb.selector is not None
        and pdb.selector.matches(pod.labels)
    ]
    healthy, required = sum(pod.ready == "True" for pod in pods), must_stay(pdb, len(pods))
    return replace(
        pdb, expected=len(pods), healthy=healthy, desired_healthy=required, allowed=max(healthy - required, 0)
    )
