"""One pass of Karpenter's loop: the methods in order, until one has a command."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice, zip_longest
from typing import Literal

from kubectl_consolidate.disruption import budgets, missing_inputs
from kubectl_consolidate.disruption.candidates import Candidate
from kubectl_consolidate.disruption.capacity_errors import CapacityErrors
from kubectl_consolidate.disruption.chance import Chance
from kubectl_consolidate.disruption.decisions import Decision, Replacement
from kubectl_consolidate.disruption.engine import Engine
from kubectl_consolidate.disruption.lineup import Lineup, is_in_play
from kubectl_consolidate.findings.base import Blocker
from kubectl_consolidate.findings.decisions import PodsUnschedulable
from kubectl_consolidate.findings.outranking import LaunchRefused
from kubectl_consolidate.findings.unknowns import PriceUnknown
from kubectl_consolidate.scheduling.simulation import Simulation, SimulationOptions
from kubectl_consolidate.scheduling.templates import is_static
from kubectl_consolidate.value import Value

Method = Literal["empty", "drift", "multi-node", "single-node"]
Provider = tuple[str, str]

# Karpenter's cap of 100 is applied to an index.
MAX_BATCH = 101
STOP_EARLY = SimulationOptions(gives_up=True)


class Command(Value):
    method: Method
    candidates: Sequence[Candidate]
    simulation: Simulation | None = None
    replacements: Sequence[Replacement] = ()
    like_for_like: bool = False  # a static pool replaces a drifted node without simulating

    def refusal(self, engine: Engine) -> LaunchRefused | None:
        return engine.launch_refusal(each.node for each in self.replacements)


class Attempts:
    """Tries sets of candidates. If it `remembers`, a set that has failed is not tried again.

    Nor, then, is any set with a node whose pods fit nowhere else: more nodes leaving only takes room away.
    """

    def __init__(
        self, *, remembers: bool = False, failed: Iterable[tuple[str, ...]] = (), chance: Chance | None = None
    ) -> None:
        self.chance = chance or Chance()
        self.pass_number = 0  # each pass draws afresh
        self.left_out: Container[str] = ()  # nodes that are no candidates in this pass
        self.options = replace(STOP_EARLY, tie_break=self.chance.domain(""))
        self.remembers = remembers
        self.failed = set(failed)
        self.undecided: set[str] = set()  # the codes of the moves that we could not decide, and so took as failed
        self._capacity_errors: CapacityErrors | None = None
        self._lineup: Lineup | None = None
        self._stranding: set[str] = set()  # the nodes that have failed alone because a pod fits nowhere else

    def begin_pass(self, left_out: Container[str]) -> None:
        self.pass_number += 1
        self.left_out = left_out

    def forget_failures(self) -> None:
        self.failed.clear()
        self._stranding.clear()

    def lineup_of(self, engine: Engine) -> Lineup:
        if self._lineup is None or self._lineup.engine is not engine:
            self._lineup = Lineup(engine, self.chance, self.undecided)
        return self._lineup

    def decide(self, engine: Engine, candidates: Sequence[Candidate]) -> Decision | None:
        names = tuple(candidate.name for candidate in candidates)
        if names in self.failed or not self._stranding.isdisjoint(names):
            return None
        decision = engine.evaluate_batch(candidates, self.options)
        if decision.simulation and decision.simulation.tied > 1:
            self.chance.drawn = True
        if decision.verdict == "unknown":
            self.undecided.add(decision.reason)
        if self.remembers and not decision.moves and not decision.finding.ends_search:
            self.failed.add(names)
            if len(names) == 1 and isinstance(decision.finding, PodsUnschedulable):
                self._stranding.update(names)
        return None if self._fails_to_launch(engine, decision) else decision

    def _fails_to_launch(self, engine: Engine, decision: Decision) -> bool:
        """Nobody knows when capacity returns, so a replacement that keeps failing to launch is not counted on."""
        if decision.replacement is None:
            return False
        self._capacity_errors = self._capacity_errors or CapacityErrors(engine.observed)
        failing = self._capacity_errors.hitting(decision.replacement)
        if failing is None or not failing.overrides:
            return False
        self.undecided.add(failing.code)
        return True

    def note_unknown_order(self, engine: Engine, candidates: Sequence[Candidate]) -> None:
        """Record that Karpenter may try the candidates in another order, if it sorts by a price that we lack."""
        by_price = engine.rules.orders_by_price_per_cost and len(candidates) > 1
        if by_price and any(each.unpriced_by_us for each in candidates):
            self.undecided.add(PriceUnknown.code)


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
        if command := _one_pass(engine, its_own, drifted[provider], attempts):
            yield provider, command


def _one_pass(
    engine: Engine, candidates: Sequence[Candidate], drifted: Sequence[Candidate], attempts: Attempts
) -> Command | None:
    if engine.rules.emptiness_precedes_drift:
        command = _emptiness(engine, candidates, attempts) or _drift(engine, drifted, attempts)
    else:
        command = _drift(engine, drifted, attempts) or _emptiness(engine, candidates, attempts)
    if command:
        return command
    busy = [candidate for candidate in candidates if not candidate.empty]
    command, pass_goes_on = multi_node(engine, busy, attempts)
    return command or (_single_node(engine, busy, attempts) if pass_goes_on else None)


def by_provider(candidates: Iterable[Candidate]) -> defaultdict[Provider, list[Candidate]]:
    grouped: defaultdict[Provider, list[Candidate]] = defaultdict(list)
    for candidate in candidates:
        grouped[candidate.provider].append(candidate)
    return grouped


def consolidation_candidates(engine: Engine, attempts: Attempts | None = None) -> list[Candidate]:
    """Return the nodes that have no blocker, apart from disruption budgets, in Karpenter's order."""
    attempts = attempts or Attempts()
    in_order, left_out = attempts.lineup_of(engine).in_order(), attempts.left_out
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
    return [each for each in unblocked if is_in_play(engine, each, attempts.undecided)]


def _drift(engine: Engine, drifted: Sequence[Candidate], attempts: Attempts) -> Command | None:
    allowed = [each for each in drifted if engine.allowance(each.pool.name, "Drifted").remaining]
    static = [each for each in allowed if is_static(each.pool, engine.rules)]
    dynamic = [each for each in allowed if not is_static(each.pool, engine.rules)]
    return _static_drift(engine, static) or _empty_drift(engine, dynamic) or _simulated_drift(engine, dynamic, attempts)


def _static_drift(engine: Engine, drifted: Sequence[Candidate]) -> Command | None:
    for candidate in drifted:
        if has_room_for_one_more(engine, candidate):
            return Command("drift", [candidate], like_for_like=True)
    return None


def _empty_drift(engine: Engine, drifted: Sequence[Candidate]) -> Command | None:
    """Delete the drifted nodes that have no pods in one command, in the releases that do so."""
    empty = [candidate for candidate in drifted if not candidate.pods]
    if empty and engine.rules.drift_batches_empty_nodes:
        return Command("drift", list(within_budget(engine, empty, "Drifted")))
    return None


def _simulated_drift(engine: Engine, drifted: Sequence[Candidate], attempts: Attempts) -> Command | None:
    """Replace the first drifted node whose pods can all be scheduled, whatever that costs."""
    in_order = [each for each in drifted if each.pods]
    if not engine.rules.drift_skips_empty_nodes:
        in_order = [each for each in drifted if not each.pods] + in_order
    for candidate in in_order:
        simulation = engine.simulate(
            [candidate], SimulationOptions(timers_close=False, tie_break=attempts.chance.domain(candidate.name))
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
            return Command("drift", [candidate], simulation, replacements)
    return None


def has_room_for_one_more(engine: Engine, candidate: Candidate) -> bool:
    pool = candidate.pool
    nodes = [state for state in engine.nodes_of(pool.name) if state.claim]
    running = sum(not state.deleting for state in nodes)
    return running <= (pool.replicas or 0) and len(nodes) < pool.limits.get("nodes", len(nodes) + 1)


def _command_of(method: Method, candidates: Sequence[Candidate], decision: Decision) -> Command:
    return Command(method, candidates, decision.simulation, [decision.replacement] if decision.replacement else [])


def multi_node(engine: Engine, candidates: Sequence[Candidate], attempts: Attempts) -> tuple[Command | None, bool]:
    """Search for the longest prefix of the list that can go. The flag is false if an error ends Karpenter's pass."""
    affordable = list(islice(within_budget(engine, candidates, "Underutilized"), MAX_BATCH))
    if affordable:
        attempts.note_unknown_order(engine, candidates)
    low, high = 2, len(affordable)
    best = None
    while low <= high:
        length = (low + high) // 2
        decision = attempts.decide(engine, affordable[:length])
        if decision and decision.finding.ends_search:
            return None, False
        if decision and decision.moves:
            best, low = _command_of("multi-node", affordable[:length], decision), length + 1
        else:
            high = length - 1
    return best, True


def single_node_turns(
    engine: Engine, candidates: Sequence[Candidate], attempts: Attempts | None = None
) -> Iterator[list[Candidate]]:
    """Group the candidates into turns, each of which holds one node of each pool.

    Karpenter orders the pools at random. Outside a trial, we start with the pool that has the first candidate.
    """
    if not engine.rules.single_node_alternates_pools:
        return ([candidate] for candidate in candidates)
    by_pool: defaultdict[str, list[Candidate]] = defaultdict(list)
    for candidate in candidates:
        by_pool[candidate.pool.name].append(candidate)
    pools = list(by_pool)
    if attempts and len(pools) > 1:
        attempts.chance.drawn = True
        pools.sort(key=lambda pool: attempts.chance.rank(f"{pool}/{attempts.pass_number}"))
    return (list(filter(None, turn)) for turn in zip_longest(*(by_pool[pool] for pool in pools)))


def _single_node(engine: Engine, candidates: Sequence[Candidate], attempts: Attempts) -> Command | None:
    for turn in single_node_turns(engine, candidates, attempts):
        refused = None
        for candidate in turn:
            if (candidate.name,) in attempts.failed:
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
