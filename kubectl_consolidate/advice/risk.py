"""How risky a change is: what it does to workloads, and what it stakes that no simulation can show."""

from collections.abc import Sequence
from enum import IntEnum
from functools import cache, cached_property

from kubectl_consolidate.cluster.labels import NODE_POOL
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.nodes import NodePool
from kubectl_consolidate.cluster.pods import Pod
from kubectl_consolidate.cluster.rules import rules_of
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.state import NodeState, join_nodes
from kubectl_consolidate.disruption.budgets import has_closed_budget
from kubectl_consolidate.edits.base import Edit, Reach, Stake
from kubectl_consolidate.edits.quotas import extra_pods_of
from kubectl_consolidate.edits.requests import CAN_UNDO_A_CUT, LowerRequest
from kubectl_consolidate.playback.impact import Impact, Stoppage, WorkloadFacts, impact_of, in_any
from kubectl_consolidate.value import Value, replace


class RiskLevel(IntEnum):
    """From the safest to the riskiest."""

    NONE = 0  # no pod restarts
    RESTARTS = 1  # pods restart, while every workload stays up
    AVAILABILITY = 2  # a protection is lifted, or the change rests on what we cannot check
    OUTAGE = 3  # a workload goes down, work is lost, or a freeze is lifted

    @property
    def word(self) -> str:
        """The level as flags, screens and the JSON spell it."""
        return self.name.lower()


_LEVEL_OF_STAKE: dict[Stake, RiskLevel] = {
    "": RiskLevel.NONE,
    "protection": RiskLevel.AVAILABILITY,
    "unchecked": RiskLevel.AVAILABILITY,
    "freeze": RiskLevel.OUTAGE,
}


class Risk(Value):
    level: RiskLevel
    impact: Sequence[Impact]  # the riskiest first
    simulated: bool = True  # if not, the impact is what could happen to the workloads that the change exposes


class RiskRater:
    """The judge of how risky changes to one real cluster are."""

    def __init__(self, today: Snapshot) -> None:
        self.facts = WorkloadFacts(today, today)
        self._today = today
        # Many nodes have the same fixes, and many fixes reach the same nodes.
        self._unsimulated = cache(self._risk_of_exposing)
        self._exposure = cache(self._impact_within)
        self._drain = cache(self._impact_of_draining)
        self.is_unguarded = cache(self._is_unguarded)

    def risk_of(self, edits: Sequence[Edit], impact: Sequence[Impact] | None = None) -> Risk:
        """Rate edits by the impact that a simulation found, or else by the most fragile workload that they expose."""
        if impact is None:
            return self._unsimulated(*edits)
        ordered = sorted(impact, key=self._riskiest_first)
        levels = [*(_LEVEL_OF_STAKE[edit.stake(self._today)] for edit in edits), *map(self.level_of, ordered[:1])]
        if self.unread_kinds(edits, impact):
            levels.append(_LEVEL_OF_STAKE["unchecked"])
        return Risk(max(levels, default=RiskLevel.NONE), ordered)

    def _riskiest_first(self, impact: Impact) -> tuple[int, int, bool]:
        # A screen may have room for only one name, so a database comes before a stateless workload.
        return -self.level_of(impact), -impact.severity, impact.workload.kind != "StatefulSet"

    def unread_kinds(self, edits: Sequence[Edit], impact: Sequence[Impact]) -> list[str]:
        """Return the kinds that could undo or refuse these edits, or hide a harm, and that could not be read."""
        unreadable = self._today.unreadable
        kinds = [*CAN_UNDO_A_CUT] if any(isinstance(edit, LowerRequest) for edit in edits) else []
        if "ResourceQuota" in unreadable and any(extra_pods_of(edit, self._today) for edit in edits):
            kinds.append("ResourceQuota")
        if any(each.workload.kind == "StatefulSet" for each in impact):
            # Its pods do not show how many members a majority takes.
            kinds.append("StatefulSet")
        return [kind for kind in kinds if kind in unreadable]

    def level_of(self, impact: Impact) -> RiskLevel:
        if impact.effect == "rolls":
            return RiskLevel.RESTARTS
        if not impact.is_harm or (impact.effect == "down" and self.is_unguarded(impact.workload)):
            return RiskLevel.AVAILABILITY
        return RiskLevel.OUTAGE

    def _is_unguarded(self, workload: Ref) -> bool:
        """Return whether it is stateless, and Karpenter is free to take it down today."""
        replicas = self.facts.of(workload)
        return not (replicas.needs_majority or replicas.has_volumes) and all(map(self._may_be_moved, replicas.pods))

    def _may_be_moved(self, pod: Pod) -> bool:
        protections, state = self.facts.protections, self._states.get(pod.node_name)
        if protections.pdbs_selecting(pod) or protections.protected_until(pod):
            return False
        if state is None:
            return True
        pool = self._today.pools.get(state.labels.get(NODE_POOL, ""))
        return pool is not None and not state.do_not_disrupt and consolidates(pool)

    def _risk_of_exposing(self, *edits: Edit) -> Risk:
        impact = in_any(self._exposure(edit.reach(self._today)) for edit in edits)
        return replace(self.risk_of(edits, impact), simulated=False)

    def _impact_within(self, reach: Reach) -> list[Impact]:
        """Return what could follow a change: its rollouts, and a drain of any node that it reaches."""
        held = self._held - set(reach.unprotected)
        drains = (self._drain(state.name, reach.deleted_pdbs) for state in self.nodes_in(reach))
        exposed = [[each for each in drain if each.workload not in held] for drain in drains]
        restarted = [pod for workload in reach.restarted for pod in self._today.running_pods(workload)]
        rollouts = impact_of([Stoppage("rollout", restarted, self._today.now)], self.facts, self.unbound)
        return in_any([*exposed, rollouts])

    def nodes_in(self, reach: Reach) -> list[NodeState]:
        """Return the nodes that a change may let Karpenter drain."""
        pods = (pod for workload in reach.workloads for pod in self._today.running_pods(workload))
        names = {pod.node_name for pod in pods}
        if reach.pools:
            names.update(name for name, state in self._states.items() if state.pool_name in reach.pools)
        reached = (self._states[name] for name in sorted(names) if name in self._states)
        named = [self._states[name] for name in reach.nodes if name in self._states]
        return named + [state for state in reached if state.claim and not state.do_not_disrupt]

    def _impact_of_draining(self, node: str, deleted_pdbs: tuple[Ref, ...]) -> list[Impact]:
        pods = [pod for pod in self._states[node].pods if pod.reschedulable]
        stoppage = Stoppage("consolidation", pods, self._today.now, as_if_allowed=True, deleted_pdbs=deleted_pdbs)
        return impact_of([stoppage], self.facts, self.unbound)

    @cached_property
    def _states(self) -> dict[str, NodeState]:
        return {state.name: state for state in join_nodes(self._today, rules_of(self._today))}

    @cached_property
    def unbound(self) -> set[str]:
        return {pod.key for pod in self._today.pods if not pod.node_name}

    def is_held(self, pod: Pod) -> bool:
        """Return whether a drain cannot evict it today."""
        protections = self.facts.protections
        if not protections.may_be_held(pod):
            return False
        return bool(
            protections.protected_until(pod) or protections.exhausted_pdbs(pod) or protections.conflicting_pdbs(pod)
        )

    @cached_property
    def _held(self) -> set[Ref]:
        """The workloads of which no pod can be evicted."""
        by_workload = self._today.pods_by_workload.items()
        return {workload for workload, pods in by_workload if all(self.is_held(pod) for pod in pods if pod.active)}


def consolidates(pool: NodePool) -> bool:
    """Return whether the pool's settings let Karpenter consolidate a busy node."""
    is_timed = pool.consolidate_after is not None
    return pool.policy != "WhenEmpty" and is_timed and pool.replicas is None and not has_closed_budget(pool)
