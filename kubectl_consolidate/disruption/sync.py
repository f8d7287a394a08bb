"""While its state is not synced, a controller runs no method in any of its pools, and launches nothing."""

from collections.abc import Iterator

from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.nodes import Node, NodeClaim
from kubectl_consolidate.cluster.rules import STRANDS_NODE_CLAIMS, Rules
from kubectl_consolidate.cluster.settings import ControllerCounters
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.state import NodeState, is_ignored
from kubectl_consolidate.disruption.lifecycle import LAUNCH_SECONDS, launch_is_stuck, unmet_condition
from kubectl_consolidate.disruption.nominations import UnboundPods
from kubectl_consolidate.findings.stalls import (
    ClusterNotSynced,
    ControllerStopped,
    IgnoredNode,
    MissingVolume,
    StallCause,
    UnlaunchedClaim,
    UnsyncedByMetrics,
)
from kubectl_consolidate.value import replace

# EKS runs this provider's controller itself, so the Deployment and the metrics that we read are another's.
_HOSTED_GROUP = "eks.amazonaws.com"
# A new Node gets its provider ID and labels from the cloud controller well within this time.
_LABELLING_SECONDS = 300
# A running controller repeats its events at least every 15 minutes.
_SILENT_SECONDS = 1800


class Sync:
    """Finds what keeps a controller's state from being synced."""

    def __init__(self, snapshot: Snapshot, rules: Rules) -> None:
        self._snapshot = snapshot
        self._rules = rules
        self._counters = snapshot.counters or ControllerCounters(timeouts={})
        groups = {claim.node_class.group for claim in snapshot.claims}
        self._apart = rules.serves_only_own_node_classes and len(groups) > 1
        self._by_group = {group: self._worst(group) for group in sorted(groups)}
        self.stalls = [each for each in self._by_group.values() if each and each.stalls]

    @property
    def lasting(self) -> list[ClusterNotSynced]:
        """The stalls, and those that only the controller's metrics could confirm."""
        return [each for each in self._by_group.values() if each and each.lasting]

    def awaited_by(self, state: NodeState) -> ClusterNotSynced | None:
        """Return what this node's controller waits for, or may wait for."""
        return self._by_group.get(state.claim.node_class.group) if state.claim else None

    def is_stalled(self, state: NodeState) -> bool:
        awaited = self.awaited_by(state)
        return awaited is not None and awaited.stalls

    def _worst(self, group: str) -> ClusterNotSynced | None:
        claims = [
            claim
            for claim in self._snapshot.claims
            if not claim.provider_id and (claim.node_class.group == group or not self._apart)
        ]
        found = [self._unlaunched(claims)] if claims else []
        if group != _HOSTED_GROUP:
            found = [*self._stopped(), *found, *self._unread_nodes()]
            found = self._with_metrics(found)
        worst = min(found, key=lambda each: (not each.stalls, not each.lasting), default=None)
        return worst and replace(worst, provider=group if self._apart else None)

    def _unlaunched(self, claims: list[NodeClaim]) -> ClusterNotSynced:
        now = self._snapshot.now
        worst, *others = sorted(claims, key=lambda claim: (not launch_is_stuck(claim, now), claim.created_at))
        cause = UnlaunchedClaim(
            claim=Ref("NodeClaim", "", worst.name),
            other_claims=[Ref("NodeClaim", "", claim.name) for claim in others],
            created_at=worst.created_at,
            deleting=worst.deleted_at is not None,
            unmet=unmet_condition(worst, "Launched"),
        )
        return ClusterNotSynced(cause=cause, lasting=launch_is_stuck(worst, now))

    def _stopped(self) -> Iterator[ClusterNotSynced]:
        ref = self._snapshot.settings.deployment
        deployment = self._snapshot.workloads.get(ref) if ref else None
        if deployment and deployment.replicas == 0 and not self._shows_life():
            yield ClusterNotSynced(cause=ControllerStopped(deployment=deployment.ref), lasting=True)

    def _shows_life(self) -> bool:
        # A controller can also run outside the cluster, with its Deployment scaled to zero.
        snapshot = self._snapshot
        moments = [event.last_at for event in snapshot.events if event.component == "karpenter"]
        for claim in snapshot.claims:
            moments += [claim.created_at, claim.last_pod_event_at or 0]
            moments += [condition.since or 0 for condition in claim.conditions.values()]
        return snapshot.counters is not None or snapshot.now - max(moments, default=0) < _SILENT_SECONDS

    def _with_metrics(self, found: list[ClusterNotSynced]) -> list[ClusterNotSynced]:
        # The metrics confirm a cause that the objects show, and stand alone if those show none.
        if self._counters.synced is not False:
            return found
        seconds = self._counters.unsynced_seconds
        since = None if seconds is None else self._snapshot.now - seconds
        long = seconds is not None and seconds >= LAUNCH_SECONDS
        if found:
            return [replace(each, certain=True, lasting=each.lasting or long, unsynced_since=since) for each in found]
        has_bug = self._rules.strands_node_claims
        cause = UnsyncedByMetrics(
            unbound=UnboundPods(self._snapshot).longest_waiting(self._snapshot.pods) if since is None else None,
            bug=STRANDS_NODE_CLAIMS.effect if has_bug else "",
            fixed_in=STRANDS_NODE_CLAIMS.fixed_in(self._snapshot) if has_bug else (),
        )
        return [ClusterNotSynced(cause=cause, lasting=long or seconds is None, unsynced_since=since)]

    def _unread_nodes(self) -> Iterator[ClusterNotSynced]:
        """Synced wants every Node in memory: before 1.3 on each pass, and since then only after a start."""
        if self._counters.synced:
            return
        lease = self._snapshot.lease
        started_at = lease.acquired_at if lease else None
        for node in self._snapshot.nodes:
            if not is_ignored(node) or self._snapshot.now - node.created_at < _LABELLING_SECONDS:
                continue
            if self._rules.sync_always_needs_every_node:
                yield ClusterNotSynced(cause=_ignored(node), lasting=True, unsynced_since=node.created_at)
            elif started_at is None:
                yield ClusterNotSynced(cause=_ignored(node), lasting=True, certain=False)
            elif node.created_at < started_at:
                yield ClusterNotSynced(cause=_ignored(node), lasting=True, unsynced_since=started_at)
        # Nothing records whether the volume went before the controller first read the Node.
        if missing := next(self._missing_volumes(), None):
            yield ClusterNotSynced(cause=missing, lasting=True, certain=False)

    def _missing_volumes(self) -> Iterator[StallCause]:
        """Quirk of driverFromVolume: a missing claim or class is passed over, but a missing volume is an error."""
        snapshot = self._snapshot
        lost = {
            key: claim
            for key, claim in snapshot.volume_claims.items()
            # An input with no volume at all may just have been saved without them.
            if claim.volume_name and claim.volume_name not in snapshot.volumes
            if snapshot.volumes or claim.phase == "Lost"
        }
        if not lost:
            return
        for pod in snapshot.pods:
            for name in pod.claims:
                if pod.node_name and not pod.terminal and (claim := lost.get((pod.namespace, name))):
                    yield MissingVolume(node=pod.node_name, pod=pod.ref, volume_claim=name, volume=claim.volume_name)


def _ignored(node: Node) -> IgnoredNode:
    lacks = "instance-type label" if node.provider_id else "provider ID"
    return IgnoredNode(node=node.name, lacks=lacks, created_at=node.created_at)
