"""One node's whole answer: the verdict, every cause, the fixes and what they save."""

from collections.abc import Iterator, Sequence

from kubectl_consolidate.advice.lifting import against_churn
from kubectl_consolidate.advice.named_node import FixRanker
from kubectl_consolidate.advice.near_misses import NearMiss, near_misses
from kubectl_consolidate.advice.node_outcomes import Unblocker
from kubectl_consolidate.advice.offers import Cause, ExplainedNode, Fix, Offers, Outcome
from kubectl_consolidate.advice.proposals import proposals, without_older_family
from kubectl_consolidate.advice.requests import describe_young_vpa
from kubectl_consolidate.analysis.why.capacity import lacks_offerings
from kubectl_consolidate.analysis.why.contradictions import BugFinder, LastKarpenterEvent, contradictions, last_said
from kubectl_consolidate.analysis.why.departures import with_successors
from kubectl_consolidate.analysis.why.explanations import explained, outside_influences
from kubectl_consolidate.analysis.why.health import Health
from kubectl_consolidate.analysis.why.observations import Observer
from kubectl_consolidate.analysis.why.surprises import MoveSurprises
from kubectl_consolidate.analysis.why.timer import NodeTimer
from kubectl_consolidate.cluster.owners import workload_of
from kubectl_consolidate.cluster.rules import Rules
from kubectl_consolidate.cluster.state import NodeState
from kubectl_consolidate.disruption import missing_inputs
from kubectl_consolidate.disruption.candidates import Candidate
from kubectl_consolidate.disruption.engine import Engine
from kubectl_consolidate.edits.base import Edit
from kubectl_consolidate.edits.pools import MODEST_TIMER, HoldDrift
from kubectl_consolidate.findings.base import Blocker, Finding, Verdict
from kubectl_consolidate.findings.capacity import CheaperOffering, OfferingUnavailable
from kubectl_consolidate.findings.contradictions import Contradiction
from kubectl_consolidate.findings.decisions import NoCheaperReplacement, PodsUnschedulable, SpotToSpotDisabled
from kubectl_consolidate.findings.informing import (
    DestinationsInTimer,
    DisagreesWithKarpenter,
    MarkFlaps,
    OutsideInfluence,
)
from kubectl_consolidate.findings.lifecycle import Deleting, NotManaged
from kubectl_consolidate.findings.outranking import Drifted, NodeUnhealthy, Outranking
from kubectl_consolidate.findings.pool_blockers import ConsolidateAfter, ConsolidationDisabled
from kubectl_consolidate.findings.stalls import ClusterNotSynced
from kubectl_consolidate.history.record import KarpenterRecord
from kubectl_consolidate.history.resets.forecast import Forecast
from kubectl_consolidate.history.resets.history import Histories
from kubectl_consolidate.scheduling.resources import requested_on
from kubectl_consolidate.scheduling.simulation import SimulationOptions
from kubectl_consolidate.value import replace


class NodeReport(ExplainedNode, kw_only=True):
    verdict: Verdict
    reason: str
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
    def drift(self) -> Drifted | None:
        return next((cause.finding for cause in self.causes if isinstance(cause.finding, Drifted)), None)

    @property
    def overridden_by(self) -> str:
        return self.overriding.code if self.overriding else ""

    def lasts(self, blocker: Cause) -> bool:
        """Churn that leaves Karpenter time to act recurs, but waiting does clear it."""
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
        held_drift = self.drift if self.drift and self.drift.own_holder else None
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
    """`thorough` carries out each fix in a simulation; `pods_explained` bounds the refusals kept per node.

    What Karpenter said, or failed to do, tells nothing about a `hypothetical` cluster, which it has never seen.
    """

    def __init__(
        self,
        engine: Engine,
        *,
        thorough: bool = False,
        pods_explained: int = 3,
        histories: Histories | None = None,
        hypothetical: bool = False,
    ) -> None:
        self.engine = engine
        self.histories = histories or Histories(engine.snapshot)
        self.record = KarpenterRecord(engine)
        self._surprises = MoveSurprises(engine)
        self._observer = Observer(engine, self.record)
        self._health = Health(engine)
        self._unblocker = Unblocker(engine)
        self._bugs = BugFinder(engine) if thorough else None
        self._simulation = SimulationOptions(explained=pods_explained)
        self._offers = Offers(engine)
        self.rater = self._offers.rater
        self._tester = FixRanker(engine, self._offers) if thorough else None
        self._hypothetical = hypothetical

    def report(self, state: NodeState) -> NodeReport:
        if state.claim is None:
            return self._with_health(self._unmanaged(state))
        report = self._verdict(state)
        report = self._with_health(_without_fixes_that_raise_bill(self._with_observations(report)))
        return report if self._hypothetical else self._with_last_event(report)

    def _unmanaged(self, state: NodeState) -> NodeReport:
        snapshot = self.engine.snapshot
        may_have_claim = state.pool_name and "NodeClaim" in snapshot.partial_kinds
        partial = missing_inputs.partial_input(snapshot) if may_have_claim else None
        finding = partial or NotManaged(node=state.ref, has_node_pool_label=bool(state.pool_name))
        return NodeReport(
            state=state,
            price=None,
            verdict="unknown" if partial else "unmanaged",
            reason=finding.code,
            causes=[Cause(finding)],
            timer=NodeTimer(state, self.engine.snapshot, self.histories),
            rules=self.engine.rules,
        )

    def _verdict(self, state: NodeState) -> NodeReport:
        """Finds what blocks the node, and what consolidation does with it once nothing does."""
        engine = self.engine
        forecast = self.forecast(state)
        found = [_with_forecast(finding, forecast) for finding in engine.blockers(state)]
        if state.deleting and not self._hypothetical:
            found = [with_successors(each, self.record) if isinstance(each, Deleting) else each for each in found]
        is_disabled = any(isinstance(finding, ConsolidationDisabled) for finding in found)
        outlook = self.histories.forecast(state, MODEST_TIMER) if is_disabled else forecast
        blockers = self._offers.for_blockers(state, found, outlook)
        if self._tester:
            blockers = self._tester.test_blockers(state.name, blockers)
        outcome = unchecked = None
        if lifted := self._unblocker.lift(state, found):
            unblocked_engine, candidate = lifted
            outcome = self._outcome(unblocked_engine, candidate, blockers)
            if blockers:
                unchecked = missing_inputs.unchecked_blockers(engine.snapshot, candidate, engine.rules)
        verdict: Verdict
        if blockers:
            verdict, reason = "blocked", found[0].code
            causes = [*blockers, Cause(unchecked)] if unchecked else blockers
        else:
            assert outcome
            verdict, reason = outcome.decision.verdict, outcome.decision.reason
            causes = outcome.causes
        return NodeReport(
            state=state,
            price=engine.price_of(state),
            verdict=verdict,
            reason=reason,
            causes=causes,
            timer=NodeTimer(state, engine.snapshot, self.histories),
            rules=engine.rules,
            outcome=outcome,
            blockers=blockers,
            forecast=forecast,
        )

    def _with_observations(self, report: NodeReport) -> NodeReport:
        """Adds what outranks the verdict, such as drift, and what is only worth knowing."""
        state, forecast = report.state, report.forecast
        move = report.outcome.decision if report.outcome and report.verdict in ("delete", "replace") else None
        outranking = self._observer.outranking(state, move, hypothetical=self._hypothetical)
        informing = self._observer.informing(state, [cause.finding for cause in report.blockers], report.verdict)
        surprises = self._surprises.about(state, move) if move else ()
        observed = [*outranking, *informing, *surprises, *_flapping(self.engine, state, forecast)]
        if not self._hypothetical:
            observed += contradictions(self.engine, self.histories, state)
        if self._bugs and report.outcome and not report.blockers:
            observed += self._bugs.deciding(report.outcome.candidate, report.outcome.decision)
        if not observed:
            return report
        return replace(
            report,
            causes=[*report.causes, *(self._with_fixes(report, finding) for finding in observed)],
            overriding=next((finding for finding in outranking if finding.overrides), None),
        )

    def _with_fixes(self, report: NodeReport, finding: Finding) -> Cause:
        if isinstance(finding, Drifted) and finding.own_holder:
            # A simulation tells what consolidation does, which is not what these fixes are for.
            return Cause(finding, self._offers.for_finding(report.state, finding.own_holder, None).fixes)
        if isinstance(finding, Drifted) and finding.loops and not finding.held_for_good:
            return Cause(finding, [Fix(HoldDrift(finding.pool))])
        cause = self._offers.for_finding(report.state, finding, report.forecast)
        return self._tested(report.state, cause, report.blockers)

    def _with_health(self, report: NodeReport) -> NodeReport:
        """Nothing on a dead node ends by waiting or is worth loosening a rule for, so one fix serves every blocker."""
        finding = self._health.of(report.state)
        if finding is None:
            return report
        waits_in_vain = finding.is_dead and bool(finding.holders)
        is_kept = report.verdict in ("keep", "unmanaged") or waits_in_vain or any(map(report.lasts, report.blockers))
        finding = replace(finding, stays=is_kept and not isinstance(report.overriding, Drifted))
        blockers = report.blockers
        if finding.is_dead and (finding.holders or not finding.is_leaving):
            blockers = [Cause(cause.finding, cleared_earlier=True) for cause in blockers]
        own = self._offers.for_finding(report.state, finding, None)
        return replace(
            report,
            unhealthy=finding,
            overriding=finding if finding.overrides else report.overriding,
            blockers=blockers,
            causes=[*blockers, *report.causes[len(blockers) :], own],
        )

    def _with_last_event(self, report: NodeReport) -> NodeReport:
        """Adds what Karpenter last said about the node, and a finding if we disagree with it."""
        found = {type(cause.finding) for cause in report.causes}
        if report.outcome:
            found.add(type(report.outcome.decision.finding))
        last = last_said(self.record.events, report.state, report.verdict, found, self.engine.now)
        if last is None:
            return report
        if last.agreement == "agrees" and any(isinstance(cause.finding, Contradiction) for cause in report.causes):
            return replace(report, last_event=replace(last, agreement="disagrees"))
        if last.agreement != "disagrees":
            return replace(report, last_event=last)
        disagreement = DisagreesWithKarpenter(
            node=report.state.ref, message=last.event.message, said_at=last.event.last_at, cause=last.cause
        )
        return replace(report, last_event=last, causes=[*report.causes, Cause(disagreement)])

    def forecast(self, state: NodeState) -> Forecast | None:
        pool = self.engine.snapshot.pools.get(state.pool_name)
        return self.histories.forecast(state, pool.consolidate_after) if pool and not state.deleting else None

    def _outcome(self, engine: Engine, candidate: Candidate, blockers: Sequence[Cause]) -> Outcome:
        decision = engine.evaluate_node(candidate, self._simulation)
        misses: list[NearMiss] = []
        has_misses = decision.finding.has_near_misses or isinstance(decision.finding, SpotToSpotDisabled)
        if has_misses and decision.simulation and candidate.price:
            misses = near_misses(engine, candidate, decision.simulation.new_nodes[0], decision.finding)
        fixes = []
        if self._tester:
            proposed = proposals(engine, candidate, decision, misses)
            fixes = self._tester.test_proposals(candidate.name, proposed, blockers, decision)
            fixes += map(Fix, without_older_family(engine, candidate, misses))
        influences = [*outside_influences(engine, self.histories, candidate, decision)]
        influences += lacks_offerings(engine, candidate, decision)
        deciding = explained(engine, decision)
        if isinstance(deciding, NoCheaperReplacement):
            fits = any(not miss.short_by for miss in misses) or any(
                isinstance(each, CheaperOffering) for each in influences
            )
            deciding = replace(deciding, cheaper_type_fits=fits)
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


def _without_fixes_that_raise_bill(report: NodeReport) -> NodeReport:
    """A blocker that only keeps a commitment in use is best left in place, unless the node has to go anyway."""
    if not (report.savings and report.savings.strands_commitment and report.outcome) or report.overriding:
        return report
    if any(fix.gains for cause in (*report.blockers, *report.outcome.causes) for fix in cause.fixes):
        return report
    blockers = [replace(cause, fixes=(), cleared_earlier=False) for cause in report.blockers]
    return replace(report, blockers=blockers, causes=[*blockers, *report.causes[len(blockers) :]])


def _flapping(engine: Engine, state: NodeState, forecast: Forecast | None) -> Iterator[Finding]:
    if forecast and forecast.recurring and state.marked_consolidatable:
        pool = engine.snapshot.pools[state.pool_name]
        yield MarkFlaps(pool=pool.ref, culprits=forecast.culprits, marked_for_seconds=forecast.marked_for or 0.0)


def _with_forecast(finding: Blocker, forecast: Forecast | None) -> Blocker:
    if not isinstance(finding, ConsolidateAfter) or forecast is None or not forecast.recurring:
        return finding
    return replace(finding, forecast=forecast.outcome, culprits=forecast.culprits)


def requested_shares(state: NodeState, rules: Rules) -> dict[str, float]:
    """Return the share of the node's cpu and memory that its pods request."""
    requested = requested_on(state.pods, rules)
    return {
        name: requested.get(name, 0) / total for name in ("cpu", "memory") if (total := state.allocatable.get(name))
    }
