"""Checks Karpenter against itself: what it did against its rules, and its release against its known bugs."""

from collections.abc import Callable, Iterator

from kubectl_consolidate.cluster import known_bugs
from kubectl_consolidate.cluster.known_bugs import Bug
from kubectl_consolidate.cluster.state import NodeState
from kubectl_consolidate.disruption.candidates import Candidate
from kubectl_consolidate.disruption.decisions import Decision
from kubectl_consolidate.disruption.engine import Engine
from kubectl_consolidate.findings.contradictions import Contradiction, KnownBug, MissedReset, NotEmpty
from kubectl_consolidate.findings.decisions import PinnedToUnavailableSpot
from kubectl_consolidate.findings.lifecycle import Deleting
from kubectl_consolidate.history.resets.history import Histories
from kubectl_consolidate.scheduling.resources import requests_of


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
        pod._replace(deleted_at=None)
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
    known_bugs.PASSES_UNPLACED_PODS: lambda _, __, decision: bool(decision.summary.pods_left_pending),
    known_bugs.PINS_TO_UNAVAILABLE_SPOT: lambda _, __, decision: isinstance(decision.finding, PinnedToUnavailableSpot),
    known_bugs.SHARES_HOST_PORTS: lambda _, node, __: any(pod.shape.host_ports for pod in node.pods),
    known_bugs.NARROWS_SPREAD_DOMAINS: lambda _, node, __: any(pod.shape.spreads for pod in node.pods),
    known_bugs.TAKES_SLOT_PER_POD: lambda engine, _, __: engine.rules.reserved_capacity,
    known_bugs.NEEDS_DAEMON_RESOURCES: lambda engine, _, __: _has_unlisted_daemon_resource(engine),
    known_bugs.MISREADS_REGIONAL_DISKS: lambda _, node, __: (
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
