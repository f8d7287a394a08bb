"""What owns, protects and caps pods."""

from kubectl_consolidate.cluster.managers import Manager
from kubectl_consolidate.cluster.meta import Expressions, Labels, Owner, Ref, Resources, Selector
from kubectl_consolidate.cluster.pods import PodShape
from kubectl_consolidate.value import Value


class UpdateStrategy(Value):
    """How a Deployment, StatefulSet or DaemonSet replaces its pods when their template changes."""

    type: str = "RollingUpdate"  # or Recreate, or OnDelete
    max_surge: str = "0"  # as written: "1" or "25%"
    max_unavailable: str = "1"
    partition: int = 0  # a StatefulSet leaves the pods with a lower ordinal alone
    paused: bool = False


# What the API server fills in for a Deployment. The defaults of the class are those of the other kinds.
DEPLOYMENT_STRATEGY = UpdateStrategy(max_surge="25%", max_unavailable="25%")


class Workload(Value):
    """A Deployment, ReplicaSet, StatefulSet, DaemonSet, Job, CronJob or PodTemplate."""

    ref: Ref
    template_labels: Labels
    template: PodShape | None = None
    uid: str = ""
    owners: tuple[Owner, ...] = ()
    replicas: int | None = None
    managed_by: Manager | None = None
    protection: str | None = None  # the value of do-not-disrupt in its pod template
    created_at: float = 0.0
    schedule: str = ""
    time_zone: str = ""
    suspended: bool = False
    finished_at: float | None = None  # of a Job
    ttl_after_finished: int | None = None  # of a Job, or of a CronJob's job template
    history_limit: int | None = None  # successfulJobsHistoryLimit
    strategy: UpdateStrategy = UpdateStrategy()
    priority: int | None = None  # of its new pods; known only from a manifest, as are the next two
    priority_class: str = ""
    claims: tuple[str, ...] = ()
    expected_on: str = ""  # of a CronJob that a what-if adds or moves: the node that its runs would get


class Autoscaler(Value):
    """A HorizontalPodAutoscaler."""

    ref: Ref
    target: Ref
    min_replicas: int = 1
    max_replicas: int | None = None
    scales_on_utilization: tuple[str, ...] = ()  # the resources whose use it measures against their requests
    owners: tuple[Owner, ...] = ()
    managed_by: Manager | None = None

    @property
    def may_scale_to_zero(self) -> bool:
        """KEDA writes a minimum of 1 on its HPA for a minReplicaCount of 0 too."""
        return self.min_replicas == 1 and any(each.kind == "ScaledObject" for each in self.owners)


class Pdb(Value):
    """A PodDisruptionBudget, with its status."""

    ref: Ref
    selector: Selector | None  # None matches nothing
    min_available: str | None = None  # as written: "1" or "50%"
    max_unavailable: str | None = None
    always_allows_unhealthy: bool = False
    allowed: int = 0
    healthy: int = 0
    desired_healthy: int = 0
    expected: int = 0
    owners: tuple[Owner, ...] = ()
    managed_by: Manager | None = None
    sync_failed: bool = False  # Kubernetes could not count its pods, and so holds it at 0

    def selects(self, labels: Labels) -> bool:
        """Return whether it selects a pod of its namespace that has these labels."""
        return self.selector is not None and self.selector.matches(labels)

    @property
    def counts_replicas(self) -> bool:
        """Only a minAvailable that is a number counts pods. Anything else adds up the scale of their controllers."""
        return self.max_unavailable is not None or str(self.min_available).endswith("%")


class Service(Value):
    """kube-scheduler spreads the pods that a Service selects."""

    ref: Ref
    selector: Selector


class CapacityBuffer(Value):
    ref: Ref
    source: Ref | None  # the PodTemplate or workload that its pods are built from
    replicas: int = 0  # status.replicas
    ready: bool = False  # ReadyForProvisioning
    created_at: float = 0.0


class ResourceQuota(Value):
    ref: Ref
    hard: Resources  # by the quota's own names, such as requests.cpu
    used: Resources  # empty until its controller has counted
    scopes: Expressions = ()  # it counts only the pods that meet them all; each key is a scope's name
    owners: tuple[Owner, ...] = ()
    managed_by: Manager | None = None


def resource_of(name: str) -> str:
    """Return the resource that an entry of a quota counts: `cpu` for `requests.cpu`."""
    return name.removeprefix("requests.").removeprefix("limits.").removeprefix("count/")
