"""The workload of a pod that may be gone. Where nodes are consolidated, today's pods cover only hours."""

import re
from collections.abc import Iterable, Mapping

from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.owners import controller_of, workload_of
from kubectl_consolidate.cluster.pods import Pod
from kubectl_consolidate.cluster.workloads import Workload

# How each kind names its pods, for a cluster without kube-state-metrics. Kubernetes leaves vowels out of a hash.
_POD_NAMES = {
    "Job": re.compile(r"(.+-\d{8})-\w{5}"),
    "ReplicaSet": re.compile(r"(.+-[0-9b-df-hj-np-tv-z]{6,10})-\w{5}"),
    "StatefulSet": re.compile(r"(.+)-\d+"),
    "DaemonSet": re.compile(r"(.+)-\w{5}"),
}


class PodLineage:
    """Traces the pods of one namespace to the workloads that still run there."""

    def __init__(self, pods: Iterable[Pod], workloads: Mapping[Ref, Workload]) -> None:
        self._by_pod: dict[str, Ref] = {}
        self._by_owner: dict[tuple[str, str], Ref] = {}
        # Each ReplicaSet of a Deployment, and each Job of a CronJob, has the same name up to the last dash.
        self._by_stem: dict[tuple[str, str], Ref] = {}
        for pod in pods:
            workload = self._by_pod[pod.name] = workload_of(pod, workloads)
            if (owner := controller_of(pod.owners)) and not pod.mirror:
                self._by_owner[owner.kind, owner.name] = workload
                if owner.kind != workload.kind:
                    self._by_stem[owner.kind, _stem(owner.name)] = workload

    def workload_of(self, pod: str, recorded_owner: tuple[str, str] | None) -> Ref | None:
        """`recorded_owner` is the kind and name that kube-state-metrics gave, if any."""
        if pod in self._by_pod:
            return self._by_pod[pod]
        by_name = [(kind, match[1]) for kind, form in _POD_NAMES.items() if (match := form.fullmatch(pod))]
        for kind, name in [recorded_owner] if recorded_owner else by_name:
            if workload := self._by_owner.get((kind, name)) or self._by_stem.get((kind, _stem(name))):
                return workload
        return None


def _stem(name: str) -> str:
    return name.rpartition("-")[0]
