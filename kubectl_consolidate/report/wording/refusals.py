"""Words for why a node or a NodePool would not take a pod."""

from collections.abc import Mapping, Sequence
from typing import Any

from kubectl_consolidate.cluster.labels import HOSTNAME, ZONE
from kubectl_consolidate.findings.units import plural, quantity

Data = Mapping[str, Any]

_DOMAINS = {HOSTNAME: "node", ZONE: "zone"}
_TOPOLOGY = {
    "spread": "spread of {selector} by {domain}",
    "affinity": "affinity to {selector}{scope}",
    "anti-affinity": "anti-affinity with {selector}{scope}",
    "inverse": "another pod's anti-affinity against {selector}{scope}",
}
_PLAIN = {
    "taint": "taint {subject}",
    "taints": "taints",
    "host-port": "host port {subject} in use",
    "resource": "{subject}",
    "overcommitted": "already overcommitted",
    "attach-limit": "volume attach limit",
    "timer": "inside consolidateAfter",
    "missing-volume": "{subject} is missing",
    "min-values": "minValues on {subject} needs {needed} values and has {offered}",
    "uninitialized": "it would land on {subject}, which is not initialized",
    "device-claims": "it has DRA resource claims, which Karpenter does not schedule",
    "no-pool": "no NodePool has a usable instance type",
}


def describe_refusal(refusal: Data) -> str:
    cause, subject = refusal["cause"], refusal.get("subject", "")
    preferred = "preferred " if refusal.get("preferred") else ""
    if cause in _TOPOLOGY:
        domain = _DOMAINS.get(subject, subject)
        scope = "" if subject == HOSTNAME else f" by {domain}"
        return preferred + _TOPOLOGY[cause].format(
            selector=refusal["selector"] or "every pod", domain=domain, scope=scope
        )
    if cause in ("label", "volume"):
        who = "its volume needs" if cause == "volume" else "prefers" if preferred else "needs"
        offered = (
            f", not {refusal['offered'].removeprefix('in ')}" if refusal.get("offered", "absent") != "absent" else ""
        )
        unset = ", which the pool does not set" if refusal.get("offered") == "absent" else ""
        return f"{who} {subject} {refusal['wanted']}{offered}{unset}"
    if cause == "no-type":
        return (
            f"no instance type on offer has {subject} {refusal['wanted']}"
            if subject
            else "no instance type is on offer"
        )
    if cause == "too-big":
        needed, room = quantity(subject, refusal["needed"]), quantity(subject, max(refusal["room"], 0))
        return f"needs {needed} {subject}, and the largest type left, {refusal['instanceType']}, has room for {room}"
    if cause == "limit":
        limit, headroom = quantity(subject, refusal["limit"]), quantity(subject, refusal["headroom"])
        return f"its {subject} limit of {limit} leaves {headroom}, too little for a type that fits"
    return _PLAIN[cause].format(**{"subject": "", **refusal})


def describe_shortfall(short_by: Mapping[str, int]) -> str:
    return " and ".join(f"{quantity(name, amount)} {name}" for name, amount in short_by.items())


def _taints_folded(nodes: Sequence[Data]) -> Sequence[Data]:
    """A taint for each NodePool would crowd out the causes that tell something."""
    tainted = [each for each in nodes if each["cause"] == "taint"]
    if len(tainted) < 2:
        return nodes
    folded = {"cause": "taints", "count": sum(each["count"] for each in tainted)}
    return sorted([*(each for each in nodes if each["cause"] != "taint"), folded], key=lambda each: -each["count"])


def describe_refused(entry: Data, *, most: int | None = None) -> str:
    """`14 nodes: anti-affinity with app=api; 6: memory; 2: inside consolidateAfter`, and the closest node."""
    nodes = entry["nodes"]
    if not nodes:
        return f"There is no other node for {entry['pod']}."
    nodes = _taints_folded(nodes) if most else nodes
    parts = [
        f"{plural(each['count'], 'node') if position == 0 else each['count']}: {describe_refusal(each)}"
        for position, each in enumerate(nodes[:most])
    ]
    if rest := sum(each["count"] for each in nodes[len(parts) :]):
        parts.append(f"{rest}: other causes")
    closest = entry["closest"]
    near = f" Closest: {closest['node']}, short by {describe_shortfall(closest['shortBy'])}." if closest else ""
    return f"No other node takes {entry['pod']}. {'; '.join(parts)}.{near}"


def describe_pools(refusals: Sequence[Data]) -> str:
    return "; ".join(
        (f"NodePool {each['nodePool']}: " if each["nodePool"] else "") + describe_refusal(each) for each in refusals
    )
