"""When the inputs cannot decide a verdict. An answer that something unseen could overturn is not given."""

from collections.abc import Iterable, Iterator

from kubectl_consolidate.cluster.pods import Pod
from kubectl_consolidate.cluster.rules import Rules
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.disruption.candidates import Candidate
from kubectl_consolidate.disruption.findings import Finding
from kubectl_consolidate.scheduling.simulation import Simulation

_VOLUME_KINDS = ("PersistentVolumeClaim", "PersistentVolume", "StorageClass", "CSINode")


def _not_readable(snapshot: Snapshot, kinds: Iterable[str]) -> Finding | None:
    missing = [kind for kind in kinds if kind in snapshot.unreadable]
    details = {"kinds": missing, "permissions": [snapshot.unreadable[kind] for kind in missing]}
    return Finding("NotReadable", (), "never", details) if missing else None


def unchecked_gates(snapshot: Snapshot, candidate: Candidate, rules: Rules) -> Finding | None:
    if not snapshot.unreadable:
        return None
    evicts = any(map(candidate.protections.gets_evicted, candidate.state.pods))
    kinds = ["PodDisruptionBudget"] * evicts + ["CapacityBuffer"] * rules.capacity_buffers
    return _not_readable(snapshot, kinds)


def unchecked_simulation(snapshot: Snapshot, simulation: Simulation, rules: Rules) -> Finding | None:
    return _not_readable(snapshot, _kinds_read(simulation, rules)) if snapshot.unreadable else None


def _kinds_read(simulation: Simulation, rules: Rules) -> Iterator[str]:
    pods = [mover.pod for mover in simulation.movers]
    yield "DaemonSet"
    if any(pod.claims for pod in pods):
        yield from _VOLUME_KINDS
    if any(map(_selects_namespaces, pods)):
        yield "Namespace"
    if simulation.new_nodes or simulation.failures:
        yield from sorted({pool.node_class.kind for pool in simulation.pools})
        if rules.node_overlays:
            yield "NodeOverlay"


def _selects_namespaces(pod: Pod) -> bool:
    terms = pod.shape.affinity + pod.shape.anti_affinity
    return any(term.namespace_selector is not None and term.namespace_selector.expressions for term in terms)


def unsimulated_devices(simulation: Simulation, rules: Rules) -> Finding | None:
    """Devices only add constraints, so this matters just for a move that would otherwise go ahead."""
    pods = [mover.pod.ref for mover in simulation.movers if mover.needs.uses_devices] if rules.allocates_devices else []
    return Finding("NotSimulated", tuple(pods), "never", {"cause": "device-claims"}) if pods else None
