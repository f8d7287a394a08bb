"""Lower requests that might free a node or make it a cheaper one, how low they may go, and those already too low."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from math import ceil

from kubectl_consolidate.advice.near_misses import NearMiss
from kubectl_consolidate.cluster.meta import MIB, Ref
from kubectl_consolidate.cluster.owners import workload_of
from kubectl_consolidate.cluster.pods import Container, Pod, PodShape
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.state import NodeState
from kubectl_consolidate.cluster.usage import DAYS_OF_A_PEAK, Usage
from kubectl_consolidate.edits.base import Edit
from kubectl_consolidate.edits.requests import LowerRequest
from kubectl_consolidate.text.units import duration
from kubectl_consolidate.value import Value, replace

_RESOURCES = ("cpu", "memory")
# A change to the template of any other kind does not reach its running pods.
_KINDS_THAT_ROLL_OUT = ("Deployment", "StatefulSet")
# The share of the new node that a cut leaves free, because its allocatable is an estimate.
_MARGIN = 0.01
# A proposed request is a multiple of the largest of these that is at most a fiftieth of it.
_STEPS = {"cpu": (1, 5, 10, 50), "memory": (MIB, 8 * MIB, 32 * MIB, 128 * MIB)}
_STEPS_IN_A_REQUEST = 50
_MOST_RIGHT_SIZED = 2
# Roughly, in the price lists of the large clouds.
_OF_EQUAL_PRICE = {"cpu": 1000, "memory": 8192 * MIB}

# Memory comes first: a node that is short of it evicts pods, and one that is short of cpu only slows them.
_LEAST_EXCESS = {"memory": 32 * MIB, "cpu": 50}

# With no usage, a request that must fall below this share is not a near miss but another workload.
_SHARE_KEPT_UNSEEN = 0.75
# One sample is not a peak. Any cut stays this far above it, a deep cut further, and some of the request always stays.
_HEADROOM = 1.15
_HEADROOM_OF_DEEP_CUT = 2
_SHARE_KEPT_SAMPLED = {"cpu": 0.25, "memory": 0.5}
# An idle container still needs room to start, which a percentile or a scrape can miss.
_LEAST_MEASURED = {"cpu": 10, "memory": 100 * MIB}


class _Replicas(Value):
    """One container of a workload, and how many times it runs among the pods in question."""

    snapshot: Snapshot
    workload: Ref
    shape: PodShape
    container: Container
    count: int
    memory_of_all: int  # what all the pods in question request

    def request(self, resource: str) -> int:
        return dict(self.container.requests).get(resource, 0)

    def cut_by(self, wanted: Mapping[str, int]) -> LowerRequest | None:
        """Return the cut that frees these amounts in all, unless it would go below a floor."""
        amounts = {}
        for resource, total in wanted.items():
            fits = self.request(resource) - ceil(total / self.count)
            lowest = max(self._lowest(resource), 1)
            # A round figure is best, unless rounding would take it below the floor.
            rounded = (fits - fits % step for step in (_step(resource, fits), _STEPS[resource][0]))
            amounts[resource] = next((each for each in rounded if each >= lowest), 0)
        return self._cut_to(amounts) if all(amounts.values()) else None

    def cut_to_usage(self) -> LowerRequest | None:
        amounts = {}
        for resource in _RESOURCES:
            if self.snapshot.usage.knows(self.workload, self.container.name, resource):
                amount = self._lowest(resource)
                amount += -amount % _step(resource, amount)
                if 0 < amount < self.request(resource):
                    amounts[resource] = amount
        return self._cut_to(amounts)

    def _lowest(self, resource: str) -> int:
        return lowest_request(self.snapshot.usage, self.workload, self.shape, self.container, resource)

    def _cut_to(self, amounts: Mapping[str, int]) -> LowerRequest | None:
        cut = None
        for resource, amount in reversed(list(amounts.items())):
            before = self.request(resource)
            smallest_node = self.memory_of_all - (before - amount) * self.count
            may_not_fit = resource == "memory" and dict(self.container.limits).get(resource, 0) > smallest_node
            cut = LowerRequest(self.workload, self.container.name, resource, before, amount, may_not_fit, also=cut)
        return cut


def _step(resource: str, amount: int) -> int:
    steps = _STEPS[resource]
    return max((step for step in steps if step * _STEPS_IN_A_REQUEST <= amount), default=steps[0])


def _has_command(cut: LowerRequest, snapshot: Snapshot) -> bool:
    reverter = cut.reverter(snapshot)
    return reverter is None or reverter.holds_for_now


def cut_to_fit(snapshot: Snapshot, pods: Iterable[Pod], miss: NearMiss) -> Edit | None:
    """Return a small cut of one container that fits the pods on the type that they nearly fit.

    It takes the container that asks most, of those whose request a command can change if there are any.
    """
    if not miss.short_by or not set(miss.short_by) <= set(_RESOURCES):
        return None
    wanted = {name: short + ceil(miss.needed[name] * _MARGIN) for name, short in miss.short_by.items()}
    first = next(iter(wanted))
    set_elsewhere = None
    for replicas in sorted(_replicas(snapshot, pods), key=lambda each: -each.request(first) * each.count):
        if cut := replicas.cut_by(wanted):
            if _has_command(cut, snapshot):
                return cut
            set_elsewhere = set_elsewhere or cut
    return set_elsewhere


def cuts_to_usage(snapshot: Snapshot, state: NodeState) -> list[Edit]:
    """Return cuts down to real usage, for the containers that leave most of this node idle."""
    if not snapshot.usage.is_known:
        return []
    found: list[tuple[float, Edit]] = []
    for replicas in _replicas(snapshot, state.pods):
        if edit := replicas.cut_to_usage():
            idle = max((cut.before - cut.after) / (state.allocatable.get(cut.resource) or 1) for cut in edit.cuts)
            found.append((idle * replicas.count, edit))
    found.sort(key=lambda entry: -entry[0])
    return [edit for _, edit in found[:_MOST_RIGHT_SIZED]]


def cuts_by_workload(snapshot: Snapshot, pods: Iterable[Pod]) -> list[tuple[Edit, ...]]:
    """Return each workload's cuts down to real usage that a command can make, with those that free most first."""
    edits: defaultdict[Ref, dict[str, Edit]] = defaultdict(dict)
    freed: defaultdict[Ref, float] = defaultdict(float)
    for replicas in _replicas(snapshot, pods):
        if (edit := replicas.cut_to_usage()) and _has_command(edit, snapshot):
            edits[edit.workload][edit.container] = edit
            for cut in edit.cuts:
                freed[cut.workload] += (cut.before - cut.after) * replicas.count / _OF_EQUAL_PRICE[cut.resource]
    return [tuple(edits[workload].values()) for workload in sorted(edits, key=lambda each: (-freed[each], each))]


def _replicas(snapshot: Snapshot, pods: Iterable[Pod]) -> Iterator[_Replicas]:
    counts: Counter[tuple[Ref, Container]] = Counter()
    shapes: dict[tuple[Ref, Container], PodShape] = {}
    memory = 0
    for pod in pods:
        if pod.active:
            memory += sum(dict(each.requests).get("memory", 0) for each in pod.shape.containers if each.role != "init")
        workload = workload_of(pod, snapshot.workloads)
        if workload.kind in _KINDS_THAT_ROLL_OUT and pod.active:
            for container in pod.shape.containers:
                if container.role != "init":
                    key = workload, replace(container, in_status=None)
                    counts[key] += 1
                    shapes[key] = pod.shape
    for (workload, container), count in counts.items():
        yield _Replicas(snapshot, workload, shapes[workload, container], container, count, memory)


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


def lowest_request(usage: Usage, workload: Ref, shape: PodShape, container: Container, resource: str) -> int:
    """Return the container's own request if it must not be lowered."""
    request = dict(container.requests).get(resource, 0)
    if resource == "memory" and usage.was_oom_killed(workload, container.name):
        return request
    # The HPA would add replicas until the requests added up to as much as before.
    if resource in usage.scaled_on.get(workload, ()):
        return request
    floors = [_floor_of_use(usage, workload, container.name, resource, request)]
    if resource == "memory":
        # A runtime needs memory beside its heap.
        floors.append(usage.heaps.get((workload, container.name), 0) * _HEADROOM)
    floors += _floors_of_limit_ranges(usage, workload.namespace, shape, container, resource)
    return min(ceil(max(floors)), request)


def describe_young_vpa(usage: Usage, workloads: Iterable[Ref]) -> str:
    """Return why a VPA's recommendation for one of these workloads is not followed, or "" if there is none such."""
    for workload in workloads:
        for vpa in usage.vertical_autoscalers.get(workload, ()):
            days = max((vpa.days_of_history(name, usage.read_at) for name in vpa.recommended), default=DAYS_OF_A_PEAK)
            if days < DAYS_OF_A_PEAK:
                history = f"only {duration(days * 86400)} of history" if days else "little history"
                return f"VPA {vpa.ref.path} has {history}, too little to cut a request on."
    return ""


def _floor_of_use(usage: Usage, workload: Ref, container: str, resource: str, request: int) -> float:
    sampled = usage.sampled(workload, container, resource)
    modest_cut = request * _SHARE_KEPT_UNSEEN
    if not usage.knows(workload, container, resource):
        return modest_cut
    measured = usage.measured(workload, container, resource)
    recommendation = usage.recommendation(workload, container, resource)
    recommended = recommendation[1] if recommendation else 0
    used = max(sampled or 0, measured or 0)
    if usage.days_of_evidence(workload, container, resource) >= DAYS_OF_A_PEAK:
        return max(recommended, used * _HEADROOM, 0 if measured is None else _LEAST_MEASURED[resource])
    seen = max(used, recommended)
    if sampled is None or (workload, container) in usage.doubts:
        # Too little cpu only slows a pod down.
        return request if resource == "memory" else max(seen * _HEADROOM, modest_cut)
    deep_cut = max(seen * _HEADROOM_OF_DEEP_CUT, request * _SHARE_KEPT_SAMPLED[resource])
    return max(seen * _HEADROOM, min(modest_cut, deep_cut))


def _floors_of_limit_ranges(
    usage: Usage, namespace: str, shape: PodShape, container: Container, resource: str
) -> Iterator[float]:
    """Below these, the edit of the workload succeeds and its new pods are rejected."""
    for bounds in usage.bounds_in(namespace):
        counted = [each for each in shape.containers if each.role != "init"] if bounds.per_pod else [container]
        others = sum(dict(each.requests).get(resource, 0) for each in counted if each.name != container.name)
        yield bounds.minimum.get(resource, 0) - others
        if ratio := bounds.max_limit_ratio.get(resource):
            yield sum(dict(each.limits).get(resource, 0) for each in counted) / ratio - others
