"""Why each node went: by one of Karpenter's commands, by force, or for no cause that anything records."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Mapping, Sequence
from math import inf

from msgspec import Struct

from kubectl_consolidate.cluster.meta import is_true
from kubectl_consolidate.cluster.nodes import NodePool
from kubectl_consolidate.cluster.recording import ControllerLog, LoggedCommand
from kubectl_consolidate.grouping import grouped
from kubectl_consolidate.history.lives import COMMAND_REASONS, SAME_MOMENT, Lives, NodeLife, RemovalReason
from kubectl_consolidate.value import Value

DEFAULT_EXPIRE_AFTER = 720 * 3600
# How far from expireAfter a node's age may be. It can seem young when only its launch is known, not its creation.
_EARLY_SECONDS = 5
_LATE_SECONDS = 120
# A replacement has this long to initialize before Karpenter rolls the command back. A long queue stretches it.
_COMMAND_SECONDS = 600
_LONGEST_COMMAND = 3600
# Karpenter deletes a command's nodes at once, as soon as any replacement is initialized.
_PROMPTLY = 15
_SLOWLY = 120


class Move(Struct, eq=False):
    """One of Karpenter's commands, with the nodes that it removed and launched. One that was rolled back has none."""

    reason: RemovalReason
    decided_at: float
    nodes: list[NodeLife] = []
    replacements: list[NodeLife] = []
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


class Removal(Value, eq=False):
    """A node that was removed, or is being removed."""

    life: NodeLife
    reason: RemovalReason
    certain: bool
    decided_at: float
    move: Move | None = None  # None unless a command chose it

    @property
    def lifetime(self) -> float | None:
        """The time from its creation until it was gone."""
        born_at, gone_at = self.life.born_at, self.life.removed_at
        return gone_at - born_at if born_at and gone_at else None

    @property
    def age(self) -> float | None:
        """Its age when its removal was decided."""
        return max(self.decided_at - self.life.born_at, 0) if self.life.born_at else None

    @property
    def detail(self) -> str:
        """The kind of interruption or of drift, in Karpenter's word."""
        return {"Interrupted": self.life.detail, "Drifted": self.life.drift}.get(self.reason, "")

    @property
    def together(self) -> list[NodeLife]:
        others = (life for life in self.move.nodes if life is not self.life) if self.move else ()
        return sorted(others, key=lambda life: life.name)

    @property
    def replaced_by(self) -> list[NodeLife]:
        return self.move.replacements if self.move else []


def removals_of(lives: Sequence[NodeLife], logged: Sequence[Move], pools: Mapping[str, NodePool]) -> list[Removal]:
    """Return the removals, oldest first. Events tell of the commands that the log lacks."""
    taken = {life for move in logged if move.nodes for life in (*move.nodes, *move.replacements)}
    moves = [*logged, *_moves_in_events([life for life in lives if life not in taken])]
    move_of = {life: move for move in moves for life in move.nodes}
    removals = [
        _removal(life, move_of.get(life), pools.get(life.pool))
        for life in lives
        if life in move_of or (life.leaving_at and _was_karpenters_node(life))
    ]
    return sorted(removals, key=lambda each: (each.decided_at, each.life.name, each.life.claim))


def _was_karpenters_node(life: NodeLife) -> bool:
    """Return False for a NodeClaim that failed to launch or to join, and for a node that something else runs."""
    if life.state and not (life.state.deleting or life.removed_at or life.draining_at or life.forced_at):
        return False
    if not life.claim:
        return life.state is None and not life.node.startswith("fargate-")
    return bool(life.node or life.registered_at or life.disrupted_for or life.forced_by or life.drained_at)


def _removal(life: NodeLife, move: Move | None, pool: NodePool | None) -> Removal:
    """Return why a node went. A cause that nothing records is Unknown, unless its age shows that it expired."""
    overtaken = life.forced_at and life.disrupted_at and life.forced_at < life.disrupted_at - 1
    if move and life not in move.doubtful and not overtaken:
        return Removal(life, move.reason, True, move.decided_at, move)
    started_at = life.leaving_at or 0.0
    if life.forced_by and life.forced_at and life.forced_at <= started_at + _EARLY_SECONDS:
        return Removal(life, life.forced_by, True, life.forced_at)
    if not life.disrupted_for and _expired(life, pool):
        return Removal(life, "Expired", False, started_at)
    if move:
        return Removal(life, move.reason, False, move.decided_at, move)
    return Removal(life, life.disrupted_for or "Unknown", bool(life.disrupted_for), started_at)


def _expired(life: NodeLife, pool: NodePool | None) -> bool:
    if life.state and life.state.claim:
        expire_after = life.state.claim.expire_after
    else:
        expire_after = pool.expire_after if pool else DEFAULT_EXPIRE_AFTER
    if not (expire_after and life.born_at and life.leaving_at):
        return False
    return -_EARLY_SECONDS <= life.leaving_at - life.born_at - expire_after <= _LATE_SECONDS


class LoggedMoves:
    """The log's commands, each followed to its outcome. `seen_at` is when the cluster was read, if it was."""

    def __init__(self, log: ControllerLog, lives: Lives, seen_at: float | None) -> None:
        self._log, self._lives, self._seen_at = log, lives, seen_at
        launched = [life for life in lives.by_claim.values() if life.reconcile_id and not life.for_pending_pods]
        launched.sort(key=lambda life: life.created_at or inf)
        self._launched = grouped(launched, lambda life: life.reconcile_id)
        self._failures: defaultdict[str, list[float]] = defaultdict(list)
        for rollback in log.rollbacks:
            keys = (rollback.command_id,) if rollback.command_id else rollback.nodes or (rollback.reconcile_id,)
            for key in filter(None, keys):
                self._failures[key].append(rollback.at)
        self._taken: set[NodeLife] = set()
        # Newest first, because a node that was chosen twice went by the later command.
        self.moves = [self._follow(command) for command in reversed(log.commands)]

    def _follow(self, command: LoggedCommand) -> Move:
        reason = COMMAND_REASONS.get(command.reason, "Unknown")
        move = Move(reason, command.at, [], self._replacements(command), command.replacements > 0, command)
        keys = (command.command_id, command.reconcile_id, *(named.node for named in command.nodes))
        failed_at = min((at for key in keys for at in self._failures.get(key, ()) if at >= command.at), default=inf)
        for named in command.nodes:
            life = self._lives.by_claim.get(named.claim) or self._lives.find(named.node, command.at)
            if life is None or life in self._taken:
                continue
            if life.leaving_at is None:
                is_its = failed_at == inf and self._may_be_under_way(life, command)
            else:
                is_its = life.leaving_at < failed_at and self._may_have_caused(life, command)
            if is_its:
                move.nodes.append(life)
        move.doubtful = tuple(life for life in move.nodes if not _surely_caused(life, move))
        self._taken.update(move.nodes)
        return move

    def _replacements(self, command: LoggedCommand) -> list[NodeLife]:
        """Take its NodeClaims. Static drift starts several commands in one pass, each followed by its own."""
        launched = self._launched.get(command.reconcile_id, [])
        own = [life for life in launched if (life.created_at or inf) >= command.at][: command.replacements]
        for life in own:
            launched.remove(life)
        return own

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


def _surely_caused(life: NodeLife, move: Move) -> bool:
    if life.leaving_at is None:
        return life.state is not None and life.state.in_command
    if life.disrupted_for:
        return True
    ready = [each.initialized_at or inf for each in move.replacements]
    if life.draining_at is None or (move.replaces and not ready):
        return False
    return -SAME_MOMENT <= life.draining_at - max(ready, default=move.decided_at) <= _SLOWLY


def _moves_in_events(lives: Sequence[NodeLife]) -> list[Move]:
    """Return the commands that these nodes' events show. Events name no command, so their timing has to tell."""
    moves: list[Move] = []
    latest: dict[tuple[RemovalReason, str], Move] = {}
    for life in sorted(lives, key=lambda life: (_started_at(life), life.name)):
        reason, decision = life.disrupted_for, life.decision
        if reason is None or life.counted_as_node or _is_rebooted(life):
            continue
        move = latest.get((reason, decision))
        # Drift and repair take one node at a time, unless they are empty.
        alone = reason in ("Drifted", "Repaired") and decision != "Delete"
        if move is None or alone or _started_at(life) - _started_at(move.nodes[-1]) > SAME_MOMENT:
            replaces = {"Replace": True, "Delete": False}.get(decision, False if reason == "Empty" else None)
            move = latest[reason, decision] = Move(reason, _started_at(life), replaces=replaces)
            moves.append(move)
        move.nodes.append(life)
    _match_replacements(moves, [life for life in lives if life.replaces_for])
    return moves


def _is_rebooted(life: NodeLife) -> bool:
    """Tell a reboot from a replacement, which events do not: a rebooted NodeClaim is never deleted."""
    claim = life.state.claim if life.state else None
    if life.disrupted_for != "Repaired" or claim is None or claim.deleted_at is not None:
        return False
    return is_true(claim.conditions, "Rebooting") or not is_true(claim.conditions, "DisruptionReason")


def _started_at(life: NodeLife) -> float:
    chosen = life.state.claim.conditions.get("DisruptionReason") if life.state and life.state.claim else None
    return life.disrupted_at or life.draining_at or (chosen.since if chosen else None) or 0.0


def _match_replacements(moves: list[Move], launched: list[NodeLife]) -> None:
    """Give each replacement to the command whose nodes were deleted just as it became ready."""
    times = [move.decided_at for move in moves]
    for life in sorted(launched, key=lambda life: (life.initialized_at or inf, life.claim)):
        since, ready = life.replaces_since or 0.0, life.initialized_at
        if ready is None and life.state is None and life.removed_at:
            continue  # it never came up, so its command was rolled back
        start, end = (ready - 1, ready + _PROMPTLY) if ready else (since - SAME_MOMENT, since + _COMMAND_SECONDS)
        near = moves[bisect_left(times, start) : bisect_right(times, end)]
        fitting = [move for move in near if move.reason == life.replaces_for and move.replaces is not False]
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
