"""One node's whole answer: the verdict, every cause, the fixes and what they save."""

from collections.abc import Sequence
from functools import cached_property
from typing import Literal, TypeVar

from kubectl_consolidate.advice.lifting import against_churn
from kubectl_consolidate.advice.named_node import FixRanker
from kubectl_consolidate.advice.near_misses import NearMiss, ReplacementOptions
from kubectl_consolidate.advice.node_outcomes import Unblocker
from kubectl_consolidate.advice.offers import Cause, ExplainedNode, Fix, Offers, Outcome
from kubectl_consolidate.advice.proposals import proposals, without_older_family
from kubectl_consolidate.advice.requests import describe_young_vpa
from kubectl_consolidate.analysis.why.contradictions import LastKarpenterEvent, contradiction, deciding_bugs, last_said
from kubectl_consolidate.analysis.why.explanations import explained, outside_influences
from kubectl_consolidate.analysis.why.health import Health
from kubectl_consolidate.analysis.why.observations import Observer
from kubectl_consolidate.cluster.meta import Ref, true_since
from kubectl_consolidate.cluster.owners import workload_of
from kubectl_consolidate.cluster.recording import Reset
from kubectl_consolidate.cluster.rules import Rules
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.state import NodeState
from kubectl_consolidate.disruption import missing_inputs
from kubectl_consolidate.disruption.blockers import timer_ends_at
from kubectl_consolidate.disruption.candidates import Candidate
from kubectl_consolidate.disruption.engine import Engine
from kubectl_consolidate.edits.base import Edit
from kubectl_consolidate.edits.pools import MODEST_TIMER, HoldDrift
from kubectl_consolidate.findings.base import Blocker, Finding, Verdict
from kubectl_consolidate.findings.capacity import CheaperOffering, OfferingUnavailable
from kubectl_consolidate.findings.decisions import NoCheaperReplacement, PodsUnschedulable, SpotToSpotDisabled
from kubectl_consolidate.findings.informing import (
    Contradiction,
    DestinationsInTimer,
    DisagreesWithKarpenter,
    MarkFlaps,
    OutsideInfluence,
)
from kubectl_consolidate.findings.lifecycle import Deleting, Gone, NotManaged, Successor
from kubectl_consolidate.findings.outranking import Drifted, NodeUnhealthy, Outranking
from kubectl_consolidate.findings.pool_blockers import ConsolidateAfter, ConsolidationDisabled
from kubectl_consolidate.findings.stalls import ClusterNotSynced
from kubectl_consolidate.history.record import KarpenterRecord
from kubectl_consolidate.history.removals import Removal
from kubectl_consolidate.history.resets.forecast import Forecast
from kubectl_consolidate.history.resets.history import Histories, History
from kubectl_consolidate.history.surprises import surprises_of
from kubectl_consolidate.scheduling.resources import requested_on
from kubectl_consolidate.scheduling.simulation import SimulationOptions
from kubectl_consolidate.value import replace

_GONE_CAUSES = {"Interrupted": "interrupted", "Unknown": "unknown"}

# What is worked out for each cause.
Fixes = Literal["none", "listed", "simulated"]
_Found = TypeVar("_Found", bound=Finding)


class NodeTimer:
    """A node's consolidateAfter timer. Its resets are looked up on first use, because most are never shown."""

    def __init__(self, state: NodeState, snapshot: Snapshot, histories: Histories) -> None:
        pool = snapshot.pools.get(state.pool_name)
        self.state = state
        self.has_pool = pool is not None
        self.consolidate_after = pool.consolidate_after if pool else None
        self.ends_at = timer_ends_at(state, self.consolidate_after)
        self._histories = histories

    @property
    def is_never(self) -> bool:
        """Whether the NodePool says `consolidateAfter: Never`."""
        return self.has_pool and self.consolidate_after is None

    @property
    def marked_at(self) -> float | None:
        """When the NodeClaim became Consolidatable, if it is."""
        return true_since(self.state.claim.conditions, "Consolidatable") if self.state.claim else None

    @cached_property
    def last_reset(self) -> Reset | None:
        return self._histories.last_reset(self.state)

    @cached_property
    def history(self) -> History:
        return self._histories.of(self.state)

    @cached_property
    def forecast(self) -> Forecast:
        return self._histories.forecast(self.state, self.consolidate_after)


class NodeReport(ExplainedNode, kw_only=True):
    """The answer for a node that still exists."""

    verdict: Verdict
    timer: NodeTimer
    rules: Rules
    overriding: Outranking | None = None  # what happens to the node whatever its verdict
    unhealthy: NodeUnhealthy | None = None
    last_event: LastKarpenterEvent | None = None
    forecast: Forecast | None = None

    @property
    def deciding(self) -> Finding:
        """The first blocker, or else the finding that gives the verdict."""
        return self.causes[0].finding

    @property
    def reason(self) -> str:
        return self.deciding.code

    def found(self, kind: type[_Found]) -> _Found | None:
        """Return its first finding of a kind."""
        return next((cause.finding for cause in self.causes if isinstance(cause.finding, kind)), None)

    def lasts(self, blocker: Cause) -> bool:
        """Return whether waiting leaves the blocker in place. It clears churn that leaves Karpenter time to act."""
        starved = self.forecast is not None and self.forecast.starves
        return blocker.finding.clears == "never" or (starved and blocker.finding.clears == "recurring")

    @property
    def needs_action(self) -> bool:
        stalled = isinstance(self.overriding, ClusterNotSynced) and self.overriding.lasting
        stays_unhealthy = self.unhealthy is not None and self.unhealthy.clears == "never" and bool(self.state.claim)
        return stalled or stays_unhealthy or self.verdict == "unknown" or any(map(self.lasts, self.blockers))

    @property
    def influence(self) -> Cause | None:
        """For a kept node, what beyond its own pods keeps it from moving."""
        if self.verdict != "keep" or not self.outcome:
            return None
        # A pod that fits nowhere is the better headline, unless that is for lack of capacity.
        wanted = OfferingUnavailable if isinstance(self.deciding, PodsUnschedulable) else OutsideInfluence
        return next((cause for cause in self.outcome.causes if isinstance(cause.finding, wanted)), None)

    @property
    def leading_cause(self) -> Cause | None:
        """The cause that matters more than the verdict's own, if there is one."""
        drift = self.found(Drifted)
        held_drift = drift if drift and drift.own_holder else None
        leading = self.unhealthy or self.overriding or held_drift
        return next((cause for cause in self.causes if cause.finding is leading), self.influence)

    @property
    def usage(self) -> dict[str, float]:
        """The share of its cpu and memory that its pods request."""
        return requested_shares(self.state, self.rules)

    @property
    def undecided(self) -> bool:
        """Whether the inputs cannot say what happens to it, now or once unblocked."""
        return self.outcome is not None and self.outcome.decision.verdict == "unknown"


class NodeAnalyzer:
    """Builds each node's answer. `pods_explained` bounds the refusals that it keeps for one.

    What Karpenter said, or failed to do, tells nothing about a `hypothetical` cluster, which it has never seen.
    """

    def __init__(
        self,
        engine: Engine,
        *,
        fixes: Fixes = "listed",
        pods_explained: int = 3,
        histories: Histories | None = None,
        hypothetical: bool = False,
    ) -> None:
        self.engine = engine
        self.histories = histories or Histories(engine.snapshot)
        self.record = KarpenterRecord(engine)
        self.observer = Observer(engine, self.record)
        self.offers = Offers(engine)
        self._health = Health(engine)
        self._unblocker = Unblocker(engine)
        self._simulation = SimulationOptions(explained=pods_explained)
        self._lists_fixes = fixes != "none"
        self._tester = FixRanker(engine, self.offers) if fixes == "simulated" else None
        self._hypothetical = hypothetical

    def report(self, state: NodeState) -> NodeReport:
        timer = NodeTimer(state, self.engine.snapshot, self.histories)
        report = NodeReport(state, price=None, causes=[], verdict="unmanaged", timer=timer, rules=self.engine.rules)
        if state.claim is None:
            return self._with_health(self._without_claim(report))
        report = self._with_observations(self._with_verdict(report))
        report = self._with_health(_without_fixes_that_raise_bill(report))
        return report if self._hypothetical else self._with_last_event(report)

    def departure(self, name: str) -> Gone:
        """Return what the record says of a Node or NodeClaim that is gone."""
        removal = self.record.departed[name]
        life = removal.life
        started_at = life.leaving_at or removal.decided_at
        gone = Gone(
            node=Ref("Node" if name == life.node else "NodeClaim", "", name),
            started_at=started_at,
            gone_at=life.removed_at or life.drained_at or started_at,
            cause=_GONE_CAUSES.get(removal.reason, removal.reason),
            confidence="certain" if removal.certain else "likely",
            interruption=life.detail if removal.reason == "Interrupted" else None,
            surprises=surprises_of(self.record, removal),
        )
        if removal.move is None:
            return gone
        together = [each.name for each in removal.together]
        return replace(gone, method=removal.move.method, together=together, replaced_by=_successors(removal))

    def forecast(self, state: NodeState) -> Forecast | None:
        pool = self.engine.snapshot.pools.get(state.pool_name)
        return self.histories.forecast(state, pool.consolidate_after) if pool and not state.deleting else None

    def _without_claim(self, report: NodeReport) -> NodeReport:
        snapshot, has_label = self.engine.snapshot, bool(report.state.pool_name)
        may_have_claim = has_label and "NodeClaim" in snapshot.partial_kinds
        if may_have_claim and (partial := missing_inputs.partial_input(snapshot)):
            return replace(report, verdict="unknown", causes=[Cause(partial)])
        return replace(report, causes=[Cause(NotManaged(node=report.state.ref, has_node_pool_label=has_label))])

    def _with_verdict(self, report: NodeReport) -> NodeReport:
        """Add what blocks the node, and what consolidation does with it once nothing does."""
        engine, state = self.engine, report.state
        forecast = self.forecast(state)
        found = [self._with_history(finding, forecast) for finding in engine.blockers(state)]
        blockers = self._fixes_for_blockers(state, found, forecast)
        causes, outcome = blockers, None
        if lifted := self._unblocker.lift(state, found):
            unblocked_engine, candidate = lifted
            outcome = self._outcome(unblocked_engine, candidate, blockers)
            if blockers and (unchecked := missing_inputs.unchecked_blockers(engine.snapshot, candidate, engine.rules)):
                causes = [*blockers, Cause(unchecked)]
        report = replace(report, price=engine.price_of(state), outcome=outcome, blockers=blockers, forecast=forecast)
        if outcome and not blockers:
            return replace(report, verdict=outcome.decision.verdict, causes=outcome.causes)
        return replace(report, verdict="blocked", causes=causes)

    def _with_history(self, finding: Blocker, forecast: Forecast | None) -> Blocker:
        """Add to a running timer the churn that resets it, and to a deletion the nodes that replace this one."""
        if isinstance(finding, ConsolidateAfter) and forecast and forecast.recurring:
            return replace(finding, forecast=forecast.outcome, culprits=forecast.culprits)
        if isinstance(finding, Deleting) and not self._hypothetical:
            removal = self.record.under_way.get(finding.node.name)
            return replace(finding, replaced_by=_successors(removal)) if removal else finding
        return finding

    def _fixes_for_blockers(self, state: NodeState, found: Sequence[Blocker], forecast: Forecast | None) -> list[Cause]:
        if not self._lists_fixes:
            return [Cause(finding) for finding in found]
        if any(isinstance(finding, ConsolidationDisabled) for finding in found):
            forecast = self.histories.forecast(state, MODEST_TIMER)
        blockers = self.offers.for_blockers(state, found, forecast)
        return self._tester.test_blockers(state.name, blockers) if self._tester else blockers

    def _outcome(self, engine: Engine, candidate: Candidate, blockers: Sequence[Cause]) -> Outcome:
        decision = engine.evaluate_node(candidate, self._simulation)
        misses: list[NearMiss] = []
        has_misses = decision.finding.has_near_misses or isinstance(decision.finding, SpotToSpotDisabled)
        if self._lists_fixes and has_misses and decision.simulation and candidate.price:
            options = ReplacementOptions(engine, candidate, decision.simulation.new_nodes[0])
            misses = options.near_misses(decision.finding)
        fixes = []
        if self._tester:
            proposed = proposals(engine, candidate, decision, misses)
            fixes = self._tester.test_proposals(candidate.name, proposed, blockers, decision)
            fixes += map(Fix, without_older_family(engine, candidate, misses))
        influences = list(outside_influences(engine, self.histories, candidate, decision))
        deciding = explained(engine, decision)
        if isinstance(deciding, NoCheaperReplacement):
            is_offered = any(isinstance(each, CheaperOffering) for each in influences)
            deciding = replace(deciding, cheaper_type_fits=is_offered or any(not miss.short_by for miss in misses))
        causes = [Cause(deciding, fixes)]
        for finding in influences:
            cause = Cause(finding, [Fix(change) for change in self._for_closed_destinations(finding)])
            causes.append(self._tested(candidate.state, cause, blockers))
        why_no_cut = ""
        if any(miss.short_by for miss in misses) and all(fix.change.kind != "request" for fix in fixes):
            workloads = (workload_of(pod, engine.snapshot.workloads) for pod in candidate.simulated_pods)
            why_no_cut = describe_young_vpa(engine.snapshot.usage, workloads)
        return Outcome(decision, causes, misses, candidate, why_no_cut)

    def _tested(self, state: NodeState, cause: Cause, blockers: Sequence[Cause]) -> Cause:
        return self._tester.test(state.name, cause, blockers) if self._tester else cause

    def _for_closed_destinations(self, finding: Finding) -> list[Edit]:
        if not isinstance(finding, DestinationsInTimer):
            return []
        for closed in finding.nodes:
            if closed.never_opens:
                state = self.engine.states[closed.node.name]
                return list(against_churn(state.pool_name, self.forecast(state)))
        return []

    def _with_observations(self, report: NodeReport) -> NodeReport:
        """Add what outranks the verdict, such as drift, and what is only worth knowing."""
        engine, state, forecast = self.engine, report.state, report.forecast
        move = report.outcome.decision if report.outcome and report.verdict in ("delete", "replace") else None
        outranking = self.observer.outranking(state, move, hypothetical=self._hypothetical)
        observed = [*outranking, *self.observer.informing(state, [cause.finding for cause in report.blockers], move)]
        if forecast and forecast.recurring and state.marked_consolidatable:
            pool, marked_for = engine.snapshot.pools[state.pool_name], forecast.marked_for or 0.0
            observed.append(MarkFlaps(pool=pool.ref, culprits=forecast.culprits, marked_for_seconds=marked_for))
        if not self._hypothetical and (found := contradiction(engine, self.histories, state)):
            observed.append(found)
        if self._tester and report.outcome and not report.blockers:
            observed += deciding_bugs(engine, report.outcome.candidate, report.outcome.decision)
        return replace(
            report,
            causes=[*report.causes, *(self._with_fixes(report, finding) for finding in observed)],
            overriding=next((finding for finding in outranking if finding.overrides), None),
        )

    def _with_fixes(self, report: NodeReport, finding: Finding) -> Cause:
        if not self._lists_fixes:
            return Cause(finding)
        if isinstance(finding, Drifted) and finding.own_holder:
            # A simulation tells what consolidation does, which is not what these fixes are for.
            return Cause(finding, self.offers.for_finding(report.state, finding.own_holder, None).fixes)
        if isinstance(finding, Drifted) and finding.loops and not finding.held_for_good:
            return Cause(finding, [Fix(HoldDrift(finding.pool))])
        cause = self.offers.for_finding(report.state, finding, report.forecast)
        return self._tested(report.state, cause, report.blockers)

    def _with_health(self, report: NodeReport) -> NodeReport:
        finding = self._health.of(report.state)
        if finding is None:
            return report
        waits_in_vain = finding.is_dead and bool(finding.holders)
        is_kept = report.verdict in ("keep", "unmanaged") or waits_in_vain or any(map(report.lasts, report.blockers))
        finding = replace(finding, stays=is_kept and not isinstance(report.overriding, Drifted))
        blockers = report.blockers
        # Nothing on a dead node ends by waiting or is worth loosening a rule for, so one fix serves every blocker.
        if finding.is_dead and (finding.holders or not finding.is_leaving):
            blockers = [Cause(cause.finding, cleared_earlier=True) for cause in blockers]
        own = self.offers.for_finding(report.state, finding, None)
        return replace(
            report,
            unhealthy=finding,
            overriding=finding if finding.overrides else report.overriding,
            blockers=blockers,
            causes=[*blockers, *report.causes[len(blockers) :], own],
        )

    def _with_last_event(self, report: NodeReport) -> NodeReport:
        """Add what Karpenter last said about the node, and a finding if we disagree with it."""
        found = {type(cause.finding) for cause in report.causes}
        if report.outcome:
            found.add(type(report.outcome.decision.finding))
        last = last_said(self.record.events, report.state, report.verdict, found, self.engine.now)
        if last is None:
            return report
        if last.agreement == "agrees" and report.found(Contradiction):
            return replace(report, last_event=replace(last, agreement="disagrees"))
        if last.agreement != "disagrees":
            return replace(report, last_event=last)
        disagreement = DisagreesWithKarpenter(
            node=report.state.ref, message=last.event.message, said_at=last.event.last_at, cause=last.cause
        )
        return replace(report, last_event=last, causes=[*report.causes, Cause(disagreement)])


def _without_fixes_that_raise_bill(report: NodeReport) -> NodeReport:
    """Drop the fixes of blockers that only keep a commitment in use, unless the node has to go anyway."""
    if not (report.savings and report.savings.strands_commitment and report.outcome) or report.overriding:
        return report
    if any(fix.gains for cause in (*report.blockers, *report.outcome.causes) for fix in cause.fixes):
        return report
    blockers = [replace(cause, fixes=(), cleared_earlier=False) for cause in report.blockers]
    return replace(report, blockers=blockers, causes=[*blockers, *report.causes[len(blockers) :]])


def _successors(removal: Removal) -> list[Successor]:
    return [
        Successor(node_claim=each.claim, node=each.node or None, instance_type=each.instance_type or None)
        for each in removal.replaced_by
    ]


def requested_shares(state: NodeState, rules: Rules) -> dict[str, float]:
    """Return the share of the node's cpu and memory that its pods request."""
    requested = requested_on(state.pods, rules)
    return {
        name: requested.get(name, 0) / total for name in ("cpu", "memory") if (total := state.allocatable.get(name))
    }
