"""Changes that only a what-if makes. No fix proposes them, so they have no wording or command."""

from collections.abc import Iterable
from dataclasses import replace

from kubectl_consolidate.cluster.caveats import Caveat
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
