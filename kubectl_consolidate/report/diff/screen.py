"""`diff` on a terminal."""

from functools import partial

from kubectl_consolidate.advice.wording import FixWriter
from kubectl_consolidate.analysis.diff.command import DiffReport, Harm
from kubectl_consolidate.report.context import Context
from kubectl_consolidate.report.diff import phrases
from kubectl_consolidate.report.terminal import HEIGHT, Screen, Section, Span, fit
from kubectl_consolidate.text.phrases import listed, named

_MOST_ENTRIES = 8


class DiffScreen:
    """Lays out the harms and gains of a change on a terminal."""

    def __init__(self, report: DiffReport, fixes: FixWriter, context: Context) -> None:
        self._report = report
        self._fixes = fixes
        self._context = context

    def show(self, screen: Screen) -> None:
        """Without -o wide, each list is cut to as many entries as let the whole fit a terminal."""
        if screen.wide:
            self._show(screen, None)
            return
        fit(
            screen,
            [Section.growing(partial(self._show, most=most) for most in range(1, _MOST_ENTRIES + 1))],
            HEIGHT - 1,
        )

    def _show(self, screen: Screen, most: int | None) -> None:
        report, context = self._report, self._context
        context.show_what_ifs(screen)
        if report.split:
            screen.text(phrases.cost_over_time(report, context), style="bold")
            screen.table((), phrases.split_rows(report, context), right=(0,), indent=2)
            screen.blank()
        screen.text(phrases.verdict(report), style="bad" if report.failing else "bold")
        if figures := phrases.figures(report, context):
            screen.text(figures)
        screen.blank()
        for harm in screen.sorted(report.harms)[:most]:
            self._show_harm(screen, harm)
        for entry in report.not_checked[:most]:
            title = "Not checked (allowed)" if entry.allowed else "Not checked"
            screen.heading(Span("? ", "warn"), title, code=entry.reason.code)
            screen.text(entry.reason.text, indent=2)
        for gain in report.gains[:most]:
            screen.heading(Span("✓ ", "good"), gain.as_gain(context).title, code=gain.code)
            if screen.wide and gain.nodes:
                screen.text(f"Nodes: {', '.join(gain.nodes)}", indent=2, hang=2)
        left_out = len(report.harms[most:]) + len(report.not_checked[most:]) + len(report.gains[most:]) if most else 0
        if left_out:
            screen.text(f"{left_out:,} more: -o wide lists them.")
        self._show_rules(screen, most)
        self._show_old_fixes(screen, most)
        if screen.wide and report.objects:
            screen.blank()
            screen.table(("OBJECT", "IN THE CHANGE"), [(named(ref), entry) for ref, entry in report.objects.items()])
        screen.blank()
        if old := phrases.already_so(report):
            screen.text(old, style="dim")
        context.show_provenance(screen, gap=False)

    def _show_harm(self, screen: Screen, harm: Harm) -> None:
        effect = harm.effect
        wording = effect.as_harm(self._context)
        mark = Span("• ", "warn") if harm.allowed else Span("✗ ", "bad")
        screen.heading(mark, wording.title + (" (allowed)" if harm.allowed else ""), code=effect.code)
        screen.text(" ".join(filter(None, wording.sentences)), indent=2)
        if screen.wide and len(effect.objects) > 3:
            screen.text(f"Objects: {', '.join(map(named, effect.objects))}", indent=2, hang=2)
        if screen.wide and effect.nodes:
            screen.text(f"Nodes: {listed(effect.nodes, len(effect.nodes))}", indent=2, hang=2)
        if not harm.allowed and (remedy := phrases.remedy(harm, self._fixes, self._context)):
            screen.text(remedy, indent=2)
        # A what-if is not in the cluster yet, so its fix belongs in the manifest and not in a command.
        if screen.wide and harm.fix and self._report.split and (command := self._fixes.word(harm.fix).command):
            screen.command(command, indent=2)

    def _show_rules(self, screen: Screen, most: int | None) -> None:
        if self._report.rule_changes:
            screen.blank()
            screen.text(phrases.rules_changed(self._report) + ("." if screen.wide else "; -o wide lists all."))
            if rows := phrases.rule_rows(self._report, every=screen.wide):
                screen.table(("RULE", "CHANGE", "NODES"), rows[:most], elastic=2)

    def _show_old_fixes(self, screen: Screen, most: int | None) -> None:
        if rows := phrases.old_fix_rows(self._report, self._fixes, self._context):
            screen.blank()
            screen.text(phrases.fixes_made(self._report), style="bold")
            screen.table(("STATUS", "TO SAVE/MO", "CHANGE"), rows[:most], right=(1,), elastic=2)
