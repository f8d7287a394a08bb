"""The screen for one node: the answer first, then each cause with its fix."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import partial

from kubectl_consolidate.advice.offers import Cause, Outcome
from kubectl_consolidate.advice.wording import FixWriter, InOrder
from kubectl_consolidate.analysis.why.command import WhyReport
from kubectl_consolidate.analysis.why.departures import Departure
from kubectl_consolidate.analysis.why.reports import NodeReport
from kubectl_consolidate.findings.base import Finding, JustWait
from kubectl_consolidate.findings.budget_gaps import FreezeIncomplete
from kubectl_consolidate.findings.decisions import Deciding, NoCheaperReplacement
from kubectl_consolidate.findings.informing import LikelyNominated, MarkFlaps, MoveHarmsWorkload
from kubectl_consolidate.findings.outranking import NodeUnhealthy
from kubectl_consolidate.findings.pool_blockers import ConsolidateAfter
from kubectl_consolidate.report.churn.timeline import describe_reset, show_churn, show_recurring_churn_briefly
from kubectl_consolidate.report.context import Context
from kubectl_consolidate.report.terminal import HEIGHT, Screen, Section, Span, fit
from kubectl_consolidate.report.why.fixes import CLEARED_EARLIER, FixList
from kubectl_consolidate.report.why.phrases import (
    VERDICT_STYLES,
    describe_place,
    describe_verdict,
    summary_of,
)
from kubectl_consolidate.report.why.simulation import CLOSE, show_move, show_near_misses, show_refusals
from kubectl_consolidate.text.phrases import listed, verb
from kubectl_consolidate.text.units import percent, plural
from kubectl_consolidate.value import Value

_BULLETS = {"delete": "✓", "replace": "✓", "keep": "✗", "blocked": "✗", "unknown": "?", "outranks": "!"}
_AGREEMENTS = {"agrees": " We agree.", "outdated": " That no longer applies.", "not-comparable": ""}
# Karpenter's own details at the end of a message: `(PodDisruptionBudget=[shop/api])`.
_TRAILING_FIELDS = re.compile(r" \(\w+=[^()]*\)$")
_INDENT = 4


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
    is_alone = len(why.answers) == 1

    def draw(on: Screen, report: NodeReport, layout: Layout) -> None:
        before = baseline.by_name.get(report.state.name) if baseline else None
        # A command that was only measured has not been shown.
        NodeScreen(on, layout, commands if on is screen else commands.copy(), context).show(report, before)
        if on.wide and (place := why.places.get(report.state.name)):
            on.blank()
            on.text(describe_place(place, context))
        if is_alone:
            context.show_provenance(on, gap=not layout.tight)

    for position, answer in enumerate(screen.sorted(why.answers)):
        if position:
            screen.blank()
            screen.line("─" * screen.width, style="dim")
        if isinstance(answer, Departure):
            screen.line(Span(answer.name, "bold"))
            screen.text(Span("GONE. ", "bold"), answer.finding.wording(context).message)
        else:
            fit(screen, [Section.growing(partial(draw, report=answer, layout=each) for each in _LAYOUTS)], HEIGHT + 1)
    if not (is_alone and why.nodes):
        context.show_provenance(screen)


def _in_order(report: NodeReport) -> list[Cause]:
    return sorted(report.causes, key=lambda cause: cause is not report.leading_cause)


class NodeScreen:
    """Draws one node's answer in one layout."""

    def __init__(self, screen: Screen, layout: Layout, commands: InOrder, context: Context) -> None:
        self._screen = screen
        self._layout = layout
        self._commands = commands
        self._context = context

    def show(self, report: NodeReport, before: NodeReport | None) -> None:
        self._show_identity(report)
        self._show_override(report)
        self._screen.text(*self._headline(report))
        if before:
            self._screen.text(f"Without the what-if: {describe_verdict(before, self._context)}.", style="dim")
        if report.state.claim:
            self._screen.text(f"Consolidatable: {self._mark(report)}")
        self._show_causes(report)
        self._show_once_unblocked(report)
        self._show_merge_hint(report)
        self._show_last_event(report)
        if self._layout.one_command:
            self._screen.text("-o wide explains each cause, and has every command.", style="dim")

    def _gap(self) -> None:
        if not self._layout.tight:
            self._screen.blank()

    def _show_override(self, report: NodeReport) -> None:
        if unhealthy := report.unhealthy:
            aside = " That aside:" if unhealthy.overrides else ""
            self._screen.text(Span(unhealthy.state(self._context), "bad"), f": {unhealthy.lead}.{aside}")
        if (finding := report.overriding) and finding is not unhealthy:
            self._screen.text(Span(finding.label, "warn"), f": {finding.lead}. That aside:")

    def _show_causes(self, report: NodeReport) -> None:
        # A nomination adds nothing to a node that stays anyway.
        hides_nomination = not self._screen.wide and report.verdict not in ("delete", "replace")
        is_warned = any(isinstance(cause.finding, MoveHarmsWorkload) for cause in report.causes)
        hides_flapping = is_warned and self._layout.terse and self._layout.tight
        folded = self._like_blockers(report)
        causes = _in_order(report)
        for cause in causes:
            if like := folded.get(type(cause.finding)):
                if cause is like[0]:
                    self._show_like_blockers(like, report)
                continue
            if hides_nomination and isinstance(cause.finding, LikelyNominated):
                continue
            if hides_flapping and isinstance(cause.finding, MarkFlaps):
                continue
            if self._layout.terse and isinstance(cause.finding, FreezeIncomplete) and not cause.finding.lets_pods_move:
                continue
            if self._layout.bare and cause is not causes[0] and not isinstance(cause.finding, MoveHarmsWorkload):
                self._show_barely(cause)
                continue
            brief = self._layout.terse and report.influence is not None and cause is report.causes[0]
            self._show_cause(cause, report, brief=brief)

    def _like_blockers(self, report: NodeReport) -> dict[type[Finding], list[Cause]]:
        """The blockers that are shown as one entry, by their class. Those that last come first."""
        by_class: defaultdict[type[Finding], list[Cause]] = defaultdict(list)
        if not self._screen.wide:
            for cause in sorted(report.blockers, key=lambda cause: not report.lasts(cause)):
                by_class[type(cause.finding)].append(cause)
        fewest = 2 if self._layout.terse else 3
        return {cls: like for cls, like in by_class.items() if cls.when_many and len(like) >= fewest}

    def _show_like_blockers(self, like: Sequence[Cause], report: NodeReport) -> None:
        screen, finding = self._screen, like[0].finding
        wording = finding.wording(self._context)
        self._gap()
        title = Span(f"{len(like):,} {finding.when_many}", "bold")
        screen.heading(Span("✗", VERDICT_STYLES["blocked"]), " ", title, code=finding.code)
        screen.text(wording.message, indent=_INDENT)
        self._show_fixes(like[0], wording.advice, report, brief=False)
        others = [cause.finding.subject.path for cause in like[1:] if cause.finding.subject]
        screen.text(f"Also {listed(others)}. -o wide has the fix for each.", indent=_INDENT)

    def _show_once_unblocked(self, report: NodeReport) -> None:
        outcome, wide = report.outcome, self._screen.wide
        if not report.blockers or outcome is None:
            return
        # The headline has already given the move.
        if outcome.decision.moves and not wide:
            return
        self._gap()
        self._screen.line("Once unblocked:", style="bold")
        for cause in outcome.causes if wide else outcome.causes[:1]:
            if self._layout.bare:
                self._show_barely(cause)
            else:
                self._show_cause(cause, report, brief=not wide)

    def _show_merge_hint(self, report: NodeReport) -> None:
        may_merge = isinstance(report.deciding, Deciding) and report.deciding.may_still_merge
        if may_merge and not self._layout.terse and len(self._context.snapshot.claims) > 1:
            self._gap()
            self._screen.text(
                "That is for this node alone. `plan` shows whether it can merge with others.", style="dim"
            )

    def _show_last_event(self, report: NodeReport) -> None:
        last = report.last_event
        # A disagreement is one of the causes.
        if last is None or last.agreement == "disagrees":
            return
        message = last.event.message.rstrip(". ")
        if not self._screen.wide:
            message = _TRAILING_FIELDS.sub("", message)
        age = self._context.since(last.event.last_at)
        self._gap()
        self._screen.text(f"Karpenter last said ({age} ago): {message}.{_AGREEMENTS[last.agreement]}", hang=2)

    def _show_identity(self, report: NodeReport) -> None:
        state = report.state
        facts = [f"{state.instance_type} {state.capacity_type}".strip()]
        if report.price:
            facts.append(self._context.monthly(report.price))
        facts.append(" ".join(f"{name[:3]} {percent(share)}" for name, share in report.usage.items()))
        details = "  ".join(filter(None, facts))
        if len(state.name) + 2 + len(details) <= self._screen.width:
            self._screen.line(Span(state.name, "bold"), f"  {details}")
        else:
            self._screen.line(state.name, style="bold")
            self._screen.text(details)
        if self._screen.wide and state.claim:
            self._screen.text(f"NodeClaim {state.claim.name}, NodePool {state.pool_name}, {state.zone}", style="dim")

    def _headline(self, report: NodeReport) -> tuple[Span, str]:
        context, outcome = self._context, report.outcome
        style = VERDICT_STYLES.get(report.verdict, "bold")
        if report.verdict == "unmanaged":
            return Span("UNMANAGED", style), ": Karpenter will not remove it."
        if report.blockers:
            count = len(report.blockers)
            if outcome is None:
                return Span("BLOCKED", style), f": {summary_of([report], report.reason)}."
            then = outcome.decision.summary.describe(context)
            return Span("BLOCKED", style), f" by {plural(count, 'thing')}. Without {verb(count, 'it', 'them')}: {then}."
        assert outcome
        decision = outcome.decision
        if decision.replacement:
            instance_type, _ = decision.replacement.launched
            return Span("REPLACE", style), f" with {instance_type.name}{context.saving(decision.savings)}."
        if decision.moves:
            pending = decision.summary.pods_left_pending
            how = f"{plural(pending, 'pod')} would be left pending" if pending else report.deciding.summary
            return Span("DELETE", style), f": {how}{context.saving(decision.savings)}."
        if report.influence:
            return Span("KEPT", style), f": {report.influence.finding.summary}."
        label = "KEPT" if report.verdict == "keep" else "UNKNOWN"
        summary = report.deciding.summary
        if isinstance(report.deciding, NoCheaperReplacement):
            is_ruled_out = report.deciding.cheaper_type_fits
            summary = "the cheaper types that fit are ruled out" if is_ruled_out else "nothing cheaper fits"
        return Span(label, style), f": {summary}.{self._closest_miss(outcome)}"

    def _closest_miss(self, outcome: Outcome) -> str:
        miss = outcome.near_misses[0] if outcome.near_misses else None
        if miss and miss.short_by and miss.gap <= CLOSE and miss.savings and miss.savings.total > 0:
            return f" Closest: {miss.instance_type.name}, which would save {self._context.monthly(miss.savings)}."
        return ""

    def _mark(self, report: NodeReport) -> str:
        state, timer = report.state, report.timer
        if state.marked_consolidatable:
            if report.forecast and report.forecast.recurring:
                why = "pod churn sets and removes this mark"
            elif timer.last_reset and timer.last_reset.cause != "unknown":
                why = f"last pod change: {describe_reset(timer.last_reset)}"
            else:
                why = "this mark reflects only the timer"
            age = "" if timer.marked_at is None else f", for {self._context.since(timer.marked_at)}"
            return f"yes{age} ({why})"
        if state.quiet_since is None:
            return "no (the timer starts once the node is initialized)"
        if timer.is_never:
            return "no (consolidateAfter is Never)"
        return "no (this mark reflects only the consolidateAfter timer)"

    def _show_title(self, finding: Finding, title: str) -> None:
        group = finding.group
        bullet = Span(_BULLETS.get(group, "•"), VERDICT_STYLES.get(group, "warn" if group == "outranks" else "dim"))
        if isinstance(finding, MoveHarmsWorkload):
            bullet = Span("!", "warn")
        if isinstance(finding, NodeUnhealthy):
            title = "Why it is still here"  # The headline has already given its state.
        self._screen.heading(bullet, " ", Span(title, "bold"), code=finding.code)

    def _show_barely(self, cause: Cause) -> None:
        wording = cause.finding.wording(self._context)
        self._show_title(cause.finding, wording.title)
        fix = "" if isinstance(wording.advice, JustWait) else wording.advice
        if cause.cleared_earlier:
            fix = CLEARED_EARLIER
        elif cause.leading_fixes and not cause.advice_leads:
            first = self._commands.alone.word(cause.leading_fixes[0].change, cause.leading_fixes[0].impact)
            fix = f"{first.summary} (risk: {first.risk_level.word})"
        if fix:
            self._screen.text(f"fix: {fix}", indent=_INDENT, hang=2)

    def _show_cause(self, cause: Cause, report: NodeReport, *, brief: bool = False) -> None:
        screen, finding = self._screen, cause.finding
        wording = finding.wording(self._context)
        if not brief:
            self._gap()
        self._show_title(finding, wording.title)
        running = isinstance(finding, MarkFlaps) or (isinstance(finding, ConsolidateAfter) and not finding.mark_overdue)
        if report.forecast and running:
            show = show_recurring_churn_briefly if self._layout.terse and report.forecast.recurring else show_churn
            show(screen, report.timer.history, report.forecast, self._context.now)
        elif body := " ".join(filter(None, wording.sentences)):
            screen.text(body, indent=_INDENT)
        if report.outcome and cause is report.outcome.causes[0] and not brief:
            self._show_simulation(report.outcome, cause)
        self._show_fixes(cause, wording.advice, report, brief=brief)

    def _show_fixes(self, cause: Cause, advice: str | JustWait, report: NodeReport, *, brief: bool) -> None:
        screen, terse = self._screen, self._layout.terse
        if cause.cleared_earlier:
            screen.text(f"fix: {CLEARED_EARLIER}", indent=_INDENT)
        elif isinstance(advice, JustWait):
            screen.text("Waiting clears this.", indent=_INDENT)
        elif advice and (cause.advice_leads or not (cause.fixes or brief)):
            screen.text(f"fix: {advice}", indent=_INDENT, hang=2)
        # With several blockers, every fix would repeat the headline.
        saves_room = report.blockers and (self._layout != Layout() or len(report.blockers) > 1)
        known = report.outcome.decision.summary if report.outcome and saves_room else None
        fixes = FixList(screen, self._commands, self._context, terse=terse, known=known)
        is_later = self._layout.one_command and cause is not _in_order(report)[0]
        fixes.show(cause, with_commands=not (is_later or (brief and terse)))

    def _show_simulation(self, outcome: Outcome, cause: Cause) -> None:
        screen = self._screen
        if isinstance(cause.finding, Deciding) and cause.finding.simulation:
            show_refusals(screen, cause.finding.simulation, _INDENT)
        show_near_misses(screen, outcome.near_misses, self._context, _INDENT, self._gap)
        if outcome.why_no_cut:
            screen.text(outcome.why_no_cut, indent=_INDENT)
        if outcome.decision.moves:
            show_move(screen, outcome.decision, self._context, _INDENT)
