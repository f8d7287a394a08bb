"""`history`: the removals that were asked about, and what they come to."""

from collections.abc import Mapping, Sequence
from math import inf

from kubectl_consolidate.advice.prevention import Calming, calming_for
from kubectl_consolidate.analysis.history.causes import CauseFinder, RemovalCause
from kubectl_consolidate.analysis.history.worth import (
    Cascade,
    RemovalTally,
    WeighedRemoval,
    by_workload,
    cascades,
    move_figures,
    tallies,
    tally,
    weigh,
)
from kubectl_consolidate.analysis.selection import (
    PodSelection,
    check_pool_names,
    find_node,
    names_workload,
    select_pods,
    selectable,
)
from kubectl_consolidate.analysis.why.observations import looping_pools
from kubectl_consolidate.catalog.pricing_data import PricingData
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.recording import LoggedCommand, Period
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.times import format_time
from kubectl_consolidate.disruption.engine import Engine
from kubectl_consolidate.errors import ConsolidateError, UsageError
from kubectl_consolidate.findings.surprises import Surprise, WithinBudget
from kubectl_consolidate.findings.warnings import Assumption
from kubectl_consolidate.grouping import grouped
from kubectl_consolidate.history.lives import NodeLife
from kubectl_consolidate.history.record import KarpenterRecord, PodEviction
from kubectl_consolidate.history.removals import Removal
from kubectl_consolidate.history.savings import PastPrices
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


class HistoryScope(Value):
    """What a report is about: a period, and the nodes or pods that were asked for."""

    node: str | None
    selection: PodSelection | None
    pools: Sequence[str]
    earliest: float  # by --since
    latest: float  # by --now
    start: float  # of the evidence between those. It is 0, as is the end, if there is none at all
    end: float
    events: Period | None  # the time that events cover
    cut_short: bool  # whether the evidence goes on after `end`

    def has_node(self, life: NodeLife) -> bool:
        return (not self.pools or life.pool in self.pools) and self.node in (None, life.node, life.claim)

    def has_eviction(self, eviction: PodEviction) -> bool:
        selection, life = self.selection, eviction.life or NodeLife(node=eviction.node)
        if not (self.earliest <= eviction.at <= self.latest and self.has_node(life)):
            return False
        if eviction.daemon and not (selection and selection.workload):
            return False
        return selection is None or selection.matches(eviction.pod, eviction.workload)

    def has_command(self, command: LoggedCommand) -> bool:
        """Return whether a command is known to be in scope. The log names neither its pool nor its pods."""
        if self.selection or self.pools or not self.earliest <= command.at <= self.latest:
            return False
        return self.node is None or any(self.node in (each.node, each.claim) for each in command.nodes)


class HistoryReport(Value):
    """The answer of `history`."""

    snapshot: Snapshot
    scope: HistoryScope
    items: Sequence[WeighedRemoval]  # oldest first
    other_evictions: Sequence[PodEviction]  # those that belong to no removal
    causes: Sequence[RemovalCause]  # of all but consolidation, the most pressing first
    total: RemovalTally
    pools: Mapping[str, RemovalTally]
    workloads: Mapping[Ref, RemovalTally]
    cascades: Sequence[Cascade]
    rolled_back: int
    surprises: Mapping[Removal, Sequence[Surprise]]
    calming: Sequence[Calming]

    def timeline(self, cells: int) -> dict[str, list[int]]:
        """Return, for each reason, the number of removals in each of so many equal parts of the period."""
        start, end = self.scope.start, self.scope.end
        lanes: dict[str, list[int]] = {reason: [0] * cells for reason in self.total.nodes_by_reason}
        for item in self.items:
            share = max(item.removal.decided_at - start, 0) / (end - start) if end > start else 1
            lanes[item.removal.reason][min(int(share * cells), cells - 1)] += 1
        return lanes


def analyze_history(snapshot: Snapshot, pricing: PricingData, request: HistoryRequest) -> HistoryReport:
    # What is assumed of the controller bears on verdicts, and the past has none.
    bearing = tuple(warning for warning in snapshot.warnings if not isinstance(warning, Assumption))
    engine = Engine(replace(snapshot, warnings=bearing), pricing)
    record, prices = KarpenterRecord(engine), PastPrices(engine)
    scope = _scope_of(request, engine, record)
    recent = _recent(record, scope)
    # A calmer setting also holds back moves that were not asked about, so every recent one is weighed.
    weighed = list(weigh(record, prices, recent, scope.selection))
    only_named = scope.selection is not None
    items = [item for item in weighed if scope.has_node(item.removal.life) and (item.evictions or not only_named)]
    moves = dict.fromkeys(item.removal.move for item in items if item.removal.move)
    others = list(filter(scope.has_eviction, record.other_evictions))
    figures = list(move_figures(record, weighed, moves, only_named=only_named))
    return HistoryReport(
        snapshot=engine.snapshot,
        scope=scope,
        items=items,
        other_evictions=others,
        causes=CauseFinder(record, recent, looping_pools(engine, record)).causes(items, others, scope.selection),
        total=tally(items, only_named=only_named),
        pools=tallies(grouped(items, lambda item: item.removal.life.pool), only_named=only_named),
        workloads=tallies(by_workload(items), only_named=True),
        cascades=list(cascades(moves, prices, engine.snapshot.pools)),
        rolled_back=sum(
            scope.has_command(move.logged) for move in record.logged_moves if move.logged and not move.nodes
        ),
        surprises=_surprises(record, [item.removal for item in items], thorough=scope.node is not None),
        calming=calming_for(engine, figures, hours_observed=(scope.end - scope.start) / 3600),
    )


def _scope_of(request: HistoryRequest, engine: Engine, record: KarpenterRecord) -> HistoryScope:
    snapshot = engine.snapshot
    # An event expires a fixed time after its last occurrence, so none is missing after the oldest of those.
    oldest = next((event.last_at for event in snapshot.events if event.last_at), None)
    events = Period(oldest, max(snapshot.now, snapshot.events[-1].last_at)) if oldest else None
    first = min((each.start for each in (snapshot.log, events) if each), default=0.0)
    last = max((each.end for each in (snapshot.log, events) if each), default=0.0)
    latest = inf if request.until is None else request.until
    if latest < first:
        raise ConsolidateError(f"--now is before the log and the events, which begin at {format_time(first)}")
    if events and latest < events.start:
        events = None
    end = min(last, latest)
    earliest = max(end, snapshot.now) - request.since if request.since else 0.0
    start = min(max(first, earliest), end)
    node, selection = _target(engine, record, request)
    check_pool_names(request.pools, sorted({*snapshot.pools, *(each.life.pool for each in record.removals)} - {""}))
    return HistoryScope(node, selection, request.pools, earliest, latest, start, end, events, latest < last)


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


def _recent(record: KarpenterRecord, scope: HistoryScope) -> list[Removal]:
    """Return the removals of the period. A NodeClaim for which its Node stands is one only if it is asked for."""
    asked = record.departed.get(scope.node) if scope.node else None
    removals = [*record.removals, asked] if asked and asked.life.counted_as_node else record.removals
    begun = (each for each in removals if each.decided_at <= scope.latest)
    return [each for each in begun if (each.life.removed_at or each.decided_at) >= scope.earliest]


def _surprises(record: KarpenterRecord, removals: list[Removal], *, thorough: bool) -> dict[Removal, list[Surprise]]:
    if thorough:
        return {removal: surprises_of(record, removal) for removal in removals[-_NAMESAKES_EXPLAINED:]}
    for removal in reversed(removals[-_BUDGETS_CHECKED:]):
        found = budget_surprises(record, removal)
        # A percentage is the default, and is seldom taken for a rate.
        found = [each for each in found if not (isinstance(each, WithinBudget) and each.nodes.endswith("%"))]
        if found:
            return {removal: found}
    return {}
