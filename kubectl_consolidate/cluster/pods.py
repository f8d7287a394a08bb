"""Pods, reduced to what Karpenter reads, and the volumes that tie them to a zone or node."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from kubectl_consolidate.cluster.meta import Amounts, Expressions, Labels, Owner, Ref, Selector
from kubectl_consolidate.value import Value

# Without a Job to say so, a pod that has run for longer than this is taken for a service, such as a streaming driver.
_LONGEST_RUN_SECONDS = 7 * 86400
_LONGEST_START_SECONDS = 1800


class Container(Value):
    name: str
    role: Literal["main", "sidecar", "init"] = "main"
    requests: Amounts = ()
    limits: Amounts = ()
    # The larger of the status's resources.requests and allocatedResources; None if the status has no `resources`.
    in_status: Amounts | None = None
    image: str = ""


class Toleration(NamedTuple):
    key: str = ""
    operator: str = ""
    value: str = ""
    effect: str = ""


class HostPort(NamedTuple):
    port: int
    protocol: str = "TCP"
    ip: str = ""  # empty for every address, however the pod spelled that


class PreferredNodeTerm(NamedTuple):
    weight: int
    expressions: Expressions


class PodTerm(NamedTuple):
    """A pod affinity or anti-affinity term."""

    topology_key: str
    selector: Selector | None
    namespaces: tuple[str, ...] = ()
    namespace_selector: Selector | None = None
    weight: int | None = None  # None for a required term


class Spread(NamedTuple):
    topology_key: str
    selector: Selector | None
    max_skew: int = 1
    required: bool = True  # true for DoNotSchedule, false for ScheduleAnyway
    min_domains: int | None = None
    match_label_keys: tuple[str, ...] = ()
    honors_affinity: bool = True
    honors_taints: bool = False


class PodShape(Value, eq=False):
    """The scheduling part of a pod's spec.

    Replicas share one instance and shapes compare by identity, so work on a shape is done once.
    """

    containers: tuple[Container, ...] = ()  # init containers and sidecars in declared order, then the main ones
    pod_requests: Amounts = ()
    overhead: Amounts = ()
    resize_infeasible: bool = False
    node_selector: Expressions = ()  # as `In` expressions
    required_terms: tuple[Expressions, ...] = ()
    uses_match_fields: bool = False
    preferred_terms: tuple[PreferredNodeTerm, ...] = ()
    affinity: tuple[PodTerm, ...] = ()
    anti_affinity: tuple[PodTerm, ...] = ()
    spreads: tuple[Spread, ...] = ()
    tolerations: tuple[Toleration, ...] = ()
    host_ports: tuple[HostPort, ...] = ()  # of main containers only
    container_device_claims: bool = False
    pod_device_claims: bool = False

    @property
    def node_terms(self) -> tuple[Expressions, ...]:
        """Every term of its node affinity, required or preferred."""
        return (*self.required_terms, *(term.expressions for term in self.preferred_terms))


class Pod(Value):
    """A pod. What decides where it fits is in its `shape`."""

    namespace: str
    name: str
    shape: PodShape
    labels: Labels
    uid: str = ""
    node_name: str = ""
    phase: str = ""
    owners: tuple[Owner, ...] = ()
    # Ownership as Karpenter tests it: any owner with the exact apiVersion and kind.
    daemon: bool = False
    mirror: bool = False
    stateful: bool = False
    created_at: float = 0.0
    scheduled_at: float | None = None  # when PodScheduled turned True
    started_at: float | None = None
    finished_at: float | None = None  # the last container exit of a terminal pod
    deleted_at: float | None = None  # deletionTimestamp, which includes the grace period
    grace_seconds: int = 0  # deletionGracePeriodSeconds
    ready: str = ""  # status of the Ready condition
    waiting_reason: str = ""  # such as CrashLoopBackOff
    unschedulable: bool = False  # PodScheduled has reason Unschedulable
    scheduler_message: str = ""  # why, in kube-scheduler's words
    nominated_node: str = ""
    do_not_disrupt: str | None = None  # the annotation's value
    deletion_cost: float = 0.0
    disruption_cost: int | None = None  # from 1.15, takes the place of the deletion cost
    priority: int = 0
    priority_class: str = ""
    has_deadline: bool = False  # activeDeadlineSeconds
    claims: tuple[str, ...] = ()  # PVC names in declared order, generic ephemeral ones included
    has_inline_disk: bool = False  # a disk that its spec names itself, with no claim
    heaps: Amounts = ()  # by container: the heap size that it states, in bytes
    oom_killed: tuple[str, ...] = ()  # the containers whose last exit was for lack of memory
    runs_to_completion: bool = False  # its restartPolicy is Never or OnFailure, as in a workflow or a CI run
    evicted: bool = False  # by the kubelet, which leaves it behind as Failed

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def ref(self) -> Ref:
        return Ref("Pod", self.namespace, self.name)

    @property
    def terminal(self) -> bool:
        return self.phase in ("Succeeded", "Failed")

    @property
    def active(self) -> bool:
        return self.deleted_at is None and self.phase not in ("Succeeded", "Failed")

    @property
    def reschedulable(self) -> bool:
        if self.daemon or self.mirror:
            return False
        return self.active or (self.stateful and self.deleted_at is not None)

    @property
    def provisionable(self) -> bool:
        return self.unschedulable and not (self.node_name or self.nominated_node or self.daemon or self.mirror)

    @property
    def has_own_volume(self) -> bool:
        """Whether it mounts a volume that outlives it. Most such volumes attach to only one node."""
        return self.has_inline_disk or any(not claim.startswith(f"{self.name}-") for claim in self.claims)

    def cannot_start(self, now: float) -> bool:
        """Return whether it has had its node for long enough, and still waits for an image, a volume or a Secret."""
        is_waiting = self.phase == "Pending" and self.waiting_reason not in ("", "PodInitializing")
        return is_waiting and now - (self.scheduled_at or now) > _LONGEST_START_SECONDS

    def ends_by_itself(self, now: float) -> bool:
        if self.cannot_start(now):
            return False
        if any(owner.kind == "Job" for owner in self.owners):
            return True
        return self.runs_to_completion and now - self.created_at < _LONGEST_RUN_SECONDS


class VolumeClaim(Value):
    namespace: str
    name: str
    volume_name: str = ""
    storage_class: str = ""
    phase: str = ""
    bind_completed: bool = False
    deleting: bool = False


class Volume(Value):
    name: str
    driver: str = ""  # csi.driver, or ebs.csi.aws.com for an in-tree EBS volume
    terms: tuple[Expressions, ...] = ()  # required node affinity
    local: bool = False  # `local` or `hostPath`
    deleting: bool = False


class StorageClass(Value):
    name: str
    provisioner: str = ""
    binds_immediately: bool = False
    terms: tuple[Expressions, ...] = ()  # allowedTopologies, as `In` expressions


class CsiNode(Value):
    name: str
    limits: Mapping[str, int]  # by driver; a driver without `allocatable` is left out


class VolumeAttachment(Value):
    name: str
    node_name: str
    detach_error: str = ""
