"""What the input shows that it lacks. A verdict can bear a few such gaps, but a harm may hide in any one."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterator

from kubectl_consolidate.catalog.provider import is_node_class_hidden
from kubectl_consolidate.cluster.labels import INITIALIZED, NODE_POOL
from kubectl_consolidate.cluster.meta import Ref, is_true
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.findings.base import objects_named
from kubectl_consolidate.findings.unchecked import (
    InputIncomplete,
)
from kubectl_consolidate.scheduling.quotas import missing_replicas

# A cluster moves while it is listed, so an object this young may refer to one that its list came too early for.
_MOVING_SECONDS = 600.0


def input_gaps(snapshot: Snapshot, told: Container[str], bears_on: Callable[[str], bool]) -> list[InputIncomplete]:
    """Leave out the kinds that are `told` already. `bears_on` says if the change reaches a namespace."""
    moving = {event.about for event in snapshot.events if event.last_at > snapshot.now - _MOVING_SECONDS}
    referrers: defaultdict[str, set[Ref]] = defaultdict(set)
    for kind, referrer in (*_of_nodes(snapshot), *_of_pods(snapshot), *_of_workloads(snapshot)):
        if kind not in told and referrer not in moving and (not referrer.namespace or bears_on(referrer.namespace)):
            referrers[kind].add(referrer)
    hint = "Save the cluster with `snapshot`."
    return [
        InputIncomplete(tuple(sorted(refs)), f"The input lacks {kind} objects of {objects_named(sorted(refs))}.", hint)
        for kind, refs in sorted(referrers.items())
    ]


def _is_settled(created_at: float, snapshot: Snapshot) -> bool:
    return created_at <= snapshot.now - _MOVING_SECONDS


def _of_nodes(snapshot: Snapshot) -> Iterator[tuple[str, Ref]]:
    """Yield the kind of each object that is lacking, with the object that refers to it."""
    claimed, registered = (
        {claim.provider_id for claim in snapshot.claims},
        {node.provider_id for node in snapshot.nodes},
    )
    for node in snapshot.nodes:
        is_managed = NODE_POOL in node.labels and INITIALIZED in node.labels and node.deleted_at is None
        if is_managed and node.provider_id not in claimed and _is_settled(node.created_at, snapshot):
            yield "NodeClaim", Ref("Node", "", node.name)
    for claim in snapshot.claims:
        if claim.deleted_at is None and is_true(claim.conditions, "Initialized"):
            if claim.provider_id not in registered and _is_settled(claim.created_at, snapshot):
                yield "Node", Ref("NodeClaim", "", claim.name)
            if NODE_POOL in claim.labels and claim.labels[NODE_POOL] not in snapshot.pools:
                yield "NodePool", Ref("NodeClaim", "", claim.name)
    for pool in snapshot.pools.values():
        if is_node_class_hidden(snapshot, pool):
            yield pool.node_class.kind, pool.ref


def _of_pods(snapshot: Snapshot) -> Iterator[tuple[str, Ref]]:
    nodes = {node.name for node in snapshot.nodes} | {claim.node_name for claim in snapshot.claims}
    for workload, pods in snapshot.pods_by_workload.items():
        for pod in pods:
            if not (pod.active and pod.phase == "Running" and _is_settled(pod.created_at, snapshot)):
                continue
            if pod.node_name not in nodes:
                yield "Node", workload
            if pod.daemon and workload not in snapshot.workloads:
                yield "DaemonSet", workload
            for name in pod.claims:
                claim = snapshot.volume_claims.get((pod.namespace, name))
                if claim is None:
                    yield "PersistentVolumeClaim", workload
                elif claim.volume_name and claim.volume_name not in snapshot.volumes:
                    yield "PersistentVolume", workload


def _of_workloads(snapshot: Snapshot) -> Iterator[tuple[str, Ref]]:
    for ref, workload in snapshot.workloads.items():
        if ref.kind == "ReplicaSet" or ref == snapshot.settings.deployment or not workload.replicas:
            continue
        pods = snapshot.pods_by_workload.get(ref, ())
        # A StatefulSet starts no further pod while one is not ready.
        is_explained = any(pod.ready != "True" for pod in pods) or not _is_settled(workload.created_at, snapshot)
        if len(pods) < workload.replicas and not is_explained and not missing_replicas(ref, snapshot):
            yield "Pod", ref
