"""What keeps a pod from being evicted: the do-not-disrupt annotation and PodDisruptionBudgets."""

from collections.abc import Collection
from copy import copy
from math import inf

from kubectl_consolidate.cluster.meta import Labels, Ref
from kubectl_consolidate.cluster.pods import Pod
from kubectl_consolidate.cluster.rules import Rules
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.state import DISRUPTED_TAINT
from kubectl_consolidate.cluster.times import parse_duration
from kubectl_consolidate.cluster.workloads import Pdb
from kubectl_consolidate.scheduling.pod_sets import SelectorIndex
from kubectl_consolidate.scheduling.preferences import untolerated


def protection_period(annotation: str | None, rules: Rules) -> float:
    """For how long after it starts the annotation protects a pod."""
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
        for pdb in snapshot.pdbs:
            self._index.add(frozenset((pdb.ref.namespace,)), pdb.selector, pdb)
        # By namespace and the identity of the labels, which replicas share. Holding them keeps that identity taken.
        self._matches: dict[tuple[str, int], tuple[Labels, list[Pdb]]] = {}
        self._strict: dict[tuple[str, int], bool] = {}  # by the same keys: whether those PDBs can hold a pod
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

    def pdbs_selecting(self, pod: Pod) -> list[Pdb]:
        pdbs = self._all_selecting(pod)
        return [pdb for pdb in pdbs if pdb.ref not in self._deleted] if self._deleted else pdbs

    def _all_selecting(self, pod: Pod) -> list[Pdb]:
        key = pod.namespace, id(pod.labels)
        if key not in self._matches:
            pdbs = self._index.selecting(pod.namespace, pod.labels)
            self._matches[key] = pod.labels, sorted(pdbs, key=lambda pdb: pdb.ref)
        return self._matches[key][1]

    def gets_evicted(self, pod: Pod) -> bool:
        """Return whether a drain evicts it, once any annotation is out of the way."""
        return (
            pod.active
            and not pod.mirror
            and untolerated((DISRUPTED_TAINT,), pod.shape.tolerations, self._rules.numeric_tolerations) is not None
        )

    def conflicting_pdbs(self, pod: Pod) -> list[Pdb]:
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
        """A quick test that most pods fail: false if no annotation or PDB can keep the pod from being evicted."""
        if pod.do_not_disrupt is not None:
            return True
        key = pod.namespace, id(pod.labels)
        strict = self._strict.get(key)
        if strict is None:
            pdbs = self._all_selecting(pod)
            strict = len(pdbs) > 1 or any(pdb.allowed <= 0 or forbids_every_eviction(pdb) for pdb in pdbs)
            self._strict[key] = strict
        return strict

    def is_simulated(self, pod: Pod) -> bool:
        """Karpenter does not look for room for a pod that it could never evict."""
        if not (self._rules.leaves_out_blocked_pods and self.may_be_held(pod) and pod.reschedulable):
            return pod.reschedulable
        return not (
            self.protected_until(pod)
            or self.conflicting_pdbs(pod)
            or any(map(forbids_every_eviction, self._binding_pdbs(pod)))
        )
