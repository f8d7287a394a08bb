"""A drift's rollout as a whole: what drifted, what goes and by when, and what holds the rest."""

from collections import defaultdict
from collections.abc import Callable, Container, Mapping, Sequence
from functools import cached_property
from math import inf

from kubectl_consolidate.advice.offers import Cause, Offers
from kubectl_consolidate.analysis.why.observations import looping_pools, what_drifted
from kubectl_consolidate.analysis.why.reports import NodeReport
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.nodes import DriftCause
from kubectl_consolidate.cluster.state import NodeState
from kubectl_consolidate.disruption.engine import Engine
from kubectl_consolidate.findings.base import Finding
from kubectl_consolidate.findings.lifecycle import Deleting
from kubectl_consolidate.findings.node_blockers import PDBBlocks, PodDoNotDisrupt
from kubectl_consolidate.findings.outranking import Drifted
from kubectl_consolidate.history.record import KarpenterRecord
from kubectl_consolidate.playback.start import pods_holding_drain
from kubectl_consolidate.playback.steps import Step
from kubectl_consolidate.playback.waits import rollout_ends_at
from kubectl_consolidate.value import Value


class RolloutHold(Value, dict=True):
    """The drifted nodes that one object holds until someone acts."""

    finding: Finding  # as found on the first of the nodes
    offers: Offers
    first: NodeState
    subject: Ref
    nodes: Sequence[str]
    expiries: Sequence[float]  # in order; empty unless every node has one ahead of it
    outlasts_expiry: bool  # a pod will hold that drain too

    @cached_property
    def cause(self) -> Cause:
        """The finding with its fixes. Rating those is slow, and a screen needs only the first hold's."""
        return self.offers.for_finding(self.first, self.finding, None)


class DriftRollout(Value):
    """The drifted nodes, and when they go."""

    nodes: Sequence[str]
    reasons: Sequence[str]  # Karpenter's own, of the nodes whose objects show no cause
    causes: Mapping[str, Sequence[DriftCause]]  # by NodePool
    holds: Sequence[RolloutHold]  # the largest first
    looping_pools: Sequence[str]
    awaiting_jobs: int  # nodes that go once a job ends, at a time that we cannot tell
    rest_gone_at: float | None  # of the nodes that are not held

    @property
    def held(self) -> int:
        return sum(len(hold.nodes) for hold in self.holds)

    @property
    def done_at(self) -> float | None:
        return None if self.holds or self.looping_pools else self.rest_gone_at


def rollout_of(
    engine: Engine, names: Container[str], report_on: Callable[[NodeState], NodeReport], steps: Sequence[Step] = ()
) -> DriftRollout | None:
    """Return the rollout among the nodes named, or None if none has drifted. `steps` are those of a plan."""
    states = [engine.states[name] for name in engine.drifted if name in names]
    if not states:
        return None
    removals = {state.name: step for step in steps if not step.held_by for state in step.nodes}
    held: defaultdict[tuple[str, Ref], list[tuple[NodeState, Finding]]] = defaultdict(list)
    paced, waits, awaiting_jobs = [], [], 0
    for state in states:
        if step := removals.get(state.name):
            waits.append(step.not_before or 0)
            if step.method == "drift":
                paced.append(state)
            continue
        report = report_on(state)
        drift = report.found(Drifted)
        if holder := _holder(report):
            subject = holder.subject or next(iter(holder.objects), Ref("NodePool", "", state.pool_name))
            held[holder.code, subject].append((state, holder))
        elif isinstance(report.deciding, Deleting):
            waits.append((report.deciding.deadline_at or 0) if report.deciding.holders else 0)
        elif drift and not drift.held_for_good:
            paced.append(state)
            awaiting_jobs += any(map(_is_job, drift.holders))
    offers = Offers(engine)
    holds = [_hold(engine, offers, subject, nodes) for (_, subject), nodes in held.items()]
    replacing = {state.pool_name for state in states if state.deleting} | {state.pool_name for state in paced}
    ends_at = rollout_ends_at(engine, paced)
    if ends_at == inf:
        # A budget that is used up today can open once a plan has removed what uses it.
        ends_at = max((step.drain.at for step in steps if step.method == "drift"), default=inf)
    reasons, causes = _what_drifted(engine, states)
    return DriftRollout(
        nodes=[state.name for state in states],
        reasons=reasons,
        causes=causes,
        holds=sorted(holds, key=lambda hold: (-len(hold.nodes), hold.subject)),
        looping_pools=[pool for pool in looping_pools(engine, KarpenterRecord(engine)) if pool in replacing],
        awaiting_jobs=awaiting_jobs,
        rest_gone_at=max([ends_at, *waits]) if ends_at < inf else None,
    )


def _what_drifted(engine: Engine, states: Sequence[NodeState]) -> tuple[list[str], dict[str, list[DriftCause]]]:
    reasons = set()
    causes: defaultdict[str, list[DriftCause]] = defaultdict(list)
    for state in states:
        assert state.claim
        if found := what_drifted(state.claim, engine.snapshot):
            causes[state.pool_name] += found
        else:
            reasons.add(state.claim.conditions["Drifted"].reason)
    return sorted(reasons), causes


def _is_job(holder: Finding) -> bool:
    return isinstance(holder, PDBBlocks | PodDoNotDisrupt) and holder.is_job


def _holder(report: NodeReport) -> Finding | None:
    if report.state.deleting:
        return report.deciding if report.deciding.clears == "never" else None
    goes_otherwise = report.verdict in ("delete", "replace") and report.overriding is None
    drift = report.found(Drifted)
    return drift.holder if drift and not goes_otherwise else None


def _hold(engine: Engine, offers: Offers, subject: Ref, nodes: Sequence[tuple[NodeState, Finding]]) -> RolloutHold:
    states = [state for state, _ in nodes]
    claims = [state.claim for state in states if state.claim and not state.deleting]
    expiries = sorted(claim.created_at + claim.expire_after for claim in claims if claim.expire_after)
    without_deadline = (state for state in states if state.claim and state.claim.termination_grace is None)
    return RolloutHold(
        finding=nodes[0][1],
        offers=offers,
        first=states[0],
        subject=subject,
        nodes=[state.name for state in states],
        expiries=expiries if len(expiries) == len(states) and expiries[0] > engine.now else (),
        outlasts_expiry=any(pods_holding_drain(engine, state, inf) for state in without_deadline),
    )
