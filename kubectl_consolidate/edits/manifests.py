"""Whole objects, applied as `kubectl apply` would or deleted."""

from collections.abc import Mapping
from functools import cached_property
from typing import TypeVar

from kubectl_consolidate.catalog.providers import provider_of
from kubectl_consolidate.cluster.caveats import Caveat
from kubectl_consolidate.cluster.meta import Condition, Ref
from kubectl_consolidate.cluster.nodes import NodeClass, NodeOverlay, NodePool
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.workloads import Autoscaler, Pdb, ResourceQuota, Workload
from kubectl_consolidate.edits.base import Edit
from kubectl_consolidate.edits.reconcile.templates import template_changed, workload_in
from kubectl_consolidate.errors import ConsolidateError
from kubectl_consolidate.grouping import grouped
from kubectl_consolidate.text.phrases import named
from kubectl_consolidate.value import Value, replace

# Each is simulated. It is the number that one change may add, not the size of a cluster.
MAX_NEW_PODS = 10_000

Applied = Workload | Autoscaler | Pdb | NodePool | NodeClass | NodeOverlay | ResourceQuota
_Object = TypeVar("_Object", bound=Value)


def objects_of(snapshot: Snapshot) -> dict[Ref, Applied]:
    """Return the objects of the kinds that a manifest can change."""
    return {
        **snapshot.workloads,
        **{each.ref: each for each in snapshot.autoscalers},
        **snapshot.pdbs_by_ref,
        **{each.ref: each for each in snapshot.pools.values()},
        **{Ref(ref.kind, "", ref.name): each for ref, each in snapshot.node_classes.items()},
        **{Ref("NodeOverlay", "", each.name): each for each in snapshot.overlays},
        **{each.ref: each for quotas in snapshot.quotas.values() for each in quotas},
    }


class ApplyManifests(Edit, dict=True):
    """The objects of some manifests. One that they do not change stays the same instance, so nothing follows."""

    objects: Snapshot
    deleted: frozenset[Ref] = frozenset()
    deleted_by_name: frozenset[Ref] = frozenset()  # the others were in a file
    given: frozenset[Ref] = frozenset()  # every object that is written or deleted, of any kind
    irrelevant: frozenset[Ref] = frozenset()  # those that have no bearing on where pods run
    storage: frozenset[Ref] = frozenset()  # the claims, volumes and classes among `objects`
    empty_paths: tuple[str, ...] = ()  # the manifests that hold no object
    refusals: Mapping[Ref, str] = {}  # why the API server will not take an object
    without_replicas: frozenset[Ref] = frozenset()  # these keep their live count
    without_namespace: frozenset[Ref] = frozenset()  # neither the manifest nor a flag gave one
    priorities: Mapping[str, int] = {}  # by the name of the PriorityClass
    claim_classes: Mapping[Ref, tuple[str, ...]] = {}  # those of volumeClaimTemplates
    warnings: tuple[Caveat, ...] = ()  # from reading the manifests

    @cached_property
    def written(self) -> dict[Ref, Applied]:
        return objects_of(self.objects)

    @property
    def target(self) -> Ref:
        return self.targets[0]

    @property
    def targets(self) -> tuple[Ref, ...]:
        return tuple(sorted({*self.written, *self.deleted}))

    def unseen(self, snapshot: Snapshot) -> set[Ref]:
        """Return the objects whose whole kind the input lacks. Each may be new, changed or the same."""
        classes = {pool.node_class.kind for pool in snapshot.pools.values()}
        classes -= {ref.kind for ref in snapshot.node_classes}
        return {ref for ref in self.targets if ref.kind in snapshot.unreadable or ref.kind in classes}

    def unmatched(self, snapshot: Snapshot) -> set[Ref]:
        """Return the objects that a redacted cluster does not name. Each may be new, or may run under its alias."""
        return set(self.targets) - objects_of(snapshot).keys() if snapshot.redacted else set()

    def apply(self, snapshot: Snapshot) -> Snapshot:
        live, unmatched, unseen = objects_of(snapshot), self.unmatched(snapshot), self.unseen(snapshot)
        stored = _with_storage(snapshot, self.objects)
        if (controller := self.objects.settings.deployment) and controller not in unmatched | unseen:
            version = self.objects.settings.version or snapshot.settings.version
            settings = replace(self.objects.settings, version=version)
            stored = stored if settings == snapshot.settings else replace(stored, settings=settings)
        priorities = {pod.priority_class: pod.priority for pod in snapshot.pods if pod.priority_class}
        priorities.update(self.priorities)
        changes: dict[Ref, Applied] = {}
        for ref, written in self.written.items():
            if ref not in unseen and (ref not in unmatched or _is_surely_new(written, snapshot)):
                old = live.get(ref) or workload_in(snapshot, ref)
                new = self._merged(ref, written, old, snapshot)
                if isinstance(new, Workload) and replace(new, priority_class="", claims=()) != old:
                    claims = tuple(name for name in new.claims if not old and _can_bind(stored, ref.namespace, name))
                    changes[ref] = replace(new, priority=priorities.get(new.priority_class), claims=claims)
                elif not isinstance(new, Workload) and new != old:
                    changes[ref] = new
        deleted = {ref for ref in self.deleted - unmatched - unseen if ref in live or ref in snapshot.pods_by_workload}
        if not (changes or deleted):
            return stored
        after = {ref: each for ref, each in sorted((live | changes).items()) if ref not in deleted}
        for ref in deleted - live.keys():
            # The input has only the pods of this workload, so it goes by being scaled to nothing.
            if inferred := workload_in(snapshot, ref):
                after[ref] = replace(inferred, replicas=0)
        edited = _autoscaled(_with_objects(stored, after), changes)
        _check_new_pods(snapshot, edited)
        return _with_ready_pools(edited, snapshot)

    def _merged(self, ref: Ref, written: Applied, live: Applied | None, snapshot: Snapshot) -> Applied:
        """Return the written object with what the live one has that no manifest sets."""
        keeps_replicas = ref in self.without_replicas
        if keeps_replicas and isinstance(written, Workload | NodePool) and isinstance(live, Workload | NodePool):
            written = replace(written, replicas=live.replicas)
        match written, live:
            case Workload() as new, Workload() as old:
                return _merged_workload(new, old)
            case Workload() as new, None:
                return replace(new, created_at=snapshot.now)
            case Pdb() as new, Pdb() as old:
                return _taking(old, new, "selector", "min_available", "max_unavailable", "always_allows_unhealthy")
            case Autoscaler() as new, Autoscaler() as old:
                return _taking(new, old, "owners", "managed_by")
            case NodePool() as new, NodePool() as old:
                pool = replace(new, legacy_kubelet=new.legacy_kubelet or old.legacy_kubelet)
                return _taking(pool, old, "owners", "managed_by", "conditions", "min_price_improvement", "deleted_at")
            case NodeClass() as new, NodeClass() as old:
                if (new.spec, new.digests) == (old.spec, old.digests):
                    return old
                status = provider_of(old.ref).status_after(old, new)
                return replace(old, spec=new.spec, digests=new.digests, status=status)
            case NodeClass() as new, None:
                return replace(new, status=new.status or _likely_status(new, snapshot))
            case ResourceQuota() as new, ResourceQuota() as old:
                return replace(old, hard=new.hard, scopes=new.scopes, used=old.used if new.scopes == old.scopes else {})
            case NodeOverlay() as new, NodeOverlay() as old if new == replace(old, conditions={}):
                return old
        return written


def _merged_workload(new: Workload, old: Workload) -> Workload:
    if new.template and old.template and not any(each.image for each in old.template.containers):
        # An older snapshot has no images, so they cannot be compared.
        containers = tuple(replace(each, image="") for each in new.template.containers)
        new = replace(new, template=replace(new.template, containers=containers))
    # A Job's template cannot be changed.
    if old.ref.kind == "Job" or not template_changed(old, new):
        new = _taking(new, old, "template", "template_labels", "protection")
    return _taking(new, old, "owners", "managed_by", "uid", "created_at", "finished_at")


def _taking(value: _Object, source: _Object, *fields: str) -> _Object:
    """Return the value with these fields of the source."""
    return replace(value, **{name: getattr(source, name) for name in fields})


def _likely_status(node_class: NodeClass, snapshot: Snapshot) -> dict[str, object]:
    """Return the status of a new class, which is taken to find the same subnets as its first sibling."""
    siblings = (each for ref, each in snapshot.node_classes.items() if ref.provider == node_class.ref.provider)
    return next(({"subnets": each.status["subnets"]} for each in siblings if "subnets" in each.status), {})


def _is_surely_new(written: Applied, redacted: Snapshot) -> bool:
    """Return whether it is a PDB with limits that no live one of a name so long has. An alias keeps that length."""

    def traits(pdb: Pdb) -> tuple[object, ...]:
        return len(pdb.ref.namespace), len(pdb.ref.name), pdb.min_available, pdb.max_unavailable

    return isinstance(written, Pdb) and traits(written) not in map(traits, redacted.pdbs)


def _with_objects(snapshot: Snapshot, objects: Mapping[Ref, Applied]) -> Snapshot:
    every = objects.values()
    quotas = grouped((each for each in every if isinstance(each, ResourceQuota)), lambda each: each.ref.namespace)
    return replace(
        snapshot,
        workloads={each.ref: each for each in every if isinstance(each, Workload)},
        autoscalers=tuple(each for each in every if isinstance(each, Autoscaler)),
        pdbs=tuple(each for each in every if isinstance(each, Pdb)),
        pools={each.name: each for each in every if isinstance(each, NodePool)},
        node_classes={each.ref: each for each in every if isinstance(each, NodeClass)},
        overlays=tuple(each for each in every if isinstance(each, NodeOverlay)),
        quotas={namespace: tuple(each) for namespace, each in quotas.items()},
    )


def _with_storage(snapshot: Snapshot, written: Snapshot) -> Snapshot:
    """Add the claims, volumes and classes that are new. Where those that exist put a pod cannot be changed."""
    edited = replace(
        snapshot,
        volume_claims={**written.volume_claims, **snapshot.volume_claims},
        volumes={**written.volumes, **snapshot.volumes},
        storage_classes={**snapshot.storage_classes, **written.storage_classes},
    )
    return snapshot if edited == snapshot else edited


def _can_bind(snapshot: Snapshot, namespace: str, name: str) -> bool:
    """Return whether the input tells where a new pod with this claim may run."""
    claim = snapshot.volume_claims.get((namespace, name))
    if claim is None or claim.volume_name:
        return claim is not None and claim.bind_completed and claim.volume_name in snapshot.volumes
    storage_class = snapshot.storage_classes.get(claim.storage_class)
    return storage_class is not None and not storage_class.binds_immediately


def _check_new_pods(before: Snapshot, edited: Snapshot) -> None:
    added = {
        ref: max((workload.replicas or 0) - len(before.running_pods(ref)), 0)
        for ref, workload in edited.workloads.items()
        if workload is not before.workloads.get(ref)
    }
    if sum(added.values()) > MAX_NEW_PODS:
        most = max(added, key=added.__getitem__)
        raise ConsolidateError(
            f"{named(most)} asks for {edited.workloads[most].replicas:,} replicas; "
            f"the limit is {MAX_NEW_PODS:,} new pods in one change"
        )


def _autoscaled(snapshot: Snapshot, changes: Mapping[Ref, Applied]) -> Snapshot:
    """Bring each workload's replicas within its autoscaler's bounds, unless it has none."""
    workloads = dict(snapshot.workloads)
    for autoscaler in snapshot.autoscalers:
        workload = workloads.get(autoscaler.target)
        if workload and workload.replicas and (autoscaler.ref in changes or workload.ref in changes):
            capped = min(workload.replicas, autoscaler.max_replicas or workload.replicas)
            replicas = max(capped, autoscaler.min_replicas)
            if replicas != workload.replicas:
                workloads[workload.ref] = replace(workload, replicas=replicas)
    return replace(snapshot, workloads=workloads)


def _with_ready_pools(after: Snapshot, before: Snapshot) -> Snapshot:
    """Mark each NodePool that the manifests bear on as ready, or not, by whether its node class exists."""
    pools = dict(after.pools)
    for name, pool in after.pools.items():
        old, ref = before.pools.get(name), pool.node_class
        if old is None or old.node_class != ref or (ref in before.node_classes) != (ref in after.node_classes):
            # If the input lists no class of its provider, one that we do not see may exist all the same.
            is_ready = ref in after.node_classes or all(other.provider != ref.provider for other in before.node_classes)
            ready = Condition("True") if is_ready else Condition("False", "NodeClassNotFound")
            pools[name] = replace(pool, conditions={**pool.conditions, "Ready": ready})
    return replace(after, pools=pools)
