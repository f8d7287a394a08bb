"""Weighs what Karpenter did: evictions against money, for each removal, NodePool and workload."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from statistics import median
from typing import Annotated, NamedTuple

from kubectl_consolidate.advice.prevention import MoveFigures
from kubectl_consolidate.analysis.selection import PodSelection
from kubectl_consolidate.catalog.money import Money, difference, known_sum
from kubectl_consolidate.cluster.json_fields import Hidden, JsonKey
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.history import patterns
from kubectl_consolidate.history.evictions import PodEviction, runs_jobs
from kubectl_consolidate.history.lives import NodeLife, RemovalReason
from kubectl_consolidate.history.moves import Move
from kubectl_consolidate.history.patterns import BoughtBack
from kubectl_consolidate.history.prices import PastPrices
from kubectl_consolidate.history.record import KarpenterRecord
from kubectl_consolidate.history.removals import Removal
from kubectl_consolidate.history.timers import PastTimers
from kubectl_consolidate.value import Value

# A pod that is evicted this soon after it was placed is being moved again and again.
SOON_AGAIN = 900
_NOTHING_BOUGHT = BoughtBack()


class WeighedRemoval(NamedTuple):
    """A tuple, because a long log has a hundred thousand."""

    removal: Removal
    evictions: Sequence[PodEviction]  # of the selected pods
    daemons: Sequence[PodEviction]
    pods: int | None  # how many were evicted, which the log may tell when no event names them
    price: Money | None
    savings: Money | None  # its share of its command's
    net_savings: Money | None  # the same, less the nodes that were bought back
    bought_back: BoughtBack  # after its command
    unused: bool = False  # it never ran a pod, so removing it saved nothing

    @property
    def detail(self) -> str:
        """The kind of interruption or of drift, in Karpenter's word."""
        life = self.removal.life
        return {"Interrupted": life.detail, "Drifted": life.drift}.get(self.removal.reason, "")

    @property
    def short_lived(self) -> bool:
        return not self.unused and patterns.is_short_lived(self.removal)


class RemovalTally(Value):
    """What a set of removals comes to. A move is a consolidation command; drift is not meant to save."""

    nodes: int
    nodes_by_reason: dict[RemovalReason, int]
    unused: Annotated[int, JsonKey("neverUsed")]  # of the Empty ones, those that never ran a pod. They are no move
    evictions: int
    evictions_by_reason: dict[RemovalReason, int]
    evicted_soon_again: int
    moves: int
    move_evictions: Hidden[int]
    undone: int
    bought_back: int  # the nodes launched for pending pods soon after the moves
    short_lived: int
    savings: Money | None  # of the moves, less those nodes; None if no move has a price
    unpriced: Annotated[int, JsonKey("unpricedMoves")]
    untyped: Hidden[bool]  # whether the instance type of a node that the moves removed is unknown


class Cascade(Value):
    moves: Sequence[Move]
    typical_life: float  # of the nodes that it launched and then replaced
    savings: Money | None


class RemovalWeigher:
    """Gives the record's removals and moves their figures."""

    def __init__(self, record: KarpenterRecord, selection: PodSelection | None = None) -> None:
        self._record, self._selection = record, selection
        self._prices = PastPrices(record.view)
        self._timers = PastTimers(record)
        self.unused = patterns.unused_nodes(record)
        self._shares: dict[NodeLife, tuple[Money | None, Money | None]] = {}

    @cached_property
    def _bought_back(self) -> dict[Move, BoughtBack]:
        return patterns.bought_back(self._record, self._prices, self.unused)

    def _bought_after(self, move: Move | None) -> BoughtBack:
        return self._bought_back.get(move, _NOTHING_BOUGHT) if move else _NOTHING_BOUGHT

    def _shares_of(self, move: Move) -> dict[NodeLife, tuple[Money | None, Money | None]]:
        """Return each node's share of the move's saving, before and after the nodes that were bought back."""
        saved, bought = self._prices.saved_by(move), self._bought_after(move)
        gross = self._prices.shares(move, saved)
        net = self._prices.shares(move, difference([saved], [bought.price])) if bought.nodes else gross
        return {life: (gross[life], Money() if life in self.unused else net[life]) for life in move.nodes}

    def _selected(self, life: NodeLife, *, daemons: bool = False) -> tuple[PodEviction, ...]:
        evictions, selection = self._record.evictions(life, daemons=daemons), self._selection
        return tuple(each for each in evictions if selection is None or selection.matches(each.pod, each.workload))

    def weigh(self, removal: Removal) -> WeighedRemoval:
        life, move = removal.life, removal.move
        if move and life not in self._shares:
            self._shares.update(self._shares_of(move))
        savings, net_savings = self._shares.pop(life) if move else (None, None)
        evictions, daemons = self._selected(life), self._selected(life, daemons=True)
        if self._selection and self._selection.workload:
            evictions, daemons = evictions + daemons, ()
        return WeighedRemoval(
            removal,
            evictions,
            daemons,
            pods=len(evictions) if self._selection else self._record.pods_on(removal),
            price=self._prices.of_node(life),
            savings=savings,
            net_savings=net_savings,
            bought_back=self._bought_after(move),
            unused=life in self.unused,
        )

    def tally(self, items: Sequence[WeighedRemoval], *, only_named: bool = False) -> RemovalTally:
        by_move: defaultdict[Move, list[WeighedRemoval]] = defaultdict(list)
        evictions: Counter[RemovalReason] = Counter()
        for item in items:
            if item.removal.move:
                by_move[item.removal.move].append(item)
            else:
                evictions[item.removal.reason] += item.pods or 0
        for move, own in by_move.items():
            evictions[move.reason] += _evictions_of(move, own, only_named=only_named or self._selection is not None)
        moves = [move for move, own in by_move.items() if move.consolidates and not all(each.unused for each in own)]
        savings, unpriced = _savings_of([by_move[move] for move in moves])
        return RemovalTally(
            nodes=len(items),
            nodes_by_reason=dict(Counter(item.removal.reason for item in items).most_common()),
            unused=sum(item.unused for item in items),
            evictions=evictions.total(),
            evictions_by_reason=dict((+evictions).most_common()),
            evicted_soon_again=sum(_is_soon_again(each) for item in items for each in item.evictions),
            moves=len(moves),
            move_evictions=evictions["Underutilized"] + evictions["Empty"],
            undone=sum(self._bought_after(move).undoes for move in moves),
            bought_back=sum(len(self._bought_after(move).nodes) for move in moves),
            short_lived=sum(item.short_lived for item in items),
            savings=savings,
            unpriced=unpriced,
            untyped=any(not life.instance_type for move in moves for life in move.nodes),
        )

    def by_pool(self, items: Sequence[WeighedRemoval]) -> dict[str, RemovalTally]:
        """The pool with the most evictions comes first."""
        groups = defaultdict(list)
        for item in items:
            groups[item.removal.life.pool].append(item)
        tallies = {pool: self.tally(own) for pool, own in sorted(groups.items())}
        return dict(sorted(tallies.items(), key=lambda entry: -entry[1].evictions))

    def by_workload(self, items: Sequence[WeighedRemoval]) -> dict[Ref, RemovalTally]:
        """Each workload is credited with the whole saving of the nodes that it left, so these do not add up."""
        groups: defaultdict[Ref, list[WeighedRemoval]] = defaultdict(list)
        for item in items:
            evicted: defaultdict[Ref, list[PodEviction]] = defaultdict(list)
            for each in item.evictions:
                evicted[each.workload].append(each)
            for workload, own in evicted.items():
                groups[workload].append(item._replace(evictions=own, daemons=(), pods=len(own)))
        tallies = {workload: self.tally(own, only_named=True) for workload, own in sorted(groups.items())}
        return dict(sorted(tallies.items(), key=lambda entry: -entry[1].evictions))

    def cascades(self, moves: Sequence[Move]) -> list[Cascade]:
        found = []
        for run in patterns.cascades(moves):
            lives = [later.decided_at - earlier.decided_at for earlier, later in pairwise(run)]
            savings = [self._prices.saved_by(move) for move in run]
            found.append(Cascade(run, median(lives), _sum_if_known(savings)))
        return found

    def move_figures(self, move: Move, *, wanted: bool = True) -> Iterator[MoveFigures]:
        """One for each pool that lost nodes, since each has its own settings. The move counts for the first of them."""
        shares = self._shares_of(move)
        for position, pool in enumerate(dict.fromkeys(life.pool for life in move.nodes)):
            nodes = [life for life in move.nodes if life.pool == pool]
            quiet = [self._timers.quiet_for(life, move.decided_at) for life in nodes]
            evicted = [each.workload for life in nodes for each in self._selected(life)]
            logged_pods = move.logged.pods if move.logged and len(nodes) == len(move.nodes) else 0
            pods = max(sum(len(self._record.evictions(life)) for life in nodes), logged_pods)
            savings = [net for _, net in map(shares.__getitem__, nodes)]
            only_jobs = bool(evicted) and all(runs_jobs(each, self._record.snapshot) for each in evicted)
            yield MoveFigures(
                at=move.decided_at,
                pool=pool,
                nodes=len(nodes),
                evictions=len(evicted) if self._selection else pods,
                savings=_sum_if_known(savings),
                empty=move.reason == "Empty",
                undone=self._bought_after(move).undoes,
                quiet_for=None if None in quiet else max(filter(None, quiet), default=0.0),
                into_timer=bool(evicted and self._timers.destinations_in_timer(move)),
                workloads=tuple(Counter(evicted).items()) if evicted else (),
                # Holding a move back for a while does not save a job's work.
                wanted=wanted and position == 0 and not only_jobs,
                pods=pods,
            )


def _evictions_of(move: Move, items: Sequence[WeighedRemoval], *, only_named: bool) -> int:
    """The log counts a command's pods without naming them. That count serves unless only some are asked about."""
    counted = sum(item.pods or 0 for item in items)
    if only_named or move.logged is None or len(items) != len(move.nodes):
        return counted
    return max(counted, move.logged.pods)


def _savings_of(moves: Sequence[Sequence[WeighedRemoval]]) -> tuple[Money | None, int]:
    """Return what the moves saved, or None if each lacks a price, and the number that lack one."""
    unpriced = sum(any(item.net_savings is None for item in items) for items in moves)
    if moves and unpriced == len(moves):
        return None, unpriced
    return known_sum(item.net_savings for items in moves for item in items), unpriced


def _sum_if_known(amounts: Sequence[Money | None]) -> Money | None:
    return None if None in amounts else known_sum(amounts)


def _is_soon_again(eviction: PodEviction) -> bool:
    return eviction.arrived_at is not None and eviction.at - eviction.arrived_at < SOON_AGAIN
