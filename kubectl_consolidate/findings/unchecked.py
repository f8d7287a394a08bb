"""What `diff` could not check. Each code keeps a change from passing, and is a warning in the other commands."""

from typing import ClassVar

from kubectl_consolidate.cluster.caveats import Caveat
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.findings.base import CodeGroup, objects_named
from kubectl_consolidate.text.phrases import listed


class Unchecked(Caveat):
    """A warning that keeps a change from passing. Each subclass is a code."""

    is_severe = True

    code: ClassVar[str]
    group: ClassVar[CodeGroup] = "diff"
    summary: ClassVar[str]
    meaning: ClassVar[str]
    remedies: ClassVar[tuple[str, ...]] = ()

    objects: tuple[Ref, ...]
    message: str
    hint: str = ""
    short: str = ""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.code = cls.__name__


class InputIncomplete(Unchecked):
    summary = "a part of the cluster was not read"
    meaning = "A kind was refused, or the input refers to objects that it lacks. A harm could hide in those."
    remedies = ("Apply deploy/rbac.yaml, and save the whole cluster with `snapshot`.",)

    kinds: tuple[str, ...] = ()  # those that were not read whole


def kinds_not_read(kinds: tuple[str, ...], objects: tuple[Ref, ...] = ()) -> InputIncomplete:
    left_out = f", so {objects_named(objects)} cannot be applied" if objects else ""
    return InputIncomplete(objects, f"Not all {listed(kinds, 6)} objects were read{left_out}.", kinds=kinds)


class SnapshotRedacted(Unchecked):
    summary = "the snapshot's names are aliases"
    meaning = "A redacted snapshot has other names and labels, so a manifest cannot be matched with what runs."
    remedies = ("Use a snapshot saved without --redact. It holds no secrets.",)


class ManifestNotRead(Unchecked):
    summary = "a part of the change was not read"
    meaning = "A Kustomize folder could not be built, or a chart, a template or a linked folder was passed over."
    remedies = ("Render it, and give the result with --what-if manifest=-.",)


class ObjectNotMatched(Unchecked):
    summary = "it is unclear which object is meant"
    meaning = "An object is given twice, seems to lack its namespace, or is to be deleted but does not exist."
    remedies = ("Give one environment at a time, and its namespace with -n.",)


class KindNotSimulated(Unchecked):
    summary = "a kind is not simulated"
    meaning = "The change has an object that runs, scales or places pods through a controller that is not simulated."
    remedies = ("Give the old manifests too, with --what-if delete=BASE: an object that is the same in both passes.",)


class ChangeNotSimulated(Unchecked):
    summary = "what a change does is not known"
    meaning = "The kind is simulated, but not this change of it, or the NodePool's instance types are not known."
    remedies = ("Review that object by hand. For instance types, give --prices or --catalog.",)


class MayDrift(Unchecked):
    summary = "a node class may drift its nodes"
    meaning = "Only the cloud can tell whether the changed node class still matches the nodes that run."
    remedies = ("Expect its nodes to be replaced, or select images, subnets and groups by ID.",)


class MayPreempt(Unchecked):
    summary = "new pods may preempt others"
    meaning = "A pod with no room takes that of pods of lower priority. kube-scheduler does not wait for a new node."
    remedies = ("Give it a PriorityClass with preemptionPolicy: Never, and then --allow MayPreempt.",)


class CostNotChecked(Unchecked):
    summary = "--max-cost could not be applied"
    meaning = "Nodes that come or go have no sure price, or there were too few trials to tell a rise from chance."
    remedies = ("Give Karpenter's prices with --prices, or run more --trials.",)


class ImagesNotChecked(Unchecked):
    summary = "workloads change architecture"
    meaning = "A workload would run on an architecture that it does not run on today. No registry is asked."
    remedies = ("Check that its images are built for it, or give it a nodeSelector on kubernetes.io/arch.",)


UNCHECKED_CODES = {each.code: each for each in Unchecked.__subclasses__()}
