"""`history -o html`: one page with each node's life drawn to scale. templates/history.html lays it out."""

from collections import Counter, defaultdict

from kubectl_consolidate.advice.wording import FixWriter
from kubectl_consolidate.analysis.history.command import HistoryReport
from kubectl_consolidate.analysis.history.worth import WeighedRemoval
from kubectl_consolidate.cluster.meta import Ref
from kubectl_consolidate.cluster.times import format_time
from kubectl_consolidate.report.calming import advice_on
from kubectl_consolidate.report.context import Context
from kubectl_consolidate.report.formats.html import opening_lists, render_page
from kubectl_consolidate.report.history import phrases
from kubectl_consolidate.text.phrases import named

_MOST_ROWS = 2000
_MOST_NAMES = 10
_TIMELINE_CELLS = 120


@opening_lists()
def history_page(report: HistoryReport, fixes: FixWriter, context: Context) -> str:
    surprises = [
        f"{removal.life.name}: {each.text(context)}" for removal, own in report.surprises.items() for each in own
    ]
    sentences = [phrases.describe_worth(report.total, context), *phrases.signs_of_excess(report, context), *surprises]
    lanes = report.timeline(_TIMELINE_CELLS)
    rows = [_row(number, item, report, context) for number, item in enumerate(report.items[-_MOST_ROWS:])]
    rows_of: defaultdict[Ref, list[dict[str, object]]] = defaultdict(list)
    for row, item in zip(rows, report.items[-_MOST_ROWS:], strict=True):
        for workload in {each.workload for each in item.evictions}:
            rows_of[workload].append(row)
    return render_page(
        "history.html",
        title=f"What Karpenter did to {phrases.subject(report)}",
        taken_at=format_time(context.now),
        provenance=phrases.provenance(context),
        footnotes=context.footnotes,
        warnings=[warning.message for warning in report.snapshot.warnings],
        headline=phrases.headline(report),
        sentences=[*filter(None, sentences)],
        evidence=phrases.describe_evidence(report, hint=""),
        nodes=[_one_node(item, context) for item in reversed(report.items)] if report.node else [],
        causes=[(cause.message, *phrases.remedy(cause, fixes)) for cause in report.causes],
        ends=[phrases.moment(at, report) for at in (report.start, report.end) if at],
        lanes=lanes,
        busiest=max((max(lane) for lane in lanes.values()), default=1),
        calming=advice_on(report.calming, fixes, context),
        tally_columns=phrases.TALLY_COLUMNS,
        pools=[[name or "?", *phrases.tally_row(tally, context)] for name, tally in report.pools.items()],
        moves_overlap=sum(tally.moves for tally in report.pools.values()) > report.total.moves,
        workloads=[
            ([named(ref), *phrases.tally_row(tally, context)], rows_of[ref]) for ref, tally in report.workloads.items()
        ],
        removal_columns=phrases.REMOVAL_COLUMNS,
        removals=rows,
        left_out=max(len(report.items) - _MOST_ROWS, 0),
    )


def _one_node(item: WeighedRemoval, context: Context) -> dict[str, object]:
    return {
        "machine": phrases.describe_machine(item.removal.life),
        "reason": "".join(phrases.explain_reason(item)),
        "facts": phrases.facts_of(item, context, _MOST_NAMES),
    }


def _row(number: int, item: WeighedRemoval, report: HistoryReport, context: Context) -> dict[str, object]:
    life = item.removal.life
    start, end = report.position(life.born_at or 0.0), report.position(life.removed_at or report.end or 0.0)
    workloads = Counter(named(each.workload) for each in item.evictions)
    return {
        "id": f"removal-{number}",
        "cells": phrases.removal_row(item, report, context, whole_names=True),
        "evicted": ", ".join(f"{name} ({count})" for name, count in workloads.most_common()) or "-",
        "reason": item.removal.reason,
        "left": f"{start:.2%}",
        "width": f"{end - start:.2%}",
        "pods": ", ".join(each.pod.path for each in item.evictions),
    }
