"""`history` on the terminal."""

from kubectl_consolidate.advice.wording import FixWriter
from kubectl_consolidate.analysis.history.command import HistoryReport
from kubectl_consolidate.analysis.history.worth import WeighedRemoval
from kubectl_consolidate.report.calming import advice_on, show_advice
from kubectl_consolidate.report.context import Context
from kubectl_consolidate.report.history import phrases
from kubectl_consolidate.report.terminal import Screen, Span
from kubectl_consolidate.text.phrases import listed, named
from kubectl_consolidate.text.units import duration, plural

_ROOM = 23
_MOST_ROWS, _FEWEST_ROWS = 12, 3
_MOST_SENTENCES = 3
_BARS = "·░▒▓█"
_LANE_LABEL = 14
_FIGURES = (1, 2, 3, 4, 5)
_EXPLANATIONS = {
    "Empty": "It had no pod that needed moving.",
    "Underutilized": "Consolidation found a cheaper place for its pods.",
    "Drifted": "It no longer matched its NodePool or node class.",
    "Expired": "It had reached its expireAfter.",
    "Interrupted": "The cloud provider took it, not consolidation.",
    "Repaired": "Node repair found it unhealthy.",
    "Unknown": "Nothing records a cause. It may have been deleted by hand, lost its instance or expired.",
}


class HistoryScreen:
    def __init__(self, report: HistoryReport, fixes: FixWriter, context: Context, *, every_row: bool) -> None:
        self._report, self._fixes, self._context = report, fixes, context
        self._every_row = every_row

    def show(self, screen: Screen) -> None:
        if not screen.headers:
            self._table(screen, len(self._report.items))
        elif screen.wide or self._every_row:
            self._draw(screen, len(self._report.items), timeline=True)
        else:
            self._draw_to_fit(screen)

    def _draw_to_fit(self, screen: Screen) -> None:
        """Rows give way first, then the timeline."""
        for timeline in (True, False):
            trial = screen.trial()
            self._draw(trial, _FEWEST_ROWS, timeline=timeline)
            if trial.height <= _ROOM:
                break
        self._draw(screen, min(_FEWEST_ROWS + max(_ROOM - trial.height, 0), _MOST_ROWS), timeline=timeline)

    def _draw(self, screen: Screen, rows: int, *, timeline: bool) -> None:
        report, context = self._report, self._context
        if report.node and report.items:
            for item in reversed(report.items):
                self._one_node(screen, item)
                screen.blank()
        else:
            screen.text(phrases.headline(report), style="bold")
            sentences = [phrases.describe_worth(report.total, context), *phrases.signs_of_excess(report, context)]
            sentences = sentences if screen.wide else sentences[:_MOST_SENTENCES]
            if any(sentences):
                screen.text(" ".join(filter(None, sentences)))
            if timeline and len(report.items) > _FEWEST_ROWS:
                self._timeline(screen)
            if screen.wide or not timeline or len(report.items) <= _FEWEST_ROWS:
                screen.blank()
            self._table(screen, rows)
            self._tallies(screen)
            screen.blank()
            for removal, surprises in report.surprises.items():
                screen.text(f"{removal.life.name}: {surprises[0].text(context)}")
        show_advice(screen, advice_on(self._report.calming, self._fixes, self._context))
        screen.text(phrases.describe_evidence(report), style="dim")
        if context.estimate_note:
            screen.text(context.estimate_note, style="dim")
        screen.text(phrases.provenance(context), style="dim")

    def _timeline(self, screen: Screen) -> None:
        """On the default screen all reasons share one lane."""
        report = self._report
        assert report.start is not None and report.end is not None
        first, last = phrases.moment(report.start, report), phrases.moment(report.end, report)
        cells = screen.width - _LANE_LABEL - len(first) - len(last) - 2
        lanes = report.timeline(cells)
        if not screen.wide:
            lanes = {"Removals": [sum(cell) for cell in zip(*lanes.values(), strict=True)]}
        most = max(max(lane) for lane in lanes.values())
        screen.blank()
        for label, lane in lanes.items():
            bars = "".join(_BARS[-(-count * (len(_BARS) - 1) // most)] for count in lane)
            screen.line(label.ljust(_LANE_LABEL), Span(f"{first} ", "dim"), bars, Span(f" {last}", "dim"))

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
        context, removal, life = self._context, item.removal, item.removal.life
        facts = (life.instance_type, life.capacity_type, life.pool and f"NodePool {life.pool}")
        screen.text(Span(life.name, "bold"), "  ", "  ".join(filter(None, facts)))
        sure = "" if removal.certain or removal.reason == "Unknown" else " (likely)"
        detail = f" Karpenter's word for it: {item.detail}." if item.detail else ""
        screen.text(Span(f"{removal.reason.upper()}{sure}. ", "bold"), _EXPLANATIONS[removal.reason], detail)
        screen.blank()
        screen.table((), [(Span(label, "dim"), text) for label, text in self._facts(screen, item) if text])
        for surprise in self._report.surprises.get(removal, ()):
            screen.blank()
            screen.text(surprise.text(context))

    def _facts(self, screen: Screen, item: WeighedRemoval) -> list[tuple[str, str]]:
        context, removal, life = self._context, item.removal, item.removal.life
        most = 1000 if screen.wide else 1
        gone = (
            f"gone {duration(life.removed_at - removal.decided_at)} later" if life.removed_at else "not seen to finish"
        )
        replacements = [f"{each.name} ({each.instance_type or 'type unknown'})" for each in removal.replaced_by]
        pods = listed([each.pod.path for each in item.evictions], most)
        saved = context.monthly(item.net_savings) if item.net_savings else "unknown"
        bought = listed([each.name for each in item.bought_back.nodes], most)
        return [
            ("Decided" if removal.move else "Began", f"{context.clock(removal.decided_at)}, {gone}"),
            ("Lived", "" if removal.lifetime is None else duration(removal.lifetime)),
            ("Together with", listed([each.name for each in removal.together], most)),
            ("Replaced by", listed(replacements, most)),
            ("Evicted", pods or (plural(item.pods, "pod") if item.pods else "")),
            ("Saved", saved if removal.move else ""),
            ("Undone by" if item.bought_back.undoes else "Then bought", bought),
        ]
