"""Node repair, from Karpenter 1.15."""

from kubectl_consolidate.cluster.json_fields import Hidden, Time
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.findings.base import Blocker, Clears, Involved, JustWait, Wording, waiting_if
from kubectl_consolidate.text.phrasing import Phrasing


class Rebooting(Blocker):
    summary = "being rebooted for repair"
    meaning = (
        "From 1.15, Karpenter can reboot an unhealthy node. Meanwhile the node is no candidate, takes no pods in a "
        "simulation, and uses up one node of every disruption budget of its NodePool."
    )
    remedies = ("Wait. If it does not come back, read the conditions of the Node and its NodeClaim.",)
    short_lived = True
    can_be_lifted = False

    node: Involved[Hidden[Ref]]
    started_at: Time | None
    overdue: Hidden[bool]

    @property
    def clears(self) -> Clears:
        return waiting_if(not self.overdue)

    def wording(self, phrasing: Phrasing) -> Wording:
        started = f"The reboot began {phrasing.since(self.started_at)} ago." if self.started_at else ""
        return Wording(
            "Karpenter is rebooting the node to repair it",
            [started, "Until it is back, it uses up one node of every disruption budget."],
            "read the conditions of the Node and its NodeClaim" if self.overdue else JustWait(),
        )
