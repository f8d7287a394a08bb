"""Nominations live in the controller's memory; only a fresh event shows one."""

from collections.abc import Iterable, Mapping
from functools import cached_property

from kubectl_consolidate.cluster.events import Event, NodeBlocked, PodNominated, PodUnschedulable
from kubectl_consolidate.cluster.meta import Ref, true_since
from kubectl_consolidate.cluster.pods import Pod
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.state import NodeState
from kubectl_consolidate.disruption.pace import nomination_window
from kubectl_consolidate.findings.node_blockers import UnboundPod
from kubectl_consolidate.value import Value, replace

_DEDUPE_SECONDS = 120
# kube-scheduler tries every pending pod again within this time, and binds at once to a node that has become ready.
_RETRY_SECONDS = 300
_BIND_SECONDS = 60


class Nomination(Value):
    pod: Pod | None  # the one that still needs a node, if it is known
    pod_ref: Ref | None
    first_seen_at: float
    seen_at: float


def nominations_in(snapshot: Snapshot, waiting: Mapping[Ref, Pod]) -> dict[str, Nomination]:
    """Return the nominations by Node or NodeClaim name. `waiting` are the pods that still need a node."""
    window = nomination_window(snapshot)
    found: dict[str, Nomination] = {}
    latest_for_pod: set[Ref] = set()
    for event in reversed(snapshot.events):
        age = snapshot.now - event.last_at
        if age > window + _DEDUPE_SECONDS:
            break
        if age < -window:
            continue
        if isinstance(event.fact, PodNominated):
            # Karpenter renews the nomination while the pod waits, but repeats the event only every two minutes.
            pod = None if event.about in latest_for_pod else _still_waiting(event, waiting)
            latest_for_pod.add(event.about)
            if age > window and pod is None:
                continue
            nomination = Nomination(pod, event.about, event.first_at, event.last_at)
            for name in filter(None, (event.fact.claim, event.fact.node)):
                found[name] = _longest_held(found.get(name), nomination)
        elif isinstance(event.fact, NodeBlocked) and event.fact.is_nominated and age <= window:
            found.setdefault(event.about.name, Nomination(None, None, event.first_at, event.last_at))
    return found


def _still_waiting(event: Event, waiting: Mapping[Ref, Pod]) -> Pod | None:
    # A pod on a draining node may have an older nomination, from before it was bound there.
    pod = waiting.get(event.about)
    return None if pod is None or event.last_at <= (pod.scheduled_at or 0) else pod


def _longest_held(known: Nomination | None, other: Nomination) -> Nomination:
    if known is None or known.pod_ref is None:
        return other
    if other.pod and (known.pod is None or other.first_seen_at < known.first_seen_at):
        return replace(other, seen_at=known.seen_at)
    return known


class UnboundPods:
    """Tells a pending pod that is about to bind from one that kube-scheduler keeps refusing."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot

    @cached_property
    def _last_refusals(self) -> dict[Ref, str]:
        return {each.about: each.message for each in self._snapshot.events if isinstance(each.fact, PodUnschedulable)}

    def longest_waiting(self, pods: Iterable[Pod]) -> UnboundPod | None:
        pod = min((each for each in pods if each.provisionable), key=lambda each: each.created_at, default=None)
        if pod is None or self._snapshot.now - pod.created_at < _RETRY_SECONDS:
            return None
        said = pod.scheduler_message or self._last_refusals.get(pod.ref, "")
        return UnboundPod(pod=pod.ref, pending_since=pod.created_at, scheduler_says=said)

    def refused_by(self, state: NodeState, pods: Iterable[Pod], expected_since: float = 0.0) -> UnboundPod | None:
        """Return the longest waiting of the pods that are expected on the node, if it has had time to bind there."""
        ready_at = true_since(state.claim.conditions, "Initialized") if state.claim else None
        if ready_at is None or self._snapshot.now - max(ready_at, expected_since) < _BIND_SECONDS:
            return None
        return self.longest_waiting(pods)
