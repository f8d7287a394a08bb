"""The harms that only a change has. Unlike a blocker, none of them is a gain when it is absent."""

from collections.abc import Sequence

from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.workloads import resource_of
from kubectl_consolidate.findings.base import Wording
from kubectl_consolidate.findings.budget_gaps import BudgetUnlimited
from kubectl_consolidate.findings.effects import DiffCode, Effect, HomelessPods
from kubectl_consolidate.text.phrases import Phrasing, listed, named, verb
from kubectl_consolidate.text.units import go_duration, plural, quantity


class OnWorkloads(Effect):
    """One entry for all the workloads that meet the same fate."""

    subject: Ref | None = None
    workloads: Sequence[Ref]
    causes: Sequence[str] = ()  # of the drains, such as drift

    @property
    def objects(self) -> tuple[Ref, ...]:
        return (*super().objects, *self.workloads)

    @property
    def _listed(self) -> str:
        return listed([named(ref) for ref in self.workloads])

    def _drained(self, one: str, many: str, outcome: str, advice: str) -> Wording:
        count = len(self.workloads)
        title = f"{named(self.workloads[0])} {one}" if count == 1 else f"{count:,} workloads {many}"
        which = f"They are {self._listed}." if count > 1 else ""
        causes = listed(["a forced eviction" if each == "drain" else each for each in self.causes])
        return Wording(title, [f"Through {causes}, {outcome}.", which], advice)


class WorkloadDown(OnWorkloads, DiffCode):
    summary = "a drain takes a workload down"
    meaning = (
        "With the change, and not without it, evictions leave a workload with no ready replica, or a StatefulSet with "
        "no majority. A workload's own rollout does not count."
    )
    remedies = ("Run a second replica, and add a PDB that lets one pod go at a time.",)

    def as_harm(self, phrasing: Phrasing) -> Wording:
        outcome = "too few replicas stay ready while pods move"
        return self._drained("goes down", "go down", outcome, "first run a spare replica on another node, with a PDB")


class WorkLost(OnWorkloads, DiffCode):
    summary = "a drain kills running work"
    meaning = "With the change, and not without it, a running Job, a bare pod or a pod that is marked busy is evicted."
    remedies = ("Let it finish first, or annotate its pods with karpenter.sh/do-not-disrupt.",)

    def as_harm(self, phrasing: Phrasing) -> Wording:
        outcome = f"{plural(self.pods, 'pod')} with work in hand {verb(self.pods, 'is', 'are')} killed"
        return self._drained(
            "loses its work", "lose their work", outcome, "let them finish, or mark them do-not-disrupt"
        )


class LeftPending(OnWorkloads):
    fixed_code = HomelessPods.fixed_code

    def as_harm(self, phrasing: Phrasing) -> Wording:
        advice = "let a NodePool launch nodes that suit them"
        return self._drained("is left pending", "are left pending", "pods lose their node and find no other", advice)


class PodsPreempted(OnWorkloads, DiffCode):
    summary = "a DaemonSet preempts running pods"
    meaning = (
        "Its pods do not fit beside those that run, so kube-scheduler deletes pods of lower priority. No PDB helps."
    )
    remedies = ("Lower its requests, or roll it out to new nodes only.",)

    def as_harm(self, phrasing: Phrasing) -> Wording:
        title = f"{self._name} preempts {plural(self.pods, 'running pod')}"
        return Wording(title, [f"It takes the room of {self._listed}, whatever their PDBs say."], "lower its requests")


class QuotaExceeded(OnWorkloads, DiffCode):
    summary = "a ResourceQuota refuses pods"
    meaning = "A ResourceQuota refuses a new pod, or would refuse the successor of a running pod that is evicted."
    remedies = ("Raise the quota in the same change, with room for a rollout's surge.",)

    needed: Sequence[tuple[str, int]]
    unset: Sequence[str]

    def as_harm(self, phrasing: Phrasing) -> Wording:
        title = f"{self._name} refuses new pods"
        if self.unset:
            return Wording(title, [f"It demands {listed(self.unset)} of {self._listed}."], "set that on each container")
        needed = listed([f"{name} of {quantity(resource_of(name), amount)}" for name, amount in self.needed])
        return Wording(title, [f"The next pod of {self._listed} needs {needed} in all."], "raise the quota")


class WorkloadsDeleted(OnWorkloads, DiffCode):
    summary = "an empty manifest deletes workloads"
    meaning = "The manifest has no object, as after a render that failed, so all that delete= names would go."
    remedies = ("Check the step that renders the manifest.",)

    paths: Sequence[str]

    def as_harm(self, phrasing: Phrasing) -> Wording:
        return Wording(
            f"An empty manifest deletes {plural(len(self.workloads), 'running workload')}",
            [f"There is no object in {listed(self.paths)}, so {self._listed} would go."],
            "check its render; if this is meant, accept it with --allow WorkloadsDeleted",
        )


class ApplyRefused(DiffCode):
    summary = "the API server will refuse it"
    meaning = "An object breaks a rule of its API, such as the 21 days of EKS Auto Mode. A GitOps sync stops there."
    remedies = ("Correct the object.",)

    reason: str

    def as_harm(self, phrasing: Phrasing) -> Wording:
        return Wording(f"The API server will refuse {self._name}", [self.reason], "correct its manifest")


class LimitTooLow(DiffCode):
    summary = "limits leave a NodePool no room"
    meaning = "With its new limits a NodePool can launch no node, so pods that need one stay pending."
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


class ExpiresTooSoon(DiffCode):
    summary = "nodes are drained over and over"
    meaning = (
        "A NodePool's expireAfter is cut to less than a day. Expiry ignores budgets, and every new node expires too."
    )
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
    fixed_code = BudgetUnlimited.code

    gap: BudgetUnlimited

    def as_harm(self, phrasing: Phrasing) -> Wording:
        wording = self.gap.wording(phrasing)
        replaces = "A list of budgets replaces the default 10%, so every node can then go at once."
        return Wording(f"{self._name} loses a limit on disruption", [wording.message, replaces], wording.advice)
