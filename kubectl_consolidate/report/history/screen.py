"""`history` on the terminal."""

from functools import partial
from math import ceil

from kubectl_consolidate.advice.wording import FixWriter
from kubectl_consolidate.analysis.history.command import HistoryReport
from kubectl_consolidate.cluster.recording import LOG_KIND
from kubectl_consolidate.report.calming import advice_on, show_advice
from kubectl_consolidate.report.context import Context
from kubectl_consolidate.report.history import phrases
from kubectl_consolidate.report.terminal import Screen, Section, Span, fit
from kubectl_consolidate.report.why.fixes import show_fix_steps
from kubectl_consolidate.text.phrases import listed
from kubectl_consolidate.value import Value

_MOST_ROWS, _FEWEST_ROWS = 12, 3
_MOST_SENTENCES = 3
_MOST_CAUSES = 3
_BARS = "·░▒▓█"
_LANE_LABEL = 14


class HistoryScreen(Value):
    """The layout of a history report on a terminal."""

    report: HistoryReport
    fixes: FixWriter
    context: Context

    def show(self, screen: Screen) -> None:
        report = self.report
        if not screen.headers:
            self._removals(screen, len(report.items))
            return
        everything = screen.wide or screen.is_sorted
        cause_counts = [len(report.causes)] if everything else range(self._cause_leads, _MOST_CAUSES + 1)
        row_counts = [len(report.items)] if everything else range(_FEWEST_ROWS, _MOST_ROWS + 1)
        causes = Section.growing((partial(self._causes, most=most) for most in cause_counts), turn=1)
        removals = Section.growing((partial(self._removals, rows=rows) for rows in row_counts), turn=2)
        if report.scope.node and report.items:
            fit(screen, [Section(self._each_node), causes, Section(self._footer)])
        else:
            totals = Section(self._totals if screen.wide else None)
            fit(screen, [Section(self._headline), causes, removals, totals, Section(self._footer)])

    @property
    def _cause_leads(self) -> bool:
        """Whether the first cause matters more than consolidation, and so has the default screen's one command."""
        report = self.report
        return any(
            cause.is_fault or not report.calming or cause.evictions > report.total.move_evictions
            for cause in report.causes[:1]
        )

    def _headline(self, screen: Screen) -> None:
        screen.text(phrases.headline(self.report), style="bold")
        if sentences := list(phrases.summary(self.report, self.context)):
            screen.text(" ".join(sentences if screen.wide else sentences[:_MOST_SENTENCES]))

    def _each_node(self, screen: Screen) -> None:
        for item in reversed(self.report.items):
            life = item.removal.life
            reason, meaning = phrases.explain_reason(item.removal)
            screen.text(Span(life.name, "bold"), "  ", phrases.describe_machine(life))
            screen.text(Span(reason, "bold"), meaning)
            screen.blank()
            facts = phrases.facts_of(item, self.context, 1000 if screen.wide else 1)
            screen.table((), [(Span(label, "dim"), text) for label, text in facts])
            for surprise in self.report.surprises.get(item.removal, ()):
                screen.blank()
                screen.text(surprise.text(self.context))
            screen.blank()

    def _causes(self, screen: Screen, most: int) -> None:
        causes = self.report.causes
        for position, cause in enumerate(causes[:most]):
            in_full = screen.wide or (position == 0 and self._cause_leads)
            if in_full:
                screen.blank()
            advice, wording = phrases.remedy(cause, self.fixes)
            screen.text(cause.message, hang=2)
            screen.text(Span("fix: ", "bold"), advice, indent=2, hang=2)
            if wording and in_full:
                show_fix_steps(screen, wording, 4)
        if rest := [f"{each.code} ({each.node_pool})" if each.node_pool else each.code for each in causes[most:]]:
            screen.text(f"-o wide has a fix for {listed(rest, 2)}.", style="dim")

    def _removals(self, screen: Screen, rows: int) -> None:
        items, scope = self.report.items, self.report.scope
        if not items:
            return
        shown = screen.sorted(items)[-rows:]
        cells = [phrases.removal_row(item, scope, self.context, whole_names=screen.wide) for item in shown]
        screen.blank()
        screen.table(phrases.REMOVAL_COLUMNS, cells, right=(3, 5, 6), elastic=2)
        notes = []
        if len(shown) < len(items):
            notes.append(f"The last {len(shown)} of {len(items):,}; -o wide has all, with a timeline and totals.")
        if any(row[1].endswith("?") for row in cells):
            notes.append("? = likely.")
        if notes and screen.headers:
            screen.text(" ".join(notes), style="dim")

    def _totals(self, screen: Screen) -> None:
        report = self.report
        if len(report.items) > _FEWEST_ROWS:
            self._timeline(screen)
        for heading, groups in (("NODEPOOL", report.pools.items()), ("WORKLOAD", report.workloads.items())):
            if rows := [phrases.tally_row(about, tally, self.context) for about, tally in groups]:
                screen.blank()
                screen.table((heading, *phrases.TALLY_COLUMNS), rows, right=range(1, 6))

    def _timeline(self, screen: Screen) -> None:
        scope = self.report.scope
        first, last = phrases.moment(scope.start, scope), phrases.moment(scope.end, scope)
        lanes = self.report.timeline(screen.width - _LANE_LABEL - len(first) - len(last) - 2)
        most = max(max(lane) for lane in lanes.values())
        screen.blank()
        for label, lane in lanes.items():
            bars = "".join(_BARS[ceil(count * (len(_BARS) - 1) / most)] for count in lane)
            screen.line(label.ljust(_LANE_LABEL), Span(f"{first} ", "dim"), bars, Span(f" {last}", "dim"))
        screen.text(f"{_BARS[1:]} nodes that went at that time, up to {most:,}", indent=_LANE_LABEL, style="dim")

    def _footer(self, screen: Screen) -> None:
        report, context = self.report, self.context
        screen.blank()
        if not report.scope.node:
            for removal, surprises in report.surprises.items():
                screen.text(f"{removal.life.name}: {surprises[0].text(context)}")
        calms = screen.wide or not self._cause_leads
        show_advice(screen, advice_on(report.calming, self.fixes, context), commands=calms)
        hint = "" if report.snapshot.log else " -f also takes Karpenter's log."
        if hint and (permission := report.snapshot.unreadable.get(LOG_KIND)):
            hint = f" The log goes further back, but needs permission to {permission}."
        for note in filter(None, ((phrases.describe_evidence(report) + hint).lstrip(), context.estimate_note)):
            screen.text(note, style="dim")
        screen.text(phrases.provenance(context), style="dim")
