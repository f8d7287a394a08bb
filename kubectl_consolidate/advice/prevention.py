"""What would keep a drain from harming a workload."""

from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.edits.base import Edit
from kubectl_consolidate.edits.calming import AddPdb, ProtectPods
from kubectl_consolidate.edits.second_replica import rules_out_another_replica
from kubectl_consolidate.playback.impact import Impact
from kubectl_consolidate.playback.replicas import WorkloadFacts
from kubectl_consolidate.text.phrases import named
from kubectl_consolidate.value import Value


class Prevention(Value):
    """An edit, or else advice that can follow "fix:"."""

    edit: Edit | None = None
    advice: str = ""


def prevention_of(impact: Impact, snapshot: Snapshot) -> Prevention | None:
    """Return what would prevent the harm. There is nothing for a rollout, or for a pod that is left pending."""
    if impact.cause == "rollout" or impact.effect not in ("down", "work-lost"):
        return None
    workload = impact.workload
    replicas = WorkloadFacts(snapshot, snapshot).of(workload)
    name = named(workload)
    if impact.effect == "work-lost":
        if any(pod.do_not_disrupt != "true" for pod in replicas.pods):
            return Prevention(ProtectPods(workload))
        return Prevention(advice=f"let {name} finish first")
    if pdb := pdb_that_prevents(impact, snapshot):
        return Prevention(pdb)
    if replicas.can_spare_one:
        return Prevention(advice=f"spread {name} over nodes, with a PDB that lets one pod go at a time")
    if not replicas.all_ready:
        return Prevention(advice=f"get every replica of {name} ready first")
    spec = snapshot.workloads.get(workload)
    if replicas.needs_majority or replicas.has_volumes or (spec and rules_out_another_replica(spec, snapshot)):
        return Prevention(advice=f"annotate the pods of {name} with do-not-disrupt, and move them when it suits you")
    return Prevention(advice=f"if {name} can run twice, give it a second replica and a PDB")


def pdb_that_prevents(impact: Impact, snapshot: Snapshot) -> AddPdb | None:
    """Return the PDB that would turn this harm into a roll, if there is one."""
    if impact.effect != "down" or impact.cause == "rollout":
        return None
    if not WorkloadFacts(snapshot, snapshot).of(impact.workload).can_spare_one:
        return None
    return new_pdb(impact.workload, snapshot)


def new_pdb(ref: Ref, snapshot: Snapshot) -> AddPdb | None:
    """Return a PDB for a workload, unless it could overlap another, which blocks every eviction, or take other pods."""
    workload = snapshot.workloads.get(ref)
    labels = workload.template_labels if workload else {}
    if not labels or ref.kind not in ("Deployment", "StatefulSet") or "PodDisruptionBudget" in snapshot.unreadable:
        return None
    own = [labels, *(pod.labels for pod in snapshot.running_pods(ref))]
    for pdb in snapshot.pdbs:
        if pdb.ref.namespace != ref.namespace:
            continue
        if pdb.ref.name == ref.name or (pdb.selector is not None and any(map(pdb.selector.matches, own))):
            return None
    for other, pods in snapshot.pods_by_workload.items():
        if other != ref and other.namespace == ref.namespace and labels.items() <= pods[0].labels.items():
            return None
    return AddPdb(ref, tuple(sorted(labels.items())))
