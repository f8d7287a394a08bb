"""Checks a dump's objects against each other, to notice a list that was left out, cut, filtered or stripped.

A dump is taken kind by kind while the cluster moves, so a few objects always disagree. Each check leaves out what has
just changed, and speaks only of more than a moving cluster explains.
"""

from collections import Counter
from collections.abc import Container, Iterator

from kubectl_consolidate.cluster.caveats import Caveat
from kubectl_consolidate.cluster.events import ChildChanged, NodeBlocked, NodeDisrupted, NodeReached
from kubectl_consolidate.cluster.labels import INITIALIZED, NODE_POOL
from kubectl_consolidate.cluster.meta import Ref, is_true, true_since
from kubectl_consolidate.cluster.owners import controller_of
from kubectl_consolidate.cluster.rules import rules_of
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.findings.codes import BLOCKERS
from kubectl_consolidate.findings.warnings import (
    FieldStripped,
    KindsMissing,
    NamespacesEmpty,
    ObjectsMissing,
    OneNamespaceOnly,
    PdbsMissing,
    PdbsOfOneNamespace,
    PodsAddUp,
    PodsMissing,
)
from kubectl_consolidate.sources.files.census import VITAL_FIELDS, Census

_MOVING_SECONDS = 600.0  # how long after one list the next may have been taken
_BUILT_IN_NAMESPACES = {"default", "kube-node-lease", "kube-public", "kube-system"}


def cross_check(snapshot: Snapshot, census: Census, kinds: Container[str]) -> Iterator[Caveat]:
    """Yield what a dump with these kinds lacks. The snapshot's `now` must be the newest time in the dump."""
    if missing := tuple(kind for kind in dict.fromkeys(_needed(snapshot)) if kind not in kinds):
        yield KindsMissing(missing, affects_nodes=bool(snapshot.nodes))
    if snapshot.pods and snapshot.claims and len({pod.namespace for pod in snapshot.pods}) == 1:
        yield from _one_namespace(snapshot)
    if not snapshot.nodes:
        return
    if stripped := list(_stripped_fields(census)):
        # Objects without a status disagree with everything else too.
        yield from stripped
        return
    changing = _changing(snapshot)
    found = (
        _missing_pods(snapshot, census, changing),
        _surplus_pods(snapshot, changing),
        _missing_nodes(snapshot, changing),
        _missing_claims(snapshot),
        _missing_daemon_sets(snapshot),
        _missing_volume_claims(snapshot),
        _missing_pdbs(snapshot) or _pdbs_of_one_namespace(snapshot),
    )
    yield from filter(None, found)


def _needed(snapshot: Snapshot) -> Iterator[str]:
    """Yield the kinds that this cluster's verdicts depend on."""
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


def _one_namespace(snapshot: Snapshot) -> Iterator[Caveat]:
    # Karpenter's Deployment is often saved apart, so it does not show that -A was given.
    controller = snapshot.settings.deployment
    seen = {snapshot.pods[0].namespace} | {ref.namespace for ref in snapshot.workloads if ref != controller}
    if len(seen) > 1:
        return
    # Namespaces are listed whole even without -A.
    if others := snapshot.namespaces.keys() - seen - _BUILT_IN_NAMESPACES:
        yield NamespacesEmpty(len(others))
    elif not controller or controller.namespace in seen:
        yield OneNamespaceOnly()


def _is_many(odd: int, total: int) -> bool:
    """Return whether more objects disagree than a cluster changes while it is being saved."""
    return odd > 2 + 0.03 * total or (odd >= 2 and odd >= total / 4)


def _changing(snapshot: Snapshot) -> set[Ref]:
    """Return the workloads and nodes that events show to have just been scaled or removed."""
    since = snapshot.now - _MOVING_SECONDS
    recent = (event for event in snapshot.events if event.last_at > since)
    removed = NodeReached("removed")
    return {
        each.about for each in recent if isinstance(each.fact, ChildChanged | NodeDisrupted) or each.fact == removed
    }


def _came_just_after(moment: float, newest_listed: float) -> bool:
    return newest_listed < moment < newest_listed + _MOVING_SECONDS


def _stripped_fields(census: Census) -> Iterator[FieldStripped]:
    for kind, field in VITAL_FIELDS.items():
        stripped, total = census.stripped[kind], census.counts[kind]
        # A NodeClaim has no status for its first moments, and a burst can make many.
        if stripped == total > 0 or (kind != "NodeClaim" and _is_many(stripped, total)):
            yield FieldStripped(kind, f"status.{field}")


def _declared_pods(snapshot: Snapshot, ready_pods: dict[Ref, int]) -> Counter[Ref]:
    """Return how many pods each workload has by its own account: its status, or without one its spec.

    ReplicaSets are summed by their Deployment, so that a rollout changes nothing.
    """
    declared: Counter[Ref] = Counter()
    for ref, workload in snapshot.workloads.items():
        if ref.kind in ("ReplicaSet", "StatefulSet", "DaemonSet"):
            parent = controller_of(workload.owners) if ref.kind == "ReplicaSet" else None
            owner = Ref(parent.kind, ref.namespace, parent.name) if parent else ref
            declared[owner] += ready_pods.get(ref, workload.replicas or 0)
    for ref, count in ready_pods.items():
        if ref.kind == "Deployment" and ref not in declared:
            declared[ref] = count
    return +declared


def _missing_pods(snapshot: Snapshot, census: Census, changing: set[Ref]) -> PodsMissing | None:
    newest_pod = max((pod.created_at for pod in snapshot.pods), default=0.0)
    new = {ref for ref, each in snapshot.workloads.items() if _came_just_after(each.created_at, newest_pod)}
    settled = _declared_pods(snapshot, census.ready_pods).items()
    declared = {ref: count for ref, count in settled if ref not in changing and ref not in new}
    joined = sum(node.created_at > snapshot.now - _MOVING_SECONDS for node in snapshot.nodes)
    found = {ref: len(snapshot.pods_by_workload.get(ref, ())) for ref in declared}
    short = [ref for ref in declared if found[ref] < declared[ref] - _slack(ref, declared[ref], joined)]
    missing = sum(declared[ref] - found[ref] for ref in short)
    absent = [ref for ref in short if not found[ref]]
    bare_namespaces = {ref.namespace for ref in absent} - {pod.namespace for pod in snapshot.pods}
    if snapshot.namespaces:
        bare_namespaces &= snapshot.namespaces.keys()
    is_thinned = len(short) >= max(3, len(declared) / 4) and missing >= sum(declared.values()) / 10
    has_short_daemon_set = any(ref.kind == "DaemonSet" and declared[ref] > 2 for ref in short)
    if not (bare_namespaces or is_thinned or has_short_daemon_set or _is_many(len(absent), len(declared))):
        return None
    # A spec only asks for pods. Without a status, a few workloads may simply have failed to get theirs.
    is_certain = bool(census.ready_pods) or not snapshot.pods or len(absent) >= 5 or len(short) >= 10
    return PodsMissing(pods=missing, workloads=len(short), is_certain=is_certain)


def _slack(workload: Ref, declared: int, joined: int) -> float:
    """Return how many pods a workload may lack. Every DaemonSet is a little short while nodes come and go."""
    return min(joined + 2 + declared / 10, declared - 1) if workload.kind == "DaemonSet" else 0


def _surplus_pods(snapshot: Snapshot, changing: set[Ref]) -> PodsAddUp | None:
    wanted = {ref: count for ref, count in _declared_pods(snapshot, {}).items() if ref not in changing}
    oldest_pod = min((pod.created_at for pod in snapshot.pods), default=0.0)
    settled_by = max(oldest_pod, snapshot.now - _MOVING_SECONDS)

    def settled_pods(workload: Ref) -> int:
        # A pending pod fills no node, so a flood of them says nothing about the dump.
        pods = snapshot.pods_by_workload.get(workload, ())
        return sum(bool(pod.node_name) and pod.active and pod.created_at <= settled_by for pod in pods)

    crowded = sum(settled_pods(ref) > count for ref, count in wanted.items())
    return PodsAddUp(workloads=crowded) if crowded >= max(3, len(wanted) * 2 / 3) else None


def _missing_nodes(snapshot: Snapshot, changing: set[Ref]) -> ObjectsMissing | None:
    # By node, the earliest time at which a pod or a NodeClaim shows that it was there.
    since: dict[str, float] = {}
    for pod in snapshot.pods:
        if pod.node_name and pod.active and not pod.daemon:
            bound_at = pod.scheduled_at or pod.created_at
            since[pod.node_name] = min(bound_at, since.get(pod.node_name, bound_at))
    for claim in snapshot.claims:
        if claim.deleted_at is not None or is_true(claim.conditions, "DisruptionReason"):
            since.pop(claim.node_name, None)
        elif claim.node_name and is_true(claim.conditions, "Initialized"):
            since[claim.node_name] = true_since(claim.conditions, "Registered") or claim.created_at
    listed = {node.name for node in snapshot.nodes}
    newest = max(node.created_at for node in snapshot.nodes)
    missing = {
        name
        for name, at in since.items()
        if name not in listed and Ref("Node", "", name) not in changing and not _is_new(at, newest, snapshot)
    }
    # One NodeClaim may outlive its Node. Running pods show that the only listed node was picked out of two.
    was_picked_out = len(listed) == 1 and any(pod.active and pod.node_name in missing for pod in snapshot.pods)
    is_partial = was_picked_out or _is_many(len(missing), len(missing) + len(listed))
    return ObjectsMissing("Node", len(missing)) if is_partial else None


def _is_new(moment: float, newest_listed: float, snapshot: Snapshot) -> bool:
    """Return whether an object could have appeared after its kind was listed."""
    return moment > max(newest_listed, snapshot.now - _MOVING_SECONDS)


def _missing_claims(snapshot: Snapshot) -> ObjectsMissing | None:
    if not snapshot.claims:
        return None
    claimed = {claim.provider_id for claim in snapshot.claims}
    newest = max(claim.created_at for claim in snapshot.claims)
    managed = [node for node in snapshot.nodes if NODE_POOL in node.labels and INITIALIZED in node.labels]
    missing = sum(
        node.provider_id not in claimed and node.deleted_at is None and not _is_new(node.created_at, newest, snapshot)
        for node in managed
    )
    return ObjectsMissing("NodeClaim", missing) if _is_many(missing, len(managed)) else None


def _missing_daemon_sets(snapshot: Snapshot) -> ObjectsMissing | None:
    listed = {ref for ref in snapshot.workloads if ref.kind == "DaemonSet"}
    owners = snapshot.pods_by_workload.items()
    named = {ref for ref, pods in owners if ref.kind == "DaemonSet" and any(pod.active for pod in pods)}
    missing = len(named - listed)
    return ObjectsMissing("DaemonSet", missing) if listed and _is_many(missing, len(named)) else None


def _missing_volume_claims(snapshot: Snapshot) -> ObjectsMissing | None:
    # Kubernetes keeps a claim for as long as a pod runs with it.
    running = (pod for pod in snapshot.pods if pod.claims and pod.active and pod.phase == "Running")
    named = {(pod.namespace, claim) for pod in running for claim in pod.claims}
    listed_namespaces = {namespace for namespace, _ in snapshot.volume_claims}
    missing = sum(namespace not in listed_namespaces for namespace, _ in named)
    is_partial = bool(listed_namespaces) and _is_many(missing, len(named))
    return ObjectsMissing("PersistentVolumeClaim", missing) if is_partial else None


def _missing_pdbs(snapshot: Snapshot) -> PdbsMissing | None:
    # Karpenter repeats its event every few minutes for as long as a PDB blocks a node.
    since = snapshot.now - _MOVING_SECONDS
    recent = (event for event in snapshot.events if event.last_at > since)
    # The PDB of a node that is gone may have gone with it.
    present = {each.name for group in (snapshot.nodes, snapshot.claims) for each in group}
    facts = (each.fact for each in recent if each.about.name in present)
    named = {name for fact in facts if isinstance(fact, NodeBlocked) for name in fact.pdbs}
    missing = named - {f"{pdb.ref.namespace}/{pdb.ref.name}" for pdb in snapshot.pdbs}
    return PdbsMissing(tuple(sorted(missing))) if missing else None


def _pdbs_of_one_namespace(snapshot: Snapshot) -> PdbsOfOneNamespace | None:
    # No object refers to a PDB, so the only other clue is that they are too bunched for chance. Many clusters have
    # none but those of their add-ons, in kube-system.
    namespaces = {pdb.ref.namespace for pdb in snapshot.pdbs}
    if len(namespaces) != 1 or "kube-system" in namespaces:
        return None
    guardable = [ref.namespace for ref in snapshot.pods_by_workload if ref.kind in ("Deployment", "StatefulSet")]
    share = sum(namespace in namespaces for namespace in guardable) / max(1, len(guardable))
    return PdbsOfOneNamespace(len(snapshot.pdbs)) if 0 < share ** len(snapshot.pdbs) < 0.001 else None
