"""What stopping pods does to each workload. Every risk, harm and warning about a workload comes from here."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from functools import cached_property
from math import inf
from typing import Literal, get_args

from kubectl_consolidate.cluster import labels as keys
from kubectl_consolidate.cluster.meta import BUILT_IN_KINDS, JOB_KINDS, Labels, Ref, is_true
from kubectl_consolidate.cluster.owners import workload_of
from kubectl_consolidate.cluster.pods import Pod
from kubectl_consolidate.cluster.rules import rules_of
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.workloads import Pdb, UpdateStrategy
from kubectl_consolidate.disruption.protections import Protections, protection_period, scaled
from kubectl_consolidate.grouping import grouped
from kubectl_consolidate.value import Value, replace

_LONGEST_WORK_SECONDS = 30 * 86400
_STARTING = ("", "ContainerCreating", "PodInitializing")


class WorkloadFacts:
    """The workloads of a cluster that may have been changed, beside what they were in the real one `today`."""

    def __init__(self, cluster: Snapshot, today: Snapshot) -> None:
        self.cluster = cluster
        self.today = today
        self._replicas: dict[Ref, WorkloadPods] = {}

    def of(self, workload: Ref) -> "WorkloadPods":
        if workload not in self._replicas:
            self._replicas[workload] = WorkloadPods(workload, self)
        return self._replicas[workload]

    @cached_property
    def protections(self) -> Protections:
        return Protections(self.cluster, rules_of(self.cluster))

    @cached_property
    def protections_today(self) -> Protections:
        return self.protections if self.cluster is self.today else Protections(self.today, rules_of(self.today))

    @cached_property
    def node_labels_today(self) -> dict[str, Labels]:
        return {node.name: node.labels for node in self.today.nodes}

    @cached_property
    def not_ready_nodes(self) -> set[str]:
        return {node.name for node in self.cluster.nodes if not is_true(node.conditions, "Ready")}


class WorkloadPods:
    """One workload's pods."""

    def __init__(self, workload: Ref, facts: WorkloadFacts) -> None:
        self.workload = workload
        self.pods = facts.cluster.running_pods(workload)
        self._facts = facts
        self._spec = facts.cluster.workloads.get(workload)
        self._pods_today = facts.today.running_pods(workload)
        self.wanted = (self._spec.replicas if self._spec else None) or len(self.pods)
        self.has_volumes = any(pod.claims for pod in self.pods)
        # An operator's own kind is taken for a database if its pods have volumes.
        self.needs_majority = workload.kind == "StatefulSet" or (
            workload.kind not in BUILT_IN_KINDS and self.has_volumes
        )
        self._labels_seen: dict[str, set[str | None]] = {}

    def loses_work(self, pod: Pod, at: float) -> bool:
        """Return whether it is a running job, a pod that nothing creates again, or one that has marked itself busy."""
        if self.workload.kind in (*JOB_KINDS, "Pod") or pod.runs_to_completion:
            return True
        return self._busy_until.get(pod.key, 0) > at

    @cached_property
    def _busy_until(self) -> dict[str, float]:
        """A pod that has do-not-disrupt, though its template does not, was marked for the work that it has in hand."""
        spec = self._facts.today.workloads.get(self.workload)
        if (spec and spec.protection is not None) or all(pod.do_not_disrupt is None for pod in self._pods_today):
            return {}
        periods = {protection_period(pod.do_not_disrupt, rules_of(self._facts.today)) for pod in self._pods_today}
        if len(periods) == 1 and _LONGEST_WORK_SECONDS < periods.pop() < inf:
            # The same months on every replica, counted from its start, are a standing rule that admission adds.
            return {}
        marked = (pod for pod in self._pods_today if pod.do_not_disrupt is not None)
        return {pod.key: self._facts.protections_today.protected_until(pod) or 0 for pod in marked}

    def is_new_to(self, key: str, labels: Labels) -> bool:
        """Return whether the workload runs today, and on no node with this node's value of the label."""
        if key not in self._labels_seen:
            nodes = self._facts.node_labels_today
            seen = {nodes[pod.node_name].get(key) for pod in self._pods_today if pod.node_name in nodes}
            self._labels_seen[key] = seen
        return key in labels and bool(self._labels_seen[key]) and labels[key] not in self._labels_seen[key]

    def in_drain(
        self, evicted: Sequence[Pod], stranded: Container[str], *, as_if_allowed: bool, deleted_pdbs: Container[Ref]
    ) -> tuple[int, bool]:
        """Return how many ready replicas are out at once, as far as the PDBs let them go, and if that takes it down."""
        at_once = 0
        loses_a_role = False
        for pdbs, count in Counter(self._pdbs_of(pod) for pod in evicted if _is_ready(pod)).items():
            allowed = min((self._pdb(ref).allowed for ref in pdbs if ref not in deleted_pdbs), default=count)
            if allowed <= 0:
                allowed = 1 if as_if_allowed else count
            at_once += min(count, allowed)
            # A PDB on some of the pods, such as a database's primary, says that the others cannot stand in for them.
            loses_a_role = loses_a_role or (bool(pdbs) and min(count, allowed) >= self._ready_by_pdbs[pdbs])
        if all(map(_is_failing, evicted)):
            return 0, False
        cut_off = len(self._ready_on_dead_nodes.difference(pod.key for pod in evicted))
        return at_once, loses_a_role or self._is_down_without(at_once + cut_off, stranded)

    @property
    def can_spare_one(self) -> bool:
        """Whether it stays up with one of the replicas that are ready today out."""
        return not self._is_down_without(1, {pod.key for pod in self._waiting})

    def keeps_a_minority(self, out: int, stopped: Sequence[Pod]) -> bool:
        """Return whether only a majority is lost, and not a pod with a PDB to itself, such as a primary."""
        left = self._ready - len(self._waiting) - out
        if not (self.needs_majority and 0 < left * 2 <= self.wanted):
            return False
        return not any(pdbs and self._ready_by_pdbs[pdbs] == 1 for pdbs in map(self._pdbs_of, stopped))

    @property
    def all_ready(self) -> bool:
        return self._ready - len(self._waiting) >= self.wanted

    def in_rollout(self, restarted: Sequence[Pod], stranded: Container[str]) -> tuple[int, bool]:
        """Return the same for a change of its template, at the pace of its own strategy."""
        at_once = min(self._rollout_pace(), sum(map(_is_ready, restarted)))
        is_down = at_once > 0 and self.workload.kind != "DaemonSet" and self._is_down_without(at_once, stranded)
        return at_once, is_down

    def _rollout_pace(self) -> int:
        strategy = self._spec.strategy if self._spec else UpdateStrategy()
        if strategy.type == "Recreate":
            return self.wanted
        written = strategy.max_unavailable
        unavailable = int(written[:-1]) * self.wanted // 100 if written.endswith("%") else int(written)
        # Most volumes attach to one node, so a new pod cannot start beside the old one.
        may_surge = scaled(strategy.max_surge, self.wanted) > 0 and not any(pod.has_own_volume for pod in self.pods)
        return unavailable if may_surge else max(unavailable, 1)

    def _is_down_without(self, count: int, stranded: Container[str]) -> bool:
        left = self._ready - sum(pod.key in stranded for pod in self._waiting) - count
        return left <= 0 or (self.needs_majority and count > 0 and left * 2 <= self.wanted)

    @cached_property
    def _ready(self) -> int:
        return sum(map(_is_ready, self.pods))

    @cached_property
    def _ready_on_dead_nodes(self) -> set[str]:
        """A pod can still be marked Ready after its node has stopped answering."""
        return {pod.key for pod in self.pods if pod.ready == "True" and pod.node_name in self._facts.not_ready_nodes}

    @cached_property
    def _waiting(self) -> list[Pod]:
        return [pod for pod in self.pods if not pod.node_name and _is_ready(pod)]

    @cached_property
    def _ready_by_pdbs(self) -> Counter[tuple[Ref, ...]]:
        return Counter(self._pdbs_of(pod) for pod in self.pods if _is_ready(pod))

    def _pdbs_of(self, pod: Pod) -> tuple[Ref, ...]:
        return tuple(pdb.ref for pdb in self._facts.protections.pdbs_selecting(pod))

    def _pdb(self, ref: Ref) -> Pdb:
        return self._facts.cluster.pdbs_by_ref[ref]


def _is_ready(pod: Pod) -> bool:
    # A pod that waits only for Karpenter to find it a node will be ready by the time that anything is evicted.
    if pod.ready:
        return pod.ready == "True"
    return pod.phase == "Running" or pod.unschedulable


def _is_failing(pod: Pod) -> bool:
    return not _is_ready(pod) and pod.waiting_reason not in _STARTING


# From the mildest to the worst.
WorkloadEffect = Literal["rolls", "now-spot", "new-architecture", "pending", "down", "work-lost"]
StopCause = Literal["consolidation", "drift", "expiry", "drain", "rollout"]

_EFFECTS = get_args(WorkloadEffect)
HARMS: tuple[WorkloadEffect, ...] = ("pending", "down", "work-lost")
# We cannot see how long a pod takes to become ready once it has a node, so we allow this long.
START_SECONDS = 60.0
# A harm that also happens without a change is put down to it if it happens this much more often in a trial.
_MORE_OFTEN = 0.5
_TIMES_AS_OFTEN = 3  # for one that is rare
# Or if it comes this much sooner: by the later time a job may have finished, or a maintenance window opened.
_SOONER_SECONDS = 3600.0


class Stoppage(Value):
    """Pods that are told to stop at one time, by a drain or a rollout, and where new pods land."""

    cause: StopCause
    pods: Sequence[Pod]
    at: float
    # Each new pod with the labels of its node: None if it gets no node, and empty if we cannot tell which.
    landings: Sequence[tuple[Pod, Labels | None]] = ()
    wait: float = 0.0  # for a node to be bought
    as_if_allowed: bool = False  # if so, a closed PDB counts as allowing one eviction, and otherwise as overridden
    deleted_pdbs: Container[Ref] = ()


class Impact(Value):
    workload: Ref
    effect: WorkloadEffect
    evictions: int  # of the workload's pods, with those that a rollout restarts
    cause: StopCause  # of the first time
    at: float  # the first time
    times: int = 1
    replicas: int = 0
    at_once: int = 0  # the most replicas that are out at one time
    loses_majority: bool = False  # it is down, though a replica stays ready
    certain: bool = True  # if not, it follows from a move that was not simulated

    @property
    def is_harm(self) -> bool:
        return self.effect in HARMS

    @property
    def severity(self) -> int:
        return _EFFECTS.index(self.effect)


def impact_of(stoppages: Iterable[Stoppage], facts: WorkloadFacts, stranded: Container[str] = ()) -> list[Impact]:
    """Return what these stoppages do to each workload, the worst first. `stranded` pods never get a node."""
    found: dict[tuple[Ref, WorkloadEffect, bool], Impact] = {}
    in_order = [(each, _by_workload(each.pods, facts)) for each in sorted(stoppages, key=lambda each: each.at)]
    evictions: Counter[Ref] = Counter()
    for _, by_workload in in_order:
        for workload, pods in by_workload.items():
            evictions[workload] += len(pods)
    # By workload and pod: the pods that an eviction has taken out, and when each is back.
    out: defaultdict[Ref, dict[str, tuple[Pod, float]]] = defaultdict(dict)

    def note(workload: Ref, effect: WorkloadEffect, stoppage: Stoppage, at_once: int = 0) -> None:
        # An expiry days from now must not excuse the same harm today.
        key = workload, effect, stoppage.cause == "expiry"
        if earlier := found.get(key):
            found[key] = replace(earlier, times=earlier.times + 1, at_once=max(earlier.at_once, at_once))
        else:
            replicas = facts.of(workload)
            loses_majority = effect == "down" and replicas.keeps_a_minority(at_once, stoppage.pods)
            first = Impact(workload, effect, evictions[workload], stoppage.cause, stoppage.at)
            found[key] = replace(first, replicas=replicas.wanted, at_once=at_once, loses_majority=loses_majority)

    for stoppage, by_workload in in_order:
        left_pending = {pod.key for pod, labels in stoppage.landings if labels is None}
        for workload, pods in by_workload.items():
            replicas = facts.of(workload)
            if stoppage.cause == "rollout":
                at_once, is_down = replicas.in_rollout(pods, stranded)
            else:
                for pod in pods:
                    back_at = inf if pod.key in left_pending else stoppage.at + stoppage.wait + START_SECONDS
                    out[workload][pod.key] = pod, back_at
                together = [pod for pod, back_at in out[workload].values() if back_at > stoppage.at]
                at_once, is_down = replicas.in_drain(
                    together, stranded, as_if_allowed=stoppage.as_if_allowed, deleted_pdbs=stoppage.deleted_pdbs
                )
            if any(replicas.loses_work(pod, stoppage.at) for pod in pods):
                note(workload, "work-lost", stoppage, at_once)
            else:
                note(workload, "down" if is_down else "rolls", stoppage, at_once)
        for workload, effect in dict.fromkeys(_effects_of_landing(stoppage, facts)):
            note(workload, effect, stoppage)
    return _worst_first(found.values())


def _by_workload(pods: Iterable[Pod], facts: WorkloadFacts) -> dict[Ref, list[Pod]]:
    return grouped(pods, lambda pod: workload_of(pod, facts.cluster.workloads))


def _effects_of_landing(stoppage: Stoppage, facts: WorkloadFacts) -> Iterator[tuple[Ref, WorkloadEffect]]:
    for pod, labels in stoppage.landings:
        replicas = facts.of(workload_of(pod, facts.cluster.workloads))
        if labels is None:
            yield replicas.workload, "pending"
        elif not pod.daemon:
            if replicas.is_new_to(keys.ARCH, labels):
                yield replicas.workload, "new-architecture"
            if labels.get(keys.CAPACITY_TYPE) == keys.SPOT and replicas.is_new_to(keys.CAPACITY_TYPE, labels):
                yield replicas.workload, "now-spot"


def in_any(trials: Iterable[Iterable[Impact]]) -> list[Impact]:
    """Return each effect that some trial has on a workload, once. A workload that is harmed does not also roll."""
    merged: dict[tuple[Ref, WorkloadEffect], Impact] = {}
    for impact in sorted((each for trial in trials for each in trial), key=lambda each: each.at):
        first = merged.setdefault((impact.workload, impact.effect), impact)
        if impact.evictions > first.evictions or impact.at_once > first.at_once or impact.certain > first.certain:
            merged[impact.workload, impact.effect] = replace(
                first,
                evictions=max(first.evictions, impact.evictions),
                at_once=max(first.at_once, impact.at_once),
                certain=first.certain or impact.certain,
            )
    harmed = {each.workload for each in merged.values() if each.is_harm}
    return _worst_first(each for each in merged.values() if each.effect != "rolls" or each.workload not in harmed)


def added_by_change(with_it: Sequence[Sequence[Impact]], without: Sequence[Sequence[Impact]]) -> list[Impact]:
    """Return what happens in any trial with a change and in none without it, or clearly more often or sooner."""

    def key(impact: Impact) -> tuple[Ref, WorkloadEffect, bool]:
        return impact.workload, impact.effect, impact.cause == "expiry"

    def times_in_a_trial(trials: Sequence[Sequence[Impact]]) -> dict[tuple[Ref, WorkloadEffect, bool], float]:
        times: defaultdict[tuple[Ref, WorkloadEffect, bool], float] = defaultdict(float)
        for trial in trials:
            for impact in trial:
                times[key(impact)] += impact.times / len(trials)
        return times

    before, after = times_in_a_trial(without), times_in_a_trial(with_it)
    added = {
        each
        for each, times in after.items()
        if times >= min(before[each] + _MORE_OFTEN, before[each] * _TIMES_AS_OFTEN)
    }
    harms_without = sorted((each for trial in without for each in trial if each.is_harm), key=lambda each: -each.at)
    first_at = {key(each): each.at for each in harms_without}
    for trial in with_it:
        added.update(key(each) for each in trial if each.at + _SOONER_SECONDS < first_at.get(key(each), -inf))
    return in_any([impact for impact in trial if key(impact) in added] for trial in with_it)


def _worst_first(impacts: Iterable[Impact]) -> list[Impact]:
    return sorted(impacts, key=lambda each: (-each.severity, each.workload, each.at))
