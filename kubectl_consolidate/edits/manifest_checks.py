"""Signs that manifests do not do what was meant, or that their effect cannot be simulated."""

from collections.abc import Iterator

from kubectl_consolidate.cluster.caveats import Caveat
from kubectl_consolidate.cluster.meta import Labels
from kubectl_consolidate.cluster.rules import rules_of
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.workloads import Pdb, Workload
from kubectl_consolidate.edits.manifests import ApplyManifests, objects_of
from kubectl_consolidate.edits.reconcile.claims import class_drifts
from kubectl_consolidate.findings.warnings.manifests import (
    ChurnNotForecast,
    HiddenByRedaction,
    JobTemplateIsFixed,
    KindNotSeen,
    ManifestChangesNothing,
    NamespaceLeftOut,
    NothingToDelete,
    OverlaysAreOff,
    SelectsNothing,
    StaticReplicasNotSimulated,
)
from kubectl_consolidate.findings.warnings.what_ifs import NodeClassDriftNotSimulated


def manifest_warnings(manifests: ApplyManifests, before: Snapshot, after: Snapshot) -> Iterator[Caveat]:
    """`after` is the cluster with the manifests applied, and not yet reconciled."""
    unmatched = manifests.unmatched(before)
    if unmatched:
        yield HiddenByRedaction(tuple(sorted(unmatched)))
    if unseen := manifests.unseen(before):
        yield KindNotSeen(tuple(sorted(unseen)))
        unmatched |= unseen
    yield from manifests.warnings
    if absent := manifests.deleted - unmatched - objects_of(before).keys() - before.pods_by_workload.keys():
        yield NothingToDelete(tuple(sorted(absent)))
    if after is before and not (unmatched or absent):
        yield ManifestChangesNothing(manifests.targets)
    pdbs = [pdb for pdb in manifests.objects.pdbs if pdb.ref not in unmatched]
    changed = [pdb for pdb in pdbs if after.pdbs_by_ref[pdb.ref] is not before.pdbs_by_ref.get(pdb.ref)]
    yield from _selecting_nothing(pdbs if after is before else changed, manifests, after)
    yield from _about_workloads(manifests, before)
    cron_jobs = (ref for ref in manifests.written if ref.kind == "CronJob")
    if moved := tuple(ref for ref in cron_jobs if after.workloads.get(ref) != before.workloads.get(ref)):
        yield ChurnNotForecast(moved)
    doubtful = {name for name, drift in class_drifts(before, after).items() if drift.is_possible}
    yield from map(NodeClassDriftNotSimulated, sorted({c.node_class.name for c in after.claims if c.name in doubtful}))
    for name, pool in after.pools.items():
        replicas = before.pools[name].replicas if name in before.pools else 0
        if pool.replicas not in (None, replicas):
            yield StaticReplicasNotSimulated(name)
    if after.overlays != before.overlays and not rules_of(after).node_overlays:
        yield OverlaysAreOff()


def _selecting_nothing(pdbs: list[Pdb], manifests: ApplyManifests, after: Snapshot) -> Iterator[Caveat]:
    if not pdbs:
        return
    # Templates count too, since a new workload's pods and a CronJob's are yet to come.
    labels: dict[str, dict[int, Labels]] = {}
    for pod in after.pods:
        labels.setdefault(pod.namespace, {})[id(pod.labels)] = pod.labels
    for ref, workload in after.workloads.items():
        if ref.kind != "ReplicaSet":
            labels.setdefault(ref.namespace, {})[id(workload)] = workload.template_labels

    def selects_in(pdb: Pdb, namespace: str) -> bool:
        return pdb.selector is not None and any(map(pdb.selector.matches, labels.get(namespace, {}).values()))

    for pdb in pdbs:
        if not selects_in(pdb, pdb.ref.namespace):
            elsewhere = tuple(namespace for namespace in sorted(labels) if selects_in(pdb, namespace))
            yield SelectsNothing(pdb.ref, pdb.ref in manifests.without_namespace, elsewhere)


def _about_workloads(manifests: ApplyManifests, before: Snapshot) -> Iterator[Caveat]:
    namespaces = {(ref.kind, ref.name): ref.namespace for ref in before.workloads}
    for ref, workload in manifests.objects.workloads.items():
        live = before.workloads.get(ref)
        if live is None and ref in manifests.without_namespace and (ref.kind, ref.name) in namespaces:
            yield NamespaceLeftOut(ref, namespaces[ref.kind, ref.name])
        elif live and ref.kind == "Job" and _job_traits(live) != _job_traits(workload):
            yield JobTemplateIsFixed(ref)


def _job_traits(job: Workload) -> tuple[object, ...]:
    """Labels are left out, because the API server adds some to a Job's template."""
    containers = job.template.containers if job.template else ()
    return job.template_do_not_disrupt, [each.requests for each in containers]
