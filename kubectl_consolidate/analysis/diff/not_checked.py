"""Why finding no harm would not show that there is none."""

from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterator, Sequence
from math import inf
from random import Random

from kubectl_consolidate.advice.named_node import ComingDrains
from kubectl_consolidate.analysis.diff.side import Side
from kubectl_consolidate.analysis.scenario import Change
from kubectl_consolidate.catalog.provider import is_node_class_hidden
from kubectl_consolidate.cluster.caveats import Caveat
from kubectl_consolidate.cluster.labels import ARCH, CAPACITY_TYPE, INITIALIZED, INSTANCE_TYPE, NODE_POOL
from kubectl_consolidate.cluster.meta import Ref, is_true
from kubectl_consolidate.cluster.nodes import NodePool
from kubectl_consolidate.cluster.owners import workload_of
from kubectl_consolidate.cluster.pods import Pod
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.workloads import Workload
from kubectl_consolidate.edits.reconcile.templates import workload_in
from kubectl_consolidate.findings.base import objects_named
from kubectl_consolidate.findings.unchecked import (
    ChangeNotSimulated,
    CostNotChecked,
    ImagesNotChecked,
    InputIncomplete,
    MayPreempt,
    Unchecked,
    kinds_not_read,
)
from kubectl_consolidate.playback.impact import Impact
from kubectl_consolidate.playback.trials import Difference
from kubectl_consolidate.scheduling.kube_scheduler.scheduler import KubeScheduler
from kubectl_consolidate.scheduling.quotas import missing_replicas
from kubectl_consolidate.scheduling.simulation import SimulationOptions
from kubectl_consolidate.text.phrases import listed, named, refresh_command
from kubectl_consolidate.text.units import plural

# A cluster moves while it is listed, so an object this young may refer to one that its list came too early for.
_MOVING_SECONDS = 600.0
# Without these, a workload's replicas, strategy and next run are guesses.
_OWNER_KINDS = ("CronJob", "Deployment", "Job", "ReplicaSet", "StatefulSet")
# These decide how many of a changed workload's pods are created.
_ADMISSION_KINDS = ("HorizontalPodAutoscaler", "ResourceQuota")
# Spot can cost as much as on-demand, which is up to about this many times our estimate of it.
_ESTIMATE_MARGIN = 3


def is_idle(workload: Workload) -> bool:
    """Return whether its next pod is yet to come."""
    return workload.ref.kind == "CronJob" or (workload.replicas == 0 and workload.ref.kind != "ReplicaSet")


def unchecked_in_change(before: Side, after: Side, change: Change) -> Iterator[Unchecked]:
    """Yield the parts of the change, and of the cluster, whose effect we cannot see."""
    is_limited = after.request.max_cost < inf
    baseline, edited = before.snapshot, change.edited
    found = [each for each in change.ledger.warnings if isinstance(each, Unchecked)] if change.ledger else []
    yield from (each for each in found if is_limited or not isinstance(each, CostNotChecked))

    told = {
        *before.kinds_not_seen,
        *(kind for each in found if isinstance(each, InputIncomplete) for kind in each.kinds),
    }
    needed = (*_OWNER_KINDS, *(_ADMISSION_KINDS if change.reconciled.started else ()))
    if kinds := tuple(kind for kind in needed if kind in baseline.unreadable and kind not in told):
        yield kinds_not_read(kinds)

    given = [ref for ref, entry in change.ledger.entries.items() if entry != "irrelevant"] if change.ledger else []
    is_local = bool(given) and not is_limited and all(ref.namespace and ref.kind != "DaemonSet" for ref in given)
    namespaces = {ref.namespace for ref in given}
    yield from _input_gaps(baseline, told, lambda namespace: not is_local or namespace in namespaces)

    if preemptors := tuple(_may_preempt(before, change)):
        yield MayPreempt(
            preemptors,
            f"New pods of {objects_named(preemptors)} fit no node that runs. With their priority they may preempt "
            "other pods before Karpenter adds one.",
        )

    blind = after.doubtful_pools - before.doubtful_pools
    if not before.kinds_not_seen:
        wants_node = change.reconciled.pending or any(
            is_idle(each) and _size_and_place(each) != _size_and_place(baseline.workloads.get(ref))
            for ref, each in edited.workloads.items()
            if each is not baseline.workloads.get(ref)
        )
        for name, pool in edited.pools.items():
            old = baseline.pools.get(name)
            is_new = old is None or (old.requirements, old.limits) != (pool.requirements, pool.limits)
            if (is_new or wants_node) and after.engine.catalogs.for_pool(pool).unknown_reason:
                blind.add(name)
    if pools := tuple(Ref("NodePool", "", name) for name in sorted(blind)):
        hint = "Check the requirements, or give newer --prices or a --catalog."
        yield ChangeNotSimulated(pools, f"We know no instance type that {objects_named(pools)} can launch.", hint)


def _may_preempt(before: Side, change: Change) -> Iterator[Ref]:
    """Yield the workloads that want more room than the nodes have, where pods of lower priority run."""
    baseline, reconciled = before.snapshot, change.reconciled
    bought, added = {state.name for state in reconciled.provisioned}, {pod.key for pod in reconciled.added}
    waiting = [pod for pod in reconciled.started if pod.node_name in bought and not pod.daemon]
    # A pod that was added stands for its workload, if there is one.
    one_each = {
        workload_of(pod, reconciled.snapshot.workloads): pod for pod in sorted(waiting, key=lambda p: p.key in added)
    }
    scheduler = None
    for ref, pod in sorted(one_each.items()):
        if pod.key not in added and _claim_on_room(pod) in map(_claim_on_room, baseline.running_pods(ref)):
            continue  # any rollout of it would do the same
        is_known = pod.priority or not pod.priority_class or change.edited.workloads.get(ref, pod).priority is not None
        priority = pod.priority if is_known else inf
        if priority > 0:
            scheduler = scheduler or KubeScheduler(before.engine.index, baseline, Random(0))
            others = (each for node in scheduler.nodes_selected_by(pod.shape) for each in node.state.pods)
            if any(each.reschedulable and 0 <= each.priority < priority for each in others):
                yield ref


def _claim_on_room(pod: Pod) -> object:
    return pod.priority_class, [each.requests for each in pod.shape.containers]


def undecided_harms(before: Side, after: Side, harmed: Container[Ref]) -> Iterator[Unchecked]:
    """Yield the workloads that a drain would newly hurt, on nodes whose verdict we cannot decide.

    No trial moves those nodes. `harmed` workloads are reported already.
    """
    engine, was = after.engine, _hurt_by_a_drain(before, before)
    at_risk: set[Ref] = set()
    for name, workloads in _hurt_by_a_drain(after, before).items():
        ran_there = {workload_of(pod, before.snapshot.workloads) for pod in before.engine.states[name].pods}
        if new := {ref for ref in (workloads & ran_there) - was.get(name, set()) if ref not in harmed}:
            decision = engine.evaluate_node(
                engine.candidate(engine.states[name]), SimulationOptions(timers_close=False)
            )
            if decision.verdict == "unknown":
                at_risk |= new
    if refs := tuple(sorted(at_risk)):
        message = f"A drain would now hurt {objects_named(refs)}, and we cannot tell whether Karpenter starts one."
        yield ChangeNotSimulated(refs, message, "`why` with this --what-if says what is missing.")


def _hurt_by_a_drain(side: Side, today: Side) -> dict[str, set[Ref]]:
    """Return those workloads for each of today's nodes that nothing holds for good."""
    engine, drains = side.engine, ComingDrains(side.engine, today.engine)
    staying = (each for each in side.managed if each.name in today.engine.states and not each.deleting)
    return {
        state.name: {each.workload for each in drains.if_drained(state.name) if each.is_harm}
        for state in filter(engine.has_pool, staying)
        if all(each.clears != "never" for each in engine.blockers(state))
    }


def first_moves(baseline: Snapshot, edited: Snapshot, impact: Sequence[Impact]) -> tuple[list[Unchecked], list[Caveat]]:
    """Return the moves to another architecture that the change opens the way for, and those that it only brings on.

    The second kind could come with any new pod, change or no change, so it is a warning.
    """
    opens_pools = any(_admits(pool) != _admits(baseline.pools.get(name)) for name, pool in edited.pools.items())
    architectures = {node.name: node.labels.get(ARCH) for node in baseline.nodes}
    moves: defaultdict[tuple[bool, tuple[str, ...]], list[Ref]] = defaultdict(list)
    for ref in (each.workload for each in impact if each.effect == "new-architecture"):
        today = {architectures.get(pod.node_name) for pod in baseline.running_pods(ref)}
        is_opened = opens_pools or _asks_for(workload_in(baseline, ref)) != _asks_for(workload_in(edited, ref))
        moves[is_opened, tuple(each for each in ("amd64", "arm64") if each not in today)].append(ref)
    found = [(is_opened, _first_on(to, refs)) for (is_opened, to), refs in moves.items()]
    return [each for is_opened, each in found if is_opened], [each for is_opened, each in found if not is_opened]


def _first_on(architectures: Sequence[str], workloads: Sequence[Ref]) -> Unchecked:
    moves = f"would first run on {' or '.join(architectures)}"
    return ImagesNotChecked(
        tuple(workloads),
        f"{listed([named(ref) for ref in workloads], 5)} {moves}. Their images were not checked.",
        short=f"{plural(len(workloads), 'workload')} {moves}, with images not checked.",
    )


def _admits(pool: NodePool | None) -> object:
    return pool and (pool.requirements, pool.labels, pool.taints, pool.weight, pool.node_class)


def _asks_for(workload: Workload | None) -> object:
    shape = workload.template if workload else None
    return shape and (shape.node_selector, shape.required_terms, shape.preferred_terms, shape.tolerations)


def _size_and_place(workload: Workload | None) -> object:
    containers = workload.template.containers if workload and workload.template else ()
    return _asks_for(workload), [(each.requests, each.limits) for each in containers]


def unchecked_cost(before: Side, after: Side, difference: Difference) -> Iterator[Unchecked]:
    hourly_limit, discount = after.request.hourly_limit, after.request.discount
    if hourly_limit == inf or after is before:
        return
    refresh = refresh_command(after.engine.pricing.source.region)
    pools = {pool for pool, *_ in _unpriced(after) - _unpriced(before)}
    # Without a catalog no node is replaced on either side, so both would seem to cost the same.
    pools.update(
        name for name, pool in after.snapshot.pools.items() if after.engine.catalogs.for_pool(pool).unknown_reason
    )
    if refs := tuple(Ref("NodePool", "", name) for name in sorted(pools)):
        message = f"--max-cost was not applied: new nodes of {objects_named(refs)} have no price."
        yield CostNotChecked(refs, message, f"Give --prices or a --catalog, or run '{refresh}'.")
    pairs = zip(before.trials.outcomes, after.trials.outcomes, strict=True)
    rises = [later.final_price.minus(earlier.final_price).paid(discount) for earlier, later in pairs]
    rise = -difference.savings.median.paid(discount)
    if min(rises) > hourly_limit and not difference.costs_more:
        message = f"The cost rose past --max-cost in {plural(len(rises), 'trial')}, too few to be sure."
        yield CostNotChecked((), message, "Add --trials.")
    elif difference.savings.median.is_estimate and rise <= hourly_limit < rise * _ESTIMATE_MARGIN:
        message = "The rise in cost is an estimate, and the real one could pass --max-cost."
        yield CostNotChecked((), message, f"Give --prices, or run '{refresh} --source aws-api'.")


def _unpriced(side: Side) -> Counter[tuple[str, str | None, str | None]]:
    states = (each.state for each in side.plan.after if each.price is None)
    return Counter((each.pool_name, each.labels.get(INSTANCE_TYPE), each.labels.get(CAPACITY_TYPE)) for each in states)


def _input_gaps(snapshot: Snapshot, told: Container[str], bears_on: Callable[[str], bool]) -> list[InputIncomplete]:
    """Return what the input shows that it lacks. A verdict can bear a few such gaps, but a harm may hide in any one.

    Kinds that are `told` already are left out. `bears_on` says if the change reaches a namespace.
    """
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
    claimed = {claim.provider_id for claim in snapshot.claims}
    registered = {node.provider_id for node in snapshot.nodes}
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
