"""`plan -o html`: one page for a cost review. The figures are worded here, and templates/plan.html lays them out."""

from collections.abc import Sequence
from itertools import groupby

from kubectl_consolidate.analysis.plan.report import PlanReport
from kubectl_consolidate.cluster.state import NodeState
from kubectl_consolidate.cluster.times import format_time
from kubectl_consolidate.disruption.engine import Engine
from kubectl_consolidate.findings.units import duration, percent, plural
from kubectl_consolidate.report.churn import timeline
from kubectl_consolidate.report.context import Context
from kubectl_consolidate.report.fixes import FixWriter
from kubectl_consolidate.report.formats.html import render_page
from kubectl_consolidate.report.plan.screen import describe_launches, describe_nodes
from kubectl_consolidate.report.plan.view import (
    assumptions,
    describe_merge,
    headline,
    notes,
    search_caveat,
    shown_steps,
    total_of,
)
from kubectl_consolidate.report.why.phrases import summary_of, usage_of
from kubectl_consolidate.report.wording import word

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


def plan_page(
    outlook: PlanReport, baseline: PlanReport | None, today: Engine, fixes: FixWriter, context: Context
) -> str:
    title = "Consolidation plan"
    if context.snapshot.context:
        title += f" for {context.snapshot.context}"
    return render_page(
        "plan.html",
        title=title,
        taken_at=format_time(context.now).replace("T", " ").replace("Z", " UTC"),
        provenance=context.provenance,
        warnings=_warnings(outlook, context),
        headline=headline(outlook, context),
        costs=_costs(outlook, baseline, context),
        notes=notes(outlook, context),
        fixes=_fixes(outlook, fixes, context),
        remaining=_remaining(outlook, context),
        merges_now=[describe_merge(merge, context) for merge in outlook.merges_now],
        merges_after=[describe_merge(merge, context) for merge in outlook.merges_after],
        churn=_churn(outlook, context),
        churn_assumption=timeline.ASSUMPTION,
        steps=_steps(outlook, context),
        nodes=_nodes(outlook, today, context),
        assumptions=assumptions(outlook),
    )


def _warnings(outlook: PlanReport, context: Context) -> list[str]:
    warnings = []
    if context.what_ifs:
        warnings.append(f"What if {' and '.join(context.what_ifs)}.")
    if outlook.plan.stall:
        warnings.append(word(outlook.plan.stall, context).message)
    return [*warnings, *map(str, context.snapshot.warnings)]


def _bar_share(share: float) -> float:
    return min(max(share, 0), 1)


def _costs(outlook: PlanReport, baseline: PlanReport | None, context: Context) -> list[Fields]:
    totals = {"Now": total_of(outlook.plan.before, outlook), "After the plan": total_of(outlook.plan.after, outlook)}
    if baseline:
        totals["Without the what-if"] = total_of(baseline.plan.after, baseline)
    most = max(context.amount(total.price) for total in totals.values()) or 1
    return [
        {
            "label": label,
            "share": _bar_share(context.amount(total.price) / most),
            "cost": total.cost(context),
            "nodes": plural(total.nodes, "node"),
        }
        for label, total in totals.items()
    ]


def _fixes(outlook: PlanReport, fixes: FixWriter, context: Context) -> Fields | None:
    search = outlook.search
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


def _remaining(outlook: PlanReport, context: Context) -> list[Fields]:
    return [
        {
            "cost": context.total(each.price for each in reports),
            "nodes": f"{len(reports):,}",
            "cause": summary_of(reports, code),
            "code": code,
        }
        for code, reports in outlook.remaining_by_cause()
    ]


def _steps(outlook: PlanReport, context: Context) -> list[Fields]:
    return [
        {
            "number": number,
            "method": step.method,
            "removes": describe_nodes(step.nodes, {}, 3),
            "launches": describe_launches(step),
            "pods": f"{len(step.moves):,}",
            "savings": context.column(step.savings),
        }
        for number, step in shown_steps(outlook)
    ]


def _nodes(outlook: PlanReport, today: Engine, context: Context) -> list[Fields]:
    outcomes = {}
    for number, step in enumerate(outlook.plan.steps, 1):
        for state in step.nodes:
            outcomes[state.name] = f"goes in step {number}"
    for report in outlook.remaining:
        outcomes[report.state.name] = f"stays: {summary_of([report], report.reason)}"
    rows: list[Fields] = []
    for priced in sorted(outlook.plan.before, key=lambda each: -each.price.total if each.price else 0):
        state = priced.state
        if not outlook.shows(state):
            continue
        usage = usage_of(state, today.rules)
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


def _churn(outlook: PlanReport, context: Context) -> list[Fields]:
    held = {report.state.name for report in outlook.remaining if report.forecast and report.forecast.starves}
    states = sorted((each.state for each in outlook.plan.before), key=lambda state: state.name not in held)
    rows = [_churn_row(state, outlook, context) for state in states if outlook.shows(state)]
    return [row for row in rows if row]


def _churn_row(state: NodeState, outlook: PlanReport, context: Context) -> Fields | None:
    pool, now = context.snapshot.pools.get(state.pool_name), context.now
    if pool is None or not pool.consolidate_after:
        return None
    history, forecast = outlook.histories.of(state), outlook.histories.forecast(state, pool.consolidate_after)
    if not history.resets or (state.marked_consolidatable and not forecast.recurring):
        return None
    window = min(
        max(now - history.resets[0].at, pool.consolidate_after), max(_TIMELINE_SECONDS, 2 * pool.consolidate_after)
    )
    cells = timeline.strip_cells(history, pool.consolidate_after, now - window, now, _TIMELINE_CELLS)
    cause = f"{timeline.describe_resets(history, forecast, now)} {timeline.describe_forecast(forecast, now)}"
    return {
        "node": state.name,
        "runs": [(_CELL_CLASSES[glyph], len(list(run))) for glyph, run in groupby(cells)],
        "window": duration(window),
        "cause": cause.strip(),
    }
