"""The changes that might free the nodes that a plan leaves, the most promising first."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import product

from kubectl_consolidate.advice.merges import Merge
from kubectl_consolidate.advice.offers import Cause, ExplainedNode
from kubectl_consolidate.advice.playbacks import Changes
from kubectl_consolidate.advice.proposals import proposals
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.edits.base import Edit
from kubectl_consolidate.edits.nodes import DeleteNodeClaim
from kubectl_consolidate.edits.pools import SetConsolidateAfter, needs_copy_of_pool
from kubectl_consolidate.findings.lifecycle import Deleting
from kubectl_consolidate.findings.outranking import LaunchRefused, NodeUnhealthy
from kubectl_consolidate.findings.pool_blockers import ConsolidateAfter
from kubectl_consolidate.findings.stalls import ClusterNotSynced
from kubectl_consolidate.playback.plan import Plan

# The consolidateAfter to try in place of one that outlasts the horizon.
_SHORT_TIMER = 300.0
# Guesses at the share of a node's price that a change saves. They only decide what is tried first.
# A proposal usually buys a somewhat cheaper node, if it works at all.
_PROPOSAL_DIVISOR = 4
# A node that stays even when unblocked can only merge with another, which is a long shot.
_MERGE_DIVISOR = 200
# A node with more blockers than this is left alone.
_MOST_BLOCKERS = 3


def _options(cause: Cause) -> list[Edit]:
    # The plan cannot tell when a job ends, but it does end: killing it would save only the wait.
    if cause.awaits_job:
        return []
    return [fix.change for fix in cause.fixes]


def _shorter_wait(cause: Cause) -> list[Edit]:
    """Return a shorter timer, for one that is still running when the plan ends and so has outlasted the horizon."""
    finding = cause.finding
    if isinstance(finding, ConsolidateAfter) and finding.consolidate_after_seconds > _SHORT_TIMER:
        return [SetConsolidateAfter(finding.pool.name, _SHORT_TIMER)]
    return []


def _ideas(plan: Plan, report: ExplainedNode) -> Iterator[tuple[Changes, float]]:
    """Yield the sets of changes that might free a node, each with a guess at its worth."""
    price = report.price.total if report.price else 0.0
    for cause in report.causes:
        if isinstance(cause.finding, NodeUnhealthy) and cause.finding.is_dead:
            if cause.fixes and cause.finding.clears == "never":
                yield tuple(_options(cause)), price
            return
    # Each blocker needs one of its options. A stuck drain ends once the other blockers are lifted.
    standing = [cause for cause in report.blockers if not cause.cleared_earlier]
    needs = [_options(cause) or _shorter_wait(cause) for cause in standing if not isinstance(cause.finding, Deleting)]
    if len(needs) <= 1:
        for changes in product(*needs, _options_once_unblocked(plan, report)):
            yield changes, price / (_PROPOSAL_DIVISOR * len(changes))
    if 0 < len(needs) <= _MOST_BLOCKERS:
        for changes in product(*needs):
            yield tuple(dict.fromkeys(changes)), _worth_of_unblocking(report, price)
    for cause in report.causes:
        if isinstance(cause.finding, ClusterNotSynced) and plan.stall and cause.fixes:
            claims = [DeleteNodeClaim(ref.name) for ref in cause.finding.objects if ref.kind == "NodeClaim"]
            yield tuple(claims or _options(cause)), price
        elif isinstance(cause.finding, LaunchRefused):
            yield tuple(_options(cause)), price


def _options_once_unblocked(plan: Plan, report: ExplainedNode) -> list[Edit]:
    """Return what might move a node that Karpenter would keep even if nothing blocked it."""
    outcome = report.outcome
    if outcome is None or outcome.decision.moves:
        return []
    proposed = proposals(plan.end, outcome.candidate, outcome.decision, outcome.near_misses)
    return proposed + [change for cause in outcome.causes for change in _options(cause)]


def _worth_of_unblocking(report: ExplainedNode, price: float) -> float:
    if report.savings:
        return report.savings.total
    return price if report.state.deleting else price / _MERGE_DIVISOR


def _tie_break(changes: Changes) -> list[tuple[object, ...]]:
    """Order by each change in turn. A pair comes before its first change alone."""
    return [*((0, change.sort_key) for change in changes), (1,)]


def candidate_changes(
    snapshot: Snapshot, plan: Plan, reports: Iterable[ExplainedNode], merges: Iterable[Merge]
) -> dict[Changes, list[str]]:
    """Return the candidates, the most promising first, each with the nodes that it is meant for."""
    promise: defaultdict[Changes, float] = defaultdict(float)
    meant_for: defaultdict[Changes, list[str]] = defaultdict(list)
    for report in reports:
        for changes, worth in _ideas(plan, report):
            # No command can reach a node that only the plan has launched.
            if not (report.state.planned and any(change.target == report.state.ref for change in changes)):
                promise[changes] += worth
                meant_for[changes].append(report.state.name)
    for merge in merges:
        if merge.change and merge.decision.savings:
            promise[merge.change,] += merge.decision.savings.total
            meant_for[merge.change,] += (candidate.name for candidate in merge.nodes)
    possible = [changes for changes in promise if not any(needs_copy_of_pool(each, snapshot) for each in changes)]
    ordered = sorted(possible, key=lambda changes: (-promise[changes], _tie_break(changes)))
    return {changes: meant_for[changes] for changes in ordered}
