"""Why pods have no node."""

from collections.abc import Mapping, Sequence

from kubectl_consolidate.catalog.money import Money
from kubectl_consolidate.cluster.json_fields import Hidden, IfSet, Inline
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.findings.base import Clears, Finding, Involved, JustWait, Lasting, Wording, waiting_if
from kubectl_consolidate.findings.node_blockers import UnboundPod
from kubectl_consolidate.findings.simulation import PoolRefusal, describe_refusal
from kubectl_consolidate.scheduling.pending import IgnoreCause, Ignored
from kubectl_consolidate.scheduling.refusals import LabelRefusal, RefusalCause
from kubectl_consolidate.text.phrases import Phrasing, listed, named
from kubectl_consolidate.value import KeywordValue

_ADVICE: dict[RefusalCause, str] = {
    "limit": "raise the {subject} limit of NodePool {pool}",
    "taint": "if the pod belongs in NodePool {pool}, have it tolerate {subject}",
    "label": "correct the pod's rule on {subject}, or add a tainted NodePool with {subject} {wanted} for it",
    "no-type": "allow more instance types or zones in NodePool {pool}, or loosen the pod's node selector",
    "volume": "give a NodePool, and its node class, {subject} {wanted}: a volume cannot move",
    "too-big": "lower the pod's {subject} request, or allow types with more in NodePool {pool}",
    "spread": "let NodePool {pool} launch in every {subject} that the spread counts, or make it ScheduleAnyway",
    "not-ready": "read the conditions of NodePool {pool} and its node class",
    "static": "raise the replicas of NodePool {pool}, or add a NodePool without replicas",
    "device-claims": "provide a node with those devices yourself",
    "no-pool": "add a NodePool",
}
_OF_THE_POD: dict[RefusalCause, str] = {
    "label": "the pod {}",
    "too-big": "the pod {}",
    "volume": "the pod's {}",
    "taint": "the pod does not tolerate {}",
    "spread": "the pod's {} cannot be met",
    "affinity": "the pod's {} cannot be met",
    "anti-affinity": "the pod's {} cannot be met",
}
# Each with its advice.
_IGNORED: dict[IgnoreCause, tuple[str, str | JustWait]] = {
    "daemon": ("a DaemonSet's pod is tied to one node", "free room on that node, or raise the pod's priority"),
    "preempting": ("kube-scheduler is preempting pods on {subject} to make room", JustWait()),
    "not-marked": (
        "no scheduler has marked the pod Unschedulable",
        "if it is not brand new, check its schedulingGates and schedulerName",
    ),
    "match-fields": ("node affinity by matchFields is not supported", "select nodes by label"),
    "avoids-karpenter": ("the pod rules out every karpenter.sh/nodepool", "drop that rule, or add a node yourself"),
    "label": ("the rule on {subject} is restricted or malformed", "correct or drop the pod's rule on {subject}"),
    "volume": (
        "PersistentVolumeClaim {subject} is missing or unusable",
        "see that the claim exists, and is bound or has a StorageClass that waits for its first consumer",
    ),
}


def _describe(refused: PoolRefusal) -> str:
    rule = describe_refusal(refused.refusal).removeprefix("its " if refused.refusal.cause == "volume" else "")
    who = f"NodePool {refused.node_pool}" if refused.node_pool else "No node is launched"
    return f"{who}: {_OF_THE_POD.get(refused.refusal.cause, '{}').format(rule)}"


class NewNodes(KeywordValue):
    """The nodes that Karpenter launches for some pods, each as the cheapest type that it may be."""

    node_pools: Sequence[str]
    instance_types: Mapping[str, int]
    price: Money | None

    def describe(self, phrasing: Phrasing) -> str:
        types = listed([f"{count:,} × {name}" for name, count in self.instance_types.items()], 2)
        price = f", {phrasing.monthly(self.price)}" if self.price else ""
        return f"{types} in NodePool {listed(self.node_pools)}{price}"


class PendingCause(Finding):
    """Why some pods have no node, or what will give them one."""

    group = "pending"


class NoNodePoolFits(PendingCause):
    """The pod fits on no node, and each NodePool refuses it by a limit, a requirement, a taint, a size, a volume's zone
    or a spread. The NodePool that comes closest is named first.
    """

    summary = "no NodePool can launch a node for it"
    remedies = ("Change the rule that is named, in the NodePool or in the pod.",)

    node_pools: Sequence[PoolRefusal]  # the closest first

    def wording(self, phrasing: Phrasing) -> Wording:
        closest, *others = self.node_pools
        refusal = closest.refusal
        advice = _ADVICE.get(refusal.cause, "relax that rule, in the pod or in NodePool {pool}").format(
            pool=closest.node_pool,
            subject=refusal.subject,
            wanted=refusal.wanted if isinstance(refusal, LabelRefusal) else "",
        )
        return Wording(_describe(closest), [f"{_describe(each)}." for each in others], advice)


class NodeWillLaunch(PendingCause):
    """A NodePool takes the pod. The type shown is the cheapest that Karpenter would ask for, and the cloud may pick
    another. Karpenter acts within seconds, so a pod that has waited for minutes points at launches that fail.
    """

    summary = "Karpenter will launch a node for it"
    remedies = ("If it lasts, read the events of the pod and of the NodeClaims, and Karpenter's log.",)

    nodes: Inline[NewNodes]
    overdue: Lasting[UnboundPod | None]
    stalled: Lasting[IfSet[bool]] = False

    def wording(self, phrasing: Phrasing) -> Wording:
        nodes = self.nodes.describe(phrasing)
        if self.stalled:
            return Wording(f"Karpenter is stalled, or it would launch {nodes}", [], "clear the stall: see `why --all`")
        if self.overdue:
            advice = "no rule is in the way, so look for failed launches in Karpenter's events and log"
            return Wording(f"Karpenter should have launched {nodes}", [self.overdue.describe(phrasing)], advice)
        return Wording(f"Karpenter will launch {nodes}", [], JustWait())


class RoomExpected(PendingCause):
    """Karpenter finds room for the pod on a node that runs or is starting, so it launches nothing. If the pod stays
    pending once that node is ready, kube-scheduler sees an obstacle that Karpenter does not.
    """

    summary = "Karpenter expects it on a node it has"
    remedies = ("Correct what kube-scheduler objects to.",)

    nodes: Sequence[str]
    starting: bool
    unbound: Lasting[UnboundPod | None]

    def wording(self, phrasing: Phrasing) -> Wording:
        title = f"Karpenter sees room on {listed(self.nodes, 1)}"
        if self.starting:
            return Wording(f"{title}, still starting", [], f"wait; if it lasts, see `why {self.nodes[0]}`")
        if self.unbound:
            return Wording(f"{title}, so it launches nothing", [self.unbound.describe(phrasing)], self.unbound.advice)
        return Wording(title, [], JustWait())


class PodIgnored(PendingCause):
    """Karpenter launches nodes only for pods that a scheduler has marked Unschedulable, that are not a DaemonSet's or
    preempting others, and whose node rules and volume claims it accepts.
    """

    summary = "Karpenter ignores it"

    ignored: Inline[Ignored]

    @property
    def clears(self) -> Clears:
        return waiting_if(self.ignored.cause == "preempting")

    def wording(self, phrasing: Phrasing) -> Wording:
        (why, advice), subject = _IGNORED[self.ignored.cause], self.ignored.subject
        title = f"Ignored by Karpenter: {why.format(subject=subject)}"
        return Wording(title, [], advice.format(subject=subject) if isinstance(advice, str) else advice)


class QuotaRefusesPod(PendingCause):
    """The workload lacks replicas that a ResourceQuota does not admit. They never exist, so Karpenter sees none."""

    summary = "a ResourceQuota refuses to create it"
    remedies = ("Raise the quota, or lower the requests in its namespace.",)

    quota: Involved[Ref]
    entries: Sequence[str]
    is_unset: Hidden[bool]  # whether some container states no figure for them

    def wording(self, phrasing: Phrasing) -> Wording:
        entries = listed(self.entries)
        why = f"demands {entries} of every container" if self.is_unset else f"has too little {entries} left"
        advice = f"set {entries} on each container" if self.is_unset else "raise the quota"
        return Wording(f"Not created: {named(self.quota)} {why}", [], advice)


class PendingUnknown(PendingCause):
    """A kind of object could not be read, or we lack the instance types that could take the pod."""

    summary = "the inputs cannot say why it waits"
    remedies = ("Grant the permission, or pass --prices, or run `catalog refresh`.",)

    kinds: IfSet[Sequence[str]] = ()
    node_pool: IfSet[str] = ""

    def wording(self, phrasing: Phrasing) -> Wording:
        if self.kinds:
            return Wording(
                f"Not checked: {listed(self.kinds)} could not be read", [], "run again once that can be read"
            )
        title = f"Not checked: NodePool {self.node_pool} may have instance types that we lack"
        return Wording(title, [], f"pass --prices, or run: {phrasing.refresh}")
