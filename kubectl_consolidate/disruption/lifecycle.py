"""Nodes that are not there yet or are on their way out: what each waits for, and whether that is overdue."""

from collections import defaultdict
from functools import cached_property
from math import inf

from kubectl_consolidate.cluster.events import Event, NodeDisrupted, VolumesAwaited
from kubectl_consolidate.cluster.meta import Ref, true_since
from kubectl_consolidate.cluster.nodes import NodeClaim
from kubectl_consolidate.cluster.pods import Pod
from kubectl_consolidate.cluster.rules import Rules, rules_of
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.state import NodeState, is_startup_taint
from kubectl_consolidate.disruption.protections import PdbAnalyzer, Protections
from kubectl_consolidate.findings.lifecycle import (
    AwaitedVolumes,
    Deleting,
    DrainHolder,
    NoNode,
    NotInitialized,
    RemovalStage,
    UnmetCondition,
)
from kubectl_consolidate.value import replace

# Karpenter gives up on a NodeClaim that has not registered by then, but waits for initialization for ever.
BOOT_SECONDS = 900
LAUNCH_SECONDS = 60


def is_booting(state: NodeState, now: float) -> bool:
    return state.claim is not None and not state.initialized and now - state.claim.created_at < BOOT_SECONDS


def launch_is_stuck(claim: NodeClaim, now: float) -> bool:
    """Return whether a NodeClaim without an instance has failed to launch, or should have launched by now."""
    unmet = unmet_condition(claim, "Launched")
    return (unmet is not None and unmet.failed) or now - claim.created_at >= LAUNCH_SECONDS


def unmet_condition(claim: NodeClaim, *names: str) -> UnmetCondition | None:
    for name in names:
        condition = claim.conditions.get(name)
        if condition and condition.status != "True":
            return UnmetCondition(condition=name, reason=condition.reason, message=condition.message)
    return None


def no_node(claim: NodeClaim, now: float) -> NoNode:
    overdue = now - claim.created_at >= BOOT_SECONDS if claim.provider_id else launch_is_stuck(claim, now)
    return NoNode(
        claim=Ref("NodeClaim", "", claim.name),
        lasting=overdue and claim.deleted_at is None,
        created_at=claim.created_at,
        launched=bool(claim.provider_id),
        unmet=unmet_condition(claim, "Launched"),
    )


def not_initialized(state: NodeState, rules: Rules, now: float) -> NotInitialized:
    node, claim = state.node, state.claim
    assert node and claim
    return NotInitialized(
        node=state.ref,
        booting=is_booting(state, now),
        created_at=claim.created_at,
        registered=state.registered,
        ready=state.ready,
        taints=[str(taint) for taint in node.taints if is_startup_taint(taint, claim, rules)],
        resources=[name for name, amount in claim.requests.items() if amount and not node.allocatable.get(name)],
        unmet=unmet_condition(claim, "Registered", "Initialized"),
    )


def drain_holder(pod: Pod, protections: Protections, analyzer: PdbAnalyzer, now: float) -> DrainHolder | None:
    """Describe how the pod holds up a drain, or return None if it does not."""
    if until := protections.protected_until(pod):
        return DrainHolder(pod=pod.ref, cause="do-not-disrupt", lasting=until == inf)
    if protections.conflicting_pdbs(pod):
        return DrainHolder(pod=pod.ref, cause="multiple-pdbs", lasting=True)
    for pdb in protections.exhausted_pdbs(pod):
        return DrainHolder(pod=pod.ref, cause="pdb", pdb=pdb.ref, lasting=analyzer.diagnose(pdb).clears == "never")
    if pod.deleted_at is not None and not pod.terminal and now < pod.deleted_at:
        return DrainHolder(pod=pod.ref, cause="terminating", ends_at=pod.deleted_at, lasting=False)
    return None


# How long each stage can go without progress before it is stuck. Karpenter backs out of a command after 10 minutes,
# Kubernetes forces a detachment after 6, and a metal instance can take 20 to terminate.
_PATIENCE: dict[RemovalStage, float] = {"awaiting-replacement": 900, "draining": 900, "terminating": 1800}
# Karpenter stops waiting for a pod this long after its grace period.
_GIVES_UP_SECONDS = 60


class Drains:
    """Works out how far the removal of each deleting node has got."""

    def __init__(self, snapshot: Snapshot, observed: Snapshot, protections: Protections, pdbs: PdbAnalyzer) -> None:
        """`observed` is the real cluster. What is overdue is judged at its time, even in a plan."""
        self._snapshot = snapshot
        self._observed = observed
        self._protections = protections
        self._pdbs = pdbs

    def progress(self, state: NodeState, now: float) -> Deleting:
        stage, deadline_at = _stage_of(state), _deadline_of(state)
        holders = self._holders(state, now)
        marked_at = true_since(state.claim.conditions, "DisruptionReason") if state.claim else None
        pods_left = sum(_is_left(pod, now) for pod in state.pods)
        volumes = self._awaited_volumes(state) if stage == "draining" and not pods_left else None
        if deadline_at is not None and stage == "draining":
            expected_at: float | None = deadline_at
        else:
            # A drain that an edit has freed starts again from now.
            is_held = holders or state.name in self._snapshot.drains_held
            expected_at = None if is_held else _last_progress(state, volumes) or marked_at
        idle = expected_at is not None and self._observed.now - expected_at > _PATIENCE[stage]
        warning = self._last_warning(state) if idle else ""
        may_be_freed = stage == "draining" and deadline_at is None and self._may_just_be_freed(state, warning)
        return Deleting(
            node=state.ref,
            stage=stage,
            started_at=state.deleted_at or marked_at,
            disruption_reason=self._reason(state),
            pods_left=pods_left,
            holders=holders,
            deadline_at=deadline_at,
            volumes=volumes,
            idle=idle,
            overdue=idle and not may_be_freed,
            last_warning=warning,
        )

    def _holders(self, state: NodeState, now: float) -> list[DrainHolder]:
        """Return what holds the drain, if one has begun. Those that will last come first."""
        if state.deleted_at is None:
            return []
        holders = (drain_holder(pod, self._protections, self._pdbs, now) for pod in state.pods)
        return sorted(filter(None, holders), key=lambda holder: not holder.lasting)

    def _may_just_be_freed(self, state: NodeState, warning: str) -> bool:
        # Nothing records when a PDB began to allow evictions, or when an annotation was removed.
        pods = [pod for pod in state.pods if pod.reschedulable and pod.active]
        return bool(pods) and (not warning or any(map(self._protections.pdbs_selecting, pods)))

    @cached_property
    def _events(self) -> dict[str, list[Event]]:
        by_name = defaultdict(list)
        for event in self._observed.events:
            if event.about.kind in ("Node", "NodeClaim"):
                by_name[event.about.name].append(event)
        return by_name

    def _newest_events(self, state: NodeState) -> list[Event]:
        """Return those since its removal began."""
        names = dict.fromkeys((state.name, state.claim.name if state.claim else state.name))
        events = (event for name in names for event in self._events.get(name, ()))
        since = (state.deleted_at or 0) - _GIVES_UP_SECONDS
        return sorted((each for each in events if each.last_at >= since), key=lambda each: -each.last_at)

    def _reason(self, state: NodeState) -> str | None:
        claim = state.claim
        if claim is None:
            return None
        if condition := claim.conditions.get("DisruptionReason"):
            return condition.message or condition.reason
        if claim.expire_after and (state.deleted_at or 0) >= claim.created_at + claim.expire_after:
            return "Expired"
        # Before 1.2, only an event tells.
        facts = (event.fact for event in self._newest_events(state))
        return next((fact.reason for fact in facts if isinstance(fact, NodeDisrupted) and fact.reason), None)

    def _last_warning(self, state: NodeState) -> str:
        return next((event.message for event in self._newest_events(state) if event.warning and event.message), "")

    def _awaited_volumes(self, state: NodeState) -> AwaitedVolumes | None:
        # Before 1.6 there is neither a condition nor an event, and only the VolumeAttachments tell.
        condition = state.claim.conditions.get("VolumesDetached") if state.claim else None
        if condition and condition.status != "Unknown":
            return None
        attachments = self._snapshot.volume_attachments.get(state.name, ())
        names = [each.name for each in attachments] or self._attachments_in_events(state)
        if not names and (condition is None or condition.reason != "AwaitingVolumeDetachment"):
            return None
        return AwaitedVolumes(
            attachments=names,
            awaited_since=condition.since if condition else None,
            detach_error=next((each.detach_error for each in attachments if each.detach_error), ""),
        )

    def _attachments_in_events(self, state: NodeState) -> list[str]:
        for event in self._newest_events(state):
            if isinstance(event.fact, VolumesAwaited):
                return list(event.fact.attachments)
        return []


def with_drains_held(snapshot: Snapshot) -> Snapshot:
    """Note which drains a pod holds in the cluster as it was read, before any edit frees them."""
    draining = {claim.node_name for claim in snapshot.claims if claim.deleted_at is not None and claim.node_name}
    if not draining:
        return snapshot
    protections = Protections(snapshot, rules_of(snapshot))
    pdbs = PdbAnalyzer(snapshot, protections)
    pods = (pod for pod in snapshot.pods if pod.node_name in draining)
    held = frozenset(pod.node_name for pod in pods if drain_holder(pod, protections, pdbs, snapshot.now))
    return replace(snapshot, drains_held=held)


def _stage_of(state: NodeState) -> RemovalStage:
    if state.instance_terminating:
        return "terminating"
    return "awaiting-replacement" if state.deleted_at is None else "draining"


def _deadline_of(state: NodeState) -> float | None:
    """Return when terminationGracePeriod ends the drain."""
    if state.deleted_at is None or state.claim is None or state.claim.termination_grace is None:
        return None
    return state.deleted_at + state.claim.termination_grace


def _is_left(pod: Pod, now: float) -> bool:
    """Return whether the drain still has to evict the pod, or to wait for it to stop."""
    if pod.daemon or pod.mirror or pod.terminal:
        return False
    return pod.deleted_at is None or now - pod.deleted_at <= _GIVES_UP_SECONDS


def _last_progress(state: NodeState, volumes: AwaitedVolumes | None) -> float | None:
    if state.deleted_at is None or state.claim is None:
        return state.deleted_at
    moments = [
        state.deleted_at,
        state.claim.last_pod_event_at,
        volumes.awaited_since if volumes else None,
        *(true_since(state.claim.conditions, name) for name in ("Drained", "VolumesDetached", "InstanceTerminating")),
        *(pod.deleted_at for pod in state.pods),
    ]
    return max(filter(None, moments))
