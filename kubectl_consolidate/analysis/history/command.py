"""`history`: the removals that were asked about, and what they come to."""

from collections.abc import Iterator, Mapping, Sequence
from math import inf

from kubectl_consolidate.advice.prevention import Calming, MoveFigures, calming_for
from kubectl_consolidate.analysis.history.causes import CauseFinder, RemovalCause
from kubectl_consolidate.analysis.history.worth import Cascade, RemovalTally, RemovalWeigher, WeighedRemoval
from kubectl_consolidate.analysis.selection import (
    PodSelection,
    check_pool_names,
    find_node,
    names_workload,
    select_pods,
    selectable,
)
from kubectl_consolidate.catalog.pricing_data import PricingData
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.times import format_time
from kubectl_consolidate.disruption.engine import Engine
from kubectl_consolidate.errors import ConsolidateError, UsageError
from kubectl_consolidate.findings.surprises import Surprise, WithinBudget
from kubectl_consolidate.findings.warnings import Assumption
from kubectl_consolidate.history.evictions import PodEviction
from kubectl_consolidate.history.lives import NodeLife
from kubectl_consolidate.history.moves import Move
from kubectl_consolidate.history.record import Coverage, KarpenterRecord, coverage_of
from kubectl_consolidate.history.removals import Removal
from kubectl_consolidate.history.surprises import budget_surprises, surprises_of
from kubectl_consolidate.value import Value, replace

# In a list, only the newest removals are searched for a budget that seems not to have held.
_BUDGETS_CHECKED = 10
_NAMESAKES_EXPLAINED = 5


class HistoryRequest(Value):
    target: str | None = None  # a node, or KIND/NAME
    namespace: str | None = None
    pools: Sequence[str] = ()
    since: float | None = None  # in seconds
    until: float | None = None  # the time given by --now


class HistoryReport(Value):
    snapshot: Snapshot
    coverage: Coverage
    start: float | None  # of what is shown; None if there is no evidence at all
    end: float | None
    node: str | None  # the one that was asked about
    selection: PodSelection | None
    asked_pools: Sequence[str]
    items: Sequence[WeighedRemoval]  # oldest first
    other_evictions: Sequence[PodEviction]  # those that belong to no removal
    causes: Sequence[RemovalCause]  # of all but consolidation, the most pressing first
    total: RemovalTally
    pools: Mapping[str, RemovalTally]
    workloads: Mapping[Ref, RemovalTally]
    cascades: Sequence[Cascade]
    no_minimum_saving: bool  # whether a cascade's pool replaces a node for any saving
    rolled_back: int
    surprises: Mapping[Removal, Sequence[Surprise]]
    calming: Sequence[Calming]
    cut_short: bool = False  # whether the evidence goes on after `end`

    def position(self, at: float) -> float:
        """Return where a moment lies in the period, from 0 to 1."""
        start, end = self.start or 0.0, self.end or 0.0
        return min(max((at - start) / (end - start), 0.0), 1.0) if end > start else 1.0

    def timeline(self, cells: int) -> dict[str, list[int]]:
        """Return, for each reason, the number of removals in each of so many equal parts of the period."""
        lanes: dict[str, list[int]] = {reason: [0] * cells for reason in self.total.nodes_by_reason}
        for item in self.items:
            lanes[item.removal.reason][min(int(self.position(item.removal.decided_at) * cells), cells - 1)] += 1
        return lanes


def analyze_history(snapshot: Snapshot, pricing: PricingData, request: HistoryRequest) -> HistoryReport:
    # What is assumed of the controller bears on verdicts, and the past has none.
    bearing = tuple(warning for warning in snapshot.warnings if not isinstance(warning, Assumption))
    snapshot = replace(snapshot, warnings=bearing)
    return history_of(Engine(snapshot, pricing), request)


def history_of(engine: Engine, request: HistoryRequest) -> HistoryReport:
    record, coverage = KarpenterRecord(engine), coverage_of(engine.snapshot)
    start, end = coverage.whole or (None, None)
    latest = inf if request.until is None else request.until
    if start and latest < start:
        raise ConsolidateError(f"--now is before the log and the events, which begin at {format_time(start)}")
    if coverage.events and latest < coverage.events[0]:
        coverage = replace(coverage, events=None)
    cut_short = end is not None and latest < end
    end = latest if cut_short else end
    earliest = max(end or 0.0, engine.now) - request.since if request.since else 0.0
    if start:
        start = min(max(start, earliest), end or start)
    node, selection = _target(engine, record, request)
    known_pools = {*engine.snapshot.pools, *(each.life.pool for each in record.removals)} - {""}
    check_pool_names(request.pools, sorted(known_pools))

    begun = (each for each in record.removals if each.decided_at <= latest)
    recent = [each for each in begun if (each.life.removed_at or each.decided_at) >= earliest]
    weigher = RemovalWeigher(record, selection)
    asked = _asked_about(record, recent, request.pools, node)
    items = [weigher.weigh(each) for each in asked if each.decided_at <= latest]
    if selection:
        items = [item for item in items if item.evictions]
    removals = [item.removal for item in items]
    cascades = weigher.cascades(_moves_of(removals))
    others = [
        each for each in _others_asked_about(record, request.pools, node, selection) if earliest <= each.at <= latest
    ]
    finder = CauseFinder(engine, record, recent, weigher.unused, selection)
    return HistoryReport(
        snapshot=engine.snapshot,
        coverage=coverage,
        start=start,
        end=end,
        node=node,
        selection=selection,
        asked_pools=request.pools,
        items=items,
        other_evictions=others,
        causes=finder.causes(items, others),
        total=weigher.tally(items),
        pools=weigher.by_pool(items),
        workloads=weigher.by_workload(items),
        cascades=cascades,
        no_minimum_saving=any(_replaces_for_any_saving(engine.snapshot, each) for each in cascades),
        rolled_back=0 if selection or request.pools else _count_rolled_back(record, earliest, latest, node),
        surprises=_surprises(record, removals, thorough=node is not None),
        calming=calming_for(engine, _move_figures(weigher, recent, removals), hours_observed=_hours(start, end)),
        cut_short=cut_short,
    )


def _hours(start: float | None, end: float | None) -> float:
    return (end - start) / 3600 if start and end else 0


def _asked_about(
    record: KarpenterRecord, recent: Sequence[Removal], pools: Sequence[str], node: str | None
) -> list[Removal]:
    in_pools = [each for each in recent if not pools or each.life.pool in pools]
    if not node:
        return in_pools
    if of_node := [each for each in in_pools if node in (each.life.node, each.life.claim)]:
        return of_node
    unpaired = record.departed.get(node)
    return [unpaired] if unpaired and unpaired.life.counted_as_node else []


def _others_asked_about(
    record: KarpenterRecord, pools: Sequence[str], node: str | None, selection: PodSelection | None
) -> Iterator[PodEviction]:
    for each in record.other_evictions:
        life = each.life or NodeLife()
        if (pools and life.pool not in pools) or (node and node not in (each.node, life.claim)):
            continue
        if each.daemon and not (selection and selection.workload):
            continue
        if selection is None or selection.matches(each.pod, each.workload):
            yield each


def _moves_of(removals: Sequence[Removal]) -> list[Move]:
    return list(dict.fromkeys(each.move for each in removals if each.move))


def _move_figures(weigher: RemovalWeigher, recent: Sequence[Removal], shown: Sequence[Removal]) -> list[MoveFigures]:
    """A calmer setting also holds back moves that were not asked about, so every recent one is weighed."""
    wanted = set(_moves_of(shown))
    moves = [move for move in _moves_of(recent) if move.consolidates]
    return [each for move in moves for each in weigher.move_figures(move, wanted=move in wanted)]


def _replaces_for_any_saving(snapshot: Snapshot, cascade: Cascade) -> bool:
    pool = snapshot.pools.get(cascade.moves[0].nodes[0].pool)
    return pool is None or pool.policy != "Balanced"


def _count_rolled_back(record: KarpenterRecord, earliest: float, latest: float, node: str | None) -> int:
    commands = [command for command in record.rolled_back if earliest <= command.at <= latest]
    if node is None:
        return len(commands)
    return sum(any(node in (each.node, each.claim) for each in command.nodes) for command in commands)


def _target(engine: Engine, record: KarpenterRecord, request: HistoryRequest) -> tuple[str | None, PodSelection | None]:
    if request.target is not None and not names_workload(request.target):
        if request.namespace:
            raise UsageError(f"-n goes with a workload, such as deployment/{request.target}, and not with a node")
        return find_node(engine, request.target, record.names), None
    if request.target is None and request.namespace is None:
        return None, None
    if not (engine.snapshot.pods or engine.snapshot.events):
        raise ConsolidateError("only events tell which pods were evicted: add a snapshot with a second -f")
    known = selectable(engine.snapshot)
    known.update(ref for each in record.every_eviction for ref in (each.pod, each.workload))
    return None, select_pods(known, request.target, request.namespace)


def _is_percentage(surprise: Surprise) -> bool:
    return isinstance(surprise, WithinBudget) and surprise.nodes.endswith("%")


def _surprises(
    record: KarpenterRecord, removals: Sequence[Removal], *, thorough: bool
) -> dict[Removal, Sequence[Surprise]]:
    if thorough:
        return {removal: surprises_of(record, removal) for removal in removals[-_NAMESAKES_EXPLAINED:]}
    for removal in reversed(removals[-_BUDGETS_CHECKED:]):
        # A percentage is the default, and is seldom taken for a rate.
        found = [each for each in budget_surprises(record, removal) if not _is_percentage(each)]
        if found:
            return {removal: found}
    return {}
