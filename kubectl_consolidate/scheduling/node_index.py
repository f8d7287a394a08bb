"""The existing nodes, indexed once. A simulation only reads it; the plan changes it between simulations."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence

from kubectl_consolidate.cluster.labels import ALIASES, HOSTNAME
from kubectl_consolidate.cluster.meta import Resources, Taint
from kubectl_consolidate.cluster.pods import Pod, Toleration
from kubectl_consolidate.cluster.rules import Rules
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.state import NodeState
from kubectl_consolidate.scheduling.bits import LabelIndex, PortIndex, Ranking, Room
from kubectl_consolidate.scheduling.preferences import untolerated
from kubectl_consolidate.scheduling.resources import add, requested_on, requests_of, total_of
from kubectl_consolidate.scheduling.templates import Daemon, is_eligible
from kubectl_consolidate.scheduling.volumes import Attachments, volumes_of, with_attachments

_EBS_DRIVER = "ebs.csi.aws.com"
# Most types share 28 attachments among the root volume, the network interfaces and the other volumes.
_USUAL_EBS_LIMIT = 26

_SPELLINGS: dict[str, list[str]] = defaultdict(list)
for _alias, _key in ALIASES.items():
    _SPELLINGS[_key].append(_alias)


def _label_values(state: NodeState, key: str) -> tuple[str, ...]:
    if key == HOSTNAME:
        return (state.hostname,)
    values = {state.labels[each] for each in (key, *_SPELLINGS.get(key, ())) if each in state.labels}
    return tuple(values) if len(values) == 1 else ()


def _node_label_values(state: NodeState, key: str) -> tuple[str, ...]:
    return (state.node.labels[key],) if state.node and key in state.node.labels else ()


def _destination_order(state: NodeState) -> tuple[int, bool, str]:
    # A planned node has no real name yet. It comes last, where `NodeIndex.add` put it when it was launched.
    return state.claim.planned if state.claim else 0, not state.initialized, state.sort_name


class ExistingNode:
    """A node and what is left on it."""

    __slots__ = ("attach_limits", "attachments", "bit", "position", "remaining", "state")

    def __init__(self, position: int, state: NodeState, attach_limits: Mapping[str, int]) -> None:
        self.position = position
        self.bit = 1 << position
        self.state = state
        self.attach_limits = attach_limits
        self.attachments: Attachments = {}
        self.remaining: Resources = {}

    @property
    def share_of_limits(self) -> Resources:
        """The resources that the node counts against its NodePool's limits."""
        return {**self.state.capacity, "nodes": 1}


class NodeIndex:
    """The labels, taints and room of the existing nodes, as bitmasks."""

    def __init__(self, snapshot: Snapshot, states: Iterable[NodeState], daemons: list[Daemon], rules: Rules) -> None:
        self._snapshot = snapshot
        self._rules = rules
        self._daemons = daemons
        self.now = snapshot.now  # a plan moves it on
        self.nodes: list[ExistingNode] = []
        self.by_name: dict[str, ExistingNode] = {}
        self.labels: LabelIndex[NodeState] = LabelIndex((), _label_values)
        # Topology reads the Node's own labels, without aliases and without a NodeClaim to stand in.
        self.node_labels: LabelIndex[NodeState] = LabelIndex((), _node_label_values)
        self.touched: list[ExistingNode] = []  # a node, each time that it gains pods or is removed
        self.destinations = 0
        self.deleting = 0
        self.initialized = 0
        self.in_timer = 0
        self.overdrawn = 0  # some resource is already overcommitted, so no pod fits
        self.over_attach_limit = 0
        self.ports = PortIndex()
        self.by_taints: dict[tuple[Taint, ...], int] = {}
        self.capacity_by_pool: defaultdict[str, dict[str, int]] = defaultdict(dict)  # of destinations
        # Simulations share here which nodes suit each PodRequirements. It is emptied whenever a node changes.
        self.suitable_for: dict[Hashable, int] = {}
        self._by_provider: defaultdict[tuple[str, str], int] = defaultdict(int)
        self._tolerating: dict[tuple[Toleration, ...], int] = {}
        self._room: dict[str, Room] = {}
        self._slots = Room()  # for more volumes, of the CSI driver that has the fewest
        self._without_attach_limits = 0
        self._ebs_limits: dict[str, int] = {}  # by instance type: the lowest that a node reports
        self._expected: list[tuple[Daemon, int]] = []
        self.add(sorted(states, key=_destination_order))

    def add(self, states: Iterable[NodeState]) -> list[ExistingNode]:
        added = [self._index(state) for state in states]
        self._tolerating.clear()
        self._expected = [
            (daemon, self.tolerating(daemon.tolerations) & self.labels.meeting_all(daemon.node_requirements))
            for daemon in self._daemons
        ]
        for node in added:
            self.update(node, node.state)
        return added

    def limits_of_new_node(self, instance_type: str) -> Mapping[str, int]:
        """Return how many volumes it can be expected to attach, in the releases that ask."""
        if not self._rules.aws.new_nodes_have_ebs_limit:
            return {}
        return {_EBS_DRIVER: self._ebs_limits.get(instance_type, _USUAL_EBS_LIMIT)}

    def _index(self, state: NodeState) -> ExistingNode:
        csi_node = self._snapshot.csi_nodes.get(state.name)
        limits = csi_node.limits if csi_node else {}
        if (limit := limits.get(_EBS_DRIVER)) is not None:
            self._ebs_limits[state.instance_type] = min(limit, self._ebs_limits.get(state.instance_type, limit))
        elif state.planned:
            limits = self.limits_of_new_node(state.instance_type)
        node = ExistingNode(len(self.nodes), state, limits)
        self.nodes.append(node)
        self.by_name[state.name] = node
        self.labels.append(state)
        self.node_labels.append(state)
        self.by_taints[state.taints] = self.by_taints.get(state.taints, 0) | node.bit
        if state.claim:
            self._by_provider[state.claim.node_class.provider] |= node.bit
        if not node.attach_limits:
            self._without_attach_limits |= node.bit
        if state.initialized:
            self.initialized |= node.bit
        if state.tracked and state.deleting:
            self.deleting |= node.bit
        elif state.tracked:
            self.destinations |= node.bit
            add(self.capacity_by_pool[state.pool_name], node.share_of_limits)
        return node

    def mark_deleting(self, node: ExistingNode, state: NodeState) -> None:
        """Take in a state that differs only in that a command has marked it for deletion."""
        if self.destinations & node.bit:
            add(self.capacity_by_pool[node.state.pool_name], node.share_of_limits, -1)
        self.destinations &= ~node.bit
        self.deleting |= node.bit
        node.state = state

    def remove(self, node: ExistingNode) -> None:
        self.mark_deleting(node, node.state)
        self.deleting &= ~node.bit
        del self.by_name[node.state.name]
        self.touched.append(node)
        self.suitable_for.clear()

    def update(self, node: ExistingNode, state: NodeState) -> None:
        """Take in a state with other pods. Its labels and taints must be the same."""
        self.update_timer(node, state)
        self._measure(node)
        self._note_pods(node, state.pods)

    def add_pods(self, node: ExistingNode, pods: Sequence[Pod]) -> None:
        """Take in running pods that a node has gained, without counting its other pods again."""
        state = node.state.with_pods((*node.state.pods, *pods))
        if any(pod.daemon for pod in pods):
            # They use the room that was set aside for them.
            self.update(node, state)
            return
        self.update_timer(node, state)
        remaining = node.remaining = dict(node.remaining)
        for pod in pods:
            for name, amount in requests_of(pod.shape, self._rules).items():
                if name in state.allocatable:
                    remaining[name] -= amount
        self._attach(node, pods)
        self._note_pods(node, pods)

    def _note_pods(self, node: ExistingNode, pods: Iterable[Pod]) -> None:
        self.touched.append(node)
        self.overdrawn = _with(self.overdrawn, node.bit, min(node.remaining.values(), default=0) < 0)
        for name, room in self._room.items():
            room.set(node.position, node.remaining.get(name, 0))
        for pod in pods:
            if pod.shape.host_ports and not pod.terminal:
                self.ports.take(pod.shape.host_ports, node.bit)
        self.suitable_for.clear()

    def update_timer(self, node: ExistingNode, state: NodeState) -> None:
        """Take in a state that differs only in its NodeClaim's timer."""
        node.state = state
        self.in_timer = _with(self.in_timer, node.bit, self._is_in_timer(state))

    def _measure(self, node: ExistingNode) -> None:
        rules = self._rules
        running = [pod for pod in node.state.pods if not pod.terminal]
        requested = requested_on(running, rules)
        reserve = total_of(daemon.requests for daemon in self.daemons_expected_on(node))
        add(reserve, requested_on((pod for pod in running if pod.daemon), rules), -1)
        remaining = {
            name: amount - requested.get(name, 0) - max(reserve.get(name, 0), 0)
            for name, amount in node.state.allocatable.items()
        }
        if rules.daemon_resource_must_be_listed:
            remaining.update(
                (name, -amount) for name, amount in reserve.items() if amount > 0 and name not in remaining
            )
        node.remaining = remaining
        node.attachments = {}
        self._attach(node, running)

    def _attach(self, node: ExistingNode, pods: Iterable[Pod]) -> None:
        if not node.attach_limits:
            return
        for pod in pods:
            if pod.claims:
                incoming = volumes_of(pod, self._snapshot, self._rules).attachments
                node.attachments = with_attachments(node.attachments, incoming)
        slots = min(limit - len(node.attachments.get(driver, ())) for driver, limit in node.attach_limits.items())
        self._slots.set(node.position, slots)
        self.over_attach_limit = _with(self.over_attach_limit, node.bit, slots < 0)

    def _is_in_timer(self, state: NodeState) -> bool:
        pool = self._snapshot.pools.get(state.pool_name)
        if not (self._rules.timer_closes_destinations and pool and pool.consolidate_after):
            return False
        since = state.quiet_since
        return since is not None and self.now - since < pool.consolidate_after and is_eligible(pool, self._rules)

    def of_other_providers(self, provider: tuple[str, str]) -> int:
        return sum(nodes for other, nodes in self._by_provider.items() if other != provider)

    def daemons_expected_on(self, node: ExistingNode) -> list[Daemon]:
        return [daemon for daemon, nodes in self._expected if nodes & node.bit]

    def tolerating(self, tolerations: tuple[Toleration, ...]) -> int:
        mask = self._tolerating.get(tolerations)
        if mask is None:
            numeric = self._rules.numeric_tolerations
            mask = sum(
                nodes for taints, nodes in self.by_taints.items() if not untolerated(taints, tolerations, numeric)
            )
            self._tolerating[tolerations] = mask
        return mask

    def _room_in(self, resource: str) -> Room:
        if resource not in self._room:
            self._room[resource] = Room((node.position, node.remaining.get(resource, 0)) for node in self.nodes)
        return self._room[resource]

    def room(self, resource: str) -> Ranking:
        """Rank the nodes by what they have left."""
        return self._room_in(resource).ranking()

    def with_slots_for(self, volumes: int) -> int:
        """Return the nodes that can attach so many more volumes, whatever their drivers."""
        return self._without_attach_limits | self._slots.at_least(volumes)

    def with_room_for(self, requests: Resources) -> int:
        mask = ~(self.overdrawn | self.over_attach_limit)
        for name, amount in requests.items():
            mask &= self._room_in(name).at_least(amount)
        return mask


def _with(mask: int, bit: int, present: bool) -> int:
    return mask | bit if present else mask & ~bit
