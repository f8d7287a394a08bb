"""The pods that a change needs beside those that run, and whether ResourceQuotas have room for them."""

from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.workloads import Workload
from kubectl_consolidate.edits.base import Edit
from kubectl_consolidate.edits.reconcile.rollouts import fenceposts
from kubectl_consolidate.edits.reconcile.templates import pod_from, template_changed
from kubectl_consolidate.scheduling.quotas import QuotaLedger, QuotaRefusal
from kubectl_consolidate.value import Value


class ExtraPods(Value):
    noun: str  # such as "surge pod"
    refusals: tuple[QuotaRefusal, ...]


def extra_pods_of(edit: Edit, snapshot: Snapshot) -> ExtraPods | None:
    """Return the pods without which the edit comes to nothing, if a quota could stand in their way."""
    old = snapshot.workloads.get(edit.target)
    if old is None or not (old.ref.namespace in snapshot.quotas or "ResourceQuota" in snapshot.unreadable):
        return None
    new = edit.apply(snapshot).workloads.get(old.ref, old)
    if (added := (new.replicas or 0) - (old.replicas or 0)) > 0:
        return ExtraPods("new replica", refusals_of(old, new, added, snapshot))
    if template_changed(old, new) and needs_a_surge(new):
        return ExtraPods("surge pod", refusals_of(old, new, 1, snapshot))
    return None


def needs_a_surge(workload: Workload) -> bool:
    """Return whether its rollout may stop no pod until a new one runs."""
    strategy = workload.strategy
    if workload.ref.kind != "Deployment" or strategy.type == "Recreate" or strategy.paused:
        return False
    return fenceposts(strategy, workload.replicas or 0)[1] == 0


def refusals_of(old: Workload, new: Workload, count: int, snapshot: Snapshot) -> tuple[QuotaRefusal, ...]:
    """Return the quotas that have no room for that many more pods of the new template."""
    if old.ref.namespace not in snapshot.quotas:
        return ()
    pod = pod_from(old, new, next(iter(snapshot.running_pods(old.ref)), None), snapshot.now)
    return tuple(QuotaLedger(snapshot).refusals(pod, count))
