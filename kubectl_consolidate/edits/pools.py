"""Edits of a NodePool, apart from its requirements."""

from collections.abc import Mapping
from typing import Self, get_args

from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.nodes import Budget, NodePool
from kubectl_consolidate.cluster.rules import rules_of
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.disruption import budgets
from kubectl_consolidate.disruption.engine import Engine
from kubectl_consolidate.edits.base import BlockedNode, Description, Edit, Reach, Stake
from kubectl_consolidate.edits.commands import (
    exact_quantity,
    field_patch,
    set_field_command,
)
from kubectl_consolidate.edits.reverters import Reverter, owner_of_pool
from kubectl_consolidate.findings.informing import MarkFlaps
from kubectl_consolidate.findings.outranking import LaunchRefused, StaticPoolAtLimit
from kubectl_consolidate.findings.pool_blockers import (
    BudgetExhausted,
    ConsolidateAfter,
    ConsolidationDisabled,
    PolicyWhenEmpty,
)
from kubectl_consolidate.history.resets.forecast import Forecast
from kubectl_consolidate.text.phrases import listed, named
from kubectl_consolidate.text.units import go_duration
from kubectl_consolidate.value import asdict, replace

# What to suggest in place of `Never`: long enough to ride out a rollout.
MODEST_TIMER = 300.0
_GIB = 2**30
_CAUTIONS_ON_RAISING = {
    "freeze": "It lifts a freeze: nodes are drained in hours that were protected.",
    "protection": "Someone set it to 0, perhaps to keep these nodes from being drained.",
    "": "More nodes are disrupted at once.",
}


def with_pool(snapshot: Snapshot, pool: NodePool) -> Snapshot:
    return replace(snapshot, pools=dict(sorted({**snapshot.pools, pool.name: pool}.items())))


class PoolEdit(Edit):
    """The base of edits of one NodePool."""

    pool: str

    @property
    def target(self) -> Ref:
        return Ref("NodePool", "", self.pool)

    def edited(self, pool: NodePool) -> NodePool:
        raise NotImplementedError

    def apply(self, snapshot: Snapshot) -> Snapshot:
        return with_pool(snapshot, self.edited(snapshot.pools[self.pool]))

    def reverter(self, snapshot: Snapshot) -> Reverter | None:
        return owner_of_pool(snapshot.pools[self.pool], snapshot)

    def _setting(self, field: str, value: object, *, summary: str, caution: str, action: str = "") -> Description:
        arguments, patch = set_field_command(self.target, field, value), field_patch(field, value)
        return Description(
            summary, field, caution, arguments, patch, brief=action and f"{named(self.target)}: {action}"
        )

    def reach(self, snapshot: Snapshot) -> Reach:
        return Reach(pools=(self.pool,))


class SetConsolidateAfter(PoolEdit):
    kind = "timer"
    lifts = (ConsolidateAfter, MarkFlaps, ConsolidationDisabled)
    affects_churn = True

    seconds: float | None  # None for Never

    @classmethod
    def for_blocker(cls, blocked: BlockedNode) -> Self | None:
        """For a timer of `Never`, the forecast must be that of `MODEST_TIMER`."""
        short_enough = cls.against_churn(blocked.state.pool_name, blocked.forecast)
        if short_enough is None and isinstance(blocked.finding, ConsolidationDisabled):
            return cls(blocked.state.pool_name, MODEST_TIMER)
        return short_enough

    @classmethod
    def against_churn(cls, pool: str, forecast: Forecast | None) -> Self | None:
        """Return a timer that is short enough to run out between resets, if today's is not."""
        if forecast is None or not forecast.starves:
            return None
        return cls(pool, forecast.workable_timer or 0.0)

    def edited(self, pool: NodePool) -> NodePool:
        return replace(pool, consolidate_after=self.seconds, unknown_timer="")

    def describe(self, snapshot: Snapshot) -> Description:
        value = "Never" if self.seconds is None else go_duration(self.seconds)
        moves = "at any time, even new and short-lived ones" if self.seconds == 0 else "more often"
        return self._setting(
            "spec.disruption.consolidateAfter",
            value,
            summary=f"set consolidateAfter: {value} on {named(self.target)}",
            caution=f"Pods in the whole pool move {moves}.",
            action=f"set consolidateAfter: {value}",
        )

    def stake(self, snapshot: Snapshot) -> Stake:
        pool = snapshot.pools.get(self.pool)
        return "protection" if pool and pool.consolidate_after is None and self.seconds is not None else ""


class SetPolicy(PoolEdit):
    kind = "policy"
    lifts = (PolicyWhenEmpty,)

    policy: str

    @classmethod
    def for_blocker(cls, blocked: BlockedNode) -> Self:
        return cls(blocked.state.pool_name, "WhenEmptyOrUnderutilized")

    def edited(self, pool: NodePool) -> NodePool:
        return replace(pool, policy=self.policy)

    def describe(self, snapshot: Snapshot) -> Description:
        is_eager = self.policy == "WhenEmptyOrUnderutilized"
        return self._setting(
            "spec.disruption.consolidationPolicy",
            self.policy,
            summary=f"set consolidationPolicy: {self.policy} on {named(self.target)}",
            caution="Running pods are evicted for any saving.",
            action="consolidate when underused" if is_eager else f"set policy {self.policy}",
        )

    def stake(self, snapshot: Snapshot) -> Stake:
        return "protection" if snapshot.pools[self.pool].policy == "WhenEmpty" != self.policy else ""


class RaiseWeight(PoolEdit):
    kind = "weight"

    weight: int

    def edited(self, pool: NodePool) -> NodePool:
        return replace(pool, weight=max(pool.weight, self.weight))

    def describe(self, snapshot: Snapshot) -> Description:
        return self._setting(
            "spec.weight",
            self.weight,
            summary=f"set weight: {self.weight} on {named(self.target)}, so that it is tried first",
            caution="New pods go to this pool first as well.",
        )


class RaiseLimits(PoolEdit):
    kind = "limit"
    lifts = (LaunchRefused, StaticPoolAtLimit)

    limits: tuple[tuple[str, int], ...]  # each resource with its new limit

    @classmethod
    def for_blocker(cls, blocked: BlockedNode) -> Self:
        if isinstance(blocked.finding, StaticPoolAtLimit):
            return cls(blocked.finding.pool.name, (("nodes", blocked.finding.needs),))
        over = blocked.finding_as(LaunchRefused).over
        return cls.to_at_least(over.node_pool.name, {each.resource: each.used for each in over.limits})

    @classmethod
    def to_at_least(cls, pool: str, wanted: Mapping[str, int]) -> Self:
        """Round memory up to a whole Gi."""
        limits = dict(wanted)
        if "memory" in limits:
            limits["memory"] += -limits["memory"] % _GIB
        return cls(pool, tuple(limits.items()))

    def edited(self, pool: NodePool) -> NodePool:
        raised = {resource: max(amount, pool.limits.get(resource, 0)) for resource, amount in self.limits}
        return replace(pool, limits={**pool.limits, **raised})

    def describe(self, snapshot: Snapshot) -> Description:
        limits = {resource: exact_quantity(resource, amount) for resource, amount in self.limits}
        noun = "limits" if len(limits) > 1 else "limit"
        amounts = listed(list(limits.values()))
        return self._setting(
            "spec.limits",
            limits,
            summary=f"raise the {listed(list(limits))} {noun} of {named(self.target)} to {amounts}",
            caution="The pool can grow larger.",
        )


class RaiseBudgets(PoolEdit):
    kind = "budgets"
    lifts = (BudgetExhausted,)

    positions: tuple[int, ...]  # in spec.disruption.budgets
    nodes: int
    reason: budgets.Reason = "Underutilized"
    holds_repair: bool = False  # whether a budget without reasons also limits repair

    @classmethod
    def for_blocker(cls, blocked: BlockedNode) -> Self | None:
        finding = blocked.finding_as(BudgetExhausted)
        if finding.error or finding.dead_nodes:
            return None
        pool = blocked.engine.snapshot.pools[blocked.state.pool_name]
        edit = cls.to_make_room(blocked.engine, pool, finding.reason)
        scheduled = [position for position in edit.positions if pool.budgets[position].schedule]
        lasting = tuple(position for position in edit.positions if position not in scheduled)
        ends = budgets.next_opening([pool.budgets[position] for position in scheduled], blocked.engine.now) is not None
        # A freeze that ends by itself is left alone, where another budget must be raised anyway.
        return replace(edit, positions=lasting) if lasting and ends and not finding.opens else edit

    @classmethod
    def to_make_room(cls, engine: Engine, pool: NodePool, reason: budgets.Reason, *, nodes: int = 1) -> Self:
        """Raise just the budgets that are in the way now, by just enough for that many nodes at once."""
        allowance = engine.allowance(pool.name, reason)
        wanted = len(allowance.consumers) + nodes
        binding = budgets.binding(pool, reason, allowance.total, wanted - 1)
        positions = (
            position
            for position, budget in enumerate(pool.budgets)
            if budget in binding and budgets.is_active(budget, engine.now)
        )
        rules = rules_of(engine.snapshot)
        return cls(pool.name, tuple(positions), wanted, reason, rules.every_budget_limits_repair)

    def edited(self, pool: NodePool) -> NodePool:
        """A budget of 0 is split, so that opening it for consolidation does not open it for drift, or the reverse."""
        opened: tuple[budgets.Reason, ...] = ("Drifted",) if self.reason == "Drifted" else ("Empty", "Underutilized")
        every_reason = (*get_args(budgets.Reason), *(["Unhealthy"] if self.holds_repair else []))
        edited = list(pool.budgets)
        for position in self.positions:
            budget = edited[position]
            covered = every_reason if budget.reasons is None else budget.reasons
            still_closed = tuple(reason for reason in covered if reason not in opened)
            if budget.is_zero and still_closed:
                edited.append(replace(budget, reasons=still_closed))
                budget = replace(budget, reasons=tuple(reason for reason in covered if reason in opened))
            edited[position] = self._raised(budget)
        return replace(pool, budgets=tuple(edited))

    def _raised(self, budget: Budget) -> Budget:
        if budget.nodes.isdecimal() and int(budget.nodes) > self.nodes:
            return budget
        return replace(budget, nodes=str(self.nodes))

    def describe(self, snapshot: Snapshot) -> Description:
        pool = snapshot.pools[self.pool]
        before = [pool.budgets[position] for position in self.positions]
        values = listed(list(dict.fromkeys(budget.nodes for budget in before)))
        return self._setting(
            "spec.disruption.budgets",
            [budget_json(budget) for budget in self.edited(pool).budgets],
            action=f"raise its budget to {self.nodes}",
            summary=f"raise the disruption budget of {named(self.target)} from {values} to {self.nodes}",
            caution=_CAUTIONS_ON_RAISING[self.stake(snapshot)],
        )

    def sort_key(self, snapshot: Snapshot) -> tuple[str, Ref, str]:
        return self.kind, self.target, repr(self.edited(snapshot.pools[self.pool]).budgets)

    def stake(self, snapshot: Snapshot) -> Stake:
        budgets_now = snapshot.pools[self.pool].budgets
        closed = [budgets_now[position] for position in self.positions if budgets_now[position].is_zero]
        if any(budget.schedule for budget in closed):
            return "freeze"
        return "protection" if closed else ""


def budget_json(budget: Budget) -> dict[str, object]:
    return {key: value for key, value in asdict(budget).items() if value is not None}


def needs_copy_of_pool(edit: Edit, snapshot: Snapshot) -> bool:
    """A copy of a NodePool that may not be edited has no say over the original's nodes, so it cannot be priced."""
    reverter = edit.reverter(snapshot) if isinstance(edit, PoolEdit) else None
    return bool(reverter and reverter.stand_in)


class LengthenConsolidateAfter(SetConsolidateAfter):
    def reverter(self, snapshot: Snapshot) -> Reverter | None:
        """A log alone names the pool, but does not hold it."""
        return super().reverter(snapshot) if self.pool in snapshot.pools else None

    def describe(self, snapshot: Snapshot) -> Description:
        caution = "A node whose pods change more often than that stays."
        return replace(super().describe(snapshot), caution=caution)

    def reach(self, snapshot: Snapshot) -> Reach:
        return Reach()


class UseBalancedPolicy(SetPolicy):
    policy: str = "Balanced"

    def describe(self, snapshot: Snapshot) -> Description:
        caution = "Small savings are left for good."
        return replace(super().describe(snapshot), caution=caution)

    def reach(self, snapshot: Snapshot) -> Reach:
        return Reach()


class UseWhenEmptyPolicy(SetPolicy):
    policy: str = "WhenEmpty"

    def describe(self, snapshot: Snapshot) -> Description:
        return replace(super().describe(snapshot), caution="A node stays for as long as it has a pod.")

    def reach(self, snapshot: Snapshot) -> Reach:
        return Reach()


class AddQuietHours(PoolEdit):
    """A budget that stops the consolidation of busy nodes for some hours of each day."""

    kind = "quiet-hours"

    first_hour: int  # in UTC
    hours: int

    def edited(self, pool: NodePool) -> NodePool:
        quiet = Budget("0", ("Underutilized",), f"0 {self.first_hour} * * *", f"{self.hours}h")
        return pool if quiet in pool.budgets else replace(pool, budgets=(*pool.budgets, quiet))

    def describe(self, snapshot: Snapshot) -> Description:
        budgets = self.edited(snapshot.pools[self.pool]).budgets
        hours = f"{self.first_hour:02}:00 to {(self.first_hour + self.hours) % 24:02}:00 UTC"
        return self._setting(
            "spec.disruption.budgets",
            [budget_json(budget) for budget in budgets],
            summary=f"give {named(self.target)} a budget of 0 for Underutilized from {hours}",
            caution="Moves that still pay are made when those hours end.",
        )

    def reach(self, snapshot: Snapshot) -> Reach:
        return Reach()


class HoldDrift(PoolEdit):
    """A budget that stops drifted nodes from being replaced."""

    kind = "drift-hold"

    def edited(self, pool: NodePool) -> NodePool:
        hold = Budget("0", ("Drifted",))
        return pool if hold in pool.budgets else replace(pool, budgets=(*pool.budgets, hold))

    def describe(self, snapshot: Snapshot) -> Description:
        return self._setting(
            "spec.disruption.budgets",
            [budget_json(budget) for budget in self.edited(snapshot.pools[self.pool]).budgets],
            summary=f"give {named(self.target)} a budget of 0 for Drifted",
            caution="No change reaches its nodes until you remove that budget.",
        )

    def reach(self, snapshot: Snapshot) -> Reach:
        return Reach()


class LengthenExpireAfter(PoolEdit):
    kind = "expire-after"

    seconds: float

    def edited(self, pool: NodePool) -> NodePool:
        return replace(pool, expire_after=self.seconds)

    def describe(self, snapshot: Snapshot) -> Description:
        value = go_duration(self.seconds)
        return self._setting(
            "spec.template.spec.expireAfter",
            value,
            summary=f"set expireAfter: {value} on {named(self.target)}",
            caution="Its nodes drift once, and a policy may limit their age.",
        )

    def stake(self, snapshot: Snapshot) -> Stake:
        return "protection"


class RetirePool(PoolEdit):
    """Stops a pool's launches. Deleting it would drain all its nodes at once, whatever its budgets."""

    kind = "limit"

    def edited(self, pool: NodePool) -> NodePool:
        return replace(pool, limits={**pool.limits, "cpu": 0})

    def describe(self, snapshot: Snapshot) -> Description:
        summary = f"set the cpu limit of {named(self.target)} to 0"
        caution = "A later pod that selects this pool stays pending. Delete the pool once it has no nodes."
        return self._setting("spec.limits.cpu", "0", summary=summary, caution=caution)

    def stake(self, snapshot: Snapshot) -> Stake:
        return "unchecked"


class DisruptOneAtATime(PoolEdit):
    kind = "budgets"

    def edited(self, pool: NodePool) -> NodePool:
        one = Budget("1", ("Underutilized",))
        return replace(pool, budgets=(*pool.budgets, one))

    def describe(self, snapshot: Snapshot) -> Description:
        budgets = [budget_json(each) for each in self.edited(snapshot.pools[self.pool]).budgets]
        summary = f"give {named(self.target)} a budget of 1 for Underutilized"
        return self._setting("spec.disruption.budgets", budgets, summary=summary, caution="Nodes no longer merge.")

    def reach(self, snapshot: Snapshot) -> Reach:
        return Reach()
