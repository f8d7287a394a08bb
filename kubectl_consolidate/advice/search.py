"""The search for changes that save more than Karpenter does alone. Cheap playbacks choose; replays give figures."""

from collections.abc import Iterator, Mapping, Sequence

from kubectl_consolidate.advice.picks import (
    CandidateStatus,
    FixAlone,
    FixSearch,
    Judge,
    Pick,
    PricedFix,
    SearchRequest,
    SequenceEntry,
)
from kubectl_consolidate.advice.playbacks import Changes, Gain, Playbacks, Stage, TrialResult
from kubectl_consolidate.catalog.money import Money
from kubectl_consolidate.cluster.rules import rules_of
from kubectl_consolidate.disruption.missing_inputs import unreadable_kinds_needed
from kubectl_consolidate.playback.chance import PATH
from kubectl_consolidate.playback.ranges import money_range
from kubectl_consolidate.value import asdict

# Candidates are handed out this many at a time, whatever the number of cores, so that the answer is the same.
_BATCH = 4
# The share of the work that may be spent by the end of each part.
_GLANCING, _CHOOSING, _REPLAYING, _DECIDING, _EACH_ALONE = 0.35, 0.52, 0.8, 1.0, 1.25


class Search:
    """A search among candidates, each with the nodes that it is meant for, the most promising first."""

    def __init__(
        self, playbacks: Playbacks, candidates: Mapping[Changes, Sequence[str]], request: SearchRequest
    ) -> None:
        self._playbacks = playbacks
        self._meant_for = dict(candidates)
        self._request = request
        self._limits = limits = request.limits
        self._has_work_left = playbacks.has_work_left
        self._judge = Judge(playbacks.today, request)
        self._statuses: dict[Changes, CandidateStatus] = dict.fromkeys(candidates, "not-tested")
        self._paying: dict[Changes, Pick] = {}  # at a glance, with any impact that showed later
        self._tried: dict[tuple[Changes, Changes], tuple[Stage, Gain]] = {}  # what was too risky on top of some changes
        self._fruitless: list[Pick] = []  # at a glance
        self._within_chance = 0
        # One replay of the sequence may take about a third of the work.
        affordable = max(playbacks.work // (3 * playbacks.path.effort), limits.replays_alone)
        self._seeds = playbacks.held_back_seeds[: min(limits.replays, affordable)]

    def run(self) -> FixSearch:
        self._glance_at_candidates()
        self._glance_at_bundle()
        picks, stage = self._choose()
        sequence, replayed = self._replay(picks)
        if len(sequence) < len(picks):
            stage = self._playbacks.settled
            if sequence:
                stage, _ = self._playbacks.go_on(stage, replayed.changes)
        return FixSearch(
            sequence=sequence,
            decisions=self._decisions(stage, replayed) if self._request.lists_decisions else [],
            fixes=self._each_alone() if self._request.prices_alone else [],
            max_risk=self._request.max_risk,
            statuses=self._statuses | dict.fromkeys(self._untestable(), "not-tested"),
            lacks_prices=bool(self._playbacks.unpriced),
            simulations=self._playbacks.spent,
            within_chance=self._within_chance,
        )

    def _with_status(self, status: CandidateStatus) -> list[Changes]:
        return [changes for changes, each in self._statuses.items() if each == status]

    def _untestable(self) -> Iterator[Changes]:
        """Yield the changes that only seemed to gain nothing: a node has no price, or a kind was not read."""
        today, unpriced = self._playbacks.today, self._playbacks.unpriced
        is_unread = bool(today.partial_kinds or unreadable_kinds_needed(today, rules_of(today)))
        for changes in self._with_status("no-gain"):
            # If the costs did not compare, or it paid at a glance, any node that has no price may be the cause.
            is_clear = self._playbacks.estimates[changes].like_for_like and changes not in self._paying
            nodes = self._meant_for[changes] if is_clear else ()
            if is_unread or not unpriced.isdisjoint(nodes or unpriced):
                yield changes

    # Glancing: each candidate is made where the one path ends. Most gain nothing.

    def _glance_at_candidates(self) -> None:
        self._statuses |= dict.fromkeys(filter(self._judge.excludes, self._meant_for), "excluded")
        waiting = self._with_status("not-tested")
        while waiting and self._has_work_left(_GLANCING, f"Trying changes, {len(waiting):,} to go"):
            for pick in self._glanced([(changes, self._meant_for[changes]) for changes in waiting[:_BATCH]]):
                if self._judge.is_excluded(pick):
                    self._statuses[pick.candidate] = "excluded"
                elif self._judge.pays(pick.gain):
                    self._paying[pick.candidate] = pick
                else:
                    self._statuses[pick.candidate] = "no-gain"
                    self._fruitless.append(pick)
            # Changes made together can wait if one of them pays alone.
            waiting = sorted(waiting[_BATCH:], key=lambda each: any((change,) in self._paying for change in each))

    def _glanced(self, batch: Sequence[tuple[Changes, Sequence[str]]]) -> list[Pick]:
        return [
            Pick(changes, changes, self._playbacks.estimates[changes], self._freed(nodes, result))
            for (changes, nodes), result in zip(batch, self._playbacks.glance(batch), strict=True)
        ]

    def _glance_at_bundle(self) -> None:
        """Try the long shots together, since nodes with different blockers may merge only once all are lifted."""
        parts = [pick.candidate for pick in self._long_shots()[: self._limits.entries]]
        best: Pick | None = None
        # Each change that adds nothing is then dropped.
        for left_out in (None, *reversed(parts)):
            fewer = [each for each in parts if each != left_out]
            if len(fewer) < 2 or not self._has_work_left(_GLANCING, "Trying changes together"):
                break
            bundle = tuple(dict.fromkeys(change for each in fewer for change in each))
            (pick,) = self._glanced([(bundle, [name for each in fewer for name in self._meant_for[each]])])
            if self._judge.pays(pick.gain) and (best is None or pick.gain.mean.total >= best.gain.mean.total):
                parts, best = fewer, pick
            elif best is None:
                return
        if best and not self._judge.is_excluded(best):
            self._meant_for[best.candidate] = best.nodes
            self._paying[best.candidate] = best
            self._statuses[best.candidate] = "not-tested"

    def _long_shots(self) -> list[Pick]:
        """Return the changes that unblock nodes but gain nothing alone: for each set of nodes, the safest."""
        unblocking = (pick for pick in self._fruitless if all(change.unblocks for change in pick.changes))
        safest: dict[tuple[str, ...], Pick] = {}
        for pick in sorted(unblocking, key=lambda each: self._judge.rater.risk_of(each.changes).level):
            if self._judge.can_be_pasted(pick.changes):
                safest.setdefault(tuple(self._meant_for[pick.candidate]), pick)
        return list(safest.values())

    def _freed(self, meant_for: Sequence[str], end: TrialResult) -> list[str]:
        today = {each.name for group in (self._playbacks.today.nodes, self._playbacks.today.claims) for each in group}
        return sorted(today.intersection(meant_for).difference(end.nodes))

    # Choosing: each change that still pays on top of those taken, and is safe enough there.

    def _choose(self) -> tuple[list[Pick], Stage]:
        picks: list[Pick] = []
        stage = self._playbacks.settled
        for glance in [*self._judge.best_first(self._paying.values()), *self._long_shots()]:
            if not self._judge.may_be_in_sequence(glance.changes, glance.gain.impact):
                continue
            if self._is_covered_by_its_parts(glance):
                self._statuses[glance.candidate] = "no-gain"
                continue
            has_work_left = self._has_work_left(_CHOOSING, f"Choosing change {len(picks) + 1}")
            has_room = has_work_left and len(picks) < self._limits.entries
            if not (has_room if picks else glance.candidate in self._paying):
                break
            pick, after = self._on_top_of(stage, glance.candidate)
            if pick and self._is_safe(pick):
                picks, stage = [*picks, pick], after
            elif pick:
                self._tried[stage.changes, pick.changes] = after, pick.gain
        return picks, stage

    def _is_covered_by_its_parts(self, glance: Pick) -> bool:
        """Return whether each of these changes is a candidate of its own, and they gain no more together than apart."""
        if not glance.changes[1:] or any((change,) not in self._meant_for for change in glance.changes):
            return False
        return glance.candidate in self._paying and not self._judge.needs_all_its_changes(glance, self._paying.values())

    def _on_top_of(self, stage: Stage, candidate: Changes) -> tuple[Pick | None, Stage]:
        changes = tuple(change for change in candidate if change not in stage.changes)
        self._statuses[candidate] = "no-gain"
        if not changes:
            return None, stage
        after, gain = self._tried.get((stage.changes, changes)) or self._playbacks.go_on(stage, changes)
        if not self._judge.pays(gain):
            return None, stage
        self._statuses[candidate] = "not-tested"
        held = [name for name in self._meant_for[candidate] if name in stage.results[PATH].nodes]
        return Pick(candidate, changes, gain, self._freed(held, after.results[PATH])), after

    def _is_safe(self, pick: Pick) -> bool:
        """Return whether it may be in the sequence. If only its risk stands against it, keep it for the decisions."""
        if self._judge.is_excluded(pick):
            self._statuses[pick.candidate] = "excluded"
            self._paying.pop(pick.candidate, None)
            return False
        if self._judge.may_be_in_sequence(pick.changes, pick.gain.impact):
            return True
        self._paying[pick.candidate] = self._paying.get(pick.candidate, pick).with_impact(pick.gain.impact)
        return False

    # Replaying: the picks are made today, on seeds that had no say in choosing them.

    def _replay(self, picks: Sequence[Pick]) -> tuple[list[SequenceEntry], Stage]:
        """Price each pick on top of the last if the work allows, and otherwise all at once."""
        doing = "Replaying the changes from today"
        one_by_one = self._has_work_left(_REPLAYING, doing, replays=len(picks) * len(self._seeds))
        unchanged = money_range([each.outcome.final_price for each in self._playbacks.baseline]).median
        more_seeds = self._seeds_to_spare(len(picks))
        entries: list[SequenceEntry] = []
        stage = self._playbacks.replay((), self._seeds)
        for group in [[pick] for pick in picks] if one_by_one else [list(picks)]:
            while group:
                changes = tuple(change for pick in group for change in pick.changes)
                after, gain = self._playbacks.replay_on_top(stage, changes, self._seeds)
                if more_seeds and self._judge.pays(gain) and any(each.outcome.by_chance for each in after.results):
                    known = {(each.workload, each.effect) for entry in entries for each in entry.risk.impact}
                    rare = self._playbacks.harms_of(after, more_seeds)
                    gain = gain.with_impact([each for each in rare if (each.workload, each.effect) not in known])
                kept = [pick for pick in self._judge.after_replay(group, gain) if self._is_safe(pick)]
                if len(kept) == len(group) and self._judge.pays(gain):
                    total = entries[-1].total if entries else Money()
                    entries += self._judge.shared_out(kept, gain, after, unchanged, total)
                    self._statuses.update((pick.candidate, "chosen") for pick in kept)
                    stage = after
                    break
                if len(kept) == len(group):
                    self._note_unproven(kept.pop().with_figures(gain), alone=len(group) == 1)
                group = kept if self._has_work_left(_REPLAYING, doing) else []
        return entries, stage

    def _seeds_to_spare(self, picks: int) -> range:
        """Return more seeds to look for harm on. Unless the trials are few, they leave the decisions their work."""
        share = _REPLAYING if len(self._seeds) < self._limits.replays else 0.5
        effort = max(picks, 1) * self._playbacks.path.effort
        spare = int((share * self._playbacks.work - self._playbacks.spent) / effort - len(self._seeds)) // 2
        first = self._seeds.stop
        return range(first, first + min(spare, self._limits.replays_for_harm - len(self._seeds)))

    def _note_unproven(self, pick: Pick, *, alone: bool = True) -> None:
        """Note a saving that the replays did not bear out. Unless they rule it out, it stays not tested."""
        self._within_chance += 1
        if alone and not (pick.gain.like_for_like and self._judge.worth(pick.gain) > self._limits.least_saving):
            self._statuses[pick.candidate] = "no-gain"

    # The changes that the sequence may not hold, and each change alone.

    def _decisions(self, stage: Stage, replayed: Stage) -> list[PricedFix]:
        paying = []
        for estimated in self._judge.best_first(self._riskier_picks(stage)):
            pick = self._replayed_within(_DECIDING, estimated, replayed, self._seeds[: self._limits.replays_alone])
            if self._judge.is_excluded(pick):
                self._statuses[pick.candidate] = "excluded"
            elif self._judge.pays(pick.gain):
                self._statuses[pick.candidate] = "chosen"
                paying.append(pick)
            else:
                self._note_unproven(pick)
        # They are ranked by the figures that are shown, and not by the estimates.
        return [self._judge.priced(pick.changes, pick.gain, pick.nodes) for pick in self._judge.best_first(paying)]

    def _riskier_picks(self, stage: Stage) -> list[Pick]:
        """Return the changes that may not be in the sequence, and that pay where it ends."""
        adds_to_a_glance = bool(stage.changes or stage.results[1:])
        nodes_left = set(stage.results[PATH].nodes)
        picks: list[Pick] = []
        for glance in self._judge.best_first(self._paying.values()):
            is_open = self._statuses[glance.candidate] == "not-tested"
            if not is_open or self._judge.may_be_in_sequence(glance.changes, glance.gain.impact):
                continue
            # Its estimate still holds if the sequence leaves all the nodes that it frees.
            is_apart = nodes_left.issuperset(glance.nodes) and set(stage.changes).isdisjoint(glance.changes)
            if not self._adds_to(picks, glance):
                self._statuses[glance.candidate] = "no-gain"
            elif adds_to_a_glance and self._has_work_left(_DECIDING, "Pricing the riskier changes"):
                pick, _ = self._on_top_of(stage, glance.candidate)
                picks += [pick.with_impact(glance.gain.impact)] if pick else []
            elif is_apart and len(picks) < self._limits.entries:
                picks.append(glance)
        return picks

    def _each_alone(self) -> list[FixAlone]:
        # The one path comes first, since the steps that are shown are its own.
        seeds = list(dict.fromkeys((PATH, *self._seeds[: self._limits.replays_alone])))
        unchanged = self._playbacks.replay((), seeds)
        picks: list[Pick] = []
        for glance in self._judge.best_first(self._paying.values()):
            if self._adds_to(picks, glance):
                pick = self._replayed_within(_EACH_ALONE, glance, unchanged, seeds)
                if self._judge.pays(pick.gain) and not self._judge.is_excluded(pick):
                    picks.append(pick)
        fixes = (
            FixAlone(**asdict(self._judge.priced(pick.changes, pick.gain, pick.nodes)), on_path=pick.gain.savings[0])
            for pick in picks
        )
        return sorted(fixes, key=lambda fix: (-round(fix.savings.median.total, 9), fix.risk.level))

    def _adds_to(self, picks: Sequence[Pick], glance: Pick) -> bool:
        is_new = all(pick.fields != glance.fields for pick in picks)
        return is_new and self._judge.needs_all_its_changes(glance, self._paying.values())

    def _replayed_within(self, share: float, pick: Pick, stage: Stage, seeds: Sequence[int]) -> Pick:
        """Return the pick with the figures of a replay on top of a stage, if the work allows one."""
        if not self._has_work_left(share, "Replaying each other change", replays=len(seeds)):
            return pick
        _, gain = self._playbacks.replay_on_top(stage, pick.changes, seeds)
        return pick.with_figures(gain).with_impact(gain.impact)
