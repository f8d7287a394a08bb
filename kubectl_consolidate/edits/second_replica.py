"""The signs that a Deployment must not get one more replica."""

import re

from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.workloads import Workload
from kubectl_consolidate.disruption.pdbs import scaled

_MARK = "runs-alone"
# Programs that elect no leader, or keep their data to themselves, by the last part of their image's name.
_RUN_ALONE = frozenset(
    (
        _MARK,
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
# `redis` in `docker.io/library/redis:7@sha256:...`
_PROGRAM = re.compile(r"^((?:[^@]*/)?)([^:@]*)")


def rules_out_another_replica(workload: Workload, snapshot: Snapshot) -> bool:
    """Return whether something shows that one more would do harm. That nothing does is no proof that it is safe."""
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
        or any(map(runs_alone, images))
    )


def runs_alone(image: str) -> bool:
    return _PROGRAM.findall(image)[0][1] in _RUN_ALONE


def marked_as_running_alone(image: str) -> str:
    """Return a name for a redacted image that tells this much, but not which program it is."""
    return _PROGRAM.sub(rf"\1\2/{_MARK}", image)
