"""Where Karpenter goes against its own rules, or against what the objects show."""

from collections.abc import Sequence

from kubectl_consolidate.cluster.json_fields import Hidden, Time
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.recording import Transition
from kubectl_consolidate.findings.base import Finding, Involved, Wording, pods_named
from kubectl_consolidate.findings.decisions import OutcomeSummary
from kubectl_consolidate.text.phrases import Phrasing, listed
from kubectl_consolidate.text.units import duration, plural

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
