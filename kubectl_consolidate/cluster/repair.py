"""What node repair acts on, and when."""

from typing import NamedTuple

from kubectl_consolidate.cluster.hosting import AUTO_MODE_GROUP
from kubectl_consolidate.cluster.nodes import Node, NodePool
from kubectl_consolidate.cluster.rules import Rules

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
    """The older way of repair ignores the annotation."""
    return node.do_not_repair and rules.repair_launches_first
