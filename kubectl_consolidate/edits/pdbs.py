"""Edits of PodDisruptionBudgets."""

from collections.abc import Sequence
from typing import ClassVar

from kubectl_consolidate.cluster.meta import Expression, Ref, Selector
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.workloads import Pdb
from kubectl_consolidate.edits.base import Edit, Reach
from kubectl_consolidate.edits.commands import DELETION, Description, field_patch, in_namespace_of, resource_name
from kubectl_consolidate.edits.requirements import expression_json
from kubectl_consolidate.edits.reverters import Reverter, reverter_of
from kubectl_consolidate.text.phrases import listed, named
from kubectl_consolidate.value import replace


class PdbEdit(Edit):
    """The base of edits that loosen one PDB."""

    stakes = "protection"
    unblocks = True

    pdb: Ref

    def edited(self, pdb: Pdb) -> Pdb:
        raise NotImplementedError

    def apply(self, snapshot: Snapshot) -> Snapshot:
        return replace(snapshot, pdbs=tuple(self.edited(pdb) if pdb.ref == self.pdb else pdb for pdb in snapshot.pdbs))

    def reach(self, snapshot: Snapshot) -> Reach:
        return _reach_of(snapshot, self.targets)


def _reach_of(snapshot: Snapshot, pdbs: Sequence[Ref]) -> Reach:
    selectors = [pdb.selector for pdb in snapshot.pdbs if pdb.ref in pdbs and pdb.selector]
    workloads = tuple(
        workload
        for workload, pods in snapshot.pods_by_workload.items()
        if workload.namespace == pdbs[0].namespace
        and any(selector.matches(pod.labels) for selector in selectors for pod in pods)
    )
    return Reach(workloads=workloads, unprotected=workloads)


class AllowUnhealthyEvictions(PdbEdit):
    """An edit that lets a PDB's unready pods be evicted. Ready pods keep their protection."""

    kind = "pdb-always-allow"

    def edited(self, pdb: Pdb) -> Pdb:
        return replace(pdb, always_allows_unhealthy=True)

    def describe(self, snapshot: Snapshot) -> Description:
        summary = f"set unhealthyPodEvictionPolicy: AlwaysAllow on PDB {self.pdb.path}"
        caution = "Pods that are not ready can be evicted, even while they start."
        return self._setting("spec.unhealthyPodEvictionPolicy", "AlwaysAllow", summary, caution)

    def reach(self, snapshot: Snapshot) -> Reach:
        return replace(super().reach(snapshot), unprotected=())


class AllowOneEviction(PdbEdit):
    """The base of edits that let one pod at a time be evicted, while all the others are ready."""

    # The field of the spec that is set, and the one that it replaces.
    fields: ClassVar[tuple[str, str]]

    pods: int
    workloads: tuple[Ref, ...] = ()  # whose pods the PDB selects

    def describe(self, snapshot: Snapshot) -> Description:
        field, replaced = self.fields
        summary = f"set {field}: {self.pods} on PDB {self.pdb.path}"
        brief = f"PDB {self.pdb.path}: allow 1 eviction"
        description = self._setting("spec", {replaced: None, field: self.pods}, summary, self._caution(snapshot), brief)
        return replace(description, field=f"spec.{field}")

    def _caution(self, snapshot: Snapshot) -> str:
        pdb = snapshot.pdbs_by_ref.get(self.pdb)
        pods = (pod for workload in self.workloads for pod in snapshot.running_pods(workload))
        ready = sum(pod.ready == "True" and pdb is not None and pdb.selects(pod.labels) for pod in pods)
        if ready > 1:
            return f"A drain takes 1 of its {ready:,} ready pods at a time."
        autoscalers = filter(None, map(snapshot.autoscalers_by_workload.get, self.workloads))
        if any(each.may_scale_to_zero for each in autoscalers):
            return "If KEDA scales it to zero when it is idle, the node is freed without any change."
        return "The PDB covers only one ready pod."


class SetMaxUnavailable(AllowOneEviction):
    """The usual way to allow one eviction, which still holds when the workload is scaled."""

    kind = "pdb-max-unavailable"
    fields = ("maxUnavailable", "minAvailable")

    def edited(self, pdb: Pdb) -> Pdb:
        return replace(pdb, min_available=None, max_unavailable=str(self.pods))


class LowerMinAvailable(AllowOneEviction):
    """The way to allow one eviction where Kubernetes may not count just the PDB's pods from their scale."""

    kind = "pdb-min-available"
    fields = ("minAvailable", "maxUnavailable")

    def edited(self, pdb: Pdb) -> Pdb:
        return replace(pdb, min_available=str(self.pods), max_unavailable=None)


class NarrowPdb(PdbEdit):
    """An edit that takes the pods with a PDB of their own out of a wider one, which goes on protecting the rest."""

    kind = "pdb-selector"

    exclusion: Expression
    own: Ref  # the PDB that those pods keep

    def edited(self, pdb: Pdb) -> Pdb:
        expressions = pdb.selector.expressions if pdb.selector else ()
        return replace(pdb, selector=Selector(tuple(sorted({*expressions, self.exclusion}))))

    def describe(self, snapshot: Snapshot) -> Description:
        selector = self.edited(snapshot.pdbs_by_ref[self.pdb]).selector or Selector()
        written = {"matchExpressions": [expression_json(each) for each in selector.expressions]}
        summary = f"narrow PDB {self.pdb.path} to pods with {Selector((self.exclusion,))}"
        caution = f"PDB {self.own.path} alone then protects the pods that it selects."
        description = self._setting("spec.selector", {"matchLabels": None, **written}, summary, caution)
        return replace(description, patch=field_patch("spec.selector", written))

    def reach(self, snapshot: Snapshot) -> Reach:
        return _reach_of(snapshot, (self.own,))


class DeletePdbs(Edit):
    """The deletion of PDBs that overlap another."""

    kind = "pdb-delete"
    stakes = "protection"
    unblocks = True

    pdbs: tuple[Ref, ...]  # all of one namespace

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
        summary = f"delete PDB {listed([ref.path for ref in present])}, or narrow its selector"
        caution = "Pods that no other PDB selects lose their protection."
        arguments = in_namespace_of(self.target, "delete", *map(resource_name, present))
        return Description(summary, "spec.selector", caution, arguments, DELETION, present)

    def reverter(self, snapshot: Snapshot) -> Reverter | None:
        return next(filter(None, (reverter_of(ref, snapshot) for ref in self.pdbs)), None)

    def reach(self, snapshot: Snapshot) -> Reach:
        return replace(_reach_of(snapshot, self.pdbs), deleted_pdbs=self.pdbs)


class AddPdb(Edit):
    """A new PDB that lets a workload's pods be evicted only one at a time."""

    kind = "pdb-create"

    workload: Ref
    labels: tuple[tuple[str, str], ...]

    @property
    def target(self) -> Ref:
        return Ref("PodDisruptionBudget", self.workload.namespace, self.workload.name)

    def apply(self, snapshot: Snapshot) -> Snapshot:
        # Its status is left to `reconcile`, as for any PDB that is new.
        selector = Selector(tuple(Expression(key, "In", (value,)) for key, value in self.labels))
        pdbs = {**snapshot.pdbs_by_ref, self.target: Pdb(self.target, selector, max_unavailable="1")}
        return replace(snapshot, pdbs=tuple(pdbs[ref] for ref in sorted(pdbs)))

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
