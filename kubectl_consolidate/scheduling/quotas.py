"""Quota admission: the API server refuses to create a pod that would take its namespace past a ResourceQuota."""

from collections.abc import Iterator, Mapping
from functools import lru_cache

from kubectl_consolidate.cluster.meta import Ref, Resources, Selector
from kubectl_consolidate.cluster.pods import Pod, PodShape
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.workloads import ResourceQuota, resource_of
from kubectl_consolidate.scheduling.resources import add, admitted_requests, total_of
from kubectl_consolidate.value import Value, replace

_COMPUTE = ("cpu", "memory")


class QuotaRefusal(Value):
    """Why one quota does not admit a pod."""

    quota: Ref
    needed: tuple[tuple[str, int], ...] = ()  # each entry that is too low, with the amount that would do
    unset: tuple[str, ...] = ()  # the entries for which it demands a figure that some container lacks


class QuotaLedger:
    """What each quota has used, as pods come and go."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._used: dict[Ref, dict[str, int]] = {}

    def refusals(self, pod: Pod, count: int = 1) -> list[QuotaRefusal]:
        """Return each quota that does not admit that many more pods like this one."""
        refusals = []
        for quota in self._quotas_of(pod):
            used, charge = self._used_of(quota), _charge(pod, quota)
            wanted = ((name, used[name] + amount * count) for name, amount in charge.items() if amount)
            needed = tuple((name, amount) for name, amount in wanted if amount > quota.hard[name])
            # A LimitRange may fill in what a container lacks.
            has_defaults = self._snapshot.usage.bounds_in(pod.namespace) or "LimitRange" in self._snapshot.unreadable
            unset = () if has_defaults else tuple(name for name in quota.hard if _is_unset(name, pod.shape))
            if needed or unset:
                refusals.append(QuotaRefusal(quota.ref, needed, unset))
        return refusals

    def charge(self, pod: Pod, times: int = 1) -> None:
        for quota in self._quotas_of(pod):
            add(self._used_of(quota), _charge(pod, quota), times)

    def release(self, pod: Pod) -> None:
        self.charge(pod, -1)

    def result(self) -> Mapping[str, tuple[ResourceQuota, ...]]:
        """Return the snapshot's quotas with what they have used by now."""
        if not self._used:
            return self._snapshot.quotas
        return {
            namespace: tuple(replace(each, used=self._used.get(each.ref, each.used)) for each in quotas)
            for namespace, quotas in self._snapshot.quotas.items()
        }

    def _quotas_of(self, pod: Pod) -> Iterator[ResourceQuota]:
        return (quota for quota in self._snapshot.quotas.get(pod.namespace, ()) if _covers(quota, pod))

    def _used_of(self, quota: ResourceQuota) -> dict[str, int]:
        if quota.ref not in self._used:
            used = dict.fromkeys(quota.hard, 0)
            if not used.keys() <= quota.used.keys():
                pods = (pod for pod in self._snapshot.pods if pod.namespace == quota.ref.namespace and not pod.terminal)
                used |= total_of(_charge(pod, quota) for pod in pods if _covers(quota, pod))
            self._used[quota.ref] = used | dict(quota.used)
        return self._used[quota.ref]


def missing_replicas(workload: Ref, snapshot: Snapshot) -> list[QuotaRefusal]:
    """Return the quotas that keep a workload from having all the replicas that it wants today."""
    spec = snapshot.workloads.get(workload)
    if spec is None or workload.namespace not in snapshot.quotas:
        return []
    pods = snapshot.running_pods(workload)
    missing = (spec.replicas or 0) - len(pods)
    ledger = QuotaLedger(snapshot)
    return ledger.refusals(pods[0], missing) if pods and missing > 0 and ledger.refusals(pods[0]) else []


def _covers(quota: ResourceQuota, pod: Pod) -> bool:
    if not quota.scopes:
        return True
    shape = pod.shape
    asks = any(amount and name in _COMPUTE for name, amount in admitted_requests(shape).items())
    scopes = {
        "NotBestEffort" if asks else "BestEffort": "",
        "Terminating" if pod.has_deadline else "NotTerminating": "",
    }
    if pod.priority_class:
        scopes["PriorityClass"] = pod.priority_class
    if any(term.namespaces or term.namespace_selector is not None for term in shape.affinity + shape.anti_affinity):
        scopes["CrossNamespacePodAffinity"] = ""
    return Selector(quota.scopes).matches(scopes)


def _charge(pod: Pod, quota: ResourceQuota) -> Resources:
    requests, limits = admitted_requests(pod.shape), _limits_of(pod.shape)
    return {name: (limits if name.startswith("limits.") else requests).get(resource_of(name), 0) for name in quota.hard}


@lru_cache(maxsize=4096)
def _limits_of(shape: PodShape) -> Resources:
    # Limits add up over containers as requests do.
    containers = tuple(replace(each, requests=(), in_status=None) for each in shape.containers)
    return admitted_requests(replace(shape, containers=containers, pod_requests=()))


def _is_unset(name: str, shape: PodShape) -> bool:
    resource = resource_of(name)
    if resource not in _COMPUTE or shape.pod_requests:
        return False
    stated = (each.limits if name.startswith("limits.") else each.limits + each.requests for each in shape.containers)
    return any(resource not in dict(amounts) for amounts in stated)
