"""`plan -o html`: one page for a cost review. The figures are worded here, and templates/plan.html lays them out."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

from kubectl_consolidate.advice.picks import PricedFix
from kubectl_consolidate.advice.wording import FixWording, FixWriter
from kubectl_consolidate.analysis.plan.causes import RemainingCause
from kubectl_consolidate.analysis.plan.report import PlanReport
from kubectl_consolidate.analysis.plan.teams import Team, teams_of
from kubectl_consolidate.analysis.why.reports import NodeTimer, requested_shares
from kubectl_consolidate.catalog.money import Money
from kubectl_consolidate.cluster.labels import ON_DEMAND
from kubectl_consolidate.cluster.times import format_time
from kubectl_consolidate.playback.ranges import Range, sum_of_ranges
from kubectl_consolidate.playback.steps import Step
from kubectl_consolidate.report.calming import advice_on
from kubectl_consolidate.report.churn import timeline
from kubectl_consolidate.report.context import Context
from kubectl_consolidate.report.lead import lead_entries
from kubectl_consolidate.report.markup import opening_lists, render_page
from kubectl_consolidate.report.plan.causes import describe_cause, describe_merges, describe_repack, explain_cause
from kubectl_consolidate.report.plan.changes import (
    DECISIONS_TITLE,
    describe_search,
    pdbs_that_help,
    saving_of,
    sequence_title,
    worded_alone,
    worded_decisions,
    worded_sequence,
)
from kubectl_consolidate.report.plan.forecast import (
    ComingHarm,
    assumptions,
    coming_harms,
    cost_of,
    describe_baseline,
    describe_excess,
    describe_launches,
    describe_stall,
    describe_totals,
    headline,
    notes,
)
from kubectl_consolidate.report.ranges import money_span, rounded
from kubectl_consolidate.report.why.fixes import describe_risk
from kubectl_consolidate.report.why.pending import describe_pending
from kubectl_consolidate.text.phrases import counted, listed
from kubectl_consolidate.text.units import duration, percent, plural

Fields = dict[str, object]

_HARMS_NAMED = 6
_TIMELINE_CELLS = 120
_TIMELINE_SECONDS = 3600
_CELL_CLASSES = {
    timeline.RESET: "reset",
    timeline.RUNNING: "running",
    timeline.MARKED: "marked",
    timeline.NOT_KNOWN: "unknown",
}


@opening_lists()
def plan_page(
    report: PlanReport, baseline: PlanReport | None, writer: FixWriter, context: Context, *, by_namespace: bool
) -> str:
    search, excess, stall = report.search, report.excess, report.plan.stall
    sequence, harms = _sequence(report, writer, context), list(coming_harms(report, writer))
    stall_advice = [stall.wording(context).message if stall else "", *describe_stall(report, context)]
    sentences = [describe_totals(report, context), describe_baseline(report, baseline, context) if baseline else ""]
    sentences += (text for text, _ in lead_entries(report.unhealthy, report.drift, context, in_full=True))
    pending = describe_pending(report.pending, context, most=len(report.pending))
    nodes = _node_rows(report, context)
    return render_page(
        "plan.html",
        title=" for ".join(filter(None, ("Consolidation plan", context.snapshot.context))),
        taken_at=format_time(context.now).replace("T", " ").replace("Z", " UTC"),
        provenance=context.provenance,
        footnotes=context.footnotes,
        warnings=[warning.message for warning in context.snapshot.warnings],
        what_ifs=" and ".join(context.what_ifs),
        stall_advice=stall_advice,
        stall_command=report.stall_fix and writer.word(report.stall_fix),
        headline=headline(report, context),
        sentences=[*filter(None, sentences)],
        bars=_cost_bars(report, baseline, context),
        caveats=" ".join(_caveats(report)),
        notes=[*notes(report, context, hints=False), *pending],
        harms=harms,
        sequence=sequence,
        sequence_title=sequence_title(report, context) if sequence else "What to change",
        search=describe_search(search) if search and report.remaining else "",
        decisions_title=DECISIONS_TITLE,
        decisions=[_fix(fix, wordings, writer, context) for fix, wordings in worded_decisions(report, writer)],
        excess=excess and describe_excess(excess, context),
        calming=excess and advice_on(excess.offers, writer, context, past=False),
        causes=[_cause(cause, context) for cause in report.causes],
        teams=[_team(name, team, harms, sequence, writer, context) for name, team in teams_of(report).items()],
        by_namespace=by_namespace,
        merges=describe_merges(report, context, {}),
        merges_cut_short=report.merges_cut_short,
        churn=[_churn_row(timer, context.now) for timer in report.timers],
        churn_assumption=timeline.ASSUMPTION,
        steps=[_step_row(number, step, context) for number, step in report.shown_steps],
        nodes=nodes,
        node_names={row["name"] for row in nodes},
        assumptions=assumptions(report),
    )


def _caveats(report: PlanReport) -> Iterator[str]:
    """Yield how sure the figures are."""
    if not report.has_trials:
        yield "No trials were run, so these figures are one of the outcomes that chance allows."
    elif report.results[1:] and not report.varies:
        yield f"All {len(report.results):,} trials ended the same way."
    yield from assumptions(report, fine_print=False)
    if not report.engine.pricing.commitments:
        yield "Savings Plans and Reserved Instances are not in these prices."
    kinds = Counter(each.state.capacity_type for each in report.plan.before if report.shows(each.state))
    for kind, caveat in (("spot", "whose prices change"), ("reserved", "and paid for even when unused")):
        if kinds[kind]:
            yield f"{counted(kinds[kind], 'node', 'is', 'are')} {kind}, {caveat}."


def _cost_bars(report: PlanReport, baseline: PlanReport | None, context: Context) -> list[Fields]:
    """Return the costs, drawn to one scale."""

    def exactly(price: Money) -> Range[Money]:
        return Range(price, price, price)

    before, after = report.total_before, report.total_after
    bars = [("Now", exactly(before.price), before, plural(before.nodes, "node"))]
    endings = {"Without the what-if": baseline, "With the what-if": report} if baseline else {"Left alone": report}
    for label, each in endings.items():
        nodes = "" if each.varies else plural(each.total_after.nodes, "node")
        bars.append((label, each.final_price, each.total_after, nodes))
    # The sequence is priced for the whole cluster, so it is not drawn beside a part of it.
    if report.sequence and not report.pools:
        bars.append((f"With {plural(len(report.sequence), 'change')}", report.sequence[-1].final_price, after, ""))
    if report.repack and describe_repack(report, context):
        bars.append(("Packed afresh", exactly(report.repack), after, "under today's rules"))
    most = max(context.paid(end) for _, price, _, _ in bars for end in (price.low, price.high)) or 1
    rows: list[Fields] = []
    for label, price, total, remark in bars:
        low, high = sorted(max(context.paid(end), 0) / most for end in (price.low, price.high))
        if total.unpriced and not total.is_unknown:
            remark = f"leaves out {plural(total.unpriced, 'node')} with no known price"
        cost = cost_of(total, context, price)
        rows.append({"label": label, "low": low, "spread": high - low, "cost": cost, "remark": remark})
    return rows


def _sequence(report: PlanReport, writer: FixWriter, context: Context) -> list[Fields]:
    return [
        {
            **_fix(entry, wordings, writer, context),
            "number": number,
            "range": money_span(entry.savings, context) if entry.savings.low != entry.savings.high else "",
            "total": rounded(sum_of_ranges([each.savings for each in report.sequence[:number]]), context),
            "final_price": money_span(entry.final_price, context),
        }
        for number, (entry, wordings) in enumerate(worded_sequence(report, writer), 1)
    ]


def _fix(fix: PricedFix, wordings: Sequence[FixWording], writer: FixWriter, context: Context) -> Fields:
    return {
        "savings": saving_of(fix, context),
        "evictions": f"{fix.evictions.median:,}",
        "changes": wordings,
        "risk_level": fix.risk.level.word,
        "risk": describe_risk(wordings, _HARMS_NAMED) if wordings else "",
        "warnings": [*dict.fromkeys(each.warning for each in wordings)],
        "pdbs": [writer.word(pdb) for pdb in pdbs_that_help(fix, writer)],
        "nodes": listed(fix.nodes, 2),
    }


def _cause(cause: RemainingCause, context: Context) -> Fields:
    return {
        "text": describe_cause(cause),
        "explanation": explain_cause(cause, context, hints=False),
        "code": cause.code,
        "count": f"{len(cause.nodes):,}",
        "cost": context.total(node.price for node in cause.nodes),
        "nodes": listed([node.state.name for node in cause.nodes], 2),
    }


def _team(
    namespace: str, team: Team, harms: list[ComingHarm], sequence: list[Fields], writer: FixWriter, context: Context
) -> Fields:
    held = {node.state.name: node.price for cause in team.causes for node in cause.nodes}
    return {
        "title": f"Namespace {namespace}" if namespace else "The cluster's operators",
        "held": f"{len(held):,}",
        "held_cost": context.total(held.values()) if held else "-",
        "causes": [_cause(cause, context) for cause in team.causes],
        "entries": [sequence[number - 1] for number in team.entries],
        "fixes": [_fix(fix, worded_alone(fix, writer), writer, context) for fix in team.fixes],
        "pending": len({move.pod for move in team.moves if move.destination is None}),
        "harms": [harm for harm in harms if harm.workload.namespace == namespace],
        "moves": team.moves,
        "evictions": plural(len(team.moves), "pod eviction"),
    }


def _step_row(number: int, step: Step, context: Context) -> Fields:
    return {
        "number": number,
        "method": step.method,
        "removes": listed([state.name for state in step.nodes]),
        "launches": describe_launches(step),
        "pods": f"{len(step.moves):,}",
        "savings": context.column(step.savings),
        "why_dearer": _why_dearer(step, context),
        "not_before": context.clock(step.not_before) if step.not_before else "-",
    }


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


def _node_rows(report: PlanReport, context: Context) -> list[Fields]:
    """Return every node of today, the costliest first, and then those that the plan launches."""
    plan, engine, outcomes = report.plan, report.engine, _outcomes(report)
    nodes = [
        (each, engine.price_of(each) if each.claim else None, outcomes[name]) for name, each in engine.states.items()
    ]
    nodes.sort(key=lambda node: -node[1].total if node[1] else 0)
    launches = [("for pending pods", launch) for launch in plan.provisioned]
    launches += [(f"in step {number}", launch) for number, step in report.shown_steps for launch in step.all_launches]
    filled = {each.state.name: each.state for each in plan.after}
    filled |= {state.name: state for step in plan.steps for state in step.nodes}
    for when, launch in launches:
        state = filled.get(launch.state.name, launch.state)
        nodes.append((state, launch.price, f"launched {when}; {outcomes.get(state.name, 'stays')}"))
    return [
        {
            "name": state.name,
            "pool": state.pool_name,
            "instance_type": state.instance_type,
            "capacity_type": "" if state.capacity_type == ON_DEMAND else state.capacity_type,
            "cost": context.column(price) if state.claim else "-",
            **_usage_bars(requested_shares(state, engine.rules)),
            "outcome": outcome,
        }
        for state, price, outcome in nodes
        if report.shows(state)
    ]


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


def _usage_bars(usage: Mapping[str, float]) -> Fields:
    shares = {resource: usage.get(resource, 0) for resource in ("cpu", "memory")}
    return {resource: {"share": min(share, 1), "label": percent(share)} for resource, share in shares.items()}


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
