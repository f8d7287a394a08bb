"""Warnings about the change that a what-if makes. Those that have a code are listed by `diff` as not checked."""

from kubectl_consolidate.cluster.caveats import Caveat
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.findings import unchecked
from kubectl_consolidate.text.phrases import listed, named, verb
from kubectl_consolidate.text.units import plural


def _names(refs: tuple[Ref, ...]) -> str:
    return listed([named(ref) for ref in refs], 2)


class ManifestCaveat(Caveat):
    """The base of warnings that the answer may not be about the change that was meant."""

    is_grave = True


class UnknownField(unchecked.ChangeNotSimulated):
    path: str
    meant: str

    @property
    def text(self) -> str:
        guess = f" Did you mean {self.meant}?" if self.meant else ""
        return f"{_names(self.objects)} has the unknown field {self.path}. It is ignored here.{guess}"


class NothingToDelete(ManifestCaveat):
    objects: tuple[Ref, ...]

    @property
    def text(self) -> str:
        return f"Nothing to delete: the cluster has no {_names(self.objects)}."


class OverlaysAreOff(ManifestCaveat):
    @property
    def text(self) -> str:
        return "NodeOverlays have no effect: the NodeOverlay feature gate is off."


class ManifestChangesNothing(ManifestCaveat):
    objects: tuple[Ref, ...]

    @property
    def text(self) -> str:
        if not self.objects:
            return "The manifest changes nothing: it has no workload, PDB, NodePool, node class or overlay."
        same = f"{_names(self.objects)} {verb(len(self.objects), 'is', 'are')} the same in every field that we read."
        return f"The manifest changes nothing that bears on consolidation. {same}"


class SelectsNothing(ManifestCaveat):
    pdb: Ref
    matches_in: tuple[str, ...]  # the other namespaces in which its selector matches pods

    @property
    def text(self) -> str:
        start = f"PDB {self.pdb.path} selects no pod"
        return f"{start}. Its selector matches pods in {listed(self.matches_in)}." if self.matches_in else f"{start}."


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


class GivenTwice(unchecked.ObjectNotMatched):
    origins: tuple[str, str]

    @property
    def text(self) -> str:
        where = " and ".join(dict.fromkeys(self.origins))
        return f"{_names(self.objects)} is given twice, in {where}. Only the last was applied."


class NamespaceLeftOut(unchecked.ObjectNotMatched):
    meant: str

    @property
    def text(self) -> str:
        return f"{_names(self.objects)} matches nothing: its manifest has no namespace, so add -n {self.meant}."


class NoSuchObject(unchecked.ObjectNotMatched):
    @property
    def text(self) -> str:
        return NothingToDelete(self.objects).text


class HiddenByRedaction(unchecked.SnapshotRedacted):
    @property
    def text(self) -> str:
        return (
            f"The snapshot is redacted, so {_names(self.objects)} cannot be matched with what runs. "
            "Use a snapshot saved without --redact."
        )


class KindsNotRead(unchecked.InputIncomplete):
    kinds: tuple[str, ...]

    @property
    def text(self) -> str:
        left_out = f", so {_names(self.objects)} cannot be applied" if self.objects else ""
        return f"Not all {listed(self.kinds, 6)} objects were read{left_out}."


class ReferencesDangle(unchecked.InputIncomplete):
    kind: str

    @property
    def text(self) -> str:
        return f"The input lacks {self.kind} objects of {_names(self.objects)}. Save the cluster with `snapshot`."


class PathNotRead(unchecked.ManifestNotRead):
    path: str
    reason: str

    @property
    def text(self) -> str:
        return f"{self.path} was not read: {self.reason}."


class UnknownController(unchecked.KindNotSimulated):
    @property
    def text(self) -> str:
        return f"What {_names(self.objects)} {verb(len(self.objects), 'does', 'do')} to pods is not simulated."


class JobTemplateIsFixed(unchecked.ChangeNotSimulated):
    @property
    def text(self) -> str:
        return f"{_names(self.objects)} exists, and a Job's pod template cannot be changed. It is left as it is."


class StaticPoolShrinks(unchecked.ChangeNotSimulated):
    @property
    def text(self) -> str:
        return f"The nodes that static {_names(self.objects)} drains for its lower replicas are not simulated."


class OverlayPricesNotSimulated(unchecked.ChangeNotSimulated):
    @property
    def text(self) -> str:
        return "A changed NodeOverlay's price is not simulated. Karpenter's prices already include today's overlays."


class FieldValueUnknown(unchecked.ChangeNotSimulated):
    value: str

    @property
    def text(self) -> str:
        return f"{_names(self.objects)} has the unknown {self.value}. Check its spelling."


class StorageUnknown(unchecked.ChangeNotSimulated):
    storage: Ref

    @property
    def text(self) -> str:
        return f"{_names(self.objects)} needs {named(self.storage)}, which neither the input nor the change has."


class StorageTiesPods(unchecked.ChangeNotSimulated):
    storage: Ref

    @property
    def text(self) -> str:
        return (
            f"{named(self.storage)} keeps {_names(self.objects)} off some nodes. Where it then runs is not simulated."
        )


class DrainsUndecided(unchecked.ChangeNotSimulated):
    @property
    def text(self) -> str:
        return (
            f"A drain would now hurt {_names(self.objects)}, and we cannot tell whether Karpenter starts one. "
            "`why` with this --what-if says what is missing."
        )


class OutranksRunningPods(unchecked.MayPreempt):
    @property
    def text(self) -> str:
        return (
            f"New pods of {_names(self.objects)} fit no node that runs. "
            "With their priority they may preempt other pods before Karpenter adds one."
        )


class ReleaseUnknown(unchecked.ChangeNotSimulated):
    @property
    def text(self) -> str:
        return f"{_names(self.objects)} runs a release of Karpenter that we do not know."


class PoolTypesUnknown(unchecked.ChangeNotSimulated):
    @property
    def text(self) -> str:
        return (
            f"We know no instance type that {_names(self.objects)} can launch. "
            "Check the requirements, or give newer --prices or a --catalog."
        )


class NodeClassDriftNotSimulated(unchecked.MayDrift):
    @property
    def text(self) -> str:
        return f"{_names(self.objects)} may drift its nodes. Only the cloud knows what it now selects."


class StaticPoolGrows(unchecked.CostNotChecked):
    @property
    def text(self) -> str:
        return f"The cost leaves out the nodes that static {_names(self.objects)} launches for its replicas."


class NodesUnpriced(unchecked.CostNotChecked):
    @property
    def text(self) -> str:
        pools = _names(self.objects)
        return f"--max-cost was not applied: new nodes of {pools} have no price. Give --prices or a --catalog."


class RiseWithinChance(unchecked.CostNotChecked):
    trials: int

    @property
    def text(self) -> str:
        return f"The cost rose past --max-cost in {plural(self.trials, 'trial')}, too few to be sure. Add --trials."


class RiseIsEstimate(unchecked.CostNotChecked):
    @property
    def text(self) -> str:
        return "The rise in cost is an estimate, and the real one could pass --max-cost. Give --prices."


class FirstOnArchitecture(unchecked.ImagesNotChecked):
    architectures: tuple[str, ...]

    @property
    def text(self) -> str:
        workloads = listed([named(ref) for ref in self.objects], 5)
        return f"{workloads} would first run on {' or '.join(self.architectures)}. Their images were not checked."

    @property
    def brief(self) -> str:
        workloads = plural(len(self.objects), "workload")
        return f"{workloads} would first run on {' or '.join(self.architectures)}, with images not checked."
