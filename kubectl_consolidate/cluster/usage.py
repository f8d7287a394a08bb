"""What containers really use, and what bounds their requests. Karpenter reads only VPAs, behind a gate."""

from collections.abc import Mapping, Sequence
from math import inf
from typing import NamedTuple

from kubectl_consolidate.cluster.managers import Manager
from kubectl_consolidate.cluster.meta import Ref, Resources
from kubectl_consolidate.value import Value

# Advice on requests says so if it could not read them.
KINDS_THAT_CHECK_A_CUT = ("LimitRange", "VerticalPodAutoscaler")
# A shorter history misses the day's peak, and counts for no more than one sample.
DAYS_OF_A_PEAK = 1
# A shorter history misses the week's peak, so a cut that rests on it is unchecked.
DAYS_OF_PROOF = 7
CPU_PERCENTILE = 95


class PodMetrics(NamedTuple):
    """One sample from metrics.k8s.io."""

    pod: Ref
    containers: Mapping[str, Resources]
    taken_at: float | None = None


class UsageHistory(Value):
    """What Prometheus has seen of one container of a workload, in its present and past pods."""

    workload: Ref
    container: str
    days: float  # how long at least one of the pods was measured
    used: Resources  # in the busiest pod: the `CPU_PERCENTILE` of cpu, and the peak of memory
    oom_killed: bool = False


class VerticalAutoscaler(Value):
    """A VerticalPodAutoscaler."""

    ref: Ref
    target: Ref
    recommended: Mapping[str, Resources]  # by container: the target, before any maxAllowed cuts it
    created_at: float | None
    most_days: Mapping[str, float]  # by container: the history that its status bears out, or else infinite
    acts: bool  # any updateMode but Off
    controlled: Mapping[str, tuple[str, ...]]  # the resources that it may set, by container or "*"
    managed_by: Manager | None = None
    targets: Mapping[str, Resources] = {}  # by container: what a new pod gets

    def days_of_history(self, container: str, now: float) -> float:
        days = self.most_days.get(container, 0)
        if self.created_at is None:
            return 0 if days == inf else days
        return min(days, max(now - self.created_at, 0) / 86400)

    def sets(self, container: str, resource: str) -> bool:
        """Return whether it overwrites this request in each new pod."""
        by_default = self.controlled.get("*", ("cpu", "memory"))
        return self.acts and resource in self.controlled.get(container, by_default)


class RequestBounds(Value):
    """One entry of a LimitRange."""

    per_pod: bool  # else for each container
    minimum: Resources
    max_limit_ratio: Mapping[str, float]
    default_request: Resources


class LimitRange(Value):
    ref: Ref
    bounds: tuple[RequestBounds, ...]


class Usage(Value):
    """Optional inputs, mostly for advice on requests. They are kept by workload, so they outlive its pods."""

    histories: Mapping[tuple[Ref, str], UsageHistory] = {}  # by workload and container
    # By workload and container: the most that any replica uses in the sample from metrics.k8s.io.
    samples: Mapping[tuple[Ref, str], Resources] = {}
    # By workload and container: why no sample shows its usual use, such as "is from a pod that has just started".
    doubts: Mapping[tuple[Ref, str], str] = {}
    heaps: Mapping[tuple[Ref, str], int] = {}  # the largest that any replica states
    read_at: float = 0.0
    oom_killed: frozenset[tuple[Ref, str]] = frozenset()  # workloads and containers
    # By workload: the resources whose utilization an HPA scales it on.
    scaled_on: Mapping[Ref, tuple[str, ...]] = {}
    vertical_autoscalers: Mapping[Ref, Sequence[VerticalAutoscaler]] = {}  # by workload
    limit_ranges: Mapping[str, Sequence[RequestBounds]] = {}  # by namespace

    @property
    def is_known(self) -> bool:
        return bool(self.histories or self.samples or self.vertical_autoscalers)

    def knows(self, workload: Ref, container: str, resource: str) -> bool:
        key = workload, container, resource
        return any(each is not None for each in (self.measured(*key), self.sampled(*key), self.recommendation(*key)))

    def was_oom_killed(self, workload: Ref, container: str) -> bool:
        history = self.histories.get((workload, container))
        return (workload, container) in self.oom_killed or bool(history and history.oom_killed)

    def measured(self, workload: Ref, container: str, resource: str) -> int | None:
        """Return the use that Prometheus shows."""
        history = self.histories.get((workload, container))
        return history.used.get(resource) if history else None

    def sampled(self, workload: Ref, container: str, resource: str) -> int | None:
        return self.samples.get((workload, container), {}).get(resource)

    def recommendation(self, workload: Ref, container: str, resource: str) -> tuple[VerticalAutoscaler, int] | None:
        """Return the highest amount that a VPA recommends, with that VPA."""
        found = (
            (vpa, vpa.recommended[container][resource])
            for vpa in self.vertical_autoscalers.get(workload, ())
            if resource in vpa.recommended.get(container, ())
        )
        return max(found, key=lambda entry: entry[1], default=None)

    def days_of_evidence(self, workload: Ref, container: str, resource: str) -> float:
        """Return how long a history shows this use. A sample has none."""
        recommendation = self.recommendation(workload, container, resource)
        days = recommendation[0].days_of_history(container, self.read_at) if recommendation else 0
        if self.measured(workload, container, resource) is None:
            return days
        return max(days, self.histories[workload, container].days)

    def bounds_in(self, namespace: str) -> Sequence[RequestBounds]:
        return self.limit_ranges.get(namespace, ())
