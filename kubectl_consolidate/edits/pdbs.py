"""Edits of PodDisruptionBudgets."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

from kubectl_consolidate.cluster.kinds import JOB_KINDS
from kubectl_consolidate.cluster.meta import Ref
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
from kubectl_consolidate.edits.reverters import Reverter, owner_of
from kubectl_consolidate.findings.node_blockers import MultiplePDBs, PDBBlocks
from kubectl_consolidate.text.phrases import listed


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
    rank = 1

    @classmethod
    def for_blocker(cls, blocked: BlockedNode) -> Self | None:
        finding = blocked.finding_as(PDBBlocks)
        if finding.clears == "by-waiting":
            return None
        unready = {each.pod for each in finding.diagnosis.unhealthy_pods if each.ready == "False"}
        # AlwaysAllow lets only the unready pods go, so it frees no node that also runs a ready one.
        return cls(finding.pdb) if unready.issuperset(finding.pods) else None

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
    """Sets maxUnavailable to a number that allows one eviction."""

    kind = "pdb-max-unavailable"
    lifts = (PDBBlocks,)
    rank = 2

    max_unavailable: int
    workloads: tuple[Ref, ...] = ()  # whose pods the PDB selects

    @classmethod
    def for_blocker(cls, blocked: BlockedNode) -> Self | None:
        finding = blocked.finding_as(PDBBlocks)
        if not _loosening_helps(finding) or not _replicas_can_be_counted(finding):
            return None
        # The PDB's status can lag behind its pods, either way.
        available = min(finding.diagnosis.healthy_pods, finding.diagnosis.ready_pods)
        unavailable = max(finding.diagnosis.expected_pods - available, 0)
        return cls(finding.pdb, unavailable + 1, tuple(finding.diagnosis.workloads))

    def edited(self, pdb: Pdb) -> Pdb:
        return replace(pdb, min_available=None, max_unavailable=str(self.max_unavailable))

    def describe(self, snapshot: Snapshot) -> Description:
        patch = {"spec": {"minAvailable": None, "maxUnavailable": self.max_unavailable}}
        return Description(
            summary=f"set maxUnavailable: {self.max_unavailable} on PDB {self.pdb.path}",
            field="spec.maxUnavailable",
            caution=_one_at_a_time(snapshot, self.workloads),
            arguments=patch_command(self.pdb, patch),
            patch=patch,
        )


class LowerMinAvailable(PdbEdit):
    """Takes the place of `SetMaxUnavailable` for pods whose replicas Kubernetes cannot count."""

    kind = "pdb-min-available"
    lifts = (PDBBlocks,)
    rank = 2

    min_available: int
    workloads: tuple[Ref, ...] = ()  # whose pods the PDB selects

    @classmethod
    def for_blocker(cls, blocked: BlockedNode) -> Self | None:
        finding = blocked.finding_as(PDBBlocks)
        if not _loosening_helps(finding) or _replicas_can_be_counted(finding):
            return None
        return cls(finding.pdb, finding.diagnosis.ready_pods - 1, tuple(finding.diagnosis.workloads))

    def edited(self, pdb: Pdb) -> Pdb:
        return replace(pdb, min_available=str(self.min_available), max_unavailable=None)

    def describe(self, snapshot: Snapshot) -> Description:
        patch = {"spec": {"maxUnavailable": None, "minAvailable": self.min_available}}
        return Description(
            summary=f"set minAvailable: {self.min_available} on PDB {self.pdb.path}",
            field="spec.minAvailable",
            caution=_one_at_a_time(snapshot, self.workloads),
            arguments=patch_command(self.pdb, patch),
            patch=patch,
        )


def _loosening_helps(finding: PDBBlocks) -> bool:
    """Kubernetes allows no eviction while no pod is healthy, whatever the PDB says."""
    return finding.diagnosis.clears != "by-waiting" and finding.diagnosis.ready_pods > 0


def _replicas_can_be_counted(finding: PDBBlocks) -> bool:
    """maxUnavailable counts from the scale of the pods' owners, and allows nothing if an owner has none."""
    return not any(workload.kind in ("Pod", "DaemonSet", *JOB_KINDS) for workload in finding.diagnosis.workloads)


def _one_at_a_time(snapshot: Snapshot, workloads: Sequence[Ref]) -> str:
    ready = sum(pod.ready == "True" for workload in workloads for pod in snapshot.running_pods(workload))
    return f"A drain takes 1 of its {ready:,} ready pods at a time." if ready > 1 else "It has only one ready pod."


class DeletePdbs(Edit):
    kind = "pdb-delete"
    lifts = (MultiplePDBs,)

    pdbs: tuple[Ref, ...]  # all of one namespace

    @classmethod
    def for_blocker(cls, blocked: BlockedNode) -> Self:
        """Keeps a PDB that allows an eviction, and of those the one that covers most pods."""
        overlapping = [pdb for pdb in blocked.engine.snapshot.pdbs if pdb.ref in blocked.finding_as(MultiplePDBs).pdbs]
        kept = max(overlapping, key=lambda pdb: (pdb.allowed > 0, pdb.expected))
        deleted = [pdb for pdb in overlapping if pdb is not kept]
        return cls(tuple(pdb.ref for pdb in deleted))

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
