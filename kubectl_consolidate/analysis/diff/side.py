"""One of the two clusters that are compared, and all that is wrong in it for good."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from math import inf

from kubectl_consolidate.advice.offers import Offers
from kubectl_consolidate.analysis.scenario import Scenario
from kubectl_consolidate.catalog.money import Money, known_sum
from kubectl_consolidate.catalog.pricing_data import PricingData
from kubectl_consolidate.catalog.provider import is_node_class_hidden
from kubectl_consolidate.cluster.meta import JOB_KINDS, Owner, Ref, is_true
from kubectl_consolidate.cluster.nodes import NodeClassRef, drift_causes
from kubectl_consolidate.cluster.owners import workload_of
from kubectl_consolidate.cluster.requirements import from_expressions
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.state import NodeState
from kubectl_consolidate.cluster.workloads import Workload
from kubectl_consolidate.disruption.engine import Engine
from kubectl_consolidate.disruption.methods import drift_blockers
from kubectl_consolidate.disruption.missing_inputs import unreadable_kinds_needed
from kubectl_consolidate.disruption.protections import protection_period
from kubectl_consolidate.edits.base import Edit
from kubectl_consolidate.edits.reconcile import reconcile
from kubectl_consolidate.findings.base import Blocker
from kubectl_consolidate.findings.effects import (
    ClosedPdb,
    DriftedNodes,
    DriftResumes,
    Effect,
    HeldNode,
    HomelessPods,
    NodePoolDeleted,
    NoInstanceTypes,
    PinnedNodes,
    ProtectedTemplate,
    ProtectedWorkload,
    StarvedTimers,
)
from kubectl_consolidate.findings.lifecycle import Deleting
from kubectl_consolidate.findings.pool_blockers import ConsolidateAfter
from kubectl_consolidate.grouping import grouped
from kubectl_consolidate.history.resets.history import churning_nodes
from kubectl_consolidate.playback.plan import DEFAULT_HORIZON, Plan, Planner
from kubectl_consolidate.playback.start import snapshot_of
from kubectl_consolidate.playback.trials import TrialMap, Trials, default_trials, run_trials
from kubectl_consolidate.scheduling.instance_types import lacks_every_type
from kubectl_consolidate.scheduling.simulation import Failure, SimulationOptions
from kubectl_consolidate.scheduling.templates import NodeClaimTemplate
from kubectl_consolidate.text.units import HOURS_PER_MONTH
from kubectl_consolidate.value import Value, replace

EffectKey = tuple[str, Ref | None]


def _is_drifted(state: NodeState) -> bool:
    return state.marked_drifted and not state.deleting


def _pool_ref(state: NodeState) -> Ref:
    return Ref("NodePool", "", state.pool_name)


def _evicted(states: Iterable[NodeState]) -> int:
    return sum(pod.reschedulable for state in states for pod in state.pods)


class DiffRequest(Value):
    """What `diff` is asked to accept, and how to play the two clusters."""

    allowed: Collection[str] = ()  # the codes that are accepted, of harms or of what was not checked
    max_cost: float = inf  # a month
    discount: float = 0.0  # `max_cost` is measured after it
    horizon: float = DEFAULT_HORIZON
    trials: int | None = None  # None for as many as suit the cluster's size
    trial_map: TrialMap = map

    @property
    def hourly_limit(self) -> float:
        return self.max_cost / HOURS_PER_MONTH

    def trials_for(self, snapshot: Snapshot) -> int:
        count = default_trials(snapshot) if self.trials is None else self.trials
        # With fewer than two, no rise is beyond chance, so a limit would never apply.
        return max(count, 2 if self.max_cost < inf else 1)


class Side(Value, dict=True, eq=False):
    """One of the two clusters that are compared, with its plan and its effects."""

    snapshot: Snapshot
    pricing: PricingData
    request: DiffRequest
    trial_count: int
    what_if: Scenario | None = None  # given for the cluster that it changed

    @cached_property
    def engine(self) -> Engine:
        return Engine(self.snapshot, self.pricing)

    @cached_property
    def managed(self) -> list[NodeState]:
        return [state for state in self.engine.states.values() if state.claim]

    @cached_property
    def drifted(self) -> dict[str, NodeState]:
        return {state.name: state for state in self.managed if _is_drifted(state)}

    @cached_property
    def _churning(self) -> frozenset[str]:
        return churning_nodes(self.what_if.churn_evidence if self.what_if else self.snapshot)

    @cached_property
    def _planner(self) -> Planner:
        unchanged, rollouts = (self.what_if.baseline, self.what_if.rollouts) if self.what_if else (None, ())
        # A workload's own rollout is no harm, so only where its new pods land counts.
        rollouts = [replace(each, pods=()) if each.cause == "rollout" else each for each in rollouts]
        return Planner(self.engine, self._churning, self.request.horizon, unchanged=unchanged, rollouts=rollouts)

    @cached_property
    def plan(self) -> Plan:
        return self._planner.play()

    @cached_property
    def trials(self) -> Trials:
        return run_trials(self._planner, self.trial_count, path=self.plan, trial_map=self.request.trial_map)

    @cached_property
    def partial_kinds(self) -> set[str]:
        """The kinds that a dump has only in part. Without its NodeClaims or Nodes, no change could do harm."""
        kinds, states = set(self.snapshot.partial_kinds), self.engine.states.values()
        if not self.snapshot.claims and any(state.pool_name for state in states):
            kinds.add("NodeClaim")
        if not self.snapshot.nodes and any(is_true(claim.conditions, "Registered") for claim in self.snapshot.claims):
            kinds.add("Node")
        return kinds

    @cached_property
    def kinds_not_seen(self) -> list[str]:
        return sorted(self.partial_kinds.union(unreadable_kinds_needed(self.snapshot, self.engine.rules)))

    @cached_property
    def effects(self) -> dict[EffectKey, Effect]:
        """All that is wrong for good. Of two with one key the later counts, so a PDB is told by the nodes it pins."""
        pools = self.snapshot.pools.values()
        found = (
            *self._closed_pdbs(),
            *(ProtectedTemplate(subject=pool.ref) for pool in pools if pool.marks_do_not_disrupt),
            *self._protected_workloads(),
            *self._starved_timers(),
            *self._pinned_nodes(),
            *self._unusable_pools(),
            *self._homeless_pods(),
        )
        return {(each.code, each.subject): each for each in found}

    def price_of(self, names: Iterable[str]) -> Money:
        states = self.engine.states
        return known_sum(self.engine.price_of(states[name]) for name in names if name in states)

    def fix_for(self, effect: Effect) -> Edit | None:
        """Return the safest edit that lifts the effect."""
        if isinstance(effect, PinnedNodes):
            cause = Offers(self.engine).for_finding(self.engine.states[effect.nodes[0]], effect.blocker, None)
            return cause.first_edit
        return None

    def _pinned_nodes(self) -> Iterator[Effect]:
        by_key: defaultdict[EffectKey, dict[str, Blocker]] = defaultdict(dict)
        for state in self.managed:
            for blocker in self.engine.blockers(state):
                # A node that is on its way out is pinned only if its drain is stuck.
                if self._lasts(blocker) and (isinstance(blocker, Deleting) or not state.deleting):
                    by_key[blocker.code, blocker.subject or _pool_ref(state)].setdefault(state.name, blocker)
        for (_, subject), blockers in by_key.items():
            pods = sum(ref.kind == "Pod" for each in blockers.values() if each.held_by_pod for ref in each.objects)
            first = next(iter(blockers.values()))
            yield PinnedNodes(
                subject=subject, nodes=list(blockers), price=self.price_of(blockers), pods=pods, blocker=first
            )

    def _lasts(self, blocker: Blocker) -> bool:
        is_long_timer = (
            isinstance(blocker, ConsolidateAfter) and blocker.consolidate_after_seconds > self.request.horizon
        )
        return blocker.clears == "never" or (is_long_timer and blocker.clears == "by-waiting")

    def _closed_pdbs(self) -> Iterator[Effect]:
        for pdb in self.snapshot.pdbs:
            if pdb.allowed <= 0 and pdb.selector is not None:
                diagnosis = self.engine.pdb_analyzer.diagnose(pdb)
                lacks_spare = diagnosis.cause == "no-spare-replica" and diagnosis.expected_pods > 0
                if diagnosis.cause == "forbids-all" or diagnosis.sets_no_limit or lacks_spare:
                    yield ClosedPdb(subject=pdb.ref, diagnosis=diagnosis)

    def _protected_workloads(self) -> Iterator[Effect]:
        """Yield those whose next pods are protected for good. A Job's pods end, and their protection with them."""
        for ref, workload in self.snapshot.workloads.items():
            runs_for_good = ref.kind not in (*JOB_KINDS, "PodTemplate", "ReplicaSet")
            if not runs_for_good or protection_period(workload.protection, self.engine.rules) < inf:
                continue
            if all(pod.do_not_disrupt != workload.protection for pod in self.snapshot.running_pods(ref)):
                yield ProtectedWorkload(subject=ref)

    def _starved_timers(self) -> Iterator[Effect]:
        # Drift waits for no timer.
        starved = (state for state in self.managed if state.name in self._churning and not _is_drifted(state))
        for pool, states in grouped(starved, _pool_ref).items():
            names = [state.name for state in states]
            yield StarvedTimers(subject=pool, nodes=names, price=self.price_of(names))

    def _unusable_pools(self) -> Iterator[Effect]:
        for pool in self.snapshot.pools.values():
            if pool.node_class not in self.snapshot.node_classes and not is_node_class_hidden(self.snapshot, pool):
                yield NoInstanceTypes(
                    subject=pool.ref, missing_class=Ref(pool.node_class.kind, "", pool.node_class.name)
                )
            elif (template := self._without_types.get(pool.name)) and pool.name not in self.doubtful_pools:
                yield NoInstanceTypes(subject=pool.ref, unmet=_unmet_requirements(template))

    @cached_property
    def _without_types(self) -> dict[str, NodeClaimTemplate]:
        """The templates of the NodePools that allow no type in our catalog."""
        catalogs = ((pool, self.engine.catalogs.for_pool(pool)) for pool in self.snapshot.pools.values())
        known = (
            NodeClaimTemplate(pool, each, [], self.engine.rules) for pool, each in catalogs if not each.unknown_reason
        )
        return {template.pool.name: template for template in known if not template.options}

    @cached_property
    def doubtful_pools(self) -> set[str]:
        """Those of them for which Karpenter's catalog may have more."""
        return {
            name
            for name, template in self._without_types.items()
            if lacks_every_type(template.index, from_expressions(template.pool.requirements))
        }

    @cached_property
    def _stuck_drifts(self) -> dict[str, list[Failure]]:
        """The drifted nodes that outlast the plan because some of their pods fit nowhere else."""
        if not any(_is_drifted(each.state) for each in self.plan.after):
            return {}
        end = Engine(snapshot_of(self.plan.end), self.pricing, observed=self.snapshot)
        stuck = {}
        for state in end.states.values():
            if _is_drifted(state) and end.has_pool(state) and not drift_blockers(end, end.candidate(state)):
                simulation = end.simulate([end.candidate(state)], SimulationOptions(timers_close=False))
                if own := [each for each in simulation.stranded if each.queued.origin == "candidate"]:
                    stuck[state.name] = own
        return stuck

    def _homeless_pods(self) -> Iterator[HomelessPods]:
        provisioning = self.engine.provisioning
        housed = {queued.pod.key for queued in provisioning.queued_pods} - provisioning.failures.keys()
        pending = [pod for pod in self.snapshot.pods if pod.unschedulable and pod.active and not pod.node_name]
        failures = [*provisioning.failures.values(), *(each for some in self._stuck_drifts.values() for each in some)]
        homeless = [
            *(pod for pod in pending if pod.key not in housed and not pod.nominated_node),
            *(each.queued.pod for each in failures if each.queued.origin != "buffer"),
        ]
        refusals = {each.queued.pod.key: each.refusals for each in failures}
        each_once = {pod.key: pod for pod in homeless}.values()
        for workload, pods in grouped(each_once, lambda pod: workload_of(pod, self.snapshot.workloads)).items():
            nodes = sorted({pod.node_name for pod in pods} & self._stuck_drifts.keys())
            yield HomelessPods(
                subject=workload,
                nodes=nodes,
                price=self.price_of(nodes),
                pods=len(pods),
                refusals=refusals.get(pods[0].key, ()),
                running=bool(nodes),
                own_pool=self.engine.states[nodes[0]].pool_name if nodes else "",
            )

    def homeless_runs(self, idle: Iterable[Ref]) -> dict[Ref, Effect]:
        """Start a pod of each of these that the cluster has, and return those that no NodePool has a node for."""
        workloads = self.snapshot.workloads
        homeless: dict[Ref, Effect] = {}
        runs = {ref: _next_run(workloads[ref]) for ref in idle if ref in workloads}
        if runs:
            edited = replace(self.snapshot, workloads={**workloads, **{run.ref: run for run in runs.values()}})
            started = reconcile(self.snapshot, edited, self.pricing)
            if started.pending:
                for effect in replace(self, snapshot=started.snapshot, what_if=None)._homeless_pods():
                    # Runs that share no moment would not meet a NodePool's limits together.
                    if effect.subject in runs and not any(each.cause == "limit" for _, each in effect.refusals):
                        homeless[effect.subject] = effect
        return homeless

    def drifts(self, leaving_out: Collection[str] = (), was: Snapshot | None = None) -> Iterator[Effect]:
        """Yield each pool's drifted nodes, apart from those named. `was` is the cluster before they drifted."""
        chosen = (state for name, state in self.drifted.items() if name not in leaving_out)
        for pool, states in grouped(filter(self.engine.has_pool, chosen), _pool_ref).items():
            names = [state.name for state in states]
            held = [each for state in states for each in self._holders(state)]
            blocked = {each.node for each in held}
            stranded = [name for name in names if name in self._stuck_drifts and name not in blocked]
            staying = blocked.union(stranded)
            claims = [state.claim for state in states if state.claim]
            now, then = self.snapshot.pools[pool.name], was.pools.get(pool.name) if was else None
            yield DriftedNodes(
                subject=pool,
                nodes=names,
                price=self.price_of(names),
                pods=_evicted(state for state in states if state.name not in staying),
                reasons=sorted({claim.conditions["Drifted"].reason for claim in claims}),
                causes=[cause for claim in claims for cause in drift_causes(claim, now, then)],
                class_fields=_changed_class_fields(was, self.snapshot, now.node_class) if was else (),
                held=held,
                stranded=stranded,
            )

    def drifts_resumed(self, before: "Side") -> Iterator[Effect]:
        stayed, stays = ({each.state.name for each in side.plan.after} for side in (before, self))
        freed = (stayed - stays) & self.drifted.keys()
        return self._drains(DriftResumes, (state for name, state in before.drifted.items() if name in freed))

    def _holders(self, state: NodeState) -> Iterator[HeldNode]:
        budget = self.engine.budget_blocker(state.pool_name, "Drifted")
        for blocker in (*drift_blockers(self.engine, self.engine.candidate(state)), budget):
            if blocker and blocker.clears == "never":
                by = blocker.subject or next(iter(blocker.objects), state.ref)
                yield HeldNode(node=state.name, code=blocker.code, by=by)

    def nodes_of_deleted_pools(self, remaining: Collection[str]) -> Iterator[Effect]:
        doomed = (state for state in self.managed if self.engine.has_pool(state) and state.pool_name not in remaining)
        return self._drains(NodePoolDeleted, (state for state in doomed if not state.deleting))

    def _drains(self, effect: type[Effect], drained: Iterable[NodeState]) -> Iterator[Effect]:
        for pool, states in grouped(drained, _pool_ref).items():
            names = [state.name for state in states]
            yield effect(subject=pool, nodes=names, price=self.price_of(names), pods=_evicted(states))


def _changed_class_fields(before: Snapshot, after: Snapshot, ref: NodeClassRef) -> list[str]:
    old, new = before.node_classes.get(ref), after.node_classes.get(ref)
    if not (old and new):
        return []
    was, now = (old.digests, new.digests) if old.digests and new.digests else (old.spec, new.spec)
    return sorted(name for name in was.keys() | now.keys() if was.get(name) != now.get(name))


def _next_run(idle: Workload) -> Workload:
    kind, namespace, name = idle.ref
    if kind != "CronJob":
        return replace(idle, replicas=1)
    owner = Owner("batch/v1", "CronJob", name, idle.uid, controller=True)
    return replace(idle, ref=Ref("Job", namespace, f"{name}-next"), uid="", owners=(owner,))


def _unmet_requirements(template: NodeClaimTemplate) -> Sequence[str]:
    index = template.index
    return [
        f"{each.key} {each.operator} {', '.join(each.values)}".rstrip()
        for each in template.pool.requirements
        if not index.labels.meeting_all(from_expressions((each,)))
    ]
