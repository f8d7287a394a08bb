"""The screen of `plan`."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby

from kubectl_consolidate.analysis.fixes.search import RankedFix
from kubectl_consolidate.analysis.plan.report import PlanReport
from kubectl_consolidate.catalog.money import known_sum
from kubectl_consolidate.cluster.state import NodeState
from kubectl_consolidate.disruption.steps import Step
from kubectl_consolidate.edits.in_order import InOrder
from kubectl_consolidate.edits.wording import FixWriter
from kubectl_consolidate.findings.phrases import listed
from kubectl_consolidate.findings.units import plural
from kubectl_consolidate.report.context import Context
from kubectl_consolidate.report.plan.headline import describe_baseline, describe_totals, headline
from kubectl_consolidate.report.plan.view import (
    CLUSTER_WIDE,
    assumptions,
    describe_merge,
    namespace_of,
    notes,
    search_caveat,
)
from kubectl_consolidate.report.terminal import Screen, Span
from kubectl_consolidate.report.why.phrases import show_fix_steps, summary_of
from kubectl_consolidate.report.why.table import short_names

# Unless the output is wide.
_STEPS, _FIXES, _MERGES = 8, 4, 2


def describe_nodes(states: Sequence[NodeState], names: dict[str, str], most: int) -> str:
    if len(states) > most:
        return plural(len(states), "node")
    return ", ".join(names.get(state.name, state.name) for state in states)


def describe_launches(step: Step) -> str:
    types = Counter(launch.state.instance_type for launch in step.all_launches)
    return ", ".join(name if count == 1 else f"{count} × {name}" for name, count in types.items()) or "-"


class PlanScreen:
    def __init__(self, screen: Screen, report: PlanReport, fixes: FixWriter, context: Context) -> None:
        self._screen = screen
        self._report = report
        self._fixes = fixes
        self._commands = InOrder(fixes)
        self._context = context
        self._names = {} if screen.wide else short_names([each.state.name for each in report.plan.before])

    def show(self, baseline: PlanReport | None, *, by_namespace: bool) -> None:
        screen = self._screen
        if not screen.headers:
            self._show_steps()
            return
        self._show_totals(baseline)
        self._show_steps()
        self._show_remaining()
        self._show_fixes(by_namespace=by_namespace)
        self._show_merges()
        screen.blank()
        screen.text(" ".join(assumptions(self._report, in_full=screen.wide)), style="dim")

    def _show_totals(self, baseline: PlanReport | None) -> None:
        screen, report, context, plan = self._screen, self._report, self._context, self._report.plan
        if plan.stall:
            screen.text(plan.stall.wording(context).message, style="warn")
        screen.text(headline(report, context), style="bold")
        if totals := describe_totals(report, context):
            screen.text(totals)
        if baseline:
            screen.text(describe_baseline(report, baseline, context))
        for note in notes(report, context):
            screen.text(note)

    def _show_steps(self) -> None:
        screen, context = self._screen, self._context
        steps = self._report.shown_steps
        steps = screen.sorted(steps) if self._report.plan.starts_now else steps
        shown = steps if screen.wide or not screen.headers else steps[:_STEPS]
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
        screen, groups = self._screen, self._report.remaining_by_cause()
        if not groups:
            return
        screen.blank()
        screen.line("What remains", style="bold")
        rows = [
            [
                f"{len(reports):,}",
                self._context.total(node.price for node in reports),
                code,
                ", ".join(node.state.name for node in reports) if screen.wide else summary_of(reports, code),
            ]
            for code, reports in groups
        ]
        screen.table(["NODES", "COSTS/MO", "CAUSE", ""], rows, right=(0, 1), elastic=3)

    def _show_fixes(self, *, by_namespace: bool) -> None:
        screen, search = self._screen, self._report.search
        if search is None or not self._report.remaining:
            return
        screen.blank()
        if not search.fixes:
            screen.text(
                "No change that we tried would save more."
                if search.tried
                else "We know of no change that would save more."
            )
        elif by_namespace:
            order = list(dict.fromkeys(map(namespace_of, search.fixes)))
            for namespace, fixes in groupby(
                sorted(search.fixes, key=lambda fix: order.index(namespace_of(fix))), namespace_of
            ):
                owners = (
                    "the cluster's operators" if each == CLUSTER_WIDE else f"namespace {each}"
                    for each in namespace.split("+")
                )
                self._show_fix_list(f"For {' and '.join(owners)}", list(fixes))
        else:
            self._show_fix_list("What would free the rest", search.fixes if screen.wide else search.leading(_FIXES))
            if not screen.wide and (rest := len(search.fixes[_FIXES:])):
                screen.text(f"and {rest:,} more; -o wide lists them.", style="dim")
        if caveat := search_caveat(search):
            screen.text(caveat, style="dim")

    def _show_fix_list(self, title: str, fixes: Sequence[RankedFix]) -> None:
        screen = self._screen
        screen.blank()
        screen.line(title, style="bold")
        for fix in fixes:
            wordings = [self._fixes.word(change) for change in fix.changes]
            summary = ", and ".join(wording.summary for wording in wordings)
            if len(wordings) == 2:
                summary = f"both {summary}"
            freed = listed([self._names.get(name, name) for name in fix.nodes], 50 if screen.wide else 1)
            frees = f" (frees {freed})" if freed else ""
            screen.text(Span(self._context.monthly(fix.savings), "good"), f": {summary}{frees}", hang=4)
            for change in fix.changes:
                if on_top := self._commands.word(change):
                    show_fix_steps(screen, on_top, 4)
                    self._commands.paste(change)
                else:
                    screen.text(f"to {self._fixes.word(change).summary}, see above", indent=4, hang=2, style="dim")

    def _show_merges(self) -> None:
        screen, report = self._screen, self._report
        merges = [("Now, ", merge) for merge in report.merges_now]
        merges += [("After the plan, " if report.plan.steps else "", merge) for merge in report.merges_after]
        if not merges:
            return
        screen.blank()
        screen.line("Merges that Karpenter's search misses", style="bold")
        for when, merge in merges if screen.wide else merges[:_MERGES]:
            screen.text(f"• {when}{describe_merge(merge, self._context, self._names)}", hang=2)
        if report.merges_now:
            screen.text("The steps above reach some or all of that saving, one node at a time.", style="dim")
        if not screen.wide and merges[_MERGES:]:
            screen.text(f"and {len(merges) - _MERGES:,} more; -o wide lists them.", style="dim")
        if report.merges_cut_short:
            screen.text("The search for merges was cut short.", style="dim")
