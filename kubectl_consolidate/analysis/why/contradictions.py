"""Checks what Karpenter said and did against our findings and its rules, and its release against its known bugs."""

from collections.abc import Callable, Collection, Iterator
from functools import lru_cache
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
from kubectl_consolidate.findings.decisions import PinnedToUnavailableSpot, PodsUnschedulable
from kubectl_consolidate.findings.informing import Contradiction, KnownBug, MissedReset, NotEmpty
from kubectl_consolidate.history.lives import NodeEvents
from kubectl_consolidate.history.resets.history import Histories
from kubectl_consolidate.scheduling.resources import requests_of
from kubectl_consolidate.value import Value, replace


def missed_reset(histories: Histories, state: NodeState, timer: float | None, now: float) -> MissedReset | None:
    """Return a pod change that Karpenter did not record, if the timer that it should have started would still run."""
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


def contradiction(engine: Engine, histories: Histories, state: NodeState) -> Contradiction | None:
    """Return what Karpenter did on this node against its own rules."""
    if not engine.has_pool(state):
        return None
    if not state.deleting:
        return missed_reset(histories, state, engine.snapshot.pools[state.pool_name].consolidate_after, engine.now)
    removal = engine.removal(state)
    if removal.disruption_reason != "Empty" or removal.started_at is None:
        return None
    # The pods that the drain has evicted were still running when it began.
    running = [
        replace(pod, deleted_at=None)
        for pod in state.pods
        if pod.deleted_at is None or pod.deleted_at - pod.grace_seconds >= removal.started_at
    ]
    then = engine.candidate_under(NodeState(state.node, state.claim, running, engine.rules), engine.protections)
    return None if then.empty else NotEmpty(pods=[pod.ref for pod in then.pods])


def _has_unlisted_daemon_resource(engine: Engine) -> bool:
    # Only an extended resource, whose name has a domain, can be missing from a node.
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


def deciding_bugs(engine: Engine, candidate: Candidate, decision: Decision) -> Iterator[KnownBug]:
    """Yield the bugs that decide a verdict, by deciding it again with each one fixed."""
    for bug, could_matter in _COULD_MATTER.items():
        if bug.is_in(engine.rules) and could_matter(engine, candidate, decision):
            fixed = _without(bug, engine)
            otherwise = fixed.evaluate_node(fixed.candidate(fixed.states[candidate.name]))
            if otherwise.verdict not in (decision.verdict, "unknown"):
                yield KnownBug(effect=bug.effect, fixed_in=bug.fixed_in(engine.snapshot), otherwise=otherwise.summary)


@lru_cache(maxsize=len(_COULD_MATTER))
def _without(bug: Bug, engine: Engine) -> Engine:
    return Engine(engine.snapshot, engine.pricing, observed=engine.observed, rules=bug.fixed(engine.rules))


class LastKarpenterEvent(Value):
    event: Event
    cause: type[Finding] | None
    agreement: Literal["agrees", "outdated", "disagrees", "not-comparable"]


def last_said(
    node_events: NodeEvents, state: NodeState, verdict: str, found: Collection[type[Finding]], now: float
) -> LastKarpenterEvent | None:
    """Return Karpenter's last word on a node. `found` are our causes, also those with its blockers lifted."""
    for event in reversed(node_events.about(state)):
        if not isinstance(event.fact, NodeStatement) or event.first_at > now:
            continue
        cause = cause_in_event(event.message)
        if cause in found:
            return LastKarpenterEvent(event, cause, "agrees")
        # Karpenter reports drift's failure to place pods as a block.
        about_drift = isinstance(event.fact, NodeBlocked) and cause is PodsUnschedulable
        if cause is None or cause.reported_needlessly or about_drift or verdict == "unknown":
            return LastKarpenterEvent(event, cause, "not-comparable")
        changed_since = (state.quiet_since or 0) > event.last_at or state.deleting
        is_outdated = cause.short_lived or changed_since or now - event.last_at > event.fact.holds_for
        return LastKarpenterEvent(event, cause, "outdated" if is_outdated else "disagrees")
    return None
