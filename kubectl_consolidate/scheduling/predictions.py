"""The requests that a VerticalPodAutoscaler will give a pod's successor."""

from collections.abc import Sequence
from dataclasses import replace

from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.pods import Container, PodShape
from kubectl_consolidate.cluster.rules import Rules
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.usage import VerticalAutoscaler


def predicted_shape(shape: PodShape, workload: Ref, snapshot: Snapshot, rules: Rules) -> PodShape:
    """Return the shape by which Karpenter sizes a pod of the workload that does not exist yet."""
    vpas = snapshot.usage.vertical_autoscalers.get(workload, ())
    if not (rules.sizes_pods_by_vpa and vpas):
        return shape
    return replace(shape, containers=tuple(_predicted(container, vpas) for container in shape.containers))


def _predicted(container: Container, vpas: Sequence[VerticalAutoscaler]) -> Container:
    targets = {
        resource: amount
        for vpa in vpas
        for resource, amount in vpa.targets.get(container.name, {}).items()
        if vpa.sets(container.name, resource)
    }
    if not targets:
        return container
    return container._replace(requests=tuple(sorted((dict(container.requests) | targets).items())), in_status=None)
