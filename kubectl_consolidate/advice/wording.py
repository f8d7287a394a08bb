"""Edits as they are shown: in words, with their impact and a command that can be pasted."""

import shlex
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from kubectl_consolidate.advice.risk import Risk, RiskLevel, RiskRater
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.edits.base import Edit, applied
from kubectl_consolidate.edits.commands import Description, Patch, patch_document
from kubectl_consolidate.edits.quotas import RaiseQuota, quota_caution
from kubectl_consolidate.edits.reverters import Reverter
from kubectl_consolidate.playback.impact import Impact
from kubectl_consolidate.text.phrases import listed, named
from kubectl_consolidate.value import Value, replace

# For one workload, for several, and after "could".
_VERBS = {
    "work-lost": ("loses its work", "lose their work", "lose running work"),
    "down": ("goes down", "go down", "go down"),
    "no-majority": ("loses its majority", "lose their majority", "lose a majority"),
    "pending": ("is left pending", "are left pending", "be left pending"),
    "new-architecture": ("changes architecture", "change architecture", "change architecture"),
    "now-spot": ("moves to spot", "move to spot", "move to spot"),
}


class FixWording(Value):
    """All that a renderer shows of one edit."""

    kind: str
    summary: str
    brief: str  # for a table
    target: Ref
    field: str
    command: str
    caution: str
    rating: Risk
    reverter: Reverter | None
    patches: tuple[Patch, ...] = ()  # for Git: a Kustomize patch of each object that it edits

    @property
    def risk_level(self) -> RiskLevel:
        return self.rating.level

    @property
    def risk(self) -> str:
        """The workloads that it puts at risk, and then the edit's own caution."""
        clauses = describe_impact(self.rating.impact, certain=self.rating.simulated)
        return f"{'; '.join(clauses)}. {self.caution}" if clauses else self.caution

    @property
    def edit_at(self) -> Ref | None:
        return self.reverter.edit_at if self.reverter else None

    @property
    def warning(self) -> str:
        return self.reverter.warning if self.reverter else ""


class FixWriter:
    """The words and commands for edits of one cluster. `kubectl_flags` point every command at that cluster."""

    def __init__(self, snapshot: Snapshot, kubectl_flags: Sequence[str] = (), rater: RiskRater | None = None) -> None:
        self.snapshot = snapshot
        self.rater = rater or RiskRater(snapshot)
        self._flags = kubectl_flags
        self._worded: dict[Edit, FixWording] = {}

    def on(self, snapshot: Snapshot) -> "FixWriter":
        """Return a writer for the same cluster in another state. Risks are still those of the real one."""
        return FixWriter(snapshot, self._flags, self.rater)

    def word(self, edit: Edit, impact: Sequence[Impact] | None = None) -> FixWording:
        """Word an edit. Without the impact that a simulation found, its risk is that of the workloads it exposes."""
        rating = self.rater.risk_of((edit,), impact)
        if edit not in self._worded:
            self._worded[edit] = self._word(edit, rating)
        return replace(self._worded[edit], rating=rating)

    def _word(self, edit: Edit, rating: Risk) -> FixWording:
        if isinstance(edit, RaiseQuota) and edit.then:
            raising = replace(edit, then=None)
            second = self.on(raising.apply(self.snapshot))._word(edit.then, rating)
            return one_after_the_other(self._word(raising, rating), second)
        reverter, target = edit.reverter(self.snapshot), edit.target_in(self.snapshot)
        description = _sent_to_owner(edit.describe(self.snapshot), target, reverter)
        patch, patched = description.patch, description.patched or (target,)
        return FixWording(
            kind=edit.kind,
            summary=description.summary,
            brief=description.brief or description.summary,
            target=target,
            field=description.field,
            command=shlex.join(["kubectl", *self._flags, *description.arguments]) if description.arguments else "",
            caution=f"{description.caution} {quota_caution(edit, self.snapshot)}".strip(),
            rating=rating,
            reverter=reverter,
            patches=tuple(patch_document(ref, patch) for ref in patched) if patch else (),
        )


def one_after_the_other(first: FixWording, second: FixWording) -> FixWording:
    """Word two edits as one. If either must be made by hand there is no command, since half would do nothing."""
    has_command = first.command and second.command
    reverters = sorted(filter(None, (second.reverter, first.reverter)), key=lambda each: each.holds_for_now)
    warning = " ".join(dict.fromkeys(each.warning for each in reverters))
    return replace(
        first,
        summary=f"{first.summary}, then {second.summary}",
        brief=f"{first.brief}, then {second.brief}",
        command=f"{first.command} && {second.command}" if has_command else "",
        caution=" ".join(dict.fromkeys((first.caution, second.caution))),
        reverter=replace(reverters[0], warning=warning, tool="") if reverters else None,
        patches=(*first.patches, *second.patches) if has_command else (),
    )


def _sent_to_owner(description: Description, target: Ref, reverter: Reverter | None) -> Description:
    """Point the command and the patch at an object where they last, or drop them if they would not hold at all."""
    if reverter and reverter.redirect:
        return replace(reverter.redirect, caution=description.caution)
    if reverter is None or reverter.holds_for_now:
        return description
    summary = description.summary
    if reverter.stand_in:
        summary = summary.replace(named(target), reverter.stand_in)
    elif reverter.edit_at:
        summary += f", through {named(reverter.edit_at)}"
    return Description(summary, "", description.caution)


def describe_impact(
    impact: Sequence[Impact], *, most: int = 3, certain: bool = True, name: Callable[[Ref], str] = named
) -> list[str]:
    """Return a clause for each effect other than rolling, such as `StatefulSet db/postgres goes down`."""
    groups: defaultdict[tuple[str, bool], list[str]] = defaultdict(list)
    for each in impact:
        if each.effect != "rolls":
            verb: str = "no-majority" if each.loses_majority else each.effect
            groups[verb, certain and each.certain].append(name(each.workload))
    clauses = []
    for (verb, is_certain), names in groups.items():
        one, many, could = _VERBS[verb]
        who = listed(names, most)
        clauses.append(f"{who} {one if len(names) == 1 else many}" if is_certain else f"{who} could {could}")
    return clauses


class InOrder:
    """Commands that are shown together, each worded on top of those before it.

    A command that writes a whole list, such as a NodePool's budgets, would otherwise undo an earlier one, and a command
    for a deleted object would fail.
    """

    def __init__(self, writer: FixWriter) -> None:
        self.alone = writer
        self._pasted: dict[Ref, tuple[Edit, ...]] = {}
        self._shown: set[Edit] = set()

    def copy(self) -> "InOrder":
        """Return a copy, for trying out a layout."""
        copied = InOrder(self.alone)
        copied._pasted = dict(self._pasted)
        copied._shown = set(self._shown)
        return copied

    def word(self, edit: Edit, impact: Sequence[Impact] | None = None) -> FixWording | None:
        """Return None if the earlier commands leave nothing for this one to do."""
        if edit in self._shown:
            return None
        earlier = list(dict.fromkeys(each for target in edit.targets for each in self._pasted.get(target, ())))
        if not earlier:
            return self.alone.word(edit, impact)
        snapshot = applied(self.alone.snapshot, *earlier)
        if edit.apply(snapshot) == snapshot:
            return None
        return self.alone.on(snapshot).word(edit, impact)

    def offer(self, edit: Edit) -> None:
        """Note that an alternative's command was shown. It is not shown twice, since it may fail the second time."""
        self._shown.add(edit)

    def paste(self, edit: Edit) -> None:
        """Note that later commands come after this edit."""
        self.offer(edit)
        for target in edit.targets:
            self._pasted[target] = (*self._pasted.get(target, ()), edit)

    def paste_all(self, edits: Iterable[Edit], impact: Sequence[Impact] | None = None) -> list[FixWording]:
        """Word each edit on top of those before it, and leave out any that has nothing left to do."""
        wordings = []
        for edit in edits:
            if wording := self.word(edit, impact):
                wordings.append(wording)
                self.paste(edit)
        return wordings
