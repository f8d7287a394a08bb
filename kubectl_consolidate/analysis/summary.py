"""`summary`: a plan reduced to the few figures that are shown for each of several clusters."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Literal, get_args

from kubectl_consolidate.advice.picks import FixSearch
from kubectl_consolidate.analysis.plan.causes import is_chosen
from kubectl_consolidate.analysis.plan.report import PlanReport, Total
from kubectl_consolidate.catalog.bill import Commitments
from kubectl_consolidate.catalog.money import Money
from kubectl_consolidate.catalog.pricing_data import PriceSource
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.state import NodeState
from kubectl_consolidate.findings.base import Blocker
from kubectl_consolidate.findings.lifecycle import Deleting
from kubectl_consolidate.findings.outranking import Drifted
from kubectl_consolidate.findings.pool_blockers import ConsolidateAfter
from kubectl_consolidate.findings.stalls import ClusterNotSynced
from kubectl_consolidate.findings.warnings import KindsMissing
from kubectl_consolidate.playback.ranges import Range, sum_of_ranges
from kubectl_consolidate.value import Value, replace

HoldKind = Literal["stall", "drain", "rollout", "drift-loop", "blocked", "protected"]
Doubt = Literal["partial-input", "unpriced", "undecided", "outage", "stalled", "not-tested"]

HOLD_KINDS = get_args(HoldKind)
DOUBTS = get_args(Doubt)

_ABOUT_CHANGES_ONLY = frozenset(("stalled", "not-tested"))
_NOTHING = Range(Money(), Money(), Money())


class HeldNodes(Value):
    """The nodes that one cause holds today, and until someone acts."""

    kind: HoldKind
    code: str
    prices: Sequence[Money | None]  # one for each node, at list price


class ClusterFigures(Value):
    """What one cluster costs and could save, and what holds its nodes.

    A forecast is None on partial input, and where a doubt would otherwise read as "nothing to gain".
    """

    snapshot: Snapshot  # without its objects
    source: PriceSource
    commitments: Commitments | None
    instances: frozenset[str]
    now: Total
    may_lack_nodes: bool
    final_price: Range[Money] | None
    safe_savings: Range[Money] | None
    decision_savings: Range[Money] | None  # of the best one alone: they overlap, so they have no sum
    decision_is_replayed: bool
    decisions: int
    not_tested: int
    held: Sequence[HeldNodes]
    doubts: Sequence[Doubt]

    @property
    def stuck(self) -> list[HeldNodes]:
        return [each for each in self.held if each.kind != "protected"]

    @property
    def needs_action(self) -> bool:
        """Whether something is stuck, or could be without our seeing it."""
        return bool(self.stuck) or "partial-input" in self.doubts or "stalled" in self.doubts

    @property
    def price(self) -> Money | None:
        """What is known of today's cost."""
        return None if self.now.unpriced == self.now.nodes and not self.price_is_whole else self.now.price

    @property
    def price_is_whole(self) -> bool:
        return not (self.now.unpriced or self.may_lack_nodes)

    @property
    def final_price_is_sure(self) -> bool:
        return _ABOUT_CHANGES_ONLY.issuperset(self.doubts)

    @property
    def is_estimate(self) -> bool:
        """Whether a figure rests on an estimated price."""
        forecasts = filter(None, (self.final_price, self.safe_savings, self.decision_savings))
        amounts = [self.now.price, *(each.median for each in forecasts)]
        return any(each.is_estimate for each in amounts)

    def overlaps(self, other: "ClusterFigures") -> bool:
        """Return whether a sum could count a node or a commitment twice."""
        if self.snapshot.context and self.snapshot.context == other.snapshot.context:
            return True
        own, others = (each.commitments.each if each.commitments else () for each in (self, other))
        return bool(self.instances & other.instances) or any(each in others for each in own)


class ClusterSummary(Value):
    name: str
    figures: ClusterFigures | None = None
    error: str = ""  # why there are no figures


def first_overlap(clusters: Sequence[ClusterSummary]) -> tuple[str, str] | None:
    for one, other in combinations(clusters, 2):
        if one.figures and other.figures and one.figures.overlaps(other.figures):
            return one.name, other.name
    return None


def summarize(report: PlanReport) -> ClusterFigures:
    snapshot, search, now = report.snapshot, report.search, report.total_before
    doubts = list(_doubts(report, search))
    unchanged = None if doubts else _NOTHING
    best = next(iter(report.decisions), None)
    is_known = report.final_price.median != now.price or _ABOUT_CHANGES_ONLY.issuperset(doubts)
    figures = ClusterFigures(
        snapshot=Snapshot(snapshot.now, snapshot.context, snapshot.settings, warnings=snapshot.warnings),
        source=report.engine.pricing.source,
        commitments=report.engine.pricing.commitments,
        instances=frozenset(claim.provider_id for claim in snapshot.claims if claim.provider_id),
        now=now,
        may_lack_nodes=not _lacking_kinds(snapshot).isdisjoint(("Node", "NodeClaim")),
        final_price=report.final_price if is_known else None,
        safe_savings=sum_of_ranges([each.savings for each in report.sequence]) if report.sequence else unchanged,
        decision_savings=best.savings if best else unchanged,
        decision_is_replayed=best is None or best.replayed,
        decisions=len(report.decisions),
        not_tested=search.count("not-tested") if search else 0,
        held=_held_nodes(report),
        doubts=doubts,
    )
    if "partial-input" in doubts:
        return replace(figures, final_price=None, safe_savings=None, decision_savings=None)
    return figures


def _lacking_kinds(snapshot: Snapshot) -> set[str]:
    """Return the kinds that make the input partial. A dump without PDBs may be of a cluster that has none."""
    absent = {kind for each in snapshot.warnings if isinstance(each, KindsMissing) for kind in each.kinds}
    lacking = absent & {"Node", "NodeClaim", "NodePool", "Pod"}
    return lacking.union(snapshot.partial_kinds, snapshot.unreadable.keys() & {"PodDisruptionBudget"})


def _doubts(report: PlanReport, search: FixSearch | None) -> Iterator[Doubt]:
    if _lacking_kinds(report.snapshot):
        yield "partial-input"
    elif report.is_undecided:
        yield "undecided"
    if report.unpriced:
        yield "unpriced"
    if report.outage:
        yield "outage"
    if report.engine.sync.lasting:
        yield "stalled"
    if search is None or search.count("not-tested"):
        yield "not-tested"


def _held_nodes(report: PlanReport) -> list[HeldNodes]:
    """Group the nodes by what holds them. A stall comes first, and its nodes may be under one other cause too."""
    engine = report.engine
    in_rollouts = dict(_endless_rollouts(report))
    dead = {each.state.name: each.unhealthy for each in report.unhealthy if each.unhealthy and each.unhealthy.is_dead}
    groups: defaultdict[tuple[HoldKind, str], list[Money | None]] = defaultdict(list)
    for name, state in engine.states.items():
        if state.claim is None:
            continue
        price = engine.price_of(state)
        cause: tuple[HoldKind, str] | None
        if engine.sync.is_stalled(state):
            groups["stall", ClusterNotSynced.code].append(price)
        if state.deleting:
            cause = ("drain", Deleting.code) if engine.is_stuck(state) else None
        elif not state.claim.provider_id:
            cause = None  # It has no instance to pay for, and is the cause of a stall.
        elif name in dead:
            cause = "blocked", dead[name].code
        else:
            cause = in_rollouts.get(name) or _lasting_blocker(report, state)
        if cause:
            groups[cause].append(price)
    held = [HeldNodes(kind, code, prices) for (kind, code), prices in groups.items()]
    return sorted(held, key=lambda each: (HOLD_KINDS.index(each.kind), -len(each.prices), each.code))


def _endless_rollouts(report: PlanReport) -> Iterator[tuple[str, tuple[HoldKind, str]]]:
    if report.drift is None:
        return
    for name in report.drift.nodes:
        if report.engine.states[name].pool_name in report.drift.looping_pools:
            yield name, ("drift-loop", Drifted.code)
    for hold in report.drift.holds:
        finding = hold.cause.finding
        # Whoever closes a budget or marks a node means to hold the rollout. Whoever protects a pod does not.
        is_paused = is_chosen(finding) and not (isinstance(finding, Blocker) and finding.held_by_pod)
        if not is_paused:
            yield from ((name, ("rollout", finding.code)) for name in hold.nodes)


def _lasting_blocker(report: PlanReport, state: NodeState) -> tuple[HoldKind, str] | None:
    lasting = [
        each
        for each in report.engine.blockers(state)
        if each.clears == "never" or (isinstance(each, ConsolidateAfter) and state.name in report.churning)
    ]
    # A node that someone protects would stay without its other blockers too.
    if chosen := next(filter(is_chosen, lasting), None):
        return "protected", chosen.code
    return ("blocked", lasting[0].code) if lasting else None
