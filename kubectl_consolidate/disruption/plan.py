"""Karpenter's loop, run on the model until nothing moves."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import replace
from itertools import count

from kubectl_consolidate.catalog.money import Money, difference, known_sum
from kubectl_consolidate.catalog.pricing_data import PricingData
from kubectl_consolidate.cluster.labels import NODE_POOL
from kubectl_consolidate.cluster.nodes import NodeClaim
from kubectl_consolidate.cluster.pods import Pod
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.state import NodeState
from kubectl_consolidate.disruption.decisions import Replacement
from kubectl_consolidate.disruption.engine import Engine
from kubectl_consolidate.disruption.findings import Finding
from kubectl_consolidate.disruption.launching import Launch, booted, claim_for, daemon_pod, twin_of
from kubectl_consolidate.disruption.methods import Attempts, Command, Method, next_command
from kubectl_consolidate.disruption.settling import evicted, is_leaving, settled, snapshot_of
from kubectl_consolidate.scheduling.node_index import ExistingNode
from kubectl_consolidate.scheduling.pod_requirements import Origin
from kubectl_consolidate.scheduling.simulation import Scheduler, Simulation, SimulationOptions
from kubectl_consolidate.value import Value

# Above this many nodes, retrying every failed move at every step would take most of the time.
LARGE_CLUSTER = 150


class Step(Value):
    method: Method
    nodes: Sequence[NodeState]
    launches: Sequence[Launch]
    savings: Money | None  # None if a price is unknown
    moves: dict[str, str | None]  # the node that each evicted pod goes to; None if it finds none

    @property
    def decision(self) -> str:
        return "replace" if self.launches else "delete"


class Priced(Value):
    state: NodeState
    price: Money | None


class Doubt(Value):
    """A move that we could not decide counts as failed, so from there on Karpenter may go another way."""

    from_step: int  # counted from 1; past the last step if only the ending is in doubt
    codes: frozenset[str]


class Plan(Value):
    steps: list[Step]
    starts_now: bool  # if not, every step waits for a timer or a drain
    finished: bool  # as against cut short by a limit on steps
    before: list[Priced]  # the managed nodes, less those that are already leaving
    after: list[Priced]
    leaving: list[Priced]
    provisioned: list[Launch]  # for pending and draining pods, outside any step
    pending: list[Pod]  # the pods left without a node
    stall: Finding | None  # a NodeClaim that stops every method of its controller
    doubt: Doubt | None
    end: Engine
    attempts: Attempts  # on a large cluster, it holds the moves that fail at the end
    effort: int  # simulations, counting an index of the cluster as one for each node

    @property
    def price(self) -> Money:
        return known_sum(each.price for each in self.before)

    @property
    def final_price(self) -> Money:
        return known_sum(each.price for each in self.after)

    @property
    def evictions(self) -> int:
        return sum(len(step.moves) for step in self.steps)


class Continuation(Value):
    """For a plan that starts where another ended."""

    real: Snapshot
    failed: Iterable[tuple[str, ...]]  # moves not to try again


def run_plan(
    snapshot: Snapshot,
    market: PricingData,
    churning: Container[str],
    *,
    max_steps: int | None = None,
    progress: Callable[[int], None] = lambda _steps: None,
    continues: Continuation | None = None,
) -> Plan:
    run = _Run(snapshot, market, continues.real if continues else snapshot)
    start = run.engine
    before, leaving = _priced(start, leaving=False), _priced(start, leaving=True)
    stall = next(iter(start.sync.stalls), None)
    finished = halted = stall is not None and all(start.sync.is_stalled(each.state) for each in before)
    starts_now = not halted and not continues and run.step(Attempts())
    attempts = Attempts(remembers=len(start.states) > LARGE_CLUSTER, failed=continues.failed if continues else ())
    if not halted and max_steps != 1:
        run.settle(churning)
        steps_when_fresh = len(run.steps)
        while len(run.steps) != max_steps and not finished:
            if not run.step(attempts):
                # The plan ends only when everything has failed on the cluster as it ends.
                finished = not attempts.failed or steps_when_fresh == len(run.steps) or continues is not None
                steps_when_fresh = len(run.steps)
                attempts = attempts if finished else Attempts(remembers=True)
            progress(len(run.steps))
    after = _priced(run.engine, leaving=False)
    outcome = run.provisioned, run.pending, stall, run.doubt, run.engine, attempts, run.effort
    return Plan(run.steps, starts_now, finished, before, after, leaving, *outcome)


def _priced(engine: Engine, *, leaving: bool) -> list[Priced]:
    states = (state for state in engine.states.values() if state.claim and is_leaving(engine, state) == leaving)
    return [Priced(state, engine.price_of(state)) for state in states]


class _Run:
    def __init__(self, snapshot: Snapshot, market: PricingData, real: Snapshot) -> None:
        self._real = real
        self._effort_before = 0
        self._numbers = count(max((claim.planned for claim in snapshot.claims), default=0) + 1)
        self.engine = Engine(snapshot, market, observed=real)
        self.steps: list[Step] = []
        self.provisioned: list[Launch] = []
        self.pending: list[Pod] = []
        self.doubt: Doubt | None = None

    @property
    def effort(self) -> int:
        return self._effort_before + self.engine.simulations + len(self.engine.states)

    def _go_on_from(self, snapshot: Snapshot) -> None:
        self._effort_before = self.effort if self.engine.simulations else self._effort_before
        self.engine = Engine(snapshot, self.engine.market, observed=self._real)

    def step(self, attempts: Attempts) -> bool:
        command = next_command(self.engine, attempts)
        if attempts.doubts:
            so_far = self.doubt or Doubt(len(self.steps) + 1, frozenset())
            self.doubt = replace(so_far, codes=so_far.codes | attempts.doubts)
        if command:
            self.steps.append(self._apply(command))
        return command is not None

    def settle(self, churning: Container[str]) -> None:
        self._go_on_from(settled(self.engine, churning))
        waiting = [pod for pod in self.engine.snapshot.pods if pod.provisionable]
        if waiting:
            simulation = self.engine.simulate((), without=("draining", "buffer"))
            launches, moves = self._realise(simulation, _as_planned(simulation), "pending")
            self.provisioned += launches
            self.pending += [pod for pod in waiting if pod.key not in moves]
            self._go_on_from(snapshot_of(self.engine))

    def _apply(self, command: Command) -> Step:
        engine = self.engine
        for candidate in command.candidates:
            engine.index.remove(engine.index.fleet.by_name[candidate.name])
            engine.drop(candidate.name)
        launches: list[Launch] = []
        moves: dict[str, str] = {}
        if command.simulation:
            launches, moves = self._realise(command.simulation, command.replacements, "candidate")
        for candidate in command.candidates if command.like_for_like else ():
            assert candidate.state.claim
            host = self._launch(twin_of(candidate.state.claim, next(self._numbers), engine.now))
            launches.append(Launch(host.state, candidate.money, None))
        pods = [pod for candidate in command.candidates for pod in candidate.pods]
        if unplaced := [evicted(pod) for pod in pods if pod.key not in moves]:
            # Launching for the pods of an "empty" node would only make another empty node, for ever.
            more, more_moves = self._rehome(unplaced, may_launch=command.method == "drift")
            launches, moves = launches + more, moves | more_moves
            self.pending += [pod for pod in unplaced if pod.key not in moves]
        savings = difference((each.money for each in command.candidates), (each.price for each in launches))
        states = [candidate.state for candidate in command.candidates]
        return Step(command.method, states, launches, savings, {pod.key: moves.get(pod.key) for pod in pods})

    def _rehome(self, pods: list[Pod], *, may_launch: bool) -> tuple[list[Launch], dict[str, str]]:
        """Place pods that Karpenter evicts without having looked for room."""
        index = self.engine.index
        movers = [index.needs.mover(pod, "pending") for pod in pods]
        simulation = Scheduler(index, (), movers, index.templates if may_launch else (), SimulationOptions()).run()
        return self._realise(simulation, _as_planned(simulation), "pending")

    def _realise(
        self, simulation: Simulation, replacements: Iterable[Replacement], origin: Origin
    ) -> tuple[list[Launch], dict[str, str]]:
        """Launch the new nodes and bind the pods of one origin where the simulation put them."""
        engine = self.engine
        arrivals: defaultdict[ExistingNode, list[Pod]] = defaultdict(list)
        for mover, host in simulation.placed:
            if mover.origin == origin:
                arrivals[host].append(mover.pod)
        launched = []
        for replacement in replacements:
            host = self._launch(claim_for(replacement, next(self._numbers), engine.rules, engine.now))
            arrivals[host] += (mover.pod for mover in replacement.node.movers if mover.origin == origin)
            launched.append((host, replacement))
        for host, pods in arrivals.items():
            engine.index.bind(pods, host)
            engine.put(host.state)
        moves = {pod.key: host.state.name for host, pods in arrivals.items() for pod in pods}
        return [Launch(host.state, replacement.money, replacement) for host, replacement in launched], moves

    def _launch(self, claim: NodeClaim) -> ExistingNode:
        engine, index = self.engine, self.engine.index
        pool = engine.snapshot.pools[claim.labels[NODE_POOL]]
        host = index.add(NodeState(*booted(claim, None, pool, engine.rules, engine.now), (), engine.rules))
        index.bind([daemon_pod(each, claim.name, engine.now) for each in index.fleet.daemons_expected_on(host)], host)
        engine.put(host.state)
        return host


def _as_planned(simulation: Simulation) -> list[Replacement]:
    """Its new nodes with no price filter, as provisioning launches them."""
    known = (node for node in simulation.new_nodes if not node.template.index.catalog.unknown_reason)
    return [Replacement.at_any_price(node) for node in known]
