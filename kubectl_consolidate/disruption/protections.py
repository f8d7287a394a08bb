"""What keeps a pod from being evicted, do-not-disrupt or a PodDisruptionBudget, and whether that will last."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from copy import copy
from functools import cached_property
from math import inf

from kubectl_consolidate.cluster.meta import Ref, is_true
from kubectl_consolidate.cluster.owners import workload_of
from kubectl_consolidate.cluster.pods import Pod
from kubectl_consolidate.cluster.rules import Rules
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.state import DISRUPTED_TAINT
from kubectl_consolidate.cluster.times import parse_duration
from kubectl_consolidate.cluster.workloads import Pdb
from kubectl_consolidate.findings.node_blockers import PdbCause, PdbDiagnosis, RefusedReplica, UnhealthyPod
from kubectl_consolidate.scheduling.pod_sets import SelectorIndex
from kubectl_consolidate.scheduling.preferences import untolerated
from kubectl_consolidate.scheduling.quotas import missing_replicas


def protection_period(annotation: str | None, rules: Rules) -> float:
    """Return for how long after it starts the annotation protects a pod."""
    if annotation == "true":
        return inf
    try:
        return max(parse_duration(annotation), 0) if annotation and rules.do_not_disrupt_takes_duration else 0
    except ValueError:
        return 0


def forbids_every_eviction(pdb: Pdb) -> bool:
    return pdb.max_unavailable in ("0", "0%") or pdb.min_available == "100%"


class Protections:
    """Says what keeps each pod of a cluster from being evicted."""

    def __init__(self, snapshot: Snapshot, rules: Rules) -> None:
        self.now = snapshot.now
        self._rules = rules
        self._index: SelectorIndex[Pdb] = SelectorIndex()
        for pdb in sorted(snapshot.pdbs, key=lambda pdb: pdb.ref):
            self._index.add(frozenset((pdb.ref.namespace,)), pdb.selector, pdb)
        # Replicas share their labels, which the index holds on to, so their identity stands for them.
        self._strict: dict[tuple[str, int], bool] = {}  # whether the PDBs that select them can hold a pod
        self._deleted: Collection[Ref] = ()

    def without(self, pdbs: Collection[Ref]) -> "Protections":
        """Return the protections of the same Snapshot with these PDBs deleted."""
        edited = copy(self)
        edited._deleted = pdbs
        return edited

    def protected_until(self, pod: Pod) -> float | None:
        """Return when an annotation that is in force ends; infinite if it does not, or the pod has not started."""
        if pod.do_not_disrupt is None or not pod.active:
            return None
        period = protection_period(pod.do_not_disrupt, self._rules)
        until = inf if pod.started_at is None else pod.started_at + period
        return until if period and until > self.now else None

    def pdbs_selecting(self, pod: Pod) -> Sequence[Pdb]:
        pdbs = self._index.selecting(pod.namespace, pod.labels)
        return [pdb for pdb in pdbs if pdb.ref not in self._deleted] if self._deleted else pdbs

    def gets_evicted(self, pod: Pod) -> bool:
        """Return whether a drain evicts it, once any annotation is out of the way."""
        return (
            pod.active
            and not pod.mirror
            and untolerated((DISRUPTED_TAINT,), pod.shape.tolerations, self._rules.numeric_tolerations) is not None
        )

    def conflicting_pdbs(self, pod: Pod) -> Sequence[Pdb]:
        pdbs = self.pdbs_selecting(pod)
        return pdbs if len(pdbs) > 1 and self._rules.multiple_pdbs_block and self.gets_evicted(pod) else []

    def _binding_pdbs(self, pod: Pod) -> list[Pdb]:
        pdbs = self.pdbs_selecting(pod)
        if not pdbs or not self.gets_evicted(pod):
            return []
        return [pdb for pdb in pdbs if not (pdb.always_allows_unhealthy and pod.ready == "False")]

    def exhausted_pdbs(self, pod: Pod) -> list[Pdb]:
        return [pdb for pdb in self._binding_pdbs(pod) if pdb.allowed <= 0]

    def may_be_held(self, pod: Pod) -> bool:
        """Return false, quickly, if no annotation or PDB can keep the pod from being evicted, as for most pods."""
        if pod.do_not_disrupt is not None:
            return True
        key = pod.namespace, id(pod.labels)
        strict = self._strict.get(key)
        if strict is None:
            pdbs = self._index.selecting(pod.namespace, pod.labels)
            strict = len(pdbs) > 1 or any(pdb.allowed <= 0 or forbids_every_eviction(pdb) for pdb in pdbs)
            self._strict[key] = strict
        return strict

    def is_simulated(self, pod: Pod) -> bool:
        """Return whether Karpenter looks for room for the pod. It does not for one that it could never evict."""
        if not (self._rules.leaves_out_blocked_pods and self.may_be_held(pod) and pod.reschedulable):
            return pod.reschedulable
        return not (
            self.protected_until(pod)
            or self.conflicting_pdbs(pod)
            or any(map(forbids_every_eviction, self._binding_pdbs(pod)))
        )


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
        # A StatefulSet does not replace a pod that never finishes terminating. A ReplicaSet does so at once.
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
