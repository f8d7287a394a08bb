"""Leases, which tell the leader among Karpenter's replicas."""

from kubectl_consolidate.cluster.snapshot import Lease
from kubectl_consolidate.sources.parse import values
from kubectl_consolidate.sources.parse.values import Raw, part, text, time


def parse_lease(raw: Raw) -> Lease:
    spec = part(raw, "spec")
    holder = text(spec.get("holderIdentity"))
    return Lease(values.ref(raw), holder, time(spec.get("acquireTime")))
