"""The screen for one node: the answer first, then each cause with its fix."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import partial

from kubectl_consolidate.advice.offers import Cause
from kubectl_consolidate.advice.wording import FixWriter, InOrder
from kubectl_consolidate.analysis.why.command import WhyReport
from kubectl_consolidate.analysis.why.reports import NodeReport
from kubectl_consolidate.findings.base import Finding, JustWait
from kubectl_consolidate.findings.budget_gaps import FreezeIncomplete
from kubectl_consolidate.findings.decisions import Deciding, Empty, NoCheaperReplacement, OutcomeSummary
from kubectl_consolidate.findings.informing import LikelyNominated, MarkFlaps, MoveHarmsWorkload
from kubectl_consolidate.findings.lifecycle import Gone
from kubectl_consolidate.findings.pool_blockers import ConsolidateAfter
from kubectl_consolidate.report.churn.timeline import describe_reset, show_churn, show_recurring_churn_briefly
from kubectl_consolidate.report.context import Context
from kubectl_consolidate.report.terminal import HEIGHT, Screen, Section, Span, fit
from kubectl_consolidate.report.why.fixes import (
    CLEARED_EARLIER,
    VERDICT_STYLES,
    CauseWriter,
    show_advice_line,
    summary_of,
)
from kubectl_consolidate.report.why.simulation import CLOSE, show_simulation
from kubectl_consolidate.report.why.table import describe_place, describe_verdict
from kubectl_consolidate.text.phrases import listed, verb
from kubectl_consolidate.text.units import percent, plural
from kubectl_consolidate.value import Value

_AGREEMENTS = {"agrees": " We agree.", "outdated": " That no longer applies.", "not-comparable": ""}
# Karpenter's own details at the end of a message: `(PodDisruptionBudget=[shop/api])`.
_TRAILING_FIELDS = re.compile(r" \(\w+=[^()]*\)$")


class Layout(Value):
    terse: bool = False  # without asides and the commands of second fixes
    tight: bool = False  # without blank lines
    one_command: bool = False  # only the first cause has its command
    bare: bool = False  # after the leading cause, each has only its title and its first fix


# From the most compact to the roomiest.
_LAYOUTS = (
    Layout(terse=True, tight=True, one_command=True, bare=True),
    Layout(terse=True, tight=True, one_command=True),
    Layout(terse=True, tight=True),
    Layout(terse=True),
    Layout(tight=True),
    Layout(),
)


def show_nodes(screen: Screen, why: WhyReport, baseline: WhyReport | None, context: Context) -> None:
    commands = InOrder(FixWriter(why.snapshot, context.kubectl_flags))
    context.show_what_ifs(screen)
    is_alone = len(why.chosen) == 1

    def draw(on: Screen, report: NodeReport, layout: Layout) -> None:
        # A command that was only measured has not been shown.
        writer = CauseWriter(on, commands if on is screen else commands.copy(), context, layout.terse)
        before = baseline.by_name.get(report.state.name) if baseline else None
        _NodeScreen(on, report, layout, writer, context).show(before)
        if on.wide and (place := why.places.get(report.state.name)):
            on.blank()
            on.text(describe_place(place, context))
        if is_alone:
            context.show_provenance(on, gap=not layout.tight)

    for position, answer in enumerate(map(why.answer, screen.sorted(why.chosen))):
        if position:
            screen.blank()
            screen.line("─" * screen.width, style="dim")
        if isinstance(answer, Gone):
            screen.line(answer.node.name, style="bold")
            screen.text(Span("GONE. ", "bold"), answer.wording(context).message)
        else:
            fit(screen, [Section.growing(partial(draw, report=answer, layout=each) for each in _LAYOUTS)], HEIGHT + 1)
    if not (is_alone and why.nodes):
        context.show_provenance(screen)


class _NodeScreen(Value):
    """Draws one node's answer in one layout."""

    screen: Screen
    report: NodeReport
    layout: Layout
    writer: CauseWriter
    context: Context

    def show(self, before: NodeReport | None) -> None:
        screen, report, context = self.screen, self.report, self.context
        self._show_identity()
        if unhealthy := report.unhealthy:
            aside = " That aside:" if unhealthy.overrides else ""
            screen.text(Span(unhealthy.state(context), "bad"), f": {unhealthy.lead}.{aside}")
        if (overriding := report.overriding) and overriding is not unhealthy:
            screen.text(Span(overriding.label, "warn"), f": {overriding.lead}. That aside:")
        label = "KEPT" if report.verdict == "keep" else report.verdict.upper()
        screen.text(Span(label, VERDICT_STYLES.get(report.verdict, "bold")), _headline(report, context))
        if before:
            screen.text(f"Without the what-if: {describe_verdict(before, context)}.", style="dim")
        # The mark puzzles people only on a node that stays. A missing one is among the causes.
        if report.state.marked_consolidatable and (screen.wide or report.verdict not in ("delete", "replace")):
            screen.text(f"Consolidatable: {_describe_mark(report, context)}")
        self._show_causes()
        self._show_once_unblocked()
        may_merge = isinstance(report.deciding, Deciding) and report.deciding.may_still_merge
        if may_merge and not self.layout.terse and len(context.snapshot.claims) > 1:
            self._gap()
            screen.text("That is for this node alone. `plan` shows whether it can merge with others.", style="dim")
        self._show_last_event()
        if self.layout.one_command:
            screen.text("-o wide explains each cause, and has every command.", style="dim")

    def _gap(self) -> None:
        if not self.layout.tight:
            self.screen.blank()

    def _show_identity(self) -> None:
        screen, state, price = self.screen, self.report.state, self.report.price
        usage = " ".join(f"{name[:3]} {percent(share)}" for name, share in self.report.usage.items())
        cost = self.context.monthly(price) if price else ""
        details = "  ".join(filter(None, (f"{state.instance_type} {state.capacity_type}".strip(), cost, usage)))
        if len(state.name) + 2 + len(details) <= screen.width:
            screen.line(Span(state.name, "bold"), f"  {details}")
        else:
            screen.line(state.name, style="bold")
            screen.text(details)
        if screen.wide and state.claim:
            screen.text(f"NodeClaim {state.claim.name}, NodePool {state.pool_name}, {state.zone}", style="dim")

    def _show_causes(self) -> None:
        report, folded = self.report, self._like_blockers()
        leading = report.leading_cause or report.causes[0]
        for cause in sorted(report.causes, key=lambda cause: cause is not leading):
            with_commands = cause is leading or not self.layout.one_command
            if like := folded.get(type(cause.finding)):
                if cause is like[0]:
                    self._show_like_blockers(like, with_commands=with_commands)
            elif _is_aside(cause.finding, report) and not self.screen.wide:
                continue
            elif self.layout.bare and cause is not leading and not isinstance(cause.finding, MoveHarmsWorkload):
                self._show_barely(cause)
            else:
                brief = self.layout.terse and report.influence is not None and cause is report.causes[0]
                self._show_cause(cause, brief=brief, with_commands=with_commands and not brief)

    def _like_blockers(self) -> dict[type[Finding], list[Cause]]:
        """Return the blockers that are shown as one entry, by their class. Those that last come first."""
        by_class: defaultdict[type[Finding], list[Cause]] = defaultdict(list)
        if not self.screen.wide:
            for cause in sorted(self.report.blockers, key=lambda cause: not self.report.lasts(cause)):
                by_class[type(cause.finding)].append(cause)
        fewest = 2 if self.layout.terse else 3
        return {cls: like for cls, like in by_class.items() if cls.when_many and len(like) >= fewest}

    def _show_like_blockers(self, like: Sequence[Cause], *, with_commands: bool) -> None:
        finding = like[0].finding
        wording = finding.wording(self.context)
        self._gap()
        self.writer.title(finding, f"{len(like):,} {finding.when_many}")
        self.writer.body(wording.message)
        self.writer.fixes(like[0], wording.advice, known=self._known, with_commands=with_commands)
        others = [cause.finding.subject.path for cause in like[1:] if cause.finding.subject]
        self.writer.body(f"Also {listed(others)}. -o wide has the fix for each.")

    def _show_once_unblocked(self) -> None:
        outcome, wide = self.report.outcome, self.screen.wide
        # The headline has already given a move.
        if not self.report.blockers or outcome is None or (outcome.decision.moves and not wide):
            return
        self._gap()
        self.screen.line("Once unblocked:", style="bold")
        for cause in outcome.causes if wide else outcome.causes[:1]:
            if self.layout.bare:
                self._show_barely(cause)
            else:
                self._show_cause(cause, brief=not wide, with_commands=not self.layout.terse)

    def _show_last_event(self) -> None:
        last = self.report.last_event
        # A disagreement is one of the causes.
        if last is None or last.agreement == "disagrees":
            return
        message = last.event.message.rstrip(". ")
        if not self.screen.wide:
            message = _TRAILING_FIELDS.sub("", message)
        age = self.context.since(last.event.last_at)
        self._gap()
        self.screen.text(f"Karpenter last said ({age} ago): {message}.{_AGREEMENTS[last.agreement]}", hang=2)

    def _show_barely(self, cause: Cause) -> None:
        wording = cause.finding.wording(self.context)
        self.writer.title(cause.finding, wording.title)
        if cause.cleared_earlier:
            show_advice_line(self.screen, CLEARED_EARLIER)
        elif cause.first_edit:
            first = self.writer.commands.alone.word(cause.first_edit, cause.fixes[0].impact)
            show_advice_line(self.screen, f"{first.summary} (risk: {first.risk_level.word})")
        elif not isinstance(wording.advice, JustWait):
            show_advice_line(self.screen, wording.advice)

    def _show_cause(self, cause: Cause, *, brief: bool, with_commands: bool) -> None:
        report, finding = self.report, cause.finding
        wording = finding.wording(self.context)
        if not brief:
            self._gap()
        # The headline has already given an unhealthy node's state.
        self.writer.title(finding, "Why it is still here" if finding is report.unhealthy else wording.title)
        running = isinstance(finding, MarkFlaps) or (isinstance(finding, ConsolidateAfter) and not finding.mark_overdue)
        # A timer that will simply run out needs no timeline.
        if report.forecast and running and (report.forecast.recurring or self.screen.wide):
            show = show_recurring_churn_briefly if self.layout.terse and report.forecast.recurring else show_churn
            show(self.screen, report.timer.history, report.forecast, self.context.now)
        else:
            reset = _last_pod_change(report) if running else ""
            self.writer.body(*wording.sentences, reset and f"Last pod change: {reset}.")
        if report.outcome and cause is report.outcome.causes[0] and not brief:
            show_simulation(self.screen, report.outcome, self.context)
        is_beside_the_point = brief and not report.blockers  # since an outside influence keeps the node
        advice = "" if is_beside_the_point else wording.advice
        self.writer.fixes(cause, advice, known=self._known, with_commands=with_commands)

    @property
    def _known(self) -> OutcomeSummary | None:
        """The result that fixes need not repeat. With several blockers, each would repeat the headline."""
        blockers, outcome = self.report.blockers, self.report.outcome
        saves_room = blockers and (self.layout != Layout() or len(blockers) > 1)
        return outcome.decision.summary if outcome and saves_room else None


def _is_aside(finding: Finding, report: NodeReport) -> bool:
    """Return whether a finding changes nothing for this node, and so is left to -o wide."""
    if isinstance(finding, LikelyNominated):
        return report.verdict not in ("delete", "replace")
    return isinstance(finding, FreezeIncomplete) and not finding.lets_pods_move and report.reason != Empty.code


def _headline(report: NodeReport, context: Context) -> str:
    """Return what follows the verdict."""
    if report.verdict == "unmanaged":
        return ": Karpenter will not remove it."
    if report.outcome is None:
        return f": {summary_of([report], report.reason)}."
    decision, misses = report.outcome.decision, report.outcome.near_misses
    if count := len(report.blockers):
        then = decision.summary.describe(context)
        return f" by {plural(count, 'thing')}. Without {verb(count, 'it', 'them')}: {then}."
    if decision.replacement:
        return f" with {decision.replacement.launched[0].name}{context.saving(decision.savings)}."
    if decision.moves:
        pending = decision.summary.pods_left_pending
        how = f"{plural(pending, 'pod')} would be left pending" if pending else report.deciding.summary
        return f": {how}{context.saving(decision.savings)}."
    if report.influence:
        return f": {report.influence.finding.summary}."
    summary = report.deciding.summary
    if isinstance(report.deciding, NoCheaperReplacement):
        is_ruled_out = report.deciding.cheaper_type_fits
        summary = "the cheaper types that fit are ruled out" if is_ruled_out else "nothing cheaper fits"
    miss = misses[0] if misses else None
    if miss and miss.short_by and miss.gap <= CLOSE and miss.savings and miss.savings.total > 0:
        return f": {summary}. Closest: {miss.instance_type.name}, which would save {context.monthly(miss.savings)}."
    return f": {summary}."


def _last_pod_change(report: NodeReport) -> str:
    reset = report.timer.last_reset
    return describe_reset(reset) if reset and reset.cause != "unknown" else ""


def _describe_mark(report: NodeReport, context: Context) -> str:
    timer, why = report.timer, "this mark reflects only the timer"
    if report.forecast and report.forecast.recurring:
        why = "pod churn sets and removes this mark"
    elif reset := _last_pod_change(report):
        why = f"last pod change: {reset}"
    age = "" if timer.marked_at is None else f", for {context.since(timer.marked_at)}"
    return f"yes{age} ({why})"
