"""The search for changes that save more than Karpenter does alone. Cheap playbacks choose; replays give figures."""

from collections.abc import Mapping, Sequence

from kubectl_consolidate.advice.picks import (
    CandidateStatus,
    FixAlone,
    FixSearch,
    Judge,
    Pick,
    PricedFix,
    SearchRequest,
    SequenceEntry,
    entries_of,
)
from kubectl_consolidate.advice.playbacks import Changes, Gain, Playbacks, Stage, gain_of_going_on, gain_of_replay
from kubectl_consolidate.catalog.money import Money
from kubectl_consolidate.cluster.rules import rules_of
from kubectl_consolidate.disruption.missing_inputs import unreadable_kinds_needed
from kubectl_consolidate.edits.base import Edit
from kubectl_consolidate.playback.chance import PATH
from kubectl_consolidate.playback.impact import in_any
from kubectl_consolidate.playback.ranges import money_range
from kubectl_consolidate.progress import Progress, no_progress
from kubectl_consolidate.value import asdict, replace

# Candidates are handed out this many at a time, whatever the number of cores, so that the answer is the same.
_BATCH = 4


class Search:
    """Searches among candidates, each with the nodes that it is meant for, the most promising first.

    It has four parts: glancing, choosing, replaying, and the decisions. Each ends at a share of the work.
    """

    def __init__(
        self,
        playbacks: Playbacks,
        candidates: Mapping[Changes, Sequence[str]],
        request: SearchRequest,
        progress: Progress = no_progress,
    ) -> None:
        self._playbacks = playbacks
        self._meant_for = dict(candidates)
        self._request = request
        self._limits = limits = request.limits
        self._progress = progress
        self._judge = Judge(playbacks.today, request)
        self._statuses: dict[Changes, CandidateStatus] = dict.fromkeys(candidates, "not-tested")
        self._paying: dict[Changes, Pick] = {}  # at a glance, with any impact that showed later
        self._fruitless: dict[Changes, Pick] = {}
        self._tried: dict[tuple[Changes, Changes], Stage] = {}  # what was too risky on top of some changes
        self._estimates: dict[Changes, Gain] = {}
        self._within_chance = 0
        self._work = limits.work + limits.work_per_node * len(playbacks.today.claims)
        self._allowed = 0.0
        # One replay of the sequence may take about a third of the work.
        affordable = max(self._work // (3 * playbacks.baseline[PATH].effort), limits.replays_alone)
        self._seeds = playbacks.held_back_seeds[: min(limits.replays, affordable)]

    def run(self) -> FixSearch:
        self._glance_at_candidates()
        picks, stage = self._choose()
        sequence, replayed = self._replay(picks)
        if len(sequence) < len(picks):
            settled = self._playbacks.settled
            stage = self._playbacks.go_on(settled, replayed.changes) if sequence else settled
        return FixSearch(
            sequence=sequence,
            decisions=self._decisions(stage, replayed) if self._request.lists_decisions else [],
            fixes=self._each_alone() if self._request.prices_alone else [],
            max_risk=self._request.max_risk,
            statuses=self._statuses | self._untestable(),
            lacks_prices=bool(self._playbacks.unpriced),
            estimates=self._estimates,
            simulations=self._playbacks.spent,
            within_chance=self._within_chance,
        )

    def _untestable(self) -> dict[Changes, CandidateStatus]:
        """Return the changes that only seemed to gain nothing: their nodes have no price, or a kind was not read."""
        today, unpriced = self._playbacks.today, self._playbacks.unpriced
        is_unread = bool(today.partial_kinds or unreadable_kinds_needed(today, rules_of(today)))
        fruitless = (changes for changes, status in self._statuses.items() if status == "no-gain")
        return {
            changes: "not-tested"
            for changes in fruitless
            if is_unread or not unpriced.isdisjoint(self._meant_for[changes] or unpriced)
        }

    def _allow(self, share: float) -> None:
        self._allowed = share * self._work

    def _has_work_left(self, doing: str, replays: int = 0) -> bool:
        spent = self._playbacks.spent
        self._progress(doing, min(spent / (self._work + 1), 0.99))
        return spent + replays * self._playbacks.baseline[PATH].effort < self._allowed

    # Glancing: each candidate is made where the one path ends. Most gain nothing.

    def _glance_at_candidates(self) -> None:
        self._allow(0.35)
        for changes in self._meant_for:
            if any(map(self._judge.exclusions.bars_edit, changes)):
                self._statuses[changes] = "excluded"
        waiting = [changes for changes, status in self._statuses.items() if status == "not-tested"]
        while waiting and self._has_work_left(f"Trying changes, {len(waiting):,} to go"):
            self._glance_at(waiting[:_BATCH])
            # Changes made together can wait if one of them pays alone.
            waiting = sorted(waiting[_BATCH:], key=lambda each: any((change,) in self._paying for change in each))
        self._glance_at_bundle()

    def _glance_at(self, batch: Sequence[Changes]) -> None:
        for pick in self._glanced([(changes, self._meant_for[changes]) for changes in batch]):
            self._estimates[pick.candidate] = pick.gain
            if self._judge.is_excluded(pick):
                self._statuses[pick.candidate] = "excluded"
            elif self._judge.pays(pick.gain):
                self._paying[pick.candidate] = pick
            else:
                self._statuses[pick.candidate] = "no-gain"
                self._fruitless[pick.candidate] = pick

    def _glanced(self, batch: Sequence[tuple[Changes, Sequence[str]]]) -> list[Pick]:
        path = self._playbacks.baseline[:1]
        return [
            Pick(changes, changes, gain_of_going_on(path, [result]), self._freed(nodes, result.nodes))
            for (changes, nodes), result in zip(batch, self._playbacks.glance(batch), strict=True)
        ]

    def _glance_at_bundle(self) -> None:
        """Nodes with different blockers may merge only once all are lifted. Changes that add nothing are dropped."""
        parts = [pick.candidate for pick in self._long_shots()[: self._limits.entries]]
        best: Pick | None = None
        for left_out in (None, *reversed(parts)):
            fewer = [each for each in parts if each != left_out]
            if len(fewer) < 2 or not self._has_work_left("Trying changes together"):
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
        safest: dict[tuple[str, ...], Pick] = {}
        for pick in sorted(self._fruitless.values(), key=lambda each: self._judge.risk_of(each.changes).level):
            if all(change.unblocks for change in pick.changes) and self._judge.can_be_pasted(pick.changes):
                safest.setdefault(tuple(self._meant_for[pick.candidate]), pick)
        return list(safest.values())

    def _freed(self, meant_for: Sequence[str], nodes_left: Sequence[str]) -> list[str]:
        today = {each.name for group in (self._playbacks.today.nodes, self._playbacks.today.claims) for each in group}
        return sorted(today.intersection(meant_for).difference(nodes_left))

    # Choosing: each change that still pays on top of those taken, and is safe enough there.

    def _choose(self) -> tuple[list[Pick], Stage]:
        self._allow(0.52)
        picks: list[Pick] = []
        stage = self._playbacks.settled
        for glance in [*self._judge.best_first(self._paying.values()), *self._long_shots()]:
            if not self._judge.may_be_in_sequence(glance.changes, glance.gain.impact):
                continue
            if self._is_covered_by_its_parts(glance):
                self._statuses[glance.candidate] = "no-gain"
                continue
            has_room = len(picks) < self._limits.entries and self._has_work_left(f"Choosing change {len(picks) + 1}")
            if not (has_room if picks else glance.candidate in self._paying):
                break
            pick, after = self._on_top_of(stage, glance.candidate)
            if pick and self._is_safe(pick):
                picks, stage = [*picks, pick], after
            elif pick:
                self._tried[stage.changes, pick.changes] = after
        return picks, stage

    def _is_covered_by_its_parts(self, glance: Pick) -> bool:
        """Whether each of these changes is a candidate of its own, and they gain no more together than apart."""
        if not glance.changes[1:] or any((change,) not in self._meant_for for change in glance.changes):
            return False
        return glance.candidate in self._paying and not self._judge.needs_all_its_changes(glance, self._paying)

    def _on_top_of(self, stage: Stage, candidate: Changes) -> tuple[Pick | None, Stage]:
        changes = tuple(change for change in candidate if change not in stage.changes)
        self._statuses[candidate] = "no-gain"
        if not changes:
            return None, stage
        after = self._tried.get((stage.changes, changes)) or self._playbacks.go_on(stage, changes)
        gain = gain_of_going_on(stage.results, after.results)
        if not self._judge.pays(gain):
            return None, stage
        self._statuses[candidate] = "not-tested"
        held = [name for name in self._meant_for[candidate] if name in stage.results[PATH].nodes]
        return Pick(candidate, changes, gain, self._freed(held, after.results[PATH].nodes)), after

    def _is_safe(self, pick: Pick) -> bool:
        """Whether it may be in the sequence. If only its risk stands against it, it is kept for the decisions."""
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
        self._allow(0.8)
        doing = "Replaying the changes from today"
        one_by_one = self._has_work_left(doing, replays=len(picks) * len(self._seeds))
        unchanged = money_range([each.outcome.final_price for each in self._playbacks.baseline]).median
        more_seeds = self._seeds_to_spare(len(picks))
        entries: list[SequenceEntry] = []
        stage = self._playbacks.replay((), self._seeds)
        for group in [[pick] for pick in picks] if one_by_one else [list(picks)]:
            while group:
                after, gain = self._replayed(stage, [change for pick in group for change in pick.changes], self._seeds)
                if more_seeds and self._judge.pays(gain) and any(each.outcome.by_chance for each in after.results):
                    gain = self._with_rare_harms(gain, after, more_seeds, entries)
                judged = [self._judge.after_replay(pick, group, gain) for pick in group]
                kept = [pick for pick in judged if self._is_safe(pick)]
                if len(kept) == len(group) and self._judge.pays(gain):
                    total = entries[-1].total if entries else Money()
                    entries += entries_of(kept, gain, after, self._judge, unchanged=unchanged, total=total)
                    self._statuses.update((pick.candidate, "chosen") for pick in kept)
                    stage = after
                    break
                if len(kept) == len(group):
                    self._note_unproven(kept.pop(), gain, alone=len(group) == 1)
                group = kept if self._has_work_left(doing) else []
        return entries, stage

    def _seeds_to_spare(self, picks: int) -> range:
        """Return more seeds to look for harm on. Unless the trials are few, they leave the decisions their work."""
        allowed = self._allowed if len(self._seeds) < self._limits.replays else self._work / 2
        effort = max(picks, 1) * self._playbacks.baseline[PATH].effort
        spare = int((allowed - self._playbacks.spent) / effort - len(self._seeds)) // 2
        first = self._seeds.stop
        return range(first, first + min(spare, self._limits.replays_for_harm - len(self._seeds)))

    def _with_rare_harms(self, gain: Gain, after: Stage, seeds: range, earlier: Sequence[SequenceEntry]) -> Gain:
        known = {(each.workload, each.effect) for entry in earlier for each in entry.risk.impact}
        rare = [each for each in self._playbacks.harms_of(after, seeds) if (each.workload, each.effect) not in known]
        return replace(gain, impact=in_any([gain.impact, rare]))

    def _replayed(self, stage: Stage, changes: Sequence[Edit], seeds: Sequence[int]) -> tuple[Stage, Gain]:
        after = self._playbacks.replay((*stage.changes, *changes), seeds)
        before = Stage(stage.changes, stage.results[: len(seeds)])
        return after, gain_of_replay(before, after, [*self._playbacks.baseline, *stage.results])

    def _note_unproven(self, pick: Pick, gain: Gain, *, alone: bool = True) -> None:
        """A saving that the replays neither bear out nor rule out has not been tested enough."""
        self._within_chance += 1
        if alone and not (gain.like_for_like and self._judge.worth(gain) > self._limits.least_saving):
            self._statuses[pick.candidate] = "no-gain"

    # The changes that the sequence may not hold, and each change alone.

    def _decisions(self, stage: Stage, replayed: Stage) -> list[PricedFix]:
        self._allow(1)
        adds_to_a_glance = bool(stage.changes or stage.results[1:])
        picks: list[Pick] = []
        for glance in self._judge.best_first(self._paying.values()):
            is_open = self._statuses[glance.candidate] == "not-tested"
            if not is_open or self._judge.may_be_in_sequence(glance.changes, glance.gain.impact):
                continue
            if not self._adds_to(picks, glance):
                self._statuses[glance.candidate] = "no-gain"
            elif adds_to_a_glance and self._has_work_left("Pricing the riskier changes"):
                pick, _ = self._on_top_of(stage, glance.candidate)
                picks += [pick.with_impact(glance.gain.impact)] if pick else []
            elif len(picks) < self._limits.entries and self._is_apart_from(glance, stage):
                picks.append(glance)
        decisions: dict[Changes, PricedFix] = {}
        priced: list[Pick] = []
        for pick in self._judge.best_first(picks):
            pick, gain = self._replayed_if_affordable(pick, replayed, self._seeds[: self._limits.replays_alone])
            if self._judge.is_excluded(pick):
                self._statuses[pick.candidate] = "excluded"
            elif self._judge.pays(gain):
                self._statuses[pick.candidate] = "chosen"
                decisions[pick.candidate] = self._judge.priced(pick, gain)
                priced.append(replace(pick, gain=gain).with_impact(pick.gain.impact))
            else:
                self._note_unproven(pick, gain)
        # They are ranked by the figures that are shown, and not by the estimates.
        return [decisions[pick.candidate] for pick in self._judge.best_first(priced)]

    def _is_apart_from(self, glance: Pick, stage: Stage) -> bool:
        """Return whether the sequence leaves all the nodes that it frees, so that its estimate still holds."""
        return set(stage.results[PATH].nodes).issuperset(glance.nodes) and set(stage.changes).isdisjoint(glance.changes)

    def _each_alone(self) -> list[FixAlone]:
        self._allow(1.25)
        # The one path comes first, since the steps that are shown are its own.
        seeds = list(dict.fromkeys((PATH, *self._seeds[: self._limits.replays_alone])))
        unchanged = self._playbacks.replay((), seeds)
        picks: list[Pick] = []
        fixes = []
        for glance in self._judge.best_first(self._paying.values()):
            if self._adds_to(picks, glance):
                pick, gain = self._replayed_if_affordable(glance, unchanged, seeds)
                if self._judge.pays(gain) and not self._judge.is_excluded(pick):
                    picks.append(pick)
                    fixes.append(FixAlone(**asdict(self._judge.priced(pick, gain)), on_path=gain.savings[0]))
        return sorted(fixes, key=lambda fix: (-round(fix.savings.median.total, 9), fix.risk.level))

    def _adds_to(self, picks: Sequence[Pick], glance: Pick) -> bool:
        is_new = all(pick.fields != glance.fields for pick in picks)
        return is_new and self._judge.needs_all_its_changes(glance, self._paying)

    def _replayed_if_affordable(self, pick: Pick, stage: Stage, seeds: Sequence[int]) -> tuple[Pick, Gain]:
        if not self._has_work_left("Replaying each other change", replays=len(seeds)):
            return pick, pick.gain
        _, gain = self._replayed(stage, pick.changes, seeds)
        return self._judge.after_replay(pick, [pick], gain), gain
