"""What `diff` finds in one cluster and not in the other. Each is a harm when it comes, and a gain when it goes."""

from collections.abc import Sequence
from typing import ClassVar

from kubectl_consolidate.catalog.money import Money
from kubectl_consolidate.cluster.labels import WELL_KNOWN
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.nodes import DriftCause
from kubectl_consolidate.cluster.workloads import resource_of
from kubectl_consolidate.findings.base import Blocker, Code, Involved, Involving, Wording
from kubectl_consolidate.findings.budget_gaps import BudgetUnlimited
from kubectl_consolidate.findings.node_blockers import NodeDoNotDisrupt, PDBBlocks, PdbDiagnosis, PodDoNotDisrupt
from kubectl_consolidate.findings.outranking import describe_drift
from kubectl_consolidate.findings.pool_blockers import ConsolidateAfter
from kubectl_consolidate.findings.simulation import describe_refusal
from kubectl_consolidate.scheduling.refusals import LabelRefusal, Refusal
from kubectl_consolidate.text.phrases import Phrasing, briefly_named, counted, listed, named, verb
from kubectl_consolidate.text.units import duration, go_duration, plural, quantity
from kubectl_consolidate.value import KeywordValue


class Effect(Involving, Code):
    """A harm or a gain. Two are the same one if they have the same code and subject, whichever nodes they fall on.

    One that is no code of its own takes that of a finding.
    """

    group = "diff"
    # The title of the gain, in which {name} is the subject, and {nodes} the nodes with their price.
    gain: ClassVar[str]

    subject: Involved[Ref | None]
    nodes: Sequence[str] = ()
    price: Money = Money()  # of those nodes, as far as it is known; or else the rise or the fall in cost
    pods: int = 0  # that cause it, or that it moves

    def as_harm(self, phrasing: Phrasing) -> Wording:
        raise NotImplementedError

    def as_gain(self, phrasing: Phrasing) -> Wording:
        return Wording(self.gain.format(name=self._name, nodes=self._nodes(phrasing)))

    @property
    def _name(self) -> str:
        return briefly_named(self.subject) if self.subject else ""

    def _nodes(self, phrasing: Phrasing) -> str:
        cost = f" ({phrasing.monthly(self.price)})" if self.price.total else ""
        return plural(len(self.nodes), "node") + cost


class PinnedNodes(Effect):
    """A blocker that waiting does not clear."""

    gain = "{name} no longer pins {nodes}"

    blocker: Blocker  # on the first of the nodes

    @property
    def code(self) -> str:  # type: ignore[override]
        return self.blocker.code

    @property
    def objects(self) -> tuple[Ref, ...]:
        others = (ref for ref in self.blocker.objects if ref.kind not in ("Pod", "Node", "NodeClaim"))
        return tuple(dict.fromkeys((*super().objects, *others)))

    def as_harm(self, phrasing: Phrasing) -> Wording:
        wording = self.blocker.wording(phrasing)
        reason = wording.message
        if isinstance(self.blocker, PDBBlocks):
            reason = f"It allows no eviction: {self.blocker.diagnosis.describe()}"
        elif isinstance(self.blocker, PodDoNotDisrupt):
            reason = f"{counted(self.pods, 'pod', 'has', 'have')} karpenter.sh/do-not-disrupt, which never expires."
        elif isinstance(self.blocker, ConsolidateAfter) and self.blocker.clears == "by-waiting":
            reason = f"Its consolidateAfter of {duration(self.blocker.consolidate_after_seconds)} outlasts --horizon."
            wording = Wording(wording.title, advice="shorten consolidateAfter")
        return Wording(f"{self._name} pins {self._nodes(phrasing)}", [reason], wording.advice)


class ClosedPdb(Effect):
    """A PDB that can never allow an eviction, and that holds none of Karpenter's nodes today."""

    code = PDBBlocks.code
    gain = "{name} no longer forbids every eviction"

    diagnosis: PdbDiagnosis

    def as_harm(self, phrasing: Phrasing) -> Wording:
        later = "It will pin each of Karpenter's nodes that its pods come to run on."
        advice = "run one more replica than it demands"
        if self.diagnosis.cause == "forbids-all" or self.diagnosis.sets_no_limit:
            advice = "set maxUnavailable: 1"
        return Wording(f"{self._name} can never allow an eviction", [self.diagnosis.describe(), later], advice)


class ProtectedTemplate(Effect):
    """A NodePool that will mark each new node do-not-disrupt."""

    code = NodeDoNotDisrupt.code
    gain = "{name} no longer pins the nodes that it launches"

    def as_harm(self, phrasing: Phrasing) -> Wording:
        return Wording(
            f"{self._name} will pin each node that it launches",
            ["Its template has the annotation karpenter.sh/do-not-disrupt."],
            "remove that from spec.template.metadata.annotations",
        )


class ProtectedWorkload(Effect):
    """A workload whose template has do-not-disrupt, though none of its pods has yet."""

    code = PodDoNotDisrupt.code
    gain = "{name} will no longer pin the nodes that it runs on"

    def as_harm(self, phrasing: Phrasing) -> Wording:
        return Wording(
            f"{self._name} will pin each node that it runs on",
            ["Its template has karpenter.sh/do-not-disrupt, which takes effect with its next pod."],
            "remove that annotation, and protect it with a PDB",
        )


class StarvedTimers(Effect):
    """Nodes on which pod churn never lets consolidateAfter run out."""

    code = ConsolidateAfter.code
    gain = "Pod churn no longer pins {nodes} of {name}"

    def as_harm(self, phrasing: Phrasing) -> Wording:
        return Wording(
            f"Pod churn pins {self._nodes(phrasing)} of {self._name}",
            ["Pods come and go too often for consolidateAfter to run out."],
            "shorten consolidateAfter; `churn` names the workloads",
        )


class HeldNode(KeywordValue):
    node: str
    code: str
    by: Ref


class DriftedNodes(Effect):
    """Nodes that the change drifts. `pods` are those that are evicted from the nodes that are replaced."""

    code = "Drifted"
    gain = "{name} no longer drifts {nodes}"

    reasons: Sequence[str]  # of the Drifted conditions
    causes: Sequence[DriftCause] = ()  # in the NodePool
    class_fields: Sequence[str] = ()  # those of the node class that changed
    held: Sequence[HeldNode] = ()  # a node is listed once for each thing that holds it
    stranded: Sequence[str] = ()  # no blocker holds these, but some of their pods fit nowhere else

    @property
    def held_nodes(self) -> list[str]:
        return sorted({each.node for each in self.held})

    def as_harm(self, phrasing: Phrasing) -> Wording:
        held, stranded = len(self.held_nodes), len(self.stranded)
        sentences = describe_drift(self.causes)
        sentences += (_DRIFT_REASONS.get(each, "") for each in self.reasons if not (self.causes and each in _OF_POOL))
        if self.class_fields:
            sentences.append(f"It differs in {listed(self.class_fields)}.")
        if replaced := len(self.nodes) - held - stranded:
            sentences.append(f"Karpenter replaces {replaced:,} and evicts {plural(self.pods, 'pod')}.")
        if held:
            holders = listed(list(dict.fromkeys(briefly_named(each.by) for each in self.held)), 2)
            sentences.append(f"{held:,} {verb(held, 'is', 'are')} held by {holders}.")
        if stranded:
            sentences.append(f"{stranded:,} {verb(stranded, 'stays', 'stay')} for pods that fit nowhere else.")
        advice = "if that is meant, accept it with --allow Drifted"
        return Wording(f"{self._name} drifts {self._nodes(phrasing)}", sentences, advice)


class DriftResumes(Effect):
    """Nodes that were drifted already, and that only the change lets Karpenter replace."""

    code = DriftedNodes.code

    def as_gain(self, phrasing: Phrasing) -> Wording:
        return Wording(f"Karpenter will now replace {plural(len(self.nodes), 'drifted node')} of {self._name}")


_OF_POOL = {"NodePoolDrifted": "Its template changed.", "RequirementsDrifted": "Its requirements rule them out."}
_DRIFT_REASONS = {
    **_OF_POOL,
    "NodeClassDrift": "Its node class changed.",
    "AMIDrift": "Its node class no longer selects their image.",
    "SecurityGroupDrift": "Its node class selects other security groups.",
    "SubnetDrift": "Its node class no longer selects their subnet.",
    "CapacityReservationDrift": "Its node class no longer selects their capacity reservation.",
}


class NodePoolDeleted(Effect):
    """A NodePool owns its NodeClaims, so deleting it drains all its nodes at once. No disruption budget applies."""

    summary = "a NodePool with nodes is deleted"
    remedies = ("Move its pods first: set its limits to 0, and taint its template so that its nodes drift.",)

    def as_harm(self, phrasing: Phrasing) -> Wording:
        return Wording(
            f"Deleting {self._name} drains {self._nodes(phrasing)} at once",
            [f"That evicts {plural(self.pods, 'pod')}, whatever its disruption budgets say."],
            "move its pods first, or accept it with --allow NodePoolDeleted",
        )


class HomelessPods(Effect):
    """Pods of one workload for which there is no node."""

    code = "PodsUnschedulable"
    gain = "{name} no longer has pods with nothing to run on"

    refusals: Sequence[tuple[str, Refusal]]  # by pool
    running: bool  # they run today, on nodes that are to be replaced
    own_pool: str  # that of such a node; its refusal is the news

    def as_harm(self, phrasing: Phrasing) -> Wording:
        title = f"{self._name}: no node for {plural(self.pods, 'pod' if self.running else 'pending pod')}"
        if self.subject and self.subject.kind == "CronJob" and not self.running:
            title = f"{self._name}: no node for its runs"
        if self.subject and self.subject.kind == "DaemonSet":
            return Wording(
                title,
                ["Their nodes lack room, and Karpenter buys none for a DaemonSet."],
                "lower its requests, or let it preempt with priorityClassName: system-node-critical",
            )
        nearest = sorted(self.refusals, key=lambda each: (each[0] != self.own_pool, _remoteness(each[1])))[:1]
        why = [
            f"{f'NodePool {pool} refuses' if pool else 'No NodePool helps'}: {describe_refusal(refusal)}."
            for pool, refusal in nearest
        ]
        stays = "That keeps a drifted node from being replaced." if self.running else ""
        return Wording(title, [*why, stays], "let a NodePool launch a node that suits the workload")


def _remoteness(refusal: Refusal) -> tuple[bool, bool, bool]:
    """Return a key that sorts last a taint or a custom label, which show that a pool was never meant for the pods."""
    by_label = isinstance(refusal, LabelRefusal) and refusal.cause != "no-type"
    return refusal.cause == "taint", by_label, by_label and refusal.subject not in WELL_KNOWN


class NoInstanceTypes(Effect):
    """No instance type on offer meets all of the NodePool's requirements, or its node class does not exist."""

    summary = "a NodePool can launch no node"
    remedies = ("Correct its requirements or its nodeClassRef, or add the node class.",)
    gain = "{name} is no longer left without an instance type"

    missing_class: Ref | None = None
    unmet: Sequence[str] = ()  # the requirements that no type meets, each taken alone

    def as_harm(self, phrasing: Phrasing) -> Wording:
        title = f"{self._name} can launch no node"
        if self.missing_class:
            return Wording(title, [f"{named(self.missing_class)} does not exist."], "add it, or correct nodeClassRef")
        reason = f"has {' or '.join(self.unmet)}" if self.unmet else "on offer meets all of its requirements"
        return Wording(title, [f"No instance type {reason}."], "correct spec.template.spec.requirements")


class CostRises(Effect):
    """Once Karpenter has settled, the monthly cost is higher, beyond chance, by more than --max-cost."""

    summary = "the settled cost rises too much"
    remedies = ("Lower the requests or replicas that were added, or raise --max-cost.",)

    def as_harm(self, phrasing: Phrasing) -> Wording:
        title = f"The settled cost rises by {phrasing.monthly(self.price)}"
        return Wording(title, ["That is more than --max-cost allows."], "if that is meant, raise --max-cost")


class CostFalls(Effect):
    """Once Karpenter has settled, the monthly cost is lower, beyond chance, and no more pods are pending."""

    summary = "the settled cost falls"

    def as_gain(self, phrasing: Phrasing) -> Wording:
        return Wording(f"The settled cost falls by {phrasing.monthly(self.price)}")


class OnWorkloads(Effect):
    """One entry for all the workloads that meet the same fate."""

    subject: Involved[Ref | None] = None
    workloads: Involved[Sequence[Ref]]
    causes: Sequence[str] = ()  # of the drains, such as drift

    @property
    def _listed(self) -> str:
        return listed([named(ref) for ref in self.workloads])

    def _drained(self, one: str, many: str, outcome: str, advice: str) -> Wording:
        count = len(self.workloads)
        title = f"{named(self.workloads[0])} {one}" if count == 1 else f"{count:,} workloads {many}"
        which = f"They are {self._listed}." if count > 1 else ""
        causes = listed(["a forced eviction" if each == "drain" else each for each in self.causes])
        return Wording(title, [f"Through {causes}, {outcome}.", which], advice)


class WorkloadDown(OnWorkloads):
    """With the change, and not without it, evictions leave a workload with no ready replica, or a StatefulSet with no
    majority. A workload's own rollout does not count.
    """

    summary = "a drain takes a workload down"
    remedies = ("Run a second replica, and add a PDB that lets one pod go at a time.",)

    def as_harm(self, phrasing: Phrasing) -> Wording:
        outcome = "too few replicas stay ready while pods move"
        return self._drained("goes down", "go down", outcome, "first run a spare replica on another node, with a PDB")


class WorkLost(OnWorkloads):
    """With the change, and not without it, a running Job, a bare pod or a pod that is marked busy is evicted."""

    summary = "a drain kills running work"
    remedies = ("Let it finish first, or annotate its pods with karpenter.sh/do-not-disrupt.",)

    def as_harm(self, phrasing: Phrasing) -> Wording:
        outcome = f"{plural(self.pods, 'pod')} with work in hand {verb(self.pods, 'is', 'are')} killed"
        return self._drained(
            "loses its work", "lose their work", outcome, "let them finish, or mark them do-not-disrupt"
        )


class LeftPending(OnWorkloads):
    """Workloads whose pods are evicted, and find no other node."""

    code = HomelessPods.code

    def as_harm(self, phrasing: Phrasing) -> Wording:
        advice = "let a NodePool launch nodes that suit them"
        return self._drained("is left pending", "are left pending", "pods lose their node and find no other", advice)


class PodsPreempted(OnWorkloads):
    """A DaemonSet's new pods lack room, so kube-scheduler deletes pods of lower priority. No PDB helps."""

    summary = "a DaemonSet preempts running pods"
    remedies = ("Lower its requests, or roll it out to new nodes only.",)

    def as_harm(self, phrasing: Phrasing) -> Wording:
        title = f"{self._name} preempts {plural(self.pods, 'running pod')}"
        return Wording(title, [f"It takes the room of {self._listed}, whatever their PDBs say."], "lower its requests")


class QuotaExceeded(OnWorkloads):
    """A ResourceQuota refuses a new pod, or would refuse the successor of a running pod that is evicted."""

    summary = "a ResourceQuota refuses pods"
    remedies = ("Raise the quota in the same change, with room for a rollout's surge.",)

    needed: Sequence[tuple[str, int]]
    unset: Sequence[str]

    def as_harm(self, phrasing: Phrasing) -> Wording:
        title = f"{self._name} refuses new pods"
        if self.unset:
            return Wording(title, [f"It demands {listed(self.unset)} of {self._listed}."], "set that on each container")
        needed = listed([f"{name} of {quantity(resource_of(name), amount)}" for name, amount in self.needed])
        return Wording(title, [f"The next pod of {self._listed} needs {needed} in all."], "raise the quota")


class WorkloadsDeleted(OnWorkloads):
    """The manifest has no object, as after a render that failed, so all that delete= names would go."""

    summary = "an empty manifest deletes workloads"
    remedies = ("Check the step that renders the manifest.",)

    paths: Sequence[str]

    def as_harm(self, phrasing: Phrasing) -> Wording:
        return Wording(
            f"An empty manifest deletes {plural(len(self.workloads), 'running workload')}",
            [f"There is no object in {listed(self.paths)}, so {self._listed} would go."],
            "check its render; if this is meant, accept it with --allow WorkloadsDeleted",
        )


class ApplyRefused(Effect):
    """An object breaks a rule of its API, such as the 21 days of EKS Auto Mode. A GitOps sync stops there."""

    summary = "the API server will refuse it"
    remedies = ("Correct the object.",)

    reason: str

    def as_harm(self, phrasing: Phrasing) -> Wording:
        return Wording(f"The API server will refuse {self._name}", [self.reason], "correct its manifest")


class LimitTooLow(Effect):
    """With its new limits a NodePool can launch no node, so pods that need one stay pending."""

    summary = "limits leave a NodePool no room"
    remedies = ("Raise spec.limits above what its nodes add up to.",)

    resource: str
    limit: int
    used: int

    def as_harm(self, phrasing: Phrasing) -> Wording:
        limit, used = quantity(self.resource, self.limit), quantity(self.resource, self.used)
        return Wording(
            f"The limits of {self._name} let it launch no node",
            [f"limits.{self.resource} is {limit}, and its nodes have {used}. New and evicted pods can stay pending."],
            "raise the limit; if the pool is to be emptied, accept it with --allow LimitTooLow",
        )


class ExpiresTooSoon(Effect):
    """A NodePool's expireAfter is cut to less than a day. Expiry ignores budgets, and every new node expires too."""

    summary = "nodes are drained over and over"
    remedies = ("Check its unit: m is minutes, and 30 days are 720h.",)

    seconds: float

    def as_harm(self, phrasing: Phrasing) -> Wording:
        lifetime = go_duration(self.seconds)
        return Wording(
            f"Every node of {self._name} will be drained every {lifetime}",
            [f"Its expireAfter is {lifetime}. Each replacement expires in turn, without end, whatever the budgets."],
            "check the unit: 30 days are 720h",
        )


class BudgetDropped(Effect):
    """A NodePool whose new budgets leave a reason unlimited."""

    code = BudgetUnlimited.code

    gap: BudgetUnlimited

    def as_harm(self, phrasing: Phrasing) -> Wording:
        wording = self.gap.wording(phrasing)
        replaces = "A list of budgets replaces the default 10%, so every node can then go at once."
        return Wording(f"{self._name} loses a limit on disruption", [wording.message, replaces], wording.advice)
