"""The record of what Karpenter did, and the stretch of time that it covers."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

from kubectl_consolidate.cluster.events import PodNominated
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.recording import LoggedCommand
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.disruption.cluster_view import ClusterView
from kubectl_consolidate.history.events import NodeEvents
from kubectl_consolidate.history.evictions import PodEviction, evictions_in
from kubectl_consolidate.history.gathering import gather_lives
from kubectl_consolidate.history.lives import Lives, NodeLife
from kubectl_consolidate.history.moves import LoggedMoves, Move, moves_in_events
from kubectl_consolidate.history.removals import Removal, removals_of
from kubectl_consolidate.history.resets.traces import PodHistories
from kubectl_consolidate.value import Value

Stretch = tuple[float, float]


class KarpenterRecord:
    """Joins the controller's log, the events and the cluster as it is. Each part is worked out on first use."""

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
        return gather_lives(self.snapshot, self._states, self.events)

    @cached_property
    def _logged(self) -> LoggedMoves | None:
        log = self.snapshot.log
        return LoggedMoves(log, self.lives, self.snapshot.now if self._states else None) if log else None

    @property
    def rolled_back(self) -> Sequence[LoggedCommand]:
        """Commands that were logged and removed nothing."""
        return self._logged.rolled_back if self._logged else ()

    @cached_property
    def _every_removal(self) -> list[Removal]:
        lives = self.lives.all()
        logged = self._logged.moves if self._logged else []
        return removals_of(lives, [*logged, *moves_in_events(lives, logged)], self.snapshot.pools)

    @cached_property
    def removals(self) -> list[Removal]:
        """One for each node that was removed, or is being removed, oldest first."""
        return [removal for removal in self._every_removal if not removal.life.counted_as_node]

    @cached_property
    def under_way(self) -> dict[str, Removal]:
        """The removals of the nodes that are still in the cluster, by name."""
        return {each.life.state.name: each for each in self.removals if each.life.state}

    @cached_property
    def moves(self) -> list[Move]:
        """The commands behind the removals, oldest first."""
        return list(dict.fromkeys(removal.move for removal in self.removals if removal.move))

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
        """Of every Node and NodeClaim that is gone, or that only the log knows."""
        lives = (life for life in self.lives.all() if life.state is None)
        return sorted({name for life in lives for name in (life.node, life.claim) if name})

    @cached_property
    def every_eviction(self) -> list[PodEviction]:
        return evictions_in(self.snapshot, self.pods, self.lives, self.removals)

    @cached_property
    def _evictions(self) -> dict[NodeLife, list[PodEviction]]:
        by_life = defaultdict(list)
        for each in self.every_eviction:
            if each.life and each.how.by == "karpenter":
                by_life[each.life].append(each)
        return by_life

    @cached_property
    def other_evictions(self) -> list[PodEviction]:
        """Those that belong to no removal: not Karpenter's, or from a node that stayed or is unknown."""
        removed = {removal.life for removal in self.removals}
        return [each for each in self.every_eviction if each.how.by != "karpenter" or each.life not in removed]

    @cached_property
    def nominations(self) -> dict[Ref, list[tuple[float, PodNominated]]]:
        """By pod: where Karpenter expected it to run, and since when."""
        found = defaultdict(list)
        for event in self.snapshot.events:
            if isinstance(event.fact, PodNominated):
                found[event.about].append((event.first_at, event.fact))
        return dict(found)

    def pods_on(self, removal: Removal) -> int | None:
        """Return how many pods a removal evicted, apart from DaemonSets'. None if nothing tells."""
        named, move = len(self.evictions(removal.life)), removal.move
        if move and move.logged and len(move.logged.nodes) == 1:
            return max(named, move.logged.pods)
        return named if named or removal.reason == "Empty" or self.evictions(removal.life, daemons=True) else None

    def evictions(self, life: NodeLife, *, daemons: bool = False) -> list[PodEviction]:
        """Return the pods that were evicted from a node: either those of DaemonSets, or all the others."""
        return [each for each in self._evictions.get(life, ()) if each.daemon == daemons]


class Coverage(Value):
    log: Stretch | None
    events: Stretch | None

    @property
    def whole(self) -> Stretch | None:
        parts = [each for each in (self.log, self.events) if each]
        return (min(start for start, _ in parts), max(end for _, end in parts)) if parts else None


def coverage_of(snapshot: Snapshot) -> Coverage:
    """An event expires a fixed time after its last occurrence, so none is missing after the oldest of those."""
    oldest = next((event.last_at for event in snapshot.events if event.last_at), None)
    events = (oldest, max(snapshot.now, snapshot.events[-1].last_at)) if oldest else None
    return Coverage((snapshot.log.start, snapshot.log.end) if snapshot.log else None, events)
