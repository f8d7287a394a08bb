"""The outcome of evaluating a set of candidates, and the failed launches that put its replacement in doubt."""

from collections.abc import Sequence
from functools import cached_property
from math import inf, nextafter

from kubectl_consolidate.catalog.model import InstanceType, Offering
from kubectl_consolidate.catalog.money import Money
from kubectl_consolidate.cluster.events import CapacityLacking, ReplacementLaunching
from kubectl_consolidate.cluster.labels import INSTANCE_TYPE
from kubectl_consolidate.cluster.meta import is_true
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.findings.base import Verdict
from kubectl_consolidate.findings.capacity import LaunchFailing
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


_RECENT_SECONDS = 3600


class _CapacityError(Value):
    claim: str
    at: float
    instance_types: frozenset[str]  # those that the error names, and that have not launched since
    codes: Sequence[str]
    was_replacement: bool


class CapacityErrors:
    """The launches that failed for lack of capacity in the last hour."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot

    @cached_property
    def _errors(self) -> list[_CapacityError]:
        snapshot = self._snapshot
        events = [each for each in snapshot.events if each.about.kind == "NodeClaim"]
        replacements = {each.about.name for each in events if isinstance(each.fact, ReplacementLaunching)}
        launched_at = {
            claim.labels.get(INSTANCE_TYPE): claim.created_at
            for claim in sorted(snapshot.claims, key=lambda claim: claim.created_at)
            if is_true(claim.conditions, "Launched")
        }
        errors = []
        for event in events:
            if isinstance(event.fact, CapacityLacking) and 0 <= snapshot.now - event.last_at <= _RECENT_SECONDS:
                named = event.fact.instance_types
                failing = frozenset(name for name in named if launched_at.get(name, 0) < event.last_at)
                if failing or not named:
                    claim, codes = event.about.name, event.fact.codes
                    errors.append(_CapacityError(claim, event.last_at, failing, codes, claim in replacements))
        return errors

    def hitting(self, replacement: Replacement) -> LaunchFailing | None:
        """Report the failures of the type that would launch, or else those of the pool's replacements."""
        if not self._errors:
            return None
        pool, options = replacement.node.template.pool, replacement.instance_types
        errors = [each for each in self._errors if replacement.launched[0].name in each.instance_types]
        fallback = None
        if errors:
            fallback = self._first_not_failing(options)
        else:
            errors = self._untyped_errors_in(pool.name)
            # One failure that names no type says little about this node.
            if len(errors) < 2:
                return None
        return LaunchFailing(
            node_pool=pool.ref,
            instance_types=[name for name in options if any(name in each.instance_types for each in errors)],
            failures=len(errors),
            last_failed_at=max(each.at for each in errors),
            errors=sorted({code for each in errors for code in each.codes}),
            fallback=fallback,
        )

    def _first_not_failing(self, instance_types: Sequence[str]) -> str | None:
        failing = {name for each in self._errors for name in each.instance_types}
        return next((name for name in instance_types if name not in failing), None)

    def _untyped_errors_in(self, pool: str) -> list[_CapacityError]:
        """Return the pool's failed replacements that name no type. A NodeClaim is named after its NodePool."""
        return [
            each
            for each in self._errors
            if each.was_replacement and not each.instance_types and each.claim.rpartition("-")[0] == pool
        ]
