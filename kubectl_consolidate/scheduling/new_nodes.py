"""A NodeClaim that the simulation would create. Each pod narrows what it can become."""

from kubectl_consolidate.cluster.labels import ALIASES, CAPACITY_TYPE, HOSTNAME, RESERVED
from kubectl_consolidate.cluster.meta import Resources
from kubectl_consolidate.cluster.requirements import Requirements, conflict, exactly, merge, narrow, one_of
from kubectl_consolidate.cluster.rules import Rules
from kubectl_consolidate.scheduling.domain_counts import Tallies
from kubectl_consolidate.scheduling.existing_nodes import PodTallies
from kubectl_consolidate.scheduling.instance_types import PriceList
from kubectl_consolidate.scheduling.pod_requirements import PodRequirements, QueuedPod
from kubectl_consolidate.scheduling.ports import PortIndex
from kubectl_consolidate.scheduling.refusals import Refusal, topology_refusal
from kubectl_consolidate.scheduling.resources import add
from kubectl_consolidate.scheduling.taints import untolerated
from kubectl_consolidate.scheduling.templates import NodeClaimTemplate

_PLACEHOLDER_HOSTNAME = exactly("(a new node)")


class NewNode:
    def __init__(self, template: NodeClaimTemplate, bit: int, options: int, ports: PortIndex, rules: Rules) -> None:
        self.template = template
        self.bit = bit
        self.within_limits = options
        self.options = options  # instance types
        self.places = template.places
        self.requirements: Requirements = {**template.requirements, HOSTNAME: _PLACEHOLDER_HOSTNAME}
        self.requests: Resources = {}  # of its pods, without DaemonSets
        self.movers: list[QueuedPod] = []
        self.reservations: frozenset[str] = frozenset()
        # Why its first pod could not join a node opened earlier, or open one in a pool tried earlier.
        self.not_shared: list[Refusal] = []
        self.pools_passed: list[tuple[str, Refusal]] = []
        self._ports = ports
        self._rules = rules

    @property
    def prices(self) -> PriceList:
        return self.template.index.prices_in(self.places)

    def add(
        self, mover: QueuedPod, needs: PodRequirements, pod_tallies: PodTallies, tallies: Tallies
    ) -> Refusal | None:
        """Take the pod, or say why not. The caller counts it in the tallies."""
        template = self.template
        if taint := untolerated(template.pool.taints, needs.shape.tolerations, self._rules.numeric_tolerations):
            return Refusal("taint", str(taint))
        if key := conflict(self.requirements, needs.requirements, template.well_known):
            return self._conflict("label", key, self.requirements, needs.requirements)
        with_pod = merge(self.requirements, needs.requirements) if needs.requirements else self.requirements
        refusal = None
        for volumes in needs.volume_options or ({},):
            if key := conflict(with_pod, volumes, template.well_known):
                refusal = self._conflict("volume", key, with_pod, volumes)
                continue
            narrowed = self._with_topology(
                merge(with_pod, volumes) if volumes else with_pod, needs, pod_tallies, tallies
            )
            refusal = narrowed if isinstance(narrowed, Refusal) else self._settle(narrowed, needs)
            if refusal is None:
                self.movers.append(mover)
                self._ports.take(needs.shape.host_ports, 1)
                break
        return refusal

    @staticmethod
    def _conflict(cause: str, key: str, node: Requirements, wanted: Requirements) -> Refusal:
        offered = str(node[key]) if key in node else "absent"
        return Refusal(cause, key, {"wanted": str(wanted[key]), "offered": offered})

    def _with_topology(
        self, node: Requirements, needs: PodRequirements, pod_tallies: PodTallies, tallies: Tallies
    ) -> Requirements | Refusal:
        narrowed = node
        for tally, selects_self in pod_tallies:
            group = tally.group
            if group.by_hostname:
                if not tally.open_hosts(selects_self, -1) & self.bit:
                    return topology_refusal(group)
                continue
            key = ALIASES.get(group.constraint.key, group.constraint.key)
            narrowed = dict(narrowed)
            narrow(narrowed, key, tallies.domains_for_new_node(tally, selects_self, needs.required, node))
            if narrowed[key].impossible or (key not in node and key not in self.template.well_known):
                return topology_refusal(group)
        return narrowed

    def _settle(self, requirements: Requirements, needs: PodRequirements) -> Refusal | None:
        """Adopt the requirements and the pod's requests, if some instance type is left."""
        template, index = self.template, self.template.index
        options, places = self.options, self.places
        for key, requirement in requirements.items() if requirements is not self.requirements else ():
            if self.requirements.get(key) != requirement:
                places &= index.place_labels.meeting(key, requirement)
                options &= index.labels.meeting(key, requirement) & index.available_in(places)
                if not options:
                    return Refusal("no-type", key, {"wanted": str(requirement)})
        requests = dict(self.requests)
        add(requests, needs.requests)
        if not options & template.fitting(requests):
            return self._too_big(requests, options)
        options &= template.fitting(requests)
        if ports := needs.shape.host_ports:
            options &= 0 if self._ports.clashing(ports) else ~template.daemon_ports.clashing(ports)
            if not options:
                return Refusal("host-port", str(ports[0].port))
        if template.has_min_values and (unmet := index.unmet_min_values(requirements, options)):
            if self.movers or not self._rules.best_effort_min_values:
                key = next(iter(unmet))
                return Refusal("min-values", key, {"needed": requirements[key].min_values, "offered": unmet[key]})
            lowered = {key: requirements[key]._replace(min_values=offered) for key, offered in unmet.items()}
            requirements = {**requirements, **lowered}
        self.requirements, self.requests, self.options, self.places = requirements, requests, options, places
        return None

    def _too_big(self, requests: Resources, options: int) -> Refusal:
        if not options:
            return Refusal("no-type")
        for name in dict.fromkeys((*requests, *self.template.daemon_resources)):
            room = self.template.room(name)
            needed = requests.get(name, 0)
            if not options & room.at_least(needed):
                position, largest = room.highest(options)
                largest_type = self.template.index.types[position].name
                return Refusal("too-big", name, {"needed": needed, "room": int(largest), "instanceType": largest_type})
            options &= room.at_least(needed)
        return Refusal("no-type")

    def restrict(self, requirements: Requirements) -> None:
        """Narrow where it may be bought. Its options stay, even if some are then on offer nowhere."""
        self.requirements = merge(self.requirements, requirements)
        self.places &= self.template.index.place_labels.meeting_all(requirements)

    def finish(self) -> Refusal | None:
        """Pin it to its reservations and keep its cheapest options, unless that breaks a minValues."""
        index = self.template.index
        if self.reservations:
            self.restrict({CAPACITY_TYPE: exactly(RESERVED), index.catalog.reservation_key: one_of(self.reservations)})
        if self.options.bit_count() <= self._rules.max_options:
            return None
        # An unpriced type might be among the cheapest, so it stays for the price rules to doubt.
        self.options &= self.prices.unpriced | self.prices.by_cheapest.lowest_few(self.options, self._rules.max_options)
        unmet = {} if self._rules.best_effort_min_values else index.unmet_min_values(self.requirements, self.options)
        for key, offered in unmet.items():
            return Refusal("min-values", key, {"needed": self.requirements[key].min_values, "offered": offered})
        return None
