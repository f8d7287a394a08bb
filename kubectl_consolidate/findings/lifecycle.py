"""Nodes that are not there yet, rebooting, on their way out, gone, or not Karpenter's."""

from collections.abc import Sequence
from typing import Literal

from kubectl_consolidate.cluster.json_fields import Hidden, IfSet, Inline, RefPath, Time
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.findings.base import Blocker, Clears, Finding, Involved, JustWait, Lasting, Wording, waiting_if
from kubectl_consolidate.findings.surprises import Surprise
from kubectl_consolidate.text.phrases import Phrasing, listed, verb
from kubectl_consolidate.text.units import plural
from kubectl_consolidate.value import KeywordValue

_REMOVAL_CAUSES = {
    "Empty": "because it was empty",
    "Underutilized": "by consolidation",
    "Drifted": "for drift, not consolidation",
    "Expired": "because it expired, not by consolidation",
    "Repaired": "by node repair, not consolidation",
}


class UnmetCondition(KeywordValue):
    """A condition of a NodeClaim that is not True."""

    condition: str
    reason: IfSet[str]
    message: IfSet[str]

    @property
    def failed(self) -> bool:
        return self.reason not in ("", "AwaitingReconciliation")


def karpenter_says(unmet: UnmetCondition | None) -> str:
    """Return a sentence that quotes the condition, if that tells anything."""
    if unmet is None or unmet.reason == "AwaitingReconciliation":
        return ""
    said = unmet.message or unmet.reason
    return f"Karpenter says: {said.rstrip('.')}." if said and said != unmet.condition else ""


class NoNode(Blocker):
    """The NodeClaim has no Node: its instance has not launched, or has not registered. Karpenter deletes a NodeClaim
    that has not registered after 15 minutes.
    """

    summary = "no Node has joined"
    remedies = ("Read the NodeClaim's conditions, then check the node's IAM role, user data and network.",)
    event_fragments = ("does not have an associated node", "doesn't contain both a node")
    short_lived = True
    can_be_lifted = False

    claim: Involved[Hidden[Ref]]
    lasting: Lasting[Hidden[bool]]
    created_at: Time
    launched: bool
    unmet: Inline[UnmetCondition | None]

    def wording(self, phrasing: Phrasing) -> Wording:
        stage = (
            "Its instance has launched but not joined the cluster." if self.launched else "No instance has launched."
        )
        cure = f"correct what keeps it from {'joining' if self.launched else 'launching'}"
        return Wording(
            f"NodeClaim {self.claim.name} has no Node after {phrasing.since(self.created_at)}",
            [stage, karpenter_says(self.unmet)],
            cure if self.lasting else "wait; Karpenter deletes a NodeClaim that has not registered after 15m",
        )


class NotInitialized(Blocker):
    """Karpenter initializes a node once it is Ready, its startup taints are gone and every requested resource, such as
    a GPU, is registered. It waits for ever, and never consolidates the node meanwhile, even if empty.
    """

    summary = "not initialized"
    remedies = ("Fix the DaemonSet that should remove the taint or register the resource.", "Delete the NodeClaim.")
    event_fragments = ("isn't initialized",)
    short_lived = True
    can_be_lifted = False

    node: Involved[Hidden[Ref]]
    booting: Hidden[bool]
    created_at: Time
    registered: bool
    ready: bool
    taints: Sequence[str]  # startup taints that are still there
    resources: Sequence[str]  # requested, and not registered yet
    unmet: Inline[UnmetCondition | None]

    @property
    def clears(self) -> Clears:
        return waiting_if(self.booting)

    def wording(self, phrasing: Phrasing) -> Wording:
        waits = []
        if not self.registered:
            waits.append("the Node to be registered")
        if not self.ready:
            waits.append("the Node to be Ready")
        waits += [f"taint {taint} to be removed" for taint in self.taints]
        waits += [f"resource {name} to be registered" for name in self.resources]
        why = f"It waits for {listed(waits, 5)}." if waits else karpenter_says(self.unmet)
        age = phrasing.since(self.created_at)
        if self.booting:
            return Wording(f"Still starting: created {age} ago", [why], JustWait())
        for_ever = "Karpenter waits for ever, and keeps the node even if it is empty."
        return Wording(f"Never initialized, after {age}", [why, for_ever], "correct what it waits for")


class DrainHolder(KeywordValue):
    """A pod that holds up a drain."""

    pod: RefPath
    cause: Literal["do-not-disrupt", "multiple-pdbs", "pdb", "terminating"]
    pdb: RefPath | None = None
    ends_at: Time | None = None  # of a terminating pod's grace period
    lasting: bool

    def describe(self, phrasing: Phrasing) -> str:
        how: str = self.cause
        if self.ends_at is not None:
            how = f"stopping, {phrasing.until(self.ends_at)} of grace left"
        elif self.pdb:
            how = f"PDB {self.pdb.path}"
        elif self.cause == "multiple-pdbs":
            how = "several PDBs"
        return f"{self.pod.path} ({how})"


class Successor(KeywordValue):
    """A NodeClaim that was launched in place of a node that is gone."""

    node_claim: str
    node: str | None
    instance_type: str | None

    def describe(self) -> str:
        name = self.node or f"NodeClaim {self.node_claim}"
        return f"{name} ({self.instance_type})" if self.instance_type else name


class AwaitedVolumes(KeywordValue):
    """The VolumeAttachments that a drained node waits for."""

    attachments: Sequence[str]  # empty if neither they nor the event that names them were read
    awaited_since: Time | None
    detach_error: IfSet[str]

    @property
    def named(self) -> str:
        if not self.attachments:
            return "its VolumeAttachments"
        return f"{verb(len(self.attachments), 'VolumeAttachment', 'VolumeAttachments')} {listed(self.attachments, 2)}"


RemovalStage = Literal["awaiting-replacement", "draining", "terminating"]


class Deleting(Blocker):
    """The node is waiting for its replacement, draining or terminating. A PDB, a do-not-disrupt pod or a volume that
    does not detach holds it for ever unless the NodeClaim has a terminationGracePeriod. Meanwhile it uses up the
    budget.
    """

    summary = "already being removed"
    remedies = (
        "Free the pod that holds the drain, or clear the VolumeAttachment.",
        "terminationGracePeriod in the NodePool's template helps only future nodes, and drifts the whole pool.",
    )
    summary_if_lasting = "stuck draining"
    event_fragments = ("marked for deletion", "disrupting node")
    short_lived = True
    can_be_lifted = False

    node: Hidden[Ref]
    stage: RemovalStage
    started_at: Time | None
    disruption_reason: str | None
    pods_left: int
    holders: Sequence[DrainHolder]  # lasting ones first
    deadline_at: Time | None
    volumes: AwaitedVolumes | None = None
    idle: Hidden[bool] = False  # its stage should have ended long ago
    overdue: IfSet[bool] = False  # it is idle, and cannot just have been freed
    last_warning: IfSet[str] = ""  # of its events, if it is idle
    replaced_by: IfSet[Sequence[Successor]] = ()

    @property
    def stuck(self) -> bool:
        return self.overdue or (self.deadline_at is None and any(holder.lasting for holder in self.holders))

    @property
    def objects(self) -> tuple[Ref, ...]:
        attachments = self.volumes.attachments if self.volumes else ()
        return (
            self.node,
            *(holder.pod for holder in self.holders),
            *(Ref("VolumeAttachment", "", name) for name in attachments),
        )

    @property
    def clears(self) -> Clears:
        return waiting_if(not self.stuck)

    def wording(self, phrasing: Phrasing) -> Wording:
        age = "" if self.started_at is None else f" for {phrasing.since(self.started_at)}"
        if self.stage == "awaiting-replacement":
            stage = self._marked(age)
        elif self.stage == "terminating":
            stage = self._terminating(age)
        elif self.volumes:
            stage = self._detaching(self.volumes, age, phrasing)
        else:
            stage = self._draining(age, phrasing)
        cause = _REMOVAL_CAUSES.get(self.disruption_reason or "")
        successors = listed([each.describe() for each in self.replaced_by])
        sentences = [
            f"It is being removed {cause}." if cause else "",
            f"Its replacement is {successors}." if successors else "",
            *stage.sentences,
            f'Its last warning was "{self.last_warning.rstrip(".")}".' if self.last_warning else "",
        ]
        return Wording(stage.title, sentences, stage.advice if self.stuck or self.idle else JustWait())

    def _marked(self, age: str) -> Wording:
        if self.overdue:
            return Wording(
                f"Marked for removal{age}, and nothing has followed",
                ["Karpenter should have started the drain, or backed out, within 10m."],
                "check that the controller is running and synced; it then removes the mark",
            )
        waiting = "The drain starts once any replacement is initialized. Karpenter backs out if that takes over 10m."
        return Wording(f"Marked for removal{age}", [waiting])

    def _terminating(self, age: str) -> Wording:
        if self.overdue:
            return Wording(
                f"Being removed{age}, and its instance has not terminated",
                ["That takes minutes."],
                "look at the instance, such as for termination protection, and read the controller's log",
            )
        return Wording("Drained, and its instance is terminating")

    def _detaching(self, volumes: AwaitedVolumes, age: str, phrasing: Phrasing) -> Wording:
        if volumes.awaited_since is not None:
            age = f" for {phrasing.since(volumes.awaited_since)}"
        no_deadline = self.stuck and self.deadline_at is None
        sentences = [
            f"It is drained, and waits for {volumes.named} to go.",
            f'Detaching failed: "{volumes.detach_error.rstrip(".")}".' if volumes.detach_error else "",
            self._deadline(phrasing),
            "Setting one helps only future nodes, and drifts the whole pool." if no_deadline else "",
            "Meanwhile it uses up the budget." if self.stuck else "",
        ]
        advice = f"clear {volumes.named}: detach the disk, or repair the CSI driver that should"
        return Wording(f"{'Stuck waiting' if self.stuck else 'Waiting'}{age} for a volume to detach", sentences, advice)

    def _draining(self, age: str, phrasing: Phrasing) -> Wording:
        title = f"{'Stuck draining' if self.stuck else 'Draining'}{age}, {plural(self.pods_left, 'pod')} left"
        held = listed([holder.describe(phrasing) for holder in self.holders], 2)
        if self.overdue:
            unexplained = "Nothing that we can see holds it, yet it makes no progress."
            return Wording(
                title,
                [self._deadline(phrasing) if self.deadline_at else unexplained, "Meanwhile it uses up the budget."],
                "read the controller's log for refused evictions, and look for VolumeAttachments and finalizers",
            )
        if self.idle:
            return Wording(
                title,
                ["Nothing that we can see holds it now. Unless that has only just changed, its evictions are failing."],
                "if it is still there in a minute, read the controller's log for refused evictions",
            )
        if not held:
            return Wording(title, [self._deadline(phrasing) if self.deadline_at else ""])
        only_stopping = self.deadline_at is None and all(each.cause == "terminating" for each in self.holders)
        return Wording(
            title,
            [f"The drain is held by {held}.", "" if only_stopping else self._deadline(phrasing)],
            f"lift what holds {self.holders[0].pod.path}, or delete that pod; either way it stops in mid-work",
        )

    def _deadline(self, phrasing: Phrasing) -> str:
        if self.deadline_at is None:
            return "There is no deadline: the NodeClaim has no terminationGracePeriod."
        if self.deadline_at < phrasing.now:
            return f"Its terminationGracePeriod ran out {phrasing.since(self.deadline_at)} ago."
        return f"Its terminationGracePeriod forces the rest out in {phrasing.until(self.deadline_at)}."


class NotManaged(Finding):
    """No NodeClaim has the node's provider ID. Karpenter never removes it, but may move pods onto it."""

    group = "unmanaged"
    summary = "not managed by Karpenter"

    node: Involved[Hidden[Ref]]
    has_node_pool_label: bool

    def wording(self, phrasing: Phrasing) -> Wording:
        label = "It has a NodePool label, but that is not enough." if self.has_node_pool_label else ""
        return Wording("No NodeClaim owns this node", [label, "Karpenter never removes it, but may move pods onto it."])


class Gone(Finding):
    """The node is gone, and Karpenter's log or surviving events tell when and why. Events usually last an hour. A
    manual deletion leaves no cause, and expiry shows only in the node's age.
    """

    group = "gone"
    summary = "no longer exists"

    node: Involved[Hidden[Ref]]  # or its NodeClaim
    started_at: Time
    gone_at: Time
    cause: str  # Karpenter's reason for the disruption, "interrupted" or "unknown"
    confidence: Literal["certain", "likely"] = "certain"
    interruption: str | None = None
    # The rest are for a node that Karpenter chose to disrupt.
    method: str | None = None
    together: Sequence[str] | None = None
    replaced_by: Sequence[Successor] | None = None
    surprises: Hidden[Sequence[Surprise]] = ()

    def wording(self, phrasing: Phrasing) -> Wording:
        removal = self._removal(phrasing)
        return Wording(removal.title, [*removal.sentences, *(each.text(phrasing) for each in self.surprises)])

    def _removal(self, phrasing: Phrasing) -> Wording:
        when = f"{phrasing.since(self.started_at)} ago, at {phrasing.clock(self.started_at)}"
        if self.cause == "interrupted":
            return Wording(
                f"Removed {when}, by an interruption", [f"The event was {self.interruption}, not consolidation."]
            )
        if self.cause == "unknown":
            return Wording(
                f"Removed {when}",
                ["No event says that Karpenter chose to disrupt it, so it probably expired or was deleted by hand."],
            )
        together = f", together with {listed(self.together)}" if self.together else ""
        probably = "probably " if self.confidence == "likely" else ""
        title = f"Removed {when}, {probably}{_REMOVAL_CAUSES.get(self.cause, self.cause)}{together}"
        if self.method in (None, "empty"):
            return Wording(title)
        replacements = [each.describe() for each in self.replaced_by or ()]
        return Wording(
            title,
            [
                f"The method was {self.method}." if self.cause == "Underutilized" else "",
                f"It was replaced by {listed(replacements)}." if replacements else "Nothing shows a replacement.",
            ],
        )


class Rebooting(Blocker):
    """From 1.15, Karpenter can reboot an unhealthy node. Meanwhile the node is no candidate, takes no pods in a
    simulation, and uses up one node of every disruption budget of its NodePool.
    """

    summary = "being rebooted for repair"
    remedies = ("Wait. If it does not come back, read the conditions of the Node and its NodeClaim.",)
    short_lived = True
    can_be_lifted = False

    node: Involved[Hidden[Ref]]
    started_at: Time | None
    overdue: Lasting[Hidden[bool]]

    def wording(self, phrasing: Phrasing) -> Wording:
        started = f"The reboot began {phrasing.since(self.started_at)} ago." if self.started_at else ""
        return Wording(
            "Karpenter is rebooting the node to repair it",
            [started, "Until it is back, it uses up one node of every disruption budget."],
            "read the conditions of the Node and its NodeClaim" if self.overdue else JustWait(),
        )
