"""Causes that Karpenter never reports. They inform, or outrank a verdict without changing it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain

from kubectl_consolidate.analysis.why.drift import looping_pools, what_drifted
from kubectl_consolidate.analysis.why.explanations import explained
from kubectl_consolidate.cluster.meta import is_true, true_since
from kubectl_consolidate.cluster.nodes import NodePool
from kubectl_consolidate.cluster.rules import DRIFT_SKIPS_EMPTY_NODES
from kubectl_consolidate.cluster.settings import ControllerCounters
from kubectl_consolidate.cluster.snapshot import hosting_service
from kubectl_consolidate.cluster.state import NodeState
from kubectl_consolidate.disruption.attempts import Attempts
from kubectl_consolidate.disruption.blockers import timer_ends_at
from kubectl_consolidate.disruption.budgets import budget_gaps
from kubectl_consolidate.disruption.decisions import CapacityErrors, Decision
from kubectl_consolidate.disruption.engine import Engine
from kubectl_consolidate.disruption.lifecycle import drain_holder
from kubectl_consolidate.disruption.methods import (
    Command,
    Provider,
    commands,
    consolidation_candidates,
    drift_blockers,
    has_room_for_one_more,
    single_node_turns,
)
from kubectl_consolidate.disruption.missing_inputs import unsimulated_gate
from kubectl_consolidate.findings.base import Finding
from kubectl_consolidate.findings.budget_gaps import BudgetGap, FreezeIncomplete
from kubectl_consolidate.findings.contradictions import KnownBug
from kubectl_consolidate.findings.informing import LikelyNominated, MarkOutOfDate
from kubectl_consolidate.findings.node_blockers import Nominated
from kubectl_consolidate.findings.outranking import (
    Drifted,
    Expiring,
    LaunchRefused,
    NotActedOn,
    Outranking,
    StaticPoolAtLimit,
)
from kubectl_consolidate.history.record import KarpenterRecord
from kubectl_consolidate.scheduling.simulation import SimulationOptions
from kubectl_consolidate.scheduling.templates import is_static
from kubectl_consolidate.value import replace

_HOUR, _DAY = 3600, 86400


class Observer:
    """Finds the causes that Karpenter never reports."""

    def __init__(self, engine: Engine, record: KarpenterRecord) -> None:
        self._engine = engine
        self._record = record
        self._events = record.events
        self._capacity_errors = CapacityErrors(engine.observed)
        self._gaps: dict[str, list[BudgetGap]] = {}

    def outranking(self, state: NodeState, move: Decision | None, *, hypothetical: bool) -> list[Outranking]:
        """The one that matters most comes first. `move` is the node's own, if it has one."""
        if state.deleting:
            # Only a synced controller clears the mark of a command that it has given up.
            return [] if state.deleted_at else [*self._unsynced(state)]
        findings = [*self._unsynced(state), *self._expiring(state), *self._drifted(state)]
        if move:
            findings += self._launch_refused(state, move)
        if move and move.replacement and (failing := self._capacity_errors.hitting(move.replacement)):
            findings.append(failing)
        if move and not hypothetical and not findings:
            findings += self._not_acted_on(state)
        return findings

    def informing(self, state: NodeState, blockers: Sequence[Finding], verdict: str) -> Iterator[Finding]:
        engine = self._engine
        if state.deleting or not engine.has_pool(state):
            return
        pool = engine.snapshot.pools[state.pool_name]
        nominated = any(isinstance(finding, Nominated) for finding in blockers)
        if not nominated and (pods := engine.expected_on(state.name, "pending", "draining")):
            unbound = engine.unbound_pods.refused_by(state, pods)
            yield LikelyNominated(pods=tuple(pod.ref for pod in pods), unbound=unbound)
        ends_at = timer_ends_at(state, pool.consolidate_after)
        if state.marked_consolidatable and pool.consolidate_after and ends_at and ends_at > engine.now:
            yield MarkOutOfDate(pool=pool.ref, eligible_at=ends_at)
        if blockers and self._drift_skips(state):
            bug = DRIFT_SKIPS_EMPTY_NODES
            yield KnownBug(effect=bug.effect, fixed_in=bug.fixed_in(engine.snapshot))
        yield from self._budget_gaps(state, verdict)

    def _budget_gaps(self, state: NodeState, verdict: str) -> Iterator[BudgetGap]:
        """A reason that is always frozen is a choice, so the others are named only if this node goes for one."""
        engine, name = self._engine, state.pool_name
        if name not in self._gaps:
            unparsed = engine.allowance(name, "Underutilized").error
            self._gaps[name] = [] if unparsed else budget_gaps(engine.snapshot.pools[name], engine.now)
        if not self._gaps[name]:
            return
        goes_as = {"Drifted"} if state.claim and is_true(state.claim.conditions, "Drifted") else set()
        if verdict in ("delete", "replace"):
            goes_as.add("Empty" if engine.candidate(state).empty else "Underutilized")
        for gap in self._gaps[name]:
            if not isinstance(gap, FreezeIncomplete) or gap.budget.schedule or goes_as.intersection(gap.left_out):
                yield gap

    @cached_property
    def _stuck_commands(self) -> dict[Provider, tuple[Command, LaunchRefused]]:
        engine = self._engine
        if not any(pool.limits and engine.over_limit(pool) for pool in engine.snapshot.pools.values()):
            return {}
        found = commands(engine, Attempts())
        return {provider: (each, refusal) for provider, each in found if (refusal := each.refusal(engine))}

    def _launch_refused(self, state: NodeState, move: Decision) -> Iterator[Outranking]:
        """Yield its own replacement, or that of a command which Karpenter's loop never gets past."""
        engine, candidate = self._engine, self._engine.candidate(state)
        if move.replacement and (own := engine.launch_refusal([move.replacement.node])):
            yield replace(own, replaces=[state.name])
        elif stuck := self._stuck_commands.get(candidate.pool.node_class.provider):
            command, refusal = stuck
            yield replace(refusal, replaces=[each.name for each in command.candidates])

    def _unsynced(self, state: NodeState) -> Iterator[Outranking]:
        if unsynced := self._engine.sync.awaited_by(state):
            yield unsynced

    def _expiring(self, state: NodeState) -> Iterator[Outranking]:
        """Expiry starts the drain whatever protects the pods, but only a deadline ends it."""
        engine, claim = self._engine, state.claim
        if claim is None or (lifetime := claim.expire_after) is None:
            return
        expires_at = claim.created_at + lifetime
        if expires_at - engine.now <= min(max(lifetime / 10, _HOUR), _DAY):
            holding = [
                pod.ref
                for pod in state.pods
                if claim.termination_grace is None
                and (how := drain_holder(pod, engine.protections, engine.pdb_analyzer, engine.now))
                and how.lasting
            ]
            yield Expiring(node=state.ref, holders=holding, expires_at=expires_at, expire_after_seconds=lifetime)

    def _drifted(self, state: NodeState) -> Iterator[Outranking]:
        engine = self._engine
        if state.claim is None or not is_true(state.claim.conditions, "Drifted") or not engine.has_pool(state):
            return
        held_by = self._in_the_way_of_drift(state)
        condition = state.claim.conditions["Drifted"]
        yield Drifted(
            node=state.ref,
            reason=condition.reason,
            drifted_at=condition.since,
            held_by=list(dict.fromkeys(type(finding) for finding in held_by)),
            holders=held_by,
            pool=state.pool_name,
            causes=what_drifted(state.claim, engine.snapshot),
            loops=state.pool_name in self._looping_pools,
            left_to_emptiness=self._drift_skips(state),
        )

    @cached_property
    def _looping_pools(self) -> list[str]:
        return looping_pools(self._engine, self._record)

    def _drift_skips(self, state: NodeState) -> bool:
        engine = self._engine
        drifted = state.claim is not None and is_true(state.claim.conditions, "Drifted")
        return drifted and engine.rules.drift_skips_empty_nodes and not engine.candidate(state).pods

    def _in_the_way_of_drift(self, state: NodeState) -> list[Finding]:
        """Everything that makes the drift method pass over the node."""
        engine, candidate = self._engine, self._engine.candidate(state)
        stall = engine.sync.awaited_by(state)
        held_by: list[Finding] = [stall] if stall and stall.stalls else []
        if self._drift_skips(state):
            return [*held_by, *engine.blockers(state)]
        blockers = drift_blockers(engine, candidate)
        held_by += blockers
        if budget := engine.budget_blocker(state.pool_name, "Drifted"):
            held_by.append(budget)
        goes_as_empty = engine.rules.drift_batches_empty_nodes and not candidate.pods
        if blockers or goes_as_empty or unsimulated_gate(engine.snapshot, candidate):
            return held_by
        if is_static(candidate.pool, engine.rules):
            if not has_room_for_one_more(engine, candidate):
                held_by.append(self._at_limit(candidate.pool))
            return held_by
        simulation = engine.simulate([candidate], SimulationOptions(timers_close=False))
        if simulation.stranded or not simulation.pools:
            held_by.append(explained(engine, engine.decision_from([candidate], simulation)))
        elif refusal := engine.launch_refusal(simulation.new_nodes):
            held_by.append(refusal)
        elif (stuck := self._stuck_commands.get(candidate.provider)) and stuck[0].method == "drift":
            held_by.append(stuck[1])
        return held_by

    def _at_limit(self, pool: NodePool) -> StaticPoolAtLimit:
        stuck = sum(state.deleting and self._engine.is_stuck(state) for state in self._engine.nodes_of(pool.name))
        replicas = pool.replicas or 0
        return StaticPoolAtLimit(
            pool=pool.ref, replicas=replicas, limit=pool.limits.get("nodes"), needs=replicas + stuck + 1
        )

    @cached_property
    def _queue(self) -> dict[str, int]:
        busy = [candidate for candidate in consolidation_candidates(self._engine) if not candidate.empty]
        queue = chain.from_iterable(single_node_turns(self._engine, busy))
        return {candidate.name: place for place, candidate in enumerate(queue, 1)}

    @cached_property
    def _launch_failures(self) -> Counter[str]:
        return self._events.launch_failures()

    def _not_acted_on(self, state: NodeState) -> Iterator[Outranking]:
        """The mark's age alone is weak evidence, since room elsewhere may have come free just now."""
        engine = self._engine
        marked_at = true_since(state.claim.conditions, "Consolidatable") if state.claim else None
        if marked_at is None or engine.now - marked_at < _HOUR / 2:
            return
        counters = engine.snapshot.counters or ControllerCounters(timeouts={})
        single, multi = counters.timeouts.get("single", 0), counters.timeouts.get("multi", 0)
        failed_launches = counters.failed_launches or self._launch_failures.total()
        rejected = self._events.rejections(state)
        if single or multi or failed_launches or rejected or engine.now - marked_at >= 2 * _DAY:
            yield NotActedOn(
                node=state.ref,
                marked_at=marked_at,
                queue_position=self._queue.get(state.name),
                queue_length=len(self._queue),
                controller_is_hidden=bool(hosting_service(engine.snapshot, engine.snapshot.pools[state.pool_name])),
                counters_read=engine.snapshot.counters is not None,
                failed_validations=counters.failed_validations,
                single_node_timeouts=single,
                multi_node_timeouts=multi,
                failed_launches=failed_launches,
                rejected_after_validation=rejected,
            )
