"""One pass of Karpenter's loop: the methods in order until one has a command, and its validation 15 seconds later."""

from collections.abc import Container, Iterable, Iterator, Sequence
from itertools import islice, zip_longest
from typing import Literal

from kubectl_consolidate.disruption import budgets, missing_inputs
from kubectl_consolidate.disruption.attempts import Attempts
from kubectl_consolidate.disruption.candidates import Candidate
from kubectl_consolidate.disruption.decisions import Decision, Replacement
from kubectl_consolidate.disruption.engine import Engine
from kubectl_consolidate.disruption.pricing import rests_on_unseen_slot
from kubectl_consolidate.findings.base import Blocker
from kubectl_consolidate.findings.outranking import LaunchRefused
from kubectl_consolidate.findings.unknowns import NotSimulated, PriceUnknown
from kubectl_consolidate.grouping import grouped
from kubectl_consolidate.scheduling.simulation import Simulation, SimulationOptions
from kubectl_consolidate.scheduling.templates import is_static
from kubectl_consolidate.value import Value, replace

Method = Literal["empty", "drift", "multi-node", "single-node"]
Provider = tuple[str, str]

# Karpenter's cap of 100 is applied to an index.
MAX_BATCH = 101


class Command(Value):
    method: Method
    candidates: Sequence[Candidate]
    simulation: Simulation | None = None
    replacements: Sequence[Replacement] = ()
    like_for_like: bool = False  # a static pool replaces a drifted node without simulating

    def refusal(self, engine: Engine) -> LaunchRefused | None:
        return engine.launch_refusal(each.node for each in self.replacements)


def next_command(engine: Engine, attempts: Attempts) -> Command | None:
    """Return the command that Karpenter carries out next, if there is one.

    A command whose launch is refused ends its controller's pass, and every later pass comes to it again.
    """
    return next((command for _, command in commands(engine, attempts) if not command.refusal(engine)), None)


def commands(engine: Engine, attempts: Attempts) -> Iterator[tuple[Provider, Command]]:
    """Yield the next command of each provider. Each has its own controller, which runs its own loop."""
    consolidatable = consolidation_candidates(engine, attempts)
    drifted = by_provider(_drifted(engine, attempts))
    providers = sorted({pool.node_class.provider for pool in engine.snapshot.pools.values()})
    for provider in providers:
        its_own = [each for each in consolidatable if each.provider == provider] if providers[1:] else consolidatable
        if command := _one_pass(engine, its_own, drifted.get(provider, []), attempts):
            yield provider, command


def _one_pass(
    engine: Engine, candidates: Sequence[Candidate], drifted: Sequence[Candidate], attempts: Attempts
) -> Command | None:
    """Return the command of the first method that has one. They are in the order of Karpenter's `NewMethods`."""
    busy = [candidate for candidate in candidates if not candidate.empty]
    allowed = [each for each in drifted if engine.allowance(each.pool.name, "Drifted").remaining]
    methods = [
        (_emptiness, candidates),  # delete the nodes that have no pods to move
        (_static_drift, allowed),  # replace a static pool's drifted node with its like
        (_drift, allowed),  # replace a drifted node, whatever that costs
        (multi_node, busy),  # delete several nodes, or replace them with one
        (_single_node, busy),  # delete one node, or replace it with a cheaper one
    ]
    if not engine.rules.emptiness_precedes_drift:
        methods.insert(2, methods.pop(0))
    attempts.pass_has_failed = False
    for method, its_candidates in methods:
        command = method(engine, its_candidates, attempts)
        if command or attempts.pass_has_failed:
            return command
    return None


def by_provider(candidates: Iterable[Candidate]) -> dict[Provider, list[Candidate]]:
    return grouped(candidates, lambda candidate: candidate.provider)


def consolidation_candidates(engine: Engine, attempts: Attempts | None = None) -> list[Candidate]:
    """Return the nodes that have no blocker, apart from disruption budgets, in Karpenter's order."""
    attempts = attempts or Attempts()
    in_order, left_out = attempts.in_order(engine), attempts.left_out
    return [each for each in in_order if each.name not in left_out] if left_out else in_order


def within_budget(engine: Engine, candidates: Iterable[Candidate], reason: budgets.Reason) -> Iterator[Candidate]:
    """Yield the first candidates of each pool, for as long as its budget lasts."""
    left: dict[str, float] = {}
    for candidate in candidates:
        pool = candidate.pool.name
        if pool not in left:
            left[pool] = engine.allowance(pool, reason).remaining
        if left[pool] > 0:
            left[pool] -= 1
            yield candidate


def _emptiness(engine: Engine, candidates: Sequence[Candidate], attempts: Attempts) -> Command | None:
    empty = [candidate for candidate in candidates if candidate.empty]
    taken = list(within_budget(engine, empty, "Empty"))
    if 0 < len(taken) < len(empty):
        attempts.note_unknown_order(engine, empty)
    return Command("empty", taken) if taken else None


def drift_blockers(engine: Engine, candidate: Candidate) -> list[Blocker]:
    claim = candidate.state.claim
    blockers = engine.common_blockers(candidate.state)
    if claim and claim.termination_grace is not None:
        return [each for each in blockers if not each.held_by_pod]
    return blockers


def _drifted(engine: Engine, attempts: Attempts) -> list[Candidate]:
    states = (engine.states.get(name) for name in engine.drifted if name not in attempts.left_out)
    candidates = (engine.candidate(state) for state in states if state and not state.deleting)
    unblocked = (each for each in candidates if not drift_blockers(engine, each))
    return [each for each in unblocked if attempts.weighs(engine, each)]


def _static_drift(engine: Engine, drifted: Sequence[Candidate], attempts: Attempts) -> Command | None:
    for candidate in drifted:
        if is_static(candidate.pool, engine.rules) and has_room_for_one_more(engine, candidate):
            return Command("drift", [candidate], like_for_like=True)
    return None


def _drift(engine: Engine, drifted: Sequence[Candidate], attempts: Attempts) -> Command | None:
    """Replace the first drifted node whose pods can all be scheduled. Some releases first delete all with no pods."""
    dynamic = [each for each in drifted if not is_static(each.pool, engine.rules)]
    empty, busy = [each for each in dynamic if not each.pods], [each for each in dynamic if each.pods]
    if empty and engine.rules.drift_batches_empty_nodes:
        return Command("drift", list(within_budget(engine, empty, "Drifted")))
    for candidate in busy if engine.rules.drift_skips_empty_nodes else empty + busy:
        simulation = engine.simulate(
            [candidate], SimulationOptions(timers_close=False, tie_break=attempts.tie_break(candidate.name))
        )
        fits = bool(simulation.pools) and not simulation.stranded
        unknown = engine.unchecked(simulation) or missing_inputs.unsimulated_devices(
            simulation, engine.rules, moves=fits
        )
        if unknown:
            attempts.undecided.add(unknown.code)
        elif fits and any(node.template.index.catalog.unknown_reason for node in simulation.new_nodes):
            attempts.undecided.add(PriceUnknown.code)
        elif fits:
            replacements = [Replacement.at_any_price(node) for node in simulation.new_nodes]
            if not any(_may_not_launch(engine, each) for each in replacements):
                return Command("drift", [candidate], simulation, replacements)
            attempts.undecided.add(NotSimulated.code)
    return None


def _may_not_launch(engine: Engine, replacement: Replacement) -> bool:
    """Return whether it needs a reservation's slot or a number of volumes that we cannot vouch for."""
    over_limit = missing_inputs.unsimulated_volume_limit(replacement, engine.index.node_index)
    return over_limit is not None or rests_on_unseen_slot(replacement.node, engine.rules)


def has_room_for_one_more(engine: Engine, candidate: Candidate) -> bool:
    pool = candidate.pool
    nodes = [state for state in engine.nodes_of(pool.name) if state.claim]
    running = sum(not state.deleting for state in nodes)
    is_under_limit = len(nodes) < pool.limits.get("nodes", len(nodes) + 1)
    terminates_first = engine.snapshot.settings.gates.get("TerminateFirstDrift", False)
    return running <= (pool.replicas or 0) and (is_under_limit or terminates_first)


def _command_of(method: Method, candidates: Sequence[Candidate], decision: Decision) -> Command:
    return Command(method, candidates, decision.simulation, [decision.replacement] if decision.replacement else [])


def multi_node(engine: Engine, candidates: Sequence[Candidate], attempts: Attempts) -> Command | None:
    """Return the command for the longest prefix of the list that the budgets allow, and that can go."""
    affordable = list(islice(within_budget(engine, candidates, "Underutilized"), MAX_BATCH))
    if affordable:
        attempts.note_unknown_order(engine, candidates)
    return longest_prefix(engine, affordable, attempts)


def longest_prefix(engine: Engine, affordable: Sequence[Candidate], attempts: Attempts) -> Command | None:
    """Search by halves for the longest prefix that can go, as `firstNConsolidationOption` does."""
    low, high = 2, len(affordable)
    best = None
    while low <= high:
        length = (low + high) // 2
        decision = attempts.decide(engine, affordable[:length])
        if decision and decision.finding.ends_search:
            attempts.pass_has_failed = True
            return None
        if decision and decision.moves:
            best, low = _command_of("multi-node", affordable[:length], decision), length + 1
        else:
            high = length - 1
    return best


def single_node_turns(
    engine: Engine, candidates: Sequence[Candidate], attempts: Attempts | None = None
) -> Iterator[list[Candidate]]:
    """Group the candidates into turns, each of which holds one node of each pool.

    Karpenter orders the pools at random. Outside a trial, we start with the pool that has the first candidate.
    """
    if not engine.rules.single_node_alternates_pools:
        return ([candidate] for candidate in candidates)
    by_pool = grouped(candidates, lambda candidate: candidate.pool.name)
    pools = list(by_pool)
    if attempts and len(pools) > 1:
        pools = attempts.shuffled(pools)
    return (list(filter(None, turn)) for turn in zip_longest(*(by_pool[pool] for pool in pools)))


def _single_node(engine: Engine, candidates: Sequence[Candidate], attempts: Attempts) -> Command | None:
    for turn in single_node_turns(engine, candidates, attempts):
        refused = None
        for candidate in turn:
            if attempts.has_failed(candidate):
                continue
            affordable = engine.allowance(candidate.pool.name, "Underutilized").remaining
            if affordable and (decision := attempts.decide(engine, [candidate])) and decision.moves:
                command = _command_of("single-node", [candidate], decision)
                if not command.refusal(engine):
                    return command
                # On some pass, another node of this turn comes first.
                refused = refused or command
        if refused:
            return refused
    return None


def validated(
    engine: Engine, command: Command, nominated: Container[str], options: SimulationOptions
) -> Command | None:
    """Return what Karpenter's `Validate` leaves of the command, if anything. Prices are not looked at again."""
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
