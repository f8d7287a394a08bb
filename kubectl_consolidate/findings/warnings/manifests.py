"""Warnings about a what-if and the change that it makes. `diff` lists those that have a code as not checked."""

from kubectl_consolidate.cluster.caveats import Caveat
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.findings import unchecked
from kubectl_consolidate.findings.base import objects_named
from kubectl_consolidate.text.phrases import listed, named, verb
from kubectl_consolidate.text.units import plural


class ManifestCaveat(Caveat):
    """The base of warnings that the answer may not be about the change that was meant."""

    is_severe = True


class UnknownField(unchecked.ChangeNotSimulated):
    path: str
    meant: str

    @property
    def text(self) -> str:
        guess = f" Did you mean {self.meant}?" if self.meant else ""
        return f"{self.named_objects} has the unknown field {self.path}. It is ignored here.{guess}"


class NothingToDelete(ManifestCaveat):
    objects: tuple[Ref, ...]

    @property
    def text(self) -> str:
        return f"Nothing to delete: the cluster has no {objects_named(self.objects)}."


class OverlaysAreOff(ManifestCaveat):
    template = "NodeOverlays have no effect: the NodeOverlay feature gate is off."


class ManifestChangesNothing(ManifestCaveat):
    objects: tuple[Ref, ...]

    @property
    def text(self) -> str:
        if not self.objects:
            return "The manifest changes nothing: it has no workload, PDB, NodePool, node class or overlay."
        same = f"{objects_named(self.objects)} {verb(len(self.objects), 'is', 'are')} the same"
        return f"The manifest changes nothing that bears on consolidation. {same} in every field that we read."


class SelectsNothing(ManifestCaveat):
    pdb: Ref
    matches_in: tuple[str, ...]  # the other namespaces in which its selector matches pods

    @property
    def text(self) -> str:
        start = f"PDB {self.pdb.path} selects no pod"
        return f"{start}. Its selector matches pods in {listed(self.matches_in)}." if self.matches_in else f"{start}."


class OldIsNewer(Caveat):
    is_severe = True
    template = "OLD was taken after NEW, so harms and gains are the wrong way round. Give the earlier one first."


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
        return f"{self.named_objects} is given twice, in {where}. Only the last was applied."


class NamespaceLeftOut(unchecked.ObjectNotMatched):
    template = "{named_objects} matches nothing: its manifest has no namespace, so add -n {meant}."

    meant: str


class NoSuchObject(unchecked.ObjectNotMatched):
    @property
    def text(self) -> str:
        return NothingToDelete(self.objects).text


class HiddenByRedaction(unchecked.SnapshotRedacted):
    template = (
        "The snapshot is redacted, so {named_objects} cannot be matched with what runs. Use a snapshot saved without "
        "--redact."
    )


class KindsNotRead(unchecked.InputIncomplete):
    kinds: tuple[str, ...]

    @property
    def text(self) -> str:
        left_out = f", so {self.named_objects} cannot be applied" if self.objects else ""
        return f"Not all {listed(self.kinds, 6)} objects were read{left_out}."


class ReferencesDangle(unchecked.InputIncomplete):
    template = "The input lacks {kind} objects of {named_objects}. Save the cluster with `snapshot`."

    kind: str


class PathNotRead(unchecked.ManifestNotRead):
    template = "{path} was not read: {reason}."

    path: str
    reason: str


class UnknownController(unchecked.KindNotSimulated):
    @property
    def text(self) -> str:
        return f"What {self.named_objects} {verb(len(self.objects), 'does', 'do')} to pods is not simulated."


class JobTemplateIsFixed(unchecked.ChangeNotSimulated):
    template = "{named_objects} exists, and a Job's pod template cannot be changed. It is left as it is."


class StaticPoolShrinks(unchecked.ChangeNotSimulated):
    template = "The nodes that static {named_objects} drains for its lower replicas are not simulated."


class OverlayPricesNotSimulated(unchecked.ChangeNotSimulated):
    template = "A changed NodeOverlay's price is not simulated. Karpenter's prices already include today's overlays."


class FieldValueUnknown(unchecked.ChangeNotSimulated):
    template = "{named_objects} has the unknown {value}. Check its spelling."

    value: str


class StorageUnknown(unchecked.ChangeNotSimulated):
    storage: Ref

    @property
    def text(self) -> str:
        return f"{self.named_objects} needs {named(self.storage)}, which neither the input nor the change has."


class StorageTiesPods(unchecked.ChangeNotSimulated):
    storage: Ref

    @property
    def text(self) -> str:
        return f"{named(self.storage)} keeps {self.named_objects} off some nodes. Where it then runs is not simulated."


class DrainsUndecided(unchecked.ChangeNotSimulated):
    template = (
        "A drain would now hurt {named_objects}, and we cannot tell whether Karpenter starts one. `why` with this "
        "--what-if says what is missing."
    )


class OutranksRunningPods(unchecked.MayPreempt):
    template = (
        "New pods of {named_objects} fit no node that runs. With their priority they may preempt other pods before "
        "Karpenter adds one."
    )


class ReleaseUnknown(unchecked.ChangeNotSimulated):
    template = "{named_objects} runs a release of Karpenter that we do not know."


class PoolTypesUnknown(unchecked.ChangeNotSimulated):
    template = (
        "We know no instance type that {named_objects} can launch. Check the requirements, or give newer --prices or a "
        "--catalog."
    )


class NodeClassDriftNotSimulated(unchecked.MayDrift):
    template = "{named_objects} may drift its nodes. Only the cloud knows what it now selects."


class StaticPoolGrows(unchecked.CostNotChecked):
    template = "The cost leaves out the nodes that static {named_objects} launches for its replicas."


class NodesUnpriced(unchecked.CostNotChecked):
    @property
    def text(self) -> str:
        pools = self.named_objects
        return f"--max-cost was not applied: new nodes of {pools} have no price. Give --prices or a --catalog."


class RiseWithinChance(unchecked.CostNotChecked):
    trials: int

    @property
    def text(self) -> str:
        return f"The cost rose past --max-cost in {plural(self.trials, 'trial')}, too few to be sure. Add --trials."


class RiseIsEstimate(unchecked.CostNotChecked):
    template = "The rise in cost is an estimate, and the real one could pass --max-cost. Give --prices."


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


class MinImprovementIsHypothetical(Caveat):
    template = "No Karpenter release has a minimum price improvement: this shows what one would do."


class IgnoredChurnIsHypothetical(Caveat):
    template = "Karpenter has no setting to ignore a workload's churn: this shows what running it elsewhere would do."


class BalancedPolicyUnsupported(Caveat):
    template = "This release has no Balanced policy, so it is taken as WhenEmptyOrUnderutilized."
