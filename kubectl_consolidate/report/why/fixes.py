"""A cause on a screen, and its fixes, each with its result, its command and its risk."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from kubectl_consolidate.advice.node_outcomes import FixResult
from kubectl_consolidate.advice.offers import Cause, Fix
from kubectl_consolidate.advice.risk import RiskLevel
from kubectl_consolidate.advice.wording import FixWording, InOrder, describe_impact
from kubectl_consolidate.analysis.why.reports import NodeReport
from kubectl_consolidate.findings.base import Finding, JustWait
from kubectl_consolidate.findings.codes import CODES
from kubectl_consolidate.findings.decisions import OutcomeSummary
from kubectl_consolidate.findings.informing import MoveHarmsWorkload
from kubectl_consolidate.report.context import Context
from kubectl_consolidate.report.terminal import Screen, Span, Style
from kubectl_consolidate.text.phrases import listed
from kubectl_consolidate.text.units import lump_sum, plural
from kubectl_consolidate.value import Value

CLEARED_EARLIER = "the fix above clears this too"
INDENT = 4
_HARMS_NAMED, _HARMS_NAMED_IN_FULL = 3, 6
VERDICT_STYLES: dict[str, Style] = {
    "delete": "good",
    "replace": "good",
    "keep": "warn",
    "blocked": "bad",
    "unknown": "warn",
}
_BULLETS = {"delete": "✓", "replace": "✓", "keep": "✗", "blocked": "✗", "unknown": "?"}


class CauseWriter(Value):
    """Draws causes on one screen, with commands that can be pasted in order."""

    screen: Screen
    commands: InOrder
    context: Context
    terse: bool = False  # whether to leave out the commands of second fixes

    def title(self, finding: Finding, title: str) -> None:
        bullet = Span(_BULLETS.get(finding.group, "•"), VERDICT_STYLES.get(finding.group, "dim"))
        if finding.group == "outranks" or isinstance(finding, MoveHarmsWorkload):
            bullet = Span("!", "warn")
        self.screen.heading(bullet, " ", Span(title, "bold"), code=finding.code)

    def body(self, *sentences: str) -> None:
        if any(sentences):
            self.screen.text(" ".join(filter(None, sentences)), indent=INDENT)

    def fixes(
        self, cause: Cause, advice: str | JustWait, *, known: OutcomeSummary | None = None, with_commands: bool = True
    ) -> None:
        """Show the advice and the fixes. `known` is a result that the headline has already given."""
        screen = self.screen
        if cause.cleared_earlier:
            show_advice_line(screen, CLEARED_EARLIER)
        elif cause.advice_leads or not cause.fixes:
            show_advice_line(screen, advice)
        shown = cause.fixes if screen.wide else cause.leading_fixes
        previous = ""
        for fix in shown:
            label = "or"
            if fix is shown[0] and not cause.advice_leads:
                label = "fix"
            elif cause.rules_out(fix):
                label = "not"
            # What only saves a wait is rarely worth its risk.
            is_worth_steps = label == "fix" or (label == "or" and not self.terse and not cause.waiting_clears)
            with_steps = screen.wide or (with_commands and is_worth_steps)
            on_top = self.commands.word(fix.change, fix.impact)
            wording = on_top or self.commands.alone.word(fix.change, fix.impact)
            text = f"{label}: {wording.summary}"
            if on_top is None:
                text += ", as above"
            elif not with_steps and label != "not":
                text += f" (risk: {wording.risk_level.word})"
            if result := self._result(fix, cause, known):
                text += f". Simulated: {'the same' if result == previous else result}."
            previous = result
            if (fix.nodes_freed or 0) > 1:
                text += f" It frees {fix.nodes_freed:,} nodes, each taken alone."
            more = len(cause.fixes) - len(shown) if fix is shown[-1] else 0
            screen.text(text, Span(f" ({more} more with -o wide)" if more else "", "dim"), indent=INDENT, hang=2)
            if with_steps and on_top:
                show_fix_steps(screen, on_top, INDENT + 2)
                self.commands.offer(fix.change)
        if cause.first_edit:
            self.commands.paste(cause.first_edit)

    def _result(self, fix: Fix, cause: Cause, known: OutcomeSummary | None) -> str:
        result, context = fix.result, self.context
        if result is None:
            return ""
        if cause.waiting_clears and result.gains:
            if cause.wait_ends_at is None or result.outcome.savings is None:
                return "it saves only the wait"
            worth = lump_sum(context.paid(result.outcome.savings), cause.wait_ends_at - context.now, context.currency)
            mark = context.mark(result.outcome.savings)
            return f"it saves only the wait of {context.until(cause.wait_ends_at)}, worth {mark}{worth} in all"
        if result.outcome == known and not (result.extra_nodes or result.nodes_drifted or result.with_luck):
            return ""
        return _describe(result, context)


def _describe(result: FixResult, context: Context) -> str:
    outcome = result.outcome
    extra = f"an extra {listed(list(result.extra_nodes))}"
    if result.pods_left_pending:
        return f"{plural(result.pods_left_pending, 'new pod')} would stay pending"
    if outcome.verdict == "blocked":
        return f"still blocked ({outcome.reason.summary})"
    if result.lacks_prices:
        return "we lack the exact prices to tell whether it pays"
    if not result.extra_nodes:
        words = outcome.describe(context)
    elif result.gains:
        words = f"{outcome.describe(context)} after paying for {extra}"
    else:
        words = f"it saves nothing, since it takes {extra}"
    if result.with_luck:
        words += f"; up to {context.monthly(result.with_luck)}, depending on where its pods land"
    return f"{words}; {plural(result.nodes_drifted, 'node')} would drift" if result.nodes_drifted else words


def summary_of(reports: Sequence[NodeReport], code: str) -> str:
    """Return the code's summary, unless all these nodes are stuck in what it describes as passing."""
    finding = CODES[code]
    lasting = all(any(report.lasts(cause) for cause in report.blockers[:1]) for report in reports)
    return finding.summary_if_lasting if lasting and finding.summary_if_lasting else finding.summary


def describe_risk(wordings: Sequence[FixWording], most: int) -> str:
    """Return the impact of a fix once, however many changes it has, and then the caution of each."""
    rating = max((each.rating for each in wordings), key=lambda each: each.level)
    impact = "; ".join(describe_impact(rating.impact, most=most, certain=rating.simulated))
    return " ".join(filter(None, (impact and f"{impact}.", *dict.fromkeys(each.caution for each in wordings))))


def show_fix_steps(
    screen: Screen,
    fix: FixWording | Sequence[FixWording],
    indent: int,
    *,
    commented: bool = False,
    warned_of: Collection[str] = (),
) -> None:
    """Show the commands of a fix, its risk, and what would revert it. A tool that was `warned_of` gets no sentence."""
    wordings = [fix] if isinstance(fix, FixWording) else fix
    if not wordings:
        return
    level = max(each.risk_level for each in wordings)
    risk = f"risk: {level.word}. {describe_risk(wordings, _HARMS_NAMED_IN_FULL if screen.wide else _HARMS_NAMED)}"
    # An outage must be read of before its command is pasted.
    if level is RiskLevel.OUTAGE:
        screen.text(risk, indent=indent, hang=2, style="warn")
    for each in wordings:
        if each.command:
            screen.command(f"# {each.command}" if commented else each.command, indent=indent)
        elif each.field:
            screen.text(f"field: {each.field}", indent=indent, style="dim")
    if level is not RiskLevel.OUTAGE:
        screen.text(risk, indent=indent, hang=2, style="dim")
    sources: defaultdict[str, list[str]] = defaultdict(list)
    for reverter in {each.warning: each.reverter for each in wordings if each.reverter}.values():
        if reverter.edit_at and reverter.tool in warned_of:
            sources[reverter.edit_at.kind].append(reverter.edit_at.path)
        else:
            screen.text(reverter.warning, indent=indent, style="warn")
    for kind, paths in sources.items():
        screen.text(f"source: {kind} {', '.join(dict.fromkeys(paths))}", indent=indent, hang=2, style="dim")


def show_advice_line(screen: Screen, advice: str | JustWait) -> None:
    if advice:
        screen.text("Waiting clears this." if isinstance(advice, JustWait) else f"fix: {advice}", indent=INDENT, hang=2)
