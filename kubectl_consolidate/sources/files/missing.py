"""Notices what a dump left out although its cluster needs it: whole kinds, or all namespaces but one."""

from collections.abc import Container, Iterator

from kubectl_consolidate.cluster.caveats import Caveat
from kubectl_consolidate.cluster.rules import rules_of
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.findings.codes import BLOCKERS
from kubectl_consolidate.findings.warnings.files import KindsMissing, NamespacesEmpty, OneNamespaceOnly

_BUILT_IN_NAMESPACES = {"default", "kube-node-lease", "kube-public", "kube-system"}


def partial_dump_warnings(snapshot: Snapshot, present: Container[str]) -> Iterator[Caveat]:
    if missing := tuple(kind for kind in dict.fromkeys(_needed(snapshot)) if kind not in present):
        yield KindsMissing(missing, affects_nodes=bool(snapshot.nodes))
    if snapshot.pods and snapshot.claims and len({pod.namespace for pod in snapshot.pods}) == 1:
        yield from _one_namespace(snapshot)


def _one_namespace(snapshot: Snapshot) -> Iterator[Caveat]:
    """Karpenter's Deployment is often saved apart, so it does not show that -A was given."""
    controller = snapshot.settings.deployment
    seen = {snapshot.pods[0].namespace} | {ref.namespace for ref in snapshot.workloads if ref != controller}
    if len(seen) > 1:
        return
    # Namespaces are listed whole even without -A.
    if others := snapshot.namespaces.keys() - seen - _BUILT_IN_NAMESPACES:
        yield NamespacesEmpty(len(others))
    elif not controller or controller.namespace in seen:
        yield OneNamespaceOnly()


def _needed(snapshot: Snapshot) -> Iterator[str]:
    yield from ("Node", "NodeClaim", "NodePool")
    yield from (pool.node_class.kind for pool in snapshot.pools.values() if pool.node_class.kind)
    yield "Pod"
    yield from (kind for blocker in BLOCKERS for kind in blocker.reads)
    if any(pod.daemon for pod in snapshot.pods):
        yield "DaemonSet"
    if any(pod.claims for pod in snapshot.pods):
        yield "PersistentVolumeClaim"
        claims = snapshot.volume_claims.values()
        if not claims or any(claim.volume_name for claim in claims):
            yield from ("PersistentVolume", "CSINode")
        if any(claim.storage_class and not claim.volume_name for claim in claims):
            yield "StorageClass"
    shapes = {pod.shape for pod in snapshot.pods}
    if any(term.namespace_selector is not None for shape in shapes for term in shape.affinity + shape.anti_affinity):
        yield "Namespace"
    rules = rules_of(snapshot)
    if rules.node_overlays:
        yield "NodeOverlay"
    yield from (kind for blocker in BLOCKERS for kind in blocker.kinds_read(snapshot, rules) if kind)
    if rules.capacity_buffers:
        yield from (buffer.source.kind for buffer in snapshot.buffers if buffer.source and buffer.source.kind)
