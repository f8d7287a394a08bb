"""What `churn` prints."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

from kubectl_consolidate.churn.ranking import NodeChurn, PotentialSavings, WorkloadChurn, ranked_workloads
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.times import format_time
from kubectl_consolidate.disruption.blockers import timer_ends_at
from kubectl_consolidate.findings.phrases import listed, named
from kubectl_consolidate.findings.units import duration, go_duration, money, monthly, plural
from kubectl_consolidate.report.churn.document import forecast_json, history_json, last_reset_json
from kubectl_consolidate.report.churn.timeline import (
    ASSUMPTION,
    LEGEND,
    describe_evidence,
    describe_forecast,
    describe_other_causes,
    describe_resets,
    show_strip,
)
from kubectl_consolidate.report.context import Context, Json
from kubectl_consolidate.report.terminal import Screen, Span
from kubectl_consolidate.report.why.document import node_json

_WORKLOADS_SHOWN = 10
_NODES_SHOWN = 20
_INDENT = 2


class ChurnReport:
    """`start` is where --since begins. The nodes' histories are already cut to it."""

    def __init__(self, nodes: Sequence[NodeChurn], context: Context, start: float | None) -> None:
        self.nodes = sorted(nodes, key=_urgency)
        self.workloads = ranked_workloads(nodes)
        self._context = context
        self._now = context.now
        self._currency = context.source.currency
        self._start = start

    def document(self) -> Json:
        return {
            **self._context.header("ChurnReport"),
            **({} if self._start is None else {"since": format_time(self._start)}),
            "workloads": [_workload_json(row) for row in self.workloads],
            "items": [_node_json(churn, self._context) for churn in self.nodes],
        }

    def headline(self) -> str:
        if not self._context.snapshot.pools:
            resets = sum(len(churn.history.resets) for churn in self.nodes)
            return f"{plural(resets, 'reset')} on {plural(len(self.nodes), 'node')}."
        held = [churn for churn in self.nodes if churn.forecast.starves]
        unread = [kind for kind in ("Event", "CronJob") if kind in self._context.snapshot.unreadable]
        if unread and not held:
            return f"We see no node held by pod churn, but could not read {listed([f'{kind}s' for kind in unread])}."
        if len(self.nodes) == 1:
            holds = "holds this node" if held else "does not hold this node"
        else:
            holds = f"holds {f'{len(held):,}' if held else 'none'} of {plural(len(self.nodes), 'node')}"
        savings = sum(churn.prospect.savings or 0 for churn in held if churn.prospect)
        stake = f", with {monthly(savings, self._currency)} of savings at stake" if savings else ""
        return f"Pod churn {holds}{stake}."

    def show(self, screen: Screen, *, every_node: bool, baseline: "ChurnReport | None" = None) -> None:
        if not screen.headers:
            self._show_workloads(screen)
            return
        if baseline:
            screen.text(f"As it is: {baseline.headline()}")
            screen.text(f"What if {' and '.join(self._context.what_ifs)}:", style="warn")
        screen.text(self.headline(), style="bold")
        self._show_workloads(screen)
        ordered = screen.sorted(self.nodes)
        shown = ordered if every_node or screen.wide else ordered[:_NODES_SHOWN]
        for churn in shown:
            screen.blank()
            self._show_node(screen, churn)
        screen.blank()
        if rest := len(ordered) - len(shown):
            screen.text(f"{plural(rest, 'more node')} not shown: name one, or use -o wide.")
        if any(churn.history.resets for churn in shown):
            screen.line(LEGEND, style="dim")
        caveats = [ASSUMPTION] * any(churn.forecast.recurring for churn in self.nodes)
        if self.nodes:
            furthest = min(self.nodes, key=lambda churn: churn.history.evidence_since or self._now).history
            caveats.append(describe_evidence(replace(furthest, whole_life=False), self._now))
        screen.text(" ".join(caveats), style="dim")

    def _show_workloads(self, screen: Screen) -> None:
        shown = self.workloads if screen.wide or not screen.headers else self.workloads[:_WORKLOADS_SHOWN]
        columns: dict[str, Callable[[WorkloadChurn], str]] = {
            "WORKLOAD": lambda row: named(row.workload),
            "RESETS": lambda row: f"{row.resets:,}",
            "NODES": lambda row: f"{row.nodes:,}",
        }
        if any(row.held for row in shown):
            columns["HOLDS"] = lambda row: f"{len(row.held):,}"
            columns["SAVES/MONTH"] = lambda row: self._money(row.savings)
        if shared := any(row.shared_savings for row in shown):
            columns["SHARED"] = lambda row: self._money(row.shared_savings)
        if shown:
            screen.blank()
            rows = ([cell(row) for cell in columns.values()] for row in shown)
            screen.table(list(columns), rows, right=range(1, len(columns)))
        if not screen.headers:
            return
        notes = ["SHARED is saved only if another blocker or workload goes too."] * shared
        if rest := self.workloads[len(shown) :]:
            resets = plural(sum(row.resets for row in rest), "reset")
            notes.append(f"{plural(len(rest), 'other workload')} caused {resets}.")
        causes: Counter[str] = Counter(reset.cause for churn in self.nodes for reset in churn.history.resets)
        if notes := [*notes, *filter(None, [describe_other_causes(causes)])]:
            screen.text(" ".join(notes), style="dim")

    def _show_node(self, screen: Screen, churn: NodeChurn) -> None:
        node, history, forecast = churn.node, churn.history, churn.forecast
        timer = forecast.consolidate_after
        setting = "" if timer is None else f"consolidateAfter {go_duration(timer)}"
        facts = "  ".join(filter(None, ("", node.pool_name, setting)))
        screen.text(Span(node.name, "bold"), f"  {facts}  ", self._status(churn), hang=_INDENT)
        if history.resets:
            show_strip(screen, churn.whole_history, timer, self._now, indent=_INDENT, start=self._start)
            screen.text(describe_resets(history, forecast, self._now, every=screen.wide), indent=_INDENT)
        elif churn.whole_history.last and self._start is not None:
            screen.text(f"No reset in the last {duration(self._now - self._start)}.", indent=_INDENT)
        else:
            screen.text(describe_resets(history, forecast, self._now), indent=_INDENT)
        if forecast.recurring:
            screen.text(describe_forecast(forecast, self._now), indent=_INDENT)
        if churn.prospect:
            screen.text(self._stake(churn.prospect, forecast.culprits), indent=_INDENT)

    def _status(self, churn: NodeChurn) -> Span:
        if churn.forecast.starves:
            return Span("HELD", "bad")
        if churn.node.marked_consolidatable:
            return Span("Consolidatable", "good")
        runs_out_at = timer_ends_at(churn.node, churn.forecast.consolidate_after)
        if runs_out_at is None or runs_out_at <= self._now:
            return Span("")
        return Span(f"{duration(runs_out_at - self._now)} to go", "warn")

    def _stake(self, prospect: PotentialSavings, culprits: Sequence[Ref]) -> str:
        savings, blockers = prospect
        change = f"If {listed([named(ref) for ref in culprits], 2)} ran elsewhere"
        if blockers:
            change += f" and the node were not also blocked ({', '.join(blockers)})"
        if savings is None:
            return f"{change}, the saving is not known: 'why' says what is missing."
        if not savings:
            return f"{change}, nothing would be saved: 'why' says what else keeps the node."
        return f"{change}, consolidation would save {monthly(savings, self._currency)}."

    def _money(self, hourly: float) -> str:
        return money(hourly, self._currency) if hourly else "-"


def _urgency(churn: NodeChurn) -> tuple[bool, float, bool, int, str]:
    savings = churn.prospect.savings or 0 if churn.prospect else 0
    forecast = churn.forecast
    return not forecast.starves, -savings, not forecast.recurring, -len(churn.history.resets), churn.node.name


def _workload_json(row: WorkloadChurn) -> Json:
    return {
        "workload": str(row.workload),
        "resets": row.resets,
        "nodes": row.nodes,
        "nodesHeld": sorted(row.held),
        "savings": round(row.savings, 12),
        "sharedSavings": round(row.shared_savings, 12),
    }


def _node_json(churn: NodeChurn, context: Context) -> Json:
    node, last, timer = churn.node, churn.whole_history.last, churn.forecast.consolidate_after
    savings, blockers = churn.prospect or (None, ())
    facts = {
        "consolidatable": {
            "marked": node.marked_consolidatable,
            "consolidateAfterSeconds": timer,
            "lastPodEventTime": last and format_time(last.at),
            "eligibleAt": timer_ends_at(node, timer),
            "lastResetBy": last and last_reset_json(last),
        },
        "held": churn.forecast.starves,
        "savings": savings,
        "otherBlockers": blockers or None,
    }
    forecast = {"forecast": forecast_json(churn.forecast)} if node.pool_name in context.snapshot.pools else {}
    return {**node_json(node), **context.data(facts), **forecast, **history_json(churn.history)}
