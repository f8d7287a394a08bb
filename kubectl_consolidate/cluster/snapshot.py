"""Everything known about a cluster at one moment."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

from kubectl_consolidate.cluster.meta import Labels, Ref
from kubectl_consolidate.cluster.nodes import Node, NodeClaim, NodeClass, NodeClassRef, NodeOverlay, NodePool
from kubectl_consolidate.cluster.pods import Pod
from kubectl_consolidate.cluster.recording import Recording
from kubectl_consolidate.cluster.settings import ControllerCounters, Settings
from kubectl_consolidate.cluster.storage import CsiNode, StorageClass, Volume, VolumeClaim
from kubectl_consolidate.cluster.workloads import Autoscaler, CapacityBuffer, Event, Lease, Pdb, Workload


class Snapshot(NamedTuple):
    """Collections are sorted by name, and events by time, so that input order never shows in the output."""

    now: float
    context: str = ""
    settings: Settings = Settings()
    nodes: tuple[Node, ...] = ()
    claims: tuple[NodeClaim, ...] = ()
    pods: tuple[Pod, ...] = ()
    pools: Mapping[str, NodePool] = MappingProxyType({})
    node_classes: Mapping[NodeClassRef, NodeClass] = MappingProxyType({})
    overlays: tuple[NodeOverlay, ...] = ()
    pdbs: tuple[Pdb, ...] = ()
    workloads: Mapping[Ref, Workload] = MappingProxyType({})
    autoscalers: tuple[Autoscaler, ...] = ()
    buffers: tuple[CapacityBuffer, ...] = ()
    namespaces: Mapping[str, Labels] = MappingProxyType({})
    volume_claims: Mapping[tuple[str, str], VolumeClaim] = MappingProxyType({})
    volumes: Mapping[str, Volume] = MappingProxyType({})
    storage_classes: Mapping[str, StorageClass] = MappingProxyType({})
    csi_nodes: Mapping[str, CsiNode] = MappingProxyType({})
    events: tuple[Event, ...] = ()
    lease: Lease | None = None  # the controller's leader election
    counters: ControllerCounters | None = None
    recording: Recording | None = None  # from `churn --watch --record`
    churn_ignored: tuple[Ref, ...] = ()  # workloads whose pods reset no timer; one without a name is a whole kind
    # Kinds whose read failed, each with the missing permission, such as "list poddisruptionbudgets.policy".
    unreadable: Mapping[str, str] = MappingProxyType({})
    warnings: tuple[str, ...] = ()
