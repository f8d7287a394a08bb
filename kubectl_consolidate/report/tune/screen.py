"""The screen of `tune`."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

from kubectl_consolidate.advice.picks import PricedFix
from kubectl_consolidate.advice.risk import RiskLevel
from kubectl_consolidate.advice.tuner import PricedOption
from kubectl_consolidate.advice.wording import FixWriter, word_in_order
from kubectl_consolidate.analysis.tune import TuneReport
from kubectl_consolidate.report.context import Context
from kubectl_consolidate.report.plan.sequence import saving_of
from kubectl_consolidate.report.ranges import about
from kubectl_consolidate.report.terminal import Piece, Screen, Section, Span, fit
from kubectl_consolidate.report.tune.phrases import FRAGILITIES, check_first, describe_overuse, describe_risk, figures
from kubectl_consolidate.text.phrases import listed
from kubectl_consolidate.text.units import plural


class TuneScreen:
    """Lays out the priced options on a terminal."""

    def __init__(self, report: TuneReport, writer: FixWriter, context: Context) -> None:
        self._report = report
        self._writer = writer
        self._context = context

    def show(self, screen: Screen) -> None:
        options = screen.sorted(self._report.options)
        saving = [each for each in options if each.fix and not each.spared]
        calming = [each for each in options if each.spared]
        if not screen.headers:
            self._show_table(screen, saving, None)
            return
        tables = [(most, partial(self._show_table, options=saving, most=most)) for most in range(3, len(saving) + 1)]
        calmer = [
            (2 * most + 3, partial(self._show_calming, options=calming, most=most))
            for most in range(2, len(calming) + 1)
        ]
        sections = [
            Section(self._show_headline),
            Section(partial(self._show_table, options=saving, most=2), tables),
            Section(self._show_together),
            Section(partial(self._show_calming, options=calming, most=1), calmer),
            Section(partial(self._show_rest, by_name=False), [(6, partial(self._show_rest, by_name=True))]),
            Section(partial(self._show_details, options=[*saving, *calming]) if screen.wide else None),
            Section(self._show_footer),
        ]
        fit(screen, sections)

    def _name(self, priced: PricedOption) -> str:
        return f"{priced.option.pool}: {priced.option.title}" if self._report.pools[1:] else priced.option.title

    def _show_headline(self, screen: Screen) -> None:
        report = self._report
        self._context.show_what_ifs(screen)
        subject = f"NodePool {report.pools[0]}" if len(report.pools) == 1 else plural(len(report.pools), "NodePool")
        cost = f", {about(report.settled.final_price, self._context)}/month once settled"
        screen.text(f"{subject}: {plural(report.nodes, 'node')}{cost if report.is_priced else ''}.", style="bold")

    def _show_table(self, screen: Screen, options: Sequence[PricedOption], most: int | None) -> None:
        rows: list[list[Piece]] = []
        shown = sorted(options, key=_claim_to_a_row)[:most]
        for each in (each for each in options if each in shown):
            assert each.fix
            check = Span(
                check_first(each, self._writer) or "-", "warn" if each.fix.risk.level is RiskLevel.OUTAGE else ""
            )
            saved = Span(saving_of(each.fix, self._context), "good")
            rows.append([saved, f"{each.fix.evictions.median:,}", self._name(each), check])
        if len(options) > len(rows):
            rows.append(["", "", f"{len(options) - len(rows):,} more with -o wide", ""])
        if rows:
            screen.blank()
            screen.table(["SAVES/MO", "EVICTS", "OPTION, ALONE", "CHECK FIRST"], rows, right=(0, 1), wrapped=(2, 3))

    def _show_together(self, screen: Screen) -> None:
        report, together = self._report, self._report.tuned.together
        is_default = report.max_risk <= RiskLevel.RESTARTS
        if together:
            which = "with nothing to check" if is_default else f"within --max-risk {report.max_risk.word}"
            screen.text(f"Together, those {which} save {figures(together, self._context)}.")
        elif any(each.fix and not each.spared for each in report.options):
            screen.text(f"None is proven to save within --max-risk {report.max_risk.word}.")
        elif not report.tuned.options:
            screen.text("There is no option to try.")

    def _show_calming(self, screen: Screen, options: Sequence[PricedOption], most: int) -> None:
        rows = [
            [self._cost(each.fix), f"{each.spared.median:,}", self._name(each)]
            for each in options[:most]
            if each.fix and each.spared
        ]
        if rows:
            screen.blank()
            hidden = f" ({len(options) - most:,} more with -o wide)" if options[most:] else ""
            screen.table(["COSTS/MO", "SPARES", f"CALMER SETTING{hidden}"], rows, right=(0, 1), wrapped=(2,))

    def _cost(self, fix: PricedFix) -> str:
        return saving_of(fix, self._context).removeprefix("-") if fix.savings.median.total < 0 else "nothing"

    def _show_rest(self, screen: Screen, by_name: bool) -> None:
        """The options that have no figure, by the reason for that."""
        groups: defaultdict[str, list[PricedOption]] = defaultdict(list)
        for each in self._report.options:
            if each.fix is None:
                groups[_lead(each, in_full=by_name)].append(each)
        screen.blank()
        if by_name:
            for lead, group in groups.items():
                screen.text(f"{lead}: {self._names(group, in_full=screen.wide)}.", hang=2)
        elif groups:
            screen.text(" ".join(f"{lead}: {plural(len(group), 'option')}." for lead, group in groups.items()))
        if excluded := len(self._report.tuned.options) - len(self._report.options):
            screen.text(f"--exclude leaves out {plural(excluded, 'option')}.")
        if not all(each.fix.replayed for each in self._report.options if each.fix):
            screen.text("A saving that was not replayed has a ~ even at real prices.")
        if overuse := describe_overuse(self._report, 100 if screen.wide else 1):
            screen.text(overuse, hang=2, style="warn")

    def _names(self, options: Sequence[PricedOption], *, in_full: bool) -> str:
        pools: defaultdict[str, list[str]] = defaultdict(list)
        for each in options:
            pools[each.option.title].append(each.option.pool)
        if len(self._report.pools) == 1:
            return "; ".join(pools)
        return ", ".join(
            f"{title} ({', '.join(own) if in_full or len(own) == 1 else plural(len(own), 'pool')})"
            for title, own in pools.items()
        )

    def _show_details(self, screen: Screen, options: Sequence[PricedOption]) -> None:
        """Options overlap, so only the commands that were replayed together can be pasted."""
        if together := self._report.tuned.together:
            screen.blank()
            screen.text(f"Together, in order: {figures(together, self._context)}", style="bold")
            self._show_commands(screen, together, commented=False)
        for each in options:
            assert each.fix
            screen.blank()
            screen.text(f"Alone: {self._name(each)}", style="bold")
            if newcomers := each.newcomers:
                names = [ref.path for ref in newcomers.workloads]
                screen.text(f"First to run there: {listed(names, len(names)) if names else 'none'}.", indent=2, hang=2)
                for reason, words in FRAGILITIES.items():
                    if names := [ref.path for ref, why in newcomers.fragile.items() if why == reason]:
                        screen.text(f"With {words}: {listed(names, len(names))}.", indent=2, hang=2, style="warn")
                if each.option.name == "arm64" and newcomers.images:
                    screen.text(f"Images: {' '.join(newcomers.images)}", indent=2, hang=2)
            if each.option.note:
                screen.text(each.option.note, indent=2)
            self._show_commands(screen, each.fix, commented=True)

    def _show_commands(self, screen: Screen, fix: PricedFix, *, commented: bool) -> None:
        screen.text(describe_risk(fix), indent=2, hang=2, style="warn" if fix.risk.level is RiskLevel.OUTAGE else "")
        for wording in word_in_order(self._writer, fix.changes):
            screen.text(f"• {wording.summary}", indent=2, hang=2)
            if wording.command:
                screen.command(f"# {wording.command}" if commented else wording.command, indent=4)
            screen.text(f"{wording.caution} {wording.warning}".strip(), indent=4, style="dim")

    def _show_footer(self, screen: Screen) -> None:
        screen.blank()
        if not screen.wide and any(each.fix for each in self._report.options):
            manifest = ", -o manifest the NodePools" if self._report.tuned.of_pools else ""
            screen.text(f"Next: -o wide has the commands and what to check{manifest}.", style="dim")
        self._context.show_provenance(screen, gap=False)


def _claim_to_a_row(priced: PricedOption) -> tuple[bool, bool]:
    """What is safe is shown first, however little it saves, and variants of other options last."""
    is_safe = priced.status == "saves" and priced.fix is not None and priced.fix.risk.level <= RiskLevel.RESTARTS
    return not is_safe, priced.option.is_variant


def _lead(priced: PricedOption, *, in_full: bool) -> str:
    if priced.status == "no-gain":
        return "No evictions spared" if priced.option.calms and in_full else "No gain"
    lead = "Not priced" if priced.status == "unknown" else "Not tested"
    return f"{lead}, as {priced.reason}" if in_full else lead
