"""The cheaper instance types that came closest, each with the one thing that rules it out."""

from collections.abc import Iterator, Mapping
from typing import Literal

from kubectl_consolidate.catalog.model import InstanceType
from kubectl_consolidate.catalog.money import Money
from kubectl_consolidate.catalog.providers import provider_of
from kubectl_consolidate.cluster.labels import ARCH, SPOT
from kubectl_consolidate.cluster.meta import Resources
from kubectl_consolidate.cluster.requirements import as_integer, from_expressions
from kubectl_consolidate.disruption.candidates import Candidate
from kubectl_consolidate.disruption.engine import Engine
from kubectl_consolidate.disruption.pricing import is_spot_to_spot, spot_offering_keys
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
    """The types of the new node's pool, seen from the candidate's price."""

    def __init__(self, engine: Engine, candidate: Candidate, node: NewNode) -> None:
        self._engine = engine
        self.candidate = candidate
        self.node = node
        self.template = node.template
        self.index = node.template.index
        self.offering_keys = spot_offering_keys(node) if is_spot_to_spot([candidate], node) else node.offering_keys
        self.prices = self.index.prices_in(self.offering_keys)
        self.cheaper = self.prices.by_launch.below(candidate.price_to_beat) & self.index.usable
        self.fitting = self.template.fitting(node.requests)
        self._meeting = {key: self.index.labels.meeting(key, wanted) for key, wanted in node.requirements.items()}
        self.allowed = self.allowed_but_for("")

    def allowed_but_for(self, lifted_key: str) -> int:
        types = self.index.labels.everything
        for key, meeting in self._meeting.items():
            if key != lifted_key:
                types &= meeting
        return types

    def excluded_only_by(self) -> Iterator[tuple[str, int]]:
        """Yield, for each requirement, the cheaper types that fit, suit the pods, and that nothing else rules out."""
        suitable = self.cheaper & self.fitting & self._no_step_down()
        for key, meeting in self._meeting.items():
            excluded = suitable & ~meeting & (-1 if key == ARCH else self._same_architecture())
            if excluded and (excluded := excluded & self.allowed_but_for(key)):
                yield key, excluded

    def allowed_and_cheaper(self, kept: Deciding) -> list[NearMiss]:
        """The cheapest type that Karpenter could launch for the pods, if it costs less. A like type comes first."""
        types = self.cheaper & self.node.options
        if not types:
            return []
        position = self.prices.by_cheapest.lowest(types & self._no_step_down() & self._same_architecture() or types)[0]
        on_aws = provider_of(self.candidate.pool.node_class).cloud == "aws"
        picked_by_ec2 = on_aws and self.candidate.state.capacity_type == SPOT
        return [replace(self.miss(position, "allowed"), kept_by=type(kept), picked_by_ec2=picked_by_ec2)]

    def _same_architecture(self) -> int:
        return self.index.labels.by_value(ARCH).get(self.candidate.state.labels.get(ARCH, ""), -1)

    def _no_step_down(self) -> int:
        """Without burstable types and long-obsolete generations. Fitting the requests is not enough to advise those."""
        labels, types = self.index.labels, self.index.labels.everything
        for key, own in self.candidate.state.labels.items():
            name = key.rpartition("/")[2]
            if name in _BURSTABLE and own not in _BURSTABLE[name]:
                for family in _BURSTABLE[name]:
                    types &= ~labels.by_value(key).get(family, 0)
            elif name in _OLDEST_GENERATION:
                oldest = min(as_integer(own) or 0, _OLDEST_GENERATION[name])
                for generation, mask in labels.by_value(key).items():
                    types &= ~mask if (as_integer(generation) or 0) < oldest else -1
        return types

    def is_set_by_pool(self, key: str, position: int) -> bool:
        wanted = from_expressions(self.template.pool.requirements).get(key)
        return wanted is not None and not self.index.labels.meeting(key, wanted) >> position & 1

    def miss(self, position: int, cause: MissCause) -> NearMiss:
        offering = self.index.cheapest_offering(position, self.offering_keys)
        daemons = self.template.overhead_on(position)
        needed = total_of((self.node.requests, daemons))
        savings = self._engine.saving_of([self.candidate], (self.index.types[position], offering))
        return NearMiss(self.index.types[position], offering.money, savings, cause, needed, daemons)


def near_misses(engine: Engine, candidate: Candidate, node: NewNode, kept: Deciding) -> list[NearMiss]:
    replacement_options = ReplacementOptions(engine, candidate, node)
    allowed = replacement_options.allowed_and_cheaper(kept)
    if isinstance(kept, SpotToSpotDisabled):
        return allowed
    misses = sorted(_too_small(replacement_options), key=lambda miss: (miss.gap, miss.instance_type.name))[
        :_MOST_PER_CAUSE
    ]
    by_requirement = []
    for key, types in replacement_options.excluded_only_by():
        position = replacement_options.prices.by_cheapest.lowest(types)[0]
        miss = replace(
            replacement_options.miss(position, "requirement"),
            key=key,
            set_by_pool=replacement_options.is_set_by_pool(key, position),
        )
        by_requirement.append((replacement_options.prices.cheapest[position], key, miss))
    misses += [miss for _, _, miss in sorted(by_requirement)[:_MOST_PER_CAUSE]]
    if (
        over_limit := replacement_options.cheaper
        & replacement_options.fitting
        & replacement_options.allowed
        & replacement_options.template.options
        & ~node.within_limits
    ):
        misses.append(replacement_options.miss(replacement_options.prices.by_cheapest.lowest(over_limit)[0], "limit"))
    return [*misses, *_too_expensive(replacement_options), *allowed]


def _too_small(replacement_options: ReplacementOptions) -> Iterator[NearMiss]:
    too_small = replacement_options.cheaper & replacement_options.allowed & ~replacement_options.fitting
    requests = replacement_options.node.requests
    short = {
        name: too_small & replacement_options.template.room(name).below(amount) for name, amount in requests.items()
    }
    positions = {replacement_options.prices.by_cheapest.highest(too_small)[0]} if too_small else set()
    for name, types in short.items():
        if types:
            room = replacement_options.template.room(name)
            closest = only_in(short, name) or types
            roomiest = closest & room.at_least(room.highest(closest)[1])
            positions.add(replacement_options.prices.by_cheapest.lowest(roomiest)[0])
    return (replacement_options.miss(position, "resources") for position in sorted(positions))


def _too_expensive(replacement_options: ReplacementOptions) -> Iterator[NearMiss]:
    """Yield the cheapest type that fits, if it would have passed but for its most expensive zone."""
    prices = replacement_options.prices
    options = (
        replacement_options.node.options
        & ~replacement_options.cheaper
        & ~prices.unpriced
        & replacement_options.index.available_in(replacement_options.offering_keys)
    )
    if expensive_somewhere := options & prices.by_cheapest.below(replacement_options.candidate.price_to_beat):
        position = prices.by_launch.lowest(expensive_somewhere)[0]
        launch_price = prices.most_expensive(position).money
        yield replace(replacement_options.miss(position, "price"), launch_price=launch_price)
