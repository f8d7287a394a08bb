"""Karpenter's commands, each joined to the nodes that it removed and launched."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from math import inf

from kubectl_consolidate.cluster.meta import is_true
from kubectl_consolidate.cluster.recording import ControllerLog, LoggedCommand
from kubectl_consolidate.history.lives import COMMAND_REASONS, SAME_MOMENT, Lives, NodeLife, RemovalReason

# A replacement has this long to initialize before Karpenter rolls the command back. A long queue stretches it.
_COMMAND_SECONDS = 600
_LONGEST_COMMAND = 3600
# Karpenter deletes a command's nodes at once, as soon as any replacement is initialized.
_PROMPTLY = 15
_SLOWLY = 120


@dataclass(eq=False, slots=True)
class Move:
    """A command that was carried out, or is under way."""

    reason: RemovalReason
    decided_at: float
    nodes: list[NodeLife]
    replacements: list[NodeLife] = field(default_factory=list)
    replaces: bool | None = None  # whether it launched anything; None if nothing tells
    logged: LoggedCommand | None = None
    doubtful: tuple[NodeLife, ...] = ()  # nodes that are tied to it only by their timing

    @property
    def method(self) -> str:
        if self.reason == "Underutilized":
            return "multi-node" if len(self.logged.nodes if self.logged else self.nodes) > 1 else "single-node"
        return {"Empty": "empty", "Drifted": "drift", "Repaired": "repair"}.get(self.reason, "unknown")

    @property
    def consolidates(self) -> bool:
        return self.reason in ("Empty", "Underutilized")


class LoggedMoves:
    """Follows each logged command to its outcome. `seen_at` is when the cluster was read, if it was."""

    def __init__(self, log: ControllerLog, lives: Lives, seen_at: float | None) -> None:
        self._log, self._lives, self._seen_at = log, lives, seen_at
        self._launched: defaultdict[str, list[NodeLife]] = defaultdict(list)
        for life in lives.by_claim.values():
            if life.reconcile_id and not life.for_pending_pods:
                self._launched[life.reconcile_id].append(life)
        self._failures: defaultdict[str, list[float]] = defaultdict(list)
        for rollback in log.rollbacks:
            keys = (rollback.command_id,) if rollback.command_id else rollback.nodes or (rollback.reconcile_id,)
            for key in filter(None, keys):
                self._failures[key].append(rollback.at)
        self.moves: list[Move] = []
        self.rolled_back: list[LoggedCommand] = []
        taken: set[NodeLife] = set()
        # Newest first, because a node that was chosen twice went by the later command.
        for command in reversed(log.commands):
            move = self._follow(command, taken)
            if move.nodes:
                self.moves.append(move)
                taken.update(move.nodes)
            else:
                self.rolled_back.append(command)

    def _follow(self, command: LoggedCommand, taken: set[NodeLife]) -> Move:
        reason = COMMAND_REASONS.get(command.reason, "Unknown")
        move = Move(reason, command.at, [], self._replacements(command), command.replacements > 0, command)
        failed_at = self._failed_at(command)
        for named in command.nodes:
            life = self._lives.by_claim.get(named.claim) or self._lives.find(named.node, command.at)
            if life is None or life in taken:
                continue
            if life.leaving_at is None:
                if failed_at == inf and self._may_be_under_way(life, command):
                    move.nodes.append(life)
                    if not (life.state and life.state.in_command):
                        move.doubtful += (life,)
            elif life.leaving_at < failed_at and self._may_have_caused(life, command):
                move.nodes.append(life)
                if not self._surely_caused(life, move):
                    move.doubtful += (life,)
        return move

    def _replacements(self, command: LoggedCommand) -> list[NodeLife]:
        """Static drift starts several commands in one pass, each followed by its own NodeClaims."""
        pool = self._launched.get(command.reconcile_id, [])
        later = sorted(
            (life for life in pool if (life.created_at or inf) >= command.at), key=lambda life: life.created_at or inf
        )
        own = later[: command.replacements]
        for life in own:
            pool.remove(life)
        if not pool:
            self._launched.pop(command.reconcile_id, None)
        return own

    def _failed_at(self, command: LoggedCommand) -> float:
        keys = (command.command_id, command.reconcile_id, *(named.node for named in command.nodes))
        return min((at for key in keys for at in self._failures.get(key, ()) if at >= command.at), default=inf)

    def _restart_after(self, command: LoggedCommand) -> float:
        restarts = self._log.restarts
        index = bisect_right(restarts, command.at)
        return restarts[index] if index < len(restarts) else inf

    def _may_be_under_way(self, life: NodeLife, command: LoggedCommand) -> bool:
        if self._restart_after(command) < inf:
            return False
        if life.state and self._seen_at is not None and self._seen_at >= command.at + _PROMPTLY:
            return life.state.deleting
        return self._log.end - command.at <= (_COMMAND_SECONDS if command.replacements else _SLOWLY)

    def _may_have_caused(self, life: NodeLife, command: LoggedCommand) -> bool:
        started_at = life.disrupted_at or life.draining_at
        if life.forced_at and life.forced_at <= (started_at or inf):
            return False
        if life.disrupted_for not in (None, COMMAND_REASONS.get(command.reason)):
            return False
        if started_at is None:  # the line was lost, and a drain can take any time
            return self._restart_after(command) > (life.leaving_at or inf)
        longest = _LONGEST_COMMAND if command.replacements else _COMMAND_SECONDS
        deadline = min(command.at + longest, self._restart_after(command) + _PROMPTLY)
        return command.at - SAME_MOMENT <= started_at <= deadline

    def _surely_caused(self, life: NodeLife, move: Move) -> bool:
        if life.disrupted_for:
            return True
        ready = [each.initialized_at or inf for each in move.replacements]
        if life.draining_at is None or (move.replaces and not ready):
            return False
        return -SAME_MOMENT <= life.draining_at - max(ready, default=move.decided_at) <= _SLOWLY


def moves_in_events(lives: Sequence[NodeLife], known: Sequence[Move]) -> list[Move]:
    """Return the commands that the log lacks. Events name no command, so their timing has to tell."""
    taken = {life for move in known for life in (*move.nodes, *move.replacements)}
    free = [life for life in lives if life not in taken]
    moves = list(
        _group([life for life in free if life.disrupted_for and not (life.counted_as_node or _is_rebooted(life))])
    )
    _match_replacements(moves, [life for life in free if life.replaces_for])
    return moves


def _is_rebooted(life: NodeLife) -> bool:
    """Events do not tell a reboot from a replacement, but a rebooted NodeClaim is never deleted."""
    claim = life.state.claim if life.state else None
    if life.disrupted_for != "Repaired" or claim is None or claim.deleted_at is not None:
        return False
    return is_true(claim.conditions, "Rebooting") or not is_true(claim.conditions, "DisruptionReason")


def _started_at(life: NodeLife) -> float:
    chosen = life.state.claim.conditions.get("DisruptionReason") if life.state and life.state.claim else None
    return life.disrupted_at or life.draining_at or (chosen.since if chosen else None) or 0.0


def _group(lives: list[NodeLife]) -> Iterator[Move]:
    latest: dict[tuple[RemovalReason, str], Move] = {}
    for life in sorted(lives, key=lambda life: (_started_at(life), life.name)):
        assert life.disrupted_for
        kind = life.disrupted_for, life.decision
        move = latest.get(kind)
        # Drift and repair take one node at a time, unless they are empty.
        alone = life.disrupted_for in ("Drifted", "Repaired") and life.decision != "Delete"
        if move and not alone and _started_at(life) - _started_at(move.nodes[-1]) <= SAME_MOMENT:
            move.nodes.append(life)
            continue
        replaces = {"Replace": True, "Delete": False}.get(life.decision, False if kind[0] == "Empty" else None)
        latest[kind] = Move(life.disrupted_for, _started_at(life), [life], replaces=replaces)
        yield latest[kind]


def _match_replacements(moves: list[Move], launched: list[NodeLife]) -> None:
    """Give each replacement to the command whose nodes were deleted just as it became ready."""
    times = [move.decided_at for move in moves]
    for life in sorted(launched, key=lambda life: (life.initialized_at or inf, life.claim)):
        since, ready = life.replaces_since or 0.0, life.initialized_at
        if ready is None and life.state is None and life.removed_at:
            continue  # it never came up, so its command was rolled back
        fitting = _fitting_moves(life, moves, times)
        if not fitting:
            continue
        move = next((each for each in fitting if not each.replacements), fitting[0])
        if len(fitting) > 1 and (ready is None or fitting[1].decided_at - ready <= SAME_MOMENT):
            for rival in fitting:
                rival.doubtful = tuple(rival.nodes)
        if move.replacements and move.reason == "Underutilized":
            continue  # consolidation launches one node at most
        move.replacements.append(life)
        move.replaces, move.decided_at = True, min(move.decided_at, since)


def _fitting_moves(replacement: NodeLife, moves: list[Move], times: list[float]) -> list[Move]:
    """Return the commands that could have launched it. `times` has the moment of each command, in order."""
    since, ready = replacement.replaces_since or 0.0, replacement.initialized_at
    start, end = (ready - 1, ready + _PROMPTLY) if ready else (since - SAME_MOMENT, since + _COMMAND_SECONDS)
    near = moves[bisect_left(times, start) : bisect_right(times, end)]
    return [move for move in near if move.reason == replacement.replaces_for and move.replaces is not False]
