"""PodMetrics, VerticalPodAutoscalers and LimitRanges."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from math import inf
from sys import intern

from kubectl_consolidate.cluster.meta import Ref, Resources, is_true, parse_quantity
from kubectl_consolidate.cluster.owners import workload_of
from kubectl_consolidate.cluster.pods import Pod
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.usage import LimitRange, PodMetrics, RequestBounds, Usage, VerticalAutoscaler
from kubectl_consolidate.grouping import grouped
from kubectl_consolidate.sources.parse import values
from kubectl_consolidate.sources.parse.managers import parse_manager
from kubectl_consolidate.sources.parse.schema import Typed
from kubectl_consolidate.sources.parse.values import time

# metrics-server samples every minute or so, and a process takes a while to fill its heap and its caches.
_STALE_SECONDS = 3600
_WARM_UP_SECONDS = 1800


def usage_of(
    snapshot: Snapshot, metrics: Iterable[PodMetrics], vpas: Iterable[VerticalAutoscaler], ranges: Iterable[LimitRange]
) -> Usage:
    """File the optional inputs under the snapshot's workloads."""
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
        vertical_autoscalers=grouped(vpas, lambda vpa: vpa.target),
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
    """Return why each container's samples mislead. One sound sample settles the doubts about the other replicas."""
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


def parse_pod_metrics(metrics: Typed) -> PodMetrics:
    _, namespace, name = values.ref(metrics)
    containers = {intern(each.name): values.resources(each.usage) for each in metrics.containers}
    return PodMetrics(Ref("Pod", namespace, name), containers, time(metrics.timestamp))


def parse_vertical_autoscaler(vpa: Typed) -> VerticalAutoscaler:
    ref, conditions = values.ref(vpa), values.conditions(vpa.status)
    recommendations = {each.containerName: each for each in vpa.status.recommendation.containerRecommendations}
    is_unsure = is_true(conditions, "LowConfidence") or is_true(conditions, "FetchingHistory")
    return VerticalAutoscaler(
        ref=ref,
        target=Ref(vpa.spec.targetRef.kind, ref.namespace, vpa.spec.targetRef.name),
        recommended={name: _recommended(each) for name, each in recommendations.items()},
        created_at=time(vpa.metadata.creationTimestamp),
        most_days={name: 0 if is_unsure else _days(each) for name, each in recommendations.items()},
        acts=vpa.spec.updatePolicy.updateMode != "Off",
        controlled={each.containerName: _controlled(each) for each in vpa.spec.resourcePolicy.containerPolicies},
        managed_by=parse_manager(vpa.metadata),
        targets={name: values.resources(each.target) for name, each in recommendations.items()},
    )


def _recommended(recommendation: Typed) -> Resources:
    target, uncapped = values.resources(recommendation.target), values.resources(recommendation.uncappedTarget)
    return {name: max(amount, uncapped.get(name, 0)) for name, amount in target.items()}


def _days(recommendation: Typed) -> float:
    """Return the days of history. The recommender multiplies its upper bound by 1 + 1/days, and says no more.

    A resource's own bursts widen the gap too, so the narrowest tells. A bound that a policy has capped tells nothing.
    """
    target, upper = values.resources(recommendation.target), values.resources(recommendation.upperBound)
    gaps = ((amount, upper.get(name, 0) - amount) for name, amount in target.items())
    return max((amount / gap for amount, gap in gaps if gap > 0), default=inf)


def _controlled(policy: Typed) -> tuple[str, ...]:
    if policy.mode == "Off":
        return ()
    return ("cpu", "memory") if policy.controlledResources is None else tuple(policy.controlledResources)


def parse_limit_range(limit_range: Typed) -> LimitRange:
    bounds = tuple(_bounds(each) for each in limit_range.spec.limits if each.type in ("Container", "Pod"))
    return LimitRange(values.ref(limit_range), bounds)


def _bounds(limit: Typed) -> RequestBounds:
    # A ratio is a quantity, so the API server writes 1.5 as 1500m. Only cpu is parsed to thousandths.
    ratios = {name: parse_quantity(str(ratio), "cpu") / 1000 for name, ratio in limit.maxLimitRequestRatio.items()}
    return RequestBounds(
        per_pod=limit.type == "Pod",
        minimum=values.resources(limit.min),
        max_limit_ratio=ratios,
        default_request=values.resources(limit.defaultRequest or limit.default),
    )
