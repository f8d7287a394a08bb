"""The queries for one namespace, and the history of each container that they add up to."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from math import ceil

from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.owners import controller_of, workload_of
from kubectl_consolidate.cluster.pods import Pod
from kubectl_consolidate.cluster.usage import CPU_PERCENTILE, UsageHistory
from kubectl_consolidate.cluster.workloads import Workload
from kubectl_consolidate.sources.prometheus.client import Prometheus, matchers

MEMORY = "container_memory_working_set_bytes"
_DAYS = 14
# The days covered are counted in steps of this many seconds.
_STEP = 900
_MOST_STEPS = _DAYS * 86400 // _STEP

_Figures = dict[tuple[str, str], float]  # by pod and container

# How each kind names its pods, for a cluster without kube-state-metrics. Kubernetes leaves vowels out of a hash.
_POD_NAMES = {
    "Job": re.compile(r"(.+-\d{8})-\w{5}"),
    "ReplicaSet": re.compile(r"(.+-[0-9b-df-hj-np-tv-z]{6,10})-\w{5}"),
    "StatefulSet": re.compile(r"(.+)-\d+"),
    "DaemonSet": re.compile(r"(.+)-\w{5}"),
}


class PodLineage:
    """The way from a namespace's past pods to the workloads that still run there. Today's may cover only hours."""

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
        """Return a pod's workload, by its name or by the kind and name of the owner that kube-state-metrics gave."""
        if pod in self._by_pod:
            return self._by_pod[pod]
        by_name = [(kind, match[1]) for kind, form in _POD_NAMES.items() if (match := form.fullmatch(pod))]
        for kind, name in [recorded_owner] if recorded_owner else by_name:
            if workload := self._by_owner.get((kind, name)) or self._by_stem.get((kind, _stem(name))):
                return workload
        return None


def _stem(name: str) -> str:
    return name.rpartition("-")[0]


def read_histories(prometheus: Prometheus, labels: Mapping[str, str], lineage: PodLineage) -> list[UsageHistory]:
    """Return the history of each container. `labels` select one namespace of one cluster."""

    def by_container(query: str) -> _Figures:
        found = prometheus.query(query)
        return {(each.labels.get("pod", ""), each.labels.get("container", "")): each.value for each in found}

    scope = matchers(labels)
    containers = f'{{{scope},container!="",container!="POD"}}'
    # A sum would count a kubelet twice if it is scraped twice.
    highest = "max by (pod, container)"
    rate = f"{highest} (rate(container_cpu_usage_seconds_total{containers}[5m]))"
    present = f"{highest} ({MEMORY}{containers})"
    killed = f'kube_pod_container_status_last_terminated_reason{{{scope},reason="OOMKilled"}}'

    cores = by_container(f"quantile_over_time({CPU_PERCENTILE / 100}, ({rate})[{_DAYS}d:5m])")
    # Raw samples, because a subquery would step over a spike.
    peaks = by_container(f"{highest} (max_over_time({MEMORY}{containers}[{_DAYS}d]))")
    counts = by_container(f"count_over_time(({present})[{_DAYS}d:{_STEP}s])")
    last_seen = by_container(f"max_over_time(timestamp({present})[{_DAYS}d:{_STEP}s])")
    kills = by_container(f"{highest} (max_over_time({killed}[{_DAYS}d])) > 0")
    owners = _recorded_owners(prometheus, scope)

    replicas: defaultdict[tuple[Ref, str], list[tuple[str, str]]] = defaultdict(list)
    for pod, container in sorted({*cores, *peaks, *kills}):
        if workload := lineage.workload_of(pod, owners.get(pod)):
            replicas[workload, container].append((pod, container))
    histories = []
    for (workload, container), keys in replicas.items():
        used = {}
        for resource, figures, scale in (("cpu", cores, 1000), ("memory", peaks, 1)):
            if amounts := [figures[key] * scale for key in keys if key in figures]:
                used[resource] = ceil(round(max(amounts), 3))
        days = _days_covered([(last_seen.get(key, 0), counts.get(key, 0)) for key in keys])
        histories.append(UsageHistory(workload, container, days, used, any(key in kills for key in keys)))
    return histories


def _recorded_owners(prometheus: Prometheus, scope: str) -> dict[str, tuple[str, str]]:
    found = prometheus.query(
        f"max by (pod, owner_kind, owner_name) (last_over_time(kube_pod_owner{{{scope}}}[{_DAYS}d]))"
    )
    return {labels.get("pod", ""): (labels.get("owner_kind", ""), labels.get("owner_name", "")) for labels, _ in found}


def _days_covered(lives: list[tuple[float, float]]) -> float:
    """Take when each pod was last seen, and at how many steps. Replicas that ran side by side count once."""
    steps: set[int] = set()
    for last_seen, count in lives:
        last = round(last_seen / _STEP)
        steps.update(range(last, last - min(round(count), _MOST_STEPS), -1))
    # A pod that lived between two steps was still seen.
    return min(max(len(steps), 1), _MOST_STEPS) * _STEP / 86400
