"""What would undo an edit that is made with kubectl, and where to make the edit instead."""

from dataclasses import replace

from kubectl_consolidate.cluster.hosting import AUTO_MODE, hosting_service
from kubectl_consolidate.cluster.kinds import BUILT_IN_KINDS
from kubectl_consolidate.cluster.managers import Manager, Tool
from kubectl_consolidate.cluster.meta import Owner, Ref
from kubectl_consolidate.cluster.nodes import NodePool
from kubectl_consolidate.cluster.owners import controller_of
from kubectl_consolidate.cluster.series import ONE_OFF_KINDS, is_series
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.workloads import Autoscaler, Pdb, Workload
from kubectl_consolidate.edits.commands import Patch
from kubectl_consolidate.text.phrases import named
from kubectl_consolidate.value import Value

_AUTO_MODE_POOLS = ("general-purpose", "system")
# These own objects so that they are deleted together, and never rewrite them.
_PASSIVE_OWNER_GROUPS = ("", "apps", "batch")
# Where an operator's resource has a setting for its PDBs, by the resource's group and kind.
_PDB_SETTINGS = {
    ("postgresql.cnpg.io", "Cluster"): "spec.enablePDB",
    ("elasticsearch.k8s.elastic.co", "Elasticsearch"): "spec.podDisruptionBudget",
}
# The pod annotations that set an injected container's cpu and memory requests.
_INJECTOR_ANNOTATIONS = {
    "istio-proxy": ("sidecar.istio.io/proxyCPU", "sidecar.istio.io/proxyMemory"),
    "linkerd-proxy": ("config.linkerd.io/proxy-cpu-request", "config.linkerd.io/proxy-memory-request"),
    "daprd": ("dapr.io/sidecar-cpu-request", "dapr.io/sidecar-memory-request"),
    "vault-agent": ("vault.hashicorp.com/agent-requests-cpu", "vault.hashicorp.com/agent-requests-mem"),
}


class Redirect(Value):
    """An edit of another object that has the same effect, and lasts."""

    summary: str
    target: Ref
    field: str
    patch: Patch


class Reverter(Value):
    warning: str
    edit_at: Ref | None = None  # None if no object of the cluster holds the setting
    # Whether the edit holds until the next sync or upgrade. If not, its command and patch are of no use.
    holds_for_now: bool = False
    stand_in: str = ""  # what to make the edit on, if the user may not edit its target at all
    redirect: Redirect | None = None


def owner_of(edited: Workload | Pdb | NodePool | Autoscaler, snapshot: Snapshot) -> Reverter | None:
    """An operator comes before any marks, which it may have copied from its own resource."""
    owner = controller_of(edited.owners)
    if owner and _group(owner) not in _PASSIVE_OWNER_GROUPS:
        return _operator(owner, edited.ref)
    return _manager(edited.managed_by, edited.ref, snapshot) if edited.managed_by else None


def owner_of_workload(ref: Ref, snapshot: Snapshot) -> Reverter | None:
    workload = snapshot.workloads.get(ref)
    return owner_of(workload, snapshot) if workload else None


def owner_of_pods(workload: Ref, snapshot: Snapshot) -> Reverter | None:
    """For an edit of running pods, which lasts until they are made again from their source."""
    if is_series(workload) and workload.kind in ONE_OFF_KINDS:
        return None  # no object makes these runs
    reverter = owner_of_workload(workload, snapshot)
    source = reverter.edit_at if reverter else None
    if workload.kind not in BUILT_IN_KINDS:
        source = workload
    if source is None:
        return None
    return Reverter(f"New pods follow {named(source)}: change it there too.", source, holds_for_now=True)


def owner_of_pool(pool: NodePool, snapshot: Snapshot) -> Reverter | None:
    marked = pool.managed_by is not None and pool.managed_by.tool is Tool.EKS
    if hosting_service(snapshot, pool) == AUTO_MODE and (marked or pool.name in _AUTO_MODE_POOLS):
        return Reverter(
            f"{AUTO_MODE} does not let you edit {pool.name}. Copy it under another name, with a higher weight. "
            "The change reaches only the nodes that the copy launches.",
            stand_in="a NodePool of your own",
        )
    return owner_of(pool, snapshot)


def owner_of_replicas(ref: Ref, replicas: int, snapshot: Snapshot) -> Reverter | None:
    """An autoscaler owns the replica count, whoever owns the rest of the workload."""
    autoscaler = snapshot.autoscalers_by_workload.get(ref)
    if autoscaler is None or autoscaler.min_replicas >= replicas:
        return owner_of_workload(ref, snapshot)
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
    return replace(reverter, redirect=Redirect(summary, target, f"spec.{lowest}", {"spec": spec}))


def owner_of_request(ref: Ref, container: str, resource: str, running: int, snapshot: Snapshot) -> Reverter | None:
    """`running` is the request that the pods have, which admission may have put there."""
    for vpa in snapshot.usage.vertical_autoscalers.get(ref, ()):
        if vpa.sets(container, resource):
            return Reverter(f"{named(vpa.ref)} sets this request in each new pod: see its resourcePolicy.", vpa.ref)
    workload = snapshot.workloads.get(ref)
    if workload is None or workload.template is None:
        return None
    declared = next((each for each in workload.template.containers if each.name == container), None)
    if declared is None:
        return injected_container(container, resource)
    # A request that is left out defaults to the limit, and then to a LimitRange's.
    written = dict(declared.requests).get(resource, dict(declared.limits).get(resource))
    if written == running or (written is None and _is_default_request(ref.namespace, resource, running, snapshot)):
        return owner_of(workload, snapshot)
    return Reverter("This request is not in the pod template: a webhook or a LimitRange sets it, so change it there.")


def _is_default_request(namespace: str, resource: str, amount: int, snapshot: Snapshot) -> bool:
    return any(bounds.default_request.get(resource) == amount for bounds in snapshot.usage.bounds_in(namespace))


def injected_container(container: str, resource: str) -> Reverter:
    where = "the settings of the webhook that adds it"
    if annotations := _INJECTOR_ANNOTATIONS.get(container):
        for_cpu, for_memory = annotations
        where = f"the pod annotation {for_cpu if resource == 'cpu' else for_memory}, or the injector's defaults"
    return Reverter(f"{container} is injected, and is not in the pod template. Its request is set in {where}.")


def _group(owner: Owner) -> str:
    return owner.api_version.rpartition("/")[0]


def _operator(owner: Owner, edited: Ref) -> Reverter:
    source = Ref(owner.kind, edited.namespace, owner.name)
    setting = _PDB_SETTINGS.get((_group(owner), owner.kind)) if edited.kind == "PodDisruptionBudget" else None
    where = f"see its {setting}" if setting else "change it there"
    return Reverter(f"{named(source)} owns it, and would revert a direct edit: {where}.", source)


def _manager(manager: Manager, edited: Ref, snapshot: Snapshot) -> Reverter | None:
    tool, source = manager.tool, manager.source
    if manager.only_if_installed and not snapshot.argo_cd_namespace:
        return None
    if tool in (Tool.AKS, Tool.ADDON_MANAGER):
        return Reverter(f"{tool.value} would revert a direct edit: use the add-on's settings, if it has any.", source)
    if tool is Tool.EKS:
        warning = f"An update of the EKS add-on {source.name} would revert this: set it in its configuration values."
        return Reverter(warning, source, holds_for_now=True)
    if not source.name:
        return Reverter(f"Helm manages {named(edited)} and would revert this: change it there.", holds_for_now=True)
    if not source.namespace:
        usual = (snapshot.argo_cd_namespace or "argocd") if tool is Tool.ARGO_CD else edited.namespace
        source = source._replace(namespace=usual)
    manages = "manages" if manager.certain else "probably manages"
    warning = f"{tool.value} {manages} {named(edited)} and would revert this: change {named(source)}."
    return Reverter(warning, source, holds_for_now=True)
