"""Nodes and Karpenter's own kinds."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from kubectl_consolidate.cluster.managers import Manager
from kubectl_consolidate.cluster.meta import Conditions, Expressions, Labels, Owner, Ref, Resources, Taint
from kubectl_consolidate.value import Value

# The values of a NodePool's consolidationPolicy.
POLICIES = ("WhenEmpty", "WhenEmptyOrUnderutilized", "Balanced")


class Node(Value):
    name: str
    labels: Labels
    capacity: Resources
    allocatable: Resources
    conditions: Conditions
    provider_id: str = ""
    taints: tuple[Taint, ...] = ()
    do_not_disrupt: bool = False  # the annotation is exactly "true"
    created_at: float = 0.0
    deleted_at: float | None = None
    images: Mapping[str, int] = {}  # the size of each, under every name that it has
    do_not_repair: bool = False


class NodeClassRef(NamedTuple):
    group: str
    kind: str
    name: str

    @property
    def provider(self) -> tuple[str, str]:
        return self.group, self.kind


class NodeClaim(Value):
    name: str
    labels: Labels
    node_class: NodeClassRef
    capacity: Resources
    allocatable: Resources
    requests: Resources  # spec.resources.requests
    conditions: Conditions
    provider_id: str = ""
    node_name: str = ""
    image_id: str = ""
    taints: tuple[Taint, ...] = ()
    startup_taints: tuple[Taint, ...] = ()
    do_not_disrupt: bool = False
    expire_after: float | None = None  # None for Never
    termination_grace: float | None = None
    last_pod_event_at: float | None = None
    planned: int = 0  # its number among the nodes that a plan launches; 0 for a real one
    min_price_improvement: float | None = None  # spec.minimumPriceImprovementPercent
    created_at: float = 0.0
    deleted_at: float | None = None


class Budget(Value):
    """Kept as written, because a budget that Karpenter cannot parse has a meaning of its own."""

    nodes: str = "10%"
    reasons: tuple[str, ...] | None = None  # None covers every reason; () covers none
    schedule: str | None = None
    duration: str | None = None

    @property
    def is_zero(self) -> bool:
        return self.nodes in ("0", "0%")


class NodePool(Value):
    name: str
    node_class: NodeClassRef
    labels: Labels  # of the template
    limits: Resources
    conditions: Conditions
    requirements: Expressions = ()
    taints: tuple[Taint, ...] = ()
    weight: int = 0
    policy: str = "WhenEmptyOrUnderutilized"
    consolidate_after: float | None = 0.0  # None for Never
    budgets: tuple[Budget, ...] = (Budget(),)
    replicas: int | None = None  # set, even to 0, for a static pool
    expire_after: float | None = None
    min_price_improvement: float | None = None  # set only by --min-price-improvement
    marks_do_not_disrupt: bool = False  # the template carries the annotation
    legacy_kubelet: Mapping[str, Any] | None = None  # the v1beta1 kubelet conversion annotation
    managed_by: Manager | None = None
    owners: tuple[Owner, ...] = ()
    deleted_at: float | None = None
    startup_taints: tuple[Taint, ...] = ()
    termination_grace: float | None = None
    annotations_digest: str = ""  # of the template's annotations
    unknown_timer: str = ""  # a consolidateAfter that a newer release may have added; `consolidate_after` is then 0

    @property
    def ref(self) -> Ref:
        return Ref("NodePool", "", self.name)


class NodeClass(Value):
    """A provider's node class. Only that provider's catalog module knows its fields."""

    ref: NodeClassRef
    spec: Mapping[str, Any]
    status: Mapping[str, Any]
    managed_by: Manager | None = None
    digests: Mapping[str, str] = {}  # of every field of the spec; none in an older snapshot


class NodeOverlay(Value):
    name: str
    requirements: Expressions
    capacity: Resources
    conditions: Conditions
    weight: int = 0
    price: str | None = None
    price_adjustment: str | None = None
