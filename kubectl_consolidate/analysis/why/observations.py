"""Causes that Karpenter never reports. They inform, or outrank a verdict without changing it."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain

from kubectl_consolidate.analysis.why.explanations import explained
from kubectl_consolidate.catalog.providers import provider_of
from kubectl_consolidate.cluster.labels import NODE_POOL
from kubectl_consolidate.cluster.meta import true_since
from kubectl_consolidate.cluster.nodes import DriftCause, NodeClaim, NodePool, drift_causes
from kubectl_consolidate.cluster.rules import DRIFT_SKIPS_EMPTY_NODES
from kubectl_consolidate.cluster.settings import ControllerCounters
from kubectl_consolidate.cluster.snapshot import Snapshot, hosting_service
from kubectl_consolidate.cluster.state import NodeState
from kubectl_consolidate.disruption.attempts import Attempts
from kubectl_consolidate.disruption.blockers import timer_ends_at
from kubectl_consolidate.disruption.budgets import budget_gaps
from kubectl_consolidate.disruption.candidates import Candidate, lifetime_left
from kubectl_consolidate.disruption.decisions import CapacityErrors, Decision
from kubectl_consolidate.disruption.engine import Engine
from kubectl_consolidate.disruption.lifecycle import BOOT_SECONDS, drain_holder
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
from kubectl_consolidate.findings.informing import (
    AgeLowersCost,
    KnownBug,
    LikelyNominated,
    MarkOutOfDate,
    MovesIntoTimer,
)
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
# Karpenter checks a new node for drift within this long of its initialization.
_FIRST_CHECK_SECONDS = 60


class Observer:
    """Finds the causes that Karpenter never reports."""

    def __init__(self, engine: Engine, record: KarpenterRecord) -> None:
        self._engine = engine
        self._record = record
        self._capacity_errors = CapacityErrors(engine.observed)
        self._gaps: dict[str, list[BudgetGap]] = {}

    def outranking(self, state: NodeState, move: Decision | None, *, hypothetical: bool) -> list[Outranking]:
        """Return what outranks the verdict, the weightiest first. `move` is the node's own, if it has one."""
        unsynced = self._engine.sync.awaited_by(state)
        if state.deleting:
            # Only a synced controller clears the mark of a command that it has given up.
            return [unsynced] if unsynced and not state.deleted_at else []
        found: list[Outranking | None] = [unsynced, self._expiring(state), self._drifted(state)]
        if move:
            found.append(self._launch_refused(state, move))
        if move and move.replacement:
            found.append(self._capacity_errors.hitting(move.replacement))
        if move and not hypothetical and not any(found):
            found.append(self._not_acted_on(state))
        return [finding for finding in found if finding]

    def informing(self, state: NodeState, blockers: Sequence[Finding], move: Decision | None) -> Iterator[Finding]:
        engine = self._engine
        if state.deleting or not engine.has_pool(state):
            return
        pool = engine.snapshot.pools[state.pool_name]
        nominated = any(isinstance(finding, Nominated) for finding in blockers)
        if not nominated and (pods := engine.expected_on(state.name, "pending", "draining")):
            unbound = engine.unbound_pods.refused_by(state, pods)
            yield LikelyNominated(pods=tuple(pod.ref for pod in pods), unbound=unbound)
        if state.marked_consolidatable and (ends_at := self._running_until(state)):
            yield MarkOutOfDate(pool=pool.ref, eligible_at=ends_at)
        if blockers and self._drift_skips(state):
            bug = DRIFT_SKIPS_EMPTY_NODES
            yield KnownBug(effect=bug.effect, fixed_in=bug.fixed_in(engine.snapshot))
        yield from self._budget_gaps(state, pool, move)
        if move:
            yield from self._surprises(state, move)

    def _budget_gaps(self, state: NodeState, pool: NodePool, move: Decision | None) -> Iterator[BudgetGap]:
        engine = self._engine
        if pool.name not in self._gaps:
            unparsed = engine.allowance(pool.name, "Underutilized").error
            self._gaps[pool.name] = [] if unparsed else budget_gaps(pool, engine.now)
        for gap in self._gaps[pool.name]:
            goes_as = {"Drifted"} if state.marked_drifted else set()
            if move:
                goes_as.add("Empty" if engine.candidate(state).empty else "Underutilized")
            # A reason that is always frozen is a choice, so the others are named only if this node goes for one.
            if not isinstance(gap, FreezeIncomplete) or gap.budget.schedule or goes_as.intersection(gap.left_out):
                yield gap

    def _surprises(self, state: NodeState, move: Decision) -> Iterator[Finding]:
        """Yield what surprises people about a move: pods go to a young node, or a busy node goes before an idle one."""
        engine = self._engine
        if move.simulation and not engine.rules.timer_closes_destinations:
            hosts = {node.state for _, node in move.simulation.placed}
            if in_timer := sorted(host.name for host in hosts if self._running_until(host)):
                yield MovesIntoTimer(nodes=in_timer)
        left = lifetime_left(state, engine.now)
        if left < 1 and not engine.rules.orders_by_price_per_cost and (idler := self._passed_over.get(state.name)):
            own = engine.candidate(state)
            yield AgeLowersCost(
                node=state.ref,
                pods=len(own.pods),
                lifetime_left=left,
                disruption_cost=own.order[0],
                ahead_of=idler.name,
                its_pods=len(idler.pods),
                its_disruption_cost=idler.order[0],
            )

    def _running_until(self, state: NodeState) -> float | None:
        """Return when the node's timer runs out, if it is still running."""
        pool = self._engine.snapshot.pools.get(state.pool_name)
        ends_at = timer_ends_at(state, pool.consolidate_after) if pool and pool.consolidate_after else None
        return ends_at if ends_at and ends_at > self._engine.now else None

    @cached_property
    def order(self) -> list[Candidate]:
        """The candidates that have pods to move, in Karpenter's order. Empty nodes go before all of them."""
        return [each for each in consolidation_candidates(self._engine) if not each.empty]

    @cached_property
    def _passed_over(self) -> dict[str, Candidate]:
        """For the first node in each pool's queue, a younger one behind it with at most half as many pods."""
        now = self._engine.now
        first: dict[str, Candidate] = {}
        passed: dict[str, Candidate] = {}
        for each in self.order:
            leader = first.setdefault(each.pool.name, each)
            younger = lifetime_left(each.state, now) > lifetime_left(leader.state, now)
            if younger and 2 * len(each.pods) <= len(leader.pods):
                passed.setdefault(leader.name, each)
        return passed

    @cached_property
    def _stuck_commands(self) -> dict[Provider, tuple[Command, LaunchRefused]]:
        engine = self._engine
        if not any(pool.limits and engine.over_limit(pool) for pool in engine.snapshot.pools.values()):
            return {}
        found = commands(engine, Attempts())
        return {provider: (each, refusal) for provider, each in found if (refusal := each.refusal(engine))}

    def _launch_refused(self, state: NodeState, move: Decision) -> Outranking | None:
        """Return the refusal of its own replacement, or of a command which Karpenter's loop never gets past."""
        if move.replacement and (own := self._engine.launch_refusal([move.replacement.node])):
            return replace(own, replaces=[state.name])
        if stuck := self._stuck_commands.get(self._engine.candidate(state).provider):
            command, refusal = stuck
            return replace(refusal, replaces=[each.name for each in command.candidates])
        return None

    def _expiring(self, state: NodeState) -> Expiring | None:
        engine, claim = self._engine, state.claim
        if claim is None or (lifetime := claim.expire_after) is None:
            return None
        expires_at = claim.created_at + lifetime
        if expires_at - engine.now > min(max(lifetime / 10, _HOUR), _DAY):
            return None
        # Expiry starts the drain whatever protects the pods, but only a deadline ends it.
        pods = state.pods if claim.termination_grace is None else ()
        holders = (drain_holder(pod, engine.protections, engine.pdb_analyzer, engine.now) for pod in pods)
        lasting = [each.pod for each in holders if each and each.lasting]
        return Expiring(node=state.ref, holders=lasting, expires_at=expires_at, expire_after_seconds=lifetime)

    def _drifted(self, state: NodeState) -> Drifted | None:
        if state.claim is None or not state.marked_drifted or not self._engine.has_pool(state):
            return None
        held_by = self._in_the_way_of_drift(state)
        condition = state.claim.conditions["Drifted"]
        return Drifted(
            node=state.ref,
            reason=condition.reason,
            drifted_at=condition.since,
            held_by=list(dict.fromkeys(type(finding) for finding in held_by)),
            holders=held_by,
            pool=state.pool_name,
            causes=what_drifted(state.claim, self._engine.snapshot),
            loops=state.pool_name in self._looping_pools,
            left_to_emptiness=self._drift_skips(state),
        )

    @cached_property
    def _looping_pools(self) -> list[str]:
        return looping_pools(self._engine, self._record)

    def _drift_skips(self, state: NodeState) -> bool:
        engine = self._engine
        return engine.rules.drift_skips_empty_nodes and state.marked_drifted and not engine.candidate(state).pods

    def _in_the_way_of_drift(self, state: NodeState) -> list[Finding]:
        """Return everything that makes the drift method pass over the node."""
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
        queue = chain.from_iterable(single_node_turns(self._engine, self.order))
        return {candidate.name: place for place, candidate in enumerate(queue, 1)}

    @cached_property
    def _launch_failures(self) -> int:
        return self._record.events.launch_failures().total()

    def _not_acted_on(self, state: NodeState) -> NotActedOn | None:
        engine = self._engine
        marked_at = true_since(state.claim.conditions, "Consolidatable") if state.claim else None
        if marked_at is None or engine.now - marked_at < _HOUR / 2:
            return None
        counters = engine.snapshot.counters or ControllerCounters(timeouts={})
        single, multi = counters.timeouts.get("single", 0), counters.timeouts.get("multi", 0)
        failed_launches = counters.failed_launches or self._launch_failures
        rejected = self._record.events.rejections(state)
        # The mark's age alone is weak evidence, since room elsewhere may have come free just now.
        if not (single or multi or failed_launches or rejected or engine.now - marked_at >= 2 * _DAY):
            return None
        return NotActedOn(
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


def what_drifted(claim: NodeClaim, snapshot: Snapshot) -> list[DriftCause]:
    """Return the differences behind Karpenter's reason, where the objects show them."""
    reason, node_class = claim.conditions["Drifted"].reason, snapshot.node_classes.get(claim.node_class)
    if reason in ("NodePoolDrifted", "RequirementsDrifted"):
        return drift_causes(claim, snapshot.pools[claim.labels[NODE_POOL]])
    if reason == "AMIDrift" and claim.image_id:
        wanted = provider_of(claim.node_class).image_for(node_class, claim) if node_class else None
        return [DriftCause("image", has=claim.image_id, wants=wanted if wanted != claim.image_id else None)]
    return []


def is_drifted_from_birth(claim: NodeClaim) -> bool:
    drifted_at = true_since(claim.conditions, "Drifted")
    return drifted_at is not None and drifted_at <= min(_first_checked_at(claim), claim.created_at + BOOT_SECONDS)


def _first_checked_at(claim: NodeClaim) -> float:
    return (true_since(claim.conditions, "Initialized") or claim.created_at + BOOT_SECONDS) + _FIRST_CHECK_SECONDS


def looping_pools(engine: Engine, record: KarpenterRecord) -> list[str]:
    return [pool for pool in engine.snapshot.pools if _loops(engine, record, pool)]


def _loops(engine: Engine, record: KarpenterRecord, pool: str) -> bool:
    """Return whether the pool's newest node was drifted from birth, and not by a change that came while it started."""
    claims = (state.claim for state in engine.nodes_of(pool) if state.claim and not state.planned)
    judged = (each for each in claims if is_drifted_from_birth(each) or _first_checked_at(each) < engine.observed.now)
    newest_first = sorted(judged, key=lambda claim: -claim.created_at)
    if not newest_first or not is_drifted_from_birth(newest_first[0]):
        return False
    launched_at = newest_first[0].created_at
    for claim in newest_first[1:]:
        if (true_since(claim.conditions, "Drifted") or launched_at) < launched_at:
            return True
        if not is_drifted_from_birth(claim):
            break
    # The node that it replaced may be gone, after a life as short.
    return any(
        life.born_at and life.leaving_at and launched_at - BOOT_SECONDS < life.leaving_at < life.born_at + BOOT_SECONDS
        for life in (removal.life for removal in record.removals if removal.reason == "Drifted")
        if life.pool == pool and life.state is None
    )
