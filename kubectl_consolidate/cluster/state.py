"""Nodes as Karpenter sees them: a Node joined to its NodeClaim and its pods, and what node repair makes of it."""

from collections.abc import Sequence
from typing import NamedTuple

from kubectl_consolidate.cluster import labels as keys
from kubectl_consolidate.cluster.meta import Labels, Ref, Resources, Taint, is_true, true_since
from kubectl_consolidate.cluster.nodes import Node, NodeClaim, NodePool
from kubectl_consolidate.cluster.pods import Pod
from kubectl_consolidate.cluster.rules import Rules
from kubectl_consolidate.cluster.snapshot import AUTO_MODE_GROUP, Snapshot
from kubectl_consolidate.grouping import grouped

DISRUPTED_TAINT = Taint(keys.DISRUPTED, "", "NoSchedule")
_EPHEMERAL_TAINTS = frozenset(
    {
        ("node.kubernetes.io/not-ready", "NoSchedule"),
        ("node.kubernetes.io/unreachable", "NoSchedule"),
        ("node.cloudprovider.kubernetes.io/uninitialized", "NoSchedule"),
        ("karpenter.sh/unregistered", "NoExecute"),
    }
)


class NodeState:
    """A Node with its NodeClaim and pods. The Node or the NodeClaim may be missing. It never changes once built."""

    def __init__(self, node: Node | None, claim: NodeClaim | None, pods: Sequence[Pod], rules: Rules) -> None:
        self.node = node
        self.claim = claim
        self.pods = tuple(pods)
        node_labels = node.labels if node else {}
        self.registered = claim is None or node_labels.get(keys.REGISTERED) == "true"
        self.initialized = claim is None or node_labels.get(keys.INITIALIZED) == "true"
        self.rebooting = rules.reboots_nodes and _is_rebooting(node, claim)
        if self.rebooting:
            self.initialized = False
        source = node if node and self.registered else claim
        assert source is not None
        # Karpenter orders destinations by this name, which is the NodeClaim's until the Node registers.
        self.sort_name: str = source.name
        self.name: str = node.name if node else source.name
        self.labels: Labels = source.labels
        if self.labels.get(keys.AZURE_DISK_ZONE) == "" and not rules.regional_disks_match_no_zone:
            self.labels = {**self.labels, keys.AZURE_DISK_ZONE: keys.AZURE_NO_ZONE}
        self.do_not_disrupt: bool = source.do_not_disrupt
        self.pool_name = self.labels.get(keys.NODE_POOL, "")
        self.instance_type = self.labels.get(keys.INSTANCE_TYPE, "")
        self.capacity_type = self.labels.get(keys.CAPACITY_TYPE, "")
        self.zone = self.labels.get(keys.ZONE, "")
        self.hostname = self.labels.get(keys.HOSTNAME) or self.sort_name
        self.taints: tuple[Taint, ...] = source.taints
        self.capacity: Resources = node.capacity if node else {}
        self.allocatable: Resources = node.allocatable if node else {}
        if claim and not self.initialized:
            self.taints = tuple(taint for taint in self.taints if not is_startup_taint(taint, claim, rules))
            self.capacity = _filled(self.capacity, claim.capacity)
            self.allocatable = _filled(self.allocatable, claim.allocatable)
        self.instance_terminating = bool(
            claim and rules.instance_terminating_is_deleting and is_true(claim.conditions, "InstanceTerminating")
        )
        # The deletion mark of a running command lives in the controller's memory; these are its traces.
        self.in_command = claim is not None and (
            is_true(claim.conditions, "DisruptionReason") or any(taint.key == keys.DISRUPTED for taint in self.taints)
        )
        self.deleted_at: float | None = (claim or source).deleted_at
        self.deleting = self.deleted_at is not None or self.instance_terminating or self.in_command

    def with_pods(self, pods: Sequence[Pod]) -> "NodeState":
        """Return the same node with other pods. Nothing else depends on them, so nothing is worked out again."""
        state = object.__new__(NodeState)
        vars(state).update(vars(self), pods=tuple(pods))
        return state

    @property
    def ref(self) -> Ref:
        return Ref("Node" if self.node else "NodeClaim", "", self.name)

    @property
    def planned(self) -> bool:
        return self.claim is not None and self.claim.planned > 0

    @property
    def ready(self) -> bool:
        return self.node is not None and is_true(self.node.conditions, "Ready")

    @property
    def tracked(self) -> bool:
        """Whether Karpenter keeps it in its state at all."""
        if self.claim:
            return bool(self.claim.provider_id)
        return self.node is not None and not is_ignored(self.node)

    @property
    def marked_consolidatable(self) -> bool:
        return self.claim is not None and is_true(self.claim.conditions, "Consolidatable")

    @property
    def marked_drifted(self) -> bool:
        return self.claim is not None and is_true(self.claim.conditions, "Drifted")

    @property
    def quiet_since(self) -> float | None:
        """When the consolidateAfter timer last started; None before the NodeClaim is initialized."""
        if self.claim is None or not is_true(self.claim.conditions, "Initialized"):
            return None
        return self.claim.last_pod_event_at or true_since(self.claim.conditions, "Initialized")

    def __repr__(self) -> str:
        return f"NodeState({self.name})"


def is_startup_taint(taint: Taint, claim: NodeClaim, rules: Rules) -> bool:
    """Return whether the taint is expected to go before the node is initialized."""
    identity = (taint.key, taint.effect)
    return (
        identity in _EPHEMERAL_TAINTS
        or any(identity == (startup.key, startup.effect) for startup in claim.startup_taints)
        or (rules.not_ready_no_execute_is_ephemeral and identity == ("node.kubernetes.io/not-ready", "NoExecute"))
        or (rules.readiness_taints_are_ephemeral and taint.key.startswith("readiness.k8s.io/"))
    )


def _is_rebooting(node: Node | None, claim: NodeClaim | None) -> bool:
    if node is None or claim is None:
        return False
    return is_true(claim.conditions, "Rebooting") or any(taint.key == keys.REBOOTING for taint in node.taints)


def _filled(reported: Resources, promised: Resources) -> Resources:
    return {**reported, **{name: amount for name, amount in promised.items() if not reported.get(name)}}


def is_ignored(node: Node) -> bool:
    """Return whether Karpenter leaves the Node out of its state until it has a provider ID and an instance type."""
    if not node.labels.get(keys.NODE_POOL):
        return False
    return not node.provider_id or not (node.labels.get(keys.INSTANCE_TYPE) or node.labels.get(keys.INITIALIZED))


def join_nodes(snapshot: Snapshot, rules: Rules) -> list[NodeState]:
    """Return every Node and NodeClaim, paired by provider ID and sorted by name."""
    pods_by_node = grouped(snapshot.pods, lambda pod: pod.node_name)
    unpaired = {claim.name: claim for claim in snapshot.claims}
    by_provider_id = {claim.provider_id: claim for claim in snapshot.claims if claim.provider_id}
    states = []
    for node in snapshot.nodes:
        claim = None if is_ignored(node) else by_provider_id.pop(node.provider_id, None)
        if claim:
            del unpaired[claim.name]
        states.append(NodeState(node, claim, pods_by_node.get(node.name, ()), rules))
    states += [NodeState(None, claim, (), rules) for claim in unpaired.values()]
    return sorted(states, key=lambda state: state.name)


# The longest that PDBs and do-not-disrupt hold a repair's drain on AWS, where `Rules.repair_launches_first`.
REPAIR_DRAIN_SECONDS = 600
# How long AWS tolerates each condition and status. Its node monitoring agent sets those that end in Ready,
# and from 1.16 Karpenter reports EC2's status checks itself.
_AWS_TOLERATIONS: dict[tuple[str, str], int | None] = {
    ("Ready", "False"): 1800,
    ("Ready", "Unknown"): 1800,
    ("AcceleratedHardwareReady", "False"): 600,
    ("ContainerRuntimeReady", "False"): 1800,
    ("EC2StatusImpaired", "True"): 120,
    ("KernelReady", "False"): 1800,
    ("NetworkingReady", "False"): 1800,
    ("StorageReady", "False"): 1800,
}
_OTHER_TOLERATIONS: dict[tuple[str, str], int | None] = {("Ready", "False"): None, ("Ready", "Unknown"): None}


class Fault(NamedTuple):
    """A node condition that repair acts on."""

    condition: str
    status: str
    since: float | None
    due_at: float | None  # None if we do not know the provider's toleration, or when the fault began


def repairable_fault(node: Node, pool: NodePool) -> Fault | None:
    """Return the fault that is due first, whether or not repair is on."""
    on_aws = pool.node_class.group in ("karpenter.k8s.aws", AUTO_MODE_GROUP)
    faults = []
    for (name, status), seconds in (_AWS_TOLERATIONS if on_aws else _OTHER_TOLERATIONS).items():
        condition = node.conditions.get(name)
        if condition and condition.status == status:
            due_at = None if condition.since is None or seconds is None else condition.since + seconds
            faults.append(Fault(name, status, condition.since, due_at))
    return min(faults, key=lambda fault: (fault.due_at is None, fault.due_at), default=None)


def is_repair_on(pool: NodePool, rules: Rules) -> bool:
    return rules.repairs_nodes or pool.node_class.group == AUTO_MODE_GROUP


def is_exempt_from_repair(node: Node, rules: Rules) -> bool:
    """Return whether do-not-repair protects it. The older way of repair ignores that annotation."""
    return node.do_not_repair and rules.repair_launches_first
