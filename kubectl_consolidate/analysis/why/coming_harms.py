"""Which nodes Karpenter is about to drain by itself, and which workloads that would harm."""

from collections.abc import Container
from functools import cached_property
from typing import Literal

from kubectl_consolidate.advice.offers import Cause, Fix
from kubectl_consolidate.advice.prevention import Prevention, prevention_of
from kubectl_consolidate.advice.risk import RiskRater
from kubectl_consolidate.analysis.why.reports import NodeReport
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.disruption.attempts import Attempts
from kubectl_consolidate.disruption.engine import Engine
from kubectl_consolidate.disruption.methods import next_command
from kubectl_consolidate.findings.informing import MoveHarmsWorkload
from kubectl_consolidate.findings.outranking import Drifted, Expiring
from kubectl_consolidate.playback.impact import Impact, StopCause, Stoppage, impact_of
from kubectl_consolidate.playback.plan import DEFAULT_HORIZON
from kubectl_consolidate.value import replace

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
            if not any(isinstance(each.finding, Expiring) for each in report.causes):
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
    """As in a plan, a wait that ends beyond the horizon is a blocker."""
    waits = (cause.wait_ends_at - now for cause in report.blockers if cause.wait_ends_at)
    return not any(map(report.lasts, report.blockers)) and max(waits, default=0.0) <= DEFAULT_HORIZON
