"""What `churn` and `churn --watch` print."""

from collections import Counter
from collections.abc import Sequence
from functools import partial

from kubectl_consolidate.analysis.churn import ChurnReport, NodeChurn, WorkloadChurn
from kubectl_consolidate.analysis.scenario import Compared
from kubectl_consolidate.catalog.money import Money, known_sum
from kubectl_consolidate.cluster.recording import MarkChange, WatchEvent
from kubectl_consolidate.cluster.snapshot import Snapshot
from kubectl_consolidate.cluster.times import format_time
from kubectl_consolidate.history.resets.history import History
from kubectl_consolidate.history.resets.tracker import MAX_NODES_PER_WORKLOAD, ResetCounts
from kubectl_consolidate.report.churn import timeline
from kubectl_consolidate.report.context import Context, compared_json
from kubectl_consolidate.report.output import OutputOptions, emit
from kubectl_consolidate.report.serialiser import Json, time_json
from kubectl_consolidate.report.terminal import HEIGHT, Piece, Screen, Section, Span, fit, tell
from kubectl_consolidate.report.why.document import node_json
from kubectl_consolidate.text.phrases import listed, named
from kubectl_consolidate.text.units import duration, go_duration, plural
from kubectl_consolidate.value import Value

_FEWEST_WORKLOADS, _MOST_WORKLOADS, _WORKLOADS_SHOWN_AFTER_WATCH = 3, 6, 15
_NODES_SHOWN = 6
_INDENT = 2


def print_churn(compared: Compared[ChurnReport], context: Context, options: OutputOptions) -> None:
    emit(
        options,
        document=lambda: compared_json(compared, context, _document),
        text=ChurnScreen(compared.report, compared.baseline, context).show,
        names=(f"node/{churn.node.name}" for churn in compared.report.nodes),
    )


def _document(report: ChurnReport, context: Context) -> Json:
    items = [_item(churn, report.snapshot) for churn in report.nodes]
    entries = {"since": time_json(report.start), "workloads": report.workloads, "items": items}
    return context.document("ChurnReport", entries)


def _item(churn: NodeChurn, snapshot: Snapshot) -> Json:
    node, last = churn.node, churn.whole_history.last
    return {
        **node_json(node),
        "consolidatable": {
            "marked": node.marked_consolidatable,
            "consolidateAfterSeconds": churn.forecast.consolidate_after,
            "lastPodEventTime": last and time_json(last.at),
            "eligibleAt": time_json(churn.timer_ends_at),
            "lastResetBy": last and timeline.last_reset_json(last),
        },
        "missedReset": churn.missed_reset,
        "held": churn.forecast.starves,
        "savings": churn.savings,
        "otherBlockers": churn.other_blockers or None,
        "forecast": timeline.forecast_json(churn.forecast) if node.pool_name in snapshot.pools else None,
        **timeline.history_json(churn.history),
    }


class ChurnScreen(Value):
    """The layout of a churn report on a terminal."""

    report: ChurnReport
    baseline: ChurnReport | None
    context: Context

    def show(self, screen: Screen) -> None:
        report = self.report
        if not report.nodes:
            tell("No node that Karpenter manages matches.")
            return
        if not screen.headers:
            self._table(screen, report.workloads)
            return
        nodes = screen.sorted(report.nodes)
        if report.named or screen.wide:
            forms = [partial(self._nodes, shown=nodes)]
        else:
            eventful = [churn for churn in nodes if not churn.is_quiet]
            forms = [partial(self._nodes, shown=eventful[: bool(report.held)], brief=True)]
            forms += [partial(self._nodes, shown=eventful[:most]) for most in range(1, _NODES_SHOWN + 1)]
        # Those that hold a node come first, and are not given up for room.
        holders = sum(bool(row.nodes_held) for row in report.workloads[:_MOST_WORKLOADS])
        fewest = max(holders, _FEWEST_WORKLOADS)
        rows = [len(report.workloads)] if screen.wide else range(fewest, _MOST_WORKLOADS + 1)
        summary = Section.growing(partial(self._summary, most=most) for most in rows)
        fit(screen, [summary, Section.growing(forms)], HEIGHT - 2)  # less the provenance
        if report.snapshot.pools:
            self.context.show_provenance(screen)

    def _summary(self, screen: Screen, most: int) -> None:
        report = self.report
        if self.baseline:
            screen.text(f"As it is: {self._headline(self.baseline)}")
            self.context.show_what_ifs(screen)
        screen.text(self._headline(report), style="bold")
        shown = report.workloads[:most]
        self._table(screen, shown)
        notes = []
        if any(row.shared_savings.total for row in shown):
            notes.append("SHARED is saved only if another blocker or workload goes too.")
        if rest := report.workloads[len(shown) :]:
            resets = plural(sum(row.resets for row in rest), "reset")
            notes.append(f"{plural(len(rest), 'other workload')} caused {resets}.")
        notes += _other_causes(Counter(reset.cause for churn in report.nodes for reset in churn.history.resets))
        if notes:
            screen.text(" ".join(notes), style="dim")

    def _headline(self, report: ChurnReport) -> str:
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
            holds = f"holds {f'{len(held):,}' if held else 'none'} of {plural(len(nodes), 'node')}"
        savings = known_sum(churn.savings for churn in held)
        stake = f", with {self.context.monthly(savings)} of savings at stake" if savings.total else ""
        missed = sum(churn.missed_reset is not None for churn in nodes)
        which = "it" if len(nodes) == 1 else plural(missed, "node")
        early = f" Karpenter missed a reset, so {which} can go before consolidateAfter." if missed else ""
        return f"Pod churn {holds}{stake}.{early}"

    def _table(self, screen: Screen, rows: Sequence[WorkloadChurn]) -> None:
        def money(amount: Money) -> str:
            return self.context.column(amount) if amount.total else "-"

        columns = {
            "WORKLOAD": [named(row.workload) for row in rows],
            "RESETS": [f"{row.resets:,}" for row in rows],
            "NODES": [f"{row.nodes:,}" for row in rows],
        }
        if any(row.nodes_held for row in rows):
            columns["HOLDS"] = [f"{len(row.nodes_held):,}" for row in rows]
            columns["SAVES/MONTH"] = [money(row.savings) for row in rows]
        if any(row.shared_savings.total for row in rows):
            columns["SHARED"] = [money(row.shared_savings) for row in rows]
        if rows:
            screen.blank()
            screen.table(list(columns), zip(*columns.values(), strict=True), right=range(1, len(columns)), elastic=0)

    def _nodes(self, screen: Screen, shown: Sequence[NodeChurn], *, brief: bool = False) -> None:
        nodes, now = self.report.nodes, self.context.now
        for churn in shown:
            screen.blank()
            self._node(screen, churn, brief=brief)
        screen.blank()
        if rest := len(nodes) - len(shown):
            screen.text(f"{plural(rest, 'more node' if shown else 'node')} not shown: name one, or use -o wide.")
        if any(churn.history.resets for churn in shown):
            screen.line(timeline.LEGEND, style="dim")
        since = min((churn.history.evidence_since for churn in nodes if churn.history.evidence_since), default=None)
        recurring = any(churn.forecast.recurring for churn in nodes)
        screen.text(timeline.describe_limits(History(evidence_since=since), now, recurring=recurring), style="dim")

    def _node(self, screen: Screen, churn: NodeChurn, *, brief: bool) -> None:
        """Draw one node. A `brief` one leaves it to the table to count the resets."""
        history, forecast, now, start = churn.history, churn.forecast, self.context.now, self.report.start
        timer = forecast.consolidate_after
        setting = "" if timer is None else f"consolidateAfter {go_duration(timer)}"
        facts = "  ".join(filter(None, (churn.node.pool_name, setting)))
        screen.text(Span(churn.node.name, "bold"), f"  {facts}  ", self._status(churn), hang=_INDENT)
        if history.resets:
            timeline.show_strip(screen, churn.whole_history, timer, now, indent=_INDENT, start=start)
        if start is not None and churn.whole_history.resets and not history.resets:
            screen.text(f"No reset in the last {duration(now - start)}.", indent=_INDENT)
        elif not brief:
            screen.text(timeline.describe_resets(history, forecast, now, every=screen.wide), indent=_INDENT)
        if churn.missed_reset:
            screen.text(churn.missed_reset.wording(self.context).message, indent=_INDENT, style="warn")
        if forecast.recurring:
            screen.text(timeline.describe_forecast(forecast, now), indent=_INDENT)
        if forecast.starves:
            screen.text(self._stake(churn), indent=_INDENT)

    def _status(self, churn: NodeChurn) -> Span:
        if churn.forecast.starves:
            return Span("HELD", "bad")
        if churn.node.marked_consolidatable:
            return Span("Consolidatable", "good")
        left = (churn.timer_ends_at or 0) - self.context.now
        return Span(f"{duration(left)} to go" if left > 0 else "", "warn")

    def _stake(self, churn: NodeChurn) -> str:
        change = f"If {listed([named(ref) for ref in churn.forecast.culprits], 2)} ran elsewhere"
        if churn.other_blockers:
            change += f" and the node were not also blocked ({', '.join(churn.other_blockers)})"
        if churn.savings is None:
            return f"{change}, the saving is not known: 'why' says what is missing."
        if not churn.savings.total:
            return f"{change}, nothing would be saved: 'why' says what else keeps the node."
        return f"{change}, consolidation would save {self.context.monthly(churn.savings)}."


def show_event(screen: Screen, event: WatchEvent) -> None:
    """Print what a watch saw on one line, never wrapped, so that it can be searched for."""
    change, time = event.change, format_time(event.change.at)
    what: list[Piece]
    if isinstance(change, MarkChange):
        what = [Span("Consolidatable set", "good") if change.marked else Span("Consolidatable removed", "bad")]
    else:
        by = f" by {named(change.owner)}" if change.owner and change.owner.kind != "Pod" else ""
        what = [Span("reset", "warn"), f"{by}: {timeline.describe_reset(change)}"]
    pool = f"{event.pool}  " if screen.wide else ""
    screen.line(Span(time if screen.wide else time[11:], "dim"), f"  {pool}{event.node or event.claim}  ", *what)


def show_summary(screen: Screen, counts: ResetCounts, seconds: float) -> None:
    """Print the totals of a watch."""
    screen.line()
    screen.text(
        f"Watched for {duration(seconds)}: {plural(counts.causes.total(), 'reset')}. Consolidatable was set "
        f"{plural(counts.marks[True], 'time')} and removed {plural(counts.marks[False], 'time')}.",
        style="bold",
    )
    ranked = sorted(counts.workloads.items(), key=lambda entry: (-entry[1], entry[0]))
    shown = ranked if screen.wide else ranked[:_WORKLOADS_SHOWN_AFTER_WATCH]
    rows = []
    for ref, count in shown:
        nodes = len(counts.nodes[ref])
        rows.append((named(ref), f"{count:,}", f"{nodes}+" if nodes >= MAX_NODES_PER_WORKLOAD else str(nodes)))
    if rows:
        screen.blank()
        screen.table(("WORKLOAD", "RESETS", "NODES"), rows, right=(1, 2))
    if rest := counts.causes["pod"] - sum(count for _, count in shown):
        screen.text(f"Other workloads caused {plural(rest, 'reset')}.")
    if others := _other_causes(counts.causes):
        screen.text(" ".join(others))


def _other_causes(causes: Counter[str]) -> list[str]:
    wording = {"controller-restart": "came from a restart of Karpenter", "unknown": "had no known cause"}
    return [f"{plural(causes[cause], 'reset')} {words}." for cause, words in wording.items() if causes[cause]]
