"""The record of what Karpenter did: the nodes that went, the pods that were evicted, and the timers at the time."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from math import inf

from kubectl_consolidate.cluster.events import Event, PodEvicted, PodNominated
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.pods import Pod
from kubectl_consolidate.disruption.cluster_view import ClusterView
from kubectl_consolidate.grouping import grouped
from kubectl_consolidate.history.lives import SAME_MOMENT, Lives, NodeEvents, NodeLife
from kubectl_consolidate.history.pods import PodEvents, PodHistories
from kubectl_consolidate.history.removals import LoggedMoves, Move, Removal, removals_of
from kubectl_consolidate.value import Value

_LONGEST_DRAIN_CONSIDERED = 50  # removals to look back through, for a pod whose node nothing names


class PodEviction(Value):
    """A pod that was evicted, by Karpenter or not. The log names none."""

    at: float
    pod: Ref
    workload: Ref
    how: PodEvicted
    node: str  # empty if nothing names it
    life: NodeLife | None
    arrived_at: float | None = None  # when it was bound to the node
    has_event: bool = True  # or else only the pod's status tells, of a time that events no longer cover

    @property
    def daemon(self) -> bool:
        return self.workload.kind == "DaemonSet"


class KarpenterRecord:
    """The controller's log, the events and the cluster as it is, joined. Each part is worked out on first use."""

    def __init__(self, view: ClusterView) -> None:
        self.view = view
        self.snapshot = view.snapshot
        self._states = list(view.states.values())  # a plan goes on to change the view

    @cached_property
    def events(self) -> NodeEvents:
        return NodeEvents(self.snapshot.events)

    @cached_property
    def pods(self) -> PodHistories:
        return PodHistories(self.snapshot)

    @cached_property
    def lives(self) -> Lives:
        return Lives(self.snapshot, self._states, self.events)

    @cached_property
    def logged_moves(self) -> list[Move]:
        log = self.snapshot.log
        return LoggedMoves(log, self.lives, self.snapshot.now if self._states else None).moves if log else []

    @cached_property
    def _every_removal(self) -> list[Removal]:
        return removals_of(self.lives.all(), self.logged_moves, self.snapshot.pools)

    @cached_property
    def removals(self) -> list[Removal]:
        """One for each node that was removed, or is being removed, oldest first."""
        return [removal for removal in self._every_removal if not removal.life.counted_as_node]

    @cached_property
    def under_way(self) -> dict[str, Removal]:
        """The removals of the nodes that are still in the cluster, by name."""
        return {each.life.state.name: each for each in self.removals if each.life.state}

    @cached_property
    def departed(self) -> dict[str, Removal]:
        """The last removal under each name of a Node or NodeClaim that is no longer in the cluster."""
        present = {name for state in self._states for name in (state.name, state.claim and state.claim.name)}
        return {
            name: removal
            for removal in self._every_removal
            for name in (removal.life.node, removal.life.claim)
            if name and name not in present
        }

    @property
    def names(self) -> list[str]:
        """The name of every Node and NodeClaim that is gone, or that only the log knows."""
        lives = (life for life in self.lives.all() if life.state is None)
        return sorted({name for life in lives for name in (life.node, life.claim) if name})

    @cached_property
    def every_eviction(self) -> list[PodEviction]:
        """Every eviction, oldest first."""
        present = {pod.ref: pod for pod in self.snapshot.pods}
        by_pod: dict[tuple[Ref, str | float], PodEviction] = {}
        for event in self.snapshot.events:
            key = event.about, event.about_uid or event.first_at
            if isinstance(event.fact, PodEvicted) and key not in by_pod:
                by_pod[key] = self._eviction(event, event.fact, present.get(event.about))
        found, told = list(by_pod.values()), {ref for ref, _ in by_pod}
        # A pod that the kubelet evicted outlasts its event.
        for pod in self.snapshot.pods:
            if pod.evicted and pod.ref not in told:
                at, node = pod.finished_at or pod.started_at or pod.created_at, pod.node_name
                workload, life = self.pods.lineage.of_pod(pod), self.lives.find(node, at)
                found.append(PodEviction(at, pod.ref, workload, PodEvicted("kubelet"), node, life, has_event=False))
        return sorted(found, key=lambda each: (each.at, each.pod))

    def _eviction(self, event: Event, how: PodEvicted, pod: Pod | None) -> PodEviction:
        at, ref, lineage = event.first_at, event.about, self.pods.lineage
        seen = self.pods.events.pods.get((ref, event.about_uid), PodEvents())
        node = seen.node or (event.host if how.by == "kubelet" else "")
        if pod and pod.created_at <= at and event.about_uid in ("", pod.uid):
            node = pod.node_name or node
        life = self._only_one_draining(at) if how.by == "karpenter" and not node else self.lives.find(node, at)
        workload = lineage.of_pod(pod) if pod else lineage.of_owner(lineage.creator_of(ref, at), at)
        return PodEviction(at, ref, workload, how, node, life, seen.scheduled_at)

    def _only_one_draining(self, at: float) -> NodeLife | None:
        end = bisect_right(self.removals, at + SAME_MOMENT, key=lambda removal: removal.decided_at)
        lives = (removal.life for removal in self.removals[max(end - _LONGEST_DRAIN_CONSIDERED, 0) : end])
        draining = [life for life in lives if (life.leaving_at or inf) - SAME_MOMENT <= at <= (life.removed_at or inf)]
        return draining[0] if len(draining) == 1 else None

    @cached_property
    def other_evictions(self) -> list[PodEviction]:
        """Those that belong to no removal: not Karpenter's, or from a node that stayed or is unknown."""
        removed = {removal.life for removal in self.removals}
        return [each for each in self.every_eviction if each.how.by != "karpenter" or each.life not in removed]

    @cached_property
    def _evictions(self) -> dict[tuple[NodeLife | None, bool], list[PodEviction]]:
        karpenters = (each for each in self.every_eviction if each.how.by == "karpenter")
        return grouped(karpenters, lambda each: (each.life, each.daemon))

    def evictions(self, life: NodeLife, *, daemons: bool = False) -> Sequence[PodEviction]:
        """Return the pods that Karpenter evicted from a node: either those of DaemonSets, or all the others."""
        return self._evictions.get((life, daemons), ())

    def pods_on(self, removal: Removal) -> int | None:
        """Return how many pods a removal evicted, apart from DaemonSets'. None if nothing tells."""
        named, move = len(self.evictions(removal.life)), removal.move
        if move and move.logged and len(move.logged.nodes) == 1:
            return max(named, move.logged.pods)
        return named if named or removal.reason == "Empty" or self.evictions(removal.life, daemons=True) else None

    @cached_property
    def _nominations(self) -> dict[Ref, list[tuple[float, PodNominated]]]:
        """By pod: where Karpenter expected it to run, and since when."""
        found = defaultdict(list)
        for event in self.snapshot.events:
            if isinstance(event.fact, PodNominated):
                found[event.about].append((event.first_at, event.fact))
        return found

    @cached_property
    def unused(self) -> dict[NodeLife, list[Ref]]:
        """The nodes that went as empty and never ran a pod, each with the pods that it was launched for.

        Those pods' events show that the scheduler's were saved too, so a pod that ran on the node would have left one.
        """
        expected = defaultdict(list)
        for pod, nominations in self._nominations.items():
            for _, where in nominations:
                expected[where.claim].append(pod)
        found, since = {}, self.pods.events.since
        for life in (removal.life for removal in self.removals if removal.reason == "Empty"):
            if not (life.node and life.claim and life.claim in expected) or life.replaces_for:
                continue
            joined_at = life.registered_at or life.joined_at or life.born_at
            if since and joined_at and since <= joined_at and not (self.pods.on(life.node) or self.evictions(life)):
                found[life] = expected[life.claim]
        return found

    def quiet_for(self, life: NodeLife, at: float) -> float | None:
        """Return the longest that a timer can have run by then. A pod event that left no trace would shorten it."""
        resets = [trace.at for pod in self.pods.on(life.node) for trace in pod.traces]
        starts = [each for each in (life.initialized_at or life.born_at, *resets) if each and each < at - SAME_MOMENT]
        return at - max(starts) if starts else None

    def is_in_timer(self, life: NodeLife, at: float) -> bool:
        """Return whether the node's consolidateAfter was still running at that time."""
        pool, quiet_for = self.snapshot.pools.get(life.pool), self.quiet_for(life, at)
        return pool is not None and quiet_for is not None and quiet_for < (pool.consolidate_after or 0)

    def destinations_in_timer(self, move: Move) -> list[str]:
        """Return the nodes that Karpenter nominated for the move's pods although their own timers were running."""
        if move.reason != "Underutilized" or self.view.rules.timer_closes_destinations:
            return []
        pods = (each.pod for life in move.nodes for each in self.evictions(life))
        nominations = (each for pod in pods for each in self._nominations.get(pod, ()))
        nominated = {where.node for at, where in nominations if where.node and at >= move.decided_at - SAME_MOMENT}
        lives = filter(None, (self.lives.find(node, move.decided_at) for node in sorted(nominated)))
        return [
            life.name for life in lives if life not in move.replacements and self.is_in_timer(life, move.decided_at)
        ]
