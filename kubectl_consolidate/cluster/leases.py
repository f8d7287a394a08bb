"""The Lease by which Karpenter's replicas elect a leader."""

from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.value import Value


class Lease(Value):
    ref: Ref
    holder: str = ""
    acquired_at: float | None = None
