"""The fixes for each cause, the safest first. `why` and `plan` both take theirs from here."""

from collections.abc import Collection, Sequence

from kubectl_consolidate.advice.lifting import edits_that_lift
from kubectl_consolidate.advice.near_misses import NearMiss
from kubectl_consolidate.advice.node_outcomes import FixResult
from kubectl_consolidate.advice.risk import RiskLevel, RiskRater
from kubectl_consolidate.catalog.money import Money
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.state import NodeState
from kubectl_consolidate.disruption.candidates import Candidate
from kubectl_consolidate.disruption.decisions import Decision
from kubectl_consolidate.disruption.engine import Engine
from kubectl_consolidate.edits.base import Edit
from kubectl_consolidate.edits.pdbs import DeletePdbs
from kubectl_consolidate.edits.quotas import with_room_for
from kubectl_consolidate.findings.base import Blocker, Finding
from kubectl_consolidate.findings.node_blockers import MultiplePDBs, PDBBlocks, PodDoNotDisrupt
from kubectl_consolidate.findings.pool_blockers import BudgetExhausted
from kubectl_consolidate.history.resets.forecast import Forecast
from kubectl_consolidate.playback.impact import Impact
from kubectl_consolidate.value import Value


class Fix(Value):
    """An edit that is offered, with what a simulation of it showed."""

    change: Edit
    result: FixResult | None = None  # None if the change was not carried out in a simulation
    nodes_freed: int | None = None  # by a cluster-wide change, this one included

    @property
    def impact(self) -> Sequence[Impact] | None:
        return self.result.impact if self.result else None

    @property
    def gain(self) -> float:
        return self.result.gain if self.result else 0.0

    @property
    def gains(self) -> bool:
        """Whether a simulation showed that it gains something."""
        return self.result is not None and self.result.gains

    @property
    def backfires(self) -> bool:
        return self.result is not None and self.result.backfires


class Cause(Value):
    """A finding with its fixes."""

    finding: Finding
    fixes: Sequence[Fix] = ()  # alternatives, the one to try first leading
    waiting_clears: bool = False  # if so, waiting is the first fix, and the others only save time
    cleared_earlier: bool = False  # by the fix of an earlier cause on the same node

    @property
    def advice_leads(self) -> bool:
        """Whether the finding's own advice, to wait or to repair a pod, is safer than any change."""
        return self.waiting_clears or (isinstance(self.finding, PDBBlocks) and self.finding.awaits_repair_elsewhere)

    @property
    def awaits_job(self) -> bool:
        """Whether the wait is for pods to finish, which they do at a time that we cannot tell."""
        if isinstance(self.finding, PDBBlocks):
            return self.finding.is_job
        return isinstance(self.finding, PodDoNotDisrupt) and self.waiting_clears and self.wait_ends_at is None

    @property
    def first_edit(self) -> Edit | None:
        """What to change, unless it is better to follow the advice."""
        return self.fixes[0].change if self.fixes and not self.advice_leads else None

    @property
    def wait_ends_at(self) -> float | None:
        if isinstance(self.finding, BudgetExhausted):
            return self.finding.opens_at
        return self.finding.ends_at if isinstance(self.finding, PodDoNotDisrupt) else None

    def rules_out(self, fix: Fix) -> bool:
        """Return whether the fix is listed only as a warning, because it gains nothing where another would."""
        better = any(other.gains or (fix.backfires and not other.backfires) for other in self.fixes)
        return fix.result is not None and not fix.gains and better and fix is not self.fixes[0]

    @property
    def leading_fixes(self) -> list[Fix]:
        """The safest, and the one of the others that saves most, for a short list."""
        return [*self.fixes[:1], *sorted(self.fixes[1:], key=lambda fix: -fix.gain)[:1]]


class Outcome(Value):
    """What consolidation does with a node, or would do if nothing blocked it."""

    decision: Decision
    causes: list[Cause]  # the deciding one first
    near_misses: Sequence[NearMiss]
    candidate: Candidate
    why_no_cut: str = ""  # if a lower request could free the node, and usage seems to allow one


class ExplainedNode(Value):
    """A node with what keeps it."""

    state: NodeState
    price: Money | None
    causes: list[Cause]
    outcome: Outcome | None = None  # for a blocked node, with its blockers lifted
    blockers: Sequence[Cause] = ()

    @property
    def savings(self) -> Money | None:
        """What the node's move saves, or would save once unblocked."""
        return self.outcome.decision.savings if self.outcome else None


class Offers:
    """The fixes for findings in one cluster, none of them simulated."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self.rater = RiskRater(engine.snapshot)

    def for_blockers(self, state: NodeState, blockers: Sequence[Blocker], forecast: Forecast | None) -> list[Cause]:
        causes = []
        deleted: set[Ref] = set()
        for blocker in blockers:
            if _ends_without(blocker, deleted):
                causes.append(Cause(blocker, cleared_earlier=True))
                continue
            causes.append(self.for_finding(state, blocker, forecast))
            if isinstance(edit := causes[-1].first_edit, DeletePdbs):
                deleted.update(edit.pdbs)
        return causes

    def for_finding(self, state: NodeState, finding: Finding, forecast: Forecast | None) -> Cause:
        edits = edits_that_lift(self._engine, state, finding, forecast)
        fixes = [Fix(with_room_for(edit, self._engine.snapshot)) for edit in edits]
        leaves_time = finding.clears == "recurring" and forecast is not None and not forecast.starves
        waiting_clears = isinstance(finding, Blocker) and (finding.clears == "by-waiting" or leaves_time)
        return Cause(finding, self.safest_first(fixes), waiting_clears)

    def safest_first(self, fixes: Sequence[Fix]) -> list[Fix]:
        """Order fixes by risk, and then by saving. Those that gain nothing come last."""

        def order(fix: Fix) -> tuple[bool, bool, RiskLevel, float]:
            return not fix.gains, fix.backfires, self.rater.risk_of((fix.change,), fix.impact).level, -fix.gain

        return sorted(fixes, key=order) if len(fixes) > 1 else list(fixes)


def _ends_without(blocker: Blocker, pdbs: Collection[Ref]) -> bool:
    if isinstance(blocker, MultiplePDBs):
        return sum(pdb not in pdbs for pdb in blocker.pdbs) <= 1
    return isinstance(blocker, PDBBlocks) and blocker.pdb in pdbs
