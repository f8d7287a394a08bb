"""A NodeClaim that the simulation would create, and the types that it can be. Each pod narrows those."""

from functools import lru_cache

from kubectl_consolidate.catalog.aws.labels import ZONE_ID
from kubectl_consolidate.catalog.caches import MOST_CATALOGS
from kubectl_consolidate.catalog.model import Offering, PoolCatalog
from kubectl_consolidate.cluster.labels import ALIASES, CAPACITY_TYPE, HOSTNAME, RESERVED, SPOT, ZONE
from kubectl_consolidate.cluster.meta import Resources
from kubectl_consolidate.cluster.requirements import Requirements, conflict, exactly, merge, narrow, one_of
from kubectl_consolidate.cluster.rules import Rules
from kubectl_consolidate.scheduling.bits import PortIndex, mask_of
from kubectl_consolidate.scheduling.domain_counts import TopologyCounts
from kubectl_consolidate.scheduling.existing_nodes import PodTopology
from kubectl_consolidate.scheduling.instance_types import PriceList, TypeIndex, index_of
from kubectl_consolidate.scheduling.pod_requirements import PodRequirements, QueuedPod
from kubectl_consolidate.scheduling.preferences import untolerated
from kubectl_consolidate.scheduling.refusals import (
    LabelRefusal,
    MinValuesRefusal,
    Refusal,
    RefusalCause,
    TooBigRefusal,
    topology_refusal,
)
from kubectl_consolidate.scheduling.resources import add
from kubectl_consolidate.scheduling.templates import NodeClaimTemplate
from kubectl_consolidate.value import replace

_PLACEHOLDER_HOSTNAME = exactly("(a new node)")


def pool_refusal(template: NodeClaimTemplate, pod_data: PodRequirements, rules: Rules) -> Refusal | None:
    """Say why the pool's taints or requirements keep the pod off all of its nodes. Every simulation would agree."""
    if template not in pod_data.pool_refusals:
        pod_data.pool_refusals[template] = _taint_or_label_refusal(template, _at_first(template), pod_data, rules)
    return pod_data.pool_refusals[template]


def _at_first(template: NodeClaimTemplate) -> Requirements:
    return {**template.requirements, HOSTNAME: _PLACEHOLDER_HOSTNAME}


def _taint_or_label_refusal(
    template: NodeClaimTemplate, node: Requirements, pod_data: PodRequirements, rules: Rules
) -> Refusal | None:
    if taint := untolerated(template.pool.taints, pod_data.shape.tolerations, rules.numeric_tolerations):
        return Refusal("taint", str(taint))
    if key := conflict(node, pod_data.requirements, template.well_known):
        return _conflict("label", key, node, pod_data.requirements)
    return None


def _conflict(cause: RefusalCause, key: str, node: Requirements, wanted: Requirements) -> Refusal:
    offered = str(node[key]) if key in node else "absent"
    return LabelRefusal(cause, key, wanted=str(wanted[key]), offered=offered)


class NewNode:
    """A node that the simulation would launch, with the instance types that it can still be."""

    def __init__(self, template: NodeClaimTemplate, bit: int, options: int, ports: PortIndex, rules: Rules) -> None:
        self.template = template
        self.bit = bit
        self.within_limits = options
        self.options = options  # instance types
        self.offering_keys = template.offering_keys
        self.requirements = _at_first(template)
        self.requests: Resources = {}  # of its pods, without DaemonSets
        self.queued_pods: list[QueuedPod] = []
        self.reservations: frozenset[str] = frozenset()
        # Why its first pod could not join the first node that it tried, or open one in a pool tried earlier.
        self.not_shared: list[Refusal] = []
        self.pools_passed: list[tuple[str, Refusal]] = []
        self._ports = ports
        self._most_room: dict[str, float] = {}  # of the resources that it has run short of; room only shrinks
        self._rules = rules

    @property
    def prices(self) -> PriceList:
        return self.template.index.prices_in(self.offering_keys)

    def is_too_full_for(self, requests: Resources) -> bool:
        """Return whether earlier refusals show that there is no room. If not, `add` may still refuse."""
        for name, room in self._most_room.items():  # noqa: SIM110 - this runs for each pod and node
            if requests.get(name, 0) > room:
                return True
        return False

    def add(
        self, queued: QueuedPod, pod_data: PodRequirements, pod_topology: PodTopology, topology_counts: TopologyCounts
    ) -> Refusal | None:
        """Take the pod, or say why not. The caller adds it to the topology counts."""
        template = self.template
        if refusal := _taint_or_label_refusal(template, self.requirements, pod_data, self._rules):
            return refusal
        with_pod = merge(self.requirements, pod_data.requirements) if pod_data.requirements else self.requirements
        for volumes in pod_data.volume_options or ({},):
            if key := conflict(with_pod, volumes, template.well_known):
                refusal = _conflict("volume", key, with_pod, volumes)
                continue
            narrowed = self._with_topology(
                merge(with_pod, volumes) if volumes else with_pod, pod_data, pod_topology, topology_counts
            )
            refusal = narrowed if isinstance(narrowed, Refusal) else self._settle(narrowed, pod_data)
            if refusal is None:
                self.queued_pods.append(queued)
                self._ports.take(pod_data.shape.host_ports, 1)
                break
        return refusal

    def _with_topology(
        self, node: Requirements, pod_data: PodRequirements, pod_topology: PodTopology, topology_counts: TopologyCounts
    ) -> Requirements | Refusal:
        narrowed = node
        for group_counts, selects_self in pod_topology:
            group = group_counts.group
            if group.by_hostname:
                if not group_counts.open_nodes(selects_self, -1) & self.bit:
                    return topology_refusal(group)
                continue
            key = ALIASES.get(group.constraint.key, group.constraint.key)
            narrowed = dict(narrowed)
            narrow(
                narrowed, key, topology_counts.domains_for_new_node(group_counts, selects_self, pod_data.required, node)
            )
            if narrowed[key].impossible or (key not in node and key not in self.template.well_known):
                return topology_refusal(group)
        return narrowed

    def _settle(self, requirements: Requirements, pod_data: PodRequirements) -> Refusal | None:
        """Adopt the requirements and the pod's requests, if some instance type is left."""
        template, index = self.template, self.template.index
        options, offering_keys = self.options, self.offering_keys
        if requirements is not self.requirements:
            for key, requirement in requirements.items():
                if self.requirements.get(key) != requirement:
                    offering_keys &= index.offering_labels.meeting(key, requirement)
                    options &= index.labels.meeting(key, requirement) & index.available_in(offering_keys)
                    if not options:
                        return LabelRefusal("no-type", key, wanted=str(requirement))
        requests = dict(self.requests)
        add(requests, pod_data.requests)
        if not options & template.fitting(requests):
            self._note_shortages(requests)
            return self._too_big(requests, options)
        options &= template.fitting(requests)
        if ports := pod_data.shape.host_ports:
            options &= ~template.daemon_ports.clashing(ports)
            if not options or self._ports.clashing(ports):
                return Refusal("host-port", str(ports[0].port))
        if template.has_min_values and (unmet := template.unmet_min_values(requirements, options)):
            if self.queued_pods or not self._rules.best_effort_min_values:
                key = next(iter(unmet))
                return MinValuesRefusal("min-values", key, needed=requirements[key].min_values, offered=unmet[key])
            lowered = {key: requirements[key]._replace(min_values=offered) for key, offered in unmet.items()}
            requirements = {**requirements, **lowered}
        self.requirements, self.requests, self.options, self.offering_keys = (
            requirements,
            requests,
            options,
            offering_keys,
        )
        return None

    def _note_shortages(self, requests: Resources) -> None:
        if not self.queued_pods:
            return
        for name, amount in requests.items():
            room = self.template.room(name)
            if not self.options & room.at_least(amount):
                self._most_room[name] = room.highest(self.options)[1] - self.requests.get(name, 0)

    def _too_big(self, requests: Resources, options: int) -> Refusal:
        if not options:
            return Refusal("no-type")
        for name in dict.fromkeys((*requests, *self.template.daemon_resources)):
            room = self.template.room(name)
            needed = requests.get(name, 0)
            if not options & room.at_least(needed):
                position, largest = room.highest(options)
                largest_type = self.template.index.types[position].name
                return TooBigRefusal("too-big", name, needed=needed, room=int(largest), instance_type=largest_type)
            options &= room.at_least(needed)
        return Refusal("no-type")

    def restrict(self, requirements: Requirements) -> None:
        """Narrow the offerings that the node may launch as. Its options stay, even those left with none."""
        self.requirements = merge(self.requirements, requirements)
        self.offering_keys &= self.template.index.offering_labels.meeting_all(requirements)

    def finish(self) -> Refusal | None:
        """Pin it to its reservations and keep its cheapest options, unless that breaks a minValues."""
        index = self.template.index
        if self.reservations:
            self.restrict({CAPACITY_TYPE: exactly(RESERVED), index.catalog.reservation_key: one_of(self.reservations)})
        if self.options.bit_count() <= self._rules.max_options:
            return None
        # An unpriced type might be among the cheapest, so it stays for the price rules to report.
        self.options &= self.prices.unpriced | self.prices.by_cheapest.lowest_few(self.options, self._rules.max_options)
        if self._rules.best_effort_min_values:
            return None
        for key, offered in self.template.unmet_min_values(self.requirements, self.options).items():
            return MinValuesRefusal("min-values", key, needed=self.requirements[key].min_values, offered=offered)
        return None


# A type's values for these follow from its available offerings, so the offerings are tested instead.
_OFFERING_KEYS = (ZONE, ZONE_ID, CAPACITY_TYPE)


class UnavailableOptions:
    """The types that suit a new node and have an offering marked unavailable. Positions are those of its index."""

    def __init__(self, node: NewNode, *, spot_only: bool) -> None:
        self._node, self._spot_only = node, spot_only
        index = node.template.index
        over_limits = node.template.options & ~node.within_limits
        self._types = marked_types(index.catalog) & index.usable & ~over_limits
        if self._types:
            self._types &= node.template.fitting(node.requests)
            for key, wanted in node.requirements.items():
                if key not in _OFFERING_KEYS:
                    self._types &= index.labels.meeting(key, wanted)

    def below(self, ceiling: float) -> int:
        """Return those that would cost less than the ceiling, even in their most expensive zone."""
        if not self._types:
            return 0
        return self._types & self._index.prices_in(self._offering_keys).by_launch.below(ceiling)

    def cheapest(self, types: int) -> tuple[int, Offering]:
        """Return the position and the offering of the cheapest of these types."""
        index, offering_keys = self._index, self._offering_keys
        position = index.prices_in(offering_keys).by_cheapest.lowest(types)[0]
        return position, index.cheapest_offering(position, offering_keys)

    @property
    def _index(self) -> TypeIndex:
        return index_of(all_available(self._node.template.index.catalog))

    @property
    def _offering_keys(self) -> int:
        labels = self._index.offering_labels
        keys = labels.meeting_all(self._node.requirements)
        return keys & labels.meeting(CAPACITY_TYPE, exactly(SPOT)) if self._spot_only else keys


@lru_cache(maxsize=MOST_CATALOGS)
def marked_types(catalog: PoolCatalog) -> int:
    return mask_of(
        position
        for position, instance_type in enumerate(catalog.types.values())
        if any(each.marked_unavailable for each in instance_type.offerings)
    )


@lru_cache(maxsize=MOST_CATALOGS)
def all_available(catalog: PoolCatalog) -> PoolCatalog:
    def available(offerings: tuple[Offering, ...]) -> tuple[Offering, ...]:
        return tuple(replace(each, available=True) if each.marked_unavailable else each for each in offerings)

    types = {name: replace(each, offerings=available(each.offerings)) for name, each in catalog.types.items()}
    return replace(catalog, types=types)
