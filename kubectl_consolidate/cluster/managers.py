"""The tools and operators that keep an object as their own source describes it. A new one is a row of `PROJECTS`."""

import re
from enum import Enum

from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.value import Value


class Project(Value):
    name: str
    # An operator: the group and kind of its resource, and where it is told what to do about PDBs.
    resource: tuple[str, str] = ("", "")
    pdb_setting: str = ""
    # A label that it puts on what it makes, and for an operator the label that names its resource.
    mark: tuple[str, str] = ("", "")
    naming_label: str = ""
    # It only renders a chart and applies it, with this program.
    installer: str = ""
    # A cloud: how the names of its own Helm releases start.
    release_prefix: str = ""
    # An injector: its container, and the pod annotations for that container's cpu and memory.
    sidecar: str = ""
    request_annotations: tuple[str, ...] = ()
    limit_annotations: tuple[str, ...] = ()  # only if setting one annotation drops the defaults of all four


PROJECTS = (
    Project("AKS", release_prefix="aks-managed-"),
    Project("CloudNativePG", resource=("postgresql.cnpg.io", "Cluster"), pdb_setting="its spec.enablePDB"),
    Project(
        "Dapr", sidecar="daprd", request_annotations=("dapr.io/sidecar-cpu-request", "dapr.io/sidecar-memory-request")
    ),
    Project(
        "ECK", resource=("elasticsearch.k8s.elastic.co", "Elasticsearch"), pdb_setting="its spec.podDisruptionBudget"
    ),
    Project(
        "Istio",
        mark=("operator.istio.io/managed", "Reconcile"),
        installer="istioctl",
        sidecar="istio-proxy",
        request_annotations=("sidecar.istio.io/proxyCPU", "sidecar.istio.io/proxyMemory"),
        limit_annotations=("sidecar.istio.io/proxyCPULimit", "sidecar.istio.io/proxyMemoryLimit"),
    ),
    Project(
        "Linkerd",
        sidecar="linkerd-proxy",
        request_annotations=("config.linkerd.io/proxy-cpu-request", "config.linkerd.io/proxy-memory-request"),
    ),
    Project(
        "Vault",
        sidecar="vault-agent",
        request_annotations=("vault.hashicorp.com/agent-requests-cpu", "vault.hashicorp.com/agent-requests-mem"),
    ),
    Project(
        "Zalando's Postgres operator",
        resource=("acid.zalan.do", "postgresql"),
        pdb_setting="enable_pod_disruption_budget in the operator's configuration",
        mark=("application", "spilo"),
        naming_label="cluster-name",
    ),
)


# The programs that must not get a second replica, by the last part of their image's name.
_ELECT_NO_LEADER = ("dex", "external-dns", "grafana", "grafana-enterprise", "grafana-oss", "jenkins", "pushgateway")
_DATABASES = ("mariadb", "mongo", "mongodb", "mysql", "postgres", "postgresql", "rabbitmq", "redis", "valkey")
_MARK = "runs-alone"
# `redis` in `docker.io/library/redis:7@sha256:...`
_PROGRAM = re.compile(r"^((?:[^@]*/)?)([^:@]*)")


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


def runs_alone(image: str) -> bool:
    return _PROGRAM.findall(image)[0][1] in (_MARK, *_ELECT_NO_LEADER, *_DATABASES)


def marked_as_running_alone(image: str) -> str:
    """Return a name for a redacted image that tells this much, but not which program it is."""
    return _PROGRAM.sub(rf"\1\2/{_MARK}", image)
