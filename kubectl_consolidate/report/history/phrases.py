"""The sentences and cells that the screen and the page of `history` share."""

from collections import Counter
from collections.abc import Mapping
from datetime import UTC, datetime

from kubectl_consolidate.advice.wording import FixWording, FixWriter
from kubectl_consolidate.analysis.history.causes import RemovalCause
from kubectl_consolidate.analysis.history.command import HistoryReport
from kubectl_consolidate.analysis.history.worth import SOON_AGAIN, RemovalTally, WeighedRemoval
from kubectl_consolidate.analysis.selection import PodSelection
from kubectl_consolidate.cluster.recording import LOG_KIND
from kubectl_consolidate.history.lives import NodeLife, RemovalReason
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
_EVICTORS = {
    "karpenter": "from a node not seen to go",
    "kubelet": "by the kubelet",
    "preemption": "by preemption",
    "taint": "for a taint",
    "vpa": "by the VPA",
    "other": "by another controller",
}
_EXPLANATIONS = {
    "Empty": "It had no pod that needed moving.",
    "Underutilized": "Consolidation found a cheaper place for its pods.",
    "Drifted": "It no longer matched its NodePool or node class.",
    "Expired": "It had reached its expireAfter.",
    "Interrupted": "The cloud provider took it, not consolidation.",
    "Repaired": "Node repair found it unhealthy.",
    "Unknown": "Nothing records a cause.",
}
_DAY = 86400


def moment(at: float, report: HistoryReport) -> str:
    """In UTC, with the date only if the period is longer than a day."""
    long = (report.end or at) - (report.start or at) > _DAY
    return datetime.fromtimestamp(at, UTC).strftime("%m-%d %H:%M" if long else "%H:%M")


def rough(seconds: float) -> str:
    """`6m`, where `6m40s` would claim more than matters."""
    return duration(seconds if seconds < 60 else seconds // 60 * 60)


def _by_cause(counts: Mapping[RemovalReason, int]) -> Counter[str]:
    causes: Counter[str] = Counter()
    for reason, count in counts.items():
        causes[_CAUSES[reason]] += count
    return causes


def _breakdown(causes: Counter[str]) -> str:
    if len(causes) == 1:
        return f", {next(iter(causes))}"
    return ": " + ", ".join(f"{count:,} {cause}" if count else f"none {cause}" for cause, count in causes.most_common())


def subject(report: HistoryReport) -> str:
    """Return what was asked about."""
    asked = [str(report.selection or report.node or ""), _pools_asked(report)]
    return " in ".join(filter(None, asked)) or "the cluster"


def _pools_asked(report: HistoryReport) -> str:
    pools = report.asked_pools
    return f"{verb(len(pools), 'NodePool', 'NodePools')} {listed(pools, len(pools))}" if pools else ""


def headline(report: HistoryReport) -> str:
    if report.start is None or report.end is None:
        return "There is no log and no event, so nothing tells what Karpenter did."
    if report.selection:
        return _headline_of_pods(report, report.selection, report.start, report.end)
    total, within = report.total, f"in {rough(report.end - report.start)}"
    of_pools = f" of {_pools_asked(report)}" if report.asked_pools else ""
    if not total.nodes and report.end == report.start and not report.snapshot.log:
        return "The events cover only an instant, too little to tell what Karpenter did."
    if not total.nodes:
        return f"{report.node} was not removed {within}." if report.node else f"No node{of_pools} was removed {within}."
    causes = _by_cause(total.nodes_by_reason) - Counter({_CAUSES["Empty"]: total.unused})
    causes += Counter({"never used": total.unused})
    return f"{plural(total.nodes, 'node')}{of_pools} went {within}{_breakdown(causes)}."


def _headline_of_pods(report: HistoryReport, selection: PodSelection, start: float, end: float) -> str:
    if not report.coverage.events:
        return f"Only events tell which pods Karpenter evicted, and there are none. Nothing is known of {selection}."
    covered = end - max(start, report.coverage.events[0])
    within = f"in {rough(covered)}"
    others = [each for each in report.other_evictions if each.has_event]
    causes = _by_cause(report.total.evictions_by_reason) + Counter(_EVICTORS[each.how.by] for each in others)
    count = causes.total()
    if selection.workload and selection.workload.kind == "Pod":
        # A StatefulSet's pod keeps its name, and so can be evicted again.
        times = f" {count:,} times" if count > 1 else ""
        evicted = f"was evicted{times}" if count else "was not evicted"
    else:
        evicted = f"had {plural(count, 'pod') if count else 'no pod'} evicted"
    if not count and covered <= 0:
        return f"Only events name evicted pods, and they do not reach back. Nothing is known of {selection}."
    if not count:
        return f"{subject(report)} {evicted} by Karpenter {within}."
    is_karpenters = report.total.evictions or any(each.how.by == "karpenter" for each in others)
    if not is_karpenters:
        causes["by Karpenter"] = 0
    return f"{subject(report)} {evicted} {within}{_breakdown(causes)}."


def remedy(cause: RemovalCause, fixes: FixWriter) -> tuple[str, FixWording | None]:
    """Return what to do in words, and the edit if there is one."""
    prevention = cause.prevention
    wording = fixes.word(prevention.edit) if prevention.edit else None
    return ", ".join(filter(None, (wording.summary if wording else "", prevention.advice))), wording


def explain_reason(item: WeighedRemoval) -> tuple[str, str]:
    """Return the reason for one node's removal, and what that means."""
    removal = item.removal
    sure = "" if removal.certain or removal.reason == "Unknown" else " (likely)"
    detail = f" Karpenter's word for it: {item.detail}." if item.detail else ""
    return f"{removal.reason.upper()}{sure}. ", _EXPLANATIONS[removal.reason] + detail


def facts_of(item: WeighedRemoval, context: Context, most: int) -> list[tuple[str, str]]:
    """Return what is known of one removal, by label. A list names at most so many."""
    removal, life = item.removal, item.removal.life
    gone = f"gone {duration(life.removed_at - removal.decided_at)} later" if life.removed_at else "not seen to finish"
    replacements = [f"{each.name} ({each.instance_type or 'type unknown'})" for each in removal.replaced_by]
    pods = listed([each.pod.path for each in item.evictions], most)
    saved = context.monthly(item.net_savings) if item.net_savings else "unknown"
    bought = listed([each.name for each in item.bought_back.nodes], most)
    facts = [
        ("Decided" if removal.move else "Began", f"{context.clock(removal.decided_at)}, {gone}"),
        ("Lived", "" if removal.lifetime is None else duration(removal.lifetime)),
        ("Together with", listed([each.name for each in removal.together], most)),
        ("Replaced by", listed(replacements, most)),
        ("Evicted", pods or (plural(item.pods, "pod") if item.pods else "")),
        ("Saved", saved if removal.move and not item.unused else ""),
        ("Undone by" if item.bought_back.undoes else "Then bought", bought),
    ]
    return [(label, text) for label, text in facts if text]


def describe_machine(life: NodeLife) -> str:
    return "  ".join(filter(None, (life.instance_type, life.capacity_type, life.pool and f"NodePool {life.pool}")))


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
        "unused" if item.unused else "undone" if item.bought_back.undoes else saved,
    ]


def tally_row(tally: RemovalTally, context: Context) -> list[str]:
    counts = (tally.nodes, tally.evictions, tally.moves, tally.undone)
    saved = context.column(tally.savings) + ("+?" if tally.savings and tally.unpriced else "")
    return [*(f"{count:,}" for count in counts), saved]


def describe_evidence(report: HistoryReport, hint: str = "-f also takes Karpenter's log.") -> str:
    cut = f" Removals after {moment(report.end, report)} are left out." if report.cut_short and report.end else ""
    return _describe_sources(report, hint) + cut


def _describe_sources(report: HistoryReport, hint: str) -> str:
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
    return f"{of_events if events else ''} {hint}".strip()


def provenance(context: Context) -> str:
    """A log does not say which release wrote it, and none is assumed for it."""
    if context.snapshot.pools or context.snapshot.settings.version:
        return context.provenance
    return context.provenance.replace(f" · Karpenter {context.version} (assumed)", "")
