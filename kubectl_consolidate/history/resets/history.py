"""Each node's timer resets, also as they would be if some workloads were ignored. `Histories` is the way in."""

from collections import Counter
from functools import cached_property

from kubectl_consolidate.cluster.meta import BUILT_IN_KINDS, Ref, find_kind
from kubectl_consolidate.cluster.nodes import NodeClaim, recompute_consolidatable
from kubectl_consolidate.cluster.recording import MarkChange, Recording, Reset, WatchedNode
from kubectl_consolidate.cluster.rules import rules_of
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.state import NodeState, join_nodes
from kubectl_consolidate.errors import UsageError
from kubectl_consolidate.history.pods import PodHistories, PodHistory, Trace, is_ignored
from kubectl_consolidate.history.resets.attribution import DEDUPE_SECONDS, explained, rebuilt, restarts_in
from kubectl_consolidate.history.resets.forecast import Forecast, Forecaster
from kubectl_consolidate.value import Value, replace

_UNWATCHED = WatchedNode()
_CLOCK_SKEW_SECONDS = 10
# The controller takes a moment to write, and NodeClaims may have been listed before the pods and events.
_READ_LAG_SECONDS = 30


class History(Value):
    """The resets of one node's timer."""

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
        resets = tuple(reset for reset in self.resets if reset.at >= start)
        return replace(self, resets=resets, marks=tuple(mark for mark in self.marks if mark.at >= start))

    def by_workload(self) -> list[tuple[Ref, int]]:
        """Return how many resets each workload caused, most first."""
        counts = Counter(reset.owner for reset in self.resets if reset.owner)
        return sorted(counts.items(), key=lambda entry: (-entry[1], entry[0]))


class Histories:
    """The History of every node. The Snapshot is indexed on first use, and each node's History is cached."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._recording = snapshot.recording or Recording({})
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
        return explained(written_at, self._pods_on(node), self._restarts)

    def unrecorded_change(self, node: NodeState) -> Trace | None:
        """Return the latest pod change that should have moved lastPodEventTime, and did not."""
        written_at = node.claim.last_pod_event_at if node.claim else None
        if written_at is None or self._snapshot.churn_ignored:
            return None
        earliest, latest = written_at + DEDUPE_SECONDS + _CLOCK_SKEW_SECONDS, self._snapshot.now - _READ_LAG_SECONDS
        traces = (trace for pod in self._pods_on(node) for trace in pod.traces)
        return max((trace for trace in traces if trace.direct and earliest < trace.at <= latest), default=None)

    def forecast(self, node: NodeState, consolidate_after: float | None, *, without: Ref | None = None) -> Forecast:
        """Forecast a timer of this length (None for Never) if all churn goes on, except that of `without`."""
        if not consolidate_after:
            return Forecast("settles", consolidate_after)
        history = self.of(node)
        start = history.evidence_since or 0.0
        # The past runs of a CronJob that a what-if moves say nothing of where it will run.
        absent = {None, without, *(ref for ref, name in self._expected_on.items() if name != node.name)}
        recent = [reset for reset in history.resets if reset.at >= start and reset.owner not in absent]
        pods = [pod for pod in self._pods_on(node) if pod.owner not in absent]
        coming = [ref for ref in self._expected_on if ref not in absent and not self._ignored(ref)]
        return self._forecaster.forecast(node, pods, recent, consolidate_after, coming)

    def rewound(self, node: NodeState) -> NodeClaim | None:
        """Return the NodeClaim with its timer at the last reset by another workload, if an ignored one wrote it."""
        claim = node.claim
        if claim is None or claim.last_pod_event_at is None:
            return None
        written_at = claim.last_pod_event_at
        seen = self._seen_at(node, written_at)
        last = self._completed(seen, node) if seen else explained(written_at, self._pods.on(node.name), self._restarts)
        if not self._ignored(last.owner):
            return None
        others = self._evidenced(node, before=written_at + DEDUPE_SECONDS)  # the ignored reset may have hidden one
        claim = replace(claim, last_pod_event_at=others[-1].at if others else None)
        return recompute_consolidatable(claim, self._snapshot.pools.get(node.pool_name), self._snapshot.now)

    def _history(self, node: NodeState) -> History:
        if node.claim is None:
            return History()
        last, since = self.last_reset(node), self._evidence_since
        resets = (*self._evidenced(node, before=last.at - DEDUPE_SECONDS + 1), last) if last else ()
        whole_life = since is not None and since <= node.claim.created_at
        marks = tuple(mark for mark in self._watched(node).marks if mark.at <= self._snapshot.now)
        return History(resets, node.claim.created_at if whole_life else since, whole_life, marks)

    def _evidenced(self, node: NodeState, *, before: float) -> list[Reset]:
        """Return the resets that a watch saw and, for the times it did not cover, those that the traces show."""
        seen = [self._completed(reset, node) for reset in self._watched(node).resets]
        # Without an ignored workload the dedupe falls differently, which only the traces can tell.
        spans = () if any(self._ignored(reset.owner) for reset in seen) else self._recording.spans
        seen = [reset for reset in seen if not self._ignored(reset.owner)]
        born = node.claim.created_at if node.claim else 0.0
        events_since = self._pods.events.since or self._snapshot.now
        traced = [
            # Where events have expired, a vanished pod may have come first and deduplicated this one.
            reset if reset.at >= events_since else reset._replace(certain=False)
            for reset in rebuilt(self._pods_on(node), self._restarts)
            if reset.at >= born  # a node's name can be used again
            and not any(span.start <= reset.at <= span.end for span in spans)
            and not any(abs(reset.at - other.at) < DEDUPE_SECONDS for other in seen)
        ]
        return sorted((reset for reset in seen + traced if reset.at < before), key=lambda reset: reset.at)

    def _completed(self, seen: Reset, node: NodeState) -> Reset:
        """Add what a watch cannot see but the Snapshot may show: an owner's owner, or a leader election."""
        if seen.owner:
            return seen._replace(owner=self._pods.lineage.of_owner(seen.owner, seen.at))
        traced = explained(seen.at, self._pods_on(node), self._restarts)
        watched = any(span.start <= seen.at <= span.end for span in self._recording.spans)
        # An unbroken watch would have seen any pod that changed.
        return traced if traced.cause == "controller-restart" or (seen.cause == "unknown" and not watched) else seen

    def _seen_at(self, node: NodeState, at: float) -> Reset | None:
        return next((reset for reset in reversed(self._watched(node).resets) if reset.at == at), None)

    def _watched(self, node: NodeState) -> WatchedNode:
        return self._recording.claims.get(node.claim.name, _UNWATCHED) if node.claim else _UNWATCHED

    def _pods_on(self, node: NodeState) -> list[PodHistory]:
        pods = self._pods.on(node.name)
        return [pod for pod in pods if not self._ignored(pod.owner)] if self._snapshot.churn_ignored else pods

    def _ignored(self, workload: Ref | None) -> bool:
        return workload is not None and is_ignored(workload, self._snapshot)

    @cached_property
    def _evidence_since(self) -> float | None:
        """The start of the unbroken stretch of evidence that ends now."""
        events_since, now = self._pods.events.since, self._snapshot.now
        reach = events_since or now
        for span in sorted(self._recording.spans, key=lambda span: -span.end):
            if span.end >= reach - DEDUPE_SECONDS:
                reach = min(reach, span.start)
        return None if events_since is None and reach == now else reach

    @cached_property
    def _pods(self) -> PodHistories:
        return PodHistories(self._snapshot)

    @cached_property
    def _expected_on(self) -> dict[Ref, str]:
        return {ref: each.expected_on for ref, each in self._snapshot.workloads.items() if each.expected_on}

    @cached_property
    def _restarts(self) -> list[Reset]:
        return restarts_in(self._snapshot, self._pods)

    @cached_property
    def _forecaster(self) -> Forecaster:
        return Forecaster(self._snapshot, self._pods)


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


def parse_selection(text: str) -> Ref:
    """Parse `KIND` or `KIND/NAMESPACE/NAME`, with the kind spelled in any way that kubectl takes."""
    parts = text.split("/")
    if len(parts) not in (1, 3) or not all(parts):
        raise UsageError(f"churn-ignored takes KIND or KIND/NAMESPACE/NAME, such as CronJob/shop/report, not {text!r}")
    kind, namespace, name = (*parts, "", "")[:3]
    return Ref(find_kind(kind, BUILT_IN_KINDS) or kind, namespace, name)


def ignoring_churn(snapshot: Snapshot, workloads: Ref) -> Snapshot:
    """Rewind each timer to the last reset by another workload. The workloads' pods stay where they are.

    Karpenter has no such setting, which whoever shows the result must say.
    """
    changed = replace(snapshot, churn_ignored=(*snapshot.churn_ignored, workloads))
    claims = map(Histories(changed).rewound, join_nodes(snapshot, rules_of(snapshot)))
    rewound = {claim.name: claim for claim in claims if claim}
    return replace(changed, claims=tuple(rewound.get(claim.name, claim) for claim in snapshot.claims))
