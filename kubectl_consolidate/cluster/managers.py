"""The tools and operators that keep an object as their own source describes it."""

from enum import Enum

from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.projects import Project
from kubectl_consolidate.value import Value


class Tool(Enum):
    ARGO_CD = "Argo CD"
    FLUX = "Flux"
    HELM = "Helm"
    EKS = "EKS"
    AKS = "AKS"
    ADDON_MANAGER = "The cluster's add-on manager"
    OPERATOR = "An operator"
    RENDERER = "Whatever rendered its chart"


class Manager(Value):
    """What an object's labels and annotations say of where it comes from."""

    tool: Tool | None  # None if only `application` is known
    source: Ref  # its namespace, or even its name, is empty if the marks do not give it
    project: Project | None = None
    # The Application that the marks would name, which means nothing unless Argo CD runs in the cluster.
    application: Ref | None = None
