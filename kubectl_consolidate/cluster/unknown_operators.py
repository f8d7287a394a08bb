"""Requirement operators that a newer Karpenter or Kubernetes may have added."""

from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.requirements import unknown_operator
from kubectl_consolidate.cluster.snapshot import Snapshot


def unknown_operators(snapshot: Snapshot) -> dict[Ref, str]:
    """Return each NodePool, NodeOverlay and pod that uses one, with that operator. One pod stands for its replicas."""
    found = {pool.ref: unknown_operator(pool.requirements) for pool in snapshot.pools.values()}
    found |= {Ref("NodeOverlay", "", each.name): unknown_operator(each.requirements) for each in snapshot.overlays}
    examples = {pod.shape: pod for pod in snapshot.pods if pod.shape.required_terms or pod.shape.preferred_terms}
    found |= {pod.ref: unknown_operator(*shape.node_terms) for shape, pod in examples.items()}
    return {ref: operator for ref, operator in found.items() if operator}
