"""One pass of Karpenter's loop: the methods in order, until one has a command."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from typing import Literal, NamedTuple

from kubectl_consolidate.cluster.meta import is_true, true_since
from kubectl_consolidate.disruption import budgets, doubts
from kubectl_consolidate.disruption.candidates import Candidate
from kubectl_consolidate.disruption.decisions import Decision, Replacement
from kubectl_consolidate.disruption.engine import Engine
from kubectl_consolidate.disruption.gates import POD_BLOCKERS
from kubectl_consolidate.scheduling.simulation import Scenario, Simulation
from kubectl_consolidate.scheduling.templates import is_static

Method = Literal["empty", "drift", "multi-node", "single-node"]

# Karpenter's cap of 100 is applied to an index.
MAX_BATCH = 101
YES_OR_NO = Scenario(gives_up=True)


class Command(NamedTuple):
    method: Method
    candidates: Sequence[Candidate]
    simulation: Simulation | None = None
    replacements: Sequence[Replacement] = ()
    like_for_like: bool = False  # a static pool replaces a drifted node without simulating


class Attempts:
    """Tries sets of candidates. If it `remembers`, a set that has failed is not tried again until it forgets."""

    def __init__(self, *, remembers: bool = False, failed: Iterable[tuple[str, ...]] = ()) -> None:
        self.remembers = remembers
        self.failed = set(failed)

    def decide(self, engine: Engine, candidates: Sequence[Candidate]) -> Decision | None:
        names = tuple(candidate.name for candidate in candidates)
        if names in self.failed:
            return None
        decision = engine.decide(candidates, YES_OR_NO)
        if self.remembers and not decision.moves and not decision.finding.details.get("endsPass"):
            self.failed.add(names)
        return decision


FRESH = Attempts()


def next_command(engine: Engine, attempts: Attempts = FRESH) -> Command | None:
    candidates = consolidation_candidates(engine)
    if engine.rules.emptiness_precedes_drift:
        command = _emptiness(engine, candidates) or _drift(engine)
    else:
        command = _drift(engine) or _emptiness(engine, candidates)
    if command:
        return command
    # Each provider's controller runs a loop of its own.
    by_provider: defaultdict[tuple[str, str], list[Candidate]] = defaultdict(list)
    for candidate in candidates:
        if not candidate.empty:
            by_provider[candidate.pool.node_class.provider].append(candidate)
    for _, busy in sorted(by_provider.items()):
        command, pass_goes_on = multi_node(engine, busy, attempts)
        if command := command or (_single_node(engine, busy, attempts) if pass_goes_on else None):
            return command
    return None


def consolidation_candidates(engine: Engine) -> list[Candidate]:
    """The nodes that pass every gate but the budgets, in Karpenter's order."""
    candidates = [
        engine.candidate(state) for state in engine.states.values() if state.claim and not engine.own_blockers(state)
    ]
    if engine.snapshot.unreadable:
        candidates = [each for each in candidates if not doubts.unchecked_gates(engine.snapshot, each, engine.rules)]
    return sorted(candidates, key=lambda candidate: candidate.order)


def within_budget(engine: Engine, candidates: Iterable[Candidate], reason: budgets.Reason) -> Iterator[Candidate]:
    """The leading candidates of each pool, for as long as its budget lasts."""
    left: dict[str, float] = {}
    for candidate in candidates:
        pool = candidate.pool.name
        if pool not in left:
            left[pool] = engine.allowance(pool, reason).remaining
        if left[pool] > 0:
            left[pool] -= 1
            yield candidate


def _emptiness(engine: Engine, candidates: Sequence[Candidate]) -> Command | None:
    taken = list(within_budget(engine, (candidate for candidate in candidates if candidate.empty), "Empty"))
    return Command("empty", taken) if taken else None


def drift_blockers(engine: Engine, candidate: Candidate) -> list[str]:
    claim = candidate.state.claim
    waived = POD_BLOCKERS if claim and claim.termination_grace is not None else ()
    return [finding.code for finding in engine.common_blockers(candidate.state) if finding.code not in waived]


def _drifted(engine: Engine) -> list[Candidate]:
    drifted = [
        (true_since(state.claim.conditions, "Drifted") or 0, state.name)
        for state in engine.states.values()
        if state.claim and is_true(state.claim.conditions, "Drifted") and engine.has_pool(state)
    ]
    candidates = (engine.candidate(engine.states[name]) for _, name in sorted(drifted))
    return [
        candidate
        for candidate in candidates
        if not drift_blockers(engine, candidate)
        and not doubts.unchecked_gates(engine.snapshot, candidate, engine.rules)
    ]


def _drift(engine: Engine) -> Command | None:
    rules = engine.rules
    drifted = [each for each in _drifted(engine) if engine.allowance(each.pool.name, "Drifted").remaining]
    for candidate in drifted:
        if is_static(candidate.pool, rules) and _has_room_for_one_more(engine, candidate):
            return Command("drift", [candidate], like_for_like=True)
    drifted = [candidate for candidate in drifted if not is_static(candidate.pool, rules)]
    podless = [candidate for candidate in drifted if not candidate.pods]
    if podless and rules.drift_batches_empty_nodes:
        return Command("drift", list(within_budget(engine, podless, "Drifted")))
    for candidate in ([] if rules.drift_skips_empty_nodes else podless) + [each for each in drifted if each.pods]:
        simulation = engine.simulate([candidate], Scenario(timers_close=False))
        doubted = engine.unchecked(simulation) or doubts.unsimulated_devices(simulation, rules, moves=True)
        if simulation.pools and not simulation.stranded and not doubted:
            replacements = [Replacement(node, node.options, node.places) for node in simulation.new_nodes]
            if not any(node.template.index.catalog.blind_spot for node in simulation.new_nodes):
                return Command("drift", [candidate], simulation, replacements)
    return None


def _has_room_for_one_more(engine: Engine, candidate: Candidate) -> bool:
    pool = candidate.pool
    nodes = [state for state in engine.nodes_of(pool.name) if state.claim]
    running = sum(not state.deleting for state in nodes)
    return running <= (pool.replicas or 0) and len(nodes) < pool.limits.get("nodes", len(nodes) + 1)


def command_of(method: Method, candidates: Sequence[Candidate], decision: Decision) -> Command:
    return Command(method, candidates, decision.simulation, [decision.replacement] if decision.replacement else [])


def multi_node(
    engine: Engine, candidates: Sequence[Candidate], attempts: Attempts = FRESH
) -> tuple[Command | None, bool]:
    """A binary search over prefixes of the list. The flag is false if an error ends Karpenter's pass."""
    affordable = list(within_budget(engine, candidates, "Underutilized"))
    low, high = 2, min(len(affordable), MAX_BATCH)
    best = None
    while low <= high:
        length = (low + high) // 2
        decision = attempts.decide(engine, affordable[:length])
        if decision and decision.finding.details.get("endsPass"):
            return None, False
        if decision and decision.moves:
            best, low = command_of("multi-node", affordable[:length], decision), length + 1
        else:
            high = length - 1
    return best, True


def single_node_order(engine: Engine, candidates: Sequence[Candidate]) -> list[Candidate]:
    """Karpenter deals pools in random order; we start with the pool that has the first candidate."""
    if not engine.rules.single_node_alternates_pools:
        return list(candidates)
    by_pool: defaultdict[str, list[Candidate]] = defaultdict(list)
    for candidate in candidates:
        by_pool[candidate.pool.name].append(candidate)
    return [candidate for turn in zip_longest(*by_pool.values()) for candidate in turn if candidate]


def _single_node(engine: Engine, candidates: Sequence[Candidate], attempts: Attempts) -> Command | None:
    for candidate in single_node_order(engine, candidates):
        if engine.allowance(candidate.pool.name, "Underutilized").remaining:
            decision = attempts.decide(engine, [candidate])
            if decision and decision.moves:
                return command_of("single-node", [candidate], decision)
    return None
