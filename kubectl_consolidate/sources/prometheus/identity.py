"""Whether a store has this cluster's series, and the labels that set them apart from another cluster's."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

from kubectl_consolidate.cluster.owners import controller_of
from kubectl_consolidate.cluster.pods import Pod
from kubectl_consolidate.sources.live.failures import ApiError
from kubectl_consolidate.sources.prometheus.client import Prometheus, matchers
from kubectl_consolidate.sources.prometheus.history import MEMORY

_CLUSTER_LABEL = re.compile(r"((k8s|kube|kubernetes|eks)_?)?cluster(_?(name|id))?", re.IGNORECASE | re.ASCII)
_NODE_LABELS = ("node", "instance", "kubernetes_io_hostname")
_OWNERS_OF_RANDOM_NAMES = ("ReplicaSet", "DaemonSet", "Job")


def cluster_labels(prometheus: Prometheus, pods_by_namespace: Mapping[str, Sequence[Pod]]) -> dict[str, str]:
    """Return the labels that select this cluster's series. Raises ApiError if the store has none."""
    for namespace, pods in pods_by_namespace.items():
        recent = f"last_over_time({MEMORY}{{{matchers({'namespace': namespace})}}}[1h])"
        found = [each.labels for each in prometheus.query(f"max without (id, name, image, container) ({recent})")]
        # One that our series lack counts too: a central store often labels only the other clusters.
        names = sorted({"cluster", *(name for labels in found for name in labels if _CLUSTER_LABEL.fullmatch(name))})
        by_name = {pod.name: pod for pod in pods}
        votes = Counter(
            tuple((name, labels.get(name, "")) for name in names)
            for labels in found
            if (pod := by_name.get(labels.get("pod", ""))) and _is_about(pod, labels)
        )
        if votes:
            return dict(votes.most_common(1)[0][0])
    raise ApiError("it has no series of this cluster's pods")


def _is_about(pod: Pod, labels: Mapping[str, str]) -> bool:
    """Any cluster may have a `postgres-0`, so such a name proves nothing without its node."""
    if any(labels.get(name) == pod.node_name for name in _NODE_LABELS):
        return True
    owner = controller_of(pod.owners)
    return "node" not in labels and owner is not None and owner.kind in _OWNERS_OF_RANDOM_NAMES
