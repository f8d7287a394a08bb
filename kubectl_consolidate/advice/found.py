"""What the search for changes is asked, and what it finds."""

from collections.abc import Mapping, Sequence
from typing import Literal

from kubectl_consolidate.advice.gains import Gain
from kubectl_consolidate.advice.playbacks import Changes
from kubectl_consolidate.advice.risk import Risk, RiskLevel
from kubectl_consolidate.catalog.money import Money
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.playback.ranges import Range
from kubectl_consolidate.value import Value

# A candidate is chosen if it is in the sequence or among the decisions. It is not tested if the work ran out first,
# if its nodes have no price, or if the replays could not tell its saving from chance.
CandidateStatus = Literal["chosen", "no-gain", "not-tested", "excluded"]


class SearchLimits(Value):
    """Work is counted in simulations and not in time, so that the same input gives the same answer."""

    work: int = 22_000
    work_per_node: int = 10
    replays: int = 6  # the most seeds that the sequence's figures rest on
    replays_alone: int = 3  # the same for any other change
    replays_for_harm: int = 16  # the most seeds on which the sequence is checked for harm, however few the trials
    entries: int = 8  # the most changes in the sequence
    least_saving: float = 5.0  # a month
    eviction_cost: float = 1.0  # what a change must save a month, for each pod that it stops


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
    sequence: Sequence[SequenceEntry]
    decisions: Sequence[PricedFix]  # above `max_risk` or by hand, each alone on top of the sequence; the best first
    fixes: Sequence[FixAlone]  # only if asked for; the best first
    max_risk: RiskLevel
    statuses: Mapping[Changes, CandidateStatus]
    estimates: Mapping[Changes, Gain]  # of each candidate that was tried, alone where the one path ends
    simulations: int
    within_chance: int  # the changes that were chosen, and whose saving the replays did not bear out
    lacks_prices: bool = False  # of some nodes

    def count(self, status: CandidateStatus) -> int:
        return list(self.statuses.values()).count(status)
