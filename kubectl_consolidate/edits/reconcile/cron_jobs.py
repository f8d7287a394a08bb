"""Where the runs of a new or changed CronJob will land, so that the churn forecast can count its schedule."""

from random import Random

from kubectl_consolidate.catalog.pricing_data import PricingData
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.workloads import Workload
from kubectl_consolidate.disruption.cluster_view import ClusterView
from kubectl_consolidate.edits.reconcile.templates import pod_from
from kubectl_consolidate.scheduling.kube_scheduler.scheduler import KubeScheduler
from kubectl_consolidate.value import replace


def with_runs_expected(before: Snapshot, after: Snapshot, pricing: PricingData, random: Random) -> Snapshot:
    """Note where the next run lands, if past runs do not tell. Later ones find the same cluster, and so that node."""
    if after.workloads is before.workloads:
        return after
    cron_jobs = (each for each in after.workloads.values() if each.ref.kind == "CronJob" and not each.suspended)
    changed = [each for each in cron_jobs if each is not before.workloads.get(each.ref)]
    if not changed:
        return after
    scheduler = KubeScheduler(ClusterView(after, pricing).index, after, random)
    runs = {
        each.ref: replace(pod_from(each, each, None, after.now), name=f"{each.ref.name}-next")
        for each in changed
        if not _past_runs_tell(each, before, scheduler)
    }
    nodes = {pod.key: node.state.name for pod, node in scheduler.schedule(runs.values()) if node}
    expected = {ref: replace(after.workloads[ref], expected_on=nodes.get(pod.key, "")) for ref, pod in runs.items()}
    return replace(after, workloads={**after.workloads, **expected})


def _past_runs_tell(new: Workload, before: Snapshot, scheduler: KubeScheduler) -> bool:
    old = before.workloads.get(new.ref)
    if old is None or old.template is None or new.template is None:
        return False
    if scheduler.nodes_selected_by(old.template) != scheduler.nodes_selected_by(new.template):
        return False
    # One that ran rarely, or not at all, may have left no trace.
    return (old.schedule, old.suspended) == (new.schedule, False) or bool(before.pods_by_workload.get(new.ref))
