"""The screen of `plan`."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice

from kubectl_consolidate.advice.wording import FixWriter
from kubectl_consolidate.analysis.plan.causes import across_codes
from kubectl_consolidate.analysis.plan.report import PlanReport
from kubectl_consolidate.catalog.money import known_sum
from kubectl_consolidate.cluster.state import NodeState
from kubectl_consolidate.findings.node_blockers import PDBBlocks
from kubectl_consolidate.playback.steps import Step
from kubectl_consolidate.report.context import Context
from kubectl_consolidate.report.lead import show_lead
from kubectl_consolidate.report.plan.causes import describe_cause, explain_cause
from kubectl_consolidate.report.plan.excess import show_excess
from kubectl_consolidate.report.plan.harms import describe_harms, show_harms
from kubectl_consolidate.report.plan.headline import describe_baseline, describe_totals, headline
from kubectl_consolidate.report.plan.sequence import describe_repack
from kubectl_consolidate.report.plan.sequence_screen import SequenceScreen
from kubectl_consolidate.report.plan.view import (
    assumptions,
    describe_merges,
    describe_stall,
    notes,
    shortcuts,
    stall_command,
)
from kubectl_consolidate.report.terminal import HEIGHT, Draw, Screen, Section, fit
from kubectl_consolidate.report.why.pending import describe_pending, show_pending
from kubectl_consolidate.report.why.phrases import show_fix_steps
from kubectl_consolidate.report.why.table import short_names
from kubectl_consolidate.text.phrases import listed
from kubectl_consolidate.text.units import plural


def describe_nodes(states: Sequence[NodeState], names: dict[str, str], most: int) -> str:
    if len(states) > most:
        return plural(len(states), "node")
    return ", ".join(names.get(state.name, state.name) for state in states)


def describe_launches(step: Step) -> str:
    types = Counter(launch.state.instance_type for launch in step.all_launches)
    return ", ".join(name if count == 1 else f"{count} × {name}" for name, count in types.items()) or "-"


def show_forecast(screen: Screen, report: PlanReport, context: Context) -> None:
    """Show the lines that need only the trials."""
    context.show_what_ifs(screen)
    if report.plan.stall:
        screen.text(report.plan.stall.wording(context).message, style="warn")
    show_lead(screen, report.unhealthy, report.drift, context)
    screen.text(headline(report, context), style="bold")
    if totals := describe_totals(report, context):
        screen.text(totals)


class PlanScreen:
    """Shows as much as fits a standard terminal, or everything with -o wide."""

    def __init__(self, report: PlanReport, baseline: PlanReport | None, fixes: FixWriter, context: Context) -> None:
        self._report = report
        self._baseline = baseline
        self._context = context
        self._fixes = fixes
        self._names = short_names([each.state.name for each in report.plan.before])

    def show(self, screen: Screen, *, by_namespace: bool, forecast_is_shown: bool = False) -> None:
        report, advice = self._report, SequenceScreen(self._report, self._fixes, self._context)
        if not screen.headers:
            self._show_steps(screen, None)
            return
        forecast = screen.trial()
        show_forecast(forecast, report, self._context)
        show_forecast(screen, report, self._context)
        if forecast_is_shown:
            screen.mark_as_printed()
        has_advice = bool(report.sequence or report.decisions)
        sections = [
            Section(partial(self._show_notes, in_full=False), [(10, partial(self._show_notes, in_full=True))]),
            self._pending(),
            self._harms(),
            self._excess(),
            *([Section(advice.show_by_namespace)] if by_namespace else advice.sections(wide=screen.wide)),
            # Whoever sorts the steps wants to see them.
            _by_rows(self._show_steps, 8 if screen.is_sorted else 0, {13: 3, 15: 8}, screen),
            _by_rows(self._show_remaining, 0 if has_advice else 1, {11: 3, 12: 6}, screen, (14, self._show_explained)),
            _by_rows(self._show_merges, 0, {16: 1, 17: 2}, screen),
            Section(partial(self._show_footer, assumes=False), [(18, partial(self._show_footer, assumes=True))]),
        ]
        fit(screen, sections, (4 * HEIGHT if by_namespace else HEIGHT) - forecast.height)

    def _pending(self) -> Section:
        groups = self._report.pending

        def briefly(screen: Screen) -> None:
            for line in describe_pending(groups, self._context):
                screen.text(line, hang=2, style="warn")

        def in_full(screen: Screen) -> None:
            show_pending(screen, groups, self._fixes, self._context, None, commented=bool(self._report.sequence))
            screen.blank()

        return Section(briefly, [(6, in_full)]) if groups else Section()

    def _harms(self) -> Section:
        if not self._report.harms:
            return Section()
        in_full = partial(show_harms, report=self._report, writer=self._fixes)
        return Section(lambda screen: screen.text(describe_harms(self._report), style="warn"), [(8, in_full)])

    def _excess(self) -> Section:
        if (excess := self._report.excess) is None:
            return Section()
        show = partial(show_excess, excess=excess, fixes=self._fixes, context=self._context)
        # Calming works against the sequence, so its commands must not be pasted along with those.
        return Section(
            None, [(7, partial(show, commands=False)), (9, partial(show, commands=not self._report.sequence))]
        )

    def _show_notes(self, screen: Screen, in_full: bool) -> None:
        report, context = self._report, self._context
        if self._baseline:
            screen.text(describe_baseline(report, self._baseline, context))
        if in_full and (repack := describe_repack(report, context)):
            screen.text(repack)
        for sentence in describe_stall(report, context):
            screen.text(sentence)
        if wording := stall_command(report, self._fixes):
            show_fix_steps(screen, wording, 2)
        for note in notes(report, context, in_full=in_full):
            screen.text(note)

    def _show_footer(self, screen: Screen, assumes: bool) -> None:
        report = self._report
        screen.blank()
        if assumes:
            screen.text(
                " ".join([*assumptions(report, in_full=False), *(shortcuts(report) if screen.wide else ())]),
                style="dim",
            )
        if not screen.wide and (report.sequence or report.decisions or report.harms):
            screen.text("Next: -o wide has the commands. `tune` prices spot and arm64, not tried here.", style="dim")
        elif report.search and report.remaining and self._context.source.kind != "none":
            screen.text("Next: `tune` prices spot and arm64, not tried here.", style="dim")
        self._context.show_provenance(screen, gap=False)

    def _show_steps(self, screen: Screen, most: int | None) -> None:
        context, names = self._context, {} if screen.wide else self._names
        steps = self._report.shown_steps
        steps = screen.sorted(steps) if self._report.plan.starts_now else steps
        shown = steps[:most]
        rows = [
            [
                str(number),
                step.method,
                describe_nodes(step.nodes, names, len(step.nodes) if screen.wide else 1),
                describe_launches(step),
                f"{len(step.moves):,}",
                context.column(step.savings),
            ]
            for number, step in shown
        ]
        headers = ["STEP", "METHOD", "REMOVES", "LAUNCHES", "PODS", "SAVES/MO"]
        if any(step.not_before for _, step in shown):
            headers.append("NOT BEFORE")
            for row, (_, step) in zip(rows, shown, strict=True):
                row.append(context.clock(step.not_before) if step.not_before else "-")
        if rows:
            screen.blank()
            screen.table(headers, rows, right=(0, 4, 5), elastic=2)
        if rest := steps[len(shown) :]:
            amounts = [step.savings for _, step in rest]
            savings = context.saving(None if None in amounts else known_sum(amounts))
            screen.text(f"and {plural(len(rest), 'more step')}{savings}; -o wide lists them.", style="dim")

    def _show_remaining(self, screen: Screen, most: int | None) -> None:
        context = self._context
        causes = self._report.causes if screen.wide else across_codes(self._report.causes)
        if not causes:
            return
        shown = causes if most is None or len(causes) == most + 1 else causes[:most]
        groups = [(cause.nodes, describe_cause(cause)) for cause in shown]
        if rest := causes[len(shown) :]:
            groups.append(([node for cause in rest for node in cause.nodes], f"{len(rest):,} other causes"))
        headers = ["NODES", self._context.cost_heading, "CAUSE"]
        rows = [[f"{len(nodes):,}", context.total(node.price for node in nodes), text] for nodes, text in groups]
        if screen.wide:
            headers += ["CODE", "NAMES"]
            for row, cause in zip(rows, shown, strict=True):
                row += [cause.code, listed([self._short(node.state.name) for node in cause.nodes], 2)]
        screen.blank()
        screen.line("What remains if you change nothing" if self._report.sequence else "What remains", style="bold")
        screen.table(headers, rows, right=(0, 1), wrapped=() if screen.wide else (2,))

    def _short(self, name: str) -> str:
        return self._names.get(name, name)

    def _show_explained(self, screen: Screen) -> None:
        """Show what remains, with what `why` says of one node of each cause."""
        self._show_remaining(screen, None if screen.wide else 6)
        causes = self._report.causes if screen.wide else across_codes(self._report.causes)[:6]
        edited = {change.target for fix in (*self._report.sequence, *self._report.decisions) for change in fix.changes}
        # Why a PDB allows nothing is worth knowing even beside its fix.
        unsolved = (each for each in causes if each.culprit.subject not in edited or each.culprit.finding is PDBBlocks)
        explanations = filter(None, (explain_cause(cause, self._context, briefly=True) for cause in unsolved))
        for explanation in islice(explanations, None if screen.wide else 2):
            screen.text(f"• {explanation}", hang=2)

    def _show_merges(self, screen: Screen, most: int | None) -> None:
        report = self._report
        merges = describe_merges(report, self._context, self._names)
        shown = merges[:most]
        if not shown:
            return
        screen.blank()
        screen.line("Merges that Karpenter's search misses", style="bold")
        for merge in shown:
            screen.text(f"• {merge}", hang=2)
        if len(merges) > len(shown):
            screen.text(f"and {len(merges) - len(shown):,} more; -o wide lists them.", style="dim")
        if report.merges_cut_short:
            screen.text("The search for merges was cut short.", style="dim")


def _by_rows(
    show: Callable[[Screen, int | None], None],
    least: int,
    rows_by_turn: dict[int, int],
    screen: Screen,
    *more: tuple[int, Draw],
) -> Section:
    """Return a section that grows by rows. With -o wide it has them all."""

    def form(rows: int) -> Draw:
        return lambda on: show(on, None if screen.wide else rows)

    return Section(
        form(least) if least else None, [*((turn, form(rows)) for turn, rows in rows_by_turn.items()), *more]
    )
