"""The changes that we can propose. Each is data, and an edit of the Snapshot that stands for making it."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from kubectl_consolidate.churn.ignoring import ignoring_churn
from kubectl_consolidate.cluster.labels import NODE_POOL
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.nodes import NodePool
from kubectl_consolidate.cluster.owners import workload_of
from kubectl_consolidate.cluster.pods import Pod, PodShape
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.timers import recompute_consolidatable
from kubectl_consolidate.cluster.workloads import Pdb
from kubectl_consolidate.scheduling.preferences import without_preferences

# The target of a change to the controller's own settings.
CONTROLLER = Ref("Controller", "", "karpenter")


class Change(NamedTuple):
    kind: str  # a key of _EDITS
    target: Ref
    value: Any = None  # hashable


class NewRequest(NamedTuple):
    container: str
    resource: str
    before: int
    after: int


def applied(snapshot: Snapshot, *changes: Change) -> Snapshot:
    for change in changes:
        snapshot = _EDITS[change.kind](snapshot, change)
    return snapshot


def with_pool(snapshot: Snapshot, pool: NodePool) -> Snapshot:
    """With the pool added or replaced, and its NodeClaims marked as a new consolidateAfter would have them."""
    before = snapshot.pools.get(pool.name)
    snapshot = replace(snapshot, pools=dict(sorted({**snapshot.pools, pool.name: pool}.items())))
    if before and (before.consolidate_after, before.replicas) == (pool.consolidate_after, pool.replicas):
        return snapshot
    claims = (
        recompute_consolidatable(claim, pool, snapshot.now) if claim.labels.get(NODE_POOL) == pool.name else claim
        for claim in snapshot.claims
    )
    return replace(snapshot, claims=tuple(claims))


Edit = Callable[[Snapshot, Change], Snapshot]


def _pool_field(field: str) -> Edit:
    def edit(snapshot: Snapshot, change: Change) -> Snapshot:
        return with_pool(snapshot, replace(snapshot.pools[change.target.name], **{field: change.value}))

    return edit


def _pool_limit(snapshot: Snapshot, change: Change) -> Snapshot:
    pool = snapshot.pools[change.target.name]
    return with_pool(snapshot, replace(pool, limits={**pool.limits, **dict(change.value)}))


def _setting(field: str) -> Edit:
    return lambda snapshot, change: replace(snapshot, settings=replace(snapshot.settings, **{field: change.value}))


def _gate(snapshot: Snapshot, change: Change) -> Snapshot:
    return replace(snapshot, settings=replace(snapshot.settings, gates={**snapshot.settings.gates, change.value: True}))


def _pdb(edit: Callable[[Pdb, Any], Pdb]) -> Edit:
    return lambda snapshot, change: replace(
        snapshot, pdbs=tuple(edit(pdb, change.value) if pdb.ref == change.target else pdb for pdb in snapshot.pdbs)
    )


def _allowing_one(pdb: Pdb, max_unavailable: int) -> Pdb:
    return replace(pdb, min_available=None, max_unavailable=str(max_unavailable), allowed=1)


def _without_pdbs(snapshot: Snapshot, change: Change) -> Snapshot:
    return replace(snapshot, pdbs=tuple(pdb for pdb in snapshot.pdbs if pdb.ref not in change.value))


def pods_of(snapshot: Snapshot, workload: Ref) -> list[Pod]:
    return [
        pod
        for pod in snapshot.pods
        if pod.namespace == workload.namespace and workload_of(pod, snapshot.workloads) == workload
    ]


def _pods(edit: Callable[[Pod, Any], Pod]) -> Edit:
    def edit_workload(snapshot: Snapshot, change: Change) -> Snapshot:
        names = {pod.name for pod in pods_of(snapshot, change.target)}
        pods = (
            edit(pod, change.value) if pod.name in names and pod.namespace == change.target.namespace else pod
            for pod in snapshot.pods
        )
        return replace(snapshot, pods=tuple(pods))

    return edit_workload


def _scaled_up(snapshot: Snapshot, change: Change) -> Snapshot:
    """One more replica, which needs a node, and the PDB's status once it runs."""
    replicas, pdb = change.value
    model = next(pod for pod in pods_of(snapshot, change.target) if pod.active)
    name = f"{model.name}-new"
    extra = model._replace(
        name=name, uid=name, node_name="", phase="Pending", unschedulable=True, created_at=snapshot.now
    )
    pdbs = (
        replace(each, expected=replicas, healthy=replicas, allowed=1) if each.ref == pdb else each
        for each in snapshot.pdbs
    )
    return replace(snapshot, pods=(*snapshot.pods, extra), pdbs=tuple(pdbs))


def _with_request(shape: PodShape, request: NewRequest) -> PodShape:
    containers = (
        container._replace(
            requests=tuple(sorted({**dict(container.requests), request.resource: request.after}.items())),
            in_status=None,
        )
        if container.name == request.container
        else container
        for container in shape.containers
    )
    return replace(shape, containers=tuple(containers))


def _node_annotated(annotated: bool) -> Edit:
    return lambda snapshot, change: replace(
        snapshot,
        nodes=tuple(
            replace(node, do_not_disrupt=annotated) if node.name == change.target.name else node
            for node in snapshot.nodes
        ),
    )


def _without_claim(snapshot: Snapshot, change: Change) -> Snapshot:
    """Deleting a NodeClaim drains its node, if it has one."""
    claims = (
        replace(claim, deleted_at=snapshot.now) if claim.name == change.target.name else claim
        for claim in snapshot.claims
        if claim.provider_id or claim.name != change.target.name
    )
    return replace(snapshot, claims=tuple(claims))


_EDITS: dict[str, Edit] = {
    "pdb-max-unavailable": _pdb(_allowing_one),
    "pdb-always-allow": _pdb(lambda pdb, _: replace(pdb, always_allows_unhealthy=True)),
    "pdb-delete": _without_pdbs,
    "scale": _scaled_up,
    "pod-annotation": _pods(lambda pod, _: pod._replace(do_not_disrupt=None)),
    "request": _pods(lambda pod, request: pod._replace(shape=_with_request(pod.shape, request))),
    "preferences": _pods(lambda pod, _: pod._replace(shape=without_preferences(pod.shape))),
    "churn": lambda snapshot, change: ignoring_churn(snapshot, change.target),
    "node-annotation": _node_annotated(False),
    "node-exclude": _node_annotated(True),
    "claim-delete": _without_claim,
    "timer": _pool_field("consolidate_after"),
    "policy": _pool_field("policy"),
    "budgets": _pool_field("budgets"),
    "requirements": _pool_field("requirements"),
    "weight": _pool_field("weight"),
    "limit": _pool_limit,
    "gate": _gate,
    "vm-overhead": _setting("vm_memory_overhead"),
    "preference-policy": _setting("ignores_preferences"),
}
