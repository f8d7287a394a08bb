"""A blocked node's outcome with its blockers lifted.

The blockers are lifted by editing the objects, not by skipping gates: Karpenter leaves protected pods out of its
simulation, so they must stop being protected. The node is out of the cluster while it is weighed, so edits to it and
to PDBs need no new index.
"""

from collections.abc import Sequence

from kubectl_consolidate.cluster.state import NodeState
from kubectl_consolidate.disruption.candidates import Candidate
from kubectl_consolidate.disruption.engine import Engine
from kubectl_consolidate.edits.pools import with_pool
from kubectl_consolidate.edits.reconcile import reconcile_change
from kubectl_consolidate.findings.base import Blocker
from kubectl_consolidate.findings.pool_blockers import StaticNodePool
from kubectl_consolidate.value import replace


class Unblocker:
    """Evaluates a blocked node as though its blockers were lifted."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._with_dynamic_pool: dict[str, Engine] = {}

    def lift(self, state: NodeState, blockers: Sequence[Blocker]) -> tuple[Engine, Candidate] | None:
        """Return the node as a candidate, and the engine to judge it with."""
        engine = self._engine
        if not engine.has_pool(state) or not all(each.can_be_lifted for each in blockers):
            return None
        if any(isinstance(each, StaticNodePool) for each in blockers):
            engine = self._made_dynamic(state.pool_name)
        if not any(each.held_by_pod for each in blockers):
            return engine, engine.candidate(engine.states[state.name])
        pdbs = {ref for finding in blockers for ref in finding.objects if ref.kind == "PodDisruptionBudget"}
        pods = [replace(pod, do_not_disrupt=None) if pod.do_not_disrupt else pod for pod in state.pods]
        edited = NodeState(state.node, state.claim, pods, engine.rules)
        return engine, engine.candidate_under(edited, engine.protections.without(pdbs))

    def _made_dynamic(self, pool_name: str) -> Engine:
        if pool_name not in self._with_dynamic_pool:
            snapshot = self._engine.snapshot
            edited = with_pool(snapshot, replace(snapshot.pools[pool_name], replicas=None))
            edited = reconcile_change(snapshot, edited, self._engine.pricing).snapshot
            self._with_dynamic_pool[pool_name] = Engine(edited, self._engine.pricing, observed=self._engine.observed)
        return self._with_dynamic_pool[pool_name]
