"""The prices of `tune`'s options: the search says which to make together, and replays give each its own figures."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from statistics import median_low
from typing import Literal

from kubectl_consolidate.advice.picks import Judge, PricedFix, SearchRequest
from kubectl_consolidate.advice.playbacks import MOST_WORK, Changes, Gain, Playbacks
from kubectl_consolidate.advice.pool_options import TuningOption
from kubectl_consolidate.advice.risk import RiskLevel
from kubectl_consolidate.advice.search import Search
from kubectl_consolidate.cluster import labels as keys
from kubectl_consolidate.cluster.meta import JOB_KINDS, Ref
from kubectl_consolidate.cluster.owners import workload_of
from kubectl_consolidate.cluster.pods import PodShape
from kubectl_consolidate.cluster.requirements import ANYTHING, from_expressions
from kubectl_consolidate.cluster.state import NodeState
from kubectl_consolidate.edits.controller import ControllerEdit
from kubectl_consolidate.edits.workloads import PinWorkload
from kubectl_consolidate.playback.impact import Impact, WorkloadFacts, WorkloadPods
from kubectl_consolidate.playback.ranges import Range, is_beyond_chance
from kubectl_consolidate.text.units import plural
from kubectl_consolidate.value import Value, replace

# By option: the label that the new nodes have, and the effect of landing on one.
NEW_GROUND = {"spot": (keys.CAPACITY_TYPE, keys.SPOT, "now-spot"), "arm64": (keys.ARCH, "arm64", "new-architecture")}
_KINDS_TO_PIN = ("Deployment", "StatefulSet", "CronJob")

# The work that may be spent by the end of each part, as a multiple of the search's own limit.
_BY_ESTIMATES, _BY_REPLAYS, _BY_THE_END = 1.0, 1.15, MOST_WORK
# If the work allows for this many replays, each option gets as many seeds as the sequence.
_CHEAP_REPLAYS = 150
_BY_CHANCE = "the trials cannot tell it from chance"
_NO_WORK = "the work ran out (--nodepool gives one pool all of it)"
_MOST_OF_THE_SAVING = 0.8
# Longer lists are not worth a playback for each entry.
_MOST_TRIED_SINGLY = 8


class Newcomers(Value):
    """The workloads that would first run on spot or on arm64, and those of them that could least bear it."""

    workloads: Sequence[Ref]
    fragile: Mapping[Ref, str]  # each with "running-job", "volume" or "one-replica"
    images: Sequence[str]
    pins: Sequence[PinWorkload]  # of the fragile ones that have a template


def newcomers_to(
    option: str, nodes: Iterable[NodeState], impact: Iterable[Impact], facts: WorkloadFacts, pinned: Iterable[Ref] = ()
) -> Newcomers:
    """Return those on the pool's nodes that nothing keeps away, and any other that a trial moved there."""
    key, value, effect = NEW_GROUND[option]
    pods = (pod for state in nodes for pod in state.pods if pod.active and _may_run_on(pod.shape, key, value))
    # A DaemonSet needs an image for a new architecture, but loses nothing with a spot node.
    refs = {workload_of(pod, facts.today.workloads) for pod in pods if key == keys.ARCH or not pod.daemon}
    refs.update(each.workload for each in impact if each.effect == effect)
    found = [each for each in map(facts.of, sorted(refs.difference(pinned))) if each.is_new_to(key, {key: value})]
    fragile = {each.workload: reason for each in found if (reason := _fragility(each))}
    images = {container.image for each in found for pod in each.pods for container in pod.shape.containers}
    pins = [
        PinWorkload(ref, key, now)
        for ref in fragile
        if ref.kind in _KINDS_TO_PIN
        and (now := facts.node_labels_today.get(facts.of(ref).pods[0].node_name, {}).get(key))
    ]
    return Newcomers([each.workload for each in found], fragile, sorted(images - {""}), pins)


def _may_run_on(shape: PodShape, key: str, value: str) -> bool:
    terms = [(*shape.node_selector, *term) for term in shape.required_terms or ((),)]
    return any(from_expressions(term).get(key, ANYTHING).allows(value) for term in terms)


def _fragility(replicas: WorkloadPods) -> str:
    if replicas.workload.kind == "DaemonSet":
        return ""
    if replicas.workload.kind in JOB_KINDS or any(pod.runs_to_completion for pod in replicas.pods):
        return "running-job"
    if replicas.has_volumes:
        return "volume"
    return "one-replica" if replicas.wanted == 1 else ""


class PricedOption(Value):
    """An option made alone, today."""

    option: TuningOption
    status: Literal["saves", "no-gain", "not-tested", "unknown", "excluded"]
    fix: PricedFix | None = None
    reason: str = ""  # why it is unknown or not tested
    newcomers: Newcomers | None = None
    spared: Range[int] | None = None  # evictions, by a calmer setting that spares some in every trial


class Tuned(Value):
    options: Sequence[PricedOption]  # those that save come first, the best leading
    of_pools: PricedFix | None  # the edits of NodePools that are within the risk, together
    together: PricedFix | None  # the same, with the lower requests that are within it


class Tuner:
    """The pricing of options. By pool, `nodes` are today's, and `nodes_at_end` those where the one path ends."""

    def __init__(
        self,
        playbacks: Playbacks,
        request: SearchRequest,
        nodes: Mapping[str, Sequence[NodeState]],
        nodes_at_end: Mapping[str, Sequence[str]],
    ) -> None:
        self._playbacks = playbacks
        self._request = request
        self._nodes = nodes
        self._nodes_at_end = nodes_at_end
        self._judge = Judge(playbacks.today, request)
        self._facts = self._judge.rater.facts
        self._estimates = playbacks.estimates
        is_cheap = playbacks.path.effort * _CHEAP_REPLAYS < playbacks.work
        self._seeds = playbacks.held_back_seeds[: request.limits.replays if is_cheap else request.limits.replays_alone]

    def run(self, options: Sequence[TuningOption], cuts: Mapping[str, Sequence[Changes]]) -> Tuned:
        """Price the options, the most promising first, and each pool's cuts of its workloads' requests."""
        offered = (each for option in options if not option.calms for each in self._with_needs(option))
        # A setting of the controller is one option, however many pools would gain.
        saving = list({each.changes or each: each for each in offered}.values())
        of_pools = self._search([each for each in saving if not each.unknown and _edits_only_pools(each.changes)])
        saving += (option for pool, own in cuts.items() for option in self._right_sized(pool, own))
        saving.sort(key=lambda each: -self._worth(each.pool, () if each.unknown else each.changes))
        priced = [self._priced(each) for each in saving]
        together = self._together(of_pools, priced)
        calming = (each for each in options if each.calms)
        priced += map(self._calmed, sorted(calming, key=lambda each: each.name != "policy"))
        priced += [pinned for each in priced if (pinned := self._pinned(each))]
        priced.sort(key=lambda each: (each.status != "saves", -abs(each.fix.savings.median.total) if each.fix else 0))
        return Tuned(priced, of_pools, together)

    def _search(self, options: Sequence[TuningOption]) -> PricedFix | None:
        """Return the search's sequence as one change."""
        candidates = {each.changes: self._nodes_at_end[each.pool] for each in options}
        limits = replace(self._request.limits, replays=len(self._seeds))
        request = replace(self._request, limits=limits, lists_decisions=False)
        found = Search(self._playbacks, candidates, request).run()
        return self._if_within_risk(tuple(change for entry in found.sequence for change in entry.changes))

    def _if_within_risk(self, changes: Changes) -> PricedFix | None:
        if not changes:
            return None
        gain = self._replay(changes, self._playbacks.held_back_seeds[: self._request.limits.replays])
        if self._judge.excludes(changes, gain.impact) or not self._judge.may_be_in_sequence(changes, gain.impact):
            return None
        return self._fix(changes, gain) if self._is_proven(gain) else None

    def _estimate(self, pool: str, changes: Changes) -> Gain | None:
        """Return what the changes gain where the one path ends, unless the work has run out."""
        is_new = changes and changes not in self._estimates
        if is_new and self._playbacks.has_work_left(_BY_ESTIMATES, "Trying options"):
            is_global = any(isinstance(change, ControllerEdit) for change in changes)
            self._playbacks.glance([(changes, self._playbacks.path.nodes if is_global else self._nodes_at_end[pool])])
        return self._estimates.get(changes)

    def _worth(self, pool: str, changes: Changes) -> float:
        gain = self._estimate(pool, changes)
        return self._judge.worth(gain) if gain and self._judge.pays(gain) else 0.0

    def _with_needs(self, option: TuningOption) -> list[TuningOption]:
        """Return the option with those that it needs, if it then adds to what they save, and alone if that pays."""
        if option.unknown or not option.needs:
            return [option]
        needed = tuple(change for each in option.needs for change in each.changes)
        both, alone = (*needed, *option.changes), self._worth(option.pool, option.changes)
        enough = self._worth(option.pool, needed) + alone + self._request.limits.least_saving
        if self._estimate(option.pool, both) and self._worth(option.pool, both) < enough:
            return [option]
        title = ", and ".join([option.title, *(each.title[0].lower() + each.title[1:] for each in option.needs)])
        variant = replace(option, title=title, changes=both, is_variant=True)
        return [option, variant] if alone else [variant]

    def _replay(self, changes: Changes, seeds: Sequence[int]) -> Gain:
        _, gain = self._playbacks.replay_on_top(self._playbacks.replay((), seeds), changes, seeds)
        # The estimate is one more trial of what the evictions do.
        estimate = self._estimates.get(changes)
        return gain.with_impact(estimate.impact) if estimate and max(gain.evictions) > 0 else gain

    def _replay_alone(self, changes: Changes, limit: float) -> Gain | None:
        has_work_left = self._playbacks.has_work_left(limit, "Replaying each option", len(self._seeds))
        return self._replay(changes, self._seeds) if has_work_left else None

    def _fix(self, changes: Changes, gain: Gain) -> PricedFix:
        """Price changes, with the pods that their own rollouts stop counted among the evictions."""
        evictions = [max(each, 0) + gain.restarts for each in gain.evictions]
        return self._judge.priced(changes, replace(gain, evictions=evictions))

    def _is_proven(self, gain: Gain) -> bool:
        totals = [each.total for each in gain.savings]
        return self._judge.pays(gain) and (min(totals) > 0 or is_beyond_chance(totals))

    def _priced(self, option: TuningOption) -> PricedOption:
        gain = None if option.unknown else self._estimate(option.pool, option.changes)
        if gain and self._judge.pays(gain) and not self._judge.excludes(option.changes, gain.impact):
            gain = self._replay_alone(option.changes, _BY_REPLAYS) or gain
        return self._judged(option, gain)

    def _judged(self, option: TuningOption, gain: Gain | None) -> PricedOption:
        if self._judge.excludes(option.changes, gain.impact if gain else ()):
            return PricedOption(option, "excluded")
        if option.unknown:
            return PricedOption(option, "unknown", reason=option.unknown)
        if gain is None:
            return PricedOption(option, "not-tested", reason=_NO_WORK)
        if not gain.like_for_like:
            return PricedOption(option, "unknown", reason="it leaves pods pending, or nodes without a price")
        if not self._is_proven(gain):
            if gain.replayed and self._judge.worth(gain) > self._request.limits.least_saving:
                return PricedOption(option, "not-tested", reason=_BY_CHANCE)
            return PricedOption(option, "unknown" if option.doubt else "no-gain", reason=option.doubt)
        newcomers = None
        if option.name in NEW_GROUND and not option.lets_nodes_be_replaced:
            pinned = [each.workload for each in option.changes if isinstance(each, PinWorkload)]
            newcomers = newcomers_to(option.name, self._nodes[option.pool], gain.impact, self._facts, pinned)
        priced = PricedOption(option, "saves", self._fix(option.changes, gain), newcomers=newcomers)
        return priced if gain.replayed else replace(priced, status="not-tested", reason=_NO_WORK)

    def _right_sized(self, pool: str, cuts: Sequence[Changes]) -> Iterator[TuningOption]:
        """Yield the cuts that rest on enough usage, and all the cuts if those are not all."""
        cuts = [each for each in cuts if not self._judge.excludes(each) and self._stays_up(each[0].target)]
        safe = [each for each in cuts if self._judge.rater.risk_of(each, ()).level <= RiskLevel.RESTARTS]
        for changes in dict.fromkeys(fewest(group, partial(self._worth, pool)) for group in (safe, cuts) if group):
            title = f"Lower requests of {plural(len({each.target for each in changes}), 'workload')}"
            yield TuningOption(pool, "requests", title, changes)

    def _stays_up(self, workload: Ref) -> bool:
        """Return whether it does so through a rollout. A CronJob's template reaches only its next run."""
        replicas = self._facts.of(workload)
        return workload.kind == "CronJob" or not replicas.in_rollout(replicas.pods, ())[1]

    def _together(self, of_pools: PricedFix | None, priced: Sequence[PricedOption]) -> PricedFix | None:
        """Add the options that the search did not have, which are those that edit more than NodePools."""
        others = (each.fix for each in priced if each.status == "saves" and not _edits_only_pools(each.option.changes))
        safe = [fix for fix in others if fix and self._judge.may_be_in_sequence(fix.changes, fix.risk.impact)]
        parts = [*filter(None, [of_pools]), *safe]
        changes = tuple(dict.fromkeys(each for fix in parts for each in fix.changes))
        whole = self._if_within_risk(changes) if len(parts) > 1 else None
        return max(filter(None, [*parts, whole]), key=lambda fix: fix.savings.median.total, default=None)

    def _pinned(self, priced: PricedOption) -> PricedOption | None:
        """Return the option with its fragile workloads kept where they are, unless that makes it riskier."""
        if not (priced.status == "saves" and priced.fix and priced.newcomers):
            return None
        pins = [
            pin for pin in priced.newcomers.pins if self._judge.can_be_pasted((pin,)) and self._stays_up(pin.target)
        ]
        if not pins or len(pins) == len(priced.newcomers.workloads):
            return None
        title = f"{priced.option.title}, with {len(pins):,} pinned"
        option = replace(priced.option, title=title, changes=(*pins, *priced.option.changes), is_variant=True)
        pinned = self._judged(option, self._replay_alone(option.changes, _BY_THE_END))
        return None if pinned.fix and pinned.fix.risk.level > priced.fix.risk.level else pinned

    def _calmed(self, option: TuningOption) -> PricedOption:
        """Price a calmer setting. That takes a replay, since there is nothing left to hold back where a plan ends."""
        is_open = not (option.unknown or self._judge.excludes(option.changes))
        gain = self._replay_alone(option.changes, _BY_THE_END) if is_open else None
        if gain is None or not gain.like_for_like or self._judge.excludes(option.changes, gain.impact):
            return self._judged(option, gain)
        spared = sorted(-each for each in gain.evictions)
        if spared[-1] <= 0:
            return PricedOption(option, "no-gain")
        if spared[0] <= 0:
            return PricedOption(option, "not-tested", reason=_BY_CHANCE)
        fix = self._fix(option.changes, gain)
        return PricedOption(option, "no-gain", fix, spared=Range(spared[0], median_low(spared), spared[-1]))


def _edits_only_pools(changes: Changes) -> bool:
    return all(change.target.kind == "NodePool" for change in changes)


def fewest(cuts: Sequence[Changes], saving_of: Callable[[Changes], float]) -> Changes:
    """Return the cuts of the fewest workloads that bring most of the saving. Those that free most are given first."""
    enough = _MOST_OF_THE_SAVING * saving_of(sum(cuts, ()))
    kept = list(cuts)
    if enough > 0:
        del kept[bisect_left(range(len(cuts)), True, key=lambda count: saving_of(sum(cuts[:count], ())) >= enough) :]
        for each in reversed(kept[:-1] if len(kept) <= _MOST_TRIED_SINGLY else []):
            fewer = [other for other in kept if other != each]
            if saving_of(sum(fewer, ())) >= enough:
                kept = fewer
    return sum(kept, ())
