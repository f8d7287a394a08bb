"""The pods of Karpenter's controller, and what they serve at /metrics."""

from tests.support import objects as o

_OFFERING = "karpenter_cloudprovider_instance_type_offering"
_PLACE = 'capacity_type="on-demand",zone="us-east-1a"'

STANDBY_METRICS = 'karpenter_build_info{version="1.8.2"} 1\nkarpenter_cluster_state_synced 0\n'
LEADER_METRICS = f"""\
karpenter_build_info{{version="1.8.2"}} 1
karpenter_cluster_state_synced 1
karpenter_voluntary_disruption_consolidation_timeouts_total{{consolidation_type="multi"}} 3
{_OFFERING}_available{{instance_type="m6i.xlarge",{_PLACE}}} 1
{_OFFERING}_price_estimate{{instance_type="m6i.xlarge",{_PLACE}}} 0.192
"""


def controller_pod(name, node="system"):
    return o.pod(name, node, namespace="kube-system", labels={"app.kubernetes.io/name": "karpenter"})
