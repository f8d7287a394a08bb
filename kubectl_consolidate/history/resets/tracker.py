"""Credits each reset to a pod while watching, where the order of arrival tells more than timestamps can."""

from collections import Counter, deque
from collections.abc import Iterable, Iterator
from math import inf

from kubectl_consolidate.cluster import labels as keys
from kubectl_consolidate.cluster.meta import Ref, is_true, true_since
from kubectl_consolidate.cluster.nodes import NodeClaim
from kubectl_consolidate.cluster.owners import ONE_OFF_KINDS, named_by_labels
from kubectl_consolidate.cluster.pods import Pod
from kubectl_consolidate.cluster.recording import MarkChange, Reset, Transition, WatchEvent
from kubectl_consolidate.history.pods import Trace, transitions_of, workload_of_pod
from kubectl_consolidate.history.resets.attribution import DEDUPE_SECONDS, best_fit
from kubectl_consolidate.value import Value

MAX_TRANSITIONS = 20_000
# Pods and NodeClaims arrive on separate connections, so a write can overtake its cause.
SETTLE_SECONDS = 2.0
_LONGEST_WAIT_FOR_PODS = 60.0
_USUAL_REACTION, _SLOW_REACTION = 1.0, 5.0
# News that arrives later than this after its own timestamp is a backlog, or our clock is off.
_TIMELY_WRITE, _TIMELY_TRANSITION = 3.0, 10.0
_RESTART_SECONDS = 30

# Standalone Jobs and bare pods bring ever new names, and nodes come and go.
MAX_WORKLOADS = 2000
MAX_NODES_PER_WORKLOAD = 100


class _Seen(Value):
    received_at: float
    node: str
    trace: Trace  # dated by the pod's own fields


class _Pending(Value):
    received_at: float
    claim: NodeClaim
    previous_write: float | None
    mark: MarkChange | None = None  # None for a reset


class Tracker:
    """The state of a watch of pods and NodeClaims, which gives WatchEvents. It grows with the cluster, not time."""

    def __init__(self) -> None:
        self.pods_connected = True
        self._pods: dict[tuple[str, str], tuple[Transition, ...]] = {}  # by name and UID: what each has done
        self._claims: dict[str, NodeClaim] = {}
        self._seen: deque[_Seen] = deque(maxlen=MAX_TRANSITIONS)
        self._pending: deque[_Pending] = deque()
        self._unexplained: tuple[str, float] = ("", 0.0)  # the latest such write: its NodeClaim and time
        self._blind_until = 0.0

    def pod_changed(self, pod: Pod, received_at: float) -> None:
        if pod.daemon or not pod.node_name:
            return
        before, times = self._pods.get((pod.key, pod.uid), ()), transitions_of(pod)
        self._pods[pod.key, pod.uid] = tuple(times)
        for transition, stamp in times.items():
            if transition not in before:
                trace = Trace(stamp or received_at, transition, pod.key, _owner_of(pod), direct=stamp is not None)
                self._seen.append(_Seen(received_at, pod.node_name, trace))

    def pod_deleted(self, pod: Pod, received_at: float) -> None:
        self.pod_changed(pod, received_at)
        self._pods.pop((pod.key, pod.uid), None)

    def claim_changed(self, claim: NodeClaim, received_at: float) -> None:
        before = self._claims.get(claim.name)
        self._claims[claim.name] = claim
        if before is None:
            return
        if claim.last_pod_event_at not in (None, before.last_pod_event_at):
            self._pending.append(_Pending(received_at, claim, before.last_pod_event_at))
        marked = is_true(claim.conditions, "Consolidatable")
        if marked != is_true(before.conditions, "Consolidatable"):
            at = true_since(claim.conditions, "Consolidatable") or _removed_at(claim, before, received_at)
            self._pending.append(_Pending(received_at, claim, None, MarkChange(at, marked)))

    def claim_deleted(self, claim: NodeClaim, received_at: float) -> None:
        self.claim_changed(claim, received_at)
        del self._claims[claim.name]

    def pods_listed(self, pods: Iterable[Pod], received_at: float) -> None:
        """Replace the known pods, at the start or after a break in which changes were lost."""
        self._blind_until = received_at
        listed = set()
        for pod in pods:
            listed.add((pod.key, pod.uid))
            self.pod_changed(pod, received_at)
        self._pods = {key: state for key, state in self._pods.items() if key in listed}

    def claims_listed(self, claims: Iterable[NodeClaim], received_at: float) -> None:
        self._blind_until = received_at
        listed = set()
        for claim in claims:
            listed.add(claim.name)
            self.claim_changed(claim, received_at)
        self._claims = {name: claim for name, claim in self._claims.items() if name in listed}

    @property
    def unsettled_since(self) -> float:
        """When the oldest change that `settled` has not yielded yet was made, or arrived if that was earlier."""
        if not self._pending:
            return inf
        oldest = self._pending[0]
        return min(oldest.received_at, oldest.claim.last_pod_event_at or inf)

    def settled(self, now: float) -> Iterator[WatchEvent]:
        """Yield the changes whose cause is settled by now, in the order in which they happened."""
        wait = SETTLE_SECONDS if self.pods_connected else _LONGEST_WAIT_FOR_PODS
        while self._pending:
            pending = self._pending[0]
            claim = self._claims.get(pending.claim.name, pending.claim)
            change: Reset | MarkChange | None = pending.mark
            if change is None:
                recent = [seen for seen in self._seen if seen.node == claim.node_name]
                change = _by_arrival(pending, recent)
                if change is None and now < pending.received_at + wait:
                    return
                change = change or self._by_other_signs(pending, recent)
            self._pending.popleft()
            yield WatchEvent(claim.name, claim.node_name, claim.labels.get(keys.NODE_POOL, ""), change)
        while self._seen and self._seen[0].received_at < now - _LONGEST_WAIT_FOR_PODS:
            self._seen.popleft()

    def _by_other_signs(self, write: _Pending, recent: list[_Seen]) -> Reset:
        written_at = write.claim.last_pod_event_at or 0.0
        if reset := best_fit(written_at, (seen.trace for seen in recent)):
            return reset
        if written_at <= self._blind_until and write.received_at <= self._blind_until + _LONGEST_WAIT_FOR_PODS:
            return Reset(written_at, "unknown")
        close = [seen for seen in recent if _is_near(seen, write) and seen.received_at > self._blind_until]
        if close:
            return close[0].trace.as_reset(written_at, certain=False)
        return Reset(written_at, "controller-restart" if self._has_company(write) else "unknown")

    def _has_company(self, write: _Pending) -> bool:
        """Return whether another node was also reset with no pod change, as happens when a new controller starts."""
        written_at = write.claim.last_pod_event_at or 0.0
        (name, at), self._unexplained = self._unexplained, (write.claim.name, written_at)
        if name != write.claim.name and abs(written_at - at) <= _RESTART_SECONDS:
            return True
        changed = {seen.node for seen in self._seen if _is_near(seen, write)} | {write.claim.node_name}
        return any(other.mark is None and other.claim.node_name not in changed for other in self._pending)


def _by_arrival(write: _Pending, recent: list[_Seen]) -> Reset | None:
    """Credit the first transition past the dedupe window that arrived just before the write."""
    written_at = write.claim.last_pod_event_at or 0.0
    if not -1 <= write.received_at - written_at <= _TIMELY_WRITE:
        return None
    window_ends = (write.previous_write or 0.0) + DEDUPE_SECONDS
    timely = [
        seen
        for seen in recent
        if window_ends <= seen.received_at <= write.received_at
        and seen.received_at - seen.trace.at <= _TIMELY_TRANSITION
    ]
    for reaction in (_USUAL_REACTION, _SLOW_REACTION):
        if causes := [seen.trace for seen in timely if write.received_at - seen.received_at <= reaction]:
            alone = all(cause.owner == causes[0].owner for cause in causes)
            return causes[0].as_reset(written_at, certain=alone and reaction == _USUAL_REACTION)
    return None


def _is_near(seen: _Seen, write: _Pending) -> bool:
    return -SETTLE_SECONDS <= write.received_at - seen.received_at <= _SLOW_REACTION


def _owner_of(pod: Pod) -> Ref:
    owner = workload_of_pod(pod, {})
    return (named_by_labels(pod) or owner) if owner.kind in ONE_OFF_KINDS else owner


def _removed_at(claim: NodeClaim, before: NodeClaim, received_at: float) -> float:
    """Return when the mark was removed. That leaves no time behind, but it follows the reset at once."""
    reset_at, marked_at = claim.last_pod_event_at, true_since(before.conditions, "Consolidatable")
    return reset_at if reset_at and reset_at >= (marked_at or received_at) else float(int(received_at))


class ResetCounts:
    """The totals of a watch, in bounded memory."""

    def __init__(self) -> None:
        self.causes: Counter[str] = Counter()
        self.marks: Counter[bool] = Counter()
        self.workloads: Counter[Ref] = Counter()
        self.nodes: dict[Ref, set[str]] = {}

    def add(self, watch_event: WatchEvent) -> None:
        change = watch_event.change
        if isinstance(change, MarkChange):
            self.marks[change.marked] += 1
            return
        self.causes[change.cause] += 1
        if change.owner is None:
            return
        if len(self.workloads) >= MAX_WORKLOADS:
            self.workloads = Counter(dict(self.workloads.most_common(MAX_WORKLOADS // 2)))
            self.nodes = {workload: self.nodes[workload] for workload in self.workloads}
        self.workloads[change.owner] += 1
        nodes = self.nodes.setdefault(change.owner, set())
        if len(nodes) < MAX_NODES_PER_WORKLOAD:
            nodes.add(watch_event.claim)
