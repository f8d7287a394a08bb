"""What `churn` prints."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import partial

from kubectl_consolidate.analysis.churn import ChurnReport
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.history.resets.ranking import NodeChurn, PotentialSavings, WorkloadChurn
from kubectl_consolidate.report.churn.timeline import (
    ASSUMPTION,
    LEGEND,
    describe_evidence,
    describe_forecast,
    describe_other_causes,
    describe_resets,
    show_strip,
)
from kubectl_consolidate.report.context import Context
from kubectl_consolidate.report.terminal import HEIGHT, Screen, Section, Span, fit
from kubectl_consolidate.text.phrases import listed, named
from kubectl_consolidate.text.units import duration, go_duration, money, monthly, plural
from kubectl_consolidate.value import replace

_WORKLOADS_SHOWN = 6
_NODES_SHOWN = 6
_INDENT = 2


def headline(report: ChurnReport, context: Context) -> str:
    nodes, held = report.nodes, report.held
    if not report.snapshot.pools:
        resets = sum(len(churn.history.resets) for churn in nodes)
        return f"{plural(resets, 'reset')} on {plural(len(nodes), 'node')}."
    unread = [f"{kind}s" for kind in ("Event", "CronJob") if kind in report.snapshot.unreadable]
    if unread and not held:
        return f"We see no node held by pod churn, but could not read {listed(unread)}."
    if len(nodes) == 1:
        holds = "holds this node" if held else "does not hold this node"
    else:
        count = f"{len(held):,}" if held else "none"
        holds = f"holds {count} of {plural(len(nodes), 'node')}"
    savings = report.savings_at_stake
    stake = (
        f", with {_mark(held, context)}{monthly(savings, context.source.currency)} of savings at stake"
        if savings
        else ""
    )
    missed = sum(churn.missed_reset is not None for churn in nodes)
    which = "it" if len(nodes) == 1 else plural(missed, "node")
    early = f" Karpenter missed a reset, so {which} can go before consolidateAfter." if missed else ""
    return f"Pod churn {holds}{stake}.{early}"


class ChurnScreen:
    """Lays out a churn report on a terminal."""

    def __init__(self, report: ChurnReport, context: Context) -> None:
        self._report = report
        self._context = context
        self._now = context.now
        self._currency = context.source.currency

    def show(self, screen: Screen, baseline: ChurnReport | None) -> None:
        if not screen.headers:
            self._show_workloads(screen)
            return
        count = len(self._report.nodes)
        counts = [count] if self._report.named or screen.wide else range(bool(self._report.held), _NODES_SHOWN + 1)
        ordered = screen.sorted(self._report.nodes)
        nodes = Section.growing(partial(self._show_nodes, ordered=ordered, most=most) for most in counts)
        fit(screen, [Section(partial(self._show_summary, baseline=baseline)), nodes], HEIGHT - 2)  # less the provenance

    def _show_summary(self, screen: Screen, baseline: ChurnReport | None) -> None:
        if baseline:
            screen.text(f"As it is: {headline(baseline, self._context)}")
            self._context.show_what_ifs(screen)
        screen.text(headline(self._report, self._context), style="bold")
        self._show_workloads(screen)

    def _show_nodes(self, screen: Screen, ordered: Sequence[NodeChurn], most: int) -> None:
        shown = ordered[:most]
        for churn in shown:
            screen.blank()
            self._show_node(screen, churn)
        screen.blank()
        if rest := len(ordered) - len(shown):
            screen.text(f"{plural(rest, 'more node' if shown else 'node')} not shown: name one, or use -o wide.")
        if any(churn.history.resets for churn in shown):
            screen.line(LEGEND, style="dim")
        caveats = [ASSUMPTION] if any(churn.forecast.recurring for churn in self._report.nodes) else []
        if self._report.nodes:
            furthest = min(self._report.nodes, key=lambda churn: churn.history.evidence_since or self._now).history
            caveats.append(describe_evidence(replace(furthest, whole_life=False), self._now))
        screen.text(" ".join(caveats), style="dim")

    def _show_workloads(self, screen: Screen) -> None:
        shown = (
            self._report.workloads if screen.wide or not screen.headers else self._report.workloads[:_WORKLOADS_SHOWN]
        )
        columns: dict[str, Callable[[WorkloadChurn], str]] = {
            "WORKLOAD": lambda row: named(row.workload),
            "RESETS": lambda row: f"{row.resets:,}",
            "NODES": lambda row: f"{row.nodes:,}",
        }
        if any(row.held for row in shown):
            columns["HOLDS"] = lambda row: f"{len(row.held):,}"
            columns["SAVES/MONTH"] = lambda row: self._money(row.savings, row)
        if shared := any(row.shared_savings for row in shown):
            columns["SHARED"] = lambda row: self._money(row.shared_savings, row)
        if shown:
            screen.blank()
            rows = ([cell(row) for cell in columns.values()] for row in shown)
            screen.table(list(columns), rows, right=range(1, len(columns)))
        if not screen.headers:
            return
        notes = ["SHARED is saved only if another blocker or workload goes too."] if shared else []
        if rest := self._report.workloads[len(shown) :]:
            resets = plural(sum(row.resets for row in rest), "reset")
            notes.append(f"{plural(len(rest), 'other workload')} caused {resets}.")
        causes: Counter[str] = Counter(reset.cause for churn in self._report.nodes for reset in churn.history.resets)
        if others := describe_other_causes(causes):
            notes.append(others)
        if notes:
            screen.text(" ".join(notes), style="dim")

    def _show_node(self, screen: Screen, churn: NodeChurn) -> None:
        node, history, forecast = churn.node, churn.history, churn.forecast
        timer = forecast.consolidate_after
        setting = "" if timer is None else f"consolidateAfter {go_duration(timer)}"
        facts = "  ".join(filter(None, ("", node.pool_name, setting)))
        screen.text(Span(node.name, "bold"), f"  {facts}  ", self._status(churn), hang=_INDENT)
        if history.resets:
            show_strip(screen, churn.whole_history, timer, self._now, indent=_INDENT, start=self._report.start)
            screen.text(describe_resets(history, forecast, self._now, every=screen.wide), indent=_INDENT)
        elif churn.whole_history.last and self._report.start is not None:
            screen.text(f"No reset in the last {duration(self._now - self._report.start)}.", indent=_INDENT)
        else:
            screen.text(describe_resets(history, forecast, self._now), indent=_INDENT)
        if churn.missed_reset:
            screen.text(churn.missed_reset.wording(self._context).message, indent=_INDENT, style="warn")
        if forecast.recurring:
            screen.text(describe_forecast(forecast, self._now), indent=_INDENT)
        if churn.potential:
            screen.text(self._stake(churn.potential, forecast.culprits), indent=_INDENT)

    def _status(self, churn: NodeChurn) -> Span:
        if churn.forecast.starves:
            return Span("HELD", "bad")
        if churn.node.marked_consolidatable:
            return Span("Consolidatable", "good")
        runs_out_at = churn.timer_ends_at
        if runs_out_at is None or runs_out_at <= self._now:
            return Span("")
        return Span(f"{duration(runs_out_at - self._now)} to go", "warn")

    def _stake(self, potential: PotentialSavings, culprits: Sequence[Ref]) -> str:
        savings, blockers = potential.savings, potential.other_blockers
        change = f"If {listed([named(ref) for ref in culprits], 2)} ran elsewhere"
        if blockers:
            change += f" and the node were not also blocked ({', '.join(blockers)})"
        if savings is None:
            return f"{change}, the saving is not known: 'why' says what is missing."
        if not savings:
            return f"{change}, nothing would be saved: 'why' says what else keeps the node."
        figure = self._context.mark(potential.amount) + monthly(savings, self._currency)
        return f"{change}, consolidation would save {figure}."

    def _money(self, hourly: float, row: WorkloadChurn) -> str:
        held = (churn for churn in self._report.held if churn.node.name in row.held)
        return _mark(held, self._context) + money(hourly, self._currency) if hourly else "-"


def _mark(nodes: Iterable[NodeChurn], context: Context) -> str:
    return context.mark(*(churn.potential.amount for churn in nodes if churn.potential))
