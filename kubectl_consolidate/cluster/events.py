"""Kubernetes events."""

from typing import NamedTuple

from kubectl_consolidate.cluster.meta import Ref

# The names under which Karpenter reports: self-hosted, on EKS Auto Mode, and on AKS. `component` holds the first.
KARPENTER_SOURCES = ("karpenter", "eks-auto-mode/compute", "karpenter-events")


class Event(NamedTuple):
    """A tuple, because events are many, and are sorted by their fields to settle ties."""

    about: Ref
    reason: str
    message: str
    first_at: float
    last_at: float
    occurrences: int = 1
    about_uid: str = ""
    component: str = ""  # source.component or reportingComponent
    host: str = ""  # source.host
    warning: bool = False
