"""The screen for many nodes: a row each, then the causes ranked by the money they hold."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from kubectl_consolidate.advice.wording import FixWriter
from kubectl_consolidate.analysis.why.command import Place, RankedCause, WhyReport
from kubectl_consolidate.analysis.why.reports import NodeReport
from kubectl_consolidate.catalog.money import known_sum
from kubectl_consolidate.findings.budget_gaps import BudgetGap, BudgetUnlimited
from kubectl_consolidate.findings.codes import GROUPS
from kubectl_consolidate.findings.informing import Contradiction, KnownBug
from kubectl_consolidate.findings.pool_blockers import ConsolidateAfter
from kubectl_consolidate.report.context import Context
from kubectl_consolidate.report.lead import show_lead, show_stalls
from kubectl_consolidate.report.terminal import Piece, Screen, Span
from kubectl_consolidate.report.why.fixes import VERDICT_STYLES
from kubectl_consolidate.report.why.pending import describe_pending, show_pending
from kubectl_consolidate.text.phrases import briefly_named, counted, verb
from kubectl_consolidate.text.units import percent, plural

_CAUSES_SHOWN = 8
_SURPRISES_SHOWN = 2
_WIDE_HEADERS = ("NODEPOOL", "TYPE", "CAPACITY", "ZONE", "CPU", "MEMORY", "IF UNBLOCKED", "OTHER FINDINGS")


def short_names(names: Collection[str]) -> dict[str, str]:
    """Return host names without their domain, if that leaves them distinct. `why` accepts them."""
    short = {name: name.partition(".")[0] for name in names}
    return short if len(set(short.values())) == len(short) else {name: name for name in names}


def show_table(screen: Screen, why: WhyReport, baseline: WhyReport | None, context: Context) -> None:
    reports = why.nodes
    context.show_what_ifs(screen)
    if not screen.headers:
        show_rows(screen, why, context)
        return
    show_stalls(screen, reports, context)
    show_lead(screen, reports, why.drift, context)
    _show_summary(screen, reports, context)
    if screen.wide:
        show_pending(screen, why.pending, FixWriter(why.snapshot, context.kubectl_flags), context, None)
    else:
        for line in describe_pending(why.pending, context, most=1):
            screen.text(line)
    _show_surprises(screen, reports, context)
    if baseline:
        show_changes(screen, why, baseline, context)
    _show_causes(screen, why.ranked_causes, context)
    screen.blank()
    show_rows(screen, why, context)
    _show_legend(screen, reports, context)
    if screen.wide and (first := next(iter(why.places.values()), None)):
        screen.text(f"{first.candidate.name}: {describe_place(first, context)}", style="dim")
    context.show_provenance(screen, gap=False)


def show_rows(screen: Screen, why: WhyReport, context: Context) -> None:
    names = {} if screen.wide else short_names(why.analyzer.engine.states)
    headers = ["NODE", "VERDICT", "REASON", "CONSOLIDATABLE", "SAVES/MO"]
    if screen.wide:
        headers += [context.cost_heading, *_WIDE_HEADERS]
    rows = [
        [names.get(report.state.name, report.state.name), *_cells(report, context)]
        + (_wide_cells(report, context) if screen.wide else [])
        for report in screen.sorted(why.nodes)
    ]
    screen.table(headers, rows, right=(4, 5) if screen.wide else (4,), elastic=0)


def _cells(report: NodeReport, context: Context) -> list[Piece]:
    others = len(report.blockers) - 1
    moves = report.outcome is not None and report.outcome.decision.moves
    savings = context.column(report.savings) if moves or report.undecided else "-"
    verdict = f"{report.verdict}*" if report.overriding else report.verdict
    return [
        Span(verdict, VERDICT_STYLES.get(report.verdict, "dim")),
        report.reason + (f"+{others}" if others > 0 else ""),
        _describe_mark(report, context),
        f"({savings})" if moves and report.blockers else savings,
    ]


def _wide_cells(report: NodeReport, context: Context) -> list[Piece]:
    state, usage = report.state, report.usage
    unblocked = report.outcome.decision if report.blockers and report.outcome else None
    others = dict.fromkeys(cause.finding.code for cause in report.causes if cause.finding.code != report.reason)
    cells = [
        context.column(report.price) if state.claim else "",
        state.pool_name,
        state.instance_type,
        state.capacity_type,
        state.zone,
        *(percent(usage[name]) if name in usage else "" for name in ("cpu", "memory")),
        f"{unblocked.verdict}/{unblocked.reason}" if unblocked else "",
        ",".join(others),
    ]
    return [cell or "-" for cell in cells]


def show_changes(screen: Screen, why: WhyReport, baseline: WhyReport, context: Context) -> None:
    changed = why.changed_from(baseline)
    names = {} if screen.wide else short_names(why.analyzer.engine.states)
    screen.blank()
    screen.text(f"The what-if changes {plural(len(changed), 'answer') if changed else 'no answer'}.", style="bold")
    with screen.at_most(_CAUSES_SHOWN, changed) as shown:
        for was, now in shown:
            change = f"{describe_verdict(was, context)} → {describe_verdict(now, context)}"
            screen.text(f"{names.get(now.state.name, now.state.name)}: {change}", indent=2, hang=2)


def _show_surprises(screen: Screen, reports: Sequence[NodeReport], context: Context) -> None:
    """Show what no verdict does: gaps in the budgets, and where Karpenter goes against its own rules."""
    gaps: dict[int, BudgetGap] = {}  # the nodes of a pool share one
    contradicted: Counter[str] = Counter()
    for finding in (cause.finding for report in reports for cause in report.causes):
        if isinstance(finding, BudgetGap if screen.wide else BudgetUnlimited):
            gaps[id(finding)] = finding
        elif isinstance(finding, Contradiction | KnownBug):
            contradicted[f"{finding.summary} ({finding.code})"] += 1
    notes = list(_about_stranding(reports, context))
    notes += [f"{plural(count, 'node')}: {summary}." for summary, count in contradicted.items()]
    notes += [f"{gap.wording(context).title}." for gap in gaps.values()]
    with screen.at_most(_SURPRISES_SHOWN, notes) as shown:
        for note in shown:
            screen.text(Span("• ", "dim"), note, hang=2)


def _about_stranding(reports: Sequence[NodeReport], context: Context) -> Iterator[str]:
    savings = [report.savings for report in reports if report.savings and not report.blockers]
    if losses := [each for each in savings if each.strands_commitment]:
        worst = min(losses, key=lambda each: each.total)
        lead = f"{counted(len(losses), 'move', 'raises', 'raise')} the bill, as Karpenter does not see commitments"
        yield f"{lead}: {'with the worst, ' if losses[1:] else ''}{context.idle(worst)}."


def _show_summary(screen: Screen, reports: Sequence[NodeReport], context: Context) -> None:
    verdicts: Counter[str] = Counter(report.verdict for report in reports)
    counts = ", ".join(f"{verdicts[verdict]:,} {verdict}" for verdict in GROUPS if verdict in verdicts)
    unpriced = sum(report.price is None and report.state.claim is not None for report in reports)
    cost = context.monthly(known_sum(report.price for report in reports))
    cost += " at list price" if context.commitments else ""
    if unpriced:
        cost = f"{cost} and {unpriced:,} unpriced" if any(report.price for report in reports) else "of unknown cost"
    screen.text(f"{plural(len(reports), 'node')}, {cost}: {counts}.", style="bold")


def _show_legend(screen: Screen, reports: Sequence[NodeReport], context: Context) -> None:
    overridden = Counter(report.overriding.code for report in reports if report.overriding)
    notes = []
    if any(report.savings for report in reports):
        basis = "off the bill, " if context.commitments else ""
        notes.append(f"Savings are {basis}per node alone (in brackets, once unblocked), and do not add up.")
    if any(report.blockers[1:] for report in reports):
        notes.append("+N counts further blockers.")
    notes += [
        f"* {code} outranks {verb(count, 'this verdict', f'{count:,} verdicts')}." for code, count in overridden.items()
    ]
    if notes:
        screen.text(" ".join(notes), style="dim")


def _show_causes(screen: Screen, causes: Sequence[RankedCause], context: Context) -> None:
    if not causes:
        return
    screen.blank()
    screen.line("Causes, and what the nodes that they hold cost", style="bold")
    with screen.at_most(_CAUSES_SHOWN, causes) as shown:
        rows = []
        for cause in shown:
            subject = briefly_named(cause.subject) if cause.subject else ""
            rows.append([context.total(cause.prices), f"{len(cause.nodes):,}", cause.code, subject])
        screen.table([context.cost_heading, "NODES", "CAUSE", "OBJECT"], rows, right=(0, 1), elastic=3)
    if any(report.price for cause in causes for report in cause.nodes):
        screen.text("A fix saves less than that, and may save nothing. `plan` prices each.", style="dim")


def describe_verdict(report: NodeReport, context: Context) -> str:
    if report.blockers or not report.outcome:
        return f"{report.verdict} ({report.deciding.summary})"
    return report.outcome.decision.summary.describe(context)


def _describe_mark(report: NodeReport, context: Context) -> str:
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
