"""Edits of a NodePool, apart from its requirements."""

from collections.abc import Mapping
from typing import ClassVar, Self, get_args

from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.nodes import Budget, NodePool
from kubectl_consolidate.cluster.rules import rules_of
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.disruption import budgets
from kubectl_consolidate.disruption.engine import Engine
from kubectl_consolidate.edits.base import Edit, Reach, Stake
from kubectl_consolidate.edits.commands import Description, exact_quantity
from kubectl_consolidate.text.phrases import listed, named
from kubectl_consolidate.text.units import go_duration
from kubectl_consolidate.value import asdict, replace

# What to suggest in place of `Never`: long enough to ride out a rollout.
MODEST_TIMER = 300.0
_GIB = 2**30
_CAUTIONS_BY_POLICY = {
    "WhenEmptyOrUnderutilized": "Running pods are evicted for any saving.",
    "Balanced": "Small savings are left for good.",
    "WhenEmpty": "A node stays for as long as it has a pod.",
}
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

    def calms(self, snapshot: Snapshot) -> bool:
        """Return whether it only makes Karpenter do less."""
        return False

    def reach(self, snapshot: Snapshot) -> Reach:
        return Reach() if self.calms(snapshot) else Reach(pools=(self.pool,))

    def _setting_budgets(self, snapshot: Snapshot, summary: str, caution: str, brief: str = "") -> Description:
        edited = map(asdict, self.edited(snapshot.pools[self.pool]).budgets)
        written = [{key: value for key, value in budget.items() if value is not None} for budget in edited]
        return self._setting("spec.disruption.budgets", written, summary, caution, brief)


def needs_copy_of_pool(edit: Edit, snapshot: Snapshot) -> bool:
    """Return whether its NodePool may not be edited. A copy has no say over the nodes, so it cannot be priced."""
    reverter = edit.reverter(snapshot) if isinstance(edit, PoolEdit) else None
    return bool(reverter and reverter.stand_in)


class SetConsolidateAfter(PoolEdit):
    """An edit of how long a node's pods must have been left alone before it is consolidated."""

    kind = "timer"
    unblocks = True
    affects_churn = True

    seconds: float | None  # None for Never

    def edited(self, pool: NodePool) -> NodePool:
        return replace(pool, consolidate_after=self.seconds, unknown_timer="")

    def describe(self, snapshot: Snapshot) -> Description:
        value = "Never" if self.seconds is None else go_duration(self.seconds)
        summary = f"set consolidateAfter: {value} on {named(self.target)}"
        brief = f"{named(self.target)}: set consolidateAfter: {value}"
        caution = "Pods in the whole pool move more often."
        if self.calms(snapshot):
            caution = "A node whose pods change more often than that stays."
        elif self.seconds == 0:
            caution = "Pods in the whole pool move at any time, even new and short-lived ones."
        return self._setting("spec.disruption.consolidateAfter", value, summary, caution, brief)

    def stake(self, snapshot: Snapshot) -> Stake:
        # A log alone names the pool, but does not hold it.
        pool = snapshot.pools.get(self.pool)
        return "protection" if pool and pool.consolidate_after is None and self.seconds is not None else ""


class LengthenConsolidateAfter(SetConsolidateAfter):
    """A consolidateAfter that is longer than today's."""

    def calms(self, snapshot: Snapshot) -> bool:
        return True


class SetPolicy(PoolEdit):
    """An edit of the consolidationPolicy."""

    kind = "policy"
    unblocks = True

    policy: str = "WhenEmptyOrUnderutilized"

    def edited(self, pool: NodePool) -> NodePool:
        return replace(pool, policy=self.policy)

    def calms(self, snapshot: Snapshot) -> bool:
        return self.policy != "WhenEmptyOrUnderutilized" and not self.stake(snapshot)

    def describe(self, snapshot: Snapshot) -> Description:
        is_eager = self.policy == "WhenEmptyOrUnderutilized"
        action = "consolidate when underused" if is_eager else f"set policy {self.policy}"
        summary = f"set consolidationPolicy: {self.policy} on {named(self.target)}"
        caution, brief = _CAUTIONS_BY_POLICY[self.policy], f"{named(self.target)}: {action}"
        return self._setting("spec.disruption.consolidationPolicy", self.policy, summary, caution, brief)

    def stake(self, snapshot: Snapshot) -> Stake:
        return "protection" if snapshot.pools[self.pool].policy == "WhenEmpty" != self.policy else ""


class LengthenExpireAfter(PoolEdit):
    """An edit that lets nodes live longer."""

    kind = "expire-after"
    stakes = "protection"

    seconds: float

    def edited(self, pool: NodePool) -> NodePool:
        return replace(pool, expire_after=self.seconds)

    def describe(self, snapshot: Snapshot) -> Description:
        value = go_duration(self.seconds)
        summary = f"set expireAfter: {value} on {named(self.target)}"
        caution = "Its nodes drift once, and a policy may limit their age."
        return self._setting("spec.template.spec.expireAfter", value, summary, caution)


class RaiseWeight(PoolEdit):
    """An edit that has Karpenter try this pool before another."""

    kind = "weight"

    weight: int

    def edited(self, pool: NodePool) -> NodePool:
        return replace(pool, weight=max(pool.weight, self.weight))

    def describe(self, snapshot: Snapshot) -> Description:
        summary = f"set weight: {self.weight} on {named(self.target)}, so that it is tried first"
        return self._setting("spec.weight", self.weight, summary, "New pods go to this pool first as well.")


class RaiseLimits(PoolEdit):
    """An edit that lets a pool grow."""

    kind = "limit"
    unblocks = True

    limits: tuple[tuple[str, int], ...]  # each resource with its new limit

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
        summary = f"raise the {listed(list(limits))} {noun} of {named(self.target)} to {listed(list(limits.values()))}"
        caution = "The pool can grow, and with room for replacements Karpenter may drain nodes that it could not."
        return self._setting("spec.limits", limits, summary, caution)


class RetirePool(PoolEdit):
    """An edit that stops a pool's launches. Deleting it would drain all its nodes at once, whatever its budgets."""

    kind = "limit"
    stakes = "unchecked"

    def edited(self, pool: NodePool) -> NodePool:
        return replace(pool, limits={**pool.limits, "cpu": 0})

    def describe(self, snapshot: Snapshot) -> Description:
        caution = "A later pod that selects this pool stays pending. Delete the pool once it has no nodes."
        return self._setting("spec.limits.cpu", "0", f"set the cpu limit of {named(self.target)} to 0", caution)


class RaiseBudgets(PoolEdit):
    """An edit that lets more nodes be disrupted at once."""

    kind = "budgets"
    unblocks = True

    positions: tuple[int, ...]  # in spec.disruption.budgets
    nodes: int
    reason: budgets.Reason = "Underutilized"
    holds_repair: bool = False  # whether a budget without reasons also limits repair

    @classmethod
    def to_make_room(cls, engine: Engine, pool: NodePool, reason: budgets.Reason, *, nodes: int = 1) -> Self:
        """Raise just the budgets that are in the way now, by just enough for that many nodes at once."""
        allowance = engine.allowance(pool.name, reason)
        wanted = len(allowance.consumers) + nodes
        binding = budgets.binding(pool, reason, allowance.total, wanted - 1)
        active = [budget for budget in binding if budgets.is_active(budget, engine.now)]
        positions = tuple(position for position, budget in enumerate(pool.budgets) if budget in active)
        return cls(pool.name, positions, wanted, reason, rules_of(engine.snapshot).every_budget_limits_repair)

    def edited(self, pool: NodePool) -> NodePool:
        # A budget of 0 is split, so that opening it for consolidation does not open it for drift, or the reverse.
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
            is_higher = budget.nodes.isdecimal() and int(budget.nodes) > self.nodes
            edited[position] = budget if is_higher else replace(budget, nodes=str(self.nodes))
        return replace(pool, budgets=tuple(edited))

    def describe(self, snapshot: Snapshot) -> Description:
        values = listed(list(dict.fromkeys(budget.nodes for budget in self._budgets_in(snapshot))))
        summary = f"raise the disruption budget of {named(self.target)} from {values} to {self.nodes}"
        brief = f"{named(self.target)}: raise its budget to {self.nodes}"
        return self._setting_budgets(snapshot, summary, _CAUTIONS_ON_RAISING[self.stake(snapshot)], brief)

    def stake(self, snapshot: Snapshot) -> Stake:
        closed = [budget for budget in self._budgets_in(snapshot) if budget.is_zero]
        if any(budget.schedule for budget in closed):
            return "freeze"
        return "protection" if closed else ""

    def _budgets_in(self, snapshot: Snapshot) -> list[Budget]:
        return [snapshot.pools[self.pool].budgets[position] for position in self.positions]


class AddBudget(PoolEdit):
    """The base of edits that hold Karpenter back with one more budget."""

    caution: ClassVar[str]

    @property
    def budget(self) -> Budget:
        raise NotImplementedError

    def edited(self, pool: NodePool) -> NodePool:
        return pool if self.budget in pool.budgets else replace(pool, budgets=(*pool.budgets, self.budget))

    def calms(self, snapshot: Snapshot) -> bool:
        return True

    def describe(self, snapshot: Snapshot) -> Description:
        summary = f"give {named(self.target)} a budget of {self.budget.nodes} for {listed(self.budget.reasons or ())}"
        return self._setting_budgets(snapshot, summary, self.caution)


class HoldDrift(AddBudget):
    kind = "drift-hold"
    budget = Budget("0", ("Drifted",))
    caution = "No change reaches its nodes until you remove that budget."


class DisruptOneAtATime(AddBudget):
    kind = "budgets"
    budget = Budget("1", ("Underutilized",))
    caution = "Nodes no longer merge."


class AddQuietHours(AddBudget):
    """A budget that stops the consolidation of busy nodes for some hours of each day."""

    kind = "quiet-hours"
    caution = "Moves that still pay are made when those hours end."

    first_hour: int  # in UTC
    hours: int

    @property
    def budget(self) -> Budget:
        return Budget("0", ("Underutilized",), f"0 {self.first_hour} * * *", f"{self.hours}h")

    def describe(self, snapshot: Snapshot) -> Description:
        description = super().describe(snapshot)
        hours = f"{self.first_hour:02}:00 to {(self.first_hour + self.hours) % 24:02}:00 UTC"
        return replace(description, summary=f"{description.summary} from {hours}")
