"""When the inputs cannot decide a verdict. An answer that something unseen could overturn is not given."""

from collections.abc import Iterable, Iterator, Mapping
from functools import reduce

from kubectl_consolidate.cluster.labels import ON_DEMAND, RESERVED
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.nodes import POLICIES
from kubectl_consolidate.cluster.pods import PodTerm
from kubectl_consolidate.cluster.requirements import unknown_operator
from kubectl_consolidate.cluster.rules import Rules
from kubectl_consolidate.cluster.settings import GATES_NOT_MODELLED
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.disruption.candidates import Candidate
from kubectl_consolidate.disruption.decisions import Replacement
from kubectl_consolidate.findings.codes import BLOCKERS
from kubectl_consolidate.findings.unknowns import NotReadable, NotSimulated
from kubectl_consolidate.scheduling.node_index import NodeIndex
from kubectl_consolidate.scheduling.simulation import Simulation
from kubectl_consolidate.scheduling.volumes import driver_over_limit, with_attachments

_VOLUME_KINDS = ("PersistentVolumeClaim", "PersistentVolume", "StorageClass", "CSINode")


def _not_readable(snapshot: Snapshot, kinds: Iterable[str]) -> NotReadable | None:
    missing = [kind for kind in dict.fromkeys(kinds) if kind in snapshot.unreadable]
    permissions = [snapshot.unreadable[kind] for kind in missing]
    return NotReadable(kinds=missing, permissions=permissions) if missing else None


def partial_input(snapshot: Snapshot, *, evicts: bool = True) -> NotReadable | None:
    """Report the kinds that a dump holds only a part of. Few matter to a node with nothing to evict."""
    kinds = [kind for kind in snapshot.partial_kinds if evicts or kind in ("Pod", "Node", "NodeClaim")]
    return NotReadable(kinds=kinds, permissions=[""] * len(kinds), is_partial=True) if kinds else None


def unsimulated_gate(snapshot: Snapshot, candidate: Candidate) -> str | None:
    """Return a feature gate that is on, and under which Karpenter may keep this node's instance or end it first."""
    settings, state = snapshot.settings, candidate.state
    on = [gate for gate in GATES_NOT_MODELLED if settings.gates.get(gate) or settings.aws_gates.get(gate)]
    if not on or state.claim is None or candidate.empty:
        return None
    has_drifted = state.marked_drifted
    node_class = snapshot.node_classes.get(state.claim.node_class)
    may_have_reservations = node_class is None or bool(node_class.status.get("capacityReservations"))
    affects = {
        "ReplaceRootVolume": has_drifted and state.claim.conditions["Drifted"].reason == "AMIDrift",
        "ReservedCapacityMigration": state.capacity_type == ON_DEMAND and may_have_reservations,
        "TerminateFirstDrift": has_drifted and state.capacity_type == RESERVED,
    }
    return next(filter(affects.get, on), None)


def unchecked_blockers(snapshot: Snapshot, candidate: Candidate, rules: Rules) -> NotReadable | NotSimulated | None:
    if candidate.pool.policy not in POLICIES:
        return NotSimulated(node_pool=candidate.pool.ref, cause="policy", policy=candidate.pool.policy)
    if timer := candidate.pool.unknown_timer:
        return NotSimulated(node_pool=candidate.pool.ref, cause="timer", consolidate_after=timer)
    if gate := unsimulated_gate(snapshot, candidate):
        return NotSimulated(node_pool=candidate.pool.ref, cause="gate", gate=gate)
    if not snapshot.unreadable and not snapshot.partial_kinds:
        return None
    evicts = any(map(candidate.protections.gets_evicted, candidate.state.pods))
    if partial := partial_input(snapshot, evicts=evicts):
        return partial
    relevant = [each for each in BLOCKERS if evicts or not each.needs_eviction]
    return _not_readable(snapshot, (kind for each in relevant for kind in each.kinds_read(snapshot, rules)))


def kinds_always_read(snapshot: Snapshot) -> Iterator[str]:
    """Yield the kinds that every simulation reads, to find the pending pods and the running pods' anti-affinity."""
    yield "DaemonSet"
    if any(pod.claims and pod.provisionable for pod in snapshot.pods):
        yield from _VOLUME_KINDS
    shapes = {pod.shape for pod in snapshot.pods if pod.shape.anti_affinity and not pod.terminal}
    if any(term.weight is None and _reads_namespaces(term) for shape in shapes for term in shape.anti_affinity):
        yield "Namespace"


def unreadable_kinds_needed(snapshot: Snapshot, rules: Rules) -> list[str]:
    """Return the kinds that some verdict could rest on, and that could not be read."""
    needed = {kind for each in BLOCKERS for kind in each.kinds_read(snapshot, rules)}
    needed.update(kinds_always_read(snapshot), (pool.node_class.kind for pool in snapshot.pools.values()))
    if any(pod.claims for pod in snapshot.pods):
        needed.update(_VOLUME_KINDS)
    if rules.node_overlays:
        needed.add("NodeOverlay")
    if rules.sizes_pods_by_vpa:
        needed.add("VerticalPodAutoscaler")
    return sorted(needed.intersection(snapshot.unreadable))


def unchecked_simulation(
    snapshot: Snapshot, simulation: Simulation, always: list[str], rules: Rules
) -> NotReadable | None:
    return _not_readable(snapshot, [*always, *_kinds_read(simulation, rules)])


def _kinds_read(simulation: Simulation, rules: Rules) -> Iterator[str]:
    pods = [queued.pod for queued in simulation.queued_pods]
    if any(pod.claims for pod in pods):
        yield from _VOLUME_KINDS
    if any(_reads_namespaces(term) for pod in pods for term in pod.shape.affinity + pod.shape.anti_affinity):
        yield "Namespace"
    if rules.sizes_pods_by_vpa:
        yield "VerticalPodAutoscaler"
    launches = simulation.new_nodes or simulation.failures
    if launches:
        yield from sorted({pool.node_class.kind for pool in simulation.pools})
    if rules.node_overlays and (launches or any(pool.policy == "Balanced" for pool in simulation.pools)):
        yield "NodeOverlay"


def _reads_namespaces(term: PodTerm) -> bool:
    expressions = term.namespace_selector.expressions if term.namespace_selector is not None else ()
    return any(expression.key != "kubernetes.io/metadata.name" for expression in expressions)


def unsimulated_devices(simulation: Simulation, rules: Rules, *, moves: bool) -> NotSimulated | None:
    """Report the pods whose device claims, which are not simulated, could change the verdict.

    Any of them could stop a move. One could allow a move only by keeping out a pending or buffer pod that took room,
    or by sending a pod to another NodePool.
    """
    users = (
        [queued for queued in simulation.queued_pods if queued.pod_data.uses_devices] if rules.allocates_devices else []
    )
    if users and not moves and (len(simulation.pools) < 2 or simulation.stranded):
        users = [
            queued
            for queued in users
            if queued.origin in ("pending", "buffer") and queued.pod.key not in simulation.failures
        ]
    pods = tuple(queued.pod.ref for queued in users)
    return NotSimulated(cause="device-claims", pods=pods) if pods else None


def unsimulated_volume_limit(replacement: Replacement, nodes: NodeIndex) -> NotSimulated | None:
    """Report a replacement with more volumes than its type is known to attach. Karpenter's own limits are not seen."""
    node, instance_type = replacement.node, replacement.launched[0].name
    limits = nodes.limits_of_new_node(instance_type)
    if not limits:
        return None
    attachments = reduce(with_attachments, (queued.volumes.attachments for queued in node.queued_pods))
    if driver := driver_over_limit(attachments, limits):
        return NotSimulated(
            node_pool=node.template.pool.ref,
            cause="volume-limit",
            instance_types=[instance_type],
            volumes=len(attachments[driver]),
        )
    return None


def unsimulated_operator(unknown: Mapping[Ref, str], simulation: Simulation) -> NotSimulated | None:
    """Report an operator that we do not know, if the simulation applied it. `unknown` has those of the cluster."""
    for queued in simulation.queued_pods:
        if operator := unknown_operator(*queued.pod.shape.node_terms):
            return NotSimulated(cause="operator", operator=operator, used_by=queued.pod.ref)
    if simulation.new_nodes or simulation.failures:
        pools = {pool.ref for pool in simulation.pools}
        for ref, operator in unknown.items():
            if ref in pools or ref.kind == "NodeOverlay":
                return NotSimulated(cause="operator", operator=operator, used_by=ref)
    return None
