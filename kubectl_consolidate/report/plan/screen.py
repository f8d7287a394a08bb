"""The screen of `plan`."""

import textwrap
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

from kubectl_consolidate.advice.wording import FixWriter
from kubectl_consolidate.analysis.plan.causes import across_codes
from kubectl_consolidate.analysis.plan.report import PlanReport
from kubectl_consolidate.catalog.money import known_sum
from kubectl_consolidate.cluster.state import NodeState
from kubectl_consolidate.playback.steps import Step
from kubectl_consolidate.report.context import Context
from kubectl_consolidate.report.plan.causes import describe_cause, explain_cause
from kubectl_consolidate.report.plan.excess import show_excess
from kubectl_consolidate.report.plan.headline import describe_baseline, describe_totals, headline
from kubectl_consolidate.report.plan.sequence import describe_repack
from kubectl_consolidate.report.plan.sequence_screen import SequenceScreen
from kubectl_consolidate.report.plan.view import assumptions, describe_merges, describe_stall, notes, stall_command
from kubectl_consolidate.report.terminal import Screen
from kubectl_consolidate.report.why.phrases import show_fix_steps
from kubectl_consolidate.report.why.table import short_names
from kubectl_consolidate.text.phrases import listed
from kubectl_consolidate.text.units import plural
from kubectl_consolidate.value import Value

# The rows of a standard terminal, less one for the prompt.
_HEIGHT = 23
# The width of the columns to the left of a cause.
_BEFORE_CAUSE = len("NODES  COSTS/MO  ")


class PlanLayout(Value):
    """The most that a screen shows of each part. None means all."""

    steps: int | None
    merges: int | None
    causes: int | None
    entries: int | None
    commands: bool
    assumptions: bool = True
    explained: int | None = 0  # causes, each by one of its nodes
    all_notes: bool = True
    left_out: bool = True  # the best change that the sequence may not hold


_WIDE = PlanLayout(None, None, None, None, commands=True, explained=None)
_BY_NAMESPACE = PlanLayout(steps=8, merges=2, causes=6, entries=None, commands=True)
_TERSE = PlanLayout(steps=0, merges=0, causes=1, entries=2, commands=False, assumptions=False, all_notes=False)
# The first of these that fits is used. Warnings never give way.
_LAYOUTS = (
    PlanLayout(steps=8, merges=2, causes=6, entries=8, commands=True, explained=3),
    PlanLayout(steps=3, merges=2, causes=6, entries=8, commands=True, explained=2, assumptions=False),
    PlanLayout(steps=3, merges=1, causes=6, entries=8, commands=True, explained=1, assumptions=False),
    PlanLayout(steps=8, merges=2, causes=6, entries=8, commands=True),
    PlanLayout(steps=3, merges=1, causes=4, entries=8, commands=True),
    PlanLayout(steps=3, merges=1, causes=3, entries=8, commands=True, assumptions=False),
    PlanLayout(steps=3, merges=1, causes=6, entries=8, commands=False),
    PlanLayout(steps=3, merges=0, causes=3, entries=8, commands=True, assumptions=False),
    PlanLayout(steps=8, merges=1, causes=6, entries=8, commands=False),
    PlanLayout(steps=3, merges=0, causes=4, entries=8, commands=False),
    PlanLayout(steps=0, merges=0, causes=5, entries=8, commands=False),
    PlanLayout(steps=0, merges=0, causes=4, entries=6, commands=False, assumptions=False),
    PlanLayout(steps=0, merges=0, causes=3, entries=5, commands=False, assumptions=False),
    PlanLayout(steps=0, merges=0, causes=3, entries=4, commands=False, assumptions=False),
    PlanLayout(steps=0, merges=0, causes=4, entries=6, commands=False, assumptions=False, all_notes=False),
    PlanLayout(steps=0, merges=0, causes=3, entries=4, commands=False, assumptions=False, all_notes=False),
    PlanLayout(steps=0, merges=0, causes=2, entries=3, commands=False, assumptions=False, all_notes=False),
    _TERSE,
    replace(_TERSE, left_out=False),
    replace(_TERSE, causes=0),
    replace(_TERSE, causes=0, left_out=False),
    replace(_TERSE, causes=0, left_out=False, entries=1),
)


def describe_nodes(states: Sequence[NodeState], names: dict[str, str], most: int) -> str:
    if len(states) > most:
        return plural(len(states), "node")
    return ", ".join(names.get(state.name, state.name) for state in states)


def describe_launches(step: Step) -> str:
    types = Counter(launch.state.instance_type for launch in step.all_launches)
    return ", ".join(name if count == 1 else f"{count} × {name}" for name, count in types.items()) or "-"


def _with_last_cell_wrapped(row: list[str], width: int) -> list[list[str]]:
    first, *others = textwrap.wrap(row[-1], width, break_long_words=False, break_on_hyphens=False)
    return [[*row[:-1], first], *([""] * (len(row) - 1) + [other] for other in others)]


def show_plan(
    screen: Screen,
    report: PlanReport,
    baseline: PlanReport | None,
    fixes: FixWriter,
    context: Context,
    *,
    by_namespace: bool,
) -> None:
    """Shows as much as fits a standard terminal, or everything with -o wide."""

    def draw(on: Screen, layout: PlanLayout) -> Screen:
        PlanScreen(on, report, fixes, context, layout).show(baseline, by_namespace=by_namespace)
        return on

    if screen.wide or not screen.headers:
        draw(screen, _WIDE)
    elif by_namespace:
        draw(screen, _BY_NAMESPACE)
    else:
        # Whoever sorts the steps wants to see them.
        layouts = [each for each in _LAYOUTS if each.steps or not screen.is_sorted]
        if not report.sequence:
            # What remains, and the best change left out, are then the whole answer.
            layouts = [each for each in layouts if each.causes and each.left_out]
        draw(screen, next((each for each in layouts if draw(screen.trial(), each).height <= _HEIGHT), layouts[-1]))


class PlanScreen:
    def __init__(
        self, screen: Screen, report: PlanReport, fixes: FixWriter, context: Context, layout: PlanLayout
    ) -> None:
        self._screen = screen
        self._report = report
        self._context = context
        self._fixes = fixes
        self._layout = layout
        self._names = {} if screen.wide else short_names([each.state.name for each in report.plan.before])
        self._sequence = SequenceScreen(screen, report, fixes, context)

    def show(self, baseline: PlanReport | None, *, by_namespace: bool) -> None:
        screen, layout = self._screen, self._layout
        if not screen.headers:
            self._show_steps()
            return
        self._context.show_what_ifs(screen)
        self._show_totals(baseline)
        if excess := self._report.excess:
            # Calming works against the sequence, so its commands must not be pasted along with those.
            commands = layout.commands and not self._report.sequence
            show_excess(screen, excess, self._fixes, self._context, commands=commands)
        if by_namespace:
            self._sequence.show_by_namespace()
        else:
            self._sequence.show(layout.entries, commands=layout.commands, left_out=layout.left_out)
        self._show_steps()
        self._show_remaining()
        self._show_merges()
        screen.blank()
        if layout.assumptions:
            screen.text(" ".join(assumptions(self._report, in_full=screen.wide)), style="dim")
        if hidden := self._hidden():
            screen.text(f"-o wide has {listed(hidden, len(hidden))}.", style="dim")
        self._context.show_provenance(screen, gap=False)

    def _hidden(self) -> list[str]:
        """The parts that the layout has no room for."""
        report, layout = self._report, self._layout
        merges = len(report.merges_now) + len(report.merges_after)
        hidden = []
        if report.sequence and not layout.commands:
            hidden.append("the commands")
        if report.search and report.search.left_out and not layout.left_out:
            hidden.append(plural(len(report.search.left_out), "other change"))
        if report.causes and layout.causes == 0:
            hidden.append("what remains")
        if report.shown_steps and layout.steps == 0:
            hidden.append(plural(len(report.shown_steps), "step"))
        if merges and layout.merges == 0:
            hidden.append(plural(merges, "missed merge"))
        if left_out := len(notes(report, self._context)) - len(self._notes()):
            hidden.append(plural(left_out, "note"))
        if not layout.assumptions:
            hidden.append("what we assume")
        return hidden

    def _notes(self) -> list[str]:
        return notes(self._report, self._context, in_full=self._layout.all_notes)

    def _show_totals(self, baseline: PlanReport | None) -> None:
        screen, report, context, plan = self._screen, self._report, self._context, self._report.plan
        if plan.stall:
            screen.text(plan.stall.wording(context).message, style="warn")
        screen.text(headline(report, context), style="bold")
        if totals := describe_totals(report, context):
            screen.text(totals)
        if baseline:
            screen.text(describe_baseline(report, baseline, context))
        if repack := describe_repack(report, context):
            screen.text(repack)
        for sentence in describe_stall(report, context):
            screen.text(sentence)
        if wording := stall_command(report, self._fixes):
            show_fix_steps(screen, wording, 2)
        for note in self._notes():
            screen.text(note)

    def _show_steps(self) -> None:
        screen, context = self._screen, self._context
        if self._layout.steps == 0:
            return
        steps = self._report.shown_steps
        steps = screen.sorted(steps) if self._report.plan.starts_now else steps
        shown = steps[: self._layout.steps]
        rows = [
            [
                str(number),
                step.method,
                describe_nodes(step.nodes, self._names, len(step.nodes) if screen.wide else 1),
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

    def _show_remaining(self) -> None:
        screen, context = self._screen, self._context
        causes = self._report.causes if screen.wide else across_codes(self._report.causes)
        if not causes or self._layout.causes == 0:
            return
        shown, rest = causes[: self._layout.causes], causes[self._layout.causes or len(causes) :]
        if len(rest) == 1:
            shown, rest = causes, []
        groups = [(cause.nodes, describe_cause(cause)) for cause in shown]
        if rest:
            groups.append(([node for cause in rest for node in cause.nodes], f"{len(rest):,} other causes"))
        headers = ["NODES", "COSTS/MO", "CAUSE"]
        rows = [[f"{len(nodes):,}", context.total(node.price for node in nodes), text] for nodes, text in groups]
        if screen.wide:
            headers += ["CODE", "NAMES"]
            for row, cause in zip(rows, shown, strict=True):
                row += [cause.code, ", ".join(node.state.name for node in cause.nodes)]
        else:
            rows = [row for each in rows for row in _with_last_cell_wrapped(each, screen.width - _BEFORE_CAUSE)]
        screen.blank()
        screen.line("What remains if you change nothing" if self._report.sequence else "What remains", style="bold")
        screen.table(headers, rows, right=(0, 1))
        explanations = filter(None, (explain_cause(cause, context) for cause in shown))
        for explanation in islice(explanations, self._layout.explained):
            screen.text(f"• {explanation}", hang=2)

    def _show_merges(self) -> None:
        screen, report = self._screen, self._report
        merges = describe_merges(report, self._context, self._names)
        shown = merges[: self._layout.merges]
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
