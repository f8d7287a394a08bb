"""The outcome of weighing a set of candidates."""

from typing import NamedTuple

from kubectl_consolidate.disruption.findings import Finding, Verdict
from kubectl_consolidate.scheduling.new_nodes import NewNode
from kubectl_consolidate.scheduling.simulation import Simulation


class Replacement(NamedTuple):
    node: NewNode
    options: int  # the instance types that Karpenter would send
    places: int  # where they may be bought

    @property
    def cheapest(self) -> tuple[int, float]:
        """The type it would launch as, and its price; infinite if that is not known."""
        return self.node.template.index.prices_in(self.places).by_cheapest.lowest(self.options)

    @property
    def price(self) -> float:
        return self.cheapest[1]

    @property
    def instance_type(self) -> str:
        return self.node.template.index.types[self.cheapest[0]].name

    @property
    def instance_types(self) -> list[str]:
        index = self.node.template.index
        return [index.types[position].name for position in index.prices_in(self.places).cheapest_first(self.options)]


class Decision(NamedTuple):
    verdict: Verdict
    finding: Finding
    simulation: Simulation | None = None
    replacement: Replacement | None = None
    savings: float | None = None  # per hour; None if nothing moves or a price is unknown

    @property
    def reason(self) -> str:
        return self.finding.code

    @property
    def moves(self) -> bool:
        return self.verdict in ("delete", "replace")
