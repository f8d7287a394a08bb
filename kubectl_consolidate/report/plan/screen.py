"""The screen of `plan`, and the choice among its other formats."""

from collections.abc import Iterable, Iterator
from functools import cached_property, partial
from itertools import islice

from kubectl_consolidate.advice.prevention import prevention_of
from kubectl_consolidate.advice.wording import FixWriter, describe_impact
from kubectl_consolidate.analysis.plan.causes import across_codes, is_chosen
from kubectl_consolidate.analysis.plan.excess import LowValueMoves
from kubectl_consolidate.analysis.plan.report import PlanReport
from kubectl_consolidate.analysis.scenario import Compared
from kubectl_consolidate.catalog.money import sum_if_known
from kubectl_consolidate.cluster.state import NodeState
from kubectl_consolidate.findings.node_blockers import PDBBlocks
from kubectl_consolidate.report.calming import advice_on, show_advice
from kubectl_consolidate.report.context import Context, compared_json
from kubectl_consolidate.report.lead import show_lead
from kubectl_consolidate.report.output import OutputOptions, emit
from kubectl_consolidate.report.plan.causes import describe_cause, describe_merges, describe_repack, explain_cause
from kubectl_consolidate.report.plan.changes import sequence_patches
from kubectl_consolidate.report.plan.changes_screen import ChangesScreen
from kubectl_consolidate.report.plan.document import plan_json
from kubectl_consolidate.report.plan.forecast import (
    assumptions,
    coming_harms,
    describe_baseline,
    describe_excess,
    describe_launches,
    describe_stall,
    describe_totals,
    headline,
    notes,
)
from kubectl_consolidate.report.terminal import HEIGHT, Screen, Section, fit
from kubectl_consolidate.report.why.fixes import show_fix_steps
from kubectl_consolidate.report.why.pending import describe_pending, show_pending
from kubectl_consolidate.report.why.table import short_names
from kubectl_consolidate.text.phrases import listed
from kubectl_consolidate.text.units import plural
from kubectl_consolidate.value import Value


def print_plan(
    compared: Compared[PlanReport],
    context: Context,
    options: OutputOptions,
    *,
    by_namespace: bool = False,
    forecast_is_shown: bool = False,
) -> None:
    report = compared.report
    writer = FixWriter(report.snapshot, context.kubectl_flags)
    screen = PlanScreen(report, compared.baseline, writer, context)
    # These are the JSON's `steps`, which has none if they all wait.
    steps = report.shown_steps if report.plan.starts_now else []

    def html() -> str:
        from kubectl_consolidate.report.plan.page import plan_page  # Jinja2 is slow to load.

        return plan_page(report, compared.baseline, writer, context, by_namespace=by_namespace)

    emit(
        options,
        document=lambda: compared_json(compared, context, lambda each, its: plan_json(each, writer, its)),
        text=partial(screen.show, by_namespace=by_namespace, forecast_is_shown=forecast_is_shown),
        names=([f"node/{state.name}" for state in step.nodes if not state.planned] for _, step in steps),
        key="steps",
        html=html,
        patches=lambda: sequence_patches(report, writer, context),
    )


def print_forecast(report: PlanReport, context: Context, options: OutputOptions) -> None:
    screen = Screen.for_stdout(options.color)
    _show_forecast(screen, report, context)
    screen.flush()


def _show_forecast(screen: Screen, report: PlanReport, context: Context) -> None:
    """Show the lines that need only the trials."""
    context.show_what_ifs(screen)
    if report.plan.stall:
        screen.text(report.plan.stall.wording(context).message, style="warn")
    show_lead(screen, report.unhealthy, report.drift, context)
    screen.text(headline(report, context), style="bold")
    if totals := describe_totals(report, context):
        screen.text(totals)


class PlanScreen(Value, dict=True):
    """A plan on a terminal: as much as fits a standard one, or everything with -o wide."""

    report: PlanReport
    baseline: PlanReport | None
    writer: FixWriter
    context: Context

    def show(self, screen: Screen, *, by_namespace: bool, forecast_is_shown: bool) -> None:
        if not screen.headers:
            self._show_steps(screen, None)
            return
        forecast = screen.trial()
        _show_forecast(forecast, self.report, self.context)
        _show_forecast(screen, self.report, self.context)
        if forecast_is_shown:
            screen.mark_as_printed()
        height = 4 * HEIGHT if by_namespace else HEIGHT
        fit(screen, list(self._sections(screen, by_namespace)), height - forecast.height)

    def _sections(self, screen: Screen, by_namespace: bool) -> Iterator[Section]:
        report, changes = self.report, ChangesScreen(self.report, self.writer, self.context)
        yield Section(partial(self._show_notes, in_full=False), [(10, partial(self._show_notes, in_full=True))])
        if report.pending:
            yield Section(self._show_pending, [(6, self._show_pending_in_full)])
        if report.harms:
            yield Section(self._show_harms, [(8, self._show_harms_in_full)])
        if excess := report.excess:
            show = partial(self._show_excess, excess=excess)
            # Calming works against the sequence, so its commands must not be pasted along with those.
            yield Section(None, [(7, partial(show, commands=False)), (9, partial(show, commands=not report.sequence))])
        yield from [Section(changes.show_by_namespace)] if by_namespace else changes.sections(wide=screen.wide)
        steps, remaining, merges = self._show_steps, self._show_remaining, self._show_merges
        # Whoever sorts the steps wants to see them.
        least = partial(steps, most=8) if screen.is_sorted else None
        yield Section(least, [(13, partial(steps, most=3)), (15, partial(steps, most=8))])
        longer = [(11, partial(remaining, most=3)), (12, partial(remaining, most=6))]
        yield Section(None if report.has_advice else partial(remaining, most=1), [*longer, (14, self._show_explained)])
        yield Section(None, [(16, partial(merges, most=1)), (17, partial(merges, most=2))])
        yield Section(partial(self._show_footer, assumes=False), [(18, partial(self._show_footer, assumes=True))])

    @cached_property
    def _short_names(self) -> dict[str, str]:
        return short_names([each.state.name for each in self.report.plan.before])

    def _names(self, states: Iterable[NodeState]) -> list[str]:
        return [self._short_names.get(state.name, state.name) for state in states]

    def _show_notes(self, screen: Screen, in_full: bool) -> None:
        report, context = self.report, self.context
        if self.baseline:
            screen.text(describe_baseline(report, self.baseline, context))
        if in_full and (repack := describe_repack(report, context)):
            screen.text(repack)
        for sentence in describe_stall(report, context):
            screen.text(sentence)
        if report.stall_fix:
            show_fix_steps(screen, self.writer.word(report.stall_fix), 2)
        for note in notes(report, context, in_full=in_full):
            screen.text(note)

    def _show_pending(self, screen: Screen) -> None:
        for line in describe_pending(self.report.pending, self.context):
            screen.text(line, hang=2, style="warn")

    def _show_pending_in_full(self, screen: Screen) -> None:
        report = self.report
        show_pending(screen, report.pending, self.writer, self.context, None, commented=bool(report.sequence))
        screen.blank()

    def _show_harms(self, screen: Screen) -> None:
        report = self.report
        clauses = describe_impact(report.harms, most=1, certain=report.harms_are_certain, name=lambda ref: ref.path)
        is_preventable = any(prevention_of(harm, report.snapshot) for harm in report.harms)
        more = "To prevent it, see -o wide." if is_preventable else "-o wide says why."
        screen.text(f"{'; '.join(clauses)}. {more}", style="warn")

    def _show_harms_in_full(self, screen: Screen) -> None:
        """Show their commands commented out, since the figures that follow do not count on them."""
        screen.blank()
        screen.line("What Karpenter takes down by itself", style="bold")
        for harm in coming_harms(self.report, self.writer):
            screen.text(f"• {harm.text}", hang=2, style="warn")
            if harm.command:
                screen.command(f"# {harm.command}", indent=2)

    def _show_excess(self, screen: Screen, excess: LowValueMoves, commands: bool) -> None:
        screen.blank()
        screen.text(describe_excess(excess, self.context))
        show_advice(screen, advice_on(excess.offers, self.writer, self.context, past=False), commands=commands)

    def _show_steps(self, screen: Screen, most: int | None) -> None:
        context, steps = self.context, self.report.shown_steps
        steps = screen.sorted(steps) if self.report.plan.starts_now else steps
        shown = steps if screen.wide else steps[:most]
        if not shown:
            return
        headers = ["STEP", "METHOD", "REMOVES", "LAUNCHES", "PODS", "SAVES/MO"]
        waits = any(step.not_before for _, step in shown)
        rows = []
        for number, step in shown:
            names = self._names(step.nodes)
            removes = plural(len(names), "node") if names[1:] and not screen.wide else ", ".join(names)
            row = [str(number), step.method, removes, describe_launches(step), f"{len(step.moves):,}"]
            row.append(context.column(step.savings))
            if waits:
                row.append(context.clock(step.not_before) if step.not_before else "-")
            rows.append(row)
        screen.blank()
        screen.table([*headers, "NOT BEFORE"] if waits else headers, rows, right=(0, 4, 5), elastic=2)
        if rest := steps[len(shown) :]:
            savings = context.saving(sum_if_known(step.savings for _, step in rest))
            screen.text(f"and {plural(len(rest), 'more step')}{savings}; -o wide lists them.", style="dim")

    def _show_remaining(self, screen: Screen, most: int) -> None:
        context, causes = self.context, across_codes(self.report.causes)
        if not causes:
            return
        shown = causes if screen.wide or len(causes) == most + 1 else causes[:most]
        groups = [(cause.nodes, describe_cause(cause)) for cause in shown]
        if rest := causes[len(shown) :]:
            groups.append(([node for cause in rest for node in cause.nodes], f"{len(rest):,} other causes"))
        rows = []
        for nodes, text in groups:
            which = f" ({listed(self._names(node.state for node in nodes), 1)})" if screen.wide else ""
            rows.append([f"{len(nodes):,}", context.total(node.price for node in nodes), text + which])
        screen.blank()
        screen.line("What remains if you change nothing" if self.report.sequence else "What remains", style="bold")
        screen.table(["NODES", context.cost_heading, "CAUSE"], rows, right=(0, 1), wrapped=None if screen.wide else 2)

    def _show_explained(self, screen: Screen) -> None:
        """Show what remains, with what `why` says of each cause."""
        self._show_remaining(screen, 6)
        report, causes = self.report, across_codes(self.report.causes)
        if report.has_advice:
            # The search has said which protections are worth lifting, so only faults are left to explain.
            # Why a PDB allows nothing is worth knowing even beside its fix.
            edited = {change.target for fix in (*report.sequence, *report.decisions) for change in fix.changes}
            faults = (each for each in causes if not is_chosen(each.example))
            causes = [
                each for each in faults if each.culprit.subject not in edited or each.culprit.finding is PDBBlocks
            ]
        explanations = (explain_cause(cause, self.context) for cause in causes)
        for explanation in islice(filter(None, explanations), None if screen.wide else 2):
            screen.text(f"• {explanation}", hang=2)

    def _show_merges(self, screen: Screen, most: int) -> None:
        merges = describe_merges(self.report, self.context, self._short_names)
        if not merges:
            return
        screen.blank()
        screen.line("Merges that Karpenter's search misses", style="bold")
        with screen.at_most(most, merges) as shown:
            for merge in shown:
                screen.text(f"• {merge}", hang=2)
        if self.report.merges_cut_short:
            screen.text("The search for merges was cut short.", style="dim")

    def _show_footer(self, screen: Screen, assumes: bool) -> None:
        report = self.report
        screen.blank()
        if assumes:
            screen.text(" ".join(assumptions(report, fine_print=False)), style="dim")
        if not screen.wide and (report.has_advice or report.harms):
            screen.text("Next: -o wide has the commands. `tune` prices spot and arm64, not tried here.", style="dim")
        elif not screen.wide and report.search and report.remaining and self.context.source.kind != "none":
            screen.text("Next: `tune` prices spot and arm64, not tried here.", style="dim")
        self.context.show_provenance(screen, gap=False)
