"""A node that is not Ready, or that has a fault on which node repair acts."""

from collections.abc import Sequence
from typing import Literal

from kubectl_consolidate.cluster.json_fields import Hidden, IfSet, Time
from kubectl_consolidate.cluster.labels import DO_NOT_REPAIR
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.state import REPAIR_DRAIN_SECONDS
from kubectl_consolidate.findings.base import Clears, Involved, Wording, pods_named, waiting_if
from kubectl_consolidate.findings.outranking import Outranking
from kubectl_consolidate.text.phrases import Phrasing
from kubectl_consolidate.text.units import duration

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
    summary = "NotReady or unhealthy"
    meaning = (
        "The Node is not Ready, or has a condition on which node repair acts. Karpenter deletes the NodeClaim of a "
        "NotReady node whose instance is gone. While the instance exists, only repair treats it as different from any "
        "other node, and it uses up one node of its NodePool's disruption budget."
    )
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
        sentences = [] if self.is_leaving else [self._about_repair(phrasing), self._about_instance()]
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

    def _about_instance(self) -> str:
        if self.instance_is_stopped:
            return "Its instance is shut down."
        if self.is_dead and self.stays and self.repair != "unmanaged":
            return "Its instance should still exist, or Karpenter would have deleted the NodeClaim."
        return ""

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
