"""Why an unhealthy node is still here: repair, the budget, and its instance."""

from collections import Counter
from functools import cached_property

from kubectl_consolidate.cluster.nodes import NodePool
from kubectl_consolidate.cluster.state import (
    REPAIR_DRAIN_SECONDS,
    Fault,
    NodeState,
    is_exempt_from_repair,
    is_repair_on,
    repairable_fault,
)
from kubectl_consolidate.disruption import budgets
from kubectl_consolidate.disruption.cluster_view import NOT_READY_SECONDS
from kubectl_consolidate.disruption.engine import Engine
from kubectl_consolidate.disruption.lifecycle import BOOT_SECONDS, drain_holder
from kubectl_consolidate.disruption.protections import scaled
from kubectl_consolidate.findings.outranking import NodeUnhealthy, Repair
from kubectl_consolidate.findings.pool_blockers import BudgetExhausted

_MOST_UNHEALTHY = "20%"
_SHUTDOWN_TAINT = "node.cloudprovider.kubernetes.io/shutdown"


class Health:
    """Finds the unhealthy nodes, by the real cluster's time even at the end of a plan."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._now = engine.observed.now

    def of(self, state: NodeState) -> NodeUnhealthy | None:
        """Return what ails a node. One that is starting or rebooting has a blocker that says so instead."""
        engine, fault = self._engine, self._fault(state)
        if state.node is None or fault is None or not state.initialized:
            return None
        repair = self._repair(state, fault)
        if state.ready and repair in ("off", "not-known"):
            return None
        holding = (drain_holder(pod, engine.protections, engine.pdb_analyzer, engine.now) for pod in state.pods)
        blockers = engine.blockers(state) if state.claim and not state.ready else []
        return NodeUnhealthy(
            node=state.ref,
            condition=fault.condition,
            status=fault.status,
            since=fault.since,
            repair=repair,
            repair_at=fault.due_at if repair in ("due", "overdue") else None,
            is_lasting=state.ready or fault.since is None or self._now - fault.since > NOT_READY_SECONDS,
            repair_drains=engine.rules.repair_launches_first,
            is_leaving=state.deleting,
            expires=bool(state.claim and state.claim.expire_after),
            uses_up_budget=any(isinstance(each, BudgetExhausted) and each.allowed > 0 for each in blockers),
            instance_is_stopped=any(taint.key == _SHUTDOWN_TAINT for taint in state.taints),
            is_widespread=self._is_widespread(state.pool_name),
            holders=[each.pod for each in holding if each and each.cause != "terminating"],
        )

    def _fault(self, state: NodeState) -> Fault | None:
        node, pool = state.node, self._engine.snapshot.pools.get(state.pool_name)
        if node is None:
            return None
        fault = repairable_fault(node, pool) if pool else None
        ready = node.conditions.get("Ready")
        if ready and not state.ready:
            return Fault("Ready", ready.status, ready.since, fault.due_at if fault else None)
        return fault

    @cached_property
    def _unhealthy(self) -> Counter[str]:
        return Counter(state.pool_name for state in self._engine.states.values() if self._fault(state))

    def _is_widespread(self, pool_name: str) -> bool:
        nodes = sum(state.node is not None for state in self._engine.nodes_of(pool_name))
        return self._unhealthy[pool_name] > scaled(_MOST_UNHEALTHY, nodes)

    def _repair(self, state: NodeState, fault: Fault) -> Repair:
        engine, pool = self._engine, self._engine.snapshot.pools.get(state.pool_name)
        if state.claim is None or state.node is None:
            return "unmanaged"
        if pool is None or not is_repair_on(pool, engine.rules):
            settings = engine.snapshot.settings
            return "off" if settings.deployment or "NodeRepair" in settings.gates else "not-known"
        if is_exempt_from_repair(state.node, engine.rules):
            return "exempt"
        if self._is_widespread(pool.name):
            return "too-many-unhealthy"
        if engine.rules.repair_launches_first and not self._has_budget(pool):
            return "no-budget"
        is_late = fault.due_at is not None and self._now - fault.due_at > BOOT_SECONDS + REPAIR_DRAIN_SECONDS
        return "overdue" if is_late else "due"

    def _has_budget(self, pool: NodePool) -> bool:
        """Return whether the budget allows a repair. NotReady nodes do not use it up."""
        engine = self._engine
        allowance = engine.allowance(pool.name, "Drifted")
        used = sum(state.deleting or state.rebooting for state in allowance.consumers)
        return not allowance.error and not any(
            scaled(budget.nodes, allowance.total) <= used and budgets.is_active(budget, self._now)
            for budget in pool.budgets
            if (engine.rules.every_budget_limits_repair if budget.reasons is None else "Unhealthy" in budget.reasons)
        )
