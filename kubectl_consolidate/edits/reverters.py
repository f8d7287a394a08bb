"""What would undo an edit that is made with kubectl, and where to make the edit instead."""

from kubectl_consolidate.cluster.managers import PROJECTS, Manager, Project, Tool
from kubectl_consolidate.cluster.meta import BUILT_IN_KINDS, Owner, Ref, Resources
from kubectl_consolidate.cluster.nodes import NodePool
from kubectl_consolidate.cluster.owners import ONE_OFF_KINDS, controller_of, is_series
from kubectl_consolidate.cluster.pods import Container
from kubectl_consolidate.cluster.snapshot import AUTO_MODE, Snapshot, hosting_service
from kubectl_consolidate.cluster.workloads import Autoscaler, Pdb, ResourceQuota, Workload
from kubectl_consolidate.edits.commands import Description, exact_quantity, patch_command
from kubectl_consolidate.text.phrases import listed, named
from kubectl_consolidate.value import Value, replace

_AUTO_MODE_POOLS = ("general-purpose", "system")
# These own objects so that they are deleted together, and never rewrite them.
_PASSIVE_OWNER_GROUPS = ("", "apps", "batch")


class Reverter(Value):
    warning: str
    edit_at: Ref | None = None  # None if no object of the cluster holds the setting
    # Whether the edit holds until the next sync or upgrade. If not, its command and patch are of no use.
    holds_for_now: bool = False
    stand_in: str = ""  # what to make the edit on, if the user may not edit its target at all
    redirect: Description | None = None  # an edit of another object that has the same effect, and lasts
    tool: str = ""  # if the warning says only that this tool reverts edits that are not made at `edit_at`


def reverter_of(ref: Ref, snapshot: Snapshot) -> Reverter | None:
    """Return what would undo an edit of a NodePool, workload, PDB or quota, if the input has that object."""
    if ref.kind == "NodePool" and ref.name in snapshot.pools:
        return _owner_of_pool(snapshot.pools[ref.name], snapshot)
    quotas = {each.ref: each for each in snapshot.quotas.get(ref.namespace, ())}
    edited = snapshot.workloads.get(ref) or snapshot.pdbs_by_ref.get(ref) or quotas.get(ref)
    return owner_of(edited, snapshot) if edited else None


def owner_of(edited: Workload | Pdb | NodePool | Autoscaler | ResourceQuota, snapshot: Snapshot) -> Reverter | None:
    # An operator comes before any marks, which it may have copied from its own resource.
    owner = controller_of(edited.owners)
    if owner and _group(owner) not in _PASSIVE_OWNER_GROUPS:
        source = Ref(owner.kind, edited.ref.namespace, owner.name)
        project = next((each for each in PROJECTS if each.resource == (_group(owner), owner.kind)), None)
        return _operator(source, project, edited.ref, named(source))
    return _manager(edited.managed_by, edited.ref, snapshot) if edited.managed_by else None


def owner_of_pods(workload: Ref, snapshot: Snapshot) -> Reverter | None:
    """Return what would undo an edit of running pods, which lasts until they are made again from their source."""
    if is_series(workload) and workload.kind in ONE_OFF_KINDS:
        return None  # no object makes these runs
    reverter = reverter_of(workload, snapshot)
    source = reverter.edit_at if reverter else None
    if workload.kind not in BUILT_IN_KINDS:
        source = workload
    if source is None:
        return None
    return Reverter(f"New pods follow {named(source)}: change it there too.", source, holds_for_now=True)


def _owner_of_pool(pool: NodePool, snapshot: Snapshot) -> Reverter | None:
    marked = pool.managed_by is not None and pool.managed_by.tool is Tool.EKS
    if hosting_service(snapshot, pool) == AUTO_MODE and (marked or pool.name in _AUTO_MODE_POOLS):
        return Reverter(
            f"{AUTO_MODE} does not let you edit {pool.name}. Copy it under another name, with a higher weight. "
            "The change reaches only the nodes that the copy launches.",
            stand_in="a NodePool of your own",
        )
    return owner_of(pool, snapshot)


def owner_of_replicas(ref: Ref, replicas: int, snapshot: Snapshot) -> Reverter | None:
    """Return what would undo a scaling. An autoscaler owns the count, whoever owns the rest of the workload."""
    autoscaler = snapshot.autoscalers_by_workload.get(ref)
    if autoscaler is None or autoscaler.min_replicas >= replicas:
        return reverter_of(ref, snapshot)
    owner = controller_of(autoscaler.owners)
    if owner and owner.kind == "ScaledObject":
        target, lowest, highest = Ref(owner.kind, ref.namespace, owner.name), "minReplicaCount", "maxReplicaCount"
        # KEDA copies a ScaledObject's marks to its HPA.
        further = _manager(autoscaler.managed_by, target, snapshot) if autoscaler.managed_by else None
    else:
        target, lowest, highest = autoscaler.ref, "minReplicas", "maxReplicas"
        further = owner_of(autoscaler, snapshot)
    if further and not further.holds_for_now:
        return further
    spec = {lowest: replicas}
    if autoscaler.max_replicas is not None and autoscaler.max_replicas < replicas:
        spec[highest] = replicas
    reverter = further or Reverter(f"{named(target)} would revert `kubectl scale`.", target)
    summary = f"set {' and '.join(spec)}: {replicas} on {named(target)}"
    patch = {"spec": spec}
    redirect = Description(summary, f"spec.{lowest}", "", patch_command(target, patch), patch, patched=(target,))
    return replace(reverter, redirect=redirect)


def owner_of_request(
    ref: Ref, container: str, resource: str, running: int, wanted: Resources, snapshot: Snapshot
) -> Reverter | None:
    """Return what would undo a cut from `running`, which admission may have put in the pods, to `wanted`."""
    for vpa in snapshot.usage.vertical_autoscalers.get(ref, ()):
        if vpa.sets(container, resource):
            return Reverter(f"{named(vpa.ref)} sets this request in each new pod: see its resourcePolicy.", vpa.ref)
    workload = snapshot.workloads.get(ref)
    if workload is None or workload.template is None:
        return None
    declared = next((each for each in workload.template.containers if each.name == container), None)
    if declared is None:
        project, injected = _injector_of(container), running_container(ref, container, snapshot)
        if project and project.limit_annotations and injected:
            return _all_annotations(project, injected, wanted)
        return injected_container(container, resource)
    # A request that is left out defaults to the limit, and then to a LimitRange's.
    written = dict(declared.requests).get(resource, dict(declared.limits).get(resource))
    defaults = (bounds.default_request.get(resource) for bounds in snapshot.usage.bounds_in(ref.namespace))
    if written == running or (written is None and running in defaults):
        return owner_of(workload, snapshot)
    in_template = "no such request" if written is None else exact_quantity(resource, written)
    return Reverter(
        f"The pod template has {in_template}. If a webhook or a LimitRange changes that, change it there. If the pod "
        "was resized in place, resize it back or restart it: its successor follows the template."
    )


def running_container(workload: Ref, name: str, snapshot: Snapshot) -> Container | None:
    containers = (each for pod in snapshot.running_pods(workload) for each in pod.shape.containers)
    return next((each for each in containers if each.name == name), None)


def injected_container(container: str, resource: str) -> Reverter:
    project = _injector_of(container)
    if project is None:
        where = "the settings of the webhook that adds it"
    elif project.limit_annotations:
        where = f"the pod annotations {listed(project.request_annotations + project.limit_annotations, 4)} (all four)"
    else:
        where = f"the pod annotation {project.request_annotations[resource != 'cpu']}, or the injector's defaults"
    return Reverter(f"{container} is injected, and is not in the pod template. Its request is set in {where}.")


def _injector_of(container: str) -> Project | None:
    return next((project for project in PROJECTS if project.sidecar == container), None)


def _all_annotations(project: Project, container: Container, wanted: Resources) -> Reverter:
    """Name every annotation, for an injector that drops all its defaults once one is set."""
    settings = [
        f"{annotation}={exact_quantity(resource, amounts[resource])}"
        for annotations, amounts in (
            (project.request_annotations, {**dict(container.requests), **wanted}),
            (project.limit_annotations, dict(container.limits)),
        )
        for annotation, resource in zip(annotations, ("cpu", "memory"), strict=True)
        if resource in amounts
    ]
    return Reverter(
        f"{container.name} is injected. Set these pod annotations together, since with any one {project.name} drops "
        f"its defaults for the rest: {' '.join(settings)}"
    )


def _group(owner: Owner) -> str:
    return owner.api_version.rpartition("/")[0]


def _operator(source: Ref, project: Project | None, edited: Ref, owner: str) -> Reverter:
    setting = project.pdb_setting if project and edited.kind == "PodDisruptionBudget" else ""
    where = f"see {setting}" if setting else "change it there"
    return Reverter(f"{owner} owns it, and would revert a direct edit: {where}.", source)


def _manager(manager: Manager, edited: Ref, snapshot: Snapshot) -> Reverter | None:
    tool, source, project, manages = manager.tool, manager.source, manager.project, "manages"
    if manager.application and snapshot.argo_cd_namespace:
        tool, source, manages = Tool.ARGO_CD, manager.application, "probably manages"
    if tool is None:
        return None
    if tool is Tool.OPERATOR and project:
        return _operator(source, project, edited, f"{project.name} ({named(source)})")
    if tool is Tool.RENDERER:
        renderer = project.installer if project else "whatever rendered it"
        warning = f"{named(edited)} was rendered from a chart: change it in {renderer}, or its next run reverts this."
        return Reverter(warning, holds_for_now=True)
    if tool in (Tool.AKS, Tool.ADDON_MANAGER):
        return Reverter(f"{tool.value} would revert a direct edit: use the add-on's settings, if it has any.", source)
    if tool is Tool.EKS:
        warning = (
            f"An update of the EKS add-on {source.name} would revert this, or fail with a conflict: set it in its "
            "configuration values."
        )
        return Reverter(warning, source, holds_for_now=True)
    if not source.namespace:
        usual = (snapshot.argo_cd_namespace or "argocd") if tool is Tool.ARGO_CD else edited.namespace
        source = source._replace(namespace=usual)
    warning = f"{tool.value} {manages} {named(edited)} and would revert this: change {named(source)}."
    if tool is Tool.HELM:
        warning += " On Helm 4 the next upgrade fails with a conflict instead, unless given --force-conflicts."
    is_plain = tool is not Tool.HELM and manages == "manages"
    return Reverter(warning, source, holds_for_now=True, tool=tool.value if is_plain else "")
