"""The checks that keep a node from being evaluated. Karpenter stops at the first; we report them all.

Each check is a function from the cluster and a node to findings. `COMMON` applies to every method, and
`CONSOLIDATION` to emptiness, multi-node and single-node. Both are in Karpenter's order.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from math import inf

from kubectl_consolidate.cluster import labels as keys
from kubectl_consolidate.cluster.meta import Ref, true_since
from kubectl_consolidate.cluster.owners import ONE_OFF_KINDS, workload_of
from kubectl_consolidate.cluster.pods import Pod
from kubectl_consolidate.cluster.state import NodeState
from kubectl_consolidate.disruption import budgets, lifecycle
from kubectl_consolidate.disruption.candidates import Candidate
from kubectl_consolidate.disruption.cluster_view import ClusterView
from kubectl_consolidate.findings.base import Blocker
from kubectl_consolidate.findings.lifecycle import Rebooting
from kubectl_consolidate.findings.node_blockers import (
    MultiplePDBs,
    NodeDoNotDisrupt,
    NodePoolNotFound,
    PDBBlocks,
    PodDoNotDisrupt,
)
from kubectl_consolidate.findings.pool_blockers import (
    BudgetConsumer,
    BudgetExhausted,
    ConsolidateAfter,
    ConsolidationDisabled,
    HasBufferPods,
    InstanceTypeUnknown,
    MissingLabel,
    PolicyWhenEmpty,
    StaticNodePool,
)
from kubectl_consolidate.scheduling.templates import is_static

# The controller sets or removes the Consolidatable condition within moments; past this, something is wrong.
_MARK_LAG_SECONDS = 60
# A reboot that takes longer is not just slow.
_REBOOT_SECONDS = 1800


def _lifecycle(cluster: ClusterView, state: NodeState) -> Iterator[Blocker]:
    assert state.claim
    if state.node is None:
        yield lifecycle.no_node(state.claim, cluster.now)
    elif state.rebooting:
        since = true_since(state.claim.conditions, "Rebooting")
        yield Rebooting(
            node=state.ref, started_at=since, overdue=cluster.now - (since or cluster.now) > _REBOOT_SECONDS
        )
    elif not state.initialized:
        yield lifecycle.not_initialized(state, cluster.rules, cluster.now)
    if state.deleting:
        yield cluster.removal(state)


def _nominated(cluster: ClusterView, state: NodeState) -> Iterator[Blocker]:
    if not state.deleting and (nominated := cluster.nominated(state)):
        yield nominated


def _node_annotation(cluster: ClusterView, state: NodeState) -> Iterator[Blocker]:
    if state.do_not_disrupt:
        pool = cluster.snapshot.pools.get(state.pool_name)
        yield NodeDoNotDisrupt(node=state.ref, from_template=bool(pool and pool.marks_do_not_disrupt))


def _pool_exists(cluster: ClusterView, state: NodeState) -> Iterator[Blocker]:
    pool = cluster.snapshot.pools.get(state.pool_name)
    if cluster.rules.unknown_type_blocks_every_method:
        yield from _missing_labels(state, keys.CAPACITY_TYPE, keys.ZONE, keys.INSTANCE_TYPE)
    if not state.pool_name:
        yield MissingLabel(node=state.ref, label=keys.NODE_POOL)
    elif pool is None:
        yield NodePoolNotFound(pool=Ref("NodePool", "", state.pool_name), cause="missing")
    elif failure := cluster.catalogs.for_pool(pool).failure:
        node_class = Ref(pool.node_class.kind, "", pool.node_class.name)
        yield NodePoolNotFound(pool=pool.ref, cause=failure, node_class=node_class)
    elif cluster.rules.unknown_type_blocks_every_method and state.instance_type:
        yield from _type_is_known(cluster.candidate(state))


def _pod_annotations(cluster: ClusterView, state: NodeState) -> Iterator[Blocker]:
    by_workload: defaultdict[Ref, list[tuple[Pod, float]]] = defaultdict(list)
    for pod in state.pods:
        if pod.do_not_disrupt is not None and (until := cluster.protections.protected_until(pod)):
            workload = workload_of(pod, cluster.snapshot.workloads)
            if workload.kind in ONE_OFF_KINDS:
                workload = cluster.snapshot.series.of(workload)
            by_workload[workload].append((pod, until))
    for workload, protected in by_workload.items():
        pod, until = max(protected, key=lambda entry: entry[1])
        yield PodDoNotDisrupt(
            pods=tuple(each.ref for each, _ in protected),
            workload=workload,
            value=pod.do_not_disrupt,
            ends_at=None if until == inf else until,
            is_job=all(each.ends_by_itself(cluster.now) for each, _ in protected),
        )


def _pdbs(cluster: ClusterView, state: NodeState) -> Iterator[Blocker]:
    overlapping: defaultdict[tuple[Ref, ...], list[Ref]] = defaultdict(list)
    exhausted = defaultdict(list)
    for pod in state.pods:
        if cluster.protections.may_be_held(pod):
            if conflicting := cluster.protections.conflicting_pdbs(pod):
                overlapping[tuple(pdb.ref for pdb in conflicting)].append(pod.ref)
            for pdb in cluster.protections.exhausted_pdbs(pod):
                exhausted[pdb].append(pod)
    for refs, pods in overlapping.items():
        yield MultiplePDBs(pdbs=refs, pods=tuple(pods))
    for pdb, held in exhausted.items():
        yield PDBBlocks(
            pdb=pdb.ref,
            pods=tuple(pod.ref for pod in held),
            diagnosis=cluster.pdb_analyzer.diagnose(pdb),
            is_job=all(pod.ends_by_itself(cluster.now) for pod in held),
        )


def _static(cluster: ClusterView, candidate: Candidate) -> Iterator[Blocker]:
    if is_static(candidate.pool, cluster.rules):
        yield StaticNodePool(pool=candidate.pool.ref, replicas=candidate.pool.replicas)


def _type_is_known(candidate: Candidate) -> Iterator[Blocker]:
    state, catalog = candidate.state, candidate.catalog
    known = state.instance_type in catalog.types or state.instance_type in catalog.unmodelled
    if not known and (catalog.authoritative or not state.instance_type):
        yield InstanceTypeUnknown(node=state.ref, instance_type=state.instance_type)


def _missing_labels(state: NodeState, *labels: str) -> Iterator[Blocker]:
    for label in labels:
        if label not in state.labels:
            yield MissingLabel(node=state.ref, label=label)


def _priceable_if_busy(cluster: ClusterView, candidate: Candidate) -> Iterator[Blocker]:
    if not candidate.empty and not cluster.rules.unknown_type_blocks_every_method:
        yield from _type_is_known(candidate)
        yield from _missing_labels(candidate.state, keys.CAPACITY_TYPE, keys.ZONE)


def _disabled(cluster: ClusterView, candidate: Candidate) -> Iterator[Blocker]:
    if candidate.pool.consolidate_after is None and not is_static(candidate.pool, cluster.rules):
        yield ConsolidationDisabled(pool=candidate.pool.ref)


def _buffer_pods(cluster: ClusterView, candidate: Candidate) -> Iterator[Blocker]:
    if candidate.empty and cluster.snapshot.buffers and (pods := cluster.expected_on(candidate.name, "buffer")):
        buffers = tuple(sorted({Ref("CapacityBuffer", pod.namespace, pod.owners[0].name) for pod in pods}))
        yield HasBufferPods(buffers=buffers, pods=len(pods))


def _policy(cluster: ClusterView, candidate: Candidate) -> Iterator[Blocker]:
    if candidate.pool.policy == "WhenEmpty" and not candidate.empty:
        yield PolicyWhenEmpty(pool=candidate.pool.ref, pods=len(candidate.pods))


def timer_ends_at(state: NodeState, consolidate_after: float | None) -> float | None:
    since = state.quiet_since
    return None if since is None or consolidate_after is None else since + consolidate_after


def _timer(cluster: ClusterView, candidate: Candidate) -> Iterator[Blocker]:
    state, pool = candidate.state, candidate.pool
    if state.marked_consolidatable or not state.initialized:
        return
    if pool.consolidate_after is None or is_static(pool, cluster.rules):
        return
    ends_at = timer_ends_at(state, pool.consolidate_after)
    overdue = ends_at is not None and cluster.now - ends_at > _MARK_LAG_SECONDS
    yield ConsolidateAfter(
        pool=pool.ref, consolidate_after_seconds=pool.consolidate_after, eligible_at=ends_at, mark_overdue=overdue
    )


COMMON: tuple[Callable[[ClusterView, NodeState], Iterator[Blocker]], ...] = (
    _lifecycle,
    _nominated,
    _node_annotation,
    _pool_exists,
    _pod_annotations,
    _pdbs,
)
CONSOLIDATION: tuple[Callable[[ClusterView, Candidate], Iterator[Blocker]], ...] = (
    _static,
    _priceable_if_busy,
    _disabled,
    _buffer_pods,
    _policy,
    _timer,
)


def budget_exhausted(cluster: ClusterView, pool_name: str, reason: budgets.Reason) -> BudgetExhausted | None:
    pool = cluster.snapshot.pools[pool_name]
    allowance = cluster.allowance(pool_name, reason)
    if allowance.remaining or allowance.tightest is None:
        return None
    consumers = [
        BudgetConsumer(
            node=state.ref, cause="deleting" if state.deleting else "not-ready", lasting=cluster.is_stuck(state)
        )
        for state in allowance.consumers
    ]
    lasting = sum(1 for consumer in consumers if consumer.lasting)
    binding = [] if allowance.error else budgets.binding(pool, reason, allowance.total, lasting)
    opens_at = None if allowance.error else budgets.next_opening(binding, cluster.now)
    return BudgetExhausted(
        pool=pool.ref,
        reason=reason,
        allowed=allowance.allowed,
        total_nodes=allowance.total,
        budget=allowance.tightest,
        consumers=tuple(consumers),
        opens=opens_at is not None,
        opens_at=opens_at if opens_at != cluster.now else None,
        error=allowance.error,
    )
