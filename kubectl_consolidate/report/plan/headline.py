"""The lines that a plan leads with: what it saves, how sure that is, and what a what-if changes."""

from math import ceil

from kubectl_consolidate.analysis.plan.report import Outage, PlanReport, Total
from kubectl_consolidate.catalog.money import Money, known_sum
from kubectl_consolidate.cluster.usage import KINDS_THAT_CHECK_A_CUT
from kubectl_consolidate.playback.ranges import Range
from kubectl_consolidate.playback.trials import Difference
from kubectl_consolidate.report.context import Context
from kubectl_consolidate.report.plan.view import nodes_for_waiting_pods, waiting_pods_outweigh_steps
from kubectl_consolidate.report.ranges import about, count_span, money_span
from kubectl_consolidate.text.phrases import counted, listed
from kubectl_consolidate.text.units import percent, plural
from kubectl_consolidate.value import replace

_DAY = 86400


def describe_cost(total: Total, context: Context) -> str:
    return "unknown cost" if total.unpriced and total.unpriced == total.nodes else context.monthly(total.price)


def headline(report: PlanReport, context: Context) -> str:
    saving = _describe_saving(report, context)
    return f"{saving} {describe_outage(report.outage, context)}" if report.outage else saving


def describe_outage(outage: Outage, context: Context) -> str:
    verbs = ("expires", "expire") if outage.by_expiry else ("is removed", "are removed")
    text = f"But {counted(outage.nodes, 'node', *verbs)} with nowhere for {plural(outage.pods, 'pod')} to go"
    if pools := list(outage.unready_pools):
        text += f": NodePools {listed(pools)} are not Ready" if pools[1:] else f": NodePool {pools[0]} is not Ready"
    if not outage.price.total:
        return f"{text}."
    return f"{text}. That outage takes {context.monthly(outage.price)} off the bill, which is not counted as saved."


def _describe_saving(report: PlanReport, context: Context) -> str:
    plan = report.plan
    before, after = report.total_before, report.total_after
    scope = f" in NodePool {listed(list(report.pools))}" if report.pools else ""
    steps = report.shown_steps
    if context.source.kind == "none" and before.nodes:
        return f"Savings and replacements{scope} are unknown, for lack of instance types and prices."
    if report.savings and report.varies and (before.unpriced < before.nodes):
        timing = _timing(report, context) if report.savings.median.total > 0 else ""
        cause = _cause_of_rise(report) if context.paid(report.savings.median) < 0 else ""
        return f"Left alone, Karpenter {_expectation(report, report.savings, context)}{scope}{cause}{timing}."
    if not steps:
        unsure = (
            plan.uncertainty
            or context.snapshot.unreadable.keys() - KINDS_THAT_CHECK_A_CUT
            or context.snapshot.partial_kinds
            or any(each.verdict == "unknown" for each in report.remaining)
        )
        only_for_now = report.budget_openings or not plan.finished
        if nodes_for_waiting_pods(report):
            nothing = "Karpenter removes no node now" if only_for_now else "Karpenter will remove no node"
        else:
            nothing = "Karpenter starts nothing now" if only_for_now else "Karpenter will do nothing"
        size = f"{plural(before.nodes, 'node')}, {describe_cost(before, context)}"
        return f"{'We find no step' if unsure else nothing}{scope}: {size}."
    if report.outage:
        after = replace(after, price=known_sum((after.price, report.outage.price)))
    offset = ""
    if waiting_pods_outweigh_steps(report) and (added := _price_for_waiting_pods(report)).total:
        # The steps are given their own figure, as the rise is not their doing.
        after = replace(after, price=after.price.minus(added))
        joint = "but" if after.price.total <= before.price.total else "and"
        offset = f", {joint} pending and draining pods add {context.monthly(added)}"
    change = _describe_change(before, after, context, priced=all(step.savings is not None for _, step in steps))
    when = "Karpenter"
    if not plan.starts_now:
        waits_until = steps[0][1].not_before
        wait = f"From {context.clock(waits_until)}" if waits_until else "Once timers and drains end"
        when = f"Nothing moves now. {wait}, Karpenter"
    if report.outage and before.price.total == after.price.total:
        change = "saves nothing"
    first = "" if plan.finished else "its first "
    return f"{when} {change}{scope}, in {first}{plural(len(steps), 'step')}{offset}."


def _price_for_waiting_pods(report: PlanReport) -> Money:
    return known_sum(each.price for each in nodes_for_waiting_pods(report))


def _cause_of_rise(report: PlanReport) -> str:
    if not _price_for_waiting_pods(report).total:
        return ""
    steps_add = known_sum(step.savings for _, step in report.shown_steps if not step.stranded).total < 0
    return f"{', partly' if steps_add else ''} for pending and draining pods"


def _describe_change(before: Total, after: Total, context: Context, *, priced: bool) -> str:
    saved, partly = before.price.minus(after.price), "" if priced else " by the prices that we know"
    if saved.total == 0:
        return "leaves the cost as it is" if priced else "changes the cost by an unknown amount"
    if saved.total < 0:
        return f"adds {context.monthly(after.price.minus(before.price))}{partly}"
    whole = 0 if before.unpriced else context.paid(before.price)
    share = f" ({percent(context.paid(saved) / whole)})" if whole else ""
    return f"saves {context.monthly(saved)}{share}{partly}"


def _expectation(report: PlanReport, savings: Range[Money], context: Context) -> str:
    """Words the saving that the trials expect."""
    before = report.total_before
    partly = " by the prices that we know" if before.unpriced or report.total_after.unpriced else ""
    saved = context.paid(savings.median)
    if saved < 0:
        return f"should add {about(savings, context)}/month{partly}"
    if saved == 0 or report.saving_is_in_doubt:
        if context.paid(savings.high) <= 0:
            moves = "replace nodes but " if any(step.all_launches for _, step in report.shown_steps) else ""
            return f"should {moves}save nothing{partly}"
        return f"may save up to {context.monthly(savings.high)}{partly}"
    share = "" if partly else f" ({percent(saved / context.paid(before.price))})"
    return f"should save {about(savings, context)}/month{share}{partly}"


def _timing(report: PlanReport, context: Context) -> str:
    if not report.shown_steps or report.saving_is_in_doubt:
        return ""
    at = report.mostly_saved_at
    if at is None or at - context.now < _DAY:
        return ", nearly all today"
    return f", over the next {plural(ceil((at - context.now) / _DAY), 'day')}"


def describe_totals(report: PlanReport, context: Context) -> str:
    """Return the cost before and after, and the evictions. It is empty if nothing moves."""
    before, after = report.total_before, report.total_after
    if context.source.kind == "none":
        return ""
    known = before.unpriced < before.nodes or not before.nodes
    if report.trials and report.varies:
        evictions = count_span(report.trials.evictions, "pod eviction")
        if not known:
            return f"Expect {evictions}."
        final_price = money_span(report.trials.final_price, context)
        return f"{context.column(before.price)} → {final_price}/month, with {evictions}."
    if not report.shown_steps:
        return ""
    costs = f"{context.column(before.price)} → {describe_cost(after, context)}, " if known else ""
    return f"{before.nodes:,} → {plural(after.nodes, 'node')}, {costs}{plural(report.evictions, 'pod eviction')}."


def _describe_effect(effect: Difference, context: Context) -> str:
    if not effect.beyond_chance:
        return "; chance could explain the difference"
    if effect.costs_more:
        return f", so the what-if costs {about(effect.savings, context)}/month more"
    if not effect.like_for_like:
        return "; the what-if leaves more pods pending or nodes unpriced, so the costs do not compare"
    if not effect.saves:
        return "; the what-if usually saves nothing"
    return f", so the what-if saves {about(effect.savings, context)}/month"


def describe_baseline(report: PlanReport, baseline: PlanReport, context: Context) -> str:
    if report.what_if_effect and baseline.trials and (report.varies or baseline.varies):
        ending = f"Without the what-if it ends at {money_span(baseline.trials.final_price, context)}/month"
        return f"{ending}{_describe_effect(report.what_if_effect, context)}."
    changed, unchanged = report.total_after, baseline.total_after
    ending = f"Without the what-if it ends at {plural(unchanged.nodes, 'node')} and {describe_cost(unchanged, context)}"
    saved = unchanged.price.minus(changed.price)
    if changed.unpriced != unchanged.unpriced:
        return f"{ending}."
    if not context.paid(saved):
        return f"{ending}: the same cost."
    if context.paid(saved) > 0:
        return f"{ending}, so the what-if saves {context.monthly(saved)}."
    return f"{ending}, so the what-if costs {context.monthly(changed.price.minus(unchanged.price))} more."
