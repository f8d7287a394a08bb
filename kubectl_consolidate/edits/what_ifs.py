"""Changes that only a what-if makes. No fix proposes them, so they have no wording or command."""

from collections.abc import Container, Iterable

from kubectl_consolidate.cluster.caveats import Caveat, Notice
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.edits.pools import with_pool
from kubectl_consolidate.edits.workloads import RunElsewhere
from kubectl_consolidate.scheduling.preferences import without_preferences
from kubectl_consolidate.value import replace


def with_warning(snapshot: Snapshot, warning: Caveat) -> Snapshot:
    return snapshot if warning in snapshot.warnings else replace(snapshot, warnings=(*snapshot.warnings, warning))


def with_min_price_improvement(snapshot: Snapshot, pools: Iterable[str], percent: float | None) -> Snapshot:
    for name in pools:
        snapshot = with_pool(snapshot, replace(snapshot.pools[name], min_price_improvement=percent))
    return snapshot


def with_churn_ignored(snapshot: Snapshot, workloads: Ref) -> Snapshot:
    """Return the cluster without the timer resets of one workload, or of a whole kind."""
    note = "Karpenter has no setting to ignore a workload's churn: this shows what running it elsewhere would do."
    return with_warning(RunElsewhere(workloads).apply(snapshot), Notice(note))


def with_ignored(snapshot: Snapshot, ignored: Container[str]) -> Snapshot:
    """Return the cluster without its budgets, its PDBs or its pods' preferences."""
    if "budgets" in ignored:
        snapshot = replace(snapshot, pools={name: replace(pool, budgets=()) for name, pool in snapshot.pools.items()})
    if "pdbs" in ignored:
        unreadable = {kind: how for kind, how in snapshot.unreadable.items() if kind != "PodDisruptionBudget"}
        snapshot = replace(snapshot, pdbs=(), unreadable=unreadable)
    if "preferences" in ignored:
        # The pods are edited, since older releases have no PREFERENCE_POLICY.
        pods = (pod if pod.daemon else replace(pod, shape=without_preferences(pod.shape)) for pod in snapshot.pods)
        snapshot = replace(snapshot, pods=tuple(pods))
    return snapshot
