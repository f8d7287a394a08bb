"""Karpenter's loop, played on the model until nothing moves within the horizon."""

from collections.abc import Callable, Container, Iterable, Sequence

from kubectl_consolidate.catalog.money import Money, known_sum
from kubectl_consolidate.cluster.pods import Pod
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.state import NodeState
from kubectl_consolidate.disruption.engine import Engine
from kubectl_consolidate.disruption.methods import next_command
from kubectl_consolidate.findings.base import Finding
from kubectl_consolidate.playback.attempts import SeededAttempts
from kubectl_consolidate.playback.chance import PATH, Chance
from kubectl_consolidate.playback.commands import Playback
from kubectl_consolidate.playback.launching import Launch
from kubectl_consolidate.playback.loop import Loop, Uncertainty
from kubectl_consolidate.playback.start import is_leaving, start_from
from kubectl_consolidate.playback.steps import Step
from kubectl_consolidate.value import Value

DEFAULT_HORIZON = 7 * 86400.0
# Above this many nodes, retrying every failed move at every step and playing commands side by side
# would take most of the time.
LARGE_CLUSTER = 40


class Priced(Value):
    state: NodeState
    price: Money | None


class Plan(Value):
    steps: list[Step]
    starts_now: bool  # if not, every step waits for a timer, a drain or an expiry
    finished: bool  # false if a limit on steps cut the plan short
    before: list[Priced]  # the managed nodes, except those that are already leaving
    after: list[Priced]
    leaving: list[Priced]
    provisioned: Sequence[Launch]  # for pending and draining pods, outside any step
    pending: list[Pod]  # the pods left without a node
    given_up: frozenset[str]  # nodes that Karpenter may go on deleting and buying again for ever
    stall: Finding | None  # a NodeClaim that stops every method of its controller
    uncertainty: Uncertainty | None
    end: Engine  # its clock stands at the time when the plan ends
    attempts: SeededAttempts  # on a large cluster, it holds the moves that fail at the end
    effort: int  # in simulations: an index of the cluster counts one for each node, and an eviction two
    horizon: float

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


class Planner:
    """Plays one cluster's plan with any seed. What the seeds share is worked out once."""

    def __init__(self, today: Engine, churning: Container[str], horizon: float = DEFAULT_HORIZON) -> None:
        """`churning` names the nodes whose timers never run out. `today` is only read."""
        self.today = today
        self.horizon = horizon
        self._start = start_from(today, churning, horizon)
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
        """The same seed gives the same plan."""
        chance = Chance(seed)
        attempts = SeededAttempts(
            chance,
            remembers=len(self.today.states) > LARGE_CLUSTER,
            failed=continues.failed if continues else (),
        )
        playback = Playback(self._start, chance)
        loop = Loop(playback, attempts, self._start.deadline, overlaps=not attempts.remembers)
        starts_now = seed == PATH and not continues and self._take_first_step(loop)
        provisioned: Sequence[Launch] = ()
        finished = self._all_stalled
        if not self._all_stalled and max_steps != 1:
            provisioned = playback.drainer.place_pending_pods()
            finished = loop.run(max_steps, progress, retries_failures=continues is None)
        steps = loop.finish()
        playback.fleet.keep_churning()
        end = self.today if self._all_stalled else playback.fleet.engine
        return Plan(
            steps=steps,
            starts_now=starts_now,
            finished=finished,
            before=self._before,
            after=self._before if self._all_stalled else _running(end),
            leaving=self._leaving,
            provisioned=provisioned,
            pending=playback.drainer.pending,
            given_up=frozenset(loop.given_up),
            stall=self._stall,
            uncertainty=loop.uncertainty,
            end=end,
            attempts=attempts,
            effort=end.simulations + len(end.states) + 2 * sum(len(step.moves) for step in steps),
            horizon=self.horizon,
        )

    def _take_first_step(self, loop: Loop) -> bool:
        """The first command is decided on the cluster exactly as it is, with its launches and drains under way."""
        attempts = SeededAttempts(loop.attempts.chance)
        command = None if self._all_stalled else next_command(self.today, attempts)
        loop.note_doubts(attempts)
        if command:
            loop.carry_out(command)
        return command is not None


def _running(engine: Engine) -> list[Priced]:
    return [Priced(state, engine.price_of(state)) for state in engine.states.values() if state.claim and state.tracked]
