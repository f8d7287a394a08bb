"""Pieces of a node's answer that its screen shares with the tables and the plan."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from kubectl_consolidate.advice.risk import RiskLevel
from kubectl_consolidate.advice.wording import FixWording, describe_impact
from kubectl_consolidate.analysis.why.command import Place
from kubectl_consolidate.analysis.why.reports import NodeReport
from kubectl_consolidate.findings.codes import CODES
from kubectl_consolidate.findings.pool_blockers import ConsolidateAfter
from kubectl_consolidate.report.context import Context
from kubectl_consolidate.report.terminal import Screen, Style
from kubectl_consolidate.text.units import percent, plural

_HARMS_NAMED, _HARMS_NAMED_IN_FULL = 3, 6
VERDICT_STYLES: dict[str, Style] = {
    "delete": "good",
    "replace": "good",
    "keep": "warn",
    "blocked": "bad",
    "unknown": "warn",
}


def describe_risk(wordings: Sequence[FixWording], most: int) -> str:
    """Return the impact of a fix once, however many changes it has, and then the caution of each."""
    rating = max((each.rating for each in wordings), key=lambda each: each.level)
    impact = "; ".join(describe_impact(rating.impact, most=most, certain=rating.simulated))
    return " ".join(filter(None, (impact and f"{impact}.", *dict.fromkeys(each.caution for each in wordings))))


def show_fix_steps(
    screen: Screen,
    fix: FixWording | Sequence[FixWording],
    indent: int,
    *,
    commented: bool = False,
    warned_of: Collection[str] = (),
) -> None:
    """Show the commands of a fix, its risk, and what would revert it. A tool that was `warned_of` gets no sentence."""
    wordings = [fix] if isinstance(fix, FixWording) else fix
    if not wordings:
        return
    for each in wordings:
        if each.command:
            screen.command(f"# {each.command}" if commented else each.command, indent=indent)
        elif each.field:
            screen.text(f"field: {each.field}", indent=indent, style="dim")
    worst = max(wordings, key=lambda each: each.risk_level)
    risk = describe_risk(wordings, _HARMS_NAMED_IN_FULL if screen.wide else _HARMS_NAMED)
    style: Style = "warn" if worst.risk_level is RiskLevel.OUTAGE else "dim"
    screen.text(f"risk: {worst.risk_level.word}. {risk}", indent=indent, hang=2, style=style)
    sources: defaultdict[str, list[str]] = defaultdict(list)
    for reverter in {each.warning: each.reverter for each in wordings if each.reverter}.values():
        if reverter.edit_at and reverter.tool in warned_of:
            sources[reverter.edit_at.kind].append(reverter.edit_at.path)
        else:
            screen.text(reverter.warning, indent=indent, style="warn")
    for kind, paths in sources.items():
        screen.text(f"source: {kind} {', '.join(dict.fromkeys(paths))}", indent=indent, hang=2, style="dim")


def summary_of(reports: Sequence[NodeReport], code: str) -> str:
    """Return the code's summary, unless all these nodes are stuck in what it describes as passing."""
    finding = CODES[code]
    lasting = all(any(report.lasts(cause) for cause in report.blockers[:1]) for report in reports)
    return finding.summary_if_lasting if lasting and finding.summary_if_lasting else finding.summary


def describe_verdict(report: NodeReport, context: Context) -> str:
    if report.blockers or not report.outcome:
        return f"{report.verdict} ({report.deciding.summary})"
    return report.outcome.decision.summary.describe(context)


def describe_mark(report: NodeReport, context: Context) -> str:
    """Return the CONSOLIDATABLE column."""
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
    if timer.ends_at > context.now:
        return f"in {context.until(timer.ends_at)}"
    blocker = report.found(ConsolidateAfter)
    if blocker is None:
        return "no"
    return "no: overdue" if blocker.mark_overdue else "not yet"


def describe_place(place: Place, context: Context) -> str:
    where = f"Place {place.position:,} of {place.out_of:,} in Karpenter's order"
    node = place.candidate
    if place.lifetime_left is None:
        price = f"{context.monthly(node.money)} over " if node.money else ""
        cost = f"{node.cost:.1f}, for {plural(len(node.pods), 'pod')}"
        return f"{where}, which is by the highest price over disruption cost: {price}{cost}."
    cost = f"{node.order[0]:.1f}, for {plural(len(node.state.pods), 'pod')}"
    age = f" and {percent(place.lifetime_left)} of expireAfter left" if place.lifetime_left < 1 else ""
    return f"{where}, which is by the lowest disruption cost: {cost}{age}."
