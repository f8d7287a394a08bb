"""Causes that outrank a verdict without changing it."""

from collections.abc import Sequence
from typing import ClassVar

from kubectl_consolidate.cluster.json_fields import Hidden, IfSet, Inline, Time
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.nodes import DriftCause
from kubectl_consolidate.findings.base import Clears, Finding, Involved, Wording, pods_named, waiting_if
from kubectl_consolidate.findings.drift_causes import describe_drift
from kubectl_consolidate.findings.pool_blockers import BudgetExhausted
from kubectl_consolidate.scheduling.refusals import ExceededLimit, OverLimit
from kubectl_consolidate.text.phrases import Phrasing, listed, named
from kubectl_consolidate.text.units import duration, plural, quantity


class Outranking(Finding):
    """Is told before the verdict, as `LABEL: lead`."""

    group = "outranks"
    label: ClassVar[str]

    @property
    def lead(self) -> str:
        raise NotImplementedError

    @property
    def overrides(self) -> bool:
        """A drift or an expiry that is itself held back for good takes nothing away."""
        return True


class StaticPoolAtLimit(Finding):
    group = "informs"
    summary = "limits.nodes leaves no room"
    meaning = (
        "Drift launches a static NodePool's replacement before it drains the old node, so it needs limits.nodes to be "
        "above replicas. It also waits while the pool has more nodes than replicas."
    )
    remedies = ("Raise limits.nodes above replicas.", "Delete the NodeClaims by hand, one at a time.")

    pool: Involved[Hidden[Ref]]
    replicas: int
    limit: int | None
    needs: int  # the lowest limit that has room for a replacement

    @property
    def clears(self) -> Clears:
        return waiting_if(self.limit is None or self.limit >= self.needs)

    def wording(self, phrasing: Phrasing) -> Wording:
        return Wording(
            f"{named(self.pool)} has replicas: {self.replicas} and limits.nodes: {self.limit}",
            ["Drift launches the replacement first, and has no room for it, unless you delete a NodeClaim by hand."],
        )


class Drifted(Outranking):
    summary = "drifted: replaced anyway"
    meaning = (
        "The node no longer matches its NodePool or node class, so Karpenter replaces it at any price, ahead of "
        "consolidation. It outranks the verdict unless something holds the drift back for good."
    )
    label = "GOES ANYWAY"

    node: Involved[Hidden[Ref]]
    reason: str
    drifted_at: Time | None
    held_by: Sequence[type[Finding]]
    holders: Hidden[Sequence[Finding]]
    pool: Hidden[str]
    causes: IfSet[Sequence[DriftCause]] = ()
    loops: IfSet[bool] = False  # its NodePool's new nodes are drifted from birth
    left_to_emptiness: IfSet[bool] = False  # in this release, drift skips empty nodes

    @property
    def holder(self) -> Finding | None:
        """The first thing in its way that waiting does not clear."""
        return next((each for each in self.holders if each.clears != "by-waiting"), None)

    @property
    def held_for_good(self) -> bool:
        return self.holder is not None

    @property
    def own_holder(self) -> Finding | None:
        """What holds back drift alone, and so is none of the node's blockers."""
        holder = self.holder
        if isinstance(holder, BudgetExhausted) and holder.reason == "Drifted" and holder.budget.reasons:
            return holder
        return holder if isinstance(holder, StaticPoolAtLimit) else None

    @property
    def lead(self) -> str:
        return "it has drifted, in a loop" if self.loops else "it has drifted"

    @property
    def overrides(self) -> bool:
        return not self.held_for_good

    @property
    def clears(self) -> Clears:
        return waiting_if(not self.held_for_good)

    def wording(self, phrasing: Phrasing) -> Wording:
        age = "" if self.drifted_at is None else f" {phrasing.since(self.drifted_at)} ago"
        cause = f" ({self.reason})" if self.reason not in ("", "Drifted") else ""
        held = listed([each.summary for each in self.held_by])
        what = describe_drift(self.causes, self.pool)
        if self.left_to_emptiness and self.held_for_good:
            return Wording(f"Drifted{age}{cause}, but it stays", [*what, "It goes only once it can go as Empty."])
        if self.own_holder:
            return Wording(f"Drifted{age}{cause}, but it stays", [*what, self.own_holder.wording(phrasing).message])
        if self.held_for_good:
            return Wording(f"Drifted{age}{cause}, but that is held back too", [*what, f"In its way: {held}."])
        if self.loops:
            loop = "New nodes of its NodePool are drifted from birth, so replacing them will not end."
            return Wording(f"Drifted{age}{cause}, in a loop", [*what, loop])
        how = "Karpenter removes it as Empty." if self.left_to_emptiness else "Karpenter replaces it at any price."
        waits = f"It waits only for this to pass: {held}." if held else ""
        return Wording(f"Drifted{age}{cause}, so it goes anyway", [*what, how, waits])


class Expiring(Outranking):
    summary = "about to expire"
    meaning = (
        "The node is within a day, or the last tenth, of its expireAfter. Expiry ignores budgets and starts the "
        "drain whatever protects the pods. Without a terminationGracePeriod, a protected pod then holds that drain."
    )
    label = "GOES ANYWAY"

    node: Involved[Hidden[Ref]]
    holders: Involved[Hidden[Sequence[Ref]]]  # the pods that will hold its drain for ever
    expires_at: Time
    expire_after_seconds: float

    @property
    def lead(self) -> str:
        return "it is about to expire"

    @property
    def overrides(self) -> bool:
        return not self.holders

    @property
    def clears(self) -> Clears:
        return waiting_if(not self.holders)

    def wording(self, phrasing: Phrasing) -> Wording:
        at = self.expires_at
        when = f"Expires in {phrasing.until(at)}" if at > phrasing.now else f"Expired {phrasing.since(at)} ago"
        lifetime = f"Its expireAfter is {duration(self.expire_after_seconds)}."
        if self.holders:
            stuck = f"With no terminationGracePeriod, the drain waits for {pods_named(self.holders)} for ever."
            return Wording(f"{when}, but its drain will stick", [lifetime, stuck])
        return Wording(f"{when}, so it goes anyway", [lifetime, "Expiry ignores budgets."])


def _describe_excess(over: ExceededLimit) -> str:
    what = "nodes" if over.resource == "nodes" else f"of {over.resource}"
    return f"{quantity(over.resource, over.used)} {what} (limit {quantity(over.resource, over.limit)})"


class LaunchRefused(Outranking):
    summary = "a NodePool is over its limit"
    meaning = (
        "The simulation frees a node's share of its NodePool's limit, but the launch of the replacement does not. "
        "Karpenter comes to the same command on every pass, so the nodes behind it in the list stay too."
    )
    remedies = ("Raise the limit to at least what the NodePool has now.",)
    label = "STALLED"
    stalls_other_nodes = True

    over: Inline[OverLimit]
    replaces: IfSet[Sequence[str]] = ()  # the nodes of the command that Karpenter keeps trying

    @property
    def lead(self) -> str:
        return "Karpenter cannot launch a replacement"

    @property
    def objects(self) -> tuple[Ref, ...]:
        return (self.over.node_pool,)

    def wording(self, phrasing: Phrasing) -> Wording:
        whose = listed(self.replaces, 2)
        return Wording(
            f"{named(self.over.node_pool)} is over its limit, so it launches nothing",
            [
                f"It has {listed([_describe_excess(each) for each in self.over.limits])}.",
                f"Karpenter keeps trying to replace {whose}, and does not get to the nodes next in its list.",
            ],
        )


class NotActedOn(Outranking):
    summary = "eligible for long, yet still here"
    meaning = (
        "The node could go, and has been Consolidatable for two days, or for half an hour with signs of trouble. "
        "Karpenter tries nodes one at a time, gives up a scan after 3 minutes and starts again from the top."
    )
    remedies = (
        "Give the controller more CPU, or reduce the number of candidates.",
        "Look for failed launches in its log.",
    )
    label = "NOT ACTED ON"
    clears = "recurring"

    node: Involved[Hidden[Ref]]
    marked_at: Time
    queue_position: int | None
    queue_length: int
    counters_read: bool
    controller_is_hidden: Hidden[bool] = False
    failed_validations: IfSet[int] = 0
    single_node_timeouts: IfSet[int] = 0
    multi_node_timeouts: IfSet[int] = 0
    failed_launches: IfSet[int] = 0
    rejected_after_validation: IfSet[int] = 0

    @property
    def lead(self) -> str:
        return "it could go, and has long been Consolidatable"

    def wording(self, phrasing: Phrasing) -> Wording:
        dropped = "for this node dropped at validation"
        counts = (
            (self.single_node_timeouts, "single-node search timeout", ""),
            (self.multi_node_timeouts, "multi-node search timeout", ""),
            (self.failed_launches, "failed launch", "failed launches"),
            (self.rejected_after_validation, f"command {dropped}", f"commands {dropped}"),
        )
        if evidence := [plural(count, one, many) for count, one, many in counts if count]:
            trouble = f"In the way: {listed(evidence, 4)}."
        elif self.counters_read:
            trouble = "The controller counts no timeouts or failed launches, so the room may have come free just now."
        else:
            trouble = "The controller's timeout counters were not read, and the room may have come free just now."
        place = self.queue_position
        return Wording(
            f"Consolidatable for {phrasing.since(self.marked_at)}, yet still here",
            [f"It is number {place} of {self.queue_length} in Karpenter's queue." if place else "", trouble],
            "read the events of its NodeClaim; if it stays, ask your cloud provider's support"
            if self.controller_is_hidden
            else "read the controller's log; timeouts call for more CPU or fewer candidates",
        )
