"""Everything that simulations share, built once from a Snapshot."""

from collections.abc import Iterable, Sequence
from copy import copy

from kubectl_consolidate.catalog.providers import Catalogs
from kubectl_consolidate.cluster.pods import Pod
from kubectl_consolidate.cluster.rules import Rules
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.state import NodeState
from kubectl_consolidate.scheduling.groups import Topology
from kubectl_consolidate.scheduling.node_index import ExistingNode, NodeIndex
from kubectl_consolidate.scheduling.pending import buffer_pods, pending_pods
from kubectl_consolidate.scheduling.pod_requirements import PodRequirementsCache
from kubectl_consolidate.scheduling.templates import daemons_of, templates_of
from kubectl_consolidate.value import replace


class ClusterIndex:
    """The indexes of nodes, pods and NodePools that every simulation reads."""

    def __init__(self, snapshot: Snapshot, states: Iterable[NodeState], catalogs: Catalogs, rules: Rules) -> None:
        self.rules = rules
        daemons = daemons_of(snapshot, rules)
        self.templates = templates_of(snapshot, catalogs, daemons, rules)
        self.node_index = NodeIndex(snapshot, states, daemons, rules)
        self.topology = Topology(snapshot, self.node_index, self.templates, rules)
        effects = {taint.effect for template in self.templates for taint in template.pool.taints}
        self.pod_data = PodRequirementsCache(
            snapshot, self.topology, rules, pools_prefer_no_schedule="PreferNoSchedule" in effects
        )
        pending = pending_pods(snapshot, [template.index.catalog for template in self.templates], rules)
        buffers = list(buffer_pods(snapshot, rules))
        # PodRequirements look up the inverse groups that select them, so all of those must exist first.
        for pod in pending + buffers:
            self.topology.repelling(pod.shape, pod.namespace)
        self.pending = [self.pod_data.queued(pod, "pending") for pod in pending]
        self.buffers = [self.pod_data.queued(pod, "buffer") for pod in buffers]

    def restocked(self, snapshot: Snapshot, catalogs: Catalogs) -> "ClusterIndex":
        """Return the index for catalogs that differ only in what is available. It shares the nodes and pods."""
        index = copy(self)
        index.templates = templates_of(snapshot, catalogs, daemons_of(snapshot, self.rules), self.rules)
        return index

    def remove(self, node: ExistingNode) -> None:
        self.topology.unbind(node.state.pods)
        self.node_index.remove(node)

    def add(self, state: NodeState) -> ExistingNode:
        (node,) = self.node_index.add([state])
        self.topology.bind(state.pods, node)
        return node

    def bind(self, pods: Sequence[Pod], node: ExistingNode) -> None:
        state = node.state
        bound = [
            replace(pod, node_name=state.name, phase="Running", deleted_at=None, unschedulable=False) for pod in pods
        ]
        self.node_index.add_pods(node, bound)
        self.topology.bind(bound, node)

    def unbind(self, pod: Pod, node: ExistingNode) -> None:
        state = node.state
        staying = [each for each in state.pods if (each.name, each.namespace) != (pod.name, pod.namespace)]
        self.node_index.ports.release(pod.shape.host_ports, node.bit)
        self.node_index.update(node, state.with_pods(staying))
        self.topology.unbind([pod])
