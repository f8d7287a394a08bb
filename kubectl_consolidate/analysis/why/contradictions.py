"""Checks what Karpenter said and did against our findings and its rules, and its release against its known bugs."""

from collections.abc import Callable, Collection, Iterator
from typing import Literal

from kubectl_consolidate.cluster.events import Event, NodeBlocked, NodeStatement
from kubectl_consolidate.cluster.rules import (
    MISREADS_REGIONAL_DISKS,
    NARROWS_SPREAD_DOMAINS,
    NEEDS_DAEMON_RESOURCES,
    PASSES_UNPLACED_PODS,
    PINS_TO_UNAVAILABLE_SPOT,
    SHARES_HOST_PORTS,
    TAKES_SLOT_PER_POD,
    Bug,
)
from kubectl_consolidate.cluster.state import NodeState
from kubectl_consolidate.disruption.candidates import Candidate
from kubectl_consolidate.disruption.decisions import Decision
from kubectl_consolidate.disruption.engine import Engine
from kubectl_consolidate.findings.base import Finding
from kubectl_consolidate.findings.codes import cause_in_event
from kubectl_consolidate.findings.contradictions import Contradiction, KnownBug, MissedReset, NotEmpty
from kubectl_consolidate.findings.decisions import PinnedToUnavailableSpot, PodsUnschedulable
from kubectl_consolidate.findings.lifecycle import Deleting
from kubectl_consolidate.history.events import NodeEvents
from kubectl_consolidate.history.resets.history import Histories
from kubectl_consolidate.scheduling.resources import requests_of
from kubectl_consolidate.value import Value, replace

Agreement = Literal["agrees", "outdated", "disagrees", "not-comparable"]


def missed_reset(histories: Histories, state: NodeState, timer: float | None, now: float) -> MissedReset | None:
    """A pod change that Karpenter did not record, if the timer that it should have started would still run."""
    if not timer or state.quiet_since is None:
        return None
    trace = histories.unrecorded_change(state)
    if trace is None or trace.at + timer <= now:
        return None
    return MissedReset(
        pod=trace.pod,
        workload=trace.owner,
        transition=trace.transition,
        changed_at=trace.at,
        timer_started_at=state.quiet_since,
        consolidate_after_seconds=timer,
    )


def contradictions(engine: Engine, histories: Histories, state: NodeState) -> Iterator[Contradiction]:
    if not engine.has_pool(state):
        return
    timer = engine.snapshot.pools[state.pool_name].consolidate_after
    if state.deleting:
        yield from _not_empty(engine, state, engine.removal(state))
    elif missed := missed_reset(histories, state, timer, engine.now):
        yield missed


def _not_empty(engine: Engine, state: NodeState, removal: Deleting) -> Iterator[NotEmpty]:
    if removal.disruption_reason != "Empty" or removal.started_at is None:
        return
    # The pods that the drain has evicted were still running when it began.
    running = [
        replace(pod, deleted_at=None)
        for pod in state.pods
        if pod.deleted_at is None or pod.deleted_at - pod.grace_seconds >= removal.started_at
    ]
    then = engine.candidate_under(NodeState(state.node, state.claim, running, engine.rules), engine.protections)
    if not then.empty:
        yield NotEmpty(pods=[pod.ref for pod in then.pods])


def _has_unlisted_daemon_resource(engine: Engine) -> bool:
    """Only an extended resource, whose name has a domain, can be missing from a node."""
    shapes = {each.template for each in engine.snapshot.workloads.values() if each.ref.kind == "DaemonSet"}
    return any(
        "/" in name for shape in shapes if shape for name in requests_of(shape, engine.rules, from_template=True)
    )


# Trying a bug means indexing the cluster again, so each has a cheap test of whether it could matter.
_COULD_MATTER: dict[Bug, Callable[[Engine, Candidate, Decision], bool]] = {
    PASSES_UNPLACED_PODS: lambda _, __, decision: bool(decision.summary.pods_left_pending),
    PINS_TO_UNAVAILABLE_SPOT: lambda _, __, decision: isinstance(decision.finding, PinnedToUnavailableSpot),
    SHARES_HOST_PORTS: lambda _, node, __: any(pod.shape.host_ports for pod in node.pods),
    NARROWS_SPREAD_DOMAINS: lambda _, node, __: any(pod.shape.spreads for pod in node.pods),
    TAKES_SLOT_PER_POD: lambda engine, _, __: engine.rules.reserved_capacity,
    NEEDS_DAEMON_RESOURCES: lambda engine, _, __: _has_unlisted_daemon_resource(engine),
    MISREADS_REGIONAL_DISKS: lambda _, node, __: (
        node.pool.node_class.group == "karpenter.azure.com" and any(pod.claims for pod in node.pods)
    ),
}


class BugFinder:
    """Finds the bugs that decide a verdict, by deciding it again with each one fixed."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._fixed: dict[Bug, Engine] = {}

    def deciding(self, candidate: Candidate, decision: Decision) -> Iterator[KnownBug]:
        engine = self._engine
        for bug, could_matter in _COULD_MATTER.items():
            if not bug.is_in(engine.rules) or not could_matter(engine, candidate, decision):
                continue
            if bug not in self._fixed:
                rules = bug.fixed(engine.rules)
                self._fixed[bug] = Engine(engine.snapshot, engine.pricing, observed=engine.observed, rules=rules)
            fixed = self._fixed[bug]
            otherwise = fixed.evaluate_node(fixed.candidate(fixed.states[candidate.name]))
            if otherwise.verdict not in (decision.verdict, "unknown"):
                yield KnownBug(effect=bug.effect, fixed_in=bug.fixed_in(engine.snapshot), otherwise=otherwise.summary)


class LastKarpenterEvent(Value):
    event: Event
    cause: type[Finding] | None
    agreement: Agreement


def last_said(
    node_events: NodeEvents, state: NodeState, verdict: str, found: Collection[type[Finding]], now: float
) -> LastKarpenterEvent | None:
    """`found` are all the causes that we found, for a blocked node also with its blockers lifted."""
    for event in reversed(node_events.about(state)):
        if isinstance(event.fact, NodeStatement) and event.first_at <= now:
            cause = cause_in_event(event.message)
            has_lapsed = now - event.last_at > event.fact.holds_for
            return LastKarpenterEvent(event, cause, _agreement(event, cause, state, verdict, found, has_lapsed))
    return None


def _agreement(
    event: Event,
    cause: type[Finding] | None,
    state: NodeState,
    verdict: str,
    found: Collection[type[Finding]],
    has_lapsed: bool,
) -> Agreement:
    if cause in found:
        return "agrees"
    # Karpenter reports drift's failure to place pods as a block.
    about_drift = isinstance(event.fact, NodeBlocked) and cause is PodsUnschedulable
    if cause is None or cause.reported_needlessly or about_drift or verdict == "unknown":
        return "not-comparable"
    changed_since = (state.quiet_since or 0) > event.last_at or state.deleting
    if cause.short_lived or changed_since or has_lapsed:
        return "outdated"
    return "disagrees"
