"""Each node's timer resets. `Histories` is the way in to this package."""

from collections import Counter
from collections.abc import Iterable
from functools import cached_property

from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.recording import MarkChange, Period, Reset, WatchedNode
from kubectl_consolidate.cluster.rules import rules_of
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.state import NodeState, join_nodes
from kubectl_consolidate.history.resets.attribution import DEDUPE_SECONDS, explained, rebuilt
from kubectl_consolidate.history.resets.forecast import Forecast, Forecaster
from kubectl_consolidate.history.resets.lineage import is_ignored
from kubectl_consolidate.history.resets.traces import PodHistories, PodHistory, Trace
from kubectl_consolidate.value import Value, replace

_UNWATCHED = WatchedNode()
_CLOCK_SKEW_SECONDS = 10
# The controller takes a moment to write, and NodeClaims may have been listed before the pods and events.
_READ_LAG_SECONDS = 30
_FEWEST_WITNESSES = 3
_TOGETHER_SECONDS = 2


class History(Value):
    resets: tuple[Reset, ...] = ()  # oldest first; the last is at the NodeClaim's lastPodEventTime
    # Since when events or a recording cover the node. Before that, or if None, only surviving pods are evidence.
    evidence_since: float | None = None
    whole_life: bool = False  # the evidence reaches back to the node's creation
    marks: tuple[MarkChange, ...] = ()  # only a recording has these

    @property
    def last(self) -> Reset | None:
        """The `lastResetBy` of the reports; None if the timer was never reset."""
        return self.resets[-1] if self.resets else None

    def since(self, start: float) -> "History":
        return replace(
            self,
            resets=tuple(reset for reset in self.resets if reset.at >= start),
            marks=tuple(mark for mark in self.marks if mark.at >= start),
        )

    def by_workload(self) -> list[tuple[Ref, int]]:
        """Return how many resets each workload caused, most first."""
        counts = Counter(reset.owner for reset in self.resets if reset.owner)
        return sorted(counts.items(), key=lambda entry: (-entry[1], entry[0]))


class Histories:
    """The History of every node. The Snapshot is indexed on first use, and each node's History is cached."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._spans = snapshot.recording.spans if snapshot.recording else ()
        self._histories: dict[str, History] = {}

    def of(self, node: NodeState) -> History:
        if node.name not in self._histories:
            self._histories[node.name] = self._history(node)
        return self._histories[node.name]

    def last_reset(self, node: NodeState) -> Reset | None:
        """Return the same as `of(node).last`, without rebuilding the rest."""
        written_at = node.claim.last_pod_event_at if node.claim else None
        if written_at is None:
            return None
        seen = self._seen_at(node, written_at)
        if seen and not self._ignored(seen.owner):
            return self._completed(seen, node)
        return explained(written_at, self._pod_histories_on(node), self._restarts)

    def last_reset_is_ignored(self, node: NodeState) -> bool:
        """Return whether the NodeClaim's lastPodEventTime was written for a workload that is ignored."""
        written_at = node.claim.last_pod_event_at if node.claim else None
        if written_at is None:
            return False
        seen = self._seen_at(node, written_at)
        if seen:
            return self._ignored(self._completed(seen, node).owner)
        return self._ignored(explained(written_at, self._pod_histories.on(node.name), self._restarts).owner)

    def unrecorded_change(self, node: NodeState) -> Trace | None:
        """Return the latest pod change that should have moved lastPodEventTime, and did not."""
        written_at = node.claim.last_pod_event_at if node.claim else None
        if written_at is None or self._snapshot.churn_ignored:
            return None
        earliest, latest = written_at + DEDUPE_SECONDS + _CLOCK_SKEW_SECONDS, self._snapshot.now - _READ_LAG_SECONDS
        traces = (trace for pod_history in self._pod_histories_on(node) for trace in pod_history.traces)
        return max((trace for trace in traces if trace.direct and earliest < trace.at <= latest), default=None)

    def forecast(self, node: NodeState, consolidate_after: float | None, *, without: Ref | None = None) -> Forecast:
        """Forecast a timer of this length (None for Never) if all churn goes on, except that of `without`."""
        if not consolidate_after:
            return Forecast("settles", consolidate_after)
        history = self.of(node)
        start = history.evidence_since or 0.0
        # The past runs of a CronJob that a what-if moves say nothing of where it will run.
        expected = self._expected_on
        absent = {None, without, *(ref for ref, name in expected.items() if name != node.name)}
        recent = [reset for reset in history.resets if reset.at >= start and reset.owner not in absent]
        pod_histories = [each for each in self._pod_histories_on(node) if each.owner not in absent]
        coming = [ref for ref in expected if ref not in absent and not self._ignored(ref)]
        return self._forecaster.forecast(node, pod_histories, recent, consolidate_after, coming)

    def last_reset_without_ignored(self, node: NodeState) -> Reset | None:
        """Return the last reset by a workload that is not ignored, including one that an ignored reset hid."""
        written_at = node.claim.last_pod_event_at if node.claim else None
        resets = self._evidenced(node, before=(written_at or 0) + DEDUPE_SECONDS)
        return resets[-1] if resets else None

    def _history(self, node: NodeState) -> History:
        if node.claim is None:
            return History()
        last = self.last_reset(node)
        resets = (*self._evidenced(node, before=last.at - DEDUPE_SECONDS + 1), last) if last else ()
        since = _reach(self._pod_histories.events.since, self._spans, self._snapshot.now)
        whole_life = since is not None and since <= node.claim.created_at
        marks = tuple(mark for mark in self._watched(node).marks if mark.at <= self._snapshot.now)
        return History(resets, node.claim.created_at if whole_life else since, whole_life, marks)

    def _evidenced(self, node: NodeState, *, before: float) -> list[Reset]:
        """Return the resets that a watch saw and, for the times it did not cover, those that the traces show."""
        seen = [self._completed(reset, node) for reset in self._watched(node).resets]
        # Without an ignored workload the dedupe falls differently, which only the traces can tell.
        spans = () if any(self._ignored(reset.owner) for reset in seen) else self._spans
        seen = [reset for reset in seen if not self._ignored(reset.owner)]
        born = node.claim.created_at if node.claim else 0.0
        events_since = self._pod_histories.events.since or self._snapshot.now
        traced = [
            # Where events have expired, a vanished pod may have come first and deduplicated this one.
            reset if reset.at >= events_since else reset._replace(certain=False)
            for reset in rebuilt(self._pod_histories_on(node), self._restarts)
            if reset.at >= born  # a node's name can be used again
            and not any(span.start <= reset.at <= span.end for span in spans)
            and not any(abs(reset.at - other.at) < DEDUPE_SECONDS for other in seen)
        ]
        return sorted((reset for reset in seen + traced if reset.at < before), key=lambda reset: reset.at)

    def _completed(self, seen: Reset, node: NodeState) -> Reset:
        """Add what a watch cannot see but the Snapshot may show: an owner's owner, or a leader election."""
        if seen.owner:
            lineage = self._pod_histories.lineage
            return seen._replace(owner=lineage.series_of(lineage.rolled_up(seen.owner, seen.at)))
        traced = explained(seen.at, self._pod_histories_on(node), self._restarts)
        watched = any(span.start <= seen.at <= span.end for span in self._spans)
        # An unbroken watch would have seen any pod that changed.
        return traced if traced.cause == "controller-restart" or (seen.cause == "unknown" and not watched) else seen

    def _seen_at(self, node: NodeState, at: float) -> Reset | None:
        return next((reset for reset in reversed(self._watched(node).resets) if reset.at == at), None)

    def _watched(self, node: NodeState) -> WatchedNode:
        recording = self._snapshot.recording
        return recording.claims.get(node.claim.name, _UNWATCHED) if recording and node.claim else _UNWATCHED

    def _pod_histories_on(self, node: NodeState) -> list[PodHistory]:
        pod_histories = self._pod_histories.on(node.name)
        return (
            [pod_history for pod_history in pod_histories if not self._ignored(pod_history.owner)]
            if self._snapshot.churn_ignored
            else pod_histories
        )

    def _ignored(self, workload: Ref | None) -> bool:
        return workload is not None and is_ignored(workload, self._snapshot)

    @cached_property
    def _pod_histories(self) -> PodHistories:
        return PodHistories(self._snapshot)

    @cached_property
    def _expected_on(self) -> dict[Ref, str]:
        return {ref: each.expected_on for ref, each in self._snapshot.workloads.items() if each.expected_on}

    @cached_property
    def _restarts(self) -> list[Reset]:
        return restarts_in(self._snapshot, self._pod_histories)

    @cached_property
    def _forecaster(self) -> Forecaster:
        return Forecaster(self._snapshot, self._pod_histories)


def _reach(events_since: float | None, spans: Iterable[Period], now: float) -> float | None:
    """Return the start of the unbroken stretch of evidence that ends now."""
    reach = now if events_since is None else events_since
    for span in sorted(spans, key=lambda span: -span.end):
        if span.end >= reach - DEDUPE_SECONDS:
            reach = min(reach, span.start)
    return None if events_since is None and reach == now else reach


def restarts_in(snapshot: Snapshot, pod_histories: PodHistories) -> list[Reset]:
    """Return the controller's restarts, oldest first. Each resets the timer of every node that has a pod."""
    times = list(pod_histories.events.restarts)
    if snapshot.lease and snapshot.lease.acquired_at:
        times.append(snapshot.lease.acquired_at)
    restarts = [Reset(at, "controller-restart", certain=True) for at in sorted({float(int(at)) for at in times})]
    return restarts or _implied_restart(snapshot, pod_histories)


def _implied_restart(snapshot: Snapshot, pod_histories: PodHistories) -> list[Reset]:
    """Infer a restart if the oldest timers of nodes with pods all began together, and no pod shows why."""
    occupied = {pod.node_name for pod in snapshot.pods if not pod.daemon}
    timers = sorted(
        (claim.last_pod_event_at, claim.node_name)
        for claim in snapshot.claims
        if claim.last_pod_event_at and claim.node_name in occupied
    )
    # A node reset just before the restart kept its time, so the group need not be the very oldest.
    oldest = [(at, node) for at, node in timers if at <= timers[0][0] + DEDUPE_SECONDS + _TOGETHER_SECONDS]
    untraced = [at for at, node in oldest if explained(at, pod_histories.on(node), ()).cause == "unknown"]
    for first, last in zip(untraced, untraced[_FEWEST_WITNESSES - 1 :], strict=False):
        if last - first <= _TOGETHER_SECONDS:
            return [Reset(first, "controller-restart")]
    return []


def churning_nodes(snapshot: Snapshot, histories: Histories | None = None) -> frozenset[str]:
    """Return the nodes whose timer recurring churn keeps from running out for long enough."""
    histories = histories or Histories(snapshot)
    return frozenset(
        state.name
        for state in join_nodes(snapshot, rules_of(snapshot))
        if state.claim
        and (pool := snapshot.pools.get(state.pool_name))
        and histories.forecast(state, pool.consolidate_after).starves
    )
