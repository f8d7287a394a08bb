"""How low a container's request may go, and what that rests on."""

from collections.abc import Iterable, Iterator, Sequence
from math import ceil

from kubectl_consolidate.cluster.meta import MIB, Ref
from kubectl_consolidate.cluster.pods import Container, PodShape
from kubectl_consolidate.cluster.usage import CPU_PERCENTILE, DAYS_OF_A_PEAK, DAYS_OF_PROOF, Usage
from kubectl_consolidate.edits.commands import exact_quantity
from kubectl_consolidate.text.phrases import listed
from kubectl_consolidate.text.units import duration

# With no usage, a request that must fall below this share is not a near miss but another workload.
_SHARE_KEPT_UNSEEN = 0.75
# One sample is not a peak. Any cut stays this far above it, a deep cut further, and some of the request always stays.
_HEADROOM = 1.15
_HEADROOM_OF_DEEP_CUT = 2
_SHARE_KEPT_SAMPLED = {"cpu": 0.25, "memory": 0.5}
# An idle container still needs room to start, which a percentile or a scrape can miss.
_LEAST_MEASURED = {"cpu": 10, "memory": 100 * MIB}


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


def describe_use(usage: Usage, workload: Ref, container: str, resources: Sequence[str]) -> str:
    """Return what is known of the container's use of these resources, or "" if nothing is."""
    measured, recommended, sampled = [], [], []
    vpa, days = None, 0.0
    for resource in resources:
        if (peak := usage.measured(workload, container, resource)) is not None:
            how = f"at the {CPU_PERCENTILE}th percentile" if resource == "cpu" else "at its peak"
            measured.append(f"{resource} {_rounded_up(resource, peak)} {how}")
        if recommendation := usage.recommendation(workload, container, resource):
            vpa, amount = recommendation
            days = vpa.days_of_history(container, usage.read_at)
            recommended.append(f"{resource} {_rounded_up(resource, amount)}")
        elif peak is None and (used := usage.sampled(workload, container, resource)) is not None:
            sampled.append(f"{resource} {_rounded_up(resource, used)}")
    sentences = []
    if measured:
        seen_for = usage.histories[workload, container].days
        span = f"{'only ' if seen_for < DAYS_OF_PROOF else ''}{duration(seen_for * 86400)}"
        sentences.append(f"In {span} of Prometheus data, the busiest used {listed(measured)}.")
    if vpa:
        doubt = f", on only {duration(days * 86400)} of history" if days else ", on little history"
        doubt = doubt if days < DAYS_OF_PROOF else ""
        sentences.append(f"VPA {vpa.ref.path} recommends {listed(recommended)}{doubt}.")
    if sampled and (flaw := usage.doubts.get((workload, container))):
        sentences.append(f"The only sample, {listed(sampled)}, {flaw}.")
    elif sampled:
        sentences.append(f"The busiest uses {listed(sampled)} now: one sample, not a peak.")
    return " ".join(sentences)


def describe_young_vpa(usage: Usage, workloads: Iterable[Ref]) -> str:
    """Return why a VPA's recommendation for one of these workloads is not followed, or "" if there is none such."""
    for workload in workloads:
        for vpa in usage.vertical_autoscalers.get(workload, ()):
            days = max((vpa.days_of_history(name, usage.read_at) for name in vpa.recommended), default=DAYS_OF_A_PEAK)
            if days < DAYS_OF_A_PEAK:
                history = f"only {duration(days * 86400)} of history" if days else "little history"
                return f"VPA {vpa.ref.path} has {history}, too little to cut a request on."
    return ""


def _rounded_up(resource: str, amount: int) -> str:
    return exact_quantity(resource, amount + -amount % MIB if resource == "memory" else amount)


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
