"""What a pod requests, and what a VerticalPodAutoscaler will make its successor request."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache

from kubectl_consolidate.cluster.meta import Ref, Resources
from kubectl_consolidate.cluster.pods import Container, Pod, PodShape
from kubectl_consolidate.cluster.rules import Rules
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.usage import VerticalAutoscaler
from kubectl_consolidate.value import replace


def add(total: dict[str, int], amounts: Resources, times: int = 1) -> None:
    for name, amount in amounts.items():
        total[name] = total.get(name, 0) + amount * times


def total_of(all_amounts: Iterable[Resources]) -> dict[str, int]:
    total: dict[str, int] = {}
    for amounts in all_amounts:
        add(total, amounts)
    return total


def cpu_and_memory(amounts: Resources) -> tuple[int, int]:
    return amounts.get("cpu", 0), amounts.get("memory", 0)


def _raise_to(peak: dict[str, int], amounts: Resources) -> None:
    for name, amount in amounts.items():
        peak[name] = max(peak.get(name, 0), amount)


def requests_of(shape: PodShape, rules: Rules, *, from_template: bool = False) -> Resources:
    """Return the pod's total, with its one slot of `pods`. The API server has not defaulted a template's requests."""
    limits_count = from_template or rules.limits_stand_in_for_requests
    return _requests(shape, limits_count, rules.pod_level_resources, rules.in_place_resize)


@lru_cache(maxsize=65536)
def admitted_requests(shape: PodShape) -> Resources:
    """Return the pod's total as Kubernetes counts it, whatever the release of Karpenter."""
    return _requests(shape, True, True, True)


@lru_cache(maxsize=65536)
def scored_requests(shape: PodShape) -> tuple[int, int]:
    """Return the CPU and memory that kube-scheduler scores by, with its defaults for missing requests."""
    defaults = ("cpu", 100), ("memory", 200 * 2**20)
    containers = tuple(replace(each, limits=defaults + each.limits) for each in shape.containers)
    return cpu_and_memory(admitted_requests(replace(shape, containers=containers)))


@lru_cache(maxsize=65536)
def _requests(shape: PodShape, limits_count: bool, pod_level: bool, resized: bool) -> Resources:
    def requested(container: Container) -> dict[str, int]:
        amounts = dict(container.limits + container.requests if limits_count else container.requests)
        if resized and container.in_status is not None and container.role != "init":
            if shape.resize_infeasible:
                amounts = {}
            _raise_to(amounts, dict(container.in_status))
        return amounts

    running: dict[str, int] = {}
    sidecars: dict[str, int] = {}
    startup_peak: dict[str, int] = {}
    for container in shape.containers:
        amounts = requested(container)
        if container.role == "init":
            _raise_to(startup_peak, total_of((sidecars, amounts)))
            continue
        add(running, amounts)
        if container.role == "sidecar":
            add(sidecars, amounts)
    _raise_to(running, startup_peak)
    if pod_level:
        running.update(
            (name, amount)
            for name, amount in shape.pod_requests
            if name in ("cpu", "memory") or name.startswith("hugepages-")
        )
    add(running, dict(shape.overhead))
    running["pods"] = 1
    return {name: amount for name, amount in sorted(running.items()) if amount}


def requested_on(pods: Iterable[Pod], rules: Rules) -> dict[str, int]:
    """Return what the pods take from their node."""
    total: dict[str, int] = {}
    for shape, count in Counter(pod.shape for pod in pods if not pod.terminal).items():
        add(total, requests_of(shape, rules), count)
    return total


def shortfall(needed: Resources, available: Resources) -> dict[str, int]:
    return {name: amount - available.get(name, 0) for name, amount in needed.items() if amount > available.get(name, 0)}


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
    return replace(container, requests=tuple(sorted((dict(container.requests) | targets).items())), in_status=None)
