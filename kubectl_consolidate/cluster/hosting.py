"""Services that run Karpenter out of sight, so that their users can neither read nor change its settings."""

from kubectl_consolidate.cluster.nodes import NodePool
from kubectl_consolidate.cluster.snapshot import Snapshot

AUTO_MODE = "EKS Auto Mode"
AUTO_MODE_GROUP = "eks.amazonaws.com"
NODE_AUTO_PROVISIONING = "AKS Node Auto Provisioning"


def hosting_service(snapshot: Snapshot, pool: NodePool) -> str:
    """Return the name of the service that runs this pool's controller, or "" if the user does."""
    group = pool.node_class.group
    if group == AUTO_MODE_GROUP:
        return AUTO_MODE
    # Azure's provider can also be self-hosted, and then it has a Deployment.
    if group == "karpenter.azure.com" and not snapshot.settings.deployment and "Deployment" not in snapshot.unreadable:
        return NODE_AUTO_PROVISIONING
    return ""
