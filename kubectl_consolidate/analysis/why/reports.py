"""One node's whole answer: the verdict, every cause, the fixes and what they save."""

from collections.abc import Iterator, Sequence

from kubectl_consolidate.analysis.fixes.proposals import proposals
from kubectl_consolidate.analysis.fixes.remedies import remedies, timer_remedies
from kubectl_consolidate.analysis.why.explanations import explained, outside_influences
from kubectl_consolidate.analysis.why.karpenter_events import LastKarpenterEvent, NodeEvents
from kubectl_consolidate.analysis.why.near_misses import NearMiss, near_misses
from kubectl_consolidate.analysis.why.observations import Observer
from kubectl_consolidate.analysis.why.unblocking import Unblocker
from kubectl_consolidate.catalog.money import Money
from kubectl_consolidate.churn.forecast import Forecast
from kubectl_consolidate.churn.history import Histories
from kubectl_consolidate.cluster.state import NodeState
from kubectl_consolidate.disruption import missing_inputs
from kubectl_consolidate.disruption.candidates import Candidate
from kubectl_consolidate.disruption.decisions import Decision
from kubectl_consolidate.disruption.engine import Engine
from kubectl_consolidate.disruption.findings import Finding, Verdict
from kubectl_consolidate.edits.changes import Change, applied
from kubectl_consolidate.scheduling.simulation import SimulationOptions
from kubectl_consolidate.value import Value

_PRICE_REFUSALS = ("NoCheaperReplacement", "SpotToSpotTooFewOptions", "MinValuesUnmet")
_INFLUENCES = ("ReservedForDrainingPods", "ReservedForPendingPods", "DestinationsInTimer")
# Trying a fix means indexing the cluster again, so a larger cluster gets fewer tries.
_PODS_INDEXED_FOR_FIXES = 60_000
_MOST_TRIES = 8


class Fix(Value):
    change: Change
    result: Decision | None = None  # the node's outcome with the change made; None if not simulated
    nodes_freed: int | None = None  # by a cluster-wide change, this one included


class Cause(Value):
    finding: Finding
    fixes: Sequence[Fix] = ()  # alternatives


class Outcome(Value):
    """What consolidation does with a node, or would do if nothing blocked it."""

    decision: Decision
    causes: list[Cause]  # the deciding one first
    near_misses: Sequence[NearMiss]
    candidate: Candidate


class NodeReport(Value):
    state: NodeState
    price: Money | None
    verdict: Verdict
    reason: str
    causes: list[Cause]
    outcome: Outcome | None = None  # for a blocked node, with its blockers lifted
    blockers: Sequence[Cause] = ()
    overridden_by: str = ""
    said: LastKarpenterEvent | None = None
    forecast: Forecast | None = None

    def lasts(self, blocker: Cause) -> bool:
        """Churn that leaves Karpenter time to act recurs, but waiting does clear it."""
        starved = self.forecast is not None and self.forecast.starves
        return blocker.finding.clears in (("never", "recurring") if starved else ("never",))

    @property
    def needs_action(self) -> bool:
        return self.verdict == "unknown" or any(map(self.lasts, self.blockers))

    @property
    def influence(self) -> Cause | None:
        """For a kept node, what beyond its own pods keeps it from moving."""
        if self.verdict != "keep" or not self.outcome or self.reason == "PodsUnschedulable":
            return None
        return next((cause for cause in self.outcome.causes if cause.finding.code in _INFLUENCES), None)

    @property
    def undecided(self) -> bool:
        """Whether the inputs cannot say what happens to it, now or once unblocked."""
        return self.outcome is not None and self.outcome.decision.verdict == "unknown"

    @property
    def savings(self) -> Money | None:
        """What the node's move saves, or would save once unblocked."""
        return self.outcome.decision.savings if self.outcome else None


class NodeAnalyzer:
    """`thorough` tries fixes for kept nodes by simulation; `pods_explained` bounds the refusals kept per node.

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
        self.events = NodeEvents(engine.snapshot.events)
        self._observer = Observer(engine, self.events)
        self._unblocker = Unblocker(engine)
        self._scenario = SimulationOptions(explained=pods_explained)
        self._thorough = thorough
        self._hypothetical = hypothetical
        self._tries_left = min(max(_PODS_INDEXED_FOR_FIXES // (len(engine.snapshot.pods) + 1), 2), 20 * _MOST_TRIES)

    def report(self, state: NodeState) -> NodeReport:
        engine = self.engine
        if state.claim is None:
            finding = Finding("NotManaged", (state.ref,), "never", {"hasNodePoolLabel": bool(state.pool_name)})
            return NodeReport(state, None, "unmanaged", "NotManaged", [Cause(finding)])
        forecast = self.forecast(state)
        found = [_with_forecast(finding, forecast) for finding in engine.blockers(state)]
        blockers = [self._cause(state, finding, forecast) for finding in found]
        lifted = self._unblocker.lift(state, found)
        outcome = self._outcome(*lifted) if lifted else None
        if blockers:
            verdict: Verdict = "blocked"
            reason, causes = found[0].code, list(blockers)
            if lifted and (unchecked := missing_inputs.unchecked_blockers(engine.snapshot, lifted[1], engine.rules)):
                causes.append(Cause(unchecked))
        else:
            assert outcome
            verdict, reason, causes = outcome.decision.verdict, outcome.decision.reason, list(outcome.causes)
        move = outcome.decision if outcome and verdict in ("delete", "replace") else None
        outranking = self._observer.outranking(state, move, hypothetical=self._hypothetical)
        informing = *self._observer.informing(state, found), *_flapping(engine, state, forecast)
        causes += (self._cause(state, each, forecast) for each in (*outranking, *informing))
        codes = {cause.finding.code for cause in causes} | ({outcome.decision.reason} if outcome else set())
        said = None if self._hypothetical else self.events.last_said(state, verdict, codes, engine.now)
        if said and said.agreement == "disagrees":
            details = {"message": said.event.message, "saidAt": said.event.last_at, "code": said.code}
            causes.append(Cause(Finding("DisagreesWithKarpenter", (state.ref,), "by-waiting", details)))
        overridden_by = next((finding.code for finding in outranking if _overrides(finding)), "")
        return NodeReport(
            state, engine.price_of(state), verdict, reason, causes, outcome, blockers, overridden_by, said, forecast
        )

    def forecast(self, state: NodeState) -> Forecast | None:
        pool = self.engine.snapshot.pools.get(state.pool_name)
        return self.histories.forecast(state, pool.consolidate_after) if pool and not state.deleting else None

    def _cause(self, state: NodeState, finding: Finding, forecast: Forecast | None) -> Cause:
        return Cause(finding, [Fix(change) for change in remedies(self.engine, state, finding, forecast)])

    def _outcome(self, engine: Engine, candidate: Candidate) -> Outcome:
        decision = engine.evaluate_node(candidate, self._scenario)
        misses: list[NearMiss] = []
        if decision.reason in _PRICE_REFUSALS and decision.simulation and candidate.price:
            misses = near_misses(candidate, decision.simulation.new_nodes[0])
        proposed = proposals(engine, candidate, decision, misses) if self._thorough else []
        causes = [Cause(explained(engine, decision), self._tried(engine, candidate, decision, proposed))]
        for finding in outside_influences(engine, self.histories, candidate, decision):
            causes.append(Cause(finding, [Fix(change) for change in self._for_closed_destinations(finding)]))
        return Outcome(decision, causes, misses, candidate)

    def _for_closed_destinations(self, finding: Finding) -> list[Change]:
        for node in finding.details["nodes"] if finding.code == "DestinationsInTimer" else ():
            if node["neverOpens"]:
                state = self.engine.states[node["node"]]
                return timer_remedies(self.engine.snapshot.pools[state.pool_name].ref, self.forecast(state))
        return []

    def _tried(self, engine: Engine, candidate: Candidate, decision: Decision, changes: Sequence[Change]) -> list[Fix]:
        fixes = []
        for change in changes[: min(_MOST_TRIES, self._tries_left)]:
            self._tries_left -= 1
            edited = Engine(applied(engine.snapshot, change), engine.market)
            state = edited.states[candidate.name]
            lifted = Unblocker(edited).lift(state, edited.blockers(state))
            result = lifted[0].evaluate_node(lifted[1]) if lifted else decision
            if result.beats(decision):
                freed = _nodes_freed(engine, edited) if change.kind in ("preference-policy", "gate") else None
                fixes.append(Fix(change, result, freed))
        return sorted(fixes, key=lambda fix: -fix.result.savings.total if fix.result and fix.result.savings else 0)


def _nodes_freed(before: Engine, after: Engine) -> int | None:
    """How many kept nodes could then move, each taken alone. Not counted on a large cluster."""
    if len(before.states) > 200:
        return None
    open_to_both = [name for name, state in before.states.items() if state.claim and not before.blockers(state)]
    kept = [
        name for name in open_to_both if before.evaluate_node(before.candidate(before.states[name])).verdict == "keep"
    ]
    return sum(after.evaluate_node(after.candidate(after.states[name])).moves for name in kept) or None


def _flapping(engine: Engine, state: NodeState, forecast: Forecast | None) -> Iterator[Finding]:
    if forecast and forecast.recurring and state.marked_consolidatable:
        objects = engine.snapshot.pools[state.pool_name].ref, *forecast.culprits
        yield Finding("MarkFlaps", objects, "recurring", {"markedForSeconds": forecast.marked_for})


def _with_forecast(finding: Finding, forecast: Forecast | None) -> Finding:
    if finding.code != "ConsolidateAfter" or forecast is None or not forecast.recurring:
        return finding
    finding = finding.with_details(forecast=forecast.outcome)
    return finding._replace(objects=finding.objects + forecast.culprits, clears="recurring")


def _overrides(finding: Finding) -> bool:
    """A drift or an expiry that is itself held back for good takes nothing away."""
    return finding.code not in ("Drifted", "Expiring") or finding.clears == "by-waiting"
