"""The outcome of evaluating a set of candidates."""

from math import inf, nextafter

from kubectl_consolidate.catalog.model import InstanceType, Offering
from kubectl_consolidate.catalog.money import Money
from kubectl_consolidate.findings.base import Verdict
from kubectl_consolidate.findings.decisions import CheaperReplacement, Deciding, FitsElsewhere, OutcomeSummary
from kubectl_consolidate.scheduling.bits import members
from kubectl_consolidate.scheduling.new_nodes import NewNode
from kubectl_consolidate.scheduling.simulation import Simulation
from kubectl_consolidate.value import Value


class Replacement(Value):
    node: NewNode
    options: int  # the instance types that Karpenter would send
    offering_keys: int  # the offering keys (zone and capacity type) under which they may launch

    @classmethod
    def at_any_price(cls, node: NewNode) -> "Replacement":
        """Keep all of the node's options: drift and provisioning do not filter by price."""
        return cls(node, node.options, node.offering_keys)

    @property
    def launched(self) -> tuple[InstanceType, Offering]:
        """The cheapest offering that it could launch as."""
        index = self.node.template.index
        position = index.prices_in(self.offering_keys).by_cheapest.lowest(
            self.options & index.available_in(self.offering_keys)
        )[0]
        return index.types[position], index.cheapest_offering(position, self.offering_keys)

    @property
    def equally_cheap(self) -> list[tuple[InstanceType, Offering]]:
        """`launched`, and after it every other type and zone that it could launch as for the same price."""
        first, index = self.launched, self.node.template.index
        price, capacity_type = first[1].price, first[1].key.capacity_type
        if price is None:
            return [first]
        allowed = {index.offering_keys[position] for position in members(self.offering_keys)}
        cheapest = index.prices_in(self.offering_keys).by_cheapest.below(nextafter(price, inf))
        return [first] + [
            (index.types[position], offering)
            for position in members(self.options & cheapest)
            for offering in index.types[position].offerings
            if offering.available
            and offering.key in allowed
            and offering.price == price
            and offering.key.is_regional == first[1].key.is_regional
            and offering.key.capacity_type == capacity_type
            and (index.types[position].name, offering.key) != (first[0].name, first[1].key)
        ]

    @property
    def money(self) -> Money | None:
        return self.launched[1].money

    @property
    def instance_types(self) -> list[str]:
        index = self.node.template.index
        return [
            index.types[position].name for position in index.prices_in(self.offering_keys).cheapest_first(self.options)
        ]


class Decision(Value):
    verdict: Verdict
    finding: Deciding
    simulation: Simulation | None = None
    replacement: Replacement | None = None
    savings: Money | None = None  # None if nothing moves or a price is unknown

    @property
    def reason(self) -> str:
        return self.finding.code

    @property
    def moves(self) -> bool:
        return self.verdict in ("delete", "replace")

    @property
    def summary(self) -> OutcomeSummary:
        finding = self.finding
        return OutcomeSummary(
            verdict=self.verdict,
            reason=type(finding),
            instance_type=self.replacement.launched[0].name if self.replacement else None,
            savings=self.savings,
            launch_refused=finding.launch_refused if isinstance(finding, CheaperReplacement) else None,
            pods_left_pending=finding.pods_left_pending if isinstance(finding, FitsElsewhere) else 0,
        )

    def beats(self, other: "Decision") -> bool:
        if not self.moves or not other.moves:
            return self.moves
        if self.savings is None or other.savings is None:
            return self.verdict == "delete" and other.verdict != "delete"
        return self.savings.at_list_price.total > other.savings.at_list_price.total
