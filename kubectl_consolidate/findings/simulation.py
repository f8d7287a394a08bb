"""What a scheduling simulation saw, and why each node or NodePool refused a pod."""

from collections.abc import Mapping, Sequence
from typing import Annotated

from kubectl_consolidate.catalog.money import Money
from kubectl_consolidate.cluster.json_fields import IfSet, Inline, JsonKey
from kubectl_consolidate.cluster.labels import HOSTNAME, ZONE
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.scheduling.pod_requirements import Origin
from kubectl_consolidate.scheduling.refusals import (
    Closest,
    LabelRefusal,
    LimitRefusal,
    MinValuesRefusal,
    Refusal,
    RefusalCause,
    TooBigRefusal,
    TopologyRefusal,
)
from kubectl_consolidate.text.phrases import listed, verb
from kubectl_consolidate.text.units import plural, quantity
from kubectl_consolidate.value import KeywordValue

_DOMAINS = {HOSTNAME: "node", ZONE: "zone"}
_TOPOLOGY: dict[RefusalCause, str] = {
    "spread": "spread of {selector} by {domain}",
    "affinity": "affinity to {selector}{scope}",
    "anti-affinity": "anti-affinity with {selector}{scope}",
    "inverse": "another pod's anti-affinity against {selector}{scope}",
}
_WITHOUT_FIGURES: dict[RefusalCause, str] = {
    "taint": "taint {subject}",
    "host-port": "host port {subject} in use",
    "resource": "{subject}",
    "overcommitted": "already overcommitted",
    "attach-limit": "volume attach limit",
    "timer": "inside consolidateAfter",
    "missing-volume": "{subject} is missing",
    "uninitialized": "it would land on {subject}, which is not initialized",
    "device-claims": "it has DRA resource claims, which Karpenter does not schedule",
    "no-pool": "no NodePool has a usable instance type",
    "no-type": "no instance type is on offer",
    "not-ready": "it is not Ready",
    "static": "it is static, so it launches nothing for pods",
}


def describe_refusal(refusal: Refusal) -> str:
    subject = refusal.subject
    if isinstance(refusal, TopologyRefusal):
        return _describe_topology(refusal)
    if isinstance(refusal, LabelRefusal):
        return _describe_label(refusal)
    if isinstance(refusal, TooBigRefusal):
        needed, room = quantity(subject, refusal.needed), quantity(subject, max(refusal.room, 0))
        return f"needs {needed} {subject}, and the largest type left, {refusal.instance_type}, has room for {room}"
    if isinstance(refusal, LimitRefusal):
        limit, headroom = _as_limit(subject, refusal.limit), _as_limit(subject, refusal.headroom)
        if not refusal.headroom:
            return f"its {subject} limit of {limit} is used up"
        return f"its {subject} limit of {limit} leaves {headroom}, too little for a type that fits"
    if isinstance(refusal, MinValuesRefusal):
        return f"minValues on {subject} needs {refusal.needed} values and has {refusal.offered}"
    if refusal.cause == "taint" and not subject:
        return "taints"
    return _WITHOUT_FIGURES[refusal.cause].format(subject=subject)


def _as_limit(resource: str, amount: int) -> str:
    """Return the amount as a limit is written, in whole cpus."""
    return f"{amount / 1000:,.10g}" if resource == "cpu" else quantity(resource, amount)


def _describe_topology(refusal: TopologyRefusal) -> str:
    domain = _DOMAINS.get(refusal.subject, refusal.subject)
    scope = "" if refusal.subject == HOSTNAME else f" by {domain}"
    rule = _TOPOLOGY[refusal.cause].format(selector=refusal.selector or "every pod", domain=domain, scope=scope)
    return f"preferred {rule}" if refusal.preferred else rule


def _describe_label(refusal: LabelRefusal) -> str:
    wanted = f"{refusal.subject} {refusal.wanted}"
    if refusal.cause == "no-type":
        return f"no instance type on offer has {wanted}"
    if refusal.offered == "absent":
        wanted += ", which the pool does not set"
    elif refusal.offered is not None:
        wanted += f", not {refusal.offered.removeprefix('in ')}"
    if refusal.cause == "volume":
        return f"its volume needs {wanted}"
    return f"prefers {wanted}" if refusal.preferred else f"needs {wanted}"


def describe_shortfall(short_by: Mapping[str, int]) -> str:
    return " and ".join(f"{quantity(name, amount)} {name}" for name, amount in short_by.items())


_OTHER_ORIGINS: tuple[Origin, ...] = ("draining", "pending", "buffer")


class SimulatedPod(KeywordValue):
    """A pod that the simulation had to place."""

    pod: str
    workload: Ref
    origin: Origin
    draining_from: Annotated[str | None, JsonKey("from")]


class CountedRefusal(KeywordValue):
    """A cause, and how many existing nodes refused the pod for it."""

    refusal: Inline[Refusal]
    count: int


class PoolRefusal(KeywordValue):
    """Why a NodePool could not launch a node for the pod. No NodePool is named if the cause holds for all."""

    node_pool: IfSet[str]
    refusal: Inline[Refusal]


def describe_pools(refusals: Sequence[PoolRefusal]) -> str:
    return "; ".join(
        (f"NodePool {each.node_pool}: " if each.node_pool else "") + describe_refusal(each.refusal) for each in refusals
    )


class RefusedPod(KeywordValue):
    """A pod that no existing node takes."""

    who: Inline[SimulatedPod]
    nodes: Sequence[CountedRefusal]
    closest: Closest | None

    @property
    def held_by_preference(self) -> bool:
        return any(each.refusal.is_preference for each in self.nodes)

    def describe(self, *, most: int | None = None) -> str:
        """Return `14 nodes: anti-affinity with app=api; 6: memory`, and the closest node."""
        if not self.nodes:
            return f"There is no other node for {self.who.pod}."
        nodes = self._with_taints_folded() if most else self.nodes
        parts = [
            f"{plural(each.count, 'node') if position == 0 else each.count}: {describe_refusal(each.refusal)}"
            for position, each in enumerate(nodes[:most])
        ]
        if rest := sum(each.count for each in nodes[len(parts) :]):
            parts.append(f"{rest}: other causes")
        closest = self.closest
        near = f" Closest: {closest.node}, short by {describe_shortfall(closest.short_by)}." if closest else ""
        return f"No other node takes {self.who.pod}. {'; '.join(parts)}.{near}"

    def _with_taints_folded(self) -> Sequence[CountedRefusal]:
        """Return the causes with all taints as one, so that they do not crowd out those that tell something."""
        tainted = [each for each in self.nodes if each.refusal.cause == "taint"]
        if len(tainted) < 2:
            return self.nodes
        others = [each for each in self.nodes if each.refusal.cause != "taint"]
        folded = CountedRefusal(refusal=Refusal("taint"), count=sum(each.count for each in tainted))
        return sorted([*others, folded], key=lambda each: -each.count)


class UnschedulablePod(KeywordValue):
    """A pod that no new node takes either."""

    who: Inline[SimulatedPod]
    node_pools: Sequence[PoolRefusal]


class WeightedPool(KeywordValue):
    """A NodePool and its weight."""

    node_pool: str
    weight: int


class SimulatedNode(KeywordValue):
    """A new node that the simulation opened."""

    node_pool: str
    weight: int
    opened_by: SimulatedPod
    pods: Mapping[Origin, int]
    requests: Mapping[str, int]
    cheapest_type: str
    cheapest_price: Money | None
    not_shared: Sequence[Refusal]  # why its first pod could not join the first new node
    pools_passed: Sequence[PoolRefusal]
    pools_not_tried: Sequence[WeightedPool]
    sized_by_vpa: IfSet[bool] = False  # some pod asks for its VPA's target, and not for what it has now

    def describe_need(self) -> str:
        """Return `3 pods need a new node from NodePool general`."""
        parts = [f"{self.pods[origin]} {origin}" for origin in _OTHER_ORIGINS if origin in self.pods]
        if parts and "candidate" in self.pods:
            parts.insert(0, f"{self.pods['candidate']} from this node")
        mix = f" ({listed(parts)})" if parts else ""
        if self.sized_by_vpa:
            mix += ", sized by VPA targets,"
        total = sum(self.pods.values())
        return f"{plural(total, 'pod')}{mix} {verb(total, 'needs', 'need')} a new node from NodePool {self.node_pool}"

    def describe_pool_order(self) -> str:
        lower = [each.node_pool for each in self.pools_not_tried if each.weight < self.weight]
        if not lower:
            return ""
        return (
            f"NodePool {self.node_pool} (weight {self.weight}) comes first, "
            f"so {listed(lower)} {verb(len(lower), 'is', 'are')} not tried."
        )


class SimulationSummary(KeywordValue):
    """Who was refused where, and the new nodes that were needed."""

    pods_moved: int
    refused: IfSet[Sequence[RefusedPod]] = ()
    unschedulable: IfSet[Sequence[UnschedulablePod]] = ()
    new_nodes: IfSet[Sequence[SimulatedNode]] = ()
