"""The pod that a workload's template becomes, and the template that a pod came from."""

from kubectl_consolidate.cluster.meta import Amounts, Labels, Owner, Ref, Selector
from kubectl_consolidate.cluster.owners import ROLLOUT, ROLLOUT_HASH, controller_of
from kubectl_consolidate.cluster.pods import Container, Pod, PodShape, PodTerm, Spread
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.workloads import DEPLOYMENT_STRATEGY, UpdateStrategy, Workload
from kubectl_consolidate.value import asdict, astuple, replace

TEMPLATE_HASH = "pod-template-hash"


def template_changed(old: Workload, new: Workload) -> bool:
    return _template_of(old) != _template_of(new)


def only_images_changed(old: Workload, new: Workload) -> bool:
    """Return whether the new pods ask for just what the old ones do, in the same number."""

    def without_images(workload: Workload) -> Workload:
        shape = workload.template or PodShape()
        containers = tuple(replace(each, image="") for each in shape.containers)
        return replace(workload, template=replace(shape, containers=containers))

    is_same = old.replicas == new.replicas and not template_changed(without_images(old), without_images(new))
    return is_same and template_changed(old, new)


def _template_of(workload: Workload) -> tuple[object, ...]:
    shape = workload.template or PodShape()
    return workload.template_labels, workload.protection, *astuple(shape)


def pod_from(old: Workload, new: Workload, sibling: Pod | None, now: float) -> Pod:
    """Return a running pod of the new template, with no name and no node yet.

    A pod is more than its template: admission adds containers, requests, tolerations and labels. So the change of the
    template is made to a pod that the old one became, if there is such a sibling.
    """
    if sibling is None:
        old, sibling = new, _first_pod(new)
    changed = template_changed(old, new)
    return replace(
        sibling,
        name="",
        uid="",
        node_name="",
        shape=_shape_after(sibling.shape, old.template or PodShape(), new.template or PodShape(), changed=changed),
        labels=_labels_after(sibling.labels, old.template_labels, new.template_labels),
        phase="Running",
        created_at=now,
        scheduled_at=now,
        started_at=now,
        ready="True",
        waiting_reason="",
        unschedulable=False,
        nominated_node="",
        do_not_disrupt=new.protection,
        deletion_cost=0.0,
        priority=sibling.priority if new.priority is None else new.priority,
        priority_class=new.priority_class or sibling.priority_class,
        claims=sibling.claims or new.claims,
    )


def _first_pod(workload: Workload) -> Pod:
    kind, namespace, name = workload.ref
    labels, api_version = workload.template_labels, "batch/v1" if kind == "Job" else "apps/v1"
    owner = Owner(api_version, kind, name, workload.uid, controller=True)
    template = workload.template or PodShape()
    shape = replace(template, containers=tuple(map(_with_default_requests, template.containers)))
    pod = Pod(namespace, "", shape, labels, owners=(owner,), daemon=kind == "DaemonSet", stateful=kind == "StatefulSet")
    return in_replica_set(pod, workload, "new") if kind == "Deployment" else pod


def in_replica_set(pod: Pod, deployment: Workload, template_hash: str) -> Pod:
    """Move the pod to the Deployment's ReplicaSet for that hash."""
    shape = pod.shape
    if shape.affinity or shape.anti_affinity or shape.spreads:
        # The API server has merged matchLabelKeys into the sibling's selectors, with the sibling's hash.
        shape = replace(
            shape,
            affinity=tuple(term._replace(selector=_rehashed(term, template_hash)) for term in shape.affinity),
            anti_affinity=tuple(term._replace(selector=_rehashed(term, template_hash)) for term in shape.anti_affinity),
            spreads=tuple(spread._replace(selector=_rehashed(spread, template_hash)) for spread in shape.spreads),
        )
    owner = Owner("apps/v1", "ReplicaSet", f"{deployment.ref.name}-{template_hash}", controller=True)
    return replace(pod, shape=shape, labels={**pod.labels, TEMPLATE_HASH: template_hash}, owners=(owner,))


def _rehashed(term: PodTerm | Spread, template_hash: str) -> Selector | None:
    if term.selector is None:
        return None
    return Selector(
        tuple(
            each._replace(values=(template_hash,)) if each.key == TEMPLATE_HASH and each.values else each
            for each in term.selector.expressions
        )
    )


def _labels_after(labels: Labels, old: Labels, new: Labels) -> Labels:
    return labels if old == new else {key: value for key, value in labels.items() if key not in old} | dict(new)


def _shape_after(shape: PodShape, old: PodShape, new: PodShape, *, changed: bool) -> PodShape:
    if not changed and not any(each.in_status for each in shape.containers):
        return shape
    changes = {name: value for name, value in asdict(new).items() if value != getattr(old, name)}
    for name in changes.keys() & {"tolerations", "node_selector"}:
        admitted = [each for each in getattr(shape, name) if each not in getattr(old, name) + getattr(new, name)]
        changes[name] = (*changes[name], *admitted)
    changes["containers"] = _containers_after(shape.containers, old.containers, new.containers)
    changes["resize_infeasible"] = False
    return replace(shape, **changes)


def _containers_after(
    running: tuple[Container, ...], old: tuple[Container, ...], new: tuple[Container, ...]
) -> tuple[Container, ...]:
    was, will_be = {each.name: each for each in old}, {each.name: each for each in new}
    containers = []
    for container in running:
        before, after = was.get(container.name), will_be.pop(container.name, None)
        if before and after:
            before, after = _with_default_requests(before), _with_default_requests(after)
            requests = _amounts_after(container.requests, before.requests, after.requests)
            limits = _amounts_after(container.limits, before.limits, after.limits)
            image = container.image if before.image == after.image else after.image
            containers.append(replace(after, requests=requests, limits=limits, image=image, in_status=None))
        elif after or not before:
            containers.append(replace(_with_default_requests(after or container), in_status=None))
    containers += map(_with_default_requests, will_be.values())
    return tuple(sorted(containers, key=lambda container: container.role == "main"))


def _amounts_after(running: Amounts, old: Amounts, new: Amounts) -> Amounts:
    dropped = dict(old).keys() - dict(new).keys()
    kept = {name: amount for name, amount in running if name not in dropped}
    return tuple(sorted((kept | dict(set(new) - set(old))).items()))


def _with_default_requests(container: Container) -> Container:
    """Use a limit as the request that it lacks, as the API server does for a pod, though not for a template."""
    return replace(container, requests=tuple(sorted(dict(container.limits + container.requests).items())))


def workload_in(snapshot: Snapshot, ref: Ref) -> Workload | None:
    """Return the workload. One that was not read is taken to be what its newest pod suggests."""
    if ref in snapshot.workloads:
        return snapshot.workloads[ref]
    pods = [pod for pod in snapshot.pods_by_workload.get(ref, ()) if pod.active]
    if not pods:
        return None
    newest = max(pods, key=lambda pod: pod.created_at)
    owner = controller_of(newest.owners) if ref.kind == ROLLOUT else None
    # Argo's Rollouts are not listed, but their ReplicaSets have the template.
    if owner and (replica_set := snapshot.workloads.get(Ref(owner.kind, ref.namespace, owner.name))):
        labels = _unhashed(replica_set.template_labels)
        return replace(
            replica_set, ref=ref, template_labels=labels, owners=(), replicas=len(pods), strategy=DEPLOYMENT_STRATEGY
        )
    return Workload(
        ref,
        _unhashed(newest.labels),
        newest.shape,
        replicas=len(pods),
        protection=newest.do_not_disrupt,
        strategy=DEPLOYMENT_STRATEGY if ref.kind == "Deployment" else UpdateStrategy(),
    )


def _unhashed(labels: Labels) -> Labels:
    return {key: value for key, value in labels.items() if key != ROLLOUT_HASH}
