"""A controller that does nothing at all, and each thing that can cause that."""

from collections.abc import Sequence

from kubectl_consolidate.cluster.json_fields import Hidden, IfSet, Inline, RefPath, Time
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.findings.base import Involved, Involving, Lasting, Wording
from kubectl_consolidate.findings.lifecycle import UnmetCondition, karpenter_says
from kubectl_consolidate.findings.node_blockers import UnboundPod
from kubectl_consolidate.findings.outranking import Outranking
from kubectl_consolidate.text.phrases import Phrasing, listed, named, verb


class UnlaunchedClaim(Involving):
    """A NodeClaim that has no instance."""

    claim: Involved[Hidden[Ref]]  # the one that the other fields describe
    other_claims: Involved[Hidden[Sequence[Ref]]]
    created_at: Time
    deleting: IfSet[bool]
    unmet: Inline[UnmetCondition | None]

    def wording(self, phrasing: Phrasing) -> Wording:
        others = [claim.name for claim in self.other_claims]
        sentences = [
            f"NodeClaim {self.claim.name} has no instance after {phrasing.since(self.created_at)}.",
            f"Nor {verb(len(others), 'has', 'have')} {listed(others, 0)}." if others else "",
            karpenter_says(self.unmet),
        ]
        if self.deleting:
            advice = "it is deleted but still there; read the controller's log for what holds its finalizer"
            return Wording("until a NodeClaim is gone", sentences, advice)
        return Wording("until a NodeClaim launches", sentences, "correct what stops the launch")


class IgnoredNode(Involving):
    """A Node with a NodePool label that Karpenter keeps out of its state, and yet waits for."""

    node: str
    lacks: str
    created_at: Time

    @property
    def objects(self) -> tuple[Ref, ...]:
        return (Ref("Node", "", self.node),)

    def wording(self, phrasing: Phrasing) -> Wording:
        age = phrasing.since(self.created_at)
        return Wording(
            "until it can read every Node",
            [f"Node {self.node} has a NodePool label but no {self.lacks} after {age}, so Karpenter cannot track it."],
            f"give Node {self.node} its {self.lacks}, which the cloud controller should set, or delete that Node",
        )


class MissingVolume(Involving):
    """A Node that Karpenter fails to read, because a pod on it claims a volume that does not exist."""

    node: str
    pod: RefPath
    volume_claim: str
    volume: str

    @property
    def objects(self) -> tuple[Ref, ...]:
        return (Ref("Node", "", self.node), self.pod)

    def wording(self, phrasing: Phrasing) -> Wording:
        return Wording(
            "until it can read every Node",
            [
                f"It cannot read Node {self.node}: claim {self.volume_claim} of pod {self.pod.path} is bound to "
                f"PersistentVolume {self.volume}, which does not exist."
            ],
            f"restore PersistentVolume {self.volume}, or remove that pod and its claim; a restart does not help",
        )


class ControllerStopped(Involving):
    """Karpenter's Deployment is scaled to zero."""

    deployment: Involved[RefPath]

    def wording(self, phrasing: Phrasing) -> Wording:
        return Wording("until Karpenter runs", [f"{named(self.deployment)} has 0 replicas."], "scale it up again")


class UnsyncedByMetrics(Involving):
    """The controller reports that it is not synced, and no object shows why."""

    unbound: UnboundPod | None  # a hint at how long that has lasted, if the metrics do not say
    bug: Hidden[str]
    fixed_in: IfSet[Sequence[str]]

    def wording(self, phrasing: Phrasing) -> Wording:
        sentences = ["Its metrics have karpenter_cluster_state_synced 0, and no object shows why."]
        if self.unbound:
            pod, age = self.unbound.pod.path, phrasing.since(self.unbound.pending_since)
            sentences.append(f"It may have lasted {age} or more: pod {pod} has been pending for {age}.")
        if self.bug:
            fixed = f" It is fixed in {listed(self.fixed_in)}." if self.fixed_in else ""
            sentences.append(f"That fits a known bug of this release: {self.bug}.{fixed}")
        return Wording("until its state is synced", sentences, "restart the controller")


StallCause = UnlaunchedClaim | IgnoredNode | MissingVolume | ControllerStopped | UnsyncedByMetrics


class ClusterNotSynced(Outranking):
    """Until its state is synced, Karpenter disrupts no node of that provider, and emits no event. It waits for every
    NodeClaim to have an instance. After a start, and before 1.3 always, it also waits to read every Node.
    """

    summary = "Karpenter is stalled"
    remedies = (
        "Fix what stops the launch. Deleting the NodeClaim helps only until Karpenter creates the next one.",
        "Repair or delete a Node that it cannot read.",
        "If no object shows a cause, restart the controller.",
    )
    label = "STALLED"
    stalls_other_nodes = True

    cause: Inline[StallCause]
    lasting: Lasting[Hidden[bool]]
    certain: bool = True  # false if it depends on when the controller started, and its metrics were not read
    unsynced_since: Time | None = None
    provider: str | None = None  # if the cluster has several, each with its own controller

    @property
    def stalls(self) -> bool:
        """Whether Karpenter is known to do nothing until someone acts."""
        return self.lasting and self.certain

    @property
    def lead(self) -> str:
        where = f"of {self.provider}" if self.provider else "in this cluster"
        return f"Karpenter {'disrupts' if self.certain else 'may be disrupting'} no node {where}"

    @property
    def objects(self) -> tuple[Ref, ...]:
        return self.cause.objects

    def wording(self, phrasing: Phrasing) -> Wording:
        cause = self.cause.wording(phrasing)
        scope = "consolidates anywhere" if self.provider is None else f"of {self.provider} consolidates"
        advice = cause.advice if self.lasting else "wait a few seconds"
        if not self.certain:
            doubt = "If it has started since then, it does nothing; its metric karpenter_cluster_state_synced tells."
            return Wording(f"Karpenter may be stalled {cause.title}", [*cause.sentences, doubt], advice)
        since = self.unsynced_since
        age = "" if since is None else f"Karpenter has been unsynced, and doing nothing, for {phrasing.since(since)}."
        return Wording(f"Nothing {scope} {cause.title}", [age, *cause.sentences], advice)
