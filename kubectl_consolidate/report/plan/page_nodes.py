"""The parts of the plan's page that follow nodes: the steps, each node's outcome, and its timer."""

from itertools import groupby

from kubectl_consolidate.analysis.plan.report import PlanReport
from kubectl_consolidate.analysis.why.timer import NodeTimer
from kubectl_consolidate.catalog.money import Money
from kubectl_consolidate.cluster.labels import ON_DEMAND
from kubectl_consolidate.cluster.state import NodeState
from kubectl_consolidate.playback.steps import Step
from kubectl_consolidate.report.churn import timeline
from kubectl_consolidate.report.context import Context
from kubectl_consolidate.report.plan.causes import describe_cause
from kubectl_consolidate.report.plan.screen import describe_launches
from kubectl_consolidate.text.phrases import listed
from kubectl_consolidate.text.units import duration, percent

_TIMELINE_CELLS = 120
_TIMELINE_SECONDS = 3600
_CELL_CLASSES = {
    timeline.RESET: "reset",
    timeline.RUNNING: "running",
    timeline.MARKED: "marked",
    timeline.NOT_KNOWN: "unknown",
}

Fields = dict[str, object]


def step_rows(report: PlanReport, context: Context) -> list[Fields]:
    return [
        {
            "number": number,
            "method": step.method,
            "removes": listed([state.name for state in step.nodes]),
            "launches": describe_launches(step),
            "pods": f"{len(step.moves):,}",
            "savings": context.column(step.savings),
            "why_dearer": _why_dearer(step, context),
            "not_before": context.clock(step.not_before) if step.not_before else "-",
        }
        for number, step in report.shown_steps
    ]


def _why_dearer(step: Step, context: Context) -> str:
    if step.savings is None or context.paid(step.savings) >= 0:
        return ""
    if not step.consolidates:
        return f"{step.cause.capitalize()} replaces a node whatever that costs."
    if step.savings.strands_commitment:
        return "It pays for new nodes in place of covered ones."
    if step.drain.provisioned:
        return "Its pods do not all land where Karpenter planned, so more nodes are bought."
    return ""


def node_rows(report: PlanReport, context: Context) -> list[Fields]:
    """Return every node of today, the costliest first, and then those that the plan launches."""
    plan, outcomes = report.plan, _outcomes(report)
    today = [(state, report.engine.price_of(state) if state.claim else None) for state in report.engine.states.values()]
    today.sort(key=lambda each: -each[1].total if each[1] else 0)
    rows = [
        _node_row(state, price, outcomes[state.name], report, context) for state, price in today if report.shows(state)
    ]
    launches = [("for pending pods", launch) for launch in plan.provisioned]
    launches += [(f"in step {number}", launch) for number, step in report.shown_steps for launch in step.all_launches]
    filled = {each.state.name: each.state for each in plan.after}
    filled |= {state.name: state for step in plan.steps for state in step.nodes}
    for when, launch in launches:
        state = filled.get(launch.state.name, launch.state)
        if report.shows(state):
            outcome = f"launched {when}; {outcomes.get(state.name, 'stays')}"
            rows.append(_node_row(state, launch.price, outcome, report, context))
    return rows


def _outcomes(report: PlanReport) -> dict[str, str]:
    plan = report.plan
    outcomes = dict.fromkeys(report.engine.states, "not managed by Karpenter, and not counted")
    outcomes |= {each.state.name: "still there when the plan stops" for each in plan.before}
    outcomes |= {each.state.name: "already on its way out, and not counted" for each in plan.leaving}
    for number, step in enumerate(plan.steps, 1):
        goes = "expires" if step.method == "expiry" else "goes"
        stuck = ", but cannot finish draining" if step.held_by else ""
        outcomes |= {state.name: f"{goes} in step {number}{stuck}" for state in step.nodes}
    for cause in report.causes:
        outcomes |= dict.fromkeys((node.state.name for node in cause.nodes), f"stays. {describe_cause(cause)}")
    return outcomes


def _node_row(state: NodeState, price: Money | None, outcome: str, report: PlanReport, context: Context) -> Fields:
    usage = report.usage_of(state)
    return {
        "name": state.name,
        "pool": state.pool_name,
        "instance_type": state.instance_type,
        "capacity_type": "" if state.capacity_type == ON_DEMAND else state.capacity_type,
        "cost": context.column(price) if state.claim else "-",
        "cpu": _usage_bar(usage.get("cpu", 0)),
        "memory": _usage_bar(usage.get("memory", 0)),
        "outcome": outcome,
    }


def _usage_bar(share: float) -> Fields:
    return {"share": min(share, 1), "label": percent(share)}


def churn_row(timer: NodeTimer, now: float) -> Fields:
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
