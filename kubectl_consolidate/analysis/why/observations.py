"""Causes that Karpenter never reports. They inform, or outrank a verdict without changing it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain

from kubectl_consolidate.analysis.why.capacity import CapacityErrors
from kubectl_consolidate.cluster.hosting import hosting_service
from kubectl_consolidate.cluster.meta import is_true, true_since
from kubectl_consolidate.cluster.settings import ControllerCounters
from kubectl_consolidate.cluster.state import NodeState
from kubectl_consolidate.disruption import budgets
from kubectl_consolidate.disruption.blockers import timer_ends_at
from kubectl_consolidate.disruption.decisions import Decision
from kubectl_consolidate.disruption.engine import Engine
from kubectl_consolidate.disruption.lifecycle import drain_holder
from kubectl_consolidate.disruption.methods import (
    Attempts,
    Command,
    Provider,
    commands,
    consolidation_candidates,
    drift_blockers,
    single_node_turns,
)
from kubectl_consolidate.findings.base import Finding
from kubectl_consolidate.findings.decisions import PodsUnschedulable
from kubectl_consolidate.findings.informing import BudgetUnlimited, LikelyNominated, MarkOutOfDate, UncoveredWindow
from kubectl_consolidate.findings.node_blockers import Nominated
from kubectl_consolidate.findings.outranking import Drifted, Expiring, LaunchRefused, NotActedOn, Outranking
from kubectl_consolidate.history.events import NodeEvents
from kubectl_consolidate.scheduling.simulation import SimulationOptions
from kubectl_consolidate.scheduling.templates import is_static

_HOUR, _DAY = 3600, 86400


class Observer:
    def __init__(self, engine: Engine, events: NodeEvents) -> None:
        self._engine = engine
        self._events = events
        self._capacity_errors = CapacityErrors(engine.snapshot, events)
        self._unlimited: dict[str, list[Finding]] = {}

    def outranking(self, state: NodeState, move: Decision | None, *, hypothetical: bool) -> list[Outranking]:
        """The one that matters most comes first. `move` is the node's own, if it has one."""
        if state.deleting:
            return []
        findings = [*self._expiring(state), *self._unsynced(state), *self._drifted(state)]
        if move:
            findings += self._launch_refused(state, move)
        if move and move.replacement and (failing := self._capacity_errors.hitting(move.replacement)):
            findings.append(failing)
        if move and not hypothetical and not findings:
            findings += self._not_acted_on(state)
        return findings

    def informing(self, state: NodeState, blockers: Sequence[Finding]) -> Iterator[Finding]:
        engine = self._engine
        if state.deleting or not engine.has_pool(state):
            return
        pool = engine.snapshot.pools[state.pool_name]
        nominated = any(isinstance(finding, Nominated) for finding in blockers)
        if not nominated and (pods := engine.expected_on(state.name, "pending", "draining")):
            yield LikelyNominated(pods=tuple(pod.ref for pod in pods))
        ends_at = timer_ends_at(state, pool.consolidate_after)
        if state.marked_consolidatable and pool.consolidate_after and ends_at and ends_at > engine.now:
            yield MarkOutOfDate(pool=pool.ref, eligible_at=ends_at)
        if pool.name not in self._unlimited:
            self._unlimited[pool.name] = list(self._budget_gaps(pool.name))
        yield from self._unlimited[pool.name]

    def _budget_gaps(self, pool_name: str) -> Iterator[Finding]:
        engine = self._engine
        pool = engine.snapshot.pools[pool_name]
        # With no budgets at all, unlimited is plainly what was meant.
        if not pool.budgets or engine.allowance(pool_name, "Underutilized").error:
            return
        if windows := budgets.unlimited_windows(pool, "Underutilized", engine.now):
            yield BudgetUnlimited(
                pool=pool.ref,
                hours_per_week=round(sum(end - start for start, end in windows) / _HOUR, 1),
                windows=[UncoveredWindow(starts_at=start, ends_at=end) for start, end in windows[:14]],
            )

    @cached_property
    def _stuck_commands(self) -> dict[Provider, tuple[Command, LaunchRefused]]:
        engine = self._engine
        if not any(pool.limits and engine.over_limit(pool) for pool in engine.snapshot.pools.values()):
            return {}
        found = commands(engine, Attempts())
        return {provider: (each, refusal) for provider, each in found if (refusal := each.refusal(engine))}

    def _launch_refused(self, state: NodeState, move: Decision) -> Iterator[Outranking]:
        """Its own replacement, or that of a command which Karpenter's loop never gets past."""
        engine, candidate = self._engine, self._engine.candidate(state)
        if move.replacement and (own := engine.launch_refusal([move.replacement.node])):
            yield replace(own, replaces=[state.name])
        elif stuck := self._stuck_commands.get(candidate.pool.node_class.provider):
            command, refusal = stuck
            yield replace(refusal, replaces=[each.name for each in command.candidates])

    def _unsynced(self, state: NodeState) -> Iterator[Outranking]:
        if unsynced := self._engine.sync.awaited_by(state):
            worst = min(unsynced, key=lambda finding: (not finding.lasting, finding.created_at))
            others = tuple(finding.claim for finding in unsynced if finding is not worst)
            yield replace(worst, other_claims=others)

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
        candidate = engine.candidate(state)
        blockers = drift_blockers(engine, candidate)
        held_by: list[Finding] = [*blockers]
        if budget := engine.budget_blocker(state.pool_name, "Drifted"):
            held_by.append(budget)
        if not blockers and not is_static(candidate.pool, engine.rules):
            simulation = engine.simulate([candidate], SimulationOptions(timers_close=False))
            if simulation.stranded:
                held_by.append(PodsUnschedulable())
            elif refusal := engine.launch_refusal(simulation.new_nodes):
                held_by.append(refusal)
        condition = state.claim.conditions["Drifted"]
        yield Drifted(
            node=state.ref,
            reason=condition.reason,
            drifted_at=condition.since,
            held_by=list(dict.fromkeys(type(finding) for finding in held_by)),
            held_for_good=any(each.clears != "by-waiting" for each in held_by),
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
