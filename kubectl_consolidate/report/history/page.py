"""`history -o html`: one page with each node's life drawn to scale. templates/history.html lays it out."""

from kubectl_consolidate.advice.wording import FixWriter
from kubectl_consolidate.analysis.history.command import HistoryReport
from kubectl_consolidate.analysis.history.worth import WeighedRemoval
from kubectl_consolidate.cluster.times import format_time
from kubectl_consolidate.report.calming import advice_on
from kubectl_consolidate.report.context import Context
from kubectl_consolidate.report.formats.html import opening_lists, render_page, without_flags
from kubectl_consolidate.report.history import phrases
from kubectl_consolidate.text.phrases import named

_MOST_ROWS = 2000
_TIMELINE_CELLS = 120


@opening_lists()
def history_page(report: HistoryReport, fixes: FixWriter, context: Context) -> str:
    surprises = [
        f"{removal.life.name}: {each.text(context)}" for removal, own in report.surprises.items() for each in own
    ]
    sentences = [phrases.describe_worth(report.total, context), *phrases.signs_of_excess(report, context), *surprises]
    lanes = report.timeline(_TIMELINE_CELLS)
    return render_page(
        "history.html",
        title=f"What Karpenter did to {report.selection or report.node or 'the cluster'}",
        taken_at=format_time(context.now),
        provenance=phrases.provenance(context),
        footnotes=context.footnotes,
        warnings=[without_flags(warning.text) for warning in report.snapshot.warnings],
        headline=phrases.headline(report),
        sentences=[*filter(None, sentences)],
        evidence=without_flags(phrases.describe_evidence(report)),
        ends=[phrases.moment(at, report) for at in (report.start, report.end) if at],
        lanes=lanes,
        busiest=max((max(lane) for lane in lanes.values()), default=1),
        calming=advice_on(report.calming, fixes, context),
        tally_columns=phrases.TALLY_COLUMNS,
        tallies={
            "NodePool": [[name or "?", *phrases.tally_row(tally, context)] for name, tally in report.pools.items()],
            "Workload": [[named(ref), *phrases.tally_row(tally, context)] for ref, tally in report.workloads.items()],
        },
        removal_columns=phrases.REMOVAL_COLUMNS,
        removals=[_row(item, report, context) for item in report.items[-_MOST_ROWS:]],
        left_out=max(len(report.items) - _MOST_ROWS, 0),
    )


def _row(item: WeighedRemoval, report: HistoryReport, context: Context) -> dict[str, object]:
    life = item.removal.life
    start, end = report.position(life.born_at or 0.0), report.position(life.removed_at or report.end or 0.0)
    return {
        "cells": phrases.removal_row(item, report, context, whole_names=False),
        "reason": item.removal.reason,
        "left": f"{start:.2%}",
        "width": f"{end - start:.2%}",
        "pods": ", ".join(each.pod.path for each in item.evictions),
    }
