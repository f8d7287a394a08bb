"""Karpenter's loop with a clock: decide, validate, start, and sleep when nothing moves."""

from collections import Counter
from collections.abc import Callable
from math import ceil, inf
from typing import get_args

from kubectl_consolidate.disruption.budgets import Reason
from kubectl_consolidate.disruption.methods import Command, next_command, validated
from kubectl_consolidate.disruption.pace import LONGEST_SLEEP, POLL_SECONDS, VALIDATION_SECONDS
from kubectl_consolidate.playback.chance import SeededAttempts
from kubectl_consolidate.playback.commands import Playback, RunningCommand
from kubectl_consolidate.playback.steps import Step
from kubectl_consolidate.value import Value, replace

# Karpenter repeats for ever a deletion that is undone. A plan stops once one pod has undone this many.
MOST_UNDOINGS = 5
# Failed moves are tried again after a step for each so many nodes, which bounds what the retries add to a step.
_NODES_FOR_EACH_STEP = 5


class Uncertainty(Value):
    """A move that we could not decide counts as failed, so from there on Karpenter may go another way."""

    from_step: int  # counted from 1; past the last step if only the ending is uncertain
    codes: frozenset[str]


class _Started(Value):
    running: RunningCommand
    position: int  # among the steps
    not_before: float | None


class Loop:
    """Takes a plan's steps. If its attempts remember failures, each command also ends before the next, for speed."""

    def __init__(self, playback: Playback, attempts: SeededAttempts, deadline: float) -> None:
        self.attempts = attempts
        self.uncertainty: Uncertainty | None = None
        self.given_up: set[str] = set()  # the nodes whose deletion keeps being undone
        self._playback = playback
        self._fleet = playback.fleet
        self._engine = playback.fleet.engine
        self._waits = playback.fleet.waits
        self._deadline = deadline
        self._steps: list[Step | None] = []  # None while it is under way
        self._under_way: list[_Started] = []
        self._started_at = self._changed_at = self._engine.now
        self._waited_until: float | None = None
        self._undoings: Counter[str] = Counter()  # by pod
        self._budgets_tried: set[tuple[str, Reason]] = set()  # those that have been open with nothing to do
        # What has happened since the failed moves were last forgotten.
        self._steps_at_retry = 0
        self._slept_since_retry = False

    def run(self, max_steps: int | None, progress: Callable[[int], None], *, retries_failures: bool) -> bool:
        """Take steps until nothing moves within the horizon. Return false if `max_steps` is reached first."""
        while len(self._steps) != max_steps:
            if self._take_step():
                progress(len(self._steps))
            elif self._under_way:
                self._poll_until(min(each.running.ends_at for each in self._under_way))
            elif retries_failures and self._retry_is_due():
                self.attempts.forget_failures()
                self._steps_at_retry, self._slept_since_retry = len(self._steps), False
            elif not self._sleep():
                return True
        return False

    def finish(self) -> list[Step]:
        """Let the commands under way end, and return every step."""
        if self._under_way:
            self._advance(max(each.running.ends_at for each in self._under_way))
        return [step for step in self._steps if step]

    def note_doubts(self, attempts: SeededAttempts) -> None:
        if attempts.undecided:
            so_far = self.uncertainty or Uncertainty(len(self._steps) + 1, frozenset())
            self.uncertainty = replace(so_far, codes=so_far.codes | attempts.undecided)

    def carry_out(self, command: Command) -> None:
        """Start the command, if it passes validation."""
        if command.method != "drift":
            may_change = bool(self._under_way)
            self._advance(self._engine.now + VALIDATION_SECONDS)
            if may_change:
                still_valid = validated(self._engine, command, self._waits.nominated, self.attempts.options)
                if still_valid is None:
                    return
                command = still_valid
        for candidate in command.candidates:
            self._note_wait(self._waits.waited_until(candidate.name, heeds_timer=command.method != "drift"))
        started = _Started(self._playback.start(command), len(self._steps), self._waited_until)
        self._steps.append(None)
        if self.attempts.remembers:
            self._end(started)
        else:
            self._under_way.append(replace(started, running=self._playback.show_to_later_passes(started.running)))

    def _take_step(self) -> bool:
        if expired := self._waits.expired():
            state, at = expired
            self._note_wait(at)
            self._steps.append(replace(self._playback.expire(state), not_before=self._waited_until))
            self._note_change()
            return True
        self.attempts.begin_pass(left_out=self.given_up.union(self._waits.nominated))
        command = next_command(self._engine, self.attempts)
        self.note_doubts(self.attempts)
        if command:
            self.carry_out(command)
        return command is not None

    def _advance(self, now: float) -> None:
        """Move the clock on, and end the commands that are due on the way."""
        for started in sorted(self._under_way, key=lambda each: each.running.ends_at):
            if started.running.ends_at <= now:
                self._fleet.advance(max(started.running.ends_at, self._engine.now))
                self._under_way = [each for each in self._under_way if each is not started]
                self._end(started)
        self._fleet.advance(now)

    def _end(self, started: _Started) -> None:
        step = replace(self._playback.finish(started.running), not_before=started.not_before)
        self._steps[started.position] = step
        if step.consolidates and step.drain.provisioned:
            self._count_undoing(step)
        self._note_change()

    def _note_change(self) -> None:
        self._changed_at = self._engine.now
        self._budgets_tried.clear()

    def _note_wait(self, ends_at: float) -> None:
        if ends_at > (self._waited_until or self._started_at):
            self._waited_until = ends_at

    def _count_undoing(self, step: Step) -> None:
        for pod in step.drain.unschedulable:
            # Emptiness looks for no room, so the same pods make the same empty node every time.
            self._undoings[pod.key] += MOST_UNDOINGS if step.method == "empty" else 1
            if self._undoings[pod.key] >= MOST_UNDOINGS and (node := step.moves.get(pod.key)):
                self.given_up.add(node)

    def _retry_is_due(self) -> bool:
        # A move that failed earlier may work now, so it has to fail again for the plan to end.
        steps = self._steps[self._steps_at_retry :]
        if not self.attempts.failed or not (steps or self._slept_since_retry):
            return False
        if len(steps) * _NODES_FOR_EACH_STEP >= len(self._engine.states) or self._next_wake() == inf:
            return True
        # The last of the timers has run out, and the next wait may be days long.
        return not self._waits.timers_are_running and not any(step and step.method == "expiry" for step in steps)

    def _poll_until(self, changes_at: float) -> None:
        """Go on to the first pass after a change. Each pass takes a moment, so their times drift."""
        polls = max(ceil((changes_at - self._engine.now) / POLL_SECONDS), 1)
        lag = self.attempts.chance.fraction(f"lag/{len(self._steps)}")
        self._advance(self._engine.now + polls * POLL_SECONDS + lag)

    def _next_wake(self) -> float:
        """Return when Karpenter next has a reason to decide otherwise. It is infinite if that is past the horizon."""
        wakes_at = min(self._waits.next_expiry, self._next_budget_opening())
        ends_at = min(self._waits.next_end, self._waits.next_lapse)
        if ends_at == inf:
            return wakes_at
        # The end of a timer, a duration or a nomination does not wake Karpenter.
        rechecks = max(ceil((ends_at - self._changed_at) / LONGEST_SLEEP), 1)
        return min(wakes_at, max(min(self._changed_at + rechecks * LONGEST_SLEEP, self._deadline), ends_at))

    def _sleep(self) -> bool:
        """Return false if there is nothing to wait for."""
        wakes_at = self._next_wake()
        if wakes_at == inf:
            return False
        if wakes_at == self._next_budget_opening():
            self._note_wait(wakes_at)
        else:
            self._budgets_tried.clear()
            if self._waits.next_end <= wakes_at:
                self._note_wait(self._waits.next_end)
        self._slept_since_retry = True
        self._advance(max(wakes_at, self._engine.now))
        return True

    def _next_budget_opening(self) -> float:
        """Return when a schedule next opens a budget that has not been open since the cluster last changed."""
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
