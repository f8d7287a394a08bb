"""Words for why a node or a NodePool would not take a pod."""

from collections.abc import Mapping

from kubectl_consolidate.cluster.labels import HOSTNAME, ZONE
from kubectl_consolidate.scheduling.refusals import (
    LabelRefusal,
    LimitRefusal,
    MinValuesRefusal,
    Refusal,
    RefusalCause,
    TooBigRefusal,
    TopologyRefusal,
)
from kubectl_consolidate.text.units import quantity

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
