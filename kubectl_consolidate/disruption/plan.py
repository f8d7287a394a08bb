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
from kubectl_consolidate.disruption.launching import Launch, booted, claim_for, daemon_pod, twin_of
from kubectl_consolidate.disruption.methods import Attempts, Command, Method, next_command
from kubectl_consolidate.disruption.settling import evicted, is_leaving, settled, snapshot_of
from kubectl_consolidate.findings.base import Finding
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


class Uncertainty(Value):
    """A move that we could not decide counts as failed, so from there on Karpenter may go another way."""

    from_step: int  # counted from 1; past the last step if only the ending is uncertain
    codes: frozenset[str]


class Plan(Value):
    steps: list[Step]
    starts_now: bool  # if not, every step waits for a timer or a drain
    finished: bool  # false if a limit on steps cut the plan short
    before: list[Priced]  # the managed nodes, except those that are already leaving
    after: list[Priced]
    leaving: list[Priced]
    provisioned: list[Launch]  # for pending and draining pods, outside any step
    pending: list[Pod]  # the pods left without a node
    stall: Finding | None  # a NodeClaim that stops every method of its controller
    uncertainty: Uncertainty | None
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
    """What a plan inherits when it starts where another ended."""

    real: Snapshot
    failed: Iterable[tuple[str, ...]]  # moves not to try again


def run_plan(
    snapshot: Snapshot,
    pricing: PricingData,
    churning: Container[str],
    *,
    max_steps: int | None = None,
    progress: Callable[[int], None] = lambda _steps: None,
    continues: Continuation | None = None,
) -> Plan:
    """Carry out Karpenter's commands one by one. `churning` names the nodes whose timers never run out."""
    run = _Run(snapshot, pricing, continues.real if continues else snapshot)
    start = run.engine
    before, leaving = _priced(start, leaving=False), _priced(start, leaving=True)
    stall = next(iter(start.sync.stalls), None)
    all_stalled = stall is not None and all(start.sync.is_stalled(each.state) for each in before)

    # The first step is taken on the cluster as it is now. The others follow once timers and drains have ended.
    starts_now = False
    if not all_stalled and not continues:
        starts_now = run.step(Attempts())
    run.attempts = Attempts(remembers=len(start.states) > LARGE_CLUSTER, failed=continues.failed if continues else ())
    if all_stalled:
        finished = True
    elif max_steps == 1:
        finished = False
    else:
        run.settle(churning)
        finished = run.step_until_stable(max_steps, progress, retries_failures=continues is None)

    after = _priced(run.engine, leaving=False)
    return Plan(
        steps=run.steps,
        starts_now=starts_now,
        finished=finished,
        before=before,
        after=after,
        leaving=leaving,
        provisioned=run.provisioned,
        pending=run.pending,
        stall=stall,
        uncertainty=run.uncertainty,
        end=run.engine,
        attempts=run.attempts,
        effort=run.effort,
    )


def _priced(engine: Engine, *, leaving: bool) -> list[Priced]:
    states = (state for state in engine.states.values() if state.claim and is_leaving(engine, state) == leaving)
    return [Priced(state, engine.price_of(state)) for state in states]


class _Run:
    def __init__(self, snapshot: Snapshot, pricing: PricingData, real: Snapshot) -> None:
        self._real = real
        self._effort_before = 0
        self._numbers = count(max((claim.planned for claim in snapshot.claims), default=0) + 1)
        self.engine = Engine(snapshot, pricing, observed=real)
        self.attempts = Attempts()
        self.steps: list[Step] = []
        self.provisioned: list[Launch] = []
        self.pending: list[Pod] = []
        self.uncertainty: Uncertainty | None = None

    @property
    def effort(self) -> int:
        return self._effort_before + self.engine.simulations + len(self.engine.states)

    def _go_on_from(self, snapshot: Snapshot) -> None:
        if self.engine.simulations:
            self._effort_before = self.effort
        self.engine = Engine(snapshot, self.engine.pricing, observed=self._real)

    def step(self, attempts: Attempts) -> bool:
        """Carry out the next command, and return whether there was one."""
        command = next_command(self.engine, attempts)
        if attempts.undecided:
            so_far = self.uncertainty or Uncertainty(len(self.steps) + 1, frozenset())
            self.uncertainty = replace(so_far, codes=so_far.codes | attempts.undecided)
        if command:
            self.steps.append(self._apply(command))
        return command is not None

    def step_until_stable(
        self, max_steps: int | None, progress: Callable[[int], None], *, retries_failures: bool
    ) -> bool:
        """Take steps until no command is left. Return false if `max_steps` is reached first."""
        steps_at_last_retry = len(self.steps)
        while len(self.steps) != max_steps:
            moved = self.step(self.attempts)
            progress(len(self.steps))
            if moved:
                continue
            # A move that failed before the latest steps may work now, so it has to fail again for the plan to end.
            has_stale_failures = bool(self.attempts.failed) and len(self.steps) > steps_at_last_retry
            if not (retries_failures and has_stale_failures):
                return True
            self.attempts = Attempts(remembers=True)
            steps_at_last_retry = len(self.steps)
        return False

    def settle(self, churning: Container[str]) -> None:
        """Let timers and drains end, and provision for the pods that are then pending."""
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
            engine.index.remove(engine.index.node_index.by_name[candidate.name])
            engine.drop(candidate.name)
        launches: list[Launch] = []
        moves: dict[str, str] = {}
        if command.simulation:
            launches, moves = self._realise(command.simulation, command.replacements, "candidate")
        if command.like_for_like:
            for candidate in command.candidates:
                assert candidate.state.claim
                node = self._launch(twin_of(candidate.state.claim, next(self._numbers), engine.now))
                launches.append(Launch(node.state, candidate.money, None))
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
        queued_pods = [index.pod_data.queued(pod, "pending") for pod in pods]
        simulation = Scheduler(index, (), queued_pods, index.templates if may_launch else (), SimulationOptions()).run()
        return self._realise(simulation, _as_planned(simulation), "pending")

    def _realise(
        self, simulation: Simulation, replacements: Iterable[Replacement], origin: Origin
    ) -> tuple[list[Launch], dict[str, str]]:
        """Launch the new nodes and bind the pods of one origin where the simulation put them."""
        engine = self.engine
        arrivals: defaultdict[ExistingNode, list[Pod]] = defaultdict(list)
        for queued, node in simulation.placed:
            if queued.origin == origin:
                arrivals[node].append(queued.pod)
        launched = []
        for replacement in replacements:
            node = self._launch(claim_for(replacement, next(self._numbers), engine.rules, engine.now))
            arrivals[node] += (queued.pod for queued in replacement.node.queued_pods if queued.origin == origin)
            launched.append((node, replacement))
        for node, pods in arrivals.items():
            engine.index.bind(pods, node)
            engine.put(node.state)
        moves = {pod.key: node.state.name for node, pods in arrivals.items() for pod in pods}
        return [Launch(node.state, replacement.money, replacement) for node, replacement in launched], moves

    def _launch(self, claim: NodeClaim) -> ExistingNode:
        engine, index = self.engine, self.engine.index
        pool = engine.snapshot.pools[claim.labels[NODE_POOL]]
        node = index.add(NodeState(*booted(claim, None, pool, engine.rules, engine.now), (), engine.rules))
        index.bind(
            [daemon_pod(each, claim.name, engine.now) for each in index.node_index.daemons_expected_on(node)], node
        )
        engine.put(node.state)
        return node


def _as_planned(simulation: Simulation) -> list[Replacement]:
    """Return the simulation's new nodes as provisioning launches them, with no price filter."""
    known = (node for node in simulation.new_nodes if not node.template.index.catalog.unknown_reason)
    return [Replacement.at_any_price(node) for node in known]
