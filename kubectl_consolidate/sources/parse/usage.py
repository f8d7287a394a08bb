"""PodMetrics, VerticalPodAutoscalers and LimitRanges."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from math import inf

from kubectl_consolidate.cluster.meta import Ref, Resources, is_true
from kubectl_consolidate.cluster.owners import workload_of
from kubectl_consolidate.cluster.pods import Pod
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.usage import LimitRange, PodMetrics, RequestBounds, Usage, VerticalAutoscaler
from kubectl_consolidate.sources.parse import values
from kubectl_consolidate.sources.parse.managers import parse_manager
from kubectl_consolidate.sources.parse.values import Raw, part, text, time

# metrics-server samples every minute or so, and a process takes a while to fill its heap and its caches.
_STALE_SECONDS = 3600
_WARM_UP_SECONDS = 1800


def usage_of(
    snapshot: Snapshot, metrics: Iterable[PodMetrics], vpas: Iterable[VerticalAutoscaler], ranges: Iterable[LimitRange]
) -> Usage:
    """Files the optional inputs under the snapshot's workloads."""
    by_workload: defaultdict[Ref, list[VerticalAutoscaler]] = defaultdict(list)
    for vpa in vpas:
        by_workload[vpa.target].append(vpa)
    by_namespace: defaultdict[str, list[RequestBounds]] = defaultdict(list)
    for limit_range in ranges:
        by_namespace[limit_range.ref.namespace] += limit_range.bounds
    by_pod = {each.pod: each for each in metrics}
    sampled = [(pod, by_pod[pod.ref]) for pod in snapshot.pods if pod.ref in by_pod] if by_pod else []
    return Usage(
        samples=_highest_samples(snapshot, sampled),
        doubts=_doubts(snapshot, sampled),
        heaps=_largest_heaps(snapshot),
        read_at=snapshot.now,
        oom_killed=frozenset(_oom_killed(snapshot)),
        scaled_on={each.target: each.scales_on_utilization for each in snapshot.autoscalers},
        vertical_autoscalers=dict(by_workload),
        limit_ranges=dict(by_namespace),
    )


def _highest_samples(snapshot: Snapshot, sampled: Iterable[tuple[Pod, PodMetrics]]) -> dict[tuple[Ref, str], Resources]:
    highest: defaultdict[tuple[Ref, str], dict[str, int]] = defaultdict(dict)
    for pod, sample in sampled:
        workload = workload_of(pod, snapshot.workloads)
        for container, used in sample.containers.items():
            peak = highest[workload, container]
            for resource, amount in used.items():
                peak[resource] = max(peak.get(resource, 0), amount)
    return dict(highest)


def _doubts(snapshot: Snapshot, sampled: Iterable[tuple[Pod, PodMetrics]]) -> dict[tuple[Ref, str], str]:
    """One sound sample of a container settles the doubts about its other replicas."""
    doubts: dict[tuple[Ref, str], str] = {}
    for pod, sample in sampled:
        workload, doubt = workload_of(pod, snapshot.workloads), _doubt(pod, sample, snapshot.now)
        for container in sample.containers:
            doubts[workload, container] = doubts.get((workload, container), doubt) and doubt
    return {key: doubt for key, doubt in doubts.items() if doubt}


def _doubt(pod: Pod, sample: PodMetrics, now: float) -> str:
    taken_at = sample.taken_at or now
    if now - taken_at > _STALE_SECONDS:
        return "is over an hour old"
    if taken_at - (pod.started_at or pod.created_at) < _WARM_UP_SECONDS:
        return "is from a pod that has just started"
    return ""


def _largest_heaps(snapshot: Snapshot) -> dict[tuple[Ref, str], int]:
    largest: dict[tuple[Ref, str], int] = {}
    for pod in snapshot.pods:
        for container, size in pod.heaps:
            key = workload_of(pod, snapshot.workloads), container
            largest[key] = max(largest.get(key, 0), size)
    return largest


def _oom_killed(snapshot: Snapshot) -> Iterator[tuple[Ref, str]]:
    for pod in snapshot.pods:
        for container in pod.oom_killed:
            yield workload_of(pod, snapshot.workloads), container


def parse_pod_metrics(raw: Raw) -> PodMetrics:
    containers = {text(each.get("name")): values.resources(each.get("usage")) for each in raw.get("containers") or ()}
    return PodMetrics(values.ref(raw)._replace(kind="Pod"), containers, time(raw.get("timestamp")))


def parse_vertical_autoscaler(raw: Raw) -> VerticalAutoscaler:
    ref, spec, status = values.ref(raw), part(raw, "spec"), part(raw, "status")
    target, conditions = part(spec, "targetRef"), values.conditions(status)
    recommendations = part(status, "recommendation").get("containerRecommendations") or ()
    policies = part(spec, "resourcePolicy").get("containerPolicies") or ()
    is_unsure = is_true(conditions, "LowConfidence") or is_true(conditions, "FetchingHistory")
    return VerticalAutoscaler(
        ref=ref,
        target=Ref(text(target.get("kind")), ref.namespace, text(target.get("name"))),
        recommended={text(each.get("containerName")): _recommended(each) for each in recommendations},
        created_at=time(raw["metadata"].get("creationTimestamp")),
        most_days={text(each.get("containerName")): 0 if is_unsure else _days(each) for each in recommendations},
        acts=text(part(spec, "updatePolicy").get("updateMode")) != "Off",
        controlled={text(each.get("containerName")): _controlled(each) for each in policies},
        managed_by=parse_manager(raw["metadata"]),
        targets={text(each.get("containerName")): values.resources(each.get("target")) for each in recommendations},
    )


def _recommended(raw: Raw) -> Resources:
    uncapped = values.resources(raw.get("uncappedTarget"))
    return {name: max(amount, uncapped.get(name, 0)) for name, amount in values.resources(raw.get("target")).items()}


def _days(raw: Raw) -> float:
    """The recommender multiplies its upper bound by 1 + 1/days of history, and sets no condition for a short one.

    A resource's own bursts widen the gap too, so the narrowest tells. A bound that a policy has capped tells nothing.
    """
    target, upper = values.resources(raw.get("target")), values.resources(raw.get("upperBound"))
    gaps = ((amount, upper.get(name, 0) - amount) for name, amount in target.items())
    return max((amount / gap for amount, gap in gaps if gap > 0), default=inf)


def _controlled(policy: Raw) -> tuple[str, ...]:
    if text(policy.get("mode")) == "Off":
        return ()
    listed = policy.get("controlledResources")
    return ("cpu", "memory") if listed is None else values.texts(listed)


def parse_limit_range(raw: Raw) -> LimitRange:
    entries = part(raw, "spec").get("limits") or ()
    return LimitRange(
        values.ref(raw), tuple(_bounds(each) for each in entries if text(each.get("type")) in ("Container", "Pod"))
    )


def _bounds(raw: Raw) -> RequestBounds:
    return RequestBounds(
        per_pod=raw["type"] == "Pod",
        minimum=values.resources(raw.get("min")),
        max_limit_ratio={name: _ratio(written) for name, written in part(raw, "maxLimitRequestRatio").items()},
        default_request=values.resources(raw.get("defaultRequest") or raw.get("default")),
    )


def _ratio(written: object) -> float:
    """A ratio is a quantity, so the API server writes 1.5 as 1500m. Only cpu is parsed to thousandths."""
    return values.resources({"cpu": written})["cpu"] / 1000
