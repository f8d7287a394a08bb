"""The tools and operators that keep an object as their own source describes it."""

from enum import Enum

from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.value import Value


class Tool(Enum):
    ARGO_CD = "Argo CD"
    FLUX = "Flux"
    HELM = "Helm"
    EKS = "EKS"
    AKS = "AKS"
    ADDON_MANAGER = "The cluster's add-on manager"


class Manager(Value):
    """What an object's labels and annotations say of where it comes from."""

    tool: Tool
    source: Ref  # its namespace, or even its name, is empty if the marks do not give it
    certain: bool = True  # false if the marks would also suit another tool
    only_if_installed: bool = False  # true if the marks mean nothing unless the tool runs in the cluster
