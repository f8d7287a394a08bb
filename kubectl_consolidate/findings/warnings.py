"""The warnings of reading a cluster, which a snapshot stores by the name of their class and of their fields.

Neither may change once it is released.
"""

from string import Formatter
from typing import Any, ClassVar

from kubectl_consolidate.cluster.caveats import Caveat
from kubectl_consolidate.cluster.rules import LATEST, nearest_known
from kubectl_consolidate.cluster.settings import CORRECTABLE, flag_of, format_version
from kubectl_consolidate.text.phrases import listed
from kubectl_consolidate.text.units import duration, plural


class _Formatter(Formatter):
    """A formatter in which `{names}` has commas, `{names:3}` names at most three, and `{count:pod}` is `2 pods`."""

    def format_field(self, value: Any, format_spec: str) -> str:
        if isinstance(value, tuple):
            return listed(value, int(format_spec)) if format_spec else ", ".join(value)
        return format(value, format_spec) if format_spec in ("", ",") else plural(value, format_spec)

    def get_value(self, key: int | str, args: Any, kwargs: Any) -> Any:
        return getattr(args[0], str(key))


class Stored(Caveat):
    """A warning that is worded by format strings, which name its attributes."""

    template: ClassVar[str] = ""
    short_template: ClassVar[str] = ""

    @property
    def message(self) -> str:
        return _Formatter().format(self.template, self)

    @property
    def short(self) -> str:
        return _Formatter().format(self.short_template, self)


class UnknownWarning(Stored):
    """A stored warning of a type that this release does not know."""

    template = "{stored_text}"

    stored_text: str


# Karpenter's version and settings


class Assumption(Stored):
    """A warning that follows from the settings in force, and is worked out again whenever they are corrected."""

    is_public = True


class VersionNotDetected(Assumption):
    is_severe = True
    template = (
        f"Karpenter's version was not detected, so the rules of {format_version(LATEST)} are used. "
        "On another release any verdict could be wrong."
    )
    hint = "Give it with --karpenter-version."
    short = "The version is assumed (--karpenter-version)."


class VersionTooNew(Assumption):
    """A release for which the nearest one that we know stands in."""

    template = "Karpenter {version} is newer than this plugin knows, so the rules of {nearest} are used."

    version: str

    @property
    def nearest(self) -> str:
        major, minor, patch = map(int, self.version.split("."))
        return format_version(nearest_known((major, minor, patch)))


class VersionTooOld(Assumption):
    template = "Karpenter {version} is older than this plugin knows, so the rules of 1.0.0 are used."

    version: str


class DeploymentNotRead(Assumption):
    """Default settings that stand in for the controller's."""

    short = "Karpenter's default settings are assumed."

    gates_given: bool

    @property
    def message(self) -> str:
        gates = " Its feature gates decide the verdicts on spot or reserved nodes, static pools, overlays and buffers."
        return (
            "Karpenter's Deployment was not read, so its default settings are assumed. If it changes any, a delete, "
            f"replace or keep could be wrong.{'' if self.gates_given else gates}"
        )

    @property
    def hint(self) -> str:
        gates = "" if self.gates_given else "--feature-gates (such as SpotToSpotConsolidation=true), "
        return f"Give them with {gates}--preference-policy, --min-values-policy or --vm-memory-overhead-percent."


class SettingHidden(Stored):
    """A setting that comes from a ConfigMap or a Secret."""

    is_public = True
    template = "Karpenter's {variable} is set outside its Deployment, so the default is assumed."
    short_template = "Karpenter's {variable} was not read."

    variable: str

    @property
    def hint(self) -> str:
        return f"Set it with {flag_of(self.variable)}." if self.variable in CORRECTABLE else ""


class SettingInvalid(Stored):
    is_public = True
    template = "Karpenter's setting {variable} is not valid, so its default is assumed."

    variable: str


class SettingValueUnknown(Stored):
    is_severe = True
    template = "Karpenter's {variable} is {value}, which this plugin does not know, so the default is assumed."
    short_template = "Unknown value: {variable}={value}."

    variable: str
    value: str


class SettingsUnknown(Stored):
    is_severe = True
    template = "This plugin does not know Karpenter's {variables}, so any verdict could be wrong."
    short_template = "Unknown settings: {variables}."

    variables: tuple[str, ...]


class EnvFromNotRead(Stored):
    is_public = True
    template = "Karpenter's Deployment uses envFrom, which is not read. Settings made there are not applied."


# Dumps and snapshot files


class KindsMissing(Stored):
    """Kinds of which a dump has no object at all."""

    is_public = True
    is_severe = True
    short_template = "The input has no {either} objects."

    kinds: tuple[str, ...]
    affects_nodes: bool  # The input has nodes, which look wrong without their claims or pods.

    @property
    def either(self) -> str:
        return " or ".join(filter(None, (", ".join(self.kinds[:-1]), *self.kinds[-1:])))

    @property
    def message(self) -> str:
        message = f"The input has no {self.either} objects, so the cluster is taken to have none."
        if self.affects_nodes and "NodeClaim" in self.kinds:
            message += " Without NodeClaims every node looks unmanaged."
        if self.affects_nodes and "Pod" in self.kinds:
            message += " Without pods every node looks empty: save them with kubectl get -A."
        return message


class OneNamespaceOnly(Stored):
    is_public = True
    is_severe = True
    template = (
        "The input's pods and workloads are all in one namespace. If it was saved without -A, nodes look emptier than "
        "they are and any verdict could be wrong."
    )
    short = "Pods are all in one namespace: saved without -A?"


class PartialInput(Stored):
    """A dump whose objects contradict each other."""

    is_public = True
    is_severe = True
    partial_kind = "Pod"


class PodsMissing(PartialInput):
    """Pods that the status of their workloads counts, and that the dump lacks."""

    template = "The input lacks {pods:pod} of {workloads:workload}. Was the list of pods cut, or saved without -A?"

    pods: int
    workloads: int
    is_certain: bool

    @property
    def partial_kind(self) -> str:  # type: ignore[override]
        return "Pod" if self.is_certain else ""


class PodsAddUp(PartialInput):
    template = "{workloads:,} workloads have more pods than replicas. Does the input mix dumps of different days?"

    workloads: int


class NamespacesEmpty(PartialInput):
    template = "The input has the pods of one namespace, and nothing from {namespaces:other}. Was it saved without -A?"

    namespaces: int


class TwoNamespacesOnly(PartialInput):
    template = "This cluster-info dump has only default and kube-system."
    hint = "Take it again with -A."


class PdbsOfOneNamespace(PartialInput):
    partial_kind = "PodDisruptionBudget"
    template = "All {pdbs:,} PDBs are in one namespace, though the workloads are not."
    hint = "Were they saved without -A? If that is all of them, use `snapshot` instead of a dump."

    pdbs: int


class PdbsMissing(PartialInput):
    partial_kind = "PodDisruptionBudget"
    template = "The input lacks PDB {names:3}, which Karpenter's latest events name as blocking."
    hint = "Save every PDB with -A, or use `snapshot` instead of a dump."

    names: tuple[str, ...]  # each NAMESPACE/NAME, which redaction replaces


class PartialKind(PartialInput):
    """A dump that is partial in the kind that the warning names."""

    kind: str

    @property
    def partial_kind(self) -> str:  # type: ignore[override]
        return self.kind


class ObjectsMissing(PartialKind):
    template = (
        "The input lacks {count:{kind}} that its other objects refer to. Was that list cut or filtered, or saved on "
        "another day?"
    )

    count: int


class FieldStripped(PartialKind):
    template = "The input's {kind}s have no {path}. Save them as kubectl prints them, with their status."

    path: str


class FilesSkipped(Stored):
    template = "Not read: {paths:5}."
    hint = "To read one, give it its own -f."

    paths: tuple[str, ...]


class EventsTrimmed(Stored):
    is_public = True
    template = "Only {kept:,} events were kept: Karpenter's own, then the newest."

    kept: int


class FieldsNotCaptured(Stored):
    is_public = True
    template = "Not checked: {paths:5}, which the release that wrote this snapshot did not capture."
    short = "This older snapshot lacks some fields."

    paths: tuple[str, ...]  # Each is a whole kind, or a field such as Pod.spec.overhead.


class WarningsRedacted(Stored):
    """What stands for the warnings that are not public."""

    count: int
    unreadable_kinds: tuple[str, ...]

    @property
    def message(self) -> str:
        unreadable = f" Not readable: {', '.join(self.unreadable_kinds)}." if self.unreadable_kinds else ""
        return f"Redaction left out {self.count} of the warnings given when this was captured.{unreadable}"


# A live cluster


class PermissionsMissing(Stored):
    is_severe = True
    template = "Not checked: {kinds}. Missing permission: {permissions}."
    short_template = "Not checked, for lack of permission: {kinds}."

    kinds: tuple[str, ...]
    permissions: tuple[str, ...]


class KindNotRead(Stored):
    is_severe = True
    template = "Not checked: {kind}, because {cause}."
    short_template = "Not checked: {kind}."

    kind: str
    cause: str


class TooManyEvents(Stored):
    template = "The cluster has over {limit:,} events, so only Karpenter's own were read."

    limit: int


class ControllerNotRunning(Stored):
    is_severe = True
    template = "{deployment} has no running pod. Karpenter may be down, and its own prices cannot be read."
    short = "Karpenter has no running pod, and may be down."

    deployment: str


class ControllerPodsNotRead(Stored):
    template = "Karpenter's own prices were not read, because {cause}."

    cause: str


class MetricsNotRead(Stored):
    """Metrics that no route reached. A scrape given with `--prices` withdraws this."""

    hint = "A saved scrape can be given with --prices."
    short = "Karpenter's own prices were not read (--prices)."

    pod: str
    causes: tuple[str, ...]  # There is one for each route that was tried.

    @property
    def message(self) -> str:
        return f"Karpenter's own prices were not read from pod {self.pod} ({'; '.join(self.causes)})."


class LogNotRead(Stored):
    """A part of the controller's log. Only `history` depends on it, so a snapshot leaves this one out."""

    template = "The log of {source} was not read whole: {cause}."

    source: str  # a pod, or the controller as a whole
    cause: str


class UsageCaveat(Stored):
    """A warning about Prometheus. Only a command that advises on requests shows it."""


class PrometheusNotFound(UsageCaveat):
    is_public = True
    template = "No Prometheus found, so no usage history."
    hint = "Give --prometheus URL or off."
    short = "No Prometheus found, so no usage history (--prometheus URL or off)."


class PrometheusNotRead(UsageCaveat):
    """A Prometheus that gave no usage at all."""

    short_template = "No usage from Prometheus: {cause}."

    service: str  # empty for a URL, which may hold a secret
    cause: str

    @property
    def message(self) -> str:
        return f"No usage from Prometheus at {self.service}: {self.cause}." if self.service else self.short


class UsagePartlyRead(UsageCaveat):
    template = "No usage from Prometheus for {missed} of {namespaces} namespaces: {cause}."

    missed: int
    namespaces: int
    cause: str


class UsageHistoryShort(UsageCaveat):
    """A history of usage that misses the week's peak."""

    is_public = True

    seconds: int

    @property
    def message(self) -> str:
        return f"Prometheus has only {duration(self.seconds)} of usage; a safe cut needs a week."
