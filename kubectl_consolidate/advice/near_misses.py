"""The cheaper instance types that came closest, each with the one thing that rules it out."""

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Literal

from kubectl_consolidate.catalog.model import InstanceType
from kubectl_consolidate.catalog.money import Money
from kubectl_consolidate.catalog.providers import provider_of
from kubectl_consolidate.cluster.labels import ARCH, SPOT
from kubectl_consolidate.cluster.meta import Resources
from kubectl_consolidate.cluster.requirements import as_integer, from_expressions
from kubectl_consolidate.disruption.candidates import Candidate
from kubectl_consolidate.disruption.engine import Engine
from kubectl_consolidate.disruption.pricing import compared_offering_keys
from kubectl_consolidate.findings.decisions import Deciding, SpotToSpotDisabled
from kubectl_consolidate.scheduling.bits import only_in
from kubectl_consolidate.scheduling.new_nodes import NewNode
from kubectl_consolidate.scheduling.resources import shortfall, total_of
from kubectl_consolidate.value import Value, replace

_MOST_PER_CAUSE = 2
# By the name of the label on AWS and on Azure: the families with throttled CPUs, and the oldest generation to advise.
_BURSTABLE = {"instance-category": ("t",), "sku-family": ("A", "B")}
_OLDEST_GENERATION = {"instance-generation": 5, "sku-version": 4}

# The last stands for a type that nothing rules out, where a rule of consolidation keeps the node all the same.
MissCause = Literal["resources", "requirement", "limit", "price", "allowed"]


class NearMiss(Value):
    """A cheaper instance type, and the one thing that rules it out."""

    instance_type: InstanceType
    price: Money | None
    savings: Money | None
    cause: MissCause
    needed: Resources  # DaemonSets included
    daemons: Resources
    key: str = ""  # of the requirement
    set_by_pool: bool = False  # as against by a pod
    launch_price: Money | None = None  # in its most expensive zone, which is what Karpenter compares
    kept_by: type[Deciding] | None = None  # for an allowed type
    picked_by_ec2: bool = False  # whether EC2 chose the node's type, as spot

    @property
    def short_by(self) -> Mapping[str, int]:
        return shortfall(self.needed, self.instance_type.allocatable) if self.cause == "resources" else {}

    @property
    def gap(self) -> float:
        """The largest shortfall, as a share of what is needed."""
        return max((amount / self.needed[name] for name, amount in self.short_by.items()), default=0.0)


class ReplacementOptions:
    """The types of the new node's pool, seen from the candidate's price. Each set of types is a bit mask."""

    def __init__(self, engine: Engine, candidate: Candidate, node: NewNode) -> None:
        self.template = node.template
        self.labels = node.template.index.labels
        self._engine = engine
        self._candidate = candidate
        self._node = node
        self._index = node.template.index
        self._offering_keys = compared_offering_keys([candidate], node)
        self._prices = self._index.prices_in(self._offering_keys)
        self._cheaper = self._prices.by_launch.below(candidate.price_to_beat) & self._index.usable
        self._fitting = self.template.fitting(node.requests)
        self._meeting = {key: self.labels.meeting(key, wanted) for key, wanted in node.requirements.items()}

    def near_misses(self, kept: Deciding) -> list[NearMiss]:
        if isinstance(kept, SpotToSpotDisabled):
            return list(self._allowed(kept))
        too_small = sorted(self._too_small(), key=lambda miss: (miss.gap, miss.instance_type.name))
        closest = [*too_small[:_MOST_PER_CAUSE], *islice(self._ruled_out(), _MOST_PER_CAUSE)]
        return [*closest, *self._over_limit(), *self._too_expensive(), *self._allowed(kept)]

    def excluded_only_by(self) -> Iterator[tuple[str, int]]:
        """Yield, for each requirement, the cheaper types that fit, suit the pods, and that nothing else rules out."""
        suitable = self._cheaper & self._fitting & self._no_step_down()
        for key, meeting in self._meeting.items():
            excluded = suitable & ~meeting & (-1 if key == ARCH else self._same_architecture())
            if excluded and (excluded := excluded & self._meeting_all(but_for=key)):
                yield key, excluded

    def _too_small(self) -> Iterator[NearMiss]:
        too_small, room = self._cheaper & self._meeting_all() & ~self._fitting, self.template.room
        short = {name: too_small & room(name).below(amount) for name, amount in self._node.requests.items()}
        positions = {self._prices.by_cheapest.highest(too_small)[0]} if too_small else set()
        for name, types in short.items():
            if types:
                closest = only_in(short, name) or types
                positions.add(self._cheapest(closest & room(name).at_least(room(name).highest(closest)[1])))
        return (self._miss(position, "resources") for position in sorted(positions))

    def _ruled_out(self) -> Iterator[NearMiss]:
        """Yield the cheapest type that each requirement alone rules out, the cheapest first."""
        cheapest = {key: self._cheapest(types) for key, types in self.excluded_only_by()}
        of_pool = from_expressions(self.template.pool.requirements) if cheapest else {}
        for key in sorted(cheapest, key=lambda key: (self._prices.cheapest[cheapest[key]], key)):
            set_by_pool = key in of_pool and not self.labels.meeting(key, of_pool[key]) >> cheapest[key] & 1
            yield replace(self._miss(cheapest[key], "requirement"), key=key, set_by_pool=set_by_pool)

    def _over_limit(self) -> Iterator[NearMiss]:
        suitable = self._cheaper & self._fitting & self._meeting_all() & self.template.options
        if over_limit := suitable & ~self._node.within_limits:
            yield self._miss(self._cheapest(over_limit), "limit")

    def _too_expensive(self) -> Iterator[NearMiss]:
        """Yield the cheapest type that fits, if it would have passed but for its most expensive zone."""
        prices = self._prices
        options = self._node.options & ~self._cheaper & ~prices.unpriced & self._index.available_in(self._offering_keys)
        if expensive_somewhere := options & prices.by_cheapest.below(self._candidate.price_to_beat):
            position = prices.by_launch.lowest(expensive_somewhere)[0]
            yield replace(self._miss(position, "price"), launch_price=prices.most_expensive(position).money)

    def _allowed(self, kept: Deciding) -> Iterator[NearMiss]:
        """Yield the cheapest type that Karpenter could launch, if it costs less. A like type comes first."""
        if types := self._cheaper & self._node.options:
            position = self._cheapest(types & self._no_step_down() & self._same_architecture() or types)
            on_aws = provider_of(self._candidate.pool.node_class).cloud == "aws"
            picked_by_ec2 = on_aws and self._candidate.state.capacity_type == SPOT
            yield replace(self._miss(position, "allowed"), kept_by=type(kept), picked_by_ec2=picked_by_ec2)

    def _meeting_all(self, but_for: str = "") -> int:
        types = self.labels.everything
        for key, meeting in self._meeting.items():
            if key != but_for:
                types &= meeting
        return types

    def _same_architecture(self) -> int:
        return self.labels.by_value(ARCH).get(self._candidate.state.labels.get(ARCH, ""), -1)

    def _no_step_down(self) -> int:
        """Return all but the burstable and obsolete types. Fitting the requests is not enough to advise those."""
        labels, types = self.labels, self.labels.everything
        for key, own in self._candidate.state.labels.items():
            name = key.rpartition("/")[2]
            if name in _BURSTABLE and own not in _BURSTABLE[name]:
                for family in _BURSTABLE[name]:
                    types &= ~labels.by_value(key).get(family, 0)
            elif name in _OLDEST_GENERATION:
                oldest = min(as_integer(own) or 0, _OLDEST_GENERATION[name])
                for generation, mask in labels.by_value(key).items():
                    types &= ~mask if (as_integer(generation) or 0) < oldest else -1
        return types

    def _cheapest(self, types: int) -> int:
        return self._prices.by_cheapest.lowest(types)[0]

    def _miss(self, position: int, cause: MissCause) -> NearMiss:
        instance_type, daemons = self._index.types[position], self.template.overhead_on(position)
        offering = self._index.cheapest_offering(position, self._offering_keys)
        savings = self._engine.saving_of([self._candidate], (instance_type, offering))
        needed = total_of((self._node.requests, daemons))
        return NearMiss(instance_type, offering.money, savings, cause, needed, daemons)
