"""Karpenter's second look at a consolidation command, on the cluster as it is 15 seconds later."""

from collections.abc import Container
from dataclasses import replace

from kubectl_consolidate.disruption.engine import Engine
from kubectl_consolidate.disruption.methods import Command, within_budget
from kubectl_consolidate.scheduling.simulation import Simulation, SimulationOptions


def validated(
    engine: Engine, command: Command, nominated: Container[str], options: SimulationOptions
) -> Command | None:
    """Return what is left of the command, or None if Karpenter abandons it. Prices are not looked at again."""
    states = (engine.states[each.name] for each in command.candidates if each.name not in nominated)
    candidates = [engine.candidate(state) for state in states if not engine.own_blockers(state)]
    if command.method == "empty":
        empty = list(within_budget(engine, (each for each in candidates if each.empty), "Empty"))
        return replace(command, candidates=empty) if empty else None
    if len(list(within_budget(engine, candidates, "Underutilized"))) < len(command.candidates):
        return None
    return command if _needs_the_same(command, engine.simulate(candidates, options)) else None


def _needs_the_same(command: Command, simulation: Simulation) -> bool:
    if simulation.stranded or len(simulation.new_nodes) != len(command.replacements):
        return False
    for replacement, node in zip(command.replacements, simulation.new_nodes, strict=True):
        if not set(replacement.instance_types) <= set(replacement.at_any_price(node).instance_types):
            return False
    return True
