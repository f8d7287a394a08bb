"""Why each node went. A cause that nothing records is Unknown, unless the node's age shows that it expired."""

from collections.abc import Iterable, Mapping

from kubectl_consolidate.cluster.nodes import NodePool
from kubectl_consolidate.history.lives import NodeLife, RemovalReason
from kubectl_consolidate.history.moves import Move
from kubectl_consolidate.value import Value

DEFAULT_EXPIRE_AFTER = 720 * 3600
# How far from expireAfter a node's age may be. It can seem young when only its launch is known, not its creation.
_EARLY_SECONDS = 5
_LATE_SECONDS = 120


class Removal(Value, eq=False):
    """A node that was removed, or is being removed."""

    life: NodeLife
    reason: RemovalReason
    certain: bool
    decided_at: float
    move: Move | None = None  # None unless a command chose it

    @property
    def lifetime(self) -> float | None:
        """From its creation until it was gone."""
        born_at, gone_at = self.life.born_at, self.life.removed_at
        return gone_at - born_at if born_at and gone_at else None

    @property
    def age(self) -> float | None:
        """How old it was when its removal was decided."""
        return max(self.decided_at - self.life.born_at, 0) if self.life.born_at else None

    @property
    def together(self) -> list[NodeLife]:
        others = (life for life in self.move.nodes if life is not self.life) if self.move else ()
        return sorted(others, key=lambda life: life.name)

    @property
    def replaced_by(self) -> list[NodeLife]:
        return self.move.replacements if self.move else []


def removals_of(lives: Iterable[NodeLife], moves: Iterable[Move], pools: Mapping[str, NodePool]) -> list[Removal]:
    """Oldest first."""
    move_of = {life: move for move in moves for life in move.nodes}
    removals = [
        _removal(life, move_of.get(life), pools.get(life.pool))
        for life in lives
        if life in move_of or (life.leaving_at and _was_karpenters_node(life))
    ]
    return sorted(removals, key=lambda each: (each.decided_at, each.life.name, each.life.claim))


def _was_karpenters_node(life: NodeLife) -> bool:
    """Not a NodeClaim that failed to launch or to join, nor a node that something else runs."""
    if life.state and not (life.state.deleting or life.removed_at or life.draining_at or life.forced_at):
        return False
    if not life.claim:
        return life.state is None and not life.node.startswith("fargate-")
    return bool(life.node or life.registered_at or life.disrupted_for or life.forced_by or life.drained_at)


def _removal(life: NodeLife, move: Move | None, pool: NodePool | None) -> Removal:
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
