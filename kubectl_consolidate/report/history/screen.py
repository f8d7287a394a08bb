"""`history` on the terminal."""

from functools import partial

from kubectl_consolidate.advice.wording import FixWriter
from kubectl_consolidate.analysis.history.command import HistoryReport
from kubectl_consolidate.analysis.history.worth import WeighedRemoval
from kubectl_consolidate.report.calming import advice_on, show_advice
from kubectl_consolidate.report.context import Context
from kubectl_consolidate.report.history import phrases
from kubectl_consolidate.report.terminal import Screen, Section, Span, fit
from kubectl_consolidate.report.why.phrases import show_fix_steps
from kubectl_consolidate.text.phrases import listed, named

_MOST_ROWS, _FEWEST_ROWS = 12, 3
_MOST_SENTENCES = 3
_MOST_CAUSES = 3
_BARS = "·░▒▓█"
_LANE_LABEL = 14
_FIGURES = (1, 2, 3, 4, 5)


class HistoryScreen:
    """Lays out a history report on a terminal."""

    def __init__(self, report: HistoryReport, fixes: FixWriter, context: Context, *, every_row: bool) -> None:
        self._report, self._fixes, self._context = report, fixes, context
        self._every_row = every_row

    def show(self, screen: Screen) -> None:
        if not screen.headers:
            self._table(screen, len(self._report.items))
            return
        report = self._report
        everything = screen.wide or self._every_row
        fewest_causes = len(report.causes) if everything else int(self._cause_leads)
        cause_counts = range(fewest_causes, max(fewest_causes, _MOST_CAUSES) + 1)
        causes = Section.growing((partial(self._causes, most=most) for most in cause_counts), turn=1)
        if report.node and report.items:
            sections = [Section(self._each_node), causes]
        else:
            row_counts = [len(report.items)] if everything else range(_FEWEST_ROWS, _MOST_ROWS + 1)
            sections = [
                Section(self._headline),
                causes,
                Section(self._timeline) if everything else Section(Screen.blank, [(2, self._timeline)]),
                Section.growing((partial(self._removals, rows=rows) for rows in row_counts), turn=3),
            ]
        fit(screen, [*sections, Section(self._footer)])

    def _each_node(self, screen: Screen) -> None:
        for item in reversed(self._report.items):
            self._one_node(screen, item)
            screen.blank()

    def _headline(self, screen: Screen) -> None:
        report, context = self._report, self._context
        screen.text(phrases.headline(report), style="bold")
        sentences = [phrases.describe_worth(report.total, context), *phrases.signs_of_excess(report, context)]
        sentences = sentences if screen.wide else sentences[:_MOST_SENTENCES]
        if any(sentences):
            screen.text(" ".join(filter(None, sentences)))

    def _removals(self, screen: Screen, rows: int) -> None:
        self._table(screen, rows)
        self._tallies(screen)
        if self._report.surprises:
            screen.blank()
        for removal, surprises in self._report.surprises.items():
            screen.text(f"{removal.life.name}: {surprises[0].text(self._context)}")

    def _footer(self, screen: Screen) -> None:
        report, context = self._report, self._context
        if report.node or not report.surprises:
            screen.blank()
        calms = screen.wide or not self._cause_leads
        show_advice(screen, advice_on(self._report.calming, self._fixes, self._context), commands=calms)
        screen.text(phrases.describe_evidence(report), style="dim")
        if context.estimate_note:
            screen.text(context.estimate_note, style="dim")
        screen.text(phrases.provenance(context), style="dim")

    @property
    def _cause_leads(self) -> bool:
        """Whether the first cause matters more than consolidation, and so has the default screen's one command."""
        report = self._report
        return any(
            cause.is_fault or not report.calming or cause.evictions > report.total.move_evictions
            for cause in report.causes[:1]
        )

    def _causes(self, screen: Screen, most: int) -> None:
        causes = self._report.causes
        for position, cause in enumerate(causes[:most]):
            if screen.wide or (position == 0 and self._cause_leads):
                screen.blank()
            advice, wording = phrases.remedy(cause, self._fixes)
            screen.text(cause.message, hang=2)
            screen.text(Span("fix: ", "bold"), advice, indent=2, hang=2)
            if wording and (screen.wide or (position == 0 and self._cause_leads)):
                show_fix_steps(screen, wording, 4)
        if rest := [f"{cause.code} ({cause.pool})" if cause.pool else cause.code for cause in causes[most:]]:
            screen.text(f"-o wide has a fix for {listed(rest, 2)}.", style="dim")

    def _timeline(self, screen: Screen) -> None:
        """On the default screen all reasons share one lane."""
        report = self._report
        screen.blank()
        if len(report.items) <= _FEWEST_ROWS:
            return
        assert report.start is not None and report.end is not None
        first, last = phrases.moment(report.start, report), phrases.moment(report.end, report)
        cells = screen.width - _LANE_LABEL - len(first) - len(last) - 2
        lanes = report.timeline(cells)
        if not screen.wide:
            lanes = {"Removals": [sum(cell) for cell in zip(*lanes.values(), strict=True)]}
        most = max(max(lane) for lane in lanes.values())
        for label, lane in lanes.items():
            bars = "".join(_BARS[-(-count * (len(_BARS) - 1) // most)] for count in lane)
            screen.line(label.ljust(_LANE_LABEL), Span(f"{first} ", "dim"), bars, Span(f" {last}", "dim"))
        if screen.wide:
            screen.blank()

    def _table(self, screen: Screen, rows: int) -> None:
        report = self._report
        if not report.items:
            return
        shown = screen.sorted(report.items)[-rows:]
        cells = [phrases.removal_row(item, report, self._context, whole_names=screen.wide) for item in shown]
        screen.table(phrases.REMOVAL_COLUMNS, cells, right=(3, 5, 6), elastic=2)
        notes = []
        if len(shown) < len(report.items):
            notes.append(
                f"The last {len(shown)} of {len(report.items):,}; -o wide has all, by NodePool and workload too."
            )
        if any(row[1].endswith("?") for row in cells):
            notes.append("? = likely.")
        if notes and screen.headers:
            screen.text(" ".join(notes), style="dim")

    def _tallies(self, screen: Screen) -> None:
        report = self._report
        if not screen.wide:
            return
        pools = {name or "?": tally for name, tally in report.pools.items()}
        workloads = {named(ref): tally for ref, tally in report.workloads.items()}
        for heading, tallies in (("NODEPOOL", pools), ("WORKLOAD", workloads)):
            if tallies:
                screen.blank()
                rows = [[name, *phrases.tally_row(tally, self._context)] for name, tally in tallies.items()]
                screen.table((heading, *phrases.TALLY_COLUMNS), rows, right=_FIGURES)

    def _one_node(self, screen: Screen, item: WeighedRemoval) -> None:
        context, removal = self._context, item.removal
        screen.text(Span(removal.life.name, "bold"), "  ", phrases.describe_machine(removal.life))
        reason, meaning = phrases.explain_reason(item)
        screen.text(Span(reason, "bold"), meaning)
        screen.blank()
        facts = phrases.facts_of(item, context, 1000 if screen.wide else 1)
        screen.table((), [(Span(label, "dim"), text) for label, text in facts])
        for surprise in self._report.surprises.get(removal, ()):
            screen.blank()
            screen.text(surprise.text(context))
