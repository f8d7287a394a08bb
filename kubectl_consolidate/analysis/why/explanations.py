"""The figures behind a decision: who was refused where, and what else in the cluster tipped it."""

from collections import Counter
from collections.abc import Iterator

from kubectl_consolidate.analysis.why.capacity import cheaper_offerings
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.owners import workload_of
from kubectl_consolidate.cluster.snapshot import hosting_service
from kubectl_consolidate.disruption.attempts import STOP_EARLY
from kubectl_consolidate.disruption.blockers import timer_ends_at
from kubectl_consolidate.disruption.candidates import Candidate
from kubectl_consolidate.disruption.decisions import Decision, Replacement
from kubectl_consolidate.disruption.engine import Engine
from kubectl_consolidate.findings.base import Finding
from kubectl_consolidate.findings.decisions import Deciding, SpotToSpotDisabled
from kubectl_consolidate.findings.informing import (
    ClosedDestination,
    DependsOnTieBreak,
    DestinationsInTimer,
    ReservedForDrainingPods,
    ReservedForPendingPods,
)
from kubectl_consolidate.findings.simulation import (
    CountedRefusal,
    PoolRefusal,
    RefusedPod,
    SimulatedNode,
    SimulatedPod,
    SimulationSummary,
    UnschedulablePod,
    WeightedPool,
)
from kubectl_consolidate.history.resets.history import Histories
from kubectl_consolidate.scheduling.new_nodes import NewNode
from kubectl_consolidate.scheduling.pod_requirements import QueuedPod
from kubectl_consolidate.scheduling.refusals import Refusal
from kubectl_consolidate.scheduling.simulation import Simulation, SimulationOptions
from kubectl_consolidate.value import replace

_MOST_LISTED = 10
_MOST_TIE_BREAKS = 3


def explained(engine: Engine, decision: Decision) -> Deciding:
    """Return the deciding finding, with what the simulation saw."""
    simulation = decision.simulation
    if simulation is None:
        return decision.finding
    refused = [
        RefusedPod(
            who=_who(engine, queued),
            nodes=[CountedRefusal(refusal=refusal, count=count) for refusal, count in refusals.counts],
            closest=refusals.closest,
        )
        for queued, refusals in simulation.refusals
    ]
    unschedulable = [
        UnschedulablePod(who=_who(engine, failure.queued), node_pools=_by_pool(failure.refusals))
        for failure in simulation.stranded[:_MOST_LISTED]
    ]
    new_nodes = [] if unschedulable else simulation.new_nodes[:_MOST_LISTED]
    summary = SimulationSummary(
        pods_moved=sum(queued.origin == "candidate" for queued in simulation.queued_pods),
        refused=refused,
        unschedulable=unschedulable,
        new_nodes=[_new_node(engine, simulation, node) for node in new_nodes],
    )
    finding = replace(decision.finding, simulation=summary)
    if isinstance(finding, SpotToSpotDisabled):
        pool = engine.snapshot.pools[finding.node_pool.name]
        return replace(finding, hosted_by=hosting_service(engine.snapshot, pool))
    return finding


def _who(engine: Engine, queued: QueuedPod) -> SimulatedPod:
    pod = queued.pod
    return SimulatedPod(
        pod=pod.key,
        workload=workload_of(pod, engine.snapshot.workloads),
        origin=queued.origin,
        draining_from=pod.node_name if queued.origin == "draining" else None,
    )


def _by_pool(refusals: list[tuple[str, Refusal]]) -> list[PoolRefusal]:
    return [PoolRefusal(node_pool=pool, refusal=refusal) for pool, refusal in refusals]


def _new_node(engine: Engine, simulation: Simulation, node: NewNode) -> SimulatedNode:
    pool = node.template.pool
    later = simulation.pools[[each.name for each in simulation.pools].index(pool.name) + 1 :]
    cheapest = Replacement.at_any_price(node)
    return SimulatedNode(
        node_pool=pool.name,
        weight=pool.weight,
        opened_by=_who(engine, node.queued_pods[0]),
        pods=dict(Counter(queued.origin for queued in node.queued_pods)),
        requests=node.requests,
        cheapest_type=cheapest.launched[0].name,
        cheapest_price=cheapest.money,
        not_shared=node.not_shared,
        pools_passed=_by_pool(node.pools_passed),
        pools_not_tried=[WeightedPool(node_pool=each.name, weight=each.weight) for each in later],
        sized_by_vpa=any(each.pod_data.shape.containers != each.pod.shape.containers for each in node.queued_pods),
    )


def _buffers_in(simulation: Simulation) -> list[Ref]:
    """The one with the most pods comes first."""
    pods = (queued.pod for queued in simulation.queued_pods if queued.origin == "buffer")
    counts = Counter(Ref(pod.owners[0].kind, pod.namespace, pod.owners[0].name) for pod in pods)
    return [buffer for buffer, _ in counts.most_common()]


def outside_influences(
    engine: Engine, histories: Histories, candidate: Candidate, decision: Decision
) -> Iterator[Finding]:
    """What, beyond the node's own pods, stands between it and a better outcome. Each is shown by a rerun."""
    simulation = decision.simulation
    if simulation is None or decision.verdict == "unknown":
        return
    if simulation.tied > 1:
        yield from _ties(engine, candidate, decision, simulation.tied)
    if decision.verdict == "delete":
        return
    origins = {queued.origin for queued in simulation.queued_pods}
    if "draining" in origins:
        without = engine.evaluate_node(candidate, STOP_EARLY, without=("draining",))
        if without.beats(decision):
            yield _draining(engine, simulation, without)
    if waiting := [queued.pod.ref for queued in simulation.queued_pods if queued.origin in ("pending", "buffer")]:
        without = engine.evaluate_node(candidate, STOP_EARLY, without=("pending", "buffer"))
        if without.beats(decision):
            yield ReservedForPendingPods(
                pods=len(waiting),
                first_pods=waiting[:_MOST_LISTED],
                includes_buffers="buffer" in origins,
                unbound=engine.unbound_pods.longest_waiting(queued.pod for queued in simulation.queued_pods),
                buffers=[] if "pending" in origins else _buffers_in(simulation),
                otherwise=without.summary,
            )
    if simulation.timer_mattered and (
        opened := engine.evaluate_node(candidate, replace(STOP_EARLY, timers_close=False))
    ).beats(decision):
        yield _timers(engine, histories, opened)
    if decision.finding.has_near_misses:
        yield from cheaper_offerings(engine, candidate, simulation.new_nodes[0])


def _ties(engine: Engine, candidate: Candidate, decision: Decision, tied: int) -> Iterator[Finding]:
    for tie_break in range(1, min(tied, _MOST_TIE_BREAKS)):
        # Stopping early settles that a node is kept, but not why, which matters only if that is news.
        other = engine.evaluate_node(candidate, SimulationOptions(tie_break=tie_break, gives_up=not decision.moves))
        if other.verdict != decision.verdict:
            yield DependsOnTieBreak(otherwise=other.summary)
            return


def _draining(engine: Engine, simulation: Simulation, without: Decision) -> Finding:
    by_node = Counter(queued.pod.node_name for queued in simulation.queued_pods if queued.origin == "draining")
    return ReservedForDrainingPods(
        pods=by_node.total(),
        nodes=dict(sorted(by_node.items())),
        otherwise=without.summary,
        fits_nowhere=any(failure.queued.origin == "draining" for failure in simulation.stranded),
        drain_is_stuck=any(engine.is_stuck(engine.states[name]) for name in by_node),
    )


def _timers(engine: Engine, histories: Histories, opened: Decision) -> Finding:
    in_timer = engine.index.node_index.in_timer
    placed = opened.simulation.placed if opened.simulation else []
    closed = {
        node.state.name: node.state for queued, node in placed if node.bit & in_timer and not queued.ignores_timers
    }
    nodes = []
    for _, state in sorted(closed.items()):
        timer = engine.snapshot.pools[state.pool_name].consolidate_after
        forecast, reset = histories.forecast(state, timer), histories.last_reset(state)
        reset_by: Ref | str | None = None
        if forecast.starves:
            reset_by = forecast.culprits[0]
        elif reset:
            reset_by = reset.owner or reset.cause
        nodes.append(
            ClosedDestination(
                node=state.ref,
                node_pool=state.pool_name,
                eligible_at=timer_ends_at(state, timer),
                reset_by=reset_by,
                never_opens=forecast.starves,
            )
        )
    return DestinationsInTimer(nodes=nodes, otherwise=opened.summary)
