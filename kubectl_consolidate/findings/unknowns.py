"""Why the inputs cannot decide a verdict."""

from collections.abc import Sequence
from typing import Literal

from kubectl_consolidate.cluster.json_fields import Hidden, IfSet, RefPath
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.settings import GATES_NOT_MODELLED
from kubectl_consolidate.findings.base import Involved, Wording, pods_named
from kubectl_consolidate.findings.decisions import Deciding
from kubectl_consolidate.text.phrases import Phrasing, listed, named, verb
from kubectl_consolidate.text.units import plural

_GET_PRICES = "pass a scrape of Karpenter's /metrics with --prices, or run: kubectl consolidate catalog refresh"
_REFRESH = "fetch AWS's prices with: kubectl consolidate catalog refresh"
_GIVE_SKUS = "save the output of az vm list-skus, and run: kubectl consolidate catalog refresh --skus FILE"
_ASK_API = "ask AWS for each zone's price: kubectl consolidate catalog refresh --source aws-api"
_READ_EVENTS = "read Karpenter's own events on the node"


def _how_to_get_catalog(cloud: str) -> str:
    if cloud:
        return "run kubectl consolidate catalog refresh"
    return "pass the provider's types and prices with --catalog FILE"


class PriceUnknown(Deciding):
    """The verdict turns on a price that we do not have, or on one that we estimate and that could lie on either side.
    Karpenter's gauges can stop, and hold one price for all NodePools.
    """

    group = "unknown"
    summary = "a price is not known"
    remedies = (
        "Allow reading Karpenter's metrics, or pass a scrape of them with --prices.",
        "Run `catalog refresh` on AWS or Azure, or pass --catalog for another provider.",
    )

    node_pool: Involved[RefPath]
    cause: Literal["no-catalog", "no-skus", "balanced", "node", "options", "spread", "stale"]
    instance_types: IfSet[Sequence[str]] = ()
    capacity_type: str | None = None
    gauges_stopped_by: IfSet[str] = ""  # the NodePool that has stopped Karpenter's gauges
    hidden_by_overlay: IfSet[bool] = False
    metrics_are_hidden: Hidden[bool] = False
    cloud: Hidden[str] = ""

    def wording(self, phrasing: Phrasing) -> Wording:
        if self.cause == "no-catalog":
            return Wording(
                f"We have no instance types or prices for {named(self.node_pool)}",
                ["Its pods do not all fit on other nodes, so the verdict turns on the price of a replacement."],
                _how_to_get_catalog(self.cloud),
            )
        if self.cause == "no-skus":
            return Wording(
                f"We cannot tell which SKUs {named(self.node_pool)} may launch",
                ["It or its node class asks for a capability that the name of a SKU does not show."],
                _GIVE_SKUS,
            )
        if self.cause == "stale":
            return Wording(
                "Karpenter's price gauges have stopped",
                ["The verdict turns on a price or an availability that may have changed since."],
                f"give the EC2NodeClass of NodePool {self.gauges_stopped_by} subnets, or delete that NodePool",
            )
        advice = self._advice
        if self.cause == "balanced":
            return Wording(f"The Balanced score needs the price of every node in {named(self.node_pool)}", [], advice)
        names, need = list(self.instance_types), self.new_node.describe_need()
        if self.cause == "spread" and self.cloud == "azure":
            return Wording(
                "Karpenter may see either of two prices for some sizes",
                [f"{need}. The provider can mistake a size's Cloud Services price for its own."],
                _READ_EVENTS,
            )
        if self.cause == "spread":
            return Wording(
                "Estimated prices cannot tell whether a new node pays",
                [f"{need}. Spot prices differ too much between types and zones."],
                _ASK_API
                if self.metrics_are_hidden
                else f"pass a scrape of Karpenter's /metrics with --prices, or {_ASK_API}",
            )
        if self.cause == "node":
            return Wording(f"We do not know what this {names[0]} costs", [f"{need}."], advice)
        return Wording(
            f"We lack the {self.capacity_type} price of {plural(len(names), 'type')} that would fit",
            [f"{need}. {listed(names)} might be cheaper."],
            advice,
        )

    @property
    def _advice(self) -> str:
        if self.hidden_by_overlay:
            return f"{_READ_EVENTS}: its gauges hold one price, which a NodeOverlay sets differently for each NodePool"
        if self.cloud == "azure":
            return _how_to_get_catalog(self.cloud)
        return _REFRESH if self.metrics_are_hidden else _GET_PRICES


class NotReadable(Deciding):
    """A kind of object that could change the verdict could not be read, or a dump holds only a part of it."""

    group = "unknown"
    summary = "an input could not be read"
    remedies = ("Grant the permission that is named.", "Save the cluster whole, with `snapshot`.")

    kinds: Sequence[str]
    permissions: Sequence[str]
    is_partial: Hidden[bool] = False

    def wording(self, phrasing: Phrasing) -> Wording:
        if self.is_partial:
            return Wording(
                f"Not checked: the input's {listed([f'{kind}s' for kind in self.kinds], 5)} do not match the rest",
                ["That could change the outcome."],
                "save the cluster whole, with: kubectl consolidate snapshot FILE",
            )
        missing = [permission for permission in self.permissions if permission]  # empty if a read failed otherwise
        return Wording(
            f"Not checked: {listed(self.kinds, 5)} could not be read",
            ["That could change the outcome."],
            f"ask for permission to {listed(missing, 5)}" if missing else "run again once that can be read",
        )


class NotSimulated(Deciding):
    """The verdict turns on something that we do not model: DRA device allocation, how much of a resource such as
    pod-eni an instance type has, a type that our catalog lacks, the free slots of a capacity reservation, how many
    volumes a new node attaches, a kubelet expression that we cannot evaluate, an alpha feature gate, or a
    consolidationPolicy, consolidateAfter or operator that we do not know.
    """

    group = "unknown"
    summary = "depends on what we do not simulate"
    remedies = ("Read Karpenter's own events on the node.",)

    node_pool: RefPath | None = None
    cause: Literal[
        "device-claims",
        "reservation",
        "instance-types",
        "resource",
        "kubelet-expression",
        "policy",
        "operator",
        "timer",
        "volume-limit",
        "gate",
    ]
    pods: Hidden[Sequence[Ref]] = ()  # those with device claims
    reservations: IfSet[Sequence[str]] = ()
    resources: IfSet[Sequence[str]] = ()
    instance_types: IfSet[Sequence[str]] = ()
    policy: IfSet[str] = ""
    consolidate_after: IfSet[str] = ""
    volumes: IfSet[int] = 0
    gate: IfSet[str] = ""
    operator: IfSet[str] = ""
    used_by: Hidden[Ref | None] = None  # the object that has the operator
    metrics_would_tell: Hidden[bool] = False
    cloud: Hidden[str] = ""

    @property
    def objects(self) -> tuple[Ref, ...]:
        subject = self.used_by or self.node_pool
        return (subject,) if subject else tuple(self.pods)

    def wording(self, phrasing: Phrasing) -> Wording:
        if self.cause == "device-claims":
            uses = verb(len(self.pods), "uses", "use")
            return Wording(
                "We do not simulate DRA device allocation",
                [f"That could change the outcome, because {pods_named(self.pods)} {uses} it."],
                _READ_EVENTS,
            )
        if self.cause == "reservation":
            return Wording(
                f"We cannot see whether capacity reservation {listed(self.reservations)} has a free slot",
                ["If it has, Karpenter moves the pods to it."],
                "pass a scrape of Karpenter's /metrics with --prices" if self.metrics_would_tell else _READ_EVENTS,
            )
        if self.cause == "kubelet-expression":
            return Wording(
                "We cannot evaluate a kubelet expression of the node class",
                ["Its pods do not all fit on other nodes, so the verdict turns on the size of a new one."],
                _READ_EVENTS,
            )
        if self.cause == "volume-limit":
            return Wording(
                f"We do not know whether {listed(self.instance_types)} attaches {self.volumes} volumes",
                ["It is cheaper and fits otherwise. Karpenter leaves out the types that attach too few."],
                _READ_EVENTS,
            )
        if self.gate:
            effect = f"With it, {GATES_NOT_MODELLED[self.gate]}."
            return Wording(f"We do not simulate the gate {self.gate}", [effect], _READ_EVENTS)
        if self.cause in ("policy", "timer"):
            value = (
                f"consolidationPolicy {self.policy}" if self.policy else f"consolidateAfter {self.consolidate_after}"
            )
            return Wording(f"We do not know the {value}", [], "upgrade kubectl-consolidate")
        if self.used_by:
            return Wording(
                f"We do not know the operator {self.operator}",
                [f"{named(self.used_by)} uses it, which could change the outcome."],
                "upgrade kubectl-consolidate",
            )
        if self.cause == "instance-types" and self.cloud == "azure":
            return Wording(
                f"We do not know the size of {listed(self.instance_types)}",
                ["That costs less than this node, and might fit."],
                _GIVE_SKUS,
            )
        if self.cause == "instance-types":
            return Wording(
                f"Our catalog lacks {listed(self.instance_types)}",
                ["That costs less than this node, and another generation of the same size would fit."],
                "run kubectl consolidate catalog refresh",
            )
        return Wording(
            f"We do not know how much {listed(self.resources)} the cheaper types have",
            [f"{listed(self.instance_types)} would fit otherwise."],
            _READ_EVENTS,
        )
