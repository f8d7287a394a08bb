"""What keeps a node from consolidation under its NodePool's rules, in the order that Karpenter checks."""

from collections.abc import Iterator, Sequence
from typing import Literal

from kubectl_consolidate.cluster.json_fields import Hidden, IfSet, RefPath, Time
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.nodes import Budget
from kubectl_consolidate.cluster.rules import Rules
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.findings.base import (
    Blocker,
    Clears,
    Involved,
    JustWait,
    Subject,
    Wording,
    keeps_resetting,
    paths,
    waiting_if,
)
from kubectl_consolidate.text.phrases import Phrasing, listed, named
from kubectl_consolidate.text.units import duration, plural
from kubectl_consolidate.value import KeywordValue

# A timer that runs out does not wake Karpenter.
_NEXT_LOOK = "Karpenter's next look (up to 5m)"


class StaticNodePool(Blocker):
    """The NodePool sets spec.replicas, and Karpenter never consolidates such a pool."""

    summary = "its NodePool is static"
    remedies = ("Lower spec.replicas, or move the pods to a dynamic NodePool.",)

    pool: Involved[Hidden[Ref]]
    replicas: int | None

    def wording(self, phrasing: Phrasing) -> Wording:
        return Wording(
            f"{named(self.pool)} is static",
            [f"It sets spec.replicas to {self.replicas}, and Karpenter never consolidates such a pool."],
            f"lower spec.replicas of {named(self.pool)}, or move the pods to a dynamic NodePool",
        )


class InstanceTypeUnknown(Blocker):
    """The node's instance type is not in the provider's list, so Karpenter cannot price it."""

    summary = "Karpenter does not know its type"
    remedies = ("Upgrade Karpenter, or delete the NodeClaim to have the node replaced.",)
    event_fragments = ('instance type "',)

    node: Involved[Hidden[Ref]]
    instance_type: str

    def wording(self, phrasing: Phrasing) -> Wording:
        name = self.instance_type
        return Wording(
            f"Karpenter does not list instance type {name}" if name else "The Node has no instance type label",
            ["It does not consolidate a node that it cannot price."],
            "upgrade Karpenter, or delete the NodeClaim to have the node replaced",
        )


class MissingLabel(Blocker):
    """The Node lacks its NodePool, capacity type or zone label."""

    summary = "a label is missing"
    remedies = ("Restore the label from the NodeClaim.",)
    event_fragments = ("have required label", "does not have label")

    node: Involved[Hidden[Ref]]
    label: str

    def wording(self, phrasing: Phrasing) -> Wording:
        return Wording(f"The Node lacks the label {self.label}", [], "copy the label back from the NodeClaim")


class ConsolidationDisabled(Blocker):
    """consolidateAfter: Never turns off consolidation for the NodePool, even of empty nodes."""

    summary = "consolidateAfter is Never"
    remedies = ("Set a duration.",)
    event_fragments = ("has consolidation disabled",)

    pool: Involved[Hidden[Ref]]

    def wording(self, phrasing: Phrasing) -> Wording:
        return Wording(f"{named(self.pool)} has consolidateAfter: Never", ["That keeps even empty nodes."])


class HasBufferPods(Blocker):
    """The node is empty, but Karpenter has placed a CapacityBuffer's virtual pods on it."""

    summary = "holds a capacity buffer"
    remedies = ("Shrink the buffer.",)
    event_fragments = ("has buffer pods",)
    reported_needlessly = True

    buffers: Involved[Hidden[Sequence[Ref]]]
    pods: int

    @classmethod
    def kinds_read(cls, snapshot: Snapshot, rules: Rules) -> Iterator[str]:
        if rules.capacity_buffers:
            yield "CapacityBuffer"
            yield from (each.source.kind for each in snapshot.buffers if each.ready and each.source)

    def wording(self, phrasing: Phrasing) -> Wording:
        buffers = listed(paths(self.buffers))
        return Wording(
            f"The node is spare room for CapacityBuffer {buffers}",
            [f"It is empty but for {plural(self.pods, 'virtual pod')}."],
            f"shrink CapacityBuffer {buffers}",
        )


class PolicyWhenEmpty(Blocker):
    """The NodePool's consolidationPolicy removes only empty nodes, and this one runs pods."""

    summary = "policy is WhenEmpty"
    remedies = ("Use WhenEmptyOrUnderutilized or, from 1.14, Balanced.",)
    event_fragments = ("non-empty consolidation disabled", "policy whenempty")
    reported_needlessly = True

    pool: Involved[Hidden[Ref]]
    pods: int

    def wording(self, phrasing: Phrasing) -> Wording:
        return Wording(
            f"{named(self.pool)} removes only empty nodes",
            [f"Its policy is WhenEmpty, and this node runs {plural(self.pods, 'pod')} besides DaemonSets."],
        )


class ConsolidateAfter(Blocker):
    """The NodeClaim is not marked Consolidatable. The mark is set once no pod, DaemonSets aside, has bound, finished or
    started terminating on the node for consolidateAfter. A restart of Karpenter resets it too.
    """

    summary = "inside consolidateAfter"
    remedies = (
        "Run `churn` to see which workload resets the timer.",
        "Shorten consolidateAfter, or run that workload in a NodePool of its own.",
    )
    summary_if_lasting = "never Consolidatable long enough"

    pool: Involved[Hidden[Ref]]
    consolidate_after_seconds: float
    eligible_at: Time | None
    mark_overdue: bool
    # These two are set when pod churn recurs on the node.
    forecast: str | None = None
    culprits: Subject[Involved[Hidden[Sequence[Ref]]]] = ()

    @property
    def clears(self) -> Clears:
        return "recurring" if self.forecast else waiting_if(not self.mark_overdue)

    def wording(self, phrasing: Phrasing) -> Wording:
        timer, ends_at = duration(self.consolidate_after_seconds), self.eligible_at
        resetting = keeps_resetting(self.culprits)
        if ends_at is None:
            return Wording("Not Consolidatable: the NodeClaim's Initialized condition is not True", [], JustWait())
        if self.mark_overdue:
            return Wording(
                f"Not Consolidatable, though its {timer} timer ran out {phrasing.since(ends_at)} ago",
                ["Karpenter acts on the mark alone, and should have set it by now."],
                "check that the controller is running, and read its log",
            )
        if self.forecast == "never":
            return Wording(f"Never Consolidatable: pod churn resets its {timer} timer", [resetting])
        if self.forecast == "too-short":
            return Wording(f"Consolidatable too briefly: pod churn resets its {timer} timer", [resetting])
        if ends_at <= phrasing.now:
            return Wording(f"Not Consolidatable yet: its {timer} timer has just run out", [], f"wait for {_NEXT_LOOK}")
        return Wording(
            f"Not Consolidatable for another {phrasing.until(ends_at)}: needs {timer} of quiet",
            [resetting or "Each pod that binds, finishes or is deleted here restarts the timer."],
            f"wait {phrasing.until(ends_at)} and for {_NEXT_LOOK}, or shorten consolidateAfter of {named(self.pool)}",
        )


class BudgetConsumer(KeywordValue):
    """A node that counts against its NodePool's disruption budget."""

    node: RefPath
    cause: Literal["deleting", "not-ready"]
    lasting: bool

    def describe(self) -> str:
        if self.cause == "not-ready":
            return f"{self.node.name} (NotReady)"
        return f"{self.node.name} ({'stuck draining' if self.lasting else 'deleting'})"


def describe_budget(budget: Budget) -> str:
    reasons = f" for {' and '.join(budget.reasons)}" if budget.reasons else ""
    schedule = f" ({budget.schedule} for {budget.duration})" if budget.schedule else ""
    return f'nodes: "{budget.nodes}"{reasons}{schedule}'


class BudgetExhausted(Blocker):
    """The NodePool's tightest active budget, less its deleting and NotReady nodes, is 0. The default of 10% allows one
    node in a pool of up to ten, so one NotReady node stops such a pool.
    """

    summary = "no disruption budget left"
    remedies = ("Fix or remove the nodes that use up the budget.", "Raise the budget, or wait for its schedule.")

    pool: Hidden[Ref]
    reason: Literal["Empty", "Drifted", "Underutilized"]
    allowed: float
    total_nodes: int
    budget: Budget  # the tightest
    consumers: Sequence[BudgetConsumer]
    opens: Hidden[bool]  # whether waiting opens it
    opens_at: Time | None  # if it waits for a schedule
    error: IfSet[str]  # why Karpenter cannot parse the budget

    @property
    def objects(self) -> tuple[Ref, ...]:
        return (self.pool, *(each.node for each in self.consumers))

    @property
    def clears(self) -> Clears:
        return waiting_if(self.opens)

    @property
    def dead_nodes(self) -> list[Ref]:
        """The NotReady nodes that keep an open budget used up. A higher budget would only hide them."""
        dead = [each.node for each in self.consumers if each.lasting and each.cause == "not-ready"]
        return dead if self.allowed and not self.opens else []

    def wording(self, phrasing: Phrasing) -> Wording:
        pool, budget = named(self.pool), describe_budget(self.budget)
        if self.error:
            return Wording(
                f"{pool} has a budget that Karpenter cannot parse",
                [f"{budget}: {self.error}. That stops every disruption in the pool."],
                f"correct spec.disruption.budgets of {pool}",
            )
        users = [each.describe() for each in self.consumers]
        used = f", and that is used up by {listed(users)}" if users and self.allowed else ""
        stuck = [each.describe() for each in self.consumers if each.lasting]
        advice = ""
        if self.opens_at is not None:
            outlook = f"It next opens in {phrasing.until(self.opens_at)}, at {phrasing.clock(self.opens_at)}."
            advice = f"wait until {phrasing.clock(self.opens_at)}"
        elif self.opens:
            outlook = "It opens as those nodes go or recover."
            advice = "wait for the budget to open"
        elif stuck and not used:
            outlook = f"Waiting alone will not open it: fix or remove {listed(stuck)} too."
        else:
            outlook = "Waiting will not open it" + (": fix or remove those nodes." if used else ".")
            if self.dead_nodes:
                advice = f"start with `why {self.dead_nodes[0].name}`, which has that node's fix"
        return Wording(
            f"{pool} has no {self.reason} budget left",
            [f"{budget} allows {self.allowed} of {plural(self.total_nodes, 'node')}{used}.", outlook],
            advice,
        )
