"""What would keep a drain from harming a workload, or hold back a set of moves, and what saving that gives up."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Literal

from kubectl_consolidate.advice.lifting import rules_out_another_replica
from kubectl_consolidate.catalog.money import Money, sum_if_known
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.nodes import NodePool
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.disruption.balanced import THRESHOLD
from kubectl_consolidate.disruption.engine import Engine
from kubectl_consolidate.edits.base import Edit
from kubectl_consolidate.edits.controller import UpgradeKarpenter
from kubectl_consolidate.edits.pdbs import AddPdb
from kubectl_consolidate.edits.pools import AddQuietHours, LengthenConsolidateAfter, SetPolicy
from kubectl_consolidate.edits.workloads import ProtectPods
from kubectl_consolidate.grouping import grouped
from kubectl_consolidate.playback.impact import Impact, WorkloadFacts
from kubectl_consolidate.text.phrases import named
from kubectl_consolidate.value import Value

_TIMERS = (300, 600, 900, 1800, 3600)
_LONGEST_QUIET_HOURS = 12
# It takes evidence of this many hours, and of twice the quiet hours, to show that moves favour a time of day.
_LEAST_HOURS_OBSERVED = 6
# The mildest setting that holds back this share of what the strongest would is the one offered.
_ENOUGH = 0.75

# A move that is paced is still made, but one pod at a time.
Effect = Literal["delays", "prevents", "paces"]


class Prevention(Value):
    """An edit, or else advice that can follow "fix:"."""

    edit: Edit | None = None
    advice: str = ""


def prevention_of(impact: Impact, snapshot: Snapshot, *, is_named: bool = False) -> Prevention | None:
    """Return what would prevent the harm. There is nothing for a rollout, or for a pod that is left pending.

    `is_named` says that the reader has just seen the workload's name.
    """
    if impact.cause == "rollout" or impact.effect not in ("down", "work-lost"):
        return None
    workload = impact.workload
    replicas = WorkloadFacts(snapshot, snapshot).of(workload)
    name = "it" if is_named else named(workload)
    if impact.effect == "work-lost":
        if any(pod.do_not_disrupt != "true" for pod in replicas.pods):
            return Prevention(ProtectPods(workload))
        return Prevention(advice=f"let {name} finish first")
    if pdb := pdb_that_prevents(impact, snapshot):
        return Prevention(pdb)
    if replicas.can_spare_one:
        return Prevention(advice=f"spread {name} over nodes, with a PDB that lets one pod go at a time")
    if not replicas.all_ready:
        return Prevention(advice=f"get {name} fully ready first")
    spec = snapshot.workloads.get(workload)
    if replicas.needs_majority or replicas.has_volumes or (spec and rules_out_another_replica(spec, snapshot)):
        return Prevention(advice=f"protect {name} with do-not-disrupt, and move its pods when it suits you")
    return Prevention(advice=f"if {name} can run twice, give it a second replica and a PDB")


def pdb_that_prevents(impact: Impact, snapshot: Snapshot) -> AddPdb | None:
    """Return the PDB that would turn this harm into a roll, if there is one."""
    if impact.effect != "down" or impact.cause == "rollout":
        return None
    if not WorkloadFacts(snapshot, snapshot).of(impact.workload).can_spare_one:
        return None
    return new_pdb(impact.workload, snapshot)


def new_pdb(ref: Ref, snapshot: Snapshot) -> AddPdb | None:
    """Return a PDB for a workload, unless it could overlap another, which blocks every eviction, or take other pods."""
    workload = snapshot.workloads.get(ref)
    labels = workload.template_labels if workload else {}
    if not labels or ref.kind not in ("Deployment", "StatefulSet") or "PodDisruptionBudget" in snapshot.unreadable:
        return None
    own = [labels, *(pod.labels for pod in snapshot.running_pods(ref))]
    for pdb in snapshot.pdbs:
        if pdb.ref.namespace != ref.namespace:
            continue
        if pdb.ref.name == ref.name or (pdb.selector is not None and any(map(pdb.selector.matches, own))):
            return None
    for other, pods in snapshot.pods_by_workload.items():
        if other != ref and other.namespace == ref.namespace and labels.items() <= pods[0].labels.items():
            return None
    return AddPdb(ref, tuple(sorted(labels.items())))


class MoveFigures(Value):
    """One consolidation command, as far as calming needs to know it."""

    at: float
    pool: str
    nodes: int
    evictions: int
    savings: Money | None
    empty: bool = False
    undone: bool = False
    quiet_for: float | None = None  # the longest that any of its nodes had gone without a pod event
    into_timer: bool = False  # it put pods on a node that was inside its consolidateAfter
    workloads: tuple[tuple[Ref, int], ...] = ()  # evictions by workload
    pods: int = 0  # all that it moved, if `evictions` counts only one workload's
    wanted: bool = True  # False for a move that the user did not ask about, whose saving is given up all the same

    @property
    def hurts(self) -> bool:
        """Whether it evicts pods, or removes an empty node that has to be launched again."""
        return self.wanted and (not self.empty or self.undone)


class Calming(Value):
    edit: Edit
    moves: int | None  # how many it would have held back; None if that takes prices which are unknown
    out_of: int  # the moves that evicted pods or were undone
    evictions: int
    gives_up: Money | None  # at most; None if a price is unknown
    effect: Effect = "delays"
    others: int = 0  # moves that `gives_up` covers and `moves` does not: not asked about, or of empty nodes


def calming_for(engine: Engine, moves: Sequence[MoveFigures], *, hours_observed: float = 0) -> list[Calming]:
    """Return alternatives, each weighed alone, the one that holds back most first. A plan has observed no hours."""
    out_of = sum(move.hurts for move in moves)
    offers: list[Calming] = []
    for name, own in sorted(grouped(moves, lambda move: move.pool).items()):
        pool = engine.snapshot.pools.get(name)
        if not any(move.hurts for move in own) or not name or (pool is None and engine.snapshot.pools):
            continue
        offers += _longer_timer(name, pool, own, out_of)
        if pool:
            offers += _balanced(engine, pool, own, out_of)
            offers += _quiet_hours(pool, own, out_of, hours_observed)
    if into_timer := [move for move in moves if move.into_timer]:
        offers.append(_offer(UpgradeKarpenter(), into_timer, out_of))
    offers += _pdbs(engine, moves, out_of)
    return sorted((offer for offer in offers if offer.moves != 0), key=_rank)


def _rank(offer: Calming) -> tuple[bool, bool, int, int]:
    # Quiet hours hold back whatever falls in them, so their count says little. They come after the real cures.
    return offer.effect == "paces", isinstance(offer.edit, AddQuietHours), -(offer.moves or 0), -offer.evictions


def _offer(edit: Edit, held: Sequence[MoveFigures], out_of: int, effect: Effect = "delays") -> Calming:
    hurting = [move for move in held if move.hurts]
    gives_up = sum_if_known(move.savings for move in held if not move.undone)
    others = sum(not move.hurts and not move.undone for move in held)
    return Calming(edit, len(hurting), out_of, sum(move.evictions for move in hurting), gives_up, effect, others)


def _longer_timer(name: str, pool: NodePool | None, moves: Sequence[MoveFigures], out_of: int) -> Iterator[Calming]:
    if pool and pool.consolidate_after is None:
        return
    current = pool.consolidate_after or 0.0 if pool else 0.0
    longer = [seconds for seconds in _TIMERS if seconds > current]

    def quieter_than(seconds: float) -> list[MoveFigures]:
        return [move for move in moves if move.quiet_for is not None and move.quiet_for < seconds]

    # A timer that holds a move back by a few seconds calms nothing, so it should at least double the wait.
    doubled = [sum(move.hurts for move in quieter_than(seconds / 2)) for seconds in longer]
    if longer and doubled[-1]:
        seconds = next(each for each, count in zip(longer, doubled, strict=True) if count >= _ENOUGH * doubled[-1])
        yield _offer(LengthenConsolidateAfter(name, seconds), quieter_than(seconds), out_of)


def _balanced(engine: Engine, pool: NodePool, moves: Sequence[MoveFigures], out_of: int) -> Iterator[Calming]:
    """Offer the Balanced policy. Each move is scored against the pool as it is now, with each pod costing 1."""
    if pool.policy != "WhenEmptyOrUnderutilized":
        return
    edit = SetPolicy(pool.name, "Balanced") if engine.rules.balanced_policy else UpgradeKarpenter(pool.name)
    totals = engine.pool_totals(pool.name)
    busy = [move for move in moves if not move.empty]
    priced = [(move, move.savings.at_list_price.total) for move in busy if move.savings]
    if totals.cost and priced:
        least = THRESHOLD * totals.cost / totals.disruption
        held = [move for move, saved in priced if saved < least * (move.nodes + max(move.pods, move.evictions))]
        yield _offer(edit, held, out_of, "prevents")
    elif any(move.hurts for move in busy):
        yield Calming(edit, None, out_of, 0, None, "prevents")


def _quiet_hours(pool: NodePool, moves: Sequence[MoveFigures], out_of: int, hours_observed: float) -> Iterator[Calming]:
    busy = [move for move in moves if not move.empty]
    by_hour = Counter(_hour(move) for move in busy if move.hurts)
    if by_hour.total() < 2 or any(budget.schedule for budget in pool.budgets):
        return

    def count(window: tuple[int, int]) -> int:
        return sum(by_hour[(window[0] + hour) % 24] for hour in range(window[1]))

    windows = [max(((first, hours) for first in range(24)), key=count) for hours in range(1, _LONGEST_QUIET_HOURS + 1)]
    first, hours = next(window for window in windows if count(window) >= _ENOUGH * count(windows[-1]))
    if hours_observed < max(_LEAST_HOURS_OBSERVED, 2 * hours):
        return
    held = [move for move in busy if (_hour(move) - first) % 24 < hours]
    yield _offer(AddQuietHours(pool.name, first, hours), held, out_of)


def _hour(move: MoveFigures) -> int:
    return int(move.at // 3600 % 24)


def _pdbs(engine: Engine, moves: Sequence[MoveFigures], out_of: int) -> Iterator[Calming]:
    """Offer a PDB for each workload that has none, and lost several pods to one move."""
    snapshot = engine.snapshot
    at_once: defaultdict[Ref, list[int]] = defaultdict(list)
    for move in moves:
        for ref, count in move.workloads:
            if count > 1 and move.hurts and ref.kind in ("Deployment", "StatefulSet"):
                at_once[ref].append(count)
    for ref, counts in sorted(at_once.items()):
        if pdb := new_pdb(ref, snapshot):
            yield Calming(pdb, len(counts), out_of, sum(counts), Money(), "paces")
