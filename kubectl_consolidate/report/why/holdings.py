"""The screen for a workload or a namespace: what its pods hold, the fixes, and which of them move next."""

import shlex
from collections.abc import Mapping, Sequence
from functools import partial

from kubectl_consolidate.advice.offers import Cause
from kubectl_consolidate.advice.wording import FixWriter, InOrder
from kubectl_consolidate.analysis.selection import PodSelection
from kubectl_consolidate.analysis.why.command import WhyReport
from kubectl_consolidate.analysis.why.holdings import Departing, Holdings
from kubectl_consolidate.analysis.why.reports import NodeReport
from kubectl_consolidate.catalog.money import known_sum
from kubectl_consolidate.report.context import Context
from kubectl_consolidate.report.lead import show_lead, show_stalls
from kubectl_consolidate.report.terminal import HEIGHT, Screen, Section, Span, fit
from kubectl_consolidate.report.why.fixes import CauseWriter
from kubectl_consolidate.report.why.pending import show_pending
from kubectl_consolidate.report.why.table import short_names, show_changes, show_rows
from kubectl_consolidate.text.phrases import listed
from kubectl_consolidate.text.units import plural
from kubectl_consolidate.value import Value

_WHEN: dict[Departing, str] = {
    "draining": "now: it is being drained",
    "next": "next: Karpenter's choice",
    "drifted": "soon: it has drifted",
    "unhealthy": "soon: node repair",
    "consolidatable": "any time: it can go",
    "waiting": "after a wait",
    "expiring": "when it expires",
}
# How many holds and how many rows to show, from the most compact layout to the roomiest.
_LAYOUTS = ((1, 1), (1, 3), (2, 3), (2, 8))


def show_holdings(
    screen: Screen, why: WhyReport, holdings: Holdings, baseline: WhyReport | None, context: Context
) -> None:
    if not screen.headers:
        show_rows(screen, why, context)
        return
    context.show_what_ifs(screen)
    view = _HoldingsScreen(why, holdings, context, short_names(why.analyzer.engine.states))
    layouts = [(len(holdings.holds), len(why.nodes))] if screen.wide else _LAYOUTS
    forms = (partial(view.show, most_holds=holds, most_rows=rows) for holds, rows in layouts)
    fit(screen, [Section.growing(forms)], HEIGHT - 1)
    if baseline:
        show_changes(screen, why, baseline, context)
    context.show_provenance(screen, gap=baseline is not None)


class _HoldingsScreen(Value):
    """Lays out the nodes that a workload or a namespace holds."""

    why: WhyReport
    holdings: Holdings
    context: Context
    names: Mapping[str, str]  # of the nodes, shortened

    def show(self, screen: Screen, most_holds: int, most_rows: int) -> None:
        why, holds, context = self.why, self.holdings.holds, self.context
        commands = InOrder(FixWriter(why.snapshot, context.kubectl_flags))
        self._show_headline(screen)
        most_pending = None if screen.wide else most_holds
        show_pending(screen, why.pending, commands.alone, context, most_pending)
        screen.blank()
        if why.pending and not why.nodes:
            return
        show_stalls(screen, why.nodes, context, shown=[hold.cause.finding for hold in holds[:most_holds]])
        show_lead(screen, why.nodes, None, context)
        for edit in (edit for group in why.pending[:most_pending] for edit in group.edits):
            commands.offer(edit)
        writer = CauseWriter(screen, commands, context, terse=not screen.wide)
        with screen.at_most(1, self.holdings.harms, "every workload at risk") as harms:
            for cause in harms:
                self._show_cause(writer, cause, ())
        with screen.at_most(most_holds, holds, "every cause") as shown:
            for hold in shown:
                self._show_cause(writer, hold.cause, hold.nodes)
        screen.blank()
        self._show_moves(screen, most_rows)
        if 0 < len(why.nodes) <= most_rows:
            screen.blank()
            show_rows(screen, why, context)
        screen.blank()
        screen.command(self._history_command(self.holdings.selections[0]), label="Past moves:")

    def _cost(self, reports: list[NodeReport]) -> str:
        prices = [report.price for report in reports]
        if not any(prices):
            return "of unknown cost"
        known = self.context.monthly(known_sum(prices))
        return f"costing over {known}" if None in prices else f"costing {known}"

    def _show_headline(self, screen: Screen) -> None:
        holdings, held, nodes = self.holdings, self.holdings.held, self.why.nodes
        whose = Span(" with ".join(map(str, holdings.selections)), "bold")
        pending = sum(group.count for group in self.why.pending)
        if pending:
            is_one_pod = [each.workload and each.workload.kind for each in holdings.selections] == ["Pod"]
            screen.text(whose, " is pending." if is_one_pod else f" has {plural(pending, 'pod')} pending.")
            whose = Span("It", "")
        if not nodes:
            if not pending:
                screen.text(whose, " has no pod on the nodes asked about.")
            return
        if held:
            share = f"{len(held):,} of its " if len(held) < len(nodes) else ""
            screen.text(whose, f" holds {share}{plural(len(nodes), 'node')}, {self._cost(held)}.")
            screen.text(self._describe_savings())
        else:
            screen.text(whose, " holds no node: no blocker is its own.")
        count = sum(len(holdings.pods_on(report)) for report in nodes)
        moving = sum(len(move.pods) for move in holdings.moves)
        if count:
            where = f"{plural(len(nodes), 'node')} {self._cost(nodes)}"
            moves = f"{moving:,} may move." if moving else "None is due to move."
            screen.text(f"It has {plural(count, 'pod')} on {where}. {moves}")

    def _describe_savings(self) -> str:
        freeable = self.holdings.freeable
        if not freeable:
            if any(report.undecided for report in self.holdings.held):
                return "What letting go would save is not known."
            return "Letting go is not known to save anything by itself."
        savings = self.context.monthly(known_sum(report.savings for report in freeable))
        if len(freeable) == 1:
            return f"Unblocked, 1 node would save {savings}, before the cost of any fix."
        return f"Unblocked, {len(freeable):,} would save up to {savings}, each taken alone."

    def _show_cause(self, writer: CauseWriter, cause: Cause, held: Sequence[NodeReport]) -> None:
        wording = cause.finding.wording(self.context)
        names = [self.names[report.state.name] for report in held]
        where = f"On {listed(names, len(names) if writer.screen.wide else 1)}." if held else ""
        writer.title(cause.finding, wording.title)
        writer.body(where, *wording.sentences)
        # What the node would save with its other blockers gone too is not this fix's result.
        outcome = held[0].outcome if held and held[0].blockers[1:] else None
        writer.fixes(cause, wording.advice, known=outcome.decision.summary if outcome else None)

    def _show_moves(self, screen: Screen, most: int) -> None:
        with screen.at_most(most, self.holdings.moves, "every pod") as moves:
            rows = []
            for move in moves:
                pods = listed([pod.name for pod in move.pods], len(move.pods) if screen.wide else 1)
                rows.append([pods, self.names[move.node.state.name], _WHEN[move.why]])
            if rows:
                screen.table(["PODS THAT MOVE", "FROM", "WHEN"], rows, elastic=0)
        if not moves and any(report.verdict == "keep" for report in self.why.nodes):
            screen.text("A node that is kept alone may later merge with others: see `plan`.", style="dim")

    def _history_command(self, selection: PodSelection) -> str:
        workload = selection.workload
        target = [f"{workload.kind.lower()}/{workload.name}"] if workload else []
        words = ["kubectl", "consolidate", "history", *target, "-n", selection.namespace, *self.context.kubectl_flags]
        return shlex.join(words)
