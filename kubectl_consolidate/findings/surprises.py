"""Answers to what surprises people about a removal: why this node, why not that one, and why despite the budget."""

from collections.abc import Sequence
from typing import Literal

from kubectl_consolidate.cluster.json_fields import Time
from kubectl_consolidate.text.phrases import Phrasing, listed
from kubectl_consolidate.text.units import duration, percent, plural
from kubectl_consolidate.value import KeywordValue


class Surprise(KeywordValue):
    """An answer. The name of its class is its `code` in the JSON, and its fields are its `details`."""

    def text(self, phrasing: Phrasing) -> str:
        raise NotImplementedError


class WithinBudget(Surprise):
    """A removal that a budget allowed, though many nodes went."""

    node_pool: str
    nodes: str  # of the tightest budget
    at_once: int
    within_hour: int

    def text(self, phrasing: Phrasing) -> str:
        return (
            f"The budget of NodePool {self.node_pool} (nodes: {self.nodes}) limits how many nodes go at once, not how "
            f"many per hour or window. {self.within_hour} went within an hour, with {self.at_once} going at this "
            "moment, so this removal was within it."
        )


class FreezeMissed(Surprise):
    """A budget of 0 that did not stop a removal."""

    node_pool: str
    cause: Literal["forceful", "other-reasons", "decided-before", "outside-window", "changed-since"]
    reason: str
    decided_at: Time
    covers: Sequence[str] = ()
    window: str = ""

    def text(self, phrasing: Phrasing) -> str:
        budget = f"budget of 0 on NodePool {self.node_pool}"
        when = phrasing.clock(self.decided_at)
        if self.cause == "forceful":
            return f"The {budget} holds back only consolidation and drift, never expiry, interruption or repair."
        if self.cause == "other-reasons":
            return f"The {budget} covers {listed(self.covers) or 'no reason'}, and not {self.reason}."
        if self.cause == "decided-before":
            return f"It was decided at {when}, before the {budget} began, and a command that has started goes on."
        if self.cause == "outside-window":
            return f"The {budget} ({self.window}) was not active at {when}. Schedules are always in UTC."
        return f"Today's {budget} would have stopped it, so the budgets have probably changed since."


class LowDisruptionCost(Surprise):
    """The order of candidates before 1.14. Each pod is taken to cost 1, since its priority went with it."""

    pods: int
    lifetime_left: float | None  # the share of expireAfter; None if it never expires or its age is unknown

    def text(self, phrasing: Phrasing) -> str:
        lead = "Karpenter tries the node with the lowest disruption cost first, not the least used."
        pods = plural(self.pods, "pod")
        if self.lifetime_left is None or self.lifetime_left > 0.95:
            return f"{lead} This one's was about {self.pods}, for its {pods}."
        cost = round(self.pods * self.lifetime_left, 1)
        left = percent(self.lifetime_left)
        return f"{lead} This one's was about {cost:g}: {pods}, times the {left} of expireAfter that it had left."


class HighPricePerPod(Surprise):
    """The order of candidates from 1.14."""

    pods: int

    def text(self, phrasing: Phrasing) -> str:
        return (
            "Karpenter tries the node with the highest price for its disruption cost first, not the least used. "
            f"This one's cost was about {self.pods + 1}: 1 for the node, plus its {plural(self.pods, 'pod')}."
        )


class IdleNodeStayed(Surprise):
    """A node with fewer pods, which stayed."""

    node: str
    cause: Literal["timer", "event", "younger"]
    said: str = ""  # the message of Karpenter's event about it
    age: float = 0.0  # in seconds, at the time

    def text(self, phrasing: Phrasing) -> str:
        lead = f"{self.node} stayed, though it has fewer pods now:"
        if self.cause == "event":
            return f'{lead} Karpenter said "{self.said}".'
        if self.cause == "timer":
            return f"{lead} it was inside its consolidateAfter."
        return f"{lead} at {duration(self.age)} old, it had more of its expireAfter left, which made its cost higher."


class MovedIntoTimer(Surprise):
    """Pods that went to a node inside its consolidateAfter."""

    destinations: Sequence[str]

    def text(self, phrasing: Phrasing) -> str:
        return f"Its pods were meant for {listed(self.destinations)}, then inside consolidateAfter. {TIMER_SHIELDS}"


TIMER_SHIELDS = (
    "Before 1.14 the timer keeps a node from being removed, but not from taking pods; 1.14 stops such moves."
)
