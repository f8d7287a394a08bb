"""What was behind the removals and evictions, and what to do about each. Consolidation itself is left to calming."""

from collections import Counter
from collections.abc import Container, Iterable, Iterator, Sequence

from kubectl_consolidate.advice.prevention import Prevention, new_pdb, prevention_of
from kubectl_consolidate.analysis.history.worth import WeighedRemoval, runs_jobs
from kubectl_consolidate.analysis.selection import PodSelection
from kubectl_consolidate.analysis.why.observations import is_drifted_from_birth
from kubectl_consolidate.cluster.events import PodUnschedulable
from kubectl_consolidate.cluster.json_fields import Hidden, IfSet
from kubectl_consolidate.cluster.labels import NODE_POOL
from kubectl_consolidate.cluster.meta import Ref, is_true
from kubectl_consolidate.cluster.nodes import NodeClaim, NodePool
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.edits.base import Edit
from kubectl_consolidate.edits.pools import HoldDrift, LengthenExpireAfter
from kubectl_consolidate.edits.workloads import ProtectPods
from kubectl_consolidate.grouping import grouped
from kubectl_consolidate.history.lives import SAME_MOMENT
from kubectl_consolidate.history.record import KarpenterRecord, PodEviction
from kubectl_consolidate.history.removals import DEFAULT_EXPIRE_AFTER, Removal
from kubectl_consolidate.playback.impact import Impact, WorkloadFacts
from kubectl_consolidate.text.phrases import counted, listed, named
from kubectl_consolidate.text.units import duration, go_duration, plural
from kubectl_consolidate.value import Value

# These are faults to mend, and come first in this order. The other codes follow by their evictions.
_FAULTS = ("DriftLoop", "DeadlinePassed", "NeverUsed", "WorkLost")

_LOOP_GENERATIONS = 3
_LONGEST_GENERATION = 3600
_SHORT_EXPIRY = 7 * 86400
_USUAL_POD_GRACE = 60  # a pod is deleted its own grace period before the node's deadline
_STARTED_WITHIN = 600  # a node has shed the taints that it starts with by this age
_BUILT_IN_TAINTS = ("node.kubernetes.io/", "node.cloudprovider.kubernetes.io/", "karpenter.sh/")
_IMAGE_DRIFTS = ("AMIDrift", "ImageDrift", "ImageVersionDrift")
_SPOT = ("spot_interrupted", "SpotInterrupted")
# By who evicted the pods: the code, the message and the advice.
_BY_OTHERS = {
    "karpenter": (
        "NodeStayed",
        "Karpenter evicted {pods}, but nothing ties that to a node that went. Repair can reboot one in place.",
        "read the node's events and conditions",
    ),
    "preemption": (
        "Preempted",
        "{pods} made way for pods of a higher priority. That is preemption, not Karpenter.",
        "give the workload a higher priorityClassName, or the other pods preemptionPolicy: Never",
    ),
    "taint": (
        "NoExecuteTaint",
        "Kubernetes, not Karpenter, deleted {pods} for a NoExecute taint, as when a node stops answering.",
        "find out what tainted the node: its conditions and events tell",
    ),
    "vpa": (
        "Vpa",
        "The VPA, not Karpenter, evicted {pods} to change their requests.",
        "set the VPA's updateMode to InPlaceOrRecreate or Initial",
    ),
    "other": (
        "OtherController",
        "A controller other than Karpenter evicted {pods}.",
        "the source of the pods' Evicted events names it",
    ),
}


class RemovalCause(Value):
    """One cause of removals or evictions, and its remedy: advice, an edit, or an edit that the advice follows."""

    code: str
    message: str
    advice: str
    evictions: int
    nodes: int = 0  # that were removed
    node_pool: IfSet[str] = ""
    detail: IfSet[str] = ""  # the kind of drift or interruption, the taint, the resource or the workload
    edit: Hidden[Edit | None] = None

    @property
    def is_fault(self) -> bool:
        return self.code in _FAULTS


class _PoolRemovals:
    """Some removals of one NodePool, which may be unknown or gone."""

    def __init__(self, items: Sequence[WeighedRemoval], snapshot: Snapshot) -> None:
        self.items, self.name = items, items[0].removal.life.pool
        self.pool = snapshot.pools.get(self.name)
        self.within = f" in NodePool {self.name}" if self.name else ""
        self.nodes = plural(len(items), "node") + self.within
        self.detail = _commonest(item.removal.detail for item in items)

    def cause(self, code: str, message: str, advice: str, detail: str = "", edit: Edit | None = None) -> RemovalCause:
        evictions = sum(item.pods or 0 for item in self.items)
        return RemovalCause(code, message, advice, evictions, len(self.items), self.name, detail, edit)


class CauseFinder(Value):
    """The search for the causes of removals. Settings are today's, since no record has past ones."""

    record: KarpenterRecord
    recent: Sequence[Removal]  # also those that were not asked about
    looping: Container[str]  # the NodePools whose new nodes are drifted from birth

    def causes(
        self, items: Sequence[WeighedRemoval], others: Sequence[PodEviction], selection: PodSelection | None
    ) -> list[RemovalCause]:
        snapshot = self.record.snapshot
        found = list(_work_lost(items, snapshot))
        if selection and selection.workload and selection.workload.kind in ("Deployment", "StatefulSet"):
            found += _no_replica_left(items, selection.workload, snapshot)
        for own in grouped(items, lambda item: item.removal.life.pool).values():
            found += self._in_pool(own)
        found += map(_by_another, grouped(others, lambda each: (each.how, each.has_event)).values())
        return sorted(found, key=_urgency)

    def _in_pool(self, items: Sequence[WeighedRemoval]) -> Iterator[RemovalCause]:
        snapshot = self.record.snapshot
        pool = snapshot.pools.get(items[0].removal.life.pool)
        if late := [item for item in items if _met_deadline(item, pool)]:
            yield _deadline(_PoolRemovals(late, snapshot))
        if unused := [item for item in items if item.unused]:
            yield self._never_used(_PoolRemovals(unused, snapshot))
        explain = {
            "Drifted": self._drifted,
            "Expired": _expired,
            "Interrupted": _interrupted,
            "Repaired": _repaired,
            "Unknown": _unknown,
        }
        for reason, own in grouped(items, lambda item: item.removal.reason).items():
            cause = explain[reason](_PoolRemovals(own, snapshot)) if reason in explain else None
            # The deadline's advice already covers plain drift.
            if cause and not (cause.code == "Drifted" and all(_met_deadline(item, pool) for item in own)):
                yield cause

    def _drifted(self, own: _PoolRemovals) -> RemovalCause:
        """Explain drift. Only a debug log says why a gone node drifted, but the rest of its rollout may be here."""
        claims = (claim for claim in self.record.snapshot.claims if claim.labels.get(NODE_POOL) == own.name)
        left = [claim for claim in claims if is_true(claim.conditions, "Drifted")]
        # A loop is the whole pool's, whichever of its nodes are asked about.
        generations = _drift_generations(each for each in self.recent if each.life.pool == own.name)
        if own.name in self.looping or generations >= _LOOP_GENERATIONS:
            kind = _drift_of(filter(is_drifted_from_birth, left)) or own.detail
            return _drift_loop(own, kind) if own.name in self.looping else _past_drift_loop(own, kind, generations)
        kind = own.detail or _drift_of(left)
        why = "the pool, its class or the image changed"
        advice = "give Drifted a budget with a schedule, to choose when nodes are replaced"
        if kind in _IMAGE_DRIFTS:
            why, advice = "the image changed", f"pin the image in the node class, or {advice}"
        if own.detail:
            why += f" ({kind})"
        elif kind:
            why = f"likely {why} ({kind}, on nodes that are left)"
        return own.cause("Drifted", f"{own.nodes} drifted: {why}.", advice, kind)

    def _never_used(self, unused: _PoolRemovals) -> RemovalCause:
        pods = {pod for item in unused.items for pod in self.record.unused[item.removal.life]}
        taint = _commonest(_passing_taints(self.record.snapshot, unused.pool, pods))
        message = f"{unused.nodes} never ran a pod: waste, not a saving."
        if taint:
            message += f" Pods waited for the taint {taint} to leave a new node, so Karpenter launched another."
            advice = f"list {taint} in the NodePool's startupTaints, which drifts its nodes once"
        else:
            message += " The pods that Karpenter expected there ran elsewhere, or were deleted."
            advice = "if new nodes start with a taint, list it in startupTaints. The pods' FailedScheduling events tell"
        return unused.cause("NeverUsed", message, advice, taint)


def _passing_taints(snapshot: Snapshot, pool: NodePool | None, pods: Container[Ref]) -> Iterator[str]:
    """Yield the key of each taint that kept one of these pods waiting, and that no NodePool or settled node has."""
    known = {taint.key for each in snapshot.pools.values() for taint in each.taints}
    known.update(taint.key for taint in (pool.startup_taints if pool else ()))
    settled = (node for node in snapshot.nodes if snapshot.now - node.created_at > _STARTED_WITHIN)
    known.update(taint.key for node in settled for taint in node.taints)
    for event in snapshot.events:
        if isinstance(event.fact, PodUnschedulable) and event.about in pods:
            yield from (key for key in event.fact.taints if key not in known and not key.startswith(_BUILT_IN_TAINTS))


def _drift_generations(removals: Iterable[Removal]) -> int:
    """Count the nodes that went as drifted soon after their launch, each launched since the last one was chosen."""
    count, last_at = 0, 0.0
    for each in removals:
        is_young = each.reason == "Drifted" and each.age is not None and each.age <= _LONGEST_GENERATION
        if is_young and (each.life.born_at or 0.0) >= last_at - SAME_MOMENT:
            count, last_at = count + 1, each.decided_at
    return count


def _drift_of(claims: Iterable[NodeClaim]) -> str:
    return _commonest(claim.conditions["Drifted"].reason for claim in claims)


def _drift_loop(own: _PoolRemovals, kind: str) -> RemovalCause:
    message = f"A drift loop{own.within}: new nodes are drifted from birth{_aside(kind)}, so it will not end."
    mend = "new nodes match their NodePool and node class"
    if kind == "K8sVersionDrift":
        mend = "the nodes and the control plane run the same version"
    hold = HoldDrift(own.name)
    if own.pool is None or hold.edited(own.pool) == own.pool:
        return own.cause("DriftLoop", message, f"hold drift back until {mend}", kind)
    return own.cause("DriftLoop", message, f"until {mend}", kind, hold)


def _past_drift_loop(own: _PoolRemovals, kind: str, generations: int) -> RemovalCause:
    message = (
        f"Likely a drift loop{own.within}: {generations:,} new nodes in a row soon drifted{_aside(kind)}. "
        "Nothing shows that the newest has, so it may have ended."
    )
    advice = "if it goes on, give Drifted a budget of 0, and find what keeps changing the NodePool or its class"
    return own.cause("DriftLoop", message, advice, kind)


def _work_lost(items: Sequence[WeighedRemoval], snapshot: Snapshot) -> Iterator[RemovalCause]:
    """Yield the jobs that do-not-disrupt would have saved. It stops neither the cloud, repair nor a deadline."""
    drained = (item for item in items if item.removal.reason not in ("Interrupted", "Repaired"))
    evictions = (each for item in drained for each in item.evictions if not each.how.at_deadline)
    for job, own in grouped(evictions, lambda each: each.workload).items():
        if not runs_jobs(job, snapshot):
            continue
        message = f"{named(job)} lost the work of {plural(len(own), 'pod')}. No timer protects a job."
        advice, edit = 'make sure that its pod template has the annotation karpenter.sh/do-not-disrupt: "true"', None
        if any(pod.do_not_disrupt != "true" for pod in snapshot.running_pods(job)):
            advice, edit = "and its pod template too", ProtectPods(job)
        yield RemovalCause("WorkLost", message, advice, len(own), detail=str(job), edit=edit)


def _no_replica_left(items: Sequence[WeighedRemoval], workload: Ref, snapshot: Snapshot) -> Iterator[RemovalCause]:
    replicas = WorkloadFacts(snapshot, snapshot).of(workload)
    whole = [item for item in items if _drained_all(item, replicas.wanted)]
    evictions = sum(len(item.evictions) for item in whole)
    fix = None
    if replicas.wanted == 1 and replicas.all_ready:
        fix = prevention_of(Impact(workload, "down", evictions, "drain", 0), snapshot)
    elif replicas.wanted > 1 and (pdb := new_pdb(workload, snapshot)):
        fix = Prevention(pdb)
    if whole and fix:
        taken = "its only replica" if replicas.wanted == 1 else "all of its replicas at once"
        message = f"{plural(len(whole), 'drain')} took {taken}, going by how many it has today."
        yield RemovalCause("NoReplicaLeft", message, fix.advice, evictions, detail=str(workload), edit=fix.edit)


def _drained_all(item: WeighedRemoval, replicas: int) -> bool:
    # No PDB stops the cloud or a deadline. Where consolidation took several pods, calming offers the PDB.
    move = item.removal.move
    if item.removal.reason == "Interrupted" or (replicas > 1 and move and move.consolidates):
        return False
    return 0 < replicas <= sum(not each.how.at_deadline for each in item.evictions)


def _met_deadline(item: WeighedRemoval, pool: NodePool | None) -> bool:
    """Return whether terminationGracePeriod ran out. Where no event names the pods, the length of the drain tells."""
    life, grace = item.removal.life, pool.termination_grace if pool else None
    if item.removal.reason in ("Repaired", "Interrupted"):  # repair sets a deadline of its own
        return False
    if item.evictions:
        return any(each.how.at_deadline for each in item.evictions)
    if not (grace and grace > 5 * _USUAL_POD_GRACE and life.draining_at and life.removed_at):
        return False
    return life.removed_at - life.draining_at >= grace - _USUAL_POD_GRACE


def _deadline(late: _PoolRemovals) -> RemovalCause:
    grace = late.pool.termination_grace if late.pool else None
    setting = f"terminationGracePeriod: {go_duration(grace)}" if grace else "A terminationGracePeriod"
    reasons = {item.removal.reason for item in late.items}
    drain = "drift" if reasons == {"Drifted"} else "expiry" if reasons == {"Expired"} else "the drain"
    pods = sum(each.how.at_deadline for item in late.items for each in item.evictions)
    deleted = counted(pods, "pod", "was", "were") if pods else "pods were likely"
    message = f"{setting}{late.within} let {drain} override do-not-disrupt and PDBs: {deleted} deleted at the deadline."
    first = {"drift": "give Drifted a budget, or pin the image. Or ", "expiry": "lengthen expireAfter. Or "}
    advice = f"{first.get(drain, '')}remove or lengthen the deadline, which drifts the pool once more under the old one"
    if late.pool and not grace:
        advice = "none is set on the NodePool now; older nodes keep theirs, and EKS Auto Mode has a default of 24h"
    return RemovalCause("DeadlinePassed", message, advice, pods, len(late.items), late.name)


def _expired(own: _PoolRemovals) -> RemovalCause:
    youngest = min((item.removal.age for item in own.items if item.removal.age), default=None)
    setting = own.pool.expire_after if own.pool else None
    # A node keeps the value that it was launched with.
    is_older_value = youngest and not (setting and youngest > 0.9 * setting)
    reached = f"expireAfter: {go_duration(setting)}" if setting else "expireAfter"
    if youngest and is_older_value:
        reached = f"an expireAfter of about {duration(youngest)}"
    likely = "" if all(item.removal.certain for item in own.items) else " likely"
    message = f"{own.nodes}{likely} reached {reached}. Expiry ignores budgets, and launches no replacement first."
    if setting and setting < _SHORT_EXPIRY:
        return own.cause("Expired", message, "", edit=LengthenExpireAfter(own.name, DEFAULT_EXPIRE_AFTER))
    if own.pool and (setting is None or is_older_value):
        return own.cause("Expired", message, "none is needed: the NodePool already gives new nodes longer")
    return own.cause("Expired", message, "lengthen expireAfter, or give the workloads PDBs, which an expiry waits for")


def _interrupted(own: _PoolRemovals) -> RemovalCause:
    advice = "spread replicas over nodes and zones"
    if own.detail in _SPOT:
        advice = "allow more instance types and zones, and require on-demand for pods that must not restart"
    message = f"The cloud took {own.nodes}{_aside(own.detail)}. No budget, PDB or annotation stops that."
    return own.cause("Interrupted", message, advice, own.detail)


def _repaired(own: _PoolRemovals) -> RemovalCause:
    message = f"Node repair removed {own.nodes} that stayed unhealthy."
    return own.cause("Repaired", message, "find why nodes fail, in their conditions and the kubelet's log")


def _unknown(own: _PoolRemovals) -> RemovalCause:
    suspects = "a deletion by hand, or a lost instance"
    if own.pool and own.pool.replicas is not None:
        suspects = f"fewer replicas, {suspects}"
    if own.pool is None:
        suspects = f"expireAfter, {suspects}"
    elif own.pool.expire_after and any(item.removal.age is None for item in own.items):
        suspects = f"expireAfter: {go_duration(own.pool.expire_after)}, {suspects}"
    if any(item.removal.move for item in own.items):
        suspects = "a kind of command that is newer than this plugin"
    advice = "the audit log names who deleted a node, and karpenter_nodeclaims_disrupted_total counts expiries"
    return own.cause("Unknown", f"Nothing records why {own.nodes} went. It may be {suspects}.", advice)


def _by_another(evictions: Sequence[PodEviction]) -> RemovalCause:
    how, count = evictions[0].how, len(evictions)
    nodes = [node for node, _ in Counter(each.node for each in evictions if each.node).most_common()]
    pods = plural(count, "pod") + (f" on {listed(nodes, 1)}" if nodes else "")
    if how.by != "kubelet":
        code, message, advice = _BY_OTHERS[how.by]
        return RemovalCause(code, message.format(pods=pods), advice, count)
    if not evictions[0].has_event:
        message = f"Earlier, the kubelet evicted {pods}, still listed as Failed. That is not Karpenter."
        return RemovalCause("Kubelet", message, "their status.message says why", count)
    if how.over_own_limit:
        why, advice = "use above the pod's own storage limit", "raise its ephemeral-storage limit or emptyDir sizeLimit"
    elif how.lacking == "memory":
        why, advice = "lack of memory", "raise the memory requests of the node's pods to what they use"
    elif how.lacking == "ephemeral-storage":
        why, advice = "lack of ephemeral-storage", "request it in the pods, or enlarge the disk in the node class"
    else:
        why = f"lack of {how.lacking}" if how.lacking else "pressure on the node"
        advice = "find what uses the node up: its conditions and the pods' Evicted events tell"
    message = f"The kubelet, not Karpenter, evicted {pods}, for {why}."
    return RemovalCause("Kubelet", message, advice, count, detail=how.lacking)


def _urgency(cause: RemovalCause) -> tuple[int, bool, int, int]:
    rank = _FAULTS.index(cause.code) if cause.is_fault else len(_FAULTS)
    return rank, cause.code == "NoReplicaLeft", -cause.evictions, -cause.nodes


def _aside(word: str) -> str:
    return f" ({word})" if word else ""


def _commonest(words: Iterable[str]) -> str:
    counts = Counter(filter(None, words))
    return counts.most_common(1)[0][0] if counts else ""
