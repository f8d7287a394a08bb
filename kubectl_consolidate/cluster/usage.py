"""What containers really use, and what bounds their requests. Karpenter reads none of it."""

from collections.abc import Mapping
from dataclasses import field
from typing import NamedTuple

from kubectl_consolidate.cluster.managers import Manager
from kubectl_consolidate.cluster.meta import Ref, Resources
from kubectl_consolidate.value import Value


class PodMetrics(NamedTuple):
    """One sample from metrics.k8s.io."""

    pod: Ref
    containers: Mapping[str, Resources]


class VerticalAutoscaler(Value):
    ref: Ref
    target: Ref
    recommended: Mapping[str, Resources]  # by container: the target, before any maxAllowed cuts it
    low_confidence: bool  # its history is too short to rest on
    acts: bool  # any updateMode but Off
    controlled: Mapping[str, tuple[str, ...]]  # the resources that it may set, by container or "*"
    managed_by: Manager | None = None

    def sets(self, container: str, resource: str) -> bool:
        """Tells whether it overwrites this request in each new pod."""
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
    """Optional inputs, which only advice on requests reads."""

    samples: Mapping[Ref, Mapping[str, Resources]] = field(default_factory=dict)  # by pod, then container
    vertical_autoscalers: tuple[VerticalAutoscaler, ...] = ()
    limit_ranges: tuple[LimitRange, ...] = ()
