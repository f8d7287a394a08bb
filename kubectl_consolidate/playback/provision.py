"""What Karpenter's provisioner does for pods that fit on no node: simulate, launch, bind."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import count

from kubectl_consolidate.cluster.pods import Pod
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.disruption.decisions import Replacement
from kubectl_consolidate.disruption.engine import Engine
from kubectl_consolidate.playback.launching import boot, claim_for
from kubectl_consolidate.playback.start import snapshot_of
from kubectl_consolidate.scheduling.cluster_index import ClusterIndex
from kubectl_consolidate.scheduling.new_nodes import NewNode
from kubectl_consolidate.scheduling.node_index import ExistingNode
from kubectl_consolidate.scheduling.refusals import Refusal
from kubectl_consolidate.scheduling.simulation import Scheduler, Simulation, SimulationOptions


def launchable(simulation: Simulation) -> list[NewNode]:
    """Return the simulation's new nodes, except those of a pool whose instance types we do not know."""
    return [node for node in simulation.new_nodes if not node.template.index.catalog.unknown_reason]


class Provisioning:
    """One run of the provisioner, on these NodePools or on all. Nothing changes until `carry_out`."""

    def __init__(
        self,
        index: ClusterIndex,
        pods: Iterable[Pod],
        *,
        leaving: Sequence[ExistingNode] = (),
        pools: Sequence[str] = (),
        tie_break: int = 0,
        within_limits: bool = True,
    ) -> None:
        self._index = index
        queued_pods = [index.pod_data.queued(pod, "pending") for pod in pods]
        templates = [each for each in index.templates if not pools or each.pool.name in pools]
        options = SimulationOptions(timers_close=False, tie_break=tie_break, within_limits=within_limits)
        self.simulation = Scheduler(index, leaving, queued_pods, templates, options).run()
        self.replacements = [Replacement.at_any_price(node) for node in launchable(self.simulation)]

    @property
    def pods_placed(self) -> int:
        return len(self.simulation.placed) + sum(len(each.node.queued_pods) for each in self.replacements)

    @property
    def pods_on_unknown_nodes(self) -> dict[str, str]:
        """The NodePool of each pod that gets a node that we cannot name, for lack of that pool's instance types."""
        unknown = (node for node in self.simulation.new_nodes if node.template.index.catalog.unknown_reason)
        return {queued.pod.key: node.template.pool.name for node in unknown for queued in node.queued_pods}

    def carry_out(
        self, launch: Callable[[Replacement], ExistingNode], *, binds_to_booting: bool = True
    ) -> dict[ExistingNode, list[Pod]]:
        """Launch the new nodes, and bind each pod where the provisioner meant it to go. Return the pods by node."""
        arrivals: defaultdict[ExistingNode, list[Pod]] = defaultdict(list)
        for queued, node in self.simulation.placed:
            if node.state.node or binds_to_booting:
                arrivals[node].append(queued.pod)
        for replacement in self.replacements:
            arrivals[launch(replacement)] += (queued.pod for queued in replacement.node.queued_pods)
        for node, pods in arrivals.items():
            self._index.bind(pods, node)
        return arrivals


def provision_in_rounds(index: ClusterIndex, pods: Sequence[Pod], tie_break: int = 0) -> Iterator[Provisioning]:
    """Yield runs of the provisioner, each of which the caller must carry out.

    A run charges a limit for the largest type that each node might be, so the next may find room that it did not.
    """
    while pods:
        provisioning = Provisioning(index, pods, tie_break=tie_break)
        yield provisioning
        failures = provisioning.simulation.failures.values() if provisioning.replacements else ()
        pods = [each.queued.pod for each in failures if any(refusal.cause == "limit" for _, refusal in each.refusals)]


class Provisioned:
    """A copy of a cluster, in which Karpenter has launched all that it can for the pending pods."""

    def __init__(self, snapshot: Snapshot, like: Engine) -> None:
        self.engine = engine = Engine(snapshot, like.pricing, observed=like.observed)
        self.launches: dict[str, Replacement] = {}  # by the name of the new node
        self.hosts: dict[str, str] = {}  # the name of each pod's node
        self.unknown_pools: dict[str, str] = {}  # for each pod that goes to a NodePool whose types we lack
        self.refusals: dict[tuple[str, str], Refusal] = {}  # by pod and NodePool
        self.unreadable: Sequence[str] = ()
        self._numbers = count(max((claim.planned for claim in snapshot.claims), default=0) + 1)
        pods = [queued.pod for queued in engine.index.pending]
        for provisioning in provision_in_rounds(engine.index, pods):
            self._carry_out(provisioning)
        self.left = [pod for pod in pods if pod.key not in self.hosts and pod.key not in self.unknown_pools]

    def _carry_out(self, provisioning: Provisioning) -> None:
        if unchecked := self.engine.unchecked(provisioning.simulation):
            self.unreadable = unchecked.kinds
        for key, failure in provisioning.simulation.failures.items():
            self.refusals |= {(key, pool): refusal for pool, refusal in failure.refusals}
        self.unknown_pools |= provisioning.pods_on_unknown_nodes
        for node, pods in provisioning.carry_out(self._launch).items():
            self.engine.put(node.state)
            self.hosts |= {pod.key: node.state.name for pod in pods}

    def _launch(self, replacement: Replacement) -> ExistingNode:
        engine = self.engine
        claim = claim_for(replacement, replacement.launched, next(self._numbers), engine.rules, engine.now)
        self.launches[claim.name] = replacement
        return boot(engine.index, claim, replacement.node.template.pool, engine.now)

    @property
    def snapshot(self) -> Snapshot:
        return snapshot_of(self.engine, tuple(self.left))

    def without_limits(self, pods: Sequence[Pod], pool: str) -> Provisioning:
        """Return what one NodePool would do next for these pods, if it had no limits."""
        return Provisioning(self.engine.index, pods, pools=[pool], within_limits=False)

    def limits_needed(self, replacements: Sequence[Replacement], pool: str) -> dict[str, int]:
        """Return those of the NodePool's limits that are too low for these launches, each as it would have to be."""
        used = self.engine.index.node_index.capacity_by_pool[pool]
        shares = [{**each.launched[0].capacity, "nodes": 1} for each in replacements]
        limits = self.engine.snapshot.pools[pool].limits
        needed = {name: used.get(name, 0) + sum(share.get(name, 0) for share in shares) for name in limits}
        return {name: amount for name, amount in needed.items() if amount > limits[name]}
