"""The kinds that are read, and where the API serves them."""

from kubectl_consolidate.value import Value


class Resource(Value):
    """A kind, and its place in the API."""

    kind: str
    api_version: str
    plural: str

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    def path(self, namespace: str = "") -> str:
        root = "/apis" if self.group else "/api"
        scope = f"/namespaces/{namespace}" if namespace else ""
        return f"{root}/{self.api_version}{scope}/{self.plural}"

    def permission(self, verb: str) -> str:
        """Return the permission as `kubectl auth can-i` takes it."""
        return f"{verb} {self.plural}.{self.group}" if self.group else f"{verb} {self.plural}"


NODES = Resource("Node", "v1", "nodes")
PODS = Resource("Pod", "v1", "pods")
EVENTS = Resource("Event", "v1", "events")
NODE_CLAIMS = Resource("NodeClaim", "karpenter.sh/v1", "nodeclaims")
NODE_POOLS = Resource("NodePool", "karpenter.sh/v1", "nodepools")
LEASES = Resource("Lease", "coordination.k8s.io/v1", "leases")
POD_TEMPLATES = Resource("PodTemplate", "v1", "podtemplates")
VOLUME_ATTACHMENTS = Resource("VolumeAttachment", "storage.k8s.io/v1", "volumeattachments")
SERVICES = Resource("Service", "v1", "services")

# Without one of these there is no answer at all.
ESSENTIAL_KINDS = ("Node", "NodeClaim", "NodePool", "Pod")

# In the order of asking: the longest list, then those that others wait for. Each NodePool names its own node class.
ALWAYS_LISTED = (
    PODS,
    Resource("Deployment", "apps/v1", "deployments"),
    NODE_POOLS,
    EVENTS,
    NODE_CLAIMS,
    NODES,
    Resource("ReplicaSet", "apps/v1", "replicasets"),
    Resource("StatefulSet", "apps/v1", "statefulsets"),
    Resource("DaemonSet", "apps/v1", "daemonsets"),
    Resource("Job", "batch/v1", "jobs"),
    Resource("CronJob", "batch/v1", "cronjobs"),
    Resource("PodDisruptionBudget", "policy/v1", "poddisruptionbudgets"),
    Resource("HorizontalPodAutoscaler", "autoscaling/v2", "horizontalpodautoscalers"),
    SERVICES,
    Resource("ResourceQuota", "v1", "resourcequotas"),
    Resource("Namespace", "v1", "namespaces"),
    Resource("PersistentVolumeClaim", "v1", "persistentvolumeclaims"),
    Resource("PersistentVolume", "v1", "persistentvolumes"),
    Resource("StorageClass", "storage.k8s.io/v1", "storageclasses"),
    Resource("CSINode", "storage.k8s.io/v1", "csinodes"),
    Resource("LimitRange", "v1", "limitranges"),
)

# By group and kind. Most clusters lack them.
OPTIONAL_CRDS = (
    ("karpenter.sh", "NodeOverlay"),
    ("autoscaling.x-k8s.io", "CapacityBuffer"),
    ("autoscaling.k8s.io", "VerticalPodAutoscaler"),
)

# No verdict depends on these, so a report does without them unremarked. A fix says what it could not check.
ADVISORY_KINDS = ("LimitRange", "PodMetrics", "ResourceQuota", "Service", "VerticalPodAutoscaler", "VolumeAttachment")
