"""What `diff` finds in one cluster and not in the other. Each is a harm when it comes, and a gain when it goes."""

from collections.abc import Sequence
from typing import ClassVar

from kubectl_consolidate.catalog.money import Money
from kubectl_consolidate.cluster.labels import WELL_KNOWN
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.nodes import DriftCause
from kubectl_consolidate.findings.base import Blocker, CodeGroup, Wording
from kubectl_consolidate.findings.drift_causes import describe_drift
from kubectl_consolidate.findings.node_blockers import NodeDoNotDisrupt, PDBBlocks, PdbDiagnosis, PodDoNotDisrupt
from kubectl_consolidate.findings.pool_blockers import ConsolidateAfter
from kubectl_consolidate.findings.refusals import describe_refusal
from kubectl_consolidate.scheduling.refusals import LabelRefusal, Refusal
from kubectl_consolidate.text.phrases import Phrasing, counted, listed, named, verb
from kubectl_consolidate.text.units import duration, plural
from kubectl_consolidate.value import KeywordValue


class Effect(KeywordValue):
    """Two effects are the same one if they have the same code and subject, whichever nodes they fall on."""

    fixed_code: ClassVar[str]

    subject: Ref | None
    nodes: Sequence[str] = ()
    price: Money = Money()  # of those nodes, as far as it is known
    pods: int = 0  # that cause it, or that it moves

    @property
    def code(self) -> str:
        return self.fixed_code

    @property
    def objects(self) -> tuple[Ref, ...]:
        return (self.subject,) if self.subject else ()

    def as_harm(self, phrasing: Phrasing) -> Wording:
        raise NotImplementedError

    def as_gain(self, phrasing: Phrasing) -> Wording:
        raise NotImplementedError

    @property
    def _name(self) -> str:
        return _short_name(self.subject) if self.subject else ""

    def _nodes(self, phrasing: Phrasing) -> str:
        cost = f" ({phrasing.monthly(self.price)})" if self.price.total else ""
        return plural(len(self.nodes), "node") + cost


class DiffCode(Effect):
    """An effect that shares its code with no finding. The class is named after the code."""

    group: ClassVar[CodeGroup] = "diff"
    summary: ClassVar[str]
    meaning: ClassVar[str]
    remedies: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.fixed_code = cls.__name__


def _short_name(ref: Ref) -> str:
    return named(ref).replace("PodDisruptionBudget ", "PDB ", 1)


class PinnedNodes(Effect):
    """A blocker that waiting does not clear."""

    blocker: Blocker  # on the first of the nodes

    @property
    def code(self) -> str:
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

    def as_gain(self, phrasing: Phrasing) -> Wording:
        return Wording(f"{self._name} no longer pins {self._nodes(phrasing)}")


class ClosedPdb(Effect):
    """A PDB that can never allow an eviction, and that holds none of Karpenter's nodes today."""

    fixed_code = PDBBlocks.code

    diagnosis: PdbDiagnosis

    def as_harm(self, phrasing: Phrasing) -> Wording:
        later = "It will pin each of Karpenter's nodes that its pods come to run on."
        advice = "run one more replica than it demands"
        if self.diagnosis.cause == "forbids-all" or self.diagnosis.sets_no_limit:
            advice = "set maxUnavailable: 1"
        return Wording(f"{self._name} can never allow an eviction", [self.diagnosis.describe(), later], advice)

    def as_gain(self, phrasing: Phrasing) -> Wording:
        return Wording(f"{self._name} no longer forbids every eviction")


class ProtectedTemplate(Effect):
    """A NodePool that will mark each new node do-not-disrupt."""

    fixed_code = NodeDoNotDisrupt.code

    def as_harm(self, phrasing: Phrasing) -> Wording:
        return Wording(
            f"{self._name} will pin each node that it launches",
            ["Its template has the annotation karpenter.sh/do-not-disrupt."],
            "remove that from spec.template.metadata.annotations",
        )

    def as_gain(self, phrasing: Phrasing) -> Wording:
        return Wording(f"{self._name} no longer pins the nodes that it launches")


class ProtectedWorkload(Effect):
    """A workload whose template has do-not-disrupt, though none of its pods has yet."""

    fixed_code = PodDoNotDisrupt.code

    def as_harm(self, phrasing: Phrasing) -> Wording:
        return Wording(
            f"{self._name} will pin each node that it runs on",
            ["Its template has karpenter.sh/do-not-disrupt, which takes effect with its next pod."],
            "remove that annotation, and protect it with a PDB",
        )

    def as_gain(self, phrasing: Phrasing) -> Wording:
        return Wording(f"{self._name} will no longer pin the nodes that it runs on")


class StarvedTimers(Effect):
    fixed_code = ConsolidateAfter.code

    def as_harm(self, phrasing: Phrasing) -> Wording:
        return Wording(
            f"Pod churn pins {self._nodes(phrasing)} of {self._name}",
            ["Pods come and go too often for consolidateAfter to run out."],
            "shorten consolidateAfter; `churn` names the workloads",
        )

    def as_gain(self, phrasing: Phrasing) -> Wording:
        return Wording(f"Pod churn no longer pins {self._nodes(phrasing)} of {self._name}")


class HeldNode(KeywordValue):
    node: str
    code: str
    by: Ref


class DriftedNodes(Effect):
    """`pods` are those that are evicted from the nodes that are replaced."""

    fixed_code = "Drifted"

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
            holders = listed(list(dict.fromkeys(_short_name(each.by) for each in self.held)), 2)
            sentences.append(f"{held:,} {verb(held, 'is', 'are')} held by {holders}.")
        if stranded:
            sentences.append(f"{stranded:,} {verb(stranded, 'stays', 'stay')} for pods that fit nowhere else.")
        advice = "if that is meant, accept it with --allow Drifted"
        return Wording(f"{self._name} drifts {self._nodes(phrasing)}", sentences, advice)

    def as_gain(self, phrasing: Phrasing) -> Wording:
        return Wording(f"{self._name} no longer has {plural(len(self.nodes), 'drifted node')}")


class DriftResumes(Effect):
    """Nodes that were drifted already, and that only the change lets Karpenter replace."""

    fixed_code = DriftedNodes.fixed_code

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


class NodePoolDeleted(DiffCode):
    summary = "a NodePool with nodes is deleted"
    meaning = (
        "A NodePool owns its NodeClaims, so deleting it drains all its nodes at once. No disruption budget applies."
    )
    remedies = ("Move its pods first: set its limits to 0, and taint its template so that its nodes drift.",)

    def as_harm(self, phrasing: Phrasing) -> Wording:
        return Wording(
            f"Deleting {self._name} drains {self._nodes(phrasing)} at once",
            [f"That evicts {plural(self.pods, 'pod')}, whatever its disruption budgets say."],
            "move its pods first, or accept it with --allow NodePoolDeleted",
        )

    def as_gain(self, phrasing: Phrasing) -> Wording:
        return Wording(f"The nodes of the deleted {self._name} are gone")


class HomelessPods(Effect):
    fixed_code = "PodsUnschedulable"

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
        why = []
        for pool, refusal in sorted(self.refusals, key=lambda each: (each[0] != self.own_pool, _remoteness(each[1])))[
            :1
        ]:
            why.append(f"{f'NodePool {pool} refuses' if pool else 'No NodePool helps'}: {describe_refusal(refusal)}.")
        stays = "That keeps a drifted node from being replaced." if self.running else ""
        return Wording(title, [*why, stays], "let a NodePool launch a node that suits the workload")

    def as_gain(self, phrasing: Phrasing) -> Wording:
        return Wording(f"{self._name} no longer has pods with nothing to run on")


def _remoteness(refusal: Refusal) -> tuple[bool, bool, bool]:
    """A taint, or a label of the cluster's own, shows that a pool was never meant for the pods. Others say more."""
    by_label = isinstance(refusal, LabelRefusal) and refusal.cause != "no-type"
    return refusal.cause == "taint", by_label, by_label and refusal.subject not in WELL_KNOWN


class NoInstanceTypes(DiffCode):
    summary = "a NodePool can launch no node"
    meaning = "No instance type on offer meets all of the NodePool's requirements, or its node class does not exist."
    remedies = ("Correct its requirements or its nodeClassRef, or add the node class.",)

    missing_class: Ref | None = None
    unmet: Sequence[str] = ()  # the requirements that no type meets, each taken alone

    def as_harm(self, phrasing: Phrasing) -> Wording:
        title = f"{self._name} can launch no node"
        if self.missing_class:
            return Wording(title, [f"{named(self.missing_class)} does not exist."], "add it, or correct nodeClassRef")
        reason = f"has {' or '.join(self.unmet)}" if self.unmet else "on offer meets all of its requirements"
        return Wording(title, [f"No instance type {reason}."], "correct spec.template.spec.requirements")

    def as_gain(self, phrasing: Phrasing) -> Wording:
        return Wording(f"{self._name} is no longer left without an instance type")


class CostRises(DiffCode):
    """`price` is the size of the rise."""

    summary = "the settled cost rises too much"
    meaning = "Once Karpenter has settled, the monthly cost is higher, beyond chance, by more than --max-cost."
    remedies = ("Lower the requests or replicas that were added, or raise --max-cost.",)

    def as_harm(self, phrasing: Phrasing) -> Wording:
        title = f"The settled cost rises by {phrasing.monthly(self.price)}"
        return Wording(title, ["That is more than --max-cost allows."], "if that is meant, raise --max-cost")


class CostFalls(DiffCode):
    """`price` is the size of the fall."""

    summary = "the settled cost falls"
    meaning = "Once Karpenter has settled, the monthly cost is lower, beyond chance, and no more pods are pending."

    def as_gain(self, phrasing: Phrasing) -> Wording:
        return Wording(f"The settled cost falls by {phrasing.monthly(self.price)}")
