"""The part of `plan`'s screen that says what to change."""

import textwrap
from collections import defaultdict
from collections.abc import Sequence

from kubectl_consolidate.advice.in_order import InOrder
from kubectl_consolidate.advice.risk import RiskLevel
from kubectl_consolidate.advice.search import FixSearch, RankedFix
from kubectl_consolidate.advice.sequence import SequenceEntry
from kubectl_consolidate.advice.wording import FixWording, FixWriter
from kubectl_consolidate.analysis.plan.report import PlanReport
from kubectl_consolidate.report.context import Context
from kubectl_consolidate.report.plan.sequence import (
    brief,
    describe_left_out,
    describe_outage,
    describe_search,
    describe_sequence_end,
    roughly,
    sequence_title,
    worded_sequence,
)
from kubectl_consolidate.report.plan.view import CLUSTER_WIDE, namespace_of, search_caveat
from kubectl_consolidate.report.ranges import money_span
from kubectl_consolidate.report.terminal import Piece, Screen, Span
from kubectl_consolidate.report.why.phrases import show_fix_steps
from kubectl_consolidate.text.phrases import listed

_NODES_NAMED = 5
# The width of an entry's number and of the gaps between columns.
_OTHER_COLUMNS = 9


class SequenceScreen:
    def __init__(self, screen: Screen, report: PlanReport, writer: FixWriter, context: Context) -> None:
        self._screen = screen
        self._report = report
        self._writer = writer
        self._context = context

    def show(self, most_entries: int | None, *, commands: bool, left_out: bool = True) -> None:
        screen, report, search = self._screen, self._report, self._report.search
        if search is None or not report.remaining:
            return
        screen.blank()
        sentences = []
        if report.sequence:
            screen.text(sequence_title(report, self._context), style="bold")
            if commands:
                self._show_commands()
            else:
                self._show_table(most_entries or len(report.sequence))
            sentences.append(describe_sequence_end(report, self._context))
        if sentences := list(filter(None, [*sentences, describe_search(search)])):
            screen.text(" ".join(sentences))
        if screen.wide:
            self._show_alternatives(search)
        else:
            if left_out:
                self._show_best_left_out(search, commands=commands)
            if outage := describe_outage(search, self._writer):
                screen.text(outage, hang=2, style="warn")

    def show_by_namespace(self) -> None:
        """Each team decides for itself, so each fix is priced alone."""
        screen, search = self._screen, self._report.search
        if search is None or not search.fixes:
            self.show(None, commands=True)
            return
        by_namespace: defaultdict[str, list[RankedFix]] = defaultdict(list)
        for fix in search.fixes:
            by_namespace[namespace_of(fix)].append(fix)
        commands = InOrder(self._writer)
        for namespace, fixes in by_namespace.items():
            owners = (
                "the cluster's operators" if each == CLUSTER_WIDE else f"namespace {each}"
                for each in namespace.split("+")
            )
            screen.blank()
            screen.line(f"For {' and '.join(owners)}", style="bold")
            for fix in fixes:
                self._show_fix_alone(fix, commands)
        screen.text(search_caveat(search), style="dim")

    def _show_table(self, most: int) -> None:
        context, entries = self._context, self._report.sequence
        shown = entries if len(entries) == most + 1 else entries[:most]
        # The number, two amounts and the risk come before each change.
        amount = max(len(context.column(entries[-1].total)), len("TOTAL"))
        room = self._screen.width - 2 * amount - max(len(entry.risk.word) for entry in entries) - _OTHER_COLUMNS
        rows: list[list[Piece]] = []
        for number, entry in enumerate(shown, 1):
            briefs = [brief(change, self._writer) for change in entry.changes]
            texts = [briefs[0], *(f"and {each}" for each in briefs[1:])]
            first, *others = (line for text in texts for line in _wrapped(text, room))
            saves = Span(roughly(entry.savings.median, [entry], context), "good")
            risk = Span(entry.risk.word, "warn" if entry.risk is RiskLevel.OUTAGE else "")
            rows.append([str(number), saves, roughly(entry.total, entries[:number], context), risk, first])
            rows += (["", "", "", "", other] for other in others)
        if rest := entries[len(shown) :]:
            saved, total = rest[-1].total.minus(shown[-1].total), rest[-1].total
            riskiest = max(entry.risk for entry in rest).word
            amounts = roughly(saved, rest, context), roughly(total, entries, context)
            rows.append(["", *amounts, riskiest, f"{len(rest):,} more changes"])
        self._screen.table(["#", "SAVES", "TOTAL", "RISK", "CHANGE"], rows, right=(0, 1, 2))

    def _show_commands(self) -> None:
        screen, context = self._screen, self._context
        for number, (entry, wordings) in enumerate(worded_sequence(self._report, self._writer), 1):
            saves = Span(f"{roughly(entry.savings.median, [entry], context)}/month", "good")
            total = f" ({roughly(entry.total, self._report.sequence[:number], context)} in all)" if number > 1 else ""
            screen.text(f"{number}. ", saves, f"{total}: {_summary(wordings)}", hang=3)
            if screen.wide:
                screen.text(self._details(entry), indent=3, style="dim")
            for wording in wordings:
                show_fix_steps(screen, wording, 3)

    def _details(self, entry: SequenceEntry) -> str:
        sentences = []
        if entry.savings.low != entry.savings.high:
            sentences.append(f"It saves {money_span(entry.savings, self._context)}/month.")
        if entry.nodes:
            sentences.append(f"It frees {listed(entry.nodes, _NODES_NAMED)}.")
        return " ".join(sentences)

    def _show_best_left_out(self, search: FixSearch, *, commands: bool) -> None:
        """With no sequence, the best fix is shown with its risk in full, as it is all that there is to do."""
        for fix in search.left_out[:1]:
            self._screen.text(describe_left_out(fix, self._writer, self._context), hang=2)
            if commands and not search.sequence:
                for wording in map(self._writer.word, fix.changes):
                    show_fix_steps(self._screen, wording, 2)

    def _show_alternatives(self, search: FixSearch) -> None:
        """They have no commands here, so that all the commands on the screen can be pasted in order."""
        screen, taken = self._screen, {entry.changes for entry in search.sequence}
        others = [fix for fix in search.fixes if fix.changes not in taken]
        if not others:
            return
        screen.blank()
        screen.line("Not in the sequence, each priced alone", style="bold")
        for fix in others:
            wordings = [self._writer.word(change) for change in fix.changes]
            screen.text(Span(self._context.monthly(fix.savings), "good"), f": {_summary(wordings)}", hang=3)
            for wording in wordings:
                if wording.field and not wording.command:
                    screen.text(f"field: {wording.field}", indent=3, style="dim")
                risk = f"risk: {wording.risk_level.word}. {wording.risk} {wording.warning}"
                screen.text(risk.rstrip(), indent=3, hang=2, style="dim")
        if any(fix.can_be_pasted for fix in others):
            screen.text("--by-namespace has their commands.", style="dim")

    def _show_fix_alone(self, fix: RankedFix, commands: InOrder) -> None:
        screen, writer = self._screen, self._writer
        frees = f" (frees {listed(fix.nodes, _NODES_NAMED if screen.wide else 1)})" if fix.nodes else ""
        summary = _summary([writer.word(change) for change in fix.changes])
        screen.text(Span(self._context.monthly(fix.savings), "good"), f": {summary}{frees}", hang=4)
        for change in fix.changes:
            if on_top := commands.word(change):
                show_fix_steps(screen, on_top, 4)
                commands.paste(change)
            else:
                screen.text(f"to {writer.word(change).summary}, see above", indent=4, hang=2, style="dim")


def _wrapped(text: str, width: int) -> list[str]:
    return textwrap.wrap(text, max(width, 1), break_long_words=False, break_on_hyphens=False)


def _summary(wordings: Sequence[FixWording]) -> str:
    summary = ", and ".join(wording.summary for wording in wordings)
    return f"both {summary}" if len(wordings) == 2 else summary
