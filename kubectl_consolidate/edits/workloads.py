"""Edits of workloads and their pods."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from kubectl_consolidate.cluster.labels import DO_NOT_DISRUPT
from kubectl_consolidate.cluster.meta import Expression, Ref
from kubectl_consolidate.cluster.owners import is_series
from kubectl_consolidate.cluster.pods import PodShape
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.workloads import Workload
from kubectl_consolidate.edits.base import Edit, Reach
from kubectl_consolidate.edits.commands import (
    DELETION,
    Description,
    Patch,
    annotating,
    command_on,
    field_patch,
    patch_command,
)
from kubectl_consolidate.edits.quotas import needs_a_surge, refusals_of
from kubectl_consolidate.edits.reconcile.templates import workload_in
from kubectl_consolidate.edits.reverters import Reverter, owner_of_pods, owner_of_replicas
from kubectl_consolidate.history.resets.history import ignoring_churn
from kubectl_consolidate.scheduling.preferences import without_preferences
from kubectl_consolidate.text.phrases import listed, named
from kubectl_consolidate.value import replace

_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
_SPREADS = "/spec/template/spec/topologySpreadConstraints"
_KINDS_THAT_ROLL_OUT = ("Deployment", "StatefulSet", "DaemonSet")


class WorkloadEdit(Edit):
    """The base of edits of one workload. A pod that nothing owns is its own workload."""

    workload: Ref

    def _with_workload(self, snapshot: Snapshot, edited: Callable[[Workload], Workload]) -> Snapshot:
        workload = workload_in(snapshot, self.workload)
        if workload is None:
            return snapshot
        return replace(snapshot, workloads={**snapshot.workloads, self.workload: edited(workload)})

    def _with_template(self, snapshot: Snapshot, edited: Callable[[PodShape], PodShape]) -> Snapshot:
        return self._with_workload(snapshot, lambda each: replace(each, template=edited(each.template or PodShape())))

    def _edits_template(self, snapshot: Snapshot) -> bool:
        return True

    def reach(self, snapshot: Snapshot) -> Reach:
        known = snapshot.workloads.get(self.workload)
        waits = known is not None and (known.strategy.type == "OnDelete" or known.strategy.paused)
        rolls_out = self._edits_template(snapshot) and not waits
        return Reach(workloads=self.targets, restarted=self.targets if rolls_out else ())


class AddReplica(WorkloadEdit):
    """An edit that scales a Deployment to one replica more than its PDB demands."""

    kind = "scale"
    stakes = "unchecked"
    unblocks = True

    replicas: int  # afterwards
    pdb: Ref

    def apply(self, snapshot: Snapshot) -> Snapshot:
        return self._with_workload(snapshot, lambda workload: replace(workload, replicas=self.replicas))

    def describe(self, snapshot: Snapshot) -> Description:
        action, caution = f"set replicas: {self.replicas}", "It must be able to run one more replica side by side."
        autoscaler = snapshot.autoscalers_by_workload.get(self.workload)
        if autoscaler and autoscaler.may_scale_to_zero:
            caution += " If KEDA scales it to zero, that ends."
        summary, brief = f"{action} on {named(self.workload)}", f"{self.workload.path}: {action}"
        description = self._setting("spec.replicas", self.replicas, summary, caution, brief)
        return replace(description, arguments=command_on(self.workload, "scale", f"--replicas={self.replicas}"))

    def reverter(self, snapshot: Snapshot) -> Reverter | None:
        return owner_of_replicas(self.workload, self.replicas, snapshot)

    def reach(self, snapshot: Snapshot) -> Reach:
        return Reach(workloads=self.targets)


class RemovePodDoNotDisrupt(WorkloadEdit):
    """An edit that lets a workload's pods be evicted: of its template if that can roll out, or else of its pods."""

    kind = "pod-annotation"
    stakes = "protection"
    unblocks = True

    def apply(self, snapshot: Snapshot) -> Snapshot:
        if self._edits_template(snapshot):
            return self._with_workload(snapshot, lambda workload: replace(workload, protection=None))
        return _with_pods_annotated(snapshot, self.workload, None)

    def describe(self, snapshot: Snapshot) -> Description:
        target = self.workload
        summary = f"remove annotation {DO_NOT_DISRUPT} from {named(target)}"
        brief = f"{target.path}: drop do-not-disrupt"
        caution = "Its pods can be evicted in mid-work."
        if self._edits_template(snapshot):
            return self._setting("spec.template.metadata.annotations", {DO_NOT_DISRUPT: None}, summary, caution, brief)
        pods = tuple(pod.ref for pod in snapshot.running_pods(target) if pod.do_not_disrupt is not None)
        if target.kind != "Pod" or is_series(target):
            caution += " New pods may have it again."
        if quota := self._quota_against_rollout(snapshot):
            summary = f"remove annotation {DO_NOT_DISRUPT} from the running pods of {named(target)}"
            caution += f" To change the template, first raise {named(quota)}: it refuses the surge pod."
        return annotating(target, pods, None, summary, caution, brief)

    def reverter(self, snapshot: Snapshot) -> Reverter | None:
        if self._edits_template(snapshot):
            return super().reverter(snapshot)
        return owner_of_pods(self.workload, snapshot)

    def _edits_template(self, snapshot: Snapshot) -> bool:
        workload = snapshot.workloads.get(self.workload)
        rolls_out = workload and workload.protection is not None and self.workload.kind in _KINDS_THAT_ROLL_OUT
        return bool(rolls_out) and self._quota_against_rollout(snapshot) is None

    def _quota_against_rollout(self, snapshot: Snapshot) -> Ref | None:
        workload = snapshot.workloads.get(self.workload)
        if workload and workload.protection is not None and needs_a_surge(workload):
            return next((each.quota for each in refusals_of(workload, workload, 1, snapshot)), None)
        return None

    def reach(self, snapshot: Snapshot) -> Reach:
        unprotected = self.targets
        if is_series(self.workload):
            unprotected = tuple(each for each in snapshot.pods_by_workload if snapshot.series.of(each) == self.workload)
        return replace(super().reach(snapshot), unprotected=unprotected)


class ProtectPods(Edit):
    """An edit that marks the running pods of a job, or a bare pod, as not to be disrupted. That restarts nothing."""

    kind = "pod-protect"

    workload: Ref

    def apply(self, snapshot: Snapshot) -> Snapshot:
        return _with_pods_annotated(snapshot, self.workload, "true")

    def describe(self, snapshot: Snapshot) -> Description:
        pods = tuple(pod.ref for pod in snapshot.running_pods(self.workload))
        summary = f"annotate {named(self.workload)} with {DO_NOT_DISRUPT}"
        caution = (
            "Its node stays until it ends, or until a terminationGracePeriod runs out. Later pods are not covered."
        )
        return annotating(self.workload, pods, "true", summary, caution)

    def reverter(self, snapshot: Snapshot) -> Reverter | None:
        return None


def _with_pods_annotated(snapshot: Snapshot, workload: Ref, do_not_disrupt: str | None) -> Snapshot:
    changed = {id(pod) for pod in snapshot.running_pods(workload) if pod.do_not_disrupt != do_not_disrupt}
    pods = (replace(pod, do_not_disrupt=do_not_disrupt) if id(pod) in changed else pod for pod in snapshot.pods)
    return replace(snapshot, pods=tuple(pods))


class RunElsewhere(WorkloadEdit):
    """An edit that moves a workload to other nodes, so that its pods no longer reset these nodes' timers."""

    kind = "churn"
    stakes = "unchecked"
    unblocks = True
    affects_churn = True

    def apply(self, snapshot: Snapshot) -> Snapshot:
        return ignoring_churn(snapshot, self.workload)

    def describe(self, snapshot: Snapshot) -> Description:
        field = _node_selector_field(self.workload)
        if is_series(self.workload):
            field = "nodeSelector, in the pod template of whatever starts these runs"
        summary = f"run {named(self.workload)} elsewhere, with a nodeSelector"
        return Description(summary, field, "It needs room there (not priced here) and resets those timers.")

    def reach(self, snapshot: Snapshot) -> Reach:
        return Reach(workloads=self.targets)


class PinWorkload(WorkloadEdit):
    """An edit that keeps a workload on the kind of node that it runs on."""

    kind = "pin"

    key: str
    value: str

    def apply(self, snapshot: Snapshot) -> Snapshot:
        pin = Expression(self.key, "In", (self.value,))
        return self._with_template(snapshot, lambda each: replace(each, node_selector=(*each.node_selector, pin)))

    def describe(self, snapshot: Snapshot) -> Description:
        summary = f"pin {named(self.workload)} to {self.value}"
        caution = "Its pods then run only on nodes with that label."
        return self._setting(_node_selector_field(self.workload), {self.key: self.value}, summary, caution)


def _node_selector_field(workload: Ref) -> str:
    return ("spec.jobTemplate." if workload.kind == "CronJob" else "") + "spec.template.spec.nodeSelector"


class DropPreferences(WorkloadEdit):
    """An edit that removes a workload's preferred affinities and its ScheduleAnyway spreads."""

    kind = "preferences"
    stakes = "protection"

    def apply(self, snapshot: Snapshot) -> Snapshot:
        return self._with_template(snapshot, without_preferences)

    def describe(self, snapshot: Snapshot) -> Description:
        workload = snapshot.workloads.get(self.workload)
        shape = workload.template if workload and workload.template else PodShape()
        affinities = ["nodeAffinity"] if shape.preferred_terms else []
        for field, terms in (("podAffinity", shape.affinity), ("podAntiAffinity", shape.anti_affinity)):
            if any(term.weight is not None for term in terms):
                affinities.append(field)
        spreads = {position: each.topology_key for position, each in enumerate(shape.spreads) if not each.required}
        names = [f"preferred {field}" for field in affinities] + (["ScheduleAnyway spread"] if spreads else [])
        return Description(
            summary=f"drop the {listed(names) or 'scheduling preferences'} of {named(self.workload)}",
            field="spec.template.spec",
            caution="Its replicas may share one node or zone.",
            arguments=patch_command(self.workload, list(_removals(affinities, spreads))) if names else (),
            patch=_patch_without(affinities, spreads) if names else None,
            brief=f"{self.workload.path}: drop its scheduling preferences",
        )


def _removals(affinities: Sequence[str], spreads: Mapping[int, str]) -> Iterator[Patch]:
    """Yield the operations of a JSON patch. `spreads` has the topologyKey at each position to remove."""
    for position, key in spreads.items():
        # The patch must fail if another spread has taken its place.
        yield {"op": "test", "path": f"{_SPREADS}/{position}/topologyKey", "value": key}
        yield {"op": "test", "path": f"{_SPREADS}/{position}/whenUnsatisfiable", "value": "ScheduleAnyway"}
    for field in affinities:
        yield {"op": "remove", "path": f"/spec/template/spec/affinity/{field}/{_PREFERRED}"}
    # From the last, so that each index still holds when its turn comes.
    for position in sorted(spreads, reverse=True):
        yield {"op": "remove", "path": f"{_SPREADS}/{position}"}


def _patch_without(affinities: Sequence[str], spreads: Mapping[int, str]) -> Patch:
    deletions = [{"topologyKey": key, "whenUnsatisfiable": "ScheduleAnyway", **DELETION} for key in spreads.values()]
    spec = {"affinity": {field: {_PREFERRED: None} for field in affinities}, "topologySpreadConstraints": deletions}
    return field_patch("spec.template.spec", {field: value for field, value in spec.items() if value})
