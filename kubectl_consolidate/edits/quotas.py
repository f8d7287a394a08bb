"""Whether ResourceQuotas have room for the pods that a fix needs beside those that run, and the edit that makes it."""

from collections.abc import Sequence
from typing import Self

from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.workloads import ResourceQuota, Workload, resource_of
from kubectl_consolidate.edits.base import Edit, Reach
from kubectl_consolidate.edits.commands import Description, exact_quantity
from kubectl_consolidate.edits.reconcile.rollouts import fenceposts
from kubectl_consolidate.edits.reconcile.templates import pod_from, template_changed
from kubectl_consolidate.scheduling.quotas import QuotaLedger, QuotaRefusal
from kubectl_consolidate.text.phrases import listed, named
from kubectl_consolidate.value import Value, replace


class ExtraPods(Value):
    noun: str  # such as "surge pod"
    refusals: tuple[QuotaRefusal, ...]


def extra_pods_of(edit: Edit, snapshot: Snapshot) -> ExtraPods | None:
    """Return the pods without which the edit comes to nothing, if a quota could stand in their way."""
    old = snapshot.workloads.get(edit.target)
    if old is None or not (old.ref.namespace in snapshot.quotas or "ResourceQuota" in snapshot.unreadable):
        return None
    new = edit.apply(snapshot).workloads.get(old.ref, old)
    if (added := (new.replicas or 0) - (old.replicas or 0)) > 0:
        return ExtraPods("new replica", refusals_of(old, new, added, snapshot))
    if template_changed(old, new) and needs_a_surge(new):
        return ExtraPods("surge pod", refusals_of(old, new, 1, snapshot))
    return None


def needs_a_surge(workload: Workload) -> bool:
    """Return whether its rollout may stop no pod until a new one runs."""
    strategy = workload.strategy
    if workload.ref.kind != "Deployment" or strategy.type == "Recreate" or strategy.paused:
        return False
    return fenceposts(strategy, workload.replicas or 0)[1] == 0


def refusals_of(old: Workload, new: Workload, count: int, snapshot: Snapshot) -> tuple[QuotaRefusal, ...]:
    """Return the quotas that have no room for that many more pods of the new template."""
    if old.ref.namespace not in snapshot.quotas:
        return ()
    pod = pod_from(old, new, next(iter(snapshot.running_pods(old.ref)), None), snapshot.now)
    return tuple(QuotaLedger(snapshot).refusals(pod, count))


class RaiseQuota(Edit):
    """An edit that raises a quota by just enough for one workload's new pods, and then makes one that needs them."""

    kind = "quota"
    stakes = "protection"
    unblocks = True

    quota: Ref
    hard: tuple[tuple[str, int], ...]
    workload: Ref
    then: Edit | None = None

    @classmethod
    def to_admit(cls, refusals: Sequence[QuotaRefusal], workload: Ref, then: Edit | None = None) -> Self | None:
        """Return None if nothing is refused, or if no higher figure would help."""
        if not refusals or any(each.unset for each in refusals):
            return None
        first, *others = refusals
        return cls(first.quota, first.needed, workload, cls.to_admit(others, workload, then) or then)

    @property
    def targets(self) -> tuple[Ref, ...]:
        return (self.quota, *(self.then.targets if self.then else ()))

    def apply(self, snapshot: Snapshot) -> Snapshot:
        namespace = self.quota.namespace
        if quotas := snapshot.quotas.get(namespace):
            raised = tuple(self._raised(each) if each.ref == self.quota else each for each in quotas)
            snapshot = replace(snapshot, quotas={**snapshot.quotas, namespace: raised})
        return self.then.apply(snapshot) if self.then else snapshot

    def _raised(self, quota: ResourceQuota) -> ResourceQuota:
        raised = {name: max(amount, quota.hard.get(name, 0)) for name, amount in self.hard}
        return replace(quota, hard={**quota.hard, **raised})

    def describe(self, snapshot: Snapshot) -> Description:
        summary = f"raise {named(self.quota)} to {_in_words(self.hard)}"
        caution = "Without more room, the quota refuses the new pod."
        return self._setting("spec.hard", _written(self.hard), summary, caution)

    def reach(self, snapshot: Snapshot) -> Reach:
        return self.then.reach(snapshot) if self.then else Reach(workloads=(self.workload,))


def _written(hard: Sequence[tuple[str, int]]) -> dict[str, str]:
    return {name: exact_quantity(resource_of(name), amount) for name, amount in hard}


def _in_words(hard: Sequence[tuple[str, int]]) -> str:
    return listed([f"{name}: {amount}" for name, amount in _written(hard).items()])


def with_room_for(edit: Edit, snapshot: Snapshot) -> Edit:
    """Return the edit, after raising any quota that would refuse the pod that it needs."""
    extra = extra_pods_of(edit, snapshot)
    return (RaiseQuota.to_admit(extra.refusals, edit.target, edit) if extra else None) or edit


def quota_caution(edit: Edit, snapshot: Snapshot) -> str:
    """Return what to know of the quotas that the edit's new pod must pass, or "" if they have room."""
    extra = extra_pods_of(edit, snapshot)
    if extra is None:
        return ""
    if "ResourceQuota" in snapshot.unreadable:
        return f"Not checked: ResourceQuotas could not be read, and one could refuse the {extra.noun}."
    sentences = []
    for each in extra.refusals:
        cure = f"set {listed(each.unset)} on each container" if each.unset else f"raise it to {_in_words(each.needed)}"
        sentences.append(f"{named(each.quota)} will refuse the {extra.noun}: first {cure}.")
    return " ".join(sentences)
