"""What `churn --watch` prints."""

from kubectl_consolidate.cluster.recording import MarkChange, Reset, WatchEvent
from kubectl_consolidate.cluster.times import format_time
from kubectl_consolidate.history.resets.tracker import MAX_NODES_PER_WORKLOAD, ResetCounts
from kubectl_consolidate.report.churn.timeline import describe_other_causes, describe_reset
from kubectl_consolidate.report.terminal import Piece, Screen, Span
from kubectl_consolidate.text.phrases import named
from kubectl_consolidate.text.units import duration, plural

_WORKLOADS_SHOWN = 15


def show_event(screen: Screen, event: WatchEvent) -> None:
    """One line, never wrapped, so that it can be searched for."""
    change = event.change
    time = format_time(change.at)
    what = _mark(change) if isinstance(change, MarkChange) else _reset(change)
    pool = f"{event.pool}  " if screen.wide else ""
    screen.line(Span(time if screen.wide else time[11:], "dim"), f"  {pool}{event.node or event.claim}  ", *what)


def show_summary(screen: Screen, counts: ResetCounts, seconds: float) -> None:
    screen.line()
    screen.text(
        f"Watched for {duration(seconds)}: {plural(counts.causes.total(), 'reset')}. Consolidatable was set "
        f"{plural(counts.marks[True], 'time')} and removed {plural(counts.marks[False], 'time')}.",
        style="bold",
    )
    ranked = sorted(counts.workloads.items(), key=lambda entry: (-entry[1], entry[0]))
    shown = ranked if screen.wide else ranked[:_WORKLOADS_SHOWN]
    if shown:
        screen.blank()
        rows = [(named(ref), f"{count:,}", _node_count(len(counts.nodes[ref]))) for ref, count in shown]
        screen.table(("WORKLOAD", "RESETS", "NODES"), rows, right=(1, 2))
    if rest := counts.causes["pod"] - sum(count for _, count in shown):
        screen.text(f"Other workloads caused {plural(rest, 'reset')}.")
    if others := describe_other_causes(counts.causes):
        screen.text(others)


def _mark(change: MarkChange) -> list[Piece]:
    return [Span("Consolidatable set", "good") if change.marked else Span("Consolidatable removed", "bad")]


def _reset(reset: Reset) -> list[Piece]:
    by = f" by {named(reset.owner)}" if reset.owner and reset.owner.kind != "Pod" else ""
    return [Span("reset", "warn"), f"{by}: {describe_reset(reset)}"]


def _node_count(count: int) -> str:
    return f"{count}+" if count >= MAX_NODES_PER_WORKLOAD else str(count)
