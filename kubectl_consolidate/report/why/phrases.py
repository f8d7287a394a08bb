"""Pieces of a node's answer that its screen shares with the tables and the plan."""

from collections.abc import Sequence

from kubectl_consolidate.advice.risk import RiskLevel
from kubectl_consolidate.advice.wording import FixWording
from kubectl_consolidate.analysis.why.reports import NodeReport
from kubectl_consolidate.findings.codes import CODES
from kubectl_consolidate.report.context import Context
from kubectl_consolidate.report.terminal import Screen, Style

VERDICT_STYLES: dict[str, Style] = {
    "delete": "good",
    "replace": "good",
    "keep": "warn",
    "blocked": "bad",
    "unknown": "warn",
}


def show_fix_steps(screen: Screen, wording: FixWording, indent: int, *, commented: bool = False) -> None:
    if wording.command:
        screen.command(f"# {wording.command}" if commented else wording.command, indent=indent)
    if wording.field and (screen.wide or not wording.command):
        screen.text(f"field: {wording.field}", indent=indent, style="dim")
    style: Style = "warn" if wording.risk_level is RiskLevel.OUTAGE else "dim"
    screen.text(f"risk: {wording.risk_level.word}. {wording.risk}", indent=indent, hang=2, style=style)
    if wording.warning:
        screen.text(wording.warning, indent=indent, style="warn")


def summary_of(reports: Sequence[NodeReport], code: str) -> str:
    """The code's summary, unless all these nodes are stuck in what it describes as passing."""
    finding = CODES[code]
    lasting = all(any(report.lasts(cause) for cause in report.blockers[:1]) for report in reports)
    return finding.summary_if_lasting if lasting and finding.summary_if_lasting else finding.summary


def describe_verdict(report: NodeReport, context: Context) -> str:
    if report.blockers or not report.outcome:
        return f"{report.verdict} ({report.deciding.summary})"
    return report.outcome.decision.summary.describe(context)


def describe_mark(report: NodeReport, context: Context) -> str:
    """Returns the CONSOLIDATABLE column."""
    state, timer = report.state, report.timer
    if state.claim is None:
        return "-"
    if state.marked_consolidatable:
        return "yes, flaps" if report.forecast and report.forecast.recurring else "yes"
    if timer.is_never:
        return "no: Never"
    if report.forecast and report.forecast.starves:
        return "no: churn"
    if timer.ends_at is None:
        return "no: not init" if timer.has_pool else "no"
    return f"in {context.until(timer.ends_at)}" if timer.ends_at > context.now else "no: overdue"
