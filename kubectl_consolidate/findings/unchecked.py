"""What `diff` could not check. Each code keeps a change from passing, and is a warning in the other commands."""

from kubectl_consolidate.cluster.caveats import Caveat
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.findings.base import Code, objects_named
from kubectl_consolidate.text.phrases import listed


class Unchecked(Caveat, Code):
    """A warning that keeps a change from passing. Each subclass is a code."""

    is_severe = True
    group = "diff"

    objects: tuple[Ref, ...]
    message: str
    hint: str = ""
    short: str = ""


class InputIncomplete(Unchecked):
    """A kind was refused, or the input refers to objects that it lacks. A harm could hide in those."""

    summary = "a part of the cluster was not read"
    remedies = ("Apply deploy/rbac.yaml, and save the whole cluster with `snapshot`.",)

    kinds: tuple[str, ...] = ()  # those that were not read whole


def kinds_not_read(kinds: tuple[str, ...], objects: tuple[Ref, ...] = ()) -> InputIncomplete:
    left_out = f", so {objects_named(objects)} cannot be applied" if objects else ""
    return InputIncomplete(objects, f"Not all {listed(kinds, 6)} objects were read{left_out}.", kinds=kinds)


class SnapshotRedacted(Unchecked):
    """A redacted snapshot has other names and labels, so a manifest cannot be matched with what runs."""

    summary = "the snapshot's names are aliases"
    remedies = ("Use a snapshot saved without --redact. It holds no secrets.",)


class ManifestNotRead(Unchecked):
    """A Kustomize folder could not be built, or a chart, a template or a linked folder was passed over."""

    summary = "a part of the change was not read"
    remedies = ("Render it, and give the result with --what-if manifest=-.",)


class ObjectNotMatched(Unchecked):
    """An object is given twice, seems to lack its namespace, or is to be deleted but does not exist."""

    summary = "it is unclear which object is meant"
    remedies = ("Give one environment at a time, and its namespace with -n.",)


class KindNotSimulated(Unchecked):
    """The change has an object that runs, scales or places pods through a controller that is not simulated."""

    summary = "a kind is not simulated"
    remedies = ("Give the old manifests too, with --what-if delete=BASE: an object that is the same in both passes.",)


class ChangeNotSimulated(Unchecked):
    """The kind is simulated, but not this change of it, or the NodePool's instance types are not known."""

    summary = "what a change does is not known"
    remedies = ("Review that object by hand. For instance types, give --prices or --catalog.",)


class MayDrift(Unchecked):
    """A node class has changed, and only the cloud can tell whether it still matches the nodes that run."""

    summary = "a node class may drift its nodes"
    remedies = ("Expect its nodes to be replaced, or select images, subnets and groups by ID.",)


class MayPreempt(Unchecked):
    """A pod with no room takes that of pods of lower priority. kube-scheduler does not wait for a new node."""

    summary = "new pods may preempt others"
    remedies = ("Give it a PriorityClass with preemptionPolicy: Never, and then --allow MayPreempt.",)


class CostNotChecked(Unchecked):
    """Nodes that come or go have no sure price, or there were too few trials to tell a rise from chance."""

    summary = "--max-cost could not be applied"
    remedies = ("Give Karpenter's prices with --prices, or run more --trials.",)


class ImagesNotChecked(Unchecked):
    """A workload would run on an architecture that it does not run on today. No registry is asked."""

    summary = "workloads change architecture"
    remedies = ("Check that its images are built for it, or give it a nodeSelector on kubernetes.io/arch.",)


UNCHECKED_CODES = {each.code: each for each in Unchecked.__subclasses__()}
