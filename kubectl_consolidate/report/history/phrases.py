"""The sentences and cells that the screen and the page of `history` share."""

from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime

from kubectl_consolidate.advice.wording import FixWording, FixWriter
from kubectl_consolidate.analysis.history.causes import RemovalCause
from kubectl_consolidate.analysis.history.command import HistoryReport, HistoryScope
from kubectl_consolidate.analysis.history.worth import SHORT_LIFE, SOON_AGAIN, RemovalTally, WeighedRemoval
from kubectl_consolidate.analysis.selection import PodSelection
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.recording import ControllerLog, Period
from kubectl_consolidate.history.lives import NodeLife, RemovalReason
from kubectl_consolidate.history.removals import Removal
from kubectl_consolidate.report.context import Context
from kubectl_consolidate.text.phrases import counted, listed, named, verb
from kubectl_consolidate.text.units import duration, plural

REMOVAL_COLUMNS = ("WHEN", "REASON", "NODE", "LIVED", "REPLACED BY", "PODS", "SAVED/MO")
TALLY_COLUMNS = ("NODES", "EVICTIONS", "MOVES", "UNDONE", "SAVED/MO")
# For each reason: its words in a headline, and what it means for one node.
_REASONS = {
    "Empty": ("by consolidation", "It had no pod that needed moving."),
    "Underutilized": ("by consolidation", "Consolidation found a cheaper place for its pods."),
    "Drifted": ("by drift", "It no longer matched its NodePool or node class."),
    "Expired": ("by expiry", "It had reached its expireAfter."),
    "Interrupted": ("by interruption", "The cloud provider took it, not consolidation."),
    "Repaired": ("by repair", "Node repair found it unhealthy."),
    "Unknown": ("for no recorded cause", "Nothing records a cause."),
}
_EVICTORS = {
    "karpenter": "from a node not seen to go",
    "kubelet": "by the kubelet",
    "preemption": "by preemption",
    "taint": "for a taint",
    "vpa": "by the VPA",
    "other": "by another controller",
}
_DAY = 86400


def moment(at: float, scope: HistoryScope) -> str:
    """Return a time in UTC, with the date only if the period is longer than a day."""
    return datetime.fromtimestamp(at, UTC).strftime("%m-%d %H:%M" if scope.end - scope.start > _DAY else "%H:%M")


def _rough(seconds: float) -> str:
    """Return `6m`, where `6m40s` would claim more than matters."""
    return duration(seconds if seconds < 60 else seconds // 60 * 60)


def subject(scope: HistoryScope) -> str:
    """Return what was asked about."""
    return " in ".join(filter(None, (str(scope.selection or scope.node or ""), _pools_asked(scope)))) or "the cluster"


def _pools_asked(scope: HistoryScope) -> str:
    pools = scope.pools
    return f"{verb(len(pools), 'NodePool', 'NodePools')} {listed(pools, len(pools))}" if pools else ""


def headline(report: HistoryReport) -> str:
    scope, total = report.scope, report.total
    if not scope.end:
        return "There is no log and no event, so nothing tells what Karpenter did."
    if scope.selection:
        return _headline_of_pods(report, scope.selection)
    within = f"in {_rough(scope.end - scope.start)}"
    of_pools = f" of {_pools_asked(scope)}" if scope.pools else ""
    if total.nodes:
        causes = _by_cause(total.nodes_by_reason)
        causes.update({"by consolidation": -total.never_used, "never used": total.never_used})
        return f"{plural(total.nodes, 'node')}{of_pools} went {within}{_breakdown(+causes)}."
    if scope.end == scope.start and not report.snapshot.log:
        return "The events cover only an instant, too little to tell what Karpenter did."
    return f"{scope.node} was not removed {within}." if scope.node else f"No node{of_pools} was removed {within}."


def _headline_of_pods(report: HistoryReport, selection: PodSelection) -> str:
    scope, others = report.scope, [each.how.by for each in report.other_evictions if each.has_event]
    covered = scope.end - max(scope.start, scope.events.start) if scope.events else 0
    causes = _by_cause(report.total.evictions_by_reason) + Counter(_EVICTORS[by] for by in others)
    count = causes.total()
    if not scope.events or (not count and covered <= 0):
        return f"Only events name evicted pods, and none reaches back. Nothing is known of {selection}."
    if selection.workload and selection.workload.kind == "Pod":
        # A StatefulSet's pod keeps its name, and so can be evicted again.
        evicted = {0: "was not evicted", 1: "was evicted"}.get(count, f"was evicted {count:,} times")
    else:
        evicted = f"had {plural(count, 'pod') if count else 'no pod'} evicted"
    if not count:
        return f"{subject(scope)} {evicted} by Karpenter in {_rough(covered)}."
    if not report.total.evictions and "karpenter" not in others:
        causes["by Karpenter"] = 0
    return f"{subject(scope)} {evicted} in {_rough(covered)}{_breakdown(causes)}."


def _by_cause(counts: Mapping[RemovalReason, int]) -> Counter[str]:
    causes: Counter[str] = Counter()
    for reason, count in counts.items():
        causes[_REASONS[reason][0]] += count
    return causes


def _breakdown(causes: Counter[str]) -> str:
    if len(causes) == 1:
        return f", {next(iter(causes))}"
    return ": " + ", ".join(f"{count:,} {cause}" if count else f"none {cause}" for cause, count in causes.most_common())


def summary(report: HistoryReport, context: Context) -> Iterator[str]:
    """Yield what consolidation was worth, and then the signs that it does too much, the weightiest first."""
    total, selection = report.total, report.scope.selection
    if total.moves:
        yield _describe_worth(total, context)
    if report.cascades:
        longest = report.cascades[0]
        others = f" (the longest of {len(report.cascades):,})" if len(report.cascades) > 1 else ""
        saving = f", to save {context.monthly(longest.savings)}" if longest.savings else ""
        reason = "" if longest.has_minimum_saving else " No minimum saving applies: any cheaper node will do."
        yield (
            f"A cascade{others}: {longest.moves:,} replacements in a row, each new node replaced after about "
            f"{_rough(longest.typical_lifetime)}{saving}.{reason}"
        )
    if total.short_lived:
        yield f"{plural(total.short_lived, 'consolidated node')} lived under {duration(SHORT_LIFE)}."
    worst = [f"{named(ref)} ({tally.evictions:,})" for ref, tally in report.workloads.items() if tally.nodes > 2]
    if worst and not (selection and selection.workload):
        yield f"Most evicted: {listed(worst, 2)}."
    if total.evicted_soon_again > 1:
        yield f"{total.evicted_soon_again:,} pods were evicted within {duration(SOON_AGAIN)} of being placed."
    if report.rolled_back:
        yield f"{counted(report.rolled_back, 'command', 'was', 'were')} rolled back."


def _describe_worth(total: RemovalTally, context: Context) -> str:
    evicted = f" and evicted {plural(total.move_evictions, 'pod')}" if total.move_evictions else ""
    text = f"Consolidation made {plural(total.moves, 'move')}{evicted}."
    if total.bought_back:
        undid = f", which undid {plural(total.undone, 'move')}" if total.undone else ""
        text += f" {counted(total.bought_back, 'node', 'was', 'were')} bought soon after{undid}."
    if total.savings is None:
        cause = "only Karpenter's log has the removed nodes' types" if total.untyped else "some nodes have no price"
        return f"{text} The saving is unknown: {cause}."
    more = f", not counting {plural(total.unpriced_moves, 'move')} with no price" if total.unpriced_moves else ""
    if total.savings.total < 0:
        return f"{text} The net loss is {context.monthly(total.savings.times(-1))}{more}."
    return f"{text} The net saving is {context.monthly(total.savings)}{more}."


def remedy(cause: RemovalCause, fixes: FixWriter) -> tuple[str, FixWording | None]:
    """Return what to do in words, and the edit if there is one."""
    wording = fixes.word(cause.edit) if cause.edit else None
    return ", ".join(filter(None, (wording.summary if wording else "", cause.advice))), wording


def describe_machine(life: NodeLife) -> str:
    return "  ".join(filter(None, (life.instance_type, life.capacity_type, life.pool and f"NodePool {life.pool}")))


def explain_reason(removal: Removal) -> tuple[str, str]:
    """Return the reason for one node's removal, and what that means."""
    likely = " (likely)" if _is_likely(removal) else ""
    detail = f" Karpenter's word for it: {removal.detail}." if removal.detail else ""
    return f"{removal.reason.upper()}{likely}. ", _REASONS[removal.reason][1] + detail


def _is_likely(removal: Removal) -> bool:
    return not removal.certain and removal.reason != "Unknown"


def facts_of(item: WeighedRemoval, context: Context, most: int) -> list[tuple[str, str]]:
    """Return what is known of one removal, by label. A list names at most so many."""
    removal, life = item.removal, item.removal.life
    gone = f"gone {duration(life.removed_at - removal.decided_at)} later" if life.removed_at else "not seen to finish"
    replacements = [f"{each.name} ({each.instance_type or 'type unknown'})" for each in removal.replaced_by]
    pods = listed([each.pod.path for each in item.evictions], most)
    saved = context.monthly(item.net_savings) if item.net_savings else "unknown"
    facts = [
        ("Decided" if removal.move else "Began", f"{context.clock(removal.decided_at)}, {gone}"),
        ("Lived", "" if removal.lifetime is None else duration(removal.lifetime)),
        ("Together with", listed([each.name for each in removal.together], most)),
        ("Replaced by", listed(replacements, most)),
        ("Evicted", pods or (plural(item.pods, "pod") if item.pods else "")),
        ("Saved", saved if removal.move and not item.unused else ""),
        ("Undone by" if item.undone else "Then bought", listed([each.name for each in item.bought_back], most)),
    ]
    return [(label, text) for label, text in facts if text]


def removal_row(item: WeighedRemoval, scope: HistoryScope, context: Context, *, whole_names: bool) -> list[str]:
    removal, life = item.removal, item.removal.life
    replacements = [each.instance_type or each.claim for each in removal.replaced_by]
    lived = "going" if life.removed_at is None and life.state else "?"
    saved = context.column(item.net_savings) if removal.move else "-"
    return [
        moment(removal.decided_at, scope),
        f"{removal.reason}?" if _is_likely(removal) else removal.reason,
        life.name if whole_names else life.name.partition(".")[0],
        lived if removal.lifetime is None else _rough(removal.lifetime),
        listed(replacements, 1) or ("?" if removal.move and removal.move.replaces else "-"),
        "?" if item.pods is None else f"{item.pods:,}",
        "unused" if item.unused else "undone" if item.undone else saved,
    ]


def tally_row(about: str | Ref, tally: RemovalTally, context: Context) -> list[str]:
    """Return the row of a NodePool, by its name, or of a workload."""
    counts = (f"{count:,}" for count in (tally.nodes, tally.evictions, tally.moves, tally.undone))
    saved = context.column(tally.savings) + ("+?" if tally.savings and tally.unpriced_moves else "")
    return [named(about) if isinstance(about, Ref) else about or "?", *counts, saved]


def describe_evidence(report: HistoryReport) -> str:
    scope, log, events = report.scope, report.snapshot.log, report.scope.events
    sentences = [f"Events cover {_stretch(events)}."] if events and (log or events.end > events.start) else []
    if log:
        skipped = f" ({plural(log.skipped, 'line')} skipped)" if log.skipped else ""
        sentences = [f"The log covers {_stretch(log)}{skipped}.", *(sentences or ["No events name the pods."])]
        if events and abs(events.start - log.start) < 60 and abs(events.end - log.end) < 60:
            sentences = [f"The log{skipped} and events cover {_stretch(log)}."]
    if scope.cut_short:
        sentences.append(f"Removals after {moment(scope.end, scope)} are left out.")
    return " ".join(sentences)


def _stretch(period: Period | ControllerLog) -> str:
    first, last = datetime.fromtimestamp(period.start, UTC), datetime.fromtimestamp(period.end, UTC)
    return f"{first:%Y-%m-%d %H:%M} to {last:{'%H:%M' if first.date() == last.date() else '%Y-%m-%d %H:%M'}} UTC"


def provenance(context: Context) -> str:
    """Return how we know. A log does not say which release wrote it, and none is assumed for it."""
    if context.snapshot.pools or context.snapshot.settings.version:
        return context.provenance
    return context.provenance.replace(f" · Karpenter {context.version} (assumed)", "")
