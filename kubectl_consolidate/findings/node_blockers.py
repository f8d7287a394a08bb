"""What keeps a running node from every method of disruption, in the order that Karpenter checks."""

from collections.abc import Sequence
from typing import Literal

from kubectl_consolidate.cluster.json_fields import Hidden, IfSet, Inline, RefPath, Time
from kubectl_consolidate.cluster.meta import JOB_KINDS, Ref
from kubectl_consolidate.findings.base import (
    Blocker,
    Clears,
    Involved,
    Lasting,
    Subject,
    Wording,
    paths,
    pods_named,
    waiting_if,
)
from kubectl_consolidate.text.phrases import Phrasing, listed, named, verb
from kubectl_consolidate.text.units import plural
from kubectl_consolidate.value import KeywordValue

PdbCause = Literal[
    "forbids-all",
    "no-spare-replica",
    "replica-refused",
    "unhealthy-pods",
    "pods-changing",
    "cannot-count",
    "covers-part",
    "status-says-none",
]


class UnboundPod(KeywordValue):
    """A pending pod that kube-scheduler has refused for too long to be just starting."""

    pod: RefPath
    pending_since: Time
    scheduler_says: IfSet[str]

    def describe(self, phrasing: Phrasing) -> str:
        pending = f"Pod {self.pod.path} has been pending for {phrasing.since(self.pending_since)}"
        # What follows is the same refusal again, for preemption.
        said = self.scheduler_says.partition(" preemption:")[0].rstrip(". ")
        return f'{pending}, and kube-scheduler says: "{said}".' if said else f"{pending}."

    @property
    def advice(self) -> str:
        return f"correct what keeps {self.pod.path} from binding, or remove that pod"


class Nominated(Blocker):
    """Karpenter has just picked the node for a pending or draining pod, and leaves it alone for about 20 seconds. A pod
    that never binds, or never leaves a draining node, renews that for ever.
    """

    summary = "a pod is on its way"
    remedies = ("If it lasts, correct what kube-scheduler objects to, or free the drain.",)
    summary_if_lasting = "held for a pod that never comes"
    event_fragments = ("is nominated",)
    short_lived = True

    pod: Involved[Hidden[Ref | None]]
    seen_at: Time
    first_seen_at: Time
    # At most one of these is set, and then the pod is not coming.
    unbound: Lasting[UnboundPod | None] = None
    stuck_on: Lasting[RefPath | None] = None  # the node whose drain does not end

    def wording(self, phrasing: Phrasing) -> Wording:
        pod = f"pod {self.pod.path}" if self.pod else "a pending pod"
        held = f"Nominated for {phrasing.since(self.first_seen_at)} for a pod that does not come"
        futile = "Karpenter keeps the node for it, so waiting will not help."
        if self.unbound:
            return Wording(held, [self.unbound.describe(phrasing), futile], self.unbound.advice)
        if self.stuck_on:
            stuck = f"The drain of {self.stuck_on.name}, where {pod} runs, is stuck."
            return Wording(held, [stuck, futile], f"free that drain; ask `why` about {self.stuck_on.name}")
        return Wording(
            f"Karpenter has picked this node for {pod}",
            [f"Its event is {phrasing.since(self.seen_at)} old. The hold ends soon after the pod binds."],
            "wait; if it lasts, find out why the pod does not bind",
        )


class NodeDoNotDisrupt(Blocker):
    """The Node has the annotation karpenter.sh/do-not-disrupt: "true"."""

    summary = "node is do-not-disrupt"
    remedies = ("Remove the annotation, and from the NodePool's template too if it comes from there.",)
    event_fragments = ("disruption is blocked through",)

    node: Involved[Hidden[Ref]]
    from_template: bool

    def wording(self, phrasing: Phrasing) -> Wording:
        source = "Its NodePool's template puts that on every new node." if self.from_template else ""
        return Wording("The Node is annotated karpenter.sh/do-not-disrupt", [source])


class NodePoolNotFound(Blocker):
    """The NodePool in the node's label does not exist, or Karpenter cannot list instance types for it. Karpenter
    reports both as a missing NodePool.
    """

    summary = "its NodePool is missing"
    remedies = ("Restore the NodePool or its node class, or delete the NodeClaim.",)
    event_fragments = ("not found",)
    can_be_lifted = False

    pool: Involved[Hidden[Ref]]
    cause: str  # "missing", or why the NodePool has no instance types
    node_class: Ref | None = None

    def wording(self, phrasing: Phrasing) -> Wording:
        if self.node_class is None:
            return Wording(f"{named(self.pool)} does not exist", [], "restore the NodePool, or delete the NodeClaim")
        problem = "has no subnets" if self.cause == "no-subnets" else "does not exist"
        return Wording(
            f"{named(self.pool)} has no instance types",
            [f"{self.node_class} {problem}. Karpenter reports that as a missing NodePool."],
            f"correct {self.node_class}",
        )


class PodDoNotDisrupt(Blocker):
    """A running pod has karpenter.sh/do-not-disrupt set to "true" or, from 1.12, to a duration that has not passed
    since it started. DaemonSet and mirror pods count too.
    """

    summary = "a pod is do-not-disrupt"
    when_many = "workloads have do-not-disrupt pods here"
    remedies = ("Remove the annotation, or give it a duration.", "Run such pods in a NodePool of their own.")
    event_fragments = ('do-not-disrupt" annotation',)
    held_by_pod = True

    pods: Involved[Hidden[Sequence[Ref]]]
    workload: Subject[Ref]
    value: str | None  # of the annotation that lasts longest
    ends_at: Time | None
    is_job: Hidden[bool] = False  # whether the pods end by themselves

    @property
    def clears(self) -> Clears:
        # A Job's pod ends by itself, and a duration that has not started yet will.
        return waiting_if(self.value != "true" or self.is_job)

    def wording(self, phrasing: Phrasing) -> Wording:
        if self.ends_at is not None:
            ending = f"The protection of {self.value} ends in {phrasing.until(self.ends_at)}."
            advice = f"wait {phrasing.until(self.ends_at)}"
        elif self.value != "true":
            ending = f"The protection lasts {self.value} from when the pod starts."
            advice = "wait for the protection to end"
        elif self.clears == "by-waiting":
            ending = "That ends when the job finishes."
            advice = "wait for the job to finish"
        elif self.workload.kind in JOB_KINDS:
            ending = "The job cannot start its pod, so waiting will not help."
            advice = ""
        else:
            ending = "The annotation never expires."
            advice = ""
        owner = ""
        if self.workload.kind != "Pod":
            owner = f"{verb(len(self.pods), 'It belongs', 'They belong')} to {named(self.workload)}."
        return Wording(f"karpenter.sh/do-not-disrupt is set on {pods_named(self.pods)}", [owner, ending], advice)


class MultiplePDBs(Blocker):
    """The eviction API refuses a pod that several PodDisruptionBudgets select, whatever they allow. Karpenter checks
    for this from 1.7.
    """

    summary = "several PDBs select one pod"
    when_many = "sets of PDBs select the same pods"
    remedies = ("Narrow the selectors, or delete all but one of the PDBs.",)
    event_fragments = ("multiple pdbs",)
    held_by_pod = True
    reads = ("PodDisruptionBudget",)
    needs_eviction = True

    pdbs: Subject[Involved[Hidden[Sequence[Ref]]]]
    pods: Involved[Hidden[Sequence[Ref]]]

    def wording(self, phrasing: Phrasing) -> Wording:
        return Wording(
            f"PDBs {listed(paths(self.pdbs))} select the same pod",
            [f"Kubernetes refuses to evict {pods_named(self.pods)}, whatever each PDB allows."],
        )


class UnhealthyPod(KeywordValue):
    """A pod that has been unready for too long to be just starting."""

    pod: RefPath
    ready: str | None  # the status of its Ready condition
    reason: IfSet[str]
    not_ready_node: IfSet[str] = ""  # its node, if that is the trouble

    def describe(self) -> str:
        trouble = f"on NotReady node {self.not_ready_node}" if self.not_ready_node else self.reason
        return f"{self.pod.path} ({trouble})" if trouble else self.pod.path


class RefusedReplica(KeywordValue):
    """A replica that a workload wants, and that a ResourceQuota keeps it from creating."""

    workload: Ref
    replicas: int
    quota: Ref

    def describe(self) -> str:
        wants = f"{named(self.workload)} wants {plural(self.replicas, 'replica')}"
        return f"{wants}, but {named(self.quota)} refuses its next pod (FailedCreate)."


class PdbDiagnosis(KeywordValue):
    """Why a PodDisruptionBudget allows no eviction."""

    cause: PdbCause
    min_available: str | None
    max_unavailable: str | None
    expected_pods: int
    healthy_pods: int  # by the PDB's status
    ready_pods: int  # by the pods' own
    required_pods: int
    workloads: Sequence[Ref]
    unhealthy_pods: IfSet[Sequence[UnhealthyPod]] = ()
    refused_replica: IfSet[RefusedReplica | None] = None
    uncounted_pods: IfSet[Sequence[Ref]] = ()  # whose controllers' replicas Kubernetes cannot count
    running_pods: Hidden[int] = 0
    covers_part: Hidden[bool] = False  # whether it selects only some of a workload's pods
    suits_max_unavailable: Hidden[bool] = True  # whether Kubernetes is known to count just its pods from their scale

    @property
    def sets_no_limit(self) -> bool:
        """Kubernetes then counts no expected pods, and with none it keeps disruptionsAllowed at 0."""
        return self.min_available is None and self.max_unavailable is None

    @property
    def clears(self) -> Clears:
        return waiting_if(self.cause == "pods-changing" and not self.sets_no_limit)

    @property
    def advice(self) -> str:
        if self.sets_no_limit:
            return "set minAvailable or maxUnavailable on the PDB, or delete it"
        advice: dict[PdbCause, str] = {
            "forbids-all": "loosen the PDB; more replicas would not help",
            "no-spare-replica": "loosen the PDB, or add a spare replica if more can run side by side",
            "replica-refused": "make room for its pod in the ResourceQuota",
            "unhealthy-pods": "get its pods ready",
            "cannot-count": "give minAvailable as a number, narrow the selector, or delete a Job that has finished",
            "covers-part": "give minAvailable as a number, or select all of the workload's pods",
            "pods-changing": "wait for its pods to be ready",
            "status-says-none": "look for the reason in the PDB's conditions and events",
        }
        also_unready = self.unhealthy_pods and self.cause not in ("unhealthy-pods", "status-says-none")
        return f"get its pods ready, and {advice[self.cause]}" if also_unready else advice[self.cause]

    def describe(self) -> str:
        if self.sets_no_limit:
            return "It sets neither minAvailable nor maxUnavailable, so it never will."
        if self.max_unavailable is not None:
            rule = f"maxUnavailable is {self.max_unavailable}"
        else:
            rule = f"minAvailable is {self.min_available}"
        if self.refused_replica:
            return f"{rule}. {self.refused_replica.describe()}"
        healthy, expected = self.healthy_pods, self.expected_pods
        are_healthy = f"{healthy} of {plural(expected, 'pod')} {verb(healthy, 'is', 'are')} healthy"
        counts = f"{are_healthy} and {self.required_pods} must be"
        owner = f"{named(self.workloads[0])} has" if len(self.workloads) == 1 and not self.covers_part else "it covers"
        uncounted = pods_named(self.uncounted_pods) if self.uncounted_pods else "its pods"
        unhealthy = [each.describe() for each in self.unhealthy_pods]
        sentences: dict[PdbCause, str] = {
            "forbids-all": f"{rule}, so it never will.",
            "no-spare-replica": f"{rule} and {owner} {plural(expected, 'replica')}, so it never will.",
            "unhealthy-pods": f"{rule}: {counts}. Unready {verb(len(unhealthy), 'pod', 'pods')} "
            f"{listed(unhealthy, 2)} {verb(len(unhealthy), 'holds', 'hold')} it at 0.",
            "pods-changing": f"{rule}: {counts}. Its pods are starting or stopping, so this should pass.",
            "cannot-count": f"{rule}, but Kubernetes cannot count the replicas of what owns {uncounted}, "
            "so it holds the PDB at 0 (SyncFailed).",
            "covers-part": f"{rule}, but it selects {self.running_pods} of {plural(expected, 'replica')} and "
            "Kubernetes counts the rest as unavailable, so it never will.",
            "status-says-none": f"Its status has disruptionsAllowed: 0, though {rule} and {counts}.",
        }
        if self.cause == "unhealthy-pods" and not self.ready_pods:
            return f"{self._unready()}. While no pod is ready, no minAvailable or maxUnavailable allows an eviction."
        if self.unhealthy_pods and self.cause != "unhealthy-pods":
            return f"{sentences[self.cause]} {self._unready()}."
        return sentences[self.cause]

    def _unready(self) -> str:
        count = len(self.unhealthy_pods)
        state = (
            "in a crash loop" if all(each.reason == "CrashLoopBackOff" for each in self.unhealthy_pods) else "not ready"
        )
        pods = listed([each.describe() for each in self.unhealthy_pods], 2)
        return f"{verb(count, 'Pod', 'Pods')} {pods} {verb(count, 'is', 'are')} {state}"


class PDBBlocks(Blocker):
    """A PodDisruptionBudget that selects one of the node's pods has disruptionsAllowed: 0."""

    summary = "a PDB allows no eviction"
    when_many = "PDBs allow no eviction"
    remedies = (
        "Run one more replica than minAvailable, or use maxUnavailable: 1.",
        "If an unready pod holds it at 0, fix that pod or set unhealthyPodEvictionPolicy: AlwaysAllow.",
    )
    event_fragments = ("prevents pod evictions",)
    held_by_pod = True
    reads = ("PodDisruptionBudget",)
    needs_eviction = True

    pdb: Subject[Involved[Hidden[Ref]]]
    pods: Involved[Hidden[Sequence[Ref]]]  # those on this node
    diagnosis: Inline[PdbDiagnosis]
    is_job: Hidden[bool] = False  # whether the pods on this node end by themselves

    @property
    def clears(self) -> Clears:
        return "by-waiting" if self.is_job else self.diagnosis.clears

    @property
    def awaits_repair_elsewhere(self) -> bool:
        """Whether failing pods use up the PDB, and so hold the healthy ones on this node."""
        failing = {each.pod for each in self.diagnosis.unhealthy_pods}
        return (
            self.diagnosis.cause == "unhealthy-pods" and self.diagnosis.ready_pods > 0 and not failing >= {*self.pods}
        )

    def wording(self, phrasing: Phrasing) -> Wording:
        title = f"PDB {self.pdb.path} allows no eviction"
        if self.is_job:
            held = f"It protects {pods_named(self.pods)} on this node. That ends when the job finishes."
            return Wording(title, [held], "wait for the job to finish")
        dead = sorted({each.not_ready_node for each in self.diagnosis.unhealthy_pods} - {""})
        if self.awaits_repair_elsewhere and dead:
            advice = f"remove NotReady {verb(len(dead), 'node', 'nodes')} {listed(dead, 2)}, so that its pods restart"
        elif self.awaits_repair_elsewhere:
            failing = pods_named([each.pod for each in self.diagnosis.unhealthy_pods])
            advice = f"repair {failing}; the PDB then allows an eviction again"
        else:
            advice = self.diagnosis.advice
        named_already = {each.pod for each in self.diagnosis.unhealthy_pods[:2]} >= set(self.pods)
        return Wording(
            title,
            [self.diagnosis.describe(), "" if named_already else f"On this node it holds {pods_named(self.pods)}."],
            advice,
        )
