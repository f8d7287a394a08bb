"""The part of `plan`'s screen that says what to change. `tune` lays out its options in the same way."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, partial

from kubectl_consolidate.advice.picks import PricedFix
from kubectl_consolidate.advice.risk import RiskLevel
from kubectl_consolidate.advice.wording import FixWording, FixWriter, InOrder
from kubectl_consolidate.analysis.plan.report import PlanReport
from kubectl_consolidate.grouping import grouped
from kubectl_consolidate.playback.ranges import sum_of_ranges
from kubectl_consolidate.report.context import Context
from kubectl_consolidate.report.plan.changes import (
    CLUSTER_WIDE,
    DECISIONS_TITLE,
    brief,
    describe_search,
    describe_sequence_end,
    figures,
    joint_summary,
    namespace_of,
    pdbs_that_help,
    puts_at_risk,
    saving_of,
    sequence_title,
    worded,
    worded_decisions,
    worded_sequence,
)
from kubectl_consolidate.report.ranges import rounded
from kubectl_consolidate.report.terminal import HEIGHT, Piece, Screen, Section, Span
from kubectl_consolidate.report.why.fixes import show_fix_steps
from kubectl_consolidate.text.phrases import listed
from kubectl_consolidate.value import Value

# When each of the first decisions gets its room, among all the sections of the screen.
_TURNS_OF_DECISIONS = {2: 1, 3: 3, 4: 5, 5: 5}


class ChangesScreen(Value, dict=True):
    """The sequence and the decisions of a plan, as tables or with their commands."""

    report: PlanReport
    writer: FixWriter
    context: Context

    def sections(self, *, wide: bool) -> Iterator[Section]:
        if self.report.sequence:
            tables = [(2, partial(self._show_sequence, most=5)), (4, partial(self._show_sequence, most=None))]
            yield Section(partial(self._show_sequence, most=2), [*tables, (9, self._show_commands)])
        if self.report.decisions and wide:
            yield Section(self._show_decisions_in_full)
        elif self.report.decisions:
            # The headings of the columns give way to one more decision.
            longer = [
                (_TURNS_OF_DECISIONS.get(most, 6), partial(self._show_decisions, most=most, has_headings=has_headings))
                for most in range(2, min(len(_distinct(self.report.decisions)), HEIGHT) + 1)
                for has_headings in (False, True)
            ]
            yield Section(partial(self._show_decisions, most=1, has_headings=True), longer)
        if self.report.remaining:
            yield Section(self._show_search)

    def show_by_namespace(self, screen: Screen) -> None:
        """Show each fix priced alone, since each team decides for itself."""
        by_namespace = grouped(self.report.search.fixes if self.report.search else (), namespace_of)
        commands = InOrder(self.writer)
        show_common_tools(screen, self._tools)
        for namespace, fixes in by_namespace.items():
            owners = (
                "the cluster's operators" if each == CLUSTER_WIDE else f"namespace {each}"
                for each in namespace.split("+")
            )
            screen.blank()
            screen.line(f"For {' and '.join(owners)}", style="bold")
            for fix in fixes:
                self._show_fix(screen, "• ", fix, worded(fix, commands))
                if fix.nodes:
                    screen.text(f"It frees {listed(fix.nodes)}.", indent=2, style="dim")
        if by_namespace:
            screen.text("Each figure is for one change alone, so they do not add up.", style="dim")
        self._show_search(screen)

    def _show_search(self, screen: Screen) -> None:
        if self.report.search and (text := describe_search(self.report.search)):
            if not self.report.has_advice:
                screen.blank()
            screen.text(text)

    def _show_sequence(self, screen: Screen, most: int | None) -> None:
        context, entries = self.context, self.report.sequence
        shown = entries if most is None or len(entries) == most + 1 else entries[:most]
        rows: list[list[Piece]] = []
        for number, entry in enumerate(shown, 1):
            change = self._brief(entry)
            if entry.risk.level > RiskLevel.RESTARTS:
                change += f" ({puts_at_risk(entry, self.writer)})"
            rows.append([str(number), Span(saving_of(entry, context), "good"), f"{entry.evictions.median:,}", change])
        if rest := entries[len(shown) :]:
            saved = rounded(sum_of_ranges([each.savings for each in rest]), context)
            rows.append(["", saved, f"{sum(each.evictions.median for each in rest):,}", f"{len(rest):,} more changes"])
        screen.blank()
        screen.text(sequence_title(self.report, context), style="bold")
        screen.table(["#", "SAVES", "EVICTS", "CHANGE"], rows, right=(0, 1, 2), wrapped=3)
        if idle := context.idle(entries[-1].total):
            screen.text(f"That is cash. With these changes, {idle}.")

    def _show_decisions(self, screen: Screen, most: int, has_headings: bool) -> None:
        rows: list[tuple[list[Piece], Span]] = [
            (
                [Span(saving_of(fix, self.context), "good"), self._brief(fix)],
                remark_on(fix, puts_at_risk(fix, self.writer)),
            )
            for fix in _distinct(self.report.decisions)[:most]
        ]
        hidden = len(self.report.decisions) - len(rows)
        screen.blank()
        title = DECISIONS_TITLE if has_headings else f"{DECISIONS_TITLE}, with monthly savings"
        screen.text(Span(title, "bold"), Span(f" ({hidden:,} more with -o wide)" if hidden else "", "dim"))
        show_with_remarks(screen, ["SAVES", "CHANGE", "PUTS AT RISK"] if has_headings else [], rows, "risk")

    def _brief(self, fix: PricedFix) -> str:
        return brief([self.writer.word(change) for change in fix.changes])

    @cached_property
    def _tools(self) -> list[str]:
        return common_tools([*self.report.sequence, *self.report.decisions], self.writer)

    def _show_commands(self, screen: Screen) -> None:
        screen.blank()
        screen.text(sequence_title(self.report, self.context), style="bold")
        show_common_tools(screen, self._tools)
        for number, (entry, wordings) in enumerate(worded_sequence(self.report, self.writer), 1):
            self._show_fix(screen, f"{number}. ", entry, wordings)
        screen.text(describe_sequence_end(self.report, self.context))

    def _show_decisions_in_full(self, screen: Screen) -> None:
        """Show their commands commented out, so that all the commands on the screen can be pasted."""
        screen.blank()
        on_top = ", on top of those above" if self.report.sequence else ""
        screen.text(f"{DECISIONS_TITLE}: each alone{on_top}", style="bold")
        if not self.report.sequence:
            show_common_tools(screen, self._tools)
        for fix, wordings in worded_decisions(self.report, self.writer):
            self._show_fix(screen, "• ", fix, wordings, commented=True)

    def _show_fix(
        self, screen: Screen, bullet: str, fix: PricedFix, wordings: Sequence[FixWording], *, commented: bool = False
    ) -> None:
        indent = len(bullet)
        # A command spells out its change.
        what = brief(wordings) if wordings and all(each.command for each in wordings) else joint_summary(wordings)
        saves = Span(figures(fix, self.context, ranges=screen.wide), "good")
        screen.text(bullet, saves, f": {what or self._brief(fix)}", hang=indent)
        if screen.wide and (idle := self.context.idle(fix.savings.median)):
            screen.text(f"With it, {idle}.", indent=indent, style="dim")
        for pdb in pdbs_that_help(fix, self.writer):
            screen.text(f"To keep {pdb.workload.path} up, first give it a PDB:", indent=indent)
            screen.command(f"# {self.writer.word(pdb).command}", indent=indent)
        show_fix_steps(screen, wordings, indent, commented=commented, warned_of=self._tools)


def _distinct(fixes: Sequence[PricedFix]) -> list[PricedFix]:
    """Keep the first of several ways to free the same nodes, and of fixes that share a change."""
    kept: list[PricedFix] = []
    for fix in fixes:
        is_other_way = any(fix.nodes and fix.nodes == each.nodes for each in kept)
        if not is_other_way and all(set(fix.changes).isdisjoint(each.changes) for each in kept):
            kept.append(fix)
    return kept


def common_tools(fixes: Iterable[PricedFix], writer: FixWriter) -> list[str]:
    """Return the GitOps tools that would revert several of the changes, and so are warned of once."""
    reverters = (writer.word(change).reverter for fix in fixes for change in fix.changes)
    counts = Counter(each.tool for each in reverters if each and each.tool)
    return [tool for tool, count in counts.items() if count > 1]


def show_common_tools(screen: Screen, tools: Sequence[str]) -> None:
    if tools:
        screen.text(f"{listed(tools)} would revert the commands below: make each change at its source.", style="warn")


def remark_on(fix: PricedFix, text: str) -> Span:
    return Span(text, "warn" if fix.risk.level is RiskLevel.OUTAGE else "")


def show_with_remarks(
    screen: Screen, headers: Sequence[str], rows: Sequence[tuple[list[Piece], Span]], label: str
) -> None:
    """Show rows of figures and a name, each with a remark. Those go below, unless they fit beside under a header."""
    name = len(rows[0][0]) - 1
    beside = [[*cells, remark] for cells, remark in rows]
    trial = screen.trial()
    trial.table(headers, beside)
    if not screen.headers or (headers and trial.height == len(rows) + 1):
        screen.table(headers, beside, right=range(name))
        return
    below: list[list[Piece]] = []
    for cells, remark in rows:
        below.append(cells)
        if remark.text:
            below.append([*[""] * name, Span(f"{label}: {remark.text}", remark.style or "dim")])
    screen.table(headers[:-1], below, right=range(name), wrapped=name)
