"""Karpenter's loop with a clock: decide, carry out, and sleep when nothing moves."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from math import ceil, inf
from typing import get_args

from kubectl_consolidate.disruption.budgets import Reason
from kubectl_consolidate.disruption.methods import Attempts, Command, next_command
from kubectl_consolidate.disruption.pace import LONGEST_SLEEP, POLL_SECONDS, VALIDATION_SECONDS
from kubectl_consolidate.disruption.playback import Playback
from kubectl_consolidate.disruption.steps import Step
from kubectl_consolidate.value import Value

# A drain lasts at least this long.
_DRAIN_SECONDS = 5
# Karpenter repeats for ever a deletion that is undone. A plan stops once one pod has undone this many.
MOST_UNDOINGS = 5
# Failed moves are tried again after a step for each so many nodes, which bounds what the retries add to a step.
_NODES_FOR_EACH_STEP = 10


class Uncertainty(Value):
    """A move that we could not decide counts as failed, so from there on Karpenter may go another way."""

    from_step: int  # counted from 1; past the last step if only the ending is uncertain
    codes: frozenset[str]


class Loop:
    def __init__(self, playback: Playback, attempts: Attempts, deadline: float) -> None:
        self.playback = playback
        self.attempts = attempts
        self.steps: list[Step] = []
        self.uncertainty: Uncertainty | None = None
        self._engine = playback.engine
        self._waits = playback.waits
        self._deadline = deadline
        self._started_at = self._changed_at = self._engine.now
        self._waited_until: float | None = None
        self._undoings: Counter[str] = Counter()  # by pod
        self._budgets_tried: set[tuple[str, Reason]] = set()  # those that have been open with nothing to do
        # What has happened since the failed moves were last forgotten.
        self._steps_at_retry = 0
        self._slept_since_retry = False

    def run(self, max_steps: int | None, progress: Callable[[int], None], *, retries_failures: bool) -> bool:
        """Take steps until nothing moves within the horizon. Return false if `max_steps` is reached first."""
        while len(self.steps) != max_steps:
            if self._take_step():
                progress(len(self.steps))
                continue
            wakes_at = self._next_wait_end()
            if retries_failures and self._retry_is_due(is_last_chance=wakes_at == inf):
                self.attempts.failed.clear()
                self._steps_at_retry, self._slept_since_retry = len(self.steps), False
            elif wakes_at == inf:
                return True
            else:
                self._sleep_until(wakes_at)
        return False

    def note_doubts(self, attempts: Attempts) -> None:
        if attempts.undecided:
            so_far = self.uncertainty or Uncertainty(len(self.steps) + 1, frozenset())
            self.uncertainty = replace(so_far, codes=so_far.codes | attempts.undecided)

    def carry_out(self, command: Command) -> None:
        for candidate in command.candidates:
            self._note_wait(self._waits.waited_until(candidate.name, heeds_timer=command.method != "drift"))
        if command.method != "drift":
            self.playback.advance(self._engine.now + VALIDATION_SECONDS)
        self._record(self.playback.carry_out(command))

    def _take_step(self) -> bool:
        if expired := self._waits.expired():
            state, at = expired
            self._note_wait(at)
            self._record(self.playback.expire(state))
            return True
        command = next_command(self._engine, self.attempts)
        self.note_doubts(self.attempts)
        if command:
            self.carry_out(command)
        return command is not None

    def _note_wait(self, ends_at: float) -> None:
        if ends_at > (self._waited_until or self._started_at):
            self._waited_until = ends_at

    def _record(self, step: Step) -> None:
        self.steps.append(replace(step, not_before=self._waited_until))
        if step.consolidates and step.drain.provisioned:
            self._count_undoing(step)
        self._budgets_tried.clear()
        self.attempts.pass_number += 1
        self._changed_at = self._engine.now + _DRAIN_SECONDS
        # The next pass comes anywhere in the pause between two, which matters only to a timer that is about to end.
        share = 1.0
        if self._waits.next_end <= self._changed_at + POLL_SECONDS:
            share = self.attempts.chance.fraction(f"poll/{step.nodes[0].name}")
        self.playback.advance(self._changed_at + share * POLL_SECONDS)

    def _count_undoing(self, step: Step) -> None:
        for pod in step.drain.unschedulable:
            # Emptiness looks for no room, so the same pods make the same empty node every time.
            self._undoings[pod.key] += MOST_UNDOINGS if step.method == "empty" else 1
            if self._undoings[pod.key] >= MOST_UNDOINGS and (node := step.moves[pod.key]):
                self.attempts.given_up.add(node)

    def _retry_is_due(self, *, is_last_chance: bool) -> bool:
        """A move that failed earlier may work now, so it has to fail again for the plan to end."""
        steps = self.steps[self._steps_at_retry :]
        if not self.attempts.failed or not (steps or self._slept_since_retry):
            return False
        if is_last_chance or len(steps) * _NODES_FOR_EACH_STEP >= len(self._engine.states):
            return True
        # The last of the timers has run out, and the next wait may be days long.
        return not self._waits.timers_are_running and not any(step.method == "expiry" for step in steps)

    def _next_wait_end(self) -> float:
        return min(self._waits.next_end, self._waits.next_expiry, self._next_budget_opening())

    def _sleep_until(self, ends_at: float) -> None:
        self._note_wait(ends_at)
        if ends_at == self._waits.next_end:
            # The end of a timer or a duration does not wake Karpenter.
            rechecks = max(ceil((ends_at - self._changed_at) / LONGEST_SLEEP), 1)
            recheck_at = max(self._changed_at + rechecks * LONGEST_SLEEP, ends_at)
            ends_at = min(recheck_at, self._waits.next_expiry, self._next_budget_opening(), self._deadline)
            self._budgets_tried.clear()
        self._slept_since_retry = True
        self.playback.advance(max(ends_at, self._engine.now))

    def _next_budget_opening(self) -> float:
        """When a schedule next opens a budget that has not been open since the cluster last changed."""
        opens_at = inf
        for pool in self._engine.snapshot.pools.values():
            if not any(budget.schedule for budget in pool.budgets):
                continue
            for reason in get_args(Reason):
                blocker = self._engine.budget_blocker(pool.name, reason)
                if blocker is None:
                    self._budgets_tried.add((pool.name, reason))
                elif blocker.opens_at and (pool.name, reason) not in self._budgets_tried:
                    opens_at = min(opens_at, blocker.opens_at)
        return opens_at if opens_at <= self._deadline else inf
