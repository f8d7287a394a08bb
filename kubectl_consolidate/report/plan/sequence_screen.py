"""The part of `plan`'s screen that says what to change."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property, partial

from kubectl_consolidate.advice.picks import PricedFix
from kubectl_consolidate.advice.risk import RiskLevel
from kubectl_consolidate.advice.wording import FixWording, FixWriter, InOrder
from kubectl_consolidate.analysis.plan.report import PlanReport
from kubectl_consolidate.report.context import Context
from kubectl_consolidate.report.plan.sequence import (
    DECISIONS_TITLE,
    brief,
    describe_search,
    describe_sequence_end,
    pdbs_that_help,
    puts_at_risk,
    roughly,
    saving_of,
    sequence_title,
    worded,
    worded_decisions,
    worded_sequence,
)
from kubectl_consolidate.report.plan.view import CLUSTER_WIDE, namespace_of
from kubectl_consolidate.report.ranges import count_span, money_span
from kubectl_consolidate.report.terminal import Piece, Screen, Section, Span
from kubectl_consolidate.report.why.phrases import show_fix_steps
from kubectl_consolidate.text.phrases import listed
from kubectl_consolidate.text.units import plural

_NODES_NAMED = 3


class SequenceScreen:
    """Lays out the changes that a plan advises."""

    def __init__(self, report: PlanReport, writer: FixWriter, context: Context) -> None:
        self._report = report
        self._writer = writer
        self._context = context

    def sections(self, *, wide: bool) -> list[Section]:
        report, sections = self._report, []
        if report.search is None or not report.remaining:
            return []
        if report.sequence:
            tables = [(2, partial(self._show_sequence, most=5)), (4, partial(self._show_sequence, most=None))]
            sections.append(Section(partial(self._show_sequence, most=2), [*tables, (9, self._show_commands)]))
        if report.decisions and wide:
            sections.append(Section(self._show_decisions_in_full))
        elif report.decisions:
            turns = {2: 1, 3: 3, 4: 5, 5: 5, 6: 6, 7: 6, 8: 6}
            longer = [(turn, partial(self._show_decisions, most=most)) for most, turn in turns.items()]
            sections.append(Section(partial(self._show_decisions, most=1), longer))
        return [*sections, Section(self._show_search)]

    def show_by_namespace(self, screen: Screen) -> None:
        """Each team decides for itself, so each fix is priced alone."""
        search = self._report.search
        by_namespace: defaultdict[str, list[PricedFix]] = defaultdict(list)
        for fix in search.fixes if search else ():
            by_namespace[namespace_of(fix)].append(fix)
        commands = InOrder(self._writer)
        self._show_common_tools(screen)
        for namespace, fixes in by_namespace.items():
            owners = (
                "the cluster's operators" if each == CLUSTER_WIDE else f"namespace {each}"
                for each in namespace.split("+")
            )
            screen.blank()
            screen.line(f"For {' and '.join(owners)}", style="bold")
            for each in fixes:
                screen.text(*self._heading(screen, each, [*map(self._writer.word, each.changes)]), hang=4)
                if each.nodes:
                    screen.text(f"It frees {listed(each.nodes, _NODES_NAMED)}.", indent=4, style="dim")
                self._show_steps(screen, each, worded(each, commands), 4)
        if by_namespace:
            screen.text("Each figure is for one change alone, so they do not add up.", style="dim")
        self._show_search(screen)

    def _show_search(self, screen: Screen) -> None:
        search = self._report.search
        if search and (text := describe_search(search, in_full=screen.wide)):
            if not (search.sequence or search.decisions):
                screen.blank()
            screen.text(text)

    def _show_sequence(self, screen: Screen, most: int | None) -> None:
        context, entries = self._context, self._report.sequence
        shown = entries if most is None or len(entries) == most + 1 else entries[:most]
        rows: list[list[Piece]] = []
        for number, entry in enumerate(shown, 1):
            change = self._briefs(entry)
            if entry.risk.level > RiskLevel.RESTARTS:
                change += f" ({puts_at_risk(entry, self._writer)})"
            rows.append([str(number), Span(saving_of(entry, context), "good"), f"{entry.evictions.median:,}", change])
        if rest := entries[len(shown) :]:
            saved = roughly(rest[-1].total.minus(shown[-1].total), rest, context)
            rows.append(["", saved, f"{sum(each.evictions.median for each in rest):,}", f"{len(rest):,} more changes"])
        screen.blank()
        screen.text(sequence_title(self._report, context), style="bold")
        screen.table(["#", "SAVES", "EVICTS", "CHANGE"], rows, right=(0, 1, 2), wrapped=(3,))
        if idle := context.idle(entries[-1].total):
            screen.text(f"That is cash. With these changes, {idle}.")

    def _show_decisions(self, screen: Screen, most: int) -> None:
        shown = _distinct(self._report.decisions)[:most]
        rows: list[list[Piece]] = []
        for fix in shown:
            risk = Span(puts_at_risk(fix, self._writer), "warn" if fix.risk.level is RiskLevel.OUTAGE else "")
            rows.append([Span(saving_of(fix, self._context), "good"), self._briefs(fix), risk])
        hidden = len(self._report.decisions) - len(shown)
        screen.blank()
        screen.text(Span(DECISIONS_TITLE, "bold"), Span(f" ({hidden:,} more with -o wide)" if hidden else "", "dim"))
        screen.table(["SAVES", "CHANGE", "PUTS AT RISK"], rows, right=(0,), wrapped=(1, 2))

    def _briefs(self, fix: PricedFix) -> str:
        return brief([self._writer.word(change) for change in fix.changes])

    @cached_property
    def _common_tools(self) -> list[str]:
        """The GitOps tools that would revert several of the changes, and so are warned of once."""
        fixes = (*self._report.sequence, *self._report.decisions)
        reverters = (self._writer.word(change).reverter for fix in fixes for change in fix.changes)
        counts = Counter(each.tool for each in reverters if each and each.tool)
        return [tool for tool, count in counts.items() if count > 1]

    def _show_common_tools(self, screen: Screen) -> None:
        if tools := self._common_tools:
            screen.text(
                f"{listed(tools)} would revert the commands below: make each change at its source.", style="warn"
            )

    def _show_commands(self, screen: Screen) -> None:
        screen.blank()
        screen.text(sequence_title(self._report, self._context), style="bold")
        self._show_common_tools(screen)
        for number, (entry, wordings) in enumerate(worded_sequence(self._report, self._writer), 1):
            screen.text(f"{number}. ", *self._heading(screen, entry, wordings), hang=3)
            self._show_steps(screen, entry, wordings, 3)
        screen.text(describe_sequence_end(self._report, self._context))

    def _show_decisions_in_full(self, screen: Screen) -> None:
        """Their commands are commented out, so that all the commands on the screen can be pasted."""
        screen.blank()
        on_top = ", on top of those above" if self._report.sequence else ""
        screen.text(f"{DECISIONS_TITLE}: each alone{on_top}", style="bold")
        if not self._report.sequence:
            self._show_common_tools(screen)
        for fix, wordings in worded_decisions(self._report, self._writer):
            screen.text("• ", *self._heading(screen, fix, wordings), hang=2)
            self._show_steps(screen, fix, wordings, 2, commented=True)

    def _heading(self, screen: Screen, fix: PricedFix, wordings: Sequence[FixWording]) -> list[Piece]:
        savings, evictions = f"{saving_of(fix, self._context)}/month", plural(fix.evictions.median, "eviction")
        if screen.wide and fix.savings.low != fix.savings.high:
            savings += f" ({money_span(fix.savings, self._context)})"
            evictions = count_span(fix.evictions, "eviction")
        # A command spells out its change.
        is_spelled_out = all(each.command for each in wordings)
        what = brief(wordings) if is_spelled_out else ", and ".join(each.summary for each in wordings)
        return [Span(savings, "good"), f", {evictions}: {what}"]

    def _show_steps(
        self, screen: Screen, fix: PricedFix, wordings: Sequence[FixWording], indent: int, *, commented: bool = False
    ) -> None:
        if screen.wide and (idle := self._context.idle(fix.savings.median)):
            screen.text(f"With it, {idle}.", indent=indent, style="dim")
        for pdb in pdbs_that_help(fix, self._writer):
            first = self._writer.word(pdb)
            screen.text(f"To keep {pdb.workload.path} up, first give it a PDB:", indent=indent)
            screen.command(f"# {first.command}", indent=indent)
        show_fix_steps(screen, wordings, indent, commented=commented, warned_of=self._common_tools)


def _distinct(fixes: Sequence[PricedFix]) -> list[PricedFix]:
    """Of several ways to free the same nodes, and of fixes that share a change, keep the first."""
    kept: list[PricedFix] = []
    for fix in fixes:
        is_other_way = any(fix.nodes and fix.nodes == each.nodes for each in kept)
        if not is_other_way and all(set(fix.changes).isdisjoint(each.changes) for each in kept):
            kept.append(fix)
    return kept
