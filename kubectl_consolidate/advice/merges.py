"""Groups of nodes that could merge, but that Karpenter's search of list prefixes does not reach."""

from collections.abc import Iterator, Sequence
from typing import Literal

from kubectl_consolidate.disruption.attempts import STOP_EARLY, Attempts
from kubectl_consolidate.disruption.candidates import Candidate
from kubectl_consolidate.disruption.decisions import Decision
from kubectl_consolidate.disruption.engine import Engine
from kubectl_consolidate.disruption.methods import (
    MAX_BATCH,
    by_provider,
    consolidation_candidates,
    longest_prefix,
    multi_node,
    within_budget,
)
from kubectl_consolidate.edits.base import Edit
from kubectl_consolidate.edits.nodes import ExcludeNode
from kubectl_consolidate.edits.pools import RaiseBudgets
from kubectl_consolidate.scheduling.resources import requested_on
from kubectl_consolidate.value import Value

MAX_SIMULATIONS = 4000
# How many partners in a row may fail before a group is taken as complete.
_PATIENCE = 8


class Merge(Value):
    nodes: Sequence[Candidate]
    decision: Decision
    cause: Literal["spoiled", "budget", "skipped"]
    spoiler: Candidate | None
    spoiler_place: int  # in Karpenter's list, from 1
    change: Edit | None  # what might bring the group within reach


class Merges(Value):
    found: list[Merge]
    cut_short: bool


def missed_merges(engine: Engine) -> Merges:
    """Return groups that share no node. None are missed while Karpenter's own search finds a batch."""
    busy = (candidate for candidate in consolidation_candidates(engine) if not candidate.empty)
    affordable = (each for each in busy if engine.allowance(each.pool.name, "Underutilized").remaining)
    limit = engine.simulations + MAX_SIMULATIONS
    found = []
    for listed in by_provider(affordable).values():
        if multi_node(engine, listed, Attempts()) is None:
            merges = [_explained(engine, listed, *group) for group in _groups(engine, listed, limit)]
            served = {node.pool.name for merge in merges for node in merge.nodes}
            for pool in sorted({each.pool.name for each in listed} - served):
                if merge := _behind_budget(engine, [each for each in listed if each.pool.name == pool], limit):
                    merges.append(merge)
            found += merges
    found.sort(key=lambda merge: -merge.decision.savings.total if merge.decision.savings else 0)
    return Merges(found, engine.simulations >= limit)


def _behind_budget(engine: Engine, candidates: Sequence[Candidate], limit: int) -> Merge | None:
    """Return what Karpenter's search would find in one NodePool, if its budget were doubled often enough.

    Growing a group from a pair misses nodes so small that it takes several to pay for a larger one.
    """
    pool = candidates[0].pool
    most = min(len(candidates), MAX_BATCH)
    allowed = int(min(engine.allowance(pool.name, "Underutilized").remaining, most))
    while allowed < most and engine.simulations < limit:
        allowed = min(2 * allowed, most)
        if command := longest_prefix(engine, candidates[:allowed], Attempts()):
            roomier = RaiseBudgets.to_make_room(engine, pool, "Underutilized", nodes=allowed)
            decision = engine.evaluate_batch(command.candidates, STOP_EARLY)
            return Merge(command.candidates, decision, "budget", None, 0, roomier)
    return None


def _groups(engine: Engine, candidates: Sequence[Candidate], limit: int) -> Iterator[tuple[list[Candidate], Decision]]:
    """Grow groups greedily, from the emptiest node. Partners from its own pool come first."""

    def fullness(candidate: Candidate) -> float:
        requested, allocatable = requested_on(candidate.pods, engine.rules), candidate.state.allocatable
        return max(requested.get(name, 0) / (allocatable.get(name) or 1) for name in ("cpu", "memory"))

    free = sorted(candidates, key=fullness)
    while len(free) > 1 and engine.simulations < limit:
        group, best, failures = [free.pop(0)], None, 0
        for partner in sorted(free, key=lambda each: each.pool.name != group[0].pool.name):
            if failures == _PATIENCE or len(group) == MAX_BATCH or engine.simulations >= limit:
                break
            decision = engine.evaluate_batch([*group, partner], STOP_EARLY)
            if decision.moves and (best is None or decision.beats(best)):
                group, best, failures = [*group, partner], decision, 0
                free.remove(partner)
            else:
                failures += 1
        if best:
            yield sorted(group, key=lambda candidate: candidate.order), best


def _explained(engine: Engine, listed: Sequence[Candidate], group: list[Candidate], decision: Decision) -> Merge:
    for pool in {candidate.pool.name: candidate.pool for candidate in group}.values():
        needed = sum(candidate.pool is pool for candidate in group)
        if needed > engine.allowance(pool.name, "Underutilized").remaining:
            roomier = RaiseBudgets.to_make_room(engine, pool, "Underutilized", nodes=needed)
            return Merge(group, decision, "budget", None, 0, roomier)
    tried = list(within_budget(engine, listed, "Underutilized"))
    ahead = [each for each in tried if each not in group and each.order < group[-1].order]
    if not ahead:
        return Merge(group, decision, "skipped", None, 0, None)
    spoiler = next(
        (each for each in ahead[:_PATIENCE] if not engine.evaluate_batch([each], STOP_EARLY).moves), ahead[0]
    )
    change = None if spoiler.state.planned else ExcludeNode(spoiler.state.ref)
    return Merge(group, decision, "spoiled", spoiler, tried.index(spoiler) + 1, change)
