"""Workloads that the input leaves out."""

from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.workloads import DEPLOYMENT_STRATEGY, UpdateStrategy, Workload


def workload_in(snapshot: Snapshot, ref: Ref) -> Workload | None:
    """Returns the workload. One that was not read is taken to be what its newest pod suggests."""
    if ref in snapshot.workloads:
        return snapshot.workloads[ref]
    pods = [pod for pod in snapshot.pods_by_workload.get(ref, ()) if pod.active]
    if not pods:
        return None
    newest = max(pods, key=lambda pod: pod.created_at)
    return Workload(
        ref,
        newest.labels,
        newest.shape,
        replicas=len(pods),
        template_do_not_disrupt=newest.do_not_disrupt is not None,
        strategy=DEPLOYMENT_STRATEGY if ref.kind == "Deployment" else UpdateStrategy(),
    )
