"""The checks that keep a node from being evaluated. Karpenter stops at the first; we report them all.

Each check is a function from the cluster and a node to findings. `COMMON` applies to every method, and
`CONSOLIDATION` to emptiness, multi-node and single-node. Both are in Karpenter's order.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import asdict
from math import inf

from kubectl_consolidate.cluster import labels as keys
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.owners import workload_of
from kubectl_consolidate.cluster.pods import Pod
from kubectl_consolidate.cluster.state import NodeState
from kubectl_consolidate.disruption import budgets, lifecycle
from kubectl_consolidate.disruption.candidates import Candidate
from kubectl_consolidate.disruption.cluster_view import ClusterView
from kubectl_consolidate.disruption.findings import Finding, waiting_if
from kubectl_consolidate.scheduling.templates import is_static

# Drift overrides these on a NodeClaim that has a terminationGracePeriod.
POD_BLOCKERS = ("PodDoNotDisrupt", "MultiplePDBs", "PDBBlocks")
# The controller sets or removes the Consolidatable condition within moments; past this, something is wrong.
_MARK_LAG_SECONDS = 60


def _lifecycle(cluster: ClusterView, state: NodeState) -> Iterator[Finding]:
    assert state.claim
    if state.node is None:
        yield lifecycle.no_node(state.claim, cluster.now)
    elif not state.initialized:
        yield lifecycle.not_initialized(state, cluster.rules, cluster.now)
    if state.deleting:
        yield lifecycle.deleting(state, cluster.protections, cluster.pdb_analyzer, cluster.now)


def _nominated(cluster: ClusterView, state: NodeState) -> Iterator[Finding]:
    assert state.claim
    if nomination := cluster.nominations.get(state.name) or cluster.nominations.get(state.claim.name):
        objects = (nomination.pod,) if nomination.pod else ()
        yield Finding("Nominated", objects, "by-waiting", {"seenAt": nomination.seen_at})


def _node_annotation(cluster: ClusterView, state: NodeState) -> Iterator[Finding]:
    if state.do_not_disrupt:
        pool = cluster.snapshot.pools.get(state.pool_name)
        yield Finding(
            "NodeDoNotDisrupt", (state.ref,), "never", {"fromTemplate": bool(pool and pool.marks_do_not_disrupt)}
        )


def _pool_exists(cluster: ClusterView, state: NodeState) -> Iterator[Finding]:
    pool = cluster.snapshot.pools.get(state.pool_name)
    if cluster.rules.unknown_type_blocks_every_method:
        yield from _missing_labels(state, keys.CAPACITY_TYPE, keys.ZONE, keys.INSTANCE_TYPE)
    if not state.pool_name:
        yield Finding("MissingLabel", (state.ref,), "never", {"label": keys.NODE_POOL})
    elif pool is None:
        yield Finding("NodePoolNotFound", (Ref("NodePool", "", state.pool_name),), "never", {"cause": "missing"})
    elif failure := cluster.catalogs.for_pool(pool).failure:
        details = {"cause": failure, "nodeClass": f"{pool.node_class.kind}/{pool.node_class.name}"}
        yield Finding("NodePoolNotFound", (pool.ref,), "never", details)
    elif cluster.rules.unknown_type_blocks_every_method and state.instance_type:
        yield from _type_is_known(cluster.candidate(state))


def _pod_annotations(cluster: ClusterView, state: NodeState) -> Iterator[Finding]:
    by_workload: defaultdict[Ref, list[tuple[Pod, float]]] = defaultdict(list)
    for pod in state.pods:
        if until := cluster.protections.protected_until(pod):
            by_workload[workload_of(pod, cluster.snapshot.workloads)].append((pod, until))
    for workload, protected in by_workload.items():
        pod, until = max(protected, key=lambda entry: entry[1])
        details = {"workload": workload, "value": pod.do_not_disrupt, "endsAt": None if until == inf else until}
        # A Job's pod ends by itself, and a duration that has not started yet will.
        ends = pod.do_not_disrupt != "true" or workload.kind in ("Job", "CronJob")
        yield Finding("PodDoNotDisrupt", tuple(pod.ref for pod, _ in protected), waiting_if(ends), details)


def _pdbs(cluster: ClusterView, state: NodeState) -> Iterator[Finding]:
    overlapping: defaultdict[tuple[Ref, ...], list[Ref]] = defaultdict(list)
    exhausted = defaultdict(list)
    for pod in state.pods:
        if cluster.protections.pdbs_selecting(pod):
            if conflicting := cluster.protections.conflicting_pdbs(pod):
                overlapping[tuple(pdb.ref for pdb in conflicting)].append(pod.ref)
            for pdb in cluster.protections.exhausted_pdbs(pod):
                exhausted[pdb].append(pod.ref)
    for refs, pods in overlapping.items():
        yield Finding("MultiplePDBs", (*refs, *pods))
    for pdb, pods in exhausted.items():
        yield Finding("PDBBlocks", (pdb.ref, *pods), *cluster.pdb_analyzer.diagnose(pdb))


def _static(cluster: ClusterView, candidate: Candidate) -> Iterator[Finding]:
    if is_static(candidate.pool, cluster.rules):
        yield Finding("StaticNodePool", (candidate.pool.ref,), "never", {"replicas": candidate.pool.replicas})


def _type_is_known(candidate: Candidate) -> Iterator[Finding]:
    state, catalog = candidate.state, candidate.catalog
    known = state.instance_type in catalog.types or state.instance_type in catalog.unmodelled
    if not known and (catalog.authoritative or not state.instance_type):
        yield Finding("InstanceTypeUnknown", (state.ref,), "never", {"instanceType": state.instance_type})


def _missing_labels(state: NodeState, *labels: str) -> Iterator[Finding]:
    for label in labels:
        if label not in state.labels:
            yield Finding("MissingLabel", (state.ref,), "never", {"label": label})


def _priceable_if_busy(cluster: ClusterView, candidate: Candidate) -> Iterator[Finding]:
    if not candidate.empty and not cluster.rules.unknown_type_blocks_every_method:
        yield from _type_is_known(candidate)
        yield from _missing_labels(candidate.state, keys.CAPACITY_TYPE, keys.ZONE)


def _disabled(cluster: ClusterView, candidate: Candidate) -> Iterator[Finding]:
    if candidate.pool.consolidate_after is None and not is_static(candidate.pool, cluster.rules):
        yield Finding("ConsolidationDisabled", (candidate.pool.ref,))


def _buffer_pods(cluster: ClusterView, candidate: Candidate) -> Iterator[Finding]:
    if candidate.empty and cluster.snapshot.buffers and (pods := cluster.expected_on(candidate.name, "buffer")):
        buffers = tuple(sorted({Ref("CapacityBuffer", pod.namespace, pod.owners[0].name) for pod in pods}))
        yield Finding("HasBufferPods", buffers, "never", {"pods": len(pods)})


def _policy(cluster: ClusterView, candidate: Candidate) -> Iterator[Finding]:
    if candidate.pool.policy == "WhenEmpty" and not candidate.empty:
        yield Finding("PolicyWhenEmpty", (candidate.pool.ref,), "never", {"pods": len(candidate.pods)})


def timer_ends_at(state: NodeState, consolidate_after: float | None) -> float | None:
    since = state.quiet_since
    return None if since is None or consolidate_after is None else since + consolidate_after


def _timer(cluster: ClusterView, candidate: Candidate) -> Iterator[Finding]:
    state, pool = candidate.state, candidate.pool
    if state.marked_consolidatable or not state.initialized:
        return
    if pool.consolidate_after is None or is_static(pool, cluster.rules):
        return
    ends_at = timer_ends_at(state, pool.consolidate_after)
    overdue = ends_at is not None and cluster.now - ends_at > _MARK_LAG_SECONDS
    details = {
        "consolidateAfterSeconds": pool.consolidate_after,
        "eligibleAt": ends_at,
        "markOverdue": overdue,
    }
    yield Finding("ConsolidateAfter", (pool.ref,), waiting_if(not overdue), details)


COMMON: tuple[Callable[[ClusterView, NodeState], Iterator[Finding]], ...] = (
    _lifecycle,
    _nominated,
    _node_annotation,
    _pool_exists,
    _pod_annotations,
    _pdbs,
)
CONSOLIDATION: tuple[Callable[[ClusterView, Candidate], Iterator[Finding]], ...] = (
    _static,
    _priceable_if_busy,
    _disabled,
    _buffer_pods,
    _policy,
    _timer,
)


def budget_exhausted(cluster: ClusterView, pool_name: str, reason: budgets.Reason) -> Finding | None:
    pool = cluster.snapshot.pools[pool_name]
    allowance = cluster.allowance(pool_name, reason)
    if allowance.remaining or allowance.tightest is None:
        return None
    consumers = [
        {"node": state.name, "cause": "deleting" if state.deleting else "not-ready", "lasting": cluster.is_stuck(state)}
        for state in allowance.consumers
    ]
    lasting = sum(1 for consumer in consumers if consumer["lasting"])
    binding = [] if allowance.error else budgets.binding(pool, reason, allowance.total, lasting)
    opens_at = None if allowance.error else budgets.next_opening(binding, cluster.now)
    details = {
        "reason": reason,
        "allowed": allowance.allowed,
        "totalNodes": allowance.total,
        "budget": asdict(allowance.tightest),
        "consumers": consumers,
        "opensAt": opens_at if opens_at != cluster.now else None,
        "error": allowance.error or None,
    }
    objects = (pool.ref, *(state.ref for state in allowance.consumers))
    return Finding("BudgetExhausted", objects, waiting_if(opens_at is not None), details)
