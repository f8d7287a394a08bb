"""From a pod to the workload that a person knows it by."""

from collections.abc import Mapping

from kubectl_consolidate.cluster.meta import Owner, Ref
from kubectl_consolidate.cluster.pods import Pod
from kubectl_consolidate.cluster.workloads import Workload

# Argo's Deployment, and the label that its ReplicaSets are named after.
ROLLOUT = "Rollout"
ROLLOUT_HASH = "rollouts-pod-template-hash"


def controller_of(owners: tuple[Owner, ...]) -> Owner | None:
    for owner in owners:
        if owner.controller:
            return owner
    return owners[0] if owners else None


def workload_of(pod: Pod, workloads: Mapping[Ref, Workload]) -> Ref:
    """Return the pod's Deployment, CronJob or other owner; the pod itself if it has none."""
    owner = controller_of(pod.owners)
    if owner is None or pod.mirror:
        return pod.ref
    ref = Ref(owner.kind, pod.namespace, owner.name)
    if owner.kind not in ("ReplicaSet", "Job"):
        return ref
    known = workloads.get(ref)
    if known is not None:
        parent = controller_of(known.owners)
        return Ref(parent.kind, pod.namespace, parent.name) if parent else ref
    stem, _, suffix = owner.name.rpartition("-")
    parent_ref = Ref("Deployment" if owner.kind == "ReplicaSet" else "CronJob", pod.namespace, stem)
    if owner.kind == "ReplicaSet" and pod.labels.get("pod-template-hash") == suffix:
        return parent_ref
    if owner.kind == "ReplicaSet" and pod.labels.get(ROLLOUT_HASH) == suffix:
        return Ref(ROLLOUT, pod.namespace, stem)
    # A CronJob names each Job after its scheduled minute.
    return parent_ref if parent_ref in workloads and (owner.kind == "ReplicaSet" or suffix.isdigit()) else ref
