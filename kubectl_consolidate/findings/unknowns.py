"""Why the inputs cannot decide a verdict."""

from collections.abc import Sequence
from typing import Literal

from kubectl_consolidate.cluster.json_fields import Hidden, IfSet, RefPath
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.settings import GATES_NOT_MODELLED
from kubectl_consolidate.findings.base import Involved, Wording, pods_named
from kubectl_consolidate.findings.decisions import Deciding
from kubectl_consolidate.text.phrases import Phrasing, listed, named
from kubectl_consolidate.text.units import plural

_GIVE_SCRAPE = "pass a scrape of Karpenter's /metrics with --prices"
_GIVE_SKUS = "save the output of az vm list-skus, and run: {} --skus FILE"
_UPGRADE = "upgrade kubectl-consolidate"
_READ_EVENTS = "read Karpenter's own events on the node"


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
        pool, types, refresh = named(self.node_pool), self.instance_types, phrasing.refresh
        if self.cause == "no-catalog":
            why = "Its pods do not all fit on other nodes, so the verdict turns on the price of a replacement."
            advice = f"run {refresh}" if self.cloud else "pass the provider's types and prices with --catalog FILE"
            return Wording(f"We have no instance types or prices for {pool}", [why], advice)
        if self.cause == "no-skus":
            why = "It or its node class asks for a capability that the name of a SKU does not show."
            return Wording(f"We cannot tell which SKUs {pool} may launch", [why], _GIVE_SKUS.format(refresh))
        if self.cause == "stale":
            why = "The verdict turns on a price or an availability that may have changed since."
            advice = f"give the EC2NodeClass of NodePool {self.gauges_stopped_by} subnets, or delete that NodePool"
            return Wording("Karpenter's price gauges have stopped", [why], advice)
        if self.cause == "balanced":
            return Wording(f"The Balanced score needs the price of every node in {pool}", [], self._advice(refresh))
        need = f"{self.new_node.describe_need()}."
        if self.cause == "spread" and self.cloud == "azure":
            why = "The provider can mistake a size's Cloud Services price for its own."
            return Wording("Karpenter may see either of two prices for some sizes", [need, why], _READ_EVENTS)
        if self.cause == "spread":
            why = "Spot prices differ too much between types and zones."
            ask = f"ask AWS for each zone's price: {refresh} --source aws-api"
            advice = ask if self.metrics_are_hidden else f"{_GIVE_SCRAPE}, or {ask}"
            return Wording("Estimated prices cannot tell whether a new node pays", [need, why], advice)
        if self.cause == "node":
            return Wording(f"We do not know what this {types[0]} costs", [need], self._advice(refresh))
        title = f"We lack the {self.capacity_type} price of {plural(len(types), 'type')} that would fit"
        return Wording(title, [need, f"{listed(types)} might be cheaper."], self._advice(refresh))

    def _advice(self, refresh: str) -> str:
        if self.hidden_by_overlay:
            return f"{_READ_EVENTS}: its gauges hold one price, which a NodeOverlay sets differently for each NodePool"
        if self.cloud == "azure":
            return f"run {refresh}"
        if self.metrics_are_hidden:
            return f"fetch AWS's prices with: {refresh}"
        return f"{_GIVE_SCRAPE}, or run: {refresh}"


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
        types, why, advice = listed(self.instance_types), "", _READ_EVENTS
        if self.cause == "device-claims":
            title = "We do not simulate DRA device allocation"
            why = f"That could change the outcome for {pods_named(self.pods)}."
        elif self.cause == "reservation":
            title = f"We cannot see whether capacity reservation {listed(self.reservations)} has a free slot"
            why = "If it has, Karpenter moves the pods to it."
            advice = _GIVE_SCRAPE if self.metrics_would_tell else _READ_EVENTS
        elif self.cause == "kubelet-expression":
            title = "We cannot evaluate a kubelet expression of the node class"
            why = "Its pods do not all fit on other nodes, so the verdict turns on the size of a new one."
        elif self.cause == "volume-limit":
            title = f"We do not know whether {types} attaches {self.volumes} volumes"
            why = "It is cheaper and fits otherwise. Karpenter leaves out the types that attach too few."
        elif self.gate:
            title, why = f"We do not simulate the gate {self.gate}", f"With it, {GATES_NOT_MODELLED[self.gate]}."
        elif self.cause == "policy":
            title, advice = f"We do not know the consolidationPolicy {self.policy}", _UPGRADE
        elif self.cause == "timer":
            title, advice = f"We do not know the consolidateAfter {self.consolidate_after}", _UPGRADE
        elif self.used_by:
            title, advice = f"We do not know the operator {self.operator}", _UPGRADE
            why = f"{named(self.used_by)} uses it, which could change the outcome."
        elif self.cause == "instance-types":
            title, why = f"Our catalog lacks the size of {types}", "That costs less than this node, and might fit."
            advice = _GIVE_SKUS.format(phrasing.refresh) if self.cloud == "azure" else f"run {phrasing.refresh}"
        else:
            title = f"We do not know how much {listed(self.resources)} the cheaper types have"
            why = f"{types} would fit otherwise."
        return Wording(title, [why], advice)
