"""Edits of PodDisruptionBudgets."""

from collections.abc import Sequence
from typing import Self

from kubectl_consolidate.cluster.meta import Expression, Labels, Ref, Selector
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.workloads import Pdb
from kubectl_consolidate.edits.base import BlockedNode, Description, Edit, Reach, Stake
from kubectl_consolidate.edits.commands import (
    DELETION,
    field_patch,
    in_namespace_of,
    patch_command,
    resource_name,
    set_field_command,
)
from kubectl_consolidate.edits.requirements import expression_json
from kubectl_consolidate.edits.reverters import Reverter, owner_of
from kubectl_consolidate.findings.node_blockers import MultiplePDBs, PDBBlocks
from kubectl_consolidate.text.phrases import listed, named
from kubectl_consolidate.value import replace

_OPPOSITE = {"In": "NotIn", "NotIn": "In", "Exists": "DoesNotExist", "DoesNotExist": "Exists"}


def _owner_of_pdb(snapshot: Snapshot, ref: Ref) -> Reverter | None:
    pdb = snapshot.pdbs_by_ref.get(ref)
    return owner_of(pdb, snapshot) if pdb else None


def _reach_of(snapshot: Snapshot, pdbs: Sequence[Ref]) -> Reach:
    selectors = [pdb.selector for pdb in snapshot.pdbs if pdb.ref in pdbs and pdb.selector]
    workloads = tuple(
        workload
        for workload, pods in snapshot.pods_by_workload.items()
        if workload.namespace == pdbs[0].namespace
        and any(selector.matches(pod.labels) for selector in selectors for pod in pods)
    )
    return Reach(workloads=workloads, unprotected=workloads)


class PdbEdit(Edit):
    """The base of edits of one PDB's spec."""

    pdb: Ref

    @property
    def target(self) -> Ref:
        return self.pdb

    def edited(self, pdb: Pdb) -> Pdb:
        raise NotImplementedError

    def apply(self, snapshot: Snapshot) -> Snapshot:
        return replace(snapshot, pdbs=tuple(self.edited(pdb) if pdb.ref == self.pdb else pdb for pdb in snapshot.pdbs))

    def reverter(self, snapshot: Snapshot) -> Reverter | None:
        return _owner_of_pdb(snapshot, self.pdb)

    def stake(self, snapshot: Snapshot) -> Stake:
        return "protection"

    def reach(self, snapshot: Snapshot) -> Reach:
        return _reach_of(snapshot, (self.pdb,))


class AllowUnhealthyEvictions(PdbEdit):
    kind = "pdb-always-allow"
    lifts = (PDBBlocks,)

    @classmethod
    def for_blocker(cls, blocked: BlockedNode) -> Self | None:
        finding = blocked.finding_as(PDBBlocks)
        if finding.clears == "by-waiting":
            return None
        unready = {each.pod for each in finding.diagnosis.unhealthy_pods if each.ready == "False"}
        # AlwaysAllow lets only the unready pods go, so it frees no node that also runs a ready one.
        return cls(finding.pdb) if unready.issuperset(finding.pods) else None

    def reach(self, snapshot: Snapshot) -> Reach:
        """Ready pods keep their protection."""
        return replace(super().reach(snapshot), unprotected=())

    def edited(self, pdb: Pdb) -> Pdb:
        return replace(pdb, always_allows_unhealthy=True)

    def describe(self, snapshot: Snapshot) -> Description:
        field = "spec.unhealthyPodEvictionPolicy"
        return Description(
            summary=f"set unhealthyPodEvictionPolicy: AlwaysAllow on PDB {self.pdb.path}",
            field=field,
            caution="Pods that are not ready can be evicted, even while they start.",
            arguments=set_field_command(self.pdb, field, "AlwaysAllow"),
            patch=field_patch(field, "AlwaysAllow"),
        )


class SetMaxUnavailable(PdbEdit):
    """Lets one pod at a time be evicted, while all the others are ready."""

    kind = "pdb-max-unavailable"
    lifts = (PDBBlocks,)

    max_unavailable: int
    workloads: tuple[Ref, ...] = ()  # whose pods the PDB selects

    @classmethod
    def for_blocker(cls, blocked: BlockedNode) -> Self | None:
        finding = blocked.finding_as(PDBBlocks)
        diagnosis = finding.diagnosis
        if not _may_be_loosened(finding) or not diagnosis.suits_max_unavailable:
            return None
        if diagnosis.cause == "status-says-none" and diagnosis.max_unavailable is not None:
            return None
        return cls(finding.pdb, 1, tuple(diagnosis.workloads))

    def edited(self, pdb: Pdb) -> Pdb:
        return replace(pdb, min_available=None, max_unavailable=str(self.max_unavailable))

    def describe(self, snapshot: Snapshot) -> Description:
        patch = {"spec": {"minAvailable": None, "maxUnavailable": self.max_unavailable}}
        return Description(
            summary=f"set maxUnavailable: {self.max_unavailable} on PDB {self.pdb.path}",
            field="spec.maxUnavailable",
            caution=_one_at_a_time(snapshot, self.pdb, self.workloads),
            arguments=patch_command(self.pdb, patch),
            patch=patch,
            brief=f"PDB {self.pdb.path}: allow 1 eviction",
        )


class LowerMinAvailable(PdbEdit):
    """Takes the place of `SetMaxUnavailable` where Kubernetes may not count just the PDB's pods from their scale."""

    kind = "pdb-min-available"
    lifts = (PDBBlocks,)

    min_available: int
    workloads: tuple[Ref, ...] = ()  # whose pods the PDB selects

    @classmethod
    def for_blocker(cls, blocked: BlockedNode) -> Self | None:
        finding = blocked.finding_as(PDBBlocks)
        if not _may_be_loosened(finding) or finding.diagnosis.suits_max_unavailable:
            return None
        return cls(finding.pdb, finding.diagnosis.running_pods - 1, tuple(finding.diagnosis.workloads))

    def edited(self, pdb: Pdb) -> Pdb:
        return replace(pdb, min_available=str(self.min_available), max_unavailable=None)

    def describe(self, snapshot: Snapshot) -> Description:
        patch = {"spec": {"maxUnavailable": None, "minAvailable": self.min_available}}
        return Description(
            summary=f"set minAvailable: {self.min_available} on PDB {self.pdb.path}",
            field="spec.minAvailable",
            caution=_one_at_a_time(snapshot, self.pdb, self.workloads),
            arguments=patch_command(self.pdb, patch),
            patch=patch,
            brief=f"PDB {self.pdb.path}: allow 1 eviction",
        )


def _may_be_loosened(finding: PDBBlocks) -> bool:
    """A PDB that failing pods hold at 0 is doing its job: they are to be repaired first."""
    diagnosis = finding.diagnosis
    if diagnosis.refused_replica:
        return False
    return diagnosis.clears != "by-waiting" and diagnosis.ready_pods > 0 and not diagnosis.unhealthy_pods


def _one_at_a_time(snapshot: Snapshot, ref: Ref, workloads: Sequence[Ref]) -> str:
    pdb = snapshot.pdbs_by_ref.get(ref)
    pods = (pod for workload in workloads for pod in snapshot.running_pods(workload))
    ready = sum(pod.ready == "True" and pdb is not None and pdb.selects(pod.labels) for pod in pods)
    if ready > 1:
        return f"A drain takes 1 of its {ready:,} ready pods at a time."
    autoscalers = filter(None, map(snapshot.autoscalers_by_workload.get, workloads))
    if any(each.may_scale_to_zero for each in autoscalers):
        return "If KEDA scales it to zero when it is idle, the node is freed without any change."
    return "The PDB covers only one ready pod."


def _overlapping(blocked: BlockedNode) -> tuple[list[Pdb], list[Labels]]:
    """Return the PDBs, and the labels of the pods that any selects.

    The first is the one to keep: the workload's own, which selects the fewest pods, or else one that allows evictions.
    """
    snapshot = blocked.engine.snapshot
    pdbs = [snapshot.pdbs_by_ref[ref] for ref in blocked.finding_as(MultiplePDBs).pdbs]
    nearby = (pod.labels for pod in snapshot.pods_by_namespace.get(pdbs[0].ref.namespace, ()) if pod.active)
    selected = [labels for labels in nearby if any(pdb.selects(labels) for pdb in pdbs)]
    return sorted(pdbs, key=lambda pdb: (sum(map(pdb.selects, selected)), pdb.allowed <= 0)), selected


class NarrowPdb(PdbEdit):
    """Takes the pods that have a PDB of their own out of a wider one, which goes on protecting the rest."""

    kind = "pdb-selector"
    lifts = (MultiplePDBs,)

    exclusion: Expression
    own: Ref  # the PDB that those pods keep

    @classmethod
    def for_blocker(cls, blocked: BlockedNode) -> Self | None:
        (own, wide, *others), selected = _overlapping(blocked)
        if others or own.selector is None or all(map(own.selects, selected)):
            return None
        for expression in own.selector.expressions:
            exclusion = expression._replace(operator=_OPPOSITE[expression.operator])
            stays = Selector((exclusion,)).matches
            if all(stays(labels) != own.selects(labels) for labels in selected):
                return cls(wide.ref, exclusion, own.ref)
        return None

    def edited(self, pdb: Pdb) -> Pdb:
        expressions = pdb.selector.expressions if pdb.selector else ()
        return replace(pdb, selector=Selector(tuple(sorted({*expressions, self.exclusion}))))

    def describe(self, snapshot: Snapshot) -> Description:
        selector = self.edited(snapshot.pdbs_by_ref[self.pdb]).selector or Selector()
        written = {"matchExpressions": [expression_json(each) for each in selector.expressions]}
        return Description(
            summary=f"narrow PDB {self.pdb.path} to pods with {Selector((self.exclusion,))}",
            field="spec.selector",
            caution=f"PDB {self.own.path} alone then protects the pods that it selects.",
            arguments=set_field_command(self.pdb, "spec.selector", {"matchLabels": None, **written}),
            patch=field_patch("spec.selector", written),
        )

    def reach(self, snapshot: Snapshot) -> Reach:
        return _reach_of(snapshot, (self.own,))


class DeletePdbs(Edit):
    kind = "pdb-delete"
    lifts = (MultiplePDBs,)

    pdbs: tuple[Ref, ...]  # all of one namespace

    @classmethod
    def for_blocker(cls, blocked: BlockedNode) -> Self | None:
        if NarrowPdb.for_blocker(blocked):
            return None
        (_, *others), _ = _overlapping(blocked)
        return cls(tuple(sorted(pdb.ref for pdb in others)))

    @property
    def target(self) -> Ref:
        return self.pdbs[0]

    @property
    def targets(self) -> tuple[Ref, ...]:
        return self.pdbs

    def apply(self, snapshot: Snapshot) -> Snapshot:
        return replace(snapshot, pdbs=tuple(pdb for pdb in snapshot.pdbs if pdb.ref not in self.pdbs))

    def describe(self, snapshot: Snapshot) -> Description:
        present = tuple(pdb.ref for pdb in snapshot.pdbs if pdb.ref in self.pdbs)
        return Description(
            summary=f"delete PDB {listed([ref.path for ref in present])}, or narrow its selector",
            field="spec.selector",
            caution="Pods that no other PDB selects lose their protection.",
            arguments=in_namespace_of(self.target, "delete", *map(resource_name, present)),
            patch=DELETION,
            patched=present,
        )

    def reverter(self, snapshot: Snapshot) -> Reverter | None:
        return next(filter(None, (_owner_of_pdb(snapshot, ref) for ref in self.pdbs)), None)

    def stake(self, snapshot: Snapshot) -> Stake:
        return "protection"

    def reach(self, snapshot: Snapshot) -> Reach:
        return _reach_of(snapshot, self.pdbs)


class AddPdb(Edit):
    """A PDB that lets a workload's pods be evicted only one at a time."""

    kind = "pdb-create"

    workload: Ref
    labels: tuple[tuple[str, str], ...]

    @property
    def target(self) -> Ref:
        return Ref("PodDisruptionBudget", self.workload.namespace, self.workload.name)

    def apply(self, snapshot: Snapshot) -> Snapshot:
        selector = Selector(tuple(Expression(key, "In", (value,)) for key, value in self.labels))
        pods = [pod for pod in snapshot.pods_by_workload.get(self.workload, ()) if pod.active]
        healthy, desired = sum(pod.ready == "True" for pod in pods), max(len(pods) - 1, 0)
        pdb = Pdb(
            self.target,
            selector,
            max_unavailable="1",
            allowed=max(healthy - desired, 0),
            healthy=healthy,
            desired_healthy=desired,
            expected=len(pods),
        )
        others = (each for each in snapshot.pdbs if each.ref != pdb.ref)
        return replace(snapshot, pdbs=tuple(sorted((*others, pdb), key=lambda each: each.ref)))

    def describe(self, snapshot: Snapshot) -> Description:
        selector = ",".join(f"{key}={value}" for key, value in self.labels)
        words = "create", "pdb", self.target.name, f"--selector={selector}", "--max-unavailable=1"
        return Description(
            f"give {named(self.workload)} a PDB with maxUnavailable: 1",
            "spec.maxUnavailable",
            "Drains take longer, and stop while one of its pods is not ready.",
            in_namespace_of(self.target, *words),
            {"spec": {"selector": {"matchLabels": dict(self.labels)}, "maxUnavailable": 1}},
        )
