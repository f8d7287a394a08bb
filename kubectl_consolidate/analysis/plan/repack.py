"""What the same pods would cost, under the same rules, on new nodes. It is a packing that we found, not a minimum.

It starts where the plan ends, and provisions the pods of a group of nodes afresh wherever that is cheaper. Blockers do
not count, and nor does Karpenter's limit of one replacement.
"""

from collections.abc import Iterator, Sequence
from itertools import count

from kubectl_consolidate.catalog.money import Money, difference, known_sum
from kubectl_consolidate.cluster.state import NodeState
from kubectl_consolidate.disruption.decisions import Replacement
from kubectl_consolidate.disruption.draining import launchable
from kubectl_consolidate.disruption.engine import Engine
from kubectl_consolidate.disruption.launching import boot, claim_for
from kubectl_consolidate.disruption.settling import evicted
from kubectl_consolidate.scheduling.node_index import ExistingNode
from kubectl_consolidate.scheduling.simulation import Scheduler, Simulation, SimulationOptions

# The pods in a group, for each pass. Each pod tries every new node of its group, so a large group is slow.
_GROUP_SIZES = (150, 40, 1)
# No further pass starts once this many pods have been simulated.
_MOST_PODS = 5_000


def repacked_price(end: Engine, pools: Sequence[str]) -> Money:
    """Returns the price of the nodes of these NodePools, or of all. Each node at the end must have a price."""
    packing = _Packing(Engine(end.snapshot, end.pricing, observed=end.observed), pools)
    for size in _GROUP_SIZES:
        if packing.pods_simulated < _MOST_PODS:
            for names in packing.groups(size):
                packing.replace_if_cheaper(names)
    return known_sum(packing.prices.values())


class _Packing:
    def __init__(self, engine: Engine, pools: Sequence[str]) -> None:
        self.pods_simulated = 0
        self.prices = {
            state.name: engine.price_of(state)
            for state in engine.states.values()
            if state.claim and state.tracked and (not pools or state.pool_name in pools)
        }
        self._engine = engine
        self._index = engine.index
        self._templates = [each for each in engine.index.templates if not pools or each.pool.name in pools]
        self._numbers = count(max((claim.planned for claim in engine.snapshot.claims), default=0) + 1)

    def groups(self, size: int) -> Iterator[list[str]]:
        """Yields the names of nodes of one NodePool that have about so many pods between them."""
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
        queued_pods = [index.pod_data.queued(pod, "pending") for pod in pods]
        options = SimulationOptions(timers_close=False)
        simulation = Scheduler(index, leaving, queued_pods, self._templates, options).run()
        replacements = [Replacement.at_any_price(node) for node in launchable(simulation)]
        placed = len(simulation.placed) + sum(len(each.node.queued_pods) for each in replacements)
        saved = difference([self.prices[name] for name in names], [each.money for each in replacements])
        if placed == len(pods) and saved and saved.total > 0:
            self._carry_out(leaving, simulation, replacements)

    def _carry_out(
        self, leaving: Sequence[ExistingNode], simulation: Simulation, replacements: Sequence[Replacement]
    ) -> None:
        index, engine = self._index, self._engine
        for node in leaving:
            index.remove(node)
            del self.prices[node.state.name]
        for queued, node in simulation.placed:
            index.bind([queued.pod], node)
        for replacement in replacements:
            claim = claim_for(replacement, replacement.launched, next(self._numbers), engine.rules, engine.now)
            node = boot(index, claim, replacement.node.template.pool, engine.now)
            index.bind([queued.pod for queued in replacement.node.queued_pods], node)
            self.prices[node.state.name] = replacement.money

    def _can_be_replaced(self, state: NodeState) -> bool:
        """A static NodePool keeps its nodes, whatever runs on them."""
        return self._engine.has_pool(state) and self._engine.snapshot.pools[state.pool_name].replicas is None
