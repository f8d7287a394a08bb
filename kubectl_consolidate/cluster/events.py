"""Kubernetes events. Each is read once into a `Fact`, and nothing else interprets a reason or a message."""

from typing import ClassVar, Literal

from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.value import Value

# The names under which Karpenter reports: self-hosted, on EKS Auto Mode, and on AKS. `component` holds the first.
KARPENTER_SOURCES = ("karpenter", "eks-auto-mode/compute", "karpenter-events")

Evictor = Literal["karpenter", "kubelet", "preemption", "taint", "vpa", "other"]
LifeStep = Literal["launched", "registered", "joined", "initialized", "draining", "drained", "removed"]


class Fact(Value):
    """What an event says."""


class Event(Value, order=True):
    """A Kubernetes event. Events are sorted by their fields to settle ties."""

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
    fact: Fact | None = None


class NodeStatement(Fact):
    """Karpenter's word on why a node stays or goes."""

    # How long it can stay true without Karpenter repeating it: its dedupe period, and the client's rate limit.
    holds_for: ClassVar[float] = 420


class NodeBlocked(NodeStatement):
    is_nominated: bool
    pdbs: tuple[str, ...]  # as NAMESPACE/NAME


class NodeUnconsolidatable(NodeStatement):
    holds_for = 1200


class NodeDisrupted(NodeStatement):
    reason: str  # the command's
    decision: str  # "Delete" or "Replace", which only releases before 1.6 tell


class NodeWeighed(Fact):
    """Consolidation considered a command for the node."""

    node: str  # if the command has only one
    rejected: bool


class NodeInterrupted(Fact):
    kind: str  # empty in the event that follows each kind, and says only that the node was deleted for it


class NodeReached(Fact):
    step: LifeStep


class ReplacementLaunching(Fact):
    reason: str  # the command's


class ClaimFailed(Fact):
    """A NodeClaim could not be launched."""

    reason: str


class CapacityLacking(ClaimFailed):
    instance_types: tuple[str, ...]
    codes: tuple[str, ...]


class VolumesAwaited(Fact):
    attachments: tuple[str, ...]


class PodNominated(Fact):
    claim: str
    node: str


class PodUnschedulable(Fact):
    """kube-scheduler found no node."""

    taints: tuple[str, ...]  # the keys of those that the pod does not tolerate


class PodScheduled(Fact):
    node: str


class PodStarted(Fact):
    """The start of one of a pod's containers."""


class PodStopping(Fact):
    """The stop of a pod's containers, other than for a failed probe."""


class PodEvicted(Fact):
    by: Evictor
    lacking: str = ""  # the resource that the node was low on
    over_own_limit: bool = False  # it used more ephemeral storage than it may
    at_deadline: bool = False  # it was deleted, whatever protected it, for the node's terminationGracePeriod


class ChildChanged(Fact):
    """A controller created, scaled or deleted a pod, a Job or a ReplicaSet."""

    child: Ref
    deleted: bool = False


class JobFinished(Fact):
    """A Job's end, whether it completed or failed."""


class LeaderElected(Fact):
    """A replica took the Lease."""
