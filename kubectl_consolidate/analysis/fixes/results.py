"""What becomes of a node once some edits are carried out, net of everything that follows from them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from kubectl_consolidate.analysis.why.unblocking import Unblocker
from kubectl_consolidate.catalog.money import difference
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.state import NodeState
from kubectl_consolidate.disruption.engine import Engine
from kubectl_consolidate.edits.base import Edit
from kubectl_consolidate.edits.reconcile import reconcile
from kubectl_consolidate.findings.base import Blocker, Finding, Verdict
from kubectl_consolidate.findings.decisions import OutcomeSummary
from kubectl_consolidate.findings.lifecycle import Deleting
from kubectl_consolidate.scheduling.simulation import SimulationOptions
from kubectl_consolidate.value import Value

CENT_A_MONTH = 0.01 / 730
# Each holds a whole cluster's index. Nodes of one pool or workload ask for the same edits, one after another.
_CLUSTERS_KEPT = 4


class FixResult(Value):
    outcome: OutcomeSummary  # its savings are less the price of the extra nodes
    extra_nodes: Sequence[str] = ()  # the instance types that Karpenter launches for new or restarted pods
    pods_left_pending: int = 0  # of those pods
    nodes_drifted: int = 0

    @property
    def gain(self) -> float:
        return self.outcome.savings.total if self.outcome.savings else 0.0

    @property
    def gains(self) -> bool:
        """A move whose price is not known counts as a gain, unless it takes another node."""
        if self.outcome.verdict not in ("delete", "replace") or self.pods_left_pending:
            return False
        return not self.extra_nodes if self.outcome.savings is None else self.gain >= CENT_A_MONTH

    @property
    def backfires(self) -> bool:
        """Whether it leaves the node blocked, or costs something for no gain."""
        costs = bool(self.extra_nodes or self.pods_left_pending or self.nodes_drifted)
        return self.outcome.verdict == "blocked" or (costs and not self.gains)


class Aftermath(Value):
    """The cluster once Kubernetes has reacted to some edits."""

    engine: Engine
    launched: Sequence[NodeState] = ()
    pods_left_pending: int = 0
    nodes_drifted: int = 0


class FixPricer:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self.aftermath = lru_cache(_CLUSTERS_KEPT)(self._aftermath)

    def _aftermath(self, edits: tuple[Edit, ...]) -> Aftermath:
        before = self._engine
        after = reconcile(before.snapshot, before.pricing, edits)
        engine = Engine(after.snapshot, before.pricing, observed=before.observed)
        return Aftermath(engine, after.provisioned, len(after.pending), len(after.drifted))

    def result(
        self, node: str, edits: Sequence[Edit], passed_over: Sequence[Finding], options: SimulationOptions
    ) -> FixResult:
        """`passed_over` are the node's blockers that no edit is meant for. They are lifted, as are any that pass."""
        after = self.aftermath(tuple(edits))
        outcome = _outcome(after.engine, node, passed_over, options)
        if outcome.savings is not None:
            extra = [after.engine.price_of(state) for state in after.launched]
            outcome = replace(outcome, savings=difference([outcome.savings], extra))
        if after.pods_left_pending:
            outcome = replace(outcome, savings=None)
        extra_nodes = [state.instance_type for state in after.launched]
        return FixResult(outcome, extra_nodes, after.pods_left_pending, after.nodes_drifted)


def _outcome(engine: Engine, node: str, passed_over: Sequence[Finding], options: SimulationOptions) -> OutcomeSummary:
    state = engine.states.get(node)
    if state is None:
        return _without_a_decision("delete", Deleting)
    blockers = engine.blockers(state)
    excused = set(map(_identity, passed_over))
    if state.deleting and not engine.is_stuck(state):
        return _without_a_decision("delete", Deleting)
    standing: list[Blocker] = [each for each in blockers if each.clears == "never" and _identity(each) not in excused]
    lifted = None if standing else Unblocker(engine).lift(state, blockers)
    if lifted is None:
        return _without_a_decision("blocked", type((standing or blockers)[0]))
    unblocked_engine, candidate = lifted
    return unblocked_engine.evaluate_node(candidate, options).summary


def _identity(finding: Finding) -> tuple[str, Ref | None]:
    return finding.code, finding.subject


def _without_a_decision(verdict: Verdict, reason: type[Finding]) -> OutcomeSummary:
    return OutcomeSummary(verdict=verdict, reason=reason, instance_type=None, savings=None)
