"""The first screen of the plan's page: the answer, the costs drawn to scale, and how sure we are."""

from kubectl_consolidate.analysis.plan.report import PlanReport, Total
from kubectl_consolidate.catalog.money import Money
from kubectl_consolidate.playback.ranges import Range
from kubectl_consolidate.report.context import Context
from kubectl_consolidate.report.formats.html import without_flags
from kubectl_consolidate.report.lead import lead_entries
from kubectl_consolidate.report.plan.headline import describe_baseline, describe_totals, headline
from kubectl_consolidate.report.plan.sequence import describe_repack
from kubectl_consolidate.report.plan.view import assumptions, notes
from kubectl_consolidate.report.ranges import money_span
from kubectl_consolidate.report.why.pending import describe_pending
from kubectl_consolidate.text.phrases import counted
from kubectl_consolidate.text.units import plural
from kubectl_consolidate.value import Value


class CostBar(Value):
    label: str
    price: Range[Money]
    remark: str = ""
    total: Total | None = None  # if it may leave out nodes with no price


def summary(report: PlanReport, baseline: PlanReport | None, context: Context) -> dict[str, object]:
    stall = report.plan.stall
    sentences = [
        describe_totals(report, context),
        describe_baseline(report, baseline, context) if baseline else "",
    ]
    sentences += (text for text, _ in lead_entries(report.unhealthy, report.drift, context, in_full=True))
    caveats = [_describe_certainty(report), *assumptions(report, in_full=False), *_describe_capacity(report)]
    return {
        "what_ifs": " and ".join(context.what_ifs),
        "stall": without_flags(stall.wording(context).message) if stall else "",
        "headline": headline(report, context),
        "sentences": [*filter(None, sentences)],
        "bars": _drawn(_cost_bars(report, baseline, context), context),
        "caveats": " ".join(filter(None, caveats)),
        "notes": [
            *filter(None, map(without_flags, notes(report, context))),
            *describe_pending(report.pending, context, most=len(report.pending)),
        ],
    }


def _describe_certainty(report: PlanReport) -> str:
    if report.trials is None:
        return "No trials were run, so these figures are one of the outcomes that chance allows."
    trials = len(report.trials.outcomes)
    return "" if report.varies or trials == 1 else f"All {trials:,} trials ended the same way."


def _describe_capacity(report: PlanReport) -> list[str]:
    kinds = [each.state.capacity_type for each in report.plan.before if report.shows(each.state)]
    sentences = [] if report.commitments else ["Savings Plans and Reserved Instances are not in these prices."]
    if spot := kinds.count("spot"):
        sentences.append(f"{counted(spot, 'node', 'is', 'are')} spot, whose prices change.")
    if reserved := kinds.count("reserved"):
        sentences.append(f"{counted(reserved, 'node', 'is', 'are')} reserved, and paid for even when unused.")
    return sentences


def _exactly(price: Money) -> Range[Money]:
    return Range(price, price, price)


def _ending(label: str, report: PlanReport) -> CostBar:
    after = report.total_after
    if report.trials and report.varies:
        return CostBar(label, report.trials.final_price, "", after)
    return CostBar(label, _exactly(after.price), plural(after.nodes, "node"), after)


def _cost_bars(report: PlanReport, baseline: PlanReport | None, context: Context) -> list[CostBar]:
    before, after = report.total_before, report.total_after
    bars = [CostBar("Now", _exactly(before.price), plural(before.nodes, "node"), before)]
    if baseline:
        bars.append(_ending("Without the what-if", baseline))
    bars.append(_ending("With the what-if" if baseline else "Left alone", report))
    # The sequence is priced for the whole cluster, so it is not drawn beside a part of it.
    if report.sequence and not report.pools:
        label = f"With {plural(len(report.sequence), 'change')}"
        bars.append(CostBar(label, report.sequence[-1].final_price, "", after))
    if report.repack and describe_repack(report, context):
        bars.append(CostBar("Packed afresh", _exactly(report.repack), "under today's rules"))
    return bars


def _drawn(bars: list[CostBar], context: Context) -> list[dict[str, object]]:
    most = max(context.paid(end) for bar in bars for end in (bar.price.low, bar.price.high)) or 1
    rows: list[dict[str, object]] = []
    for bar in bars:
        low, high = sorted(max(context.paid(end), 0) / most for end in (bar.price.low, bar.price.high))
        cost, remark = f"{money_span(bar.price, context)}/month", bar.remark
        if bar.total and bar.total.unpriced:
            if bar.total.unpriced == bar.total.nodes:
                cost = "unknown cost"
            else:
                remark = f"leaves out {plural(bar.total.unpriced, 'node')} with no known price"
        rows.append({"label": bar.label, "low": low, "spread": high - low, "cost": cost, "remark": remark})
    return rows
