"""A plan with all that goes around it: the nodes it leaves, the merges it misses, and the fixes."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property

from kubectl_consolidate.advice.merges import Merge
from kubectl_consolidate.advice.picks import FixSearch, PricedFix, SequenceEntry
from kubectl_consolidate.advice.playbacks import TrialResult
from kubectl_consolidate.analysis.plan.causes import RemainingCause, trace_causes
from kubectl_consolidate.analysis.plan.excess import LowValueMoves
from kubectl_consolidate.analysis.rollout import DriftRollout, rollout_of
from kubectl_consolidate.analysis.why.health import Health
from kubectl_consolidate.analysis.why.pending import PendingGroup
from kubectl_consolidate.analysis.why.reports import NodeAnalyzer, NodeReport, NodeTimer
from kubectl_consolidate.catalog.money import Money, known_sum
from kubectl_consolidate.cluster.json_fields import Hidden
from kubectl_consolidate.cluster.meta import is_true
from kubectl_consolidate.cluster.owners import workload_of
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.state import NodeState
from kubectl_consolidate.disruption.budgets import budget_gaps
from kubectl_consolidate.disruption.engine import Engine
from kubectl_consolidate.edits.base import Edit
from kubectl_consolidate.findings.budget_gaps import BudgetGap
from kubectl_consolidate.findings.pool_blockers import BudgetExhausted, ConsolidateAfter
from kubectl_consolidate.findings.stalls import ClusterNotSynced
from kubectl_consolidate.history.resets.history import Histories
from kubectl_consolidate.playback.impact import Impact
from kubectl_consolidate.playback.launching import Launch
from kubectl_consolidate.playback.plan import Plan, Priced
from kubectl_consolidate.playback.ranges import Range
from kubectl_consolidate.playback.steps import Step
from kubectl_consolidate.playback.trials import Difference, Trials
from kubectl_consolidate.value import Value

# The share of trials from which an undoing is worth a warning.
_OFTEN = 0.25
# A job that runs now has most likely ended by then.
_JOB_SECONDS = 86400


class Tradeoff(Value):
    """What a minimum price improvement does to the plan."""

    evictions_avoided: int
    savings_given_up: Money


class Undoing(Value):
    """A consolidation whose pods may need a node bought for them, which takes back its saving."""

    number: int
    step: Step
    undone: int  # in so many trials
    out_of: int  # the trials that remove its node; 0 if only the one path is known


class Outage(Value):
    """The steps that leave pods without a node."""

    nodes: int
    pods: int
    price: Money  # what they take off the bill
    by_expiry: Hidden[bool]  # whether they are all expiries
    unready_pools: Hidden[Sequence[str]]  # those of their nodes' NodePools that launch nothing, as they are not Ready


class Total(Value):
    """What some nodes cost."""

    nodes: int
    price: Money  # of the nodes whose price is known
    unpriced: int

    @property
    def is_unknown(self) -> bool:
        return 0 < self.nodes == self.unpriced


class PlanReport(Value, dict=True):
    """What Karpenter does to a cluster, what it leaves, and what would save more."""

    snapshot: Snapshot
    engine: Engine  # of the cluster before the plan
    plan: Plan
    histories: Histories
    churning: frozenset[str]  # the nodes whose timers never run out
    pools: Sequence[str]  # those to show; none means all
    remaining: Sequence[NodeReport] = ()
    pending: Sequence[PendingGroup] = ()  # the pods that it leaves without a node
    merges_now: Sequence[Merge] = ()
    merges_after: Sequence[Merge] = ()
    merges_cut_short: bool = False
    search: FixSearch | None = None
    tradeoff: Tradeoff | None = None
    excess: LowValueMoves | None = None
    has_trials: bool = False
    results: Sequence[TrialResult] = ()  # of the trials, or else of the one path alone
    repack: Money | None = None  # the cheapest packing that we found of the same pods
    what_if_effect: Difference | None = None  # against the baseline, on paired seeds

    def shows(self, *states: NodeState) -> bool:
        return not self.pools or any(state.pool_name in self.pools for state in states)

    @property
    def sequence(self) -> Sequence[SequenceEntry]:
        return self.search.sequence if self.search else ()

    @property
    def decisions(self) -> Sequence[PricedFix]:
        return self.search.decisions if self.search else ()

    @property
    def has_advice(self) -> bool:
        return bool(self.sequence or self.decisions)

    @cached_property
    def trials(self) -> Trials:
        return Trials([each.shown for each in self.results])

    @cached_property
    def impact(self) -> list[Impact]:
        """What Karpenter's own moves do, in any trial, to the workloads of the NodePools shown."""
        if not self.pools:
            return self.trials.impact
        pods = (pod for state in self.engine.states.values() if self.shows(state) for pod in state.pods)
        shown = {workload_of(pod, self.snapshot.workloads) for pod in pods}
        return [each for each in self.trials.impact if each.workload in shown]

    @cached_property
    def harms(self) -> list[Impact]:
        """The workloads to warn of: those that lose work or data first, and then those that are hit most often."""
        times = Counter((each.workload, each.effect) for result in self.results for each in result.outcome.impact)
        soon = self.snapshot.now + _JOB_SECONDS
        harms = [
            each for each in self.impact if each.effect == "down" or (each.effect == "work-lost" and each.at < soon)
        ]

        def order(harm: Impact) -> tuple[int, bool, int]:
            replicas = self.plan.workloads.of(harm.workload)
            is_stateless = not (replicas.has_volumes or replicas.needs_majority)
            return -harm.severity, is_stateless, -times[harm.workload, harm.effect]

        return sorted(harms, key=order)

    @cached_property
    def harms_are_certain(self) -> bool:
        """Whether every trial has all of them."""
        harms = {(each.workload, each.effect) for each in self.harms}
        return all(harms <= {(each.workload, each.effect) for each in result.outcome.impact} for result in self.results)

    @cached_property
    def _today(self) -> NodeAnalyzer:
        return NodeAnalyzer(self.engine, histories=self.histories, hypothetical=True)

    @cached_property
    def _shown_states(self) -> dict[str, NodeState]:
        return {name: state for name, state in self.engine.states.items() if self.shows(state)}

    @cached_property
    def unhealthy(self) -> list[NodeReport]:
        """Today's reports on the managed nodes that are not Ready, or that repair acts on."""
        health = Health(self.engine)
        return [self._today.report(state) for state in self._shown_states.values() if state.claim and health.of(state)]

    @cached_property
    def drift(self) -> DriftRollout | None:
        # A node whose expiry has stuck by the end is better explained as it is today.
        at_end = {report.state.name: report for report in self.remaining if not report.state.deleting}
        return rollout_of(
            self.engine,
            self._shown_states,
            lambda state: at_end.get(state.name) or self._today.report(state),
            self.plan.steps,
        )

    @cached_property
    def causes(self) -> list[RemainingCause]:
        """What keeps the nodes that remain, the most expensive first."""
        return trace_causes(self.remaining)

    @cached_property
    def total_before(self) -> Total:
        return self._total(self.plan.before)

    @cached_property
    def total_after(self) -> Total:
        return self._total(self.plan.after)

    @property
    def unpriced(self) -> int:
        return max(self.total_before.unpriced, self.total_after.unpriced)

    @property
    def final_price(self) -> Range[Money]:
        return self.trials.final_price

    @property
    def leaving(self) -> list[Priced]:
        return [each for each in self.plan.leaving if self.shows(each.state)]

    @property
    def provisioned(self) -> list[Launch]:
        """The nodes that are bought outside any step, for pods that are pending or on a draining node."""
        return [each for each in self.plan.provisioned if self.shows(each.state)]

    @cached_property
    def shown_steps(self) -> list[tuple[int, Step]]:
        """The steps that touch the NodePools shown, each with its number in the whole cluster's plan."""
        return [
            (number, step)
            for number, step in enumerate(self.plan.steps, 1)
            if self.shows(*step.nodes, *(launch.state for launch in step.all_launches))
        ]

    @cached_property
    def savings(self) -> Range[Money]:
        price, final = self.total_before.price, self.trials.price_without_outage
        return Range(price.minus(final.high), price.minus(final.median), price.minus(final.low))

    @cached_property
    def outage(self) -> Outage | None:
        steps = [step for _, step in self.shown_steps if step.stranded]
        if not steps:
            return None
        names = {state.pool_name for step in steps for state in step.nodes}
        pools = (self.snapshot.pools[name] for name in sorted(names) if name in self.snapshot.pools)
        return Outage(
            nodes=sum(len(step.nodes) for step in steps),
            pods=sum(step.stranded for step in steps),
            price=known_sum(step.outage for step in steps),
            by_expiry=all(step.method == "expiry" for step in steps),
            unready_pools=[pool.name for pool in pools if not is_true(pool.conditions, "Ready")],
        )

    @cached_property
    def varies(self) -> bool:
        """Whether any trial ends otherwise than the one path does."""
        return len({(each.evictions, each.final_price.total) for each in self.trials.outcomes}) > 1

    @property
    def is_undecided(self) -> bool:
        """Whether Karpenter may make a move that we cannot decide."""
        return bool(self.plan.uncertainty) or any(each.verdict == "unknown" for each in self.remaining)

    @property
    def stall_fix(self) -> Edit | None:
        """The change that gets a stalled controller going again. None beside a sequence, whose commands stand alone."""
        causes = (cause for report in self.remaining for cause in report.causes)
        edits = (cause.first_edit for cause in causes if isinstance(cause.finding, ClusterNotSynced))
        return None if self.sequence else next(filter(None, edits), None)

    @cached_property
    def mostly_saved_at(self) -> float | None:
        """The end of the last wait before nine tenths of the path's saving are made. None if they need no wait."""
        steps = [step for _, step in self.shown_steps if not step.stranded]
        left = whole = known_sum(step.savings for step in steps).total
        for step in steps:
            left -= step.savings.total if step.savings else 0
            if left <= whole / 10:
                return step.not_before
        return None

    @cached_property
    def undoings(self) -> list[Undoing]:
        """The steps that are likely to be undone."""
        found = (self._undoing(number, step) for number, step in self.shown_steps if step.consolidates)
        return [each for each in found if each]

    def _undoing(self, number: int, step: Step) -> Undoing | None:
        undone = out_of = 0
        # The trials launch other nodes than the path does, so they can speak only of today's.
        if self.has_trials and (names := [state.name for state in step.nodes if not state.planned]):
            counts = [(self.trials.times_undone[name], self.trials.times_removed[name]) for name in names]
            undone, out_of = min(counts, key=lambda count: count[0] / (count[1] or 1))
        is_likely = undone > 1 and undone >= out_of * _OFTEN
        return Undoing(number, step, undone, out_of) if is_likely or step.undone else None

    @cached_property
    def saving_is_in_doubt(self) -> bool:
        """Whether every step that saves anything is likely to be undone, or repeats one that was."""
        doubtful = {each.number for each in self.undoings}
        rest = (step for number, step in self.shown_steps if number not in doubtful)
        return bool(doubtful) and all(state.planned for step in rest for state in step.nodes)

    @property
    def budget_openings(self) -> list[float]:
        """One time for each node that only a scheduled budget keeps."""
        held = (report.deciding for report in self.remaining)
        return [each.opens_at for each in held if isinstance(each, BudgetExhausted) and each.opens_at is not None]

    @cached_property
    def timers(self) -> list[NodeTimer]:
        """The timers that have been reset and are running or will be reset again. Those held by churn come first."""
        held = {report.state.name for report in self.remaining if report.forecast and report.forecast.starves}
        states = sorted((each.state for each in self.plan.before), key=lambda state: state.name not in held)
        timers = (NodeTimer(state, self.snapshot, self.histories) for state in states if self.shows(state))
        reset = (timer for timer in timers if timer.consolidate_after and timer.history.resets)
        return [timer for timer in reset if timer.forecast.recurring or not timer.state.marked_consolidatable]

    @cached_property
    def needs_action(self) -> bool:
        """Whether a node that remains needs someone to act."""
        awaited = (self.engine.sync.awaited_by(each.state) for each in self.plan.before if self.shows(each.state))
        if any(stall and stall.lasting for stall in awaited):
            return True
        if self.plan.finished:
            return any(report.needs_action or self._outlasts_horizon(report) for report in self.remaining)
        # A plan that was cut short has not looked at what remains.
        analyzer = NodeAnalyzer(self.engine)
        return any(analyzer.report(state).needs_action for state in self.engine.states.values() if self.shows(state))

    @cached_property
    def budget_gaps(self) -> list[BudgetGap]:
        """The gaps in a schedule through which pods can move, in the NodePools shown."""
        engine = self.engine
        pools = (pool for name, pool in self.snapshot.pools.items() if not self.pools or name in self.pools)
        return [
            gap
            for pool in pools
            if any(budget.schedule for budget in pool.budgets) and not engine.allowance(pool.name, "Empty").error
            for gap in budget_gaps(pool, self.snapshot.now)
            if gap.lets_pods_move
        ]

    def _outlasts_horizon(self, report: NodeReport) -> bool:
        """Return whether the node waits for longer than the horizon, which makes the wait a blocker."""
        ends = (
            cause.finding.eligible_at if isinstance(cause.finding, ConsolidateAfter) else cause.wait_ends_at
            for cause in report.blockers
        )
        return any(at is not None and at - self.plan.end.now > self.plan.horizon for at in ends)

    def _total(self, nodes: Sequence[Priced]) -> Total:
        prices = [each.price for each in nodes if self.shows(each.state)]
        return Total(len(prices), self.plan.cost_of(nodes, self.pools), prices.count(None))
