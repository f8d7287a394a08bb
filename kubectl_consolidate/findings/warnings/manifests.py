"""Warnings about manifests that a what-if applies."""

from kubectl_consolidate.cluster.caveats import Caveat
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.text.phrases import listed, named, verb
from kubectl_consolidate.text.units import plural


def _names(refs: tuple[Ref, ...]) -> str:
    return listed([named(ref) for ref in refs], 2)


class ManifestCaveat(Caveat):
    """The base of warnings that the answer may not be about the change that was meant."""

    is_grave = True


class UnknownField(ManifestCaveat):
    object: Ref
    path: str
    meant: str

    @property
    def text(self) -> str:
        guess = f" Did you mean {self.meant}?" if self.meant else ""
        return f"{named(self.object)} has the unknown field {self.path}. It is ignored here.{guess}"


class GivenTwice(ManifestCaveat):
    object: Ref

    @property
    def text(self) -> str:
        return f"{named(self.object)} is given twice. The last one counts."


class SelectsNothing(ManifestCaveat):
    pdb: Ref
    lacks_namespace: bool
    matches_in: tuple[str, ...]  # the other namespaces in which its selector matches pods

    @property
    def text(self) -> str:
        start = f"PDB {self.pdb.path} selects no pod"
        if self.lacks_namespace:
            return f"{start}: its manifest has no namespace, so add -n {(*self.matches_in, 'NAMESPACE')[0]}."
        return f"{start}. Its selector matches pods in {listed(self.matches_in)}." if self.matches_in else f"{start}."


class SelectorMissesTemplate(ManifestCaveat):
    workload: Ref

    @property
    def text(self) -> str:
        return f"{named(self.workload)} selects no pod of its own template, so the API server will refuse it."


class KustomizationNotBuilt(ManifestCaveat):
    @property
    def text(self) -> str:
        return "A Kustomization is not built here: pipe `kubectl kustomize` into --what-if manifest=-."


class NamespaceLeftOut(ManifestCaveat):
    workload: Ref
    runs_in: str

    @property
    def text(self) -> str:
        new = f"{self.workload.kind} {self.workload.name} has no namespace, so it is new in {self.workload.namespace}"
        return f"{new}: for the one that runs, add -n {self.runs_in}."


class NothingToDelete(ManifestCaveat):
    objects: tuple[Ref, ...]

    @property
    def text(self) -> str:
        return f"Nothing to delete: the cluster has no {_names(self.objects)}."


class HiddenByRedaction(ManifestCaveat):
    objects: tuple[Ref, ...]

    @property
    def text(self) -> str:
        return (
            f"Not checked: the snapshot is redacted, so {_names(self.objects)} cannot be matched with what runs. "
            "Use a snapshot saved without --redact."
        )


class KindNotSeen(ManifestCaveat):
    objects: tuple[Ref, ...]

    @property
    def text(self) -> str:
        kinds = listed(sorted({ref.kind for ref in self.objects}))
        return f"Not checked: {_names(self.objects)}, because the cluster's {kinds} objects were not read."


class ChurnNotForecast(ManifestCaveat):
    is_grave = False

    cron_jobs: tuple[Ref, ...]

    @property
    def text(self) -> str:
        return f"Not checked: which consolidateAfter timers the runs of {_names(self.cron_jobs)} will reset."


class JobTemplateIsFixed(ManifestCaveat):
    job: Ref

    @property
    def text(self) -> str:
        return f"{named(self.job)} exists, and a Job's pod template cannot be changed. It is left as it is."


class StaticReplicasNotSimulated(ManifestCaveat):
    pool: str

    @property
    def text(self) -> str:
        return f"The nodes that static NodePool {self.pool} gains or loses by its replicas are not counted."


class OverlaysAreOff(ManifestCaveat):
    @property
    def text(self) -> str:
        return "NodeOverlays have no effect: the NodeOverlay feature gate is off."


class OverlayPricesNotSimulated(ManifestCaveat):
    @property
    def text(self) -> str:
        return "A changed NodeOverlay's price is not simulated. Karpenter's prices already include today's overlays."


class ManifestChangesNothing(ManifestCaveat):
    objects: tuple[Ref, ...]

    @property
    def text(self) -> str:
        if not self.objects:
            return "The manifest changes nothing: it has no workload, PDB, NodePool, node class or overlay."
        same = f"{_names(self.objects)} {verb(len(self.objects), 'is', 'are')} the same in every field that we read."
        return f"The manifest changes nothing that bears on consolidation. {same}"


class KindsSkipped(ManifestCaveat):
    is_grave = False

    counts: tuple[tuple[str, int], ...]

    @property
    def text(self) -> str:
        total = sum(count for _, count in self.counts)
        kinds = listed([f"{count:,} {kind}" for kind, count in self.counts], 6)
        return f"Skipped {plural(total, 'object')} of other kinds. {verb(total, 'It is', 'They are')} {kinds}."


class PoolTypesUnknown(ManifestCaveat):
    pool: str

    @property
    def text(self) -> str:
        return (
            f"NodePool {self.pool} allows no instance type that we know. "
            "Check its spelling; Karpenter may have newer types than these prices list."
        )


class OldIsNewer(Caveat):
    is_grave = True

    @property
    def text(self) -> str:
        return "OLD was taken after NEW, so harms and gains are the wrong way round. Give the earlier one first."


class OfOldSnapshot(Caveat):
    warning: Caveat

    @property
    def text(self) -> str:
        return f"In the old snapshot: {self.warning.text}"
