"""Why a PodDisruptionBudget allows no eviction, and whether that will last."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

from kubectl_consolidate.cluster.meta import Ref, is_true
from kubectl_consolidate.cluster.owners import workload_of
from kubectl_consolidate.cluster.pods import Pod
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.workloads import Pdb
from kubectl_consolidate.disruption.protections import Protections, forbids_every_eviction
from kubectl_consolidate.findings.node_blockers import PdbCause, PdbDiagnosis, RefusedReplica, UnhealthyPod
from kubectl_consolidate.scheduling.quotas import missing_replicas

# A pod that is not ready after this long is not just starting.
_STARTUP_SECONDS = 600
_FAILING = ("CrashLoopBackOff", "ImagePullBackOff", "ErrImagePull", "CreateContainerConfigError", "InvalidImageName")
_WITH_A_SCALE = ("ReplicaSet", "ReplicationController", "Rollout", "StatefulSet")
_WITHOUT_A_SCALE = ("CronJob", "DaemonSet", "Job", "Node")


def scaled(value: str, total: int) -> int:
    """Return a count as written, or a percentage of the total, rounded up. Raise ValueError."""
    return -(-int(value[:-1]) * total // 100) if value.endswith("%") else int(value)


def must_stay(pdb: Pdb, expected: int) -> int:
    try:
        if pdb.max_unavailable is not None:
            return max(expected - scaled(pdb.max_unavailable, expected), 0)
        return scaled(pdb.min_available or "0", expected)
    except ValueError:
        return pdb.desired_healthy


def uncounted_pods(pdb: Pdb, pods: Iterable[Pod]) -> list[Pod]:
    """Return the PDB's pods, finished ones too, that make Kubernetes fail to count it."""
    if not pdb.counts_replicas:
        return []
    # Whether a custom controller has a scale shows only in the PDB's condition.
    suspects = [pod for pod in pods if pod.owners and not _has_scale(pod)]
    certain = [pod for pod in suspects if any(owner.kind in _WITHOUT_A_SCALE for owner in pod.owners)]
    return certain or (suspects if pdb.sync_failed else [])


def _has_scale(pod: Pod) -> bool:
    return any(owner.kind in _WITH_A_SCALE for owner in pod.owners)


def _trouble(pod: Pod) -> str:
    return "Terminating" if pod.deleted_at is not None else pod.waiting_reason


def _in_replica_set(pod: Pod) -> bool:
    return any(owner.kind == "ReplicaSet" for owner in pod.owners)


class PdbAnalyzer:
    """Diagnoses the PodDisruptionBudgets that allow no eviction."""

    def __init__(self, snapshot: Snapshot, protections: Protections) -> None:
        self._snapshot = snapshot
        self._protections = protections
        self._diagnoses: dict[Ref, PdbDiagnosis] = {}

    @cached_property
    def _covered(self) -> dict[Ref, list[Pod]]:
        covered = defaultdict(list)
        for pod in self._snapshot.pods:
            for pdb in self._protections.pdbs_selecting(pod):
                covered[pdb.ref].append(pod)
        return covered

    def diagnose(self, pdb: Pdb) -> PdbDiagnosis:
        if pdb.ref not in self._diagnoses:
            self._diagnoses[pdb.ref] = self._diagnose(pdb)
        return self._diagnoses[pdb.ref]

    @cached_property
    def _not_ready_nodes(self) -> set[str]:
        return {node.name for node in self._snapshot.nodes if not is_true(node.conditions, "Ready")}

    def _unhealthy(self, pod: Pod) -> UnhealthyPod:
        node = pod.node_name if pod.node_name in self._not_ready_nodes else ""
        return UnhealthyPod(pod=pod.ref, ready=pod.ready, reason=_trouble(pod), not_ready_node=node)

    def _is_stuck_terminating(self, pod: Pod) -> bool:
        return pod.deleted_at is not None and self._snapshot.now - pod.deleted_at > _STARTUP_SECONDS

    def _is_stopping(self, pod: Pod) -> bool:
        return pod.deleted_at is not None and not self._is_stuck_terminating(pod)

    def _is_failing(self, unready: Pod) -> bool:
        return unready.waiting_reason in _FAILING or self._snapshot.now - unready.created_at > _STARTUP_SECONDS

    def _is_never_replaced(self, pod: Pod) -> bool:
        """A StatefulSet does not replace a pod that never finishes terminating. A ReplicaSet does so at once."""
        return self._is_stuck_terminating(pod) and not _in_replica_set(pod)

    def _refused_replica(self, pdb: Pdb, pods: list[Pod]) -> RefusedReplica | None:
        """Return the missing replica that would give the PDB a pod to spare."""
        if pdb.ref.namespace not in self._snapshot.quotas:
            return None
        for workload in sorted({workload_of(pod, self._snapshot.workloads) for pod in pods}):
            if refusals := missing_replicas(workload, self._snapshot):
                wanted = self._snapshot.workloads[workload].replicas or 0
                total = len(pods) + wanted - len(self._snapshot.running_pods(workload))
                if must_stay(pdb, total) < total:
                    return RefusedReplica(workload=workload, replicas=wanted, quota=refusals[0].quota)
        return None

    def _diagnose(self, pdb: Pdb) -> PdbDiagnosis:
        covered = self._covered.get(pdb.ref, [])
        pods = [pod for pod in covered if pod.active]
        workloads = sorted({workload_of(pod, self._snapshot.workloads) for pod in pods})
        covers_part = sum(len(self._snapshot.running_pods(each)) for each in workloads) > len(pods)
        uncounted = uncounted_pods(pdb, covered)
        expected = pdb.expected or len(pods)
        if not pdb.counts_replicas:
            # Its status counts finished pods too, which are not coming back.
            expected = min(expected, max(expected - sum(pod.terminal for pod in covered), len(pods)))
        unready = [pod for pod in pods if pod.ready != "True"]
        failing = list(filter(self._is_failing, unready))
        if len(pods) < expected:
            failing += filter(self._is_never_replaced, covered)
        required = must_stay(pdb, expected)
        refused = None if failing else self._refused_replica(pdb, pods)
        if forbids_every_eviction(pdb):
            cause: PdbCause = "forbids-all"
        elif uncounted or pdb.sync_failed:
            cause = "cannot-count"
        elif refused:
            cause = "replica-refused"
        elif failing and len(unready) == len(pods):
            cause = "unhealthy-pods"
        elif required >= expected:
            cause = "no-spare-replica"
        elif covers_part and pdb.counts_replicas and required >= len(pods):
            cause = "covers-part"
        elif failing and expected - len(failing) <= required:
            cause = "unhealthy-pods"
        elif unready or len(pods) < expected or any(map(self._is_stopping, covered)):
            cause = "pods-changing"
        else:
            cause = "status-says-none"
        unhealthy = list(map(self._unhealthy, failing))
        return PdbDiagnosis(
            cause=cause,
            min_available=pdb.min_available,
            max_unavailable=pdb.max_unavailable,
            expected_pods=expected,
            healthy_pods=pdb.healthy if pdb.expected else len(pods) - len(unready),
            ready_pods=len(pods) - len(unready),
            required_pods=required,
            workloads=tuple(workloads),
            refused_replica=refused if cause == "replica-refused" else None,
            unhealthy_pods=() if cause == "pods-changing" else tuple(unhealthy),
            uncounted_pods=tuple(pod.ref for pod in uncounted),
            running_pods=len(pods),
            covers_part=covers_part,
            suits_max_unavailable=not (covers_part or pdb.sync_failed) and all(map(_has_scale, covered)),
        )
