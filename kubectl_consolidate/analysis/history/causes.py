"""What was behind the removals and evictions, and what to do about each. Consolidation itself is left to calming."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Literal, TypeVar, get_args

from kubectl_consolidate.advice.prevention import Prevention, new_pdb, prevention_of
from kubectl_consolidate.analysis.history.worth import WeighedRemoval
from kubectl_consolidate.analysis.selection import PodSelection
from kubectl_consolidate.analysis.why.drift import is_drifted_from_birth, looping_pools
from kubectl_consolidate.cluster.events import PodEvicted
from kubectl_consolidate.cluster.labels import NODE_POOL
from kubectl_consolidate.cluster.meta import Ref, is_true
from kubectl_consolidate.cluster.nodes import NodeClaim, NodePool
from kubectl_consolidate.disruption.engine import Engine
from kubectl_consolidate.edits.pools import HoldDrift, LengthenExpireAfter
from kubectl_consolidate.edits.workloads import ProtectPods
from kubectl_consolidate.history import patterns
from kubectl_consolidate.history.evictions import PodEviction, runs_jobs
from kubectl_consolidate.history.lives import NodeLife
from kubectl_consolidate.history.record import KarpenterRecord
from kubectl_consolidate.history.removals import DEFAULT_EXPIRE_AFTER, Removal
from kubectl_consolidate.playback.impact import Impact, WorkloadFacts
from kubectl_consolidate.text.phrases import listed, named, verb
from kubectl_consolidate.text.units import duration, go_duration, plural
from kubectl_consolidate.value import Value

# These are faults to mend, and come first in this order. The other codes follow by their evictions.
_Fault = Literal["DriftLoop", "DeadlinePassed", "NeverUsed", "WorkLost"]
CauseCode = (
    _Fault
    | Literal["Drifted", "Expired", "Interrupted", "Repaired", "Unknown", "NodeStayed"]
    | Literal["Kubelet", "Preempted", "NoExecuteTaint", "Vpa", "OtherController", "NoReplicaLeft"]
)

_LOOP_GENERATIONS = 3
_SHORT_EXPIRY = 7 * 86400
_USUAL_POD_GRACE = 60  # a pod is deleted its own grace period before the node's deadline
_IMAGE_DRIFTS = ("AMIDrift", "ImageDrift", "ImageVersionDrift")
_SPOT = ("spot_interrupted", "SpotInterrupted")
_BY_OTHERS: dict[str, tuple[CauseCode, str, str]] = {
    "karpenter": (
        "NodeStayed",
        "Karpenter evicted {pods}{where}, but nothing ties that to a node that went. Repair can reboot one in place.",
        "read the node's events and conditions",
    ),
    "preemption": (
        "Preempted",
        "{pods}{where} made way for pods of a higher priority. That is preemption, not Karpenter.",
        "give the workload a higher priorityClassName, or the other pods preemptionPolicy: Never",
    ),
    "taint": (
        "NoExecuteTaint",
        "Kubernetes, not Karpenter, deleted {pods}{where} for a NoExecute taint, as when a node stops answering.",
        "find out what tainted the node: its conditions and events tell",
    ),
    "vpa": (
        "Vpa",
        "The VPA, not Karpenter, evicted {pods}{where} to change their requests.",
        "set the VPA's updateMode to InPlaceOrRecreate or Initial",
    ),
    "other": (
        "OtherController",
        "A controller other than Karpenter evicted {pods}{where}.",
        "the source of the pods' Evicted events names it",
    ),
}

_Item = TypeVar("_Item")
_Key = TypeVar("_Key", bound=Hashable)


class RemovalCause(Value):
    code: CauseCode
    message: str
    prevention: Prevention
    evictions: int
    nodes: int = 0  # that were removed
    pool: str = ""
    detail: str = ""  # the kind of drift or interruption, the taint, the resource or the workload

    @property
    def is_fault(self) -> bool:
        return self.code in get_args(_Fault)


class _PoolRemovals:
    """Some removals of one NodePool, which may be unknown or gone."""

    def __init__(self, name: str, pool: NodePool | None, items: Sequence[WeighedRemoval]) -> None:
        self.name, self.pool, self.items = name, pool, items
        self.within = f" in NodePool {name}" if name else ""
        self.nodes = plural(len(items), "node") + self.within
        self.detail = _commonest(item.detail for item in items)

    def where(self, test: Callable[[WeighedRemoval], bool]) -> "_PoolRemovals | None":
        items = [item for item in self.items if test(item)]
        return _PoolRemovals(self.name, self.pool, items) if items else None

    def cause(self, code: CauseCode, message: str, prevention: Prevention, detail: str = "") -> RemovalCause:
        evictions = sum(item.pods or 0 for item in self.items)
        return RemovalCause(code, message, prevention, evictions, len(self.items), self.name, detail)


class CauseFinder:
    """Finds the causes of a set of removals. Settings are today's, since no record has past ones."""

    def __init__(
        self,
        engine: Engine,
        record: KarpenterRecord,
        recent: Sequence[Removal],
        unused: Mapping[NodeLife, Sequence[Ref]],
        selection: PodSelection | None,
    ) -> None:
        self._snapshot = engine.snapshot
        self._looping = looping_pools(engine, record)
        self._recent, self._unused, self._selection = recent, unused, selection

    def causes(self, items: Sequence[WeighedRemoval], others: Sequence[PodEviction]) -> list[RemovalCause]:
        found = [*self._work_lost(items), *self._no_replica_left(items)]
        for pool, own in _grouped(items, lambda item: item.removal.life.pool).items():
            found += self._in_pool(_PoolRemovals(pool, self._snapshot.pools.get(pool), own))
        found += [
            _by_another(how, own) for (how, _), own in _grouped(others, lambda each: (each.how, each.has_event)).items()
        ]
        return sorted(found, key=_urgency)

    def _in_pool(self, removals: _PoolRemovals) -> Iterator[RemovalCause]:
        if late := removals.where(lambda item: _met_deadline(item, removals.pool)):
            yield _deadline(late)
        if unused := removals.where(lambda item: item.unused):
            yield self._never_used(unused)
        explain: dict[str, Callable[[_PoolRemovals], RemovalCause]] = {
            "Drifted": lambda own: self._drift_loop(own) or self._drifted(own),
            "Expired": _expired,
            "Interrupted": _interrupted,
            "Repaired": _repaired,
            "Unknown": _unknown,
        }
        for reason, own in _grouped(removals.items, lambda item: item.removal.reason).items():
            if reason not in explain:
                continue
            cause = explain[reason](_PoolRemovals(removals.name, removals.pool, own))
            # The deadline's advice already covers plain drift.
            if not (cause.code == "Drifted" and all(_met_deadline(item, removals.pool) for item in own)):
                yield cause

    def _drifted(self, own: _PoolRemovals) -> RemovalCause:
        """Why a node that is gone drifted is only in a debug log, but the rest of its rollout may still be here."""
        kind = own.detail or _commonest(claim.conditions["Drifted"].reason for claim in self._drifted_claims(own.name))
        why = "the pool, its class or the image changed"
        advice = "give Drifted a budget with a schedule, to choose when nodes are replaced"
        if kind in _IMAGE_DRIFTS:
            why, advice = "the image changed", f"pin the image in the node class, or {advice}"
        if own.detail:
            why += f" ({kind})"
        elif kind:
            why = f"likely {why} ({kind}, on nodes that are left)"
        return own.cause("Drifted", f"{own.nodes} drifted: {why}.", Prevention(advice=advice), kind)

    def _drifted_claims(self, pool: str) -> list[NodeClaim]:
        claims = (claim for claim in self._snapshot.claims if claim.labels.get(NODE_POOL) == pool)
        return [claim for claim in claims if is_true(claim.conditions, "Drifted")]

    def _drift_loop(self, drifted: _PoolRemovals) -> RemovalCause | None:
        """A loop is the whole pool's, whichever of its nodes are asked about."""
        run = patterns.drift_generations([each for each in self._recent if each.life.pool == drifted.name])
        goes_on = drifted.name in self._looping
        if not goes_on and len(run) < _LOOP_GENERATIONS:
            return None
        born = filter(is_drifted_from_birth, self._drifted_claims(drifted.name))
        kind = _commonest(claim.conditions["Drifted"].reason for claim in born) or drifted.detail
        of_kind = f" ({kind})" if kind else ""
        if not goes_on:
            message = (
                f"Likely a drift loop{drifted.within}: {len(run):,} new nodes in a row soon drifted{of_kind}. "
                "Nothing shows that the newest has, so it may have ended."
            )
            advice = "if it goes on, give Drifted a budget of 0, and find what keeps changing the NodePool or its class"
            return drifted.cause("DriftLoop", message, Prevention(advice=advice), kind)
        message = f"A drift loop{drifted.within}: new nodes are drifted from birth{of_kind}, so it will not end."
        mend = "new nodes match their NodePool and node class"
        if kind == "K8sVersionDrift":
            mend = "the nodes and the control plane run the same version"
        hold = HoldDrift(drifted.name)
        if drifted.pool is None or hold.edited(drifted.pool) == drifted.pool:
            return drifted.cause("DriftLoop", message, Prevention(advice=f"hold drift back until {mend}"), kind)
        return drifted.cause("DriftLoop", message, Prevention(hold, f"until {mend}"), kind)

    def _never_used(self, unused: _PoolRemovals) -> RemovalCause:
        pods = {pod for item in unused.items for pod in self._unused[item.removal.life]}
        taint = _commonest(patterns.passing_taints(self._snapshot, unused.pool, pods))
        message = f"{unused.nodes} never ran a pod: waste, not a saving."
        if taint:
            message += f" Pods waited for the taint {taint} to leave a new node, so Karpenter launched another."
            advice = f"list {taint} in the NodePool's startupTaints, which drifts its nodes once"
        else:
            message += " The pods that Karpenter expected there ran elsewhere, or were deleted."
            advice = "if new nodes start with a taint, list it in startupTaints. The pods' FailedScheduling events tell"
        return unused.cause("NeverUsed", message, Prevention(advice=advice), taint)

    def _work_lost(self, items: Sequence[WeighedRemoval]) -> Iterator[RemovalCause]:
        """do-not-disrupt holds back whatever drains a node, but neither the cloud, repair nor a deadline."""
        drained = (item for item in items if item.removal.reason not in ("Interrupted", "Repaired"))
        evictions = (each for item in drained for each in item.evictions if not each.how.at_deadline)
        for workload, own in _grouped(evictions, lambda each: each.workload).items():
            if runs_jobs(workload, self._snapshot):
                message = f"{named(workload)} lost the work of {plural(len(own), 'pod')}. No timer protects a job."
                yield RemovalCause("WorkLost", message, self._protection_of(workload), len(own), detail=str(workload))

    def _protection_of(self, job: Ref) -> Prevention:
        running = self._snapshot.running_pods(job)
        if any(pod.do_not_disrupt != "true" for pod in running):
            return Prevention(ProtectPods(job), "and its pod template too")
        return Prevention(
            advice='make sure that its pod template has the annotation karpenter.sh/do-not-disrupt: "true"'
        )

    def _no_replica_left(self, items: Sequence[WeighedRemoval]) -> Iterator[RemovalCause]:
        """Only for the workload that was asked about."""
        workload = self._selection.workload if self._selection else None
        if workload is None or workload.kind not in ("Deployment", "StatefulSet"):
            return
        replicas = WorkloadFacts(self._snapshot, self._snapshot).of(workload)
        whole = [item for item in items if _drained_all(item, replicas.wanted)]
        evictions = sum(len(item.evictions) for item in whole)
        prevention = None
        if replicas.wanted == 1 and replicas.all_ready:
            prevention = prevention_of(Impact(workload, "down", evictions, "drain", 0), self._snapshot)
        elif replicas.wanted > 1 and (pdb := new_pdb(workload, self._snapshot)):
            prevention = Prevention(pdb)
        if whole and prevention:
            taken = "its only replica" if replicas.wanted == 1 else "all of its replicas at once"
            message = f"{plural(len(whole), 'drain')} took {taken}, going by how many it has today."
            yield RemovalCause("NoReplicaLeft", message, prevention, evictions, detail=str(workload))


def _drained_all(item: WeighedRemoval, replicas: int) -> bool:
    """No PDB stops the cloud or a deadline. Where consolidation took several pods, calming offers the PDB."""
    move = item.removal.move
    if item.removal.reason == "Interrupted" or (replicas > 1 and move and move.consolidates):
        return False
    return 0 < replicas <= sum(not each.how.at_deadline for each in item.evictions)


def _met_deadline(item: WeighedRemoval, pool: NodePool | None) -> bool:
    """Repair sets a deadline of its own. Where no event names the pods, the length of the drain tells."""
    life, grace = item.removal.life, pool.termination_grace if pool else None
    if item.removal.reason in ("Repaired", "Interrupted"):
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
    deleted = f"{plural(pods, 'pod')} {verb(pods, 'was', 'were')}" if pods else "pods were likely"
    message = f"{setting}{late.within} let {drain} override do-not-disrupt and PDBs: {deleted} deleted at the deadline."
    first = {"drift": "give Drifted a budget, or pin the image. Or ", "expiry": "lengthen expireAfter. Or "}
    advice = f"{first.get(drain, '')}remove or lengthen the deadline, which drifts the pool once more under the old one"
    if late.pool and not grace:
        advice = "none is set on the NodePool now; older nodes keep theirs, and EKS Auto Mode has a default of 24h"
    return RemovalCause("DeadlinePassed", message, Prevention(advice=advice), pods, len(late.items), late.name)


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
        prevention = Prevention(LengthenExpireAfter(own.name, DEFAULT_EXPIRE_AFTER))
    elif own.pool and (setting is None or is_older_value):
        prevention = Prevention(advice="none is needed: the NodePool already gives new nodes longer")
    else:
        prevention = Prevention(advice="lengthen expireAfter, or give the workloads PDBs, which an expiry waits for")
    return own.cause("Expired", message, prevention)


def _interrupted(own: _PoolRemovals) -> RemovalCause:
    kind = f" ({own.detail})" if own.detail else ""
    advice = "spread replicas over nodes and zones"
    if own.detail in _SPOT:
        advice = "allow more instance types and zones, and require on-demand for pods that must not restart"
    message = f"The cloud took {own.nodes}{kind}. No budget, PDB or annotation stops that."
    return own.cause("Interrupted", message, Prevention(advice=advice), own.detail)


def _repaired(own: _PoolRemovals) -> RemovalCause:
    message = f"Node repair removed {own.nodes} that stayed unhealthy."
    advice = "find why nodes fail, in their conditions and the kubelet's log"
    return own.cause("Repaired", message, Prevention(advice=advice))


def _unknown(own: _PoolRemovals) -> RemovalCause:
    suspects = "a deletion by hand, or a lost instance"
    if own.pool and own.pool.replicas is not None:
        suspects = f"fewer replicas, {suspects}"
    if any(item.removal.age is None or not own.pool for item in own.items) and (not own.pool or own.pool.expire_after):
        value = f": {go_duration(own.pool.expire_after)}" if own.pool and own.pool.expire_after else ""
        suspects = f"expireAfter{value}, {suspects}"
    if any(item.removal.move for item in own.items):
        suspects = "a kind of command that is newer than this plugin"
    advice = "the audit log names who deleted a node, and karpenter_nodeclaims_disrupted_total counts expiries"
    message = f"Nothing records why {own.nodes} went. It may be {suspects}."
    return own.cause("Unknown", message, Prevention(advice=advice))


def _by_another(how: PodEvicted, evictions: Sequence[PodEviction]) -> RemovalCause:
    nodes = [node for node, _ in Counter(each.node for each in evictions if each.node).most_common()]
    pods, where = plural(len(evictions), "pod"), f" on {listed(nodes, 1)}" if nodes else ""
    if how.by != "kubelet":
        code, message, advice = _BY_OTHERS[how.by]
        return RemovalCause(code, message.format(pods=pods, where=where), Prevention(advice=advice), len(evictions))
    if not evictions[0].has_event:
        message = f"Earlier, the kubelet evicted {pods}{where}, still listed as Failed. That is not Karpenter."
        return RemovalCause("Kubelet", message, Prevention(advice="their status.message says why"), len(evictions))
    if how.over_own_limit:
        why, advice = "use above the pod's own storage limit", "raise its ephemeral-storage limit or emptyDir sizeLimit"
    elif how.lacking == "memory":
        why, advice = "lack of memory", "raise the memory requests of the node's pods to what they use"
    elif how.lacking == "ephemeral-storage":
        why, advice = "lack of ephemeral-storage", "request it in the pods, or enlarge the disk in the node class"
    else:
        why = f"lack of {how.lacking}" if how.lacking else "pressure on the node"
        advice = "find what uses the node up: its conditions and the pods' Evicted events tell"
    message = f"The kubelet, not Karpenter, evicted {pods}{where}, for {why}."
    return RemovalCause("Kubelet", message, Prevention(advice=advice), len(evictions), detail=how.lacking)


def _urgency(cause: RemovalCause) -> tuple[int, bool, int, int]:
    faults = get_args(_Fault)
    rank = faults.index(cause.code) if cause.is_fault else len(faults)
    return rank, cause.code == "NoReplicaLeft", -cause.evictions, -cause.nodes


def _grouped(items: Iterable[_Item], key: Callable[[_Item], _Key]) -> dict[_Key, list[_Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def _commonest(words: Iterable[str]) -> str:
    counts = Counter(filter(None, words))
    return counts.most_common(1)[0][0] if counts else ""
