"""`why` for those who own a workload: the nodes that their pods hold, and the drains that move or harm those pods."""

from collections.abc import Container, Sequence
from functools import cached_property
from typing import Literal, get_args

from kubectl_consolidate.advice.offers import Cause, Fix
from kubectl_consolidate.advice.prevention import Prevention, prevention_of
from kubectl_consolidate.advice.risk import RiskRater
from kubectl_consolidate.analysis.selection import PodSelection
from kubectl_consolidate.analysis.why.pending import PendingGroup, explain_pending, refused_by_quota
from kubectl_consolidate.analysis.why.reports import NodeAnalyzer, NodeReport
from kubectl_consolidate.catalog.money import known_sum
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.owners import workload_of
from kubectl_consolidate.cluster.pods import Pod
from kubectl_consolidate.disruption.attempts import Attempts
from kubectl_consolidate.disruption.engine import Engine
from kubectl_consolidate.disruption.methods import next_command
from kubectl_consolidate.findings.decisions import PodsUnschedulable
from kubectl_consolidate.findings.informing import MoveHarmsWorkload
from kubectl_consolidate.findings.node_blockers import Nominated
from kubectl_consolidate.findings.outranking import Drifted, Expiring
from kubectl_consolidate.playback.impact import Impact, StopCause, Stoppage, impact_of
from kubectl_consolidate.playback.plan import DEFAULT_HORIZON
from kubectl_consolidate.value import Value, replace

# Carrying a fix out in a simulation is slow, so it is done only for the holds that lead the screen.
_HOLDS_SIMULATED = 2

# Why a node is to go, the soonest first.
Departing = Literal["draining", "next", "drifted", "unhealthy", "consolidatable", "waiting", "expiring"]


class ComingHarms:
    """Finds the workloads that Karpenter's coming drains would hurt."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._rater = RiskRater(engine.snapshot)

    @cached_property
    def _chosen(self) -> set[str]:
        """The nodes of the next command, which may merge nodes that would each be kept alone."""
        command = next_command(self._engine, Attempts())
        return {each.name for each in command.candidates} if command else set()

    def departing(self, report: NodeReport) -> Departing | None:
        state = report.state
        if state.deleting:
            return "draining"
        if report.unhealthy and report.unhealthy.overrides:
            return "unhealthy"
        # Only drift takes a node that something blocks.
        may_be_next = not report.blockers or isinstance(report.overriding, Drifted)
        if may_be_next and state.name in self._chosen and not self._engine.sync.is_stalled(state):
            return "next"
        if isinstance(report.overriding, Drifted):
            return "drifted"
        expiring = isinstance(report.overriding, Expiring)
        # Whatever else outranks a verdict keeps Karpenter from acting on it.
        can_act = expiring or report.overriding is None
        if can_act and report.outcome and report.outcome.decision.moves and _clears_soon(report, self._engine.now):
            return "waiting" if report.blockers else "consolidatable"
        return "expiring" if expiring else None

    def warned(self, report: NodeReport, only: Container[Ref] | None = None) -> NodeReport:
        """Return the report with a finding for the workloads that its node's drain harms, of all or `only` some."""
        harms = [each for each in self._impact(report) if each.is_harm and (only is None or each.workload in only)]
        if not harms:
            return report
        worst, *others = sorted(harms, key=lambda each: (-self._rater.level_of(each), -each.severity, -each.replicas))
        prevention = prevention_of(worst, self._engine.snapshot) or Prevention()
        finding = MoveHarmsWorkload(
            workload=worst.workload,
            effect=worst.effect,
            cause=worst.cause,
            replicas=worst.replicas,
            at_once=worst.at_once,
            loses_majority=worst.loses_majority,
            others=[each.workload for each in others],
            advice=prevention.advice,
        )
        fixes = [Fix(prevention.edit)] if prevention.edit else []
        return replace(report, causes=[*report.causes, Cause(finding, fixes)])

    def _impact(self, report: NodeReport) -> list[Impact]:
        engine, claim = self._engine, report.state.claim
        if claim is None or report.state.deleting:
            return []
        why = self.departing(report)
        # The pods of a dead node are down already, and repair is not ours to hold back.
        if why == "unhealthy" or (report.unhealthy and report.unhealthy.is_dead):
            return []
        cause: StopCause = "drift" if isinstance(report.overriding, Drifted) else "consolidation"
        if why in (None, "expiring"):
            # Even an expiry whose drain will stick evicts the pods that nothing protects.
            if not report.found(Expiring):
                return []
            cause = "expiry"
        states = [engine.states[name] for name in sorted(self._chosen)] if why == "next" else [report.state]
        is_forced = cause != "consolidation" and claim.termination_grace is not None
        pods = [pod for state in states for pod in state.pods if pod.reschedulable]
        if not is_forced:
            pods = [pod for pod in pods if not self._rater.is_held(pod)]
        impact = impact_of([Stoppage(cause, pods, engine.now)], self._rater.facts, self._rater.unbound)
        own = {pod.key for pod in report.state.pods}
        return [each for each in impact if any(pod.key in own for pod in self._rater.facts.of(each.workload).pods)]


def _clears_soon(report: NodeReport, now: float) -> bool:
    # As in a plan, a wait that ends beyond the horizon is a blocker.
    waits = (cause.wait_ends_at - now for cause in report.blockers if cause.wait_ends_at)
    return not any(map(report.lasts, report.blockers)) and max(waits, default=0.0) <= DEFAULT_HORIZON


class Hold(Value):
    """A cause that is the pods' own, such as their PDB, with the nodes that it keeps."""

    cause: Cause  # as found on the first of the nodes
    nodes: list[NodeReport]  # the one that would save most first


class ComingMove(Value):
    """The selected pods on a node that is to go."""

    why: Departing
    node: NodeReport
    pods: Sequence[Pod]


class Holdings(Value, dict=True):
    """The pods that the user asked about, and what they do to their nodes."""

    selections: Sequence[PodSelection]
    analyzer: NodeAnalyzer
    coming: ComingHarms
    reports: Sequence[NodeReport] = ()  # on their nodes, once `node_names` has chosen those

    def _selects(self, pod: Ref, workload: Ref) -> bool:
        return any(selection.matches(pod, workload) for selection in self.selections)

    @cached_property
    def _pods(self) -> dict[Ref, Pod]:
        snapshot = self.analyzer.engine.snapshot
        return {
            pod.ref: pod
            for workload, pods in snapshot.pods_by_workload.items()
            for pod in pods
            if not pod.terminal
            and (self._selects(pod.ref, workload) or self._selects(pod.ref, snapshot.series.of(workload)))
        }

    @property
    def workloads(self) -> set[Ref]:
        return {workload_of(pod, self.analyzer.engine.snapshot.workloads) for pod in self._pods.values()}

    def pending(self) -> list[PendingGroup]:
        engine = self.analyzer.engine
        uncreated = refused_by_quota(engine, lambda workload: self._selects(workload, workload))
        return [*uncreated, *explain_pending(engine, self._pods.values())]

    def node_names(self) -> set[str]:
        """Return the nodes that the pods run on, and those that earlier runs keep from ever being Consolidatable."""
        names = {pod.node_name for pod in self._pods.values()}
        for name, state in self.analyzer.engine.states.items():
            forecast = None if name in names else self.analyzer.forecast(state)
            if forecast and forecast.starves and any(self._selects(ref, ref) for ref in forecast.culprits):
                names.add(name)
        return names

    def pods_on(self, report: NodeReport) -> list[Pod]:
        return sorted((pod for pod in report.state.pods if pod.ref in self._pods), key=lambda pod: pod.key)

    @cached_property
    def holds(self) -> list[Hold]:
        """The causes that are the pods' own, the costliest first."""
        by_key: dict[tuple[str, Ref | None], Hold] = {}
        for report in sorted(self.reports, key=lambda each: _worth([each]), reverse=True):
            for key, cause in {_key(cause): cause for cause in self._own_causes(report)}.items():
                by_key.setdefault(key, Hold(cause, [])).nodes.append(report)
        holds = sorted(by_key.values(), key=lambda hold: _worth(hold.nodes), reverse=True)
        analyzer = self.analyzer
        thorough = NodeAnalyzer(analyzer.engine, fixes="simulated", histories=analyzer.histories, hypothetical=True)
        return [*(_with_results(hold, thorough) for hold in holds[:_HOLDS_SIMULATED]), *holds[_HOLDS_SIMULATED:]]

    @cached_property
    def held(self) -> list[NodeReport]:
        return [report for report in self.reports if self._own_causes(report)]

    @property
    def freeable(self) -> list[NodeReport]:
        """The held nodes that would go or shrink, with no lasting blocker of anyone else's."""
        saving = (report for report in self.held if report.savings)
        return [report for report in saving if all(map(self._is_own, filter(report.lasts, report.blockers)))]

    @cached_property
    def moves(self) -> list[ComingMove]:
        """The drains that will move some of the pods, the soonest first."""
        moves = []
        for report in self.reports:
            pods = [pod for pod in self.pods_on(report) if not (pod.daemon or pod.mirror)]
            if pods and (why := self.coming.departing(report)):
                moves.append(ComingMove(why, report, pods))
        return sorted(moves, key=lambda move: get_args(Departing).index(move.why))

    @cached_property
    def harms(self) -> list[Cause]:
        """A warning for each of the pods' workloads that a drain harms, as found on the soonest node."""
        warnings: dict[Ref, Cause] = {}
        for report in [*(move.node for move in self.moves), *self.reports]:
            for cause in report.causes:
                if isinstance(cause.finding, MoveHarmsWorkload):
                    warnings.setdefault(cause.finding.workload, cause)
        return list(warnings.values())

    def _own_causes(self, report: NodeReport) -> list[Cause]:
        causes = list(report.blockers)
        if report.outcome and isinstance(report.outcome.causes[0].finding, PodsUnschedulable):
            causes.append(report.outcome.causes[0])
        holding = (cause for cause in causes if cause.finding.clears != "recurring" or report.lasts(cause))
        return [cause for cause in holding if self._is_own(cause)]

    def _is_own(self, cause: Cause) -> bool:
        """Return whether the cause names one of the pods, or their workload."""
        refs = () if isinstance(cause.finding, Nominated) else cause.finding.objects
        return any(ref in self._pods or (ref.kind != "PodDisruptionBudget" and self._selects(ref, ref)) for ref in refs)


def _key(cause: Cause) -> tuple[str, Ref | None]:
    return cause.finding.code, cause.finding.subject


def _worth(nodes: Sequence[NodeReport]) -> tuple[float, float]:
    return known_sum(each.savings for each in nodes).total, known_sum(each.price for each in nodes).total


def _with_results(hold: Hold, thorough: NodeAnalyzer) -> Hold:
    report = thorough.report(hold.nodes[0].state)
    causes = [*report.blockers, *(report.outcome.causes if report.outcome else ())]
    return replace(hold, cause=next((cause for cause in causes if _key(cause) == _key(hold.cause)), hold.cause))
