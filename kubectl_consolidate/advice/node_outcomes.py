"""What becomes of a node once some edits are carried out, net of everything that follows from them."""

from collections.abc import Sequence
from functools import lru_cache
from random import Random
from typing import Any

from kubectl_consolidate.catalog.money import Money, difference
from kubectl_consolidate.cluster.labels import NODE_POOL
from kubectl_consolidate.cluster.nodes import recompute_consolidatable, with_mark
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.state import NodeState
from kubectl_consolidate.disruption.candidates import Candidate
from kubectl_consolidate.disruption.engine import Engine
from kubectl_consolidate.edits.base import Edit, applied
from kubectl_consolidate.edits.pools import with_pool
from kubectl_consolidate.edits.reconcile import Reconciled, reconcile
from kubectl_consolidate.findings.base import Blocker, Finding
from kubectl_consolidate.findings.decisions import OutcomeSummary
from kubectl_consolidate.findings.lifecycle import Deleting
from kubectl_consolidate.findings.pool_blockers import StaticNodePool
from kubectl_consolidate.findings.unknowns import PriceUnknown
from kubectl_consolidate.playback.impact import Impact
from kubectl_consolidate.scheduling.simulation import SimulationOptions
from kubectl_consolidate.value import Value, replace

CENT_A_MONTH = 0.01 / 730
# Each draw indexes the cluster again, and each one that is kept holds that index. So a larger cluster gets fewer.
_PODS_INDEXED_FOR_DRAWS, _MOST_DRAWS = 10_000, 8
_PODS_KEPT, _MOST_CLUSTERS_KEPT = 100_000, 64


class Unblocker:
    """A way to evaluate a blocked node as though its blockers were lifted.

    It edits the objects, and does not skip gates: Karpenter leaves protected pods out of its simulation, so they must
    stop being protected. The node is out of the cluster while it is weighed, so that needs no new index.
    """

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
            edited = reconcile(snapshot, edited, self._engine.pricing).snapshot
            self._with_dynamic_pool[pool_name] = Engine(edited, self._engine.pricing, observed=self._engine.observed)
        return self._with_dynamic_pool[pool_name]


class FixResult(Value):
    """What becomes of a node with a fix, and what the fix costs elsewhere."""

    outcome: OutcomeSummary  # its savings are less the price of the extra nodes
    extra_nodes: Sequence[str] = ()  # the instance types that Karpenter launches for new or restarted pods
    pods_left_pending: int = 0  # of those pods
    nodes_drifted: int = 0
    with_luck: Money | None = None  # the most that it saves, if that depends on where kube-scheduler puts the pods
    impact: Sequence[Impact] | None = None  # of the one edit that is offered; None until it is worked out

    @property
    def gain(self) -> float:
        return self.outcome.savings.total if self.outcome.savings else 0.0

    @property
    def gains(self) -> bool:
        """Whether the node moves, and saves. A move with no known price counts, unless it takes another node."""
        if self.outcome.verdict not in ("delete", "replace") or self.pods_left_pending:
            return False
        return not self.extra_nodes if self.outcome.savings is None else self.gain >= CENT_A_MONTH

    @property
    def lacks_prices(self) -> bool:
        return self.outcome.reason is PriceUnknown

    @property
    def backfires(self) -> bool:
        """Whether it leaves the node blocked, or costs something for no gain."""
        costs = bool(self.extra_nodes or self.pods_left_pending or self.nodes_drifted or self.gain < 0)
        return self.outcome.verdict == "blocked" or (costs and not self.gains)


class ReconciledCluster(Value):
    """The cluster once Kubernetes has reacted to some edits."""

    engine: Engine
    reaction: Reconciled
    by_chance: bool  # whether another seed could end otherwise


class _TieBreaker(Random):
    """A source of chance that notes any draw: among nodes that score alike, or of the order in which old pods stop."""

    met_a_tie = False

    def choice(self, seq: Any) -> Any:
        self.met_a_tie = True
        return super().choice(seq)

    def sample(self, *args: Any, **kwargs: Any) -> Any:
        self.met_a_tie = True
        return super().sample(*args, **kwargs)


class NodeOutcomes:
    """What becomes of the nodes of one cluster once some edits are carried out."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        pods = len(engine.snapshot.pods) + 1
        self._draws = min(max(_PODS_INDEXED_FOR_DRAWS // pods, 1), _MOST_DRAWS)
        # Nodes of one pool or workload ask for the same edits.
        self.cluster_after = lru_cache(min(max(_PODS_KEPT // pods, 2), _MOST_CLUSTERS_KEPT))(self._reconciled)

    def _reconciled(self, edits: tuple[Edit, ...], seed: int) -> ReconciledCluster:
        today, ties = self._engine, _TieBreaker(seed)
        edited = applied(today.snapshot, *edits)
        after = reconcile(today.snapshot, edited, today.pricing, ties, observed=today.observed)
        snapshot = _with_resets_waited_out(today.snapshot, after.snapshot)
        return ReconciledCluster(Engine(snapshot, today.pricing, observed=today.observed), after, ties.met_a_tie)

    def result(
        self, node: str, edits: tuple[Edit, ...], passed_over: Sequence[Finding], options: SimulationOptions
    ) -> FixResult:
        """Return the worst result, where it depends on where the new pods land.

        `passed_over` are the node's blockers that no edit is meant for. They are lifted, as are any that pass.
        """
        draws = self._draws if self.cluster_after(edits, 0).by_chance else 1
        clusters = (self.cluster_after(edits, seed) for seed in range(draws))
        results = [_net_result(each, _outcome(each.engine, node, passed_over, options)) for each in clusters]
        worst = min(results, key=lambda result: (result.gains, result.gain))
        best = max(results, key=lambda result: result.gain)
        is_luckier = best.gains and best.gain >= worst.gain + CENT_A_MONTH
        return replace(worst, with_luck=best.outcome.savings) if is_luckier else worst


def _net_result(after: ReconciledCluster, outcome: OutcomeSummary) -> FixResult:
    launched, pending = after.reaction.provisioned, after.reaction.pending
    if pending:
        outcome = replace(outcome, savings=None)
    elif outcome.savings is not None and launched:
        extra_cost = after.engine.saving_of([after.engine.candidate(state) for state in launched])
        outcome = replace(outcome, savings=difference([outcome.savings], [extra_cost]))
    return FixResult(outcome, [state.instance_type for state in launched], len(pending), len(after.reaction.drifted))


def _with_resets_waited_out(before: Snapshot, after: Snapshot) -> Snapshot:
    """New pods restart their nodes' timers. That only delays the result, so each timer goes back to where it was."""
    if after.claims is before.claims:
        return after
    last_events = {claim.name: claim.last_pod_event_at for claim in before.claims}
    claims = []
    for claim in after.claims:
        pool = after.pools.get(claim.labels.get(NODE_POOL, ""))
        if pool and claim.name not in last_events:
            claim = with_mark(replace(claim, last_pod_event_at=after.now - (pool.consolidate_after or 0)), after.now)
        elif pool and claim.last_pod_event_at != last_events[claim.name]:
            claim = recompute_consolidatable(replace(claim, last_pod_event_at=last_events[claim.name]), pool, after.now)
        claims.append(claim)
    return replace(after, claims=tuple(claims))


def _outcome(engine: Engine, node: str, passed_over: Sequence[Finding], options: SimulationOptions) -> OutcomeSummary:
    state = engine.states.get(node)
    if state is None or (state.deleting and not engine.is_stuck(state)):
        return OutcomeSummary(verdict="delete", reason=Deleting, instance_type=None, savings=None)
    blockers = engine.blockers(state)
    standing = standing_blockers(blockers, passed_over)
    lifted = None if standing else Unblocker(engine).lift(state, blockers)
    if lifted is None:
        reason = type((standing or blockers)[0])
        return OutcomeSummary(verdict="blocked", reason=reason, instance_type=None, savings=None)
    unblocked_engine, candidate = lifted
    return unblocked_engine.evaluate_node(candidate, options).summary


def standing_blockers(blockers: Sequence[Blocker], passed_over: Sequence[Finding]) -> list[Blocker]:
    excused = {(each.code, each.subject) for each in passed_over}
    return [each for each in blockers if each.clears == "never" and (each.code, each.subject) not in excused]
