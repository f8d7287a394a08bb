"""Reads the labels and annotations by which tools mark the objects that they manage."""

from kubectl_consolidate.cluster.managers import PROJECTS, Manager, Tool
from kubectl_consolidate.cluster.meta import Labels, Ref
from kubectl_consolidate.sources.parse.schema import Typed

_MANAGED_BY = "app.kubernetes.io/managed-by"
_INSTANCE = "app.kubernetes.io/instance"
_NAME = "app.kubernetes.io/name"
_ADDON_MODE = "addonmanager.kubernetes.io/mode"
_AKS_MANAGED_BY = "kubernetes.azure.com/managedby"
_EKS_COMPONENT = "eks.amazonaws.com/component"
_ARGO_INSTANCE = "argocd.argoproj.io/instance"
_ARGO_TRACKING = "argocd.argoproj.io/tracking-id"
HELM_RELEASE = "meta.helm.sh/release-name"
_HELM_NAMESPACE = "meta.helm.sh/release-namespace"
_FLUX_KINDS = {"helm.toolkit.fluxcd.io": "HelmRelease", "kustomize.toolkit.fluxcd.io": "Kustomization"}
_UNKNOWN = Ref("", "", "")

# The marks that name a tool, and those that name something of the user's.
TOOL_LABELS = (_MANAGED_BY, _ADDON_MODE, _AKS_MANAGED_BY, *(each.mark[0] for each in PROJECTS if each.mark[0]))
NAMING_LABELS = (
    _INSTANCE,
    _ARGO_INSTANCE,
    _EKS_COMPONENT,
    _NAME,
    *(each.naming_label for each in PROJECTS if each.naming_label),
    *(f"{group}/{key}" for group in _FLUX_KINDS for key in ("name", "namespace")),
)
NAMING_ANNOTATIONS = (_ARGO_TRACKING, HELM_RELEASE, _HELM_NAMESPACE)


def parse_manager(metadata: Typed) -> Manager | None:
    labels, annotations = metadata.labels, metadata.annotations
    if not labels and not annotations:
        return None
    known = _project(labels, annotations, metadata.namespace)
    if known and known.tool is not Tool.RENDERER:
        return known
    # A cloud or a GitOps tool comes before Helm, because it is what reverts an edit to a chart that it installed.
    return _cloud(labels, metadata.name) or _git_ops(labels, annotations) or _helm(labels, annotations, known)


def _project(labels: Labels, annotations: Labels, namespace: str) -> Manager | None:
    release = annotations.get(HELM_RELEASE, "")
    for project in PROJECTS:
        if project.release_prefix and release.startswith(project.release_prefix):
            return Manager(Tool(project.name), Ref("Addon", "", release))
        if labels.get(project.mark[0]) != project.mark[1]:
            continue
        if project.installer:
            return Manager(Tool.RENDERER, _UNKNOWN, project)
        if name := labels.get(project.naming_label, ""):
            return Manager(Tool.OPERATOR, Ref(project.resource[1], namespace, name), project)
    return None


def _cloud(labels: Labels, name: str) -> Manager | None:
    if labels.get(_AKS_MANAGED_BY) == "aks" and labels.get(_ADDON_MODE) != "EnsureExists":
        return Manager(Tool.AKS, Ref("Addon", "", name))
    # In the other mode, EnsureExists, edits are left alone.
    if labels.get(_ADDON_MODE) == "Reconcile":
        return Manager(Tool.ADDON_MANAGER, Ref("Addon", "", name))
    if labels.get(_MANAGED_BY, "").lower() == "eks" or _EKS_COMPONENT in labels:
        return Manager(Tool.EKS, Ref("Addon", "", labels.get(_EKS_COMPONENT) or labels.get(_NAME) or name))
    return None


def _git_ops(labels: Labels, annotations: Labels) -> Manager | None:
    # A tracking ID is APPLICATION:GROUP/KIND:NAMESPACE/NAME.
    if application := annotations.get(_ARGO_TRACKING, "").partition(":")[0] or labels.get(_ARGO_INSTANCE, ""):
        return Manager(Tool.ARGO_CD, _application(application))
    for group, kind in _FLUX_KINDS.items():
        if name := labels.get(f"{group}/name", ""):
            return Manager(Tool.FLUX, Ref(kind, labels.get(f"{group}/namespace", ""), name))
    return None


def _helm(labels: Labels, annotations: Labels, installer: Manager | None) -> Manager | None:
    if release := annotations.get(HELM_RELEASE, ""):
        return Manager(Tool.HELM, Ref("Release", annotations.get(_HELM_NAMESPACE, ""), release))
    # Helm annotates all that it installs, so any other chart was only rendered. That is how Argo CD uses charts, and
    # before 3.0 it tracked objects by the instance label alone.
    tool = Tool.RENDERER if labels.get(_MANAGED_BY) == "Helm" else None
    application = _application(instance) if (instance := labels.get(_INSTANCE, "")) else None
    return installer or (Manager(tool, _UNKNOWN, application=application) if tool or application else None)


def _application(written: str) -> Ref:
    # An Application outside Argo CD's own namespace is written NAMESPACE_NAME.
    namespace, _, name = written.rpartition("_")
    return Ref("Application", namespace, name)
