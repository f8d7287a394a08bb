"""What became of each object of a change. One that nothing accounts for is not checked."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Literal

from kubectl_consolidate.cluster.caveats import Caveat, SevereNotice
from kubectl_consolidate.cluster.labels import NODE_POOL
from kubectl_consolidate.cluster.meta import Expressions, Labels, Ref
from kubectl_consolidate.cluster.nodes import POLICIES
from kubectl_consolidate.cluster.requirements import conflict, from_expressions, from_labels, unknown_operator
from kubectl_consolidate.cluster.rules import is_aws, is_newer_than_known, rules_of
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.workloads import Pdb, Workload
from kubectl_consolidate.edits.manifests import ApplyManifests, objects_of
from kubectl_consolidate.edits.reconcile.status import class_drifts
from kubectl_consolidate.findings.base import objects_named
from kubectl_consolidate.findings.unchecked import (
    ChangeNotSimulated,
    CostNotChecked,
    KindNotSimulated,
    MayDrift,
    ObjectNotMatched,
    SnapshotRedacted,
    Unchecked,
    kinds_not_read,
)
from kubectl_consolidate.text.phrases import listed, named, verb
from kubectl_consolidate.value import Value

Accounted = Literal["applied", "deleted", "unchanged", "irrelevant", "not-checked"]


class ChangeLedger(Value):
    entries: Mapping[Ref, Accounted] = {}
    warnings: Sequence[Caveat] = ()  # an `Unchecked` among them says why each entry that is not checked is so
    refusals: Mapping[Ref, str] = {}  # why the API server will not take an object
    empty_paths: Sequence[str] = ()
    emptied: Sequence[Ref] = ()  # deleted because an old file has them, while a new one has nothing


def account_for(
    manifests: ApplyManifests, before: Snapshot, after: Snapshot, *, prices_have_overlays: bool
) -> ChangeLedger:
    """Say what became of each object. `after` is the cluster with the manifests applied, and not yet reconciled."""
    old, new = objects_of(before), objects_of(after)
    touched = {ref for ref in manifests.targets if old.get(ref) is not new.get(ref)}
    if after.settings != before.settings and after.settings.deployment:
        touched.add(after.settings.deployment)
    found = [
        *_unmatched(manifests, before, after),
        *manifests.warnings,
        *_not_simulated(manifests, touched, before, after, prices_have_overlays=prices_have_overlays),
    ]
    entries: dict[Ref, Accounted] = dict.fromkeys(manifests.irrelevant, "irrelevant")
    entries |= dict.fromkeys(manifests.storage, "applied")
    entries |= dict.fromkeys(manifests.targets, "unchanged")
    entries |= {ref: "deleted" if ref in manifests.deleted else "applied" for ref in touched}
    if unaccounted := manifests.given - entries.keys():
        refs = tuple(sorted(unaccounted))
        does = verb(len(refs), "does", "do")
        found.append(KindNotSimulated(refs, f"What {objects_named(refs)} {does} to pods is not simulated."))
    doubts = [each for each in found if isinstance(each, Unchecked) and not isinstance(each, CostNotChecked)]
    entries |= {ref: "not-checked" for doubt in doubts for ref in doubt.objects}
    if after is before and not (doubts or manifests.deleted or manifests.refusals):
        found.append(_changes_nothing(manifests.targets))
    emptied = sorted(manifests.deleted - manifests.deleted_by_name) if manifests.empty_paths else []
    return ChangeLedger(dict(sorted(entries.items())), found, manifests.refusals, manifests.empty_paths, emptied)


def _changes_nothing(refs: Sequence[Ref]) -> Caveat:
    if not refs:
        return SevereNotice("The manifest changes nothing: it has no workload, PDB, NodePool, node class or overlay.")
    same = f"{objects_named(refs)} {verb(len(refs), 'is', 'are')} the same in every field that we read."
    return SevereNotice(f"The manifest changes nothing that bears on consolidation. {same}")


def _lacks_namespace(ref: Ref, meant: str) -> Caveat:
    return ObjectNotMatched((ref,), f"{named(ref)} matches nothing: its manifest has no namespace.", f"Add -n {meant}.")


def _unknown_value(ref: Ref, value: str) -> Caveat:
    return ChangeNotSimulated((ref,), f"{named(ref)} has the unknown {value}. Check its spelling.")


def _unmatched(manifests: ApplyManifests, before: Snapshot, after: Snapshot) -> Iterator[Caveat]:
    """Yield the signs that an object is not the one that was meant."""
    if before.redacted and manifests.targets:
        message = f"The snapshot is redacted, so {objects_named(manifests.targets)} cannot be matched with what runs."
        yield SnapshotRedacted(manifests.targets, message, "Use a snapshot saved without --redact.")
        return
    if unseen := manifests.unseen(before):
        yield kinds_not_read(tuple(sorted({ref.kind for ref in unseen})), tuple(sorted(unseen)))
    live = {*objects_of(before), *before.pods_by_workload}
    namespaces = {(ref.kind, ref.name): ref.namespace for ref in sorted(live)}
    new = set(manifests.targets) - live - unseen
    misplaced = {ref for ref in new & manifests.without_namespace if (ref.kind, ref.name) in namespaces}
    yield from (_lacks_namespace(ref, namespaces[ref.kind, ref.name]) for ref in sorted(misplaced))
    absent = (new - misplaced) & manifests.deleted
    if by_name := tuple(sorted(absent & manifests.deleted_by_name)):
        yield ObjectNotMatched(by_name, f"Nothing to delete: the cluster has no {objects_named(by_name)}.")
    if in_files := sorted(absent - manifests.deleted_by_name):
        yield SevereNotice(f"Nothing to delete: the cluster has no {objects_named(in_files)}.")
    pdbs = [pdb for pdb in manifests.objects.pdbs if pdb.ref not in unseen | misplaced]
    changed = [pdb for pdb in pdbs if after.pdbs_by_ref[pdb.ref] is not before.pdbs_by_ref.get(pdb.ref)]
    yield from _selecting_nothing(pdbs if after is before else changed, manifests, after)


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
            if elsewhere and pdb.ref in manifests.without_namespace:
                yield _lacks_namespace(pdb.ref, elsewhere[0])
            else:
                others = f" Its selector matches pods in {listed(elsewhere)}." if elsewhere else ""
                yield SevereNotice(f"PDB {pdb.ref.path} selects no pod.{others}")


def _not_simulated(
    manifests: ApplyManifests,
    touched: Collection[Ref],
    before: Snapshot,
    after: Snapshot,
    *,
    prices_have_overlays: bool,
) -> Iterator[Caveat]:
    """Yield what an applied object does that the simulation leaves out."""
    for ref, workload in manifests.objects.workloads.items():
        live = before.workloads.get(ref)
        if live and ref.kind == "Job" and _job_traits(live) != _job_traits(workload):
            message = f"{named(ref)} exists, and a Job's pod template cannot be changed. It is left as it is."
            yield ChangeNotSimulated((ref,), message)
        if ref in touched and workload.template and (operator := unknown_operator(*workload.template.node_terms)):
            yield _unknown_value(ref, f"operator {operator}")
        yield from _storage_left_out(manifests, workload, before, after)
    controller, version = manifests.objects.settings.deployment, manifests.objects.settings.version
    if controller and controller in touched and (version is None or is_newer_than_known(version, aws=is_aws(after))):
        yield ChangeNotSimulated((controller,), f"{named(controller)} runs a release of Karpenter that we do not know.")
    doubtful = {name for name, drift in class_drifts(before, after).items() if drift.is_possible}
    for node_class in sorted({claim.node_class for claim in after.claims if claim.name in doubtful}):
        ref = Ref(node_class.kind, "", node_class.name)
        yield MayDrift((ref,), f"{named(ref)} may drift its nodes. Only the cloud knows what it now selects.")
    for pool in (each for each in after.pools.values() if each.ref in touched):
        replicas = (before.pools[pool.name].replicas if pool.name in before.pools else None) or 0
        nodes = f"nodes that static {named(pool.ref)}"
        if pool.replicas is not None and pool.replicas > replicas:
            yield CostNotChecked((pool.ref,), f"The cost leaves out the {nodes} launches for its replicas.")
        if pool.replicas is not None and pool.replicas < replicas:
            yield ChangeNotSimulated((pool.ref,), f"The {nodes} drains for its lower replicas are not simulated.")
        if pool.policy not in POLICIES:
            yield _unknown_value(pool.ref, f"consolidationPolicy {pool.policy}")
        if pool.unknown_timer:
            yield _unknown_value(pool.ref, f"consolidateAfter {pool.unknown_timer}")
        if operator := unknown_operator(pool.requirements):
            yield _unknown_value(pool.ref, f"operator {operator}")
    if overlays := tuple(ref for ref in sorted(touched) if ref.kind == "NodeOverlay"):
        if not rules_of(after).node_overlays:
            yield SevereNotice("NodeOverlays have no effect: the NodeOverlay feature gate is off.")
        elif prices_have_overlays:
            why = "Karpenter's prices already include today's overlays."
            yield ChangeNotSimulated(overlays, f"A changed NodeOverlay's price is not simulated. {why}")


def _storage_left_out(
    manifests: ApplyManifests, written: Workload, before: Snapshot, after: Snapshot
) -> Iterator[Caveat]:
    """Yield the new volumes that are not simulated, unless they suit every node."""
    ref, applied = written.ref, after.workloads.get(written.ref)
    if applied is None:
        return
    pods, old = before.pods_by_workload.get(ref, ()), before.workloads.get(ref)
    grows = old is None or (applied.replicas or 0) > (old.replicas or 0)
    storage = [Ref("StorageClass", "", name) for name in manifests.claim_classes.get(ref, ()) if grows]
    # A workload that has no pod does not show which claims it had before.
    if pods or old is None:
        placed = {*applied.claims, *(name for pod in pods for name in pod.claims)}
        storage += (Ref("PersistentVolumeClaim", ref.namespace, name) for name in written.claims if name not in placed)
    nodes = [from_labels(node.labels) for node in before.nodes if NODE_POOL in node.labels]
    for each in storage:
        terms = _topology_of(each, after)
        if terms is None:
            message = f"{named(ref)} needs {named(each)}, which neither the input nor the change has."
            yield ChangeNotSimulated((ref,), message)
        elif terms and any(all(conflict(node, from_expressions(term)) for term in terms) for node in nodes):
            message = f"{named(each)} keeps {named(ref)} off some nodes. Where it then runs is not simulated."
            yield ChangeNotSimulated((ref,), message)


def _topology_of(storage: Ref, snapshot: Snapshot) -> tuple[Expressions, ...] | None:
    """Return the terms of which a node must meet one to use a class or a claim, or None if the input lacks it."""
    if storage.kind == "StorageClass":
        return snapshot.storage_classes[storage.name].terms if storage.name in snapshot.storage_classes else None
    claim = snapshot.volume_claims.get((storage.namespace, storage.name))
    if claim is None:
        return None
    if claim.volume_name:
        return snapshot.volumes[claim.volume_name].terms if claim.volume_name in snapshot.volumes else None
    return _topology_of(Ref("StorageClass", "", claim.storage_class), snapshot) if claim.storage_class else ()


def _job_traits(job: Workload) -> tuple[object, ...]:
    # Labels are left out, because the API server adds some to a Job's template.
    containers = job.template.containers if job.template else ()
    return job.protection, [each.requests for each in containers]
