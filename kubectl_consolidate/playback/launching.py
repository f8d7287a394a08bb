"""The node that a replacement becomes, once it has launched and initialized."""

from kubectl_consolidate.catalog.model import InstanceType, Offering
from kubectl_consolidate.catalog.money import Money
from kubectl_consolidate.cluster import labels as keys
from kubectl_consolidate.cluster.meta import Condition, Labels, Owner
from kubectl_consolidate.cluster.nodes import Node, NodeClaim, NodePool, recompute_consolidatable
from kubectl_consolidate.cluster.pods import Pod
from kubectl_consolidate.cluster.requirements import ANYTHING
from kubectl_consolidate.cluster.rules import Rules
from kubectl_consolidate.cluster.state import NodeState, is_startup_taint
from kubectl_consolidate.disruption.decisions import Replacement
from kubectl_consolidate.scheduling.cluster_index import ClusterIndex
from kubectl_consolidate.scheduling.node_index import ExistingNode
from kubectl_consolidate.scheduling.templates import Daemon, labels_of_new_nodes
from kubectl_consolidate.value import Value, replace

_READY_LABELS = {keys.REGISTERED: "true", keys.INITIALIZED: "true"}


class Launch(Value):
    state: NodeState
    price: Money | None
    replacement: Replacement | None  # None for a static pool's like-for-like node


def _name(number: int) -> str:
    return f"new-node-{number}"


def claim_for(
    replacement: Replacement, launched: tuple[InstanceType, Offering], number: int, rules: Rules, now: float
) -> NodeClaim:
    instance_type, offering = launched
    pool, requirements = replacement.node.template.pool, replacement.node.requirements
    choices = {key: sorted(wanted.values) for key, wanted in requirements.items() if not wanted.inverted}
    for key, values in (*instance_type.labels.items(), *offering.key.labels):
        choices[key] = [value for value in values if requirements.get(key, ANYTHING).allows(value)]
    labels = {key: values[0] for key, values in choices.items() if values and key != keys.HOSTNAME}
    labels |= {keys.ZONE: offering.key.zone, keys.CAPACITY_TYPE: offering.key.capacity_type}
    return NodeClaim(
        _name(number),
        labels | labels_of_new_nodes(pool, rules) | {keys.INSTANCE_TYPE: instance_type.name},
        pool.node_class,
        instance_type.capacity,
        instance_type.allocatable,
        {},
        {},
        provider_id=_name(number),
        planned=number,
        taints=pool.taints,
        do_not_disrupt=pool.marks_do_not_disrupt,
        expire_after=pool.expire_after,
        created_at=now,
    )


def twin_of(claim: NodeClaim, number: int, now: float) -> NodeClaim:
    name = _name(number)
    return replace(
        claim, name=name, provider_id=name, planned=number, conditions={}, created_at=now, last_pod_event_at=None
    )


def booted(claim: NodeClaim, node: Node | None, pool: NodePool, rules: Rules, now: float) -> tuple[Node, NodeClaim]:
    """Return the pair once initialized."""
    ready = Condition("True", since=now)
    labels: Labels = {keys.HOSTNAME: claim.name, **claim.labels, **(node.labels if node else {}), **_READY_LABELS}
    state = NodeState(node, claim, (), rules)
    node = Node(
        state.name,
        labels,
        state.capacity,
        state.allocatable,
        {"Ready": ready},
        claim.provider_id,
        tuple(taint for taint in state.taints if not is_startup_taint(taint, claim, rules)),
        state.do_not_disrupt,
        claim.created_at,
    )
    initialized = replace(claim, conditions={**claim.conditions, "Initialized": ready})
    return node, recompute_consolidatable(initialized, pool, now)


def boot(index: ClusterIndex, claim: NodeClaim, pool: NodePool, now: float) -> ExistingNode:
    """Add the NodeClaim's node to the index, initialized and with its DaemonSet pods."""
    node = index.add(NodeState(*booted(claim, None, pool, index.rules, now), (), index.rules))
    index.bind([_daemon_pod(each, claim.name, now) for each in index.node_index.daemons_expected_on(node)], node)
    return node


def _daemon_pod(daemon: Daemon, node_name: str, now: float) -> Pod:
    name = f"{daemon.ref.name}-{node_name}"
    owner = Owner("apps/v1", "DaemonSet", daemon.ref.name, daemon.uid, controller=True)
    return Pod(
        daemon.ref.namespace,
        name,
        daemon.shape,
        daemon.labels,
        name,
        node_name,
        "Running",
        (owner,),
        daemon=True,
        created_at=now,
    )
