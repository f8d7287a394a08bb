"""How many of its replicas a workload can spare, and what it loses with each."""

from collections import Counter
from collections.abc import Container, Sequence
from functools import cached_property
from math import inf

from kubectl_consolidate.cluster.meta import BUILT_IN_KINDS, JOB_KINDS, Labels, Ref, is_true
from kubectl_consolidate.cluster.pods import Pod
from kubectl_consolidate.cluster.rules import rules_of
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.workloads import Pdb, UpdateStrategy
from kubectl_consolidate.disruption.protections import Protections, protection_period, scaled

_LONGEST_WORK_SECONDS = 30 * 86400
_STARTING = ("", "ContainerCreating", "PodInitializing")


class WorkloadFacts:
    """The workloads of a cluster that may have been changed, beside what they were in the real one `today`."""

    def __init__(self, cluster: Snapshot, today: Snapshot) -> None:
        self.cluster = cluster
        self.today = today
        self._replicas: dict[Ref, WorkloadPods] = {}

    def of(self, workload: Ref) -> "WorkloadPods":
        if workload not in self._replicas:
            self._replicas[workload] = WorkloadPods(workload, self)
        return self._replicas[workload]

    @cached_property
    def protections(self) -> Protections:
        return Protections(self.cluster, rules_of(self.cluster))

    @cached_property
    def protections_today(self) -> Protections:
        return self.protections if self.cluster is self.today else Protections(self.today, rules_of(self.today))

    @cached_property
    def node_labels_today(self) -> dict[str, Labels]:
        return {node.name: node.labels for node in self.today.nodes}

    @cached_property
    def not_ready_nodes(self) -> set[str]:
        return {node.name for node in self.cluster.nodes if not is_true(node.conditions, "Ready")}


class WorkloadPods:
    """One workload's pods."""

    def __init__(self, workload: Ref, facts: WorkloadFacts) -> None:
        self.workload = workload
        self.pods = facts.cluster.running_pods(workload)
        self._facts = facts
        self._spec = facts.cluster.workloads.get(workload)
        self._pods_today = facts.today.running_pods(workload)
        self.wanted = (self._spec.replicas if self._spec else None) or len(self.pods)
        self.has_volumes = any(pod.claims for pod in self.pods)
        # An operator's own kind is taken for a database if its pods have volumes.
        self.needs_majority = workload.kind == "StatefulSet" or (
            workload.kind not in BUILT_IN_KINDS and self.has_volumes
        )
        self._labels_seen: dict[str, set[str | None]] = {}

    def loses_work(self, pod: Pod, at: float) -> bool:
        """Return whether it is a running job, a pod that nothing creates again, or one that has marked itself busy."""
        if self.workload.kind in (*JOB_KINDS, "Pod") or pod.runs_to_completion:
            return True
        return self._busy_until.get(pod.key, 0) > at

    @cached_property
    def _busy_until(self) -> dict[str, float]:
        """A pod that has do-not-disrupt, though its template does not, was marked for the work that it has in hand."""
        spec = self._facts.today.workloads.get(self.workload)
        if (spec and spec.template_do_not_disrupt) or all(pod.do_not_disrupt is None for pod in self._pods_today):
            return {}
        periods = {protection_period(pod.do_not_disrupt, rules_of(self._facts.today)) for pod in self._pods_today}
        if len(periods) == 1 and _LONGEST_WORK_SECONDS < periods.pop() < inf:
            # The same months on every replica, counted from its start, are a standing rule that admission adds.
            return {}
        marked = (pod for pod in self._pods_today if pod.do_not_disrupt is not None)
        return {pod.key: self._facts.protections_today.protected_until(pod) or 0 for pod in marked}

    def is_new_to(self, key: str, labels: Labels) -> bool:
        """Return whether the workload runs today, and on no node with this node's value of the label."""
        if key not in self._labels_seen:
            nodes = self._facts.node_labels_today
            seen = {nodes[pod.node_name].get(key) for pod in self._pods_today if pod.node_name in nodes}
            self._labels_seen[key] = seen
        return key in labels and bool(self._labels_seen[key]) and labels[key] not in self._labels_seen[key]

    def in_drain(
        self, evicted: Sequence[Pod], stranded: Container[str], *, as_if_allowed: bool, deleted_pdbs: Container[Ref]
    ) -> tuple[int, bool]:
        """Return how many ready replicas are out at once, as far as the PDBs let them go, and if that takes it down."""
        at_once = 0
        loses_a_role = False
        for pdbs, count in Counter(self._pdbs_of(pod) for pod in evicted if _is_ready(pod)).items():
            allowed = min((self._pdb(ref).allowed for ref in pdbs if ref not in deleted_pdbs), default=count)
            if allowed <= 0:
                allowed = 1 if as_if_allowed else count
            at_once += min(count, allowed)
            # A PDB on some of the pods, such as a database's primary, says that the others cannot stand in for them.
            loses_a_role = loses_a_role or (bool(pdbs) and min(count, allowed) >= self._ready_by_pdbs[pdbs])
        if all(map(_is_failing, evicted)):
            return 0, False
        cut_off = len(self._ready_on_dead_nodes.difference(pod.key for pod in evicted))
        return at_once, loses_a_role or self._is_down_without(at_once + cut_off, stranded)

    @property
    def can_spare_one(self) -> bool:
        """Whether it stays up with one of the replicas that are ready today out."""
        return not self._is_down_without(1, {pod.key for pod in self._waiting})

    def keeps_a_minority(self, out: int, stopped: Sequence[Pod]) -> bool:
        """Return whether only a majority is lost, and not a pod with a PDB to itself, such as a primary."""
        left = self._ready - len(self._waiting) - out
        if not (self.needs_majority and 0 < left * 2 <= self.wanted):
            return False
        return not any(pdbs and self._ready_by_pdbs[pdbs] == 1 for pdbs in map(self._pdbs_of, stopped))

    @property
    def all_ready(self) -> bool:
        return self._ready - len(self._waiting) >= self.wanted

    def in_rollout(self, restarted: Sequence[Pod], stranded: Container[str]) -> tuple[int, bool]:
        """Return the same for a change of its template, at the pace of its own strategy."""
        at_once = min(self._rollout_pace(), sum(map(_is_ready, restarted)))
        is_down = at_once > 0 and self.workload.kind != "DaemonSet" and self._is_down_without(at_once, stranded)
        return at_once, is_down

    def _rollout_pace(self) -> int:
        strategy = self._spec.strategy if self._spec else UpdateStrategy()
        if strategy.type == "Recreate":
            return self.wanted
        written = strategy.max_unavailable
        unavailable = int(written[:-1]) * self.wanted // 100 if written.endswith("%") else int(written)
        # Most volumes attach to one node, so a new pod cannot start beside the old one.
        may_surge = scaled(strategy.max_surge, self.wanted) > 0 and not any(pod.has_own_volume for pod in self.pods)
        return unavailable if may_surge else max(unavailable, 1)

    def _is_down_without(self, count: int, stranded: Container[str]) -> bool:
        left = self._ready - sum(pod.key in stranded for pod in self._waiting) - count
        return left <= 0 or (self.needs_majority and count > 0 and left * 2 <= self.wanted)

    @cached_property
    def _ready(self) -> int:
        return sum(map(_is_ready, self.pods))

    @cached_property
    def _ready_on_dead_nodes(self) -> set[str]:
        """A pod can still be marked Ready after its node has stopped answering."""
        return {pod.key for pod in self.pods if pod.ready == "True" and pod.node_name in self._facts.not_ready_nodes}

    @cached_property
    def _waiting(self) -> list[Pod]:
        return [pod for pod in self.pods if not pod.node_name and _is_ready(pod)]

    @cached_property
    def _ready_by_pdbs(self) -> Counter[tuple[Ref, ...]]:
        return Counter(self._pdbs_of(pod) for pod in self.pods if _is_ready(pod))

    def _pdbs_of(self, pod: Pod) -> tuple[Ref, ...]:
        return tuple(pdb.ref for pdb in self._facts.protections.pdbs_selecting(pod))

    def _pdb(self, ref: Ref) -> Pdb:
        return self._facts.cluster.pdbs_by_ref[ref]


def _is_ready(pod: Pod) -> bool:
    """A pod that waits only for Karpenter to find it a node will be ready by the time that anything is evicted."""
    if pod.ready:
        return pod.ready == "True"
    return pod.phase == "Running" or pod.unschedulable


def _is_failing(pod: Pod) -> bool:
    return not _is_ready(pod) and pod.waiting_reason not in _STARTING
