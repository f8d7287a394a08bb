"""Workloads that the input leaves out."""

from kubectl_consolidate.cluster.meta import Labels, Ref
from kubectl_consolidate.cluster.owners import ROLLOUT, ROLLOUT_HASH, controller_of
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.workloads import DEPLOYMENT_STRATEGY, UpdateStrategy, Workload
from kubectl_consolidate.value import replace


def workload_in(snapshot: Snapshot, ref: Ref) -> Workload | None:
    """Return the workload. One that was not read is taken to be what its newest pod suggests."""
    if ref in snapshot.workloads:
        return snapshot.workloads[ref]
    pods = [pod for pod in snapshot.pods_by_workload.get(ref, ()) if pod.active]
    if not pods:
        return None
    newest = max(pods, key=lambda pod: pod.created_at)
    owner = controller_of(newest.owners) if ref.kind == ROLLOUT else None
    # Argo's Rollouts are not listed, but their ReplicaSets have the template.
    if owner and (replica_set := snapshot.workloads.get(Ref(owner.kind, ref.namespace, owner.name))):
        labels = _unhashed(replica_set.template_labels)
        return replace(
            replica_set, ref=ref, template_labels=labels, owners=(), replicas=len(pods), strategy=DEPLOYMENT_STRATEGY
        )
    return Workload(
        ref,
        _unhashed(newest.labels),
        newest.shape,
        replicas=len(pods),
        template_do_not_disrupt=newest.do_not_disrupt is not None,
        do_not_disrupt_value=newest.do_not_disrupt or "",
        strategy=DEPLOYMENT_STRATEGY if ref.kind == "Deployment" else UpdateStrategy(),
    )


def _unhashed(labels: Labels) -> Labels:
    return {key: value for key, value in labels.items() if key != ROLLOUT_HASH}
