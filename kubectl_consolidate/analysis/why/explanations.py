"""The figures behind a decision: who was refused where, and what else in the cluster tipped it."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from kubectl_consolidate.churn.history import Histories
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.owners import workload_of
from kubectl_consolidate.disruption.blockers import timer_ends_at
from kubectl_consolidate.disruption.candidates import Candidate
from kubectl_consolidate.disruption.decisions import Decision, Replacement
from kubectl_consolidate.disruption.engine import Engine
from kubectl_consolidate.disruption.findings import Clears, Finding, waiting_if
from kubectl_consolidate.scheduling.new_nodes import NewNode
from kubectl_consolidate.scheduling.pod_requirements import QueuedPod
from kubectl_consolidate.scheduling.refusals import Refusal
from kubectl_consolidate.scheduling.simulation import Simulation, SimulationOptions

Data = dict[str, Any]

_MOST_LISTED = 10
_MOST_TIE_BREAKS = 3


def explained(engine: Engine, decision: Decision) -> Finding:
    """The deciding finding, with what the simulation saw."""
    simulation = decision.simulation
    if simulation is None:
        return decision.finding
    details: Data = {"podsMoved": sum(mover.origin == "candidate" for mover in simulation.movers)}
    if simulation.refusals:
        details["refused"] = [
            {
                **_who(engine, mover),
                "nodes": [{**refusal.as_data(), "count": count} for refusal, count in refusals.counts],
                "closest": refusals.closest and {"node": refusals.closest.node, "shortBy": refusals.closest.short_by},
            }
            for mover, refusals in simulation.refusals
        ]
    if stranded := simulation.stranded:
        details["unschedulable"] = [
            {**_who(engine, failure.mover), "nodePools": _by_pool(failure.refusals)}
            for failure in stranded[:_MOST_LISTED]
        ]
    elif simulation.new_nodes:
        details["newNodes"] = [_new_node(engine, simulation, node) for node in simulation.new_nodes[:_MOST_LISTED]]
    return decision.finding.with_details(**details)


def _who(engine: Engine, mover: QueuedPod) -> Data:
    pod = mover.pod
    return {
        "pod": pod.key,
        "workload": workload_of(pod, engine.snapshot.workloads),
        "origin": mover.origin,
        "from": pod.node_name if mover.origin == "draining" else None,
    }


def _by_pool(refusals: list[tuple[str, Refusal]]) -> list[Data]:
    return [{"nodePool": pool or None, **refusal.as_data()} for pool, refusal in refusals]


def _new_node(engine: Engine, simulation: Simulation, node: NewNode) -> Data:
    pool = node.template.pool
    later = simulation.pools[[each.name for each in simulation.pools].index(pool.name) + 1 :]
    cheapest = Replacement.at_any_price(node)
    return {
        "nodePool": pool.name,
        "weight": pool.weight,
        "openedBy": _who(engine, node.movers[0]),
        "pods": dict(Counter(mover.origin for mover in node.movers)),
        "requests": node.requests,
        "cheapestType": cheapest.launched[0].name,
        "cheapestPrice": cheapest.money,
        "notShared": [refusal.as_data() for refusal in node.not_shared[:1]],
        "poolsPassed": _by_pool(node.pools_passed),
        "poolsNotTried": [{"nodePool": each.name, "weight": each.weight} for each in later],
    }


def outcome_data(decision: Decision) -> Data:
    return {
        "verdict": decision.verdict,
        "reason": decision.reason,
        "instanceType": decision.replacement and decision.replacement.launched[0].name,
        "savings": decision.savings,
        **{key: decision.finding.details.get(key) for key in ("launchRefused", "podsLeftPending")},
    }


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
    origins = {mover.origin for mover in simulation.movers}
    if "draining" in origins and (without := engine.evaluate_node(candidate, without=("draining",))).beats(decision):
        yield _draining(engine, simulation, without)
    if waiting := [mover.pod.ref for mover in simulation.movers if mover.origin in ("pending", "buffer")]:
        without = engine.evaluate_node(candidate, without=("pending", "buffer"))
        if without.beats(decision):
            details = {"pods": len(waiting), "otherwise": outcome_data(without)}
            yield Finding(
                "ReservedForPendingPods", tuple(waiting[:_MOST_LISTED]), waiting_if("buffer" not in origins), details
            )
    if simulation.timer_mattered and (
        opened := engine.evaluate_node(candidate, SimulationOptions(timers_close=False))
    ).beats(decision):
        yield _timers(engine, histories, opened)


def _ties(engine: Engine, candidate: Candidate, decision: Decision, tied: int) -> Iterator[Finding]:
    for tie_break in range(1, min(tied, _MOST_TIE_BREAKS)):
        other = engine.evaluate_node(candidate, SimulationOptions(tie_break=tie_break))
        if other.verdict != decision.verdict:
            yield Finding("DependsOnTieBreak", (), "by-waiting", {"otherwise": outcome_data(other)})
            return


def _draining(engine: Engine, simulation: Simulation, without: Decision) -> Finding:
    by_node = Counter(mover.pod.node_name for mover in simulation.movers if mover.origin == "draining")
    stuck = any(engine.is_stuck(engine.states[name]) for name in by_node)
    details = {"pods": by_node.total(), "nodes": dict(sorted(by_node.items())), "otherwise": outcome_data(without)}
    details["fitsNowhere"] = any(failure.mover.origin == "draining" for failure in simulation.stranded)
    nodes = tuple(Ref("Node", "", name) for name in sorted(by_node))
    return Finding("ReservedForDrainingPods", nodes, waiting_if(not stuck), details)


def _timers(engine: Engine, histories: Histories, opened: Decision) -> Finding:
    in_timer = engine.index.fleet.in_timer
    placed = opened.simulation.placed if opened.simulation else []
    closed = {host.state.name: host.state for mover, host in placed if host.bit & in_timer and not mover.ignores_timers}
    nodes = []
    clears: Clears = "by-waiting"
    for name, state in sorted(closed.items()):
        timer = engine.snapshot.pools[state.pool_name].consolidate_after
        forecast, reset = histories.forecast(state, timer), histories.last_reset(state)
        clears = "recurring" if forecast.starves else clears
        nodes.append(
            {
                "node": name,
                "nodePool": state.pool_name,
                "eligibleAt": timer_ends_at(state, timer),
                "resetBy": forecast.culprits[0] if forecast.starves else reset and (reset.owner or reset.cause),
                "neverOpens": forecast.starves,
            }
        )
    objects = tuple(state.ref for _, state in sorted(closed.items()))
    return Finding("DestinationsInTimer", objects, clears, {"nodes": nodes, "otherwise": outcome_data(opened)})
