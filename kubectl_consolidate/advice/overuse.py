"""Containers that use more than they request. Karpenter packs by requests, so fuller nodes endanger them."""

from collections.abc import Iterable

from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.owners import workload_of
from kubectl_consolidate.cluster.pods import Pod
from kubectl_consolidate.cluster.quantities import MIB
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.value import Value

# Memory comes first: a node that is short of it evicts pods, and one that is short of cpu only slows them.
_LEAST_EXCESS = {"memory": 32 * MIB, "cpu": 50}


class Overuse(Value):
    workload: Ref
    container: str
    resource: str
    request: int
    used: int  # by the busiest replica: in Prometheus's history, or in the present sample


def overuses(snapshot: Snapshot, pods: Iterable[Pod]) -> list[Overuse]:
    """Return where the workloads of these pods use more than they request: memory first, and the largest excess."""
    usage = snapshot.usage
    found: dict[Overuse, None] = {}
    for pod in pods:
        workload = workload_of(pod, snapshot.workloads)
        for container in pod.shape.containers:
            if not pod.active or container.role == "init":
                continue
            for resource, least in _LEAST_EXCESS.items():
                key = workload, container.name, resource
                sampled = None if (workload, container.name) in usage.doubts else usage.sampled(*key)
                used = max(usage.measured(*key) or 0, sampled or 0)
                request = dict(container.requests).get(resource, 0)
                if used - request >= least and resource not in dict(pod.shape.pod_requests):
                    found[Overuse(*key, request, used)] = None
    return sorted(found, key=lambda each: (each.resource != "memory", each.request - each.used))
