"""Changes that only a what-if makes. No fix proposes them, so they have no wording or command."""

from collections.abc import Iterable
from dataclasses import replace

from kubectl_consolidate.catalog.providers import provider_of
from kubectl_consolidate.cluster.caveats import Caveat
from kubectl_consolidate.cluster.meta import Condition
from kubectl_consolidate.cluster.snapshot import Snapshot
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
    """With the manifest's NodePools, node classes and PDBs applied. A manifest has no status, so each keeps its own."""
    for pool in manifest.pools.values():
        before = snapshot.pools.get(pool.name)
        conditions = before.conditions if before else {"Ready": Condition("True")}
        snapshot = with_pool(snapshot, replace(pool, conditions=conditions))
    node_classes = dict(snapshot.node_classes)
    for ref, node_class in manifest.node_classes.items():
        # A new class is taken to find the same subnets and images as its siblings.
        siblings = (each for each in snapshot.node_classes.values() if each.ref.provider == ref.provider)
        resolved = snapshot.node_classes.get(ref) or next(siblings, node_class)
        node_classes[ref] = replace(node_class, status=node_class.status or resolved.status)
    pdbs = {pdb.ref: pdb for pdb in (*snapshot.pdbs, *manifest.pdbs)}
    return replace(snapshot, node_classes=node_classes, pdbs=tuple(pdb for _, pdb in sorted(pdbs.items())))


def may_drift(snapshot: Snapshot, manifest: Snapshot) -> list[str]:
    """Names the manifest's node classes of which only the cloud can tell whether they drift their nodes."""
    return [
        ref.name
        for ref, node_class in manifest.node_classes.items()
        if ref in snapshot.node_classes and provider_of(ref).drift(snapshot.node_classes[ref], node_class) == "possible"
    ]
