"""Causes that outrank a verdict without changing it: drift, expiry, an unhealthy node, or a stuck launch."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import ClassVar, Literal

from kubectl_consolidate.cluster.json_fields import Hidden, IfSet, Inline, Time
from kubectl_consolidate.cluster.labels import DO_NOT_REPAIR
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.nodes import DriftCause
from kubectl_consolidate.cluster.state import REPAIR_DRAIN_SECONDS
from kubectl_consolidate.findings.base import Clears, Finding, Involved, Lasting, Wording, pods_named, waiting_if
from kubectl_consolidate.findings.pool_blockers import BudgetExhausted
from kubectl_consolidate.scheduling.refusals import ExceededLimit, OverLimit
from kubectl_consolidate.text.phrases import Phrasing, listed, named
from kubectl_consolidate.text.units import duration, go_duration, plural, quantity
from kubectl_consolidate.value import replace


class Outranking(Finding):
    """A cause that is told before the verdict, as `LABEL: lead`."""

    group = "outranks"
    label: ClassVar[str]

    @property
    def lead(self) -> str:
        raise NotImplementedError

    @property
    def overrides(self) -> bool:
        """Whether it takes the place of the verdict. A drift or an expiry that is held back for good does not."""
        return True


class StaticPoolAtLimit(Finding):
    """Drift launches a static NodePool's replacement before it drains the old node, so it needs limits.nodes to be
    above replicas. It also waits while the pool has more nodes than replicas.
    """

    group = "informs"
    summary = "limits.nodes leaves no room"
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
    """The node no longer matches its NodePool or node class, so Karpenter replaces it at any price, ahead of
    consolidation. It outranks the verdict unless something holds the drift back for good.
    """

    summary = "drifted: replaced anyway"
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
    """The node is within a day, or the last tenth, of its expireAfter. Expiry ignores budgets and starts the drain
    whatever protects the pods. Without a terminationGracePeriod, a protected pod then holds that drain.
    """

    summary = "about to expire"
    label = "GOES ANYWAY"
    lead = "it is about to expire"

    node: Involved[Hidden[Ref]]
    holders: Lasting[Involved[Hidden[Sequence[Ref]]]]  # the pods that will hold its drain for ever
    expires_at: Time
    expire_after_seconds: float

    @property
    def overrides(self) -> bool:
        return not self.holders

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
    """The simulation frees a node's share of its NodePool's limit, but the launch of the replacement does not.
    Karpenter comes to the same command on every pass, so the nodes behind it in the list stay too.
    """

    summary = "a NodePool is over its limit"
    remedies = ("Raise the limit to at least what the NodePool has now.",)
    label = "STALLED"
    lead = "Karpenter cannot launch a replacement"
    stalls_other_nodes = True

    over: Inline[OverLimit]
    replaces: IfSet[Sequence[str]] = ()  # the nodes of the command that Karpenter keeps trying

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
    """The node could go, and has been Consolidatable for two days, or for half an hour with signs of trouble. Karpenter
    tries nodes one at a time, gives up a scan after 3 minutes and starts again from the top.
    """

    summary = "eligible for long, yet still here"
    remedies = (
        "Give the controller more CPU, or reduce the number of candidates.",
        "Look for failed launches in its log.",
    )
    label = "NOT ACTED ON"
    lead = "it could go, and has long been Consolidatable"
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


def describe_drift(causes: Iterable[DriftCause], pool: str = "") -> list[str]:
    """Return a sentence for each field or requirement. The causes may be those of several nodes of one NodePool.

    Without its name, the NodePool is "it".
    """
    values: defaultdict[DriftCause, set[str | float | None]] = defaultdict(set)
    for cause in causes:
        values[replace(cause, has=None)].add(cause.has)
    return [_sentence(cause, has, pool) for cause, has in values.items()]


def _sentence(cause: DriftCause, values: set[str | float | None], pool: str) -> str:
    def spelled(value: str | float | None) -> str:
        if value is None:
            return "Never" if cause.field == "expireAfter" else "none"
        return value if isinstance(value, str) else go_duration(value)

    has = listed(sorted(map(spelled, values)))
    it, template = (f"NodePool {pool}", f"NodePool {pool}'s") if pool else ("It", "Its template's")
    if cause.field == "image":
        return f"The AMI changed from {has} to {cause.wants}." if cause.wants else f"The AMI {has} is out of date."
    if cause.field == "requirements":
        found = "lack that label" if values == {None} else f"have {has}"
        return f"{it} requires {cause.key} {cause.wants}, and the nodes {found}."
    if cause.field == "labels" and values == {None}:
        return f"The nodes lack {template if pool else template.lower()} label {cause.key}={cause.wants}."
    if cause.field == "annotations":
        return f"{template} annotations changed."
    name = f"label {cause.key}" if cause.key else cause.field
    return f"{template} {name} changed from {has} to {spelled(cause.wants)}."


Repair = Literal["due", "overdue", "off", "not-known", "exempt", "too-many-unhealthy", "no-budget", "unmanaged"]

_WITHOUT_REPAIR: dict[Repair, str] = {
    "overdue": "Node repair should have replaced it by now: read its events and the controller's log.",
    "off": "Node repair is off: the NodeRepair feature gate (from 1.1) replaces such nodes.",
    "not-known": "Node repair would replace it, if the NodeRepair feature gate is on: the controller was not read.",
    "exempt": f"Node repair skips it, as it is annotated {DO_NOT_REPAIR}.",
    "too-many-unhealthy": "Node repair has stopped, as over 20% of its NodePool is unhealthy.",
    "no-budget": "Node repair waits, as its NodePool has no Unhealthy budget left.",
    "unmanaged": "No NodeClaim owns it, so Karpenter neither repairs nor removes it.",
}


class NodeUnhealthy(Outranking):
    """The Node is not Ready, or has a condition on which node repair acts. Karpenter deletes the NodeClaim of a
    NotReady node whose instance is gone. While the instance exists, only repair treats it as different from any other
    node, and it uses up one node of its NodePool's disruption budget.
    """

    summary = "NotReady or unhealthy"
    remedies = ("Delete the NodeClaim.", "Turn on the NodeRepair feature gate, to have that done for you.")

    node: Involved[Hidden[Ref]]
    condition: str
    status: str
    since: Time | None
    repair: Repair
    repair_at: Time | None = None
    is_lasting: Hidden[bool]  # it is not just restarting
    repair_drains: Hidden[bool] = False  # the older way of repair deletes the pods at once
    is_leaving: Hidden[bool] = False
    stays: Hidden[bool] = False  # neither consolidation nor drift will take it
    expires: Hidden[bool] = False
    uses_up_budget: IfSet[bool] = False
    instance_is_stopped: IfSet[bool] = False
    is_widespread: IfSet[bool] = False  # over 20% of its NodePool is unhealthy
    holders: IfSet[Sequence[Ref]] = ()  # the pods that a drain cannot evict

    @property
    def is_dead(self) -> bool:
        return self.condition == "Ready" and self.is_lasting

    @property
    def is_best_deleted(self) -> bool:
        """Many nodes that fail together have a common cause, which their replacements would meet too."""
        return self.is_dead and not (self.is_leaving or self.is_widespread or self.repair == "unmanaged")

    @property
    def overrides(self) -> bool:
        return self.repair == "due" and self.is_lasting and not self.is_leaving

    @property
    def clears(self) -> Clears:
        return waiting_if(not (self.stays and self.is_lasting) or self.overrides)

    def state(self, phrasing: Phrasing) -> str:
        """Return `NotReady for 4h`."""
        fault = "NotReady" if self.condition == "Ready" else f"{self.condition}={self.status}"
        return fault if self.since is None else f"{fault} for {phrasing.since(self.since)}"

    @property
    def lead(self) -> str:
        if self.is_leaving:
            return "it is being removed"
        if not self.is_lasting:
            return "it may only be restarting"
        if self.overrides:
            return "node repair replaces it"
        if not self.stays:
            return "Karpenter can still remove it"
        return "Karpenter will not remove it" + (" before it expires" if self.expires else "")

    def wording(self, phrasing: Phrasing) -> Wording:
        sentences = [] if self.is_leaving else [self._about_repair(phrasing)]
        if self.instance_is_stopped:
            sentences.append("Its instance is shut down.")
        elif self.is_dead and self.stays and self.repair != "unmanaged":
            sentences.append("Its instance should still exist, or Karpenter would have deleted the NodeClaim.")
        if self.uses_up_budget:
            sentences.append("It uses up the budget that consolidation would need to remove it.")
        if self.holders and self.is_best_deleted:
            sentences.append(
                f"Its drain would wait for {pods_named(self.holders)}, which cannot end there: delete that too."
            )
        return Wording(f"{self.state(phrasing)}: {self.lead}", sentences, self._advice())

    def _about_repair(self, phrasing: Phrasing) -> str:
        if self.repair != "due":
            return _WITHOUT_REPAIR[self.repair]
        if self.repair_at is None:
            return "Node repair starts after a delay that its provider sets."
        is_ahead = self.repair_at > phrasing.now
        when = f"starts in {phrasing.until(self.repair_at)}" if is_ahead else "is due now"
        if not self.repair_drains:
            return f"Node repair {when}, whatever protects its pods."
        return f"Node repair {when}, and a PDB holds its drain for {duration(REPAIR_DRAIN_SECONDS)} at most."

    def _advice(self) -> str:
        if not self.is_dead:
            return ""
        if self.is_leaving:
            return f"delete {pods_named(self.holders)}: nothing finishes on a dead node" if self.holders else ""
        if self.repair == "unmanaged":
            return "if its instance is gone, delete the Node; if not, restart or terminate the instance"
        if self.is_widespread:
            return "find what the unhealthy nodes share, such as a zone, an image or the network, before deleting any"
        return "delete its NodeClaim"
