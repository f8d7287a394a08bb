"""Finding the pods of Karpenter's controller, and which of them leads."""

from collections.abc import Sequence

from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.settings import Settings
from kubectl_consolidate.sources.live.api import Api
from kubectl_consolidate.sources.live.resources import PODS
from kubectl_consolidate.sources.parse.deployment import DEFAULT_LEASE, Controller
from kubectl_consolidate.sources.parse.values import Raw
from kubectl_consolidate.value import Value

# Where to look when the Deployment was not found, or could not be read.
USUAL_CONTROLLER = Controller(
    Settings(), {"app.kubernetes.io/name": "karpenter"}, lease=Ref("Lease", "kube-system", DEFAULT_LEASE.name)
)


class Replica(Value):
    namespace: str
    name: str
    node: str

    @property
    def path(self) -> str:
        return f"{PODS.path(self.namespace)}/{self.name}"

    def is_holder(self, identity: str) -> bool:
        """A Lease's holder is `<hostname>_<uuid>`, and a pod on the host's network has its node's name."""
        hostname = identity.rpartition("_")[0]
        return bool(hostname) and hostname in (self.name, self.node, self.node.partition(".")[0])


def controller_pods(api: Api, controller: Controller, field_selector: str = "") -> Sequence[Raw]:
    deployment = controller.settings.deployment
    labels = controller.pod_labels or USUAL_CONTROLLER.pod_labels
    selector = ",".join(f"{key}={value}" for key, value in sorted(labels.items()))
    query = {"labelSelector": selector, "fieldSelector": field_selector}
    return api.list_all(PODS, query, namespace=deployment.namespace if deployment else "").items


def running_replicas(api: Api, controller: Controller, holder: str) -> list[Replica]:
    """The holder of the Lease comes first."""
    pods = controller_pods(api, controller, "status.phase=Running")
    replicas = (
        Replica(pod["metadata"]["namespace"], pod["metadata"]["name"], pod["spec"].get("nodeName", "")) for pod in pods
    )
    return sorted(replicas, key=lambda replica: (not replica.is_holder(holder), replica.namespace, replica.name))
