"""One step of a plan: a command of Karpenter's, or an expiry, with all that follows from it."""

from collections.abc import Collection, Sequence
from typing import Literal

from kubectl_consolidate.catalog.money import Money, difference, known_sum
from kubectl_consolidate.cluster.pods import Pod
from kubectl_consolidate.cluster.state import NodeState
from kubectl_consolidate.disruption.methods import Method
from kubectl_consolidate.playback.impact import StopCause
from kubectl_consolidate.playback.launching import Launch
from kubectl_consolidate.value import Value


class Drain(Value):
    """Where evicted pods end up."""

    moves: dict[str, str | None]  # the node that each pod goes to; None if it finds none
    unschedulable: Sequence[Pod] = ()  # those for which kube-scheduler finds no node
    provisioned: Sequence[Launch] = ()  # the nodes that Karpenter then buys for them
    on_unknown_nodes: Collection[str] = ()  # those that get a node we cannot name, for lack of its pool's types
    pods: Sequence[Pod] = ()  # those that were evicted
    at: float = 0.0
    wait: float = 0.0  # for the nodes that are bought


class Step(Value):
    method: Method | Literal["expiry"]
    nodes: Sequence[NodeState]
    released: Sequence[Money | None]  # the prices of the nodes that go
    launches: Sequence[Launch]  # the command's own replacements
    drain: Drain
    not_before: float | None = None  # the end of the latest wait, if it or an earlier step has to wait
    held_by: Sequence[Pod] = ()  # pods that an expiry cannot evict, so that the node stays
    cover: Money = Money()  # what makes its saving follow the bill, after the steps before it

    @property
    def decision(self) -> str:
        return "replace" if self.launches else "delete"

    @property
    def moves(self) -> dict[str, str | None]:
        return self.drain.moves

    @property
    def all_launches(self) -> list[Launch]:
        return [*self.launches, *self.drain.provisioned]

    @property
    def savings(self) -> Money | None:
        """The saving net of every node that the step causes to be bought, or None if a price is unknown."""
        return difference([*self.released, self.cover], (each.price for each in self.all_launches))

    @property
    def stranded(self) -> int:
        """How many of its pods are left without a node."""
        return list(self.moves.values()).count(None) - len(self.drain.on_unknown_nodes)

    @property
    def outage(self) -> Money:
        """What the step takes off the bill if it strands pods. That is no saving."""
        lowered_by = self.savings if self.stranded else None
        return lowered_by if lowered_by and lowered_by.total > 0 else Money()

    @property
    def cause(self) -> StopCause:
        if self.method == "drift":
            return "drift"
        return "expiry" if self.method == "expiry" else "consolidation"

    @property
    def consolidates(self) -> bool:
        return self.method not in ("drift", "expiry")

    @property
    def expected_savings(self) -> Money:
        """What Karpenter counts on saving, by the prices that we know."""
        return known_sum(self.released).minus(known_sum(each.price for each in self.launches))

    @property
    def undone(self) -> bool:
        """Whether nodes bought for its pods take back at least half of what a consolidation was to save."""
        if not (self.consolidates and self.drain.provisioned):
            return False
        return known_sum(each.price for each in self.drain.provisioned).total >= self.expected_savings.total / 2
