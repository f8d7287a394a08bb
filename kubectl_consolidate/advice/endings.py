"""Where each trial of a plan ends, kept so that a change can be tried from there."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.playback.plan import Plan, Planner
from kubectl_consolidate.playback.start import snapshot_of
from kubectl_consolidate.playback.trials import TrialMap, TrialOutcome, outcome_of
from kubectl_consolidate.value import Value

# Only the first seeds keep their cluster, which is costly to send between processes.
CLUSTERS_KEPT = 8
# What a plan costs on even the smallest cluster, in simulations.
OVERHEAD = 50


class Ending(Value):
    outcome: TrialOutcome  # of the whole cluster
    shown: TrialOutcome  # of the NodePools that were asked about
    nodes: Sequence[str]  # those that are left
    cluster: Snapshot | None
    failed: Collection[tuple[str, ...]]  # the moves that fail on `cluster`, if it is large
    effort: int

    def left_to_chance(self) -> "Ending":
        """Returns the same ending, marked as one that another seed could change."""
        return replace(self, outcome=replace(self.outcome, by_chance=True))


def ending_of(plan: Plan, pools: Sequence[str] = (), *, keeps_cluster: bool) -> Ending:
    outcome = outcome_of(plan)
    return Ending(
        outcome=outcome,
        shown=outcome_of(plan, pools) if pools else outcome,
        nodes=[each.state.name for each in plan.after],
        cluster=_cluster_at_end(plan) if keeps_cluster else None,
        failed=plan.attempts.failed if keeps_cluster else (),
        effort=plan.effort + OVERHEAD,
    )


def _cluster_at_end(plan: Plan) -> Snapshot:
    if plan.stall and not plan.end.changed:
        # Nothing was played, so the pods that wait for a node have not been looked at.
        return plan.end.snapshot
    return snapshot_of(plan.end, tuple(plan.pending))


def begin_trials(planner: Planner, count: int, pools: Sequence[str], lazy_map: TrialMap) -> Iterable[Ending]:
    """Returns the endings of every seed but the one path's. They are not waited for until they are read."""

    def play(seed: int) -> Ending:
        return ending_of(planner.play(seed), pools, keeps_cluster=seed < CLUSTERS_KEPT)

    return lazy_map(play, range(1, count))


def all_endings(path: Plan, others: Iterable[Ending], count: int, pools: Sequence[str]) -> list[Ending]:
    """Returns the ending of each seed. The first is that of the one path, which is there even if `count` is 0."""
    first = ending_of(path, pools, keeps_cluster=True)
    return [first, *others] if first.outcome.by_chance else [first] * max(count, 1)
