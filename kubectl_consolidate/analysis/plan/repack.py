"""What the same pods would cost, under the same rules, on new nodes. It is a packing that we found, not a minimum.

It starts where the plan ends, and provisions the pods of a group of nodes afresh wherever that is cheaper. Blockers do
not count, and nor does Karpenter's limit of one replacement.
"""

from collections.abc import Iterator, Sequence
from itertools import count

from kubectl_consolidate.catalog.money import difference
from kubectl_consolidate.cluster.state import NodeState
from kubectl_consolidate.disruption.decisions import Replacement
from kubectl_consolidate.disruption.engine import Engine
from kubectl_consolidate.disruption.pricing import rests_on_unseen_slot
from kubectl_consolidate.playback.launching import boot, claim_for
from kubectl_consolidate.playback.plan import Priced
from kubectl_consolidate.playback.provision import Provisioning
from kubectl_consolidate.playback.start import evicted
from kubectl_consolidate.scheduling.node_index import ExistingNode

# The pods in a group, for each pass. Each pod tries every new node of its group, so a large group is slow.
_GROUP_SIZES = (150, 40, 1)
# No further pass starts once this many pods have been simulated.
_MOST_PODS = 5_000


def repacked_nodes(end: Engine, pools: Sequence[str]) -> list[Priced]:
    """Return the nodes of these NodePools, or of all, once packed afresh. Each node at the end must have a price."""
    packing = _Packing(Engine(end.snapshot, end.pricing, observed=end.observed), pools)
    for size in _GROUP_SIZES:
        if packing.pods_simulated < _MOST_PODS:
            for names in packing.groups(size):
                packing.replace_if_cheaper(names)
    return packing.nodes


class _Packing:
    """A set of nodes, in which groups are replaced for as long as that is cheaper."""

    def __init__(self, engine: Engine, pools: Sequence[str]) -> None:
        self.pods_simulated = 0
        self.prices = {
            state.name: engine.price_of(state)
            for state in engine.states.values()
            if state.claim and state.tracked and (not pools or state.pool_name in pools)
        }
        self._engine = engine
        self._index = engine.index
        self._pools = pools
        self._numbers = count(max((claim.planned for claim in engine.snapshot.claims), default=0) + 1)

    @property
    def nodes(self) -> list[Priced]:
        return [Priced(self._index.node_index.by_name[name].state, price) for name, price in self.prices.items()]

    def groups(self, size: int) -> Iterator[list[str]]:
        """Yield the names of nodes of one NodePool that have about so many pods between them."""
        states = [self._index.node_index.by_name[name].state for name in self.prices]
        for pool in sorted({state.pool_name for state in states if self._can_be_replaced(state)}):
            group: list[str] = []
            pods = 0
            for state in (each for each in states if each.pool_name == pool):
                group.append(state.name)
                pods += max(sum(pod.reschedulable for pod in state.pods), 1)
                if pods >= size:
                    yield group
                    group, pods = [], 0
            if group:
                yield group

    def replace_if_cheaper(self, names: Sequence[str]) -> None:
        index = self._index
        leaving = [index.node_index.by_name[name] for name in names]
        pods = [evicted(pod, self._engine.now) for node in leaving for pod in node.state.pods if pod.reschedulable]
        self.pods_simulated += len(pods)
        provisioning = Provisioning(index, pods, leaving=leaving, pools=self._pools)
        if any(rests_on_unseen_slot(each.node, index.rules) for each in provisioning.replacements):
            return
        saved = difference([self.prices[name] for name in names], [each.money for each in provisioning.replacements])
        if provisioning.pods_placed == len(pods) and saved and saved.total > 0:
            for node in leaving:
                index.remove(node)
                del self.prices[node.state.name]
            provisioning.carry_out(self._launch)

    def _launch(self, replacement: Replacement) -> ExistingNode:
        engine = self._engine
        claim = claim_for(replacement, replacement.launched, next(self._numbers), engine.rules, engine.now)
        node = boot(self._index, claim, replacement.node.template.pool, engine.now)
        self.prices[node.state.name] = replacement.money
        return node

    def _can_be_replaced(self, state: NodeState) -> bool:
        """Return whether its NodePool launches nodes for pods. A static one keeps its nodes, whatever runs on them."""
        return self._engine.has_pool(state) and self._engine.snapshot.pools[state.pool_name].replicas is None
