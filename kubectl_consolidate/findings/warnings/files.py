"""Warnings about dumps, snapshot files and recordings."""

from kubectl_consolidate.cluster.caveats import Caveat
from kubectl_consolidate.text.phrases import listed
from kubectl_consolidate.text.units import plural

_EFFECT_OF_MISSING = {
    "NodeClaim": " Without NodeClaims every node looks unmanaged.",
    "Pod": " Without pods every node looks empty: save them with kubectl get -A.",
}
_MOST_NAMED = 5


class KindsMissing(Caveat):
    is_public = True
    is_severe = True
    brief_template = "The input has no {_listed} objects."

    kinds: tuple[str, ...]
    affects_nodes: bool  # The input has nodes, which look wrong without their claims or pods.

    @property
    def _listed(self) -> str:
        return " or ".join(filter(None, (", ".join(self.kinds[:-1]), *self.kinds[-1:])))

    @property
    def text(self) -> str:
        text = f"The input has no {self._listed} objects, so the cluster is taken to have none."
        if self.affects_nodes:
            text += "".join(_EFFECT_OF_MISSING.get(kind, "") for kind in self.kinds)
        return text


class OneNamespaceOnly(Caveat):
    is_public = True
    is_severe = True
    brief_template = "Pods are all in one namespace: saved without -A?"
    template = (
        "The input's pods and workloads are all in one namespace. If it was saved without -A, nodes look emptier than "
        "they are and any verdict could be wrong."
    )


class PartialInput(Caveat):
    """The objects of a dump contradict each other."""

    is_public = True
    is_severe = True

    @property
    def partial_kind(self) -> str:
        return "Pod"


class PodsMissing(PartialInput):
    pods: int
    workloads: int
    is_certain: bool

    @property
    def partial_kind(self) -> str:
        return "Pod" if self.is_certain else ""

    @property
    def text(self) -> str:
        return (
            f"The input lacks {plural(self.pods, 'pod')} of {plural(self.workloads, 'workload')}. "
            "Was the list of pods cut, or saved without -A?"
        )


class PodsAddUp(PartialInput):
    template = "{workloads:,} workloads have more pods than replicas. Does the input mix dumps of different days?"

    workloads: int


class NamespacesEmpty(PartialInput):
    namespaces: int

    @property
    def text(self) -> str:
        others = plural(self.namespaces, "other")
        return f"The input has the pods of one namespace, and nothing from {others}. Was it saved without -A?"


class TwoNamespacesOnly(PartialInput):
    template = "This cluster-info dump has only default and kube-system. Take it again with -A."


class PdbsOfOneNamespace(PartialInput):
    template = (
        "All {pdbs:,} PDBs are in one namespace, though the workloads are not. Were they saved without -A? If that is "
        "all of them, use `snapshot` instead of a dump."
    )

    pdbs: int

    @property
    def partial_kind(self) -> str:
        return "PodDisruptionBudget"


class PdbsMissing(PartialInput):
    names: tuple[str, ...]  # each NAMESPACE/NAME, which redaction replaces

    @property
    def partial_kind(self) -> str:
        return "PodDisruptionBudget"

    @property
    def text(self) -> str:
        return (
            f"The input lacks PDB {listed(self.names)}, which Karpenter's latest events name as blocking. "
            "Save every PDB with -A, or use `snapshot` instead of a dump."
        )


class ObjectsMissing(PartialInput):
    kind: str
    count: int

    @property
    def partial_kind(self) -> str:
        return self.kind

    @property
    def text(self) -> str:
        return (
            f"The input lacks {plural(self.count, self.kind)} that its other objects refer to. "
            "Was that list cut or filtered, or saved on another day?"
        )


class FieldStripped(PartialInput):
    template = "The input's {kind}s have no {path}. Save them as kubectl prints them, with their status."

    kind: str
    path: str

    @property
    def partial_kind(self) -> str:
        return self.kind


class FilesSkipped(Caveat):
    paths: tuple[str, ...]

    @property
    def text(self) -> str:
        return f"Not read: {listed(self.paths, _MOST_NAMED)}. To read one, give it its own -f."


class EventsTrimmed(Caveat):
    is_public = True
    template = "Only {kept:,} events were kept: Karpenter's own, then the newest."

    kept: int


class FieldsNotCaptured(Caveat):
    is_public = True
    brief_template = "This older snapshot lacks some fields."

    paths: tuple[str, ...]  # Each is a whole kind, or a field such as Pod.spec.overhead.

    @property
    def text(self) -> str:
        is_long = len(self.paths) > _MOST_NAMED
        fields = listed(self.paths, _MOST_NAMED) if is_long else ", ".join(self.paths)
        return f"Not checked: {fields}, which the release that wrote this snapshot did not capture."


class WarningsRedacted(Caveat):
    count: int
    unreadable_kinds: tuple[str, ...]

    @property
    def text(self) -> str:
        text = f"Redaction left out {self.count} of the warnings given when this was captured."
        if self.unreadable_kinds:
            text += f" Not readable: {', '.join(self.unreadable_kinds)}."
        return text


class UnknownWarning(Caveat):
    """A stored warning of a type that this release does not know."""

    stored_text: str

    @property
    def text(self) -> str:
        return self.stored_text


class RecordingAlone(Caveat):
    template = "A recording alone gives no forecast or savings. For those, add a snapshot with a second -f."


class ResetsAfterSnapshot(Caveat):
    resets: int

    @property
    def text(self) -> str:
        resets = plural(self.resets, "reset")
        return f"The recording has {resets} after the snapshot, left out here. Take a newer snapshot."


class CronJobsNotRead(Caveat):
    template = "CronJobs reset timers, but none was read, so their schedules are not in the forecasts."
