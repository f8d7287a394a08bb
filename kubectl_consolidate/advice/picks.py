"""What a search for changes is asked and finds, and how it judges whether a change pays and is safe enough."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal

from kubectl_consolidate.advice.playbacks import Changes, Gain, Stage
from kubectl_consolidate.advice.risk import Risk, RiskLevel
from kubectl_consolidate.advice.wording import FixWriter
from kubectl_consolidate.catalog.money import Money, known_sum
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.owners import workload_of
from kubectl_consolidate.cluster.rules import rules_of
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.state import join_nodes
from kubectl_consolidate.playback.impact import Impact
from kubectl_consolidate.playback.ranges import Range, around, money_range
from kubectl_consolidate.text.units import HOURS_PER_MONTH
from kubectl_consolidate.value import Value, asdict, replace

# A candidate is chosen if it is in the sequence or among the decisions. It is not tested if the work ran out first,
# if its nodes have no price, or if the replays could not tell its saving from chance.
CandidateStatus = Literal["chosen", "no-gain", "not-tested", "excluded"]

# Each level of risk counts for this much less, so that a safer change leads if it saves nearly as much.
_RISK_DISCOUNT = 0.85


class SearchLimits(Value):
    """The limits of a search. Work is counted in simulations, not time, so the same input gives the same answer."""

    work: int = 22_000
    work_per_node: int = 10
    replays: int = 6  # the most seeds that the sequence's figures rest on
    replays_alone: int = 3  # the same for any other change
    replays_for_harm: int = 16  # the most seeds on which the sequence is checked for harm, however few the trials
    entries: int = 8  # the most changes in the sequence
    least_saving: float = 5.0  # a month
    eviction_cost: float = 1.0  # what a change must save a month, for each pod that it stops

    def work_for(self, snapshot: Snapshot) -> int:
        return self.work + self.work_per_node * len(snapshot.claims)


class SearchRequest(Value):
    max_risk: RiskLevel = RiskLevel.RESTARTS  # of any change in the sequence
    excluded: Sequence[Ref] = ()
    prices_alone: bool = False  # whether to also price each fix without the sequence
    limits: SearchLimits = SearchLimits()
    lists_decisions: bool = True


class PricedFix(Value):
    """One change, or several that help only together. Its figures are those of the whole cluster."""

    changes: Changes
    savings: Range[Money]
    evictions: Range[int]  # more than without it
    risk: Risk
    nodes: list[str]  # those of today that it holds, and that then go
    replayed: bool  # if not, its figures are an estimate, from making it where the plan ends
    can_be_pasted: bool


class SequenceEntry(PricedFix):
    """A fix on top of those before it."""

    total: Money  # the sum of the savings so far
    final_price: Range[Money]


class FixAlone(PricedFix):
    on_path: Money  # what it saves on the one path


class FixSearch(Value):
    """All that a search finds."""

    sequence: Sequence[SequenceEntry]
    decisions: Sequence[PricedFix]  # above `max_risk` or by hand, each alone on top of the sequence; the best first
    fixes: Sequence[FixAlone]  # only if asked for; the best first
    max_risk: RiskLevel
    statuses: Mapping[Changes, CandidateStatus]
    simulations: int
    within_chance: int  # the changes that were chosen, and whose saving the replays did not bear out
    lacks_prices: bool = False  # of some nodes

    def count(self, status: CandidateStatus) -> int:
        return list(self.statuses.values()).count(status)


class Pick(Value):
    """A candidate with what it gains."""

    candidate: Changes
    changes: Changes  # those of the candidate that no earlier pick has made
    gain: Gain
    nodes: list[str]  # those of today that it holds, and that then go

    def with_impact(self, impact: Sequence[Impact]) -> "Pick":
        return replace(self, gain=self.gain.with_impact(impact))

    def with_figures(self, gain: Gain) -> "Pick":
        """Return it with a replay's figures, and the impact that it is known to have."""
        return replace(self, gain=replace(gain, impact=self.gain.impact))

    @property
    def fields(self) -> frozenset[tuple[str, Ref]]:
        """What it edits. Picks that edit the same are alternatives."""
        return frozenset((change.kind, change.target) for change in self.changes)


class Judge:
    """The rules by which a change that was played pays, and is safe enough to advise."""

    def __init__(self, today: Snapshot, request: SearchRequest) -> None:
        self._today = today
        self._request = request
        self._excluded = _excluded_objects(today, request.excluded)
        self._writer = FixWriter(today)
        self.rater = self._writer.rater

    def worth(self, gain: Gain) -> float:
        """Return what a change saves a month, less what its evictions count for."""
        return gain.mean.total * HOURS_PER_MONTH - self._request.limits.eviction_cost * gain.pods_stopped

    def pays(self, gain: Gain) -> bool:
        saving = gain.promised if gain.replayed else gain.mean
        is_enough = saving.total * HOURS_PER_MONTH >= self._request.limits.least_saving
        return gain.like_for_like and is_enough and not gain.may_raise_bill and self.worth(gain) > 0

    def can_be_pasted(self, changes: Changes) -> bool:
        return all(self._writer.word(change, impact=()).command for change in changes)

    def may_be_in_sequence(self, changes: Changes, impact: Sequence[Impact]) -> bool:
        # After a change that has no command, the figures could not be relied on.
        return self.rater.risk_of(changes, impact).level <= self._request.max_risk and self.can_be_pasted(changes)

    def excludes(self, changes: Changes, impact: Sequence[Impact] = (), nodes_removed: Sequence[str] = ()) -> bool:
        """Return whether changes edit or stop what `--exclude` names. A workload's PDB counts as part of it."""
        if not self._excluded:
            return False
        today = self._today
        touched = [*(each.workload for each in impact), *(Ref("Node", "", name) for name in nodes_removed)]
        for change in changes:
            touched += (*change.targets, change.target_in(today), *change.reach(today).unprotected)
        namespaces = (Ref("Namespace", "", ref.namespace) for ref in touched)
        return not self._excluded.isdisjoint((*touched, *namespaces, *map(today.series.of, touched)))

    def is_excluded(self, pick: Pick) -> bool:
        return self.excludes(pick.changes, pick.gain.impact, pick.nodes)

    def best_first(self, picks: Iterable[Pick]) -> list[Pick]:
        """Order by worth for each change that has to be made."""

        def order(pick: Pick) -> tuple[float, bool, list[tuple[str, Ref, str]]]:
            discount = _RISK_DISCOUNT ** int(self.rater.risk_of(pick.changes, pick.gain.impact).level)
            worth = round(self.worth(pick.gain) * discount / len(pick.changes), 6)
            return -worth, not self.can_be_pasted(pick.changes), [change.sort_key for change in pick.changes]

        return sorted(picks, key=order)

    def needs_all_its_changes(self, pick: Pick, paying: Iterable[Pick]) -> bool:
        """Return whether changes made together save more than some of them, and the others, do apart."""
        whole, apart = set(pick.changes), 0.0
        parts = [each for each in paying if set(each.changes) < whole]
        for part in sorted(parts, key=lambda each: -len(each.changes)):
            if whole.issuperset(part.changes):
                whole.difference_update(part.changes)
                apart += part.gain.mean.total
        return (pick.gain.mean.total - apart) * HOURS_PER_MONTH >= self._request.limits.least_saving

    def after_replay(self, group: Sequence[Pick], replay: Gain) -> Iterator[Pick]:
        """Yield each pick with the impact that the replay of them all showed, unless another of them explains it."""
        reached = {pick.candidate: self._workloads_reached(pick) for pick in group}
        for pick in group:
            others = [each for each in group if each is not pick]
            explained = {(each.workload, each.effect) for other in others for each in other.gain.impact}
            elsewhere = {ref for other in others for ref in reached[other.candidate]} - reached[pick.candidate]
            unexplained = (each for each in replay.impact if (each.workload, each.effect) not in explained)
            yield pick.with_impact([each for each in unexplained if each.workload not in elsewhere])

    def _workloads_reached(self, pick: Pick) -> set[Ref]:
        nodes = (node for change in pick.changes for node in self.rater.nodes_in(change.reach(self._today)))
        return {workload_of(pod, self._today.workloads) for node in nodes for pod in node.pods}

    def priced(self, changes: Changes, gain: Gain, nodes: Sequence[str] = ()) -> PricedFix:
        return PricedFix(
            changes=changes,
            savings=gain.savings_range,
            evictions=gain.evictions_range,
            risk=self.rater.risk_of(changes, gain.impact),
            nodes=list(nodes),
            replayed=gain.replayed,
            can_be_pasted=self.can_be_pasted(changes),
        )

    def shared_out(
        self, group: Sequence[Pick], gain: Gain, after: Stage, unchanged: Money, total: Money
    ) -> Iterator[SequenceEntry]:
        """Give each pick a share of one replay's figures, by what it gained when it was chosen.

        `unchanged` is where the plan usually ends, and `total` is what earlier entries save.
        """
        prices = [each.outcome.final_price for each in after.results]
        saved, share_left = _saving_to_promise(unchanged.minus(total), gain, prices), 1.0
        for pick in group:
            share = pick.gain.mean.total / known_sum(each.gain.mean for each in group).total
            of_evictions = (pick.gain.pods_stopped + 1) / sum(each.gain.pods_stopped + 1 for each in group)
            savings = [each.times(share) for each in gain.savings]
            evictions = [round(each * of_evictions) for each in gain.evictions]
            own = replace(gain, savings=savings, evictions=evictions, impact=pick.gain.impact)
            fix = self.priced(pick.changes, own, pick.nodes)
            fix = replace(fix, savings=around(saved.times(share), fix.savings))
            total, share_left = known_sum((total, fix.savings.median)), share_left - share
            ends = [
                known_sum((price, each.times(share_left))) for price, each in zip(prices, gain.savings, strict=True)
            ]
            final_price = around(unchanged.minus(total), money_range(ends))
            yield SequenceEntry(**asdict(fix), total=total, final_price=final_price)


def _saving_to_promise(start: Money, gain: Gain, prices: Sequence[Money]) -> Money:
    """Return the cautious saving, held to a cost that the replays could end at."""
    ordered = sorted(prices, key=lambda each: each.total)
    end = sorted((ordered[0], start.minus(gain.promised), ordered[-1]), key=lambda each: each.total)[1]
    return start.minus(end) if start.total > end.total else gain.promised


def _excluded_objects(snapshot: Snapshot, excluded: Sequence[Ref]) -> set[Ref]:
    """Add to the excluded objects each pod's workload, and each NodePool's nodes with the workloads on them."""
    objects = set(excluded)
    pods = [pod for pod in snapshot.pods if pod.ref in objects] if excluded else []
    if pools := {ref.name for ref in excluded if ref.kind == "NodePool"}:
        for state in join_nodes(snapshot, rules_of(snapshot)):
            if state.pool_name in pools:
                objects |= {state.ref, Ref("NodeClaim", "", state.claim.name if state.claim else "")}
                pods += (pod for pod in state.pods if pod.reschedulable)
    return objects | {workload_of(pod, snapshot.workloads) for pod in pods}
