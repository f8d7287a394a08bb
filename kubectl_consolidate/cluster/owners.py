"""From a pod to the workload that a person knows it by: its owner, or the series of one-off runs that it is in."""

import re
from collections.abc import Iterable, Mapping

from kubectl_consolidate.cluster.meta import Owner, Ref
from kubectl_consolidate.cluster.pods import Pod
from kubectl_consolidate.cluster.workloads import Workload
from kubectl_consolidate.grouping import grouped

# Argo's Deployment, and the label that its ReplicaSets are named after.
ROLLOUT = "Rollout"
ROLLOUT_HASH = "rollouts-pod-template-hash"


def controller_of(owners: tuple[Owner, ...]) -> Owner | None:
    for owner in owners:
        if owner.controller:
            return owner
    return owners[0] if owners else None


def workload_of(pod: Pod, workloads: Mapping[Ref, Workload]) -> Ref:
    """Return the pod's Deployment, CronJob or other owner; the pod itself if it has none."""
    owner = controller_of(pod.owners)
    if owner is None or pod.mirror:
        return pod.ref
    ref = Ref(owner.kind, pod.namespace, owner.name)
    if owner.kind not in ("ReplicaSet", "Job"):
        return ref
    known = workloads.get(ref)
    if known is not None:
        parent = controller_of(known.owners)
        return Ref(parent.kind, pod.namespace, parent.name) if parent else ref
    stem, _, suffix = owner.name.rpartition("-")
    parent_ref = Ref("Deployment" if owner.kind == "ReplicaSet" else "CronJob", pod.namespace, stem)
    if owner.kind == "ReplicaSet" and pod.labels.get("pod-template-hash") == suffix:
        return parent_ref
    if owner.kind == "ReplicaSet" and pod.labels.get(ROLLOUT_HASH) == suffix:
        return Ref(ROLLOUT, pod.namespace, stem)
    # A CronJob names each Job after its scheduled minute.
    return parent_ref if parent_ref in workloads and (owner.kind == "ReplicaSet" or suffix.isdigit()) else ref


# Objects of these kinds are made anew, under a new name, for each run.
ONE_OFF_KINDS = frozenset({"Job", "Pod", "Workflow", "EphemeralRunner", "TaskRun", "SparkApplication"})
# The pod labels in which a controller names what it runs, each with the kind of that. The first that a pod has counts.
SERIES_LABELS = {
    "actions.github.com/scale-set-name": "AutoscalingRunnerSet",
    "workflows.argoproj.io/cron-workflow": "CronWorkflow",
    "workflows.argoproj.io/workflow-template": "WorkflowTemplate",
    "tekton.dev/pipeline": "Pipeline",
    "tekton.dev/task": "Task",
    "dag_id": "DAG",  # Airflow's
}
# Two namesakes may be chance.
_FEWEST_RUNS = 3
# Parts of a name that differ with each run: a number, generateName's suffix, or a hash.
_GENERATED = re.compile(r"\d+|[bcdfghjklmnpqrstvwxz2456789]{5}|(?![a-z]{3,}\d{1,2}$)(?=.*\d)[a-z\d]{5,}")


def is_series(workload: Ref) -> bool:
    """Return whether it stands for many runs, and not for an object that makes pods from a template."""
    return workload.name.endswith("*") or workload.kind in SERIES_LABELS.values()


def pattern_of(name: str) -> str:
    """Return the name up to its first generated part: `build-*` for `build-4711-x7k2p`."""
    first, *rest = name.split("-")
    kept = [first]
    for part in rest:
        if _GENERATED.fullmatch(part):
            return "-".join([*kept, "*"])
        kept.append(part)
    stem = name.rstrip("0123456789")
    return f"{stem}*" if stem and stem != name else name


def named_by_labels(pod: Pod) -> Ref | None:
    for label, kind in SERIES_LABELS.items():
        if name := pod.labels.get(label):
            return Ref(kind, pod.namespace, name)
    return None


class Series:
    """The runs of a cluster, grouped by their controller's labels, or else by the stem of their names."""

    def __init__(self, pods: Iterable[tuple[Ref, Pod]], others: Iterable[Ref] = ()) -> None:
        """Group the runs among the pods' workloads, and among `others`, which may have no pod left."""
        labelled: dict[Ref, Ref] = {}
        runs = {ref for ref in others if ref.kind in ONE_OFF_KINDS}
        for workload, pod in pods:
            if workload.kind in ONE_OFF_KINDS and not pod.mirror:
                runs.add(workload)
                if series := named_by_labels(pod):
                    labelled[workload] = series
        namesakes = grouped(runs, lambda run: (run.namespace, pattern_of(run.name)))
        self._series: dict[Ref, Ref] = {}
        for (namespace, pattern), group in namesakes.items():
            named = {labelled[run] for run in group if run in labelled}
            if len(named) == 1:
                # A pod that is gone has no labels, and goes with its namesakes.
                self._series |= dict.fromkeys(group, named.pop())
            elif len(group) >= _FEWEST_RUNS:
                # Likewise, nothing may tell what owned it.
                kind = min((run.kind for run in group if run.kind != "Pod"), default="Pod")
                self._series |= dict.fromkeys(group, Ref(kind, namespace, pattern))
        self._series |= labelled

    def of(self, workload: Ref) -> Ref:
        """Return the series that a workload is a run of, or else the workload."""
        return self._series.get(workload, workload)
