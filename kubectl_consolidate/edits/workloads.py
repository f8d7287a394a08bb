"""Edits of workloads and their pods."""

import re
from collections.abc import Callable, Iterator
from typing import Self

from kubectl_consolidate.cluster.labels import DO_NOT_DISRUPT
from kubectl_consolidate.cluster.meta import Expression, Ref
from kubectl_consolidate.cluster.owners import is_series
from kubectl_consolidate.cluster.pods import PodShape
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.workloads import Workload
from kubectl_consolidate.disruption.protections import scaled
from kubectl_consolidate.edits.base import BlockedNode, Description, Edit, Reach, Stake
from kubectl_consolidate.edits.commands import (
    DELETION,
    Patch,
    command_on,
    field_patch,
    in_namespace_of,
    patch_command,
    resource_name,
    set_field_command,
)
from kubectl_consolidate.edits.quotas import needs_a_surge, refusals_of
from kubectl_consolidate.edits.reconcile.templates import workload_in
from kubectl_consolidate.edits.reverters import (
    Reverter,
    owner_of_pods,
    owner_of_replicas,
    owner_of_workload,
)
from kubectl_consolidate.findings.informing import MarkFlaps
from kubectl_consolidate.findings.node_blockers import PDBBlocks, PodDoNotDisrupt
from kubectl_consolidate.findings.pool_blockers import ConsolidateAfter
from kubectl_consolidate.history.resets.forecast import Forecast
from kubectl_consolidate.history.resets.ignoring import ignoring_churn
from kubectl_consolidate.scheduling.preferences import without_preferences
from kubectl_consolidate.text.phrases import listed, named
from kubectl_consolidate.value import replace

_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
_PREFERENCE_NAMES = {
    "nodeAffinity": "preferred nodeAffinity",
    "podAffinity": "preferred podAffinity",
    "podAntiAffinity": "preferred podAntiAffinity",
    "topologySpreadConstraints": "ScheduleAnyway spread",
}
_KINDS_THAT_ROLL_OUT = ("Deployment", "StatefulSet", "DaemonSet")

_MARK = "runs-alone"
# Programs that elect no leader, or keep their data to themselves, by the last part of their image's name.
_RUN_ALONE = frozenset(
    (
        _MARK,
        "dex",
        "external-dns",
        "grafana",
        "grafana-enterprise",
        "grafana-oss",
        "jenkins",
        "mariadb",
        "mongo",
        "mongodb",
        "mysql",
        "postgres",
        "postgresql",
        "pushgateway",
        "rabbitmq",
        "redis",
        "valkey",
    )
)
# `redis` in `docker.io/library/redis:7@sha256:...`
_PROGRAM = re.compile(r"^((?:[^@]*/)?)([^:@]*)")


class WorkloadEdit(Edit):
    """The base of edits of one workload. A pod that nothing owns is its own workload."""

    workload: Ref

    @property
    def target(self) -> Ref:
        return self.workload

    def reverter(self, snapshot: Snapshot) -> Reverter | None:
        return owner_of_workload(self.workload, snapshot)

    def _with_workload(self, snapshot: Snapshot, edited: Callable[[Workload], Workload]) -> Snapshot:
        workload = workload_in(snapshot, self.workload)
        if workload is None:
            return snapshot
        return replace(snapshot, workloads={**snapshot.workloads, self.workload: edited(workload)})

    def _with_template(self, snapshot: Snapshot, edited: Callable[[PodShape], PodShape]) -> Snapshot:
        return self._with_workload(snapshot, lambda each: replace(each, template=edited(each.template or PodShape())))

    def reach(self, snapshot: Snapshot) -> Reach:
        """Most edits change the pod template."""
        known = snapshot.workloads.get(self.workload)
        waits = known is not None and (known.strategy.type == "OnDelete" or known.strategy.paused)
        return Reach(workloads=(self.workload,), restarted=() if waits else (self.workload,))


class AddReplica(WorkloadEdit):
    """Scales a Deployment to one replica more than its PDB demands."""

    kind = "scale"
    lifts = (PDBBlocks,)

    replicas: int  # afterwards
    pdb: Ref

    @classmethod
    def for_blocker(cls, blocked: BlockedNode) -> Self | None:
        """Suits only a healthy Deployment that runs exactly as many replicas as its PDB demands."""
        finding = blocked.finding_as(PDBBlocks)
        diagnosis = finding.diagnosis
        if diagnosis.cause != "no-spare-replica" or diagnosis.min_available is None:
            return None
        if len(diagnosis.workloads) != 1:
            return None
        workload = blocked.engine.snapshot.workloads.get(diagnosis.workloads[0])
        if workload is None or workload.ref.kind != "Deployment":
            return None
        if not workload.replicas == diagnosis.required_pods == diagnosis.healthy_pods:
            return None
        # A percentage grows with the replicas: 50% leaves one of two spare, and 80% does not.
        if scaled(diagnosis.min_available, diagnosis.required_pods + 1) > diagnosis.required_pods:
            return None
        if rules_out_another_replica(workload, blocked.engine.snapshot):
            return None
        return cls(workload.ref, diagnosis.required_pods + 1, finding.pdb)

    def apply(self, snapshot: Snapshot) -> Snapshot:
        return self._with_workload(snapshot, lambda workload: replace(workload, replicas=self.replicas))

    def describe(self, snapshot: Snapshot) -> Description:
        caution = "It must be able to run one more replica side by side."
        autoscaler = snapshot.autoscalers_by_workload.get(self.workload)
        if autoscaler and autoscaler.may_scale_to_zero:
            caution += " If KEDA scales it to zero, that ends."
        return Description(
            summary=f"set replicas: {self.replicas} on {named(self.workload)}",
            field="spec.replicas",
            caution=caution,
            arguments=command_on(self.workload, "scale", f"--replicas={self.replicas}"),
            patch=field_patch("spec.replicas", self.replicas),
            brief=f"{self.workload.path}: set replicas: {self.replicas}",
        )

    def reverter(self, snapshot: Snapshot) -> Reverter | None:
        return owner_of_replicas(self.workload, self.replicas, snapshot)

    def stake(self, snapshot: Snapshot) -> Stake:
        return "unchecked"

    def reach(self, snapshot: Snapshot) -> Reach:
        return Reach(workloads=(self.workload,))


class RemovePodDoNotDisrupt(WorkloadEdit):
    kind = "pod-annotation"
    lifts = (PodDoNotDisrupt,)

    @classmethod
    def for_blocker(cls, blocked: BlockedNode) -> Self:
        return cls(blocked.finding_as(PodDoNotDisrupt).workload)

    def apply(self, snapshot: Snapshot) -> Snapshot:
        if self._edits_template(snapshot):
            return self._with_workload(snapshot, lambda workload: replace(workload, template_do_not_disrupt=False))
        annotated = {pod.key for pod in snapshot.running_pods(self.workload) if pod.do_not_disrupt is not None}
        pods = (
            replace(pod, do_not_disrupt=None) if pod.do_not_disrupt is not None and pod.key in annotated else pod
            for pod in snapshot.pods
        )
        return replace(snapshot, pods=tuple(pods))

    def describe(self, snapshot: Snapshot) -> Description:
        target = self.workload
        summary = f"remove annotation {DO_NOT_DISRUPT} from {named(target)}"
        caution = "Its pods can be evicted in mid-work."
        removal, brief = {DO_NOT_DISRUPT: None}, f"{target.path}: drop do-not-disrupt"
        if self._edits_template(snapshot):
            field = "spec.template.metadata.annotations"
            arguments = set_field_command(target, field, removal)
            return Description(summary, field, caution, arguments, field_patch(field, removal), brief=brief)
        pods = tuple(pod.ref for pod in snapshot.running_pods(target) if pod.do_not_disrupt is not None)
        if target.kind != "Pod" or is_series(target):
            caution += " New pods may have it again."
        if quota := self._quota_against_rollout(snapshot):
            summary = f"remove annotation {DO_NOT_DISRUPT} from the running pods of {named(target)}"
            caution += f" To change the template, first raise {named(quota)}: it refuses the surge pod."
        field = "metadata.annotations"
        arguments = in_namespace_of(target, "annotate", *map(resource_name, pods), f"{DO_NOT_DISRUPT}-")
        return Description(summary, field, caution, arguments, field_patch(field, removal), patched=pods, brief=brief)

    def reverter(self, snapshot: Snapshot) -> Reverter | None:
        if self._edits_template(snapshot):
            return super().reverter(snapshot)
        return owner_of_pods(self.workload, snapshot)

    def _edits_template(self, snapshot: Snapshot) -> bool:
        workload = snapshot.workloads.get(self.workload)
        rolls_out = workload and workload.template_do_not_disrupt and self.workload.kind in _KINDS_THAT_ROLL_OUT
        return bool(rolls_out) and self._quota_against_rollout(snapshot) is None

    def _quota_against_rollout(self, snapshot: Snapshot) -> Ref | None:
        workload = snapshot.workloads.get(self.workload)
        if workload and workload.template_do_not_disrupt and needs_a_surge(workload):
            return next((each.quota for each in refusals_of(workload, workload, 1, snapshot)), None)
        return None

    def stake(self, snapshot: Snapshot) -> Stake:
        return "protection"

    def reach(self, snapshot: Snapshot) -> Reach:
        reach = replace(super().reach(snapshot), unprotected=(self.workload,))
        if is_series(self.workload):
            runs = tuple(each for each in snapshot.pods_by_workload if snapshot.series.of(each) == self.workload)
            reach = replace(reach, unprotected=runs)
        return reach if self._edits_template(snapshot) else replace(reach, restarted=())


class RunElsewhere(WorkloadEdit):
    """Moves a workload to other nodes, so that its pods no longer reset these nodes' timers."""

    kind = "churn"
    lifts = (ConsolidateAfter, MarkFlaps)
    affects_churn = True

    @classmethod
    def for_blocker(cls, blocked: BlockedNode) -> Self | None:
        return cls.against_churn(blocked.forecast)

    @classmethod
    def against_churn(cls, forecast: Forecast | None) -> Self | None:
        """Pick the worst of the workloads that keep a timer from running out, if any do."""
        if forecast is None or not forecast.starves or not forecast.culprits:
            return None
        return cls(forecast.culprits[0])

    def apply(self, snapshot: Snapshot) -> Snapshot:
        return ignoring_churn(snapshot, self.workload)

    def describe(self, snapshot: Snapshot) -> Description:
        template = "spec.jobTemplate.spec.template" if self.workload.kind == "CronJob" else "spec.template"
        field = f"{template}.spec.nodeSelector"
        if is_series(self.workload):
            field = "nodeSelector, in the pod template of whatever starts these runs"
        return Description(
            summary=f"run {named(self.workload)} elsewhere, with a nodeSelector",
            field=field,
            caution="It needs room there (not priced here) and resets those timers.",
        )

    def stake(self, snapshot: Snapshot) -> Stake:
        return "unchecked"

    def reach(self, snapshot: Snapshot) -> Reach:
        return Reach(workloads=(self.workload,))


class DropPreferences(WorkloadEdit):
    kind = "preferences"

    def apply(self, snapshot: Snapshot) -> Snapshot:
        return self._with_template(snapshot, without_preferences)

    def describe(self, snapshot: Snapshot) -> Description:
        workload = snapshot.workloads.get(self.workload)
        paths = list(_preference_paths(workload.template)) if workload and workload.template else []
        names = [name for field, name in _PREFERENCE_NAMES.items() if any(field in path for path in paths)]
        patch = list(_spread_tests(workload.template)) if workload and workload.template else []
        patch += [{"op": "remove", "path": f"/spec/template/spec/{path}"} for path in paths]
        return Description(
            summary=f"drop the {listed(names) or 'scheduling preferences'} of {named(self.workload)}",
            field="spec.template.spec",
            caution="Its replicas may share one node or zone.",
            arguments=patch_command(self.workload, patch) if patch else (),
            patch=_without_preferences_patch(workload.template) if workload and workload.template and patch else None,
            brief=f"{self.workload.path}: drop its scheduling preferences",
        )

    def stake(self, snapshot: Snapshot) -> Stake:
        return "protection"


def _spread_tests(shape: PodShape) -> Iterator[Patch]:
    """A spread is removed by position, so the patch must fail if another has taken its place."""
    for position, spread in enumerate(shape.spreads):
        if not spread.required:
            path = f"/spec/template/spec/topologySpreadConstraints/{position}"
            yield {"op": "test", "path": f"{path}/topologyKey", "value": spread.topology_key}
            yield {"op": "test", "path": f"{path}/whenUnsatisfiable", "value": "ScheduleAnyway"}


def _without_preferences_patch(shape: PodShape) -> Patch:
    spec: dict[str, object] = {}
    paths = [path.split("/") for path in _preference_paths(shape)]
    if affinities := [path[1] for path in paths if path[0] == "affinity"]:
        spec["affinity"] = {field: {_PREFERRED: None} for field in affinities}
    if keys := [spread.topology_key for spread in shape.spreads if not spread.required]:
        spec["topologySpreadConstraints"] = [
            {"topologyKey": key, "whenUnsatisfiable": "ScheduleAnyway", **DELETION} for key in keys
        ]
    return field_patch("spec.template.spec", spec)


def _preference_paths(shape: PodShape) -> Iterator[str]:
    if shape.preferred_terms:
        yield f"affinity/nodeAffinity/{_PREFERRED}"
    for field, terms in (("podAffinity", shape.affinity), ("podAntiAffinity", shape.anti_affinity)):
        if any(term.weight is not None for term in terms):
            yield f"affinity/{field}/{_PREFERRED}"
    # From the last, so that each index still holds when its turn comes.
    for position in reversed(range(len(shape.spreads))):
        if not shape.spreads[position].required:
            yield f"topologySpreadConstraints/{position}"


class ProtectPods(Edit):
    """Marks the running pods of a job, or a bare pod, as not to be disrupted. That restarts nothing."""

    kind = "pod-protect"

    workload: Ref

    @property
    def target(self) -> Ref:
        return self.workload

    def apply(self, snapshot: Snapshot) -> Snapshot:
        own = {pod.key for pod in snapshot.running_pods(self.workload)}
        pods = (replace(pod, do_not_disrupt="true") if pod.key in own else pod for pod in snapshot.pods)
        return replace(snapshot, pods=tuple(pods))

    def describe(self, snapshot: Snapshot) -> Description:
        pods = tuple(pod.ref for pod in snapshot.running_pods(self.workload))
        field = "metadata.annotations"
        words = "annotate", "--overwrite", *map(resource_name, pods), f"{DO_NOT_DISRUPT}=true"
        return Description(
            f"annotate {named(self.workload)} with {DO_NOT_DISRUPT}",
            field,
            "Its node stays until it ends, or until a terminationGracePeriod runs out. Later pods are not covered.",
            in_namespace_of(self.workload, *words),
            field_patch(field, {DO_NOT_DISRUPT: "true"}),
            patched=pods,
        )


class PinWorkload(WorkloadEdit):
    """Keeps a workload on the kind of node that it runs on."""

    kind = "pin"

    key: str
    value: str

    def apply(self, snapshot: Snapshot) -> Snapshot:
        pin = Expression(self.key, "In", (self.value,))
        return self._with_template(snapshot, lambda each: replace(each, node_selector=(*each.node_selector, pin)))

    def describe(self, snapshot: Snapshot) -> Description:
        field = ("spec.jobTemplate." if self.workload.kind == "CronJob" else "") + "spec.template.spec.nodeSelector"
        selector = {self.key: self.value}
        return Description(
            f"pin {named(self.workload)} to {self.value}",
            field,
            "Its pods then run only on nodes with that label.",
            set_field_command(self.workload, field, selector),
            field_patch(field, selector),
        )


def rules_out_another_replica(workload: Workload, snapshot: Snapshot) -> bool:
    """Return whether something shows that one more would do harm. That nothing does is no proof that it is safe."""
    pods = snapshot.running_pods(workload.ref)
    if any(pod.has_own_volume for pod in pods):
        return True
    if workload.replicas != 1:
        return False
    autoscaler = snapshot.autoscalers_by_workload.get(workload.ref)
    images = (each.image for pod in pods for each in pod.shape.containers if each.role == "main")
    return (
        workload.strategy.type == "Recreate"
        or scaled(workload.strategy.max_surge, 1) == 0
        or (autoscaler is not None and autoscaler.max_replicas == 1)
        or any(map(runs_alone, images))
    )


def runs_alone(image: str) -> bool:
    return _PROGRAM.findall(image)[0][1] in _RUN_ALONE


def marked_as_running_alone(image: str) -> str:
    """Return a name for a redacted image that tells this much, but not which program it is."""
    return _PROGRAM.sub(rf"\1\2/{_MARK}", image)
