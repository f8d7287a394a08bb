"""The sentences and cells that the screen and the page of `history` share."""

from collections import Counter
from collections.abc import Mapping
from datetime import UTC, datetime

from kubectl_consolidate.analysis.history.command import HistoryReport
from kubectl_consolidate.analysis.history.worth import SOON_AGAIN, RemovalTally, WeighedRemoval
from kubectl_consolidate.cluster.controller_log import LOG_KIND
from kubectl_consolidate.history.lives import RemovalReason
from kubectl_consolidate.history.patterns import SHORT_LIFE
from kubectl_consolidate.report.context import Context
from kubectl_consolidate.text.phrases import listed, named, verb
from kubectl_consolidate.text.units import duration, plural

REMOVAL_COLUMNS = ("WHEN", "REASON", "NODE", "LIVED", "REPLACED BY", "PODS", "SAVED/MO")
TALLY_COLUMNS = ("NODES", "EVICTIONS", "MOVES", "UNDONE", "SAVED/MO")
_CAUSES = {
    "Empty": "by consolidation",
    "Underutilized": "by consolidation",
    "Drifted": "by drift",
    "Expired": "by expiry",
    "Interrupted": "by interruption",
    "Repaired": "by repair",
    "Unknown": "for no recorded cause",
}
_DAY = 86400


def moment(at: float, report: HistoryReport) -> str:
    """In UTC, with the date only if the period is longer than a day."""
    long = (report.end or at) - (report.start or at) > _DAY
    return datetime.fromtimestamp(at, UTC).strftime("%m-%d %H:%M" if long else "%H:%M")


def rough(seconds: float) -> str:
    """`6m`, where `6m40s` would claim more than matters."""
    return duration(seconds if seconds < 60 else seconds // 60 * 60)


def _causes(counts: Mapping[RemovalReason, int]) -> str:
    causes: Counter[str] = Counter()
    for reason, count in counts.items():
        causes[_CAUSES[reason]] += count
    if len(causes) == 1:
        return f", {next(iter(causes))}"
    return ": " + ", ".join(f"{count:,} {cause}" for cause, count in causes.most_common())


def headline(report: HistoryReport) -> str:
    if report.start is None or report.end is None:
        return "There is no log and no event, so nothing tells what Karpenter did."
    total, within = report.total, f"in {rough(report.end - report.start)}"
    if report.selection and not report.coverage.events:
        return f"Only events tell which pods were evicted, and there are none. Nothing is known of {report.selection}."
    if report.selection and report.coverage.events:
        within = f"in {rough(report.end - max(report.start, report.coverage.events[0]))}"
        if report.selection.workload and report.selection.workload.kind == "Pod":
            # A StatefulSet's pod keeps its name, and so can be evicted again.
            times = f" {total.evictions:,} times" if total.evictions > 1 else ""
            evicted = f"was evicted{times}" if total.evictions else "was not evicted"
        else:
            evicted = f"had {plural(total.evictions, 'pod') if total.evictions else 'no pod'} evicted"
        if not total.evictions:
            return f"{report.selection} {evicted} by Karpenter {within}."
        return f"{report.selection} {evicted} {within}{_causes(total.evictions_by_reason)}."
    if not total.nodes:
        return f"{report.node} was not removed {within}." if report.node else f"No node was removed {within}."
    return f"{plural(total.nodes, 'node')} went {within}{_causes(total.nodes_by_reason)}."


def describe_worth(total: RemovalTally, context: Context) -> str:
    if not total.moves:
        return ""
    evicted = f" and evicted {plural(total.move_evictions, 'pod')}" if total.move_evictions else ""
    text = f"Consolidation made {plural(total.moves, 'move')}{evicted}."
    those = verb(total.moves, "It", "They")
    if total.bought_back:
        undid = f", which undid {plural(total.undone, 'move')}" if total.undone else ""
        were = verb(total.bought_back, "was", "were")
        text += f" {plural(total.bought_back, 'node')} {were} bought soon after{undid}."
        those = verb(total.moves, "The move", "The moves")
    if total.savings is None:
        cause = "only Karpenter's log has the removed nodes' types" if total.untyped else "some nodes have no price"
        return f"{text} What {those.lower()} saved is unknown: {cause}."
    if total.savings.total < 0:
        worth = f"cost {context.monthly(total.savings.times(-1))} more"
    else:
        worth = f"saved {context.monthly(total.savings)}"
    more = f", not counting {total.unpriced:,} with no price" if total.unpriced else ""
    if total.bought_back:
        return f"{text} Net of that, {those.lower()} {worth}{more}."
    return f"{text} {those} {worth}{' in all' if total.moves > 1 else ''}{more}."


def signs_of_excess(report: HistoryReport, context: Context) -> list[str]:
    signs = []
    if report.cascades:
        longest = report.cascades[0]
        saving = f", to save {context.monthly(longest.savings)}" if longest.savings else ""
        others = f" (the longest of {len(report.cascades):,})" if len(report.cascades) > 1 else ""
        signs.append(
            f"A cascade{others}: {len(longest.moves):,} replacements in a row, each new node replaced after about "
            f"{rough(longest.typical_life)}{saving}."
            + (" No minimum saving applies: any cheaper node will do." if report.no_minimum_saving else "")
        )
    total = report.total
    if total.short_lived:
        signs.append(f"{plural(total.short_lived, 'consolidated node')} lived under {duration(SHORT_LIFE)}.")
    worst = [f"{named(ref)} ({tally.evictions:,})" for ref, tally in report.workloads.items() if tally.nodes > 2]
    if worst and not (report.selection and report.selection.workload):
        signs.append(f"Most evicted: {listed(worst, 2)}.")
    if total.evicted_soon_again > 1:
        signs.append(f"{total.evicted_soon_again:,} pods were evicted within {duration(SOON_AGAIN)} of being placed.")
    if report.rolled_back:
        signs.append(f"{plural(report.rolled_back, 'command')} {verb(report.rolled_back, 'was', 'were')} rolled back.")
    return signs


def reason_cell(item: WeighedRemoval) -> str:
    removal = item.removal
    return removal.reason if removal.certain or removal.reason == "Unknown" else f"{removal.reason}?"


def removal_row(item: WeighedRemoval, report: HistoryReport, context: Context, *, whole_names: bool) -> list[str]:
    removal, life = item.removal, item.removal.life
    replacements = [each.instance_type or each.claim for each in removal.replaced_by]
    lived = "going" if life.removed_at is None and life.state else "?"
    saved = context.column(item.net_savings) if removal.move else "-"
    return [
        moment(removal.decided_at, report),
        reason_cell(item),
        life.name if whole_names else life.name.partition(".")[0],
        lived if removal.lifetime is None else rough(removal.lifetime),
        listed(replacements, 1) or ("?" if removal.move and removal.move.replaces else "-"),
        "?" if item.pods is None else f"{item.pods:,}",
        "undone" if item.bought_back.undoes else saved,
    ]


def tally_row(tally: RemovalTally, context: Context) -> list[str]:
    counts = (tally.nodes, tally.evictions, tally.moves, tally.undone)
    saved = context.column(tally.savings) + ("+?" if tally.savings and tally.unpriced else "")
    return [*(f"{count:,}" for count in counts), saved]


def describe_evidence(report: HistoryReport) -> str:
    cut = " Removals after --now are left out." if report.cut_short else ""
    return _describe_sources(report) + cut


def _describe_sources(report: HistoryReport) -> str:
    def stretch(start: float, end: float) -> str:
        first, last = (datetime.fromtimestamp(at, UTC) for at in (start, end))
        return f"{first:%Y-%m-%d %H:%M} to {last:{'%H:%M' if first.date() == last.date() else '%Y-%m-%d %H:%M'}} UTC"

    snapshot, events = report.snapshot, report.coverage.events
    of_events = f"Events cover {stretch(*events)}." if events else "No events name the pods."
    if log := snapshot.log:
        skipped = f" ({plural(log.skipped, 'line')} skipped)" if log.skipped else ""
        if events and abs(events[0] - log.start) < 60 and abs(events[1] - log.end) < 60:
            return f"The log{skipped} and events cover {stretch(log.start, log.end)}."
        return f"The log covers {stretch(log.start, log.end)}{skipped}. {of_events}"
    if permission := snapshot.unreadable.get(LOG_KIND):
        return (
            f"{of_events if events else ''} The log goes further back, but needs permission to {permission}.".lstrip()
        )
    return f"{of_events if events else ''} -f also takes Karpenter's log.".lstrip()


def provenance(context: Context) -> str:
    """A log does not say which release wrote it, and none is assumed for it."""
    if context.snapshot.pools or context.snapshot.settings.version:
        return context.provenance
    return context.provenance.replace(f" · Karpenter {context.version} (assumed)", "")
