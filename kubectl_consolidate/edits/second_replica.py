"""The signs that a Deployment must not get one more replica."""

from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.workloads import Workload
from kubectl_consolidate.disruption.pdbs import scaled

# Programs that elect no leader, or keep their data to themselves, by the last part of their image's name.
_RUN_ALONE = frozenset(
    (
        "dex",
        "external-dns",
        "grafana",
        "grafana-enterprise",
        "grafana-oss",
        "jenkins",
        "mariadb",
        "mongo",
        "mongodb",
        "mysql",
        "postgres",
        "postgresql",
        "pushgateway",
        "rabbitmq",
        "redis",
        "valkey",
    )
)


def rules_out_another_replica(workload: Workload, snapshot: Snapshot) -> bool:
    """Whether something shows that one more would do harm. That nothing does is no proof that it is safe."""
    pods = snapshot.running_pods(workload.ref)
    if any(pod.has_own_volume for pod in pods):
        return True
    if workload.replicas != 1:
        return False
    autoscaler = snapshot.autoscalers_by_workload.get(workload.ref)
    images = (each.image for pod in pods for each in pod.shape.containers if each.role == "main")
    return (
        workload.strategy.type == "Recreate"
        or scaled(workload.strategy.max_surge, 1) == 0
        or (autoscaler is not None and autoscaler.max_replicas == 1)
        or any(_program(image) in _RUN_ALONE for image in images)
    )


def _program(image: str) -> str:
    """Return `redis` for `docker.io/library/redis:7@sha256:...`."""
    return image.partition("@")[0].rpartition("/")[2].partition(":")[0]
