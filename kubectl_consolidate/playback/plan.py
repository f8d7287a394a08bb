"""Karpenter's loop, played on the model until nothing moves within the horizon."""

from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from functools import cached_property

from kubectl_consolidate.catalog.bill import Bill, Instance
from kubectl_consolidate.catalog.money import Money, known_sum
from kubectl_consolidate.cluster.meta import Labels
from kubectl_consolidate.cluster.pods import Pod
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.state import NodeState
from kubectl_consolidate.disruption.engine import Engine
from kubectl_consolidate.disruption.methods import next_command
from kubectl_consolidate.findings.base import Finding
from kubectl_consolidate.playback.chance import PATH, Chance, SeededAttempts
from kubectl_consolidate.playback.commands import Playback
from kubectl_consolidate.playback.impact import Impact, StopCause, Stoppage, WorkloadFacts, impact_of
from kubectl_consolidate.playback.launching import Launch
from kubectl_consolidate.playback.loop import Loop, Uncertainty
from kubectl_consolidate.playback.start import is_leaving, start_from
from kubectl_consolidate.playback.steps import Drain, Step
from kubectl_consolidate.value import Value, replace

DEFAULT_HORIZON = 7 * 86400.0
# Above this many nodes, retrying every failed move at every step and playing commands side by side
# would take most of the time.
LARGE_CLUSTER = 40


class Priced(Value):
    state: NodeState
    price: Money | None


class Plan(Value, dict=True):
    steps: list[Step]
    starts_now: bool  # if not, every step waits for a timer, a drain or an expiry
    finished: bool  # false if a limit on steps cut the plan short
    before: list[Priced]  # the managed nodes, except those that are already leaving
    after: list[Priced]
    leaving: list[Priced]
    at_start: Drain  # of the pods that were pending or on draining nodes, outside any step
    pending: list[Pod]  # the pods left without a node
    given_up: frozenset[str]  # nodes that Karpenter may go on deleting and buying again for ever
    stall: Finding | None  # a NodeClaim that stops every method of its controller
    uncertainty: Uncertainty | None
    end: Engine  # its clock stands at the time when the plan ends
    attempts: SeededAttempts  # on a large cluster, it holds the moves that fail at the end
    effort: int  # in simulations: an index of the cluster counts one for each node, and an eviction two
    horizon: float
    workloads: WorkloadFacts
    rollouts: Sequence[Stoppage]  # of the changes that were made before it

    @property
    def provisioned(self) -> Sequence[Launch]:
        return self.at_start.provisioned

    @cached_property
    def impact(self) -> list[Impact]:
        return impact_of([*self.rollouts, *self._stoppages()], self.workloads, {pod.key for pod in self.pending})

    def _stoppages(self) -> Iterator[Stoppage]:
        launches = [*self.provisioned, *(launch for step in self.steps for launch in step.all_launches)]
        labels = {node.name: node.labels for node in self.workloads.cluster.nodes}
        labels |= {launch.state.name: launch.state.labels for launch in launches}

        def landing(pod: Pod, drain: Drain) -> Labels | None:
            if node := drain.moves.get(pod.key):
                return labels.get(node, {})
            is_unknown = pod.key in drain.on_unknown_nodes or pod.key not in drain.moves
            return {} if is_unknown else None

        drains: list[tuple[StopCause, Drain]] = [("drain", self.at_start)]
        drains += ((step.cause, step.drain) for step in self.steps)
        for cause, drain in drains:
            yield Stoppage(cause, drain.pods, drain.at, [(pod, landing(pod, drain)) for pod in drain.pods], drain.wait)

    @property
    def price(self) -> Money:
        return self.cost_of(self.before)

    @property
    def final_price(self) -> Money:
        return self.cost_of(self.after)

    def cost_of(self, nodes: Sequence[Priced], pools: Sequence[str] = ()) -> Money:
        """Return the price of those of the nodes that are in these NodePools, or of all.

        On the bill, it is what they add to the other NodePools as these are today, with any idle commitment.
        """
        own = [each for each in nodes if not pools or each.state.pool_name in pools]
        price = known_sum(each.price for each in own)
        rest = self.bill_without(pools)
        return price.plus(rest.cost(_instances(own))) if rest else price

    def bill_without(self, pools: Sequence[str]) -> Bill | None:
        """Return today's bill without these NodePools, or without the whole cluster. None if nothing is committed."""
        commitments = self.end.pricing.commitments
        others = (each for each in self.before if pools and each.state.pool_name not in pools)
        return Bill(commitments, _instances(others)) if commitments else None


class Continuation(Value):
    """What a plan inherits when it starts where another ended."""

    failed: Iterable[tuple[str, ...]]  # moves not to try again
    given_up: frozenset[str] = frozenset()


class Planner:
    """Plays one cluster's plan with any seed. What the seeds share is worked out once."""

    def __init__(
        self,
        today: Engine,
        churning: Container[str],
        horizon: float = DEFAULT_HORIZON,
        *,
        unchanged: Snapshot | None = None,
        rollouts: Sequence[Stoppage] = (),
    ) -> None:
        """`churning` names the nodes whose timers never run out. `today` is only read.

        If changes were made to the cluster, `unchanged` is the cluster without them, and `rollouts` what they stopped.
        """
        self.today = today
        self.horizon = horizon
        self._start = start_from(today, churning, horizon)
        self._workloads = WorkloadFacts(self._start.snapshot, unchanged or today.observed)
        self._rollouts = rollouts
        unbound = {pod.key for pod in self._start.snapshot.pods if not pod.node_name}
        draining = (pod for state in today.states.values() if state.deleting for pod in state.pods)
        self._draining = [pod for pod in draining if pod.active and pod.key in unbound]
        self._before: list[Priced] = []
        self._leaving: list[Priced] = []
        for state in today.states.values():
            if state.claim:
                group = self._leaving if is_leaving(today, state, self._start.deadline) else self._before
                group.append(Priced(state, today.price_of(state)))
        self._stall = next(iter(today.sync.stalls), None)
        self._all_stalled = self._stall is not None and all(today.sync.is_stalled(each.state) for each in self._before)

    def play(
        self,
        seed: int = PATH,
        *,
        max_steps: int | None = None,
        progress: Callable[[int], None] = lambda _steps: None,
        continues: Continuation | None = None,
    ) -> Plan:
        """Play the plan. The same seed gives the same plan."""
        chance = Chance(seed)
        attempts = SeededAttempts(
            chance,
            remembers=len(self.today.states) > LARGE_CLUSTER,
            failed=continues.failed if continues else (),
        )
        playback = Playback(self._start, chance)
        loop = Loop(playback, attempts, self._start.deadline)
        if continues:
            loop.given_up.update(continues.given_up)
        starts_now = seed == PATH and not continues and self._take_first_step(loop)
        at_start = Drain({})
        finished = self._all_stalled
        if not self._all_stalled and max_steps != 1:
            at_start = replace(playback.drainer.place_pending_pods(), pods=self._draining, at=self.today.now)
            finished = loop.run(max_steps, progress, retries_failures=continues is None)
        steps = self._billed(loop.finish(), at_start)
        playback.fleet.keep_churning()
        end = self.today if self._all_stalled else playback.fleet.engine
        return Plan(
            steps=steps,
            starts_now=starts_now,
            finished=finished,
            before=self._before,
            after=self._before if self._all_stalled else _running(end),
            leaving=self._leaving,
            at_start=at_start,
            pending=playback.drainer.pending,
            given_up=frozenset(loop.given_up),
            stall=self._stall,
            uncertainty=loop.uncertainty,
            end=end,
            attempts=attempts,
            effort=end.simulations + len(end.states) + 2 * sum(len(step.moves) for step in steps),
            horizon=self.horizon,
            workloads=self._workloads,
            rollouts=self._rollouts,
        )

    def _billed(self, steps: list[Step], at_start: Drain) -> list[Step]:
        """Price each step on top of those before it, because savings on the bill do not add up."""
        if (commitments := self.today.pricing.commitments) is None:
            return steps
        bill = Bill(commitments, _instances([*self._before, *at_start.provisioned]))
        billed = []
        for step in steps:
            gone = map(Instance.running, step.nodes, step.released)
            billed.append(replace(step, cover=bill.change(gone, _instances(step.all_launches))))
        return billed

    def _take_first_step(self, loop: Loop) -> bool:
        """Decide the first command on the cluster exactly as it is, with its launches and drains under way."""
        attempts = SeededAttempts(loop.attempts.chance)
        command = None if self._all_stalled else next_command(self.today, attempts)
        loop.note_doubts(attempts)
        if command:
            loop.carry_out(command)
        return command is not None


def _running(engine: Engine) -> list[Priced]:
    return [Priced(state, engine.price_of(state)) for state in engine.states.values() if state.claim and state.tracked]


def _instances(nodes: Iterable[Priced | Launch]) -> Iterator[Instance]:
    return (Instance.running(each.state, each.price) for each in nodes)
