"""The figures behind a decision: who was refused where, and what else in the cluster or the catalog tipped it."""

from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from kubectl_consolidate.catalog.model import Offering, PoolCatalog
from kubectl_consolidate.catalog.money import Money
from kubectl_consolidate.catalog.providers import Catalogs
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.nodes import NodePool
from kubectl_consolidate.cluster.owners import workload_of
from kubectl_consolidate.cluster.snapshot import hosting_service
from kubectl_consolidate.disruption.attempts import STOP_EARLY
from kubectl_consolidate.disruption.blockers import timer_ends_at
from kubectl_consolidate.disruption.candidates import Candidate
from kubectl_consolidate.disruption.decisions import Decision, Replacement
from kubectl_consolidate.disruption.engine import Engine
from kubectl_consolidate.disruption.pricing import SPOT_OPTIONS_NEEDED, compared_offering_keys, is_spot_to_spot
from kubectl_consolidate.findings.base import Finding
from kubectl_consolidate.findings.capacity import CheaperOffering, LosesOnMostExpensiveZone, OfferingUnavailable
from kubectl_consolidate.findings.decisions import (
    CheaperReplacement,
    Deciding,
    NeedsMultipleNodes,
    OutcomeSummary,
    PodsUnschedulable,
    SpotToSpotDisabled,
)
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
from kubectl_consolidate.scheduling.bits import members
from kubectl_consolidate.scheduling.new_nodes import NewNode, UnavailableOptions, all_available, marked_types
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


def hosts_of(move: Decision) -> dict[str, str | None]:
    """Return where each of the node's own pods goes: None stands for its replacement, and comes first."""
    if move.simulation is None:
        return {}
    on_new = [(queued, None) for node in move.simulation.new_nodes for queued in node.queued_pods]
    on_existing = [(queued, node.state.name) for queued, node in move.simulation.placed]
    return {queued.pod.key: host for queued, host in (*on_new, *on_existing) if queued.origin == "candidate"}


def outside_influences(
    engine: Engine, histories: Histories, candidate: Candidate, decision: Decision
) -> Iterator[Finding]:
    """Yield what, beyond the node's own pods, stands between it and a better outcome. Each is shown by a rerun."""
    simulation = decision.simulation
    if simulation is None or decision.verdict == "unknown":
        return
    for tie_break in range(1, min(simulation.tied, _MOST_TIE_BREAKS)):
        # Stopping early settles that a node is kept, but not why, which matters only if that is news.
        other = engine.evaluate_node(candidate, SimulationOptions(tie_break=tie_break, gives_up=not decision.moves))
        if other.verdict != decision.verdict:
            yield DependsOnTieBreak(otherwise=other.summary)
            break
    if decision.verdict == "delete":
        return
    origins = {queued.origin for queued in simulation.queued_pods}
    if "draining" in origins:
        without = engine.evaluate_node(candidate, STOP_EARLY, without=("draining",))
        if without.beats(decision):
            yield _draining(engine, simulation, without)
    if origins & {"pending", "buffer"}:
        without = engine.evaluate_node(candidate, STOP_EARLY, without=("pending", "buffer"))
        if without.beats(decision):
            yield _pending(engine, simulation, without)
    if simulation.timer_mattered:
        opened = engine.evaluate_node(candidate, replace(STOP_EARLY, timers_close=False))
        if opened.beats(decision):
            yield _timers(engine, histories, opened)
    if decision.finding.has_near_misses and candidate.money:
        yield from _cheaper_offerings(engine, candidate, simulation.new_nodes[0])
    if isinstance(decision.finding, PodsUnschedulable | NeedsMultipleNodes) and candidate.money:
        yield from _lacking_offering(engine, candidate, simulation)


def _draining(engine: Engine, simulation: Simulation, without: Decision) -> Finding:
    by_node = Counter(queued.pod.node_name for queued in simulation.queued_pods if queued.origin == "draining")
    return ReservedForDrainingPods(
        pods=by_node.total(),
        nodes=dict(sorted(by_node.items())),
        otherwise=without.summary,
        fits_nowhere=any(failure.queued.origin == "draining" for failure in simulation.stranded),
        drain_is_stuck=any(engine.is_stuck(engine.states[name]) for name in by_node),
    )


def _pending(engine: Engine, simulation: Simulation, without: Decision) -> Finding:
    waiting = [queued for queued in simulation.queued_pods if queued.origin in ("pending", "buffer")]
    buffered = [queued.pod for queued in waiting if queued.origin == "buffer"]
    buffers = Counter(Ref(pod.owners[0].kind, pod.namespace, pod.owners[0].name) for pod in buffered)
    return ReservedForPendingPods(
        pods=len(waiting),
        first_pods=[queued.pod.ref for queued in waiting[:_MOST_LISTED]],
        includes_buffers=bool(buffers),
        unbound=engine.unbound_pods.longest_waiting(queued.pod for queued in simulation.queued_pods),
        buffers=[ref for ref, _ in buffers.most_common()] if len(buffered) == len(waiting) else [],
        otherwise=without.summary,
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


def _cheaper_offerings(engine: Engine, candidate: Candidate, node: NewNode) -> Iterator[CheaperOffering]:
    """Yield what would have replaced a node that the price rules keep, but for availability or zones."""
    index, ceiling = node.template.index, candidate.price_to_beat
    spot_to_spot = is_spot_to_spot([candidate], node)
    offering_keys = compared_offering_keys([candidate], node)
    prices = index.prices_in(offering_keys)
    cheaper = node.options & prices.by_launch.below(ceiling)

    def would_suffice(more: int) -> bool:
        enough = (cheaper | more).bit_count() >= (SPOT_OPTIONS_NEEDED if spot_to_spot else 1)
        return bool(more) and enough and not node.template.unmet_min_values(node.requirements, cheaper | more)

    def replaced_by(position: int, offering: Offering) -> dict[str, Any]:
        instance_type = index.types[position]
        savings = engine.saving_of([candidate], (instance_type, offering))
        otherwise = OutcomeSummary(
            verdict="replace", reason=CheaperReplacement, instance_type=instance_type.name, savings=savings
        )
        return _offering_fields(candidate, node, offering, otherwise)

    unavailable = UnavailableOptions(node, spot_only=spot_to_spot)
    if would_suffice(types := unavailable.below(ceiling) & ~cheaper):
        names = [index.types[each].name for each in members(types)]
        yield OfferingUnavailable(instance_types=names, **replaced_by(*unavailable.cheapest(types)))
    if would_suffice(types := node.options & prices.by_cheapest.below(ceiling) & ~cheaper & ~prices.unpriced):
        position = prices.by_launch.lowest(types)[0]
        cheapest = index.cheapest_offering(position, offering_keys)
        allowed = {index.offering_keys[each] for each in members(offering_keys)}
        offerings = (each for each in index.types[position].offerings if each.available and each.key in allowed)
        alike = (each for each in offerings if each.key.capacity_type == cheapest.key.capacity_type)
        expensive = [each for each in alike if (each.price or 0) >= ceiling]
        expensive.sort(key=lambda each: (-(each.price or 0), each.key.zone))
        if expensive:
            yield LosesOnMostExpensiveZone(
                highest_price=expensive[0].money or Money(),
                expensive_zones=[each.key.zone for each in expensive],
                **replaced_by(position, cheapest),
            )


def _lacking_offering(engine: Engine, candidate: Candidate, simulation: Simulation) -> Iterator[CheaperOffering]:
    """Yield the unavailable offering that would have replaced a node whose pods fit no one new node."""
    # An engine that a plan has changed no longer matches its Snapshot.
    if engine.changed or not any(marked_types(engine.catalogs.for_pool(pool)) for pool in simulation.pools):
        return
    restocked = _with_every_offering(engine)
    decision = restocked.evaluate_node(restocked.candidate_under(candidate.state, candidate.protections), STOP_EARLY)
    if decision.verdict == "replace" and decision.replacement:
        instance_type, offering = decision.replacement.launched
        fields = _offering_fields(candidate, decision.replacement.node, offering, decision.summary)
        yield OfferingUnavailable(instance_types=[instance_type.name], **fields)


def _offering_fields(candidate: Candidate, node: NewNode, offering: Offering, move: OutcomeSummary) -> dict[str, Any]:
    """Return the fields that every `CheaperOffering` has."""
    return {
        "node_pool": node.template.pool.ref,
        "instance_type": move.instance_type,
        "capacity_type": offering.key.capacity_type,
        "zone": offering.key.zone,
        "price": offering.money or Money(),
        "node_price": candidate.money,
        "otherwise": move,
    }


@lru_cache(maxsize=1)
def _with_every_offering(engine: Engine) -> Engine:
    restocked = Engine(engine.snapshot, engine.pricing, observed=engine.observed, rules=engine.rules)
    restocked.catalogs = _RestockedCatalogs(
        replace(engine.snapshot, nodes=engine.observed.nodes, claims=engine.observed.claims),
        engine.pricing,
        engine.rules,
    )
    restocked.index = engine.index.restocked(engine.snapshot, restocked.catalogs)
    return restocked


class _RestockedCatalogs(Catalogs):
    """The catalogs as they would be if no offering were marked unavailable."""

    def for_pool(self, pool: NodePool) -> PoolCatalog:
        return all_available(super().for_pool(pool))
