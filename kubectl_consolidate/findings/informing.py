"""Causes that only inform, and places where Karpenter goes against its own rules or against what the objects show."""

from collections.abc import Mapping, Sequence
from typing import Annotated

from kubectl_consolidate.cluster.json_fields import Hidden, JsonKey, RefPath, Shown, Time
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.recording import Transition
from kubectl_consolidate.findings.base import (
    Clears,
    Finding,
    Involved,
    Lasting,
    Subject,
    Wording,
    keeps_resetting,
    paths,
    pods_named,
)
from kubectl_consolidate.findings.decisions import OutcomeSummary
from kubectl_consolidate.findings.node_blockers import UnboundPod
from kubectl_consolidate.findings.surprises import TIMER_SHIELDS
from kubectl_consolidate.text.phrases import Phrasing, counted, listed, named, verb
from kubectl_consolidate.text.units import duration, percent, plural
from kubectl_consolidate.value import KeywordValue


class Informing(Finding):
    group = "informs"


class OutsideInfluence(Informing):
    """Something beyond the node's own pods keeps it from a better outcome."""

    otherwise: Annotated[OutcomeSummary, Shown.LAST]


def _would_be(lead: str, outcome: OutcomeSummary, phrasing: Phrasing) -> str:
    return f"{lead}, this node would be {outcome.describe(phrasing)}."


class ReservedForDrainingPods(OutsideInfluence):
    """Pods on nodes that are being deleted join every simulation. Without them the outcome would be better."""

    summary = "draining pods need the room"
    remedies = ("Wait for the drain, or free what holds it.",)

    pods: int
    nodes: Mapping[str, int]  # how many of the pods are on each draining node
    fits_nowhere: Annotated[bool, Shown.LAST]
    drain_is_stuck: Lasting[Hidden[bool]]

    @property
    def objects(self) -> tuple[Ref, ...]:
        return tuple(Ref("Node", "", name) for name in self.nodes)

    def wording(self, phrasing: Phrasing) -> Wording:
        count, nodes = self.pods, listed(list(self.nodes), 2)
        if self.fits_nowhere:
            return Wording(
                f"The stall lasts as long as the drain of {nodes}", [_would_be("After it", self.otherwise, phrasing)]
            )
        return Wording(
            f"{plural(count, 'pod')} still draining from {nodes} {verb(count, 'needs', 'need')} the room",
            [_would_be(f"Without {verb(count, 'it', 'them')}", self.otherwise, phrasing)],
            "free that drain; ask `why` about that node" if self.drain_is_stuck else "wait for that drain",
        )


class ReservedForPendingPods(OutsideInfluence):
    """Pending pods and capacity buffers join every simulation. Without them the outcome would be better."""

    summary = "pending or buffer pods need the room"
    remedies = ("Find out why the pods stay pending.",)

    pods: int
    first_pods: Involved[Hidden[Sequence[Ref]]]
    includes_buffers: Lasting[Hidden[bool]]
    unbound: Lasting[UnboundPod | None] = None  # the one that has waited longest, if that is too long
    buffers: Subject[Hidden[Sequence[Ref]]] = ()  # the CapacityBuffers, if no real pod is pending

    def wording(self, phrasing: Phrasing) -> Wording:
        if buffers := [named(buffer) for buffer in self.buffers]:
            return Wording(
                f"{listed(buffers, 2)} {verb(len(buffers), 'keeps', 'keep')} room for {plural(self.pods, 'spare pod')}",
                [_would_be("Without that room", self.otherwise, phrasing)],
                "shrink the buffer, if you can do with less spare room",
            )
        return Wording(
            f"{counted(self.pods, 'pending pod', 'needs', 'need')} the room",
            [
                _would_be(f"Without {pods_named(self.first_pods)}", self.otherwise, phrasing),
                self.unbound.describe(phrasing) if self.unbound else "",
            ],
            self.unbound.advice if self.unbound else "",
        )


class ClosedDestination(KeywordValue):
    """A node that has room for the pods, but is inside its own consolidateAfter."""

    node: RefPath
    node_pool: str
    eligible_at: Time | None
    reset_by: Ref | str | None  # a workload, or else the cause of the last reset
    never_opens: bool

    def describe(self, phrasing: Phrasing) -> str:
        who = ""
        if isinstance(self.reset_by, Ref):
            who = named(self.reset_by)
        elif self.reset_by == "controller-restart":
            who = "a restart of Karpenter"
        if self.never_opens:
            return f"{self.node.name} (kept closed by {who})"
        opens_in = phrasing.until(self.eligible_at or phrasing.now)
        return f"{self.node.name} (opens in {opens_in}{f', reset by {who}' if who else ''})"


class DestinationsInTimer(OutsideInfluence):
    """From 1.14, a node inside its own consolidateAfter takes no pods from a candidate. With those nodes open the
    outcome would be better.
    """

    summary = "destinations are in their timer"
    remedies = ("Shorten consolidateAfter, or move the workload that resets those nodes.",)

    nodes: Sequence[ClosedDestination]

    @property
    def objects(self) -> tuple[Ref, ...]:
        return tuple(each.node for each in self.nodes)

    @property
    def clears(self) -> Clears:
        return "recurring" if any(each.never_opens for each in self.nodes) else "by-waiting"

    def wording(self, phrasing: Phrasing) -> Wording:
        nodes = [each.describe(phrasing) for each in self.nodes]
        return Wording(
            "Its pods fit only on nodes inside their own timer",
            [
                f"From 1.14, a node inside consolidateAfter takes no pods: {listed(nodes)}.",
                _would_be("With them open", self.otherwise, phrasing),
            ],
            "wait, or shorten their NodePool's consolidateAfter",
        )


class DisagreesWithKarpenter(Informing):
    """A recent event from Karpenter gives a cause that we do not find. Karpenter repeats an event only every 2 to 15
    minutes, so it may be out of date; or our version, settings or prices are not the controller's.
    """

    summary = "Karpenter said otherwise"
    remedies = ("Run again in a few minutes. If it lasts, report it with `snapshot --redact`.",)
    clears = "by-waiting"

    node: Involved[Hidden[Ref]]
    message: str
    said_at: Time
    cause: Annotated[type[Finding] | None, JsonKey("code")]

    def wording(self, phrasing: Phrasing) -> Wording:
        return Wording(
            f"Karpenter said otherwise {phrasing.since(self.said_at)} ago",
            [
                f'It said "{self.message}", and we find no such cause now.',
                "Its event may be out of date, or its version, settings or prices may not be the ones we used.",
            ],
            "run again in a few minutes; if it lasts, report it with: kubectl consolidate snapshot --redact FILE",
        )


class DependsOnTieBreak(Informing):
    """Several zones are equally good for the new node. Karpenter picks one at random on each pass, and the verdict
    differs between them.
    """

    summary = "turns on a random choice"
    clears = "by-waiting"

    otherwise: OutcomeSummary

    def wording(self, phrasing: Phrasing) -> Wording:
        return Wording(
            "Karpenter picks the new node's zone at random", [_would_be("On some passes", self.otherwise, phrasing)]
        )


class LikelyNominated(Informing):
    """Our simulation puts a pending or draining pod here, so Karpenter has probably nominated the node. No fresh event
    confirms it.
    """

    summary = "probably awaits a pod"

    pods: Involved[Hidden[Sequence[Ref]]]
    unbound: Lasting[UnboundPod | None] = None

    def wording(self, phrasing: Phrasing) -> Wording:
        waits = verb(len(self.pods), "waits", "wait")
        return Wording(
            f"Karpenter probably expects {plural(len(self.pods), 'pod')} here",
            [
                f"If so, it leaves the node alone while {pods_named(self.pods)} {waits}.",
                self.unbound.describe(phrasing) if self.unbound else "",
            ],
            self.unbound.advice if self.unbound else "",
        )


class MovesIntoTimer(Informing):
    """Before 1.14, consolidateAfter shields a node only as a source. So a busy node can be emptied onto a new, idle
    one, which stays because its own timer is running.
    """

    summary = "its pods go to a node inside its timer"
    remedies = ("Upgrade Karpenter to 1.14 or later.",)
    clears = "by-waiting"

    nodes: Sequence[str]

    @property
    def objects(self) -> tuple[Ref, ...]:
        return tuple(Ref("Node", "", name) for name in self.nodes)

    def wording(self, phrasing: Phrasing) -> Wording:
        where = verb(len(self.nodes), "is inside its own", "are inside their own")
        return Wording(f"{listed(self.nodes)} {where} consolidateAfter, yet would take the pods", [TIMER_SHIELDS])


class AgeLowersCost(Informing):
    """Before 1.14, Karpenter tries first the node with the lowest disruption cost: that of its pods, times the share of
    expireAfter that it has left. So an old, busy node can go while a young, idle one stays.
    """

    summary = "its age puts it ahead of idler nodes"

    node: Involved[Hidden[Ref]]
    pods: int
    lifetime_left: float
    disruption_cost: float
    ahead_of: str
    its_pods: int
    its_disruption_cost: float

    def wording(self, phrasing: Phrasing) -> Wording:
        return Wording(
            f"It goes before {self.ahead_of}, which has only {plural(self.its_pods, 'pod')}",
            [
                f"Karpenter tries the lowest disruption cost first. With {percent(self.lifetime_left)} of expireAfter "
                f"left, its {plural(self.pods, 'pod')} cost {self.disruption_cost:.1f}, against "
                f"{self.its_disruption_cost:.1f}."
            ],
        )


class MarkFlaps(Informing):
    """The NodeClaim is Consolidatable now, but recurring pod churn removes the mark again and again. That is the loop
    of "marking consolidatable" and "removing consolidatable status condition" in Karpenter's log.
    """

    summary = "the mark comes and goes"
    remedies = ("If the mark goes before Karpenter wakes, shorten consolidateAfter or move the workload.",)
    clears = "recurring"

    pool: Involved[Hidden[Ref]]
    culprits: Involved[Hidden[Sequence[Ref]]]
    marked_for_seconds: float

    def wording(self, phrasing: Phrasing) -> Wording:
        return Wording(
            "Consolidatable now, but the mark comes and goes",
            [keeps_resetting(self.culprits), f"The mark stays for at most {duration(self.marked_for_seconds)}."],
        )


class MarkOutOfDate(Informing):
    """The NodeClaim is marked Consolidatable, but its last pod change is more recent than consolidateAfter. Karpenter
    acts on the mark, and should remove it within moments.
    """

    summary = "marked, though its timer runs"
    clears = "by-waiting"

    pool: Involved[Hidden[Ref]]
    eligible_at: Time

    def wording(self, phrasing: Phrasing) -> Wording:
        return Wording(
            f"Marked Consolidatable, though its timer has {phrasing.until(self.eligible_at)} to run",
            ["Karpenter acts on the mark, but should remove it within moments."],
        )


class MoveHarmsWorkload(Informing):
    """Consolidation, drift or an expiry is about to drain the node. That evicts every ready replica of a workload or
    the majority of a StatefulSet, or kills a running job or a bare pod. Karpenter waits for a new node, but not for new
    pods. Reported only for a node or a workload that is asked about by name.
    """

    summary = "its drain takes a workload down"
    remedies = (
        "Give a workload with several replicas a PDB, and spread it over nodes.",
        "Annotate a job's pods with karpenter.sh/do-not-disrupt.",
    )

    workload: Involved[Ref]
    effect: str
    cause: str
    replicas: int
    at_once: int
    loses_majority: bool
    others: Involved[Sequence[Ref]]  # harmed too
    advice: Hidden[str]

    def wording(self, phrasing: Phrasing) -> Wording:
        if self.effect == "work-lost":
            title, how = f"kills {named(self.workload)}", "Its work in hand is lost."
        else:
            title = f"takes down {self.workload.path}"
            how = f"{self._evicted()}, so it is down until {verb(self.at_once, 'that starts', 'they start')} again."
        also = f"Also harmed: {listed(paths(self.others), 2)}." if self.others else ""
        return Wording(f"{self.cause.capitalize()} {title}", [how, also], self.advice)

    def _evicted(self) -> str:
        if self.loses_majority:
            return f"It loses its majority with {self.at_once} of {self.replicas} replicas evicted"
        if self.at_once <= 1:
            return f"Its only {'' if self.replicas == 1 else 'ready '}replica is evicted"
        return f"All {self.at_once} {'' if self.at_once >= self.replicas else 'ready '}replicas are evicted at once"


_TRANSITIONS = {"bound": "was bound", "terminal": "finished", "terminating": "left"}


class Contradiction(Finding):
    """A finding with which we never say that we agree with Karpenter."""

    group = "informs"


class MissedReset(Contradiction):
    """A pod bound to the node or left it, but the NodeClaim's lastPodEventTime did not move. Karpenter overlooks a pod
    that is gone by the time it looks, as after a forced deletion. The node can go before consolidateAfter.
    """

    summary = "Karpenter missed a timer reset"
    remedies = ("Delete pods with a grace period, so that Karpenter sees them terminate.",)
    clears = "by-waiting"

    pod: str  # namespace/name
    workload: Involved[Ref]
    transition: Transition
    changed_at: Time
    timer_started_at: Time
    consolidate_after_seconds: float

    def wording(self, phrasing: Phrasing) -> Wording:
        timer = self.consolidate_after_seconds
        early = self.changed_at + timer - max(self.timer_started_at + timer, phrasing.now)
        return Wording(
            "Karpenter missed a reset of the timer",
            [
                f"Pod {self.pod} {_TRANSITIONS[self.transition]} {phrasing.since(self.changed_at)} ago, but "
                f"lastPodEventTime is {phrasing.since(self.timer_started_at)} old.",
                f"So the node can go {duration(early)} before its consolidateAfter of {duration(timer)} is up.",
            ],
        )


class NotEmpty(Contradiction):
    """Karpenter is removing the node as Empty, though pods that count were running on it. A pod that binds between
    Karpenter's last check and its taint is not noticed, and is evicted with no replacement node ready.
    """

    summary = "removed as Empty, but has pods"
    remedies = ("A longer consolidateAfter makes that race rarer.",)

    pods: Involved[Hidden[Sequence[Ref]]]

    def wording(self, phrasing: Phrasing) -> Wording:
        return Wording(
            f"Karpenter called it Empty, but it has {plural(len(self.pods), 'pod')}",
            [
                f"It overlooked {pods_named(self.pods)}, and launched no replacement.",
                "That is a known race between its check and the binding of pods. We know of no release that fixes it.",
            ],
            "check that those pods find room; a longer consolidateAfter makes this rarer",
        )


class KnownBug(Finding):
    """The running release has a fault that decides this node's answer, and a later release fixes it."""

    group = "informs"
    summary = "a known bug of this release"
    remedies = ("Upgrade Karpenter to a release that the finding names.",)

    effect: str
    fixed_in: Sequence[str]
    otherwise: OutcomeSummary | None = None  # with this one fault fixed

    def wording(self, phrasing: Phrasing) -> Wording:
        then = f"Without it, this node would be {self.otherwise.describe(phrasing)}." if self.otherwise else ""
        upgrade = f"upgrade Karpenter; {listed(self.fixed_in)} fix{'es' if len(self.fixed_in) == 1 else ''} it"
        return Wording(
            "A known bug of this Karpenter release",
            [f"In this release {self.effect}.", then],
            upgrade if self.fixed_in else "",
        )
