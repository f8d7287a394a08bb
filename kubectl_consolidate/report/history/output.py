"""Prints `history` in the format asked for, and builds its page and its JSON."""

from collections import Counter, defaultdict

from kubectl_consolidate.advice.wording import FixWriter
from kubectl_consolidate.analysis.history.causes import RemovalCause
from kubectl_consolidate.analysis.history.command import HistoryReport
from kubectl_consolidate.analysis.history.worth import WeighedRemoval
from kubectl_consolidate.cluster.times import format_time
from kubectl_consolidate.history.record import PodEviction
from kubectl_consolidate.report.calming import advice_on, calming_fields
from kubectl_consolidate.report.context import Context
from kubectl_consolidate.report.history import phrases
from kubectl_consolidate.report.history.screen import HistoryScreen
from kubectl_consolidate.report.output import OutputOptions, emit
from kubectl_consolidate.report.serialiser import Json, OrNull, fields_of, time_json
from kubectl_consolidate.text.phrases import named

_MOST_ROWS_ON_A_PAGE = 2000
_MOST_NAMES = 10
_TIMELINE_CELLS = 120


def print_history(report: HistoryReport, context: Context, options: OutputOptions) -> None:
    fixes = FixWriter(report.snapshot, context.kubectl_flags)
    lives = (item.removal.life for item in report.items)
    emit(
        options,
        document=lambda: _document(report, fixes, context),
        text=HistoryScreen(report, fixes, context).show,
        names=(f"node/{life.node}" if life.node else f"nodeclaim/{life.claim}" for life in lives),
        html=lambda: _page(report, fixes, context),
    )


def _page(report: HistoryReport, fixes: FixWriter, context: Context) -> str:
    """Return what the wide screen says, as templates/history.html lays it out."""
    from kubectl_consolidate.report.markup import opening_lists, render_page

    removals = []
    rows_of = defaultdict(list)
    for number, item in enumerate(report.items[-_MOST_ROWS_ON_A_PAGE:]):
        cells = phrases.removal_row(item, report.scope, context, whole_names=True)
        counts = Counter(each.workload for each in item.evictions)
        removals.append([*cells, ", ".join(f"{named(ref)} ({count})" for ref, count in counts.most_common()) or "-"])
        for workload in counts:
            rows_of[workload].append(number)
    with opening_lists():
        return render_page(
            "history.html",
            title=f"What Karpenter did to {phrases.subject(report.scope)}",
            taken_at=format_time(context.now),
            provenance=phrases.provenance(context),
            footnotes=context.footnotes,
            warnings=[warning.message for warning in report.snapshot.warnings],
            report=report,
            context=context,
            phrases=phrases,
            most_names=_MOST_NAMES,
            causes=[(cause.message, *phrases.remedy(cause, fixes)) for cause in report.causes],
            lanes=report.timeline(_TIMELINE_CELLS),
            calming=advice_on(report.calming, fixes, context),
            removals=removals,
            rows_of=rows_of,
        )


def _document(report: HistoryReport, fixes: FixWriter, context: Context) -> Json:
    scope, log, events = report.scope, report.snapshot.log, report.scope.events
    entries = {
        **_period(scope.start, scope.end),
        "evidence": {
            "log": log and {**_period(log.start, log.end), "lines": log.lines, "skippedLines": log.skipped},
            "events": events and _period(events.start, events.end),
        },
        "summary": {**fields_of(report.total), "rolledBack": report.rolled_back},
        "nodePools": [{"nodePool": name, **fields_of(tally)} for name, tally in report.pools.items() if name],
        "workloads": [{"workload": ref, **fields_of(tally)} for ref, tally in report.workloads.items()],
        "cascades": report.cascades,
        "causes": [_cause(cause, fixes) for cause in report.causes],
        "otherEvictions": map(_eviction, report.other_evictions),
        "calming": [calming_fields(offer, fixes) for offer in report.calming],
    }
    return context.document("History", entries) | {
        "items": [_item_json(each, report, context) for each in report.items]
    }


def _period(start: float, end: float) -> Json:
    return {"from": OrNull(time_json(start or None)), "to": OrNull(time_json(end or None))}


def _cause(cause: RemovalCause, fixes: FixWriter) -> Json:
    advice, wording = phrases.remedy(cause, fixes)
    return {**fields_of(cause), "advice": advice, "fix": wording}


def _eviction(each: PodEviction) -> Json:
    where = {"node": OrNull(each.node or None), "time": time_json(each.at)}
    return {"pod": each.pod.path, "workload": each.workload, **where, "by": each.how.by}


def _item_json(item: WeighedRemoval, report: HistoryReport, context: Context) -> Json:
    """Return a removal as plain data. An unknown figure is null, unless its field is optional and so left out."""
    removal, life = item.removal, item.removal.life
    surprises, bought = report.surprises.get(removal, ()), [each.claim for each in item.bought_back]
    optional = {
        "zone": life.zone or None,
        "method": removal.move and removal.move.method,
        "detail": removal.detail or None,
        "price": item.price,
        "podCount": item.pods,
        "evictedDaemonPods": [each.pod.path for each in item.daemons] or None,
        "boughtBack": bought or None,
        "undoneBy": bought if item.undone else None,
        "netSavings": item.net_savings if bought or item.unused else None,
        "neverUsed": item.unused or None,
        "explanations": [{"code": type(each).__name__, "message": each.text(context)} for each in surprises] or None,
    }
    return {
        "node": life.node or None,
        "nodeClaim": life.claim or None,
        "nodePool": life.pool or None,
        "instanceType": life.instance_type or None,
        "capacityType": life.capacity_type or None,
        "reason": removal.reason,
        "confidence": "certain" if removal.certain else "likely",
        "decidedAt": time_json(removal.decided_at),
        "removedAt": time_json(life.removed_at),
        "lifetime": None if removal.lifetime is None else round(removal.lifetime),
        "together": sorted(each.claim or each.node for each in removal.together),
        "replacedBy": [each.claim for each in removal.replaced_by],
        "evictedPods": [each.pod.path for each in item.evictions],
        "savings": item.savings and context.amount(item.savings),
        **context.data(optional),
    }
