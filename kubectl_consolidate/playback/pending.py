"""What the provisioner does for the pods that are pending in a cluster, until it can do no more."""

from collections.abc import Sequence
from itertools import count

from kubectl_consolidate.cluster.pods import Pod
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.disruption.decisions import Replacement
from kubectl_consolidate.disruption.engine import Engine
from kubectl_consolidate.playback.launching import boot, claim_for
from kubectl_consolidate.playback.provision import Provisioning, provision_in_rounds
from kubectl_consolidate.playback.start import snapshot_of
from kubectl_consolidate.scheduling.node_index import ExistingNode
from kubectl_consolidate.scheduling.refusals import Refusal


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
        for new in provisioning.simulation.new_nodes:
            if new.template.index.catalog.unknown_reason:
                self.unknown_pools |= {queued.pod.key: new.template.pool.name for queued in new.queued_pods}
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
