"""The fixes under one cause on a node's screen, each with its result, its command and its risk."""

from kubectl_consolidate.advice.node_outcomes import FixResult
from kubectl_consolidate.advice.offers import Cause, Fix
from kubectl_consolidate.advice.wording import InOrder
from kubectl_consolidate.findings.decisions import OutcomeSummary
from kubectl_consolidate.report.context import Context
from kubectl_consolidate.report.terminal import Screen, Span
from kubectl_consolidate.report.why.phrases import show_fix_steps
from kubectl_consolidate.text.phrases import listed
from kubectl_consolidate.text.units import lump_sum, plural

CLEARED_EARLIER = "the fix above clears this too"
_INDENT = 4


class FixList:
    """`terse` leaves out the commands of second fixes. `known` is a result that the headline has already given."""

    def __init__(
        self, screen: Screen, commands: InOrder, context: Context, *, terse: bool, known: OutcomeSummary | None
    ) -> None:
        self._screen = screen
        self._commands = commands
        self._context = context
        self._terse = terse
        self._known = known

    def show(self, cause: Cause, *, with_commands: bool) -> None:
        shown = cause.fixes if self._screen.wide else cause.leading_fixes
        previous = ""
        for position, fix in enumerate(shown):
            is_first = position == 0 and not cause.advice_leads
            ruled_out = cause.rules_out(fix)
            result = self._result(fix, cause)
            more = len(cause.fixes) - len(shown) if fix is shown[-1] else 0
            self._show_fix(
                fix,
                label="fix" if is_first else "not" if ruled_out else "or",
                result="the same" if result and result == previous else result,
                more=more,
                with_steps=self._screen.wide or (with_commands and not ruled_out and (is_first or not self._terse)),
            )
            previous = result
        if cause.first_edit:
            self._commands.paste(cause.first_edit)

    def _show_fix(self, fix: Fix, *, label: str, result: str, more: int, with_steps: bool) -> None:
        on_top = self._commands.word(fix.change, fix.impact)
        wording = on_top or self._commands.alone.word(fix.change, fix.impact)
        text = f"{label}: {wording.summary}"
        if on_top is None:
            text += ", as above"
        elif not with_steps and label != "not":
            text += f" (risk: {wording.risk_level.word})"
        if result:
            text += f". Simulated: {result}."
        if (fix.nodes_freed or 0) > 1:
            text += f" It frees {fix.nodes_freed:,} nodes, each taken alone."
        self._screen.text(text, Span(f" ({more} more with -o wide)" if more else "", "dim"), indent=_INDENT, hang=2)
        if with_steps and on_top:
            show_fix_steps(self._screen, on_top, _INDENT + 2)
            self._commands.offer(fix.change)

    def _result(self, fix: Fix, cause: Cause) -> str:
        result, context = fix.result, self._context
        if result is None:
            return ""
        if cause.waiting_clears and result.gains:
            if cause.wait_ends_at is None or result.outcome.savings is None:
                return "it saves only the wait"
            worth = lump_sum(context.paid(result.outcome.savings), cause.wait_ends_at - context.now, context.currency)
            mark = context.mark(result.outcome.savings)
            return f"it saves only the wait of {context.until(cause.wait_ends_at)}, worth {mark}{worth} in all"
        if result.outcome == self._known and not (result.extra_nodes or result.nodes_drifted or result.with_luck):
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
