"""Nodes and Karpenter's own kinds, and how a NodeClaim comes to be Consolidatable or Drifted."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from kubectl_consolidate.cluster.managers import Manager
from kubectl_consolidate.cluster.meta import (
    Condition,
    Conditions,
    Expressions,
    Labels,
    Owner,
    Ref,
    Resources,
    Taint,
    true_since,
)
from kubectl_consolidate.cluster.requirements import conflict, from_expressions, from_labels
from kubectl_consolidate.value import Value, replace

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
    """The nodeClassRef of a NodePool or a NodeClaim."""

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
    """A disruption budget, as written, because one that Karpenter cannot parse has a meaning of its own."""

    nodes: str = "10%"
    reasons: tuple[str, ...] | None = None  # None covers every reason; () covers none
    schedule: str | None = None
    duration: str | None = None

    @property
    def is_zero(self) -> bool:
        return self.nodes in ("0", "0%")


class NodePool(Value):
    """A NodePool, with the fields of its template beside its own."""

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


def with_mark(claim: NodeClaim, since: float | None) -> NodeClaim:
    """Set the Consolidatable condition as of that time, or remove it if the time is None."""
    conditions = {name: condition for name, condition in claim.conditions.items() if name != "Consolidatable"}
    if since is not None:
        conditions["Consolidatable"] = Condition("True", "Consolidatable", since=since)
    return replace(claim, conditions=conditions)


def recompute_consolidatable(claim: NodeClaim, pool: NodePool | None, now: float) -> NodeClaim:
    """Update the condition after a change to the pool's consolidateAfter or to the NodeClaim's last pod event."""
    if pool is None or pool.replicas is not None or claim.deleted_at is not None:
        return claim
    initialized_at = true_since(claim.conditions, "Initialized")
    if pool.consolidate_after is None or initialized_at is None:
        return with_mark(claim, None)
    runs_out_at = (claim.last_pod_event_at or initialized_at) + pool.consolidate_after
    running = pool.consolidate_after > 0 and runs_out_at > now
    return with_mark(claim, None if running else min(max(runs_out_at, initialized_at), now))


class DriftCause(Value):
    """One field of the template, one of its labels, one requirement, or the image."""

    field: str  # as a manifest names it, such as taints or requirements
    key: str = ""  # of the label or the requirement
    # As text, or in seconds for a duration. None if it is not set, or not known.
    has: str | float | None = None
    wants: str | float | None = None


def drift_causes(claim: NodeClaim, pool: NodePool, was: NodePool | None = None) -> list[DriftCause]:
    """Return each difference that drifts the claim. `was` is the NodePool that launched it.

    Without that, the claim's own copies stand in for it. They do not show an annotation, or a label that was removed.
    """
    was = was or replace(
        pool,
        labels={key: claim.labels[key] for key in pool.labels if key in claim.labels},
        taints=claim.taints,
        startup_taints=claim.startup_taints,
        node_class=claim.node_class,
        expire_after=claim.expire_after,
        termination_grace=claim.termination_grace,
    )
    return [*changed_template_fields(claim, was, pool), *unmet_requirements(claim, pool)]


def changed_template_fields(claim: NodeClaim, old: NodePool, new: NodePool) -> list[DriftCause]:
    """Return what changes NodePool.Hash, which covers the template but for its requirements, with lists as sets."""
    keys = sorted({*old.labels, *new.labels})
    compared = [
        *(DriftCause("labels", key, old.labels.get(key), new.labels.get(key)) for key in keys),
        DriftCause("taints", "", _spelled(old.taints), _spelled(new.taints)),
        DriftCause("expireAfter", "", old.expire_after, new.expire_after),
    ]
    # An older snapshot has these two only on the NodeClaim, so they must differ from both.
    if set(new.startup_taints) != set(claim.startup_taints):
        compared.append(DriftCause("startupTaints", "", _spelled(old.startup_taints), _spelled(new.startup_taints)))
    if new.termination_grace != claim.termination_grace:
        compared.append(DriftCause("terminationGracePeriod", "", old.termination_grace, new.termination_grace))
    causes = [each for each in compared if each.has != each.wants]
    if old.node_class != new.node_class:
        causes.append(DriftCause("nodeClassRef", "", old.node_class.name, new.node_class.name))
    if old.annotations_digest != new.annotations_digest:
        causes.append(DriftCause("annotations"))
    return causes


def unmet_requirements(claim: NodeClaim, pool: NodePool) -> list[DriftCause]:
    labels = from_labels(claim.labels)
    return [
        DriftCause("requirements", key, labels[key].only_value if key in labels else None, str(requirement))
        for key, requirement in from_expressions(pool.requirements).items()
        if conflict(labels, {key: requirement})
    ]


def _spelled(taints: tuple[Taint, ...]) -> str | None:
    return ", ".join(sorted(set(map(str, taints)))) or None
