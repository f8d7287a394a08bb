"""The screen for a workload or a namespace: what its pods hold, the fixes, and which of them move next."""

import shlex
from functools import partial

from kubectl_consolidate.advice.wording import FixWriter, InOrder
from kubectl_consolidate.analysis.selection import PodSelection
from kubectl_consolidate.analysis.why.coming_harms import Departing
from kubectl_consolidate.analysis.why.command import WhyReport
from kubectl_consolidate.analysis.why.holdings import Hold, Holdings
from kubectl_consolidate.analysis.why.reports import NodeReport
from kubectl_consolidate.catalog.money import known_sum
from kubectl_consolidate.findings.base import JustWait
from kubectl_consolidate.report.context import Context
from kubectl_consolidate.report.lead import show_lead
from kubectl_consolidate.report.terminal import HEIGHT, Screen, Section, Span, fit
from kubectl_consolidate.report.why.fixes import CLEARED_EARLIER, FixList
from kubectl_consolidate.report.why.pending import show_pending
from kubectl_consolidate.report.why.table import short_names, show_changes, show_rows, show_stalls
from kubectl_consolidate.text.phrases import listed
from kubectl_consolidate.text.units import plural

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
_INDENT = 4


def show_holdings(
    screen: Screen, why: WhyReport, holdings: Holdings, baseline: WhyReport | None, context: Context
) -> None:
    if not screen.headers:
        show_rows(screen, why, context)
        return
    context.show_what_ifs(screen)
    view = _HoldingsScreen(why, holdings, context)
    layouts = [(len(holdings.holds), len(why.nodes))] if screen.wide else _LAYOUTS
    forms = (partial(view.show, most_holds=holds, most_rows=rows) for holds, rows in layouts)
    fit(screen, [Section.growing(forms)], HEIGHT - 1)
    if baseline:
        show_changes(screen, why, baseline, context)
    context.show_provenance(screen, gap=baseline is not None)


def _whose(holdings: Holdings) -> str:
    return " with ".join(map(str, holdings.selections))


class _HoldingsScreen:
    """Lays out the nodes that a workload or a namespace holds."""

    def __init__(self, why: WhyReport, holdings: Holdings, context: Context) -> None:
        self._why = why
        self._holdings = holdings
        self._context = context
        self._names = short_names(why.node_names)

    def show(self, screen: Screen, most_holds: int, most_rows: int) -> None:
        holds = self._holdings.holds
        writer = FixWriter(self._why.snapshot, self._context.kubectl_flags)
        self._show_headline(screen)
        most_pending = None if screen.wide else most_holds
        show_pending(screen, self._why.pending, writer, self._context, most_pending)
        if self._why.pending and not self._why.nodes:
            screen.blank()
            return
        screen.blank()
        show_stalls(screen, self._why.nodes, self._context, shown=[hold.cause.finding for hold in holds[:most_holds]])
        show_lead(screen, self._why.nodes, None, self._context)
        commands = InOrder(writer)
        for edit in (edit for group in self._why.pending[:most_pending] for edit in group.edits):
            commands.offer(edit)
        self._show_harms(screen, commands)
        for hold in holds[:most_holds]:
            self._show_hold(screen, hold, commands)
        if rest := holds[most_holds:]:
            screen.text(f"and {plural(len(rest), 'more cause')}; -o wide lists them.", style="dim")
        screen.blank()
        self._show_moves(screen, most_rows)
        if 0 < len(self._why.nodes) <= most_rows:
            screen.blank()
            show_rows(screen, self._why, self._context)
        screen.blank()
        screen.command(self._history_command(self._holdings.selections[0]), label="Past moves:")

    def _cost(self, reports: list[NodeReport]) -> str:
        prices = [report.price for report in reports]
        if not any(prices):
            return "of unknown cost"
        known = self._context.monthly(known_sum(prices))
        return f"costing over {known}" if None in prices else f"costing {known}"

    def _show_headline(self, screen: Screen) -> None:
        holdings, held = self._holdings, self._holdings.held
        nodes = self._why.nodes
        whose = Span(_whose(holdings), "bold")
        pending = sum(group.count for group in self._why.pending)
        if pending:
            is_one_pod = [each.workload and each.workload.kind for each in holdings.selections] == ["Pod"]
            screen.text(whose, " is pending." if is_one_pod else f" has {plural(pending, 'pod')} pending.")
            whose = Span("It", "")
        if not nodes:
            if not pending:
                screen.text(whose, " has no pod on the nodes asked about.")
            return
        if held:
            share = (
                plural(len(held), "node") if len(held) == len(nodes) else f"{len(held):,} of its {len(nodes):,} nodes"
            )
            screen.text(whose, f" holds {share}, {self._cost(held)}.")
            screen.text(self._describe_savings())
        else:
            screen.text(whose, " holds no node: no blocker is its own.")
        count = len(holdings.pods)
        moving = sum(len(move.pods) for move in holdings.moves)
        if count:
            where = f"{plural(len(nodes), 'node')} {self._cost(nodes)}"
            moves = f"{moving:,} may move." if moving else "None is due to move."
            screen.text(f"It has {plural(count, 'pod')} on {where}. {moves}")

    def _describe_savings(self) -> str:
        freeable = self._holdings.freeable
        if not freeable:
            if any(report.undecided for report in self._holdings.held):
                return "What letting go would save is not known."
            return "Letting go is not known to save anything by itself."
        savings = self._context.monthly(known_sum(report.savings for report in freeable))
        if len(freeable) == 1:
            return f"Unblocked, 1 node would save {savings}, before the cost of any fix."
        return f"Unblocked, {len(freeable):,} would save up to {savings}, each taken alone."

    def _show_harms(self, screen: Screen, commands: InOrder) -> None:
        harms = self._holdings.harms
        shown = harms if screen.wide else harms[:1]
        for cause in shown:
            wording = cause.finding.wording(self._context)
            screen.heading(Span("!", "warn"), " ", Span(wording.title, "bold"), code=cause.finding.code)
            screen.text(" ".join(filter(None, wording.sentences)), indent=_INDENT)
            if wording.advice:
                screen.text(f"fix: {wording.advice}", indent=_INDENT, hang=2)
            FixList(screen, commands, self._context, terse=False, known=None).show(cause, with_commands=True)
        if rest := harms[len(shown) :]:
            screen.text(f"and {plural(len(rest), 'more workload')} at risk; -o wide lists them.", style="dim")

    def _show_hold(self, screen: Screen, hold: Hold, commands: InOrder) -> None:
        cause = hold.cause
        wording = cause.finding.wording(self._context)
        screen.heading(Span("✗", "bad"), " ", Span(wording.title, "bold"), code=cause.finding.code)
        names = [self._names[report.state.name] for report in hold.nodes]
        where = f"On {listed(names, len(names) if screen.wide else 1)}."
        screen.text(" ".join(filter(None, (where, *wording.sentences))), indent=_INDENT)
        if cause.cleared_earlier:
            screen.text(f"fix: {CLEARED_EARLIER}", indent=_INDENT)
        elif isinstance(wording.advice, JustWait):
            screen.text("Waiting clears this.", indent=_INDENT)
        elif wording.advice and (cause.waiting_clears or not cause.fixes):
            screen.text(f"fix: {wording.advice}", indent=_INDENT, hang=2)
        # What the node would save with its other blockers gone too is not this fix's result.
        node = hold.nodes[0]
        known = node.outcome.decision.summary if node.outcome and node.blockers[1:] else None
        FixList(screen, commands, self._context, terse=not screen.wide, known=known).show(cause, with_commands=True)

    def _show_moves(self, screen: Screen, most: int) -> None:
        moves = self._holdings.moves
        rows = [
            [
                listed([pod.name for pod in move.pods], len(move.pods) if screen.wide else 1),
                self._names[move.node.state.name],
                _WHEN[move.why],
            ]
            for move in moves[:most]
        ]
        if rows:
            screen.table(["PODS THAT MOVE", "FROM", "WHEN"], rows, elastic=0)
        if rest := moves[most:]:
            screen.text(f"and those on {plural(len(rest), 'more node')}; -o wide lists them.", style="dim")
        if not moves and any(report.verdict == "keep" for report in self._why.nodes):
            screen.text("A node that is kept alone may later merge with others: see `plan`.", style="dim")

    def _history_command(self, selection: PodSelection) -> str:
        workload = selection.workload
        target = [f"{workload.kind.lower()}/{workload.name}"] if workload else []
        words = ["kubectl", "consolidate", "history", *target, "-n", selection.namespace, *self._context.kubectl_flags]
        return shlex.join(words)
