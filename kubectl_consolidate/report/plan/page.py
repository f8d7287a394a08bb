"""`plan -o html`: one page for a cost review. The figures are worded here, and templates/plan.html lays them out."""

from collections.abc import Sequence
from itertools import groupby

from kubectl_consolidate.analysis.plan.report import PlanReport
from kubectl_consolidate.analysis.why.timer import NodeTimer
from kubectl_consolidate.cluster.times import format_time
from kubectl_consolidate.edits.wording import FixWriter
from kubectl_consolidate.findings.units import duration, percent, plural
from kubectl_consolidate.report.churn import timeline
from kubectl_consolidate.report.context import Context
from kubectl_consolidate.report.formats.html import render_page
from kubectl_consolidate.report.plan.headline import describe_cost, headline
from kubectl_consolidate.report.plan.screen import describe_launches, describe_nodes
from kubectl_consolidate.report.plan.view import (
    assumptions,
    describe_merge,
    notes,
    search_caveat,
)
from kubectl_consolidate.report.why.phrases import summary_of

_FIXES_OPEN = 5
_NAMES_SHOWN = 4
_TIMELINE_CELLS = 120
_TIMELINE_SECONDS = 3600
_CELL_CLASSES = {
    timeline.RESET: "reset",
    timeline.RUNNING: "running",
    timeline.MARKED: "marked",
    timeline.NOT_KNOWN: "unknown",
}


Fields = dict[str, object]


def plan_page(report: PlanReport, baseline: PlanReport | None, fixes: FixWriter, context: Context) -> str:
    title = "Consolidation plan"
    if context.snapshot.context:
        title += f" for {context.snapshot.context}"
    return render_page(
        "plan.html",
        title=title,
        taken_at=format_time(context.now).replace("T", " ").replace("Z", " UTC"),
        provenance=context.provenance,
        warnings=_warnings(report, context),
        headline=headline(report, context),
        costs=_costs(report, baseline, context),
        notes=notes(report, context),
        fixes=_fixes(report, fixes, context),
        remaining=_remaining(report, context),
        merges_now=[describe_merge(merge, context) for merge in report.merges_now],
        merges_after=[describe_merge(merge, context) for merge in report.merges_after],
        churn=[_churn_row(timer, context.now) for timer in report.timers],
        churn_assumption=timeline.ASSUMPTION,
        steps=_steps(report, context),
        nodes=_nodes(report, context),
        assumptions=assumptions(report),
    )


def _warnings(report: PlanReport, context: Context) -> list[str]:
    warnings = []
    if context.what_ifs:
        warnings.append(f"What if {' and '.join(context.what_ifs)}.")
    if report.plan.stall:
        warnings.append(report.plan.stall.wording(context).message)
    return [*warnings, *map(str, context.snapshot.warnings)]


def _bar_share(share: float) -> float:
    return min(max(share, 0), 1)


def _costs(report: PlanReport, baseline: PlanReport | None, context: Context) -> list[Fields]:
    totals = {"Now": report.total_before, "After the plan": report.total_after}
    if baseline:
        totals["Without the what-if"] = baseline.total_after
    most = max(context.amount(total.price) for total in totals.values()) or 1
    return [
        {
            "label": label,
            "share": _bar_share(context.amount(total.price) / most),
            "cost": describe_cost(total, context),
            "nodes": plural(total.nodes, "node"),
        }
        for label, total in totals.items()
    ]


def _fixes(report: PlanReport, fixes: FixWriter, context: Context) -> Fields | None:
    search = report.search
    if search is None or not search.fixes:
        return None
    rows = [
        {
            "savings": context.column(fix.savings),
            "changes": [fixes.word(change) for change in fix.changes],
            "nodes": _first_names(fix.nodes),
        }
        for fix in search.fixes
    ]
    others = rows[_FIXES_OPEN:]
    return {
        "first": rows[:_FIXES_OPEN],
        "others": others,
        "others_label": plural(len(others), "more change"),
        "caveat": search_caveat(search),
    }


def _first_names(nodes: Sequence[str]) -> Sequence[str]:
    if len(nodes) <= _NAMES_SHOWN:
        return nodes
    first = nodes[: _NAMES_SHOWN - 1]
    return [*first, f"and {len(nodes) - len(first):,} more"]


def _remaining(report: PlanReport, context: Context) -> list[Fields]:
    return [
        {
            "cost": context.total(each.price for each in reports),
            "nodes": f"{len(reports):,}",
            "cause": summary_of(reports, code),
            "code": code,
        }
        for code, reports in report.remaining_by_cause()
    ]


def _steps(report: PlanReport, context: Context) -> list[Fields]:
    return [
        {
            "number": number,
            "method": step.method,
            "removes": describe_nodes(step.nodes, {}, 3),
            "launches": describe_launches(step),
            "pods": f"{len(step.moves):,}",
            "savings": context.column(step.savings),
        }
        for number, step in report.shown_steps
    ]


def _nodes(report: PlanReport, context: Context) -> list[Fields]:
    outcomes = {}
    for number, step in enumerate(report.plan.steps, 1):
        for state in step.nodes:
            outcomes[state.name] = f"goes in step {number}"
    for node in report.remaining:
        outcomes[node.state.name] = f"stays: {summary_of([node], node.reason)}"
    rows: list[Fields] = []
    for priced in sorted(report.plan.before, key=lambda each: -each.price.total if each.price else 0):
        state = priced.state
        if not report.shows(state):
            continue
        usage = report.usage_of(state)
        rows.append(
            {
                "name": state.name,
                "instance_type": state.instance_type,
                "cost": context.column(priced.price),
                "cpu": _usage_bar(usage.get("cpu", 0)),
                "memory": _usage_bar(usage.get("memory", 0)),
                "outcome": outcomes.get(state.name, ""),
            }
        )
    return rows


def _usage_bar(share: float) -> Fields:
    return {"share": _bar_share(share), "label": percent(share)}


def _churn_row(timer: NodeTimer, now: float) -> Fields:
    history, forecast, length = timer.history, timer.forecast, timer.consolidate_after
    assert length
    window = min(max(now - history.resets[0].at, length), max(_TIMELINE_SECONDS, 2 * length))
    cells = timeline.strip_cells(history, length, now - window, now, _TIMELINE_CELLS)
    cause = f"{timeline.describe_resets(history, forecast, now)} {timeline.describe_forecast(forecast, now)}"
    return {
        "node": timer.state.name,
        "runs": [(_CELL_CLASSES[glyph], len(list(run))) for glyph, run in groupby(cells)],
        "window": duration(window),
        "cause": cause.strip(),
    }
