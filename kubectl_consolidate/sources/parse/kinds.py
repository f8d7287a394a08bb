"""The kinds that are read, and the parser of each."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any
from unicodedata import normalize

from kubectl_consolidate.sources.parse import deployment, events, nodes, pods, storage, usage, workloads
from kubectl_consolidate.sources.parse.values import Raw
from kubectl_consolidate.value import Value

# Stands for every provider's node class, whatever its group and kind.
NODE_CLASS = "NodeClass"
WORKLOAD_KINDS = ("CronJob", "DaemonSet", "Deployment", "Job", "PodTemplate", "ReplicaSet", "StatefulSet")


class Kind(Value):
    groups: tuple[str, ...]
    parse: Callable[[Raw], Any]
    namespaced: bool = True


KINDS = {
    "CSINode": Kind(("storage.k8s.io",), storage.parse_csi_node, namespaced=False),
    "CapacityBuffer": Kind(("autoscaling.x-k8s.io",), workloads.parse_buffer),
    "CronJob": Kind(("batch",), workloads.parse_workload),
    "DaemonSet": Kind(("apps",), workloads.parse_workload),
    "Deployment": Kind(("apps",), workloads.parse_workload),
    "Event": Kind(("", "events.k8s.io"), events.parse_event),
    "HorizontalPodAutoscaler": Kind(("autoscaling",), workloads.parse_autoscaler),
    "Job": Kind(("batch",), workloads.parse_workload),
    "Lease": Kind(("coordination.k8s.io",), deployment.parse_lease),
    "LimitRange": Kind(("",), usage.parse_limit_range),
    "Namespace": Kind(("",), workloads.parse_namespace, namespaced=False),
    "Node": Kind(("",), nodes.parse_node, namespaced=False),
    "NodeClaim": Kind(("karpenter.sh",), nodes.parse_claim, namespaced=False),
    NODE_CLASS: Kind((), nodes.parse_node_class, namespaced=False),
    "NodeOverlay": Kind(("karpenter.sh",), nodes.parse_overlay, namespaced=False),
    "NodePool": Kind(("karpenter.sh",), nodes.parse_pool, namespaced=False),
    "PersistentVolume": Kind(("",), storage.parse_volume, namespaced=False),
    "PersistentVolumeClaim": Kind(("",), storage.parse_volume_claim),
    "Pod": Kind(("",), pods.parse_pod),
    "PodDisruptionBudget": Kind(("policy",), workloads.parse_pdb),
    "PodMetrics": Kind(("metrics.k8s.io",), usage.parse_pod_metrics),
    "PodTemplate": Kind(("",), workloads.parse_workload),
    "ReplicaSet": Kind(("apps",), workloads.parse_workload),
    "ResourceQuota": Kind(("",), workloads.parse_quota),
    "Service": Kind(("",), workloads.parse_service),
    "StatefulSet": Kind(("apps",), workloads.parse_workload),
    "StorageClass": Kind(("storage.k8s.io",), storage.parse_storage_class, namespaced=False),
    "VerticalPodAutoscaler": Kind(("autoscaling.k8s.io",), usage.parse_vertical_autoscaler),
    "VolumeAttachment": Kind(("storage.k8s.io",), storage.parse_volume_attachment, namespaced=False),
}


def family_of(kind: str) -> str:
    """Return the kind's key in KINDS."""
    return NODE_CLASS if kind.endswith(NODE_CLASS) else kind


@lru_cache(maxsize=256)
def is_read(api_version: str, kind: str) -> bool:
    """False for unknown kinds, and for look-alikes from other API groups."""
    known = KINDS.get(family_of(kind))
    return known is not None and (not known.groups or api_version.rpartition("/")[0] in known.groups)


def intended_kind(api_version: str, kind: str) -> str:
    """For a kind that is not read: the one that it misspells, if it differs only in case or punctuation."""
    letters = "".join(filter(str.isalnum, normalize("NFKC", kind))).lower()
    return next((known for known in KINDS if known.lower() == letters and is_read(api_version, known)), "")


def predates_v1(api_version: str, kind: str) -> bool:
    old_versions = ("karpenter.sh/v1alpha5", "karpenter.sh/v1beta1", "karpenter.k8s.aws/v1beta1")
    return api_version in old_versions and kind in ("EC2NodeClass", "Machine", "NodeClaim", "NodePool", "Provisioner")
