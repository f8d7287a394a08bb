"""The JSON of `history`."""

from kubectl_consolidate.advice.wording import FixWriter
from kubectl_consolidate.analysis.history.causes import RemovalCause
from kubectl_consolidate.analysis.history.command import HistoryReport
from kubectl_consolidate.analysis.history.worth import Cascade, WeighedRemoval
from kubectl_consolidate.history.evictions import PodEviction
from kubectl_consolidate.report.calming import calming_json
from kubectl_consolidate.report.context import Context, Json, time_json
from kubectl_consolidate.report.fix_json import fix_json
from kubectl_consolidate.report.history.phrases import remedy


def history_document(report: HistoryReport, fixes: FixWriter, context: Context) -> Json:
    return {
        **context.header("History"),
        "from": time_json(report.start),
        "to": time_json(report.end),
        "evidence": _evidence_json(report),
        "summary": {**context.data(report.total), "rolledBack": report.rolled_back},
        "nodePools": [{"nodePool": name, **context.data(tally)} for name, tally in report.pools.items() if name],
        "workloads": [{"workload": str(ref), **context.data(tally)} for ref, tally in report.workloads.items()],
        "cascades": [_cascade_json(cascade, context) for cascade in report.cascades],
        "causes": [_cause_json(cause, fixes) for cause in report.causes],
        "otherEvictions": [_eviction_json(each) for each in report.other_evictions],
        "calming": [calming_json(offer, fixes.word(offer.edit), context) for offer in report.calming],
        "items": [_item_json(item, report, context) for item in report.items],
    }


def _evidence_json(report: HistoryReport) -> Json:
    evidence = {}
    if log := report.snapshot.log:
        counts = {"lines": log.lines, "skippedLines": log.skipped}
        evidence["log"] = {"from": time_json(log.start), "to": time_json(log.end), **counts}
    if events := report.coverage.events:
        evidence["events"] = {"from": time_json(events[0]), "to": time_json(events[1])}
    return evidence


def _cause_json(cause: RemovalCause, fixes: FixWriter) -> Json:
    advice, wording = remedy(cause, fixes)
    optional = {"nodePool": cause.pool, "detail": cause.detail, "fix": wording and fix_json(wording)}
    return {
        "code": cause.code,
        "message": cause.message,
        "advice": advice,
        "nodes": cause.nodes,
        "evictions": cause.evictions,
        **{key: value for key, value in optional.items() if value},
    }


def _eviction_json(eviction: PodEviction) -> Json:
    return {
        "pod": eviction.pod.path,
        "workload": str(eviction.workload),
        "node": eviction.node or None,
        "time": time_json(eviction.at),
        "by": eviction.how.by,
    }


def _cascade_json(cascade: Cascade, context: Context) -> Json:
    nodes = [life.name for move in cascade.moves for life in move.nodes]
    figures = {"moves": len(cascade.moves), "typicalLifetime": round(cascade.typical_life), "savings": cascade.savings}
    return {"nodes": nodes, **context.data(figures)}


def _item_json(item: WeighedRemoval, report: HistoryReport, context: Context) -> Json:
    """An unknown figure is null, unless its field is optional and so left out."""
    removal, life = item.removal, item.removal.life
    explanations = [
        {"code": type(each).__name__, "message": each.text(context)} for each in report.surprises.get(removal, ())
    ]
    bought = [each.claim for each in item.bought_back.nodes]
    optional = {
        "zone": life.zone or None,
        "method": removal.move and removal.move.method,
        "detail": item.detail or None,
        "price": item.price and context.amount(item.price),
        "podCount": item.pods,
        "evictedDaemonPods": [each.pod.path for each in item.daemons] or None,
        "boughtBack": bought or None,
        "undoneBy": bought if item.bought_back.undoes else None,
        "netSavings": context.amount(item.net_savings) if (bought or item.unused) and item.net_savings else None,
        "neverUsed": item.unused or None,
        "explanations": explanations or None,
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
        **{key: value for key, value in optional.items() if value is not None},
    }
