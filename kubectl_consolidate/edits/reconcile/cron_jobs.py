"""Where the runs of a new CronJob will land, so that the churn forecast can count its schedule."""

from dataclasses import replace
from random import Random

from kubectl_consolidate.catalog.pricing_data import PricingData
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.disruption.cluster_view import ClusterView
from kubectl_consolidate.edits.reconcile.templates import pod_from
from kubectl_consolidate.scheduling.kube_scheduler.scheduler import KubeScheduler


def with_runs_expected(before: Snapshot, after: Snapshot, pricing: PricingData, random: Random) -> Snapshot:
    """Note the node of each new CronJob's first run. The later ones find the same cluster, and so the same node."""
    if after.workloads is before.workloads:
        return after
    added = [each for ref, each in after.workloads.items() if ref.kind == "CronJob" and ref not in before.workloads]
    runs = {
        each.ref: pod_from(each, each, None, after.now)._replace(name=f"{each.ref.name}-next")
        for each in added
        if not each.suspended
    }
    if not runs:
        return after
    scheduler = KubeScheduler(ClusterView(after, pricing).index, after, random)
    nodes = {pod.key: node.state.name for pod, node in scheduler.schedule(runs.values()) if node}
    expected = {ref: replace(after.workloads[ref], expected_on=nodes.get(pod.key, "")) for ref, pod in runs.items()}
    return replace(after, workloads={**after.workloads, **expected})
