"""`plan -o html`: one page for a cost review. The figures are worded here, and templates/plan.html lays them out."""

from kubectl_consolidate.advice.picks import PricedFix
from kubectl_consolidate.advice.wording import FixWording, FixWriter, word_in_order
from kubectl_consolidate.analysis.plan.causes import RemainingCause
from kubectl_consolidate.analysis.plan.report import PlanReport
from kubectl_consolidate.analysis.plan.teams import Team, teams_of
from kubectl_consolidate.cluster.times import format_time
from kubectl_consolidate.report.churn import timeline
from kubectl_consolidate.report.context import Context
from kubectl_consolidate.report.formats.html import opening_lists, render_page, without_flags
from kubectl_consolidate.report.plan.causes import describe_cause, explain_cause
from kubectl_consolidate.report.plan.excess import calming_advice, describe_excess
from kubectl_consolidate.report.plan.harms import ComingHarm, coming_harms
from kubectl_consolidate.report.plan.page_nodes import Fields, churn_row, node_rows, step_rows
from kubectl_consolidate.report.plan.page_summary import summary
from kubectl_consolidate.report.plan.sequence import (
    DECISIONS_TITLE,
    describe_search,
    pdbs_that_help,
    roughly,
    saving_of,
    sequence_title,
    worded_decisions,
    worded_sequence,
)
from kubectl_consolidate.report.plan.view import assumptions, describe_merges, describe_stall, stall_command
from kubectl_consolidate.report.ranges import money_span
from kubectl_consolidate.report.why.phrases import describe_risk
from kubectl_consolidate.text.phrases import listed
from kubectl_consolidate.text.units import plural

_HARMS_NAMED = 6


@opening_lists()
def plan_page(
    report: PlanReport, baseline: PlanReport | None, fixes: FixWriter, context: Context, *, by_namespace: bool = False
) -> str:
    title = "Consolidation plan"
    if context.snapshot.context:
        title += f" for {context.snapshot.context}"
    search, excess, sequence = report.search, report.excess, _sequence(report, fixes, context)
    nodes, harms = node_rows(report, context), coming_harms(report, fixes)
    return render_page(
        "plan.html",
        title=title,
        taken_at=format_time(context.now).replace("T", " ").replace("Z", " UTC"),
        provenance=context.provenance,
        footnotes=context.footnotes,
        warnings=[without_flags(warning.text) for warning in context.snapshot.warnings],
        summary=summary(report, baseline, context),
        stall_advice=[without_flags(sentence) for sentence in describe_stall(report, context)],
        stall_command=stall_command(report, fixes),
        sequence=sequence,
        sequence_title=sequence_title(report, context) if sequence else "What to change",
        search=without_flags(describe_search(search, in_full=True)) if search and report.remaining else "",
        harms=harms,
        decisions_title=DECISIONS_TITLE,
        decisions=[_fix(fix, fixes, context, wordings) for fix, wordings in worded_decisions(report, fixes)],
        fixes=[_fix(fix, fixes, context) for fix in search.fixes] if search else [],
        excess=describe_excess(excess, context) if excess else "",
        calming=calming_advice(excess, fixes, context) if excess else [],
        causes=[_cause(cause, context) for cause in report.causes],
        teams=[_team(team, harms, sequence, fixes, context) for team in teams_of(report)],
        by_namespace=by_namespace,
        merges=describe_merges(report, context),
        merges_cut_short=report.merges_cut_short,
        churn=[churn_row(timer, context.now) for timer in report.timers],
        churn_assumption=timeline.ASSUMPTION,
        steps=step_rows(report, context),
        nodes=nodes,
        node_names={row["name"] for row in nodes},
        assumptions=assumptions(report),
    )


def _sequence(report: PlanReport, fixes: FixWriter, context: Context) -> list[Fields]:
    return [
        {
            "number": number,
            "savings": saving_of(entry, context),
            "range": money_span(entry.savings, context) if entry.savings.low != entry.savings.high else "",
            "evictions": f"{entry.evictions.median:,}",
            "total": roughly(entry.total, report.sequence[:number], context),
            "final_price": money_span(entry.final_price, context),
            **_how(entry, wordings, fixes),
        }
        for number, (entry, wordings) in enumerate(worded_sequence(report, fixes), 1)
    ]


def _fix(fix: PricedFix, fixes: FixWriter, context: Context, wordings: list[FixWording] | None = None) -> Fields:
    return {
        "savings": saving_of(fix, context),
        "evictions": f"{fix.evictions.median:,}",
        **_how(fix, wordings or word_in_order(fixes, fix.changes, fix.risk.impact), fixes),
    }


def _how(fix: PricedFix, wordings: list[FixWording], fixes: FixWriter) -> Fields:
    return {
        "changes": wordings,
        "risk_level": fix.risk.level.word,
        "risk": describe_risk(wordings, _HARMS_NAMED) if wordings else "",
        "warnings": [*dict.fromkeys(each.warning for each in wordings if each.warning)],
        "pdbs": [fixes.word(pdb) for pdb in pdbs_that_help(fix, fixes)],
        "nodes": listed(fix.nodes, 2),
    }


def _cause(cause: RemainingCause, context: Context) -> Fields:
    return {
        "text": describe_cause(cause),
        "explanation": without_flags(explain_cause(cause, context)),
        "code": cause.code,
        "count": f"{len(cause.nodes):,}",
        "cost": context.total(node.price for node in cause.nodes),
        "nodes": listed([node.state.name for node in cause.nodes], 2),
    }


def _team(team: Team, harms: list[ComingHarm], sequence: list[Fields], fixes: FixWriter, context: Context) -> Fields:
    held = {node.state.name: node.price for cause in team.causes for node in cause.nodes}
    return {
        "title": f"Namespace {team.namespace}" if team.namespace else "The cluster's operators",
        "held": f"{len(held):,}",
        "held_cost": context.total(held.values()) if held else "-",
        "causes": [_cause(cause, context) for cause in team.causes],
        "entries": [sequence[number - 1] for number in team.entries],
        "fixes": [_fix(fix, fixes, context) for fix in team.fixes],
        "pending": team.left_pending,
        "harms": [harm for harm in harms if harm.workload.namespace == team.namespace],
        "moves": team.moves,
        "evictions": plural(len(team.moves), "pod eviction"),
    }
