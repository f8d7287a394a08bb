"""The signs that consolidation does too much: moves that were undone, cascades and short lives."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from math import inf

from kubectl_consolidate.catalog.money import known_sum
from kubectl_consolidate.history.lives import NodeLife
from kubectl_consolidate.history.moves import Move
from kubectl_consolidate.history.prices import PastPrices
from kubectl_consolidate.history.removals import Removal

UNDONE_WITHIN = 300
SHORT_LIFE = 900
# A replacement that is itself replaced within this long continues a cascade.
CASCADE_WITHIN = 3600


def undone_moves(
    removals: Sequence[Removal], lives: Iterable[NodeLife], prices: PastPrices
) -> dict[Move, list[NodeLife]]:
    """The moves after which their pool soon bought back half of the saving or more, with the nodes that it launched."""
    undone = {}
    for move, launched in _launched_after(removals, lives).items():
        saved, costs = prices.saved_by(move), [prices.of_node(life) for life in launched]
        if saved is None or None in costs:
            bought_back = 2 * len(launched) >= len(move.nodes)
        else:
            bought_back = 2 * known_sum(costs).total >= saved.total
        if bought_back:
            undone[move] = launched
    return undone


def _launched_after(removals: Sequence[Removal], lives: Iterable[NodeLife]) -> dict[Move, list[NodeLife]]:
    """Lays each launch for pending pods to the last removal in its pool. So an expiry accounts for its own."""
    steps: list[tuple[float, int, NodeLife, Removal | None]] = []
    for removal in removals:
        if removal.life.leaving_at and not (removal.reason == "Drifted" and removal.replaced_by):
            steps.append((removal.life.leaving_at, 0, removal.life, removal))
    steps += [(life.born_at or 0.0, 1, life, None) for life in lives if _is_for_pending_pods(life)]
    waiting: defaultdict[str, list[Removal]] = defaultdict(list)
    launched: defaultdict[Move, list[NodeLife]] = defaultdict(list)
    for at, _, life, leaving in sorted(steps, key=lambda step: (*step[:2], step[2].name)):
        if leaving:
            waiting[life.pool].append(leaving)
        elif life.pool and waiting[life.pool]:
            last = waiting[life.pool].pop()
            if last.move and last.move.consolidates and at - (last.life.leaving_at or -inf) <= UNDONE_WITHIN:
                launched[last.move].append(life)
    return launched


def _is_for_pending_pods(life: NodeLife) -> bool:
    """Without the log, it is one whose launch has an event but no DisruptionLaunching."""
    return life.for_pending_pods or bool(life.launched_at and not life.replaces_for and not life.reconcile_id)


def cascades(moves: Sequence[Move]) -> list[list[Move]]:
    """Runs of two or more replacements in which each removed the node that the last had just launched."""
    runs: list[list[Move]] = []
    ends_in: dict[NodeLife, list[Move]] = {}
    for move in moves:
        if move.reason != "Underutilized" or not move.replacements:
            continue
        earlier = [ends_in.pop(life) for life in move.nodes if life in ends_in]
        recent = [run for run in earlier if move.decided_at - run[-1].decided_at <= CASCADE_WITHIN]
        run = max(recent, key=len, default=[])
        if not run:
            runs.append(run)
        run.append(move)
        ends_in[move.replacements[0]] = run
    return sorted((run for run in runs if len(run) > 1), key=len, reverse=True)


def is_short_lived(removal: Removal) -> bool:
    """Only consolidation counts: a short expireAfter is a choice, and an interruption is nobody's."""
    consolidated = removal.move is not None and removal.move.consolidates
    return consolidated and removal.lifetime is not None and removal.lifetime < SHORT_LIFE
