"""Everything known about a cluster at one moment."""

from collections.abc import Mapping, Sequence
from functools import cached_property

from kubectl_consolidate.cluster.caveats import Caveat
from kubectl_consolidate.cluster.events import Event
from kubectl_consolidate.cluster.meta import Labels, Ref
from kubectl_consolidate.cluster.nodes import Node, NodeClaim, NodeClass, NodeClassRef, NodeOverlay, NodePool
from kubectl_consolidate.cluster.owners import Series, is_series, workload_of
from kubectl_consolidate.cluster.pods import CsiNode, Pod, StorageClass, Volume, VolumeAttachment, VolumeClaim
from kubectl_consolidate.cluster.recording import ControllerLog, Recording
from kubectl_consolidate.cluster.requirements import unknown_operator
from kubectl_consolidate.cluster.settings import SCORING_STRATEGIES, ControllerCounters, Settings
from kubectl_consolidate.cluster.usage import Usage
from kubectl_consolidate.cluster.workloads import Autoscaler, CapacityBuffer, Pdb, ResourceQuota, Service, Workload
from kubectl_consolidate.grouping import grouped
from kubectl_consolidate.value import Value


class Lease(Value):
    """The Lease by which Karpenter's replicas elect a leader."""

    ref: Ref
    holder: str = ""
    acquired_at: float | None = None


class Snapshot(Value, dict=True):
    """A cluster. Collections are sorted by name, and events by time, so that input order never shows."""

    now: float
    context: str = ""
    settings: Settings = Settings()
    nodes: tuple[Node, ...] = ()
    claims: tuple[NodeClaim, ...] = ()
    pods: tuple[Pod, ...] = ()
    pools: Mapping[str, NodePool] = {}
    node_classes: Mapping[NodeClassRef, NodeClass] = {}
    overlays: tuple[NodeOverlay, ...] = ()
    pdbs: tuple[Pdb, ...] = ()
    workloads: Mapping[Ref, Workload] = {}
    autoscalers: tuple[Autoscaler, ...] = ()
    usage: Usage = Usage()
    quotas: Mapping[str, tuple[ResourceQuota, ...]] = {}  # by namespace
    buffers: tuple[CapacityBuffer, ...] = ()
    services: tuple[Service, ...] = ()
    scheduler: str = SCORING_STRATEGIES[0]
    namespaces: Mapping[str, Labels] = {}
    volume_claims: Mapping[tuple[str, str], VolumeClaim] = {}
    volumes: Mapping[str, Volume] = {}
    storage_classes: Mapping[str, StorageClass] = {}
    csi_nodes: Mapping[str, CsiNode] = {}
    volume_attachments: Mapping[str, Sequence[VolumeAttachment]] = {}  # by node
    events: tuple[Event, ...] = ()
    lease: Lease | None = None  # the controller's leader election
    drains_held: frozenset[str] = frozenset()  # the nodes whose drain a pod held when the cluster was read
    counters: ControllerCounters | None = None
    recording: Recording | None = None  # from `churn --watch --record`
    log: ControllerLog | None = None
    churn_ignored: tuple[Ref, ...] = ()  # workloads whose pods reset no timer; one without a name is a whole kind
    # Kinds whose read failed, each with the missing permission, such as "list poddisruptionbudgets.policy".
    unreadable: Mapping[str, str] = {}
    warnings: tuple[Caveat, ...] = ()
    redacted: bool = False  # Its names are stand-ins, so nothing outside it can be matched by name.

    @cached_property
    def partial_kinds(self) -> tuple[str, ...]:
        """The kinds of which the input is known to hold only a part."""
        return tuple(sorted({warning.partial_kind for warning in self.warnings} - {""}))

    @cached_property
    def pods_by_namespace(self) -> Mapping[str, list[Pod]]:
        return grouped(self.pods, lambda pod: pod.namespace)

    @cached_property
    def pods_by_workload(self) -> Mapping[Ref, list[Pod]]:
        groups: dict[Ref, list[Pod]] = {}
        last: Pod | None = None
        for pod in self.pods:
            if last is None or not _are_replicas(pod, last):
                siblings = groups.setdefault(workload_of(pod, self.workloads), [])
            siblings.append(pod)
            last = pod
        return groups

    @cached_property
    def series(self) -> Series:
        pods = ((workload, pod) for workload, pods in self.pods_by_workload.items() for pod in pods)
        return Series(pods, (ref for ref, workload in self.workloads.items() if not workload.owners))

    @cached_property
    def pods_by_series(self) -> Mapping[Ref, list[Pod]]:
        groups: dict[Ref, list[Pod]] = {}
        for workload, pods in self.pods_by_workload.items():
            groups.setdefault(self.series.of(workload), []).extend(pods)
        return groups

    @property
    def is_recording_alone(self) -> bool:
        return self.recording is not None and not (self.claims or self.nodes or self.pools)

    def running_pods(self, workload: Ref) -> list[Pod]:
        pods = self.pods_by_series if is_series(workload) else self.pods_by_workload
        return [pod for pod in pods.get(workload, ()) if pod.active]

    @cached_property
    def autoscalers_by_workload(self) -> Mapping[Ref, Autoscaler]:
        return {autoscaler.target: autoscaler for autoscaler in self.autoscalers}

    @cached_property
    def pdbs_by_ref(self) -> Mapping[Ref, Pdb]:
        return {pdb.ref: pdb for pdb in self.pdbs}

    @cached_property
    def argo_cd_namespace(self) -> str:
        """Where Argo CD's controller runs, or "" if it does not run in this cluster."""
        controllers = (
            ref for ref in self.workloads if "argo" in ref.name and ref.name.endswith("application-controller")
        )
        return next((ref.namespace for ref in controllers), "")


def _are_replicas(pod: Pod, other: Pod) -> bool:
    """Return whether two pods surely have one workload. It is quick, as replicas share these very objects."""
    is_owned = bool(pod.owners) and not pod.mirror
    return is_owned and pod.owners is other.owners and pod.labels is other.labels and pod.namespace == other.namespace


AUTO_MODE = "EKS Auto Mode"
AUTO_MODE_GROUP = "eks.amazonaws.com"
NODE_AUTO_PROVISIONING = "AKS Node Auto Provisioning"


def hosting_service(snapshot: Snapshot, pool: NodePool) -> str:
    """Return the name of the service that runs this pool's controller, or "" if the user does."""
    group = pool.node_class.group
    if group == AUTO_MODE_GROUP:
        return AUTO_MODE
    # Azure's provider can also be self-hosted, and then it has a Deployment.
    if group == "karpenter.azure.com" and not snapshot.settings.deployment and "Deployment" not in snapshot.unreadable:
        return NODE_AUTO_PROVISIONING
    return ""


def unknown_operators(snapshot: Snapshot) -> dict[Ref, str]:
    """Return each NodePool, NodeOverlay and pod that uses one, with that operator. One pod stands for its replicas."""
    found = {pool.ref: unknown_operator(pool.requirements) for pool in snapshot.pools.values()}
    found |= {Ref("NodeOverlay", "", each.name): unknown_operator(each.requirements) for each in snapshot.overlays}
    examples = {pod.shape: pod for pod in snapshot.pods if pod.shape.required_terms or pod.shape.preferred_terms}
    found |= {pod.ref: unknown_operator(*shape.node_terms) for shape, pod in examples.items()}
    return {ref: operator for ref, operator in found.items() if operator}
