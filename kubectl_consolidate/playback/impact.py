"""What stopping pods does to each workload. Every risk, harm and warning about a workload comes from here."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from math import inf
from typing import Literal, get_args

from kubectl_consolidate.cluster import labels as keys
from kubectl_consolidate.cluster.meta import Labels, Ref
from kubectl_consolidate.cluster.owners import workload_of
from kubectl_consolidate.cluster.pods import Pod
from kubectl_consolidate.playback.replicas import WorkloadFacts
from kubectl_consolidate.value import Value, replace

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
            found[key] = Impact(
                workload,
                effect,
                evictions[workload],
                stoppage.cause,
                stoppage.at,
                1,
                replicas.wanted,
                at_once,
                loses_majority,
            )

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
    grouped: defaultdict[Ref, list[Pod]] = defaultdict(list)
    for pod in pods:
        grouped[workload_of(pod, facts.cluster.workloads)].append(pod)
    return grouped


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
