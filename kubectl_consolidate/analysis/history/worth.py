"""Weighs what Karpenter did: evictions against money, for each removal, NodePool and workload."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from itertools import groupby, pairwise
from statistics import median
from typing import TypeVar

from kubectl_consolidate.advice.prevention import MoveFigures
from kubectl_consolidate.analysis.selection import PodSelection
from kubectl_consolidate.catalog.money import Money, difference, known_sum, sum_if_known
from kubectl_consolidate.cluster.json_fields import Hidden
from kubectl_consolidate.cluster.meta import JOB_KINDS, Ref
from kubectl_consolidate.cluster.nodes import NodePool
from kubectl_consolidate.cluster.owners import ONE_OFF_KINDS, SERIES_LABELS
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.grouping import grouped
from kubectl_consolidate.history.lives import NodeLife, RemovalReason
from kubectl_consolidate.history.record import KarpenterRecord, PodEviction
from kubectl_consolidate.history.removals import Move, Removal
from kubectl_consolidate.history.savings import PastPrices, bought_back
from kubectl_consolidate.value import Value, replace

SHORT_LIFE = 900
# A pod that is evicted this soon after it was placed is being moved again and again.
SOON_AGAIN = 900
# A replacement that is itself replaced within this long continues a cascade.
_CASCADE_WITHIN = 3600

_Key = TypeVar("_Key", str, Ref)


class WeighedRemoval(Value):
    """A removal, with what it evicted and saved."""

    removal: Removal
    evictions: Sequence[PodEviction]  # of the selected pods
    daemons: Sequence[PodEviction]
    pods: int | None  # how many were evicted, which the log may tell when no event names them
    price: Money | None
    savings: Money | None  # its share of its command's
    net_savings: Money | None  # the same, less the nodes that were bought back
    bought_back: Sequence[NodeLife]  # the nodes launched for pending pods soon after its command
    undone: bool  # those are known to cost half of the command's saving or more
    unused: bool  # it never ran a pod, so removing it saved nothing


class RemovalTally(Value):
    """What a set of removals comes to. A move is a consolidation command; drift is not meant to save."""

    nodes: int
    nodes_by_reason: dict[RemovalReason, int]
    never_used: int  # of the Empty ones, those that never ran a pod. They are no move
    evictions: int
    evictions_by_reason: dict[RemovalReason, int]
    evicted_soon_again: int
    moves: int
    move_evictions: Hidden[int]
    undone: int
    bought_back: int
    short_lived: int  # only consolidation counts: a short expireAfter is a choice, and an interruption is nobody's
    savings: Money | None  # of the moves, less the nodes bought back; None if no move has a price
    unpriced_moves: int
    untyped: Hidden[bool]  # whether the instance type of a node that the moves removed is unknown


class Cascade(Value):
    """Two or more replacements in a row, each of which removed the node that the last had just launched."""

    nodes: Sequence[str]
    moves: int
    typical_lifetime: int  # of the nodes that it launched and then replaced
    savings: Money | None
    has_minimum_saving: Hidden[bool]  # whether its NodePool is Balanced


def weigh(
    record: KarpenterRecord, prices: PastPrices, removals: Sequence[Removal], selection: PodSelection | None
) -> Iterator[WeighedRemoval]:
    launched = bought_back(record)
    for move, together in groupby(removals, lambda removal: removal.move):
        bought = launched.get(move, ()) if move else ()
        saved = prices.saved_by(move) if move else None
        gross = net = prices.shares(move, saved) if move else {}
        spent = prices.of_nodes(bought) if bought else None
        if move and bought:
            net = prices.shares(move, difference([saved], [spent]))
        for removal in together:
            life = removal.life
            evictions, daemons = record.evictions(life), record.evictions(life, daemons=True)
            if selection and selection.workload:
                evictions, daemons = [*evictions, *daemons], ()
            if selection:
                evictions, daemons = _selected(evictions, selection), _selected(daemons, selection)
            yield WeighedRemoval(
                removal,
                evictions,
                daemons,
                pods=len(evictions) if selection else record.pods_on(removal),
                price=prices.of_node(life),
                savings=gross.get(life),
                net_savings=Money() if move and life in record.unused else net.get(life),
                bought_back=bought,
                undone=saved is not None and spent is not None and 2 * spent.total >= saved.total,
                unused=life in record.unused,
            )


def _selected(evictions: Sequence[PodEviction], selection: PodSelection) -> list[PodEviction]:
    return [each for each in evictions if selection.matches(each.pod, each.workload)]


def tally(items: Sequence[WeighedRemoval], *, only_named: bool) -> RemovalTally:
    """Add up removals. The log counts a command's pods without naming them, which serves unless `only_named`."""
    evictions: Counter[RemovalReason] = Counter()
    moves = {}
    for move, own in grouped(items, lambda item: item.removal.move).items():
        if move is None:
            for item in own:
                evictions[item.removal.reason] += item.pods or 0
            continue
        logged = move.logged.pods if move.logged and len(own) == len(move.nodes) and not only_named else 0
        evictions[move.reason] += max(sum(item.pods or 0 for item in own), logged)
        if move.consolidates and not all(item.unused for item in own):
            moves[move] = own
    moved = [item for own in moves.values() for item in own]
    unpriced = len({item.removal.move for item in moved if item.net_savings is None})
    lifetimes = (item.removal.lifetime for item in moved if not item.unused)
    stays = (each.at - each.arrived_at for item in items for each in item.evictions if each.arrived_at)
    return RemovalTally(
        nodes=len(items),
        nodes_by_reason=dict(Counter(item.removal.reason for item in items).most_common()),
        never_used=sum(item.unused for item in items),
        evictions=evictions.total(),
        evictions_by_reason=dict((+evictions).most_common()),
        evicted_soon_again=sum(stay < SOON_AGAIN for stay in stays),
        moves=len(moves),
        move_evictions=evictions["Underutilized"] + evictions["Empty"],
        undone=sum(own[0].undone for own in moves.values()),
        bought_back=sum(len(own[0].bought_back) for own in moves.values()),
        short_lived=sum(lifetime is not None and lifetime < SHORT_LIFE for lifetime in lifetimes),
        savings=None if moves and unpriced == len(moves) else known_sum(item.net_savings for item in moved),
        unpriced_moves=unpriced,
        untyped=any(not life.instance_type for move in moves for life in move.nodes),
    )


def tallies(groups: Mapping[_Key, Sequence[WeighedRemoval]], *, only_named: bool) -> dict[_Key, RemovalTally]:
    """Add up each group. The one with the most evictions comes first."""
    found = [(key, tally(own, only_named=only_named)) for key, own in groups.items()]
    return dict(sorted(found, key=lambda entry: (-entry[1].evictions, entry[0])))


def by_workload(items: Sequence[WeighedRemoval]) -> dict[Ref, list[WeighedRemoval]]:
    """Credit each workload with the whole saving of the nodes that it left, so these do not add up."""
    groups = defaultdict(list)
    for item in items:
        for workload, own in grouped(item.evictions, lambda each: each.workload).items():
            groups[workload].append(replace(item, evictions=own, pods=len(own)))
    return groups


def cascades(moves: Iterable[Move], prices: PastPrices, pools: Mapping[str, NodePool]) -> Iterator[Cascade]:
    """Yield the cascades among the moves, the longest first."""
    runs: list[list[Move]] = []
    ends_in: dict[NodeLife, list[Move]] = {}
    for move in moves:
        if move.reason != "Underutilized" or not move.replacements:
            continue
        earlier = [ends_in.pop(life) for life in move.nodes if life in ends_in]
        recent = [run for run in earlier if move.decided_at - run[-1].decided_at <= _CASCADE_WITHIN]
        run = max(recent, key=len, default=[])
        if not run:
            runs.append(run)
        run.append(move)
        ends_in[move.replacements[0]] = run
    for run in sorted((run for run in runs if len(run) > 1), key=len, reverse=True):
        pool = pools.get(run[0].nodes[0].pool)
        yield Cascade(
            nodes=[life.name for move in run for life in move.nodes],
            moves=len(run),
            typical_lifetime=round(median(later.decided_at - first.decided_at for first, later in pairwise(run))),
            savings=sum_if_known(map(prices.saved_by, run)),
            has_minimum_saving=pool is not None and pool.policy == "Balanced",
        )


def move_figures(
    record: KarpenterRecord, items: Sequence[WeighedRemoval], wanted: Container[Move], *, only_named: bool
) -> Iterator[MoveFigures]:
    """Yield one for each pool that lost nodes in a move, since each has its own settings. It counts for the first."""
    for move, together in grouped(items, lambda item: item.removal.move).items():
        if move is None or not move.consolidates:
            continue
        pools = grouped(together, lambda item: item.removal.life.pool)
        first = next(life.pool for life in move.nodes if life.pool in pools)
        for pool, own in pools.items():
            lives = [item.removal.life for item in own]
            quiet = [record.quiet_for(life, move.decided_at) for life in lives]
            evicted = [each.workload for item in own for each in item.evictions if not each.daemon]
            logged_pods = move.logged.pods if move.logged and len(own) == len(move.nodes) else 0
            pods = max(sum(len(record.evictions(life)) for life in lives), logged_pods)
            # Holding a move back for a while does not save a job's work.
            only_jobs = bool(evicted) and all(runs_jobs(each, record.snapshot) for each in evicted)
            yield MoveFigures(
                at=move.decided_at,
                pool=pool,
                nodes=len(own),
                evictions=len(evicted) if only_named else pods,
                savings=sum_if_known(item.net_savings for item in own),
                empty=move.reason == "Empty",
                undone=own[0].undone,
                quiet_for=None if None in quiet else max(filter(None, quiet), default=0.0),
                into_timer=bool(evicted and record.destinations_in_timer(move)),
                workloads=tuple(Counter(evicted).items()) if evicted else (),
                wanted=move in wanted and pool == first and not only_jobs,
                pods=pods,
            )


def runs_jobs(workload: Ref, snapshot: Snapshot) -> bool:
    """Return whether its pods run to completion, so that an eviction loses their work."""
    # A pod that is gone stands for itself if its owner is unknown.
    if workload.kind != "Pod" and workload.kind in (*JOB_KINDS, *ONE_OFF_KINDS, *SERIES_LABELS.values()):
        return True
    return any(pod.runs_to_completion for pod in snapshot.running_pods(workload))
