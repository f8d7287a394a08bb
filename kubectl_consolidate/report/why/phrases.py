"""Pieces of a node's answer that its screen shares with the tables and the plan."""

from collections.abc import Sequence

from kubectl_consolidate.analysis.why.explanations import outcome_data
from kubectl_consolidate.analysis.why.reports import NodeReport
from kubectl_consolidate.cluster.rules import Rules
from kubectl_consolidate.cluster.state import NodeState
from kubectl_consolidate.disruption.blockers import timer_ends_at
from kubectl_consolidate.findings.units import duration
from kubectl_consolidate.report.codes import CODES
from kubectl_consolidate.report.context import Context
from kubectl_consolidate.report.fixes.base import FixWording
from kubectl_consolidate.report.terminal import Screen, Style
from kubectl_consolidate.report.wording.base import outcome_phrase
from kubectl_consolidate.scheduling.resources import requested_on

VERDICT_STYLES: dict[str, Style] = {
    "delete": "good",
    "replace": "good",
    "keep": "warn",
    "blocked": "bad",
    "unknown": "warn",
}


def show_fix_steps(screen: Screen, wording: FixWording, indent: int, *, with_risk: bool) -> None:
    if wording.command:
        screen.command(wording.command, indent=indent)
    if wording.field and (screen.wide or not wording.command):
        screen.text(f"field: {wording.field}", indent=indent, style="dim")
    if with_risk:
        screen.text(f"risk: {wording.risk}", indent=indent, hang=2, style="dim")
    if wording.warning:
        screen.text(wording.warning, indent=indent, style="warn")


def usage_of(state: NodeState, rules: Rules) -> dict[str, float]:
    """The share of cpu and memory that its pods request."""
    requested = requested_on(state.pods, rules)
    return {
        name: requested.get(name, 0) / total for name in ("cpu", "memory") if (total := state.allocatable.get(name))
    }


def summary_of(reports: Sequence[NodeReport], code: str) -> str:
    """The code's summary, unless all these nodes are stuck in what it describes as passing."""
    stuck = {"Deleting": "stuck draining", "ConsolidateAfter": "never Consolidatable long enough"}
    lasting = all(any(report.lasts(cause) for cause in report.blockers[:1]) for report in reports)
    return stuck[code] if lasting and code in stuck else CODES[code].summary


def describe_verdict(report: NodeReport, context: Context) -> str:
    if report.blockers or not report.outcome:
        return f"{report.verdict} ({CODES[report.reason].summary})"
    return outcome_phrase(outcome_data(report.outcome.decision), context)


def describe_mark(report: NodeReport, context: Context) -> str:
    """For a column."""
    state = report.state
    pool = context.snapshot.pools.get(state.pool_name)
    if state.claim is None:
        return "-"
    if state.marked_consolidatable:
        return "yes, flaps" if report.forecast and report.forecast.recurring else "yes"
    if pool and pool.consolidate_after is None:
        return "no: Never"
    if report.forecast and report.forecast.starves:
        return "no: churn"
    ends_at = timer_ends_at(state, pool.consolidate_after if pool else None)
    if ends_at is None:
        return "no: not init" if pool else "no"
    return f"in {duration(ends_at - context.now)}" if ends_at > context.now else "no: overdue"
